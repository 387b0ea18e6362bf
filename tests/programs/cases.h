/* The frame of a program that holds several cases, of which its first argument names one.
 *
 * A case passes the results of a kernel through the feature that it tests, and prints them. Each kernel holds the text
 * `+ 1`, which tests miscompile: a trace that lost the feature would then still replay the same. */
#ifndef CASES_H
#define CASES_H

#include "program.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { N = 256, BYTES = N * sizeof(int) };

/* Builds take most of a test's time, so most cases share this source, and the drivers' caches serve it. */
#define BUMP                                                                                                           \
    "kernel void bump(global const int *src, global int *dst) { size_t i = get_global_id(0); dst[i] = 3 * src[i] + "   \
    "1; }\n"

static cl_kernel bump;
/* `input` holds `ramp`, and `output` nothing. */
static int ramp[N];
static cl_mem input, output;

/* Launches `bump` over N values, behind `wait` unless that is NULL. */
static inline cl_event bump_on(cl_command_queue on, cl_mem src, cl_mem dst, cl_event wait) {
    const size_t items = N;
    cl_event event;
    SET_ARG(bump, 0, src);
    SET_ARG(bump, 1, dst);
    CHECK(clEnqueueNDRangeKernel(on, bump, 1, NULL, &items, NULL, wait ? 1 : 0, wait ? &wait : NULL, &event));
    return event;
}

static inline void run_bump(cl_mem src, cl_mem dst) { CHECK(clReleaseEvent(bump_on(queue, src, dst, NULL))); }

static inline void make_buffers(void) {
    for (int i = 0; i < N; i++) ramp[i] = 1000 + i;
    input = make_buffer(BYTES, ramp);
    output = make_buffer(BYTES, NULL);
}

static inline void use_program(cl_program program) {
    bump = make_kernel(program, "bump");
    make_buffers();
}

static inline void start(void) {
    open_device();
    use_program(build_program(BUMP, ""));
}

/* The ending of a case whose feature lies in its set-up. */
static inline void bump_and_show(void) {
    run_bump(input, output);
    show_buffer("output", output, BYTES);
}

static inline void await(atomic_int *flag) {
    while (!*flag) usleep(1000);
}

struct test_case {
    const char *name;
    void (*run)(void);
};
#define CASE(name)                                                                                                     \
    {                                                                                                                  \
#name, name                                                                                                    \
    }

#define MAIN(...)                                                                                                      \
    int main(int argc, char **argv) {                                                                                  \
        const struct test_case cases[] = {__VA_ARGS__};                                                                \
        for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++)                                          \
            if (!strcmp(argv[1], cases[i].name)) return cases[i].run(), 0;                                             \
        fprintf(stderr, "no such case\n");                                                                             \
        return 64;                                                                                                     \
    }

#endif
