/* Each case misuses the API in one way, unless FIXED is set. */
#include "cases.h"

#include "../layers/gl/fake_gl.h"
#include <CL/cl_gl.h>

#define FIXED (getenv("FIXED") != NULL)

static int results[N];

static void read_on(cl_command_queue on, cl_mem buffer, cl_event wait) {
    CHECK(clEnqueueReadBuffer(on, buffer, CL_TRUE, 0, BYTES, results, wait ? 1 : 0, wait ? &wait : NULL, NULL));
}

/* Launches on one queue, and reads on another after `between`, which is the fix. */
static void read_after(void (*between)(cl_event)) {
    start();
    cl_command_queue other = make_queue(0);
    cl_event event = bump_on(queue, input, output, NULL);
    CHECK(clFlush(queue));
    if (FIXED) between(event);
    read_on(other, output, NULL);
    CHECK(clFinish(queue));
}

static void poll_status(cl_event event) {
    for (cl_int status = CL_QUEUED; status != CL_COMPLETE; usleep(200))
        CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
}

static void CL_CALLBACK raise_flag(cl_event event, cl_int status, void *flag) {
    (void)event, (void)status;
    *(atomic_int *)flag = 1;
}

static void await_callback(cl_event event) {
    static atomic_int flag;
    CHECK(clSetEventCallback(event, CL_COMPLETE, raise_flag, &flag));
    await(&flag);
}

static void *wait_for(void *event) { return CHECK(clWaitForEvents(1, event)), NULL; }

static void join_a_waiter(cl_event event) {
    pthread_t thread;
    pthread_create(&thread, NULL, wait_for, &event);
    pthread_join(thread, NULL);
}

static void read_something_else(cl_event event) { (void)event, read_on(queue, input, NULL); }

static void no_status_query(void) { read_after(poll_status); }
static void no_callback(void) { read_after(await_callback); }
static void no_waiting_thread(void) { read_after(join_a_waiter); }
static void no_blocking_call(void) { read_after(read_something_else); }

/* The fix orders the two only through a third queue. */
static void no_event(void) {
    start();
    cl_event event = bump_on(queue, input, output, NULL), marked;
    CHECK(clFlush(queue));
    CHECK(clEnqueueMarkerWithWaitList(make_queue(0), FIXED, FIXED ? &event : NULL, &marked));
    read_on(make_queue(0), output, marked);
    CHECK(clFinish(queue));
}

/* A marker holds nothing back. */
static void no_barrier(void) {
    start();
    queue = make_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    run_bump(input, output);
    CHECK((FIXED ? clEnqueueBarrierWithWaitList : clEnqueueMarkerWithWaitList)(queue, NO_EVENTS));
    run_bump(output, input);
    CHECK(clFinish(queue));
}

static void user_event_set_early(void) {
    start();
    cl_command_queue other = make_queue(0);
    cl_event user_event = MAKE(clCreateUserEvent, context);
    bump_on(other, output, input, user_event);
    run_bump(input, output);
    if (FIXED) CHECK(clFinish(queue));
    CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
    CHECK(clFinish(other));
    CHECK(clFinish(queue));
}

static void overlapping_views(void) {
    start();
    cl_mem whole = make_buffer(3 * BYTES, NULL);
    cl_command_queue queues[] = {queue, make_queue(0)};
    for (int i = 0; i < 2; i++) {
        const cl_buffer_region region = {i * (FIXED ? BYTES : BYTES / 2), BYTES};
        bump_on(queues[i], input, MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region), NULL);
    }
    for (int i = 0; i < 2; i++) CHECK(clFinish(queues[i]));
}

/* Two queues may each fill their own half of one buffer. */
static void same_half(void) {
    start();
    cl_command_queue queues[] = {queue, make_queue(0)};
    SET_ARG(bump, 0, input);
    SET_ARG(bump, 1, output);
    for (int i = 0; i < 2; i++) {
        const size_t items = N / 2, offset = FIXED ? i * items : 0;
        CHECK(clEnqueueNDRangeKernel(queues[i], bump, 1, &offset, &items, NULL, NO_EVENTS));
    }
    for (int i = 0; i < 2; i++) CHECK(clFinish(queues[i]));
}

/* The launch is made to fail, so that the driver does not touch the freed buffer. */
static void released_argument(void) {
    start();
    SET_ARG(bump, 1, output);
    if (!FIXED) CHECK(clReleaseMemObject(output));
    if (FIXED) SET_ARG(bump, 0, input);
    clEnqueueNDRangeKernel(queue, bump, 1, NULL, (size_t[]){N}, NULL, NO_EVENTS);
    CHECK(clFinish(queue));
}

static void freed_in_use(void) {
    start();
    void *memory = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
    CHECK(clEnqueueSVMMemFill(queue, memory, ramp, sizeof(int), BYTES, NO_EVENTS));
    CHECK(clFlush(queue));
    FIXED ? CHECK(clFinish(queue)) : (void)usleep(100 * 1000);
    clSVMFree(context, memory);
}

static void CL_CALLBACK free_all(cl_command_queue on, cl_uint count, void **pointers, void *data) {
    (void)on, (void)data;
    for (cl_uint i = 0; i < count; i++) clSVMFree(context, pointers[i]);
}

/* The app's own function frees the memory, in the order of one queue. */
static void freed_out_of_turn(void) {
    start();
    cl_command_queue other = FIXED ? queue : make_queue(0);
    void *memory = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
    CHECK(clEnqueueSVMMemFill(queue, memory, ramp, sizeof(int), BYTES, NO_EVENTS));
    CHECK(clFlush(queue));
    usleep(100 * 1000);
    CHECK(clEnqueueSVMFree(other, 1, &memory, free_all, NULL, NO_EVENTS));
    CHECK(clFinish(other));
}

/* A launch of no work-items writes nothing. */
static void launch_is_not_empty(void) {
    start();
    output = MAKE(clCreateBuffer, context, CL_MEM_READ_ONLY, BYTES, NULL);
    SET_ARG(bump, 0, input);
    SET_ARG(bump, 1, output);
    launch(bump, FIXED ? 0 : N, 0);
    CHECK(clFinish(queue));
}

/* A kernel may read what is mapped for reading. */
static void mapped(void) {
    start();
    const cl_map_flags flags = FIXED ? CL_MAP_READ : CL_MAP_WRITE;
    void *pointer = MAKE(clEnqueueMapBuffer, queue, input, CL_TRUE, flags, 0, BYTES, NO_EVENTS);
    run_bump(input, output);
    CHECK(clEnqueueUnmapMemObject(queue, input, pointer, NO_EVENTS));
    bump_and_show();
}

static void writes_read_only(void) {
    start();
    output = MAKE(clCreateBuffer, context, FIXED ? CL_MEM_WRITE_ONLY : CL_MEM_READ_ONLY, BYTES, NULL);
    bump_and_show();
}

static void reads_write_only(void) {
    start();
    input = MAKE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR | (FIXED ? CL_MEM_READ_ONLY : CL_MEM_WRITE_ONLY), BYTES,
                 ramp);
    bump_and_show();
}

static void optional_read(void) {
    const int adds = 0;
    open_device();
    use_program(build_program(FIXED ? "kernel void bump(global int *a, global int *b, int f) { *b = f ? *b : *a; }"
                                    : "kernel void bump(global int *a, global int *b, int f) { *b += f + *a; }",
                              ""));
    output = MAKE(clCreateBuffer, context, CL_MEM_WRITE_ONLY, BYTES, NULL);
    SET_ARG(bump, 2, adds);
    bump_and_show();
}

static void second_frame_not_acquired(void) {
    struct fake_gl_object objects[] = {{0, 0, NULL}, {BYTES, 0, results}};
    find_device();
    const cl_context_properties properties[] = {CL_GL_CONTEXT_KHR, (cl_context_properties)objects, CL_CONTEXT_PLATFORM,
                                                (cl_context_properties)platform, 0};
    context = MAKE(clCreateContext, properties, 1, &device, NULL, NULL);
    queue = make_queue(0);
    use_program(build_program(BUMP, ""));
    cl_mem shared = MAKE(clCreateFromGLBuffer, context, CL_MEM_READ_WRITE, 1);
    for (int frame = 0; frame < 2; frame++) {
        if (FIXED || !frame) CHECK(clEnqueueAcquireGLObjects(queue, 1, &shared, NO_EVENTS));
        run_bump(input, shared);
        if (FIXED || !frame) CHECK(clEnqueueReleaseGLObjects(queue, 1, &shared, NO_EVENTS));
        CHECK(clFinish(queue));
    }
}

static void refused(void) {
    start();
    run_bump(input, output);
    clEnqueueNDRangeKernel(queue, bump, 2, NULL, (size_t[]){128, 128}, (size_t[]){128, 64}, NO_EVENTS);
    clEnqueueNDRangeKernel(queue, bump, 1, NULL, (size_t[]){100}, (size_t[]){64}, NO_EVENTS);
    clEnqueueNDRangeKernel(queue, make_kernel(build_program(BUMP, ""), "bump"), 1, NULL, (size_t[]){N}, NULL,
                           NO_EVENTS);
    clSetKernelArg(bump, 2, sizeof input, &input);
    clSetKernelArg(bump, 1, sizeof(int), &input);
    clEnqueueReadBuffer(queue, output, CL_TRUE, 8, BYTES, results, NO_EVENTS);
    clEnqueueReadBuffer(queue, output, CL_TRUE, 0, BYTES, results, 1, NULL, NULL);
    clEnqueueCopyBuffer(queue, input, input, 0, 8, 16, NO_EVENTS);
    clEnqueueFillBuffer(queue, input, ramp, 4, 2, 16, NO_EVENTS);
    clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, NULL, NULL);
    clCreateBuffer(context, 0, (size_t)1 << 50, NULL, NULL);
    clCreateSubBuffer(input, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){4, 16}, NULL);
    clCreateSubBuffer(input, CL_MEM_ALLOC_HOST_PTR, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 16}, NULL);
    const size_t corner[3] = {0, 0, 0};
    clEnqueueReadBufferRect(queue, input, CL_TRUE, corner, corner, (size_t[]){8, 2, 2}, 8, 20, 0, 0, results,
                            NO_EVENTS);
    const cl_image_desc square = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 4, .image_height = 4};
    cl_mem bytes = MAKE(clCreateImage, context, 0, &(cl_image_format){CL_RGBA, CL_UNORM_INT8}, &square, NULL);
    cl_mem floats = MAKE(clCreateImage, context, 0, &(cl_image_format){CL_RGBA, CL_FLOAT}, &square, NULL);
    clEnqueueCopyImage(queue, bytes, floats, corner, corner, (size_t[]){1, 1, 1}, NO_EVENTS);
    clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 24);
    clCreateKernel(build_program(BUMP, ""), NULL, NULL);
    clSetKernelArg(make_kernel(build_program("kernel void sum(local int *part) {}", ""), "sum"), 0, 0, NULL);
    clReleaseMemObject(NULL);
    CHECK(clFinish(queue));
}

MAIN(CASE(no_status_query), CASE(no_callback), CASE(no_waiting_thread), CASE(no_blocking_call), CASE(no_event),
     CASE(no_barrier), CASE(user_event_set_early), CASE(overlapping_views), CASE(same_half), CASE(released_argument),
     CASE(freed_in_use), CASE(freed_out_of_turn), CASE(launch_is_not_empty), CASE(mapped), CASE(writes_read_only),
     CASE(reads_write_only), CASE(second_frame_not_acquired), CASE(optional_read), CASE(refused))
