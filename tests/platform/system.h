/* What the tests' programs and layers do in one way on Linux, and in another on Windows. */
#ifndef SYSTEM_H
#define SYSTEM_H

#include <stdbool.h>
#include <stdio.h>

#ifdef _WIN32
#include <windows.h>

#include <ntsecapi.h>

#define EXPORT __declspec(dllexport)

/* Ends the process as a bad pointer does. */
static inline void crash(void) {
    int *volatile nowhere = NULL;
    /* cppcheck-suppress nullPointer */
    *(volatile int *)nowhere = 1;
}

/* Ends the process at once, with no handler run. The exit code is what a shell shows for SIGKILL. */
static inline void kill_process(void) { TerminateProcess(GetCurrentProcess(), 137); }

static inline bool fill_randomly(void *bytes, size_t size) { return RtlGenRandom(bytes, (ULONG)size); }

static inline void lock_stream(FILE *stream) { _lock_file(stream); }

#else
#include <signal.h>
#include <sys/random.h>
#include <sys/resource.h>

#define EXPORT __attribute__((visibility("default")))

static inline void crash(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    /* LLVM's handler, which drivers install, returns from the first signal. */
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
}

static inline void kill_process(void) { raise(SIGKILL); }

static inline bool fill_randomly(void *bytes, size_t size) { return getrandom(bytes, size, 0) == (ssize_t)size; }

static inline void lock_stream(FILE *stream) { flockfile(stream); }

#endif
#endif
