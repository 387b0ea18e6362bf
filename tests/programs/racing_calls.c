/* racing_calls SEED: random fills and copies within one large buffer, of which some race and some are ordered.
 *
 * All are behind one user event, so none can finish before the last is enqueued. */
#include "cases.h"

enum { QUEUES = 4, STEPS = 40, PIECES = 12, PIECE = 32 << 10 };

int main(int argc, char **argv) {
    srand(argc > 1 ? (unsigned)atoi(argv[1]) : 0);
    open_device();
    cl_mem whole = make_buffer((PIECES + 1) * PIECE, NULL);
    const cl_buffer_region region = {PIECE, PIECES * PIECE};
    cl_mem view = MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
    cl_event events[1 + STEPS] = {MAKE(clCreateUserEvent, context)};
    cl_command_queue queues[QUEUES];
    for (int i = 0; i < QUEUES; i++) {
        queues[i] = make_queue(i % 2 ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
        CHECK(clEnqueueBarrierWithWaitList(queues[i], 1, events, NULL));
    }
    for (int step = 1; step <= STEPS; step++) {
        const cl_event waits[] = {events[rand() % step], events[step - 1]};
        const cl_uint count = (cl_uint)(rand() % 3);
        const size_t to = (size_t)(rand() % PIECES), from = (to + 2 + (size_t)(rand() % (PIECES - 3))) % PIECES;
        const size_t size = 4 + 4 * (size_t)(rand() % (PIECE / 4));
        cl_mem target = rand() % 2 ? whole : view;
        queue = queues[rand() % QUEUES];
#define EVENTS count, count ? waits : NULL, &events[step]
        switch (rand() % 8) {
        case 0: CHECK(clEnqueueBarrierWithWaitList(queue, EVENTS)); break;
        case 1: CHECK(clEnqueueMarkerWithWaitList(queue, EVENTS)); break;
        case 2:
        case 3: CHECK(clEnqueueCopyBuffer(queue, target, target, from * PIECE, to * PIECE, size, EVENTS)); break;
        default: CHECK(clEnqueueFillBuffer(queue, target, &step, sizeof step, to * PIECE, size, EVENTS));
        }
    }
    CHECK(clSetUserEventStatus(events[0], CL_COMPLETE));
    for (int i = 0; i < QUEUES; i++) CHECK(clFinish(queues[i]));
    return 0;
}
