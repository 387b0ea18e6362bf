/* Uses mipmapped images, which the `mipmaps` layer provides. */
#include "cases.h"

enum { LEVELS = 3, SIDE = 16, LAYERS = 3, PIXEL = 4, MOST_BYTES = SIDE * SIDE * SIDE * PIXEL };

static const cl_image_format FORMAT = {CL_RGBA, CL_UNSIGNED_INT8};
static unsigned char pattern[MOST_BYTES + 64], bytes[MOST_BYTES];

static void begin(void) {
    open_device();
    for (size_t i = 0; i < sizeof pattern; i++) pattern[i] = (unsigned char)(i % 251);
}

static cl_mem make_image(cl_mem_object_type type, cl_mem_flags flags) {
    const cl_image_desc desc = {.image_type = type,
                                .image_width = SIDE,
                                .image_height = SIDE / 2,
                                .image_depth = SIDE / 2,
                                .image_array_size = LAYERS,
                                .num_mip_levels = LEVELS};
    return MAKE(clCreateImage, context, flags, &FORMAT, &desc, NULL);
}

struct box {
    size_t origin[4], region[3], size;
};

static struct box whole_level(cl_mem_object_type type, size_t level) {
    struct box box = {{0}, {SIDE >> level, 1, 1}, 0};
    int axes = 1;
    if (type != CL_MEM_OBJECT_IMAGE1D && type != CL_MEM_OBJECT_IMAGE1D_ARRAY) box.region[axes++] = SIDE / 2 >> level;
    if (type == CL_MEM_OBJECT_IMAGE3D) box.region[axes++] = SIDE / 2 >> level;
    if (type == CL_MEM_OBJECT_IMAGE1D_ARRAY || type == CL_MEM_OBJECT_IMAGE2D_ARRAY) box.region[axes++] = LAYERS;
    box.origin[axes] = level;
    box.size = box.region[0] * box.region[1] * box.region[2] * PIXEL;
    return box;
}

/* Two pixels of each row, from the second on. */
static struct box strip(cl_mem_object_type type, size_t level) {
    struct box box = whole_level(type, level);
    box.size = box.size / box.region[0] * 2;
    box.origin[0] = 1;
    box.region[0] = 2;
    return box;
}

static void write_levels(cl_mem image, cl_mem_object_type type) {
    for (size_t level = 0; level < LEVELS; level++) {
        const struct box all = whole_level(type, level);
        CHECK(clEnqueueWriteImage(queue, image, CL_TRUE, all.origin, all.region, 0, 0, pattern + 9 * level, NO_EVENTS));
    }
}

static void show_levels(cl_mem image, cl_mem_object_type type) {
    for (size_t level = 0; level < LEVELS; level++) {
        const struct box all = whole_level(type, level);
        CHECK(clEnqueueReadImage(queue, image, CL_TRUE, all.origin, all.region, 0, 0, bytes, NO_EVENTS));
        show("level", bytes, all.size);
    }
}

static void transfer_levels(cl_mem_object_type type) {
    cl_mem image = make_image(type, 0), buffer = make_buffer(MOST_BYTES, pattern);
    const struct box first = strip(type, 0), second = strip(type, 1), third = strip(type, 2);
    write_levels(image, type);
    CHECK(clEnqueueCopyImage(queue, image, image, second.origin, third.origin, third.region, NO_EVENTS));
    CHECK(clEnqueueFillImage(queue, image, (cl_uint[]){1, 2, 3, 4}, second.origin, second.region, NO_EVENTS));
    CHECK(clEnqueueCopyImageToBuffer(queue, image, buffer, third.origin, third.region, 8, NO_EVENTS));
    CHECK(clEnqueueCopyBufferToImage(queue, buffer, image, 0, first.origin, first.region, NO_EVENTS));
    size_t row, slice;
    unsigned char *mapped = MAKE(clEnqueueMapImage, queue, image, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, second.origin,
                                 second.region, &row, &slice, NO_EVENTS);
    mapped[5] += 100;
    CHECK(clEnqueueUnmapMemObject(queue, image, mapped, NO_EVENTS));
    show_levels(image, type);
    CHECK(clReleaseMemObject(image));
    CHECK(clReleaseMemObject(buffer));
}

static void transfers(void) {
    const cl_mem_object_type types[] = {CL_MEM_OBJECT_IMAGE1D, CL_MEM_OBJECT_IMAGE1D_ARRAY, CL_MEM_OBJECT_IMAGE2D,
                                        CL_MEM_OBJECT_IMAGE2D_ARRAY, CL_MEM_OBJECT_IMAGE3D};
    begin();
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) transfer_levels(types[i]);
}

/* A kernel makes each level of an image that the host cannot access. The last launch is behind a user event. */
static void kernels(void) {
    static const char source[] = "kernel void brighten(read_only image2d_t src, write_only image2d_t dst,\n"
                                 "                     sampler_t sampler, int level) {\n"
                                 "    int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
                                 "    float2 size = (float2)(get_global_size(0), get_global_size(1));\n"
                                 "    float2 place = (convert_float2(at) + 0.5f) / size;\n"
                                 "    write_imageui(dst, at, level, read_imageui(src, sampler, place, level) + 1);\n"
                                 "}\n";
    const cl_mem_object_type type = CL_MEM_OBJECT_IMAGE2D;
    const cl_sampler_properties properties[] = {CL_SAMPLER_MIP_FILTER_MODE, CL_FILTER_NEAREST, CL_SAMPLER_LOD_MIN, 0,
                                                CL_SAMPLER_NORMALIZED_COORDS, CL_TRUE, 0};
    begin();
    cl_sampler sampler = MAKE(clCreateSamplerWithProperties, context, properties);
    cl_kernel kernel = make_kernel(build_program(source, ""), "brighten");
    cl_mem src = make_image(type, 0), dst = make_image(type, CL_MEM_HOST_NO_ACCESS);
    cl_event user_event = MAKE(clCreateUserEvent, context);
    write_levels(src, type);
    for (int level = 0; level < LEVELS; level++) {
        const struct box all = whole_level(type, level);
        const cl_event *wait = level == LEVELS - 1 ? &user_event : NULL;
        SET_ARG(kernel, 0, src);
        SET_ARG(kernel, 1, dst);
        SET_ARG(kernel, 2, sampler);
        SET_ARG(kernel, 3, level);
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, all.region, NULL, wait != NULL, wait, NULL));
    }
    CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
    for (int level = 0; level < LEVELS; level++) {
        const struct box all = whole_level(type, level);
        CHECK(clEnqueueCopyImage(queue, dst, src, all.origin, all.origin, all.region, NO_EVENTS));
    }
    show_levels(src, type);
}

MAIN(CASE(transfers), CASE(kernels))
