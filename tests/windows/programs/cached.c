/* Keeps its program's binary as darktable does: written under one name, renamed, and looked for in a listing. */
#include "bump.h"

#define FOLDER "cached_v1_kernels_for_cpu"

int main(void) {
    WIN32_FIND_DATAA found;
    find_device();
    CreateDirectoryA(FOLDER, NULL);
    if (FindFirstFileA(FOLDER "\\bump.bin.*", &found) != INVALID_HANDLE_VALUE) return puts("from the cache") < 0;
    bump();
    FILE *file = fopen(FOLDER "\\new", "w");
    if (!file || fclose(file) || rename(FOLDER "\\new", FOLDER "/bump.bin.1234")) return 1;
    return GetFileAttributesA(FOLDER "\\bump.bin.1234") == INVALID_FILE_ATTRIBUTES;
}
