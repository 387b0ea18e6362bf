/* A driver that cannot do one function. REFUSE names it, and REFUSE_BY is `error`, `crash` or `hang`. With
 * REFUSE_AFTER_LAUNCH it works until a kernel has been launched. Like NVIDIA's driver, it never copies between a buffer
 * and several layers of a 1D array. */
#include "../layer.h"

#include <unistd.h>

#define WAITS cl_uint count, const cl_event *waits, cl_event *event

static bool has_launched;

static bool is(const char *variable, const char *value) { return getenv(variable) && !strcmp(getenv(variable), value); }

static bool refuses(const char *function) {
    if (!is("REFUSE", function) || (getenv("REFUSE_AFTER_LAUNCH") && !has_launched)) return false;
    while (is("REFUSE_BY", "hang")) sleep(1);
    if (is("REFUSE_BY", "crash")) crash();
    return true;
}

static bool has_layers(cl_mem image, const size_t *region) {
    cl_mem_object_type type = 0;
    next.clGetMemObjectInfo(image, CL_MEM_TYPE, sizeof type, &type, NULL);
    return type == CL_MEM_OBJECT_IMAGE1D_ARRAY && region[1] > 1;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, WAITS) {
    has_launched = true;
    return next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count, waits, event);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                          void *host, WAITS) {
    if (refuses("clEnqueueReadBuffer")) return CL_OUT_OF_RESOURCES;
    return next.clEnqueueReadBuffer(queue, buffer, blocking, offset, size, host, count, waits, event);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                           const void *host, WAITS) {
    if (refuses("clEnqueueWriteBuffer")) return CL_OUT_OF_RESOURCES;
    return next.clEnqueueWriteBuffer(queue, buffer, blocking, offset, size, host, count, waits, event);
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset,
                          size_t size, WAITS) {
    if (refuses("clEnqueueCopyBuffer")) return CL_INVALID_VALUE;
    return next.clEnqueueCopyBuffer(queue, from, to, from_offset, to_offset, size, count, waits, event);
}

static cl_int to_image(cl_command_queue queue, cl_mem buffer, cl_mem image, size_t offset, const size_t *origin,
                       const size_t *region, WAITS) {
    if (has_layers(image, region)) return CL_INVALID_VALUE;
    return next.clEnqueueCopyBufferToImage(queue, buffer, image, offset, origin, region, count, waits, event);
}

static cl_int to_buffer(cl_command_queue queue, cl_mem image, cl_mem buffer, const size_t *origin, const size_t *region,
                        size_t offset, WAITS) {
    if (has_layers(image, region)) return CL_INVALID_VALUE;
    return next.clEnqueueCopyImageToBuffer(queue, image, buffer, origin, region, offset, count, waits, event);
}

static cl_int set_exec_info(cl_kernel kernel, cl_kernel_exec_info name, size_t size, const void *value) {
    return refuses("clSetKernelExecInfo") ? CL_OUT_OF_RESOURCES : next.clSetKernelExecInfo(kernel, name, size, value);
}

static cl_int copy_svm(cl_command_queue queue, cl_bool blocking, void *to, const void *from, size_t size, WAITS) {
    if (refuses("clEnqueueSVMMemcpy")) return CL_OUT_OF_RESOURCES;
    return next.clEnqueueSVMMemcpy(queue, blocking, to, from, size, count, waits, event);
}

void install_hooks(cl_icd_dispatch *table) {
    table->clEnqueueSVMMemcpy = copy_svm;
    table->clSetKernelExecInfo = set_exec_info;
    table->clEnqueueNDRangeKernel = launch;
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueCopyBuffer = copy_buffer;
    table->clEnqueueCopyBufferToImage = to_image;
    table->clEnqueueCopyImageToBuffer = to_buffer;
}
