/* imports_dll [crash]: has OpenCL only through global_objects.dll. */
#include <stdbool.h>

__declspec(dllimport) void work(bool crash_at_exit);

int main(int argc, char **argv) {
    (void)argv;
    work(argc > 1);
    return 0;
}
