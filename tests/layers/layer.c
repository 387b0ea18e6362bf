/* The entry points that an OpenCL loader looks for in a layer. */
#include "layer.h"

/* Loaders know more functions than the installed headers may, and those pass through. */
enum { MOST_ENTRIES = 256 };
static union {
    cl_icd_dispatch named;
    void *entries[MOST_ENTRIES];
} table;

cl_icd_dispatch next;

cl_int answer(const void *bytes, size_t length, size_t size, void *value, size_t *size_ret) {
    if (value && size < length) return CL_INVALID_VALUE;
    if (value) memcpy(value, bytes, length);
    if (size_ret) *size_ret = length;
    return CL_SUCCESS;
}

void *refuse(cl_int status, cl_int *status_ret) {
    if (status_ret) *status_ret = status;
    return NULL;
}

EXPORT cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_ret) {
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    return name == CL_LAYER_API_VERSION ? answer(&version, sizeof version, size, value, size_ret) : CL_INVALID_VALUE;
}

EXPORT cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_ret,
                          const cl_icd_dispatch **table_ret) {
    if (count > MOST_ENTRIES) count = MOST_ENTRIES;
    memcpy(table.entries, target, count * sizeof table.entries[0]);
    next = table.named;
    install_hooks(&table.named);
    *count_ret = count;
    *table_ret = &table.named;
    return CL_SUCCESS;
}

EXPORT cl_int clInitLayerWithProperties(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_ret,
                                        const cl_icd_dispatch **table_ret, const cl_properties *properties) {
    (void)properties;
    return clInitLayer(count, target, count_ret, table_ret);
}

EXPORT cl_int clDeinitLayer(void) { return CL_SUCCESS; }
