/* Text inside a file: not terminated, and of any length. */
#ifndef DN_FORMATS_TEXT_H
#define DN_FORMATS_TEXT_H

#include <dunnage/tools.h>

#include <string.h>

enum { DN_TEXT_LONGEST_SHOWN = 200 };

#define DN_TEXT_BYTE_ORDER_MARK "\xef\xbb\xbf"

static inline int dn_text_shown(dn_bytes text)
{
    return text.size < DN_TEXT_LONGEST_SHOWN ? (int)text.size : DN_TEXT_LONGEST_SHOWN;
}

/* The arguments for "%.*s". */
#define DN_TEXT(text) dn_text_shown(text), ((text).size ? (const char *)(text).data : "")

static inline dn_bytes dn_text_of(const char *string)
{
    return (dn_bytes){string, strlen(string)};
}

static inline bool dn_text_equal(dn_bytes a, dn_bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool dn_text_is(dn_bytes text, const char *string)
{
    return dn_text_equal(text, dn_text_of(string));
}

static inline bool dn_text_starts_with(dn_bytes text, const char *prefix)
{
    return text.size >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

static inline bool dn_text_ends_with(dn_bytes text, const char *suffix)
{
    const size_t size = strlen(suffix);
    return text.size >= size &&
           memcmp((const char *)text.data + text.size - size, suffix, size) == 0;
}

/* False unless the text is all decimal digits, of a number that fits. */
static inline bool dn_text_to_integer(dn_bytes text, int64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < text.size; i++) {
        const int digit = ((const char *)text.data)[i] - '0';
        if (digit < 0 || digit > 9 || *number > (INT64_MAX - digit) / 10)
            return false;
        *number = *number * 10 + digit;
    }
    return text.size > 0;
}

#endif
