/* A driver that crashes as soon as it is asked anything. It imports from OpenCL.dll, so that it needs another DLL. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include "../../platform/system.h"

__declspec(dllexport) cl_int unused(void) { return clFlush(NULL); }

__declspec(dllexport) void *clGetExtensionFunctionAddress(const char *name) {
    (void)name;
    crash();
    return NULL;
}
