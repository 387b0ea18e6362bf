/* A bad compiler. */
#include "fault.h"

static const char FAILURE_LOG[] = "error: internal compiler error, planted by the fault layer\n";

static void append(char **string, const char *more, size_t length) {
    char *longer;
    if (asprintf(&longer, "%s%.*s", *string, (int)length, more) < 0) abort();
    free(*string);
    *string = longer;
}

static char *replaced(const char *source, const char *from, const char *to) {
    char *result = strdup("");
    for (const char *hit; *from && (hit = strstr(source, from)); source = hit + strlen(from)) {
        append(&result, source, (size_t)(hit - source));
        append(&result, to, strlen(to));
    }
    append(&result, source, strlen(source));
    return result;
}

static bool depends_on_options(const struct fault *fault) { return text(fault, "with") || text(fault, "unless"); }

static bool options_fit(const struct fault *fault, const char *options) {
    const char *with = text(fault, "with"), *unless = text(fault, "unless");
    return (!with || strstr(options, with)) && !(unless && strstr(options, unless));
}

/* Options come only with the build, so a program that depends on them holds both texts, and a macro chooses. */
static char *miscompiled(const char *source) {
    char *current = strdup(source);
    EACH_FAULT(fault, "miscompile") {
        if (!strstr(current, text(fault, "from"))) continue;
        char *bad = replaced(current, text(fault, "from"), text(fault, "to"));
        if (depends_on_options(fault)) {
            char *both;
            if (asprintf(&both, "#ifdef CLFAULT\n#line 1\n%s\n#else\n#line 1\n%s\n#endif\n", bad, current) < 0) abort();
            free(bad);
            bad = both;
        }
        free(current);
        current = bad;
    }
    return current;
}

static cl_program create_program(cl_context context, cl_uint count, const char **strings, const size_t *lengths,
                                 cl_int *status) {
    /* The driver checks the arguments before the layer reads them. */
    cl_program program = next.clCreateProgramWithSource(context, count, strings, lengths, status);
    if (!program) return NULL;
    char *source = strdup("");
    for (cl_uint i = 0; i < count; i++)
        append(&source, strings[i], lengths && lengths[i] ? lengths[i] : strlen(strings[i]));

    char *bad = miscompiled(source);
    if (strcmp(bad, source)) {
        next.clReleaseProgram(program);
        program = next.clCreateProgramWithSource(context, 1, (const char **)&bad, NULL, status);
    }
    free(bad);
    remember(SOURCE, program, 0, source);
    remember(FAILED_BUILD, program, 0, NULL);
    return program;
}

/* The address of a released program is used again. */
static cl_int release_program(cl_program program) {
    cl_uint references = 0;
    if (recall(SOURCE, program, 0))
        next.clGetProgramInfo(program, CL_PROGRAM_REFERENCE_COUNT, sizeof references, &references, NULL);
    if (references == 1) {
        free(recall(SOURCE, program, 0));
        remember(SOURCE, program, 0, NULL);
        remember(FAILED_BUILD, program, 0, NULL);
    }
    return next.clReleaseProgram(program);
}

static bool holds(const char *source, const char *part) { return !part || strstr(source, part); }

/* Plants the faults of a build. `*changed` becomes the options to use in place of the app's, if any. */
static cl_int before_build(cl_program program, const char *options, cl_int usual_status, char **changed) {
    const char *source = recall(SOURCE, program, 0);
    if (!options) options = "";
    note("build %s", options);
    remember(FAILED_BUILD, program, 0, NULL);
    if (!source) return CL_SUCCESS;
    EACH_FAULT(fault, "build-") {
        const bool chosen = holds(source, text(fault, "source")) && holds(source, text(fault, "and"));
        if (!chosen || !options_fit(fault, options) || !strikes(fault)) continue;
        const cl_int status = misbehave(fault, usual_status);
        if (status == CL_SUCCESS) continue;
        remember(FAILED_BUILD, program, 0, program);
        return status;
    }
    EACH_FAULT(fault, "ignore-option")
        if (!*changed) *changed = replaced(options, text(fault, "with"), "");
    EACH_FAULT(fault, "miscompile")
        if (depends_on_options(fault) && options_fit(fault, options) && !*changed)
            if (asprintf(changed, "%s -DCLFAULT", options) < 0) abort();
    return CL_SUCCESS;
}

typedef void(CL_CALLBACK *build_callback)(cl_program, void *);

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                    build_callback callback, void *data) {
    char *changed = NULL;
    cl_int status = before_build(program, options, CL_BUILD_PROGRAM_FAILURE, &changed);
    if (status == CL_SUCCESS)
        status = next.clBuildProgram(program, count, devices, changed ? changed : options, callback, data);
    else if (callback) callback(program, data);
    free(changed);
    return status;
}

static cl_int compile(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      cl_uint header_count, const cl_program *headers, const char **names, build_callback callback,
                      void *data) {
    char *changed = NULL;
    cl_int status = before_build(program, options, CL_COMPILE_PROGRAM_FAILURE, &changed);
    if (status == CL_SUCCESS)
        status = next.clCompileProgram(program, count, devices, changed ? changed : options, header_count, headers,
                                       names, callback, data);
    else if (callback) callback(program, data);
    free(changed);
    return status;
}

static cl_int program_info(cl_program program, cl_program_info name, size_t size, void *value, size_t *size_ret) {
    const char *source = name == CL_PROGRAM_SOURCE ? recall(SOURCE, program, 0) : NULL;
    if (source) return answer(source, strlen(source) + 1, size, value, size_ret);
    return next.clGetProgramInfo(program, name, size, value, size_ret);
}

static cl_int build_info(cl_program program, cl_device_id device, cl_program_build_info name, size_t size, void *value,
                         size_t *size_ret) {
    const cl_build_status failed = CL_BUILD_ERROR;
    if (recall(FAILED_BUILD, program, 0)) {
        if (name == CL_PROGRAM_BUILD_LOG) return answer(FAILURE_LOG, sizeof FAILURE_LOG, size, value, size_ret);
        if (name == CL_PROGRAM_BUILD_STATUS) return answer(&failed, sizeof failed, size, value, size_ret);
    }
    return next.clGetProgramBuildInfo(program, device, name, size, value, size_ret);
}

void hook_builds(cl_icd_dispatch *table) {
    table->clCreateProgramWithSource = create_program;
    table->clReleaseProgram = release_program;
    table->clBuildProgram = build;
    table->clCompileProgram = compile;
    table->clGetProgramInfo = program_info;
    table->clGetProgramBuildInfo = build_info;
}
