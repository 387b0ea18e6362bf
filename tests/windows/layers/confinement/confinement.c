/* Says at the first launch how its process is confined, and tries to create the file that FORBIDDEN_FILE names. */
#include "../../../layers/layer.h"

#include <windows.h>

static void report(void) {
    DWORD_PTR answer[256];
    DWORD size = sizeof answer;
    BOOL is_administrator = TRUE, is_in_job = FALSE;
    CreateWellKnownSid(WinBuiltinAdministratorsSid, NULL, answer, &size);
    CheckTokenMembership(NULL, answer, &is_administrator);
    IsProcessInJob(GetCurrentProcess(), NULL, &is_in_job);
    HANDLE token = NULL;
    OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token);
    GetTokenInformation(token, TokenPrivileges, answer, sizeof answer, &size);
    /* Every token keeps the one that lets it pass through folders. */
    const bool has_privileges = ((TOKEN_PRIVILEGES *)answer)->PrivilegeCount > 1;
    FILE *file = fopen(getenv("FORBIDDEN_FILE"), "w");
    if (file) fclose(file);
    fprintf(stderr, "administrator=%d privileges=%d job=%d dialogs=%d wrote=%d wine=%d pid=%lu.\n", is_administrator,
            has_privileges, is_in_job, !(GetErrorMode() & SEM_NOGPFAULTERRORBOX), file != NULL,
            GetProcAddress(GetModuleHandleA("ntdll"), "wine_get_version") != NULL, GetCurrentProcessId());
    fflush(stderr);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint count, const cl_event *waits, cl_event *event) {
    static bool has_reported;
    if (!has_reported) report();
    has_reported = true;
    return next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count, waits, event);
}

void install_hooks(cl_icd_dispatch *table) { table->clEnqueueNDRangeKernel = launch; }
