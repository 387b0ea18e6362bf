/* Gives any driver the habits of a GPU vendor's. Each variable turns one on:
 *
 *   DIALECT_OPTIONS         this text is accepted among the options of a build, compile or link
 *   DIALECT_HINTS           any memory flag, memory property or kernel setting is accepted, and printed on stderr
 *   DIALECT_PRELUDE         this text comes before every source, to define built-in functions
 *   DIALECT_EXTENSIONS      the device claims these too
 *   DIALECT_VERSION         its CL_DEVICE_VERSION
 *   DIALECT_CONSTANT_SIZE   its CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE
 *   DIALECT_CONSTANT_ARGS   its CL_DEVICE_MAX_CONSTANT_ARGS
 *   DIALECT_REFUSES         each `build`, `argument` or `launch` runs out of resources; or an `empty` range is
 *                           refused if a local size is given */
#include "../layer.h"

enum { STANDARD_FLAGS = 0x1FBF, MAX_TEXT = 1 << 14 };

static bool refuses(const char *what) {
    const char *refused = getenv("DIALECT_REFUSES");
    return refused && !strcmp(refused, what);
}

static const char *without_own(const char *options, char *copy) {
    const char *own = getenv("DIALECT_OPTIONS"), *found = own && options ? strstr(options, own) : NULL;
    if (!found) return options;
    fprintf(stderr, "dialect: options %s\n", own);
    snprintf(copy, MAX_TEXT, "%.*s%s", (int)(found - options), options, found + strlen(own));
    return copy;
}

typedef void(CL_CALLBACK *build_callback)(cl_program, void *);

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                    build_callback notify, void *data) {
    char copy[MAX_TEXT];
    if (refuses("build")) return CL_OUT_OF_RESOURCES;
    return next.clBuildProgram(program, count, devices, without_own(options, copy), notify, data);
}

static cl_int compile(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      cl_uint header_count, const cl_program *headers, const char **names, build_callback notify,
                      void *data) {
    char copy[MAX_TEXT];
    return next.clCompileProgram(program, count, devices, without_own(options, copy), header_count, headers, names,
                                 notify, data);
}

static cl_program link_programs(cl_context context, cl_uint count, const cl_device_id *devices, const char *options,
                                cl_uint input_count, const cl_program *inputs, build_callback notify, void *data,
                                cl_int *status) {
    char copy[MAX_TEXT];
    return next.clLinkProgram(context, count, devices, without_own(options, copy), input_count, inputs, notify, data,
                              status);
}

static cl_program with_prelude(cl_context context, cl_uint count, const char **strings, const size_t *lengths,
                               cl_int *status) {
    if (count != 1) return next.clCreateProgramWithSource(context, count, strings, lengths, status);
    const char *both[] = {getenv("DIALECT_PRELUDE"), "\n#line 1\n", strings[0]};
    const size_t sizes[] = {0, 0, lengths ? lengths[0] : 0};
    return next.clCreateProgramWithSource(context, 3, both, sizes, status);
}

static cl_mem_flags standard(cl_mem_flags flags) {
    const cl_mem_flags hints = flags & ~(cl_mem_flags)STANDARD_FLAGS;
    if (hints) fprintf(stderr, "dialect: flags %#llx\n", (unsigned long long)hints);
    return flags & STANDARD_FLAGS;
}

static cl_mem buffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status) {
    return next.clCreateBuffer(context, standard(flags), size, host, status);
}

static cl_mem buffer_with_properties(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
                                     size_t size, void *host, cl_int *status) {
    for (; properties && properties[0]; properties += 2) {
        if (properties[0] == CL_MEM_FLAGS) flags |= properties[1];
        else fprintf(stderr, "dialect: property %#llx\n", (unsigned long long)properties[0]);
    }
    return buffer(context, flags, size, host, status);
}

static cl_mem sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type, const void *region,
                         cl_int *status) {
    return next.clCreateSubBuffer(parent, standard(flags), type, region, status);
}

static cl_mem image(cl_context context, cl_mem_flags flags, const cl_image_format *format, const cl_image_desc *shape,
                    void *host, cl_int *status) {
    return next.clCreateImage(context, standard(flags), format, shape, host, status);
}

static void *svm(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment) {
    return next.clSVMAlloc(context, standard(flags), size, alignment);
}

static cl_int kernel_setting(cl_kernel kernel, cl_kernel_exec_info name, size_t size, const void *value) {
    if (name < 0x4000) return next.clSetKernelExecInfo(kernel, name, size, value);
    fprintf(stderr, "dialect: setting %#x\n", name);
    return CL_SUCCESS;
}

static void *find_function(cl_platform_id platform, const char *name) {
    if (!strcmp(name, "clCreateBufferWithPropertiesINTEL")) return buffer_with_properties;
    return next.clGetExtensionFunctionAddressForPlatform(platform, name);
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret) {
    const char *text;
    if (name == CL_DEVICE_VERSION && (text = getenv("DIALECT_VERSION")))
        return answer(text, strlen(text) + 1, size, value, size_ret);
    if (name == CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE && (text = getenv("DIALECT_CONSTANT_SIZE")))
        return answer(&(cl_ulong){strtoul(text, NULL, 0)}, sizeof(cl_ulong), size, value, size_ret);
    if (name == CL_DEVICE_MAX_CONSTANT_ARGS && (text = getenv("DIALECT_CONSTANT_ARGS")))
        return answer(&(cl_uint){strtoul(text, NULL, 0)}, sizeof(cl_uint), size, value, size_ret);
    if (name == CL_DEVICE_EXTENSIONS && (text = getenv("DIALECT_EXTENSIONS"))) {
        char own[MAX_TEXT] = "", all[2 * MAX_TEXT];
        next.clGetDeviceInfo(device, name, sizeof own, own, NULL);
        snprintf(all, sizeof all, "%s %s", own, text);
        return answer(all, strlen(all) + 1, size, value, size_ret);
    }
    return next.clGetDeviceInfo(device, name, size, value, size_ret);
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    return refuses("argument") && index == 1 ? CL_OUT_OF_RESOURCES : next.clSetKernelArg(kernel, index, size, value);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint count, const cl_event *waits, cl_event *event) {
    if (refuses("launch")) return CL_OUT_OF_RESOURCES;
    for (cl_uint i = 0; refuses("empty") && local && i < dimensions; i++)
        if (global[i] == 0) return CL_INVALID_GLOBAL_WORK_SIZE;
    return next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count, waits, event);
}

void install_hooks(cl_icd_dispatch *table) {
    table->clBuildProgram = build;
    table->clCompileProgram = compile;
    table->clLinkProgram = link_programs;
    table->clGetDeviceInfo = device_info;
    table->clSetKernelArg = set_argument;
    table->clEnqueueNDRangeKernel = launch;
    if (getenv("DIALECT_PRELUDE")) table->clCreateProgramWithSource = with_prelude;
    if (!getenv("DIALECT_HINTS")) return;
    table->clCreateBuffer = buffer;
    table->clCreateBufferWithProperties = buffer_with_properties;
    table->clCreateSubBuffer = sub_buffer;
    table->clCreateImage = image;
    table->clSVMAlloc = svm;
    table->clSetKernelExecInfo = kernel_setting;
    table->clGetExtensionFunctionAddressForPlatform = find_function;
}
