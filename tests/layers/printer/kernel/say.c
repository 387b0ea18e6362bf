/* A kernel as PoCL 5 and 6 compile it: a library of its own, which writes its text itself. */
#include <unistd.h>

int _pocl_kernel_say_workgroup(void) { return write(1, "kernel\n", 7) == 7; }
