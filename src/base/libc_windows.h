/* The functions that every Unix has, and that Windows lacks or MinGW-w64 gets wrong. The build puts
 * this before each source there. */
#ifndef DN_BASE_LIBC_WINDOWS_H
#define DN_BASE_LIBC_WINDOWS_H

#include <math.h>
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

/* MinGW-w64 links its own sine and cosine in front of the system's. Those know 66 bits of π, and so
 * are wrong for large angles, and near their zeros. */
extern double (*const dn_system_sin)(double) __asm__("__imp_sin");
extern double (*const dn_system_cos)(double) __asm__("__imp_cos");

static inline double dn_windows_sin(double x)
{
    return dn_system_sin(x);
}

static inline double dn_windows_cos(double x)
{
    return dn_system_cos(x);
}

#define sin dn_windows_sin
#define cos dn_windows_cos
#define sinf(x) ((float)sin(x))
#define cosf(x) ((float)cos(x))
#define strndup dn_strndup
#define stpcpy dn_stpcpy
#define strcasestr dn_strcasestr

#endif
