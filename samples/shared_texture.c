/* Bug: the kernel that draws into an OpenGL texture indexes its palette with an iteration count, which can pass its
 * end. A GPU may report that only at a later wait, as CL_OUT_OF_RESOURCES, and its queue is dead from then on. It needs
 * no window: a plain image is the texture, unless FAKE_GL is set and the tests' `gl` layer is loaded. */
#include "sample.h"

#include <CL/cl_gl.h>
#include <string.h>

enum { SIDE = 32, COLOURS = 16, GL_TEXTURE_2D = 0x0DE1 };

static const char *source =
    "kernel void iterate(global int *counts) {\n"
    "    float2 c = (float2)(get_global_id(0), get_global_id(1)) / 16 - (float2)(1.5f, 1), z = 0;\n"
    "    int count = 0;\n"
    "    for (; count < 16 && dot(z, z) < 4; count++) z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;\n"
    "    counts[get_global_id(1) * 32 + get_global_id(0)] = count;\n"
    "}\n"
    "kernel void paint(global const int *counts, global const float *palette, write_only image2d_t texture) {\n"
    "    int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
    "    float grey = palette[counts[at.y * 32 + at.x]];\n"
    "    write_imagef(texture, at, (float4)(grey, grey, grey, 1));\n"
    "}\n";

/* Opens the device and makes the texture. Gives whether OpenGL shares it. */
static int open_texture(cl_mem *texture) {
    static unsigned pixels[SIDE * SIDE];
    static struct {
        size_t width, height;
        void *contents;
    } objects[] = {{0, 0, NULL}, {SIDE, SIDE, pixels}};
    static char extensions[1 << 14];
    cl_int status;
    find_device();
    CHECK(clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, sizeof extensions, extensions, NULL));
    const int shares = getenv("FAKE_GL") && strstr(extensions, "cl_khr_gl_sharing");
    const cl_context_properties properties[] = {CL_GL_CONTEXT_KHR, (cl_context_properties)objects, 0};
    context = clCreateContext(shares ? properties : NULL, 1, &device, print_message, NULL, &status);
    CHECK(status);
    queue = make_queue(0);
    const cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = SIDE, .image_height = SIDE};
    *texture = shares ? clCreateFromGLTexture(context, CL_MEM_WRITE_ONLY, GL_TEXTURE_2D, 0, 1, &status)
                      : clCreateImage(context, CL_MEM_WRITE_ONLY, &format, &shape, NULL, &status);
    CHECK(status);
    return shares;
}

int main(void) {
    const size_t range[] = {SIDE, SIDE};
    float greys[COLOURS];
    for (int i = 0; i < COLOURS; i++) greys[i] = (float)i / COLOURS;

    cl_mem texture;
    const int shares = open_texture(&texture);
    cl_program program = build_program(source, "");
    cl_kernel iterate = make_kernel(program, "iterate"), paint = make_kernel(program, "paint");
    cl_mem counts = make_buffer(SIDE * SIDE * sizeof(int), NULL), palette = make_buffer(sizeof greys, greys);
    SET_ARG(iterate, 0, counts);
    SET_ARG(paint, 0, counts);
    SET_ARG(paint, 1, palette);
    SET_ARG(paint, 2, texture);

    if (shares) CHECK(clEnqueueAcquireGLObjects(queue, 1, &texture, 0, NULL, NULL));
    CHECK(clEnqueueNDRangeKernel(queue, iterate, 2, NULL, range, NULL, 0, NULL, NULL));
    CHECK(clEnqueueNDRangeKernel(queue, paint, 2, NULL, range, NULL, 0, NULL, NULL));
    if (shares) CHECK(clEnqueueReleaseGLObjects(queue, 1, &texture, 0, NULL, NULL));
    CHECK(clFinish(queue));
    printf("drew a frame\n");
    return 0;
}
