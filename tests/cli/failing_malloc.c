/* Preloaded into a command, makes its allocation number FAIL_ALLOCATION fail, counting from 1. With
 * 0, none fails, and their number is printed at the end. */
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* glibc's own functions. dlsym cannot find them here, because it allocates. */
void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *memory, size_t size) __asm__("__libc_realloc");

static atomic_long made;
static long chosen = -1;

__attribute__((constructor)) static void begin(void)
{
    const char *number = getenv("FAIL_ALLOCATION");
    chosen = number ? strtol(number, NULL, 10) : -1;
    made = 0;
}

__attribute__((destructor)) static void end(void)
{
    if (chosen == 0)
        fprintf(stderr, "%ld\n", (long)made);
}

static bool fails(void)
{
    if (++made != chosen)
        return false;
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
void *malloc(size_t size)
{
    return fails() ? NULL : real_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return fails() ? NULL : real_calloc(count, size);
}

void *realloc(void *memory, size_t size)
{
    return fails() ? NULL : real_realloc(memory, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
