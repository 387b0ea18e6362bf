/* The set-up that every sample needs, kept here so that each sample shows only its own story. */
#ifndef SAMPLE_H
#define SAMPLE_H

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

/* Ends the program if an OpenCL call failed. */
#define CHECK(status) check(status, __FILE__, __LINE__)
static inline void check(cl_int status, const char *file, int line) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "%s:%d: OpenCL error %d\n", file, line, status);
    exit(1);
}

static inline void CL_CALLBACK print_message(const char *message, const void *detail, size_t size, void *data) {
    (void)detail, (void)size, (void)data;
    fprintf(stderr, "the driver says: %s\n", message);
}

/* Finds the first device of the first platform that has one. */
static inline void find_device(void) {
    cl_platform_id platforms[16];
    cl_uint count = 0;
    clGetPlatformIDs(16, platforms, &count);
    for (cl_uint i = 0; i < count && i < 16; i++) {
        platform = platforms[i];
        if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS) return;
    }
    fprintf(stderr, "no OpenCL device found\n");
    exit(1);
}

static inline cl_command_queue make_queue(cl_command_queue_properties properties) {
    cl_int status;
    cl_command_queue made = clCreateCommandQueue(context, device, properties, &status);
    CHECK(status);
    return made;
}

/* Sets `platform`, `device`, `context` and `queue`. */
static inline void open_device(void) {
    cl_int status;
    find_device();
    context = clCreateContext(NULL, 1, &device, print_message, NULL, &status);
    CHECK(status);
    queue = make_queue(0);
}

static inline cl_program build_program(const char *source, const char *options) {
    cl_int status;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    CHECK(status);
    status = clBuildProgram(program, 1, &device, options, NULL, NULL);
    if (status != CL_SUCCESS) {
        static char log[1 << 16];
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log - 1, log, NULL);
        fprintf(stderr, "%s\n", log);
    }
    CHECK(status);
    return program;
}

static inline cl_kernel make_kernel(cl_program program, const char *name) {
    cl_int status;
    cl_kernel kernel = clCreateKernel(program, name, &status);
    CHECK(status);
    return kernel;
}

/* A buffer that holds a copy of `contents`, or nothing in particular if that is NULL. */
static inline cl_mem make_buffer(size_t size, void *contents) {
    cl_int status;
    cl_mem buffer =
        clCreateBuffer(context, contents ? CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE, size, contents, &status);
    CHECK(status);
    return buffer;
}

#define SET_ARG(kernel, index, variable) CHECK(clSetKernelArg(kernel, index, sizeof(variable), &(variable)))

/* Launches `items` work-items in groups of `group`. With 0, the driver chooses. */
static inline void launch(cl_kernel kernel, size_t items, size_t group) {
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, group ? &group : NULL, 0, NULL, NULL));
}

static inline void read_buffer(cl_mem buffer, size_t size, void *contents) {
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, contents, 0, NULL, NULL));
}

#endif
