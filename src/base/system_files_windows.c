/* Paths and files on Windows 10 and later. */
#include "base/system.h"

#include "base/integer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

enum {
    LARGEST_TRANSFER = 16 << 20,
    IS_A_FOLDER = 336, /* ERROR_DIRECTORY_NOT_SUPPORTED, which older headers lack. */
    /* Others may read, write, rename and remove an open file, as they may elsewhere. */
    SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
};

/* ---- Text and failures ---- */

/* Not GetLastError's, which the clean-up after a failure would change. */
static _Thread_local DWORD cause;

static bool fail_for(DWORD code)
{
    cause = code;
    return false;
}

static bool check(bool succeeded)
{
    return succeeded || fail_for(GetLastError());
}

static bool narrow(const wchar_t *wide, char *text, int size)
{
    return WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, size, NULL, NULL) ||
           fail_for(ERROR_FILENAME_EXCED_RANGE);
}

/* The common causes, in the words that they have elsewhere. */
static const char *usual_words(DWORD code)
{
    switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
        return "No such file or directory";
    case ERROR_ACCESS_DENIED:
        return "Permission denied";
    case IS_A_FOLDER:
        return "Is a directory";
    case ERROR_FILENAME_EXCED_RANGE:
        return "File name too long";
    case ERROR_NO_UNICODE_TRANSLATION:
        return "The path is not UTF-8";
    default:
        return NULL;
    }
}

dunnage_status dn_system_fail(const char *verb, const char *path)
{
    const bool lacks_memory = cause == ERROR_NOT_ENOUGH_MEMORY || cause == ERROR_OUTOFMEMORY ||
                              cause == ERROR_COMMITMENT_LIMIT;
    const DWORD as_one_line =
        FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    wchar_t wide[256];
    char text[3 * DN_COUNT_OF(wide)];
    DWORD length = FormatMessageW(as_one_line, NULL, cause, 0, wide, DN_COUNT_OF(wide), NULL);
    while (length && wcschr(L" .\r\n", wide[length - 1]))
        wide[--length] = L'\0';
    if (!length || !narrow(wide, text, sizeof text))
        snprintf(text, sizeof text, "error %lu", cause);
    return DN_FAIL(lacks_memory ? DUNNAGE_OUT_OF_MEMORY : DUNNAGE_IO_ERROR, "cannot %s %s: %s",
                   verb, path, usual_words(cause) ? usual_words(cause) : text);
}

/* ---- The environment ---- */

int dn_system_variable(const char *name, char value[DN_PATH_BYTES])
{
    wchar_t wide_name[64], wide[DN_PATH_BYTES] = L"";
    MultiByteToWideChar(CP_UTF8, 0, name, -1, wide_name, DN_COUNT_OF(wide_name));
    SetLastError(ERROR_SUCCESS);
    const DWORD length = GetEnvironmentVariableW(wide_name, wide, DN_PATH_BYTES);
    if (GetLastError() == ERROR_ENVVAR_NOT_FOUND)
        return -1;
    const bool fits = length < DN_PATH_BYTES && narrow(wide, value, DN_PATH_BYTES);
    return fits ? (int)strlen(value) : DN_PATH_BYTES;
}

int dn_system_cache_folder(char path[DN_PATH_BYTES])
{
    const int length = dn_system_variable("LOCALAPPDATA", path);
    return length ? length : -1;
}

/* ---- Paths ---- */

const char dn_system_separators[] = "/\\";

static bool is_separator(char c)
{
    return c == '/' || c == '\\';
}

size_t dn_system_root_length(const char *path)
{
    if (!is_separator(path[0]))
        return path[0] && path[1] == ':' ? 2 + is_separator(path[2]) : 0;
    if (!is_separator(path[1]))
        return 1;
    /* A server and its share, or "?" and a drive, or "?", "UNC", a server and its share. */
    size_t length = 2;
    for (int names = _strnicmp(path + 2, "?\\UNC\\", 6) ? 2 : 4; names > 0; names--) {
        length += strcspn(path + length, dn_system_separators);
        length += is_separator(path[length]);
    }
    return length;
}

/* Paths of more than 260 characters need these, in place of "" and of a server's "\\". */
static const wchar_t long_drive[] = L"\\\\?\\", long_server[] = L"\\\\?\\UNC\\";
static const wchar_t device[] = L"\\\\.\\";

static bool starts_with(const wchar_t *path, const wchar_t *prefix)
{
    return wcsncmp(path, prefix, wcslen(prefix)) == 0;
}

/* From the root, in a form that may be long. There is room for a suffix of a few characters. */
typedef struct wide_path {
    wchar_t text[DN_PATH_BYTES + 64];
} wide_path;

static bool widen(const char *path, wide_path *wide)
{
    wchar_t given[DN_PATH_BYTES], *full = wide->text;
    if (strlen(path) >= DN_PATH_BYTES)
        return fail_for(ERROR_FILENAME_EXCED_RANGE);
    if (!*path)
        return fail_for(ERROR_PATH_NOT_FOUND);
    if (!check(MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given, DN_PATH_BYTES)))
        return false;
    const DWORD length = GetFullPathNameW(given, DN_PATH_BYTES, full, NULL);
    if (!check(length))
        return false;
    if (length >= DN_PATH_BYTES)
        return fail_for(ERROR_FILENAME_EXCED_RANGE);
    if (starts_with(full, long_drive) || starts_with(full, device))
        return true;
    const size_t replaced = starts_with(full, L"\\\\") ? 2 : 0;
    const wchar_t *prefix = replaced ? long_server : long_drive;
    wmemmove(full + wcslen(prefix), full + replaced, length + 1 - replaced);
    wmemcpy(full, prefix, wcslen(prefix));
    return true;
}

static bool narrow_path(wchar_t *wide, char path[DN_PATH_BYTES])
{
    if (starts_with(wide, long_server))
        *(wide += wcslen(long_server) - 2) = L'\\';
    else if (starts_with(wide, long_drive))
        wide += wcslen(long_drive);
    for (wchar_t *at = wide; (at = wcschr(at, L'\\'));)
        *at = L'/';
    return narrow(wide, path, DN_PATH_BYTES);
}

static void append_name(wide_path *path, const wchar_t *name)
{
    if (path->text[wcslen(path->text) - 1] != L'\\')
        wcscat(path->text, L"\\");
    wcscat(path->text, name);
}

static HANDLE open_wide(const wchar_t *path, DWORD rights, DWORD creation, DWORD flags)
{
    const HANDLE file = CreateFileW(path, rights, SHARE_ALL, NULL, creation, flags, NULL);
    check(file != INVALID_HANDLE_VALUE);
    return file;
}

/* A file or a folder, for its facts alone. */
static HANDLE look_at(const wide_path *path)
{
    return open_wide(path->text, 0, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
}

bool dn_system_resolve(const char *path, char resolved[DN_PATH_BYTES])
{
    wide_path wide, final;
    const HANDLE file = widen(path, &wide) ? look_at(&wide) : INVALID_HANDLE_VALUE;
    if (file == INVALID_HANDLE_VALUE)
        return false;
    const DWORD length = GetFinalPathNameByHandleW(file, final.text, DN_PATH_BYTES, 0);
    const bool found = check(length);
    CloseHandle(file);
    if (length >= DN_PATH_BYTES)
        return fail_for(ERROR_FILENAME_EXCED_RANGE);
    return found && narrow_path(final.text, resolved);
}

/* Links are left to the description of the folders that exist. Names have no case. */
bool dn_system_foresee(const char *path, char resolved[DN_PATH_BYTES])
{
    wide_path wide;
    if (!widen(path, &wide))
        return false;
    const int size = (int)wcslen(wide.text) + 1;
    LCMapStringEx(LOCALE_NAME_INVARIANT, LCMAP_UPPERCASE, wide.text, size, wide.text, size, NULL,
                  NULL, 0);
    return narrow_path(wide.text, resolved);
}

bool dn_system_describe(const char *path, dn_facts *facts)
{
    wide_path wide;
    if (!widen(path, &wide))
        return false;
    if (starts_with(wide.text, device)) { /* To open a pipe would use up its connection. */
        *facts = (dn_facts){.kind = DN_PATH_STREAM};
        return true;
    }
    const HANDLE file = look_at(&wide);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    const bool described = dn_system_describe_open((dn_handle)file, facts);
    CloseHandle(file);
    return described;
}

/* Unlike DeleteFile, this takes a mapped file too, which goes with its last user. */
static void remove_wide(const wchar_t *path)
{
    const HANDLE file = CreateFileW(path, DELETE, SHARE_ALL, NULL, OPEN_EXISTING,
                                    FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_BACKUP_SEMANTICS |
                                        FILE_FLAG_OPEN_REPARSE_POINT,
                                    NULL);
    if (file != INVALID_HANDLE_VALUE)
        CloseHandle(file);
}

void dn_system_remove(const char *path)
{
    wide_path wide;
    if (widen(path, &wide))
        remove_wide(wide.text);
}

/* One step, even over a file that is in use. NTFS has it. */
static bool rename_as_posix(const wide_path *from, const wide_path *to)
{
    enum { RENAME_WITH_FLAGS = 22, REPLACE = 1, AS_POSIX = 2 }; /* Older headers lack them. */
    const HANDLE file = open_wide(from->text, DELETE, OPEN_EXISTING, 0);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    struct {
        DWORD flags;
        HANDLE folder;
        DWORD size;
        wide_path path;
    } request = {REPLACE | AS_POSIX, NULL, (DWORD)(wcslen(to->text) * sizeof(wchar_t)), *to};
    const bool renamed = SetFileInformationByHandle(
        file, (FILE_INFO_BY_HANDLE_CLASS)RENAME_WITH_FLAGS, &request, sizeof request);
    CloseHandle(file);
    return renamed;
}

/* Elsewhere a file in use cannot be replaced, but can step aside. Its name is vacant for a moment.
 */
static bool rename_in_two_steps(const wide_path *from, const wide_path *to)
{
    wide_path aside = *from;
    wcscat(aside.text, L"-old");
    if (!MoveFileExW(to->text, aside.text, 0))
        return false;
    if (!check(MoveFileExW(from->text, to->text, 0))) {
        MoveFileExW(aside.text, to->text, 0);
        return false;
    }
    remove_wide(aside.text);
    return true;
}

bool dn_system_rename(const char *from, const char *to)
{
    wide_path source, target;
    if (!widen(from, &source) || !widen(to, &target))
        return false;
    if (rename_as_posix(&source, &target) ||
        check(MoveFileExW(source.text, target.text, MOVEFILE_REPLACE_EXISTING)))
        return true;
    const DWORD kept = FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_READONLY;
    return !(GetFileAttributesW(target.text) & kept) && rename_in_two_steps(&source, &target);
}

bool dn_system_create_folder(const char *path)
{
    wide_path wide;
    return widen(path, &wide) && (check(CreateDirectoryW(wide.text, NULL)) ||
                                  GetFileAttributesW(wide.text) != INVALID_FILE_ATTRIBUTES);
}

dunnage_status dn_system_list(const char *folder, dn_name_visitor *visit, void *context)
{
    wide_path pattern;
    if (!widen(folder, &pattern))
        return dn_system_fail("list", folder);
    append_name(&pattern, L"*");
    WIN32_FIND_DATAW entry;
    const HANDLE entries = FindFirstFileW(pattern.text, &entry);
    if (!check(entries != INVALID_HANDLE_VALUE))
        return dn_system_fail("list", folder);
    dunnage_status status;
    do {
        char name[3 * MAX_PATH];
        narrow(entry.cFileName, name, sizeof name);
        status = visit(context, name);
    } while (!status && check(FindNextFileW(entries, &entry)));
    FindClose(entries);
    return status || cause == ERROR_NO_MORE_FILES ? status : dn_system_fail("list", folder);
}

/* ---- Open files ---- */

static bool set_doomed(HANDLE file, bool doomed)
{
    FILE_DISPOSITION_INFO fate = {doomed};
    return check(SetFileInformationByHandle(file, FileDispositionInfo, &fate, sizeof fate));
}

dn_handle dn_system_open(const char *path, dn_opening how)
{
    static const struct {
        DWORD rights, creation;
    } ways[] = {
        [DN_TO_READ] = {GENERIC_READ, OPEN_EXISTING},
        [DN_TO_READ_AT_ONCE] = {GENERIC_READ, OPEN_EXISTING},
        [DN_TO_WRITE] = {GENERIC_WRITE, OPEN_EXISTING},
        [DN_TO_CREATE] = {GENERIC_WRITE, CREATE_NEW},
        [DN_TO_CREATE_TENTATIVE] = {GENERIC_WRITE | DELETE | WRITE_DAC, CREATE_NEW},
        [DN_TO_LOCK] = {GENERIC_READ, OPEN_ALWAYS},
    };
    wide_path wide;
    if (!widen(path, &wide))
        return DN_NO_HANDLE;
    if (how == DN_TO_LOCK)
        append_name(&wide, L".lock"); /* Only a file can be locked. */
    const HANDLE file = open_wide(wide.text, ways[how].rights, ways[how].creation, 0);
    if (file == INVALID_HANDLE_VALUE) {
        const DWORD attributes = GetFileAttributesW(wide.text);
        if (attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY)
            cause = IS_A_FOLDER;
        return DN_NO_HANDLE;
    }
    if (how == DN_TO_CREATE_TENTATIVE && !set_doomed(file, true)) {
        CloseHandle(file);
        remove_wide(wide.text);
        return DN_NO_HANDLE;
    }
    return (dn_handle)file;
}

bool dn_system_keep(dn_handle file, const char *path)
{
    (void)path;
    return set_doomed((HANDLE)file, false);
}

bool dn_system_close(dn_handle file)
{
    return check(CloseHandle((HANDLE)file));
}

static uint64_t join_halves(DWORD high, DWORD low)
{
    return (uint64_t)high << 32 | low;
}

bool dn_system_describe_open(dn_handle file, dn_facts *facts)
{
    *facts = (dn_facts){.kind = DN_PATH_STREAM};
    if (GetFileType((HANDLE)file) != FILE_TYPE_DISK)
        return true;
    BY_HANDLE_FILE_INFORMATION found;
    if (!check(GetFileInformationByHandle((HANDLE)file, &found)))
        return false;
    *facts = (dn_facts){
        .kind = found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? DN_PATH_FOLDER : DN_PATH_FILE,
        .volume = found.dwVolumeSerialNumber,
        .number = join_halves(found.nFileIndexHigh, found.nFileIndexLow),
        .size = join_halves(found.nFileSizeHigh, found.nFileSizeLow),
        .written = {found.ftLastWriteTime.dwHighDateTime, found.ftLastWriteTime.dwLowDateTime},
    };
    return true;
}

void dn_system_copy_permissions(dn_handle file, const char *path, const dn_facts *facts)
{
    (void)facts;
    wide_path wide;
    DWORD size = 0;
    if (widen(path, &wide))
        GetFileSecurityW(wide.text, DACL_SECURITY_INFORMATION, NULL, 0, &size);
    void *security = size ? malloc(size) : NULL;
    if (security && GetFileSecurityW(wide.text, DACL_SECURITY_INFORMATION, security, size, &size))
        SetKernelObjectSecurity((HANDLE)file, DACL_SECURITY_INFORMATION, security);
    free(security);
}

static int64_t read_from(dn_handle file, OVERLAPPED *place, size_t size, void *to)
{
    DWORD got;
    if (check(ReadFile((HANDLE)file, to, (DWORD)DN_MIN(size, LARGEST_TRANSFER), &got, place)))
        return got;
    return cause == ERROR_HANDLE_EOF || cause == ERROR_BROKEN_PIPE ? 0 : -1;
}

int64_t dn_system_read(dn_handle file, size_t size, void *to)
{
    return read_from(file, NULL, size, to);
}

int64_t dn_system_read_at(dn_handle file, uint64_t offset, size_t size, void *to)
{
    OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
    return read_from(file, &place, size, to);
}

int64_t dn_system_write(dn_handle file, dn_bytes bytes)
{
    DWORD put;
    const DWORD size = (DWORD)DN_MIN(bytes.size, LARGEST_TRANSFER);
    return check(WriteFile((HANDLE)file, bytes.data, size, &put, NULL)) ? (int64_t)put : -1;
}

const void *dn_system_map(dn_handle file, size_t size)
{
    const HANDLE section = CreateFileMappingW((HANDLE)file, NULL, PAGE_READONLY, 0, 0, NULL);
    if (!check(section))
        return NULL;
    const void *data = MapViewOfFile(section, FILE_MAP_READ, 0, 0, size);
    check(data);
    CloseHandle(section);
    return data;
}

void dn_system_unmap(const void *data, size_t size)
{
    (void)size;
    UnmapViewOfFile(data);
}

bool dn_system_lock(dn_handle folder)
{
    return LockFile((HANDLE)folder, 0, 0, 1, 0) || GetLastError() != ERROR_LOCK_VIOLATION;
}

void dn_system_unlock(dn_handle folder)
{
    UnlockFile((HANDLE)folder, 0, 0, 1, 0);
}
