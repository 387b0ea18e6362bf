/* A layer for Windows that loads those in TEST_OPENCL_LAYERS, a list of DLLs like OPENCL_LAYERS.
 * The loader ignores OPENCL_LAYERS in an elevated process, which a process under Wine is too. It does load the layers
 * in the registry, so this one is registered. Without the variable, it refuses to be loaded. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

static wchar_t list[32768];

static BOOL read_list(void) { return GetEnvironmentVariableW(L"TEST_OPENCL_LAYERS", list, ARRAYSIZE(list)) > 0; }

__declspec(dllexport) cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_ret) {
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (!read_list() || name != CL_LAYER_API_VERSION || (value && size < sizeof version)) return CL_INVALID_VALUE;
    if (value) memcpy(value, &version, sizeof version);
    if (size_ret) *size_ret = sizeof version;
    return CL_SUCCESS;
}

/* Each of the tests' layers gives a full table, which is the target of the next one. */
__declspec(dllexport) cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_ret,
                                         const cl_icd_dispatch **table_ret) {
    wchar_t *rest = NULL;
    read_list();
    for (wchar_t *path = wcstok_s(list, L";", &rest); path; path = wcstok_s(NULL, L";", &rest)) {
        const pfn_clInitLayer init = (pfn_clInitLayer)(void *)GetProcAddress(LoadLibraryW(path), "clInitLayer");
        if (init && init(count, target, &count, &target) == CL_SUCCESS) continue;
        /* A test that went on without its layer might pass. */
        fprintf(stderr, "TEST_OPENCL_LAYERS: cannot load %ls\n", path);
        _exit(99);
    }
    *count_ret = count;
    *table_ret = target;
    return CL_SUCCESS;
}

/* Newer loaders insist on this one. */
__declspec(dllexport) cl_int clInitLayerWithProperties(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_ret,
                                                       const cl_icd_dispatch **table_ret,
                                                       const cl_properties *properties) {
    (void)properties;
    return clInitLayer(count, target, count_ret, table_ret);
}
