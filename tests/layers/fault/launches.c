/* Launches that go wrong. */
#include "fault.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>

enum { MOST_ARGUMENTS = 64 };

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    const cl_int status = next.clSetKernelArg(kernel, index, size, value);
    void *handle = NULL;
    if (status != CL_SUCCESS) return status;
    if (value && size == sizeof handle) memcpy(&handle, value, size);
    remember(ARGUMENT, kernel, index, recall(MEMORY, handle, 0));
    remember(SVM_ARGUMENT, kernel, index, NULL);
    return status;
}

static cl_int set_svm_argument(cl_kernel kernel, cl_uint index, const void *pointer) {
    remember(ARGUMENT, kernel, index, NULL);
    remember(SVM_ARGUMENT, kernel, index, (void *)pointer);
    return next.clSetKernelArgSVMPointer(kernel, index, pointer);
}

static cl_int (*next_set_usm_argument)(cl_kernel, cl_uint, const void *);

static cl_int set_usm_argument(cl_kernel kernel, cl_uint index, const void *pointer) {
    remember(ARGUMENT, kernel, index, NULL);
    remember(SVM_ARGUMENT, kernel, index, (void *)pointer);
    return next_set_usm_argument(kernel, index, pointer);
}

static void *find_function(cl_platform_id platform, const char *name) {
    void *function = next.clGetExtensionFunctionAddressForPlatform(platform, name);
    if (!function || strcmp(name, "clSetKernelArgMemPointerINTEL")) return function;
    next_set_usm_argument = function;
    return set_usm_argument;
}

static cl_kernel clone_kernel(cl_kernel kernel, cl_int *status) {
    cl_kernel clone = next.clCloneKernel(kernel, status);
    for (size_t i = 0; clone && i < MOST_ARGUMENTS; i++) {
        remember(ARGUMENT, clone, i, recall(ARGUMENT, kernel, i));
        remember(SVM_ARGUMENT, clone, i, recall(SVM_ARGUMENT, kernel, i));
    }
    return clone;
}

/* Kernels that clreplay injects are never struck unless they are named. */
static bool strikes_kernel(struct fault *fault, const char *name) {
    const char *wanted = text(fault, "kernel");
    return (wanted ? !strcmp(wanted, name) : strncmp(name, "clreplay_", strlen("clreplay_"))) && strikes(fault);
}

static bool is_bystander(cl_mem memory, cl_kernel kernel, size_t wanted_size) {
    size_t size = 0;
    cl_uint count = 0;
    next.clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    for (size_t i = 0; i < count; i++)
        if (recall(ARGUMENT, kernel, i) == memory) return false;
    next.clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof size, &size, NULL);
    return size == wanted_size;
}

static void after_launch(cl_command_queue queue, cl_kernel kernel, const char *name, cl_event *event) {
    EACH_FAULT(fault, "corrupt") {
        if (!strikes_kernel(fault, name)) continue;
        const size_t index = (size_t)number(fault, "arg", 0);
        cl_mem memory = recall(ARGUMENT, kernel, index);
        char *svm = recall(SVM_ARGUMENT, kernel, index);
        if (memory || svm) change_memory(fault, queue, memory, svm, 0, event);
    }
    EACH_FAULT(fault, "damage") {
        if (!strikes_kernel(fault, name)) continue;
        cl_mem memory;
        for (size_t i = 0; (memory = nth_handle(MEMORY, i)); i++)
            if (is_bystander(memory, kernel, (size_t)number(fault, "bytes", 0)))
                change_memory(fault, queue, memory, NULL, 0, event);
    }
}

/* Processor time does not grow with the machine's load, as the time on a clock would. */
static void watch(cl_command_queue queue, const char *name, clock_t started) {
    EACH_FAULT(fault, "watchdog") {
        if (!strikes_kernel(fault, name)) continue;
        next.clFinish(queue);
        if ((clock() - started) / (CLOCKS_PER_SEC / 1000) > number(fault, "ms", 1000)) kill_device();
    }
}

static _Atomic bool output_is_locked;

static void *hold_output(void *unused) {
    lock_stream(stdout);
    output_is_locked = true;
    while (true) sleep(3600);
    return unused;
}

/* Leaves a lock of the C library taken for ever, as a kernel may that overwrites the heap. */
static void lock_output(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, hold_output, NULL);
    while (!output_is_locked) usleep(1000);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint wait_count, const cl_event *waits,
                     cl_event *event_ret) {
    char name[256] = "";
    next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    note("launch %s", name);
    cl_int status = check_work_group(dimensions, local);
    if (status == CL_SUCCESS) status = check_capacity();
    EACH_FAULT(fault, "launch-")
        if (status == CL_SUCCESS && strikes_kernel(fault, name)) status = misbehave(fault, CL_OUT_OF_RESOURCES);
    if (status != CL_SUCCESS) return status;
    EACH_FAULT(fault, "late-error") {
        if (!strikes_kernel(fault, name)) continue;
        /* What came before this launch succeeded. */
        if (!nth_handle(OPEN_GATE, 0)) next.clFinish(queue);
        kill_device();
    }

    EACH_FAULT(fault, "lock-output")
        if (strikes_kernel(fault, name)) lock_output();

    long long times = 1;
    EACH_FAULT(fault, "slow")
        if (strikes_kernel(fault, name)) times = number(fault, "times", 3);

    const clock_t started = clock();
    cl_event event;
    status = launch_repeatedly(times, queue, kernel, dimensions, offset, global, local, wait_count, waits, &event);
    if (status != CL_SUCCESS) return status;
    watch(queue, name, started);
    after_launch(queue, kernel, name, &event);
    hand_over(event, event_ret);
    return doom(status, event_ret);
}

static cl_int task(cl_command_queue queue, cl_kernel kernel, cl_uint wait_count, const cl_event *waits,
                   cl_event *event) {
    const size_t one = 1;
    return launch(queue, kernel, 1, NULL, &one, &one, wait_count, waits, event);
}

void hook_launches(cl_icd_dispatch *table) {
    table->clSetKernelArg = set_argument;
    table->clSetKernelArgSVMPointer = set_svm_argument;
    table->clGetExtensionFunctionAddressForPlatform = find_function;
    table->clCloneKernel = clone_kernel;
    table->clEnqueueNDRangeKernel = launch;
    table->clEnqueueTask = task;
}
