/* A device that dies in a launch, and says so only when the host next waits for it, as NVIDIA's does. */
#include "fault.h"

#include <stdatomic.h>

typedef void(CL_CALLBACK *context_callback)(const char *, const void *, size_t, void *);
typedef void(CL_CALLBACK *event_callback)(cl_event, cl_int, void *);

static atomic_bool dead;

void kill_device(void) { dead = true; }

cl_int late_status(const char *command) {
    if (!dead) return CL_SUCCESS;
    char message[128];
    snprintf(message, sizeof message, "CL_OUT_OF_RESOURCES error %s%s on the device.\n",
             command ? "executing " : "waiting for idle", command ? command : "");
    const void *context;
    for (size_t i = 0; (context = nth_handle(NOTIFY, i)); i++)
        ((context_callback)recall(NOTIFY, context, 0))(message, NULL, 0, recall(NOTIFY_DATA, context, 0));
    return CL_OUT_OF_RESOURCES;
}

cl_int doom(cl_int status, const cl_event *event) {
    if (dead && status == CL_SUCCESS && event) remember(DOOMED, *event, 0, *event);
    return status;
}

static cl_context remember_callback(cl_context context, context_callback callback, void *data) {
    cl_device_id devices[16];
    if (context && !next.clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, NULL))
        use_device(devices[0]);
    remember(NOTIFY_DATA, context, 0, data);
    if (context) remember(NOTIFY, context, 0, (void *)callback);
    return context;
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                                 context_callback callback, void *data, cl_int *status) {
    if (dead) return refuse(CL_OUT_OF_RESOURCES, status);
    return remember_callback(next.clCreateContext(properties, count, devices, callback, data, status), callback, data);
}

static cl_context create_context_from_type(const cl_context_properties *properties, cl_device_type type,
                                           context_callback callback, void *data, cl_int *status) {
    if (dead) return refuse(CL_OUT_OF_RESOURCES, status);
    return remember_callback(next.clCreateContextFromType(properties, type, callback, data, status), callback, data);
}

static cl_int finish(cl_command_queue queue) {
    note("finish");
    const cl_int status = next.clFinish(queue);
    return status ? status : late_status(NULL);
}

static cl_int wait_for_events(cl_uint count, const cl_event *events) {
    note("wait");
    const cl_int status = next.clWaitForEvents(count, events);
    for (cl_uint i = 0; status == CL_SUCCESS && i < count; i++)
        if (recall(DOOMED, events[i], 0) && late_status(NULL)) return CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
    return status;
}

static cl_int event_info(cl_event event, cl_event_info name, size_t size, void *value, size_t *size_ret) {
    const cl_int status = next.clGetEventInfo(event, name, size, value, size_ret);
    const bool asks_status = status == CL_SUCCESS && value && name == CL_EVENT_COMMAND_EXECUTION_STATUS;
    if (asks_status && *(cl_int *)value == CL_COMPLETE && recall(DOOMED, event, 0))
        *(cl_int *)value = CL_OUT_OF_RESOURCES;
    return status;
}

struct listener {
    event_callback callback;
    void *data;
};

static void CL_CALLBACK report_failure(cl_event event, cl_int status, void *data) {
    (void)status;
    const struct listener listener = *(struct listener *)data;
    free(data);
    listener.callback(event, CL_OUT_OF_RESOURCES, listener.data);
}

static cl_int set_event_callback(cl_event event, cl_int when, event_callback callback, void *data) {
    if (!callback || when != CL_COMPLETE || !recall(DOOMED, event, 0))
        return next.clSetEventCallback(event, when, callback, data);
    struct listener *listener = malloc(sizeof *listener);
    if (!listener) return CL_OUT_OF_HOST_MEMORY;
    *listener = (struct listener){callback, data};
    return next.clSetEventCallback(event, when, report_failure, listener);
}

static cl_int marker(cl_command_queue queue, cl_uint count, const cl_event *waits, cl_event *event) {
    return doom(next.clEnqueueMarkerWithWaitList(queue, count, waits, event), event);
}

void hook_late_errors(cl_icd_dispatch *table) {
    table->clCreateContext = create_context;
    table->clCreateContextFromType = create_context_from_type;
    table->clFinish = finish;
    table->clWaitForEvents = wait_for_events;
    table->clGetEventInfo = event_info;
    table->clSetEventCallback = set_event_callback;
    table->clEnqueueMarkerWithWaitList = marker;
}
