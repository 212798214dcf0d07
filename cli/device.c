#include "device.h"

#include <string.h>

enum { MOST_THREADS = 1024 };

const char *cli_device_kind_name(dunnage_device_kind kind)
{
    static const char *const names[] = {[DUNNAGE_DEVICE_CPU] = "cpu",
                                        [DUNNAGE_DEVICE_DISCRETE_GPU] = "discrete",
                                        [DUNNAGE_DEVICE_INTEGRATED_GPU] = "integrated",
                                        [DUNNAGE_DEVICE_SOFTWARE] = "software"};
    return names[kind];
}

json_t *cli_device_json(const dunnage_device_info *info)
{
    return json_pack("{ss so ss so}", "device", info->id, "device_name",
                     cli_json_text(info->name, strlen(info->name)), "device_kind",
                     cli_device_kind_name(info->kind), "device_driver",
                     cli_json_text(info->driver, strlen(info->driver)));
}

static bool is_device_id(const char *id)
{
    static const char numbered[] = "vulkan:";
    if (strncmp(id, numbered, sizeof numbered - 1) != 0)
        return strcmp(id, "auto") == 0 || strcmp(id, "cpu") == 0 || strcmp(id, "vulkan") == 0;
    const char *number = id + sizeof numbered - 1;
    return *number && !number[strspn(number, "0123456789")];
}

int cli_check_device(const cli_command *command, const cli_device_choice *choice)
{
    const char *id = choice->id ? choice->id : "auto";
    if (!is_device_id(id))
        return cli_fail_usage(command, "--device takes auto, cpu, vulkan or vulkan:N, not '%s'",
                              id);
    if (choice->profile && strcmp(id, "cpu") == 0)
        return cli_fail_usage(command, "--profile needs a Vulkan device, not the CPU");
    if (choice->threads > MOST_THREADS)
        return cli_fail_usage(command, "--threads takes at most %d", MOST_THREADS);
    return CLI_SUCCESS;
}

int cli_open_device(const cli_command *command, const cli_device_choice *choice,
                    dunnage_device **device)
{
    if (cli_check_device(command, choice))
        return CLI_USAGE;

    dunnage_device_profile profile;
    if (choice->profile && cli_read_profile(choice->profile, &profile))
        return CLI_FAILURE;
    const dunnage_device_options options = {.struct_size = sizeof options,
                                            .threads = (int)choice->threads,
                                            .profile = choice->profile ? &profile : NULL,
                                            .memory_budget = choice->budget,
                                            .allow_spill = choice->allow_spill,
                                            .strict_memory = choice->strict,
                                            .debug_memory = choice->debug,
                                            .no_tensor_cores = choice->no_tensor_cores};
    return dunnage_device_open(choice->id, &options, device) ? cli_fail_library() : CLI_SUCCESS;
}

int cli_check_memory(const cli_device_choice *choice, dunnage_device *device)
{
    if (!choice->debug)
        return CLI_SUCCESS;
    dunnage_memory_check check = {.struct_size = sizeof check};
    if (dunnage_device_check_memory(device, &check))
        return cli_fail_library();
    if (check.verdict != DUNNAGE_MEMORY_INTACT)
        return cli_fail("memory check: %s", check.text);
    fprintf(stderr, "Memory check: %s\n", check.text);
    return CLI_SUCCESS;
}
