/* Apps that read back memory which no kernel wrote, or whose memory only copies and reads can show. */
#include "cases.h"

static void use_source(const char *source) {
    open_device();
    use_program(build_program(source, ""));
}

static void whole(void) {
    start();
    bump_and_show();
}

static void input_read_too(void) {
    whole();
    show_buffer("input", input, BYTES);
}

static void zeros(void) {
    use_source("kernel void bump(global const int *src, global int *dst) { int i = get_global_id(0); dst[i] = 0; }");
    bump_and_show();
}

static void single_bytes(void) {
    use_source("kernel void bump(global const int *src, global uchar *dst) {\n"
               "    size_t i = get_global_id(0);\n"
               "    dst[i] = src[i] % 199;\n"
               "}\n");
    run_bump(input, output);
    show_buffer("output", output, N);
}

/* The kernel writes the first quarter of the buffer. */
static void unused_tail(void) {
    start();
    cl_mem large = make_buffer(4 * BYTES, NULL);
    run_bump(input, large);
    show_buffer("large", large, 4 * BYTES);
}

static void padded_structs(void) {
    use_source("typedef struct { int value; char tag; } Item;\n"
               "kernel void bump(global const int *src, global Item *dst) {\n"
               "    size_t i = get_global_id(0);\n"
               "    dst[i].value = src[i];\n"
               "    dst[i].tag = i % 100;\n"
               "}\n");
    cl_mem items = make_buffer(2 * BYTES, NULL);
    run_bump(input, items);
    show_buffer("items", items, 2 * BYTES);
}

static void copied(void) {
    start();
    cl_mem copy = make_buffer(BYTES, NULL);
    run_bump(input, output);
    CHECK(clEnqueueCopyBuffer(queue, output, copy, 0, 0, BYTES, NO_EVENTS));
    show_buffer("copy", copy, BYTES);
}

/* The app makes no copy, but clreplay needs them to reach `hidden`. */
static void hidden(void) {
    start();
    cl_mem hidden = MAKE(clCreateBuffer, context, CL_MEM_HOST_NO_ACCESS | CL_MEM_COPY_HOST_PTR, BYTES, ramp);
    run_bump(hidden, output);
    show_buffer("output", output, BYTES);
}

/* The launch has no input that could show a wrong read. An upload does, after it. */
static void generated(void) {
    use_source("kernel void bump(global const int *src, global int *dst) { int i = get_global_id(0); dst[i] = i; }");
    run_bump(NULL, output);
    show_buffer("output", output, BYTES);
    CHECK(clEnqueueWriteBuffer(queue, output, CL_TRUE, 0, BYTES, ramp, NO_EVENTS));
    show_buffer("uploaded", output, BYTES);
}

MAIN(CASE(whole), CASE(input_read_too), CASE(zeros), CASE(single_bytes), CASE(unused_tail), CASE(padded_structs),
     CASE(copied), CASE(hidden), CASE(generated))
