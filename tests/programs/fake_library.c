/* One library of a made-up driver installation. It works only if it can reach all that these macros name:
 *
 *   NEEDS   the function of a library that it is linked to
 *   OPENS   a library to dlopen, whose function is `opened`
 *   READS   a file, as it would be passed to fopen
 *   DATA    a file, by its path from this library's folder
 *
 * WORKS names the function that says so. With ICD, the library is a driver that then passes on PoCL's platform, and
 * otherwise has none. CRASHES and HANGS do that as it starts. BUILD_READS names a file without which no program builds,
 * and UNLESS one with which it has no platform. VERSION is the driver's version, and PLATFORM the platform's name. With FROM
 * and TO, its compiler has a bug: it reads the one text as the other. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef WORKS
#define WORKS works
#endif

#ifdef NEEDS
bool NEEDS(void);
#endif

static inline bool can_read(const char *path) {
    FILE *file = fopen(path, "r");
    return file && fclose(file) == 0;
}

static inline bool can_read_beside(const char *name) {
    Dl_info own;
    char library[PATH_MAX], path[2 * PATH_MAX];
    if (!dladdr((void *)can_read, &own) || !realpath(own.dli_fname, library)) return false;
    snprintf(path, sizeof path, "%s/%s", dirname(library), name);
    return can_read(path);
}

bool WORKS(void) {
#ifdef CRASHES
    fputs("fake driver: cannot go on\n", stderr);
    raise(SIGSEGV);
#endif
#ifdef HANGS
    pause();
#endif
#ifdef NEEDS
    if (!NEEDS()) return false;
#endif
#ifdef OPENS
    void *library = dlopen(OPENS, RTLD_NOW);
    bool (*opened)(void) = library ? dlsym(library, "opened") : NULL;
    if (!opened || !opened()) return false;
#endif
#ifdef READS
    if (!can_read(READS)) return false;
#endif
#ifdef UNLESS
    if (can_read(UNLESS)) return false;
#endif
#ifdef DATA
    if (!can_read_beside(DATA)) return false;
#endif
    return true;
}

#ifdef ICD
static void *of_pocl(const char *name) {
    void *(*get_address)(const char *) = dlsym(dlopen("libpocl.so.2", RTLD_NOW), "clGetExtensionFunctionAddress");
    return get_address(name);
}

#ifdef BUILD_READS
static cl_int failing_build(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                            void (*notify)(cl_program, void *), void *data) {
    (void)program, (void)count, (void)devices, (void)options, (void)notify, (void)data;
    return CL_BUILD_PROGRAM_FAILURE;
}
#endif

static cl_icd_dispatch pocl;

static inline cl_int answer(const char *text, size_t room, void *value, size_t *size) {
    if (size) *size = strlen(text) + 1;
    if (value) snprintf(value, room, "%s", text);
    return CL_SUCCESS;
}

#ifdef VERSION
static cl_int device_info(cl_device_id device, cl_device_info name, size_t room, void *value, size_t *size) {
    if (name == CL_DRIVER_VERSION) return answer(VERSION, room, value, size);
    return pocl.clGetDeviceInfo(device, name, room, value, size);
}
#endif

#ifdef PLATFORM
static cl_int platform_info(cl_platform_id platform, cl_platform_info name, size_t room, void *value, size_t *size) {
    if (name == CL_PLATFORM_NAME) return answer(PLATFORM, room, value, size);
    return pocl.clGetPlatformInfo(platform, name, room, value, size);
}
#endif

#ifdef FROM
_Static_assert(sizeof FROM == sizeof TO, "the texts have one length");

static cl_program miscompiled(cl_context context, cl_uint count, const char **texts, const size_t *lengths, cl_int *status) {
    if (count != 1) abort();
    char *source = lengths && *lengths ? strndup(*texts, *lengths) : strdup(*texts);
    for (char *at = source; (at = strstr(at, FROM)); at += strlen(TO)) memcpy(at, TO, strlen(TO));
    cl_program program = pocl.clCreateProgramWithSource(context, 1, (const char **)&source, NULL, status);
    free(source);
    return program;
}
#endif

static cl_int get_platforms(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    if (!WORKS()) return CL_PLATFORM_NOT_FOUND_KHR;
    clIcdGetPlatformIDsKHR_fn real = of_pocl("clIcdGetPlatformIDsKHR");
    cl_int status = real(room, platforms, count);
    if (!platforms || status != CL_SUCCESS || pocl.clBuildProgram) return status;
    /* Every object of PoCL's begins with the address of its one table. */
    cl_icd_dispatch *table = *(cl_icd_dispatch **)platforms[0];
    pocl = *table;
#ifdef BUILD_READS
    if (!can_read(BUILD_READS)) table->clBuildProgram = failing_build;
#endif
#ifdef VERSION
    table->clGetDeviceInfo = device_info;
#endif
#ifdef PLATFORM
    table->clGetPlatformInfo = platform_info;
#endif
#ifdef FROM
    table->clCreateProgramWithSource = miscompiled;
#endif
    return status;
}

void *clGetExtensionFunctionAddress(const char *name) {
    return strcmp(name, "clIcdGetPlatformIDsKHR") == 0 ? (void *)get_platforms : of_pocl(name);
}
#endif
