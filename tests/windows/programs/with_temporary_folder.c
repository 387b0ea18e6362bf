/* Runs its arguments with TMP set to a new folder in the working folder. Wine lets no TMP in from outside. */
#include <stdio.h>
#include <string.h>
#include <windows.h>

static BOOL WINAPI keep_running(DWORD event) { return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT; }

int main(int argc, char **argv) {
    static char line[4096];
    for (int i = 1; i < argc; i++) snprintf(line + strlen(line), sizeof line - strlen(line), "\"%s\" ", argv[i]);
    wchar_t folder[MAX_PATH];
    GetFullPathNameW(L"temporary \u4e34\u65f6", MAX_PATH, folder, NULL);
    CreateDirectoryW(folder, NULL);
    SetEnvironmentVariableW(L"TMP", folder);
    SetConsoleCtrlHandler(keep_running, TRUE);
    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION started;
    if (!CreateProcessA(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &started)) return 127;
    DWORD code;
    WaitForSingleObject(started.hProcess, INFINITE);
    GetExitCodeProcess(started.hProcess, &code);
    return (int)code;
}
