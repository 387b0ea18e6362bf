/* Gives every device the name in DEVICE_NAME, as drivers for one processor all call it by its vendor's name. */
#include "../layer.h"

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret) {
    const char *given = getenv("DEVICE_NAME");
    if (name == CL_DEVICE_NAME && given) return answer(given, strlen(given) + 1, size, value, size_ret);
    return next.clGetDeviceInfo(device, name, size, value, size_ret);
}

void install_hooks(cl_icd_dispatch *table) { table->clGetDeviceInfo = device_info; }
