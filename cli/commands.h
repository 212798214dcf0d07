/* The subcommands, each defined in the file or folder of its name. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "cli.h"

extern const cli_command cli_run;
extern const cli_command cli_plan;
extern const cli_command cli_inspect;
extern const cli_command cli_explain;
extern const cli_command cli_devices;
extern const cli_command cli_doctor;
extern const cli_command cli_bench;

#endif
