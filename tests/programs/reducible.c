/* reducible CASE [write-only]: one program, of which each kernel reaches only a part.
 *
 * `scale` is correct. `sum` leaves out the barriers of its last steps, as code for GPUs with wide warps does, and
 * `safe_sum` has them all. The app launches `ramp`, then the kernel CASE, and reads the result. With
 * `write-only` it also creates CASE's input with the wrong flag. */
#include "program.h"

static const char *source =
    "/* Sums and scaling. */\n"
    "#define GROUP 64\n"
    "#define NEVER_USED 3\n"
    "typedef struct { int low, high; } Bounds;\n"
    "\n"
    "#if 0\n"
    "int retired(int x) { return x; }\n"
    "#endif\n"
    "int width(Bounds bounds) { return bounds.high - bounds.low; }\n"
    "int triple(int x) {\n"
    "    return 3 * x;\n"
    "}\n"
    "int add_up(int value, local int *partial, int last_barrier) {\n"
    "    int id = get_local_id(0);\n"
    "    partial[id] = value;\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    for (int step = GROUP / 2; step > 0; step /= 2) {\n"
    "        if (id < step) partial[id] += partial[id + step];\n"
    "        if (step >= last_barrier) barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    }\n"
    "    return id == 0 ? partial[0] : 0;\n"
    "}\n"
    "kernel void ramp(global int *out) { out[get_global_id(0)] = 1 + get_global_id(0); }\n"
    "kernel void scale(global const int *in, global int *out) {\n"
    "    int i = get_global_id(0);\n"
    "    int value;\n"
    "    value = in[i];\n"
    "    out[2 * i + 1] = value / 7;\n"
    "    out[2 * i] = triple(value) + 100;\n"
    "}\n"
    "kernel void sum(global const int *in, global int *out) {\n"
    "    local int partial[GROUP];\n"
    "    int unrelated = triple(in[0]);\n"
    "    int total = add_up(in[get_global_id(0)], partial, 4);\n"
    "    if (get_local_id(0) == 0) out[get_group_id(0)] = total;\n"
    "}\n"
    "kernel void safe_sum(global const int *in, global int *out) {\n"
    "    local int partial[GROUP];\n"
    "    int total = add_up(in[get_global_id(0)], partial, 1);\n"
    "    if (get_local_id(0) == 0) out[get_group_id(0)] = total;\n"
    "}\n";

int main(int argc, char **argv) {
    enum { N = 128 };
    static int zeros[2 * N];
    open_device();
    cl_program program = build_program(source, "");
    cl_kernel ramp = make_kernel(program, "ramp"), chosen = make_kernel(program, argc > 1 ? argv[1] : "scale");
    const cl_mem_flags flags = argc > 2 ? CL_MEM_WRITE_ONLY : CL_MEM_READ_WRITE;
    cl_mem in = MAKE(clCreateBuffer, context, flags, N * sizeof(int), NULL), out = make_buffer(sizeof zeros, zeros);
    SET_ARG(ramp, 0, in);
    launch(ramp, N, 64);
    SET_ARG(chosen, 0, in);
    SET_ARG(chosen, 1, out);
    launch(chosen, N, 64);
    show_buffer("out", out, sizeof zeros);
    return 0;
}
