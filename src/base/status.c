#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local char message[DN_MESSAGE_CAPACITY];

/* Names come from users' files, and must not break the line or drive a terminal. */
static void store_as_one_line(const char *text)
{
    size_t i = 0;
    for (; text[i]; i++)
        message[i] = (char)((unsigned char)text[i] < ' ' || text[i] == '\x7f' ? '?' : text[i]);
    message[i] = '\0';
}

void dn_message_set(const char *format, ...)
{
    /* Formatted aside, since an argument may be the current message. */
    char text[DN_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    store_as_one_line(text);
}

void dn_message_prefix(const char *format, ...)
{
    char prefix[DN_MESSAGE_CAPACITY / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix, sizeof prefix, format, arguments);
    va_end(arguments);
    dn_message_set("%s: %s", prefix, message);
}

const char *dunnage_error_message(void)
{
    return message;
}

void dn_abort_with_message(const char *file, int line)
{
    fprintf(stderr, "%s:%d: %s\n", file, line, dunnage_error_message());
    abort();
}
