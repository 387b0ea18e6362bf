/* Stands in for Windows' device tree, which Wine lacks, and for the machine's registry.
 *
 * Adapter 1 has the driver ADAPTER_DRIVER. Adapter 2 has a child of another class, 4, and a software component, 5,
 * with COMPONENT_DRIVER in a list. Adapter 3 awaits a restart. The Vendors key has VENDOR_DRIVER, and two that are
 * turned off. The keys are volatile, and only this process takes them for the machine's. */
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>
#include <windows.h>

enum { OK = 0, NO_SUCH_DEVICE = 0x0D, NEEDS_RESTART = 0x100, CLASS_PROPERTY = 9 };

#define EXPORT __declspec(dllexport) DWORD WINAPI

static wchar_t root[64];

static HKEY new_key(const wchar_t *name) {
    wchar_t path[256];
    HKEY key = NULL;
    swprintf(path, 256, L"%ls\\%ls", root, name);
    RegCreateKeyExW(HKEY_CURRENT_USER, path, 0, NULL, REG_OPTION_VOLATILE, KEY_ALL_ACCESS, NULL, &key, NULL);
    return key;
}

static void replace_vendors(void) {
    swprintf(root, 64, L"clreplay-test-%lu", GetCurrentProcessId());
    HKEY vendors = new_key(L"machine\\SOFTWARE\\Khronos\\OpenCL\\Vendors");
    RegSetValueExW(vendors, _wgetenv(L"VENDOR_DRIVER"), 0, REG_DWORD, (const BYTE *)&(DWORD){0}, sizeof(DWORD));
    RegSetValueExW(vendors, L"C:\\turned-off.dll", 0, REG_DWORD, (const BYTE *)&(DWORD){1}, sizeof(DWORD));
    RegSetValueExW(vendors, L"C:\\no-number.dll", 0, REG_SZ, (const BYTE *)L"0", 4);
    RegOverridePredefKey(HKEY_LOCAL_MACHINE, new_key(L"machine"));
}

BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *reserved) {
    (void)module, (void)reserved;
    if (reason == DLL_PROCESS_DETACH && root[0]) RegDeleteTreeW(HKEY_CURRENT_USER, root);
    return TRUE;
}

EXPORT CM_Get_Device_ID_ListW(const wchar_t *filter, wchar_t *list, ULONG length, ULONG flags) {
    static const wchar_t ids[] = {L'1', 0, L'2', 0, L'3', 0, 0};
    if (_wcsicmp(filter, L"{4d36e968-e325-11ce-bfc1-08002be10318}") || flags != 0x300 || length < 7)
        return NO_SUCH_DEVICE;
    if (!root[0]) replace_vendors();
    wmemcpy(list, ids, 7);
    return OK;
}

EXPORT CM_Locate_DevNodeW(DWORD *node, const wchar_t *id, ULONG flags) {
    *node = (DWORD)_wtoi(id);
    return flags;
}

EXPORT CM_Get_Child(DWORD *child, DWORD node, ULONG flags) {
    *child = 4;
    return node == 2 ? flags : NO_SUCH_DEVICE;
}

EXPORT CM_Get_Sibling(DWORD *sibling, DWORD node, ULONG flags) {
    *sibling = 5;
    return node == 4 ? flags : NO_SUCH_DEVICE;
}

EXPORT CM_Get_DevNode_Status(ULONG *status, ULONG *problem, DWORD node, ULONG flags) {
    *status = node == 3 ? NEEDS_RESTART : 0;
    *problem = 0;
    return flags;
}

EXPORT CM_Get_DevNode_Registry_PropertyW(DWORD node, ULONG property, ULONG *type, wchar_t *text, ULONG *size,
                                         ULONG flags) {
    (void)type;
    if (property != CLASS_PROPERTY) swprintf(text, *size / 2, L"device %lu", node);
    else
        wcscpy(text, node == 5 ? L"{5C4C3332-344D-483C-8739-259E934C9CC8}" : L"{4d36e96e-e325-11ce-bfc1-08002be10318}");
    return flags;
}

EXPORT CM_Open_DevNode_Key(DWORD node, REGSAM access, ULONG profile, ULONG disposition, HKEY *key, ULONG flags) {
    (void)profile;
    if (access != KEY_QUERY_VALUE || disposition != 1 || flags != 1) return NO_SUCH_DEVICE;
    wchar_t library[1024] = {0};
    const wchar_t *variable = node == 1 ? L"ADAPTER_DRIVER" : node == 5 ? L"COMPONENT_DRIVER" : NULL;
    wcscpy(library, variable ? _wgetenv(variable) : L"C:\\wrong.dll");
    *key = new_key((wchar_t[]){(wchar_t)(L'0' + node), 0});
    const DWORD size = 2 * (DWORD)(wcslen(library) + (node == 5 ? 2 : 1));
    if (node != 2)
        RegSetValueExW(*key, L"OpenCLDriverName", 0, node == 5 ? REG_MULTI_SZ : REG_SZ, (BYTE *)library, size);
    return OK;
}
