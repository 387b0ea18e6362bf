/* The ways in which a program comes to be. */
#include "cases.h"

#include <sys/mman.h>
#include <sys/stat.h>

static void unterminated_strings(void) {
    open_device();
    enum { CUT = 30 };
    const size_t page = getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages + page, page, PROT_NONE));
    const char *whole = BUMP, *strings[] = {memcpy(pages + page - CUT, whole, CUT), whole + CUT};
    cl_program program = MAKE(clCreateProgramWithSource, context, 2, strings, (size_t[]){CUT, 0});
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    CHECK(clCreateKernelsInProgram(program, 1, &bump, NULL));
    make_buffers();
    bump_and_show();
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    assert(file);
    fputs(text, file);
    fclose(file);
}

/* The headers are gone by the time the program runs. */
static void includes(void) {
    const char *files[][2] = {
        {"headers/searched.h", "#include \"deeper/nested.h\"\n#define A 10\n"},
        {"headers/deeper/nested.h", "#include \"sibling.h\"\n#define B 20\n"},
        {"headers/deeper/sibling.h", "#define C 30\n"},
        {"headers/named.h", "#define D 40\n"},
        {"headers/unrelated.h", "/* not for sending */\n"},
        {"nearby.h", "#define E 50\n"},
        {"absolute.h", "#define F 60\n"},
    };
    const size_t count = sizeof files / sizeof *files;
    mkdir("headers", 0777);
    mkdir("headers/deeper", 0777);
    for (size_t i = 0; i < count; i++) write_file(files[i][0], files[i][1]);
    char folder[1024], source[2048];
    assert(getcwd(folder, sizeof folder));
    snprintf(source, sizeof source,
             "#include <searched.h>\n#include \"nearby.h\"\n#include \"%s/absolute.h\"\n"
             "#define QUOTED(name) #name\n#define NAME_OF(name) QUOTED(name)\n#include NAME_OF(CHOSEN)\n"
             "kernel void bump(global const int *src, global int *dst) {\n"
             "    dst[get_global_id(0)] = src[get_global_id(0)] + A + B + C + D + E + F + 1;\n"
             "}\n", folder);
    open_device();
    use_program(build_program(source, "-I headers -I. -DCHOSEN=named.h"));
    for (size_t i = 0; i < count; i++) unlink(files[i][0]);
    bump_and_show();
}

static cl_program from_source(const char *source) { return MAKE(clCreateProgramWithSource, context, 1, &source, NULL); }

static void compile_and_link(void) {
    open_device();
    cl_program header = from_source("int step_up(int value);\n");
    cl_program parts[] = {
        from_source("#include \"step.h\"\nint step_up(int value) { return FACTOR * value + 1; }\n"),
        from_source("#include \"step.h\"\n"
                    "kernel void bump(global const int *src, global int *dst) {\n"
                    "    dst[get_global_id(0)] = step_up(src[get_global_id(0)]);\n"
                    "}\n"),
    };
    for (int i = 0; i < 2; i++)
        CHECK(clCompileProgram(parts[i], 1, &device, "-DFACTOR=5", 1, &header, (const char *[]){"step.h"}, NULL, NULL));
    parts[0] = MAKE(clLinkProgram, context, 1, &device, "-create-library", 1, parts, NULL, NULL);
    use_program(MAKE(clLinkProgram, context, 1, &device, "", 2, parts, NULL, NULL));
    bump_and_show();
}

static unsigned char *binary_of(cl_program program, size_t *size) {
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof *size, size, NULL));
    unsigned char *binary = malloc(*size);
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    CHECK(clReleaseProgram(program));
    return binary;
}

static void run_binary(const unsigned char *binary, size_t size) {
    cl_program program = MAKE(clCreateProgramWithBinary, context, 1, &device, &size, &binary, NULL);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    use_program(program);
    bump_and_show();
}

static void own_binary(void) {
    open_device();
    size_t size;
    unsigned char *binary = binary_of(build_program(BUMP, ""), &size);
    run_binary(binary, size);
    free(binary);
}

/* The first run fills the cache. Later ones never show their source. */
static void cached_binary(void) {
    static unsigned char cached[1 << 20];
    open_device();
    if (access("bump.bin", R_OK)) {
        size_t size;
        unsigned char *binary = binary_of(build_program(BUMP, ""), &size);
        FILE *file = fopen("bump.bin", "wb");
        assert(file);
        fwrite(binary, 1, size, file);
        fclose(file);
        free(binary);
    }
    FILE *file = fopen("bump.bin", "rb");
    assert(file);
    run_binary(cached, fread(cached, 1, sizeof cached, file));
    fclose(file);
}

static void CL_CALLBACK tell_built(cl_program program, void *done) {
    (void)program;
    *(atomic_int *)done = 1;
}

static void build_callback(void) {
    open_device();
    atomic_int done = 0;
    cl_program program = from_source(BUMP);
    CHECK(clBuildProgram(program, 1, &device, "", tell_built, &done));
    await(&done);
    use_program(program);
    bump_and_show();
}

static void rebuilt_with_other_options(void) {
    open_device();
    cl_program program = from_source("kernel void bump(global const int *src, global int *dst) {\n"
                                     "    dst[get_global_id(0)] = FACTOR * src[get_global_id(0)] + 1;\n"
                                     "}\n");
    for (int round = 0; round < 2; round++) {
        CHECK(clBuildProgram(program, 1, &device, round ? "-DFACTOR=5" : "-DFACTOR=7", NULL, NULL));
        use_program(program);
        bump_and_show();
        CHECK(clReleaseKernel(bump));
    }
}

/* What the kernel prints must appear once under capture, and never inside a command's JSON. */
static void kernel_prints(void) {
    open_device();
    use_program(build_program("kernel void bump(global const int *src, global int *dst) {\n"
                              "    size_t i = get_global_id(0);\n"
                              "    dst[i] = src[i] + 1;\n"
                              "    if (i == 3) printf(\"the kernel saw %d\\n\", src[i]);\n"
                              "}\n", ""));
    run_bump(input, output);
    CHECK(clFinish(queue));
    show_buffer("output", output, BYTES);
}

#define OP(code, ...) (uint32_t)(sizeof((uint32_t[]){0, ##__VA_ARGS__}) / 4) << 16 | (code), ##__VA_ARGS__

/* `dst[i] = src[i] + src[i]`, in SPIR-V 1.0. */
static void spirv(void) {
    enum { BUMP_ID = 1, GLOBAL_ID, VOID, INT, LONG, LONG3, INPUT_POINTER, POINTER, FUNCTION, SRC, DST, ENTRY, IDS, I, FROM, TO, VALUE, SUM, BOUND };
    const uint32_t words[] = {
        0x07230203, 0x00010000, 0, BOUND, 0,
        OP(17, 4), OP(17, 6), OP(17, 11),                  /* capabilities: Addresses, Kernel, Int64 */
        OP(14, 2, 2),                                      /* memory model: Physical64, OpenCL */
        OP(15, 6, BUMP_ID, 0x706d7562, 0, GLOBAL_ID),      /* entry point "bump" */
        OP(71, GLOBAL_ID, 11, 28),                         /* built-in GlobalInvocationId */
        OP(19, VOID), OP(21, INT, 32, 0), OP(21, LONG, 64, 0), OP(23, LONG3, LONG, 3), /* types */
        OP(32, INPUT_POINTER, 1, LONG3), OP(32, POINTER, 5, INT), OP(33, FUNCTION, VOID, POINTER, POINTER),
        OP(59, INPUT_POINTER, GLOBAL_ID, 1),               /* variable */
        OP(54, VOID, BUMP_ID, 0, FUNCTION), OP(55, POINTER, SRC), OP(55, POINTER, DST), OP(248, ENTRY), /* function */
        OP(61, LONG3, IDS, GLOBAL_ID), OP(81, LONG, I, IDS, 0),           /* load, extract */
        OP(70, POINTER, FROM, SRC, I), OP(70, POINTER, TO, DST, I),       /* pointer arithmetic */
        OP(61, INT, VALUE, FROM), OP(128, INT, SUM, VALUE, VALUE), OP(62, TO, SUM), /* load, add, store */
        OP(253), OP(56),                                   /* return, end */
    };
    open_device();
    cl_program program = MAKE(clCreateProgramWithIL, context, words, sizeof words);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    use_program(program);
    bump_and_show();
}

MAIN(CASE(unterminated_strings), CASE(includes), CASE(compile_and_link), CASE(own_binary), CASE(cached_binary),
     CASE(build_callback), CASE(rebuilt_with_other_options), CASE(kernel_prints), CASE(spirv))
