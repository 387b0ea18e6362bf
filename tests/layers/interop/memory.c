/* cl_khr_external_memory, cl_intel_va_api_media_sharing and cl_arm_import_memory.
 *
 * An object uses the layer's own mapping of the app's file, so a CPU driver works in the very memory that the app sees.
 * That mapping faults while the object is not acquired, unless INTEROP_NEEDS_NO_ACQUIRE is set. */
#include "interop.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_IMPORTS = 64, MOST_PROPERTIES = 32 };

static struct import {
    cl_mem memory;
    unsigned char *pages;
    size_t size;
    /* Of an NV12 image, for which an image of its first plane stands. */
    size_t planar_width, planar_height;
} imports[MOST_IMPORTS];
static atomic_size_t import_count;

static const struct va_surface *display;

/* Objects share addresses with released ones, so the latest counts. */
static struct import *import_of(cl_mem memory) {
    for (size_t i = import_count; memory && i > 0; i--)
        if (imports[i - 1].memory == memory) return &imports[i - 1];
    return NULL;
}

static int access_while_released(void) {
    return getenv("INTEROP_NEEDS_NO_ACQUIRE") ? PROT_READ | PROT_WRITE : PROT_NONE;
}

static struct import *map_file(int file, bool needs_acquire) {
    const off_t size = lseek(file, 0, SEEK_END);
    const int access = needs_acquire ? access_while_released() : PROT_READ | PROT_WRITE;
    void *pages = size > 0 ? mmap(NULL, size, access, MAP_SHARED, file, 0) : MAP_FAILED;
    if (pages == MAP_FAILED || import_count == MOST_IMPORTS) return NULL;
    struct import *import = &imports[import_count++];
    *import = (struct import){.pages = pages, .size = size};
    return import;
}

static const cl_properties *external_handle(const cl_mem_properties *properties) {
    const cl_properties *opaque = find_property(properties, MEMORY_OPAQUE_FD);
    return opaque ? opaque : find_property(properties, MEMORY_DMA_BUF);
}

/* The import takes over the file descriptor. */
static struct import *take_file(cl_properties file) {
    struct import *import = map_file(file, true);
    if (import) close(file);
    return import;
}

static cl_mem create_buffer(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags, size_t size,
                            void *host, cl_int *status) {
    const cl_properties *handle = external_handle(properties);
    if (!handle) return next.clCreateBufferWithProperties(context, properties, flags, size, host, status);
    struct import *import = take_file(*handle);
    if (!import) return refuse(CL_INVALID_PROPERTY, status);
    return import->memory = next.clCreateBuffer(context, flags | CL_MEM_USE_HOST_PTR, size, import->pages, status);
}

static cl_mem plane_image(cl_context context, cl_mem_flags flags, unsigned char *pixels, size_t width, size_t height,
                          cl_uint plane, cl_int *status) {
    const cl_image_format format = {plane ? CL_RG : CL_R, CL_UNORM_INT8};
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = width >> plane, .image_height = height >> plane};
    return next.clCreateImage(context, flags | CL_MEM_USE_HOST_PTR, &format, &shape, pixels + plane * width * height,
                              status);
}

static cl_mem create_external_image(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
                                    const cl_image_format *format, const cl_image_desc *shape, void *host,
                                    cl_int *status) {
    const cl_properties *handle = external_handle(properties);
    if (!handle) return next.clCreateImageWithProperties(context, properties, flags, format, shape, host, status);
    struct import *import = take_file(*handle);
    if (!import) return refuse(CL_INVALID_PROPERTY, status);
    if (format->image_channel_order == NV12) {
        import->planar_width = shape->image_width;
        import->planar_height = shape->image_height;
        import->memory = plane_image(context, flags, import->pages, shape->image_width, shape->image_height, 0, status);
    } else {
        import->memory = next.clCreateImage(context, flags | CL_MEM_USE_HOST_PTR, format, shape, import->pages, status);
    }
    return import->memory;
}

/* An image made from an NV12 image is the plane whose number is given as its depth. */
static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *shape, void *host, cl_int *status) {
    const struct import *whole = import_of(shape->mem_object);
    if (!whole || !whole->planar_width) return next.clCreateImage(context, flags, format, shape, host, status);
    return plane_image(context, flags | CL_MEM_HOST_NO_ACCESS, whole->pages, whole->planar_width, whole->planar_height,
                       shape->image_depth, status);
}

static cl_int image_info(cl_mem image, cl_image_info name, size_t size, void *value, size_t *size_ret) {
    const struct import *import = import_of(image);
    const cl_image_format planar = {NV12, CL_UNORM_INT8};
    if (name == CL_IMAGE_FORMAT && import && import->planar_width)
        return answer(&planar, sizeof planar, size, value, size_ret);
    return next.clGetImageInfo(image, name, size, value, size_ret);
}

struct protection {
    cl_uint count;
    const struct import *imports[MOST_IMPORTS];
    int access;
};

static void CL_CALLBACK protect(void *argument) {
    const struct protection *wanted = argument;
    for (cl_uint i = 0; i < wanted->count; i++)
        if (mprotect(wanted->imports[i]->pages, wanted->imports[i]->size, wanted->access)) abort();
}

static cl_int enqueue_protection(cl_command_queue queue, cl_uint count, const cl_mem *memory, int access,
                                 cl_uint wait_count, const cl_event *waits, cl_event *event) {
    struct protection wanted = {.count = count, .access = access};
    if (count > MOST_IMPORTS) return CL_INVALID_VALUE;
    for (cl_uint i = 0; i < count; i++)
        if (!(wanted.imports[i] = import_of(memory[i]))) return CL_INVALID_MEM_OBJECT;
    return next.clEnqueueNativeKernel(queue, protect, &wanted, sizeof wanted, 0, NULL, NULL, wait_count, waits, event);
}

static cl_int acquire(cl_command_queue queue, cl_uint count, const cl_mem *memory, cl_uint wait_count,
                      const cl_event *waits, cl_event *event) {
    return enqueue_protection(queue, count, memory, PROT_READ | PROT_WRITE, wait_count, waits, event);
}

static cl_int release(cl_command_queue queue, cl_uint count, const cl_mem *memory, cl_uint wait_count,
                      const cl_event *waits, cl_event *event) {
    return enqueue_protection(queue, count, memory, access_while_released(), wait_count, waits, event);
}

static cl_int devices_of_display(cl_platform_id platform, cl_uint type, void *adapter, cl_uint set, cl_uint room,
                                 cl_device_id *devices, cl_uint *count) {
    if (type != VA_API_DISPLAY || !adapter || set != ALL_DEVICES_FOR_VA_API) return CL_INVALID_VALUE;
    return next.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, room, devices, count);
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                                 void(CL_CALLBACK *callback)(const char *, const void *, size_t, void *), void *data,
                                 cl_int *status) {
    cl_context_properties kept[MOST_PROPERTIES + 1] = {0};
    size_t used = 0;
    for (; properties && properties[0] && used < MOST_PROPERTIES; properties += 2) {
        if (properties[0] == CONTEXT_VA_API_DISPLAY) {
            display = (const struct va_surface *)properties[1];
        } else {
            kept[used++] = properties[0];
            kept[used++] = properties[1];
        }
    }
    return next.clCreateContext(used ? kept : NULL, count, devices, callback, data, status);
}

static cl_mem from_surface(cl_context context, cl_mem_flags flags, const unsigned *id, cl_uint plane, cl_int *status) {
    if (!display) return refuse(CL_INVALID_CONTEXT, status);
    const struct va_surface *surface = &display[*id];
    struct import *import = plane < 2 ? map_file(surface->file, true) : NULL;
    if (!import) return refuse(CL_INVALID_VALUE, status);
    return import->memory = plane_image(context, flags, import->pages, surface->width, surface->height, plane, status);
}

static cl_mem import_memory(cl_context context, cl_mem_flags flags, const cl_properties *properties, void *memory,
                            size_t size, cl_int *status) {
    const cl_properties *type = find_property(properties, IMPORT_TYPE);
    if (!type || *type == IMPORT_TYPE_HOST)
        return next.clCreateBuffer(context, flags | CL_MEM_USE_HOST_PTR, size, memory, status);
    const struct import *import = *type == IMPORT_TYPE_DMA_BUF ? map_file(*(const int *)memory, false) : NULL;
    if (!import) return refuse(CL_INVALID_PROPERTY, status);
    const size_t used = size == SIZE_MAX ? import->size : size;
    return next.clCreateBuffer(context, flags | CL_MEM_USE_HOST_PTR, used, import->pages, status);
}

const struct extension_function memory_functions[] = {
    {"clEnqueueAcquireExternalMemObjectsKHR", acquire},
    {"clEnqueueReleaseExternalMemObjectsKHR", release},
    {"clGetDeviceIDsFromVA_APIMediaAdapterINTEL", devices_of_display},
    {"clCreateFromVA_APIMediaSurfaceINTEL", from_surface},
    {"clEnqueueAcquireVA_APIMediaSurfacesINTEL", acquire},
    {"clEnqueueReleaseVA_APIMediaSurfacesINTEL", release},
    {"clImportMemoryARM", import_memory},
    {NULL, NULL},
};

void install_memory_hooks(cl_icd_dispatch *table) {
    table->clCreateContext = create_context;
    table->clCreateBufferWithProperties = create_buffer;
    table->clCreateImageWithProperties = create_external_image;
    table->clCreateImage = create_image;
    table->clGetImageInfo = image_info;
}
