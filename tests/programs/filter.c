/* filter SAMPLER linear|nearest: resamples an image of floats once, through the sampler that SAMPLER names.
 *
 * `given` is a sampler argument with the named filter, and `outside` is a linear one at the program's top level. */
#include "program.h"

enum { SIDE = 32, ITEMS = SIDE * SIDE };

static const char *source =
    "constant sampler_t outside = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;\n"
    "kernel void k(global float *out, read_only image2d_t in, sampler_t given) {\n"
    "    int i = get_global_id(0);\n"
    "    float2 at = 1 + 0.73f * (float2)(i % 32, i / 32);\n"
    "    out[i] = read_imagef(in, SAMPLER, at).x;\n"
    "}\n";

int main(int argc, char **argv) {
    static float pixels[4 * ITEMS], zeros[ITEMS];
    char options[64];
    for (int i = 0; i < 4 * ITEMS; i++) pixels[i] = (float)(i * 7919 % 1000) / 1000;
    if (argc < 3) return 2;
    snprintf(options, sizeof options, "-DSAMPLER=%s", argv[1]);

    open_device();
    cl_kernel kernel = make_kernel(build_program(source, options), "k");
    const cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_mem in = MAKE(clCreateImage2D, context, CL_MEM_COPY_HOST_PTR, &format, SIDE, SIDE, 0, pixels);
    cl_mem out = make_buffer(sizeof zeros, zeros);
    const cl_filter_mode filter = strcmp(argv[2], "linear") ? CL_FILTER_NEAREST : CL_FILTER_LINEAR;
    cl_sampler given = MAKE(clCreateSampler, context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, filter);
    SET_ARG(kernel, 0, out);
    SET_ARG(kernel, 1, in);
    SET_ARG(kernel, 2, given);
    launch(kernel, ITEMS, 16);
    show_buffer("out", out, sizeof zeros);
    return 0;
}
