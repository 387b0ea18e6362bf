/* Uses image formats that other devices lack. FORMATS lists them, each as an order and a type in hexadecimal. */
#include "cases.h"

enum { WIDTH = 16, HEIGHT = 8, PIXELS = WIDTH * HEIGHT, MOST_BYTES = PIXELS * 16, PITCH = 512 };

static const char SOURCE[] =
    "#define AT (int2)(get_global_id(0), get_global_id(1))\n"
    "#define INDEX (get_global_id(1) * get_global_size(0) + get_global_id(0))\n"
    "constant sampler_t edge = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;\n"
    "constant sampler_t border = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;\n"
    "#define KERNELS(T, S, COLOUR) \\\n"
    "    kernel void sample_##S(read_only image2d_t image, global T *out) { \\\n"
    "        out[INDEX] = read_image##S(image, edge, AT - 1); } \\\n"
    "    kernel void paint_##S(write_only image2d_t image) { \\\n"
    "        int i = INDEX; if (i % 5 != 4) write_image##S(image, AT, COLOUR); }\n"
    "KERNELS(float4, f, (float4)(i, 127 - i, i / 2, i + 1) / 97.0f)\n"
    "KERNELS(int4, i, (int4)(i, -i, i / 2, i + 1))\n"
    "KERNELS(uint4, ui, (uint4)(i, 127 - i, i / 2, i + 1))\n"
    "kernel void by_border(read_only image2d_t image, global float4 *out) {\n"
    "    out[INDEX] = read_imagef(image, border, AT - 1); }\n"
    "kernel void by_border_red(read_only image2d_t image, global float4 *out) {\n"
    "    out[INDEX] = read_imagef(image, border, AT - 1).x; }\n"
    "#ifdef SAMPLER_ARGUMENT\n" /* rusticl 22.3 cannot build this one. */
    "kernel void by_argument(read_only image2d_t image, global float4 *out, sampler_t sampler) {\n"
    "    out[INDEX] = read_imagef(image, sampler, AT - 1); }\n"
    "#endif\n"
    "kernel void by_order(read_only image2d_t image, global int4 *out) {\n"
    "    out[INDEX] = get_image_channel_order(image); }\n"
    "kernel void by_type(read_only image2d_t image, global int4 *out) {\n"
    "    out[INDEX] = get_image_channel_data_type(image); }\n"
    "kernel void shift(read_only image1d_buffer_t src, write_only image1d_buffer_t dst) {\n"
    "    write_imagef(dst, (int)INDEX, read_imagef(src, (int)INDEX).wzyx); }\n";

static cl_program program;
static cl_image_format format;
static cl_mem results;
static unsigned char pattern[PITCH * HEIGHT], bytes[PITCH * HEIGHT];
static const size_t CORNER[3] = {0}, WHOLE[3] = {WIDTH, HEIGHT, 1};

/* Takes the next format from FORMATS. */
static bool next_format(void) {
    static char *rest;
    if (!rest) {
        rest = getenv("FORMATS");
        assert(rest);
        open_device();
        program = build_program(SOURCE, getenv("SAMPLERS") ? "-DSAMPLER_ARGUMENT" : "");
        results = make_buffer(MOST_BYTES, NULL);
    }
    format.image_channel_order = strtoul(rest, &rest, 16);
    format.image_channel_data_type = strtoul(rest, &rest, 16);
    /* Every byte occurs, except where it could make a float subnormal, infinite or NaN. */
    const bool is_float = format.image_channel_data_type >= CL_HALF_FLOAT;
    for (size_t i = 0; i < sizeof pattern; i++) pattern[i] = is_float && i % 2 ? 0x30 + i % 23 : 128 + i * 7;
    return format.image_channel_order;
}

static const char *suffix(void) {
    const cl_channel_type type = format.image_channel_data_type;
    if (type >= CL_SIGNED_INT8 && type <= CL_SIGNED_INT32) return "i";
    return type >= CL_UNSIGNED_INT8 && type <= CL_UNSIGNED_INT32 ? "ui" : "f";
}

static cl_mem make_image(cl_mem_flags flags, void *host) {
    const cl_image_desc desc = {CL_MEM_OBJECT_IMAGE2D, WIDTH, HEIGHT, .image_row_pitch = host ? PITCH : 0};
    return MAKE(clCreateImage, context, flags, &format, &desc, host);
}

/* Launches a kernel over the pixels, with as many of these arguments as are not NULL. */
static void run(const char *name, const char *ending, cl_mem image, cl_mem second, cl_sampler sampler) {
    char full[32];
    snprintf(full, sizeof full, "%s%s", name, ending);
    cl_kernel kernel = make_kernel(program, full);
    SET_ARG(kernel, 0, image);
    if (second) SET_ARG(kernel, 1, second);
    if (sampler) SET_ARG(kernel, 2, sampler);
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, WHOLE, NULL, NO_EVENTS));
    CHECK(clReleaseKernel(kernel));
    if (second == results) show_buffer(name, results, MOST_BYTES);
}

static void show_image(cl_mem image) {
    memset(bytes, 0, sizeof bytes);
    CHECK(clEnqueueReadImage(queue, image, CL_TRUE, CORNER, WHOLE, PITCH, 0, bytes, NO_EVENTS));
    show("image", bytes, sizeof bytes);
}

/* The second kernel must find only what the format holds of the colours that the first wrote. */
static void kernels(void) {
    while (next_format()) {
        cl_mem image = make_image(CL_MEM_COPY_HOST_PTR, pattern);
        run("sample_", suffix(), image, results, NULL);
        run("paint_", suffix(), image, NULL, NULL);
        run("sample_", suffix(), image, results, NULL);
        show_image(image);
        CHECK(clReleaseMemObject(image));
    }
}

static void transfers(void) {
    static unsigned char memory[sizeof pattern];
    const size_t here[3] = {1, 2, 0}, there[3] = {9, 4, 0}, part[3] = {5, 3, 1};
    while (next_format()) {
        cl_mem used = make_image(CL_MEM_USE_HOST_PTR, memcpy(memory, pattern, sizeof pattern));
        cl_mem hidden = make_image(CL_MEM_HOST_NO_ACCESS, NULL), buffer = make_buffer(MOST_BYTES, pattern);
        cl_event user_event = MAKE(clCreateUserEvent, context), written;
        CHECK(clEnqueueWriteImage(queue, used, CL_FALSE, here, part, 96, 0, pattern + 4, 1, &user_event, &written));
        CHECK(clEnqueueCopyImage(queue, used, hidden, CORNER, CORNER, WHOLE, 1, &written, NULL));
        CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
        const void *colour = *suffix() == 'f' ? (void *)(float[]){0.2f, 0.4f, 0.6f, 1} : (void *)(int[]){1, 2, 3, 4};
        CHECK(clEnqueueFillImage(queue, hidden, colour, there, part, NO_EVENTS));
        CHECK(clEnqueueCopyImageToBuffer(queue, used, buffer, here, part, 16, NO_EVENTS));
        CHECK(clEnqueueCopyBufferToImage(queue, buffer, hidden, 0, CORNER, part, NO_EVENTS));
        run("sample_", suffix(), hidden, results, NULL);
        size_t pitch = 0;
        unsigned char *mapped = MAKE(clEnqueueMapImage, queue, used, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, there, part,
                                     &pitch, NULL, NO_EVENTS);
        mapped[pitch] += 100;
        CHECK(clEnqueueUnmapMemObject(queue, used, mapped, NO_EVENTS));
        run("sample_", suffix(), used, results, NULL);
        show_image(used);
        show_buffer("buffer", buffer, MOST_BYTES);
        CHECK(clReleaseMemObject(used));
    }
}

/* The region extends outside the image. */
static void refused_read(void) {
    next_format();
    cl_mem image = make_image(CL_MEM_COPY_HOST_PTR, pattern);
    const cl_int status = clEnqueueReadImage(queue, image, CL_TRUE, (size_t[]){1, 1, 0}, WHOLE, 0, 0, bytes, NO_EVENTS);
    assert(status == CL_INVALID_VALUE);
    run("sample_", suffix(), image, results, NULL);
}

/* What is written to a buffer is read through its image, and the other way round. */
static void views(void) {
    while (next_format()) {
        cl_mem buffers[2], images[2];
        for (int i = 0; i < 2; i++) {
            buffers[i] = make_buffer(MOST_BYTES, pattern);
            const cl_image_desc desc = {CL_MEM_OBJECT_IMAGE1D_BUFFER, PIXELS, .buffer = buffers[i]};
            images[i] = MAKE(clCreateImage, context, CL_MEM_READ_WRITE, &format, &desc, NULL);
        }
        CHECK(clEnqueueWriteBuffer(queue, buffers[0], CL_TRUE, 16, 64, pattern + 100, NO_EVENTS));
        run("shift", "", images[0], images[1], NULL);
        show_buffer("shifted", buffers[1], MOST_BYTES);
    }
}

/* Each kernel depends on the format in one way, or nearly does. */
static void dependent(void) {
    const char *kernels[] = {"by_border", "by_border_red", "by_order", "by_type"};
    while (next_format()) {
        cl_mem image = make_image(CL_MEM_COPY_HOST_PTR, pattern);
        for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) run(kernels[i], "", image, results, NULL);
        for (int mode = CL_ADDRESS_CLAMP_TO_EDGE; getenv("SAMPLERS") && mode <= CL_ADDRESS_CLAMP; mode++)
            run("by_argument", "", image, results, MAKE(clCreateSampler, context, CL_FALSE, mode, CL_FILTER_NEAREST));
    }
}

MAIN(CASE(kernels), CASE(transfers), CASE(refused_read), CASE(views), CASE(dependent))
