/* The functions on strings that every Unix has, and Windows lacks. The build puts this before each
 * source there. */
#ifndef DN_BASE_LIBC_WINDOWS_H
#define DN_BASE_LIBC_WINDOWS_H

#include <stdlib.h>
#include <string.h>

static inline char *dn_strndup(const char *text, size_t most)
{
    const size_t length = strnlen(text, most);
    char *copy = calloc(length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

static inline char *dn_stpcpy(char *to, const char *text)
{
    return strcpy(to, text) + strlen(text);
}

static inline char *dn_strcasestr(const char *text, const char *part)
{
    while (_strnicmp(text, part, strlen(part)) != 0) {
        if (!*text++)
            return NULL;
    }
    return (char *)text;
}

#define strndup dn_strndup
#define stpcpy dn_stpcpy
#define strcasestr dn_strcasestr

#endif
