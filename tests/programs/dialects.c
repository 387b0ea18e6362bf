/* Programs that are written for one vendor's driver. The `dialect` layer stands in for it. */
#include "cases.h"

#include <CL/cl_ext.h>

enum {
    USE_PERSISTENT_MEM_AMD = 1 << 6,
    FORCE_HOST_MEMORY_INTEL = 1 << 20,
    ALLOW_UNRESTRICTED_SIZE_INTEL = 1 << 23,
    MEM_FLAGS_INTEL = 0x10001,
    MEM_DEVICE_ID_INTEL = 0x4219,
    MEM_ALLOC_FLAGS_INTEL = 0x4195,
    THREAD_ARBITRATION_POLICY_INTEL = 0x10025,
};

static void *extension(const char *name) {
    cl_platform_id owner;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof owner, &owner, NULL));
    return clGetExtensionFunctionAddressForPlatform(owner, name);
}

static void compiled_and_linked(void) {
    const char *source = BUMP;
    open_device();
    cl_program object = MAKE(clCreateProgramWithSource, context, 1, &source, NULL);
    CHECK(clCompileProgram(object, 0, NULL, "-O3 -legacy", 0, NULL, NULL, NULL, NULL));
    use_program(MAKE(clLinkProgram, context, 0, NULL, "-O3 -legacy", 1, &object, NULL, NULL));
    bump_and_show();
}

static void flags(void) {
    start();
    const cl_buffer_region region = {0, BYTES};
    const cl_image_format format = {CL_RGBA, CL_SIGNED_INT32};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 8};
    const size_t origin[3] = {0, 0, 0}, pixels[3] = {8, 8, 1};
    cl_mem parent = MAKE(clCreateBuffer, context, USE_PERSISTENT_MEM_AMD, 2 * BYTES, NULL);
    cl_mem part = MAKE(clCreateSubBuffer, parent, FORCE_HOST_MEMORY_INTEL, CL_BUFFER_CREATE_TYPE_REGION, &region);
    cl_mem image =
        MAKE(clCreateImage, context, ALLOW_UNRESTRICTED_SIZE_INTEL | CL_MEM_COPY_HOST_PTR, &format, &shape, ramp);
    CHECK(clEnqueueCopyImageToBuffer(queue, image, parent, origin, pixels, 0, NO_EVENTS));
    input = part;
    bump_and_show();
}

static void properties(void) {
    start();
    __typeof__(clCreateBufferWithProperties) *create = extension("clCreateBufferWithPropertiesINTEL");
    const cl_mem_properties copied[] = {CL_MEM_FLAGS, CL_MEM_COPY_HOST_PTR, MEM_FLAGS_INTEL, 1 << 23, 0};
    const cl_mem_properties placed[] = {MEM_DEVICE_ID_INTEL, (uintptr_t)device, MEM_FLAGS_INTEL, 1 << 18, 0};
    input = MAKE(create, context, copied, 0, BYTES, ramp);
    output = MAKE(clCreateBufferWithProperties, context, placed, 0, BYTES, NULL);
    bump_and_show();
}

static void bump_pointer(int *values) {
    memcpy(values, ramp, BYTES);
    SET_ARG(bump, 1, output);
    launch(bump, N, 16);
    show_buffer("output", output, BYTES);
}

static void svm_and_setting(void) {
    start();
    const cl_uint round_robin = 0x10023;
    int *values = clSVMAlloc(context, CL_MEM_SVM_FINE_GRAIN_BUFFER | ALLOW_UNRESTRICTED_SIZE_INTEL, BYTES, 0);
    CHECK(clSetKernelExecInfo(bump, THREAD_ARBITRATION_POLICY_INTEL, sizeof round_robin, &round_robin));
    CHECK(clSetKernelArgSVMPointer(bump, 0, values));
    bump_pointer(values);
}

/* Intel's CPU runtime takes this property without a layer. */
static void usm(void) {
    start();
    const cl_ulong write_combined[] = {MEM_ALLOC_FLAGS_INTEL, 1, 0};
    clHostMemAllocINTEL_fn allocate = extension("clHostMemAllocINTEL");
    clSetKernelArgMemPointerINTEL_fn set_pointer = extension("clSetKernelArgMemPointerINTEL");
    int *values = MAKE(allocate, context, write_combined, BYTES, 0);
    CHECK(set_pointer(bump, 0, values));
    bump_pointer(values);
}

static void empty_range(void) {
    start();
    const size_t global[] = {N, 0}, local[] = {16, 1};
    cl_event empty;
    SET_ARG(bump, 0, input);
    SET_ARG(bump, 1, output);
    CHECK(clEnqueueNDRangeKernel(queue, bump, 2, NULL, global, local, 0, NULL, &empty));
    CHECK(clReleaseEvent(bump_on(queue, input, output, empty)));
    show_buffer("output", output, BYTES);
}

MAIN(CASE(compiled_and_linked), CASE(flags), CASE(properties), CASE(svm_and_setting), CASE(usm), CASE(empty_range))
