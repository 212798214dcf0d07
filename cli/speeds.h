/* A device's speeds as JSON, under the names of their fields. */
#ifndef CLI_SPEEDS_H
#define CLI_SPEEDS_H

#include "cli.h"

/* From NAME=NUMBER,... or from a file: an object of speeds, or a report that has one as `speeds`.
 * Returns an exit status, after a message if it fails. */
int cli_read_speeds(const cli_command *command, const char *given, dunnage_speeds *speeds);

/* A new object of those that are not 0. NULL for lack of memory. */
json_t *cli_speeds_json(const dunnage_speeds *speeds);

#endif
