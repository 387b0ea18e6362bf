/* Apps that call OpenCL, get no device, and go on without one. */
#include "cases.h"

static void platforms_only(void) { clGetPlatformIDs(1, &platform, NULL); }

static void wants_accelerator(void) {
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    assert(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ACCELERATOR, 1, &device, NULL) == CL_DEVICE_NOT_FOUND);
}

static void wants_gpu_context(void) {
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    cl_int status;
    cl_context empty = clCreateContextFromType(properties, CL_DEVICE_TYPE_GPU, NULL, NULL, &status);
    assert(status == CL_DEVICE_NOT_FOUND);
    if (!empty) return;
    size_t size;
    clGetContextInfo(empty, CL_CONTEXT_DEVICES, 0, NULL, &size);
    clReleaseContext(empty);
}

static void wants_any(void) {
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
}

/* This one does get a device, at a later try. */
static void falls_back(void) {
    wants_accelerator();
    wants_gpu_context();
    start();
    bump_and_show();
}

MAIN(CASE(platforms_only), CASE(wants_accelerator), CASE(wants_gpu_context), CASE(wants_any), CASE(falls_back))
