/* A program with a `double` kernel that is made, but never launched. */
#include "cases.h"

static cl_program start_with_both(void) {
    open_device();
    return build_program("kernel void wide(global double *a, double b) { a[0] = b; }\n" BUMP, "");
}

static void set_arguments(cl_kernel wide) {
    const double value = 2;
    SET_ARG(wide, 0, output);
    SET_ARG(wide, 1, value);
}

static void never_made(void) {
    use_program(start_with_both());
    bump_and_show();
}

static void with_arguments(void) {
    cl_program program = start_with_both();
    use_program(program);
    cl_kernel wide = make_kernel(program, "wide");
    set_arguments(wide);
    bump_and_show();
    CHECK(clReleaseKernel(wide));
}

static void all_at_once(void) {
    cl_kernel kernels[2];
    char name[8];
    CHECK(clCreateKernelsInProgram(start_with_both(), 2, kernels, NULL));
    CHECK(clGetKernelInfo(kernels[0], CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL));
    const int wide = strcmp(name, "wide") != 0;
    bump = kernels[!wide];
    make_buffers();
    set_arguments(kernels[wide]);
    bump_and_show();
}

MAIN(CASE(never_made), CASE(with_arguments), CASE(all_at_once))
