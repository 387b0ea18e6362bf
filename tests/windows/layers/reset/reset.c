/* Takes RESET_MS over the launch of RESET_KERNEL, and then fails as RESET_AS says, as drivers do after Windows has
 * reset their GPU: with that status from each wait, with `abort`, or else not at all. */
#include "../../../layers/layer.h"

#include <windows.h>

static bool is_running, is_lost;

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint count, const cl_event *waits, cl_event *event) {
    char name[256] = "";
    next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    is_running |= !strcmp(name, getenv("RESET_KERNEL"));
    return next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count, waits, event);
}

static cl_int after_wait(cl_int status) {
    if (is_running) {
        Sleep((DWORD)atoi(getenv("RESET_MS")));
        is_running = false;
        is_lost = true;
    }
    if (is_lost && !strcmp(getenv("RESET_AS"), "abort")) TerminateProcess(GetCurrentProcess(), 0xC0000409);
    return is_lost && status == CL_SUCCESS ? atoi(getenv("RESET_AS")) : status;
}

static cl_int finish(cl_command_queue queue) { return after_wait(next.clFinish(queue)); }

static cl_int wait_for_events(cl_uint count, const cl_event *events) {
    return after_wait(next.clWaitForEvents(count, events));
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size, void *to,
                          cl_uint count, const cl_event *waits, cl_event *event) {
    const cl_int status = next.clEnqueueReadBuffer(queue, buffer, blocking, offset, size, to, count, waits, event);
    return blocking ? after_wait(status) : status;
}

void install_hooks(cl_icd_dispatch *table) {
    table->clEnqueueNDRangeKernel = launch;
    table->clFinish = finish;
    table->clWaitForEvents = wait_for_events;
    table->clEnqueueReadBuffer = read_buffer;
}
