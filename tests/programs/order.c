/* Orders of events, threads and processes that are legal in an app, and easy to deadlock on. */
#include "cases.h"

#include <sys/wait.h>

/* The second launch sits behind the user event only through its queue, the third through another queue. */
static void user_event(void) {
    start();
    cl_command_queue other = make_queue(0);
    cl_event user_event = MAKE(clCreateUserEvent, context);
    bump_on(queue, input, output, user_event);
    cl_event last = bump_on(other, input, output, bump_on(queue, output, input, NULL));
    CHECK(clFlush(queue));
    CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
    CHECK(clWaitForEvents(1, &last));
    show_buffer("output", output, BYTES);
}

/* The launch that is recorded first runs last. */
static void overtaking(void) {
    start();
    cl_command_queue other = make_queue(0);
    cl_event user_event = MAKE(clCreateUserEvent, context);
    bump_on(queue, input, output, user_event);
    CHECK(clEnqueueWriteBuffer(other, input, CL_TRUE, 0, 64, ramp + 100, NO_EVENTS));
    bump_on(other, input, input, NULL);
    CHECK(clFinish(other));
    CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
    show_buffer("output", output, BYTES);
}

/* Each launch is behind a user event of its own. Half are set from the last, and half from the first. */
static void many_user_events(void) {
    enum { USER_EVENTS = 40 };
    start();
    cl_event user_events[USER_EVENTS], done[USER_EVENTS];
    for (int i = 0; i < USER_EVENTS; i++) {
        user_events[i] = MAKE(clCreateUserEvent, context);
        done[i] = i % 2 ? bump_on(queue, output, input, user_events[i]) : bump_on(queue, input, output, user_events[i]);
    }
    for (int i = USER_EVENTS / 2 - 1; i >= 0; i--) CHECK(clSetUserEventStatus(user_events[i], CL_COMPLETE));
    for (int i = USER_EVENTS / 2; i < USER_EVENTS; i++) CHECK(clSetUserEventStatus(user_events[i], CL_COMPLETE));
    CHECK(clWaitForEvents(USER_EVENTS, done));
    show_buffer("input", input, BYTES);
}

static void *set_later(void *user_event) {
    usleep(100 * 1000);
    CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
    return NULL;
}

static void blocked_until_another_thread_acts(void) {
    start();
    for (int way = 0; way < 3; way++) {
        pthread_t thread;
        cl_event user_event = MAKE(clCreateUserEvent, context), event = bump_on(queue, input, input, user_event);
        pthread_create(&thread, NULL, set_later, user_event);
        if (way == 0) CHECK(clFinish(queue));
        if (way == 1) CHECK(clWaitForEvents(1, &event));
        show_buffer("input", input, BYTES);
        pthread_join(thread, NULL);
    }
}

static void out_of_order_queue(void) {
    start();
    queue = make_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_mem second = make_buffer(BYTES, NULL);
    cl_event left = bump_on(queue, input, output, NULL);
    bump_on(queue, input, second, NULL);
    bump_on(queue, output, output, left);
    CHECK(clEnqueueBarrierWithWaitList(queue, NO_EVENTS));
    CHECK(clEnqueueCopyBuffer(queue, second, output, 0, 0, BYTES / 2, NO_EVENTS));
    cl_event all;
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &all));
    bump_on(queue, output, input, all);
    CHECK(clFinish(queue));
    show_buffer("input", input, BYTES);
}

static void old_markers_and_barriers(void) {
    start();
    cl_command_queue other = make_queue(0);
    cl_event marker;
    bump_on(other, input, output, NULL);
    CHECK(clEnqueueBarrier(other));
    CHECK(clEnqueueMarker(other, &marker));
    CHECK(clFlush(other));
    bump_on(queue, output, input, marker);
    show_buffer("input", input, BYTES);
}

static atomic_int called_back, destroyed;
static cl_event launched_by_callback;

static void CL_CALLBACK launch_more(cl_event event, cl_int status, void *other) {
    (void)event;
    CHECK(status);
    launched_by_callback = bump_on(other, output, input, NULL);
    CHECK(clFlush(other));
    called_back = 1;
}

static void CL_CALLBACK note_destruction(cl_mem memory, void *data) {
    (void)memory, (void)data;
    destroyed = 1;
}

static void callbacks(void) {
    start();
    cl_command_queue other = make_queue(0);
    cl_event event = bump_on(queue, input, output, NULL);
    CHECK(clSetEventCallback(event, CL_COMPLETE, launch_more, other));
    CHECK(clFlush(queue));
    await(&called_back);
    /* On rusticl 22.3, clFinish does not wait for a queue that is already flushed. */
    CHECK(clWaitForEvents(1, &launched_by_callback));
    show_buffer("input", input, BYTES);

    /* A recorder that kept the buffer alive would keep the app waiting here. */
    cl_mem brief = make_buffer(BYTES, NULL);
    CHECK(clSetMemObjectDestructorCallback(brief, note_destruction, NULL));
    run_bump(input, brief);
    CHECK(clFinish(queue));
    run_bump(input, output);
    CHECK(clReleaseMemObject(brief));
    CHECK(clFinish(queue));
    await(&destroyed);
}

static void CL_CALLBACK note_end(cl_context ended, void *data) { note_destruction((cl_mem)ended, data); }

static void CL_CALLBACK dawdle(void *unused) { (void)unused, usleep(100 * 1000); }

/* The app waits for nothing but the end of its context, which a recorder that kept an event would put off for ever. */
static void context_destructor(void) {
    static int results[N];
    open_device();
    cl_program program = build_program(BUMP, "");
    use_program(program);
    CHECK(clSetContextDestructorCallback(context, note_end, NULL));
    run_bump(input, output);
    CHECK(clEnqueueNativeKernel(queue, dawdle, NULL, 0, 0, NULL, NULL, NO_EVENTS));
    CHECK(clEnqueueReadBuffer(queue, output, CL_FALSE, 0, BYTES, results, NO_EVENTS));
    CHECK(clReleaseCommandQueue(queue));
    CHECK(clReleaseMemObject(input) | clReleaseMemObject(output) | clReleaseKernel(bump) | clReleaseProgram(program));
    CHECK(clReleaseContext(context));
    await(&destroyed);
    show("results", results, BYTES);
}

enum { THREADS = 4 };
static cl_program shared_program;

static void *work(void *result) {
    cl_command_queue own = make_queue(0);
    cl_kernel kernel = make_kernel(shared_program, "bump");
    for (int round = 0; round < 10; round++) {
        cl_mem buffer = make_buffer(BYTES, result);
        SET_ARG(kernel, 0, buffer);
        SET_ARG(kernel, 1, buffer);
        CHECK(clEnqueueNDRangeKernel(own, kernel, 1, NULL, (size_t[]){N}, NULL, NO_EVENTS));
        CHECK(clEnqueueReadBuffer(own, buffer, CL_TRUE, 0, BYTES, result, NO_EVENTS));
        CHECK(clReleaseMemObject(buffer));
    }
    return NULL;
}

static void threads(void) {
    static int results[THREADS][N] = {{1}, {2}, {3}, {4}};
    pthread_t workers[THREADS];
    open_device();
    use_program(shared_program = build_program(BUMP, ""));
    /* PoCL 3.1 can crash when threads race to launch a kernel for the first time. */
    bump_and_show();
    for (int i = 0; i < THREADS; i++) pthread_create(&workers[i], NULL, work, results[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(workers[i], NULL);
    show("results", results, sizeof results);
}

static void once(void) {
    start();
    bump_and_show();
}

static void exec_once(void) { execl("/proc/self/exe", "order", "once", NULL); }

/* Four processes launch once each: a fork made before OpenCL starts, this one, its child, and what it turns into. */
static void processes(void) {
    if (fork() == 0) once(), exit(0);
    wait(NULL);
    once();
    if (fork() == 0) exec_once();
    wait(NULL);
    if (fork() == 0) _exit(0);
    wait(NULL);
    exec_once();
}

static void failed_user_event(void) {
    once();
    cl_command_queue other = make_queue(0);
    cl_event user_event = MAKE(clCreateUserEvent, context), event = bump_on(other, output, input, user_event);
    CHECK(clSetUserEventStatus(user_event, -4242));
    printf("wait gives %d\n", clWaitForEvents(1, &event));
}

MAIN(CASE(user_event), CASE(overtaking), CASE(blocked_until_another_thread_acts), CASE(out_of_order_queue),
     CASE(old_markers_and_barriers), CASE(callbacks), CASE(context_destructor), CASE(many_user_events), CASE(threads),
     CASE(once), CASE(processes), CASE(failed_user_event))
