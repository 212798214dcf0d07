#include "support/check.h"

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
