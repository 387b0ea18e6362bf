/* Gives a driver that has native kernels the extensions of memory.c and semaphores.c. */
#include "interop.h"

const cl_properties *find_property(const cl_properties *list, cl_properties key) {
    while (list && list[0]) {
        if (list[0] == key) return list + 1;
        const bool has_list = list[0] == MEM_DEVICE_HANDLE_LIST || list[0] == SEMAPHORE_DEVICE_HANDLE_LIST ||
                              list[0] == SEMAPHORE_EXPORT_HANDLE_TYPES;
        list++;
        while (has_list && list[0]) list++;
        list++;
    }
    return NULL;
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret) {
    if (name != CL_DEVICE_EXTENSIONS) return next.clGetDeviceInfo(device, name, size, value, size_ret);
    char extensions[8192] = "cl_khr_external_memory cl_khr_external_memory_opaque_fd cl_khr_external_memory_dma_buf "
                            "cl_intel_va_api_media_sharing cl_arm_import_memory cl_khr_semaphore "
                            "cl_khr_external_semaphore cl_khr_external_semaphore_opaque_fd "
                            "cl_khr_external_semaphore_sync_fd ";
    const size_t used = strlen(extensions);
    const cl_int status = next.clGetDeviceInfo(device, name, sizeof extensions - used, extensions + used, NULL);
    return status ? status : answer(extensions, strlen(extensions) + 1, size, value, size_ret);
}

static void *find_function(cl_platform_id platform, const char *name) {
    const struct extension_function *lists[] = {memory_functions, semaphore_functions};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        for (const struct extension_function *function = lists[i]; function->name; function++)
            if (!strcmp(name, function->name)) return function->address;
    return next.clGetExtensionFunctionAddressForPlatform(platform, name);
}

void install_hooks(cl_icd_dispatch *table) {
    table->clGetDeviceInfo = device_info;
    table->clGetExtensionFunctionAddressForPlatform = find_function;
    install_memory_hooks(table);
}
