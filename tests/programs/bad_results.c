/* Kernels whose results the app cannot have wanted. With FIXED set, each has a corrected twin or a look-alike. */
#include "cases.h"

#include <math.h>

#define FIXED (getenv("FIXED") != NULL)

static cl_program program;

static void build(const char *source, const char *options) {
    char all[128];
    snprintf(all, sizeof all, "-DFIXED=%d %s", FIXED, options);
    open_device();
    program = build_program(source, all);
}

static void run(const char *name, size_t items, cl_mem from, cl_mem to) {
    cl_kernel kernel = make_kernel(program, name);
    SET_ARG(kernel, 0, from);
    SET_ARG(kernel, 1, to);
    launch(kernel, items, 0);
}

static cl_mem floats(void) {
    float values[N];
    for (int i = 0; i < N; i++) values[i] = i == 77 ? 2.5f : i % 5 ? 100 + i : 0;
    return make_buffer(BYTES, values);
}

static cl_mem copy_of(cl_mem buffer) {
    cl_mem copy = make_buffer(2 * BYTES, NULL);
    CHECK(clEnqueueCopyBuffer(queue, buffer, copy, 0, BYTES, BYTES, NO_EVENTS));
    return MAKE(clCreateSubBuffer, copy, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){BYTES, BYTES});
}

/* The third launch of `decay` makes a NaN, which the app gets through `scale` and a copy. */
static void nan_read(void) {
    build("kernel void decay(global float *level, global float *root) {\n"
          "    size_t i = get_global_id(0);\n"
          "    if (level[i] != 0) level[i] -= 1;\n"
          "    root[i] = sqrt(FIXED ? fabs(level[i]) : level[i]);\n"
          "}\n"
          "kernel void scale(global const float *in, global float *out) {\n"
          "    out[get_global_id(0)] = 2 * in[get_global_id(0)];\n"
          "}\n",
          getenv("OPTIONS") ?: "");
    cl_mem level = floats(), root = make_buffer(BYTES, NULL), scaled = make_buffer(BYTES, NULL);
    for (int step = 0; step < 5; step++) run("decay", N, level, root);
    run("scale", N, root, scaled);
    show_buffer("scaled", copy_of(scaled), BYTES);
}

/* Only `overflow`, `field` and `probe` make such values from finite ones. The app reads just the last, and goes on. */
static void nan_kinds(void) {
    build("typedef struct { int id; float3 at; } point;\n"
          "#define EACH(name, type, value) kernel void name(global const float *in, global type *out) "
          "{ size_t i = get_global_id(0); value; }\n"
          "EACH(overflow, half, vstore_half(in[i] * 300, i, out))\n"
          "EACH(field, point, out[i].id = -1; out[i].at.y = in[i] / in[i])\n"
          "EACH(integers, point, out[i].id = -1; out[i].at.y = in[i] * 2)\n"
          "EACH(sentinel, float, out[i] = in[i] > 0 ? in[i] * 2 : INFINITY)\n"
          "EACH(bits, float2, out[i] = (float2)(in[i] * 2, as_float(-1 - (int)i)))\n"
          "EACH(probe, float, out[i] = native_exp(in[i]))\n"
          "EACH(passed_on, float, out[i] = in[i] * 2)\n",
          "");
    const char *names[] = {"overflow", "field", "integers", "sentinel", "bits", "probe"};
    for (int i = 0; i < 6; i++) {
        cl_mem out = make_buffer(8 * BYTES, NULL);
        run(names[i], N, floats(), out);
        if (i >= 2) show_buffer(names[i], out, BYTES);
    }
    cl_mem out = make_buffer(BYTES, NULL);
    run("passed_on", N, make_buffer(BYTES, (float[N]){1, NAN}), out);
    show_buffer("passed on", out, BYTES);
}

static void unwritten(void) {
    build("kernel void skip(global const float *in, global float *out) {\n"
          "    size_t i = get_global_id(0);\n"
          "    if (in[i] == 0) {\n"
          "        if (FIXED) out[i] = 0;\n"
          "        return;\n"
          "    }\n"
          "    out[i] = in[i];\n"
          "}\n"
          "kernel void interior(global const float *in, global float *out) {\n"
          "    size_t i = get_global_id(0);\n"
          "    if (i > 0 && i + 1 < get_global_size(0))\n"
          "        out[i] = in[i - 1] + in[i + 1] + 1;\n"
          "}\n"
          "kernel void ends(global const float *in, global float *out) {\n"
          "    out[get_global_id(0) * 255] = 0;\n"
          "}\n",
          "");
    cl_mem skipped = make_buffer(BYTES, NULL), inner = make_buffer(BYTES, NULL);
    for (int frame = 0; frame < 12; frame++) run("skip", N, floats(), skipped);
    show_buffer("skipped", copy_of(skipped), BYTES);
    run("interior", N, floats(), inner);
    if (FIXED) {
        run("ends", 2, floats(), inner);
        cl_mem unread = make_buffer(BYTES, NULL);
        run("interior", N, floats(), unread);
        CHECK(clEnqueueReadBuffer(queue, unread, CL_TRUE, 4, BYTES - 8, ramp, NO_EVENTS));
    }
    show_buffer("inner", inner, BYTES);
}

#define BODY "typedef struct { float3 at; float mass; } body;\n"
#define WEIGH                                                                                                          \
    "kernel void weigh(global const body *in, global float *out) {\n"                                                  \
    "    size_t i = get_global_id(0);\n"                                                                               \
    "    out[i] = in[i].at.x + in[i].mass;\n"                                                                          \
    "}\n"

/* `count` bodies, with `mass` at this index of `stride` floats, in a buffer of `room` bytes. */
static cl_mem bodies(int count, int stride, int mass, size_t room) {
    static float values[16 * N];
    memset(values, 0, sizeof values);
    cl_mem buffer = make_buffer(room, values);
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < 3; axis++) values[i * stride + axis] = 1 + i + axis * 0.3f;
        values[i * stride + mass] = 2 + i % 3;
    }
    CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, count * stride * sizeof(float), values, NO_EVENTS));
    return buffer;
}

static void layouts(void) {
    build(BODY WEIGH "typedef struct { int id; double weight; } edge;\n"
                     "kernel void number(global const float *in, global edge *out) {\n"
                     "    out[get_global_id(0)].id = 7;\n"
                     "}\n",
          "");
    run("weigh", N, bodies(N, FIXED ? 8 : 4, FIXED ? 4 : 3, 16 * BYTES), make_buffer(BYTES, NULL));
    cl_mem edges = make_buffer(16 * BYTES, (char[16 * BYTES]){0});
    run("number", 101, floats(), edges);
    show_buffer("edges", edges, 101 * (FIXED ? 16 : 12));
}

/* The layout is right, and the buffer holds half as many as the range: just what packed ones would take. */
static void overrun(void) {
    build(BODY WEIGH, "");
    run("weigh", N, bodies(N / 2, 8, 4, 4 * BYTES), make_buffer(BYTES, NULL));
}

static void by_value(void) {
    build(BODY "kernel void put(body one, global float *out) { *out = one.mass; }\n", "");
    cl_kernel put = make_kernel(program, "put");
    cl_mem out = make_buffer(sizeof(float), NULL);
    clSetKernelArg(put, 0, FIXED ? 32 : 16, (float[8]){1, 2, 3, 4, 4});
    SET_ARG(put, 1, out);
    clEnqueueTask(queue, put, NO_EVENTS);
    CHECK(clFinish(queue));
}

MAIN(CASE(nan_read), CASE(nan_kinds), CASE(unwritten), CASE(layouts), CASE(overrun), CASE(by_value))
