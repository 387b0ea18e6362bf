/* Threads that use one kernel. They take their steps in a fixed order, so every run makes the same mistake. */
#include "cases.h"

static pthread_barrier_t step;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

struct worker {
    int number;
    cl_command_queue queue;
    cl_mem output;
};

static void launch_on(cl_command_queue on, cl_kernel kernel) {
    CHECK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, (size_t[]){N}, NULL, NO_EVENTS));
    CHECK(clFinish(on));
}

/* Runs two threads. The constant argument is set once, by the main thread. */
static void run_threads(void *(*work)(void *)) {
    start();
    SET_ARG(bump, 0, input);
    pthread_barrier_init(&step, NULL, 2);
    pthread_t threads[2];
    struct worker workers[2];
    for (int i = 0; i < 2; i++) {
        workers[i] = (struct worker){i, make_queue(0), make_buffer(BYTES, ramp)};
        pthread_create(&threads[i], NULL, work, &workers[i]);
    }
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 2; i++) show_buffer("output", workers[i].output, BYTES);
}

/* Runs a statement in one thread, then in the other. */
#define IN_TURN(statement)                                                                                             \
    for (int turn = 0; turn < 2; turn++) {                                                                             \
        if (turn == own->number) statement;                                                                            \
        pthread_barrier_wait(&step);                                                                                   \
    }

static void *set_then_launch(void *worker) {
    struct worker *own = worker;
    IN_TURN(SET_ARG(bump, 1, own->output));
    IN_TURN(launch_on(own->queue, bump));
    return NULL;
}

static void set_and_launch(struct worker *own) {
    SET_ARG(bump, 1, own->output);
    launch_on(own->queue, bump);
}

static void *set_only_once(void *worker) {
    struct worker *own = worker;
    IN_TURN(set_and_launch(own));
    IN_TURN(launch_on(own->queue, bump));
    return NULL;
}

static void *hold_lock(void *worker) {
    struct worker *own = worker;
    for (int round = 0; round < 200; round++) {
        pthread_mutex_lock(&lock);
        SET_ARG(bump, 1, own->output);
        CHECK(clEnqueueNDRangeKernel(own->queue, bump, 1, NULL, (size_t[]){N}, NULL, NO_EVENTS));
        pthread_mutex_unlock(&lock);
        CHECK(clFinish(own->queue));
    }
    return NULL;
}

/* The second thread replaces the first one's default, for the first to launch. */
static void *hand_over(void *worker) {
    struct worker *own = worker;
    IN_TURN(SET_ARG(bump, 1, own->output));
    if (own->number == 0) launch_on(own->queue, bump);
    return NULL;
}

/* The threads take turns. In the second round they both want the value that is already set. */
static void *skip_if_set(void *worker) {
    static cl_kernel add;
    struct worker *own = worker;
    const char *source = "kernel void add(global int *sum, int step) { sum[get_global_id(0)] += step; }";
    IN_TURN(add = add ? add : make_kernel(build_program(source, ""), "add"));
    for (int round = 0; round < 2; round++)
        IN_TURN({
            SET_ARG(add, 0, own->output);
            if (round == 0) SET_ARG(add, 1, own->number);
            launch_on(own->queue, add);
        });
    return NULL;
}

static void cached(void) { run_threads(skip_if_set); }
static void replaced(void) { run_threads(set_then_launch); }
static void stale(void) { run_threads(set_only_once); }
static void locked(void) { run_threads(hold_lock); }
static void handed_over(void) { run_threads(hand_over); }

MAIN(CASE(replaced), CASE(stale), CASE(locked), CASE(handed_over), CASE(cached))
