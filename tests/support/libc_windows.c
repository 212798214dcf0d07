#include "support/libc_windows.h"

#include <stdlib.h>
#include <string.h>
#include <windows.h>

int setenv(const char *name, const char *value, int overwrite)
{
    if (!overwrite && getenv(name))
        return 0;
    wchar_t wide_name[MAX_PATH], wide[MAX_PATH];
    return !MultiByteToWideChar(CP_UTF8, 0, name, -1, wide_name, MAX_PATH) ||
           !MultiByteToWideChar(CP_UTF8, 0, value, -1, wide, MAX_PATH) ||
           _wputenv_s(wide_name, wide) || !SetEnvironmentVariableW(wide_name, wide);
}

int unsetenv(const char *name)
{
    SetEnvironmentVariableA(name, NULL);
    return _putenv_s(name, "");
}

void *memmem(const void *bytes, size_t size, const void *part, size_t part_size)
{
    for (size_t at = 0; at + part_size <= size; at++) {
        if (memcmp((const char *)bytes + at, part, part_size) == 0)
            return (char *)bytes + at;
    }
    return NULL;
}

int posix_memalign(void **memory, size_t alignment, size_t size)
{
    return alignment > MEMORY_ALLOCATION_ALIGNMENT || !(*memory = malloc(size));
}
