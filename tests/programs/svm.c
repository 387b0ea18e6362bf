/* Shared virtual memory. */
#include "cases.h"

static void *allocate(cl_svm_mem_flags flags, size_t size) {
    void *memory = clSVMAlloc(context, CL_MEM_READ_WRITE | flags, size, 0);
    assert(memory);
    return memory;
}

static void bump_pointers(const void *src, void *dst) {
    CHECK(clSetKernelArgSVMPointer(bump, 0, src));
    CHECK(clSetKernelArgSVMPointer(bump, 1, dst));
    launch(bump, N, 0);
}

static void show_mapped(void *memory, size_t size) {
    CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, memory, size, NO_EVENTS));
    show("mapped", memory, size);
    CHECK(clEnqueueSVMUnmap(queue, memory, NO_EVENTS));
}

static void coarse(void) {
    start();
    int *src = allocate(0, BYTES), *dst = allocate(0, 3 * BYTES), host[N];
    const int nine = 9;
    CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, src, BYTES, NO_EVENTS));
    memcpy(src, ramp, BYTES);
    CHECK(clEnqueueSVMUnmap(queue, src, NO_EVENTS));
    CHECK(clEnqueueSVMMemFill(queue, dst, &nine, sizeof nine, 3 * BYTES, NO_EVENTS));
    CHECK(clEnqueueSVMMemcpy(queue, CL_FALSE, src + 8, ramp, 64, NO_EVENTS));
    bump_pointers(src, dst + N + 32);
    CHECK(clEnqueueSVMMemcpy(queue, CL_FALSE, dst, dst + N + 32, 128, NO_EVENTS));
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, host, dst, BYTES, NO_EVENTS));
    show("copied", host, BYTES);
    show_mapped(dst, 3 * BYTES);
    CHECK(clEnqueueSVMFree(queue, 1, (void *[]){src}, NULL, NULL, NO_EVENTS));
    CHECK(clFinish(queue));
    clSVMFree(context, dst);
}

/* The host changes the memory between launches, with no call. */
static void fine(void) {
    start();
    int *src = allocate(CL_MEM_SVM_FINE_GRAIN_BUFFER, BYTES), *dst = allocate(CL_MEM_SVM_FINE_GRAIN_BUFFER, BYTES);
    memcpy(src, ramp, BYTES);
    bump_pointers(src, dst);
    CHECK(clFinish(queue));
    dst[7] = -dst[8];
    bump_pointers(dst, src);
    CHECK(clFinish(queue));
    show("direct", src, BYTES);
    show_mapped(src, BYTES);
}

/* The kernel reaches the memory that it writes only through a stored pointer. */
static void stored_pointers(void) {
    open_device();
    use_program(
        build_program("typedef struct { global int *from, *to; } route;\n"
                      "kernel void bump(global const route *way) {\n"
                      "    way->to[get_global_id(0)] = 3 * way->from[get_global_id(0)] + 1;\n"
                      "}\n",
                      ""));
    int *ends[2] = {allocate(0, BYTES), allocate(0, 2 * BYTES)}, **route = allocate(0, sizeof ends);
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, ends[0], ramp, BYTES, NO_EVENTS));
    CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, route, sizeof ends, NO_EVENTS));
    route[0] = ends[0];
    route[1] = ends[1] + 16;
    CHECK(clEnqueueSVMUnmap(queue, route, NO_EVENTS));
    CHECK(clSetKernelExecInfo(bump, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof ends, ends));
    CHECK(clSetKernelArgSVMPointer(bump, 0, route));
    launch(bump, N, 0);
    show_mapped(ends[1] + 16, BYTES);
}

static void buffer_over_svm(void) {
    start();
    int *memory = allocate(0, BYTES);
    cl_mem buffer = MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, BYTES, memory);
    run_bump(input, buffer);
    bump_pointers(memory, memory);
    show_buffer("buffer", buffer, BYTES);
}

/* The app's stores reach the buffer only by its copying them. */
static void buffer_copied_from_svm(void) {
    start();
    int *memory = memcpy(allocate(CL_MEM_SVM_FINE_GRAIN_BUFFER, BYTES), ramp, BYTES);
    input = make_buffer(BYTES, memory);
    bump_and_show();
}

/* Nothing but the structure tells which memory the kernel reads. */
static void pointer_in_a_structure(void) {
    open_device();
    use_program(
        build_program("typedef struct { long first; ulong from; } part;\n"
                      "kernel void bump(part of, global int *dst) {\n"
                      "    dst[get_global_id(0)] = ((global int *)of.from)[of.first] + 1;\n"
                      "}\n",
                      ""));
    struct {
        cl_long first;
        int *from;
    } part = {3, memcpy(allocate(CL_MEM_SVM_FINE_GRAIN_BUFFER, BYTES), ramp, BYTES)};
    SET_ARG(bump, 0, part);
    SET_ARG(bump, 1, output);
    launch(bump, N, 0);
    show_buffer("output", output, BYTES);
}

static void CL_CALLBACK keep(cl_command_queue on, cl_uint count, void **pointers, void *data) {
    (void)on, (void)count, (void)pointers, (void)data;
}

/* The function that should free the memory keeps it for another use. */
static void pooled(void) {
    start();
    int *memory = allocate(0, BYTES);
    CHECK(clEnqueueSVMFree(queue, 1, (void *[]){memory}, keep, NULL, NO_EVENTS));
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, memory, ramp, BYTES, NO_EVENTS));
    bump_pointers(memory, memory);
    show_mapped(memory, BYTES);
}

/* A buffer holds a pointer to freed memory. The next allocation gets that address in a replay, but not here. */
static void stale_pointer(void) {
    const size_t own_mapping = 33 << 20;
    start();
    void *table[N] = {allocate(0, own_mapping)};
    cl_mem holder = make_buffer(sizeof table, table), copy = make_buffer(sizeof table, NULL);
    clSVMFree(context, table[0]);
    void *volatile in_the_way = malloc(own_mapping);
    allocate(0, own_mapping);
    free(in_the_way);
    bump_and_show();
    CHECK(clEnqueueReadBuffer(queue, holder, CL_TRUE, 0, sizeof table, table, NO_EVENTS));
    CHECK(clEnqueueCopyBuffer(queue, holder, copy, 0, 0, 328, NO_EVENTS));
    CHECK(clFinish(queue));
}

MAIN(CASE(buffer_copied_from_svm), CASE(pointer_in_a_structure), CASE(pooled), CASE(coarse), CASE(fine),
     CASE(stored_pointers), CASE(buffer_over_svm), CASE(stale_pointer))
