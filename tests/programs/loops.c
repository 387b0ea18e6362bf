/* Loops of tiny launches, whose results depend on every argument and on the order of the launches. Each loop has 100
 * rounds. Last comes a launch that waits for a user event, so a replay has to know the arguments that the loops left. */
#include "program.h"

enum { N = 16, ROUNDS = 100 };

static const char *source =
    "kernel void stir(global uint *values, uint term) {\n"
    "    values[get_global_id(0)] = values[get_global_id(0)] * 31 + term;\n"
    "}\n"
    "kernel void step_to(global const uint *from, global uint *to) {\n"
    "    to[get_global_id(0)] = from[get_global_id(0)] * 7 + 1;\n"
    "}\n";

static void stir_in(cl_kernel stir, cl_uint term, size_t items) {
    SET_ARG(stir, 1, term);
    launch(stir, items, 1);
}

int main(void) {
    cl_uint values[N] = {0};
    open_device();
    cl_program program = build_program(source, "");
    cl_kernel stir = make_kernel(program, "stir"), step = make_kernel(program, "step_to");
    cl_mem buffers[2] = {make_buffer(sizeof values, values), make_buffer(sizeof values, NULL)};

    /* One launch, with a new scalar each time. */
    SET_ARG(stir, 0, buffers[0]);
    for (cl_uint i = 0; i < ROUNDS; i++) stir_in(stir, i, N);

    /* Two kernels and two sizes, on buffers that change places. */
    for (cl_uint i = 0; i < ROUNDS; i++) {
        SET_ARG(step, 0, buffers[i % 2]);
        SET_ARG(step, 1, buffers[1 - i % 2]);
        launch(step, N, 1);
        SET_ARG(stir, 0, buffers[1 - i % 2]);
        stir_in(stir, i * i, i % 3 ? N : N / 2);
    }

    cl_int status;
    cl_event gate = clCreateUserEvent(context, &status);
    CHECK(status);
    size_t items = N, group = 1;
    CHECK(clEnqueueNDRangeKernel(queue, stir, 1, NULL, &items, &group, 1, &gate, NULL));
    cl_uint other = 12345;
    SET_ARG(stir, 0, buffers[1]);
    SET_ARG(stir, 1, other);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));

    read_buffer(buffers[0], sizeof values, values);
    printf("%u %u\n", values[0], values[N - 1]);
    return 0;
}
