/* Follows the program from call to call, so that an error, a crash or a hang is reported with its place. */
#include "support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A launch that is repeated stops at whichever comes first. */
enum { MAX_ROUNDS = 2000, MAX_SECONDS = 10 };
/* A benchmark needs this many rounds, however long they take. */
enum { MIN_TIMED_ROUNDS = 4 };

cl_int status;
cl_event done;
void *unused;

/* The current call, formatted ahead of time because a signal handler cannot format it. */
static char current_call[200] = "before the first call";
/* The same without its round if it is a launch that is timed, and otherwise empty. */
static char timed_launch[sizeof current_call];
static const char *next_recorded_failure, *recorded_failure;
static unsigned long calls, failures, omissions, current_round;
static bool was_refused, is_ending;

/* What a failure counts as. */
static int failure = FAILED;

static const char *heading(int code) { return code == FAILED ? "FAILED" : "cannot tell"; }

void report_and_exit(const char *what) {
    const char *parts[] = {heading(failure), ": ", current_call, ": ", what, "\n"};
    for (int i = 0; i < 6; i++) print_unbuffered(parts[i]);
    exit_now(failure);
}

void report_hang(void) { report_and_exit("hung: the call took longer than the timeout in `settings`"); }

/* A driver that calls exit(0) must not make the run pass. */
void report_early_exit(void) {
    if (!is_ending) report_and_exit("the driver ended the process");
}

void begin(int argc, char **argv) {
    setvbuf(stdout, NULL, _IONBF, 0);
    find_files_beside(own_path(argv[0]));
    catch_crashes();
    const char *wanted = NULL;
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "--benchmark")) is_benchmark = true;
        else if (!wanted) wanted = argv[i];
    }
    choose_device(wanted ? wanted : "");
    catch_exits();
}

int end(void) {
    is_ending = true;
    if (failures) printf("FAILED: %lu of %lu calls failed, as they did in the recording\n", failures, calls);
    else if (omissions) printf("incomplete: nothing went wrong, but some of the app's work was left out\n");
    else printf("passed: %lu calls succeeded, and every value that was compared is as expected\n", calls);
    return failures ? FAILED : omissions ? CANNOT_TELL : PASSED;
}

void enter(cl_ulong number, const char *call) {
    /* Enough of a launch's text to show its kernel, and of any other call's to show its function. */
    const char *launch = strstr(call, "NDRangeKernel("), *kernel = launch ? strchr(launch, ',') : NULL;
    const int name = (int)strcspn(call, strncmp(call, "EXTENSION", 9) ? "(" : ")");
    snprintf(current_call, sizeof current_call, "call %llu, %.*s%.*s", (unsigned long long)number, name, call,
             kernel ? (int)strcspn(kernel + 1, ",") : 0, kernel ? kernel + 1 : "");
    const bool is_launch = (launch && !strstr(call, "or_marker(")) || strstr(call, "clEnqueueTask(");
    strcpy(timed_launch, is_benchmark && is_launch ? current_call : "");
    recorded_failure = next_recorded_failure;
    next_recorded_failure = NULL;
    status = CL_SUCCESS;
    calls += current_round <= 1;
    const size_t used = strlen(current_call);
    if (current_round > 1) snprintf(current_call + used, sizeof current_call - used, ", round %lu", current_round);
    free_scratch();
    restart_timeout(settings.timeout);
}

void before_call(cl_ulong number) {
    snprintf(current_call, sizeof current_call, "the inputs of call %llu", (unsigned long long)number);
}

void stop(int code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (code == FAILED) code = failure;
    printf("%s: %s: ", heading(code), current_call);
    vprintf(format, arguments);
    printf("\n");
    va_end(arguments);
    /* A driver in this state may hang or crash in its own exit handlers. */
    exit_now(code);
}

void require(cl_int result, const char *doing) {
    if (result != CL_SUCCESS) stop(FAILED, "%s (%d) while %s", status_name(result), result, doing);
}

/* Prints the log of a failed build. Gives the extension whose lack explains it, if there is one. */
static const char *read_build_log(cl_program program) {
    static const struct {
        const char *extension, *provided;
    } known[] = {{"cl_khr_fp64", "'double"},
                 {"cl_khr_fp16", "'half"},
                 {"cl_intel_subgroups", "'intel_sub_group_"},
                 {"subgroups", "sub_group_"},
                 {"cl_amd_media_ops", "'amd_"},
                 {"cl_arm_integer_dot_product", "'arm_dot"}};
    size_t size = 0;
    if (clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size) != CL_SUCCESS) return NULL;
    char *log = scratch(size);
    if (clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL) == CL_SUCCESS) puts(log);
    for (char *line = strtok(log, "\n"); line; line = strtok(NULL, "\n"))
        for (size_t i = 0; i < sizeof known / sizeof *known; i++)
            if (strstr(line, "error") && strstr(line, known[i].provided) && !has_extension(known[i].extension))
                return known[i].extension;
    return NULL;
}

/* The format of the image that the next call makes. Drivers refuse one that they lack with various statuses. */
static const char *next_format;
static bool is_unlisted;

void note_format(cl_context context, cl_mem_flags access, cl_mem_object_type type, cl_image_format format,
                 const char *name) {
    cl_uint count = 0;
    clGetSupportedImageFormats(context, access, type, 0, NULL, &count);
    cl_image_format *listed = scratch(count * sizeof *listed);
    is_unlisted = !count || clGetSupportedImageFormats(context, access, type, count, listed, NULL) == CL_SUCCESS;
    for (cl_uint i = 0; i < count; i++)
        if (!memcmp(&listed[i], &format, sizeof format)) is_unlisted = false;
    next_format = name;
}

void check(cl_int result, cl_program program) {
    const char *format = next_format;
    next_format = NULL;
    was_refused = result != CL_SUCCESS;
    if (!was_refused) return;
    const char *lacking = program ? read_build_log(program) : NULL;
    if (!recorded_failure && lacking) stop(CANNOT_TELL, "the device lacks %s", lacking);
    if (!recorded_failure && format && (is_unlisted || result == CL_IMAGE_FORMAT_NOT_SUPPORTED))
        stop(CANNOT_TELL, "the device lacks the image's format (%s); `clreplay bisect` may find a wider one", format);
    if (!recorded_failure) stop(FAILED, "%s (%d)", status_name(result), result);
    printf("FAILED: %s: %s (%d); the recording has %s\n", current_call, status_name(result), result, recorded_failure);
    failures++;
}

void check_made(const void *object, cl_program program) {
    check(status == CL_SUCCESS && !object ? CL_OUT_OF_RESOURCES : status, program);
}

void failed_when_recorded(const char *recorded) { next_recorded_failure = recorded; }

void left_out(const char *what) {
    printf("left out: %s\n", what);
    omissions++;
}

void mark_inconclusive(void) {
    if (failure == FAILED)
        printf("a later failure may be caused by this alignment, and not the bug; `clreplay bisect` avoids it\n");
    failure = CANNOT_TELL;
}

bool another_round(unsigned long round) {
    static time_t started;
    const char *rounds = getenv("ROUNDS");
    if (round == 0) started = time(NULL);
    const bool has_time = difftime(time(NULL), started) < MAX_SECONDS || (is_benchmark && round < MIN_TIMED_ROUNDS);
    const bool is_wanted = rounds ? round < strtoul(rounds, NULL, 10) : round < MAX_ROUNDS && has_time;
    current_round = round == 0 || is_wanted ? round + 1 : 0;
    if (!current_round) print_times(timed_launch);
    return current_round > 0;
}

void finish(cl_command_queue queue, cl_event *event) {
    if (was_refused) return;
    require(clFinish(queue), "waiting for it");
    if (!event) return;
    cl_int ending = CL_COMPLETE;
    clGetEventInfo(*event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof ending, &ending, NULL);
    require(ending < 0 ? ending : CL_SUCCESS, "it ran");
    if (*timed_launch) time_launch(*event);
    if (!current_round) print_times(timed_launch);
    if (event == &done) clReleaseEvent(done);
}

static cl_event gate;

void hold_queue(cl_command_queue queue) {
    cl_context context;
    require(clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL), "holding the queue");
    gate = clCreateUserEvent(context, &status);
    require(status, "holding the queue");
    require(clEnqueueBarrierWithWaitList(queue, 1, &gate, NULL), "holding the queue");
}

void change_and_release(void *memory, size_t start, size_t end) {
    for (size_t at = start; at < end; at++) ((unsigned char *)memory)[at] ^= 0xFF;
    require(clSetUserEventStatus(gate, CL_COMPLETE), "releasing the queue");
    clReleaseEvent(gate);
}
