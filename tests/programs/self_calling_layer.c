/* A layer whose one way to start calls the other, as the dynamic linker resolves it. It changes nothing. */
#include <stdio.h>

int clGetLayerInfo(unsigned name, size_t size, unsigned *version, size_t *size_ret) {
    (void)name, (void)size, (void)size_ret;
    *version = 100;
    return 0;
}

int clInitLayerWithProperties(unsigned count, void *below, unsigned *count_ret, void **table_ret, void *properties) {
    (void)properties;
    fputs("the layer has started\n", stderr);
    *count_ret = count;
    *table_ret = below;
    return 0;
}

int clInitLayer(unsigned count, void *below, unsigned *count_ret, void **table_ret) {
    return clInitLayerWithProperties(count, below, count_ret, table_ret, NULL);
}
