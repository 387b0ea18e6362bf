/* Loops whose samples take only some of the memory that matters. */
#include "cases.h"

static const char *source =
    "kernel void assign(global int *count, global int *owners, global int *slots) {\n"
    "    int item = get_global_id(0);\n"
    "    int slot = atomic_inc(count);\n"
    "    owners[slot] = item;\n"
    "    slots[item] = slot;\n"
    "}\n"
    "kernel void mark(global const int *owners, global int *seen) { seen[owners[get_global_id(0)]] = 1; }\n"
    "kernel void follow(global const int *owners, global const int *slots, global int *sums) {\n"
    "    sums[get_global_id(0)] += owners[slots[get_global_id(0)]];\n"
    "}\n"
    "kernel void add(global int *values, int step) { values[get_global_id(0)] += step; }\n"
    "kernel void other(global int *values) { values[get_global_id(0)] += 1; }\n"
    "kernel void overrun(global int *values, int step) {\n"
    "    size_t i = get_global_id(0);\n"
    "    values[i] += step == 20 ? values[i ? i : 256] : 1;\n"
    "}\n";

static cl_program program;
static int zeros[4096];

static void begin(void) {
    open_device();
    program = build_program(source, "");
}

/* `owners` and `slots` are each other's inverse, in any order. The one sample of `mark` takes only the first. */
static void two_lists(void) {
    begin();
    cl_kernel assign = make_kernel(program, "assign"), mark = make_kernel(program, "mark");
    cl_kernel follow = make_kernel(program, "follow");
    cl_mem count = make_buffer(4, zeros), owners = make_buffer(BYTES, zeros), slots = make_buffer(BYTES, zeros);
    cl_mem seen = make_buffer(BYTES, zeros), sums = make_buffer(BYTES, zeros);
    SET_ARG(assign, 0, count);
    SET_ARG(assign, 1, owners);
    SET_ARG(assign, 2, slots);
    SET_ARG(mark, 0, owners);
    SET_ARG(mark, 1, seen);
    SET_ARG(follow, 0, owners);
    SET_ARG(follow, 1, slots);
    SET_ARG(follow, 2, sums);
    for (int i = 0; i < 6; i++) {
        CHECK(clEnqueueFillBuffer(queue, count, zeros, 4, 0, 4, NO_EVENTS));
        launch(assign, N, N);
        if (i == 5) launch(mark, N, N);
        launch(follow, N, N);
    }
    show_buffer("sums", sums, BYTES);
}

static void run_steps(const char *name, cl_mem values) {
    cl_kernel kernel = make_kernel(program, name);
    SET_ARG(kernel, 0, values);
    for (int step = 0; step < 45; step++) {
        SET_ARG(kernel, 1, step);
        launch(kernel, N, N);
    }
}

/* Kernels write one half of a buffer while the app has the other half mapped. */
static void half_mapped(cl_map_flags flags) {
    const cl_buffer_region regions[2] = {{0, sizeof zeros / 2}, {sizeof zeros / 2, sizeof zeros / 2}};
    begin();
    cl_mem whole = make_buffer(sizeof zeros, zeros);
    cl_mem low = MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &regions[0]);
    cl_mem high = MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &regions[1]);
    int *mapped = MAKE(clEnqueueMapBuffer, queue, high, CL_TRUE, flags, 0, BYTES, NO_EVENTS);
    if (flags == CL_MAP_WRITE) mapped[3] = 7;
    run_steps("add", low);
    CHECK(clEnqueueUnmapMemObject(queue, high, mapped, NO_EVENTS));
    show_buffer("low", low, BYTES);
}

static void mapped_for_reading(void) { half_mapped(CL_MAP_READ); }

static void mapped_for_writing(void) { half_mapped(CL_MAP_WRITE); }

/* Between two uses of a buffer of 404 bytes lie a sample that does not take it, and a fill of other bytes of it. */
static void bystander(void) {
    begin();
    cl_kernel add = make_kernel(program, "add"), other = make_kernel(program, "other");
    cl_mem small = make_buffer(404, zeros), large = make_buffer(BYTES, zeros);
    const int step = 1;
    SET_ARG(add, 0, small);
    SET_ARG(add, 1, step);
    SET_ARG(other, 0, large);
    launch(add, 100, 100);
    launch(other, N, N);
    CHECK(clEnqueueFillBuffer(queue, small, &step, 4, 200, 4, NO_EVENTS));
    launch(add, 100, 100);
    CHECK(clFinish(queue));
}

/* Launch 21 reads past the end of its buffer. */
static void overrun(void) {
    begin();
    cl_mem values = make_buffer(BYTES, zeros);
    run_steps("overrun", values);
    show_buffer("values", values, BYTES);
}

MAIN(CASE(two_lists), CASE(mapped_for_reading), CASE(mapped_for_writing), CASE(bystander), CASE(overrun))
