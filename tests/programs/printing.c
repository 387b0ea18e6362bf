/* Kernels that call printf, in apps that use standard output in different ways. The app's lines begin with "app". */
#include "cases.h"

#include "../platform/system.h"

#include <fcntl.h>
#include <signal.h>

static const char *const SAY =
    "kernel void say(int round, int count) { for (int i = 0; i < count; i++) printf(\"say %d %d\\n\", round, i); }\n";

static cl_kernel say;

static void start_saying(void) {
    open_device();
    say = make_kernel(build_program(SAY, ""), "say");
}

static void enqueue(cl_command_queue on, cl_kernel kernel, int round, int count, cl_event wait) {
    SET_ARG(kernel, 0, round);
    SET_ARG(kernel, 1, count);
    CHECK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, (size_t[]){1}, NULL, wait ? 1 : 0, wait ? &wait : NULL, NULL));
}

static void run_say(int round, int count) {
    enqueue(queue, say, round, count, NULL);
    CHECK(clFinish(queue));
}

/* Text waits in stdio's buffer at each launch. The second launch prints nothing, and the last one cannot print. */
static void buffered(void) {
    start_saying();
    printf("app sees a terminal: %d\napp pending ", isatty(1));
    run_say(1, 2);
    printf("app between\n");
    run_say(2, 0);
    assert(write(1, "app direct\n", 11) == 11);
    run_say(3, 12);
    use_program(build_program(BUMP, ""));
    bump_and_show();
}

static void back_to_back(void) {
    start_saying();
    for (int round = 0; round < 3; round++) enqueue(queue, say, round, 1, NULL);
    CHECK(clFinish(queue));
}

static atomic_int done;

static void *chatter(void *unused) {
    int lines = 0;
    for (; !done; usleep(100), lines += 2) {
        printf("app stdio\n");
        assert(write(1, "app direct\n", 11) == 11);
    }
    fprintf(stderr, "%d", lines);
    return unused;
}

static void other_thread_prints(void) {
    pthread_t thread;
    setvbuf(stdout, NULL, _IOLBF, 0);
    start_saying();
    pthread_create(&thread, NULL, chatter, NULL);
    for (int round = 0; round < 20; round++) run_say(round, 1);
    done = 1;
    pthread_join(thread, NULL);
}

static void *launch_rounds(void *first) {
    cl_program program;
    CHECK(clGetKernelInfo(say, CL_KERNEL_PROGRAM, sizeof program, &program, NULL));
    cl_command_queue own = make_queue(0);
    cl_kernel kernel = make_kernel(program, "say");
    for (int round = 0; round < 30; round++) enqueue(own, kernel, *(int *)first + round, 1, NULL);
    CHECK(clFinish(own));
    return NULL;
}

static void two_threads_launch(void) {
    pthread_t thread;
    start_saying();
    pthread_create(&thread, NULL, launch_rounds, &(int){100});
    launch_rounds(&(int){0});
    pthread_join(thread, NULL);
    run_say(200, 1);
}

/* One launch waits for a user event, and then two do. */
static void user_event(void) {
    start_saying();
    for (int waiting = 1; waiting <= 2; waiting++) {
        cl_event user_event = MAKE(clCreateUserEvent, context);
        for (int i = 0; i < waiting; i++) enqueue(queue, say, waiting + i, 1, user_event);
        printf("app sets the event\n");
        CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
        CHECK(clFinish(queue));
    }
    run_say(4, 1);
}

static void killed(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    start_saying();
    printf("app first\n");
    run_say(1, 1);
    run_say(2, 1);
    kill_process();
}

static void closed(void) {
    start_saying();
    run_say(1, 1);
    fflush(stdout);
    close(1);
    run_say(2, 1);
    assert(fcntl(1, F_GETFD) < 0);
}

/* The first launch prints more than 1 MiB. */
static void too_much(void) {
    start_saying();
    run_say(1000000000, 60000);
    run_say(2, 1);
}

/* `printf` is in an included file, and the kernels come from a link and from the program's own binary. */
static void indirect(void) {
    FILE *file = fopen("say.h", "w");
    if (!file) abort();
    fputs(SAY, file);
    fclose(file);
    open_device();
    const char *source = "#include \"say.h\"\n";
    cl_program compiled = MAKE(clCreateProgramWithSource, context, 1, &source, NULL);
    CHECK(clCompileProgram(compiled, 1, &device, "-I .", 0, NULL, NULL, NULL, NULL));
    cl_program linked = MAKE(clLinkProgram, context, 1, &device, "", 1, &compiled, NULL, NULL);
    CHECK(clCreateKernelsInProgram(linked, 1, &say, NULL));
    run_say(1, 1);

    size_t size;
    CHECK(clGetProgramInfo(linked, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    unsigned char *binary = malloc(size);
    CHECK(clGetProgramInfo(linked, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    cl_program loaded =
        MAKE(clCreateProgramWithBinary, context, 1, &device, &size, (const unsigned char **)&binary, NULL);
    CHECK(clBuildProgram(loaded, 1, &device, "", NULL, NULL));
    say = MAKE(clCloneKernel, make_kernel(loaded, "say"));
    run_say(2, 1);
    free(binary);
}

static void command_buffer(void) {
    start_saying();
#define FIND(name) clGetExtensionFunctionAddressForPlatform(platform, name)
    void *(*create)(cl_uint, cl_command_queue *, void *, cl_int *) = FIND("clCreateCommandBufferKHR");
    cl_int (*add)(void *, void *, void *, cl_kernel, cl_uint, size_t *, size_t *, size_t *, cl_uint, void *, void *,
                  void *) = FIND("clCommandNDRangeKernelKHR");
    cl_int (*finalize)(void *) = FIND("clFinalizeCommandBufferKHR");
    cl_int (*run)(cl_uint, void *, void *, cl_uint, void *, void *) = FIND("clEnqueueCommandBufferKHR");
    void *commands = MAKE(create, 1, &queue, NULL);
    const int one = 1;
    SET_ARG(say, 0, one);
    SET_ARG(say, 1, one);
    CHECK(add(commands, NULL, NULL, say, 1, NULL, (size_t[]){1}, NULL, 0, NULL, NULL, NULL));
    CHECK(finalize(commands));
    CHECK(run(0, NULL, commands, NO_EVENTS));
    CHECK(clFinish(queue));
}

/* For a layer that does the printing. */
static void silent(void) {
    start_saying();
    for (int round = 0; round < 3; round++) run_say(round, 0);
}

MAIN(CASE(buffered), CASE(back_to_back), CASE(other_thread_prints), CASE(two_threads_launch), CASE(user_event),
     CASE(killed), CASE(closed), CASE(too_much), CASE(indirect), CASE(command_buffer), CASE(silent))
