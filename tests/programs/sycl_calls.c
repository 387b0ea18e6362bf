/* sycl_calls CASE: what a SYCL runtime does. Each case multiplies 256 floats by 1.5. */
#include "program.h"

#include <CL/cl_ext.h>

enum { N = 256, BYTES = N * sizeof(float) };

/* The name that SYCL gives to a kernel of the type `math::Scale<float>`. */
#define SCALE "_ZTSN4math5ScaleIfEE"

static const char source[] = "kernel void " SCALE "(global const float *a, global float *b, float c) {\n"
                             "    b[get_global_id(0)] = a[get_global_id(0)] * c;\n"
                             "}\n";

static void fill(float *values) {
    for (int i = 0; i < N; i++) values[i] = 0.25f + i;
}

static void scale(cl_kernel kernel) {
    const float factor = 1.5f;
    SET_ARG(kernel, 2, factor);
    launch(kernel, N, 64);
}

static void scale_buffer(cl_program program) {
    float values[N];
    fill(values);
    cl_kernel kernel = make_kernel(program, SCALE);
    cl_mem in = make_buffer(BYTES, values), out = make_buffer(BYTES, values);
    SET_ARG(kernel, 0, in);
    SET_ARG(kernel, 1, out);
    scale(kernel);
    show_buffer("scaled", out, BYTES);
}

/* The same kernel from the file `module.spv`. */
static cl_program build_module(void) {
    static char module[1 << 12];
    FILE *file = fopen("module.spv", "rb");
    if (!file) exit(2);
    const size_t size = fread(module, 1, sizeof module, file);
    fclose(file);
    cl_program program = MAKE(clCreateProgramWithIL, context, module, size);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    return program;
}

#define EXTENSION(name) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))

/* On a CPU, a maths library fills device memory with host code: before its first use, and between two launches. */
static void scale_device_memory(void) {
    cl_platform_id platform;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    cl_kernel kernel = make_kernel(build_program(source, ""), SCALE);
    float *memory[2], values[N];
    for (int i = 0; i < 2; i++) {
        memory[i] = MAKE(EXTENSION(clDeviceMemAllocINTEL), context, device, NULL, BYTES, 0);
        CHECK(EXTENSION(clSetKernelArgMemPointerINTEL)(kernel, i, memory[i]));
    }
    for (int round = 0; round < 2; round++) {
        fill(memory[0]);
        memory[0][7] = round;
        scale(kernel);
        CHECK(EXTENSION(clEnqueueMemcpyINTEL)(queue, CL_TRUE, values, memory[1], BYTES, NO_EVENTS));
        show("scaled", values, BYTES);
    }
}

/* A lambda captures a pointer, which reaches the kernel inside a by-value argument and in no other way. */
static void scale_through_captured_pointer(void) {
    static const char lambda[] = "typedef struct { ulong values; } Captured;\n"
                                 "kernel void lambda(Captured captured, global float *b, float c) {\n"
                                 "    b[get_global_id(0)] = ((global float *)captured.values)[get_global_id(0)] * c;\n"
                                 "}\n";
    float values[N];
    fill(values);
    const struct { float *values; } captured = {clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0)};
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, captured.values, values, BYTES, NO_EVENTS));
    cl_kernel kernel = make_kernel(build_program(lambda, ""), "lambda");
    cl_mem out = make_buffer(BYTES, values);
    SET_ARG(kernel, 0, captured);
    SET_ARG(kernel, 1, out);
    scale(kernel);
    show_buffer("scaled", out, BYTES);
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "source";
    open_device();
    if (!strcmp(name, "device_memory")) scale_device_memory();
    else if (!strcmp(name, "captured_pointer")) scale_through_captured_pointer();
    else scale_buffer(!strcmp(name, "module") ? build_module() : build_program(source, ""));
    return 0;
}
