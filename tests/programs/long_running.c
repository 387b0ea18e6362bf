/* long_running STEP...: an app that a test steers. It takes these steps in order.
 *
 *   say:TEXT    writes the text as it is, so it may leave a line unfinished
 *   launch:N    launches a kernel N times, and each launch fills 1 MiB with new random bytes
 *   calls:N     makes N cheap calls, with arguments that do not compress
 *   await:FILE  waits until the file exists
 *   until:FILE  launches until the file exists
 *   abort       crashes */
#include "program.h"

enum { ITEMS = 1 << 17 };

static const char *source = "kernel void scramble(global ulong *values, ulong seed) {\n"
                            "    ulong x = (get_global_id(0) + seed) * 0x9e3779b97f4a7c15ul;\n"
                            "    x = (x ^ x >> 31) * 0xbf58476d1ce4e5b9ul;\n"
                            "    values[get_global_id(0)] = x ^ x >> 29;\n"
                            "}\n";

static cl_kernel kernel;

static void set_new_seed(void) {
    static cl_ulong seed = 88172645463325252u;
    seed ^= seed << 13, seed ^= seed >> 7, seed ^= seed << 17;
    SET_ARG(kernel, 1, seed);
}

static void scramble(void) {
    set_new_seed();
    launch(kernel, ITEMS, 64);
    CHECK(clFinish(queue));
}

static void repeat(void (*action)(void), const char *count) {
    for (long left = atol(count); left > 0; left--) action();
}

static void pause_briefly(void) { usleep(10000); }

static void repeat_until(void (*action)(void), const char *file) {
    while (access(file, F_OK)) action();
}

int main(int argc, char **argv) {
    open_device();
    kernel = make_kernel(build_program(source, ""), "scramble");
    cl_mem values = make_buffer(ITEMS * sizeof(cl_ulong), NULL);
    SET_ARG(kernel, 0, values);
    setbuf(stdout, NULL);
    for (int i = 1; i < argc; i++) {
        char *value = argv[i];
        const char *step = strsep(&value, ":");
        if (!strcmp(step, "say")) fputs(value, stdout);
        else if (!strcmp(step, "launch")) repeat(scramble, value);
        else if (!strcmp(step, "calls")) repeat(set_new_seed, value);
        else if (!strcmp(step, "await")) repeat_until(pause_briefly, value);
        else if (!strcmp(step, "until")) repeat_until(scramble, value);
        else abort();
    }
    return 0;
}
