/* failing_clock CASE: an app whose clock fails once, at the shim's reading number FAIL_AT. Rust's standard library
 * panics at that, so this provokes real panics all along the path of a call. Each launch works in place, so the output
 * shows how often it ran. */
#include "cases.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>

static atomic_int readings_left, callbacks;

int clock_gettime(clockid_t clock, struct timespec *time) {
    Dl_info caller;
    const bool is_shim = dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "clreplay-shim");
    if (!is_shim || readings_left <= 0 || --readings_left) return (int)syscall(SYS_clock_gettime, clock, time);
    fputs("the clock fails\n", stderr);
    *time = (struct timespec){0};
    errno = EINVAL;
    return -1;
}

static void CL_CALLBACK count_callback(cl_event event, cl_int status, void *data) {
    (void)event;
    CHECK(status);
    callbacks += data == &callbacks;
}

static void finish(cl_event event) {
    CHECK(clWaitForEvents(1, &event));
    show_buffer("input", input, BYTES);
    printf("%d callbacks\n", callbacks);
}

static void in_launch(void) {
    start();
    bump_and_show();
    readings_left = atoi(getenv("FAIL_AT"));
    finish(bump_on(queue, input, input, NULL));
}

/* The shim runs the first callback itself, since its event is complete. The driver runs the second. */
static void in_callbacks(void) {
    start();
    cl_event done = bump_on(queue, input, input, NULL), user_event = MAKE(clCreateUserEvent, context);
    CHECK(clWaitForEvents(1, &done));
    cl_event blocked = bump_on(queue, input, input, user_event);
    CHECK(clSetEventCallback(blocked, CL_COMPLETE, count_callback, &callbacks));
    readings_left = atoi(getenv("FAIL_AT"));
    CHECK(clSetEventCallback(done, CL_COMPLETE, count_callback, &callbacks));
    CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
    while (callbacks < 2) usleep(1000);
    finish(blocked);
}

MAIN(CASE(in_launch), CASE(in_callbacks))
