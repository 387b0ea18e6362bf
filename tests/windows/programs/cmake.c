/* Stands in for CMake, which Wine lacks along with a compiler. It prints its arguments to the file `request`, and waits
 * for the test to build for it and to make the file `built`. */
#include <stdio.h>
#include <windows.h>

int wmain(int argc, wchar_t **argv) {
    FILE *request = fopen("request.new", "wb");
    for (int i = 1; request && i < argc; i++) {
        char word[4096];
        WideCharToMultiByte(CP_UTF8, 0, argv[i], -1, word, sizeof word, NULL, NULL);
        fprintf(request, "%s\n", word);
    }
    if (!request || fclose(request) || rename("request.new", "request")) return 1;
    while (GetFileAttributesA("built") == INVALID_FILE_ATTRIBUTES) Sleep(50);
    return 0;
}
