/* Kernels whose times are known from their inputs, in an app that profiles them itself.
 *
 *     timed drain           a kernel that is slow only on the data that the one before it leaves, and that it destroys
 *     timed STEPS...        for each number, 20 launches of a kernel that takes so many steps: spin0, spin1, ...
 *
 * It prints each kernel's name and the median of its times, in seconds. */
#include "program.h"

enum { ITEMS = 256, LAUNCHES = 20, MOST_KERNELS = 4 };

#define SPIN(name) "kernel void " name "(global uint *out, uint steps) { out[get_global_id(0)] = mix_bits(steps); }\n"

static const char SOURCE[] =
    "uint mix_bits(uint steps) {\n"
    "    uint bits = get_global_id(0) + 1;\n"
    "    for (uint step = 0; step < steps; step++) bits = (bits ^ bits >> 7) * 2654435761u;\n"
    "    return bits;\n"
    "}\n"
    "kernel void plan(global uint *work, uint steps) { work[get_global_id(0)] = steps; }\n"
    "kernel void drain(global uint *work) {\n"
    "    size_t at = get_global_id(0);\n"
    "    work[at] = mix_bits(work[at]) & 1;\n"
    "}\n" SPIN("spin0") SPIN("spin1") SPIN("spin2") SPIN("spin3");

static cl_program program;
static cl_mem values;

static int ascending(const void *a, const void *b) {
    const cl_ulong first = *(const cl_ulong *)a, second = *(const cl_ulong *)b;
    return (first > second) - (first < second);
}

/* Without `steps`, the kernel has no such parameter. */
static void run(const char *name, cl_uint steps, int launches) {
    cl_kernel kernel = make_kernel(program, name);
    const size_t items = ITEMS, group = 32;
    cl_event events[LAUNCHES];
    cl_ulong times[LAUNCHES] = {0};
    SET_ARG(kernel, 0, values);
    if (steps) SET_ARG(kernel, 1, steps);
    for (int i = 0; i < launches; i++)
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, &events[i]));
    CHECK(clFinish(queue));
    for (int i = 0; i < launches; i++) {
        cl_ulong start, end;
        CHECK(clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
        CHECK(clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
        CHECK(clReleaseEvent(events[i]));
        times[i] = end - start;
    }
    qsort(times, launches, sizeof *times, ascending);
    printf("%s %.9f\n", name, times[launches / 2] / 1e9);
}

int main(int argc, char **argv) {
    open_device();
    queue = make_queue(CL_QUEUE_PROFILING_ENABLE);
    program = build_program(SOURCE, "");
    values = make_buffer(ITEMS * sizeof(cl_uint), NULL);
    if (argc > 1 && !strcmp(argv[1], "drain")) {
        run("plan", 40000, 1);
        run("drain", 0, 1);
    } else {
        for (int i = 0; i + 1 < argc && i < MOST_KERNELS; i++) {
            char name[16];
            snprintf(name, sizeof name, "spin%d", i);
            run(name, (cl_uint)atoi(argv[i + 1]), LAUNCHES);
        }
    }
    show_buffer("values", values, ITEMS * sizeof(cl_uint));
    return 0;
}
