/* Stores into the memory behind CL_MEM_USE_HOST_PTR with no map. Whether kernels see them depends on the driver. */
#include "cases.h"

static const char *const SOURCE =
    BUMP "kernel void bump_image(read_only image2d_t src, global int *dst) {\n"
         "    int i = get_global_id(0); dst[i] = 3 * read_imagei(src, (int2)(i % 8, i / 32)).x + 1; }\n"
         "kernel void wave(global const int *src, global float *dst) {\n"
         "    size_t i = get_global_id(0); dst[i] = native_sin(src[i] / 999.0f) / 3 + 1; }\n";

static int memory[2 * N] __attribute__((aligned(4096)));
static cl_program program;

static cl_mem start_with_buffer(void) {
    open_device();
    use_program(program = build_program(SOURCE, ""));
    return MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, sizeof memory, memory);
}

/* Stores before the first launch, and between that and each later one. */
static void store_and_launch(void) {
    for (int round = 1; round <= 3; round++) {
        for (int i = 0; i < 2 * N; i++) memory[i] = round * i;
        bump_and_show();
    }
}

static void buffer(void) {
    input = start_with_buffer();
    store_and_launch();
}

static void sub_buffer(void) {
    const cl_buffer_region half = {BYTES, BYTES};
    input = MAKE(clCreateSubBuffer, start_with_buffer(), 0, CL_BUFFER_CREATE_TYPE_REGION, &half);
    store_and_launch();
}

static void image(void) {
    const cl_image_format format = {CL_RGBA, CL_SIGNED_INT32};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 8};
    CHECK(clReleaseMemObject(start_with_buffer()));
    input = MAKE(clCreateImage, context, CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR, &format, &shape, memory);
    bump = make_kernel(program, "bump_image");
    store_and_launch();
}

/* With a copy on the device, the host's memory is stale after the first kernel, until the map. */
static void written_by_kernel(void) {
    cl_mem middle = start_with_buffer();
    run_bump(input, middle);
    CHECK(clFinish(queue));
    show("memory", memory, BYTES);
    run_bump(middle, output);
    show_buffer("output", output, BYTES);
    int *mapped = MAKE(clEnqueueMapBuffer, queue, middle, CL_TRUE, CL_MAP_WRITE, 0, sizeof memory, NO_EVENTS);
    mapped[3] = -3;
    CHECK(clEnqueueUnmapMemObject(queue, middle, mapped, NO_EVENTS));
    input = middle;
    bump_and_show();
}

/* The app makes no read at all. Drivers round these results differently. */
static void read_in_place(void) {
    output = start_with_buffer();
    bump = make_kernel(program, "wave");
    run_bump(input, output);
    CHECK(clFinish(queue));
    show("memory", memory, BYTES);
}

MAIN(CASE(read_in_place), CASE(buffer), CASE(sub_buffer), CASE(image), CASE(written_by_kernel))
