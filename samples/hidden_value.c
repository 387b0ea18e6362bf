/* Bug: a vector of length zero is normalised, which gives NaN. The length is a private variable that the app never
 * sees. Arguments are passed on as build options, so that `-g` can be tried. */
#include "sample.h"

static const char *source =
    "kernel void directions(global float2 *points) {\n"
    "    size_t i = get_global_id(0);\n"
    "    float2 offset = points[i] - (float2)(3, 6);\n"
    "    float distance = length(offset);\n"
    "    points[i] = offset / distance;\n"
    "}\n";

int main(int argc, char **argv) {
    enum { N = 8 };
    float points[N][2];
    for (int i = 0; i < N; i++) points[i][0] = (float)i, points[i][1] = 2.0f * (float)i;

    open_device();
    cl_kernel directions = make_kernel(build_program(source, argc > 1 ? argv[1] : ""), "directions");
    cl_mem buffer = make_buffer(sizeof points, points);
    SET_ARG(directions, 0, buffer);
    launch(directions, N, 0);

    read_buffer(buffer, sizeof points, points);
    printf("points[3].x = %f (should be a number)\n", points[3][0]);
    return 0;
}
