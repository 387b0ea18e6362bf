/* One launch for each cause that `explain` finds. With FIXED in the environment, each is its corrected twin.
 * The cases after `correct_` have no fault, though they look as if they had one. */
#include "cases.h"

/* Makes the kernel `work`. Its source may ask `#if FIXED`, or use FIXED as a number. */
static cl_kernel work(const char *source, const char *options) {
    char all[256];
    snprintf(all, sizeof all, "-DFIXED=%d %s", getenv("FIXED") != NULL, options);
    if (!context) open_device(), make_buffers();
    return make_kernel(build_program(source, all), "work");
}

/* Runs a kernel from `input` to `output`. */
static void run(cl_kernel kernel, size_t items, size_t group) {
    SET_ARG(kernel, 0, input);
    SET_ARG(kernel, 1, output);
    launch(kernel, items, group);
    CHECK(clFinish(queue));
}

#define WORK(body) "kernel void work(global const int *in, global int *out) {\nint i = get_global_id(0);\n" body "}\n"

/* The buffer is part of a larger one, so the stray writes do no harm. */
static void write_past_end(void) {
    cl_kernel kernel = work(WORK("if (FIXED && i >= 250) return;\n"
                                 "out[i] = in[i];\n"),
                            "");
    output =
        MAKE(clCreateSubBuffer, output, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 250 * sizeof(int)});
    run(kernel, N, 16);
}

static void read_before_start(void) { run(work(WORK("out[i] = in[i] - in[max(i - 1, FIXED - 1)];\n"), ""), N, 16); }

static void write_past_allocation(void) {
    cl_kernel kernel = work(WORK("if (i < 251 - FIXED) out[i] = in[i];\n"), "");
    SET_ARG(kernel, 0, input);
    CHECK(clSetKernelArgSVMPointer(kernel, 1, clSVMAlloc(context, CL_MEM_READ_WRITE, 250 * sizeof(int), 0)));
    launch(kernel, N, 16);
    CHECK(clFinish(queue));
}

/* The stray pixels lie beside the image, and none below it. */
static void write_beside_image(void) {
    cl_kernel kernel = work(
        "kernel void work(write_only image2d_t out) {\n"
        "    int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
        "    if (FIXED && at.x >= get_image_width(out)) return;\n"
        "    write_imagef(out, at, (float4)(1.0f, 0.5f, 0.0f, 1.0f));\n"
        "}\n",
        "");
    const cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    cl_mem image = MAKE(clCreateImage2D, context, CL_MEM_WRITE_ONLY, &format, 14, 16, 0, NULL);
    SET_ARG(kernel, 0, image);
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, (size_t[]){16, 8}, NULL, NO_EVENTS));
    CHECK(clFinish(queue));
}

static void fresh_buffer(void) { run(work(WORK("out[i] = (FIXED ? 0 : out[i]) + in[i];\n"), ""), N, 16); }

/* Fresh memory usually holds zeros already, so no snapshot shows how far the first launch gets. */
static void half_cleared(void) {
    run(work(WORK("if (FIXED || i < 128) out[i] = 0;\n"), ""), N, 16);
    run(work(WORK("out[i] += in[i];\n"), ""), N, 16);
}

static void fresh_local(void) {
    run(work(WORK("local int sum;\n"
                  "if (FIXED && i == 0) sum = 0;\n"
                  "barrier(CLK_LOCAL_MEM_FENCE);\n"
                  "atomic_add(&sum, in[i]);\n"
                  "barrier(CLK_LOCAL_MEM_FENCE);\n"
                  "out[i] = sum;\n"),
             ""),
        N, N);
}

static void fresh_variable(void) {
    run(work(WORK("int sum;\n"
                  "if (FIXED) sum = 0;\n"
                  "for (int k = 0; k <= i % 4; k++) sum += in[k];\n"
                  "out[i] = sum;\n"),
             ""),
        N, 16);
}

static void missing_barrier(void) {
    run(work(WORK("local int tile[16];\n"
                  "tile[i % 16] = in[i];\n"
                  "if (FIXED) barrier(CLK_LOCAL_MEM_FENCE);\n"
                  "out[i] = tile[max(i % 16 - 1, 0)];\n"),
             ""),
        N, 16);
}

static void shared_counter(void) {
    cl_kernel kernel = work(WORK("if (FIXED) atomic_inc(out); else out[0]++;\n"), "");
    output = make_buffer(BYTES, ramp);
    run(kernel, N, 16);
}

/* A compensated sum, whose correction relaxed arithmetic may take for zero. */
static void compensated_sum(void) {
    cl_kernel kernel = work(
        "kernel void work(global const int *in, global float *out) {\n"
        "    float small = in[get_global_id(0)], large = small * 1e9f, sum = large + small;\n"
        "    out[get_global_id(0)] = small - (sum - large);\n"
        "}\n",
        getenv("FIXED") ? "" : "-cl-fast-relaxed-math");
    run(kernel, N, 16);
}

static void correct_plain(void) { run(work(WORK("out[i] = 3 * in[i] + 1;\n"), ""), N, 16); }

static void correct_relaxed(void) {
    run(work(WORK("((global float *)out)[i] = sqrt((float)in[i]) / 3.0f;\n"), "-cl-fast-relaxed-math"), N, 16);
}

static void correct_copy_of_fresh(void) {
    cl_kernel kernel = work(WORK("if (i % 3) out[i] = in[i];\n"), "");
    input = make_buffer(BYTES, NULL);
    run(kernel, N, 16);
}

static void correct_append(void) {
    cl_kernel kernel = work(WORK("if (in[i] % 3) out[1 + atomic_inc(out)] = in[i];\n"), "");
    CHECK(clEnqueueWriteBuffer(queue, output, CL_TRUE, 0, sizeof(int), &(int){0}, NO_EVENTS));
    run(kernel, N, 1);
}

static void correct_float_atomics(void) {
    cl_kernel kernel = work(
        "kernel void work(global const int *in, volatile global float *out) {\n"
        "    int seen, next;\n"
        "    do seen = as_int(*out), next = as_int(as_float(seen) + in[get_global_id(0)] / 7.0f);\n"
        "    while (atomic_cmpxchg((volatile global int *)out, seen, next) != seen);\n"
        "}\n",
        "");
    output = make_buffer(sizeof(float), &(float){0});
    run(kernel, N, 1);
}

static void correct_padding(void) {
    run(work("typedef struct { char tag; int value; } Pair;\n"
             "kernel void work(global const int *in, global Pair *out) {\n"
             "    Pair pair;\n"
             "    pair.tag = 1, pair.value = in[get_global_id(0)];\n"
             "    out[get_global_id(0)] = pair;\n"
             "}\n",
             ""),
        N / 2, 16);
}

MAIN(CASE(write_past_end), CASE(read_before_start), CASE(write_past_allocation), CASE(write_beside_image),
     CASE(fresh_buffer), CASE(half_cleared), CASE(fresh_local), CASE(fresh_variable), CASE(missing_barrier),
     CASE(shared_counter), CASE(compensated_sum), CASE(correct_plain), CASE(correct_relaxed),
     CASE(correct_copy_of_fresh), CASE(correct_append), CASE(correct_float_atomics), CASE(correct_padding))
