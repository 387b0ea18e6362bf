/* Apps that make life hard for a capture. */
#include "cases.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static void say(const char *text) {
    puts(text);
    fflush(stdout);
}

static void await_file(const char *path) {
    while (access(path, F_OK)) usleep(5000);
}

static void ask(void) {
    cl_uint count;
    CHECK(clGetPlatformIDs(0, NULL, &count));
}

/* Uploads 16 MB that do not compress, which is more than the shared memory holds. */
static void upload_noise(void) {
    enum { SIZE = 1 << 18 };
    static uint32_t noise[SIZE / 4], state = 1;
    cl_mem buffer = make_buffer(SIZE, NULL);
    for (int round = 0; round < 64; round++) {
        for (int i = 0; i < SIZE / 4; i++) noise[i] = (state ^= state << 13, state ^= state >> 17, state ^= state << 5);
        CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, SIZE, noise, NO_EVENTS));
    }
}

static void noisy(void) {
    start();
    bump_and_show();
    upload_noise();
    say("finished");
}

static void pauses(void) {
    start();
    bump_and_show();
    say("ready");
    await_file("go");
    upload_noise();
    say("finished");
    close(creat("finished", 0600));
}

static void closes_descriptors(void) {
    closefrom(3);
    start();
    closefrom(3);
    upload_noise();
    bump_and_show();
}

static atomic_int interrupts;
static void count_interrupt(int signal) { interrupts += signal == SIGINT; }

static void handles_interrupt(void) {
    signal(SIGINT, count_interrupt);
    start();
    bump_and_show();
    say("ready");
    await(&interrupts);
    ask();
    _exit(10 + interrupts);
}

static void child_outlives(void) {
    const pid_t parent = getpid();
    if (fork()) return;
    while (getppid() == parent) usleep(5000);
    start();
    bump_and_show();
    if (!access("linger", F_OK)) await_file("go");
    ask();
}

enum { THREADS = 4 };

static void *ask_for_ever(void *returned) {
    for (;;) ask(), ++*(volatile uint64_t *)returned;
    return NULL;
}

static void start_counting(pthread_t *threads) {
    const int file = open("returned", O_RDWR | O_CREAT | O_TRUNC, 0600);
    if (ftruncate(file, THREADS * sizeof(uint64_t))) exit(1);
    uint64_t *returned = mmap(NULL, THREADS * sizeof *returned, PROT_WRITE, MAP_SHARED, file, 0);
    ask();
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, ask_for_ever, &returned[i]);
    usleep((useconds_t)atoi(getenv("MICROSECONDS")));
}

/* Counts in a file the calls that have returned to each thread, until it is killed. */
static void killed_while_calling(void) {
    pthread_t threads[THREADS];
    start_counting(threads);
    raise(SIGKILL);
}

static void vanish(int signal) { syscall(SYS_exit, signal); }

/* Threads end wherever they happen to be, which is mostly in the middle of a record. */
static void threads_vanish(void) {
    pthread_t threads[THREADS];
    signal(SIGUSR1, vanish);
    start_counting(threads);
    for (int i = 0; i < THREADS; i++) pthread_kill(threads[i], SIGUSR1), pthread_join(threads[i], NULL);
    start();
    bump_and_show();
}

static pthread_barrier_t together;
static void *ask_together(void *unused) {
    ask();
    pthread_barrier_wait(&together);
    return unused;
}

/* More threads in all than there are rings, a hundred at a time. */
static void many_threads(void) {
    pthread_t threads[100];
    pthread_barrier_init(&together, NULL, 100);
    for (int round = 0; round < 25; round++) {
        for (int i = 0; i < 100; i++) pthread_create(&threads[i], NULL, ask_together, NULL);
        for (int i = 0; i < 100; i++) pthread_join(threads[i], NULL);
    }
}

/* The driver refuses each of these calls without following its pointers. */
static void wild_pointers(void) {
    start();
    void *wild = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cl_int status;
    printf("%d\n", clSetKernelArg(bump, 99, 8, wild));
    printf("%d\n", clSetKernelArg(bump, 0, (size_t)1 << 40, &input));
    printf("%d\n", clEnqueueNDRangeKernel(queue, bump, 1000, wild, wild, wild, NO_EVENTS));
    printf("%d\n", clEnqueueWriteBuffer(queue, input, CL_TRUE, 0, SIZE_MAX / 2, wild, NO_EVENTS));
    printf("%d\n", clEnqueueReadBufferRect(NULL, input, CL_TRUE, wild, wild, wild, 0, 0, 0, 0, wild, 7, wild, wild));
    clCreateProgramWithSource(NULL, 3, wild, wild, &status);
    printf("%d\n", status);
    printf("%d\n", clBuildProgram(NULL, 2, wild, wild, NULL, NULL));
    bump_and_show();
}

static void launch_from(cl_command_queue on, const size_t *items) {
    printf("%d\n", clEnqueueNDRangeKernel(on, bump, 1, NULL, items, NULL, NO_EVENTS));
}

/* Each page serves in valid calls first. Once it has gone, the driver refuses calls without reading it. */
static void unmapped_pointers(void) {
    start();
    bump_and_show();
    for (int way = 0; way < 3; way++) {
        enum { SIZE = 64 << 20 };
        /* Volatile, so that the compiler allows its use after `free`. */
        size_t *volatile page =
            way ? mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : malloc(SIZE);
        page[0] = (size_t)input, page[1] = N;
        for (int again = 0; again < 2; again++) printf("%d\n", clSetKernelArg(bump, 0, sizeof input, page));
        launch_from(queue, page + 1);
        CHECK(clFinish(queue));
        /* Libc unmaps a large block without calling `munmap` by its exported name. */
        if (way == 0) free(page);
        if (way == 1) munmap(page, SIZE);
        if (way == 2) mprotect(page, SIZE, PROT_NONE);
        printf("%d\n", clSetKernelArg(bump, 99, sizeof input, page));
        printf("%d\n", clSetKernelArg(NULL, 0, sizeof input, page));
        printf("%d\n", clSetKernelArg(bump, 0, 3, page));
        launch_from(NULL, page + 1);
        printf("%d\n", clBuildProgram(NULL, 0, NULL, (char *)page, NULL, NULL));
    }
    bump_and_show();
}

/* The read has ended, though the app never asks, when the middle of its memory goes. */
static void unmaps_part_of_a_read(void) {
    /* A whole number of pages on any processor. */
    enum { PAGE = 64 << 10 };
    start();
    char *pages = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    static char ones[3 * PAGE];
    cl_mem buffer = make_buffer(sizeof ones, memset(ones, 1, sizeof ones));
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof ones, pages, NO_EVENTS));
    CHECK(clFlush(queue));
    while (memcmp(pages, ones, sizeof ones)) usleep(1000);
    CHECK(munmap(pages + PAGE, PAGE));
    CHECK(clFinish(queue));
    say("finished");
}

/* One piece of host memory carries several results in turn, and a map is filled and ended, all before any has run. */
static void staging(void) {
    start();
    static int carrier[N];
    cl_mem second = make_buffer(BYTES, NULL), third = make_buffer(BYTES, NULL);
    cl_event user_event = MAKE(clCreateUserEvent, context);
    CHECK(clEnqueueMarkerWithWaitList(queue, 1, &user_event, NULL));
    for (int round = 0; round < 3; round++) {
        run_bump(input, output);
        CHECK(clEnqueueReadBuffer(queue, output, CL_FALSE, 0, BYTES, carrier, NO_EVENTS));
        CHECK(clEnqueueWriteBuffer(queue, input, CL_FALSE, 0, BYTES, carrier, NO_EVENTS));
    }
    int *mapped = MAKE(clEnqueueMapBuffer, queue, second, CL_FALSE, CL_MAP_WRITE, 0, BYTES, NO_EVENTS);
    CHECK(clEnqueueReadBuffer(queue, input, CL_FALSE, 0, BYTES, mapped, NO_EVENTS));
    CHECK(clEnqueueUnmapMemObject(queue, second, mapped, NO_EVENTS));
    run_bump(second, third);
    run_bump(third, second);
    CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
    show_buffer("second", second, BYTES);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int called_back;

static void CL_CALLBACK take_lock(cl_event event, cl_int status, void *unused) {
    (void)event, (void)status, (void)unused;
    pthread_mutex_lock(&mutex);
    called_back = 1;
    pthread_mutex_unlock(&mutex);
}

/* It counts on the launch still running, which only a capture's waits prevent. */
static void subscribes_under_lock(void) {
    start();
    pthread_mutex_lock(&mutex);
    CHECK(clSetEventCallback(bump_on(queue, input, output, NULL), CL_COMPLETE, take_lock, NULL));
    pthread_mutex_unlock(&mutex);
    await(&called_back);
    show_buffer("output", output, BYTES);
}

static void kernel_waits_for_app(void) {
    start();
    const char *source = "kernel void spin(volatile global int *flag) { while (!*flag) {} }";
    cl_kernel spin = make_kernel(build_program(source, ""), "spin");
    atomic_int *flag = clSVMAlloc(context, CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS, sizeof *flag, 0);
    *flag = 0;
    CHECK(clSetKernelArgSVMPointer(spin, 0, flag));
    CHECK(clEnqueueTask(queue, spin, NO_EVENTS));
    run_bump(input, output);
    *flag = 1;
    show_buffer("output", output, BYTES);
}

/* Keeps a program cache as hashcat does, and says whether it was warm. */
static void keeps_a_cache(void) {
    ask();
    mkdir("kernels", 0700);
    say(access("kernels/bump.kernel", R_OK) ? "cold" : "warm");
    FILE *cache = fopen("kernels/bump.kernel", "wb");
    if (!cache || fputs("new", cache) < 0 || fclose(cache)) exit(1);
}

static void CL_CALLBACK exit_at_once(cl_mem buffer, void *data) {
    (void)buffer, (void)data;
    _exit(0);
}

static void exits_in_release(void) {
    start();
    cl_mem buffer = make_buffer(BYTES, NULL);
    CHECK(clSetMemObjectDestructorCallback(buffer, exit_at_once, NULL));
    clReleaseMemObject(buffer);
}

MAIN(CASE(noisy), CASE(pauses), CASE(closes_descriptors), CASE(handles_interrupt), CASE(child_outlives),
     CASE(killed_while_calling), CASE(threads_vanish), CASE(many_threads), CASE(wild_pointers), CASE(staging),
     CASE(subscribes_under_lock), CASE(kernel_waits_for_app), CASE(keeps_a_cache), CASE(unmapped_pointers),
     CASE(unmaps_part_of_a_read), CASE(exits_in_release))
