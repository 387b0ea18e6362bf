/* A correct program: computes y = a * x + y, three times over. */
#include "sample.h"

static const char *source =
    "kernel void saxpy(float a, global const float *x, global float *y) {\n"
    "    size_t i = get_global_id(0);\n"
    "    y[i] = a * x[i] + y[i];\n"
    "}\n";

int main(void) {
    enum { N = 1024 };
    float a = 2, x[N], y[N];
    for (int i = 0; i < N; i++) x[i] = (float)i, y[i] = 1;

    open_device();
    cl_kernel saxpy = make_kernel(build_program(source, ""), "saxpy");
    cl_mem x_buffer = make_buffer(sizeof x, x), y_buffer = make_buffer(sizeof y, y);
    SET_ARG(saxpy, 0, a);
    SET_ARG(saxpy, 1, x_buffer);
    SET_ARG(saxpy, 2, y_buffer);
    for (int round = 0; round < 3; round++) launch(saxpy, N, 0);

    read_buffer(y_buffer, sizeof y, y);
    printf("y[10] = %g (should be 61)\n", y[10]);
    return 0;
}
