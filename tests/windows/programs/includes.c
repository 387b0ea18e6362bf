/* includes OPTIONS NAME: runs `bump` with the STEP that the file NAME defines. The driver gets both as UTF-8. */
#include "bump.h"

int wmain(int argc, wchar_t **argv) {
    char options[2000], name[1000], source[1200];
    if (argc != 3) return 2;
    WideCharToMultiByte(CP_UTF8, 0, argv[1], -1, options, sizeof options, NULL, NULL);
    WideCharToMultiByte(CP_UTF8, 0, argv[2], -1, name, sizeof name, NULL, NULL);
    snprintf(source, sizeof source, "#include \"%s\"\r\n" BUMP, name);
    bump_with(source, options);
    return 0;
}
