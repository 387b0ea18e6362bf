/* Offers cl_ext_buffer_device_address on a CPU driver that has SVM. Each such buffer lies over an allocation. */
#include "../layer.h"

enum { ADDRESS_PROPERTY = 0x5000, ADDRESS_QUERY = 0x5001, ADDRESS_LIST = 0x5002 };

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret) {
    char names[8192] = "cl_ext_buffer_device_address ";
    if (name != CL_DEVICE_EXTENSIONS) return next.clGetDeviceInfo(device, name, size, value, size_ret);
    next.clGetDeviceInfo(device, name, sizeof names - strlen(names), names + strlen(names), NULL);
    return answer(names, strlen(names) + 1, size, value, size_ret);
}

static cl_mem create_buffer(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags, size_t size,
                            void *host, cl_int *status) {
    if (!properties || properties[0] != ADDRESS_PROPERTY)
        return next.clCreateBufferWithProperties(context, properties, flags, size, host, status);
    if (!properties[1] || flags & CL_MEM_USE_HOST_PTR) return next.clCreateBuffer(context, flags, size, host, status);
    void *storage = next.clSVMAlloc(context, CL_MEM_READ_WRITE, size, 0);
    if (!storage) return refuse(CL_INVALID_BUFFER_SIZE, status);
    if (host) memcpy(storage, host, size);
    flags &= ~(cl_mem_flags)(CL_MEM_COPY_HOST_PTR | CL_MEM_ALLOC_HOST_PTR);
    return next.clCreateBuffer(context, flags | CL_MEM_USE_HOST_PTR, size, storage, status);
}

static cl_int buffer_info(cl_mem buffer, cl_mem_info name, size_t size, void *value, size_t *size_ret) {
    return next.clGetMemObjectInfo(buffer, name == ADDRESS_QUERY ? CL_MEM_HOST_PTR : name, size, value, size_ret);
}

static cl_int set_exec_info(cl_kernel kernel, cl_kernel_exec_info name, size_t size, const void *value) {
    if (name != ADDRESS_LIST) return next.clSetKernelExecInfo(kernel, name, size, value);
    return value && size % sizeof(cl_ulong) == 0 ? CL_SUCCESS : CL_INVALID_VALUE;
}

static void *find_function(cl_platform_id platform, const char *name) {
    if (!strcmp(name, "clSetKernelArgDevicePointerEXT")) return next.clSetKernelArgSVMPointer;
    return next.clGetExtensionFunctionAddressForPlatform(platform, name);
}

void install_hooks(cl_icd_dispatch *table) {
    table->clGetDeviceInfo = device_info;
    table->clCreateBufferWithProperties = create_buffer;
    table->clGetMemObjectInfo = buffer_info;
    table->clSetKernelExecInfo = set_exec_info;
    table->clGetExtensionFunctionAddressForPlatform = find_function;
}
