#include "speeds.h"

#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define FIELD(name) #name, offsetof(dunnage_speeds, name)

static const struct {
    const char *name;
    size_t offset;
} fields[] = {
    {FIELD(float32_flops)},        {FIELD(float16_flops)},  {FIELD(memory_bytes_per_second)},
    {FIELD(bus_bytes_per_second)}, {FIELD(kernel_seconds)}, {FIELD(copy_bytes_per_second)},
    {FIELD(wait_seconds)}};

enum { FIELD_COUNT = sizeof fields / sizeof *fields };

static const char expected_names[] = "float32_flops, float16_flops, memory_bytes_per_second, "
                                     "bus_bytes_per_second, copy_bytes_per_second, kernel_seconds "
                                     "or wait_seconds";

static double *speed_named(dunnage_speeds *speeds, const char *name, size_t length)
{
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        if (strlen(fields[i].name) == length && strncmp(name, fields[i].name, length) == 0)
            return (double *)((char *)speeds + fields[i].offset);
    }
    return NULL;
}

static int read_list(const cli_command *command, const char *text, dunnage_speeds *speeds)
{
    for (char *end;; text = end + 1) {
        const size_t length = strcspn(text, "=,");
        double *speed = speed_named(speeds, text, length);
        if (!speed || text[length] != '=')
            return cli_fail_usage(command, "--speeds takes NAME=NUMBER for %s, not '%.*s'",
                                  expected_names, (int)strcspn(text, ","), text);
        *speed = strtod(text + length + 1, &end);
        if (!(*speed > 0) || isinf(*speed) || (*end && *end != ','))
            return cli_fail_usage(command, "--speeds takes numbers above 0, as 25e9, not '%.*s'",
                                  (int)strcspn(text, ","), text);
        if (!*end)
            return CLI_SUCCESS;
    }
}

static int read_object(const char *path, json_t *root, dunnage_speeds *speeds)
{
    json_t *object = json_object_get(root, "speeds") ? json_object_get(root, "speeds") : root;
    if (json_object_size(object) == 0)
        return cli_fail("%s: expected an object of speeds, or the report of dunnage doctor", path);
    const char *name;
    const json_t *value;
    json_object_foreach (object, name, value) {
        double *speed = speed_named(speeds, name, strlen(name));
        if (!speed)
            return cli_fail("%s: '%s' is no speed; expected %s", path, name, expected_names);
        *speed = json_number_value(value);
        if (!(*speed > 0))
            return cli_fail("%s: %s must be a number above 0", path, name);
    }
    return CLI_SUCCESS;
}

int cli_read_speeds(const cli_command *command, const char *given, dunnage_speeds *speeds)
{
    *speeds = (dunnage_speeds){.struct_size = sizeof *speeds};
    if (strchr(given, '=') && dn_path_kind_of(given) == DN_PATH_ABSENT)
        return read_list(command, given, speeds);
    json_t *root = cli_read_json(given, "a file of speeds");
    const int exit_status = root ? read_object(given, root, speeds) : CLI_FAILURE;
    json_decref(root);
    return exit_status;
}

json_t *cli_speeds_json(const dunnage_speeds *speeds)
{
    json_t *object = json_object();
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        const double speed = *(const double *)((const char *)speeds + fields[i].offset);
        if (speed > 0)
            json_object_set_new(object, fields[i].name, json_real(speed));
    }
    return object;
}
