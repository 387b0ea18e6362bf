/* Finds a device through wrapper.dll. */
#include <stdio.h>

__declspec(dllimport) int clGetPlatformIDs(size_t room, void **platforms, unsigned *count);

int main(void) {
    void *platform;
    unsigned devices = 0;
    int status = clGetPlatformIDs(1, &platform, &devices);
    printf("%u devices\n", devices);
    return status;
}
