#include "run.h"

#include <stdlib.h>
#include <string.h>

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
        if (binding && binding->named)
            return cli_fail("input '%s' is given twice", binding->port.name);
        if (binding)
            binding->named = argument + strlen(binding->port.name) + 1;
        else if (argument[name_length] && dn_path_kind_of(argument) == DN_PATH_ABSENT)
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
    dn_file file;
    if (dn_path_kind_of(path) != DN_PATH_FILE || dn_file_open(path, &file))
        return CLI_SUCCESS;
    const dn_file_kind kind = dn_file_identify((dn_bytes){file.data, file.size});
    dn_file_close(&file);
    return kind & DN_FILE_WEIGHTS && dunnage_weights_open(path, archive) ? cli_fail_library()
                                                                         : CLI_SUCCESS;
}

static const char *path_at(const json_t *files, size_t index)
{
    return json_string_value(json_array_get(files, index));
}

static bool is_left(const run_binding *binding)
{
    return !binding->named && !binding->port.optional;
}

/* Each unnamed file is then a whole sample. The first says which initializers are replaced. */
static int bind_by_name(const dunnage_weights *first, json_t *files, run_samples *samples)
{
    bool used = false;
    for (size_t i = 0; i < samples->binding_count; i++) {
        run_binding *binding = &samples->bindings[i];
        const size_t found = dunnage_weights_tensor_index(first, binding->port.name);
        if (is_left(binding) || (!binding->named && found != DUNNAGE_NOT_FOUND)) {
            binding->files = json_incref(files);
            used = true;
        }
    }
    return used ? CLI_SUCCESS : cli_fail("no input is left for %s", path_at(files, 0));
}

/* Deals the files to the inputs that are left, in turn. `lists` has those of each argument. */
static int bind_in_order(cli_list given, const json_t *lists, run_samples *samples)
{
    const name_list names = list_names(samples->bindings, samples->binding_count);
    size_t left = 0;
    for (size_t i = 0; i < samples->binding_count; i++) {
        if (is_left(&samples->bindings[i]) && left++ == given.count)
            return cli_fail("input '%s' has no file%s; the model's inputs are: %s",
                            samples->bindings[i].port.name,
                            samples->many ? ", since a folder is for one input" : "", names.text);
    }
    if (left ? given.count % left : given.count)
        return cli_fail("%zu unnamed %s not fit the %zu %s left; the model's inputs are: %s",
                        given.count, given.count == 1 ? "file does" : "files do", left,
                        left == 1 ? "input" : "inputs", names.text);

    for (size_t i = 0, position = 0; i < samples->binding_count; i++) {
        run_binding *binding = &samples->bindings[i];
        if (!is_left(binding))
            continue;
        binding->files = json_array();
        binding->shared = given.count == left && !run_is_folder(given.items[position]);
        for (size_t argument = position++; argument < given.count; argument += left)
            json_array_extend(binding->files, json_array_get(lists, argument));
    }
    return CLI_SUCCESS;
}

static int bind_unnamed(cli_list given, run_samples *samples)
{
    json_t *lists = json_array(), *all = json_array();
    dunnage_weights *archive = NULL;
    int status = CLI_SUCCESS;
    for (size_t i = 0; !status && i < given.count; i++) {
        json_t *files = json_array();
        samples->many |= run_is_folder(given.items[i]);
        status = run_list_files(given.items[i], files);
        json_array_extend(all, files);
        json_array_append_new(lists, files);
    }
    if (!status && given.count)
        status = open_archive(path_at(all, 0), &archive);
    if (!status)
        status =
            archive ? bind_by_name(archive, all, samples) : bind_in_order(given, lists, samples);
    dunnage_weights_release(archive);
    json_decref(lists);
    json_decref(all);
    return status;
}

static int bind_named(run_samples *samples)
{
    for (size_t i = 0; i < samples->binding_count; i++) {
        run_binding *binding = &samples->bindings[i];
        if (!binding->named)
            continue;
        binding->files = json_array();
        binding->shared = !run_is_folder(binding->named);
        samples->many |= !binding->shared;
        if (run_list_files(binding->named, binding->files))
            return CLI_FAILURE;
    }
    return CLI_SUCCESS;
}

/* Those inputs keep their initializers. */
static void drop_unbound(run_samples *samples)
{
    size_t kept = 0;
    for (size_t i = 0; i < samples->binding_count; i++) {
        if (samples->bindings[i].files)
            samples->bindings[kept++] = samples->bindings[i];
    }
    samples->binding_count = kept;
}

static int count_samples(run_samples *samples)
{
    const run_binding *first = NULL;
    for (size_t i = 0; i < samples->binding_count; i++) {
        const run_binding *binding = &samples->bindings[i];
        const size_t count = json_array_size(binding->files);
        if (binding->shared)
            continue;
        if (first && count != samples->count)
            return cli_fail(
                "inputs '%s' and '%s' have %zu and %zu files; a sample needs one of each",
                first->port.name, binding->port.name, samples->count, count);
        first = binding;
        samples->count = count;
    }
    samples->many |= samples->count > 1;
    return CLI_SUCCESS;
}

int run_find_samples(const dunnage_model *model, cli_list files, run_samples *samples)
{
    const size_t count = dunnage_model_input_count(model);
    run_binding *bindings = calloc(count + 1, sizeof *bindings);
    if (!bindings)
        return cli_fail("out of memory");
    *samples = (run_samples){.bindings = bindings, .binding_count = count, .count = 1};
    for (size_t i = 0; i < count; i++) {
        bindings[i].port.struct_size = sizeof bindings[i].port;
        if (dunnage_model_describe_input(model, i, &bindings[i].port))
            return cli_fail_library();
    }
    if (take_named(bindings, count, &files) || bind_unnamed(files, samples) || bind_named(samples))
        return CLI_FAILURE;
    drop_unbound(samples);
    return count_samples(samples);
}

void run_free_samples(run_samples *samples)
{
    for (size_t i = 0; i < samples->binding_count; i++)
        json_decref(samples->bindings[i].files);
    free(samples->bindings);
}

const char *run_sample_path(const run_samples *samples, size_t sample, size_t binding)
{
    const run_binding *bound = &samples->bindings[binding];
    return path_at(bound->files, bound->shared ? 0 : sample);
}

const char *run_sample_name(const run_samples *samples, size_t sample)
{
    for (size_t i = 0; i < samples->binding_count; i++) {
        if (!samples->bindings[i].shared)
            return run_sample_path(samples, sample, i);
    }
    return run_sample_path(samples, sample, 0);
}
