/* Legal but unusual programs, each of which tempts `bisect` to a wrong verdict. */
#include "program.h"

#include <pthread.h>
#include <unistd.h>

enum { N = 64 };
static int zeros[N], result[N];
static cl_event user_event;

static const char *source =
    "kernel void add(global const int *in, global int *out) { out[get_global_id(0)] = in[get_global_id(0)] + 7; }\n"
    "kernel void follow(ulong at, global int *out) { out[get_global_id(0)] = ((global int *)at)[0] + 7; }\n";

static void *wait_for_user_event(void *unused) {
    clWaitForEvents(1, &user_event);
    return unused;
}

static pthread_t start_waiter(void) {
    pthread_t waiter;
    user_event = clCreateUserEvent(context, NULL);
    pthread_create(&waiter, NULL, wait_for_user_event, NULL);
    usleep(300 * 1000);
    return waiter;
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    size_t all = N, half = N / 2;
    open_device();
    cl_program program = build_program(source, "");
    cl_kernel add = make_kernel(program, "add");
    cl_mem in = make_buffer(sizeof zeros, zeros), out = make_buffer(sizeof zeros, NULL);
    SET_ARG(add, 0, in);
    SET_ARG(add, 1, out);

    if (!strcmp(name, "halves")) { /* Two queues fill the halves of one buffer at once. */
        cl_command_queue other = make_queue(0);
        user_event = clCreateUserEvent(context, NULL);
        CHECK(clEnqueueNDRangeKernel(queue, add, 1, NULL, &half, NULL, 1, &user_event, NULL));
        CHECK(clEnqueueNDRangeKernel(other, add, 1, &half, &half, NULL, 1, &user_event, NULL));
        CHECK(clSetUserEventStatus(user_event, CL_COMPLETE));
        CHECK(clFinish(other));
    } else if (!strcmp(name, "pointer_by_value")) {
        cl_kernel follow = make_kernel(program, "follow");
        int *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, sizeof zeros, 0);
        CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, shared, zeros, sizeof zeros, 0, NULL, NULL));
        SET_ARG(follow, 0, shared);
        SET_ARG(follow, 1, out);
        CHECK(clSetKernelExecInfo(follow, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof shared, &shared));
        launch(follow, all, 0);
    } else if (!strcmp(name, "waiter_is_failed")) {
        pthread_t waiter = start_waiter();
        CHECK(clSetUserEventStatus(user_event, -1));
        pthread_join(waiter, NULL);
        launch(add, all, 0);
    } else if (!strcmp(name, "abort_beside_a_waiter")) {
        start_waiter();
        launch(add, all, 0);
        read_buffer(out, sizeof result, result);
        abort();
    } else {
        launch(add, all, 0);
    }
    read_buffer(out, sizeof result, result);
    return result[N - 1] != 7;
}
