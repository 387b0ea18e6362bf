/* Kernels on imported memory. Most results leave through that memory too, so the app reads nothing back by a call. */
#include "interop.h"

#include <sys/mman.h>

enum { FRAMES = 3, SIDE = 64, FILE_SIZE = 2 * SIDE * SIDE };

#define IMAGE_KERNELS                                                                                                  \
    "kernel void brighten(read_only image2d_t src, write_only image2d_t dst) {\n"                                      \
    "    int2 at = (int2)(get_global_id(0), get_global_id(1));\n"                                                      \
    "    write_imagef(dst, at, (read_imagef(src, at) * 255 + 1) / 255);\n"                                             \
    "}\n"                                                                                                              \
    "kernel void gather(read_only image1d_buffer_t src, global int *dst) {\n"                                          \
    "    dst[get_global_id(0)] = read_imagei(src, (int)get_global_id(0)).y + 1;\n"                                     \
    "}\n"

/* Memory of the other API's. */
struct shared {
    int file;
    unsigned char *bytes;
};

static struct shared share(void) {
    const int file = memfd_create("shared", 0);
    CHECK(ftruncate(file, FILE_SIZE));
    return (struct shared){file, mmap(NULL, FILE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)};
}

static void draw(struct shared into, int frame) {
    for (int i = 0; i < FILE_SIZE; i++) into.bytes[i] = (7 * i + 13 * frame) % 200;
}

/* The list of devices comes first, and ends with a zero where a key would stand. */
static cl_mem import_buffer(struct shared memory, cl_mem_flags flags) {
    const cl_mem_properties properties[] = {
        MEM_DEVICE_HANDLE_LIST, (cl_mem_properties)device, 0, MEMORY_OPAQUE_FD, dup(memory.file), 0};
    return MAKE(clCreateBufferWithProperties, context, properties, flags, FILE_SIZE, NULL);
}

static cl_mem import_image(struct shared memory, cl_mem_flags flags, cl_channel_order order, cl_image_desc shape) {
    const cl_mem_properties properties[] = {MEMORY_DMA_BUF, dup(memory.file), 0};
    const cl_image_format format = {order, CL_UNORM_INT8};
    shape.image_type = CL_MEM_OBJECT_IMAGE2D;
    return MAKE(clCreateImageWithProperties, context, properties, flags, &format, &shape, NULL);
}

static cl_mem import_arm(const cl_properties *properties, void *memory, size_t size) {
    return MAKE(EXTENSION("clImportMemoryARM", cl_mem, cl_context, cl_mem_flags, const cl_properties *, void *, size_t,
                          cl_int *),
                context, CL_MEM_READ_WRITE, properties, memory, size);
}

static cl_mem part_of(cl_mem buffer, size_t offset, size_t size) {
    return MAKE(clCreateSubBuffer, buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &((cl_buffer_region){offset, size}));
}

#define ACQUIRE "clEnqueueAcquireExternalMemObjectsKHR"
#define RELEASE "clEnqueueReleaseExternalMemObjectsKHR"

static cl_event enqueue_handover(const char *function, cl_uint count, const cl_mem *objects, cl_event after) {
    cl_event event;
    CHECK(EXTENSION(function, cl_int, cl_command_queue, cl_uint, const cl_mem *, cl_uint, const cl_event *,
                    cl_event *)(queue, count, objects, after ? 1 : 0, after ? &after : NULL, &event));
    return event;
}

static void hand_over(const char *function, cl_uint count, const cl_mem *objects) {
    CHECK(clReleaseEvent(enqueue_handover(function, count, objects, NULL)));
}

static void brighten(cl_kernel kernel, cl_mem src, cl_mem dst, size_t side) {
    SET_ARG(kernel, 0, src);
    SET_ARG(kernel, 1, dst);
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, (size_t[]){side, side}, NULL, NO_EVENTS));
}

/* Between frames another launch runs, after which capture looks for stray writes in the objects that were used last. */
static void external_buffers(void) {
    start();
    const struct shared from = share(), to = share();
    const cl_mem objects[] = {import_buffer(from, CL_MEM_READ_ONLY), import_buffer(to, CL_MEM_HOST_NO_ACCESS)};
    for (int frame = 0; frame < FRAMES; frame++) {
        draw(from, frame);
        hand_over(ACQUIRE, 2, objects);
        run_bump(objects[0], objects[1]);
        hand_over(RELEASE, 2, objects);
        run_bump(input, output);
        CHECK(clFinish(queue));
        show("frame", to.bytes, BYTES);
    }
}

/* Only events keep the release behind the launch, and nothing keeps it behind capture's own reads. */
static void out_of_order(void) {
    start();
    queue = make_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    const struct shared both = share();
    const cl_mem object = import_buffer(both, CL_MEM_READ_WRITE);
    for (int frame = 0; frame < FRAMES; frame++) {
        draw(both, 0);
        const cl_event acquired = enqueue_handover(ACQUIRE, 1, &object, NULL);
        const cl_event released = enqueue_handover(RELEASE, 1, &object, bump_on(queue, object, object, acquired));
        CHECK(clWaitForEvents(1, &released));
        show("frame", both.bytes, BYTES);
    }
}

static void external_views(void) {
    open_device();
    const cl_kernel gather = make_kernel(build_program(IMAGE_KERNELS, ""), "gather");
    const struct shared from = share(), to = share();
    const cl_mem objects[] = {import_buffer(from, CL_MEM_READ_WRITE), import_buffer(to, CL_MEM_READ_WRITE)};
    const cl_image_format format = {CL_RGBA, CL_SIGNED_INT32};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = N, .buffer = objects[0]};
    const cl_mem image = MAKE(clCreateImage, context, CL_MEM_READ_ONLY, &format, &shape, NULL);
    const cl_mem part = part_of(objects[1], FILE_SIZE / 2, BYTES);
    SET_ARG(gather, 0, image);
    SET_ARG(gather, 1, part);
    for (int frame = 0; frame < FRAMES; frame++) {
        draw(from, frame);
        hand_over(ACQUIRE, 2, objects);
        launch(gather, N, 0);
        show_buffer("read", part, BYTES);
        hand_over(RELEASE, 2, objects);
        CHECK(clFinish(queue));
    }
}

static void external_images(void) {
    open_device();
    const cl_kernel kernel = make_kernel(build_program(IMAGE_KERNELS, ""), "brighten");
    const struct shared from = share(), to = share();
    const cl_image_desc padded = {.image_width = 16, .image_height = 16, .image_row_pitch = 256};
    const cl_mem objects[] = {import_image(from, CL_MEM_READ_ONLY, CL_RGBA, padded),
                              import_image(to, CL_MEM_WRITE_ONLY, CL_RGBA, padded)};
    for (int frame = 0; frame < FRAMES; frame++) {
        draw(from, frame);
        hand_over(ACQUIRE, 2, objects);
        brighten(kernel, objects[0], objects[1], 16);
        hand_over(RELEASE, 2, objects);
        CHECK(clFinish(queue));
        show("frame", to.bytes, FILE_SIZE);
    }
}

static void nv12_planes(void) {
    open_device();
    const cl_kernel kernel = make_kernel(build_program(IMAGE_KERNELS, ""), "brighten");
    const struct shared memory[] = {share(), share()};
    cl_mem whole[2], luma[2];
    for (int i = 0; i < 2; i++) {
        const cl_image_desc size = {.image_width = SIDE, .image_height = SIDE};
        whole[i] = import_image(memory[i], CL_MEM_HOST_NO_ACCESS, NV12, size);
        const cl_image_desc plane = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_depth = 0, .mem_object = whole[i]};
        luma[i] = MAKE(clCreateImage, context, 0, &((cl_image_format){CL_R, CL_UNORM_INT8}), &plane, NULL);
    }
    for (int frame = 0; frame < FRAMES; frame++) {
        draw(memory[0], frame);
        hand_over(ACQUIRE, 2, whole);
        brighten(kernel, luma[0], luma[1], SIDE);
        hand_over(RELEASE, 2, whole);
        CHECK(clFinish(queue));
        show("frame", memory[1].bytes, FILE_SIZE);
    }
    for (int i = 0; i < 2; i++) CHECK(clReleaseMemObject(whole[i]));
}

static void nv12_whole(void) {
    open_device();
    const cl_kernel kernel = make_kernel(build_program(IMAGE_KERNELS, ""), "brighten");
    const cl_image_desc size = {.image_width = SIDE, .image_height = SIDE};
    const cl_mem objects[] = {import_image(share(), CL_MEM_READ_ONLY, NV12, size),
                              import_image(share(), CL_MEM_WRITE_ONLY, CL_R, size)};
    hand_over(ACQUIRE, 2, objects);
    brighten(kernel, objects[0], objects[1], SIDE);
    hand_over(RELEASE, 2, objects);
    CHECK(clFinish(queue));
}

/* All frames are enqueued before the other API has drawn the first. */
static void without_acquire(void) {
    start();
    const struct shared from = share(), to = share();
    const cl_mem src = import_buffer(from, CL_MEM_READ_ONLY), dst = import_buffer(to, CL_MEM_READ_WRITE);
    const int drawn_file = eventfd(0, EFD_SEMAPHORE);
    const semaphore drawn = import_semaphore(SEMAPHORE_OPAQUE_FD, dup(drawn_file)), done = exportable_semaphore();
    const int done_file = export_semaphore(done);
    for (int frame = 0; frame < FRAMES; frame++) {
        wait_on(queue, drawn);
        run_bump(src, dst);
        signal_on(queue, done);
    }
    CHECK(clFlush(queue));
    for (int frame = 0; frame < FRAMES; frame++) {
        draw(from, frame);
        signal_file(drawn_file);
        wait_for_file(done_file);
        show("frame", to.bytes, BYTES);
        draw(to, frame);
    }
    CHECK(clFinish(queue));
}

/* As FFmpeg's `hwmap` does, it makes an image of each plane for each frame, and hands them over on a queue of its own. */
static void va_surfaces(void) {
    const struct shared memory[] = {share(), share()};
    const struct va_surface display[] = {{memory[0].file, SIDE, SIDE}, {memory[1].file, SIDE, SIDE}};
    cl_uint count;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(EXTENSION("clGetDeviceIDsFromVA_APIMediaAdapterINTEL", cl_int, cl_platform_id, cl_uint, const void *, cl_uint,
                    cl_uint, cl_device_id *,
                    cl_uint *)(platform, VA_API_DISPLAY, display, ALL_DEVICES_FOR_VA_API, 1, &device, &count));
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform,
                                                CONTEXT_VA_API_DISPLAY, (cl_context_properties)display, 0};
    context = MAKE(clCreateContext, properties, 1, &device, NULL, NULL);
    const cl_command_queue for_mapping = make_queue(0), for_filter = make_queue(0);
    const cl_kernel kernel = make_kernel(build_program(IMAGE_KERNELS, ""), "brighten");
    for (int frame = 0; frame < FRAMES; frame++) {
        cl_mem planes[4];
        draw(memory[0], frame);
        for (unsigned i = 0; i < 4; i++)
            planes[i] = MAKE(EXTENSION("clCreateFromVA_APIMediaSurfaceINTEL", cl_mem, cl_context, cl_mem_flags,
                                       const unsigned *, cl_uint, cl_int *),
                             context, i < 2 ? CL_MEM_READ_ONLY : CL_MEM_WRITE_ONLY, &(unsigned){i / 2}, i % 2);
        queue = for_mapping;
        cl_event handed = enqueue_handover("clEnqueueAcquireVA_APIMediaSurfacesINTEL", 4, planes, NULL);
        CHECK(clWaitForEvents(1, &handed));
        queue = for_filter;
        for (int plane = 0; plane < 2; plane++) brighten(kernel, planes[plane], planes[2 + plane], SIDE >> plane);
        CHECK(clFinish(queue));
        queue = for_mapping;
        handed = enqueue_handover("clEnqueueReleaseVA_APIMediaSurfacesINTEL", 4, planes, NULL);
        CHECK(clWaitForEvents(1, &handed));
        for (int i = 0; i < 4; i++) CHECK(clReleaseMemObject(planes[i]));
        show("frame", memory[1].bytes, FILE_SIZE);
    }
}

/* One buffer is the app's own memory. The other is a whole dma_buf, of which a kernel gets a part. */
static void arm_imports(void) {
    start();
    struct shared from = share(), to = share();
    const cl_mem src = import_arm(NULL, from.bytes, BYTES);
    const cl_mem whole = import_arm((cl_properties[]){IMPORT_TYPE, IMPORT_TYPE_DMA_BUF, 0}, &to.file, SIZE_MAX);
    const cl_mem dst = part_of(whole, FILE_SIZE / 2, BYTES);
    CHECK(clReleaseMemObject(whole));
    for (int frame = 0; frame < FRAMES; frame++) {
        draw(from, frame);
        run_bump(src, dst);
        run_bump(dst, dst);
        CHECK(clFinish(queue));
        show("frame", to.bytes, FILE_SIZE);
        draw(to, frame);
    }
}

static atomic_int has_redrawn;

static void CL_CALLBACK redraw(cl_event event, cl_int status, void *memory) {
    (void)event, (void)status;
    const struct shared *both = memory;
    show("frame", both[0].bytes, BYTES);
    draw(both[0], 1);
    draw(both[1], 1);
    has_redrawn = 1;
}

/* The app overwrites each result as soon as a callback tells it that the launch is done. */
static void overwritten_in_callback(void) {
    start();
    struct shared both[] = {share(), share()};
    const cl_mem objects[] = {import_arm(NULL, both[0].bytes, BYTES),
                              import_arm((cl_properties[]){IMPORT_TYPE, IMPORT_TYPE_DMA_BUF, 0}, &both[1].file, BYTES)};
    for (int i = 0; i < 2; i++) {
        const cl_event gate = MAKE(clCreateUserEvent, context);
        has_redrawn = 0;
        CHECK(clSetEventCallback(bump_on(queue, input, objects[i], gate), CL_COMPLETE, redraw, both));
        CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
        CHECK(clFlush(queue));
        await(&has_redrawn);
        CHECK(clFinish(queue));
    }
}

/* Each step rounds, and the last cancels most of what the others computed. */
static void rounding(void) {
    open_device();
    const char *source = "kernel void grow(global const uchar *src, global float *dst) {\n"
                         "    dst[get_global_id(0)] = exp(src[get_global_id(0)] / 70.0f);\n"
                         "}\n"
                         "kernel void back(global const float *src, global const uchar *first, global float *dst) {\n"
                         "    size_t i = get_global_id(0);\n"
                         "    dst[i] = log(src[i]) * 70 - first[i] + 1e-2f;\n"
                         "}\n";
    const cl_program program = build_program(source, "");
    const cl_kernel grow = make_kernel(program, "grow"), back = make_kernel(program, "back");
    const struct shared from = share(), to = share();
    const cl_mem src = import_arm(NULL, from.bytes, N), dst = import_arm(NULL, to.bytes, BYTES);
    const cl_mem between = make_buffer(BYTES, NULL);
    draw(from, 0);
    SET_ARG(grow, 0, src);
    SET_ARG(grow, 1, between);
    launch(grow, N, 0);
    SET_ARG(back, 0, between);
    SET_ARG(back, 1, src);
    SET_ARG(back, 2, dst);
    launch(back, N, 0);
    CHECK(clFinish(queue));
}

/* Arm's own library exports this, and `arm_library.c` stands in for that. */
extern cl_mem clImportMemoryARM(cl_context, cl_mem_flags, const intptr_t *, void *, size_t, cl_int *) __attribute__((weak));

static void arm_linked(void) {
    start();
    const cl_mem imported = MAKE(clImportMemoryARM, context, CL_MEM_READ_WRITE, NULL, ramp, BYTES);
    run_bump(imported, imported);
    CHECK(clFinish(queue));
}

static void refused_import(void) {
    start();
    const cl_mem_properties properties[] = {MEMORY_OPAQUE_FD, 987, 0};
    cl_int status;
    clCreateBufferWithProperties(context, properties, CL_MEM_READ_WRITE, BYTES, NULL, &status);
    printf("status %d\n", status);
    bump_and_show();
}

static void used_after_release(void) {
    start();
    const struct shared from = share();
    const cl_mem src = import_buffer(from, CL_MEM_READ_ONLY);
    hand_over(ACQUIRE, 1, &src);
    hand_over(RELEASE, 1, &src);
    run_bump(src, output);
    CHECK(clFinish(queue));
}

MAIN(CASE(external_buffers), CASE(out_of_order), CASE(external_views), CASE(external_images), CASE(nv12_planes),
     CASE(nv12_whole), CASE(without_acquire), CASE(overwritten_in_callback), CASE(va_surfaces), CASE(arm_imports), CASE(arm_linked), CASE(rounding), CASE(refused_import),
     CASE(used_after_release))
