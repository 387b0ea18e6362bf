/* Non-blocking writes whose host memory is changed: too early in `early`, and legally in `in_time`.
 *
 * Each write has a size of its own, by which a test knows it. */
#include "cases.h"

#include <sys/mman.h>

enum { LARGE = 1 << 20 };

static int staging[LARGE];
static cl_mem target;

static void begin(void) {
    start();
    target = make_buffer(sizeof staging, NULL);
}

static cl_event write_on(cl_command_queue on, const void *source, size_t size, cl_event wait) {
    cl_event event;
    CHECK(clEnqueueWriteBuffer(on, target, CL_FALSE, 0, size, source, wait ? 1 : 0, wait ? &wait : NULL, &event));
    CHECK(clFlush(on));
    return event;
}

static cl_event write_staging(size_t size) { return write_on(queue, staging, size, NULL); }

static void change_and_finish(int *value) {
    ++*value;
    CHECK(clFinish(queue));
}

/* Writes 4 rows of `width` bytes, which lie 64 bytes apart. */
static void write_rows(size_t width) {
    const size_t corner[3] = {0, 0, 0}, region[3] = {width, 4, 1};
    CHECK(clEnqueueWriteBufferRect(queue, target, CL_FALSE, corner, corner, region, 0, 0, 64, 0, staging, NO_EVENTS));
}

/* Waits until the queue's commands have run, in a way that OpenCL does not guarantee. */
static void let_run(void) {
    static atomic_int first;
    CHECK(clEnqueueReadBuffer(queue, input, CL_FALSE, 0, sizeof first, &first, NO_EVENTS));
    CHECK(clFlush(queue));
    await(&first);
}

static void early(void) {
    begin();
    write_staging(100);
    change_and_finish(&staging[3]);

    write_staging(sizeof staging);
    change_and_finish(&staging[LARGE - 1]);

    write_rows(26);
    change_and_finish(&staging[3 * 16]);

    const cl_image_desc square = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 4, .image_height = 4};
    cl_mem image = MAKE(clCreateImage, context, 0, &(cl_image_format){CL_RGBA, CL_UNORM_INT8}, &square, NULL);
    CHECK(clEnqueueWriteImage(queue, image, CL_FALSE, (size_t[3]){0}, (size_t[]){4, 4, 1}, 0, 0, staging, NO_EVENTS));
    change_and_finish(&staging[15]);

    int *coarse = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
    int *fine = clSVMAlloc(context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, BYTES, 0);
    CHECK(clEnqueueSVMMemcpy(queue, CL_FALSE, coarse, staging, 108, NO_EVENTS));
    change_and_finish(staging);
    CHECK(clEnqueueSVMMemcpy(queue, CL_FALSE, coarse, fine, 112, NO_EVENTS));
    change_and_finish(fine);

    /* Waiting for an earlier command, or for another queue, says nothing of the write. */
    cl_event earlier = bump_on(queue, input, output, NULL);
    write_staging(116);
    CHECK(clWaitForEvents(1, &earlier));
    CHECK(clFinish(make_queue(0)));
    change_and_finish(staging);

    cl_event gate = MAKE(clCreateUserEvent, context);
    write_on(queue, staging, 120, gate);
    staging[0]++;
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(queue));

    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    write_on(queue, page, 124, NULL);
    let_run();
    mprotect(page, 4096, PROT_NONE);
    CHECK(clFinish(queue));
}

static void poll_status(cl_event event) {
    for (cl_int status = CL_QUEUED; status != CL_COMPLETE; usleep(200))
        CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
}

static void CL_CALLBACK reuse(cl_event event, cl_int status, void *flag) {
    (void)event, (void)status;
    staging[0]++;
    *(atomic_int *)flag = 1;
}

static void *wait_for(void *event) { return CHECK(clWaitForEvents(1, event)), NULL; }

static void in_time(void) {
    begin();
    cl_event event = write_staging(100);
    CHECK(clWaitForEvents(1, &event));
    change_and_finish(staging);

    poll_status(write_staging(104));
    change_and_finish(staging);

    static atomic_int flag;
    CHECK(clSetEventCallback(write_staging(108), CL_COMPLETE, reuse, &flag));
    await(&flag);
    CHECK(clFinish(queue));

    pthread_t thread;
    event = write_staging(112);
    pthread_create(&thread, NULL, wait_for, &event);
    pthread_join(thread, NULL);
    change_and_finish(staging);

    write_staging(116);
    show_buffer("input", input, BYTES);
    change_and_finish(staging);

    write_staging(120);
    poll_status(bump_on(queue, input, output, NULL));
    change_and_finish(staging);

    cl_command_queue other = make_queue(0);
    bump_on(other, input, output, write_staging(124));
    CHECK(clFinish(other));
    change_and_finish(staging);

    /* A read feeds a write, and another read replaces that write's source. */
    CHECK(clEnqueueReadBuffer(queue, input, CL_FALSE, 0, BYTES, staging, NO_EVENTS));
    write_staging(128);
    CHECK(clEnqueueReadBuffer(queue, output, CL_FALSE, 0, BYTES, staging, NO_EVENTS));
    CHECK(clFinish(queue));

    /* So does a kernel, through a buffer that uses the same memory. */
    cl_mem in_place = MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, BYTES, staging);
    write_staging(132);
    run_bump(output, in_place);
    CHECK(clFinish(queue));

    /* Neither the bytes between rows nor those after the end are the write's. */
    write_rows(34);
    change_and_finish(&staging[15]);
    write_staging(140);
    change_and_finish(&staging[35]);
}

MAIN(CASE(early), CASE(in_time))
