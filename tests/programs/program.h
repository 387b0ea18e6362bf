/* What the test programs share, beyond the samples' set-up. */
#ifndef PROGRAM_H
#define PROGRAM_H

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_2_0_APIS
#define CL_USE_DEPRECATED_OPENCL_2_2_APIS
#include "../../samples/sample.h"

#include <stdint.h>
#include <string.h>
#include <unistd.h>

/* Calls a function whose last parameter receives the status, and checks that. */
#define MAKE(function, ...)                                                                                            \
    ({                                                                                                                 \
        cl_int made_status = CL_SUCCESS;                                                                               \
        __auto_type made = function(__VA_ARGS__, &made_status);                                                        \
        CHECK(made_status);                                                                                            \
        made;                                                                                                          \
    })

/* The last three arguments of a command that neither waits for an event nor gives one. */
#define NO_EVENTS 0, NULL, NULL

/* Prints a checksum, so that a test can compare two runs by their output. */
static inline void show(const char *label, const void *bytes, size_t size) {
    uint32_t hash = 2166136261u;
    for (size_t i = 0; i < size; i++) hash = (hash ^ ((const unsigned char *)bytes)[i]) * 16777619u;
    printf("%s %08x\n", label, hash);
    fflush(stdout);
}

static inline void show_buffer(const char *label, cl_mem buffer, size_t size) {
    void *bytes = calloc(1, size);
    read_buffer(buffer, size, bytes);
    show(label, bytes, size);
    free(bytes);
}

#endif
