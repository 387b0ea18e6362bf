/* Prints all that an app can learn of whether its queues have profiling. */
#include "cases.h"

#include <CL/cl_ext.h>

static void *extension(const char *name) { return clGetExtensionFunctionAddressForPlatform(platform, name); }

/* Takes the version of the platform, since a loader calls functions that a driver lacks. */
static bool has_version(char major) {
    char version[256];
    CHECK(clGetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof version, version, NULL));
    return version[strlen("OpenCL ")] >= major;
}

static void print_properties(const char *label, cl_command_queue of) {
    printf("%s:", label);
    for (int list = 0; list < 2; list++)
        for (int room = -1; room <= 48; room += room < 0 ? 1 : room < 8 ? 4 : 8) {
            cl_ulong words[6] = {7, 7, 7, 7, 7, 7};
            size_t size = 77;
            const cl_command_queue_info name = list ? CL_QUEUE_PROPERTIES_ARRAY : CL_QUEUE_PROPERTIES;
            const cl_int status = clGetCommandQueueInfo(of, name, room < 0 ? 0 : room, room < 0 ? NULL : words, &size);
            printf(" %d/%zu", status, size);
            for (int i = 0; i < 6 && room == 48; i++) printf(",%llx", (unsigned long long)words[i]);
        }
    printf("\n");
}

static void print_times(const char *label, cl_event event) {
    printf("%s:", label);
    for (cl_profiling_info name = CL_PROFILING_COMMAND_QUEUED - 1; name <= CL_PROFILING_COMMAND_COMPLETE + 1; name++)
        for (int room = 0; room <= 8; room += 4) {
            cl_ulong time = 7;
            size_t size = 77;
            const cl_int status = clGetEventProfilingInfo(event, name, room, room ? &time : NULL, &size);
            printf(" %d/%zu%s", status, size, status && time != 7 ? " written" : "");
        }
    printf("\n");
}

static atomic_int called_back;

static void CL_CALLBACK print_times_in_callback(cl_event event, cl_int status, void *label) {
    print_times(label, event);
    CHECK(clReleaseEvent(event));
    called_back = status == CL_COMPLETE;
}

/* Makes two launches in a queue, and releases it. */
static void use_queue(const char *label, cl_command_queue made, cl_int status) {
    printf("%s: made with %d\n", label, status);
    if (!made) return;
    print_properties("  properties", made);
    cl_event first = bump_on(made, input, output, NULL);
    CHECK(clFinish(made));
    print_times("  finished", first);

    cl_event gate = MAKE(clCreateUserEvent, context), second = bump_on(made, input, output, gate);
    print_times("  user event", gate);
    print_times("  blocked", second);
    called_back = 0;
    CHECK(clRetainEvent(second));
    CHECK(clSetEventCallback(second, CL_COMPLETE, print_times_in_callback, "  in a callback"));
    CHECK(clReleaseEvent(second));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(made));
    await(&called_back);
    CHECK(clReleaseEvent(gate));

    CHECK(clReleaseCommandQueue(made));
    print_times("  queue released", first);
    CHECK(clReleaseEvent(first));
}

typedef cl_command_queue (*make_with_list)(cl_context, cl_device_id, const cl_queue_properties *, cl_int *);

static void use_lists(const char *label, make_with_list make) {
    const cl_queue_properties *lists[] = {
        NULL,
        (cl_queue_properties[]){0},
        (cl_queue_properties[]){CL_QUEUE_PROPERTIES, 0, 0},
        (cl_queue_properties[]){CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0},
        (cl_queue_properties[]){CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0},
        (cl_queue_properties[]){CL_QUEUE_PROPERTIES, 0, CL_QUEUE_PROPERTIES, 0, 0},
        (cl_queue_properties[]){0x7777, 1, 0},
    };
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        cl_int status = 7;
        cl_command_queue made = make(context, device, lists[i], &status);
        use_queue(label, made, status);
    }
}

static void queues(void) {
    start();
    const cl_command_queue_properties flags[] = {0, CL_QUEUE_PROFILING_ENABLE, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE};
    for (int i = 0; i < 3; i++) {
        cl_int status = 7;
        cl_command_queue made = clCreateCommandQueue(context, device, flags[i], &status);
        use_queue("flags", made, status);
    }
    if (has_version('2')) use_lists("list", clCreateCommandQueueWithProperties);
    make_with_list older = extension("clCreateCommandQueueWithPropertiesKHR");
    if (older) use_lists("extension", older);
    cl_int status = 7;
    clCreateCommandQueue(context, NULL, 0, &status);
    printf("no device: %d\n", status);
    print_times("no event", NULL);
    printf("no event for a marker: %d\n", clEnqueueMarker(queue, NULL));
}

static void device_queue(void) {
    start();
    const cl_queue_properties list[] = {
        CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT, 0};
    cl_command_queue made = MAKE(clCreateCommandQueueWithProperties, context, device, list), found;
    print_properties("on the device", made);
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE_DEFAULT, sizeof found, &found, NULL));
    printf("is the default: %d\n", found == made);
    bump_and_show();
}

static void set_property(void) {
    start();
    const cl_command_queue_properties changes[][2] = {
        {0, CL_TRUE}, {CL_QUEUE_PROFILING_ENABLE, CL_TRUE}, {CL_QUEUE_PROFILING_ENABLE, CL_FALSE}};
    for (int first = 0; first < 3; first++) {
        queue = make_queue(0);
        for (int i = first; i < 3; i++) {
            cl_command_queue_properties old = 7;
            const cl_int status = clSetCommandQueueProperty(queue, changes[i][0], changes[i][1], &old);
            printf("set with %d, from %llu\n", status, (unsigned long long)old);
            print_properties("  properties", queue);
            cl_event event = bump_on(queue, input, output, NULL);
            CHECK(clFinish(queue));
            print_times("  finished", event);
        }
    }
}

/* Runs a command buffer of each queue on each. */
static void command_buffers(void) {
    start();
    void *(*create)(cl_uint, cl_command_queue *, void *, cl_int *) = extension("clCreateCommandBufferKHR");
    cl_int (*finalize)(void *) = extension("clFinalizeCommandBufferKHR");
    cl_int (*enqueue)(cl_uint, void *, void *, cl_uint, void *, void *) = extension("clEnqueueCommandBufferKHR");
    cl_command_queue all[] = {queue, make_queue(0), make_queue(CL_QUEUE_PROFILING_ENABLE)};
    for (int made_for = 0; made_for < 3; made_for++)
        for (int run_on = 0; run_on < 4; run_on++) {
            void *commands = MAKE(create, 1, &all[made_for], NULL);
            CHECK(finalize(commands));
            cl_event event = NULL;
            const cl_int status = enqueue(run_on < 3, run_on < 3 ? &all[run_on] : NULL, commands, 0, NULL, &event);
            printf("made for %d, run on %d: %d\n", made_for, run_on, status);
            if (status == CL_SUCCESS) CHECK(clWaitForEvents(1, &event));
            if (status == CL_SUCCESS) print_times("  finished", event);
        }
    bump_and_show();
}

#define SPIN                                                                                                           \
    "kernel void spin(global uint *values, int rounds) { uint x = values[get_global_id(0)];"                           \
    " for (int i = 0; i < rounds; i++) x = x * x + 1; values[get_global_id(0)] = x; }"

static cl_kernel spin;

static void spin_on(cl_command_queue on, cl_mem values, int rounds, cl_event *event) {
    const size_t items = 16;
    SET_ARG(spin, 0, values);
    SET_ARG(spin, 1, rounds);
    CHECK(clEnqueueNDRangeKernel(on, spin, 1, NULL, &items, &items, 0, NULL, event));
}

static void start_spinning(void) {
    start();
    spin = make_kernel(build_program(SPIN, ""), "spin");
}

/* Prints the start and the end of each of 8 launches. */
static void own_times(void) {
    start_spinning();
    queue = make_queue(CL_QUEUE_PROFILING_ENABLE);
    for (int i = 0; i < 8; i++) {
        cl_event event;
        cl_ulong times[2];
        spin_on(queue, input, 2000 << i % 2, &event);
        CHECK(clFinish(queue));
        CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof *times, &times[0], NULL));
        CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof *times, &times[1], NULL));
        printf("%llu %llu\n", (unsigned long long)times[0], (unsigned long long)times[1]);
        CHECK(clReleaseEvent(event));
    }
}

/* Makes 12 launches in an in-order queue and 12 in an out-of-order one, and waits only at the end. */
static void overlapping(void) {
    start_spinning();
    cl_command_queue other = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    if (!other) other = make_queue(0);
    for (int i = 0; i < 12; i++) {
        spin_on(queue, input, 1000 + 300 * i, NULL);
        spin_on(other, make_buffer(BYTES, ramp), 4000, NULL);
    }
    CHECK(clFinish(other));
    show_buffer("input", input, BYTES);
}

/* Makes 300 launches, and never asks whether they have ended. */
static void never_waits(void) {
    start();
    for (int i = 0; i < 300; i++) {
        run_bump(input, output);
        CHECK(clFlush(queue));
        // The first launch compiles the kernel on some drivers.
        usleep(i ? 2000 : 1000 * 1000);
    }
}

static void CL_CALLBACK launch_again(cl_event event, cl_int status, void *left) {
    (void)event, (void)status;
    if (!left) return (void)(called_back = 1);
    cl_event next = bump_on(queue, input, output, NULL);
    CHECK(clSetEventCallback(next, CL_COMPLETE, launch_again, (char *)left - 1));
    CHECK(clReleaseEvent(next));
    CHECK(clFlush(queue));
}

/* Makes 5 launches, each from the callback of the one before, and then one that ends after its queue's release. */
static void callbacks(void) {
    start();
    launch_again(NULL, 0, (void *)5);
    await(&called_back);
    cl_event gate = MAKE(clCreateUserEvent, context), last = bump_on(queue, input, output, gate);
    CHECK(clReleaseCommandQueue(queue));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clWaitForEvents(1, &last));
    // Callbacks may run a little after the wait has returned.
    usleep(500 * 1000);
}

static void CL_CALLBACK ignore_destruction(cl_mem buffer, void *data) { (void)buffer, (void)data; }

static void CL_CALLBACK release_buffer(cl_event event, cl_int status, void *buffer) {
    (void)event, (void)status;
    if (buffer) CHECK(clReleaseMemObject(buffer));
    called_back = 1;
}

/* The callback of the first launch releases a buffer that has a destructor, while the second has yet to run. */
static void release_in_callback(void) {
    start();
    cl_mem spare = make_buffer(BYTES, ramp);
    CHECK(clSetMemObjectDestructorCallback(spare, ignore_destruction, NULL));
    cl_event gates[] = {MAKE(clCreateUserEvent, context), MAKE(clCreateUserEvent, context)};
    CHECK(clSetEventCallback(bump_on(queue, spare, output, gates[0]), CL_COMPLETE, release_buffer, spare));
    bump_on(queue, input, output, gates[1]);
    CHECK(clSetUserEventStatus(gates[0], CL_COMPLETE));
    await(&called_back);
    CHECK(clSetUserEventStatus(gates[1], CL_COMPLETE));
    CHECK(clFinish(queue));
    usleep(500 * 1000);
}

/* The second launch is cancelled, and its callback called, before the first has run. */
static void cancelled(void) {
    start();
    cl_event gates[] = {MAKE(clCreateUserEvent, context), MAKE(clCreateUserEvent, context)};
    cl_event first = bump_on(queue, input, output, gates[0]);
    CHECK(clSetEventCallback(bump_on(queue, input, output, gates[1]), CL_COMPLETE, release_buffer, NULL));
    CHECK(clSetUserEventStatus(gates[1], -1));
    await(&called_back);
    CHECK(clSetUserEventStatus(gates[0], CL_COMPLETE));
    CHECK(clWaitForEvents(1, &first));
}

static size_t resident_bytes(void) {
    size_t pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%*u %zu", &pages) != 1) abort();
    fclose(file);
    return pages * getpagesize();
}

/* Releases a large buffer that a command is to use, and then only allocates. */
static void released_memory(void) {
    enum { LARGE = 128 << 20 };
    open_device();
    cl_mem large = MAKE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, LARGE, calloc(LARGE, 1));
    const size_t with_it = resident_bytes();
    CHECK(clEnqueueFillBuffer(queue, large, "", 1, 0, BYTES, NO_EVENTS));
    CHECK(clReleaseMemObject(large));
    CHECK(clFlush(queue));
    for (int tries = 0; tries < 1000 && resident_bytes() + LARGE / 2 > with_it; tries++) {
        usleep(10 * 1000);
        CHECK(clReleaseMemObject(make_buffer(BYTES, NULL)));
    }
    puts(resident_bytes() + LARGE / 2 > with_it ? "kept" : "freed");
}

MAIN(CASE(queues), CASE(device_queue), CASE(set_property), CASE(command_buffers), CASE(own_times), CASE(overlapping),
     CASE(never_waits), CASE(callbacks), CASE(release_in_callback), CASE(cancelled), CASE(released_memory))
