/* What the programs that use the `interop` layer share. They play the other API's part themselves. */
#ifndef PROGRAMS_INTEROP_H
#define PROGRAMS_INTEROP_H

#include "../layers/interop_api.h"
#include "cases.h"

#include <sys/eventfd.h>

/* Finds an extension function that returns the first type and takes the others. */
#define EXTENSION(name, result, ...) ((result(*)(__VA_ARGS__))clGetExtensionFunctionAddressForPlatform(platform, name))

/* Enqueues a signal or a wait behind `after`, unless that is NULL. */
static inline cl_int enqueue_semaphores(const char *function, cl_command_queue on, cl_uint count,
                                        const semaphore *listed, cl_event after, cl_event *event) {
    return EXTENSION(function, cl_int, cl_command_queue, cl_uint, const semaphore *, const cl_ulong *, cl_uint,
                     const cl_event *, cl_event *)(on, count, listed, NULL, after ? 1 : 0, after ? &after : NULL, event);
}

#define SIGNAL "clEnqueueSignalSemaphoresKHR"
#define WAIT "clEnqueueWaitSemaphoresKHR"

static inline void signal_on(cl_command_queue on, semaphore it) {
    CHECK(enqueue_semaphores(SIGNAL, on, 1, &it, NULL, NULL));
}

static inline void wait_on(cl_command_queue on, semaphore it) {
    CHECK(enqueue_semaphores(WAIT, on, 1, &it, NULL, NULL));
}

static inline semaphore make_semaphore(const cl_properties *properties) {
    return MAKE(EXTENSION("clCreateSemaphoreWithPropertiesKHR", semaphore, cl_context, const cl_properties *, cl_int *),
                context, properties);
}

static inline semaphore import_semaphore(cl_properties type, int file) {
    return make_semaphore((cl_properties[]){SEMAPHORE_TYPE, SEMAPHORE_BINARY, type, file, 0});
}

static inline semaphore exportable_semaphore(void) {
    return make_semaphore(
        (cl_properties[]){SEMAPHORE_EXPORT_HANDLE_TYPES, SEMAPHORE_OPAQUE_FD, 0, SEMAPHORE_TYPE, SEMAPHORE_BINARY, 0});
}

static inline int export_semaphore(semaphore it) {
    int file = -1;
    CHECK(EXTENSION("clGetSemaphoreHandleForTypeKHR", cl_int, semaphore, cl_device_id, cl_uint, size_t, void *,
                    size_t *)(it, device, SEMAPHORE_OPAQUE_FD, sizeof file, &file, NULL));
    return file;
}

/* The other API's side of a semaphore. */
static inline void signal_file(int file) { CHECK(eventfd_write(file, 1)); }

static inline void wait_for_file(int file) {
    eventfd_t taken;
    CHECK(eventfd_read(file, &taken));
}

#endif
