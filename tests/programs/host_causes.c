/* Apps that use up the device's memory or time, load stale binaries, or have a bug in only some launches. With FIXED
 * set, each is corrected. */
#include "cases.h"

#include <time.h>

static bool is_fixed(void) { return getenv("FIXED"); }

enum { FRAMES = 24, FRAME_BYTES = 256 << 10 };

/* Each frame makes a new output and forgets it. With OVERRUN set, the last launch also reads past its input. */
static void leak_buffers(void) {
    start();
    for (int frame = 0; frame < FRAMES; frame++) {
        cl_mem scratch = make_buffer(FRAME_BYTES, NULL);
        SET_ARG(bump, 0, input);
        SET_ARG(bump, 1, scratch);
        launch(bump, getenv("OVERRUN") && frame == FRAMES - 1 ? N + 1 : N, 0);
        CHECK(clFinish(queue));
        if (is_fixed()) CHECK(clReleaseMemObject(scratch));
    }
}

static void leak_images(void) {
    const cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 256, .image_height = 256};
    open_device();
    for (int frame = 0; frame < FRAMES; frame++) MAKE(clCreateImage, context, 0, &format, &shape, NULL);
}

static void leak_svm(void) {
    open_device();
    for (int frame = 0; frame < FRAMES; frame++)
        if (!clSVMAlloc(context, CL_MEM_READ_WRITE, FRAME_BYTES, 0)) exit(1);
}

/* Releases each buffer, but not the sub-buffer that keeps it alive. */
static void leak_views(void) {
    open_device();
    for (int frame = 0; frame < FRAMES; frame++) {
        cl_mem whole = make_buffer(FRAME_BYTES, NULL);
        MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 64});
        CHECK(clReleaseMemObject(whole));
    }
}

/* Runs one launch that takes about 1.3 s of processor time on any machine, or a tenth of it. */
static void long_launch(void) {
    open_device();
    cl_kernel spin = make_kernel(build_program("kernel void spin(global uint *state, uint rounds) {\n"
                                               "    uint x = state[0];\n"
                                               "    while (rounds--) x = x * x + (x >> 3) + 1;\n"
                                               "    state[0] = x;\n"
                                               "}\n",
                                               ""),
                                 "spin");
    cl_mem state = make_buffer(sizeof(cl_uint), &(cl_uint){7});
    cl_uint rounds = 20 * 1000 * 1000;
    SET_ARG(spin, 0, state);
    /* The first launch compiles the kernel, and the second measures it. */
    for (int step = 0; step < 3; step++) {
        const clock_t started = clock();
        SET_ARG(spin, 1, rounds);
        launch(spin, 1, 1);
        CHECK(clFinish(queue));
        if (step == 1) rounds *= (is_fixed() ? 0.13 : 1.3) * CLOCKS_PER_SEC / (clock() - started);
    }
}

/* Two launches and a read. Unless it is fixed, the second launch writes one value too many. */
static void two_launches(void) {
    start();
    run_bump(input, output);
    const char *source = "kernel void clear(global int *v) { v[get_global_id(0)] = 0; }";
    cl_kernel clear = make_kernel(build_program(source, ""), "clear");
    cl_mem half = make_buffer(BYTES / 2 - (is_fixed() ? 0 : sizeof(int)), NULL);
    SET_ARG(clear, 0, half);
    launch(clear, N / 2, 0);
    show_buffer("output", output, BYTES);
}

/* Builds a second program after a launch that, unless it is fixed, has overwritten memory. */
static void build_after_launch(void) {
    two_launches();
    build_program("kernel void later(void) {}", "");
}

/* Loads its kernel from the file that CACHE names, or else builds it and writes that file. */
static void cached(void) {
    static unsigned char binary[1 << 22];
    unsigned char *bytes = binary;
    size_t size;
    cl_program program;
    open_device();
    FILE *file = fopen(getenv("CACHE"), "rb");
    if (file) {
        size = fread(binary, 1, sizeof binary, file);
        program = MAKE(clCreateProgramWithBinary, context, 1, &device, &size, (const unsigned char **)&bytes, NULL);
        CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    } else {
        program = build_program(BUMP, "");
        CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
        CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL));
        fwrite(binary, 1, size, file = fopen(getenv("CACHE"), "wb"));
    }
    fclose(file);
    use_program(program);
    bump_and_show();
}

/* Among many steps of one kernel, two have a count that is no multiple of 4, and those write past it. */
static void odd_steps(void) {
    open_device();
    cl_kernel mark = make_kernel(build_program("kernel void mark(global int *v, int count, int step) {\n"
                                               "    for (int i = 4 * get_global_id(0), n = 0; n < 4; n++, i++)\n"
                                               "        if (IS_INSIDE) v[i] = step;\n"
                                               "}\n",
                                               is_fixed() ? "-DIS_INSIDE=i<count" : "-DIS_INSIDE=i-n<count"),
                                 "mark");
    const int steps = atoi(getenv("STEPS"));
    for (int step = 0; step < steps; step++) {
        const int count = step % (steps / 3) ? N : N - step / (steps / 3);
        cl_mem values = make_buffer(count * sizeof(int), ramp);
        SET_ARG(mark, 0, values);
        SET_ARG(mark, 1, count);
        SET_ARG(mark, 2, step);
        launch(mark, N / 4, 16);
        CHECK(clReleaseMemObject(values));
    }
    CHECK(clFinish(queue));
}

MAIN(CASE(leak_buffers), CASE(leak_images), CASE(leak_svm), CASE(leak_views), CASE(long_launch), CASE(two_launches),
     CASE(build_after_launch), CASE(cached), CASE(odd_steps))
