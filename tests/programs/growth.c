/* growth SHAPE COUNT [VALUE]: work whose size is in proportion to COUNT, in shapes that invite a cost in its square. */
#include "program.h"

enum { ITEMS = 16, SLICE = 256 };

static const char *source = "kernel void advance(global float *data, uint first, float value) {\n"
                            "    size_t i = first + get_global_id(0);\n"
                            "    data[i] = data[i] * 0.3f + value / (i + 3);\n"
                            "}\n"
                            "kernel void scatter(global float *data, uint stride, float value) {\n"
                            "    data[get_global_id(0) * stride] = value + get_global_id(0);\n"
                            "}\n";
static cl_kernel kernel;
static size_t count;
static float value = 1;

static void launch_on(cl_command_queue on, cl_mem buffer, cl_uint first, float added) {
    const size_t items = ITEMS;
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, first);
    SET_ARG(kernel, 2, added);
    CHECK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &items, &items, NO_EVENTS));
}

/* Each launch has a sub-buffer of its own. */
static void sub_buffers(float *host) {
    cl_mem whole = make_buffer(count * SLICE, host);
    for (size_t i = 0; i < count; i++) {
        const cl_buffer_region region = {i * SLICE, ITEMS * sizeof(float)};
        cl_mem part = MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
        launch_on(queue, part, 0, value + i);
        read_buffer(part, region.size, host);
    }
}

/* Each launch changes a little of one buffer, all of which the app reads, changes a little more and writes back. */
static void round_trips(float *host) {
    cl_mem buffer = make_buffer(count * SLICE, host);
    for (size_t i = 0; i < count; i++) {
        launch_on(queue, buffer, i * SLICE / sizeof(float), value + i);
        read_buffer(buffer, count * SLICE, host);
        host[i * SLICE / sizeof(float) + ITEMS] = 7;
        CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, count * SLICE, host, NO_EVENTS));
    }
}

/* The app writes one more slice of a new buffer in each step, and reads all of it. */
static void filling(float *host) {
    cl_mem buffer = make_buffer(count * SLICE, NULL);
    for (size_t i = 0; i < count; i++) {
        float slice[SLICE / sizeof(float)] = {value + i};
        CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, i * SLICE, SLICE, slice, NO_EVENTS));
        read_buffer(buffer, count * SLICE, host);
    }
}

/* Each launch has a queue of its own, and nothing waits until the end. */
static void queues(float *host) {
    for (size_t i = 0; i < count; i++) launch_on(make_queue(0), make_buffer(SLICE, host), 0, value);
    for (size_t i = 0; i < count; i++) CHECK(clFinish(queue));
}

/* Many small writes, of which those from the second on go to the index VALUE. Then one launch. */
static void writes(float *host) {
    cl_mem buffer = make_buffer(SLICE, host);
    for (size_t i = 0; i < count; i++) {
        const float bytes[] = {i, 1};
        const size_t offset = i ? value * sizeof(float) : 0;
        CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, offset, sizeof bytes, bytes, NO_EVENTS));
    }
    launch_on(queue, buffer, 0, 1);
    read_buffer(buffer, SLICE, host);
}

/* One launch writes a few values of a new buffer, and the app reads all of it. */
static void unwritten(float *host) {
    cl_mem buffer = make_buffer(count * SLICE, NULL);
    launch_on(queue, buffer, 5, value);
    read_buffer(buffer, count * SLICE, host);
}

int main(int argc, char **argv) {
    const struct {
        const char *name, *kernel;
        void (*run)(float *host);
    } shapes[] = {{"sub_buffers", "advance", sub_buffers}, {"round_trips", "advance", round_trips},
                  {"filling", "advance", filling},         {"queues", "advance", queues},
                  {"writes", "advance", writes},           {"unwritten", "scatter", unwritten}};
    for (size_t i = 0; argc > 2 && i < sizeof shapes / sizeof *shapes; i++) {
        if (strcmp(argv[1], shapes[i].name)) continue;
        count = strtoul(argv[2], NULL, 10);
        if (argc > 3) value = strtof(argv[3], NULL);
        open_device();
        kernel = make_kernel(build_program(source, ""), shapes[i].kernel);
        float *host = calloc(count, SLICE);
        shapes[i].run(host);
        free(host);
        return 0;
    }
    fprintf(stderr, "no such shape\n");
    return 64;
}
