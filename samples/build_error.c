/* Bug: the kernel passes a global pointer to a function that takes a private one, so it does not build. */
#include "sample.h"

static const char *source =
    "void halve(float *value) {\n"
    "    *value /= 2;\n"
    "}\n"
    "\n"
    "kernel void halve_all(global float *values) {\n"
    "    halve(&values[get_global_id(0)]);\n"
    "}\n";

int main(void) {
    float values[] = {2, 4, 6, 8};

    open_device();
    cl_kernel halve_all = make_kernel(build_program(source, "-cl-std=CL1.2"), "halve_all");
    cl_mem buffer = make_buffer(sizeof values, values);
    SET_ARG(halve_all, 0, buffer);
    launch(halve_all, 4, 0);

    read_buffer(buffer, sizeof values, values);
    printf("values[3] = %g (should be 4)\n", values[3]);
    return 0;
}
