/* by_name DLL: loads that loader or driver, frees it, loads it again, and asks it for its platforms through GetProcAddress. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <windows.h>

#define FIND(library, function) ((__typeof__(&function))(void (*)(void))GetProcAddress(library, #function))

int main(int argc, char **argv) {
    cl_platform_id platform;
    char name[256] = "";
    FreeLibrary(LoadLibraryA(argv[argc - 1]));
    HMODULE library = LoadLibraryA(argv[argc - 1]);
    if (!library) return 1;
    if (FIND(library, clGetPlatformIDs)(1, &platform, NULL)) return 2;
    FIND(library, clGetPlatformInfo)(platform, CL_PLATFORM_NAME, sizeof name, name, NULL);
    puts(name);
    return 0;
}
