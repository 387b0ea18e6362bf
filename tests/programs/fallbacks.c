/* Apps that survive a failed call, and apps that leave no memory to compare. */
#include "cases.h"

static void fail_to_build(void) {
    const char *source = "kernel void probe(global int *a) { a[0] = no_such_function(); }";
    cl_program program = MAKE(clCreateProgramWithSource, context, 1, &source, NULL);
    assert(clBuildProgram(program, 1, &device, "", NULL, NULL) != CL_SUCCESS);
}

static void fail_to_allocate(void) {
    cl_int status;
    assert(!clCreateBuffer(context, CL_MEM_READ_WRITE, 0, NULL, &status));
}

static void probe(void) {
    start();
    fail_to_build();
    bump_and_show();
}

static void many_probes(void) {
    start();
    for (int i = 0; i < 100; i++) fail_to_allocate();
    bump_and_show();
}

static void gives_up(void) {
    start();
    fail_to_allocate();
    bump_and_show();
    fail_to_build();
}

static void only_fails(void) {
    open_device();
    fail_to_allocate();
}

/* The kernel updates its buffer in place, so it matters how often it runs. */
static void smaller_group(void) {
    const size_t items = N, large = 128;
    start();
    SET_ARG(bump, 0, input);
    SET_ARG(bump, 1, input);
    if (clEnqueueNDRangeKernel(queue, bump, 1, NULL, &items, &large, NO_EVENTS)) launch(bump, N, 32);
    show_buffer("input", input, BYTES);
}

static void reads_unwritten(void) {
    open_device();
    show_buffer("unwritten", make_buffer(BYTES, NULL), BYTES);
}

static void no_buffer(void) {
    open_device();
    launch(make_kernel(build_program("kernel void idle() {}", ""), "idle"), 1, 1);
    CHECK(clFinish(queue));
}

MAIN(CASE(probe), CASE(many_probes), CASE(gives_up), CASE(only_fails), CASE(smaller_group), CASE(reads_unwritten),
     CASE(no_buffer))
