#include "commands.h"
#include "device.h"
#include "doctor/check/check.h"
#include "doctor/verdict.h"
#include "memory_table.h"
#include "speeds.h"

#include <inttypes.h>

static const double giga = 1e9, micro = 1e-6;

static void print_rate(double rate)
{
    if (rate > 0)
        printf(" %11.2f", rate / giga);
    else
        printf(" %11s", "-");
}

static void print_types(const doctor_results *results)
{
    printf("\nMemory types, in GB/s, on up to %s\n", cli_bytes_text(results->bytes).text);
    printf("  %-7s %11s %11s %11s %11s %11s\n", "", "kernel copy", "host write", "host read",
           "to device", "from device");
    for (uint32_t i = 0; i < results->table.type_count; i++) {
        const doctor_type *type = &results->types[i];
        printf("  type %-2" PRIu32, i);
        print_rate(type->kernel_copy);
        print_rate(type->host_write);
        print_rate(type->host_read);
        print_rate(type->to_device);
        print_rate(type->from_device);
        printf("  %s\n", *type->skipped
                             ? type->skipped
                             : cli_memory_flags_text(results->table.types[i].flags).text);
    }
}

static void print_sizes(const doctor_results *results)
{
    printf("\nTransfers, in GB/s\n  %13s %11s %11s %11s %11s\n", "bytes", "write", "read",
           "host-kind up", "down");
    for (const doctor_size *size = results->sizes; size < results->sizes + results->size_count;
         size++) {
        printf("  %13" PRIu64, size->bytes);
        print_rate(size->write);
        print_rate(size->read);
        putchar(' ');
        print_rate(size->host_to_device);
        print_rate(size->device_to_host);
        putchar('\n');
    }
    printf("\nAllocating and freeing, in microseconds\n  %13s %11s %13s %13s\n", "bytes", "pooled",
           "device block", "host block");
    for (size_t i = 0; i < results->size_count; i++) {
        const doctor_size *size = &results->sizes[i];
        printf("  %13" PRIu64 " %11.2f %13.1f %13.1f%s\n", size->bytes, size->pooled / micro,
               size->device_block / micro, size->host_block / micro,
               doctor_is_cliff(results, i) ? "  a cliff in the driver" : "");
    }
}

static void print_speeds(const dunnage_speeds *speeds)
{
    puts("\nSpeeds, which predict a model's time under a budget");
    printf("  products  %.1f GFLOP/s in float32, %.1f in float16\n", speeds->float32_flops / giga,
           speeds->float16_flops / giga);
    printf("  memory    %.2f GB/s\n", speeds->memory_bytes_per_second / giga);
    printf("  bus       %.2f GB/s\n", speeds->bus_bytes_per_second / giga);
    printf("  a write   %.2f GB/s\n", speeds->copy_bytes_per_second / giga);
    printf("  a kernel  %.2f microseconds\n", speeds->kernel_seconds / micro);
    printf("  a wait    %.2f microseconds\n", speeds->wait_seconds / micro);
    puts("  Save the output of doctor --json, and give that file to --speeds.");
}

static void print_verdicts(const doctor_verdict *verdicts)
{
    puts("\nChoices");
    for (const doctor_verdict *verdict = verdicts; verdict < verdicts + DOCTOR_VERDICTS;
         verdict++) {
        printf("  %-9s %-8s %s\n%21s", verdict->subject, verdict->choice, verdict->reason, "");
        if (verdict->rate == 0) {
            puts("It could not be measured.");
            continue;
        }
        printf("The measurement %s: %.2f GB/s", verdict->agrees ? "agrees" : "DISAGREES",
               verdict->rate / giga);
        if (*verdict->rival)
            printf(", against %.2f for %s", verdict->rival_rate / giga, verdict->rival);
        puts(".");
    }
}

static json_t *rate_json(double rate)
{
    return rate > 0 ? json_real(rate / giga) : json_null();
}

static json_t *type_json(const doctor_results *results, size_t index)
{
    const doctor_type *type = &results->types[index];
    return json_pack("{si ss* so so so so so}", "type", (int)index, "skipped",
                     *type->skipped ? type->skipped : NULL, "kernel_copy_gb_s",
                     rate_json(type->kernel_copy), "host_write_gb_s", rate_json(type->host_write),
                     "host_read_gb_s", rate_json(type->host_read), "to_device_gb_s",
                     rate_json(type->to_device), "from_device_gb_s", rate_json(type->from_device));
}

static json_t *size_json(const doctor_results *results, size_t index)
{
    const doctor_size *size = &results->sizes[index];
    return json_pack("{sI sf sf sf sf sf sf sf sb}", "bytes", (json_int_t)size->bytes, "write_gb_s",
                     size->write / giga, "read_gb_s", size->read / giga, "host_to_device_gb_s",
                     size->host_to_device / giga, "device_to_host_gb_s",
                     size->device_to_host / giga, "pooled_us", size->pooled / micro,
                     "device_block_us", size->device_block / micro, "host_block_us",
                     size->host_block / micro, "cliff", doctor_is_cliff(results, index));
}

static json_t *verdict_json(const doctor_verdict *verdict)
{
    return json_pack("{ss ss ss so ss? so sb}", "subject", verdict->subject, "choice",
                     verdict->choice, "reason", verdict->reason, "gb_s", rate_json(verdict->rate),
                     "rival", *verdict->rival ? verdict->rival : NULL, "rival_gb_s",
                     rate_json(verdict->rival_rate), "agrees", verdict->agrees);
}

static json_t *results_json(const dunnage_device_info *info, const doctor_results *results,
                            const doctor_verdict *verdicts)
{
    json_t *types = json_array(), *sizes = json_array(), *choices = json_array();
    int failed = 0;
    bool agrees = true;
    for (size_t i = 0; i < results->table.type_count; i++)
        failed |= json_array_append_new(types, type_json(results, i));
    for (size_t i = 0; i < results->size_count; i++)
        failed |= json_array_append_new(sizes, size_json(results, i));
    for (size_t i = 0; i < DOCTOR_VERDICTS; i++) {
        failed |= json_array_append_new(choices, verdict_json(&verdicts[i]));
        agrees &= verdicts[i].agrees;
    }
    json_t *root = cli_device_json(info);
    failed |= json_object_update_new(
        root, json_pack("{sb so so so so}", "agrees", agrees, "choices", choices, "types", types,
                        "sizes", sizes, "speeds", cli_speeds_json(&results->speeds)));
    if (!failed && cli_add_memory_table(root, &results->table, &results->choices))
        return root;
    json_decref(root);
    return NULL;
}

static int examine(dunnage_device *device, const cli_device_choice *choice, uint64_t largest,
                   bool json)
{
    dunnage_device_info info = {.struct_size = sizeof info};
    doctor_results results;
    if (dunnage_device_describe(device, &info) || doctor_measure(device, largest, &results))
        return cli_fail_library();
    if (cli_check_memory(choice, device))
        return CLI_FAILURE;
    doctor_verdict verdicts[DOCTOR_VERDICTS];
    doctor_judge(&results, verdicts);
    if (json)
        return cli_print_json(results_json(&info, &results, verdicts));

    printf("%s: %s (%s)\n", info.id, info.name, cli_device_kind_name(info.kind));
    if (choice->profile)
        puts("Under a profile, the figures are those of the real device that plays it.");
    print_types(&results);
    print_sizes(&results);
    print_speeds(&results.speeds);
    print_verdicts(verdicts);
    return CLI_SUCCESS;
}

static int run(int argc, char **argv)
{
    cli_device_choice choice = {0};
    uint64_t largest = 0;
    const char *only = NULL;
    bool check = false, json = false;
    const cli_option options[] = {
        CLI_DEVICE_OPTIONS(&choice),
        {"largest", "BYTES", "The largest size (default: up to 256MiB)", .bytes = &largest},
        {"check", NULL, "Test Vulkan's kernels against the CPU's instead", .flag = &check},
        {"only", "TEXT", "Only the checks with this in their name", .text = &only},
        {"json", NULL, "Print the report as JSON", .flag = &json},
        {0},
    };
    int status;
    if (!cli_parse(&cli_doctor, options, argc, argv, NULL, &status))
        return status;
    if (check && largest)
        return cli_fail_usage(&cli_doctor, "--largest does not go with --check");
    if (check)
        return check_device(&cli_doctor, &choice, only ? only : "", json);
    if (only)
        return cli_fail_usage(&cli_doctor, "--only needs --check");
    dunnage_device *device;
    status = cli_open_device(&cli_doctor, &choice, &device);
    if (status)
        return status;
    status = examine(device, &choice, largest, json);
    dunnage_device_release(device);
    return status;
}

const cli_command cli_doctor = {
    .name = "doctor",
    .arguments = "",
    .summary = "Measure a device's memory and speeds, or test its driver with --check",
    .example = "dunnage doctor --device vulkan",
    .run = run,
};
