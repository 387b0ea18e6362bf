/* Launches on two queues that only semaphores put in order. Each feeds the next, through the same two buffers. */
#include "interop.h"

enum { ROUNDS = 3 };

static cl_command_queue other;

static void start_two(cl_command_queue_properties properties) {
    start();
    queue = make_queue(properties);
    other = make_queue(properties);
}

static semaphore internal_semaphore(void) {
    return make_semaphore((cl_properties[]){SEMAPHORE_DEVICE_HANDLE_LIST, (cl_properties)device, 0, SEMAPHORE_TYPE,
                                            SEMAPHORE_BINARY, 0});
}

static void release_semaphore(semaphore it) { CHECK(EXTENSION("clReleaseSemaphoreKHR", cl_int, semaphore)(it)); }

static void produce(void) { CHECK(clReleaseEvent(bump_on(other, input, output, NULL))); }

static void consume(void) { run_bump(output, input); }

static void show_result(void) {
    CHECK(clFlush(other));
    show_buffer("result", input, BYTES);
    CHECK(clFinish(other));
}

static void signal_first(void) {
    start_two(0);
    const semaphore both[] = {internal_semaphore(), internal_semaphore()};
    cl_event signalled;
    produce();
    CHECK(enqueue_semaphores(SIGNAL, other, 2, both, NULL, &signalled));
    CHECK(clReleaseEvent(signalled));
    CHECK(EXTENSION("clRetainSemaphoreKHR", cl_int, semaphore)(both[0]));
    release_semaphore(both[0]);
    cl_context owner;
    CHECK(EXTENSION("clGetSemaphoreInfoKHR", cl_int, semaphore, cl_uint, size_t, void *,
                    size_t *)(both[0], SEMAPHORE_CONTEXT, sizeof owner, &owner, NULL));
    CHECK(owner != context);
    CHECK(enqueue_semaphores(WAIT, queue, 2, both, NULL, NULL));
    consume();
    show_result();
}

/* A wait that is refused takes no signal. */
static void refused_wait(void) {
    start_two(0);
    const semaphore produced = internal_semaphore();
    produce();
    signal_on(other, produced);
    printf("status %d\n", enqueue_semaphores(WAIT, queue, 2, (semaphore[]){produced, NULL}, NULL, NULL));
    wait_on(queue, produced);
    consume();
    show_result();
}

/* The twin of those, in which nothing orders the launches. */
static void no_wait(void) {
    start_two(0);
    produce();
    signal_on(other, internal_semaphore());
    consume();
    CHECK(clFinish(queue));
    CHECK(clFinish(other));
}

/* One queue gets all its rounds before the other gets any. The app releases the semaphores before they have served. */
static void wait_first(void) {
    start_two(0);
    const semaphore produced = internal_semaphore(), consumed = internal_semaphore();
    for (int round = 0; round < ROUNDS; round++) {
        wait_on(queue, produced);
        consume();
        signal_on(queue, consumed);
    }
    for (int round = 0; round < ROUNDS; round++) {
        produce();
        signal_on(other, produced);
        wait_on(other, consumed);
    }
    release_semaphore(produced);
    release_semaphore(consumed);
    show_result();
}

static void out_of_order(void) {
    start_two(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    const semaphore produced = internal_semaphore();
    const cl_event gate = MAKE(clCreateUserEvent, context);
    cl_event waited;
    CHECK(enqueue_semaphores(SIGNAL, other, 1, &produced, bump_on(other, input, output, gate), NULL));
    CHECK(enqueue_semaphores(WAIT, queue, 1, &produced, NULL, &waited));
    const cl_event consumed = bump_on(queue, output, input, waited);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFlush(other));
    CHECK(clWaitForEvents(1, &consumed));
    show_result();
}

static atomic_int has_enqueued;

static void *produce_later(void *produced) {
    await(&has_enqueued);
    /* The main thread is most likely in its blocking read by now. */
    usleep(50000);
    produce();
    signal_on(other, produced);
    CHECK(clFlush(other));
    return NULL;
}

static void other_thread(void) {
    start_two(0);
    const semaphore produced = internal_semaphore();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, produce_later, produced));
    wait_on(queue, produced);
    consume();
    has_enqueued = 1;
    show_buffer("result", input, BYTES);
    CHECK(pthread_join(thread, NULL));
}

/* Two semaphores share one payload. The wait comes after the signal, and then before it. */
static void exported(void) {
    start_two(0);
    const semaphore first = exportable_semaphore(), second = exportable_semaphore();
    const semaphore imported = import_semaphore(SEMAPHORE_SYNC_FD, export_semaphore(first));
    produce();
    signal_on(other, first);
    wait_on(queue, imported);
    consume();
    show_result();

    CHECK(EXTENSION("clReImportSemaphoreSyncFdKHR", cl_int, semaphore, const cl_properties *,
                    int)(imported, NULL, export_semaphore(second)));
    wait_on(queue, imported);
    consume();
    produce();
    signal_on(other, second);
    show_result();
}

/* The other API signals a semaphore that the app exported, and OpenCL answers through the same one. */
static void signalled_elsewhere(void) {
    start_two(0);
    const semaphore both_ways = exportable_semaphore();
    const int file = export_semaphore(both_ways);
    wait_on(queue, both_ways);
    run_bump(input, output);
    signal_on(queue, both_ways);
    signal_file(file);
    show_buffer("result", output, BYTES);
    wait_for_file(file);
}

static void never_signalled(void) {
    start_two(0);
    wait_on(other, internal_semaphore());
    CHECK(clReleaseEvent(bump_on(other, input, input, NULL)));
    bump_and_show();
    /* A driver may wait for its queues as the process exits. */
    _exit(0);
}

/* The other API never signals, and the app is killed as it waits. */
static void waits_for_ever(void) {
    open_device();
    wait_on(queue, exportable_semaphore());
    alarm(3);
    CHECK(clFinish(queue));
}

static void CL_CALLBACK sleep_long(void *unused) {
    (void)unused;
    for (;;) pause();
}

/* The other API does signal, and it is the next command that never ends. */
static void sleeps_after_wait(void) {
    open_device();
    const semaphore drawn = exportable_semaphore();
    wait_on(queue, drawn);
    signal_file(export_semaphore(drawn));
    CHECK(clEnqueueNativeKernel(queue, sleep_long, &(int){0}, sizeof(int), 0, NULL, NULL, NO_EVENTS));
    alarm(3);
    CHECK(clFinish(queue));
}

MAIN(CASE(signal_first), CASE(refused_wait), CASE(no_wait), CASE(wait_first), CASE(out_of_order), CASE(other_thread), CASE(exported),
     CASE(signalled_elsewhere), CASE(never_signalled), CASE(waits_for_ever), CASE(sleeps_after_wait))
