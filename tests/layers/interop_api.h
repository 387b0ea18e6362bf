/* What an app and the `interop` layer both know, and the installed headers may not. */
#ifndef INTEROP_API_H
#define INTEROP_API_H

#include <stddef.h>

enum {
    MEM_DEVICE_HANDLE_LIST = 0x2051,
    MEMORY_OPAQUE_FD = 0x2060,
    MEMORY_DMA_BUF = 0x2067,
    SEMAPHORE_CONTEXT = 0x2039,
    SEMAPHORE_REFERENCE_COUNT = 0x203A,
    SEMAPHORE_TYPE = 0x203D,
    SEMAPHORE_BINARY = 1,
    SEMAPHORE_EXPORT_HANDLE_TYPES = 0x203F,
    SEMAPHORE_DEVICE_HANDLE_LIST = 0x2053,
    SEMAPHORE_OPAQUE_FD = 0x2055,
    SEMAPHORE_SYNC_FD = 0x2058,
    INVALID_SEMAPHORE = -1142,
    VA_API_DISPLAY = 0x4094,
    ALL_DEVICES_FOR_VA_API = 0x4096,
    CONTEXT_VA_API_DISPLAY = 0x4097,
    IMPORT_TYPE = 0x40B2,
    IMPORT_TYPE_HOST = 0x40B3,
    IMPORT_TYPE_DMA_BUF = 0x40B4,
    NV12 = 0x410E,
};

/* The file descriptor of memory is a memfd, and that of a semaphore an eventfd that counts its signals. */
typedef struct semaphore *semaphore;

/* A VA display is an array of these, and a surface's id is its index. The file holds NV12 pixels, with packed rows. */
struct va_surface {
    int file;
    size_t width, height;
};

#endif
