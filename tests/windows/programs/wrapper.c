/* A DLL that exports OpenCL's names and is no loader: one is a function that forwards, and one a variable. */
#include <windows.h>

typedef int (*Words)(INT_PTR, INT_PTR, INT_PTR, INT_PTR, INT_PTR);

static Words find(const char *name) { return (Words)(void (*)(void))GetProcAddress(LoadLibraryA("OpenCL.dll"), name); }

__declspec(dllexport) Words clGetDeviceIDs;

__declspec(dllexport) int clGetPlatformIDs(INT_PTR room, INT_PTR platforms, INT_PTR count) {
    if (!clGetDeviceIDs) clGetDeviceIDs = find("clGetDeviceIDs");
    return find("clGetPlatformIDs")(room, platforms, count, 0, 0) || clGetDeviceIDs(*(INT_PTR *)platforms, 1, 0, 0, count);
}
