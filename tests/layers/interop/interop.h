/* What the files of the `interop` layer share. */
#ifndef INTEROP_H
#define INTEROP_H

#include "../interop_api.h"
#include "../layer.h"

/* A list of these ends with one that has no name. */
struct extension_function {
    const char *name;
    void *address;
};

extern const struct extension_function memory_functions[], semaphore_functions[];

void install_memory_hooks(cl_icd_dispatch *table);

/* The first value of a property, or NULL. */
const cl_properties *find_property(const cl_properties *list, cl_properties key);

#endif
