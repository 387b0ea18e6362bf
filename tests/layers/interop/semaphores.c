/* cl_khr_semaphore and cl_khr_external_semaphore. A wait may be enqueued before its signal. */
#include "interop.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { MOST_LISTED = 8 };

struct semaphore {
    cl_context context;
    int file;
    atomic_uint references;
};

static semaphore create_semaphore(cl_context context, const cl_properties *properties, cl_int *status) {
    if (!find_property(properties, SEMAPHORE_TYPE)) return refuse(CL_INVALID_VALUE, status);
    const cl_properties *imported = find_property(properties, SEMAPHORE_OPAQUE_FD);
    if (!imported) imported = find_property(properties, SEMAPHORE_SYNC_FD);
    semaphore made = malloc(sizeof *made);
    if (!made) return refuse(CL_OUT_OF_HOST_MEMORY, status);
    *made = (struct semaphore){context, imported ? (int)*imported : eventfd(0, EFD_SEMAPHORE), 1};
    if (status) *status = CL_SUCCESS;
    return made;
}

static cl_int retain_semaphore(semaphore it) {
    it->references++;
    return CL_SUCCESS;
}

static cl_int release_semaphore(semaphore it) {
    if (--it->references > 0) return CL_SUCCESS;
    close(it->file);
    free(it);
    return CL_SUCCESS;
}

static cl_int semaphore_info(semaphore it, cl_uint name, size_t size, void *value, size_t *size_ret) {
    const cl_uint references = it->references;
    if (name == SEMAPHORE_CONTEXT) return answer(&it->context, sizeof it->context, size, value, size_ret);
    if (name == SEMAPHORE_REFERENCE_COUNT) return answer(&references, sizeof references, size, value, size_ret);
    return CL_INVALID_VALUE;
}

static cl_int export_handle(semaphore it, cl_device_id device, cl_uint type, size_t size, void *value,
                            size_t *size_ret) {
    (void)device, (void)type;
    const int file = value ? dup(it->file) : -1;
    return answer(&file, sizeof file, size, value, size_ret);
}

static cl_int import_again(semaphore it, const cl_properties *properties, int file) {
    (void)properties;
    close(it->file);
    it->file = file;
    return CL_SUCCESS;
}

/* A command has copies of its semaphores' file descriptors, so that the app may release those meanwhile. */
struct command {
    cl_uint count;
    int files[MOST_LISTED];
    /* Of a wait: what it follows, and the user event that ends it. */
    cl_event start, end;
};

static cl_int copy_files(struct command *command, cl_uint count, const semaphore *listed) {
    if (count == 0 || count > MOST_LISTED) return CL_INVALID_VALUE;
    for (cl_uint i = 0; i < count; i++)
        if (!listed[i]) return INVALID_SEMAPHORE;
    for (cl_uint i = 0; i < count; i++) command->files[i] = dup(listed[i]->file);
    command->count = count;
    return CL_SUCCESS;
}

static void CL_CALLBACK run_signal(void *argument) {
    const struct command *command = argument;
    for (cl_uint i = 0; i < command->count; i++)
        if (eventfd_write(command->files[i], 1) || close(command->files[i])) abort();
}

static cl_int enqueue_signal(cl_command_queue queue, cl_uint count, const semaphore *listed, const cl_ulong *payloads,
                             cl_uint wait_count, const cl_event *waits, cl_event *event) {
    (void)payloads;
    struct command command = {0};
    const cl_int status = copy_files(&command, count, listed);
    if (status != CL_SUCCESS) return status;
    return next.clEnqueueNativeKernel(queue, run_signal, &command, sizeof command, 0, NULL, NULL, wait_count, waits,
                                      event);
}

static void *run_wait(void *argument) {
    struct command *command = argument;
    eventfd_t taken;
    next.clWaitForEvents(1, &command->start);
    for (cl_uint i = 0; i < command->count; i++)
        if (eventfd_read(command->files[i], &taken) || close(command->files[i])) abort();
    next.clReleaseEvent(command->start);
    next.clSetUserEventStatus(command->end, CL_COMPLETE);
    next.clReleaseEvent(command->end);
    free(command);
    return NULL;
}

static cl_int enqueue_wait(cl_command_queue queue, cl_uint count, const semaphore *listed, const cl_ulong *payloads,
                           cl_uint wait_count, const cl_event *waits, cl_event *event) {
    (void)payloads;
    struct command *command = calloc(1, sizeof *command);
    cl_int status = command ? copy_files(command, count, listed) : CL_OUT_OF_HOST_MEMORY;
    if (!status) status = next.clEnqueueMarkerWithWaitList(queue, wait_count, waits, &command->start);
    if (!status) command->end = next.clCreateUserEvent(listed[0]->context, &status);
    if (!status) status = next.clEnqueueMarkerWithWaitList(queue, 1, &command->end, event);
    if (status != CL_SUCCESS) {
        free(command);
        return status;
    }
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_wait, command) || pthread_detach(thread)) abort();
    return CL_SUCCESS;
}

const struct extension_function semaphore_functions[] = {
    {"clCreateSemaphoreWithPropertiesKHR", create_semaphore},
    {"clRetainSemaphoreKHR", retain_semaphore},
    {"clReleaseSemaphoreKHR", release_semaphore},
    {"clGetSemaphoreInfoKHR", semaphore_info},
    {"clGetSemaphoreHandleForTypeKHR", export_handle},
    {"clReImportSemaphoreSyncFdKHR", import_again},
    {"clEnqueueSignalSemaphoresKHR", enqueue_signal},
    {"clEnqueueWaitSemaphoresKHR", enqueue_wait},
    {NULL, NULL},
};
