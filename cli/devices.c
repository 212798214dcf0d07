#include "commands.h"
#include "device.h"
#include "memory_table.h"

#include <stdlib.h>
#include <string.h>

typedef struct device_entry {
    dunnage_device_info info;
    bool has_table;
    dunnage_device_profile table;
    dn_memory_choices choices;
} device_entry;

/* Which types buffers may use is known only of an open device. */
static void read_table(device_entry *device)
{
    if (device->info.kind == DUNNAGE_DEVICE_CPU || *device->info.unusable)
        return;
    dunnage_device *opened = NULL;
    device->table.struct_size = sizeof device->table;
    device->has_table = !dunnage_device_open(device->info.id, NULL, &opened) &&
                        !dunnage_device_get_profile(opened, &device->table) &&
                        !dn_memory_explain(&device->table, &device->choices);
    if (!device->has_table)
        snprintf(device->info.unusable, sizeof device->info.unusable, "%s",
                 dunnage_error_message());
    dunnage_device_release(opened);
}

static void print_entry(const device_entry *device)
{
    const dunnage_device_info *info = &device->info;
    printf("%s: %s (%s)\n", info->id, info->name, cli_device_kind_name(info->kind));
    if (*info->driver)
        printf("  Driver: %s\n", info->driver);
    if (*info->unusable)
        printf("  Cannot be used: %s\n", info->unusable);
    else if (info->largest_allocation)
        printf("  Largest allocation: %s\n", cli_bytes_text(info->largest_allocation).text);
    if (info->tensor_cores)
        printf("  Tensor cores: used\n");
    if (device->has_table)
        cli_print_memory_table(&device->table, &device->choices);
}

static json_t *entry_json(const device_entry *device)
{
    const dunnage_device_info *info = &device->info;
    json_t *object = json_pack(
        "{ss ss ss ss ss sb ss* sI sb}", "id", info->id, "backend",
        info->kind == DUNNAGE_DEVICE_CPU ? "cpu" : "vulkan", "name", info->name, "kind",
        cli_device_kind_name(info->kind), "driver", info->driver, "usable", !*info->unusable,
        "unusable", *info->unusable ? info->unusable : NULL, "largest_allocation_bytes",
        (json_int_t)info->largest_allocation, "tensor_cores", info->tensor_cores);
    if (!device->has_table || cli_add_memory_table(object, &device->table, &device->choices))
        return object;
    json_decref(object);
    return NULL;
}

static int report(const device_entry *devices, size_t count, bool json)
{
    if (!json) {
        for (size_t i = 0; i < count; i++) {
            fputs(i ? "\n" : "", stdout);
            print_entry(&devices[i]);
        }
        if (count == 1 && devices->info.kind == DUNNAGE_DEVICE_CPU)
            puts("\nNo Vulkan device was found.");
        return CLI_SUCCESS;
    }
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = cli_json_append(list, entry_json(&devices[i]));
    return cli_print_json(list);
}

static int report_profile(const char *path, bool json)
{
    device_entry device = {.info = {.id = "vulkan", .driver = "profile"}, .has_table = true};
    if (cli_read_profile(path, &device.table))
        return CLI_FAILURE;
    if (dn_memory_explain(&device.table, &device.choices))
        return cli_fail_library();
    memcpy(device.info.name, device.table.name, sizeof device.info.name);
    device.info.kind = device.table.kind;
    device.info.largest_allocation = device.table.largest_allocation;
    return report(&device, 1, json);
}

static int report_machine(bool json)
{
    enum { MOST_DEVICES = 64 };
    dunnage_device_info infos[MOST_DEVICES] = {{.struct_size = sizeof *infos}};
    size_t count;
    if (dunnage_device_list(MOST_DEVICES, infos, &count))
        return cli_fail_library();
    count = count < MOST_DEVICES ? count : MOST_DEVICES;
    device_entry *devices = calloc(count, sizeof *devices);
    if (!devices)
        return cli_fail("out of memory");
    for (size_t i = 0; i < count; i++) {
        devices[i].info = infos[i];
        read_table(&devices[i]);
    }
    const int status = report(devices, count, json);
    free(devices);
    return status;
}

static int run(int argc, char **argv)
{
    const char *profile = NULL;
    bool json = false;
    const cli_option options[] = {
        {"profile", "NAME|FILE", "Show this GPU in place of the machine's", .text = &profile},
        {"json", NULL, "Print the report as JSON", .flag = &json},
        {0},
    };
    int status;
    if (!cli_parse(&cli_devices, options, argc, argv, NULL, &status))
        return status;
    return profile ? report_profile(profile, json) : report_machine(json);
}

const cli_command cli_devices = {
    .name = "devices",
    .arguments = "",
    .summary = "List the devices, their memory, and where tensors go and why",
    .example = "dunnage devices --json",
    .run = run,
};
