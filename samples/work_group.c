/* Bug: the work-group size is fixed at 2048, without asking the device. PoCL allows that; most GPUs do not. */
#include "sample.h"

static const char *source =
    "kernel void reverse(global int *values, local int *tile) {\n"
    "    size_t here = get_local_id(0);\n"
    "    tile[here] = values[get_global_id(0)];\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    values[get_global_id(0)] = tile[get_local_size(0) - 1 - here];\n"
    "}\n";

int main(void) {
    enum { N = 2048 };
    int values[N];
    for (int i = 0; i < N; i++) values[i] = i;

    open_device();
    cl_kernel reverse = make_kernel(build_program(source, ""), "reverse");
    cl_mem buffer = make_buffer(sizeof values, values);
    SET_ARG(reverse, 0, buffer);
    CHECK(clSetKernelArg(reverse, 1, sizeof values, NULL));
    launch(reverse, N, N);

    read_buffer(buffer, sizeof values, values);
    printf("values[0] = %d (should be 2047)\n", values[0]);
    return 0;
}
