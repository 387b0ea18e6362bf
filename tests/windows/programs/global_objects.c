/* A DLL that calls OpenCL as it is loaded, and releases its objects as the process exits. */
#include "bump.h"

#include <stdbool.h>

static bool crashes;

__declspec(dllexport) void work(bool crash_at_exit) {
    bump();
    crashes = crash_at_exit;
}

BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *reserved) {
    (void)self, (void)reserved;
    if (reason == DLL_PROCESS_ATTACH) clGetPlatformIDs(1, &platform, NULL);
    if (reason == DLL_PROCESS_DETACH) {
        /* This stands for the error of a driver that has been unloaded. */
        clFinish(NULL);
        clReleaseCommandQueue(crashes ? (cl_command_queue)8 : queue);
    }
    return TRUE;
}
