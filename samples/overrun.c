/* Bug: the range is rounded up to whole work-groups, and the kernel does not check its index.
 * The stray writes usually land in padding, so the answer looks right. */
#include "sample.h"

static const char *source =
    "kernel void squares(global int *out) {\n"
    "    int i = get_global_id(0);\n"
    "    out[i] = i * i;\n"
    "}\n";

int main(void) {
    enum { N = 1000, GROUP = 16 };
    int out[N];

    open_device();
    cl_kernel squares = make_kernel(build_program(source, ""), "squares");
    cl_mem buffer = make_buffer(sizeof out, NULL);
    SET_ARG(squares, 0, buffer);
    launch(squares, (N + GROUP - 1) / GROUP * GROUP, GROUP);

    read_buffer(buffer, sizeof out, out);
    printf("out[999] = %d (should be 998001)\n", out[N - 1]);
    return 0;
}
