/* What Intel's runtime does otherwise than PoCL. It keeps a
 * released buffer's bytes for its views, but refuses its handle. */
#include "cases.h"

static cl_mem parent;

static void sub_buffers(void) {
    start();
    const cl_buffer_region halves[] = {{0, BYTES}, {BYTES, BYTES}};
    cl_mem views[2];
    parent = make_buffer(2 * BYTES, NULL);
    for (int i = 0; i < 2; i++) views[i] = MAKE(clCreateSubBuffer, parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &halves[i]);
    run_bump(input, views[1]);
    CHECK(clFinish(queue));
    CHECK(clReleaseMemObject(parent));
    run_bump(views[1], views[0]);
    run_bump(views[0], output);
    show_buffer("output", output, BYTES);
}

static void use_after_release(void) {
    sub_buffers();
    printf("the parent gives %d\n", clEnqueueReadBuffer(queue, parent, CL_TRUE, 0, BYTES, ramp, NO_EVENTS));
}

static void image(void) {
    open_device();
    use_program(build_program("kernel void bump(read_only image1d_buffer_t src, global int *dst) {\n"
                              "    int i = get_global_id(0);\n"
                              "    dst[i] = 3 * read_imagei(src, i).x + 1;\n"
                              "}\n",
                              ""));
    const cl_image_format format = {CL_R, CL_SIGNED_INT32};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = N, .buffer = input};
    cl_mem view = MAKE(clCreateImage, context, 0, &format, &shape, NULL);
    CHECK(clReleaseMemObject(input));
    const int colour[4] = {7};
    CHECK(clEnqueueFillImage(queue, view, colour, (size_t[]){10, 0, 0}, (size_t[]){20, 1, 1}, NO_EVENTS));
    run_bump(view, output);
    show_buffer("output", output, BYTES);
}

static void note_status(cl_event event, cl_int status, void *told) {
    (void)event;
    *(atomic_int *)told = status < 0 ? 2 : 1;
}

/* Only its callback may be told that the fill never ran. */
static void cancelled(void) {
    start();
    static atomic_int told;
    cl_event user_event = MAKE(clCreateUserEvent, context);
    const int zero = 0;
    cl_event filled;
    CHECK(clEnqueueFillBuffer(queue, input, &zero, sizeof zero, 0, BYTES, 1, &user_event, &filled));
    CHECK(clSetEventCallback(filled, CL_COMPLETE, note_status, &told));
    CHECK(clSetUserEventStatus(user_event, CL_INVALID_VALUE));
    clFinish(queue);
    await(&told);
    queue = make_queue(0);
    bump_and_show();
}

/* Local memory lies on a stack, and so at another address in each run. */
static void local_address(void) {
    open_device();
    use_program(build_program("kernel void bump(local int *scratch, global ulong *dst) {\n"
                              "    for (int i = 0; i < 8; i++) dst[i] = (ulong)&scratch[i * (i + 1)];\n"
                              "}\n",
                              ""));
    CHECK(clSetKernelArg(bump, 0, BYTES, NULL));
    SET_ARG(bump, 1, input);
    launch(bump, 1, 1);
    cl_ulong addresses[8];
    read_buffer(input, sizeof addresses, addresses);
    printf("%lu apart\n", (unsigned long)(addresses[7] - addresses[0]));
}

/* Some work-items store, and the others' places keep what a released buffer left there. With -cl-opt-disable, Intel's
 * runtime stores to those too. */
static void some_of_each_sub_group(void) {
    open_device();
    use_program(build_program("kernel void bump(global const int *src, global int *dst) {\n"
                              "    size_t i = get_global_id(0);\n"
                              "    if (get_sub_group_local_id() % 8 > 3)\n"
                              "        dst[i] = sub_group_non_uniform_all_equal(src[i]) + 1;\n"
                              "}\n",
                              "-cl-std=CL3.0"));
    int results[N];
    for (int i = 0; i < 4; i++) {
        CHECK(clReleaseMemObject(make_buffer(BYTES, ramp)));
        output = make_buffer(BYTES, NULL);
        run_bump(input, output);
        read_buffer(output, BYTES, results);
        CHECK(clReleaseMemObject(output));
    }
}

MAIN(CASE(sub_buffers), CASE(use_after_release), CASE(image), CASE(cancelled), CASE(local_address),
     CASE(some_of_each_sub_group))
