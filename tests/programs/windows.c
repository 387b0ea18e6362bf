/* Apps of which a window is captured. In each case something that was begun before launch 10 is used or ended after it.
 *
 * `windows steps N` makes N launches. With a third argument K, launch K faults on the device. */
#include "cases.h"

#include "../platform/system.h"

#include <signal.h>

#define STEP "kernel void step_on(global int *values, int by) { size_t i = get_global_id(0); values[i] = 3 * values[i] + by + 1; }\n"

static cl_program program;
static cl_kernel step;
static char **arguments;

static void use_step(cl_program built) {
    step = make_kernel(program = built, "step_on");
    make_buffers();
}

static void begin(void) {
    open_device();
    use_step(build_program(STEP, ""));
}

static void set_step(cl_kernel kernel, cl_mem values) {
    const int by = 7;
    SET_ARG(kernel, 0, values);
    SET_ARG(kernel, 1, by);
}

static void enqueue(cl_command_queue on, cl_kernel kernel, size_t items, cl_event wait, cl_event *done) {
    CHECK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &items, NULL, wait ? 1 : 0, wait ? &wait : NULL, done));
}

/* Launches with the arguments that the kernel has. */
static void repeat(int count) {
    while (count--) enqueue(queue, step, N, NULL, NULL);
}

static void twenty_on(cl_mem values) {
    set_step(step, values);
    repeat(20);
}

static cl_command_queue new_queue(cl_command_queue_properties properties) {
    return MAKE(clCreateCommandQueue, context, device, properties);
}

static void steps(void) {
    open_device();
    use_step(build_program(STEP "kernel void wild(global int *values) { values[(size_t)1 << 40] = 1; }\n", ""));
    cl_kernel wild = make_kernel(program, "wild");
    SET_ARG(wild, 0, input);
    const int count = atoi(arguments[2]), faulty = arguments[3] ? atoi(arguments[3]) : -1;
    for (int i = 0; i < count; i++) {
        SET_ARG(step, 0, input);
        SET_ARG(step, 1, i);
        enqueue(queue, i == faulty ? wild : step, N, NULL, NULL);
        if (i % 1000 == 999) CHECK(clFinish(queue));
    }
    show_buffer("values", input, BYTES);
}

static void killed(void) {
    begin();
    twenty_on(input);
    show_buffer("values", input, BYTES);
    kill_process();
}

/* It takes no notice of errors. */
static void careless(void) {
    begin();
    set_step(step, input);
    const size_t items = N;
    for (int i = 0; i < 1000; i++) clEnqueueNDRangeKernel(queue, step, 1, NULL, &items, NULL, NO_EVENTS);
    clFinish(queue);
}

/* It runs until the file `end` exists. */
static void endless(void) {
    begin();
    set_step(step, input);
    for (int round = 0; access("end", F_OK); round++) {
        repeat(1);
        read_buffer(input, BYTES, ramp);
        if (round % 10 == 9) printf("round %d\n", round), fflush(stdout);
        usleep(2000);
    }
}

static void two_kernels(void) {
    open_device();
    use_step(build_program(STEP BUMP, ""));
    bump = make_kernel(program, "bump");
    for (int i = 0; i < 4; i++) {
        set_step(step, input);
        repeat(5);
        run_bump(input, output);
        show_buffer("output", output, BYTES);
    }
}

/* The kernel outlives its program, and the sub-buffer its buffer. Objects are released as often as they were retained. */
static void released_parents(void) {
    begin();
    int zeros[2 * N] = {0};
    cl_mem whole = make_buffer(sizeof zeros, zeros);
    cl_buffer_region half = {BYTES, BYTES};
    cl_mem part = MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &half);
    CHECK(clReleaseMemObject(whole));
    CHECK(clReleaseProgram(program));
    for (int i = 0; i < 3; i++) CHECK(clRetainMemObject(part));
    twenty_on(part);
    for (int i = 0; i < 3; i++) CHECK(clReleaseMemObject(part));
    show_buffer("part", part, BYTES);
    CHECK(clReleaseMemObject(part));
}

/* Each launch has its own part of a large buffer, and the last has all of it. */
static void parts(void) {
    begin();
    enum { PART = 20 * BYTES, SIZE = 20 * PART };
    int *numbers = malloc(SIZE);
    for (size_t i = 0; i < SIZE / sizeof *numbers; i++) numbers[i] = (int)i;
    cl_mem whole = make_buffer(SIZE, numbers);
    for (int i = 0; i < 19; i++) {
        cl_buffer_region region = {i * PART, BYTES};
        set_step(step, MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region));
        repeat(1);
        CHECK(clEnqueueWriteBuffer(queue, whole, CL_TRUE, i * PART + 2 * BYTES + 4, 12, ramp, NO_EVENTS));
    }
    set_step(step, whole);
    enqueue(queue, step, SIZE / sizeof *numbers, NULL, NULL);
    show_buffer("whole", whole, SIZE);
    free(numbers);
}

static void open_map(void) {
    begin();
    int *mapped = MAKE(clEnqueueMapBuffer, queue, output, CL_TRUE, CL_MAP_WRITE, 0, BYTES, NO_EVENTS);
    memcpy(mapped, ramp, BYTES);
    set_step(step, input);
    repeat(15);
    CHECK(clEnqueueUnmapMemObject(queue, output, mapped, NO_EVENTS));
    set_step(step, output);
    repeat(5);
    show_buffer("output", output, BYTES);
}

static void host_pointer(void) {
    begin();
    int *memory = memcpy(aligned_alloc(4096, 4096), ramp, BYTES);
    cl_mem values = MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, BYTES, memory);
    twenty_on(values);
    show_buffer("values", values, BYTES);
}

/* The app stores into fine-grained SVM between launches. */
static void host_stores(void) {
    begin();
    int *values = clSVMAlloc(context, CL_MEM_SVM_FINE_GRAIN_BUFFER, BYTES, 0);
    memcpy(values, ramp, BYTES);
    set_step(step, input);
    CHECK(clSetKernelArgSVMPointer(step, 0, values));
    for (int i = 0; i < 20; i++) {
        values[i] = i;
        repeat(1);
        CHECK(clFinish(queue));
    }
    show("values", values, BYTES);
}

/* The app waits for a command that it cancelled before the window. */
static void cancelled(void) {
    begin();
    cl_event go = MAKE(clCreateUserEvent, context), copied;
    CHECK(clEnqueueCopyBuffer(new_queue(0), output, make_buffer(BYTES, NULL), 0, 0, BYTES, 1, &go, &copied));
    CHECK(clSetUserEventStatus(go, -5));
    twenty_on(input);
    printf("wait %d\n", clWaitForEvents(1, &copied));
    show_buffer("values", input, BYTES);
}

static void hidden_buffer(void) {
    begin();
    cl_mem values = MAKE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR | CL_MEM_HOST_NO_ACCESS, BYTES, ramp);
    twenty_on(values);
    CHECK(clEnqueueCopyBuffer(queue, values, output, 0, 0, BYTES, NO_EVENTS));
    show_buffer("output", output, BYTES);
}

static void image(void) {
    begin();
    const cl_image_format format = {CL_R, CL_SIGNED_INT32};
    cl_mem picture = MAKE(clCreateImage2D, context, CL_MEM_COPY_HOST_PTR, &format, 16, N / 16, 0, ramp);
    const size_t origin[3] = {0}, row[3] = {16, 1, 1}, all[3] = {16, N / 16, 1};
    set_step(step, input);
    repeat(15);
    CHECK(clEnqueueWriteImage(queue, picture, CL_TRUE, origin, row, 0, 0, ramp + 50, NO_EVENTS));
    CHECK(clEnqueueCopyImageToBuffer(queue, picture, input, origin, all, 0, NO_EVENTS));
    repeat(5);
    show_buffer("values", input, BYTES);
}

/* The kernel finds its values through a pointer that was stored before the window. Another allocation stays mapped. */
static void svm_pointers(void) {
    open_device();
    const char *source = "kernel void step_on(global ulong *at) { global int *values = (global int *)*at;\n"
                         "    size_t i = get_global_id(0); values[i] = 3 * values[i] + 1; }\n";
    use_step(build_program(source, ""));
    int *values = clSVMAlloc(context, 0, BYTES, 0), *mapped = clSVMAlloc(context, 0, BYTES, 0);
    void *at = clSVMAlloc(context, 0, sizeof values, 0);
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, values, ramp, BYTES, NO_EVENTS));
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, at, &values, sizeof values, NO_EVENTS));
    CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, mapped, BYTES, NO_EVENTS));
    memcpy(mapped, ramp, BYTES);
    CHECK(clSetKernelArgSVMPointer(step, 0, at));
    repeat(20);
    CHECK(clEnqueueSVMUnmap(queue, mapped, NO_EVENTS));
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, ramp, values, BYTES, NO_EVENTS));
    show("values", ramp, BYTES);
}

static void old_events(void) {
    begin();
    cl_command_queue timed = new_queue(CL_QUEUE_PROFILING_ENABLE);
    cl_event done[21] = {NULL};
    set_step(step, input);
    for (int i = 0; i < 20; i++) enqueue(i % 2 ? queue : timed, step, N, done[i], &done[i + 1]);
    CHECK(clWaitForEvents(20, done + 1));
    cl_ulong time;
    CHECK(clGetEventProfilingInfo(done[1], CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    for (int i = 1; i <= 20; i++) CHECK(clReleaseEvent(done[i]));
    show_buffer("values", input, BYTES);
}

/* Each launch has a queue of its own, which is released at once. Those before the windows are slow. */
static void released_queues(void) {
    open_device();
    use_step(build_program("kernel void step_on(global uint *values, int rounds) { uint x = values[get_global_id(0)];\n"
                           "    while (rounds--) x = (x ^ x >> 7) * 3 + 1;\n"
                           "    values[get_global_id(0)] = x; }\n", ""));
    cl_event done = NULL;
    for (int i = 0; i < 20; i++) {
        const int rounds = i == 9 || i == 11 ? 100000 : 1;
        cl_command_queue own = new_queue(0);
        SET_ARG(step, 0, input);
        SET_ARG(step, 1, rounds);
        enqueue(own, step, N, done, &done);
        CHECK(clReleaseCommandQueue(own));
    }
    CHECK(clWaitForEvents(1, &done));
    show_buffer("values", input, BYTES);
}

/* Launches 5 to 14 wait for a user event. */
static void user_event(void) {
    begin();
    cl_event go = MAKE(clCreateUserEvent, context);
    set_step(step, input);
    repeat(5);
    enqueue(queue, step, N, go, NULL);
    repeat(9);
    CHECK(clSetUserEventStatus(go, CL_COMPLETE));
    repeat(5);
    show_buffer("values", input, BYTES);
}

/* At every moment a launch waits for a user event. */
static void always_waiting(void) {
    begin();
    cl_event previous = NULL;
    set_step(step, input);
    for (int i = 0; i < 20; i++) {
        cl_event go = MAKE(clCreateUserEvent, context);
        enqueue(queue, step, N, go, NULL);
        if (previous) CHECK(clSetUserEventStatus(previous, CL_COMPLETE));
        previous = go;
    }
    CHECK(clSetUserEventStatus(previous, CL_COMPLETE));
    show_buffer("values", input, BYTES);
}

/* A launch on another queue waits throughout the window. With `overtaken`, the window uses its memory meanwhile. */
static void wait_aside(bool is_overtaken) {
    begin();
    cl_command_queue aside = new_queue(0);
    cl_event go = MAKE(clCreateUserEvent, context);
    CHECK(clEnqueueWriteBuffer(queue, output, CL_TRUE, 0, BYTES, ramp, NO_EVENTS));
    set_step(step, output);
    enqueue(aside, step, N, go, NULL);
    set_step(step, is_overtaken ? output : input);
    repeat(19);
    CHECK(clFinish(queue));
    CHECK(clSetUserEventStatus(go, CL_COMPLETE));
    CHECK(clFinish(aside));
    show_buffer("input", input, BYTES);
    show_buffer("output", output, BYTES);
}

static void waiting_aside(void) { wait_aside(false); }
static void overtaken(void) { wait_aside(true); }

static atomic_int launches_left = 20, is_done;

static void CL_CALLBACK launch_next(cl_event previous, cl_int status, void *unused) {
    (void)previous, (void)status, (void)unused;
    if (launches_left-- == 0) {
        is_done = 1;
        return;
    }
    cl_event done;
    enqueue(queue, step, N, NULL, &done);
    CHECK(clSetEventCallback(done, CL_COMPLETE, launch_next, NULL));
    CHECK(clFlush(queue));
}

static void from_callbacks(void) {
    begin();
    set_step(step, input);
    launch_next(NULL, 0, NULL);
    await(&is_done);
    show_buffer("values", input, BYTES);
}

static void *work_alone(void *result) {
    cl_command_queue own = new_queue(0);
    cl_mem values = make_buffer(BYTES, ramp);
    for (int i = 0; i < 50; i++) {
        cl_kernel kernel = make_kernel(program, "step_on");
        cl_mem copy = make_buffer(BYTES, NULL);
        CHECK(clEnqueueCopyBuffer(own, values, copy, 0, 0, BYTES, NO_EVENTS));
        set_step(kernel, copy);
        enqueue(own, kernel, N, NULL, NULL);
        CHECK(clEnqueueReadBuffer(own, copy, CL_TRUE, 0, BYTES, result, NO_EVENTS));
        CHECK(clReleaseKernel(kernel));
        CHECK(clReleaseMemObject(values));
        values = copy;
    }
    return NULL;
}

static void threads(void) {
    begin();
    static int results[4][N];
    pthread_t workers[4];
    for (int i = 0; i < 4; i++) pthread_create(&workers[i], NULL, work_alone, results[i]);
    for (int i = 0; i < 4; i++) pthread_join(workers[i], NULL);
    show("results", results, sizeof results);
}

/* One build fails before the window, and a binary from before it is loaded within it. */
static void programs(void) {
    begin();
    const char *broken = "kernel void broken(";
    assert(clBuildProgram(MAKE(clCreateProgramWithSource, context, 1, &broken, NULL), 0, NULL, "", NULL, NULL));
    size_t size;
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    unsigned char *binary = malloc(size);
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    set_step(step, input);
    repeat(15);
    cl_program loaded = MAKE(clCreateProgramWithBinary, context, 1, &device, &size, (const unsigned char **)&binary, NULL);
    CHECK(clBuildProgram(loaded, 0, NULL, "", NULL, NULL));
    set_step(step = make_kernel(loaded, "step_on"), input);
    repeat(5);
    show_buffer("values", input, BYTES);
    free(binary);
}

static void program_variable(void) {
    open_device();
    const char *source = "global int total;\n"
                         "kernel void step_on(global int *values, int by) { if (!get_global_id(0)) *values = total += by + 1; }\n";
    use_step(build_program(source, "-cl-std=CL2.0"));
    twenty_on(input);
    show_buffer("values", input, BYTES);
}

static void linked_variable(void) {
    open_device();
    const char *sources[] = {"global int total; int add(int by) { return total += by + 1; }\n",
                             "int add(int);\n"
                             "kernel void step_on(global int *values, int by) { if (!get_global_id(0)) *values = add(by); }\n"};
    cl_program units[2];
    for (int i = 0; i < 2; i++) {
        units[i] = MAKE(clCreateProgramWithSource, context, 1, &sources[i], NULL);
        CHECK(clCompileProgram(units[i], 0, NULL, "-cl-std=CL2.0", 0, NULL, NULL, NULL, NULL));
    }
    use_step(MAKE(clLinkProgram, context, 0, NULL, "", 2, units, NULL, NULL));
    twenty_on(input);
    show_buffer("values", input, BYTES);
}

static void painted_image(void) {
    open_device();
    use_step(build_program("kernel void step_on(write_only image2d_t picture, int by) { int i = get_global_id(0), value = i + by + 1;\n"
                           "    write_imagei(picture, (int2)(i % 16, i / 16), value); }\n", ""));
    const cl_image_format format = {CL_R, CL_SIGNED_INT32};
    twenty_on(MAKE(clCreateImage2D, context, CL_MEM_COPY_HOST_PTR, &format, 16, N / 16, 0, ramp));
    CHECK(clFinish(queue));
}

__attribute__((constructor)) static void keep_arguments(int count, char **all) { (void)count, arguments = all; }

MAIN(CASE(steps), CASE(killed), CASE(careless), CASE(endless), CASE(two_kernels), CASE(released_parents), CASE(parts),
     CASE(open_map), CASE(host_pointer), CASE(hidden_buffer), CASE(image), CASE(svm_pointers), CASE(old_events),
     CASE(user_event), CASE(always_waiting), CASE(waiting_aside), CASE(overtaken), CASE(from_callbacks), CASE(threads),
     CASE(programs), CASE(host_stores), CASE(cancelled), CASE(linked_variable), CASE(painted_image),
     CASE(released_queues), CASE(program_variable))
