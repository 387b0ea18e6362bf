/* The work that the speed benchmark measures: `app CASE COUNT [SIZE]`.
 *
 * With SPEED_LOG, each repeated call first writes one unbuffered line to that file.
 * The last line printed is the seconds that one step of the case's loop took. */
#define _GNU_SOURCE
#include "device.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <time.h>

#define MIB ((size_t)1 << 20)
#define LOG(...) (log_file < 0 ? 0 : dprintf(log_file, __VA_ARGS__))

static const char *SOURCE =
    "kernel void add(global uint *values, uint step) { values[get_global_id(0)] += step; }\n"
    "kernel void scramble(global uint *values, ulong first, uint seed) {\n"
    "    ulong at = first + get_global_id(0), x = (at + seed * 0x100000001ul) * 0x9e3779b97f4a7c15ul;\n"
    "    x = (x ^ x >> 31) * 0xbf58476d1ce4e5b9ul;\n"
    "    values[at] = x >> 32;\n"
    "}\n"
    "kernel void wave(global const float *from, global float *to) {\n"
    "    size_t i = get_global_id(0);\n"
    "    to[i] = sin(from[i] + i * 0.001f);\n"
    "}\n"
    "kernel void heat(global const float *from, global float *to, uint width) {\n"
    "    size_t i = get_global_id(0), cells = get_global_size(0);\n"
    "    float across = from[i ? i - 1 : i] + from[i + 1 < cells ? i + 1 : i];\n"
    "    float down = from[i >= width ? i - width : i] + from[i + width < cells ? i + width : i];\n"
    "    to[i] = from[i] + 0.2f * (across + down - 4 * from[i]);\n"
    "}\n";

static cl_program program;
static int log_file = -1;
static size_t count, size;
static double began, ended;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void begin(void) {
    CHECK(clFinish(queue));
    began = now();
}

static void end(void) {
    CHECK(clFinish(queue));
    ended = now();
}

/* Fills `size` bytes with ones that no earlier call gave. */
static void *randomise(uint64_t *words) {
    static uint64_t state = 88172645463325252u;
    for (size_t i = 0; i < size / 8; i++) state ^= state << 13, state ^= state >> 7, words[i] = state ^= state << 17;
    return words;
}

static void scramble(cl_kernel kernel, cl_mem buffer, size_t offset, size_t bytes, cl_uint seed) {
    cl_ulong first = offset / 4;
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, first);
    SET_ARG(kernel, 2, seed);
    launch(kernel, bytes / 4, 64);
}

static void *set_arguments(void *kernel) {
    for (cl_uint i = 0; i < count; i++) {
        LOG("clSetKernelArg(kernel=%p, index=1, size=4, value=%u)\n", kernel, i);
        CHECK(clSetKernelArg(kernel, 1, sizeof i, &i));
    }
    return NULL;
}

/* COUNT cheap calls on each of SIZE threads. */
static void calls(void) {
    pthread_t threads[size];
    begin();
    for (size_t i = 1; i < size; i++) pthread_create(&threads[i], NULL, set_arguments, make_kernel(program, "add"));
    set_arguments(make_kernel(program, "add"));
    for (size_t i = 1; i < size; i++) pthread_join(threads[i], NULL);
    end();
}

/* COUNT tiny launches, each with a new argument, and a wait after each SIZE of them. */
static void launches(void) {
    cl_uint values[64] = {0};
    cl_kernel kernel = make_kernel(program, "add");
    cl_mem buffer = make_buffer(sizeof values, values);
    SET_ARG(kernel, 0, buffer);
    begin();
    for (cl_uint i = 1; i <= count; i++) {
        LOG("clSetKernelArg(kernel=%p, index=1, size=4, value=%u)\n", (void *)kernel, i);
        SET_ARG(kernel, 1, i);
        LOG("clEnqueueNDRangeKernel(queue=%p, kernel=%p, global=64, local=64)\n", (void *)queue, (void *)kernel);
        launch(kernel, 64, 64);
        if (i % size == 0) CHECK(clFinish(queue));
    }
    read_buffer(buffer, sizeof values, values);
    end();
}

/* COUNT calls, of which one in SIZE is a launch, and so is the last. */
static void mixed(void) {
    cl_uint values[64] = {0};
    cl_kernel kernel = make_kernel(program, "add");
    cl_mem buffer = make_buffer(sizeof values, values);
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, values[0]);
    begin();
    for (cl_uint i = 0; i < count; i++) {
        if (i % size == 0 || i + 1 == count) launch(kernel, 64, 64);
        else SET_ARG(kernel, 1, i);
    }
    end();
}

static void transfer(int fresh) {
    void *bytes = randomise(malloc(size));
    cl_mem buffer = make_buffer(size, NULL);
    begin();
    for (size_t i = 0; i < count; i++) {
        CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, size, fresh ? randomise(bytes) : bytes, 0, NULL, NULL));
        if (fresh) read_buffer(buffer, size, bytes);
    }
    end();
    free(bytes);
}

/* The same SIZE random bytes, uploaded COUNT times. */
static void uploads(void) { transfer(0); }

/* COUNT times, SIZE new random bytes go up and come back. */
static void transfers(void) { transfer(1); }

/* COUNT launches that each change `changed` bytes of SIZE random ones, which are then read to `copy` if it is given. */
static void change(size_t changed, void *copy) {
    cl_kernel kernel = make_kernel(program, "scramble");
    cl_mem buffer = make_buffer(size, NULL);
    cl_uint zero = 0;
    CHECK(clEnqueueFillBuffer(queue, buffer, &zero, sizeof zero, 0, size, 0, NULL, NULL));
    /* Past 1 GiB the rest stays zero, so that the trace fits on any disk. */
    size_t random = size < 1024 * MIB ? size : 1024 * MIB;
    scramble(kernel, buffer, size - random, random, 0);
    scramble(kernel, buffer, 0, changed, 1);
    begin();
    for (size_t i = 0; i < count; i++) {
        scramble(kernel, buffer, size - changed - i * 7919 % (size / changed) * changed, changed, i + 2);
        if (copy) read_buffer(buffer, size, copy);
        CHECK(clFinish(queue));
    }
    end();
}

static void change_bytes(void) { change(256, NULL); }
static void change_mebibyte(void) { change(MIB, NULL); }

/* COUNT launches that each change all of SIZE bytes, which the app then reads. */
static void renew(void) {
    void *copy = malloc(size);
    change(size, copy);
    free(copy);
}

static void *pinned_memory(size_t bytes) {
    cl_int status;
    cl_mem pinned = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, bytes, NULL, &status);
    CHECK(status);
    void *mapped = clEnqueueMapBuffer(queue, pinned, CL_TRUE, CL_MAP_WRITE, 0, bytes, 0, NULL, NULL, &status);
    CHECK(status);
    return mapped;
}

static void change_and_read_pinned(void) { change(MIB, pinned_memory(size)); }

/* As `launches`, with the least that a `full` capture asks of the driver: each one's event, a read and a wait. */
static void launches_with_reads(void) {
    cl_uint values[64] = {0};
    const size_t items = 64;
    cl_kernel kernel = make_kernel(program, "add");
    cl_mem buffer = make_buffer(sizeof values, values);
    void *copy = pinned_memory(sizeof values);
    SET_ARG(kernel, 0, buffer);
    begin();
    for (cl_uint i = 1; i <= count; i++) {
        cl_event launched, read;
        SET_ARG(kernel, 1, i);
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, &launched));
        CHECK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof values, copy, 0, NULL, &read));
        CHECK(clWaitForEvents(1, &read));
        CHECK(clReleaseEvent(launched));
        CHECK(clReleaseEvent(read));
    }
    end();
}

/* COUNT launches, each of which computes SIZE bytes of floats from the last one's. */
static void chain(void) {
    void *values = calloc(1, size);
    cl_kernel kernel = make_kernel(program, "wave");
    cl_mem buffers[] = {make_buffer(size, values), make_buffer(size, values)};
    begin();
    for (size_t i = 0; i < count; i++) {
        SET_ARG(kernel, 0, buffers[i % 2]);
        SET_ARG(kernel, 1, buffers[1 - i % 2]);
        launch(kernel, size / 4, 64);
    }
    read_buffer(buffers[count % 2], size, values);
    end();
    free(values);
}

/* COUNT steps of the heat equation, on two buffers of SIZE bytes that swap. The plate starts as smooth hills with
 * noise on top, so nearly every value changes at each step. SIZE is a multiple of 256. */
static void stencil(void) {
    cl_uint width = 8;
    size_t cells = size / sizeof(float);
    while ((size_t)width * width < cells) width *= 2;
    float *plate = randomise(malloc(size));
    for (size_t i = 0; i < cells; i++) {
        uint32_t noise;
        memcpy(&noise, &plate[i], sizeof noise);
        float x = (float)(i % width % 512) / 512, y = (float)(i / width % 512) / 512;
        plate[i] = 16 * x * (1 - x) * y * (1 - y) + (float)noise * 0x1p-32f;
    }
    cl_kernel kernel = make_kernel(program, "heat");
    cl_mem buffers[] = {make_buffer(size, plate), make_buffer(size, NULL)};
    SET_ARG(kernel, 2, width);
    begin();
    for (size_t i = 0; i < count; i++) {
        SET_ARG(kernel, 0, buffers[i % 2]);
        SET_ARG(kernel, 1, buffers[1 - i % 2]);
        launch(kernel, cells, 64);
    }
    read_buffer(buffers[count % 2], size, plate);
    end();
    free(plate);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"calls", calls},        {"launches", launches},
                 {"uploads", uploads},    {"transfers", transfers},
                 {"bytes", change_bytes}, {"mebibyte", change_mebibyte},
                 {"chain", chain},        {"pinned", change_and_read_pinned},
                 {"mixed", mixed},        {"stencil", stencil},
                 {"renew", renew},        {"launches-with-reads", launches_with_reads}};
    const char *log_path = getenv("SPEED_LOG");
    for (size_t i = 0; argc > 2 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name)) continue;
        count = strtoull(argv[2], NULL, 10), size = argc > 3 ? strtoull(argv[3], NULL, 10) : 1;
        if (log_path) log_file = open(log_path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
        open_chosen_device();
        char name[256] = "";
        CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
        program = build_program(SOURCE, "");
        cases[i].run();
        printf("%s\n%.12f\n", name, (ended - began) / (double)count);
        return 0;
    }
    fprintf(stderr, "usage: app CASE COUNT [SIZE]\n");
    return 2;
}
