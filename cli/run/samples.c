#include "run.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Names and paths may both hold an equals sign, so the model's names decide. */
static run_binding *find_named(run_binding *bindings, size_t count, const char *argument)
{
    run_binding *best = NULL;
    for (run_binding *binding = bindings; binding < bindings + count; binding++) {
        const size_t length = strlen(binding->port.name);
        if (strncmp(argument, binding->port.name, length) == 0 && argument[length] == '=' &&
            (!best || length > strlen(best->port.name)))
            best = binding;
    }
    return best;
}

typedef struct name_list {
    char text[1024];
} name_list;

static name_list list_names(const run_binding *bindings, size_t count)
{
    name_list list = {"none"};
    for (size_t i = 0, length = 0; i < count && length < sizeof list.text; i++) {
        if (!bindings[i].port.optional)
            length += (size_t)snprintf(list.text + length, sizeof list.text - length, "%s%s",
                                       length ? ", " : "", bindings[i].port.name);
    }
    return list;
}

/* Moves the unnamed files to the front of the list, and counts them. */
static int take_named(run_binding *bindings, size_t count, cli_list *files)
{
    size_t unnamed = 0;
    for (size_t i = 0; i < files->count; i++) {
        char *argument = files->items[i];
        run_binding *binding = find_named(bindings, count, argument);
        const size_t name_length = strcspn(argument, "=");
        if (binding && binding->shared)
            return cli_fail("input '%s' is given twice", binding->port.name);
        if (binding)
            binding->shared = argument + strlen(binding->port.name) + 1;
        else if (argument[name_length] && access(argument, F_OK))
            return cli_fail("there is no file %s, and the model has no input '%.*s'; its inputs "
                            "are: %s",
                            argument, (int)name_length, argument, list_names(bindings, count).text);
        else
            files->items[unnamed++] = argument;
    }
    files->count = unnamed;
    return CLI_SUCCESS;
}

int run_find_samples(const dunnage_model *model, cli_list files, run_samples *samples)
{
    const size_t count = dunnage_model_input_count(model);
    run_binding *bindings = calloc(count + 1, sizeof *bindings);
    *samples = (run_samples){.bindings = bindings, .unnamed = files.items, .count = 1};
    if (!bindings)
        return cli_fail("out of memory");
    for (size_t i = 0; i < count; i++) {
        bindings[i].port.struct_size = sizeof bindings[i].port;
        if (dunnage_model_describe_input(model, i, &bindings[i].port))
            return cli_fail_library();
    }
    if (take_named(bindings, count, &files))
        return CLI_FAILURE;

    const name_list names = list_names(bindings, count);
    for (size_t i = 0; i < count; i++) {
        if (!bindings[i].shared && bindings[i].port.optional)
            continue;
        if (!bindings[i].shared && samples->per_sample == files.count)
            return cli_fail("input '%s' has no file; the model's inputs are: %s",
                            bindings[i].port.name, names.text);
        if (!bindings[i].shared)
            bindings[i].position = samples->per_sample++;
        bindings[samples->binding_count++] = bindings[i];
    }
    if (samples->per_sample ? files.count % samples->per_sample : files.count)
        return cli_fail("%zu unnamed %s not fit the %zu %s left; the model's inputs are: %s",
                        files.count, files.count == 1 ? "file does" : "files do",
                        samples->per_sample, samples->per_sample == 1 ? "input" : "inputs",
                        names.text);
    if (samples->per_sample)
        samples->count = files.count / samples->per_sample;
    return CLI_SUCCESS;
}

const char *run_sample_path(const run_samples *samples, size_t sample, size_t binding)
{
    const run_binding *bound = &samples->bindings[binding];
    return bound->shared ? bound->shared
                         : samples->unnamed[sample * samples->per_sample + bound->position];
}
