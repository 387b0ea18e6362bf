/* What system.h declares, for every system but Windows. */
#ifndef _WIN32
#define _POSIX_C_SOURCE 200809L
#endif

#include "system.h"

#ifndef _WIN32
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void on_signal(int number) {
    report_and_exit(number == SIGSEGV ? "crashed (SIGSEGV)" : number == SIGABRT ? "crashed (SIGABRT)" : "crashed");
}

/* Drivers that handle faults of their own come later, and pass on the others. */
void catch_crashes(void) {
    const int faults[] = {SIGSEGV, SIGABRT, SIGILL};
    for (int i = 0; i < 3; i++) signal(faults[i], on_signal);
}

void catch_exits(void) { atexit(report_early_exit); }

static void on_alarm(int number) {
    (void)number;
    report_hang();
}

void restart_timeout(unsigned seconds) {
    signal(SIGALRM, on_alarm);
    alarm(seconds);
}

void print_unbuffered(const char *text) {
    const ssize_t written = write(STDOUT_FILENO, text, strlen(text));
    (void)written;
}

void exit_now(int code) { _Exit(code); }

const char *own_path(const char *first_argument) { return first_argument; }

FILE *open_to_read(const char *path) { return fopen(path, "rb"); }

long long seek(FILE *file, long long offset, int origin) { return fseeko(file, offset, origin) ? -1 : ftello(file); }
#endif
