/* Shares resources with Direct3D, through each extension for it. Needs the `direct3d` layer.
 *
 * "Direct3D" draws into every resource before each frame, so a trace that lacks the contents at any acquire differs. */
#include "../layers/fake_direct3d.h"
#include "cases.h"

enum { SIDE = 16, FRAMES = 2, MOST_OBJECTS = 8 };

#define IMAGE_KERNELS                                                                                                  \
    "kernel void flat(read_only image2d_t src, global int *dst) { int i = get_global_id(0);\n"                         \
    "    int w = get_image_width(src); float4 p = read_imagef(src, (int2)(i % w, i / w % get_image_height(src)));\n"   \
    "    dst[i] = (int)rint(255 * p.x) + 256 * (int)rint(255 * p.y) + 1; }\n"                                          \
    "kernel void volume(read_only image3d_t src, global int *dst) { int i = get_global_id(0);\n"                       \
    "    dst[i] = (int)rint(255 * read_imagef(src, (int4)(i % 8, i / 8 % 8, i / 64, 0)).z) + 1; }\n"

static struct fake_device direct3d;
static cl_kernel flat, volume;

/* The objects of the case, each with the subresource that it was made from. */
static cl_mem objects[MOST_OBJECTS];
static const struct fake_subresource *parts[MOST_OBJECTS];
static cl_uint object_count;

/* Finds an extension function that returns the first type and takes the others. */
#define EXTENSION(name, result, ...) ((result(*)(__VA_ARGS__))clGetExtensionFunctionAddressForPlatform(platform, name))

static size_t size_of(const struct fake_subresource *part) {
    return part->height ? part->width * part->height * (part->depth ? part->depth : 1) * part->channels : part->width;
}

static struct fake_resource *allocate(struct fake_resource shape) {
    struct fake_resource *resource = malloc(sizeof shape);
    assert(resource);
    *resource = shape;
    for (size_t i = 0; i < shape.count; i++)
        resource->subresources[i].contents = calloc(1, size_of(&shape.subresources[i]));
    return resource;
}

static struct fake_resource *new_buffer(void) { return allocate((struct fake_resource){1, {{.width = BYTES}}}); }

static struct fake_resource *new_mipmapped_texture(void) {
    return allocate((struct fake_resource){2, {{SIDE, SIDE, 0, 4, NULL}, {SIDE / 2, SIDE / 2, 0, 4, NULL}}});
}

static struct fake_resource *new_volume(void) { return allocate((struct fake_resource){1, {{8, 8, 4, 4, NULL}}}); }

static struct fake_resource *new_nv12_surface(void) {
    return allocate((struct fake_resource){2, {{SIDE, SIDE, 0, 1, NULL}, {SIDE / 2, SIDE / 2, 0, 2, NULL}}});
}

static struct fake_resource *new_yv12_surface(void) {
    const struct fake_subresource chroma = {SIDE / 2, SIDE / 2, 0, 1, NULL};
    return allocate((struct fake_resource){3, {{SIDE, SIDE, 0, 1, NULL}, chroma, chroma}});
}

static cl_context create_context(cl_context_properties key, const struct fake_device *of, cl_int *status) {
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                (cl_context_properties)platform,
                                                key,
                                                (cl_context_properties)of,
                                                CL_CONTEXT_INTEROP_USER_SYNC,
                                                CL_FALSE,
                                                0};
    return clCreateContext(properties, 1, &device, NULL, NULL, status);
}

static void open_context(cl_context_properties key) {
    context = MAKE(create_context, key, &direct3d);
    queue = make_queue(0);
    const cl_program program = build_program(BUMP IMAGE_KERNELS, "");
    use_program(program);
    flat = make_kernel(program, "flat");
    volume = make_kernel(program, "volume");
}

/* The app learns of its device from this query alone. */
static void open_direct3d(const char *query, cl_uint source, cl_uint set, cl_context_properties key) {
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(EXTENSION(query, cl_int, cl_platform_id, cl_uint, void *, cl_uint, cl_uint, cl_device_id *,
                    cl_uint *)(platform, source, &direct3d, set, 1, &device, NULL));
    open_context(key);
}

static void keep(cl_mem object, const struct fake_resource *resource, cl_uint index) {
    parts[object_count] = &resource->subresources[index];
    objects[object_count++] = object;
}

static void share(const char *function, struct fake_resource *resource) {
    keep(MAKE(EXTENSION(function, cl_mem, cl_context, cl_mem_flags, void *, cl_int *), context, CL_MEM_READ_WRITE,
              resource),
         resource, 0);
}

static void share_part(const char *function, struct fake_resource *resource, cl_uint index) {
    keep(MAKE(EXTENSION(function, cl_mem, cl_context, cl_mem_flags, void *, cl_uint, cl_int *), context,
              CL_MEM_READ_ONLY, resource, index),
         resource, index);
}

static cl_int hand_over(const char *function, cl_event *event) {
    return EXTENSION(function, cl_int, cl_command_queue, cl_uint, const cl_mem *, cl_uint, const cl_event *,
                     cl_event *)(queue, object_count, objects, 0, NULL, event);
}

/* A kernel reads each object, and the app its results. A buffer is then written too, for Direct3D to read. */
static void use(cl_mem object, const struct fake_subresource *part) {
    const cl_kernel kernel = part->depth ? volume : part->height ? flat : bump;
    SET_ARG(kernel, 0, object);
    SET_ARG(kernel, 1, output);
    launch(kernel, N, 0);
    show_buffer("output", output, BYTES);
    if (!part->height) run_bump(output, object);
}

static void draw_frames(const char *acquire, const char *release) {
    for (int frame = 0; frame < FRAMES; frame++) {
        for (cl_uint i = 0; i < object_count; i++)
            for (size_t at = 0; at < size_of(parts[i]); at++) parts[i]->contents[at] = (7 * at + 13 * frame + i) % 31;
        CHECK(hand_over(acquire, NULL));
        for (cl_uint i = 0; i < object_count; i++) use(objects[i], parts[i]);
        cl_event released;
        CHECK(hand_over(release, &released));
        CHECK(clWaitForEvents(1, &released));
        CHECK(clReleaseEvent(released));
        for (cl_uint i = 0; i < object_count; i++) show("resource", parts[i]->contents, size_of(parts[i]));
        /* Capture must leave the objects alone now, though it looks for this launch's stray writes. */
        bump_and_show();
    }
}

/* Direct3D 10 and 11 have the same functions, under Khronos' names and NVIDIA's. */
#define DXGI_CASE(name, version, vendor)                                                                               \
    static void name(void) {                                                                                           \
        open_direct3d("clGetDeviceIDsFrom" #version vendor, version##_DEVICE, ALL_DEVICES_FOR_##version,               \
                      CONTEXT_##version##_DEVICE);                                                                     \
        share("clCreateFrom" #version "Buffer" vendor, new_buffer());                                                  \
        share_part("clCreateFrom" #version "Texture2D" vendor, new_mipmapped_texture(), 1);                            \
        share_part("clCreateFrom" #version "Texture3D" vendor, new_volume(), 0);                                       \
        draw_frames("clEnqueueAcquire" #version "Objects" vendor, "clEnqueueRelease" #version "Objects" vendor);       \
    }

DXGI_CASE(d3d10, D3D10, "KHR")
DXGI_CASE(d3d11, D3D11, "KHR")
DXGI_CASE(d3d10_nv, D3D10, "NV")
DXGI_CASE(d3d11_nv, D3D11, "NV")

/* With cl_intel_d3d11_nv12_media_sharing, each plane of a texture is a subresource. The app asks which one it has. */
static void d3d11_nv12(void) {
    open_direct3d("clGetDeviceIDsFromD3D11KHR", D3D11_DEVICE, ALL_DEVICES_FOR_D3D11, CONTEXT_D3D11_DEVICE);
    struct fake_resource *texture = new_nv12_surface(), *found;
    cl_uint subresource;
    for (cl_uint plane = 0; plane < 2; plane++) share_part("clCreateFromD3D11Texture2DKHR", texture, plane);
    CHECK(clGetMemObjectInfo(objects[1], MEM_D3D11_RESOURCE, sizeof found, &found, NULL));
    CHECK(clGetImageInfo(objects[1], IMAGE_D3D11_SUBRESOURCE, sizeof subresource, &subresource, NULL));
    assert(found == texture && subresource == 1);
    draw_frames("clEnqueueAcquireD3D11ObjectsKHR", "clEnqueueReleaseD3D11ObjectsKHR");
}

static void dx9(void) {
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(EXTENSION("clGetDeviceIDsFromDX9MediaAdapterKHR", cl_int, cl_platform_id, cl_uint, cl_uint *, void *, cl_uint,
                    cl_uint, cl_device_id *, cl_uint *)(platform, 1, &(cl_uint){ADAPTER_D3D9}, &(void *){&direct3d},
                                                        ALL_DEVICES_FOR_DX9_MEDIA_ADAPTER, 1, &device, NULL));
    open_context(CONTEXT_ADAPTER_D3D9);
    struct fake_surface_info info = {new_nv12_surface(), NULL};
    for (cl_uint plane = 0; plane < 2; plane++)
        keep(MAKE(EXTENSION("clCreateFromDX9MediaSurfaceKHR", cl_mem, cl_context, cl_mem_flags, cl_uint, void *,
                            cl_uint, cl_int *),
                  context, CL_MEM_READ_ONLY, ADAPTER_D3D9, &info, plane),
             info.resource, plane);
    draw_frames("clEnqueueAcquireDX9MediaSurfacesKHR", "clEnqueueReleaseDX9MediaSurfacesKHR");
}

static void dx9_intel(void) {
    open_direct3d("clGetDeviceIDsFromDX9INTEL", D3D9_DEVICE, ALL_DEVICES_FOR_D3D9, CONTEXT_D3D9_DEVICE);
    struct fake_resource *surface = new_yv12_surface();
    for (cl_uint plane = 0; plane < 3; plane++)
        keep(MAKE(EXTENSION("clCreateFromDX9MediaSurfaceINTEL", cl_mem, cl_context, cl_mem_flags, void *, void *,
                            cl_uint, cl_int *),
                  context, CL_MEM_READ_ONLY, surface, &direct3d, plane),
             surface, plane);
    draw_frames("clEnqueueAcquireDX9ObjectsINTEL", "clEnqueueReleaseDX9ObjectsINTEL");
}

static void d3d9_nv(void) {
    open_direct3d("clGetDeviceIDsFromD3D9NV", D3D9_DEVICE, ALL_DEVICES_FOR_D3D9, CONTEXT_D3D9_DEVICE);
    const struct fake_subresource face = {SIDE, SIDE, 0, 4, NULL};
    struct fake_resource *cube = allocate((struct fake_resource){6, {face, face, face, face, face, face}});
    share("clCreateFromD3D9VertexBufferNV", new_buffer());
    share("clCreateFromD3D9IndexBufferNV", new_buffer());
    share("clCreateFromD3D9SurfaceNV", allocate((struct fake_resource){1, {face}}));
    share_part("clCreateFromD3D9TextureNV", new_mipmapped_texture(), 1);
    share_part("clCreateFromD3D9VolumeTextureNV", new_volume(), 0);
    keep(MAKE(EXTENSION("clCreateFromD3D9CubeTextureNV", cl_mem, cl_context, cl_mem_flags, void *, cl_uint, cl_uint,
                        cl_int *),
              context, CL_MEM_READ_ONLY, cube, 4, 0),
         cube, 4);
    draw_frames("clEnqueueAcquireD3D9ObjectsNV", "clEnqueueReleaseD3D9ObjectsNV");
}

/* The driver refuses the first Direct3D device, and the app goes on with another. */
static void removed_device(void) {
    cl_int status;
    find_device();
    create_context(CONTEXT_D3D11_DEVICE, &(struct fake_device){.is_removed = 1}, &status);
    printf("%d\n", status);
    d3d11();
}

static void not_acquired(void) {
    open_direct3d("clGetDeviceIDsFromD3D11KHR", D3D11_DEVICE, ALL_DEVICES_FOR_D3D11, CONTEXT_D3D11_DEVICE);
    share("clCreateFromD3D11BufferKHR", new_buffer());
    run_bump(input, objects[0]);
    CHECK(clFinish(queue));
}

MAIN(CASE(d3d10), CASE(d3d11), CASE(d3d10_nv), CASE(d3d11_nv), CASE(d3d11_nv12), CASE(dx9), CASE(dx9_intel),
     CASE(d3d9_nv), CASE(removed_device), CASE(not_acquired))
