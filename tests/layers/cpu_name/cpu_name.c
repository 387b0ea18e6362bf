/* Gives every device the name in DEVICE_NAME, as drivers for one processor all call it by its vendor's name, and the
 * version in DRIVER_VERSION. If ONLY_IF_READABLE names a file, a process that cannot read it gets the real answers. */
#include "../layer.h"

static bool is_active(void) {
    const char *path = getenv("ONLY_IF_READABLE");
    if (!path) return true;
    FILE *file = fopen(path, "r");
    return file && fclose(file) == 0;
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret) {
    const char *given = NULL;
    if (name == CL_DEVICE_NAME) given = getenv("DEVICE_NAME");
    if (name == CL_DRIVER_VERSION) given = getenv("DRIVER_VERSION");
    if (given && is_active()) return answer(given, strlen(given) + 1, size, value, size_ret);
    return next.clGetDeviceInfo(device, name, size, value, size_ret);
}

void install_hooks(cl_icd_dispatch *table) { table->clGetDeviceInfo = device_info; }
