/* Gives any driver cl_khr_gl_sharing, with objects that live in the app's memory. */
#include "../layer.h"
#include "fake_gl.h"

enum { MOST_NAMES = 16, MOST_PROPERTIES = 32 };

static const struct fake_gl_object *objects;
static struct {
    cl_mem memory;
    cl_gl_object_type type;
} shared[MOST_NAMES];

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret) {
    if (name != CL_DEVICE_EXTENSIONS) return next.clGetDeviceInfo(device, name, size, value, size_ret);
    char extensions[8192] = "cl_khr_gl_sharing ";
    const size_t used = strlen(extensions);
    const cl_int status = next.clGetDeviceInfo(device, name, sizeof extensions - used, extensions + used, NULL);
    return status ? status : answer(extensions, strlen(extensions) + 1, size, value, size_ret);
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                                 void(CL_CALLBACK *callback)(const char *, const void *, size_t, void *), void *data,
                                 cl_int *status) {
    cl_context_properties kept[MOST_PROPERTIES + 1] = {0};
    size_t used = 0;
    for (; properties && properties[0] && used < MOST_PROPERTIES; properties += 2) {
        if (properties[0] == CL_GL_CONTEXT_KHR) {
            objects = (const struct fake_gl_object *)properties[1];
        } else if (properties[0] != CL_GLX_DISPLAY_KHR) {
            kept[used++] = properties[0];
            kept[used++] = properties[1];
        }
    }
    return next.clCreateContext(used ? kept : NULL, count, devices, callback, data, status);
}

static cl_mem share(cl_context context, cl_mem_flags flags, cl_GLuint name, cl_gl_object_type type, cl_int *status) {
    if (!objects) return refuse(CL_INVALID_CONTEXT, status);
    if (name == 0 || name >= MOST_NAMES) return refuse(CL_INVALID_GL_OBJECT, status);
    const cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = objects[name].width, .image_height = objects[name].height};
    shared[name].type = type;
    shared[name].memory = type == CL_GL_OBJECT_BUFFER
                              ? next.clCreateBuffer(context, flags, shape.image_width, NULL, status)
                              : next.clCreateImage(context, flags, &format, &shape, NULL, status);
    return shared[name].memory;
}

static cl_mem from_buffer(cl_context context, cl_mem_flags flags, cl_GLuint name, cl_int *status) {
    return share(context, flags, name, CL_GL_OBJECT_BUFFER, status);
}

static cl_mem from_renderbuffer(cl_context context, cl_mem_flags flags, cl_GLuint name, cl_int *status) {
    return share(context, flags, name, CL_GL_OBJECT_RENDERBUFFER, status);
}

static cl_mem from_texture(cl_context context, cl_mem_flags flags, cl_GLenum target, cl_GLint level, cl_GLuint name,
                           cl_int *status) {
    if (target != GL_TEXTURE_2D || level != 0) return refuse(CL_INVALID_VALUE, status);
    return share(context, flags, name, CL_GL_OBJECT_TEXTURE2D, status);
}

static cl_GLuint name_of(cl_mem memory) {
    for (cl_GLuint name = 1; name < MOST_NAMES; name++)
        if (memory && shared[name].memory == memory) return name;
    return 0;
}

static cl_int object_info(cl_mem memory, cl_gl_object_type *type, cl_GLuint *name) {
    if (!name_of(memory)) return CL_INVALID_GL_OBJECT;
    if (type) *type = shared[name_of(memory)].type;
    if (name) *name = name_of(memory);
    return CL_SUCCESS;
}

static cl_int transfer(cl_command_queue queue, cl_mem memory, bool to_device, cl_uint wait_count,
                       const cl_event *waits) {
    if (!name_of(memory)) return CL_INVALID_GL_OBJECT;
    const struct fake_gl_object *object = &objects[name_of(memory)];
    const size_t origin[3] = {0, 0, 0}, region[3] = {object->width, object->height, 1};
    void *host = object->contents;
    if (object->height && to_device)
        return next.clEnqueueWriteImage(queue, memory, CL_TRUE, origin, region, 0, 0, host, wait_count, waits, NULL);
    if (object->height)
        return next.clEnqueueReadImage(queue, memory, CL_TRUE, origin, region, 0, 0, host, wait_count, waits, NULL);
    if (to_device)
        return next.clEnqueueWriteBuffer(queue, memory, CL_TRUE, 0, object->width, host, wait_count, waits, NULL);
    return next.clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, object->width, host, wait_count, waits, NULL);
}

static cl_int hand_across(cl_command_queue queue, cl_uint count, const cl_mem *memory, bool to_device,
                          cl_uint wait_count, const cl_event *waits, cl_event *event) {
    for (cl_uint i = 0; i < count; i++) {
        const cl_int status = transfer(queue, memory[i], to_device, wait_count, waits);
        if (status != CL_SUCCESS) return status;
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

void install_hooks(cl_icd_dispatch *table) {
    table->clGetDeviceInfo = device_info;
    table->clCreateContext = create_context;
    table->clCreateFromGLBuffer = from_buffer;
    table->clCreateFromGLRenderbuffer = from_renderbuffer;
    table->clCreateFromGLTexture = from_texture;
    table->clCreateFromGLTexture2D = from_texture;
    table->clGetGLObjectInfo = object_info;
    table->clEnqueueAcquireGLObjects = acquire;
    table->clEnqueueReleaseGLObjects = release;
}
