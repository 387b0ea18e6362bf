/* stray_writes LAUNCHES ENDING: launches `bump` on 15 buffers of 256 KiB in turn, beside an idle buffer of 1000 bytes.
 * That is too much memory to check after every launch of a long run.
 *
 * The idle buffer is read at the end (`read`), overwritten (`write`), released (`release`) or left alone (`leave`).
 * It is used before every 8th launch too, at its first bytes, so that it stays among those used last. */
#include "program.h"

enum { BUFFERS = 15, BYTES = 256 << 10, IDLE_BYTES = 1000 };

static const char *source = "kernel void bump(global int *values) { values[get_global_id(0)] += 1; }\n";

int main(int argc, char **argv) {
    static char zeros[BYTES];
    if (argc != 3) return 2;
    open_device();
    cl_kernel kernel = make_kernel(build_program(source, ""), "bump");
    cl_mem idle = make_buffer(IDLE_BYTES, zeros), buffers[BUFFERS];
    for (int i = 0; i < BUFFERS; i++) buffers[i] = make_buffer(BYTES, zeros);
    char seen[IDLE_BYTES];
    for (int i = 0; i < atoi(argv[1]); i++) {
        if (i % 8 == 0) read_buffer(idle, 4, seen);
        SET_ARG(kernel, 0, buffers[i % BUFFERS]);
        launch(kernel, 16, 16);
    }
    if (!strcmp(argv[2], "read")) read_buffer(idle, IDLE_BYTES, seen);
    if (!strcmp(argv[2], "write"))
        CHECK(clEnqueueWriteBuffer(queue, idle, CL_TRUE, 0, IDLE_BYTES, zeros, 0, NULL, NULL));
    if (!strcmp(argv[2], "release")) CHECK(clReleaseMemObject(idle));
    CHECK(clFinish(queue));
    return 0;
}
