/* opened LIBRARY: finds OpenCL with dlopen and dlsym, as OpenCV and hashcat do, and makes three calls. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>

#define FOUND(name) ((__typeof__(name) *)dlsym(loader, #name))

int main(int argc, char **argv) {
    void *loader = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    cl_platform_id platform;
    cl_device_id device;
    if (!loader || FOUND(clGetPlatformIDs)(1, &platform, NULL)) return 1;
    if (FOUND(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 1;
    return !FOUND(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
}
