/* chain [LAUNCHES [ENDING]]: launches `wave` back and forth between two buffers of 256 floats, then reads one.
 *
 * Each launch multiplies any error in its input, so rounding that piled up would show. A third buffer, of 1000 bytes,
 * is no argument of `wave`; `total` adds it up at the end. ENDING is `kill` (SIGKILL after the last launch), `watch`
 * (read back after every tenth launch) or `stuck` (always read the first buffer). */
#include "program.h"

#include "../platform/system.h"

static const char *source =
    "kernel void wave(global const float *src, global float *dst) {\n"
    "    size_t i = get_global_id(0);\n"
    "    dst[i] = 2.0f + sin(3.0f * src[i]);\n"
    "}\n"
    "kernel void total(global const int *values, global int *sum) {\n"
    "    int all = 0;\n"
    "    for (int i = 0; i < 250; i++) all += values[i];\n"
    "    *sum = all;\n"
    "}\n";

int main(int argc, char **argv) {
    enum { N = 256, OTHERS = 250 };
    const int launches = argc > 1 ? atoi(argv[1]) : 200;
    const char *ending = argc > 2 ? argv[2] : "";
    float values[N];
    int other_values[OTHERS], sum = 0;
    for (int i = 0; i < N; i++) values[i] = 1 + (float)i / N;
    for (int i = 0; i < OTHERS; i++) other_values[i] = i;

    open_device();
    cl_program program = build_program(source, "");
    cl_kernel wave = make_kernel(program, "wave"), total = make_kernel(program, "total");
    cl_mem buffers[2] = {make_buffer(sizeof values, values), make_buffer(sizeof values, NULL)};
    cl_mem other = make_buffer(sizeof other_values, other_values), sum_buffer = make_buffer(sizeof sum, &sum);
    for (int i = 0; i < launches; i++) {
        SET_ARG(wave, 0, buffers[strcmp(ending, "stuck") ? i % 2 : 0]);
        SET_ARG(wave, 1, buffers[1 - i % 2]);
        launch(wave, N, 64);
        if (!strcmp(ending, "watch") && i % 10 == 9) show_buffer("so far", buffers[1 - i % 2], sizeof values);
    }
    if (!strcmp(ending, "kill")) kill_process();
    show_buffer("wave", buffers[launches % 2], sizeof values);

    SET_ARG(total, 0, other);
    SET_ARG(total, 1, sum_buffer);
    launch(total, 1, 1);
    read_buffer(sum_buffer, sizeof sum, &sum);
    printf("total %d\n", sum);
    return 0;
}
