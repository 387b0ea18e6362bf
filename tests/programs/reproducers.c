/* Mistakes for which the recorded results are not what a reproducer should expect. */
#include "cases.h"

/* The kernel skips every fourth store, and the app reads the whole output. */
static void skipped_store(void) {
    open_device();
    use_program(build_program("kernel void bump(global const int *src, global int *dst) {\n"
                              "    size_t i = get_global_id(0);\n"
                              "    if (src[i] % 4) dst[i] = 3 * src[i] + 1;\n"
                              "}\n",
                              ""));
    bump_and_show();
}

/* The app refills the source of a write that still waits for an event. */
static void early_reuse(void) {
    start();
    cl_event gate = MAKE(clCreateUserEvent, context);
    CHECK(clEnqueueWriteBuffer(queue, input, CL_FALSE, 0, BYTES, ramp, 1, &gate, NULL));
    for (int i = 0; i < N; i++) ramp[i] = i;
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    bump_and_show();
}

/* The first run builds the file that SOURCE names and saves its binary. Later runs load that, whatever has changed. */
static void cached(void) {
    static unsigned char bytes[1 << 22], *binary = bytes;
    open_device();
    FILE *cache = fopen("cache.bin", "rb");
    size_t size = fread(bytes, 1, sizeof bytes, cache ? cache : fopen(getenv("SOURCE"), "rb"));
    cl_program program;
    if (cache) {
        program = MAKE(clCreateProgramWithBinary, context, 1, &device, &size, (const unsigned char **)&binary, NULL);
        CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    } else {
        program = build_program((char *)bytes, "");
        CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
        CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
        FILE *saved = fopen("cache.bin", "wb");
        if (!saved) exit(2);
        fwrite(binary, 1, size, saved);
        fclose(saved);
    }
    use_program(program);
    bump_and_show();
}

MAIN(CASE(skipped_store), CASE(early_reuse), CASE(cached))
