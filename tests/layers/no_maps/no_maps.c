/* For an app that maps nothing: ends the process with status 98 if a buffer is mapped when it launches a kernel or
 * releases a buffer. It reports the first map, so that a test can tell that there was one. */
#include "../layer.h"

static _Atomic int maps, unmaps;

static void check(void) {
    if (maps != unmaps) _Exit(98);
}

static void *map(cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags flags, size_t offset, size_t size,
                 cl_uint waits, const cl_event *wait_list, cl_event *event, cl_int *status) {
    if (maps++ == 0) fputs("no_maps: first map\n", stderr);
    return next.clEnqueueMapBuffer(queue, buffer, blocks, flags, offset, size, waits, wait_list, event, status);
}

static cl_int unmap(cl_command_queue queue, cl_mem buffer, void *mapped, cl_uint waits, const cl_event *wait_list,
                    cl_event *event) {
    unmaps++;
    return next.clEnqueueUnmapMemObject(queue, buffer, mapped, waits, wait_list, event);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint waits, const cl_event *wait_list,
                     cl_event *event) {
    check();
    return next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits, wait_list, event);
}

static cl_int release(cl_mem buffer) {
    check();
    return next.clReleaseMemObject(buffer);
}

void install_hooks(cl_icd_dispatch *table) {
    table->clEnqueueMapBuffer = map;
    table->clEnqueueUnmapMemObject = unmap;
    table->clEnqueueNDRangeKernel = launch;
    table->clReleaseMemObject = release;
}
