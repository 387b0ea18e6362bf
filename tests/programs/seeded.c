/* seeded [FILE KERNEL [X Y Z W]...]: launches `KERNEL(global uchar *out, global const float *in)`.
 *
 * With numbers, it launches once for each four, which it passes as a third argument of type uint4. Each launch starts
 * from zeros in `out`, and what it leaves there is appended to out.bin. Without arguments, it prints the device's
 * extensions.
 *
 * Each of the 16 work-items has 64 floats of `in`, scattered over (0, 1). Half of those of the last six are changed:
 * to negative, large, tiny and subnormal numbers, to zeros, and to infinities. */
#include "program.h"

#include <math.h>

enum { ITEMS = 16, EACH = 64, BYTES = 1 << 19 };

static char text[1 << 22];

static cl_mem make_inputs(void) {
    static const float factors[ITEMS] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -3, 1e4f, 1e-20f, 1e-39f, -0.0f, INFINITY};
    float inputs[ITEMS * EACH];
    uint32_t state = 1;
    for (int i = 0; i < ITEMS * EACH; i++) {
        state = state * 1664525u + 1013904223u;
        inputs[i] = ((float)(state >> 9) + 0.5f) / (1 << 23) * (state & 1 << 20 ? factors[i / EACH] : 1);
    }
    return make_buffer(sizeof inputs, inputs);
}

static void run(cl_kernel kernel, FILE *results) {
    static char bytes[BYTES];
    cl_mem out = make_buffer(BYTES, memset(bytes, 0, BYTES));
    SET_ARG(kernel, 0, out);
    launch(kernel, ITEMS, 1);
    read_buffer(out, BYTES, bytes);
    if (fwrite(bytes, 1, BYTES, results) != BYTES) exit(1);
}

int main(int argc, char **argv) {
    open_device();
    if (argc < 3) {
        CHECK(clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, sizeof text, text, NULL));
        return puts(text) < 0;
    }
    FILE *source = fopen(argv[1], "rb"), *results = fopen("out.bin", "wb");
    if (!source || !results || !fread(text, 1, sizeof text - 1, source) || fclose(source)) exit(1);

    cl_kernel kernel = make_kernel(build_program(text, "-w"), argv[2]);
    cl_mem in = make_inputs();
    SET_ARG(kernel, 1, in);
    if (argc == 3) run(kernel, results);
    for (int at = 3; at + 4 <= argc; at += 4) {
        cl_uint4 seeds;
        for (int lane = 0; lane < 4; lane++) seeds.s[lane] = (cl_uint)strtoul(argv[at + lane], NULL, 0);
        SET_ARG(kernel, 2, seeds);
        run(kernel, results);
    }
    return fclose(results);
}
