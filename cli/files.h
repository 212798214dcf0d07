/* The files that a command reads and writes. No output may be an input or another output, and an
 * input that is cut short while it is mapped ends the command with a message. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include "cli.h"

/* From now on, every file that the library opens counts as an input. */
void cli_watch_files(void);

/* For an input that is not opened until after the outputs are claimed. NULL is ignored. */
void cli_expect_input(const char *path);

/* Fails, with a message that names `option`, if the path leads to an input or to an output that was
 * claimed before. A command claims all its outputs before it writes any. NULL is ignored. */
int cli_claim_output(const char *option, const char *path);

#endif
