/* random_calls SEED: a random legal program, whose output depends on the seed alone.
 *
 * It stays legal by one rule: a command waits for the last command on each allocation that it touches. */
#include "cases.h"

enum { QUEUES = 3, BUFFERS = 3, IMAGES = 2, SIDE = 16, WHOLE = 3 * BYTES, ALIGNMENT = 512, STEPS = 80 };

static struct object {
    cl_mem memory;
    cl_event last;
} buffers[BUFFERS], images[IMAGES];

static cl_command_queue queues[QUEUES];
static cl_event user_events[STEPS], waits[3], done;
static cl_uint unset_count, wait_count;
/* Each step has host memory of its own, so nothing is reused while a transfer is in flight. */
static unsigned char host[STEPS][WHOLE];
static uint64_t state;

#define EVENTS wait_count, waits, &done

static size_t below(size_t limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % limit;
}

static void *scrambled(void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) ((unsigned char *)bytes)[i] = (unsigned char)below(256);
    return bytes;
}

static void set_user_events(void) {
    while (unset_count) CHECK(clSetUserEventStatus(user_events[--unset_count], CL_COMPLETE));
}

static cl_bool perhaps_blocking(void) {
    if (below(3)) return CL_FALSE;
    set_user_events();
    return CL_TRUE;
}

static void renew(struct object *buffer) {
    const cl_mem_flags flags[] = {CL_MEM_COPY_HOST_PTR, CL_MEM_COPY_HOST_PTR | CL_MEM_ALLOC_HOST_PTR,
                                  CL_MEM_USE_HOST_PTR};
    if (buffer->memory) CHECK(clReleaseMemObject(buffer->memory));
    void *contents = scrambled(aligned_alloc(ALIGNMENT, WHOLE), WHOLE);
    buffer->memory = MAKE(clCreateBuffer, context, flags[below(3)], WHOLE, contents);
}

/* The buffer or a sub-buffer of it, with at least BYTES bytes. The caller releases it. */
static cl_mem view(const struct object *buffer) {
    const cl_buffer_region region = {ALIGNMENT * below((WHOLE - BYTES) / ALIGNMENT + 1), BYTES};
    if (below(2)) return MAKE(clCreateSubBuffer, buffer->memory, 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
    CHECK(clRetainMemObject(buffer->memory));
    return buffer->memory;
}

static void map_and_change(cl_mem memory, size_t offset, size_t size) {
    const cl_map_flags choices[] = {CL_MAP_READ, CL_MAP_WRITE, CL_MAP_READ | CL_MAP_WRITE,
                                    CL_MAP_WRITE_INVALIDATE_REGION};
    const cl_map_flags flags = choices[below(4)];
    set_user_events();
    char *mapped = MAKE(clEnqueueMapBuffer, queue, memory, (cl_bool)below(2), flags, offset, size, EVENTS);
    CHECK(clWaitForEvents(1, &done));
    if (flags & CL_MAP_READ) show("mapped", mapped, size);
    if (flags != CL_MAP_READ) scrambled(mapped, flags & CL_MAP_WRITE ? below(size) : size);
    CHECK(clEnqueueUnmapMemObject(queue, memory, mapped, 0, NULL, &done));
}

static void step(unsigned char *spare) {
    enum {
        LAUNCH,
        COPY = 3,
        FILL,
        WRITE,
        READ,
        RELAY,
        MAP,
        RENEW,
        TO_IMAGE,
        FROM_IMAGE,
        READ_IMAGE,
        WRITE_IMAGE,
        KINDS
    };
    const size_t kind = below(KINDS), first = below(BUFFERS);
    struct object *target = &buffers[first];
    struct object *other =
        kind >= TO_IMAGE ? &images[below(IMAGES)] : &buffers[(first + 1 + below(BUFFERS - 1)) % BUFFERS];
    if (kind == RENEW) return renew(target);

    queue = queues[below(QUEUES)];
    waits[0] = target->last, waits[1] = other->last, wait_count = 2;
    if (!below(6)) waits[wait_count++] = user_events[unset_count++] = MAKE(clCreateUserEvent, context);
    cl_mem dst = view(target), src = kind >= TO_IMAGE ? NULL : view(other);
    const size_t offset = 4 * below(N), size = 4 + 4 * below(N - offset / 4), x = below(SIDE), y = below(SIDE);
    const size_t origin[3] = {x, y, 0}, region[3] = {1 + below(SIDE - x), 1 + below(SIDE - y), 1};
    const cl_bool blocking = kind == WRITE || kind == READ || kind >= READ_IMAGE ? perhaps_blocking() : CL_FALSE;
    if (kind == FILL || kind == WRITE || kind == WRITE_IMAGE) scrambled(spare, BYTES);

    switch (kind) {
    case COPY: CHECK(clEnqueueCopyBuffer(queue, src, dst, BYTES - size, offset, size, EVENTS)); break;
    case FILL: CHECK(clEnqueueFillBuffer(queue, dst, spare, 4, offset, size, EVENTS)); break;
    case WRITE: CHECK(clEnqueueWriteBuffer(queue, dst, blocking, offset, size, spare, EVENTS)); break;
    case READ: CHECK(clEnqueueReadBuffer(queue, dst, blocking, offset, size, spare, EVENTS)); break;
    case RELAY:
        CHECK(clEnqueueReadBuffer(queue, src, CL_FALSE, offset, size, spare, EVENTS));
        CHECK(clEnqueueWriteBuffer(queue, dst, CL_FALSE, 0, size, spare, 0, NULL, &done));
        break;
    case MAP: map_and_change(dst, offset, size); break;
    /* PoCL 3.1 crashes on a copy between an image and a sub-buffer. */
    case TO_IMAGE:
        CHECK(clEnqueueCopyBufferToImage(queue, target->memory, other->memory, 0, origin, region, EVENTS));
        break;
    case FROM_IMAGE:
        CHECK(clEnqueueCopyImageToBuffer(queue, other->memory, target->memory, origin, region, 0, EVENTS));
        break;
    case READ_IMAGE:
        CHECK(clEnqueueReadImage(queue, other->memory, blocking, origin, region, 4 * SIDE, 0, spare, EVENTS));
        break;
    case WRITE_IMAGE:
        CHECK(clEnqueueWriteImage(queue, other->memory, blocking, origin, region, 4 * SIDE, 0, spare, EVENTS));
        break;
    default:
        SET_ARG(bump, 0, src);
        SET_ARG(bump, 1, dst);
        CHECK(clEnqueueNDRangeKernel(queue, bump, 1, NULL, (size_t[]){N}, NULL, EVENTS));
    }
    CHECK(clFlush(queue));
    target->last = other->last = done;
    CHECK(clReleaseMemObject(dst));
    if (src) CHECK(clReleaseMemObject(src));
}

int main(int argc, char **argv) {
    state = argc > 1 ? strtoull(argv[1], NULL, 0) : 0;
    start();
    for (int i = 0; i < QUEUES; i++) queues[i] = make_queue(0);
    cl_event ready = bump_on(queue, input, output, NULL);
    CHECK(clWaitForEvents(1, &ready));
    for (int i = 0; i < BUFFERS; i++) renew(&buffers[i]), buffers[i].last = ready;
    for (int i = 0; i < IMAGES; i++) {
        const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
        images[i] =
            (struct object){MAKE(clCreateImage2D, context, CL_MEM_COPY_HOST_PTR, &format, SIDE, SIDE, 0, ramp), ready};
    }

    for (int i = 0; i < STEPS; i++) step(host[i]);

    set_user_events();
    for (int i = 0; i < BUFFERS; i++) CHECK(clWaitForEvents(1, &buffers[i].last));
    for (int i = 0; i < BUFFERS; i++) run_bump(buffers[i].memory, output), show_buffer("bumped", output, BYTES);
    for (int i = 0; i < BUFFERS; i++) show_buffer("buffer", buffers[i].memory, WHOLE);
    show("host", host, sizeof host);
    return 0;
}
