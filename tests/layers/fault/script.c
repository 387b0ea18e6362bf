/* Reads CLFAULT, which says what goes wrong and when. */
#include "fault.h"

#include <stdarg.h>
#include <unistd.h>

static const char KINDS[] =
    " miscompile build-crash build-exit build-hang build-fail corrupt damage launch-crash"
    " launch-exit launch-hang launch-fail late-error bad-copy bad-rectangle bad-fill bad-write bad-read"
    " bad-creation bad-migration bad-svm-copy bad-svm-unmap short-fill ignore-option dirty limit gpu log"
    " capacity watchdog lock-output slow no-timestamps ";
static const char KEYS[] =
    " platform from to with unless source and kernel nth since chance arg index count size scale add"
    " nan plus xor vary bytes status ms byte heap work-group align order type allocation lazy times device ";

static struct fault faults[MOST_FAULTS];
static size_t fault_count;

/* A misspelt fault would plant nothing, and its test might pass. */
static void require(bool condition, const char *word) {
    if (condition) return;
    fprintf(stderr, "CLFAULT: cannot use `%s`\n", word);
    _exit(99);
}

static bool listed(const char *list, const char *word) {
    char spaced[64];
    snprintf(spaced, sizeof spaced, " %s ", word);
    return strstr(list, spaced);
}

/* Ends the word at `*cursor` in place, without its quotes, and returns the character that followed it. */
static char cut_word(char **cursor) {
    char *from = *cursor, *to = from;
    for (bool quoted = false; *from && (quoted || !strchr(" ;", *from)); from++) {
        if (*from == '\'') quoted = !quoted;
        else *to++ = *from;
    }
    const char following = *from;
    *to = 0;
    *cursor = following ? from + 1 : from;
    return following;
}

static void parse(char *cursor) {
    struct fault *fault = NULL;
    size_t settings = 0;
    while (*cursor) {
        char *word = cursor;
        const char following = cut_word(&cursor);
        if (*word && !fault) {
            require(listed(KINDS, word) && fault_count < MOST_FAULTS, word);
            fault = &faults[fault_count++];
            fault->kind = word;
            settings = 0;
        } else if (*word) {
            char *equals = strchr(word, '=');
            if (equals) *equals = 0;
            require(listed(KEYS, word) && settings < MOST_SETTINGS, word);
            fault->keys[settings] = word;
            fault->values[settings++] = equals ? equals + 1 : "";
        }
        if (following == ';') fault = NULL;
    }
}

void install_hooks(cl_icd_dispatch *table) {
    static char *script;
    if (!script && getenv("CLFAULT") && (script = strdup(getenv("CLFAULT")))) parse(script);
    hook_builds(table);
    hook_capacity(table);
    hook_late_errors(table);
    hook_launches(table);
    hook_limits(table);
    hook_memory(table);
    hook_times(table);
    hook_transfers(table);
    hook_user_events(table);
}

enum { MOST_DEVICES = 16 };
static char platform_name[256];
static long long device_index;

void use_device(cl_device_id device) {
    cl_platform_id platform;
    if (next.clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL) != CL_SUCCESS) return;
    next.clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof platform_name - 1, platform_name, NULL);
    cl_device_id devices[MOST_DEVICES] = {0};
    next.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MOST_DEVICES, devices, NULL);
    for (int i = 0; i < MOST_DEVICES; i++)
        if (devices[i] == device) device_index = i;
}

static bool on_its_device(const struct fault *fault) {
    const bool on_platform = !text(fault, "platform") || strstr(platform_name, text(fault, "platform"));
    return on_platform && number(fault, "device", device_index) == device_index;
}

struct fault *next_fault(const char *kind, struct fault *previous) {
    for (struct fault *fault = previous ? previous + 1 : faults; fault < faults + fault_count; fault++)
        if (!strncmp(fault->kind, kind, strlen(kind)) && on_its_device(fault)) return fault;
    return NULL;
}

const char *text(const struct fault *fault, const char *key) {
    for (size_t i = 0; i < MOST_SETTINGS && fault->keys[i]; i++)
        if (!strcmp(fault->keys[i], key)) return fault->values[i];
    return NULL;
}

long long number(const struct fault *fault, const char *key, long long absent) {
    const char *value = text(fault, key);
    return value ? (long long)strtoull(value, NULL, 0) : absent;
}

uint64_t random_bits(void) {
    uint64_t bits = 0;
    require(fill_randomly(&bits, sizeof bits), "random bits");
    return bits;
}

bool strikes(struct fault *fault) {
    const long occasion = ++fault->occasions;
    if (occasion != number(fault, "nth", occasion) || occasion < number(fault, "since", 1)) return false;
    return !text(fault, "chance") || (long long)(random_bits() % 100) < number(fault, "chance", 0);
}

cl_int misbehave(const struct fault *fault, cl_int usual_status) {
    if (strstr(fault->kind, "-crash")) crash();
    if (strstr(fault->kind, "-exit")) exit((int)number(fault, "status", 2));
    if (strstr(fault->kind, "-hang")) {
        fprintf(stderr, "clfault: hanging\n");
        for (long long ms = number(fault, "ms", 3600 * 1000); ms > 0; ms -= 10) usleep(10 * 1000);
        return CL_SUCCESS;
    }
    return (cl_int)number(fault, "status", usual_status);
}

void note(const char *format, ...) {
    if (!next_fault("log", NULL)) return;
    char line[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    fprintf(stderr, "clfault: %s\n", line);
}
