/* Bug: the histogram is never cleared. It works wherever fresh memory happens to hold zeros. */
#include "sample.h"

static const char *source =
    "kernel void histogram(global const uchar *values, global int *bins) {\n"
    "    atomic_inc(&bins[values[get_global_id(0)]]);\n"
    "}\n";

int main(void) {
    enum { N = 1024, BINS = 256 };
    unsigned char values[N];
    int bins[BINS];
    for (int i = 0; i < N; i++) values[i] = (unsigned char)(i * 7);

    open_device();
    cl_kernel histogram = make_kernel(build_program(source, ""), "histogram");
    cl_mem value_buffer = make_buffer(sizeof values, values), bin_buffer = make_buffer(sizeof bins, NULL);
    SET_ARG(histogram, 0, value_buffer);
    SET_ARG(histogram, 1, bin_buffer);
    launch(histogram, N, 0);

    read_buffer(bin_buffer, sizeof bins, bins);
    printf("bins[0] = %d (should be 4)\n", bins[0]);
    return 0;
}
