/* A device whose memory can fill up. */
#include "fault.h"

#include <stdatomic.h>

static atomic_size_t used;

/* The status with which something fails if the device is over its capacity, at a launch or else at a creation. */
static cl_int shortage(bool is_launch) {
    EACH_FAULT(fault, "capacity")
        if (used > (size_t)number(fault, "bytes", 0) && is_launch == !!text(fault, "lazy"))
            return (cl_int)number(fault, "status", CL_MEM_OBJECT_ALLOCATION_FAILURE);
    return CL_SUCCESS;
}

cl_int check_capacity(void) { return shortage(true); }

static void CL_CALLBACK give_back(cl_mem memory, void *size) {
    (void)memory;
    used -= (size_t)size;
}

cl_mem take_memory(cl_mem memory, cl_int *status_ret) {
    size_t size = 0;
    if (!memory || !next_fault("capacity", NULL)) return memory;
    next.clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof size, &size, NULL);
    used += size;
    next.clSetMemObjectDestructorCallback(memory, give_back, (void *)size);
    const cl_int status = shortage(false);
    if (status == CL_SUCCESS) return memory;
    next.clReleaseMemObject(memory);
    return refuse(status, status_ret);
}

static void free_svm(cl_context context, void *pointer) {
    used -= (size_t)recall(SVM_SIZE, pointer, 0);
    remember(SVM_SIZE, pointer, 0, NULL);
    next.clSVMFree(context, pointer);
}

static void *allocate_svm(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment) {
    void *pointer = next.clSVMAlloc(context, flags, size, alignment);
    if (!pointer || !next_fault("capacity", NULL)) return pointer;
    used += size;
    remember(SVM_SIZE, pointer, 0, (void *)size);
    if (shortage(false) == CL_SUCCESS) return pointer;
    free_svm(context, pointer);
    return NULL;
}

void hook_capacity(cl_icd_dispatch *table) {
    table->clSVMAlloc = allocate_svm;
    table->clSVMFree = free_svm;
}
