/* after_launch LAUNCHES NEXT: launches on two buffers of 256 KiB in turn, and straight after the last does NEXT.
 *
 * `query` asks for its buffer's map count, and `refused` does so after an invalid launch, and `blocked` after one that
 * waits for a user event. `queue` launches on a second queue, `release` releases its buffer,
 * `fork` waits for a child that makes a call, and `exit` returns from main. */
#include "program.h"

#include <sys/wait.h>

enum { ITEMS = 16 };

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    const char *next = argv[2];
    open_device();
    cl_command_queue second = make_queue(0);
    const char *source = "kernel void add(global uint *sums, uint term) { sums[get_global_id(0)] += term; }";
    cl_kernel kernel = make_kernel(build_program(source, ""), "add");
    static char zeros[256 << 10];
    cl_mem buffers[] = {make_buffer(sizeof zeros, zeros), make_buffer(sizeof zeros, zeros)};
    cl_uint launches = atoi(argv[1]), maps = 0, sum = 0;
    const size_t items = ITEMS;
    const int is_blocked = !strcmp(next, "blocked");
    cl_event last, user_event = is_blocked ? MAKE(clCreateUserEvent, context) : NULL;
    for (cl_uint left = launches; left > 0; left--) {
        SET_ARG(kernel, 0, buffers[left % 2]);
        SET_ARG(kernel, 1, left);
        CHECK(clRetainCommandQueue(queue));
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, left == 1 ? &last : NULL));
        CHECK(clReleaseCommandQueue(queue));
    }
    if (!strcmp(next, "exit")) return 0;
    int is_refused = !strcmp(next, "refused");
    if (is_refused && clEnqueueNDRangeKernel(queue, kernel, 0, NULL, &items, &items, 0, NULL, NULL) == 0) return 1;
    if (is_blocked) CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 1, &user_event, NULL));
    if (is_refused || is_blocked || !strcmp(next, "query"))
        CHECK(clGetMemObjectInfo(buffers[1], CL_MEM_MAP_COUNT, sizeof maps, &maps, NULL));
    if (!strcmp(next, "queue")) CHECK(clEnqueueNDRangeKernel(second, kernel, 1, NULL, &items, &items, 1, &last, NULL));
    if (!strcmp(next, "release")) CHECK(clReleaseMemObject(buffers[1]));
    if (!strcmp(next, "fork")) {
        cl_uint platforms;
        if (fork() == 0) _exit(clGetPlatformIDs(0, NULL, &platforms));
        int status;
        if (wait(&status) < 0 || status != 0) return 1;
    }
    if (is_blocked) CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
    CHECK(clFinish(second));
    read_buffer(buffers[0], sizeof sum, &sum);
    printf("sum %u, maps %u\n", sum, maps);
    return 0;
}
