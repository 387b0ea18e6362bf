/* What differs between x86-64 and Arm. */
#include "cases.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* A new NaN has its sign bit set on x86-64 and not on Arm. Every Arm processor can fuse a product with a sum, and the
 * last digits of the difference then change. A kernel's `char` is signed on both, though C's is not on Arm. */
static void arithmetic(void) {
    open_device();
    const char *source =
        "kernel void arithmetic(global const float *in, global float4 *out, char shift) {\n"
        "    float x = in[get_global_id(0)], zero = in[0];\n"
        "    out[get_global_id(0)] = (float4)(zero / zero, x * x - 0.3f * x, shift, x + 1); }";
    const cl_kernel kernel = make_kernel(build_program(source, ""), "arithmetic");
    static float values[N], results[N][4];
    for (int i = 0; i < N; i++) values[i] = (float)i / 777;
    const cl_mem in = make_buffer(sizeof values, values), out = make_buffer(sizeof results, NULL);
    const cl_char shift = -3;
    SET_ARG(kernel, 0, in);
    SET_ARG(kernel, 1, out);
    SET_ARG(kernel, 2, shift);
    launch(kernel, N, 0);
    read_buffer(out, sizeof results, results);
    printf("%f %f\n", results[0][0], results[0][2]);
}

/* From now on the kernel copies no memory for this thread, as it never does memory that is mapped from a device. */
static void refuse_copies(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EFAULT),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof code / sizeof *code, code}));
}

/* The source of a write starts 4 KiB into its memory, which is within a page where pages are larger. */
static void write_within_a_page(bool frees) {
    enum { SIZE = 64 << 10, OFFSET = 4096 };
    static atomic_int first;
    open_device();
    make_buffers();
    char *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(clEnqueueWriteBuffer(queue, output, CL_FALSE, 0, BYTES, pages + OFFSET, NO_EVENTS));
    CHECK(clEnqueueReadBuffer(queue, input, CL_FALSE, 0, sizeof first, &first, NO_EVENTS));
    CHECK(clFlush(queue));
    await(&first);
    refuse_copies();
    if (frees) CHECK(munmap(pages, SIZE));
    CHECK(clFinish(queue));
}

static void keeps_source(void) { write_within_a_page(false); }

static void frees_source(void) { write_within_a_page(true); }

MAIN(CASE(arithmetic), CASE(keeps_source), CASE(frees_source))
