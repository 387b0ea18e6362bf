/* Memory objects, which may start out dirty. */
#include "fault.h"

static void CL_CALLBACK forget(cl_mem memory, void *data) {
    (void)data;
    remember(MEMORY, memory, 0, NULL);
}

static cl_mem track(cl_mem memory) {
    if (!memory) return NULL;
    remember(MEMORY, memory, 0, memory);
    next.clSetMemObjectDestructorCallback(memory, forget, NULL);
    return memory;
}

static cl_command_queue own_queue(cl_context context) {
    cl_device_id devices[16];
    next.clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, NULL);
    return next.clCreateCommandQueue(context, devices[0], 0, NULL);
}

static void spoil(const struct fault *fault, cl_context context, cl_mem buffer) {
    cl_command_queue queue = own_queue(context);
    cl_event event;
    next.clEnqueueMarkerWithWaitList(queue, 0, NULL, &event);
    change_memory(fault, queue, buffer, NULL, 0, &event);
    hand_over(event, NULL);
    next.clReleaseCommandQueue(queue);
}

static void dirty(const struct fault *fault, cl_context context, cl_mem buffer, size_t size) {
    cl_command_queue queue = own_queue(context);
    const cl_uchar byte = (cl_uchar)number(fault, "byte", 0x5b);
    const uintptr_t addresses[2] = {(uintptr_t)context, (uintptr_t)queue};
    next.clEnqueueFillBuffer(queue, buffer, &byte, 1, 0, size, 0, NULL, NULL);
    if (text(fault, "heap") && size >= sizeof addresses)
        next.clEnqueueFillBuffer(queue, buffer, addresses, sizeof addresses, 0, size - size % sizeof addresses, 0, NULL,
                                 NULL);
    next.clFinish(queue);
    next.clReleaseCommandQueue(queue);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status) {
    note("buffer %zu", size);
    EACH_FAULT(fault, "limit")
        if (size > (size_t)number(fault, "allocation", -1)) return refuse(CL_INVALID_BUFFER_SIZE, status);
    cl_mem buffer = take_memory(next.clCreateBuffer(context, flags, size, host, status), status);
    EACH_FAULT(fault, "dirty")
        if (buffer && !host) dirty(fault, context, buffer, size);
    EACH_FAULT(fault, "bad-creation")
        if (buffer && host && strikes(fault)) spoil(fault, context, buffer);
    return track(buffer);
}

static cl_mem create_buffer_with(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
                                 size_t size, void *host, cl_int *status) {
    return track(next.clCreateBufferWithProperties(context, properties, flags, size, host, status));
}

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type, const void *info,
                                cl_int *status) {
    EACH_FAULT(fault, "limit")
        if (info && ((const cl_buffer_region *)info)->origin % (size_t)number(fault, "align", 1))
            return refuse(CL_MISALIGNED_SUB_BUFFER_OFFSET, status);
    return track(next.clCreateSubBuffer(parent, flags, type, info, status));
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *shape, void *host, cl_int *status) {
    if (lacks_format(format)) return refuse(CL_IMAGE_FORMAT_NOT_SUPPORTED, status);
    return track(take_memory(next.clCreateImage(context, flags, format, shape, host, status), status));
}

static cl_mem create_image_2d(cl_context context, cl_mem_flags flags, const cl_image_format *format, size_t width,
                              size_t height, size_t pitch, void *host, cl_int *status) {
    if (lacks_format(format)) return refuse(CL_IMAGE_FORMAT_NOT_SUPPORTED, status);
    return track(next.clCreateImage2D(context, flags, format, width, height, pitch, host, status));
}

void hook_memory(cl_icd_dispatch *table) {
    table->clCreateBuffer = create_buffer;
    table->clCreateBufferWithProperties = create_buffer_with;
    table->clCreateSubBuffer = create_sub_buffer;
    table->clCreateImage = create_image;
    table->clCreateImage2D = create_image_2d;
}
