/* Reads the files beside the program.
 *
 * A file whose name ends in ".patch" stands for an earlier file with some of its bytes replaced. It holds that file's
 * name and a zero byte. Then for each run of bytes it holds their offset and their number, each in 8 bytes with the
 * lowest first, and the bytes themselves. */
#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef HAS_FOLDER_H
#include "folder.h"
#endif

enum { RUN_HEADER = 16, MAX_KEPT_FILES = 64, MAX_KEPT_BYTES = 256 << 20 };

struct file {
    struct file *next;
    char *name;
    unsigned char *bytes;
    size_t size;
};

static const char *folder = "";
static int folder_length;

/* What the latest patches stand for, the latest first. The next patch is likely to build on one of them. */
static struct file *kept;

void find_files_beside(const char *program) {
#ifdef FOLDER
    program = FOLDER "/";
#endif
    const char *slash = strrchr(program, '/');
    folder = program;
    folder_length = slash ? (int)(slash + 1 - program) : 0;
}

void require_in_working_folder(const char *name) {
    FILE *file = open_to_read(name);
    if (!file) stop(CANNOT_TELL, "cannot read %s; run this program in its own folder", name);
    else fclose(file);
}

static FILE *open_sized(const char *name, size_t *size) {
    char *path = allocate((size_t)folder_length + strlen(name), 1);
    sprintf(path, "%.*s%s", folder_length, folder, name);
    FILE *file = open_to_read(path);
    const long long length = file ? seek(file, 0, SEEK_END) : -1;
    if (length < 0) stop(CANNOT_TELL, "cannot read %s", path);
    free(path);
    *size = length < 0 ? 0 : (size_t)length;
    return file;
}

static void read_and_close(FILE *file, const char *name, size_t from, size_t size, unsigned char *bytes) {
    if (seek(file, (long long)from, SEEK_SET) < 0 || fread(bytes, 1, size, file) != size)
        stop(CANNOT_TELL, "cannot read %s", name);
    fclose(file);
}

/* A file as it is on the disk, followed by a zero byte. */
static struct file *load_file(const char *name) {
    struct file *it = allocate(sizeof *it, 0);
    FILE *file = open_sized(name, &it->size);
    it->name = strcpy(allocate(strlen(name), 1), name);
    it->bytes = allocate(it->size, 1);
    read_and_close(file, name, 0, it->size, it->bytes);
    return it;
}

/* Frees the first file of a list, and gives the rest. */
static struct file *free_first(struct file *it) {
    struct file *rest = it->next;
    free(it->name);
    free(it->bytes);
    free(it);
    return rest;
}

static bool is_patch(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && !strcmp(dot, ".patch");
}

static size_t number_at(const unsigned char *bytes) {
    cl_ulong number = 0;
    for (int i = 8; i--;) number = number << 8 | bytes[i];
    return (size_t)number;
}

static void apply(const struct file *patch, struct file *to) {
    size_t at = strlen((const char *)patch->bytes) + 1;
    while (at + RUN_HEADER <= patch->size) {
        const size_t offset = number_at(patch->bytes + at), size = number_at(patch->bytes + at + 8);
        if (size > patch->size - at - RUN_HEADER || offset > to->size || size > to->size - offset) break;
        memcpy(to->bytes + offset, patch->bytes + at + RUN_HEADER, size);
        at += RUN_HEADER + size;
    }
    if (at != patch->size) stop(CANNOT_TELL, "%s is damaged, or does not fit %s", patch->name, to->name);
    free(to->name);
    to->name = strcpy(allocate(strlen(patch->name), 1), patch->name);
}

static struct file *take_kept(const char *name) {
    struct file **link = &kept;
    while (*link && strcmp((*link)->name, name)) link = &(*link)->next;
    struct file *it = *link;
    if (it) *link = it->next;
    return it;
}

static void keep(struct file *latest) {
    latest->next = kept;
    kept = latest;
    struct file *last = latest;
    for (size_t files = 1, bytes = 0; last->next && files < MAX_KEPT_FILES && bytes < MAX_KEPT_BYTES; files++) {
        bytes += last->size;
        last = last->next;
    }
    while (last->next) last->next = free_first(last->next);
}

/* What a patch stands for, until the next call. */
static const struct file *patched(const char *name) {
    struct file *patches = NULL, *it;
    while (!(it = take_kept(name))) {
        it = load_file(name);
        if (!is_patch(name)) break;
        it->next = patches;
        patches = it;
        name = (const char *)it->bytes;
    }
    for (; patches; patches = free_first(patches)) apply(patches, it);
    keep(it);
    return it;
}

unsigned char *read_part(const char *name, size_t from, size_t *size) {
    const struct file *whole = is_patch(name) ? patched(name) : NULL;
    size_t length = whole ? whole->size : 0;
    FILE *file = whole ? NULL : open_sized(name, &length);
    if (from > length || *size > length - from) stop(CANNOT_TELL, "%s is too short", name);
    if (!*size) *size = length - from;
    unsigned char *bytes = scratch(*size);
    if (whole) memcpy(bytes, whole->bytes + from, *size);
    else read_and_close(file, name, from, *size, bytes);
    return bytes;
}

void *read_file(const char *name) {
    size_t size = 0;
    return read_part(name, 0, &size);
}
