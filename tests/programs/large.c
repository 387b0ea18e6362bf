/* Makes small, awkward changes to a large piece of memory: `large KIND`, where KIND says how that is made. */
#include "program.h"

#include <stdatomic.h>

/* 300 blocks and a short one. */
enum { BLOCK = 8192, WORDS = 300 * BLOCK + 100, BYTES = WORDS * sizeof(cl_uint) };

static const char *SOURCE =
    "kernel void fill(global uint *v) { uint i = get_global_id(0); v[i] = i / 8192 % 3 ? i * i * 2654435761u : 0; }\n"
    "kernel void swap(global uint *v, uint a, uint b) {\n"
    "    uint i = get_global_id(0), held = v[a + i];\n"
    "    v[a + i] = v[b + i], v[b + i] = held;\n"
    "}\n"
    "kernel void move(global uint *v, uint a, uint b) { v[a] += 0x80000001u, v[b] -= 0x80000001u; }\n";

static cl_mem buffer;
static void *svm;
static atomic_int has_ended;

static void CL_CALLBACK note_end(cl_context ended, void *data) { (void)ended, (void)data, has_ended = 1; }

static void run(cl_program program, const char *name, size_t items, cl_uint a, cl_uint b) {
    cl_kernel kernel = make_kernel(program, name);
    if (svm) CHECK(clSetKernelArgSVMPointer(kernel, 0, svm));
    else SET_ARG(kernel, 0, buffer);
    if (a != b) {
        SET_ARG(kernel, 1, a);
        SET_ARG(kernel, 2, b);
    }
    launch(kernel, items, 1);
    CHECK(clFinish(queue));
    CHECK(clReleaseKernel(kernel));
}

/* The driver's threads let go of their references in their own time. */
static cl_uint settled_references(cl_uint expected) {
    cl_uint count = 0;
    for (int tries = 0; tries < 500 && count != expected; tries++, usleep(10000))
        CHECK(clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL));
    return count;
}

int main(int argc, char **argv) {
    const char *kind = argc > 1 ? argv[1] : "plain";
    open_device();
    CHECK(clSetContextDestructorCallback(context, note_end, NULL));
    cl_program program = build_program(SOURCE, "");
    const cl_mem_flags flags = !strcmp(kind, "hidden")       ? CL_MEM_HOST_NO_ACCESS
                               : !strcmp(kind, "write-only") ? CL_MEM_WRITE_ONLY
                                                             : CL_MEM_READ_WRITE;
    if (!strcmp(kind, "svm")) svm = clSVMAlloc(context, flags, BYTES, 0);
    else buffer = MAKE(clCreateBuffer, context, flags, BYTES, NULL);

    run(program, "fill", WORDS, 0, 0);
    /* Two words; two blocks, and back; two that cancel, in a block of zeros; and into the short block. */
    run(program, "swap", 1, BLOCK + 5, BLOCK + 9);
    run(program, "swap", BLOCK, 4 * BLOCK, 200 * BLOCK);
    run(program, "swap", BLOCK, 4 * BLOCK, 200 * BLOCK);
    run(program, "move", 1, 6 * BLOCK + 2, 6 * BLOCK + 4);
    run(program, "move", 1, 299 * BLOCK, WORDS - 1);
    if (buffer) {
        /* Blocks that begin at an odd byte. */
        CHECK(clEnqueueCopyBuffer(queue, buffer, buffer, 4 * BLOCK + 1, BYTES / 2 + 3, BYTES / 4, NO_EVENTS));
        CHECK(clFinish(queue));
    }

    if (svm) clSVMFree(context, svm);
    else CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseProgram(program));
    CHECK(clReleaseCommandQueue(queue));
    if (argc > 2) printf("references %u\n", settled_references(1));
    CHECK(clReleaseContext(context));
    for (int tries = 0; tries < 500 && !has_ended; tries++) usleep(10000);
    printf("the context %s\n", has_ended ? "ended" : "lives on");
}
