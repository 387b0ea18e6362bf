/* What system.h declares, for Windows with MSVC, Clang or MinGW. */
#include "system.h"

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>

enum { LONGEST_PATH = 32768, POLL_MS = 100 };

static LONG WINAPI on_exception(EXCEPTION_POINTERS *exception) {
    static char what[] = "crashed (exception 0x00000000)";
    const DWORD code = exception->ExceptionRecord->ExceptionCode;
    /* The stack may have overflowed, so this does without `snprintf`. */
    for (size_t digit = 0; digit < 8; digit++)
        what[sizeof what - 3 - digit] = "0123456789ABCDEF"[code >> 4 * digit & 15];
    report_and_exit(what);
    return EXCEPTION_EXECUTE_HANDLER;
}

static void on_abort(int number) {
    (void)number;
    report_and_exit("crashed (abort)");
}

void catch_crashes(void) {
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
    SetUnhandledExceptionFilter(on_exception);
    signal(SIGABRT, on_abort);
}

static bool are_exits_caught;

void catch_exits(void) {
    are_exits_caught = true;
    atexit(report_early_exit);
}

/* A driver with another C runtime passes `atexit` by. Windows calls this whichever one ends the process. */
static void NTAPI on_detach(void *module, DWORD reason, void *reserved) {
    (void)module, (void)reserved;
    if (reason == DLL_PROCESS_DETACH && are_exits_caught) report_early_exit();
}

#ifdef _MSC_VER
#pragma comment(linker, "/INCLUDE:_tls_used")
#pragma comment(linker, "/INCLUDE:detach_callback")
#pragma section(".CRT$XLB", read)
__declspec(allocate(".CRT$XLB"))
#else
__attribute__((section(".CRT$XLB"), used))
#endif
const PIMAGE_TLS_CALLBACK detach_callback = on_detach;

/* In the milliseconds of `GetTickCount64`. */
static volatile LONG64 deadline;

static DWORD WINAPI watch(void *unused) {
    (void)unused;
    while ((LONG64)GetTickCount64() < InterlockedCompareExchange64(&deadline, 0, 0)) Sleep(POLL_MS);
    report_hang();
    return 0;
}

void restart_timeout(unsigned seconds) {
    static HANDLE watcher;
    /* A driver's compiler may have put its own in place. */
    SetUnhandledExceptionFilter(on_exception);
    InterlockedExchange64(&deadline, seconds ? (LONG64)GetTickCount64() + 1000LL * seconds : MAXLONGLONG);
    if (!watcher) watcher = CreateThread(NULL, 0, watch, NULL, 0, NULL);
}

void print_unbuffered(const char *text) {
    DWORD written;
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), text, (DWORD)strlen(text), &written, NULL);
}

void exit_now(int code) { TerminateProcess(GetCurrentProcess(), (UINT)code); }

const char *own_path(const char *first_argument) {
    static wchar_t wide[LONGEST_PATH];
    static char path[3 * LONGEST_PATH];
    GetModuleFileNameW(NULL, wide, LONGEST_PATH);
    if (!WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, sizeof path, NULL, NULL)) return first_argument;
    for (char *slash = path; (slash = strchr(slash, '\\')) != NULL;) *slash = '/';
    return path;
}

/* The path is in UTF-8. The prefix lets one on a drive be longer than 260 characters. */
FILE *open_to_read(const char *path) {
    static wchar_t wide[LONGEST_PATH], prefixed[4 + LONGEST_PATH] = L"\\\\?\\";
    wchar_t *full = prefixed + 4;
    if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, LONGEST_PATH)) return NULL;
    if (!GetFullPathNameW(wide, LONGEST_PATH, full, NULL)) return NULL;
    return _wfopen(full[1] == L':' ? prefixed : full, L"rb");
}

long long seek(FILE *file, long long offset, int origin) {
    return _fseeki64(file, offset, origin) ? -1 : _ftelli64(file);
}
#endif
