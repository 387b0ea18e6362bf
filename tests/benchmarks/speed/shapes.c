/* `shapes SHAPE COUNT`: apps that have COUNT of one thing, and as little else as they can.
 *
 * Each ends with a launch of the kernel `last`, which gives commands that take a call the whole trace to pass. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "device.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define FOR_EACH(i) for (size_t i = 0; i < count; i++)
#define NO_EVENTS 0, NULL, NULL

/* Calls a function whose last parameter receives the status, and checks that. */
#define MAKE(function, ...)                                                                                            \
    ({                                                                                                                 \
        cl_int made_status = CL_SUCCESS;                                                                               \
        __auto_type made = function(__VA_ARGS__, &made_status);                                                        \
        CHECK(made_status);                                                                                            \
        made;                                                                                                          \
    })

/* Every launch changes the first SMALL bytes of its buffer. Long loops wait after each BATCH of launches. */
enum { ITEMS = 16, SMALL = ITEMS * sizeof(cl_uint), BATCH = 500, RING = 16, RING_BYTES = 256 << 10 };

static size_t count;
static cl_program program;
static cl_kernel add;
static cl_mem sums;
static char zeros[RING_BYTES];

/* Zeros that stay until the app ends. */
static void *allocate(size_t items, size_t size) {
    void *memory = calloc(items + 1, size);
    if (!memory) abort();
    return memory;
}

static cl_mem small_buffer(void) { return make_buffer(SMALL, zeros); }

static cl_command_queue out_of_order_queue(void) { return make_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE); }

/* A launch that waits for `after` if there is one, and gives its event to `done` if that is not NULL. */
static void enqueue(cl_command_queue on, cl_kernel kernel, cl_mem buffer, cl_uint term, cl_event after,
                    cl_event *done) {
    const size_t items = ITEMS;
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, term);
    CHECK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &items, &items, after != NULL, after ? &after : NULL, done));
}

static void add_to(cl_mem buffer, cl_uint term) { enqueue(queue, add, buffer, term, NULL, NULL); }

static void launch_and_read(cl_kernel kernel, cl_mem buffer, cl_uint term) {
    char result[SMALL];
    enqueue(queue, kernel, buffer, term, NULL, NULL);
    read_buffer(buffer, SMALL, result);
}

/* The least that a `full` capture asks of the driver: the app itself reads each result before it goes on. */
static void one_buffer_with_reads(void) {
    FOR_EACH(i) launch_and_read(add, sums, i);
}

static void map_and_unmap(cl_mem buffer) {
    cl_int status;
    void *mapped = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, RING_BYTES, 0, NULL, NULL, &status);
    CHECK(status);
    CHECK(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
}

/* Likewise for `ring`, whose buffers are read before their launches too. It does not look at their bytes. */
static void ring_with_reads(void) {
    cl_mem buffers[RING];
    for (int i = 0; i < RING; i++) buffers[i] = make_buffer(RING_BYTES, zeros);
    FOR_EACH(i) {
        map_and_unmap(buffers[i % RING]);
        add_to(buffers[i % RING], i);
        map_and_unmap(buffers[i % RING]);
    }
}

static void launch_in_turn(const cl_mem *buffers, size_t how_many) {
    FOR_EACH(i) {
        add_to(buffers[i % how_many], i);
        if (i % BATCH == 0) CHECK(clFinish(queue));
    }
}

static void one_buffer(void) { launch_in_turn(&sums, 1); }

static void ring(void) {
    cl_mem buffers[RING];
    for (int i = 0; i < RING; i++) buffers[i] = make_buffer(RING_BYTES, zeros);
    launch_in_turn(buffers, RING);
}

/* All the buffers are alive together. */
static void use_each_once(cl_mem (*make)(void)) {
    cl_mem *all = allocate(count, sizeof *all);
    FOR_EACH(i) all[i] = make();
    FOR_EACH(i) launch_and_read(add, all[i], i);
    FOR_EACH(i) CHECK(clReleaseMemObject(all[i]));
}

static cl_mem buffer_in_host_memory(void) {
    enum { BYTES = 128 };
    void *memory = aligned_alloc(BYTES, BYTES);
    if (!memory) abort();
    memset(memory, 0, BYTES);
    // cppcheck-suppress memleak ; the buffer uses it until the app ends
    return MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, BYTES, memory);
}

static void buffers(void) { use_each_once(small_buffer); }
static void host_pointers(void) { use_each_once(buffer_in_host_memory); }

static void sub_buffers(void) {
    cl_uint alignment_bits = 0;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof alignment_bits, &alignment_bits, NULL));
    size_t stride = alignment_bits / 8 > 256 ? alignment_bits / 8 : 256;
    cl_mem whole = make_buffer(count * stride, allocate(count, stride));
    FOR_EACH(i) {
        cl_buffer_region region = {i * stride, SMALL};
        launch_and_read(add, MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region), i);
    }
}

/* Small transfers to and from one large buffer, with gaps between them that are never written. */
static void transfers(void) {
    const size_t stride = 2 * SMALL;
    char result[SMALL];
    cl_mem large = make_buffer(count * stride, NULL);
    FOR_EACH(i) CHECK(clEnqueueWriteBuffer(queue, large, CL_TRUE, i * stride, SMALL, zeros, NO_EVENTS));
    add_to(large, 1);
    FOR_EACH(i) CHECK(clEnqueueReadBuffer(queue, large, CL_TRUE, i * stride, SMALL, result, NO_EVENTS));
}

static void svm(void) {
    void **all = allocate(count, sizeof *all);
    FOR_EACH(i) {
        all[i] = clSVMAlloc(context, CL_MEM_READ_WRITE, SMALL, 0);
        CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, all[i], zeros, SMALL, NO_EVENTS));
    }
    FOR_EACH(i) {
        cl_uint term = i;
        CHECK(clSetKernelArgSVMPointer(add, 0, all[i]));
        SET_ARG(add, 1, term);
        launch(add, ITEMS, ITEMS);
        CHECK(clFinish(queue));
    }
    FOR_EACH(i) clSVMFree(context, all[i]);
}

static void kernels(void) {
    FOR_EACH(i) {
        enqueue(queue, make_kernel(program, "add"), sums, i, NULL, NULL);
        CHECK(clFinish(queue));
    }
}

/* They differ, and are never built. */
static void programs(void) {
    FOR_EACH(i) {
        char text[100];
        const char *source = text;
        snprintf(text, sizeof text, "kernel void store_%zu(global int *value) { *value = %zu; }", i, i);
        (void)MAKE(clCreateProgramWithSource, context, 1, &source, NULL);
    }
}

/* Each launch has a queue of its own, and waits for the one before. */
static void queues(void) {
    cl_event latest = NULL;
    FOR_EACH(i) {
        cl_command_queue own = make_queue(0);
        enqueue(own, add, sums, i, latest, &latest);
        CHECK(i % 100 ? clFlush(own) : clFinish(own));
    }
    CHECK(clWaitForEvents(1, &latest));
}

/* Only events order the launches. */
static void event_chain(void) {
    cl_command_queue unordered = out_of_order_queue();
    cl_event latest = NULL;
    FOR_EACH(i) {
        enqueue(unordered, add, sums, i, latest, &latest);
        if (i % BATCH == 0) CHECK(clWaitForEvents(1, &latest));
    }
    CHECK(clFinish(unordered));
}

/* Nothing orders the launches, and one call waits for all. */
static void out_of_order(void) {
    cl_command_queue unordered = out_of_order_queue();
    cl_event *done = allocate(count, sizeof *done);
    FOR_EACH(i) enqueue(unordered, add, small_buffer(), i, NULL, &done[i]);
    CHECK(clWaitForEvents(count, done));
}

/* All the launches are behind one user event. */
static void user_event(void) {
    cl_event user = MAKE(clCreateUserEvent, context);
    FOR_EACH(i) enqueue(queue, add, sums, i, i ? NULL : user, NULL);
    CHECK(clSetUserEventStatus(user, CL_COMPLETE));
}

static void user_events(void) {
    cl_event *users = allocate(count, sizeof *users);
    FOR_EACH(i) {
        users[i] = MAKE(clCreateUserEvent, context);
        enqueue(queue, add, sums, i, users[i], NULL);
    }
    FOR_EACH(i) CHECK(clSetUserEventStatus(users[i], CL_COMPLETE));
}

/* The app waits for none of them until the end. */
static void pending_reads(void) {
    char *results = allocate(count, SMALL);
    FOR_EACH(i) {
        add_to(sums, i);
        CHECK(clEnqueueReadBuffer(queue, sums, CL_FALSE, 0, SMALL, results + i * SMALL, NO_EVENTS));
    }
}

/* Other buffers stay mapped during the launches. */
static void maps(void) {
    cl_mem *mapped = allocate(count, sizeof *mapped);
    void **pointers = allocate(count, sizeof *pointers);
    FOR_EACH(i) {
        mapped[i] = small_buffer();
        pointers[i] =
            MAKE(clEnqueueMapBuffer, queue, mapped[i], CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, SMALL, NO_EVENTS);
    }
    FOR_EACH(i) {
        add_to(sums, i);
        CHECK(clFinish(queue));
    }
    FOR_EACH(i) {
        CHECK(clEnqueueUnmapMemObject(queue, mapped[i], pointers[i], NO_EVENTS));
        CHECK(clFinish(queue));
    }
}

static void *launch_on_thread(void *barrier) {
    cl_kernel own = make_kernel(program, "add");
    cl_mem buffer = small_buffer();
    launch_and_read(own, buffer, 1);
    if (barrier) pthread_barrier_wait(barrier);
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(own));
    return NULL;
}

static pthread_t start_thread(pthread_barrier_t *barrier) {
    pthread_t thread;
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 512 << 10);
    if (pthread_create(&thread, &small_stack, launch_on_thread, barrier)) abort();
    return thread;
}

static void threads_in_turn(void) { FOR_EACH(i) pthread_join(start_thread(NULL), NULL); }

static void threads_at_once(void) {
    pthread_t *threads = allocate(count, sizeof *threads);
    pthread_barrier_t all_have_launched;
    pthread_barrier_init(&all_have_launched, NULL, count);
    FOR_EACH(i) threads[i] = start_thread(&all_have_launched);
    FOR_EACH(i) pthread_join(threads[i], NULL);
}

static void processes(void) {
    FOR_EACH(i) {
        cl_uint platforms;
        if (fork() == 0) exit(clGetPlatformIDs(0, NULL, &platforms));
        wait(NULL);
    }
}

static const struct {
    const char *name;
    void (*run)(void);
} SHAPES[] = {
    {"launch", one_buffer},
    {"ring", ring},
    {"launch-with-reads", one_buffer_with_reads},
    {"ring-with-reads", ring_with_reads},
    {"buffers", buffers},
    {"host-pointers", host_pointers},
    {"sub-buffers", sub_buffers},
    {"transfers", transfers},
    {"svm", svm},
    {"kernels", kernels},
    {"programs", programs},
    {"queues", queues},
    {"event-chain", event_chain},
    {"out-of-order", out_of_order},
    {"user-event", user_event},
    {"user-events", user_events},
    {"pending-reads", pending_reads},
    {"maps", maps},
    {"threads-in-turn", threads_in_turn},
    {"threads-at-once", threads_at_once},
    {"processes", processes},
};

static void run(void (*shape)(void)) {
    /* A driver's threads do not survive a fork. */
    if (shape == processes) shape();
    open_chosen_device();
    program = build_program("kernel void add(global uint *sums, uint term) { sums[get_global_id(0)] += term; }", "");
    add = make_kernel(program, "add");
    sums = small_buffer();
    if (shape != processes) shape();
    CHECK(clFinish(queue));
    const char *last = "kernel void last(global uint *sums, uint factor) { sums[get_global_id(0)] *= factor; }";
    launch_and_read(make_kernel(build_program(last, ""), "last"), sums, 3);
}

int main(int argc, char **argv) {
    for (size_t i = 0; argc == 3 && i < sizeof SHAPES / sizeof *SHAPES; i++) {
        if (strcmp(argv[1], SHAPES[i].name)) continue;
        count = strtoull(argv[2], NULL, 10);
        run(SHAPES[i].run);
        return 0;
    }
    fprintf(stderr, "usage: shapes SHAPE COUNT\n");
    return 2;
}
