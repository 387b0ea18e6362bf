/* Apps that never read, write or copy a buffer. So each such call in a replay of them is clreplay's own. */
#include "cases.h"

static void show_mapped(cl_mem buffer) {
    void *mapped = MAKE(clEnqueueMapBuffer, queue, buffer, CL_TRUE, CL_MAP_READ, 0, BYTES, NO_EVENTS);
    show("output", mapped, BYTES);
    CHECK(clEnqueueUnmapMemObject(queue, buffer, mapped, NO_EVENTS));
    CHECK(clFinish(queue));
}

static void mapped(void) {
    start();
    run_bump(input, output);
    show_mapped(output);
}

/* The buffer between two launches can be reached only by a copy. */
static void hidden_buffer(void) {
    start();
    cl_mem between = MAKE(clCreateBuffer, context, CL_MEM_HOST_NO_ACCESS, BYTES, NULL);
    run_bump(input, between);
    run_bump(between, output);
    show_mapped(output);
}

/* The only new object without contents is never used. */
static void unused_buffer(void) {
    start();
    cl_mem result = make_buffer(BYTES, ramp);
    run_bump(input, result);
    show_mapped(result);
}

static void hidden_1d_array(void) {
    enum { LAYERS = 4 };
    open_device();
    cl_program program = build_program(
        "kernel void bump(write_only image1d_array_t dst) {\n"
        "    int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
        "    write_imagei(dst, at, (int4)(at.x * at.y + 1));\n"
        "}\n"
        "kernel void load(read_only image1d_array_t src, global int *dst) {\n"
        "    int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
        "    dst[at.y * get_global_size(0) + at.x] = read_imagei(src, at).x;\n"
        "}\n",
        "");
    use_program(program);
    cl_kernel load = make_kernel(program, "load");
    const cl_image_format format = {CL_RGBA, CL_SIGNED_INT32};
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE1D_ARRAY, .image_width = N / LAYERS, .image_array_size = LAYERS};
    cl_mem image = MAKE(clCreateImage, context, CL_MEM_HOST_NO_ACCESS, &format, &shape, NULL);
    const size_t items[] = {N / LAYERS, LAYERS};
    SET_ARG(bump, 0, image);
    SET_ARG(load, 0, image);
    SET_ARG(load, 1, output);
    CHECK(clEnqueueNDRangeKernel(queue, bump, 2, NULL, items, NULL, NO_EVENTS));
    CHECK(clEnqueueNDRangeKernel(queue, load, 2, NULL, items, NULL, NO_EVENTS));
    show_mapped(output);
}

MAIN(CASE(mapped), CASE(hidden_buffer), CASE(unused_buffer), CASE(hidden_1d_array))
