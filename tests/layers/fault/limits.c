/* Another device than the driver really has. */
#include "fault.h"

static size_t limit(const char *key, size_t absent) {
    EACH_FAULT(fault, "limit")
        if (text(fault, key)) return (size_t)number(fault, key, 0);
    return absent;
}

cl_int check_work_group(cl_uint dimensions, const size_t *local) {
    size_t items = 1;
    for (cl_uint i = 0; local && i < dimensions && i < 3; i++) items *= local[i];
    return items > limit("work-group", SIZE_MAX) ? CL_INVALID_WORK_GROUP_SIZE : CL_SUCCESS;
}

bool lacks_format(const cl_image_format *format) {
    if (!format || !(limit("order", 0) || limit("type", 0))) return false;
    return format->image_channel_order == limit("order", format->image_channel_order) &&
           format->image_channel_data_type == limit("type", format->image_channel_data_type);
}

static void lower(size_t *value, const char *key) {
    if (limit(key, SIZE_MAX) < *value) *value = limit(key, SIZE_MAX);
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret) {
    const cl_int status = next.clGetDeviceInfo(device, name, size, value, size_ret);
    if (status != CL_SUCCESS || !value) return status;
    use_device(device);
    if (name == CL_DEVICE_TYPE && next_fault("gpu", NULL)) *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    if (name == CL_DEVICE_HOST_UNIFIED_MEMORY && next_fault("gpu", NULL)) *(cl_bool *)value = CL_FALSE;
    if (name == CL_DEVICE_MAX_WORK_GROUP_SIZE) lower(value, "work-group");
    if (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE) lower(value, "allocation");
    EACH_FAULT(fault, "capacity")
        if (name == CL_DEVICE_GLOBAL_MEM_SIZE) *(cl_ulong *)value = (cl_ulong)number(fault, "bytes", 0);
    for (size_t i = 0; name == CL_DEVICE_MAX_WORK_ITEM_SIZES && i < 3; i++) lower((size_t *)value + i, "work-group");
    if (name == CL_DEVICE_MEM_BASE_ADDR_ALIGN && limit("align", 0)) *(cl_uint *)value = 8 * (cl_uint)limit("align", 0);
    return status;
}

static cl_int work_group_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name, size_t size,
                              void *value, size_t *size_ret) {
    const cl_int status = next.clGetKernelWorkGroupInfo(kernel, device, name, size, value, size_ret);
    if (status == CL_SUCCESS && value && name == CL_KERNEL_WORK_GROUP_SIZE) lower(value, "work-group");
    return status;
}

static cl_int image_formats(cl_context context, cl_mem_flags flags, cl_mem_object_type type, cl_uint room,
                            cl_image_format *formats, cl_uint *count_ret) {
    if (!next_fault("limit", NULL))
        return next.clGetSupportedImageFormats(context, flags, type, room, formats, count_ret);
    enum { MOST_FORMATS = 512 };
    cl_image_format all[MOST_FORMATS];
    cl_uint count = 0, kept = 0;
    const cl_int status = next.clGetSupportedImageFormats(context, flags, type, MOST_FORMATS, all, &count);
    if (status != CL_SUCCESS) return status;
    for (cl_uint i = 0; i < count && i < MOST_FORMATS; i++) {
        if (lacks_format(&all[i])) continue;
        if (formats && kept < room) formats[kept] = all[i];
        kept++;
    }
    if (count_ret) *count_ret = kept;
    return status;
}

void hook_limits(cl_icd_dispatch *table) {
    table->clGetDeviceInfo = device_info;
    table->clGetKernelWorkGroupInfo = work_group_info;
    table->clGetSupportedImageFormats = image_formats;
}
