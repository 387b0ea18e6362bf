/* With --benchmark, times each launch by its event's timestamps. */
#include "support.h"

#include <stdlib.h>
#include <string.h>

bool is_benchmark;

/* The nanoseconds of each round of the launch that is being repeated. */
static cl_ulong *times;
static size_t count, capacity;

static int ascending(const void *a, const void *b) {
    const cl_ulong first = *(const cl_ulong *)a, second = *(const cl_ulong *)b;
    return (first > second) - (first < second);
}

void time_launch(cl_event event) {
    cl_ulong start = 0, end = 0;
    cl_int result = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    if (!result) result = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    /* Some drivers answer with constants. */
    if (result || end <= start + 1)
        stop(CANNOT_TELL, "the driver gives no usable timestamps; `clreplay profile` needs none");
    if (count == capacity) {
        cl_ulong *more = allocate((capacity = 2 * capacity + 64) * sizeof *times, 0);
        if (count) memcpy(more, times, count * sizeof *times);
        free(times);
        times = more;
    }
    times[count++] = end - start;
}

void print_times(const char *launch) {
    /* The first rounds load the kernel, and raise the device's clocks. */
    const size_t warm_up = count > 1 ? (count + 3) / 4 : 0, used = count - warm_up;
    if (!used) return;
    cl_ulong *sorted = times + warm_up;
    qsort(sorted, used, sizeof *sorted, ascending);
    const double median = (double)(sorted[(used - 1) / 2] + sorted[used / 2]) / 2;
    if (warm_up)
        printf("time: %s: median %.3f us, spread %.1f%%, fastest %.3f us, slowest %.3f us, "
               "in %lu rounds after %lu to warm up\n",
               launch, median / 1e3, 100 * (double)(sorted[3 * used / 4] - sorted[used / 4]) / median,
               (double)sorted[0] / 1e3, (double)sorted[used - 1] / 1e3, (unsigned long)used, (unsigned long)warm_up);
    else printf("time: %s: %.3f us, in one run with no warm-up\n", launch, median / 1e3);
    count = 0;
}
