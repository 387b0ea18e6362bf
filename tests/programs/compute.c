/* compute SOURCE [OPTIONS [CHANNEL_TYPE]]: launches `k(out, global const float *in, global int *count)` once.
 *
 * There are 1024 work-items, in groups of 16 or of $GROUP_SIZE. `in` holds 4096 floats scattered over (0, 1), and
 * `count` is 0. `out` is 64 KiB of zeros, or a 32 x 32 RGBA image with the given cl_channel_type. It is read back and
 * saved as out.bin. */
#include "program.h"

#include <stdbool.h>

enum { ITEMS = 1024, INPUTS = 4096, SIDE = 32, BYTES = 1 << 16 };

int main(int argc, char **argv) {
    static float inputs[INPUTS];
    static char bytes[BYTES];
    uint32_t state = 1;
    int zero = 0;
    for (int i = 0; i < INPUTS; i++) {
        state = state * 1664525u + 1013904223u;
        inputs[i] = ((float)(state >> 9) + 0.5f) / (1 << 23);
    }
    if (argc < 2) return 2;

    open_device();
    cl_kernel kernel = make_kernel(build_program(argv[1], argc > 2 ? argv[2] : ""), "k");
    const bool image = argc > 3;
    const cl_image_format format = {CL_RGBA, image ? (cl_channel_type)strtoul(argv[3], NULL, 0) : 0};
    cl_mem out = image ? MAKE(clCreateImage2D, context, CL_MEM_COPY_HOST_PTR, &format, SIDE, SIDE, 0, bytes)
                       : make_buffer(BYTES, bytes);
    cl_mem in = make_buffer(sizeof inputs, inputs), count = make_buffer(sizeof zero, &zero);
    SET_ARG(kernel, 0, out);
    SET_ARG(kernel, 1, in);
    SET_ARG(kernel, 2, count);
    const char *group_size = getenv("GROUP_SIZE");
    launch(kernel, ITEMS, group_size ? strtoul(group_size, NULL, 10) : 16);

    const size_t origin[3] = {0, 0, 0}, region[3] = {SIDE, SIDE, 1};
    if (image) CHECK(clEnqueueReadImage(queue, out, CL_TRUE, origin, region, 0, 0, bytes, NO_EVENTS));
    else read_buffer(out, BYTES, bytes);
    FILE *file = fopen("out.bin", "wb");
    return !file || fwrite(bytes, 1, BYTES, file) != BYTES || fclose(file);
}
