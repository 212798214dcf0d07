/* What the command asks of the operating system for its process; files are the library's matter.
 * system_posix.c and system_windows.c each define these, and the program's entry. */
#ifndef CLI_SYSTEM_H
#define CLI_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>

/* Called by the entry, with arguments that are UTF-8 on Windows. */
int cli_main(int argc, char **argv);

/* One that understands ANSI's escapes. */
bool cli_errors_go_to_terminal(void);

/* To standard error, past the C library's buffers and locks. */
void cli_write_error_now(const char *text, size_t size);

/* The command's one lock. */
void cli_lock(void);
void cli_unlock(void);

/* Calls `report` on a thread that cannot read a mapped page. If it returns, the process crashes. */
void cli_catch_file_faults(void (*report)(const void *address));

#endif
