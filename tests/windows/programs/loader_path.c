/* loader_path [wait]: prints where its OpenCL.dll came from, once it has found a device. Then it may wait for Ctrl-C. */
#include "../../programs/program.h"

#include <windows.h>

static BOOL WINAPI interrupted(DWORD event) {
    (void)event;
    ExitProcess(1000);
}

int main(int argc, char **argv) {
    char path[MAX_PATH];
    find_device();
    SetConsoleCtrlHandler(interrupted, TRUE);
    GetModuleFileNameA(GetModuleHandleA("OpenCL.dll"), path, sizeof path);
    printf("loaded %s\n", path);
    fflush(stdout);
    if (argc > 1 && !strcmp(argv[1], "wait")) Sleep(INFINITE);
    return 0;
}
