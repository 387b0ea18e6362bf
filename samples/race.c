/* Bug: a barrier is missing between the store to local memory and the load of a neighbour's value.
 * It works where neighbours run in lockstep, as in a GPU's warp, and fails where they run in turn. */
#include "sample.h"

static const char *source =
    "kernel void swap_pairs(global int *values) {\n"
    "    local int tile[64];\n"
    "    size_t here = get_local_id(0);\n"
    "    tile[here] = 0;\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    tile[here] = values[get_global_id(0)];\n"
    "    values[get_global_id(0)] = tile[here ^ 1];\n"
    "}\n";

int main(void) {
    enum { N = 256, GROUP = 64 };
    int values[N];
    for (int i = 0; i < N; i++) values[i] = 100 + i;

    open_device();
    cl_kernel swap_pairs = make_kernel(build_program(source, ""), "swap_pairs");
    cl_mem buffer = make_buffer(sizeof values, values);
    SET_ARG(swap_pairs, 0, buffer);
    launch(swap_pairs, N, GROUP);

    read_buffer(buffer, sizeof values, values);
    printf("values = %d, %d, ... (should be 101, 100, ...)\n", values[0], values[1]);
    return 0;
}
