/* typed [SCALE [SOURCE [OPTIONS]]]: one launch that fills arguments of many types. It includes `gain.h`. */
#include "program.h"

static const char *source =
    "#include \"gain.h\"\n"
    "typedef struct { uchar tag; float2 at; } mark;\n"
    "kernel void fill(global float *reals, global short3 *triples, global mark *marks, global uchar *hidden,\n"
    "                 write_only image2d_t picture, float scale) {\n"
    "    int i = get_global_id(0);\n"
    "    reals[i] = i == 5 ? NAN : reals[i] * scale * GAIN;\n"
    "    triples[i] = (short3)(i, -i, 7);\n"
    "    marks[i] = (mark){i, (float2)(i, 0.5f)};\n"
    "    ((global float *)hidden)[i] = i + 0.25f;\n"
    "    write_imagef(picture, (int2)(i % 4, i / 4), (float4)(i / 255.0f, 0, 1, 1));\n"
    "}\n";

int main(int argc, char **argv) {
    enum { N = 8 };
    float reals[N] = {0, 1, 2, 3, 4, 5, 6, 7}, scale = argc > 1 ? (float)atof(argv[1]) : 2;
    const char *strings[] = {source, argc > 2 ? argv[2] : "\n"};
    open_device();
    cl_program program = MAKE(clCreateProgramWithSource, context, 2, strings, NULL);
    CHECK(clBuildProgram(program, 0, NULL, argc > 3 ? argv[3] : "-I.", NULL, NULL));
    cl_kernel fill = make_kernel(program, "fill");
    const cl_image_desc size = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 4, .image_height = 2};
    const cl_image_format format = {CL_BGRA, CL_UNORM_INT8};
    cl_mem objects[] = {make_buffer(sizeof reals, reals), make_buffer(N * 8, NULL), make_buffer(N * 16, NULL),
                        make_buffer(N * 4, NULL), MAKE(clCreateImage, context, 0, &format, &size, NULL)};
    for (int i = 0; i < 5; i++) SET_ARG(fill, i, objects[i]);
    SET_ARG(fill, 5, scale);
    launch(fill, N, 0);
    show_buffer("reals", objects[0], sizeof reals);
    return 0;
}
