/* The device reports no unified memory. CL_MEM_USE_HOST_PTR stays zero-copy, as on ROCm, unless DISCRETE_COPIES is set.
 * Then the device works on a copy, which only maps keep in step with the host's memory. It is made when the object is,
 * or with DISCRETE_COPIES=late at its first use. */
#include "../layer.h"

enum { MOST_OBJECTS = 64 };

static struct copied {
    cl_mem object;
    char *host;
    /* For an image, its region. For a buffer, its size and two zeros. */
    size_t region[3];
    bool is_stale;
} copied[MOST_OBJECTS];
static int count;

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret) {
    const cl_bool no = CL_FALSE;
    if (name == CL_DEVICE_HOST_UNIFIED_MEMORY) return answer(&no, sizeof no, size, value, size_ret);
    return next.clGetDeviceInfo(device, name, size, value, size_ret);
}

static struct copied *find(cl_mem object) {
    for (int i = 0; i < count; i++)
        if (copied[i].object == object) return &copied[i];
    return NULL;
}

static void CL_CALLBACK forget(cl_mem object, void *it) { (void)object, ((struct copied *)it)->object = NULL; }

static cl_mem remember(cl_mem object, cl_mem_flags flags, void *host, size_t width, size_t height) {
    if (!object || !(flags & CL_MEM_USE_HOST_PTR)) return object;
    if (count == MOST_OBJECTS) abort();
    const bool is_late = !strcmp(getenv("DISCRETE_COPIES"), "late");
    copied[count] = (struct copied){object, host, {width, height, height != 0}, is_late};
    next.clSetMemObjectDestructorCallback(object, forget, &copied[count++]);
    return object;
}

static cl_mem_flags copying(cl_mem_flags flags) {
    return flags & CL_MEM_USE_HOST_PTR ? flags ^ (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) : flags;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status) {
    return remember(next.clCreateBuffer(context, copying(flags), size, host, status), flags, host, size, 0);
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *shape, void *host, cl_int *status) {
    cl_mem image = next.clCreateImage(context, copying(flags), format, shape, host, status);
    return remember(image, flags, host, shape->image_width, shape->image_height);
}

/* Makes an object's late copy, as a command is about to need it. */
static void upload(cl_command_queue queue, cl_mem object) {
    const size_t origin[3] = {0};
    struct copied *it = object ? find(object) : NULL;
    if (!it || !it->is_stale) return;
    it->is_stale = false;
    if (it->region[1])
        next.clEnqueueWriteImage(queue, object, CL_TRUE, origin, it->region, 0, 0, it->host, 0, NULL, NULL);
    else next.clEnqueueWriteBuffer(queue, object, CL_TRUE, 0, it->region[0], it->host, 0, NULL, NULL);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint wait_count, const cl_event *waits,
                     cl_event *event) {
    for (int i = 0; i < count; i++) upload(queue, copied[i].object);
    return next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, wait_count, waits, event);
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset,
                          size_t size, cl_uint wait_count, const cl_event *waits, cl_event *event) {
    upload(queue, from);
    return next.clEnqueueCopyBuffer(queue, from, to, from_offset, to_offset, size, wait_count, waits, event);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size, void *to,
                          cl_uint wait_count, const cl_event *waits, cl_event *event) {
    upload(queue, buffer);
    return next.clEnqueueReadBuffer(queue, buffer, blocking, offset, size, to, wait_count, waits, event);
}

static cl_int read_image(cl_command_queue queue, cl_mem image, cl_bool blocking, const size_t *origin,
                         const size_t *region, size_t row, size_t slice, void *to, cl_uint wait_count,
                         const cl_event *waits, cl_event *event) {
    upload(queue, image);
    return next.clEnqueueReadImage(queue, image, blocking, origin, region, row, slice, to, wait_count, waits, event);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                           const void *from, cl_uint wait_count, const cl_event *waits, cl_event *event) {
    upload(queue, buffer);
    return next.clEnqueueWriteBuffer(queue, buffer, blocking, offset, size, from, wait_count, waits, event);
}

static cl_int write_image(cl_command_queue queue, cl_mem image, cl_bool blocking, const size_t *origin,
                          const size_t *region, size_t row, size_t slice, const void *from, cl_uint wait_count,
                          const cl_event *waits, cl_event *event) {
    upload(queue, image);
    return next.clEnqueueWriteImage(queue, image, blocking, origin, region, row, slice, from, wait_count, waits, event);
}

/* Only maps of a whole buffer are followed. */
static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags, size_t offset,
                        size_t size, cl_uint wait_count, const cl_event *waits, cl_event *event, cl_int *status) {
    const struct copied *it = find(buffer);
    if (!it)
        return next.clEnqueueMapBuffer(queue, buffer, blocking, flags, offset, size, wait_count, waits, event, status);
    if (size != it->region[0]) return refuse(CL_MAP_FAILURE, status);
    refuse(read_buffer(queue, buffer, blocking, 0, size, it->host, wait_count, waits, event), status);
    return it->host;
}

static cl_int unmap(cl_command_queue queue, cl_mem object, void *pointer, cl_uint wait_count, const cl_event *waits,
                    cl_event *event) {
    const struct copied *it = find(object);
    if (!it) return next.clEnqueueUnmapMemObject(queue, object, pointer, wait_count, waits, event);
    return next.clEnqueueWriteBuffer(queue, object, CL_FALSE, 0, it->region[0], it->host, wait_count, waits, event);
}

void install_hooks(cl_icd_dispatch *table) {
    table->clGetDeviceInfo = device_info;
    if (!getenv("DISCRETE_COPIES")) return;
    table->clCreateBuffer = create_buffer;
    table->clCreateImage = create_image;
    table->clEnqueueNDRangeKernel = launch;
    table->clEnqueueCopyBuffer = copy_buffer;
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueReadImage = read_image;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueWriteImage = write_image;
    table->clEnqueueMapBuffer = map_buffer;
    table->clEnqueueUnmapMemObject = unmap;
}
