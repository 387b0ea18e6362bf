/* Changes nearly every block of a large piece of memory at each launch: `large_changes KIND STEPS`.
 *
 * KIND is `buffer`, or `svm`, where many blocks hold a pointer to an allocation that is no argument. One block in seven
 * stays the same, and one gets its old contents back at every fifth step. The program prints how many threads were
 * started during its launches, and how many more it has after them than before. */
#include "program.h"

#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

/* 260 blocks and a short one. Every tenth block from POINTERS_FROM on begins with a pointer. */
enum { BLOCK = 4096, WORDS = 260 * BLOCK + 64, BYTES = WORDS * sizeof(cl_ulong), POINTERS_FROM = 16, POINTEES = 24 };

static const char *SOURCE =
    "kernel void mix_up(global ulong *v, ulong step, int has_pointers) {\n"
    "    ulong i = get_global_id(0), block = i / 4096, x = (i + 1) * 0x9E3779B97F4A7C15ul;\n"
    "    if (has_pointers && i % 40960 == 16 * 4096 % 40960 && block >= 16 && block < 256) *(global ulong *)v[i] += 1;\n"
    "    else if (block % 7 == 0) v[i] = x;\n"
    "    else if (block % 7 == 1) v[i] = x + step % 5;\n"
    "    else v[i] = (v[i] ^ v[i] >> 29) * 0xBF58476D1CE4E5B9ul + x + step;\n"
    "}\n";

static atomic_int started;

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *data) {
    int (*create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *) = dlsym(RTLD_NEXT, "pthread_create");
    started++;
    return create(thread, attributes, work, data);
}

static int count_threads(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks) exit(1);
    for (const struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

/* Linux lists a thread for a moment after it has been joined. */
static int threads_beyond(int expected) {
    for (int tries = 0; tries < 200 && count_threads() != expected; tries++) usleep(10000);
    return count_threads() - expected;
}

static void call_from_child(void) {
    cl_uint platforms;
    const pid_t child = fork();
    if (child == 0) _exit(clGetPlatformIDs(0, NULL, &platforms));
    int status;
    if (waitpid(child, &status, 0) != child || status != 0) exit(1);
}

static void set_svm_with_pointers(cl_kernel kernel, cl_ulong *words) {
    void *svm = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
    for (cl_ulong at = 0; at < POINTEES; at++) {
        void *pointee = clSVMAlloc(context, CL_MEM_READ_WRITE, sizeof at, 0);
        CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, pointee, &at, sizeof at, NO_EVENTS));
        words[(POINTERS_FROM + 10 * at) * BLOCK] = (cl_ulong)pointee;
    }
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, svm, words, BYTES, NO_EVENTS));
    CHECK(clSetKernelArgSVMPointer(kernel, 0, svm));
}

int main(int argc, char **argv) {
    static cl_ulong words[WORDS];
    if (argc != 3) return 2;
    const cl_int is_svm = !strcmp(argv[1], "svm");
    open_device();
    cl_kernel kernel = make_kernel(build_program(SOURCE, ""), "mix_up");
    if (is_svm) {
        set_svm_with_pointers(kernel, words);
    } else {
        cl_mem buffer = make_buffer(BYTES, words);
        SET_ARG(kernel, 0, buffer);
    }
    SET_ARG(kernel, 2, is_svm);

    const int threads_before = count_threads(), started_before = started;
    for (cl_ulong step = 0; step < strtoul(argv[2], NULL, 10); step++) {
        SET_ARG(kernel, 1, step);
        launch(kernel, WORDS, 64);
        CHECK(clFinish(queue));
        if (step == 0) call_from_child();
    }
    printf("started %d, left %d\n", started - started_before, threads_beyond(threads_before));
}
