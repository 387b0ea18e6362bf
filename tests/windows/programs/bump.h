/* A small piece of OpenCL work, for programs whose subject is something else. */
#include "../../programs/program.h"

#include <windows.h>

#define BUMP "kernel void bump(global int *v) { v[get_global_id(0)] += STEP; }"

/* Builds a source that defines `bump`, runs it on 64 zeros, and prints their sum. */
static inline void bump_with(const char *source, const char *options) {
    int values[64] = {0}, sum = 0;
    open_device();
    cl_kernel kernel = make_kernel(build_program(source, options), "bump");
    cl_mem buffer = make_buffer(sizeof values, values);
    SET_ARG(kernel, 0, buffer);
    launch(kernel, 64, 16);
    read_buffer(buffer, sizeof values, values);
    for (int i = 0; i < 64; i++) sum += values[i];
    printf("sum %d\n", sum);
    fflush(stdout);
}

static inline void bump(void) { bump_with(BUMP, "-DSTEP=1"); }
