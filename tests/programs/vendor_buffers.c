/* Buffers of extensions: those of clCreateBufferNV, and those that kernels reach by their device addresses. */
#include "cases.h"

enum { ADDRESS_PROPERTY = 0x5000, ADDRESS_QUERY = 0x5001, ADDRESS_LIST = 0x5002 };

static void *find(const char *name) {
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    assert(function);
    return function;
}

static void nv_buffer(void) {
    enum { PINNED = 1 << 1 };
    start();
    cl_mem (*create)(cl_context, cl_mem_flags, cl_bitfield, size_t, void *, cl_int *) = find("clCreateBufferNV");
    input = MAKE(create, context, CL_MEM_COPY_HOST_PTR, PINNED, BYTES, ramp);
    output = MAKE(create, context, CL_MEM_READ_WRITE, PINNED, BYTES, NULL);
    bump_and_show();
}

static const char *const POINTERS = BUMP
    "typedef struct { ulong src, dst; } Pair;\n"
    "void run(ulong src, ulong dst) {\n"
    "    size_t i = get_global_id(0); ((global int *)dst)[i] = 3 * ((global int *)src)[i] + 1; }\n"
    "kernel void by_scalars(ulong src, ulong dst) { run(src, dst); }\n"
    "kernel void by_structure(Pair pair) { run(pair.src, pair.dst); }\n"
    "kernel void by_table(global const ulong *table) { run(table[0], table[1]); }\n"
    "kernel void by_chain(global const ulong *head) {\n"
    "    global ulong *table = (global ulong *)*head; run(table[0], table[1]); }\n"
    "kernel void fill_table(global ulong *table, global int *src, global int *dst) {\n"
    "    table[0] = (ulong)src; table[1] = (ulong)dst; }\n"
    "kernel void third(global float *values) {\n"
    "    size_t i = get_global_id(0); values[i] = native_sin(values[i]) / 3 + 1; }\n";

static cl_program program;
static cl_ulong addresses[2];
static cl_int (*set_pointer)(cl_kernel, cl_uint, cl_ulong);

static cl_mem addressed_buffer(size_t size, void *contents) {
    const cl_mem_properties properties[] = {ADDRESS_PROPERTY, CL_TRUE, 0};
    return MAKE(clCreateBufferWithProperties, context, properties, contents ? CL_MEM_COPY_HOST_PTR : 0, size, contents);
}

static cl_ulong address_of(cl_mem buffer) {
    cl_ulong address;
    CHECK(clGetMemObjectInfo(buffer, ADDRESS_QUERY, sizeof address, &address, NULL));
    return address;
}

static void start_with_addresses(void) {
    open_device();
    use_program(program = build_program(POINTERS, ""));
    set_pointer = find("clSetKernelArgDevicePointerEXT");
    addresses[0] = address_of(input = addressed_buffer(BYTES, ramp));
    addresses[1] = address_of(output = addressed_buffer(BYTES, NULL));
}

static void launch_and_show(cl_kernel kernel) {
    launch(kernel, N, 0);
    show_buffer("output", output, BYTES);
    CHECK(clReleaseMemObject(input));
    CHECK(clReleaseMemObject(output));
}

static cl_kernel indirect_kernel(const char *name) {
    cl_kernel kernel = make_kernel(program, name);
    CHECK(clSetKernelExecInfo(kernel, ADDRESS_LIST, sizeof addresses, addresses));
    return kernel;
}

static void arguments(void) {
    start_with_addresses();
    CHECK(set_pointer(bump, 0, addresses[0] + BYTES / 2));
    CHECK(set_pointer(bump, 1, addresses[1]));
    launch(bump, N / 2, 0);
    CHECK(set_pointer(bump, 0, addresses[0]));
    CHECK(set_pointer(bump, 1, addresses[1] + BYTES / 2));
    launch(bump, N / 2, 0);
    show_buffer("output", output, BYTES);
}

static void scalars(void) {
    start_with_addresses();
    cl_kernel kernel = indirect_kernel("by_scalars");
    SET_ARG(kernel, 0, addresses[0]);
    SET_ARG(kernel, 1, addresses[1]);
    launch_and_show(kernel);
}

static void structure(void) {
    start_with_addresses();
    cl_kernel kernel = indirect_kernel("by_structure");
    SET_ARG(kernel, 0, addresses);
    launch_and_show(kernel);
}

/* Only the stored addresses lead to the buffers: the app does not list them. */
static void chain(void) {
    start_with_addresses();
    cl_ulong table = address_of(addressed_buffer(sizeof addresses, addresses));
    cl_mem head = make_buffer(sizeof table, &table);
    cl_kernel kernel = make_kernel(program, "by_chain");
    SET_ARG(kernel, 0, head);
    launch_and_show(kernel);
}

static void stored_by_kernel(void) {
    start_with_addresses();
    cl_mem table = make_buffer(sizeof addresses, NULL);
    cl_kernel fill = make_kernel(program, "fill_table"), kernel = indirect_kernel("by_table");
    SET_ARG(fill, 0, table);
    SET_ARG(fill, 1, input);
    SET_ARG(fill, 2, output);
    launch(fill, 1, 0);
    cl_ulong stored[2];
    read_buffer(table, sizeof stored, stored);
    assert(!memcmp(stored, addresses, sizeof stored));
    SET_ARG(kernel, 0, table);
    launch_and_show(kernel);
}

/* The parent keeps its address, although the app has released it. */
static void sub_buffer(void) {
    start_with_addresses();
    cl_mem parent = addressed_buffer(2 * BYTES, NULL);
    const cl_buffer_region half = {BYTES, BYTES};
    output = MAKE(clCreateSubBuffer, parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &half);
    CHECK(clReleaseMemObject(parent));
    SET_ARG(bump, 0, input);
    CHECK(set_pointer(bump, 1, address_of(output)));
    launch_and_show(bump);
}

static void property_off(void) {
    const cl_mem_properties off[] = {ADDRESS_PROPERTY, CL_FALSE, 0};
    start();
    output = MAKE(clCreateBufferWithProperties, context, off, 0, BYTES, NULL);
    bump_and_show();
}

/* Drivers round these results differently. */
static void floats(void) {
    float values[N];
    for (int i = 0; i < N; i++) values[i] = i / 77.0f;
    start_with_addresses();
    output = addressed_buffer(sizeof values, values);
    cl_kernel kernel = make_kernel(program, "third");
    CHECK(set_pointer(kernel, 0, address_of(output)));
    launch_and_show(kernel);
}

MAIN(CASE(nv_buffer), CASE(arguments), CASE(scalars), CASE(structure), CASE(chain), CASE(stored_by_kernel),
     CASE(sub_buffer), CASE(property_off), CASE(floats))
