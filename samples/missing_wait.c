/* Bug: one queue reads a buffer that another queue's kernel writes, and nothing orders the two. */
#include "sample.h"

static const char *source =
    "kernel void triple(global int *values) {\n"
    "    values[get_global_id(0)] *= 3;\n"
    "}\n";

int main(void) {
    enum { N = 1024 };
    int values[N];
    for (int i = 0; i < N; i++) values[i] = i;

    open_device();
    cl_command_queue transfers = make_queue(0);
    cl_kernel triple = make_kernel(build_program(source, ""), "triple");
    cl_mem buffer = make_buffer(sizeof values, values);
    SET_ARG(triple, 0, buffer);
    launch(triple, N, 0);
    CHECK(clFlush(queue));

    /* The launch's event belongs in this wait list. */
    CHECK(clEnqueueReadBuffer(transfers, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
    printf("values[10] = %d (should be 30)\n", values[10]);
    CHECK(clFinish(queue));
    return 0;
}
