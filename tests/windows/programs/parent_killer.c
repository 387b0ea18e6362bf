/* Runs its arguments. Once they print `pid=N.` on standard error, it ends them alone, and waits for process N to
 * end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

int main(int argc, char **argv) {
    static char line[4096], said[1 << 16];
    for (int i = 1; i < argc; i++) snprintf(line + strlen(line), sizeof line - strlen(line), "\"%s\" ", argv[i]);
    STARTUPINFOA startup = {.cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES};
    HANDLE errors;
    CreatePipe(&errors, &startup.hStdError, NULL, 0);
    SetHandleInformation(startup.hStdError, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    PROCESS_INFORMATION parent;
    if (!CreateProcessA(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &parent)) return 2;
    CloseHandle(startup.hStdError);
    const char *id = NULL;
    for (DWORD used = 0, count; !id || !strchr(id, '.'); used += count, id = strstr(said, "pid="))
        if (!ReadFile(errors, said + used, sizeof said - 1 - used, &count, NULL)) return 3;
    HANDLE child = OpenProcess(SYNCHRONIZE | PROCESS_TERMINATE, FALSE, strtoul(id + 4, NULL, 10));
    TerminateProcess(parent.hProcess, 1);
    const DWORD outcome = WaitForSingleObject(child, 60 * 1000);
    TerminateProcess(child, 1);
    return outcome == WAIT_OBJECT_0 ? 0 : 4;
}
