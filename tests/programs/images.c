/* Images of every type and format. */
#include "cases.h"

static const cl_image_format RGBA8 = {CL_RGBA, CL_UNSIGNED_INT8};
static const size_t CORNER[3] = {0, 0, 0};

static cl_mem make_image(cl_mem_flags flags, cl_image_desc shape, void *host) {
    return MAKE(clCreateImage, context, flags, &RGBA8, &shape, host);
}

/* Sends a launch's N values into the image, overwrites two corners, and reads it back in each way there is. */
static void pass_through(cl_image_desc shape, const size_t region[3]) {
    static char host[4 * BYTES];
    const bool layered = shape.image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY;
    const size_t row = region[0] * 4 + 12;
    const size_t slice = layered ? row : region[2] > 1 ? row * (region[1] + 1) : 0;
    const size_t part[3] = {3, region[1] > 1 ? 2 : 1, region[2] > 1 ? 2 : 1};
    const size_t far[3] = {region[0] - part[0], region[1] - part[1], region[2] - part[2]};
    const cl_uint4 colour = {{9, 8, 7, 6}};
    cl_mem image = make_image(0, shape, NULL), twin = make_image(0, shape, NULL);

    run_bump(input, output);
    CHECK(clEnqueueCopyBufferToImage(queue, output, image, 0, CORNER, region, NO_EVENTS));
    CHECK(clEnqueueWriteImage(queue, image, CL_FALSE, CORNER, part, 16,
                              layered ? 16
                              : slice ? 48
                                      : 0,
                              ramp, NO_EVENTS));
    CHECK(clEnqueueFillImage(queue, image, &colour, far, part, NO_EVENTS));
    CHECK(clEnqueueCopyImage(queue, image, twin, CORNER, CORNER, region, NO_EVENTS));
    CHECK(clEnqueueReadImage(queue, twin, CL_TRUE, CORNER, region, row, slice, host, NO_EVENTS));
    show("read", host, sizeof host);

    size_t row_pitch, slice_pitch;
    char *mapped = MAKE(clEnqueueMapImage, queue, twin, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, far, part, &row_pitch,
                        &slice_pitch, NO_EVENTS);
    char *last_row = mapped + (part[2] - 1) * slice_pitch + (part[1] - 1) * (layered ? slice_pitch : row_pitch);
    show("mapped", last_row, 4 * part[0]);
    last_row[1] = 42;
    CHECK(clEnqueueUnmapMemObject(queue, twin, mapped, NO_EVENTS));
    CHECK(clEnqueueCopyImageToBuffer(queue, twin, input, CORNER, region, 0, NO_EVENTS));
    show_buffer("copied", input, BYTES);
}

#define IMAGE_CASE(name, type, width, height, depth, ...)                                                              \
    static void name(void) {                                                                                           \
        start();                                                                                                       \
        pass_through((cl_image_desc){.image_type = type, .image_width = width, __VA_ARGS__},                           \
                     (size_t[]){width, height, depth});                                                                \
    }
IMAGE_CASE(image_1d, CL_MEM_OBJECT_IMAGE1D, N, 1, 1, .image_height = 0)
IMAGE_CASE(image_1d_array, CL_MEM_OBJECT_IMAGE1D_ARRAY, 32, 8, 1, .image_array_size = 8)
IMAGE_CASE(image_2d, CL_MEM_OBJECT_IMAGE2D, 32, 8, 1, .image_height = 8)
IMAGE_CASE(image_2d_array, CL_MEM_OBJECT_IMAGE2D_ARRAY, 16, 4, 4, .image_height = 4, .image_array_size = 4)
IMAGE_CASE(image_3d, CL_MEM_OBJECT_IMAGE3D, 16, 4, 4, .image_height = 4, .image_depth = 4)

static void image_from_buffer(void) {
    start();
    cl_mem image = make_image(
        0, (cl_image_desc){.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = N, .buffer = output}, NULL);
    int host[N];
    run_bump(input, output);
    CHECK(clEnqueueWriteImage(queue, image, CL_TRUE, (size_t[]){9, 0, 0}, (size_t[]){5, 1, 1}, 0, 0, ramp, NO_EVENTS));
    run_bump(output, output);
    CHECK(clEnqueueReadImage(queue, image, CL_TRUE, CORNER, (size_t[]){N, 1, 1}, 0, 0, host, NO_EVENTS));
    show("image", host, BYTES);
}

static void every_format(void) {
    start();
    cl_image_format formats[256];
    cl_uint count;
    CHECK(clGetSupportedImageFormats(context, CL_MEM_READ_WRITE, CL_MEM_OBJECT_IMAGE2D, 256, formats, &count));
    run_bump(input, output);
    for (cl_uint i = 0; i < count && i < 256; i++) {
        const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 5, .image_height = 3};
        cl_mem image = MAKE(clCreateImage, context, CL_MEM_COPY_HOST_PTR, &formats[i], &shape, ramp);
        char host[5 * 3 * 16] = {0};
        CHECK(clEnqueueCopyBufferToImage(queue, output, image, 0, CORNER, (size_t[]){5, 2, 1}, NO_EVENTS));
        CHECK(clEnqueueReadImage(queue, image, CL_TRUE, CORNER, (size_t[]){5, 3, 1}, 0, 0, host, NO_EVENTS));
        show("format", host, sizeof host);
        CHECK(clReleaseMemObject(image));
    }
}

static void sample_into(cl_mem src, cl_mem dst, cl_sampler sampler) {
    const char *source =
        "kernel void bump(read_only image2d_t src, write_only image2d_t dst, sampler_t sampler) {\n"
        "    int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
        "    write_imageui(dst, at, read_imageui(src, sampler, at - 1) / 2 + 1);\n"
        "}\n";
    int host[N];
    bump = make_kernel(build_program(source, ""), "bump");
    SET_ARG(bump, 0, src);
    SET_ARG(bump, 1, dst);
    SET_ARG(bump, 2, sampler);
    CHECK(clEnqueueNDRangeKernel(queue, bump, 2, NULL, (size_t[]){16, 8}, NULL, NO_EVENTS));
    CHECK(clEnqueueCopyImageToBuffer(queue, dst, output, CORNER, (size_t[]){16, 8, 1}, 0, NO_EVENTS));
    read_buffer(output, BYTES / 2, host);
    show("sampled", host, BYTES / 2);
}

static void sampled(void) {
    open_device();
    make_buffers();
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = 8};
    cl_mem dst = make_image(CL_MEM_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS, shape, NULL);
    shape.image_row_pitch = 128;
    sample_into(make_image(CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, shape, ramp), dst,
                MAKE(clCreateSampler, context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST));
}

static void sampled_from_host_memory(void) {
    open_device();
    make_buffers();
    const cl_sampler_properties properties[] = {CL_SAMPLER_NORMALIZED_COORDS, CL_FALSE, CL_SAMPLER_ADDRESSING_MODE,
                                                CL_ADDRESS_CLAMP, 0};
    cl_mem volume = MAKE(clCreateImage3D, context, CL_MEM_COPY_HOST_PTR, &RGBA8, 4, 4, 4, 32, 160, ramp);
    CHECK(clEnqueueCopyImageToBuffer(queue, volume, input, CORNER, (size_t[]){4, 4, 4}, 0, NO_EVENTS));
    show_buffer("volume", input, BYTES);
    sample_into(MAKE(clCreateImage2D, context, CL_MEM_USE_HOST_PTR, &RGBA8, 16, 8, 128, ramp),
                MAKE(clCreateImage2D, context, 0, &RGBA8, 16, 8, 0, NULL),
                MAKE(clCreateSamplerWithProperties, context, properties));
}

MAIN(CASE(image_1d), CASE(image_1d_array), CASE(image_2d), CASE(image_2d_array), CASE(image_3d),
     CASE(image_from_buffer), CASE(every_format), CASE(sampled), CASE(sampled_from_host_memory))
