/* Pointers that reach a kernel inside a by-value argument, as those of a SYCL lambda do. */
#include "cases.h"

#include <CL/cl_ext.h>

struct captured {
    cl_int scale;
    cl_int *first, *middle, *end;
};

/* The pointers are declared as integers, which every version of OpenCL C allows in an argument. */
static const char source[] = "typedef struct { int scale; ulong first, middle, end; } captured;\n"
                             "kernel void gather(global int *out, captured it, ulong alone) {\n"
                             "    int i = get_global_id(0);\n"
                             "    out[i] = it.scale * ((global int *)it.first)[i] + ((global int *)it.middle)[i]\n"
                             "           + ((global int *)it.end)[-1 - i] + *(global int *)alone + 1;\n"
                             "}\n";

/* `a` and `b` hold `ramp`. The pointers lie at the start of one, inside both, and just past one. */
static void gather(cl_kernel kernel, cl_int *a, cl_int *b) {
    const struct captured captured = {3, a, b + N / 2, b + N};
    const cl_int *alone = a + 5;
    SET_ARG(kernel, 0, output);
    SET_ARG(kernel, 1, captured);
    SET_ARG(kernel, 2, alone);
    launch(kernel, N / 2, 16);
    show_buffer("output", output, BYTES / 2);
}

static cl_kernel make_gather(void) {
    open_device();
    make_buffers();
    return make_kernel(build_program(source, ""), "gather");
}

static void svm(void) {
    cl_kernel kernel = make_gather();
    cl_int *both[2];
    for (int i = 0; i < 2; i++) {
        both[i] = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
        CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, both[i], ramp, BYTES, NO_EVENTS));
    }
    CHECK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof both, both));
    gather(kernel, both[0], both[1]);
}

#define EXTENSION(name) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))

static void usm(void) {
    cl_kernel kernel = make_gather();
    cl_int *both[2];
    for (int i = 0; i < 2; i++) {
        both[i] = MAKE(EXTENSION(clDeviceMemAllocINTEL), context, device, NULL, BYTES, 0);
        CHECK(EXTENSION(clEnqueueMemcpyINTEL)(queue, CL_TRUE, both[i], ramp, BYTES, NO_EVENTS));
    }
    const cl_bool yes = CL_TRUE;
    CHECK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL, sizeof yes, &yes));
    gather(kernel, both[0], both[1]);
}

MAIN(CASE(svm), CASE(usm))
