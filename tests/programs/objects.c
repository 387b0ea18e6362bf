/* Handles, kernel arguments, devices, and calls that fail. */
#include "cases.h"

/* Replay must pass the scalar as it is, though it has the bits of a live buffer's handle. */
static void scalar_equals_handle(void) {
    open_device();
    use_program(
        build_program("typedef ulong word;\n"
                      "kernel void bump(global const word *src, global int *dst, word key) {\n"
                      "    dst[get_global_id(0)] = (*src == key) + 1;\n"
                      "}\n",
                      ""));
    CHECK(clEnqueueWriteBuffer(queue, input, CL_TRUE, 0, sizeof output, &output, NO_EVENTS));
    SET_ARG(bump, 2, output);
    bump_and_show();
}

static void argument_kinds(void) {
    open_device();
    use_program(
        build_program("typedef struct { char tag; long wide; } pair;\n"
                      "kernel void bump(constant int *src, global int *dst, local int *tile, global int *none,\n"
                      "                 pair both, int3 three, uchar small) {\n"
                      "    size_t i = get_global_id(0) - get_global_offset(0);\n"
                      "    tile[get_local_id(0)] = src[i] + get_global_offset(0);\n"
                      "    barrier(CLK_LOCAL_MEM_FENCE);\n"
                      "    dst[i] = tile[15 - get_local_id(0)] + !none + both.tag + both.wide + three.z + small + 1;\n"
                      "}\n",
                      ""));
    const struct {
        cl_char tag;
        cl_long wide;
    } both = {3, 40};
    const cl_int3 three = {{1, 2, 500}};
    const cl_uchar small = 200;
    SET_ARG(bump, 0, input);
    SET_ARG(bump, 1, output);
    CHECK(clSetKernelArg(bump, 2, 16 * sizeof(int), NULL));
    CHECK(clSetKernelArg(bump, 3, sizeof(cl_mem), NULL));
    SET_ARG(bump, 4, both);
    SET_ARG(bump, 5, three);
    SET_ARG(bump, 6, small);
    CHECK(clEnqueueNDRangeKernel(queue, bump, 1, (size_t[]){32}, (size_t[]){N}, (size_t[]){16}, NO_EVENTS));
    show_buffer("output", output, BYTES);
}

static void cloned_kernel(void) {
    start();
    SET_ARG(bump, 0, input);
    SET_ARG(bump, 1, output);
    cl_kernel clone = MAKE(clCloneKernel, bump);
    SET_ARG(bump, 1, input);
    launch(bump, N, 0);
    launch(bump, N, 0);
    CHECK(clFinish(queue));
    CHECK(clReleaseKernel(bump));
    launch(clone, N, 0);
    CHECK(clEnqueueTask(queue, clone, NO_EVENTS));
    show_buffer("output", output, BYTES);
}

/* Each object goes while its command may still be queued, and the next one tends to get its address. */
static void reused_addresses(void) {
    start();
    for (int round = 0; round < 20; round++) {
        cl_mem next = make_buffer(BYTES + 4 * (size_t)round, NULL);
        run_bump(input, next);
        CHECK(clReleaseMemObject(input));
        input = next;
        if (round % 2) CHECK(clFinish(queue));
    }
    show_buffer("last", input, BYTES);
}

static void released_parents(void) {
    start();
    cl_program program;
    const cl_buffer_region all = {0, BYTES};
    cl_mem part = MAKE(clCreateSubBuffer, input, 0, CL_BUFFER_CREATE_TYPE_REGION, &all);
    CHECK(clGetKernelInfo(bump, CL_KERNEL_PROGRAM, sizeof program, &program, NULL));
    CHECK(clReleaseProgram(program));
    CHECK(clReleaseMemObject(input));
    CHECK(clReleaseContext(context));

    CHECK(clGetKernelInfo(bump, CL_KERNEL_PROGRAM, sizeof program, &program, NULL));
    CHECK(clGetMemObjectInfo(part, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof input, &input, NULL));
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL));
    CHECK(clRetainMemObject(input));
    bump = make_kernel(program, "bump");
    output = make_buffer(BYTES, NULL);
    bump_and_show();
}

/* Whatever capture adds or holds on to must not show. */
static void queries_show_the_apps_own(void) {
    open_device();
    cl_program program = build_program(BUMP, "-DUNUSED=3");
    use_program(program);
    char options[256], name[64] = "";
    cl_command_queue_properties properties;
    cl_command_type type;
    cl_uint references, maps;
    cl_ulong time;
    cl_event event = bump_on(queue, input, output, NULL);
    CHECK(clFinish(queue));
    CHECK(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_OPTIONS, sizeof options, options, NULL));
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL));
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
    CHECK(clGetMemObjectInfo(output, CL_MEM_MAP_COUNT, sizeof maps, &maps, NULL));
    CHECK(clGetProgramInfo(program, CL_PROGRAM_REFERENCE_COUNT, sizeof references, &references, NULL));
    printf("options '%s', queue %#x, command %#x, maps %u, references %u\n", options, (unsigned)properties, type, maps,
           references);
    printf("profiling %d\n", clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    printf("argument info %d\n", clGetKernelArgInfo(bump, 0, CL_KERNEL_ARG_NAME, sizeof name, name, NULL));
    show_buffer("output", output, BYTES);
}

static void newer_constructors(void) {
    find_device();
    const cl_context_properties on_platform[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    const cl_queue_properties profiled[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    context = MAKE(clCreateContextFromType, on_platform, CL_DEVICE_TYPE_ALL, NULL, NULL);
    CHECK(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, NULL));
    queue = MAKE(clCreateCommandQueueWithProperties, context, device, profiled);
    use_program(build_program(BUMP, ""));
    output = MAKE(clCreateBufferWithProperties, context, NULL, CL_MEM_READ_WRITE, BYTES, NULL);
    bump_and_show();
}

static void sub_device(void) {
    find_device();
    const cl_device_partition_property one_unit[] = {CL_DEVICE_PARTITION_BY_COUNTS, 1,
                                                     CL_DEVICE_PARTITION_BY_COUNTS_LIST_END, 0};
    CHECK(clCreateSubDevices(device, one_unit, 1, &device, NULL));
    context = MAKE(clCreateContext, NULL, 1, &device, NULL, NULL);
    queue = make_queue(0);
    use_program(build_program(BUMP, ""));
    bump_and_show();
}

/* The replaying machine has one. */
static void two_devices(void) {
    setenv("POCL_DEVICES", "pthread pthread", 1);
    find_device();
    cl_device_id devices[2];
    const char *source = BUMP;
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, devices, NULL));
    context = MAKE(clCreateContext, NULL, 2, devices, NULL, NULL);
    cl_program program = MAKE(clCreateProgramWithSource, context, 1, &source, NULL);
    CHECK(clBuildProgram(program, 2, devices, "", NULL, NULL));
    use_program(program);
    cl_command_queue first = make_queue(0);
    queue = MAKE(clCreateCommandQueue, context, devices[1], 0);
    cl_event event = bump_on(first, input, output, NULL);
    CHECK(clFlush(first));
    bump_on(queue, output, input, event);
    show_buffer("input", input, BYTES);
}

static void CL_CALLBACK negate(void *arguments) {
    int *values = *(int **)arguments;
    for (int i = 0; i < N; i++) values[i] = -values[i];
}

static void native_kernel(void) {
    start();
    cl_mem arguments = input;
    const void *place = &arguments;
    CHECK(clEnqueueNativeKernel(queue, negate, &arguments, sizeof arguments, 1, &input, &place, NO_EVENTS));
    bump_and_show();
}

#define TRY(call) printf("line %d: %d\n", __LINE__, call)
#define TRY_MAKING(function, ...)                                                                                      \
    TRY(({                                                                                                             \
        cl_int status;                                                                                                 \
        function(__VA_ARGS__, &status);                                                                                \
        status;                                                                                                        \
    }))

/* The pointers are null or too short for the sizes, and the driver refuses before it looks. */
static void invalid_calls(void) {
    start();
    char small[4] = {0};
    const size_t huge = SIZE_MAX / 2, corner[3] = {0, 0, 0}, vast[3] = {1 << 20, 1 << 20, 1};
    TRY_MAKING(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, huge, small);
    TRY_MAKING(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, 4, NULL);
    TRY_MAKING(clCreateBuffer, NULL, 0, 4, NULL);
    TRY_MAKING(clCreateImage, context, 0, NULL, NULL, NULL);
    TRY_MAKING(clCreateProgramWithSource, context, 1, (const char *[]){NULL}, NULL);
    TRY_MAKING(clCreateSubBuffer, input, 0, CL_BUFFER_CREATE_TYPE_REGION, NULL);
    TRY_MAKING(clEnqueueMapBuffer, queue, input, CL_TRUE, CL_MAP_READ, 0, huge, NO_EVENTS);
    TRY(clEnqueueWriteBuffer(queue, input, CL_TRUE, 0, huge, small, NO_EVENTS));
    TRY(clEnqueueWriteBuffer(queue, input, CL_TRUE, 0, 4, NULL, NO_EVENTS));
    TRY(clEnqueueReadBuffer(queue, input, CL_TRUE, BYTES, 4, small, NO_EVENTS));
    TRY(clEnqueueReadBuffer(queue, input, CL_TRUE, 0, 4, small, 3, NULL, NULL));
    TRY(clEnqueueWriteBufferRect(queue, input, CL_TRUE, corner, corner, vast, 0, 0, 0, 0, small, NO_EVENTS));
    TRY(clEnqueueReadBuffer(queue, MAKE(clCreateBuffer, context, CL_MEM_HOST_NO_ACCESS, 4, NULL), CL_TRUE, 0, 4, small,
                            NO_EVENTS));
    TRY(clEnqueueFillBuffer(queue, input, NULL, 4, 0, 4, NO_EVENTS));
    TRY(clEnqueueUnmapMemObject(queue, input, small, NO_EVENTS));
    TRY(clEnqueueNDRangeKernel(queue, bump, 1, NULL, vast, NULL, NO_EVENTS));
    TRY(clEnqueueNDRangeKernel(queue, bump, 1000, NULL, vast, NULL, NO_EVENTS));
    TRY(clSetKernelArg(bump, 9, sizeof input, &input));
    TRY(clSetKernelArg(bump, 0, huge, small));
    TRY(clWaitForEvents(0, NULL));
    TRY(clReleaseMemObject(NULL));
    bump_and_show();
}

static void harmless_failures(void) {
    start();
    char small[1];
    TRY(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof small, small, NULL));
    TRY(clGetDeviceInfo(device, 0x7777, sizeof small, small, NULL));
    TRY(clReleaseMemObject(NULL));
    TRY(clRetainEvent(NULL));
    bump_and_show();
}

MAIN(CASE(scalar_equals_handle), CASE(argument_kinds), CASE(cloned_kernel), CASE(reused_addresses),
     CASE(released_parents), CASE(queries_show_the_apps_own), CASE(newer_constructors), CASE(sub_device),
     CASE(two_devices), CASE(native_kernel), CASE(invalid_calls), CASE(harmless_failures))
