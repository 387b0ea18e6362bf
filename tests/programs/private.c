/* private SOURCE OPTIONS TEXT: launches `k(global uint *out, global const uchar *in)` on bytes that begin with TEXT.
 * A third parameter, if there is one, gets their first 256 by value. */
#include "program.h"

enum { ITEMS = 64, BYTES = 1024 };

int main(int argc, char **argv) {
    static char bytes[BYTES], zeros[BYTES], log[1 << 14];
    if (argc < 4) return 2;
    snprintf(bytes, sizeof bytes, "%s", argv[3]);
    open_device();
    cl_program program = build_program(argv[1], argv[2]);
    CHECK(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_OPTIONS, sizeof log, log, NULL));
    CHECK(clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof log, log, NULL));

    /* The kernel comes from a binary, as from an app's cache. */
    size_t size;
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    unsigned char *binary = malloc(size);
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    program = MAKE(clCreateProgramWithBinary, context, 1, &device, &size, (const unsigned char **)&binary, NULL);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));

    cl_kernel kernel = make_kernel(program, "k");
    cl_mem out = make_buffer(BYTES, zeros), in = make_buffer(BYTES, bytes);
    SET_ARG(kernel, 0, out);
    SET_ARG(kernel, 1, in);
    cl_uint parameters;
    CHECK(clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof parameters, &parameters, NULL));
    if (parameters > 2) CHECK(clSetKernelArg(kernel, 2, 256, bytes));
    launch(kernel, ITEMS, 16);
    show_buffer("out", out, BYTES);
}
