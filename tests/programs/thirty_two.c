/* A 32-bit app and, with -DLOADER, a stand-in for its OpenCL loader that opens layers as a real one does. With
 * -DOPENS_LOADER the app does not link that, but opens it. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int clGetPlatformIDs(unsigned room, void **platforms, unsigned *count);

#ifdef LOADER
int clGetPlatformIDs(unsigned room, void **platforms, unsigned *count) {
    const char *path = getenv("OPENCL_LAYERS");
    void *layer = path ? dlopen(path, RTLD_LAZY) : NULL;
    if (layer && !dlsym(layer, "clGetLayerInfo")) dlclose(layer);
    (void)room, (void)platforms;
    *count = 3;
    return 0;
}
#else
int main(void) {
    unsigned count = 0;
#ifdef OPENS_LOADER
    void *loader = dlopen("./libOpenCL.so.1", RTLD_NOW);
    __typeof__(&clGetPlatformIDs) function = dlsym(loader, "clGetPlatformIDs");
    function(0, NULL, &count);
#else
    clGetPlatformIDs(0, NULL, &count);
#endif
    printf("%u platforms\n", count);
}
#endif
