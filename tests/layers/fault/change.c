/* Makes values in device memory wrong. */
#include "fault.h"

#include <math.h>

struct change {
    const struct fault *fault;
    size_t size;
    cl_event user_event;
    char bytes[];
};

static size_t value_size(const struct fault *fault, size_t usual) {
    return (size_t)number(fault, "size", (long long)usual);
}

size_t changed_offset(const struct fault *fault, size_t usual_size) {
    return (size_t)number(fault, "index", 0) * value_size(fault, usual_size);
}

static double changed_real(const struct fault *fault, double value) {
    if (text(fault, "scale")) value *= atof(text(fault, "scale"));
    if (text(fault, "add")) value += atof(text(fault, "add"));
    return text(fault, "nan") ? NAN : value;
}

void change_values(const struct fault *fault, void *values, size_t usual_size) {
    const size_t size = value_size(fault, usual_size);
    const bool real = text(fault, "scale") || text(fault, "add") || text(fault, "nan");
    for (long long i = 0; i < number(fault, "count", 1); i++) {
        union {
            uint64_t bits;
            float single;
            double wide;
        } value = {0};
        memcpy(&value, (char *)values + i * size, size);
        if (real && size == sizeof(double)) value.wide = changed_real(fault, value.wide);
        else if (real) value.single = (float)changed_real(fault, value.single);
        else if (text(fault, "plus")) value.bits += (uint64_t)number(fault, "plus", 0);
        else if (text(fault, "vary")) value.bits ^= (random_bits() & 0x3f3f3f3f3f3f3f3f) | 0x1010101010101010;
        else value.bits ^= (uint64_t)number(fault, "xor", 0x2020202020202020);
        memcpy((char *)values + i * size, &value, size);
    }
}

void hand_over(cl_event event, cl_event *event_ret) {
    if (event_ret) *event_ret = event;
    else next.clReleaseEvent(event);
}

static void CL_CALLBACK change_and_go_on(cl_event read, cl_int status, void *data) {
    (void)read, (void)status;
    struct change *change = data;
    change_values(change->fault, change->bytes, change->size);
    next.clSetUserEventStatus(change->user_event, CL_COMPLETE);
}

static size_t image_size(cl_mem image, cl_image_info name) {
    size_t value = 0;
    next.clGetImageInfo(image, name, sizeof value, &value, NULL);
    return value ? value : 1;
}

static size_t channel_size(cl_mem image) {
    cl_image_format format;
    next.clGetImageInfo(image, CL_IMAGE_FORMAT, sizeof format, &format, NULL);
    switch (format.image_channel_data_type) {
    case CL_SNORM_INT8:
    case CL_UNORM_INT8:
    case CL_SIGNED_INT8:
    case CL_UNSIGNED_INT8: return 1;
    case CL_FLOAT:
    case CL_SIGNED_INT32:
    case CL_UNSIGNED_INT32:
    case CL_UNORM_INT_101010: return 4;
    default: return 2;
    }
}

/* Enqueues a command after `*event`, whose place its own event takes. */
#define THEN(function, ...)                                                                                            \
    do {                                                                                                               \
        cl_event following;                                                                                            \
        if (next.function(queue, __VA_ARGS__, 1, event, &following) != CL_SUCCESS) {                                   \
            fprintf(stderr, "CLFAULT: " #function " failed, so nothing is planted\n");                                 \
            abort();                                                                                                   \
        }                                                                                                              \
        next.clReleaseEvent(*event);                                                                                   \
        *event = following;                                                                                            \
    } while (0)

void change_memory(const struct fault *fault, cl_command_queue queue, cl_mem memory, char *svm, size_t base,
                   cl_event *event) {
    cl_context context;
    next.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
    cl_mem_object_type type = CL_MEM_OBJECT_BUFFER;
    size_t total = SIZE_MAX, region[3] = {1, 1, 1};
    const size_t origin[3] = {0, 0, 0};
    if (memory) next.clGetMemObjectInfo(memory, CL_MEM_TYPE, sizeof type, &type, NULL);
    const bool image = type != CL_MEM_OBJECT_BUFFER;
    if (image) {
        region[0] = image_size(memory, CL_IMAGE_WIDTH);
        region[1] = image_size(memory, type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? CL_IMAGE_ARRAY_SIZE : CL_IMAGE_HEIGHT);
        region[2] = image_size(memory, type == CL_MEM_OBJECT_IMAGE2D_ARRAY ? CL_IMAGE_ARRAY_SIZE : CL_IMAGE_DEPTH);
        total = region[0] * region[1] * region[2] * image_size(memory, CL_IMAGE_ELEMENT_SIZE);
    } else if (memory) {
        next.clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof total, &total, NULL);
    }
    const size_t size = value_size(fault, image ? channel_size(memory) : 4);
    const size_t offset = base + changed_offset(fault, size), length = size * (size_t)number(fault, "count", 1);
    if (offset + length > total) return;
    note("changed %zu bytes at %zu", length, offset);

    /* The host may be barred from the object, so the values pass through a buffer of the layer's. */
    cl_mem stage = svm ? NULL : next.clCreateBuffer(context, CL_MEM_READ_WRITE, image ? total : length, NULL, NULL);
    const size_t staged = image ? offset : 0;
    struct change *change = malloc(sizeof *change + length);
    if (!change) abort();
    *change = (struct change){fault, size, NULL};
    if (image) THEN(clEnqueueCopyImageToBuffer, memory, stage, origin, region, 0);
    else if (memory) THEN(clEnqueueCopyBuffer, memory, stage, offset, 0, length);
    if (svm) THEN(clEnqueueSVMMemcpy, CL_FALSE, change->bytes, svm + offset, length);
    else THEN(clEnqueueReadBuffer, stage, CL_FALSE, staged, length, change->bytes);

    /* Waiting here would deadlock behind a user event that the app has yet to set. */
    const bool may_wait = !nth_handle(OPEN_GATE, 0);
    if (may_wait) {
        next.clWaitForEvents(1, event);
        change_values(fault, change->bytes, size);
    } else {
        change->user_event = next.clCreateUserEvent(context, NULL);
        next.clRetainEvent(change->user_event);
        next.clSetEventCallback(*event, CL_COMPLETE, change_and_go_on, change);
        next.clFlush(queue);
        *event = change->user_event;
    }

    if (svm) THEN(clEnqueueSVMMemcpy, CL_FALSE, svm + offset, change->bytes, length);
    else THEN(clEnqueueWriteBuffer, stage, CL_FALSE, staged, length, change->bytes);
    if (image) THEN(clEnqueueCopyBufferToImage, stage, memory, 0, origin, region);
    else if (memory) THEN(clEnqueueCopyBuffer, stage, memory, 0, offset, length);
    if (may_wait) {
        next.clWaitForEvents(1, event);
        if (stage) next.clReleaseMemObject(stage);
        free(change);
    }
}

static cl_event create_user_event(cl_context context, cl_int *status) {
    cl_event event = next.clCreateUserEvent(context, status);
    if (event) remember(OPEN_GATE, event, 0, event);
    return event;
}

static cl_int set_user_event(cl_event event, cl_int status) {
    remember(OPEN_GATE, event, 0, NULL);
    return next.clSetUserEventStatus(event, status);
}

void hook_user_events(cl_icd_dispatch *table) {
    table->clCreateUserEvent = create_user_event;
    table->clSetUserEventStatus = set_user_event;
}
