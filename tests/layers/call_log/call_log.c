/* Adds a line to the file CALL_LOG for each flush and launch, so that a test can count those of all workers. */
#include "../layer.h"

static void log_call(const char *name) {
    const char *path = getenv("CALL_LOG");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (!file) exit(99);
    fprintf(file, "%s\n", name);
    fclose(file);
}

static cl_int flush(cl_command_queue queue) {
    log_call("flush");
    return next.clFlush(queue);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint waits, const cl_event *wait_list,
                     cl_event *event) {
    log_call("launch");
    return next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits, wait_list, event);
}

void install_hooks(cl_icd_dispatch *table) {
    table->clFlush = flush;
    table->clEnqueueNDRangeKernel = launch;
}
