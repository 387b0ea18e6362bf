/* long FIRST: 40 launches among 20,000 calls, so that a reader passes several checkpoints.
 *
 * Launch I adds FIRST + I to a buffer of zeros. Launches 10 to 19 wait for a user event that is set thousands of calls
 * later. At the start, `halve` writes half of a new buffer, which is copied. The last launch reads that copy. */
#include "program.h"

enum { N = 64, LAUNCHES = 40, FILLER = 500 };

static const char *source =
    "kernel void add(global int *sums, int term) { sums[get_global_id(0)] += term; }\n"
    "kernel void halve(global int *values) { values[get_global_id(0)] = 0x12345678; }\n"
    "kernel void bump(global const int *src, global int *dst) { dst[get_global_id(0)] = src[get_global_id(0)] + 1; }\n";

int main(int argc, char **argv) {
    const int first = argc > 1 ? atoi(argv[1]) : 0;
    const size_t items = N;
    int zeros[N] = {0};
    open_device();
    cl_program program = build_program(source, "");
    cl_kernel add = make_kernel(program, "add"), halve = make_kernel(program, "halve");
    cl_mem sums = make_buffer(sizeof zeros, zeros), half = make_buffer(sizeof zeros, NULL);
    cl_mem copy = make_buffer(sizeof zeros, NULL);
    SET_ARG(halve, 0, half);
    launch(halve, N / 2, 1);
    CHECK(clEnqueueCopyBuffer(queue, half, copy, 0, 0, sizeof zeros, NO_EVENTS));
    CHECK(clReleaseMemObject(half));

    cl_event user = MAKE(clCreateUserEvent, context);
    SET_ARG(add, 0, sums);
    for (int i = 0; i < LAUNCHES; i++) {
        for (int term = first + i - FILLER; term <= first + i; term++) SET_ARG(add, 1, term);
        CHECK(clEnqueueNDRangeKernel(queue, add, 1, NULL, &items, NULL, i == 10, i == 10 ? &user : NULL, NULL));
        if (i == 19) CHECK(clSetUserEventStatus(user, CL_COMPLETE));
    }

    cl_kernel bump = make_kernel(program, "bump");
    SET_ARG(bump, 0, copy);
    SET_ARG(bump, 1, sums);
    launch(bump, N / 2, 1);
    show_buffer("sums", sums, sizeof zeros);
    return 0;
}
