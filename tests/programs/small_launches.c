/* small_launches LAUNCHES [out_of_order | large | crash | many_arguments]: tiny launches on two buffers in turn.
 *
 * With `large` those have 256 KiB each, and there is a third in the turn.
 * With `crash`, the last launch stores through a null pointer. With `many_arguments`, a kernel and its clone each get
 * a buffer as their first and as their 41st argument. It prints the reference counts that are left at the end. */
#include "program.h"

#define TEN(type, name) \
    #type " " #name "0, " #type " " #name "1, " #type " " #name "2, " #type " " #name "3, " #type " " #name "4, " \
    #type " " #name "5, " #type " " #name "6, " #type " " #name "7, " #type " " #name "8, " #type " " #name "9, "

enum { ITEMS = 16, LAST_ARGUMENT = 41 };

static const char *source =
    "kernel void add(global int *from, global int *to, int amount, ulong address) {\n"
    "    to[get_global_id(0)] = from[get_global_id(0)] + amount;\n"
    "    if (amount < 0) *(volatile global int *)address = 1;\n"
    "}\n"
    "kernel void wide(global int *from, " TEN(char, a) TEN(short, b) TEN(int, c) TEN(long, d) "global int *to) {\n"
    "    to[get_global_id(0)] = from[get_global_id(0)] + a9 + b9 + c9 + d9;\n"
    "}\n";

static void use_many_arguments(cl_program program, cl_mem *buffers) {
    cl_kernel kernel = make_kernel(program, "wide");
    for (cl_long i = 1; i < LAST_ARGUMENT; i++) CHECK(clSetKernelArg(kernel, i, (size_t)1 << (i - 1) / 10, &i));
    SET_ARG(kernel, 0, buffers[0]);
    SET_ARG(kernel, LAST_ARGUMENT, buffers[1]);
    cl_int status;
    cl_kernel clone = clCloneKernel(kernel, &status);
    CHECK(status);
    SET_ARG(kernel, 0, buffers[1]);
    SET_ARG(kernel, LAST_ARGUMENT, buffers[2]);
    launch(clone, ITEMS, ITEMS);
    launch(kernel, ITEMS, ITEMS);
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    const char *variant = argc > 2 ? argv[2] : "";
    open_device();
    if (!strcmp(variant, "out_of_order")) queue = make_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_program program = build_program(source, "");
    cl_kernel kernel = make_kernel(program, "add");
    cl_int values[ITEMS] = {0}, launches = atoi(argv[1]);
    static char zeros[256 << 10];
    int is_large = !strcmp(variant, "large"), turn = 2 + is_large;
    cl_mem buffers[3];
    for (int i = 0; i < 3; i++) buffers[i] = make_buffer(is_large ? sizeof zeros : sizeof values, zeros);
    cl_ulong address = 0;
    SET_ARG(kernel, 3, address);
    for (cl_int i = 0; i < launches; i++) {
        cl_int amount = i + 1 == launches && !strcmp(variant, "crash") ? -1 : 1;
        SET_ARG(kernel, 0, buffers[i % turn]);
        SET_ARG(kernel, 1, buffers[(i + 1) % turn]);
        SET_ARG(kernel, 2, amount);
        launch(kernel, ITEMS, ITEMS);
        if (!strcmp(variant, "out_of_order")) CHECK(clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL));
    }
    if (!strcmp(variant, "many_arguments")) use_many_arguments(program, buffers);
    read_buffer(buffers[launches % turn], sizeof values, values);
    CHECK(clFinish(queue));
    // A driver may drop its own references a little after the wait has returned.
    usleep(100000);
    cl_uint of_context, of_queue, maps;
    CHECK(clGetMemObjectInfo(buffers[0], CL_MEM_MAP_COUNT, sizeof maps, &maps, NULL));
    CHECK(clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof of_context, &of_context, NULL));
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof of_queue, &of_queue, NULL));
    printf("value %d, context %u, queue %u, maps %u\n", values[0], of_context, of_queue, maps);
    return 0;
}
