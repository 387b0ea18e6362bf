/* Runs the rest of its command line, and writes the exit code to the file that EXIT_CODE_FILE names.
 *
 * Linux sees only the lowest 8 bits of the exit code of a process under Wine. The command's output comes through pipes,
 * because Python does not start under Wine when its output is a file. */
#include <stdio.h>
#include <windows.h>

/* Ctrl-C is for the command. A handler is not inherited, as ignoring it would be. */
static BOOL WINAPI keep_running(DWORD event) { return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT; }

static wchar_t *after_first_word(wchar_t *line) {
    for (BOOL quoted = FALSE; *line && (quoted || *line != L' '); line++) quoted ^= *line == L'"';
    return line + wcsspn(line, L" ");
}

static char chunk[1 << 20];

/* Returns the end to read from. Only the other end is inherited. */
static HANDLE make_pipe(HANDLE *writer) {
    HANDLE reader = NULL;
    CreatePipe(&reader, writer, NULL, sizeof chunk);
    SetHandleInformation(*writer, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    return reader;
}

/* Passes on what is in the pipe now. It never waits, since a process that outlives the command may hold the pipe. */
static void pass_on(HANDLE pipe, DWORD stream) {
    DWORD waiting = 0, count, written;
    PeekNamedPipe(pipe, NULL, 0, NULL, &waiting, NULL);
    for (; waiting > 0 && ReadFile(pipe, chunk, min(waiting, sizeof chunk), &count, NULL); waiting -= count)
        WriteFile(GetStdHandle(stream), chunk, count, &written, NULL);
}

int wmain(void) {
    STARTUPINFOW startup = {.cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES};
    startup.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
    const HANDLE output = make_pipe(&startup.hStdOutput), errors = make_pipe(&startup.hStdError);
    PROCESS_INFORMATION process;
    wchar_t *command = after_first_word(GetCommandLineW());
    SetConsoleCtrlHandler(keep_running, TRUE);
    for (int tries = 1; !CreateProcessW(NULL, command, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &process); tries++) {
        // Wine rarely gives this, when it loses a new process before the program has begun.
        if (GetLastError() == ERROR_INTERNAL_ERROR && tries < 3) continue;
        fprintf(stderr, "cannot start %ls: error %lu\n", command, GetLastError());
        return 127;
    }
    for (BOOL running = TRUE; running;) {
        running = WaitForSingleObject(process.hProcess, 5) == WAIT_TIMEOUT;
        pass_on(output, STD_OUTPUT_HANDLE);
        pass_on(errors, STD_ERROR_HANDLE);
    }
    DWORD code;
    GetExitCodeProcess(process.hProcess, &code);
    const wchar_t *name = _wgetenv(L"EXIT_CODE_FILE");
    FILE *file = name ? _wfopen(name, L"w") : NULL;
    if (file) {
        fprintf(file, "%ld", (long)code);
        fclose(file);
    }
    return (int)code;
}
