#include "support/check.h"

#include <stdlib.h>
#include <string.h>

void check_status(dunnage_status status, dunnage_status expected, const char *words,
                  const char *file, int line)
{
    const char *message = status ? dunnage_error_message() : "";
    if (status == expected && strstr(message, words))
        return;
    print_error("status %d \"%s\"; expected status %d \"%s\"\n", status, message, expected, words);
    _fail(file, line);
}

uint64_t test_setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text && *text ? strtoull(text, NULL, 10) : otherwise;
}
