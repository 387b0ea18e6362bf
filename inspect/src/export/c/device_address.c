/* Buffers that kernels reach by their addresses. Without cl_ext_buffer_device_address, each is made over shared
 * virtual memory, whose pointer is then its address. */
#include "support.h"

#include <stdint.h>
#include <stdlib.h>

/* Older headers lack these. */
enum { ADDRESS_PROPERTY = 0x5000, ADDRESS_QUERY = 0x5001, ADDRESS_LIST = 0x5002 };
typedef cl_int(CL_API_CALL *set_pointer_function)(cl_kernel, cl_uint, cl_ulong);

static bool has_addresses(void) { return has_extension("cl_ext_buffer_device_address"); }

/* The buffers that lie over SVM which this file allocated. */
static struct own_svm {
    struct own_svm *next;
    cl_mem buffer;
} *own_svm;

static cl_mem create_over_svm(cl_context context, cl_mem_flags flags, size_t size, const void *contents) {
    cl_device_svm_capabilities offered = 0;
    clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof offered, &offered, NULL);
    void *svm = offered ? clSVMAlloc(context, CL_MEM_READ_WRITE, size, 0) : NULL;
    struct own_svm *it = malloc(sizeof *it);
    if (!svm || !it) stop(CANNOT_TELL, "the device lacks cl_ext_buffer_device_address, which the next call needs");
    if (contents) {
        const char *doing = "filling a new buffer";
        cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
        require(status, doing);
        require(clEnqueueSVMMemcpy(queue, CL_TRUE, svm, contents, size, 0, NULL, NULL), doing);
        clReleaseCommandQueue(queue);
    }
    flags &= ~(cl_mem_flags)(CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR);
    cl_mem buffer = clCreateBuffer(context, flags | CL_MEM_USE_HOST_PTR, size, svm, &status);
    if (it) *it = (struct own_svm){own_svm, buffer};
    own_svm = it;
    return buffer;
}

cl_mem create_addressed_buffer(cl_context context, cl_mem_flags flags, size_t size, void *contents, bool uses_svm,
                               cl_ulong recorded_address) {
    const cl_ulong properties[] = {ADDRESS_PROPERTY, CL_TRUE, 0};
    cl_mem buffer = has_addresses() ? clCreateBufferWithProperties(context, properties, flags, size, contents, &status)
                    : uses_svm      ? clCreateBuffer(context, flags, size, contents, &status)
                                    : create_over_svm(context, flags, size, contents);
    if (buffer && !uses_svm) note_allocation(context, device_address(buffer), size, recorded_address, false);
    return buffer;
}

void *device_address(cl_mem buffer) {
    void *address = NULL;
    const cl_mem_info name = has_addresses() ? ADDRESS_QUERY : CL_MEM_HOST_PTR;
    require(clGetMemObjectInfo(buffer, name, sizeof address, &address, NULL), "asking for a buffer's address");
    return address;
}

void release_addressed_buffer(cl_mem buffer) {
    struct own_svm **link = &own_svm;
    while (*link && (*link)->buffer != buffer) link = &(*link)->next;
    struct own_svm *it = *link;
    void *svm = it ? device_address(buffer) : NULL;
    clReleaseMemObject(buffer);
    if (!it) return;
    free_allocation(svm);
    *link = it->next;
    free(it);
}

cl_int set_device_pointer(cl_kernel kernel, cl_uint index, void *address) {
    if (!has_addresses()) return clSetKernelArgSVMPointer(kernel, index, address);
    return ((set_pointer_function)extension("clSetKernelArgDevicePointerEXT"))(kernel, index, (uintptr_t)address);
}

cl_int set_indirect_pointers(cl_kernel kernel, size_t addresses, size_t svm_pointers, void **both) {
    if (has_addresses() && addresses) {
        const cl_int result = clSetKernelExecInfo(kernel, ADDRESS_LIST, addresses * sizeof *both, both);
        if (result != CL_SUCCESS) return result;
        both += addresses;
        addresses = 0;
    }
    const size_t size = (addresses + svm_pointers) * sizeof *both;
    return size ? clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, size, both) : CL_SUCCESS;
}
