/* Prints the reference counts of each kind of object, while commands are idle, blocked and finished. */
#include "cases.h"

static cl_program program;
static cl_sampler sampler;

#define COUNT(function, object, name)                                                                                  \
    ({                                                                                                                 \
        cl_uint count = 0;                                                                                             \
        CHECK(function(object, name, sizeof count, &count, NULL));                                                     \
        count;                                                                                                         \
    })

/* A driver drops its own references a moment after it has reported a command as complete. */
static void let_driver_settle(void) { usleep(300 * 1000); }

static void print_counts(const char *when, cl_event event) {
    let_driver_settle();
    printf("%s: context %u", when, COUNT(clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT));
    printf(", queue %u", COUNT(clGetCommandQueueInfo, queue, CL_QUEUE_REFERENCE_COUNT));
    printf(", device %u", COUNT(clGetDeviceInfo, device, CL_DEVICE_REFERENCE_COUNT));
    printf(", input %u", COUNT(clGetMemObjectInfo, input, CL_MEM_REFERENCE_COUNT));
    printf(", output %u", COUNT(clGetMemObjectInfo, output, CL_MEM_REFERENCE_COUNT));
    printf(", maps %u", COUNT(clGetMemObjectInfo, output, CL_MEM_MAP_COUNT));
    printf(", program %u", COUNT(clGetProgramInfo, program, CL_PROGRAM_REFERENCE_COUNT));
    printf(", kernel %u", COUNT(clGetKernelInfo, bump, CL_KERNEL_REFERENCE_COUNT));
    printf(", sampler %u", COUNT(clGetSamplerInfo, sampler, CL_SAMPLER_REFERENCE_COUNT));
    if (event) printf(", event %u", COUNT(clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT));
    printf("\n");
}

static void make_objects(cl_mem_flags flags) {
    static int memory[N] __attribute__((aligned(4096)));
    program = build_program(BUMP, "");
    use_program(program);
    CHECK(clReleaseMemObject(output));
    output = MAKE(clCreateBuffer, context, flags, BYTES, flags & CL_MEM_USE_HOST_PTR ? memory : NULL);
    sampler = MAKE(clCreateSampler, context, CL_FALSE, CL_ADDRESS_NONE, CL_FILTER_NEAREST);
}

static void count_through_commands(cl_mem_flags flags) {
    static int results[N];
    make_objects(flags);
    print_counts("idle", NULL);

    cl_event launched = bump_on(queue, input, output, NULL);
    CHECK(clFinish(queue));
    print_counts("finished", launched);
    CHECK(clReleaseEvent(launched));

    launch(bump, N, 0);
    CHECK(clFlush(queue));
    print_counts("finished unseen", NULL);

    cl_event gate = MAKE(clCreateUserEvent, context);
    launched = bump_on(queue, input, output, gate);
    print_counts("blocked launch", launched);
    print_counts("its user event", gate);
    launch(bump, N, 0);
    CHECK(clEnqueueWriteBuffer(queue, input, CL_FALSE, 0, BYTES, ramp, NO_EVENTS));
    if (!(flags & CL_MEM_HOST_NO_ACCESS))
        CHECK(clEnqueueReadBuffer(queue, output, CL_FALSE, 0, BYTES, results, NO_EVENTS));
    print_counts("more blocked", launched);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(queue));
    print_counts("unblocked", launched);
    CHECK(clReleaseEvent(gate));
    CHECK(clReleaseEvent(launched));
    print_counts("events released", NULL);
    if (flags & CL_MEM_HOST_NO_ACCESS) return;

    void *map = MAKE(clEnqueueMapBuffer, queue, output, CL_TRUE, CL_MAP_READ, 0, BYTES, NO_EVENTS);
    print_counts("mapped", NULL);
    CHECK(clEnqueueUnmapMemObject(queue, output, map, NO_EVENTS));
    CHECK(clFinish(queue));
    print_counts("unmapped", NULL);
}

static void plain(void) { open_device(), count_through_commands(CL_MEM_READ_WRITE); }
static void host_pointer(void) { open_device(), count_through_commands(CL_MEM_USE_HOST_PTR); }
static void no_host_access(void) { open_device(), count_through_commands(CL_MEM_HOST_NO_ACCESS); }

static void sub_device(void) {
    const cl_device_partition_property one_unit[] = {CL_DEVICE_PARTITION_BY_COUNTS, 1, 0, 0};
    find_device();
    CHECK(clCreateSubDevices(device, one_unit, 1, &device, NULL));
    context = MAKE(clCreateContext, NULL, 1, &device, NULL, NULL);
    queue = make_queue(0);
    count_through_commands(CL_MEM_READ_WRITE);
}

static atomic_int destroyed;
static void CL_CALLBACK buffer_destroyed(cl_mem buffer, void *data) { (void)buffer, (void)data, destroyed++; }
static void CL_CALLBACK context_destroyed(cl_context ended, void *data) { (void)ended, (void)data, destroyed++; }

static void print_destroyed(const char *when) {
    let_driver_settle();
    printf("%s: %d destroyed\n", when, destroyed);
}

/* The app never waits for its last commands: it learns of their end only from the callbacks. */
static void destructors(void) {
    static int results[N];
    open_device();
    make_objects(CL_MEM_USE_HOST_PTR);
    CHECK(clSetMemObjectDestructorCallback(input, buffer_destroyed, NULL));
    CHECK(clSetMemObjectDestructorCallback(output, buffer_destroyed, NULL));
    CHECK(clSetContextDestructorCallback(context, context_destroyed, NULL));
    cl_event gate = MAKE(clCreateUserEvent, context);
    CHECK(clReleaseEvent(bump_on(queue, input, output, gate)));
    CHECK(clEnqueueReadBuffer(queue, output, CL_FALSE, 0, BYTES, results, NO_EVENTS));
    CHECK(clReleaseKernel(bump));
    CHECK(clReleaseMemObject(input));
    CHECK(clReleaseMemObject(output));
    print_destroyed("blocked");
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clReleaseEvent(gate));
    CHECK(clFlush(queue));
    print_destroyed("unblocked");
    CHECK(clReleaseSampler(sampler));
    CHECK(clReleaseProgram(program));
    CHECK(clReleaseCommandQueue(queue));
    CHECK(clReleaseContext(context));
    print_destroyed("all released");
}

/* A capture measures the driver at the first query in each context. The second comes before the driver can settle. */
static void asked_twice(void) {
    find_device();
    int changes = 0;
    for (int i = 0; i < 200; i++) {
        context = MAKE(clCreateContext, NULL, 1, &device, NULL, NULL);
        queue = make_queue(0);
        make_buffers();
        cl_event gate = MAKE(clCreateUserEvent, context);
        CHECK(clEnqueueCopyBuffer(queue, input, output, 0, 0, BYTES, 1, &gate, NULL));
        const cl_uint first = COUNT(clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT);
        changes += first != COUNT(clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT);
        CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
        CHECK(clFinish(queue));
        if (i % 50 == 49) printf("%d of %d counts changed\n", changes, i + 1);
    }
}

MAIN(CASE(plain), CASE(host_pointer), CASE(no_host_access), CASE(sub_device), CASE(destructors),
     CASE(asked_twice))
