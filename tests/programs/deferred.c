/* Launches that wait for one user event, so that in run order they come after calls with higher numbers. */
#include "cases.h"

static const char *source = BUMP "kernel void clear(global int *values) { values[get_global_id(0)] = 0; }\n";

static cl_event block_queue(void) {
    open_device();
    cl_program program = build_program(source, "");
    use_program(program);
    cl_kernel clear = make_kernel(program, "clear");
    cl_event user_event = MAKE(clCreateUserEvent, context);
    CHECK(clEnqueueMarkerWithWaitList(queue, 1, &user_event, NULL));
    SET_ARG(clear, 0, output);
    launch(clear, N, 1);
    return user_event;
}

/* `clear` stores zeros into new memory, which its snapshots may not show. `bump` reads them. */
static void reads_zeros(void) {
    cl_event user_event = block_queue();
    run_bump(output, input);
    CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
    show_buffer("input", input, BYTES);
}

/* `clear` runs before `bump` writes the large buffer, so it cannot have damaged what is read from that. */
static void reads_large_buffer(void) {
    enum { LARGE = 5 << 20 };
    cl_event user_event = block_queue();
    void *zeros = calloc(1, LARGE);
    cl_mem large = make_buffer(LARGE, zeros);
    free(zeros);
    run_bump(input, large);
    CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
    CHECK(clFinish(queue));
    show_buffer("large", large, 124);
}

MAIN(CASE(reads_zeros), CASE(reads_large_buffer))
