#include "run.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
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

/* Leaves `*archive` NULL unless the file holds tensors by name. A pipe can be read only once, so it
 * is not looked into. */
static int open_archive(const char *path, dunnage_weights **archive)
{
    struct stat facts;
    dn_file file;
    if (stat(path, &facts) || !S_ISREG(facts.st_mode) || dn_file_open(path, &file))
        return CLI_SUCCESS;
    const dn_file_kind kind = dn_file_identify((dn_bytes){file.data, file.size});
    dn_file_close(&file);
    return kind & DN_FILE_WEIGHTS && dunnage_weights_open(path, archive) ? cli_fail_library()
                                                                         : CLI_SUCCESS;
}

/* Each unnamed file is then a whole sample. The first says which initializers are replaced. */
static int bind_by_name(const dunnage_weights *first, size_t count, size_t files,
                        run_samples *samples)
{
    for (size_t i = 0; i < count; i++) {
        const run_binding binding = samples->bindings[i];
        if (binding.shared || !binding.port.optional ||
            dunnage_weights_tensor_index(first, binding.port.name) != DUNNAGE_NOT_FOUND) {
            samples->bindings[samples->binding_count++] = binding;
            samples->per_sample |= !binding.shared;
        }
    }
    samples->count = files;
    return samples->per_sample ? CLI_SUCCESS
                               : cli_fail("no input is left for %s", samples->unnamed[0]);
}

static int bind_in_order(size_t count, size_t files, run_samples *samples)
{
    run_binding *bindings = samples->bindings;
    const name_list names = list_names(bindings, count);
    for (size_t i = 0; i < count; i++) {
        if (!bindings[i].shared && bindings[i].port.optional)
            continue;
        if (!bindings[i].shared && samples->per_sample == files)
            return cli_fail("input '%s' has no file; the model's inputs are: %s",
                            bindings[i].port.name, names.text);
        if (!bindings[i].shared)
            bindings[i].position = samples->per_sample++;
        bindings[samples->binding_count++] = bindings[i];
    }
    if (samples->per_sample ? files % samples->per_sample : files)
        return cli_fail("%zu unnamed %s not fit the %zu %s left; the model's inputs are: %s", files,
                        files == 1 ? "file does" : "files do", samples->per_sample,
                        samples->per_sample == 1 ? "input" : "inputs", names.text);
    if (samples->per_sample)
        samples->count = files / samples->per_sample;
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

    dunnage_weights *archive = NULL;
    if (files.count && open_archive(files.items[0], &archive))
        return CLI_FAILURE;
    if (!archive)
        return bind_in_order(count, files.count, samples);
    const int status = bind_by_name(archive, count, files.count, samples);
    dunnage_weights_release(archive);
    return status;
}

const char *run_sample_path(const run_samples *samples, size_t sample, size_t binding)
{
    const run_binding *bound = &samples->bindings[binding];
    return bound->shared ? bound->shared
                         : samples->unnamed[sample * samples->per_sample + bound->position];
}
