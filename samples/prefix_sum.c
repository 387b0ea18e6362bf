/* Bug: the loop stops one step early, so the upper half of each group's sums is too small.
 * Nothing in it is undefined, so it takes a debugger to see. */
#include "sample.h"

static const char *source =
    "kernel void prefix_sum(global int *values) {\n"
    "    local int sums[8];\n"
    "    int here = get_local_id(0);\n"
    "    int sum = values[get_global_id(0)];\n"
    "    for (int step = 1; step < 4; step *= 2) {\n"
    "        sums[here] = sum;\n"
    "        barrier(CLK_LOCAL_MEM_FENCE);\n"
    "        sum += here >= step ? sums[here - step] : 0;\n"
    "        barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    }\n"
    "    values[get_global_id(0)] = sum;\n"
    "}\n";

int main(void) {
    enum { N = 32, GROUP = 8 };
    int values[N];
    for (int i = 0; i < N; i++) values[i] = i;

    open_device();
    cl_kernel prefix_sum = make_kernel(build_program(source, ""), "prefix_sum");
    cl_mem buffer = make_buffer(sizeof values, values);
    SET_ARG(prefix_sum, 0, buffer);
    launch(prefix_sum, N, GROUP);

    read_buffer(buffer, sizeof values, values);
    printf("values[15] = %d (should be 92)\n", values[15]);
    return 0;
}
