/* processes CASE: does what Windows programs do with their processes and threads. */
#include "bump.h"

#include <setjmp.h>
#include <winternl.h>

static char self[MAX_PATH];

/* Starts this program with another case. */
static PROCESS_INFORMATION start(const char *what, DWORD flags, void *variables) {
    char line[2 * MAX_PATH];
    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child;
    snprintf(line, sizeof line, "\"%s\" %s", self, what);
    if (!CreateProcessA(NULL, line, NULL, NULL, TRUE, flags, variables, NULL, &startup, &child)) exit(3);
    return child;
}

static DWORD finish(PROCESS_INFORMATION child) {
    DWORD code = 0;
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &code);
    return code;
}

static void children(void) {
    char line[2 * MAX_PATH], variables[8192] = "PATH=";
    finish(start("ask", 0, NULL));
    GetEnvironmentVariableA("PATH", variables + 5, sizeof variables - 7);
    finish(start("ask", 0, variables));
    PROCESS_INFORMATION suspended = start("ask", CREATE_SUSPENDED, NULL);
    printf("it was suspended %lu times\n", ResumeThread(suspended.hThread));
    finish(suspended);
    snprintf(line, sizeof line, "\"%s\" ask", self);
    printf("the shell gave %d\n", system(line));
    printf("the last ended with %lx\n", finish(start("crash", 0, NULL)));
}

static UNICODE_STRING counted(wchar_t *text) {
    USHORT size = (USHORT)(wcslen(text) * sizeof *text);
    return (UNICODE_STRING){size, size, text};
}

/* Starts the case `slow` with ntdll alone, so that no hook sees it. */
static void start_natively(void) {
    typedef NTSTATUS(NTAPI * NtFunction)();
    HMODULE ntdll = GetModuleHandleA("ntdll.dll");
    NtFunction make_parameters = (NtFunction)(void (*)(void))GetProcAddress(ntdll, "RtlCreateProcessParameters");
    NtFunction create = (NtFunction)(void (*)(void))GetProcAddress(ntdll, "RtlCreateUserProcess");
    struct {
        ULONG size;
        HANDLE process, thread;
        char rest[128];
    } child = {0};
    wchar_t path[MAX_PATH + 4] = L"\\??\\";
    void *parameters = NULL;
    GetModuleFileNameW(NULL, path + 4, MAX_PATH);
    UNICODE_STRING kernel_path = counted(path), image = counted(path + 4), line = counted(L"processes slow");
    if (make_parameters(&parameters, &image, NULL, NULL, &line, NULL, NULL, NULL, NULL, NULL)) exit(3);
    if (create(&kernel_path, OBJ_CASE_INSENSITIVE, parameters, NULL, NULL, NULL, FALSE, NULL, NULL, &child)) exit(4);
    ResumeThread(child.thread);
    WaitForSingleObject(child.process, INFINITE);
}

static DWORD WINAPI ask(void *unused) {
    (void)unused;
    return clGetPlatformIDs(0, NULL, NULL) == CL_SUCCESS;
}

static void threads(int count) {
    for (int i = 0; i < count; i++) {
        HANDLE thread = CreateThread(NULL, 0, ask, NULL, 0, NULL);
        WaitForSingleObject(thread, INFINITE);
        CloseHandle(thread);
    }
}

/* Waits for an event that nothing sets. */
static void hang(void) {
    open_device();
    cl_event event = MAKE(clCreateUserEvent, context);
    SetEvent(OpenEventA(EVENT_MODIFY_STATE, FALSE, "processes-hangs"));
    clWaitForEvents(1, &event);
}

/* Ends a child that hangs, as Task Manager does. */
static void end_child(void) {
    HANDLE hangs = CreateEventA(NULL, FALSE, FALSE, "processes-hangs");
    PROCESS_INFORMATION child = start("hang", 0, NULL);
    WaitForSingleObject(hangs, INFINITE);
    Sleep(2500);
    TerminateProcess(child.hProcess, 1);
    finish(child);
}

static DWORD WINAPI hang_aside(void *unused) {
    (void)unused;
    hang();
    return 0;
}

/* Ends itself while another thread only waits. */
static void end_self(void) {
    HANDLE hangs = CreateEventA(NULL, FALSE, FALSE, "processes-hangs");
    CreateThread(NULL, 0, hang_aside, NULL, 0, NULL);
    WaitForSingleObject(hangs, INFINITE);
    Sleep(2500);
    TerminateProcess(GetCurrentProcess(), 0);
}

static jmp_buf before_call;

static LONG WINAPI jump_back(EXCEPTION_POINTERS *exception) {
    (void)exception;
    longjmp(before_call, 1);
}

/* Leaves a call that has crashed. */
static void jump(void) {
    void *handler = AddVectoredExceptionHandler(0, jump_back);
    if (!setjmp(before_call)) clRetainKernel((cl_kernel)8);
    RemoveVectoredExceptionHandler(handler);
    bump();
}

static void undo_switch(void) {
    SetEnvironmentVariableA("pyopencl_no_cache", "0");
    SetEnvironmentVariableA("OTHER", "own");
    finish(start("switch", 0, NULL));
    finish(start("switch", 0, "OTHER=narrow\0"));
    finish(start("switch", CREATE_UNICODE_ENVIRONMENT, L"OTHER=wide\0PyOpenCL_no_cache=0\0"));
}

/* Pointers that a driver refuses without following them. */
static void bad_pointers(void) {
    void *reserved = VirtualAlloc(NULL, 4096, MEM_RESERVE, PAGE_NOACCESS);
    open_device();
    printf("%d %d\n", clSetKernelArg(NULL, 0, 4, reserved), clEnqueueMarkerWithWaitList(NULL, 1, (void *)0x10000000000, NULL));
}

/* What a program can see of how it was started. */
static void describe(void) {
    const char *image = (const char *)GetModuleHandleA(NULL);
    const IMAGE_NT_HEADERS *headers = (const void *)(image + ((const IMAGE_DOS_HEADER *)image)->e_lfanew);
    printf("imports at %lx\n", headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress);
    printf("error mode %x\n", GetErrorMode());
    printf("line %s\n", strstr(GetCommandLineA(), "describe"));
    for (int letter; (letter = getchar()) != EOF;) putchar(letter);
}

int main(int argc, char **argv) {
    const char *what = argc > 1 ? argv[1] : "";
    GetModuleFileNameA(NULL, self, sizeof self);
    if (!strcmp(what, "ask") || !strcmp(what, "crash") || !strcmp(what, "exit")) ask(NULL);
    if (!strcmp(what, "crash")) RaiseException(EXCEPTION_INT_DIVIDE_BY_ZERO, EXCEPTION_NONCONTINUABLE, 0, NULL);
    if (!strcmp(what, "exit")) ExitProcess(0x12345678);
    if (!strcmp(what, "children")) children();
    if (!strcmp(what, "detach")) start("late", 0, NULL);
    if (!strcmp(what, "late")) Sleep(300), bump();
    if (!strcmp(what, "native")) start_natively();
    if (!strcmp(what, "slow")) Sleep(1000), bump();
    if (!strcmp(what, "hang")) hang();
    if (!strcmp(what, "end-child")) end_child();
    if (!strcmp(what, "switch")) printf("switch %s, other %s\n", getenv("PYOPENCL_NO_CACHE"), getenv("OTHER"));
    if (!strcmp(what, "undo-switch")) undo_switch();
    if (!strcmp(what, "end-self")) end_self();
    if (!strcmp(what, "jump")) jump();
    if (!strcmp(what, "threads")) threads(atoi(argv[2]));
    if (!strcmp(what, "bad-pointers")) bad_pointers();
    if (!strcmp(what, "describe")) describe();
    return 0;
}
