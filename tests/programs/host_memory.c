/* The ways in which bytes cross between the host and a buffer. */
#include "cases.h"

#include <sys/mman.h>

static int host[N];

/* Uses the bytes of a read and destroys them at once: a recorder that looks later records the wrong ones. */
static void consume(void) {
    show("read", host, BYTES);
    memset(host, 0xee, BYTES);
}

static cl_event start_read(void) {
    cl_event event;
    run_bump(input, input);
    CHECK(clEnqueueReadBuffer(queue, input, CL_FALSE, 0, BYTES, host, 0, NULL, &event));
    CHECK(clFlush(queue));
    return event;
}

static void poll_status(cl_event event) {
    for (cl_int status = CL_QUEUED; status != CL_COMPLETE; usleep(200))
        CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
}

static void CL_CALLBACK consume_and_tell(cl_event event, cl_int status, void *done) {
    (void)event, (void)status;
    consume();
    *(atomic_int *)done = 1;
}

static void consume_in_callback(cl_event event) {
    atomic_int done = 0;
    CHECK(clSetEventCallback(event, CL_COMPLETE, consume_and_tell, &done));
    await(&done);
}

static cl_event marker_behind(cl_command_queue on, cl_event wait) {
    cl_event marker;
    CHECK(clEnqueueMarkerWithWaitList(on, wait ? 1 : 0, wait ? &wait : NULL, &marker));
    CHECK(clFlush(on));
    return marker;
}

static void read_learnt_directly(void) {
    start();
    start_read();
    CHECK(clFinish(queue));
    consume();
    cl_event event = start_read();
    CHECK(clWaitForEvents(1, &event));
    consume();
    poll_status(start_read());
    consume();
    consume_in_callback(start_read());
}

static void read_learnt_by_profiling(void) {
    start();
    queue = make_queue(CL_QUEUE_PROFILING_ENABLE);
    cl_event event = start_read();
    cl_ulong end;
    while (clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL)) usleep(200);
    consume();
}

static void read_learnt_from_later_commands(void) {
    start();
    cl_command_queue other = make_queue(0);
    start_read();
    CHECK(clEnqueueWriteBuffer(queue, output, CL_TRUE, 0, BYTES, ramp, NO_EVENTS));
    int first;
    read_buffer(output, sizeof first, &first);
    consume();
    start_read();
    poll_status(marker_behind(queue, NULL));
    consume();
    marker_behind(other, start_read());
    CHECK(clFinish(other));
    consume();
    consume_in_callback(marker_behind(other, start_read()));
}

static void CL_CALLBACK consume_at_end(cl_mem memory, void *done) { consume_and_tell((cl_event)memory, 0, done); }

static void read_learnt_from_a_destructor(void) {
    start();
    atomic_int done = 0;
    CHECK(clSetMemObjectDestructorCallback(output, consume_at_end, &done));
    run_bump(input, output);
    CHECK(clEnqueueReadBuffer(queue, output, CL_FALSE, 0, BYTES, host, NO_EVENTS));
    CHECK(clReleaseMemObject(output));
    CHECK(clFlush(queue));
    await(&done);
    CHECK(clFinish(queue));
}

/* Needs the `vendor` layer. */
static void read_learnt_from_an_empty_read(void) {
    start();
    start_read();
    read_buffer(output, 0, host);
    consume();
    CHECK(clFinish(queue));
}

static void CL_CALLBACK negate_host_slowly(void *unused) {
    (void)unused;
    usleep(100 * 1000);
    for (int i = 0; i < N; i++) host[i] = -host[i] - 7;
}

/* The app's own function changes its memory between a read and a write, and then between two writes. */
static void native_kernel_feeds_write(void) {
    start();
    start_read();
    for (int round = 0; round < 2; round++) {
        CHECK(clEnqueueNativeKernel(queue, negate_host_slowly, NULL, 0, 0, NULL, NULL, NO_EVENTS));
        CHECK(clEnqueueWriteBuffer(queue, input, CL_FALSE, 0, BYTES, host, NO_EVENTS));
        bump_and_show();
    }
}

/* The user event makes sure that `host` is still stale when the write is enqueued. */
static void read_feeds_write(void) {
    start();
    cl_mem second = make_buffer(BYTES, NULL);
    cl_event user_event = MAKE(clCreateUserEvent, context);
    bump_on(queue, input, output, user_event);
    CHECK(clEnqueueReadBuffer(queue, output, CL_FALSE, 0, BYTES, host, NO_EVENTS));
    CHECK(clEnqueueWriteBuffer(queue, second, CL_FALSE, 0, BYTES, host, NO_EVENTS));
    run_bump(second, output);
    CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
    show_buffer("output", output, BYTES);
}

static int *map(cl_mem buffer, cl_bool blocking, cl_map_flags flags, size_t offset, size_t size) {
    return MAKE(clEnqueueMapBuffer, queue, buffer, blocking, flags, offset, size, NO_EVENTS);
}

static void unmap(cl_mem buffer, void *mapped) { CHECK(clEnqueueUnmapMemObject(queue, buffer, mapped, NO_EVENTS)); }

/* Replaying the whole region would hide a wrong launch behind the recorded results. */
static void write_map_changes_little(void) {
    start();
    run_bump(input, output);
    int *mapped = map(output, CL_TRUE, CL_MAP_WRITE, 0, BYTES);
    mapped[5] = -1;
    unmap(output, mapped);
    show_buffer("output", output, BYTES);
}

/* Replaying only what changed would lose these zeros where fresh memory held zeros. */
static void write_map_zeroes_fresh_memory(void) {
    start();
    memset(host, 0, BYTES);
    cl_mem fresh = make_buffer(1 << 20, NULL);
    int *mapped = map(fresh, CL_TRUE, CL_MAP_WRITE, 0, BYTES);
    memcpy(mapped, host, BYTES);
    unmap(fresh, mapped);
    run_bump(fresh, output);
    show_buffer("output", output, BYTES);
}

static void nested_maps(void) {
    start();
    run_bump(input, output);
    int *whole = map(output, CL_FALSE, CL_MAP_READ, 0, BYTES), *part = map(output, CL_FALSE, CL_MAP_READ, 512, 256);
    int *again = map(output, CL_TRUE, CL_MAP_READ, 0, BYTES);
    show("part", part, 256);
    unmap(output, again);
    show("whole", whole, BYTES);
    CHECK(clEnqueueWriteBuffer(queue, input, CL_FALSE, 0, 256, part, NO_EVENTS));
    unmap(output, part);
    unmap(output, whole);

    int *target = map(output, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, 0, BYTES);
    CHECK(clEnqueueReadBuffer(queue, input, CL_FALSE, 0, BYTES, target, NO_EVENTS));
    unmap(output, target);
    run_bump(output, input);
    show_buffer("input", input, BYTES);
}

static void use_host_ptr(void) {
    start();
    int *aligned = aligned_alloc(4096, 4096), *odd = aligned + N + 1;
    memcpy(odd, ramp, BYTES);
    cl_mem src = MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, BYTES, odd);
    cl_mem dst = MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, BYTES, aligned);
    for (int round = 0; round < 2; round++) {
        run_bump(src, dst);
        int *mapped = map(dst, CL_TRUE, CL_MAP_READ, 0, BYTES);
        assert(mapped == aligned);
        show("mapped", aligned, BYTES);
        unmap(dst, mapped);
        mapped = map(src, CL_TRUE, CL_MAP_WRITE, 16, 16);
        assert(mapped == odd + 4);
        odd[5] = 7;
        unmap(src, mapped);
    }
    CHECK(clFinish(queue));
}

/* Memory that ends where an unreadable page begins. */
static char *at_edge(size_t size) {
    const size_t page = getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages + page, page, PROT_NONE));
    for (size_t i = 0; i < page; i++) pages[i] = (char)(i % 7);
    return pages + page - size;
}

static void rectangles(void) {
    start();
    enum { ROW = 40, SLICE = 200, SPAN = 8 + ROW + SLICE + (SLICE + 2 * ROW + 16) };
    const size_t region[3] = {16, 3, 2}, in_buffer[3] = {4, 1, 1}, in_host[3] = {8, 1, 1}, corner[3] = {0, 0, 0};
    char *from = at_edge(SPAN), *to = at_edge(SPAN);
    CHECK(clEnqueueWriteBufferRect(queue, input, CL_FALSE, in_buffer, in_host, region, 32, 256, ROW, SLICE, from,
                                   NO_EVENTS));
    run_bump(input, output);
    CHECK(clEnqueueCopyBufferRect(queue, output, input, in_buffer, corner, region, 32, 256, 0, 0, NO_EVENTS));
    CHECK(clEnqueueReadBufferRect(queue, input, CL_TRUE, corner, in_host, region, 0, 0, ROW, SLICE, to, NO_EVENTS));
    show("rectangle", to, SPAN);
}

static void hidden_from_host(void) {
    start();
    cl_mem hidden = MAKE(clCreateBuffer, context, CL_MEM_HOST_NO_ACCESS, BYTES, NULL);
    cl_mem write_only = MAKE(clCreateBuffer, context, CL_MEM_HOST_WRITE_ONLY, BYTES, NULL);
    CHECK(clEnqueueWriteBuffer(queue, write_only, CL_TRUE, 0, BYTES, ramp, NO_EVENTS));
    run_bump(write_only, hidden);
    run_bump(hidden, write_only);
    CHECK(clEnqueueCopyBuffer(queue, write_only, output, 0, 0, BYTES, NO_EVENTS));
    show_buffer("output", output, BYTES);
    cl_mem_flags flags;
    CHECK(clGetMemObjectInfo(hidden, CL_MEM_FLAGS, sizeof flags, &flags, NULL));
    printf("flags %#x\n", (unsigned)flags);
}

static void sub_buffers(void) {
    start();
    cl_mem parent = make_buffer(4 * BYTES, NULL), parts[3];
    const int seven = 7;
    CHECK(clEnqueueFillBuffer(queue, parent, &seven, sizeof seven, 0, 4 * BYTES, NO_EVENTS));
    const cl_buffer_region regions[3] = {{BYTES, BYTES}, {BYTES + BYTES / 2, BYTES}, {3 * BYTES, BYTES}};
    for (int i = 0; i < 3; i++)
        parts[i] = MAKE(clCreateSubBuffer, parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &regions[i]);
    run_bump(input, parts[0]);
    run_bump(parts[1], parts[2]);
    CHECK(clEnqueueWriteBuffer(queue, parts[0], CL_TRUE, 8, 8, ramp, NO_EVENTS));
    show_buffer("parent", parent, 4 * BYTES);
}

/* The app reads more than anything wrote, and ignores the rest. */
static void never_written(void) {
    start();
    static int all[4 * N];
    cl_mem large = make_buffer(sizeof all, NULL);
    run_bump(input, large);
    read_buffer(large, sizeof all, all);
    show("written part", all, BYTES);
}

static void copy_fill_migrate(void) {
    start();
    const cl_int4 pattern = {{1, 2, 3, 4}};
    cl_mem pinned = MAKE(clCreateBuffer, context, CL_MEM_ALLOC_HOST_PTR, BYTES, NULL);
    CHECK(clEnqueueFillBuffer(queue, input, &pattern, sizeof pattern, 32, 208, NO_EVENTS));
    run_bump(input, output);
    CHECK(clEnqueueCopyBuffer(queue, output, output, 0, 600, 332, NO_EVENTS));
    CHECK(clEnqueueCopyBuffer(queue, output, pinned, 0, 0, BYTES, NO_EVENTS));
    CHECK(clEnqueueWriteBuffer(queue, pinned, CL_TRUE, 400, 116, ramp, NO_EVENTS));
    CHECK(clEnqueueMigrateMemObjects(queue, 1, &pinned, CL_MIGRATE_MEM_OBJECT_HOST, NO_EVENTS));
    show_buffer("pinned", pinned, BYTES - 4);
}

static void migrated_input(void) {
    start();
    CHECK(clEnqueueMigrateMemObjects(queue, 1, &input, 0, NO_EVENTS));
    bump_and_show();
}

static void two_steps(void) {
    start();
    cl_mem between = make_buffer(BYTES, NULL);
    run_bump(input, between);
    cl_kernel add =
        make_kernel(build_program("kernel void add(global int *a, global int *b) { *b = *a + 1; }", ""), "add");
    SET_ARG(add, 0, between);
    SET_ARG(add, 1, output);
    launch(add, 1, 1);
    show_buffer("output", output, sizeof(int));
}

static void fresh_memory_filled(void) {
    const int zero = 0;
    start();
    CHECK(clEnqueueFillBuffer(queue, output, &zero, sizeof zero, 0, BYTES, NO_EVENTS));
    show_buffer("zeros", output, BYTES);
    bump_and_show();
}

MAIN(CASE(read_learnt_directly), CASE(read_learnt_by_profiling), CASE(read_learnt_from_later_commands),
     CASE(read_learnt_from_a_destructor), CASE(read_learnt_from_an_empty_read), CASE(native_kernel_feeds_write),
     CASE(read_feeds_write), CASE(write_map_changes_little), CASE(write_map_zeroes_fresh_memory), CASE(nested_maps),
     CASE(use_host_ptr), CASE(rectangles), CASE(hidden_from_host), CASE(sub_buffers), CASE(never_written),
     CASE(copy_fill_migrate), CASE(migrated_input), CASE(two_steps), CASE(fresh_memory_filled))
