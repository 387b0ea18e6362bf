/* Gives shared USM two copies, as Intel's driver does on a discrete GPU. A command takes an allocation to the device
 * and protects the host's copy. A touch from the host copies it back at once, without waiting for any queue.
 *
 * Each move to the host prints a line on stderr. */
#include "../layer.h"

#include <CL/cl_ext.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_ALLOCATIONS = 256 };

static struct allocation {
    char *host, *device;
    size_t size;
    bool is_on_device;
} allocations[MOST_ALLOCATIONS];
static int count;

/* A spin lock, since the signal handler takes it too. */
static atomic_flag moving = ATOMIC_FLAG_INIT;
static void lock(void) {
    while (atomic_flag_test_and_set(&moving)) usleep(10);
}
static void unlock(void) { atomic_flag_clear(&moving); }

static cl_platform_id usm_platform;
#define NEXT(name) ((name##_fn)next.clGetExtensionFunctionAddressForPlatform(usm_platform, #name))

static struct allocation *holding(const void *pointer) {
    for (int i = 0; i < count; i++)
        if ((uintptr_t)pointer - (uintptr_t)allocations[i].host < allocations[i].size) return &allocations[i];
    return NULL;
}

static void move_to_device(struct allocation *it) {
    lock();
    if (!it->is_on_device) {
        mprotect(it->host, it->size, PROT_READ);
        memcpy(it->device, it->host, it->size);
        mprotect(it->host, it->size, PROT_NONE);
        it->is_on_device = true;
    }
    unlock();
}

static void on_touch(int number, siginfo_t *fault, void *unused) {
    static const char line[] = "usm: moved to the host\n";
    struct allocation *it = holding(fault->si_addr);
    (void)unused;
    if (!it) return (void)signal(number, SIG_DFL);
    lock();
    if (it->is_on_device) {
        mprotect(it->host, it->size, PROT_READ | PROT_WRITE);
        memcpy(it->host, it->device, it->size);
        it->is_on_device = false;
        if (write(STDERR_FILENO, line, sizeof line - 1) < 0) abort();
    }
    unlock();
}

static void *device_side(const void *pointer) {
    const struct allocation *it = holding(pointer);
    return it ? it->device + ((const char *)pointer - it->host) : (void *)pointer;
}

/* The pointer that a command uses for the app's. */
static void *taken(const void *pointer) {
    struct allocation *it = holding(pointer);
    if (it) move_to_device(it);
    return device_side(pointer);
}

static void *allocate(cl_context context, cl_device_id device, const cl_mem_properties_intel *properties, size_t size,
                      cl_uint alignment, cl_int *status) {
    const struct sigaction action = {.sa_sigaction = on_touch, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    if (count == MOST_ALLOCATIONS) return refuse(CL_OUT_OF_RESOURCES, status);
    char *on_device = NEXT(clSharedMemAllocINTEL)(context, device, properties, size, alignment, status);
    if (!on_device) return NULL;
    char *host = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    allocations[count++] = (struct allocation){host, on_device, size, false};
    return host;
}

static cl_int free_now(cl_context context, void *pointer) {
    return NEXT(clMemFreeINTEL)(context, device_side(pointer));
}

static cl_int set_pointer(cl_kernel kernel, cl_uint index, const void *pointer) {
    return NEXT(clSetKernelArgMemPointerINTEL)(kernel, index, device_side(pointer));
}

static cl_int copy(cl_command_queue queue, cl_bool blocking, void *to, const void *from, size_t size,
                   cl_uint wait_count, const cl_event *waits, cl_event *event) {
    return NEXT(clEnqueueMemcpyINTEL)(queue, blocking, taken(to), taken(from), size, wait_count, waits, event);
}

static cl_int fill(cl_command_queue queue, void *to, const void *pattern, size_t pattern_size, size_t size,
                   cl_uint wait_count, const cl_event *waits, cl_event *event) {
    char own_pattern[128];
    if (pattern_size > sizeof own_pattern) return CL_INVALID_VALUE;
    memcpy(own_pattern, pattern, pattern_size);
    return NEXT(clEnqueueMemFillINTEL)(queue, taken(to), own_pattern, pattern_size, size, wait_count, waits, event);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size, void *to,
                          cl_uint wait_count, const cl_event *waits, cl_event *event) {
    return next.clEnqueueReadBuffer(queue, buffer, blocking, offset, size, taken(to), wait_count, waits, event);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                           const void *from, cl_uint wait_count, const cl_event *waits, cl_event *event) {
    return next.clEnqueueWriteBuffer(queue, buffer, blocking, offset, size, taken(from), wait_count, waits, event);
}

/* Every launch takes every allocation, as one does that may use them indirectly. */
static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint wait_count, const cl_event *waits,
                     cl_event *event) {
    for (int i = 0; i < count; i++) move_to_device(&allocations[i]);
    return next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, wait_count, waits, event);
}

static void *find_function(cl_platform_id platform, const char *name) {
    const struct {
        const char *name;
        void *function;
    } replaced[] = {{"clSharedMemAllocINTEL", allocate},
                    {"clMemFreeINTEL", free_now},
                    {"clSetKernelArgMemPointerINTEL", set_pointer},
                    {"clEnqueueMemcpyINTEL", copy},
                    {"clEnqueueMemFillINTEL", fill}};
    usm_platform = platform;
    for (size_t i = 0; i < sizeof replaced / sizeof *replaced; i++)
        if (!strcmp(name, replaced[i].name)) return replaced[i].function;
    return next.clGetExtensionFunctionAddressForPlatform(platform, name);
}

void install_hooks(cl_icd_dispatch *table) {
    table->clGetExtensionFunctionAddressForPlatform = find_function;
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueNDRangeKernel = launch;
}
