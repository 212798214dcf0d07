/* Choosing a device, the same way in every subcommand. */
#ifndef CLI_DEVICE_H
#define CLI_DEVICE_H

#include "cli.h"

/* Zero-initialised, it is "auto". */
typedef struct cli_device_choice {
    const char *id, *profile;
    uint64_t threads, budget;
    bool allow_spill, strict, debug, no_tensor_cores;
} cli_device_choice;

/* Entries for a table of options, which fill in a cli_device_choice. */
/* clang-format off */
#define CLI_DEVICE_OPTIONS(choice)                                                                 \
    {"device", "ID", "One of auto (the default), cpu, vulkan or vulkan:N", .text = &(choice)->id}, \
    {"profile", "NAME|FILE", "Make Vulkan behave as this GPU", .text = &(choice)->profile},        \
    {"threads", "N", "Host threads (default: one for each core)", .number = &(choice)->threads},   \
    {"memory-budget", "BYTES", "The most device memory to take", .bytes = &(choice)->budget},      \
    {"allow-spill", NULL, "Past a budget, use host memory", .flag = &(choice)->allow_spill},       \
    {"strict-memory", NULL, "Fail on any spill or fallback", .flag = &(choice)->strict},           \
    {"debug-memory", NULL, "Poison memory and guard its ends", .flag = &(choice)->debug},          \
    {"no-tensor-cores", NULL, "Multiply without them", .flag = &(choice)->no_tensor_cores}
/* clang-format on */

/* Each of these prints its own failure, and returns the exit status. */
int cli_check_device(const cli_command *command, const cli_device_choice *choice);
int cli_open_device(const cli_command *command, const cli_device_choice *choice,
                    dunnage_device **device);
int cli_read_profile(const char *name_or_path, dunnage_device_profile *profile);

/* After the work, under --debug-memory: reports the check, which fails unless memory is intact. */
int cli_check_memory(const cli_device_choice *choice, dunnage_device *device);

/* How every report names its device: a new object with `device`, which is the id, `device_name`,
 * `device_kind` and `device_driver`. NULL for lack of memory. */
json_t *cli_device_json(const dunnage_device_info *info);

/* "discrete", "integrated", "software" or "cpu". */
const char *cli_device_kind_name(dunnage_device_kind kind);

#endif
