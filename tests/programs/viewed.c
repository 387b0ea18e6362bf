/* Has something for each of the viewer's screens. The tests compute the same values. */
#include "cases.h"

#include <pthread.h>

#define WIDTH 48
#define HEIGHT 32

static const char MEMORY[] =
    "typedef struct { char tag; float3 at; ulong id; } body;\n"
    "kernel void place(global body *bodies) {\n"
    "    int i = get_global_id(0);\n"
    "    bodies[i].tag = -i;\n"
    "    bodies[i].at = (float3)(i, i + 0.5f, -1);\n"
    "    bodies[i].id = 0xFFFFFFFFFFFFFF00ul + i;\n"
    "}\n"
    "kernel void ramp(global float *plane, int width, int height) {\n"
    "    int x = get_global_id(0), y = get_global_id(1);\n"
    "    if (x >= width || y >= height - 1) return;\n"
    "    float value = 100 * y + x + 1;\n"
    "    plane[y * width + x] = x == 5 && y == 3 ? NAN : x == 6 && y == 3 ? INFINITY : value;\n"
    "}\n"
    "kernel void twice(global float *plane) { plane[get_global_id(0)] *= 2; }\n"
    "kernel void peek(global float *plane, global float *out) { out[0] = plane[0]; }\n"
    "kernel void paint(write_only image2d_t out, read_only image3d_t volume) {\n"
    "    int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
    "    write_imagef(out, at, (float4)(at.x * 16, at.y * 16, 7, 255) / 255);\n"
    "}\n";

/* `ramp` leaves the plane's last row unwritten. Later its first row is doubled, written with what it holds, only read,
 * and doubled in part through a sub-buffer. */
static void memory(void) {
    open_device();
    cl_program program = build_program(MEMORY, "");
    cl_kernel place = make_kernel(program, "place"), ramp = make_kernel(program, "ramp");
    cl_kernel twice = make_kernel(program, "twice"), peek = make_kernel(program, "peek");
    cl_kernel paint = make_kernel(program, "paint");
    cl_mem bodies = make_buffer(100 * 48, NULL), plane = make_buffer(WIDTH * HEIGHT * sizeof(float), NULL);
    SET_ARG(place, 0, bodies);
    launch(place, 100, 0);

    cl_int width = WIDTH, height = HEIGHT;
    SET_ARG(ramp, 0, plane);
    SET_ARG(ramp, 1, width);
    SET_ARG(ramp, 2, height);
    CHECK(clEnqueueNDRangeKernel(queue, ramp, 2, NULL, (size_t[]){64, 32}, NULL, NO_EVENTS));
    SET_ARG(twice, 0, plane);
    launch(twice, WIDTH, 0);
    CHECK(clEnqueueWriteBuffer(queue, plane, CL_TRUE, 0, sizeof(float), &(float){2}, NO_EVENTS));
    cl_mem single = make_buffer(sizeof(float), NULL);
    SET_ARG(peek, 0, plane);
    SET_ARG(peek, 1, single);
    launch(peek, 1, 0);
    CHECK(clEnqueueWriteBuffer(queue, plane, CL_TRUE, 0, sizeof(float), &(float){-7}, NO_EVENTS));
    cl_mem part = MAKE(clCreateSubBuffer, plane, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){1024, 1024});
    SET_ARG(twice, 0, part);
    launch(twice, 4, 0);
    show_buffer("plane", plane, WIDTH * (HEIGHT - 1) * sizeof(float));

    cl_short voxels[3][4][5];
    for (int i = 0; i < 60; i++) voxels[i / 20][i / 5 % 4][i % 5] = (cl_short)(i / 20 * 100 + i % 20);
    const cl_image_format colours = {CL_BGRA, CL_UNORM_INT8}, shorts = {CL_R, CL_SIGNED_INT16};
    cl_mem picture = MAKE(clCreateImage2D, context, CL_MEM_WRITE_ONLY, &colours, 16, 16, 0, NULL);
    cl_mem volume = MAKE(clCreateImage3D, context, CL_MEM_COPY_HOST_PTR, &shorts, 5, 4, 3, 0, 0, voxels);
    SET_ARG(paint, 0, picture);
    SET_ARG(paint, 1, volume);
    CHECK(clEnqueueNDRangeKernel(queue, paint, 2, NULL, (size_t[]){16, 16}, NULL, NO_EVENTS));
    CHECK(clFinish(queue));
}

static cl_event first;

static void *second_queue(void *unused) {
    cl_event second = bump_on(make_queue(0), output, input, first);
    CHECK(clWaitForEvents(1, &second));
    return unused;
}

/* A second thread's launch, on a second queue, waits for the first. Then a read fails. */
static void waits(void) {
    start();
    first = bump_on(queue, input, output, NULL);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, second_queue, NULL));
    CHECK(pthread_join(thread, NULL));
    printf("%d\n", clEnqueueReadBuffer(queue, output, CL_TRUE, BYTES, 4, ramp, NO_EVENTS));
    show_buffer("input", input, BYTES);
}

/* More calls than a browser can lay out as rows. Call N + 1 sets the value that call N did, plus 1. */
static void many(void) {
    open_device();
    cl_kernel kernel = make_kernel(build_program("kernel void count(int n) {}", ""), "count");
    for (cl_int n = 0; n < 400000; n++) SET_ARG(kernel, 0, n);
    launch(kernel, 1, 0);
    CHECK(clFinish(queue));
}

#define MARKUP "</pre><img src=x onerror=console.error(1)><script>console.error(2)</script>"

/* One program includes `factor.h` and has a warning. The other does not build. */
static void builds(void) {
    open_device();
    use_program(build_program("#include \"factor.h\"\n"
                              "/* " MARKUP "\n"
                              "   \xE2\x80\xAE reversed */\n"
                              "#warning " MARKUP "\n"
                              "kernel void bump(global const int *src, global int *dst) {\n"
                              "    dst[get_global_id(0)] = scaled(src[get_global_id(0)]) + STEP;\n"
                              "}\n",
                              "-I . -D STEP=1 -D UNUSED=<b>bold</b>"));
    bump_and_show();
    const char *broken = "kernel void broken(global int *out) {\r\n\r\n    out[0] = missing;\r\n}\r\n";
    cl_program program = MAKE(clCreateProgramWithSource, context, 1, &broken, NULL);
    printf("%d\n", clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    clCreateKernel(program, MARKUP, NULL);
}

static const char CORNERS[] = "kernel void add(global int *n) { n[get_global_id(0)] += 1; }\n"
                              "kernel void set(global int *n) { n[get_global_id(0)] = 3; }\n"
                              "kernel void hash(global const int *n, global ulong *out) {\n"
                              "    out[0] = ~0ul - n[0];\n"
                              "    printf(\"%d\\n\", n[0]);\n"
                              "}\n";

/* Launches 0 to 2 add to a buffer of 100 bytes and twice to another, from which launch 3 makes a large integer. Launch 4
 * runs past its sub-buffer. The app stores to shared memory between launches 5 and 6, and launch 7 never runs. */
static void corners(void) {
    open_device();
    cl_program program = build_program(CORNERS, "");
    cl_kernel add = make_kernel(program, "add"), set = make_kernel(program, "set"), hash = make_kernel(program, "hash");
    cl_mem idle = make_buffer(100, ramp), counts = make_buffer(64, ramp), large = make_buffer(8, NULL);
    SET_ARG(add, 0, idle);
    launch(add, 25, 0);
    SET_ARG(add, 0, counts);
    for (int i = 0; i < 2; i++) launch(add, 16, 0);
    SET_ARG(hash, 0, counts);
    SET_ARG(hash, 1, large);
    launch(hash, 1, 0);

    cl_mem parent = make_buffer(256, NULL);
    cl_mem part = MAKE(clCreateSubBuffer, parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 128});
    SET_ARG(set, 0, part);
    launch(set, 33, 0);

    int *shared = clSVMAlloc(context, CL_MEM_SVM_FINE_GRAIN_BUFFER, sizeof(int), 0);
    CHECK(clSetKernelArgSVMPointer(hash, 0, shared));
    for (int i = 0; i < 2; i++) {
        *shared = 70 + i;
        launch(hash, 1, 0);
        CHECK(clFinish(queue));
    }
    cl_event never = MAKE(clCreateUserEvent, context);
    CHECK(clEnqueueNDRangeKernel(queue, add, 1, NULL, (size_t[]){1}, NULL, 1, &never, NULL));
    CHECK(clReleaseKernel(set));
}

MAIN(CASE(corners), CASE(memory), CASE(waits), CASE(many), CASE(builds))
