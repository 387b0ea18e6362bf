/* Offers cl_khr_mipmap_image and cl_khr_mipmap_image_writes, with one plain image for each level.
 *
 * A kernel sees one level of each mipmapped image: the one that its last argument gives, which must be an int. With
 * MIPMAP_FAULT=N, a copy between images from level N takes the level before it. */
#include "../layer.h"

enum { MOST_IMAGES = 256, MOST_LEVELS = 16, MOST_MAPS = 16, MOST_ARGUMENTS = 8 };

/* The app's handle is that of level 0. */
static struct mipmap {
    cl_mem levels[MOST_LEVELS];
    cl_uint count, references;
    int level_axis;
} mipmaps[MOST_IMAGES];

static struct mipmap *mipmap_of(cl_mem image) {
    for (int i = 0; image && i < MOST_IMAGES; i++)
        if (mipmaps[i].references && mipmaps[i].levels[0] == image) return &mipmaps[i];
    return NULL;
}

static size_t halved(size_t side) { return side > 1 ? side / 2 : side; }

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *desc, void *host, cl_int *status) {
    if (!desc || !desc->num_mip_levels) return next.clCreateImage(context, flags, format, desc, host, status);
    if (host || desc->buffer || desc->num_mip_levels > MOST_LEVELS) return refuse(CL_INVALID_VALUE, status);
    struct mipmap *it = mipmaps;
    while (it->references)
        if (++it == mipmaps + MOST_IMAGES) abort();
    const cl_mem_object_type type = desc->image_type;
    const bool has_three_axes = type == CL_MEM_OBJECT_IMAGE3D || type == CL_MEM_OBJECT_IMAGE2D_ARRAY;
    it->level_axis = has_three_axes ? 3 : type == CL_MEM_OBJECT_IMAGE1D ? 1 : 2;
    cl_image_desc level = *desc;
    level.num_mip_levels = 0;
    for (it->count = 0; it->count < desc->num_mip_levels; it->count++) {
        it->levels[it->count] = next.clCreateImage(context, flags, format, &level, NULL, status);
        if (!it->levels[it->count]) return NULL;
        level.image_width = halved(level.image_width);
        level.image_height = halved(level.image_height);
        level.image_depth = halved(level.image_depth);
    }
    it->references = 1;
    return it->levels[0];
}

static cl_int retain(cl_mem memory) {
    struct mipmap *it = mipmap_of(memory);
    if (it) it->references++;
    return next.clRetainMemObject(memory);
}

static cl_int release(cl_mem memory) {
    struct mipmap *it = mipmap_of(memory);
    if (it && !--it->references)
        for (cl_uint i = 1; i < it->count; i++) next.clReleaseMemObject(it->levels[i]);
    return next.clReleaseMemObject(memory);
}

/* The plain image that an origin names, with the origin in it. The image is NULL if there is no such level. */
struct place {
    cl_mem image;
    size_t origin[4], level;
};

static struct place locate(cl_mem image, const size_t *origin) {
    struct place place = {image, {origin[0], origin[1], origin[2], 0}, 0};
    const struct mipmap *it = mipmap_of(image);
    if (!it || it->count < 2) return place;
    place.level = origin[it->level_axis];
    place.origin[it->level_axis] = 0;
    place.image = place.level < it->count ? it->levels[place.level] : NULL;
    return place;
}

#define EVENT_PARAMETERS cl_uint count, const cl_event *waits, cl_event *event
#define EVENTS count, waits, event

static cl_int read_image(cl_command_queue queue, cl_mem image, cl_bool blocking, const size_t *origin,
                         const size_t *region, size_t row, size_t slice, void *host, EVENT_PARAMETERS) {
    const struct place from = locate(image, origin);
    return next.clEnqueueReadImage(queue, from.image, blocking, from.origin, region, row, slice, host, EVENTS);
}

static cl_int write_image(cl_command_queue queue, cl_mem image, cl_bool blocking, const size_t *origin,
                          const size_t *region, size_t row, size_t slice, const void *host, EVENT_PARAMETERS) {
    const struct place to = locate(image, origin);
    return next.clEnqueueWriteImage(queue, to.image, blocking, to.origin, region, row, slice, host, EVENTS);
}

static cl_int fill_image(cl_command_queue queue, cl_mem image, const void *colour, const size_t *origin,
                         const size_t *region, EVENT_PARAMETERS) {
    const struct place to = locate(image, origin);
    return next.clEnqueueFillImage(queue, to.image, colour, to.origin, region, EVENTS);
}

static cl_int copy_image(cl_command_queue queue, cl_mem source, cl_mem target, const size_t *source_origin,
                         const size_t *target_origin, const size_t *region, EVENT_PARAMETERS) {
    struct place from = locate(source, source_origin);
    const struct place to = locate(target, target_origin);
    const char *fault = getenv("MIPMAP_FAULT");
    if (fault && from.level && from.level == (size_t)atoi(fault))
        from.image = mipmap_of(source)->levels[from.level - 1];
    return next.clEnqueueCopyImage(queue, from.image, to.image, from.origin, to.origin, region, EVENTS);
}

static cl_int copy_to_buffer(cl_command_queue queue, cl_mem image, cl_mem buffer, const size_t *origin,
                             const size_t *region, size_t offset, EVENT_PARAMETERS) {
    const struct place from = locate(image, origin);
    return next.clEnqueueCopyImageToBuffer(queue, from.image, buffer, from.origin, region, offset, EVENTS);
}

static cl_int copy_from_buffer(cl_command_queue queue, cl_mem buffer, cl_mem image, size_t offset, const size_t *origin,
                               const size_t *region, EVENT_PARAMETERS) {
    const struct place to = locate(image, origin);
    return next.clEnqueueCopyBufferToImage(queue, buffer, to.image, offset, to.origin, region, EVENTS);
}

static struct {
    void *pointer;
    cl_mem level;
} maps[MOST_MAPS];

static void *map_image(cl_command_queue queue, cl_mem image, cl_bool blocking, cl_map_flags flags, const size_t *origin,
                       const size_t *region, size_t *row, size_t *slice, EVENT_PARAMETERS, cl_int *status) {
    const struct place at = locate(image, origin);
    void *pointer =
        next.clEnqueueMapImage(queue, at.image, blocking, flags, at.origin, region, row, slice, EVENTS, status);
    for (int i = 0; pointer && at.level && i < MOST_MAPS; i++) {
        if (maps[i].pointer) continue;
        maps[i].pointer = pointer;
        maps[i].level = at.image;
        break;
    }
    return pointer;
}

static cl_int unmap(cl_command_queue queue, cl_mem memory, void *pointer, EVENT_PARAMETERS) {
    for (int i = 0; pointer && i < MOST_MAPS; i++) {
        if (maps[i].pointer != pointer) continue;
        maps[i].pointer = NULL;
        memory = maps[i].level;
        break;
    }
    return next.clEnqueueUnmapMemObject(queue, memory, pointer, EVENTS);
}

/* The arguments of the kernel that was last given any. Tests set them all before each launch. */
static struct mipmap *image_arguments[MOST_ARGUMENTS];
static cl_uint level_argument;

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    if (index < MOST_ARGUMENTS)
        image_arguments[index] = value && size == sizeof(cl_mem) ? mipmap_of(*(const cl_mem *)value) : NULL;
    if (value && size == sizeof level_argument) memcpy(&level_argument, value, size);
    return next.clSetKernelArg(kernel, index, size, value);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, EVENT_PARAMETERS) {
    for (cl_uint i = 0; i < MOST_ARGUMENTS; i++)
        if (image_arguments[i] && level_argument < image_arguments[i]->count)
            next.clSetKernelArg(kernel, i, sizeof(cl_mem), &image_arguments[i]->levels[level_argument]);
    return next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, EVENTS);
}

/* The built-ins that take a level ignore it, since the launch has chosen one. */
static const char BUILT_INS[] =
    "uint4 __attribute__((overloadable)) read_imageui(read_only image2d_t image, sampler_t sampler, float2 at,\n"
    "    float level) { return read_imageui(image, sampler, at); }\n"
    "void __attribute__((overloadable)) write_imageui(write_only image2d_t image, int2 at, int level, uint4 colour) {\n"
    "    write_imageui(image, at, colour); }\n"
    "#line 1\n";

static cl_program create_program(cl_context context, cl_uint count, const char **strings, const size_t *lengths,
                                 cl_int *status) {
    if (count != 1) return next.clCreateProgramWithSource(context, count, strings, lengths, status);
    const char *both[] = {BUILT_INS, strings[0]};
    const size_t both_lengths[] = {0, lengths ? lengths[0] : 0};
    return next.clCreateProgramWithSource(context, 2, both, both_lengths, status);
}

/* The driver gets only the properties that it knows. */
static cl_sampler create_sampler(cl_context context, const cl_sampler_properties *properties, cl_int *status) {
    cl_sampler_properties kept[16] = {0};
    for (int count = 0; properties && *properties && count < 14; properties += 2) {
        if (*properties >= CL_SAMPLER_MIP_FILTER_MODE && *properties <= CL_SAMPLER_LOD_MAX) continue;
        kept[count++] = properties[0];
        kept[count++] = properties[1];
    }
    return next.clCreateSamplerWithProperties(context, kept, status);
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret) {
    if (name != CL_DEVICE_EXTENSIONS) return next.clGetDeviceInfo(device, name, size, value, size_ret);
    char names[8192] = "cl_khr_mipmap_image cl_khr_mipmap_image_writes ";
    const size_t used = strlen(names);
    const cl_int status = next.clGetDeviceInfo(device, name, sizeof names - used, names + used, NULL);
    return status != CL_SUCCESS ? status : answer(names, strlen(names) + 1, size, value, size_ret);
}

void install_hooks(cl_icd_dispatch *table) {
    table->clGetDeviceInfo = device_info;
    table->clCreateImage = create_image;
    table->clRetainMemObject = retain;
    table->clReleaseMemObject = release;
    table->clEnqueueReadImage = read_image;
    table->clEnqueueWriteImage = write_image;
    table->clEnqueueFillImage = fill_image;
    table->clEnqueueCopyImage = copy_image;
    table->clEnqueueCopyImageToBuffer = copy_to_buffer;
    table->clEnqueueCopyBufferToImage = copy_from_buffer;
    table->clEnqueueMapImage = map_image;
    table->clEnqueueUnmapMemObject = unmap;
    table->clSetKernelArg = set_argument;
    table->clEnqueueNDRangeKernel = launch;
    table->clCreateProgramWithSource = create_program;
    table->clCreateSamplerWithProperties = create_sampler;
}
