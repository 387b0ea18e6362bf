/* Looks at PoCL's cache folder from inside a worker, and does to it what a kernel on a CPU device could.
 *
 * For each new program it prints "cache_files: N kernels, M others": the built kernels that it finds, and the entries
 * whose names begin with "left". After each read it does what the file `order` says, in the folder that
 * CACHE_FILES_ORDERS names. So an order can change while the worker's environment stays the same.
 *
 *   damage      Overwrites every built kernel
 *   litter DIR  Leaves links to DIR and to DIR/notes, a pipe, and one regular file
 *   write DIR   Tries to make a file in DIR */
#include "../layer.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

static int kernels, others;

static bool is_kernel(const char *path) { return strlen(path) > 3 && !strcmp(path + strlen(path) - 3, ".so"); }

static int count(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind;
    kernels += is_kernel(path);
    others += !strncmp(path + place->base, "left", 4);
    return 0;
}

static bool write_file(const char *path) {
    FILE *file = fopen(path, "w");
    if (!file) return false;
    fputs("no library", file);
    return fclose(file) == 0;
}

/* The old file is unlinked first, since this process has it mapped. */
static int damage(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind, (void)place;
    return is_kernel(path) && (unlink(path) || !write_file(path));
}

static void obey(const char *cache) {
    char order[16] = "", folder[PATH_MAX] = "", path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/order", getenv("CACHE_FILES_ORDERS"));
    FILE *file = fopen(path, "r");
    if (!file) return;
    int words = fscanf(file, "%15s %4095[^\n]", order, folder);
    fclose(file);
    if (words < 1 || chdir(cache)) _exit(99);
    snprintf(path, sizeof path, "%s/notes", folder);
    if (!strcmp(order, "damage") && nftw(cache, damage, 8, FTW_PHYS)) _exit(99);
    if (!strcmp(order, "litter")) {
        if (symlink(folder, "left-folder") || symlink(path, "left-link") || mkfifo("left-pipe", 0600)) _exit(99);
        if (!write_file("left-file")) _exit(99);
    }
    if (!strcmp(order, "write")) fprintf(stderr, "cache_files: write %s\n", write_file(path) ? "worked" : "refused");
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, void *to,
                          cl_uint waits, const cl_event *wait_list, cl_event *event) {
    cl_int status = next.clEnqueueReadBuffer(queue, buffer, blocks, offset, size, to, waits, wait_list, event);
    obey(getenv("POCL_CACHE_DIR"));
    return status;
}

static cl_program create_program(cl_context context, cl_uint strings, const char **texts, const size_t *lengths,
                                 cl_int *status) {
    kernels = others = 0;
    nftw(getenv("POCL_CACHE_DIR"), count, 8, FTW_PHYS);
    fprintf(stderr, "cache_files: %d kernels, %d others\n", kernels, others);
    return next.clCreateProgramWithSource(context, strings, texts, lengths, status);
}

void install_hooks(cl_icd_dispatch *table) {
    table->clCreateProgramWithSource = create_program;
    table->clEnqueueReadBuffer = read_buffer;
}
