/* Calls that a loader refuses by itself, since it finds no driver through a null handle. */
#include "program.h"

int main(void) {
    open_device();
    cl_int status;
    clCreateBuffer(NULL, CL_MEM_READ_WRITE, 4, NULL, &status);
    clCreateKernel(NULL, "none", &status);
    clFinish(NULL);
    clWaitForEvents(0, NULL);
    return 0;
}
