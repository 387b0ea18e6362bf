/* Changes values in every way that `history` follows. */
#include "cases.h"

/* Each kernel stores to `out` in another way. The tests find a store's line by its comment. */
static const char STORES[] =
    "typedef struct { int count; float4 sum; } cell;\n"
    "void put(global int *to, int at) { to[at] = -at; /* helper */ }\n"
    "#define STORE(p, v) *(global int *)(p) = (v)\n"
    "kernel void stores(global int *out, global uchar *bytes) {\n"
    "    local int staged[8];\n"
    "    int i = get_global_id(0);\n"
    "    out[i] = 7;\n"
    "    out[i] += i; /* update */\n"
    "    out[8 + (7 - i)]++; /* increment */\n"
    "    put(out, 16 + i);\n"
    "    STORE(bytes + 4 * (24 + i), i); /* macro */\n"
    "    vstore4((int4)(i), i, out + 32); /* vstore */\n"
    "    ((global int4 *)out)[16 + i].xz = (int2)(i); /* lanes */\n"
    "    ((global int4 *)out + 16 + i)->y = i; /* other lane */\n"
    "    if (i == 5) atomic_add(&out[96], 3); /* atomic */\n"
    "    sincos((float)i, (global float *)out + 104 + i); /* sincos */\n"
    "    vstore_half2((float2)(i), i, (global half *)(out + 112)); /* half */\n"
    "    staged[i] = i;\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    event_t copied = async_work_group_strided_copy(out + 128, staged, 8, 2, 0); /* copy */\n"
    "    wait_group_events(1, &copied);\n"
    "    global cell *cells = (global cell *)(out + 160);\n"
    "    cells[i].count = i; /* field */\n"
    "    cells[i].sum.w = i; /* field's lane */\n"
    "}\n"
    "kernel void paint(write_only image2d_t other, write_only image2d_t out) {\n"
    "    int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
    "    write_imagei(out, at.yx - 1, (int4)(at.x)); /* image */\n"
    "    write_imagei(other, at - 1, (int4)(1));\n"
    "}\n";

static void stores(void) {
    start();
    cl_program program = build_program(STORES, "");
    cl_kernel kernel = make_kernel(program, "stores"), paint = make_kernel(program, "paint");
    SET_ARG(kernel, 0, input);
    SET_ARG(kernel, 1, input);
    launch(kernel, 8, 8);
    for (int arg = 0; arg < 2; arg++) {
        const cl_image_format format = {CL_RGBA, CL_SIGNED_INT32};
        cl_mem image = MAKE(clCreateImage2D, context, CL_MEM_COPY_HOST_PTR, &format, 8, 8, 0, ramp);
        SET_ARG(paint, arg, image);
    }
    CHECK(clEnqueueNDRangeKernel(queue, paint, 2, (size_t[]){1, 1}, (size_t[]){8, 8}, NULL, NO_EVENTS));
    CHECK(clFinish(queue));
}

/* `output[130]` is 1, 2, 1130, 4, then 3 * 1002 + 1 through a sub-buffer, and last 3 * 1130 + 1. */
static void commands(void) {
    start();
    CHECK(clEnqueueFillBuffer(queue, output, &(int){1}, sizeof(int), 0, BYTES, NO_EVENTS));
    CHECK(clEnqueueWriteBuffer(queue, output, CL_TRUE, 130 * sizeof(int), sizeof(int), &(int){2}, NO_EVENTS));
    CHECK(clEnqueueWriteBuffer(queue, output, CL_TRUE, 131 * sizeof(int), sizeof(int), &(int){3}, NO_EVENTS));
    CHECK(clEnqueueCopyBuffer(queue, input, output, 0, 0, BYTES, NO_EVENTS));
    int *mapped = MAKE(clEnqueueMapBuffer, queue, output, CL_TRUE, CL_MAP_WRITE, 0, BYTES, NO_EVENTS);
    mapped[130] = 4;
    CHECK(clEnqueueUnmapMemObject(queue, output, mapped, NO_EVENTS));
    cl_mem half = MAKE(clCreateSubBuffer, output, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){512, 512});
    SET_ARG(bump, 0, input);
    SET_ARG(bump, 1, half);
    launch(bump, N / 2, 16);
    run_bump(input, output);
    run_bump(input, output);
    show_buffer("output", output, BYTES);
}

/* The second launch reaches `values` only through a stored pointer. */
static void shared(void) {
    start();
    int *values = clSVMAlloc(context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, 2 * BYTES, 0);
    int **holder = clSVMAlloc(context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, sizeof values, 0);
    memset(values, 0, 2 * BYTES);
    *holder = values;
    SET_ARG(bump, 0, input);
    CHECK(clSetKernelArgSVMPointer(bump, 1, values + 32));
    launch(bump, N, 16);
    CHECK(clFinish(queue));
    values[40] = 5;
    const char *source = "typedef struct { global int *values; } holder;\n"
                         "kernel void follow(global holder *from) { from->values[2 * get_global_id(0)] *= 2; }";
    cl_kernel follow = make_kernel(build_program(source, "-cl-std=CL2.0"), "follow");
    CHECK(clSetKernelArgSVMPointer(follow, 0, holder));
    CHECK(clSetKernelExecInfo(follow, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof values, &values));
    launch(follow, N, 16);
    launch(bump, N, 16);
    CHECK(clFinish(queue));
}

MAIN(CASE(stores), CASE(commands), CASE(shared))
