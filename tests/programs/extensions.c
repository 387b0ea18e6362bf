/* Extensions, and the parts of OpenCL 2.0 that few drivers have. */
#include "cases.h"

#include "../layers/gl/fake_gl.h"
#include <CL/cl_ext.h>
#include <CL/cl_gl.h>

static void *extension(const char *name) {
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    if (!function) fprintf(stderr, "the driver has no %s\n", name), exit(1);
    return function;
}
#define EXTENSION(name) ((name##_fn)extension(#name))

/* Version 0.9.0 of the extension, written out because later headers describe other parameters. */
static void command_buffer(void) {
#define COMMAND(name, ...)                                                                                             \
    ((cl_int(*)(void *, cl_command_queue, __VA_ARGS__, cl_uint, void *, void *, void *))extension(name))
#define UNSYNCED 0, NULL, NULL, NULL
    start();
    const int two = 2;
    void *(*create)(cl_uint, cl_command_queue *, void *, cl_int *) = extension("clCreateCommandBufferKHR");
    cl_int (*barrier)(void *, cl_command_queue, cl_uint, void *, void *, void *) =
        extension("clCommandBarrierWithWaitListKHR");
    cl_int (*enqueue)(cl_uint, void *, void *, cl_uint, void *, void *) = extension("clEnqueueCommandBufferKHR");
    void *commands = MAKE(create, 1, &queue, NULL);
    SET_ARG(bump, 0, input);
    SET_ARG(bump, 1, output);
    CHECK(COMMAND("clCommandFillBufferKHR", cl_mem, const void *, size_t, size_t, size_t)(commands, NULL, input, &two,
                                                                                          sizeof two, 0, 16, UNSYNCED));
    CHECK(barrier(commands, NULL, UNSYNCED));
    CHECK(COMMAND("clCommandNDRangeKernelKHR", void *, cl_kernel, cl_uint, size_t *, size_t *,
                  size_t *)(commands, NULL, NULL, bump, 1, NULL, (size_t[]){N}, NULL, UNSYNCED));
    CHECK(barrier(commands, NULL, UNSYNCED));
    CHECK(COMMAND("clCommandCopyBufferKHR", cl_mem, cl_mem, size_t, size_t, size_t)(commands, NULL, output, input, 0, 0,
                                                                                    BYTES, UNSYNCED));
    CHECK(((cl_int(*)(void *))extension("clFinalizeCommandBufferKHR"))(commands));
    for (int round = 0; round < 2; round++) {
        CHECK(enqueue(0, NULL, commands, NO_EVENTS));
        CHECK(clFinish(queue));
    }
    show_buffer("input", input, BYTES);
    CHECK(((cl_int(*)(void *))extension("clReleaseCommandBufferKHR"))(commands));
}

static void unknown_extension(void) {
    start();
    cl_ulong length = BYTES;
    cl_int (*set_content_size)(cl_mem, cl_mem) = extension("clSetContentSizeBufferPoCL");
    printf("gives %d\n", set_content_size(make_buffer(BYTES, ramp), make_buffer(sizeof length, &length)));
    printf("absent %d\n", !clGetExtensionFunctionAddressForPlatform(platform, "clNoSuchFunctionEXT"));
    bump_and_show();
}

/* This and the next three need the `vendor` layer. */
static void other_names(void) {
    start();
    const cl_queue_properties profiled[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    size_t group;
    CHECK(EXTENSION(clRetainDeviceEXT)(device));
    queue = MAKE(EXTENSION(clCreateCommandQueueWithPropertiesKHR), context, device, profiled);
    input = MAKE(EXTENSION(clCreateBufferWithPropertiesINTEL), context, NULL, CL_MEM_COPY_HOST_PTR, BYTES, ramp);
    CHECK(EXTENSION(clGetKernelSuggestedLocalWorkSizeKHR)(queue, bump, 1, NULL, (size_t[]){N}, &group));
    printf("suggested %zu\n", group);
    bump_and_show();
    CHECK(EXTENSION(clReleaseDeviceEXT)(device));
}

static void unknown_command_behind_a_user_event(void) {
    start();
    cl_int (*pause)(cl_command_queue, cl_uint, cl_event *, cl_event *) = extension("clEnqueuePauseVENDOR");
    cl_event user_event = MAKE(clCreateUserEvent, context);
    CHECK(pause(queue, 1, &user_event, NULL));
    run_bump(input, output);
    CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
    show_buffer("output", output, BYTES);
}

/* The write to the smaller level must not be taken for one to the larger. */
static void mipmaps(void) {
    start();
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE3D,
                                 .image_width = 16,
                                 .image_height = 4,
                                 .image_depth = 4,
                                 .num_mip_levels = 2};
    const size_t origins[][4] = {{0, 0, 0, 0}, {0, 0, 0, 1}}, regions[][3] = {{16, 4, 4}, {8, 2, 2}};
    cl_mem image = MAKE(clCreateImage, context, 0, &format, &shape, NULL);
    for (int level = 0; level < 2; level++)
        CHECK(
            clEnqueueWriteImage(queue, image, CL_TRUE, origins[level], regions[level], 0, 0, ramp + level, NO_EVENTS));
    CHECK(clEnqueueCopyImageToBuffer(queue, image, input, origins[0], regions[0], 0, NO_EVENTS));
    bump_and_show();
}

/* The barrier has no event, and is behind a user event. */
static void old_platform(void) {
    start();
    cl_event user_event = MAKE(clCreateUserEvent, context);
    bump_on(queue, input, output, user_event);
    CHECK(clEnqueueBarrier(queue));
    CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
    show_buffer("output", output, BYTES);
}

/* Needs the `gl` layer. "OpenGL" changes the buffer between the two frames. */
static void gl_sharing(void) {
    static int vertices[N], pixels[N];
    struct fake_gl_object objects[] = {{0, 0, NULL}, {BYTES, 0, vertices}, {16, 16, pixels}};
    find_device();
    const cl_context_properties properties[] = {CL_GL_CONTEXT_KHR,
                                                (cl_context_properties)objects,
                                                CL_GLX_DISPLAY_KHR,
                                                1,
                                                CL_CONTEXT_PLATFORM,
                                                (cl_context_properties)platform,
                                                0};
    context = MAKE(clCreateContext, properties, 1, &device, NULL, NULL);
    queue = make_queue(0);
    use_program(build_program(BUMP, ""));
    cl_mem shared[] = {MAKE(clCreateFromGLBuffer, context, CL_MEM_READ_WRITE, 1),
                       MAKE(clCreateFromGLTexture, context, CL_MEM_READ_WRITE, GL_TEXTURE_2D, 0, 2)};
    for (int frame = 0; frame < 2; frame++) {
        for (int i = 0; i < N; i++) vertices[i] = i + 500 * frame, pixels[i] += 3 * i;
        CHECK(clEnqueueAcquireGLObjects(queue, 2, shared, NO_EVENTS));
        CHECK(clEnqueueCopyImageToBuffer(queue, shared[1], input, (size_t[]){0, 0, 0}, (size_t[]){16, 16, 1}, 0,
                                         NO_EVENTS));
        bump_and_show();
        run_bump(shared[0], output);
        CHECK(clEnqueueCopyBufferToImage(queue, output, shared[1], 0, (size_t[]){0, 0, 0}, (size_t[]){16, 16, 1},
                                         NO_EVENTS));
        CHECK(clEnqueueReleaseGLObjects(queue, 2, shared, NO_EVENTS));
        CHECK(clFinish(queue));
        show("texture", pixels, BYTES);
    }
}

static void unified_memory(void) {
    start();
    int host[N];
    const int nine = 9;
    int *on_host = MAKE(EXTENSION(clHostMemAllocINTEL), context, NULL, BYTES, 0);
    int *on_device = MAKE(EXTENSION(clDeviceMemAllocINTEL), context, device, NULL, 2 * BYTES, 0);
    int *shared = MAKE(EXTENSION(clSharedMemAllocINTEL), context, device, NULL, BYTES, 0);
    memcpy(on_host, ramp, BYTES);
    CHECK(EXTENSION(clEnqueueMemFillINTEL)(queue, on_device, &nine, sizeof nine, 2 * BYTES, NO_EVENTS));
    const void *steps[] = {on_host, on_device + 32, on_device, shared};
    for (int i = 0; i < 4; i++) {
        CHECK(EXTENSION(clSetKernelArgMemPointerINTEL)(bump, i % 2, steps[i]));
        if (i % 2) launch(bump, N, 0);
    }
    CHECK(EXTENSION(clEnqueueMemcpyINTEL)(queue, CL_TRUE, host, on_device, BYTES, NO_EVENTS));
    show("device", host, BYTES);
    show("shared", shared, BYTES);
    CHECK(EXTENSION(clMemBlockingFreeINTEL)(context, on_device));
}

static void pipes(void) {
    open_device();
    cl_program program = build_program(
        "kernel void produce(global const int *src, write_only pipe int out) {\n"
        "    for (int i = 0; i < 256; i++) { int value = src[i]; write_pipe(out, &value); }\n"
        "}\n"
        "kernel void bump(read_only pipe int in, global int *dst) {\n"
        "    for (int i = 0, value = 0; i < 256; i++) { read_pipe(in, &value); dst[i] = value + 1; }\n"
        "}\n",
        "-cl-std=CL2.0");
    use_program(program);
    cl_kernel produce = make_kernel(program, "produce");
    cl_mem channel = MAKE(clCreatePipe, context, 0, sizeof(int), N, NULL);
    SET_ARG(produce, 0, input);
    SET_ARG(produce, 1, channel);
    SET_ARG(bump, 0, channel);
    SET_ARG(bump, 1, output);
    launch(produce, 1, 1);
    launch(bump, 1, 1);
    show_buffer("output", output, BYTES);
}

static void device_queue(void) {
    open_device();
    const cl_queue_properties on_device[] = {
        CL_QUEUE_PROPERTIES, CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE,
        0};
    cl_command_queue inner = MAKE(clCreateCommandQueueWithProperties, context, device, on_device);
    use_program(
        build_program("kernel void bump(global const int *src, global int *dst, queue_t inner) {\n"
                      "    if (get_global_id(0) == 0)\n"
                      "        enqueue_kernel(inner, CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_1D(256),\n"
                      "                       ^{ dst[get_global_id(0)] = src[get_global_id(0)] + 1; });\n"
                      "}\n",
                      "-cl-std=CL2.0"));
    SET_ARG(bump, 2, inner);
    bump_and_show();
}

MAIN(CASE(command_buffer), CASE(unknown_extension), CASE(other_names), CASE(unknown_command_behind_a_user_event),
     CASE(mipmaps), CASE(old_platform), CASE(gl_sharing), CASE(unified_memory), CASE(pipes), CASE(device_queue))
