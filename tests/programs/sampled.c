/* Loops of many launches, for `capture --contents sampled`. `step_on` keeps any error in its input for ever. */
#include "cases.h"

#include <signal.h>

enum { STEPS = 60 };

static const char *source =
    "kernel void step_on(global const uint *src, global uint *dst) {\n"
    "    size_t i = get_global_id(0);\n"
    "    dst[i] = 3 * src[i] + 1;\n"
    "}\n"
    "kernel void slow(global uint *values) {\n"
    "    uint value = values[get_global_id(0)];\n"
    "    for (int i = 0; i < 40000; i++) value = value * 1664525 + (value >> 9);\n"
    "    values[get_global_id(0)] = value;\n"
    "}\n";

static cl_program program;
static cl_kernel step, slow;
static cl_mem pair[2];

static void begin(void) {
    open_device();
    program = build_program(source, "");
    step = make_kernel(program, "step_on");
    slow = make_kernel(program, "slow");
    make_buffers();
    pair[0] = input;
    pair[1] = output;
}

/* Launch `number` reads what the one before it wrote. */
static void step_with(cl_command_queue on, cl_kernel kernel, int number, size_t items, cl_event wait) {
    SET_ARG(kernel, 0, pair[number % 2]);
    SET_ARG(kernel, 1, pair[1 - number % 2]);
    CHECK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &items, NULL, wait ? 1 : 0, wait ? &wait : NULL, NULL));
}

static void run_steps(int first, int end) {
    for (int i = first; i < end; i++) step_with(queue, step, i, N, NULL);
}

static void end(void) { show_buffer("result", pair[0], BYTES); }

static void steps(void) {
    begin();
    run_steps(0, STEPS);
    end();
}

static void new_kernels(void) {
    begin();
    for (int i = 0; i < STEPS; i++) {
        cl_kernel kernel = make_kernel(program, "step_on");
        step_with(queue, kernel, i, N, NULL);
        CHECK(clReleaseKernel(kernel));
    }
    end();
}

/* The work-group size stays the same, so that the driver compiles one kernel. */
static void new_sizes(void) {
    const size_t group = 1;
    begin();
    for (size_t items = N; items > 0; items--) {
        SET_ARG(step, 0, pair[items % 2]);
        SET_ARG(step, 1, pair[1 - items % 2]);
        CHECK(clEnqueueNDRangeKernel(queue, step, 1, NULL, &items, &group, NO_EVENTS));
    }
    end();
}

static void copies(void) {
    const int pattern = 7;
    begin();
    for (int i = 0; i < STEPS; i++) {
        step_with(queue, step, 0, N, NULL);
        CHECK(clEnqueueCopyBuffer(queue, output, input, 0, 0, BYTES - 12, NO_EVENTS));
        CHECK(clEnqueueFillBuffer(queue, input, &pattern, sizeof pattern, 4 * i, 4, NO_EVENTS));
    }
    end();
}

/* The first sample of `step_on` follows launches on another queue that are no samples and are still running. Nothing orders
 * it behind them, so only a capture that waits for them gets a result that is the same each time. */
static void behind_slow_launches(cl_command_queue other, bool releases) {
    const size_t items = N;
    SET_ARG(slow, 0, input);
    for (int i = 0; i < 12; i++) CHECK(clEnqueueNDRangeKernel(other, slow, 1, NULL, &items, NULL, NO_EVENTS));
    CHECK(releases ? clReleaseCommandQueue(other) : clFlush(other));
    run_steps(0, 2);
    end();
}

static void other_queue(void) {
    begin();
    behind_slow_launches(make_queue(0), false);
}

static void released_queue(void) {
    begin();
    behind_slow_launches(make_queue(0), true);
}

/* Launches 21 to 60 wait for the app. */
static void gated(void) {
    begin();
    run_steps(0, 20);
    cl_event gate = MAKE(clCreateUserEvent, context);
    step_with(queue, step, 20, N, gate);
    run_steps(21, STEPS);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    end();
}

/* Another queue has launches that are no samples, and behind them one that waits for the app. */
static void gated_elsewhere(void) {
    const size_t items = N;
    begin();
    cl_command_queue other = make_queue(0);
    cl_mem apart = make_buffer(BYTES, ramp);
    cl_event gate = MAKE(clCreateUserEvent, context);
    SET_ARG(slow, 0, apart);
    for (int i = 0; i < 6; i++)
        CHECK(clEnqueueNDRangeKernel(other, slow, 1, NULL, &items, NULL, i == 5, i == 5 ? &gate : NULL, NULL));
    run_steps(0, 10);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    run_steps(10, 12);
    end();
    CHECK(clFinish(other));
}

/* A sample waits for the app, and so does a later fill of its input on another queue. */
static void overlapping(void) {
    const int pattern = 7;
    begin();
    cl_command_queue other = make_queue(0);
    cl_event gate = MAKE(clCreateUserEvent, context);
    step_with(queue, step, 0, N, gate);
    CHECK(clEnqueueFillBuffer(other, output, &pattern, sizeof pattern, 0, BYTES, 1, &gate, NULL));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(other));
    CHECK(clFinish(queue));
}

static void *thread_steps(void *result) {
    const size_t items = N;
    cl_command_queue own = make_queue(0);
    cl_kernel kernel = make_kernel(program, "step_on");
    cl_mem values = make_buffer(BYTES, ramp);
    SET_ARG(kernel, 0, values);
    SET_ARG(kernel, 1, values);
    for (int i = 0; i < STEPS; i++) CHECK(clEnqueueNDRangeKernel(own, kernel, 1, NULL, &items, NULL, NO_EVENTS));
    CHECK(clEnqueueReadBuffer(own, values, CL_TRUE, 0, BYTES, result, NO_EVENTS));
    CHECK(clReleaseCommandQueue(own));
    return NULL;
}

static void threads(void) {
    pthread_t all[4];
    static int results[4][N];
    begin();
    for (int i = 0; i < 4; i++) pthread_create(&all[i], NULL, thread_steps, results[i]);
    for (int i = 0; i < 4; i++) pthread_join(all[i], NULL);
    show("results", results, sizeof results);
}

/* Its buffers are large enough for fingerprints on a GPU. */
static void large(void) {
    enum { COUNT = 1 << 17 };
    static int values[COUNT];
    begin();
    for (int i = 0; i < 2; i++) pair[i] = make_buffer(sizeof values, values);
    for (int i = 0; i < 20; i++) step_with(queue, step, i, COUNT, NULL);
    end();
}

static void dies_between_calls(void) {
    begin();
    run_steps(0, 20);
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
}

MAIN(CASE(steps), CASE(new_kernels), CASE(new_sizes), CASE(copies), CASE(other_queue), CASE(released_queue),
     CASE(gated), CASE(gated_elsewhere), CASE(overlapping), CASE(threads), CASE(large), CASE(dies_between_calls))
