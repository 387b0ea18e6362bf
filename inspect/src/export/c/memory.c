/* Moves bytes between the data files, the host and the device's objects. */
#include "support.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE = 4096 };
enum direction { OUT_OF_OBJECT, INTO_OBJECT };

typedef cl_int(CL_API_CALL *memcpy_function)(cl_command_queue, cl_bool, void *, const void *, size_t, cl_uint,
                                             const cl_event *, cl_event *);
typedef cl_int(CL_API_CALL *free_function)(cl_context, void *);

void *host;

static struct scratch_block {
    struct scratch_block *next;
} *scratch_block;

/* Freed allocations stay, the latest first, since pointers to them stay in memory too. */
static struct allocation {
    struct allocation *next;
    cl_context context;
    cl_ulong here, recorded, size;
    bool is_usm, is_live;
} *allocations;

void *allocate(size_t size, size_t spare) {
    void *memory = size < SIZE_MAX - spare ? calloc(1, size + spare) : NULL;
    if (!memory) stop(CANNOT_TELL, "cannot allocate %llu bytes of host memory", (unsigned long long)size);
    return memory;
}

static char *next_page(void *memory) { return (char *)memory + PAGE - (uintptr_t)memory % PAGE; }

void *scratch(size_t size) {
    struct scratch_block *block = allocate(size, 2 * PAGE);
    block->next = scratch_block;
    scratch_block = block;
    return next_page(block);
}

void free_scratch(void) {
    while (scratch_block) {
        struct scratch_block *next = scratch_block->next;
        free(scratch_block);
        scratch_block = next;
    }
}

void *permanent(size_t size, size_t misalignment) { return next_page(allocate(size, 3 * PAGE)) + misalignment; }

void note_allocation(cl_context context, void *pointer, size_t size, cl_ulong recorded_address, bool is_usm) {
    struct allocation *it = allocate(sizeof *it, 0);
    *it = (struct allocation){allocations, context, (uintptr_t)pointer, recorded_address, size, is_usm, true};
    allocations = it;
}

static struct allocation *allocation_at(const void *pointer) {
    struct allocation *it = allocations;
    while (it && !(it->is_live && it->here == (uintptr_t)pointer)) it = it->next;
    return it;
}

void free_allocation(void *pointer) {
    struct allocation *it = allocation_at(pointer);
    if (!it) return;
    if (it->is_usm) ((free_function)extension("clMemBlockingFreeINTEL"))(it->context, pointer);
    else clSVMFree(it->context, pointer);
    it->is_live = false;
}

/* The latest allocation with this address: the app's on the way into an object, else this program's. */
static const struct allocation *allocation_holding(enum direction dir, cl_ulong address) {
    const struct allocation *it = allocations;
    while (it && !(it->recorded && address - (dir == INTO_OBJECT ? it->recorded : it->here) < it->size)) it = it->next;
    return it;
}

/* Rewrites each aligned word that points into an allocation. The bytes begin at `offset` in their object. */
static void translate(enum direction dir, unsigned char *bytes, size_t size, size_t offset) {
    for (size_t at = (0 - offset) % 8; allocations && at + 8 <= size; at += 8) {
        cl_ulong word;
        memcpy(&word, bytes + at, 8);
        if (word < PAGE) continue;
        /* A pointer may lie just past its allocation, unless another begins there. */
        const struct allocation *it = allocation_holding(dir, word);
        if (!it) it = allocation_holding(dir, word - 1);
        if (!it) continue;
        word += dir == INTO_OBJECT ? it->here - it->recorded : it->recorded - it->here;
        memcpy(bytes + at, &word, 8);
    }
}

void *relocated(void *bytes, size_t size) {
    translate(INTO_OBJECT, bytes, size, 0);
    return bytes;
}

/* Copies `size` packed bytes, which follow `skip` others, to or from their places in the rows. */
static void copy_rows(enum direction dir, unsigned char *memory, struct rows rows, unsigned char *packed,
                      size_t skip, size_t size) {
    if (!rows.width) rows = ROWS(.start = rows.start, .width = skip + size, .height = 1, .depth = 1);
    for (size_t at = skip, length; at < skip + size; at += length) {
        const size_t row = at / rows.width, column = at % rows.width;
        unsigned char *place =
            memory + rows.start + row / rows.height * rows.slice_pitch + row % rows.height * rows.row_pitch + column;
        length = rows.width - column < skip + size - at ? rows.width - column : skip + size - at;
        if (dir == INTO_OBJECT) memcpy(place, packed + (at - skip), length);
        else memcpy(packed + (at - skip), place, length);
    }
}

void *fill_from(const char *file, void *memory, struct rows rows) {
    size_t size = 0;
    unsigned char *bytes = read_part(file, 0, &size);
    translate(INTO_OBJECT, bytes, size, 0);
    copy_rows(INTO_OBJECT, memory, rows, bytes, 0, size);
    return memory;
}

/* A queue of this file's own. It keeps its context alive, so the handle cannot come to mean another. */
static cl_command_queue queue_in(cl_context context) {
    static cl_context latest;
    static cl_command_queue queue;
    if (context == latest) return queue;
    if (queue) clReleaseCommandQueue(queue);
    cl_int result;
    queue = clCreateCommandQueue(latest = context, device, 0, &result);
    require(result, "creating a queue to read and write objects");
    return queue;
}

/* One level of an image. An image's bytes are its levels, one after another. */
struct level {
    size_t origin[4], region[3], size;
};

static size_t image_size(cl_mem image, cl_image_info name, unsigned halvings) {
    size_t size = 0;
    clGetImageInfo(image, name, sizeof size, &size, NULL);
    return size >> halvings ? size >> halvings : 1;
}

static struct level level_of(cl_mem image, cl_mem_object_type type, unsigned number) {
    struct level it = {{0}, {image_size(image, CL_IMAGE_WIDTH, number), 1, 1}, 0};
    size_t axes = 1;
    if (type == CL_MEM_OBJECT_IMAGE2D || type == CL_MEM_OBJECT_IMAGE2D_ARRAY || type == CL_MEM_OBJECT_IMAGE3D)
        it.region[axes++] = image_size(image, CL_IMAGE_HEIGHT, number);
    if (type == CL_MEM_OBJECT_IMAGE3D) it.region[axes++] = image_size(image, CL_IMAGE_DEPTH, number);
    if (type == CL_MEM_OBJECT_IMAGE1D_ARRAY || type == CL_MEM_OBJECT_IMAGE2D_ARRAY)
        it.region[axes++] = image_size(image, CL_IMAGE_ARRAY_SIZE, 0);
    it.origin[axes] = number;
    it.size = it.region[0] * it.region[1] * it.region[2] * image_size(image, CL_IMAGE_ELEMENT_SIZE, 0);
    return it;
}

static cl_int move_bytes(enum direction dir, cl_command_queue queue, cl_mem buffer, size_t offset, size_t size,
                         unsigned char *bytes) {
    return dir == INTO_OBJECT ? clEnqueueWriteBuffer(queue, buffer, CL_TRUE, offset, size, bytes, 0, NULL, NULL)
                              : clEnqueueReadBuffer(queue, buffer, CL_TRUE, offset, size, bytes, 0, NULL, NULL);
}

static cl_int move_pixels(enum direction dir, cl_command_queue queue, cl_mem image, const size_t *origin,
                          const size_t *region, unsigned char *bytes) {
    return dir == INTO_OBJECT ? clEnqueueWriteImage(queue, image, CL_TRUE, origin, region, 0, 0, bytes, 0, NULL, NULL)
                              : clEnqueueReadImage(queue, image, CL_TRUE, origin, region, 0, 0, bytes, 0, NULL, NULL);
}

/* Reaches a buffer that the host may not access, through one that it may. */
static cl_int stage_bytes(enum direction dir, cl_context context, cl_mem buffer, size_t offset, size_t size,
                          unsigned char *bytes) {
    cl_command_queue queue = queue_in(context);
    cl_int result;
    cl_mem staging = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &result);
    if (!result && dir == OUT_OF_OBJECT)
        result = clEnqueueCopyBuffer(queue, buffer, staging, offset, 0, size, 0, NULL, NULL);
    if (!result) result = move_bytes(dir, queue, staging, 0, size, bytes);
    if (!result && dir == INTO_OBJECT)
        result = clEnqueueCopyBuffer(queue, staging, buffer, 0, offset, size, 0, NULL, NULL);
    if (staging) clReleaseMemObject(staging);
    return result;
}

/* Likewise for a level of an image. NVIDIA refuses to copy between a buffer and a 1D array, so this takes an image. */
static cl_int stage_pixels(enum direction dir, cl_context context, cl_mem image, cl_mem_object_type type,
                           cl_mem_flags flags, const struct level *level, unsigned char *bytes) {
    const size_t start[4] = {0}, *region = level->region;
    const cl_image_desc shape = {.image_type = type,
                                 .image_width = region[0],
                                 .image_height = region[1],
                                 .image_depth = region[2],
                                 .image_array_size = region[type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? 1 : 2]};
    const cl_mem_flags access = flags & (CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY);
    cl_command_queue queue = queue_in(context);
    cl_image_format format;
    cl_int result = clGetImageInfo(image, CL_IMAGE_FORMAT, sizeof format, &format, NULL);
    cl_mem staging = result ? NULL : clCreateImage(context, access, &format, &shape, NULL, &result);
    if (!result && dir == OUT_OF_OBJECT)
        result = clEnqueueCopyImage(queue, image, staging, level->origin, start, region, 0, NULL, NULL);
    if (!result) result = move_pixels(dir, queue, staging, start, region, bytes);
    if (!result && dir == INTO_OBJECT)
        result = clEnqueueCopyImage(queue, staging, image, start, level->origin, region, 0, NULL, NULL);
    if (staging) clReleaseMemObject(staging);
    return result;
}

/* Moves bytes of a buffer, or whole levels of an image. */
static cl_int move(enum direction dir, cl_context context, cl_mem object, cl_mem_flags flags, size_t offset,
                   size_t size, unsigned char *bytes) {
    const bool is_staged = flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY);
    cl_mem_object_type type = CL_MEM_OBJECT_BUFFER;
    clGetMemObjectInfo(object, CL_MEM_TYPE, sizeof type, &type, NULL);
    if (type == CL_MEM_OBJECT_BUFFER)
        return is_staged ? stage_bytes(dir, context, object, offset, size, bytes)
                         : move_bytes(dir, queue_in(context), object, offset, size, bytes);
    cl_int result = CL_SUCCESS;
    size_t end = 0;
    for (unsigned number = 0; number < 8 * sizeof end && end < offset + size && result == CL_SUCCESS; number++) {
        const struct level it = level_of(object, type, number);
        const size_t start = end;
        end += it.size;
        if (start < offset) continue;
        unsigned char *part = bytes + (start - offset);
        result = is_staged ? stage_pixels(dir, context, object, type, flags, &it, part)
                           : move_pixels(dir, queue_in(context), object, it.origin, it.region, part);
    }
    return result;
}

static void transfer(enum direction dir, void *object, size_t offset, unsigned char *bytes, size_t size) {
    const char *doing = dir == INTO_OBJECT ? "writing recorded bytes to an object" : "reading an object back";
    const struct allocation *allocation = allocation_at(object);
    cl_context context = allocation ? allocation->context : NULL;
    cl_mem_flags flags = 0;
    if (!allocation) {
        require(clGetMemObjectInfo(object, CL_MEM_CONTEXT, sizeof context, &context, NULL), doing);
        require(clGetMemObjectInfo(object, CL_MEM_FLAGS, sizeof flags, &flags, NULL), doing);
    }
    cl_command_queue queue = queue_in(context);
    if (dir == INTO_OBJECT) translate(dir, bytes, size, offset);
    if (allocation) {
        memcpy_function copy =
            allocation->is_usm ? (memcpy_function)extension("clEnqueueMemcpyINTEL") : clEnqueueSVMMemcpy;
        unsigned char *place = (unsigned char *)object + offset;
        require(dir == INTO_OBJECT ? copy(queue, CL_TRUE, place, bytes, size, 0, NULL, NULL)
                                   : copy(queue, CL_TRUE, bytes, place, size, 0, NULL, NULL),
                doing);
    } else {
        require(move(dir, context, object, flags, offset, size, bytes), doing);
    }
    /* A blocking write only promises that the host's bytes were taken. */
    require(clFinish(queue), doing);
    if (dir == OUT_OF_OBJECT) translate(dir, bytes, size, offset);
}

void load(void *object, size_t offset, const char *file) {
    size_t size = 0;
    unsigned char *bytes = read_part(file, 0, &size);
    transfer(INTO_OBJECT, object, offset, bytes, size);
}

void fill_uninitialized(void *object, size_t size) {
    transfer(INTO_OBJECT, object, 0, memset(scratch(size), FILL_BYTE, size), size);
}

void expect(const char *name, void *object, struct expected expected) {
    unsigned char *recorded = read_part(expected.file, expected.from, &expected.size);
    const size_t size = expected.size;
    unsigned char *actual = scratch(size);
    transfer(OUT_OF_OBJECT, object, expected.offset, actual, size);
    if (!memcmp(recorded, actual, size)) return;
    compare(name, &expected, recorded, actual);
    transfer(INTO_OBJECT, object, expected.offset, recorded, size);
}

void expect_read(const void *memory, struct expected expected) {
    unsigned char *recorded = read_part(expected.file, expected.from, &expected.size);
    const size_t size = expected.size;
    unsigned char *actual = scratch(size);
    copy_rows(OUT_OF_OBJECT, (unsigned char *)memory, expected.rows, actual, expected.skip, size);
    translate(OUT_OF_OBJECT, actual, size, expected.offset);
    if (!memcmp(recorded, actual, size)) return;
    compare("what was read", &expected, recorded, actual);
}
