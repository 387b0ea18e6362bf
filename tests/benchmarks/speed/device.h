/* Opens the device that the benchmark chose. */
#include "../../../samples/sample.h"

#include <string.h>

/* Sets `device`, `context` and `queue`. SPEED_DEVICE is `cpu` or `gpu`. */
static void open_chosen_device(void) {
    const char *chosen = getenv("SPEED_DEVICE");
    cl_device_type type = chosen && !strcmp(chosen, "gpu") ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_CPU;
    cl_platform_id platforms[16];
    cl_uint found = 0;
    cl_int status = CL_DEVICE_NOT_FOUND;
    CHECK(clGetPlatformIDs(16, platforms, &found));
    for (cl_uint i = 0; i < found && i < 16 && status; i++)
        status = clGetDeviceIDs(platforms[i], type, 1, &device, NULL);
    CHECK(status);
    context = clCreateContext(NULL, 1, &device, print_message, NULL, &status);
    CHECK(status);
    queue = make_queue(0);
}
