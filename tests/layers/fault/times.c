/* Launches that take too long, and timestamps that are wrong. */
#include "fault.h"

cl_int launch_repeatedly(long long times, cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                         const size_t *offset, const size_t *global, const size_t *local, cl_uint wait_count,
                         const cl_event *waits, cl_event *event) {
    cl_int status =
        next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, wait_count, waits, event);
    if (status != CL_SUCCESS || times <= 1) return status;
    /* The first and the last event are never released, so that no other event gets their handles. */
    cl_event first = *event;
    for (long long run = 1; run < times && status == CL_SUCCESS; run++) {
        cl_event previous = *event;
        status = next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, 1, &previous, event);
        if (previous != first) next.clReleaseEvent(previous);
    }
    if (status == CL_SUCCESS) next.clRetainEvent(*event);
    if (status == CL_SUCCESS) remember(FIRST_RUN, *event, 0, first);
    return status;
}

static cl_int profiling_info(cl_event event, cl_profiling_info name, size_t size, void *value, size_t *size_ret) {
    EACH_FAULT(fault, "no-timestamps")
        if (strikes(fault)) return CL_PROFILING_INFO_NOT_AVAILABLE;
    cl_event first = name <= CL_PROFILING_COMMAND_START ? recall(FIRST_RUN, event, 0) : NULL;
    return next.clGetEventProfilingInfo(first ? first : event, name, size, value, size_ret);
}

void hook_times(cl_icd_dispatch *table) { table->clGetEventProfilingInfo = profiling_info; }
