/* Offers clCreateBufferNV, as NVIDIA's driver does. */
#include "../layer.h"

enum { LOCATION_HOST = 1 << 0, PINNED = 1 << 1 };

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, cl_bitfield nv_flags, size_t size, void *host,
                            cl_int *status) {
    if (nv_flags & ~(cl_bitfield)(LOCATION_HOST | PINNED)) return refuse(CL_INVALID_VALUE, status);
    return next.clCreateBuffer(context, flags, size, host, status);
}

static void *find_function(cl_platform_id platform, const char *name) {
    return strcmp(name, "clCreateBufferNV") ? next.clGetExtensionFunctionAddressForPlatform(platform, name)
                                            : create_buffer;
}

void install_hooks(cl_icd_dispatch *table) { table->clGetExtensionFunctionAddressForPlatform = find_function; }
