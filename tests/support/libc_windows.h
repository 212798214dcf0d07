/* What the tests use of Unix's C library, and Windows lacks. The build puts this before each test
 * there. */
#ifndef TESTS_SUPPORT_LIBC_WINDOWS_H
#define TESTS_SUPPORT_LIBC_WINDOWS_H

#include <stddef.h>

/* Of UTF-8. The C library's copy of the environment changes too, but keeps no empty value. */
int setenv(const char *name, const char *value, int overwrite);
int unsetenv(const char *name);

void *memmem(const void *bytes, size_t size, const void *part, size_t part_size);

/* Of at most 16 bytes, which is what malloc has. */
int posix_memalign(void **memory, size_t alignment, size_t size);

#endif
