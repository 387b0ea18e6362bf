/* A library that exports clImportMemoryARM, for the app's own memory only. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

cl_mem clImportMemoryARM(cl_context context, cl_mem_flags flags, const intptr_t *properties, void *memory, size_t size,
                         cl_int *status) {
    (void)properties;
    return clCreateBuffer(context, flags | CL_MEM_USE_HOST_PTR, size, memory, status);
}
