/* Starts its arguments in a console of their own, as Explorer does. Once that asks for a key, it prints the
 * console's text, says whether the program is still there, and presses one. */
#include <stdio.h>
#include <string.h>
#include <windows.h>

int main(int argc, char **argv) {
    static char line[4096], screen[1 << 16];
    for (int i = 1; i < argc; i++) snprintf(line + strlen(line), sizeof line - strlen(line), "\"%s\" ", argv[i]);
    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION started;
    /* The console has no window, so that this works without a display. */
    if (!CreateProcessA(NULL, line, NULL, NULL, FALSE, CREATE_NO_WINDOW, NULL, NULL, &startup, &started)) return 2;
    /* While this is on the console too, the program would not count as its owner. So it first has to come to rest. */
    for (ULONGLONG used = 0, before = 1; used != before || !used;) {
        FILETIME times[4];
        if (WaitForSingleObject(started.hProcess, 1500) != WAIT_TIMEOUT) return puts("it did not wait"), 0;
        GetThreadTimes(started.hThread, &times[0], &times[1], &times[2], &times[3]);
        before = used;
        used = 1ULL + times[2].dwLowDateTime + times[3].dwLowDateTime;
    }
    FreeConsole();
    if (!AttachConsole(started.dwProcessId)) return 3;
    HANDLE output = CreateFileA("CONOUT$", GENERIC_READ | GENERIC_WRITE, 3, NULL, OPEN_EXISTING, 0, NULL);
    HANDLE input = CreateFileA("CONIN$", GENERIC_READ | GENERIC_WRITE, 3, NULL, OPEN_EXISTING, 0, NULL);
    DWORD count = 0;
    while (!strstr(screen, "Press a key")) {
        if (WaitForSingleObject(started.hProcess, 100) != WAIT_TIMEOUT) return puts("it did not wait"), 0;
        ReadConsoleOutputCharacterA(output, screen, sizeof screen - 1, (COORD){0, 0}, &count);
    }
    for (const char *at = screen; *at; at++)
        if (*at != ' ' || at[1] != ' ') putchar(*at);
    if (WaitForSingleObject(started.hProcess, 300) == WAIT_TIMEOUT) puts("\nit waits");
    const INPUT_RECORD key = {KEY_EVENT, {.KeyEvent = {TRUE, 1, VK_SPACE, 0, {L' '}, 0}}};
    do WriteConsoleInputW(input, &key, 1, &count);
    while (WaitForSingleObject(started.hProcess, 200) == WAIT_TIMEOUT);
    return 0;
}
