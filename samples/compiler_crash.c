/* A correct program with a 700-line kernel, for a compiler that crashes when a source holds both a `popcount` and a
 * `rotate`. docs/reduce.md plants that crash in a driver, and cuts the kernel down to those two lines. */
#include "sample.h"

#include <string.h>

static char source[1 << 16];

#define WRITE(...) snprintf(source + strlen(source), sizeof source - strlen(source), __VA_ARGS__)

/* Stands for a large kernel that nobody wants to cut down by hand: 58 steps of 11 lines, and a call of each. */
static void write_source(void) {
    enum { STEPS = 58 };
    for (int step = 0; step < STEPS; step++) {
        WRITE("uint step%d(uint x) {\n    uint y = x * %du + 1u;\n", step, 2 * step + 3);
        WRITE("    for (int i = 0; i < 3; i++) {\n        if (y & 1u) {\n");
        WRITE("            y += %s;\n", step == 9 ? "popcount(x)" : step == 47 ? "rotate(x, 5u)" : "x >> 3");
        WRITE("        }\n        y ^= y >> 7;\n    }\n    return y;\n}\n\n");
    }
    WRITE("kernel void stir(global uint *values) {\n    uint x = values[get_global_id(0)];\n");
    for (int step = 0; step < STEPS; step++) WRITE("    x = step%d(x);\n", step);
    WRITE("    values[get_global_id(0)] = x;\n}\n");
}

int main(void) {
    enum { N = 64 };
    cl_uint values[N];
    for (cl_uint i = 0; i < N; i++) values[i] = i;

    write_source();
    open_device();
    cl_kernel stir = make_kernel(build_program(source, ""), "stir");
    cl_mem buffer = make_buffer(sizeof values, values);
    SET_ARG(stir, 0, buffer);
    launch(stir, N, 0);

    read_buffer(buffer, sizeof values, values);
    printf("values[1] = %u\n", values[1]);
    return 0;
}
