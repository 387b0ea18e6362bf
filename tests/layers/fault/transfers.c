/* Transfers that move the wrong bytes, or that are the first to meet a dead device. */
#include "fault.h"

#define WAITS cl_uint wait_count, const cl_event *waits, cl_event *event_ret

/* clreplay makes transfers of its own, so a fault picks the app's by their length. */
static bool strikes_transfer(struct fault *fault, size_t length) {
    return (size_t)number(fault, "bytes", (long long)length) == length && strikes(fault);
}

static cl_int finish_writing(cl_int status, const char *kind, cl_command_queue queue, cl_mem buffer, size_t offset,
                             size_t length, const cl_event *written, cl_event *event_ret) {
    note("%s %zu", kind + strlen("bad-"), length);
    if (status != CL_SUCCESS) return status;
    cl_event event = *written;
    EACH_FAULT(fault, kind)
        if (strikes_transfer(fault, length)) change_memory(fault, queue, buffer, NULL, offset, &event);
    hand_over(event, event_ret);
    return doom(status, event_ret);
}

static cl_int copy(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset, size_t length,
                   WAITS) {
    cl_event event = NULL;
    const cl_int status =
        next.clEnqueueCopyBuffer(queue, from, to, from_offset, to_offset, length, wait_count, waits, &event);
    return finish_writing(status, "bad-copy", queue, to, to_offset, length, &event, event_ret);
}

static cl_int copy_rectangle(cl_command_queue queue, cl_mem from, cl_mem to, const size_t *from_origin,
                             const size_t *to_origin, const size_t *region, size_t from_row, size_t from_slice,
                             size_t to_row, size_t to_slice, WAITS) {
    cl_event event = NULL;
    const cl_int status = next.clEnqueueCopyBufferRect(queue, from, to, from_origin, to_origin, region, from_row,
                                                       from_slice, to_row, to_slice, wait_count, waits, &event);
    if (status != CL_SUCCESS) return status;
    const size_t row = to_row ? to_row : region[0], slice = to_slice ? to_slice : row * region[1];
    const size_t offset = to_origin[0] + to_origin[1] * row + to_origin[2] * slice;
    return finish_writing(status, "bad-rectangle", queue, to, offset, region[0] * region[1] * region[2], &event,
                          event_ret);
}

static cl_int fill(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t pattern_size, size_t offset,
                   size_t length, WAITS) {
    cl_event event = NULL;
    size_t filled = length;
    EACH_FAULT(fault, "short-fill")
        if (strikes_transfer(fault, length)) filled -= pattern_size;
    const cl_int status =
        next.clEnqueueFillBuffer(queue, buffer, pattern, pattern_size, offset, filled, wait_count, waits, &event);
    return finish_writing(status, "bad-fill", queue, buffer, offset, length, &event, event_ret);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t length,
                           const void *host, WAITS) {
    cl_event event = NULL;
    const cl_int status =
        next.clEnqueueWriteBuffer(queue, buffer, blocking, offset, length, host, wait_count, waits, &event);
    return finish_writing(status, "bad-write", queue, buffer, offset, length, &event, event_ret);
}

static cl_int migrate(cl_command_queue queue, cl_uint count, const cl_mem *objects, cl_mem_migration_flags flags,
                      WAITS) {
    cl_event event = NULL;
    const cl_int status = next.clEnqueueMigrateMemObjects(queue, count, objects, flags, wait_count, waits, &event);
    return finish_writing(status, "bad-migration", queue, count && objects ? *objects : NULL, 0, 0, &event, event_ret);
}

static cl_int finish_writing_svm(cl_int status, const char *kind, cl_command_queue queue, void *to, size_t length,
                                 const cl_event *written, cl_event *event_ret) {
    if (status != CL_SUCCESS) return status;
    cl_event event = *written;
    EACH_FAULT(fault, kind)
        if (strikes_transfer(fault, length)) change_memory(fault, queue, NULL, to, 0, &event);
    hand_over(event, event_ret);
    return status;
}

static cl_int copy_svm(cl_command_queue queue, cl_bool blocking, void *to, const void *from, size_t length, WAITS) {
    cl_event event = NULL;
    const cl_int status = next.clEnqueueSVMMemcpy(queue, blocking, to, from, length, wait_count, waits, &event);
    return finish_writing_svm(status, "bad-svm-copy", queue, to, length, &event, event_ret);
}

static cl_int unmap_svm(cl_command_queue queue, void *mapped, WAITS) {
    cl_event event = NULL;
    const cl_int status = next.clEnqueueSVMUnmap(queue, mapped, wait_count, waits, &event);
    return finish_writing_svm(status, "bad-svm-unmap", queue, mapped, 0, &event, event_ret);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t length,
                          void *host, WAITS) {
    note("read %zu", length);
    const struct fault *striking = NULL;
    EACH_FAULT(fault, "bad-read")
        if (strikes_transfer(fault, length)) striking = fault;
    cl_int status = blocking ? late_status("CL_COMMAND_READ_BUFFER") : CL_SUCCESS;
    if (status == CL_SUCCESS)
        status = next.clEnqueueReadBuffer(queue, buffer, blocking || striking, offset, length, host, wait_count, waits,
                                          event_ret);
    if (status == CL_SUCCESS && striking && changed_offset(striking, 4) < length)
        change_values(striking, (char *)host + changed_offset(striking, 4), 4);
    return doom(status, event_ret);
}

static cl_int read_image(cl_command_queue queue, cl_mem image, cl_bool blocking, const size_t *origin,
                         const size_t *region, size_t row, size_t slice, void *host, WAITS) {
    note("read image");
    if (blocking && late_status("CL_COMMAND_READ_IMAGE")) return CL_OUT_OF_RESOURCES;
    return doom(
        next.clEnqueueReadImage(queue, image, blocking, origin, region, row, slice, host, wait_count, waits, event_ret),
        event_ret);
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags, size_t offset,
                        size_t length, WAITS, cl_int *status) {
    note("map %zu", length);
    if (blocking && late_status("CL_COMMAND_MAP_BUFFER")) return refuse(CL_OUT_OF_RESOURCES, status);
    void *mapped =
        next.clEnqueueMapBuffer(queue, buffer, blocking, flags, offset, length, wait_count, waits, event_ret, status);
    if (mapped) doom(CL_SUCCESS, event_ret);
    return mapped;
}

void hook_transfers(cl_icd_dispatch *table) {
    table->clEnqueueCopyBuffer = copy;
    table->clEnqueueCopyBufferRect = copy_rectangle;
    table->clEnqueueFillBuffer = fill;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueMigrateMemObjects = migrate;
    table->clEnqueueSVMMemcpy = copy_svm;
    table->clEnqueueSVMUnmap = unmap_svm;
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueReadImage = read_image;
    table->clEnqueueMapBuffer = map_buffer;
}
