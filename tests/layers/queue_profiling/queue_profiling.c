/* Changes how the driver treats profiling, as QUEUE_PROFILING says.
 *
 *   refused   No queue can be made with CL_QUEUE_PROFILING_ENABLE.
 *   settable  clSetCommandQueueProperty turns it on and off, as in OpenCL 1.0, and clGetEventProfilingInfo checks its
 *             other arguments first. */
#include "../layer.h"

enum { MOST_QUEUES = 64 };

static struct {
    cl_command_queue queue;
    cl_command_queue_properties flag;
} queues[MOST_QUEUES];
static int count;

static cl_command_queue create_refusing(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                                        cl_int *status) {
    if (properties & CL_QUEUE_PROFILING_ENABLE) return refuse(CL_INVALID_QUEUE_PROPERTIES, status);
    return next.clCreateCommandQueue(context, device, properties, status);
}

static cl_command_queue create_listed_refusing(cl_context context, cl_device_id device, const cl_queue_properties *list,
                                               cl_int *status) {
    for (int i = 0; list && list[i]; i += 2)
        if (list[i] == CL_QUEUE_PROPERTIES && list[i + 1] & CL_QUEUE_PROFILING_ENABLE)
            return refuse(CL_INVALID_QUEUE_PROPERTIES, status);
    return next.clCreateCommandQueueWithProperties(context, device, list, status);
}

static cl_command_queue_properties *flag_of(cl_command_queue queue) {
    for (int i = count - 1; i >= 0; i--)
        if (queues[i].queue == queue) return &queues[i].flag;
    abort();
}

static cl_command_queue create_settable(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                                        cl_int *status) {
    if (count == MOST_QUEUES) abort();
    queues[count].flag = properties & CL_QUEUE_PROFILING_ENABLE;
    return queues[count++].queue =
               next.clCreateCommandQueue(context, device, properties | CL_QUEUE_PROFILING_ENABLE, status);
}

static cl_int queue_info(cl_command_queue queue, cl_command_queue_info name, size_t size, void *value,
                         size_t *size_ret) {
    if (name != CL_QUEUE_PROPERTIES) return next.clGetCommandQueueInfo(queue, name, size, value, size_ret);
    return answer(flag_of(queue), sizeof(cl_command_queue_properties), size, value, size_ret);
}

static cl_int set_property(cl_command_queue queue, cl_command_queue_properties properties, cl_bool enable,
                           cl_command_queue_properties *old) {
    cl_command_queue_properties *flag = flag_of(queue);
    if (old) *old = *flag;
    *flag = enable ? *flag | properties : *flag & ~properties;
    return CL_SUCCESS;
}

static cl_int profiling_info(cl_event event, cl_profiling_info name, size_t size, void *value, size_t *size_ret) {
    cl_command_queue queue = NULL;
    if (name < CL_PROFILING_COMMAND_QUEUED || name > CL_PROFILING_COMMAND_END) return CL_INVALID_VALUE;
    if (size_ret) *size_ret = sizeof(cl_ulong);
    if (value && size < sizeof(cl_ulong)) return CL_INVALID_VALUE;
    next.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof queue, &queue, NULL);
    if (!queue || !*flag_of(queue)) return CL_PROFILING_INFO_NOT_AVAILABLE;
    return next.clGetEventProfilingInfo(event, name, size, value, size_ret);
}

void install_hooks(cl_icd_dispatch *table) {
    if (!strcmp(getenv("QUEUE_PROFILING"), "refused")) {
        table->clCreateCommandQueue = create_refusing;
        table->clCreateCommandQueueWithProperties = create_listed_refusing;
    } else {
        table->clCreateCommandQueue = create_settable;
        table->clGetCommandQueueInfo = queue_info;
        table->clSetCommandQueueProperty = set_property;
        table->clGetEventProfilingInfo = profiling_info;
    }
}
