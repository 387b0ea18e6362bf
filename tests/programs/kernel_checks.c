/* Usage: kernel_checks SOURCE OPTIONS KERNEL... Launches these kernels of kernel_checks.cl, whose text is SOURCE. */
#include "cases.h"

int main(int argc, char **argv) {
    open_device();
    make_buffers();
    cl_program program = build_program(argv[1], argv[2]);
    cl_mem table = make_buffer(16 * sizeof(int), ramp);
    /* What a kernel writes just past it does the app no harm. */
    cl_mem parent = make_buffer(2 * BYTES, (int[2 * N]){0});
    output = MAKE(clCreateSubBuffer, parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, BYTES});
    for (int at = 3; at < argc; at++) {
        cl_kernel kernel = make_kernel(program, argv[at]);
        if (strstr(argv[at], "image")) {
            const cl_image_format format = {CL_RGBA, CL_SIGNED_INT32};
            cl_mem image = MAKE(clCreateImage2D, context, CL_MEM_WRITE_ONLY, &format, 250, 4, 0, NULL);
            SET_ARG(kernel, 0, image);
        } else {
            SET_ARG(kernel, 0, input);
            SET_ARG(kernel, 1, output);
            CHECK(clSetKernelArg(kernel, 2, 64 * sizeof(int), NULL));
            SET_ARG(kernel, 3, table);
        }
        launch(kernel, N, 64);
        CHECK(clFinish(queue));
    }
    show_buffer("output", output, BYTES);
}
