/* Chooses the one device that replaces every device of the recording. */
#include "support.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ITEMS = 64, NAME_SIZE = 1024 };

cl_platform_id platform;
cl_device_id device;

static struct candidate {
    cl_platform_id platform;
    cl_device_id device;
    cl_device_type type;
    char platform_name[NAME_SIZE], name[NAME_SIZE], driver[NAME_SIZE];
} candidates[MAX_ITEMS], *chosen;
static int count;

static void find_candidates(void) {
    cl_platform_id platforms[MAX_ITEMS];
    cl_uint platform_count = 0;
    clGetPlatformIDs(MAX_ITEMS, platforms, &platform_count);
    for (cl_uint p = 0; p < platform_count && p < MAX_ITEMS; p++) {
        cl_device_id devices[MAX_ITEMS];
        cl_uint device_count = 0;
        clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MAX_ITEMS, devices, &device_count);
        for (cl_uint d = 0; d < device_count && count < MAX_ITEMS; d++) {
            struct candidate *it = &candidates[count++];
            it->platform = platforms[p];
            it->device = devices[d];
            clGetPlatformInfo(it->platform, CL_PLATFORM_NAME, NAME_SIZE - 1, it->platform_name, NULL);
            clGetDeviceInfo(it->device, CL_DEVICE_NAME, NAME_SIZE - 1, it->name, NULL);
            clGetDeviceInfo(it->device, CL_DRIVER_VERSION, NAME_SIZE - 1, it->driver, NULL);
            clGetDeviceInfo(it->device, CL_DEVICE_TYPE, sizeof it->type, &it->type, NULL);
        }
    }
}

static bool contains(const char *text, const char *part) {
    for (; *text; text++) {
        size_t i = 0;
        while (part[i] && tolower((unsigned char)text[i]) == tolower((unsigned char)part[i])) i++;
        if (!part[i]) return true;
    }
    return false;
}

static bool equals(const char *a, const char *b) { return strlen(a) == strlen(b) && contains(a, b); }

/* A platform's name goes before a device's, since a CPU's name holds its vendor's whichever driver runs it. */
static int score_name(const struct candidate *it, const char *wanted) {
    const bool is_pocl = contains(it->platform_name, "Portable Computing Language");
    if (equals(it->platform_name, wanted) || (is_pocl && equals("pocl", wanted))) return 4;
    if (equals(it->name, wanted)) return 3;
    return contains(it->platform_name, wanted) ? 2 : contains(it->name, wanted);
}

/* How well a device suits; 0 if not at all. */
static int score(int index, const char *wanted) {
    const struct candidate *it = &candidates[index];
    char *rest;
    const long number = strtol(wanted, &rest, 10);
    if (*wanted && !*rest && number >= 0 && number < count) return number == index;
    if (*wanted) return score_name(it, wanted);
    for (int i = 0; i < 2; i++)
        if (settings.devices[i] && !strcmp(settings.devices[i], it->name)) return 5 - i;
    /* Oclgrind, a simulator, calls itself a GPU. */
    return contains(it->platform_name, "oclgrind") ? 1 : it->type & CL_DEVICE_TYPE_GPU ? 3 : 2;
}

void choose_device(const char *wanted) {
    find_candidates();
    for (int i = 0, best = 0; i < count; i++) {
        if (score(i, wanted) <= best) continue;
        best = score(i, wanted);
        chosen = &candidates[i];
    }
    if (!chosen) {
        if (count) printf("no device matches \"%s\"; give an index or part of a name:\n", wanted);
        else printf("there is no OpenCL device: install a driver, or set OCL_ICD_VENDORS\n");
        for (int i = 0; i < count; i++) printf("  %d  %s (%s)\n", i, candidates[i].name, candidates[i].platform_name);
        exit(CANNOT_TELL);
    }
    platform = chosen->platform;
    device = chosen->device;
    printf("device: %s (%s, driver %s)\n", chosen->name, chosen->platform_name, chosen->driver);
}

bool on_recorded_platform(void) { return !strcmp(chosen->platform_name, settings.recorded_platform); }

bool takes_options(const char *options, bool is_link) {
    if (!on_recorded_platform()) return false;
    const char *source = "kernel void clreplay_empty() {}";
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL), linked = NULL;
    cl_int result = clCompileProgram(program, 0, NULL, is_link ? "" : options, 0, NULL, NULL, NULL, NULL);
    if (is_link) linked = clLinkProgram(context, 0, NULL, options, 1, &program, NULL, NULL, &result);
    if (linked) clReleaseProgram(linked);
    clReleaseProgram(program);
    clReleaseContext(context);
    if (result != CL_SUCCESS) printf("this driver refuses the build options \"%s\", so they are left out\n", options);
    return result == CL_SUCCESS;
}

cl_mem_flags memory_hints(cl_mem_flags hints) {
    if (!on_recorded_platform()) return 0;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_mem buffer = clCreateBuffer(context, hints, 64, NULL, NULL);
    if (buffer) clReleaseMemObject(buffer);
    clReleaseContext(context);
    return buffer ? hints : 0;
}

cl_int or_marker(cl_int result, cl_command_queue queue, cl_event *event) {
    const bool is_refused = result == CL_INVALID_GLOBAL_WORK_SIZE || result == CL_INVALID_WORK_GROUP_SIZE;
    return is_refused ? clEnqueueMarkerWithWaitList(queue, 0, NULL, event) : result;
}

void require_recorded_platform(void) {
    if (!on_recorded_platform()) stop(CANNOT_TELL, "the next call loads a binary for %s", settings.recorded_platform);
}

void require_svm(void) {
    cl_device_svm_capabilities offered = 0;
    clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof offered, &offered, NULL);
    if (!offered) stop(CANNOT_TELL, "the device lacks shared virtual memory, which the next call needs");
}

bool has_extension(const char *part) {
    size_t size = 0;
    clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, 0, NULL, &size);
    char *names = scratch(size);
    clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, size, names, NULL);
    return strstr(names, part) != NULL;
}

void require_extension(const char *name) {
    if (!has_extension(name)) stop(CANNOT_TELL, "the device lacks %s, which the next call needs", name);
}

void *extension(const char *name) {
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    if (!function) stop(CANNOT_TELL, "the device lacks %s", name);
    return function;
}

cl_command_queue_properties supported(cl_command_queue_properties wanted) {
    cl_command_queue_properties offered = 0;
    clGetDeviceInfo(device, CL_DEVICE_QUEUE_PROPERTIES, sizeof offered, &offered, NULL);
    return wanted & offered;
}

void check_alignment(size_t origin) {
    cl_uint bits = 0;
    clGetDeviceInfo(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof bits, &bits, NULL);
    if (bits < 8 || origin % (bits / 8) == 0) return;
    printf("this device aligns sub-buffers to %u bytes, and the next one begins at byte %llu\n", (unsigned)bits / 8,
           (unsigned long long)origin);
    mark_inconclusive();
}

const size_t *size_if_supported(cl_kernel kernel, cl_uint dimensions, const size_t *local) {
    size_t max = 0, each[MAX_ITEMS] = {0}, items = 1;
    clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof max, &max, NULL);
    clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof each, each, NULL);
    for (cl_uint i = 0; i < dimensions && i < MAX_ITEMS; i++) {
        if (local[i] > each[i]) return NULL;
        items *= local[i];
    }
    return items <= max ? local : NULL;
}
