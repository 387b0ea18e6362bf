/* A driver of an unknown name that prints for the second launch, through many of libc's functions. It does so once the
 * host waits for an event or a queue or, with PRINT_LATE set, only for a queue.
 *
 * With PRINT_VERSION set, it keeps the real platform's name and has that driver version. With PRINT_KERNEL set, that
 * library prints instead. It is loaded for each launch or, with LOAD_EARLY set, once at the start. */
#include "../layer.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <sys/uio.h>
#include <unistd.h>

static int launches;
static bool is_due;
static int (*early_kernel)(void);

static void *load_kernel(int (**entry)(void)) {
    void *library = dlopen(getenv("PRINT_KERNEL"), RTLD_NOW);
    if (!library) abort();
    *(void **)entry = dlsym(library, "_pocl_kernel_say_workgroup");
    return library;
}

static void run_kernel(void) {
    int (*entry)(void) = early_kernel;
    void *library = entry ? NULL : load_kernel(&entry);
    if (!entry()) abort();
    if (library && (dlclose(library) || dlopen(getenv("PRINT_KERNEL"), RTLD_NOW | RTLD_NOLOAD))) abort();
}

static void print_list(FILE *stream, const char *format, ...) {
    va_list list;
    va_start(list, format);
    vfprintf(stream, format, list);
    va_end(list);
}

static void print(void) {
    if (!is_due) return;
    is_due = false;
    printf("printf %d %.1f %s %d %d %d %d\n", launches, 0.5, "a", 3, 4, 5, 6);
    fprintf(stdout, "fprintf %d %d %d %d %g %g %g %g %g %g %g %g %d %g %s\n", 1, 2, 3, 4, 1., 2., 3., 4., 5., 6., 7.,
            8., 5, 9., "b");
    print_list(stdout, "vfprintf %d %g %s\n", 7, 1.5, "c");
    puts("puts");
    fwrite("fwrite", 2, 3, stdout);
    fputc('\n', stdout);
    fflush(stdout);
    if (write(1, "write\n", 6) < 0 || writev(1, (struct iovec[]){{"wri", 3}, {"tev\n", 4}}, 2) < 0) abort();
    print_list(stderr, "not %s\n", "output");
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint count, const cl_event *waits, cl_event *event) {
    if (getenv("PRINT_KERNEL")) run_kernel();
    else is_due |= ++launches == 2;
    return next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count, waits, event);
}

static cl_int wait_for_events(cl_uint count, const cl_event *events) {
    if (!getenv("PRINT_LATE")) print();
    return next.clWaitForEvents(count, events);
}

static cl_int finish(cl_command_queue queue) {
    print();
    return next.clFinish(queue);
}

static cl_int platform_info(cl_platform_id platform, cl_platform_info name, size_t size, void *value,
                            size_t *size_ret) {
    if (name == CL_PLATFORM_NAME && !getenv("PRINT_VERSION"))
        return answer("Printer", sizeof "Printer", size, value, size_ret);
    return next.clGetPlatformInfo(platform, name, size, value, size_ret);
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret) {
    const char *version = getenv("PRINT_VERSION");
    if (name == CL_DRIVER_VERSION && version) return answer(version, strlen(version) + 1, size, value, size_ret);
    return next.clGetDeviceInfo(device, name, size, value, size_ret);
}

void install_hooks(cl_icd_dispatch *table) {
    if (getenv("LOAD_EARLY")) load_kernel(&early_kernel);
    table->clGetDeviceInfo = device_info;
    table->clEnqueueNDRangeKernel = launch;
    table->clWaitForEvents = wait_for_events;
    table->clFinish = finish;
    table->clGetPlatformInfo = platform_info;
}
