/* Results that reach the app through integer kernels, from the order of atomic functions or from rounding. */
#include "cases.h"

static const char *source =
    "kernel void take_turns(global int *next, global int *turns) {\n"
    "    int item = get_global_id(0);\n"
    "    turns[item] = atomic_inc(next);\n"
    "}\n"
    "kernel void add_up(global const int *values, global int *sums) {\n"
    "    sums[get_global_id(0)] += 1000 + values[get_global_id(0)];\n"
    "}\n"
    "kernel void quantise(global const float *values, global int *levels) {\n"
    "    levels[get_global_id(0)] = (values[get_global_id(0)] / 0.001f);\n"
    "}\n"
    "kernel void divide(global const float *in, global float *values, float by) {\n"
    "    size_t i = get_global_id(0);\n"
    "    values[i] = in[i] / by;\n"
    "}\n"
    "bool is_large(float value, float limit) { return value / limit > 1; }\n"
    "kernel void count_large(global const float *values, global int *count, float limit) {\n"
    "    int found = 0;\n"
    "    for (int i = 0; i < 256; i++) found += is_large(values[i], limit);\n"
    "    if (get_global_id(0) == 0) *count = found;\n"
    "}\n"
    "#define END (1L << 40)\n"
    "kernel void list_large(global const float *values, global long *list, float limit) {\n"
    "    int found = 0;\n"
    "    for (int i = 0; i < 256; i++) if (is_large(values[i], limit)) list[found++] = i;\n"
    "    while (found < 256) list[found++] = END;\n"
    "}\n"
    "kernel void visit(global const int *count, global const long *list, global int *visits) {\n"
    "    for (int at = 0; at != *count || list[at] != END; at++) visits[list[at]] += 100;\n"
    "}\n"
    "kernel void visit_each(global const long *list, global int *visits) { visits[list[get_global_id(0)]] += 100; }\n"
    "kernel void iterate(global float *values, float rate) {\n"
    "    float x = values[get_global_id(0)];\n"
    "    values[get_global_id(0)] = rate * x * (1 - x) / 1.1f;\n"
    "}\n"
    "kernel void look(global const int *any) {}\n";

static cl_program program;
static int zeros[2 * N];

static void begin(void) {
    open_device();
    program = build_program(source, "");
}

static cl_kernel kernel_on(const char *name, cl_mem first, cl_mem second) {
    cl_kernel kernel = make_kernel(program, name);
    SET_ARG(kernel, 0, first);
    if (second) SET_ARG(kernel, 1, second);
    return kernel;
}

/* Each sum depends on the order of work-items. The kernel that adds has no atomic function itself. */
static void sums_of_turns(void) {
    begin();
    cl_mem next = make_buffer(4, zeros), turns = make_buffer(BYTES, zeros), sums = make_buffer(BYTES, zeros);
    cl_kernel take_turns = kernel_on("take_turns", next, turns), add_up = kernel_on("add_up", turns, sums);
    for (int i = 0; i < 8; i++) {
        launch(take_turns, N, N);
        launch(add_up, N, N);
    }
    show_buffer("sums", sums, BYTES);
}

/* Each sum depends on rounding. The kernel that adds has no float itself. */
static void sums_of_levels(void) {
    begin();
    float in[N];
    for (int i = 0; i < N; i++) in[i] = i / 7.0f;
    cl_mem values = make_buffer(BYTES, in), levels = make_buffer(BYTES, zeros), sums = make_buffer(BYTES, zeros);
    cl_kernel quantise = kernel_on("quantise", values, levels), add_up = kernel_on("add_up", levels, sums);
    for (int i = 0; i < 8; i++) {
        launch(quantise, N, N);
        launch(add_up, N, N);
    }
    show_buffer("sums", sums, BYTES);
}

/* A launch that is no sample writes half of a new buffer, which a sample then takes whole. */
static void half_written(void) {
    begin();
    float in[N];
    for (int i = 0; i < N; i++) in[i] = i / 7.0f;
    cl_mem values = make_buffer(BYTES, in), levels = NULL;
    for (int i = 0; i < 5; i++) {
        levels = make_buffer(2 * BYTES, NULL);
        launch(kernel_on("quantise", values, levels), N, N);
    }
    launch(kernel_on("look", levels, NULL), 1, 1);
    show_buffer("levels", levels, 2 * BYTES);
}

enum extra_sample { OF_COUNT, OF_VALUES, OF_COUNTING };

/* Counts and lists the large values, of which one lies on the limit. `visit` crashes unless the count fits the list. In
 * the last round one launch is new, and so is a sample, while the others are not. */
static void count_and_list(enum extra_sample extra) {
    begin();
    const float three = 3;
    float numbers[N];
    for (int i = 0; i < N; i++) numbers[i] = i + 1;
    cl_mem in = make_buffer(BYTES, numbers), values = make_buffer(BYTES, zeros), count = make_buffer(4, zeros);
    cl_mem list = make_buffer(sizeof zeros, zeros), visits = make_buffer(BYTES, zeros);
    cl_kernel divide = kernel_on("divide", in, values), count_large = kernel_on("count_large", values, count);
    cl_kernel list_large = kernel_on("list_large", values, list), visit = kernel_on("visit", count, list);
    cl_kernel look = kernel_on("look", extra == OF_COUNT ? count : values, NULL);
    SET_ARG(divide, 2, three);
    SET_ARG(count_large, 2, three);
    SET_ARG(list_large, 2, three);
    SET_ARG(visit, 2, visits);
    for (int round = 0; round < 6; round++) {
        const bool is_last = round == 5;
        launch(divide, N, N);
        launch(count_large, is_last && extra == OF_COUNTING ? 2 : 1, 1);
        if (is_last && extra != OF_COUNTING) launch(look, 1, 1);
        launch(list_large, 1, 1);
        launch(visit, 1, 1);
    }
    show_buffer("visits", visits, BYTES);
}

static void sample_of_count(void) { count_and_list(OF_COUNT); }

static void sample_of_values(void) { count_and_list(OF_VALUES); }

static void sample_of_counting(void) { count_and_list(OF_COUNTING); }

/* The app reads the count, and launches one work-item for each entry of the list. */
static void count_on_host(void) {
    begin();
    const float three = 3;
    float numbers[N];
    for (int i = 0; i < N; i++) numbers[i] = i + 1;
    cl_mem in = make_buffer(BYTES, numbers), count = make_buffer(4, zeros), list = make_buffer(sizeof zeros, zeros);
    cl_mem visits = make_buffer(BYTES, zeros);
    cl_kernel count_large = kernel_on("count_large", in, count), list_large = kernel_on("list_large", in, list);
    SET_ARG(count_large, 2, three);
    SET_ARG(list_large, 2, three);
    for (int round = 0, found; round < 2; round++) {
        launch(count_large, 1, 1);
        launch(list_large, 1, 1);
        read_buffer(count, sizeof found, &found);
        launch(kernel_on("visit_each", list, visits), found, 1);
    }
    show_buffer("visits", visits, BYTES);
}

/* Rounding errors double with each launch of `iterate`. Other buffers have had integers made from floats. */
static void chaotic(void) {
    begin();
    const float rate = 3.9f * 1.1f;
    float in[N];
    for (int i = 0; i < N; i++) in[i] = (i + 1) / (N + 2.0f);
    launch(kernel_on("quantise", make_buffer(BYTES, in), make_buffer(BYTES, zeros)), N, N);
    cl_mem values = make_buffer(BYTES, in);
    cl_kernel iterate = kernel_on("iterate", values, NULL);
    SET_ARG(iterate, 1, rate);
    for (int i = 0; i < 40; i++) launch(iterate, N, N);
    show_buffer("values", values, BYTES);
}

MAIN(CASE(sums_of_turns), CASE(sums_of_levels), CASE(half_written), CASE(sample_of_count), CASE(sample_of_values),
     CASE(sample_of_counting), CASE(count_on_host), CASE(chaotic))
