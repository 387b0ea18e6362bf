/* Valid uses of shared USM, each of which is a chance for a recorder to touch it while the device has it. */
#include "cases.h"

#include <CL/cl_ext.h>

#define USM(name) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))

static const char *const SOURCE =
    BUMP "kernel void add(global int *values, int step) { values[get_global_id(0)] += step + 1; }\n"
         "kernel void add_indirectly(global const ulong *table) {\n"
         "    ((global int *)*table)[get_global_id(0)] += 7 + 1; }\n";

static cl_program program;
static cl_kernel add;
static int *values;

static void *shared_copy_of(const void *bytes, size_t size) {
    return memcpy(MAKE(USM(clSharedMemAllocINTEL), context, device, NULL, size, 0), bytes, size);
}

static cl_kernel make_add(int *to) {
    cl_kernel kernel = make_kernel(program, "add");
    const int step = 2;
    CHECK(USM(clSetKernelArgMemPointerINTEL)(kernel, 0, to));
    SET_ARG(kernel, 1, step);
    return kernel;
}

static void start_with_usm(void) {
    open_device();
    use_program(program = build_program(SOURCE, ""));
    add = make_add(values = shared_copy_of(ramp, BYTES));
}

static void finish_and_show(void) {
    CHECK(clFinish(queue));
    show("values", values, BYTES);
}

/* The launches wait behind a user event, so a touch in between would lose all their results. */
static void unfinished_launches(void) {
    const size_t items = N;
    start_with_usm();
    cl_event gate = MAKE(clCreateUserEvent, context);
    for (int i = 0; i < 5; i++) CHECK(clEnqueueNDRangeKernel(queue, add, 1, NULL, &items, NULL, 1, &gate, NULL));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    finish_and_show();
}

static void stores_between_launches(void) {
    start_with_usm();
    for (int round = 0; round < 3; round++) {
        launch(add, N, 0);
        launch(add, N, 0);
        CHECK(clFinish(queue));
        values[round] = -5 * round;
    }
    launch(add, N, 0);
    finish_and_show();
}

/* The host end of each transfer is shared USM that the device has. */
static void transfers(cl_bool blocking) {
    start_with_usm();
    launch(add, N, 0);
    CHECK(clEnqueueWriteBuffer(queue, input, blocking, 0, BYTES, values, NO_EVENTS));
    run_bump(input, output);
    CHECK(clEnqueueReadBuffer(queue, output, blocking, 0, BYTES, values, NO_EVENTS));
    launch(add, N, 0);
    finish_and_show();
}
static void blocking_transfers(void) { transfers(CL_TRUE); }
static void queued_transfers(void) { transfers(CL_FALSE); }

/* The write's source leaves the host before the app waits. That is no reuse of it. */
static void write_source(void) {
    start_with_usm();
    CHECK(clEnqueueWriteBuffer(queue, input, CL_FALSE, 0, BYTES, values, NO_EVENTS));
    int *copy = shared_copy_of(ramp, BYTES);
    CHECK(USM(clEnqueueMemcpyINTEL)(queue, CL_FALSE, copy, values, BYTES, NO_EVENTS));
    bump_and_show();
}

static void argument_and_pattern(void) {
    start_with_usm();
    int *settings = shared_copy_of(ramp, BYTES);
    launch(make_add(settings), N, 0);
    CHECK(clFinish(queue));
    SET_ARG(add, 1, settings[3]);
    launch(add, N, 0);
    CHECK(clFinish(queue));
    CHECK(USM(clEnqueueMemFillINTEL)(queue, values, &settings[9], sizeof *settings, BYTES / 2, NO_EVENTS));
    launch(add, N, 0);
    finish_and_show();
}

/* Another kernel's launch takes the table to the device before the launch that follows its pointer. */
static void stored_pointer(void) {
    const cl_bool yes = CL_TRUE;
    start_with_usm();
    int *target = memcpy(MAKE(USM(clHostMemAllocINTEL), context, NULL, BYTES, 0), ramp, BYTES);
    cl_kernel indirect = make_kernel(program, "add_indirectly");
    CHECK(USM(clSetKernelArgMemPointerINTEL)(indirect, 0, shared_copy_of(&target, sizeof target)));
    CHECK(clSetKernelExecInfo(indirect, CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL, sizeof yes, &yes));
    run_bump(input, output);
    target[5] = 0;
    launch(indirect, N, 0);
    CHECK(clFinish(queue));
    show("target", target, BYTES);
}

static void *launch_often(void *kernel) {
    const size_t items = N;
    cl_command_queue own = make_queue(0);
    for (int i = 0; i < 40; i++) CHECK(clEnqueueNDRangeKernel(own, kernel, 1, NULL, &items, NULL, NO_EVENTS));
    CHECK(clFinish(own));
    return NULL;
}

/* Each thread's first launch takes the other's large allocation, just when a recorder may be reading it. */
static void two_threads(void) {
    enum { LARGE = 1 << 20 };
    int *large[2];
    pthread_t threads[2];
    start_with_usm();
    void *zeros = calloc(1, LARGE);
    for (int i = 0; i < 2; i++) large[i] = shared_copy_of(zeros, LARGE);
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, launch_often, make_add(large[i]));
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 2; i++) show("large", large[i], BYTES);
    free(zeros);
}

static atomic_int called_back;

static void CL_CALLBACK store_and_launch(cl_event event, cl_int status, void *data) {
    (void)event, (void)status, (void)data;
    values[0] = -1;
    launch(add, N, 0);
    called_back = 1;
}

static void stores_in_callback(void) {
    const size_t items = N;
    cl_event event;
    start_with_usm();
    launch(add, N, 0);
    cl_event gate = MAKE(clCreateUserEvent, context);
    CHECK(clEnqueueNDRangeKernel(queue, add, 1, NULL, &items, NULL, 1, &gate, &event));
    CHECK(clSetEventCallback(event, CL_COMPLETE, store_and_launch, NULL));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFlush(queue));
    await(&called_back);
    finish_and_show();
}

MAIN(CASE(unfinished_launches), CASE(stores_between_launches), CASE(blocking_transfers), CASE(queued_transfers),
     CASE(write_source), CASE(argument_and_pattern), CASE(stored_pointer), CASE(two_threads), CASE(stores_in_callback))
