/* Gives any driver Khronos', NVIDIA's and Intel's extensions for Direct3D, with resources in the app's memory.
 *
 * All of them fail with the statuses of Direct3D 11. The process ends if anything reads an object that is not acquired,
 * or asks a plain object for its resource. */
#include "../layer.h"

#include "../fake_direct3d.h"

enum { MOST_OBJECTS = 64, MOST_PROPERTIES = 32 };

static struct shared {
    cl_mem memory;
    const struct fake_resource *resource;
    cl_uint index;
    bool is_acquired;
} objects[MOST_OBJECTS];
static size_t object_count;
static bool has_device;

static struct shared *shared_of(cl_mem memory) {
    for (size_t i = 0; memory && i < object_count; i++)
        if (objects[i].memory == memory) return &objects[i];
    return NULL;
}

static void require(bool condition, const char *complaint) {
    if (condition) return;
    fprintf(stderr, "direct3d layer: %s\n", complaint);
    abort();
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret) {
    if (name != CL_DEVICE_EXTENSIONS) return next.clGetDeviceInfo(device, name, size, value, size_ret);
    char extensions[8192] = "cl_khr_d3d10_sharing cl_khr_d3d11_sharing cl_khr_dx9_media_sharing cl_nv_d3d9_sharing "
                            "cl_nv_d3d10_sharing cl_nv_d3d11_sharing cl_intel_dx9_media_sharing "
                            "cl_intel_d3d11_nv12_media_sharing ";
    const size_t used = strlen(extensions);
    const cl_int status = next.clGetDeviceInfo(device, name, sizeof extensions - used, extensions + used, NULL);
    return status ? status : answer(extensions, strlen(extensions) + 1, size, value, size_ret);
}

static cl_int devices_of(cl_platform_id platform, cl_uint source, const struct fake_device *device, cl_uint set,
                         cl_uint room, cl_device_id *devices, cl_uint *count) {
    if (!source || !set || !device) return CL_INVALID_VALUE;
    if (device->is_removed) return CL_DEVICE_NOT_FOUND;
    return next.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, room, devices, count);
}

static cl_int devices_of_adapters(cl_platform_id platform, cl_uint adapter_count, const cl_uint *types,
                                  const struct fake_device **adapters, cl_uint set, cl_uint room, cl_device_id *devices,
                                  cl_uint *count) {
    if (adapter_count != 1) return CL_INVALID_VALUE;
    return devices_of(platform, types[0], adapters[0], set, room, devices, count);
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                                 void(CL_CALLBACK *callback)(const char *, const void *, size_t, void *), void *data,
                                 cl_int *status) {
    cl_context_properties kept[MOST_PROPERTIES + 1] = {0};
    size_t used = 0;
    for (; properties && properties[0] && used < MOST_PROPERTIES; properties += 2) {
        const cl_context_properties key = properties[0];
        if (key == CONTEXT_D3D10_DEVICE || key == CONTEXT_D3D11_DEVICE || key == CONTEXT_D3D9_DEVICE ||
            key == CONTEXT_ADAPTER_D3D9) {
            if (((const struct fake_device *)properties[1])->is_removed) return refuse(INVALID_D3D11_DEVICE, status);
            has_device = true;
        } else if (key != CL_CONTEXT_INTEROP_USER_SYNC) {
            kept[used++] = key;
            kept[used++] = properties[1];
        }
    }
    return next.clCreateContext(used ? kept : NULL, count, devices, callback, data, status);
}

static void CL_CALLBACK forget(cl_mem memory, void *object) {
    (void)memory;
    ((struct shared *)object)->memory = NULL;
}

static cl_mem from_subresource(cl_context context, cl_mem_flags flags, const struct fake_resource *resource,
                               cl_uint index, cl_int *status) {
    if (!has_device) return refuse(CL_INVALID_CONTEXT, status);
    if (!resource) return refuse(INVALID_D3D11_RESOURCE, status);
    if (index >= resource->count || object_count == MOST_OBJECTS) return refuse(CL_INVALID_VALUE, status);
    const struct fake_subresource *part = &resource->subresources[index];
    const cl_image_format format = {part->channels == 1 ? CL_R : part->channels == 2 ? CL_RG : CL_RGBA, CL_UNORM_INT8};
    const cl_image_desc shape = {.image_type = part->depth ? CL_MEM_OBJECT_IMAGE3D : CL_MEM_OBJECT_IMAGE2D,
                                 .image_width = part->width,
                                 .image_height = part->height,
                                 .image_depth = part->depth};
    const cl_mem memory = part->height ? next.clCreateImage(context, flags, &format, &shape, NULL, status)
                                       : next.clCreateBuffer(context, flags, part->width, NULL, status);
    if (!memory) return NULL;
    objects[object_count] = (struct shared){memory, resource, index, false};
    next.clSetMemObjectDestructorCallback(memory, forget, &objects[object_count++]);
    return memory;
}

static cl_mem from_resource(cl_context context, cl_mem_flags flags, const struct fake_resource *resource,
                            cl_int *status) {
    return from_subresource(context, flags, resource, 0, status);
}

static cl_mem from_cube_face(cl_context context, cl_mem_flags flags, const struct fake_resource *resource, cl_uint face,
                             cl_uint level, cl_int *status) {
    return level ? refuse(CL_INVALID_VALUE, status) : from_subresource(context, flags, resource, face, status);
}

static cl_mem from_surface_info(cl_context context, cl_mem_flags flags, cl_uint adapter_type,
                                const struct fake_surface_info *info, cl_uint plane, cl_int *status) {
    if (adapter_type != ADAPTER_D3D9) return refuse(CL_INVALID_OPERATION, status);
    return from_subresource(context, flags, info->resource, plane, status);
}

static cl_mem from_surface(cl_context context, cl_mem_flags flags, const struct fake_resource *resource,
                           void *shared_handle, cl_uint plane, cl_int *status) {
    (void)shared_handle;
    return from_subresource(context, flags, resource, plane, status);
}

static cl_int transfer(cl_command_queue queue, const struct shared *object, bool to_device, cl_uint wait_count,
                       const cl_event *waits) {
    const struct fake_subresource *part = &object->resource->subresources[object->index];
    const size_t origin[3] = {0, 0, 0}, region[3] = {part->width, part->height, part->depth ? part->depth : 1};
    const cl_mem memory = object->memory;
    void *host = part->contents;
    if (part->height && to_device)
        return next.clEnqueueWriteImage(queue, memory, CL_TRUE, origin, region, 0, 0, host, wait_count, waits, NULL);
    if (part->height)
        return next.clEnqueueReadImage(queue, memory, CL_TRUE, origin, region, 0, 0, host, wait_count, waits, NULL);
    if (to_device)
        return next.clEnqueueWriteBuffer(queue, memory, CL_TRUE, 0, part->width, host, wait_count, waits, NULL);
    return next.clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, part->width, host, wait_count, waits, NULL);
}

static cl_int hand_across(cl_command_queue queue, cl_uint count, const cl_mem *memory, bool acquires,
                          cl_uint wait_count, const cl_event *waits, cl_event *event) {
    for (cl_uint i = 0; i < count; i++) {
        const struct shared *object = shared_of(memory[i]);
        if (!object) return CL_INVALID_MEM_OBJECT;
        if (object->is_acquired == acquires)
            return acquires ? D3D11_RESOURCE_ALREADY_ACQUIRED : D3D11_RESOURCE_NOT_ACQUIRED;
    }
    for (cl_uint i = 0; i < count; i++) {
        const cl_int status = transfer(queue, shared_of(memory[i]), acquires, wait_count, waits);
        if (status != CL_SUCCESS) return status;
        shared_of(memory[i])->is_acquired = acquires;
    }
    return event ? next.clEnqueueMarkerWithWaitList(queue, wait_count, waits, event) : CL_SUCCESS;
}

static cl_int acquire(cl_command_queue queue, cl_uint count, const cl_mem *memory, cl_uint wait_count,
                      const cl_event *waits, cl_event *event) {
    return hand_across(queue, count, memory, true, wait_count, waits, event);
}

static cl_int release(cl_command_queue queue, cl_uint count, const cl_mem *memory, cl_uint wait_count,
                      const cl_event *waits, cl_event *event) {
    return hand_across(queue, count, memory, false, wait_count, waits, event);
}

static void require_acquired(cl_mem memory) {
    const struct shared *object = shared_of(memory);
    require(!object || object->is_acquired, "an object is read while Direct3D has it");
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, void *host,
                          cl_uint wait_count, const cl_event *waits, cl_event *event) {
    require_acquired(buffer);
    return next.clEnqueueReadBuffer(queue, buffer, blocks, offset, size, host, wait_count, waits, event);
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags flags, size_t offset,
                        size_t size, cl_uint wait_count, const cl_event *waits, cl_event *event, cl_int *status) {
    require_acquired(buffer);
    return next.clEnqueueMapBuffer(queue, buffer, blocks, flags, offset, size, wait_count, waits, event, status);
}

static cl_int read_image(cl_command_queue queue, cl_mem image, cl_bool blocks, const size_t *origin,
                         const size_t *region, size_t row_pitch, size_t slice_pitch, void *host, cl_uint wait_count,
                         const cl_event *waits, cl_event *event) {
    require_acquired(image);
    return next.clEnqueueReadImage(queue, image, blocks, origin, region, row_pitch, slice_pitch, host, wait_count,
                                   waits, event);
}

static cl_int memory_info(cl_mem memory, cl_mem_info name, size_t size, void *value, size_t *size_ret) {
    if (name != MEM_D3D11_RESOURCE) return next.clGetMemObjectInfo(memory, name, size, value, size_ret);
    require(shared_of(memory), "a plain object is asked for its resource");
    return answer(&shared_of(memory)->resource, sizeof(void *), size, value, size_ret);
}

static cl_int image_info(cl_mem image, cl_image_info name, size_t size, void *value, size_t *size_ret) {
    if (name != IMAGE_D3D11_SUBRESOURCE) return next.clGetImageInfo(image, name, size, value, size_ret);
    require(shared_of(image), "a plain image is asked for its subresource");
    return answer(&shared_of(image)->index, sizeof(cl_uint), size, value, size_ret);
}

#define HANDOVERS(objects) {"clEnqueueAcquire" objects, acquire}, {"clEnqueueRelease" objects, release}
#define DXGI(version, vendor)                                                                                          \
    {"clGetDeviceIDsFrom" version vendor, devices_of}, {"clCreateFrom" version "Buffer" vendor, from_resource},        \
        {"clCreateFrom" version "Texture2D" vendor, from_subresource},                                                 \
        {"clCreateFrom" version "Texture3D" vendor, from_subresource}, HANDOVERS(version "Objects" vendor)

static const struct {
    const char *name;
    void *address;
} functions[] = {
    DXGI("D3D10", "KHR"),
    DXGI("D3D11", "KHR"),
    DXGI("D3D10", "NV"),
    DXGI("D3D11", "NV"),
    {"clGetDeviceIDsFromDX9MediaAdapterKHR", devices_of_adapters},
    {"clCreateFromDX9MediaSurfaceKHR", from_surface_info},
    HANDOVERS("DX9MediaSurfacesKHR"),
    {"clGetDeviceIDsFromDX9INTEL", devices_of},
    {"clCreateFromDX9MediaSurfaceINTEL", from_surface},
    HANDOVERS("DX9ObjectsINTEL"),
    {"clGetDeviceIDsFromD3D9NV", devices_of},
    {"clCreateFromD3D9VertexBufferNV", from_resource},
    {"clCreateFromD3D9IndexBufferNV", from_resource},
    {"clCreateFromD3D9SurfaceNV", from_resource},
    {"clCreateFromD3D9TextureNV", from_subresource},
    {"clCreateFromD3D9CubeTextureNV", from_cube_face},
    {"clCreateFromD3D9VolumeTextureNV", from_subresource},
    HANDOVERS("D3D9ObjectsNV"),
};

static void *find_function(cl_platform_id platform, const char *name) {
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (!strcmp(name, functions[i].name)) return functions[i].address;
    return next.clGetExtensionFunctionAddressForPlatform(platform, name);
}

void install_hooks(cl_icd_dispatch *table) {
    table->clGetDeviceInfo = device_info;
    table->clGetExtensionFunctionAddressForPlatform = find_function;
    table->clCreateContext = create_context;
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueMapBuffer = map_buffer;
    table->clEnqueueReadImage = read_image;
    table->clGetMemObjectInfo = memory_info;
    table->clGetImageInfo = image_info;
}
