/* Commands of each kind that the app cancels, among others that run. */
#include "cases.h"

static void commands(void) {
    static int zeros[N], never_read[N];
    start();
    cl_command_queue copies = make_queue(0), launches = make_queue(0), reads = make_queue(0);
    cl_mem source = make_buffer(BYTES, zeros), target = make_buffer(BYTES, ramp);
    run_bump(input, output);
    CHECK(clFinish(queue));

    /* The launch waits for the user event only through the copy. */
    cl_event user_event = MAKE(clCreateUserEvent, context), copied;
    CHECK(clEnqueueCopyBuffer(copies, source, output, 0, 0, BYTES, 1, &user_event, &copied));
    bump_on(launches, source, target, copied);
    CHECK(clEnqueueReadBuffer(reads, input, CL_FALSE, 0, BYTES, never_read, 1, &user_event, NULL));
    CHECK(clSetUserEventStatus(user_event, CL_INVALID_VALUE));
    clFinish(copies);
    clFinish(launches);
    clFinish(reads);

    show_buffer("target", target, BYTES);
    run_bump(output, target);
    show_buffer("target", target, BYTES);
}

/* Intel's runtime runs this launch, though the barrier that it waits for has been cancelled. */
static void behind_barrier(void) {
    start();
    cl_event user_event = MAKE(clCreateUserEvent, context), barrier;
    CHECK(clEnqueueBarrierWithWaitList(queue, 1, &user_event, &barrier));
    bump_on(queue, input, output, barrier);
    CHECK(clSetUserEventStatus(user_event, CL_INVALID_VALUE));
    clFinish(queue);
    queue = make_queue(0);
    run_bump(output, input);
    show_buffer("input", input, BYTES);
}

MAIN(CASE(commands), CASE(behind_barrier))
