/* Launches `bump` while other memory objects exist. The one to damage has 1000 bytes, unless it is large. */
#include "cases.h"

static _Alignas(4096) char secret[5 << 20] = "not for the trimmed trace";

static void copied(void) {
    start();
    make_buffer(1000, secret);
    bump_and_show();
}

static void uses_host_memory(void) {
    start();
    MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, 1000, secret);
    bump_and_show();
}

/* Its contents come from a launch. */
static void computed(void) {
    start();
    run_bump(input, make_buffer(1000 + BYTES, NULL));
    bump_and_show();
}

static void large(void) {
    start();
    make_buffer(1000, secret);
    make_buffer(sizeof secret, secret);
    bump_and_show();
}

/* The oldest of them is the one that was used last. */
static void many(void) {
    start();
    cl_mem oldest = make_buffer(1000, NULL);
    for (int i = 0; i < 30; i++) make_buffer(64, NULL);
    CHECK(clEnqueueWriteBuffer(queue, oldest, CL_TRUE, 0, 1000, secret, NO_EVENTS));
    bump_and_show();
}

MAIN(CASE(copied), CASE(uses_host_memory), CASE(computed), CASE(large), CASE(many))
