/* random_words BLOCKS [CHANGED]: launches `scramble` twice on that many blocks of 32 KiB of random words, which do not
 * compress. CHANGED numbers a block that gets other words. */
#include "program.h"

int main(int argc, char **argv) {
    enum { BLOCK = 8192 };
    if (argc < 2) return 2;
    const size_t count = strtoul(argv[1], NULL, 10) * BLOCK, size = count * sizeof(cl_uint);
    const size_t changed = argc > 2 ? strtoul(argv[2], NULL, 10) : count;
    cl_uint *words = malloc(size);
    uint64_t state = 1;
    for (size_t i = 0; i < count; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        words[i] = (cl_uint)(state >> 32) + (i / BLOCK == changed);
    }

    open_device();
    const char *source = "kernel void scramble(global uint *v) { v[get_global_id(0)] *= 2654435761u; }";
    cl_kernel kernel = make_kernel(build_program(source, ""), "scramble");
    cl_mem buffer = make_buffer(size, words);
    SET_ARG(kernel, 0, buffer);
    for (int i = 0; i < 2; i++) launch(kernel, count, 64);
    show_buffer("words", buffer, size);
    free(words);
    return 0;
}
