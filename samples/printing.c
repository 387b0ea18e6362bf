/* Bug: an integer division, where a fraction was meant. The kernel's own printf shows only the result. */
#include "sample.h"

static const char *source =
    "kernel void percent(global const int *scores, global float *shares, int most) {\n"
    "    int i = get_global_id(0);\n"
    "    int score = scores[i];\n"
    "    float fraction = score / most;\n"
    "    shares[i] = 100 * fraction;\n"
    "    printf(\"share %d is %.0f%%\\n\", i, shares[i]);\n"
    "}\n";

int main(void) {
    enum { N = 4 };
    int scores[N] = {12, 25, 37, 50}, most = 50;
    float shares[N];

    open_device();
    cl_kernel percent = make_kernel(build_program(source, ""), "percent");
    cl_mem score_buffer = make_buffer(sizeof scores, scores), share_buffer = make_buffer(sizeof shares, NULL);
    SET_ARG(percent, 0, score_buffer);
    SET_ARG(percent, 1, share_buffer);
    SET_ARG(percent, 2, most);
    launch(percent, N, 2);

    read_buffer(share_buffer, sizeof shares, shares);
    printf("shares[2] = %.0f (should be 74)\n", shares[2]);
    return 0;
}
