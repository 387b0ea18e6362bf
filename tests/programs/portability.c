/* Programs that ask for more than another device may have. */
#include "cases.h"

static void launch_in_one_group(const char *source, const char *options) {
    open_device();
    use_program(build_program(source, options));
    SET_ARG(bump, 0, input);
    SET_ARG(bump, 1, output);
    launch(bump, N, N);
    show_buffer("output", output, BYTES);
}

static void large_group(void) { launch_in_one_group(BUMP, ""); }

static void large_group_that_matters(void) {
    launch_in_one_group(
        "kernel void bump(global const int *src, global int *dst) {\n"
        "    dst[get_global_id(0)] = src[get_local_id(0)] + 1;\n"
        "}\n",
        "");
}

static void any_group_that_matters(void) {
    open_device();
    use_program(
        build_program("kernel void bump(global int *src, global int *dst) { *dst = get_num_groups(0) + 1; }", ""));
    bump_and_show();
}

static void vendor_option(void) { launch_in_one_group(BUMP, "-cl-nv-verbose"); }

static void finely_aligned_sub_buffer(void) {
    start();
    cl_mem parent = make_buffer(2 * BYTES, (int[2 * N]){0});
    const cl_buffer_region region = {128, BYTES};
    run_bump(input, MAKE(clCreateSubBuffer, parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region));
    show_buffer("parent", parent, 2 * BYTES);
}

static void doubles(void) {
    launch_in_one_group(
        "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
        "kernel void bump(global const int *src, global int *dst) {\n"
        "    dst[get_global_id(0)] = (int)floor((double)src[get_global_id(0)] * 1000000.25) + 1;\n"
        "}\n",
        "");
}

MAIN(CASE(large_group), CASE(large_group_that_matters), CASE(finely_aligned_sub_buffer), CASE(vendor_option),
     CASE(doubles), CASE(any_group_that_matters))
