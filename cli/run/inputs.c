/* A file's content says what it is; only ONNX's tensors have no signature. */
#include "run.h"

#include <stdlib.h>
#include <string.h>

static int decode_array(const char *path, dn_bytes content, dn_ndarray *array)
{
    const bool is_npy = dn_npy_has_signature(content) || cli_has_extension(path, ".npy");
    if (!(is_npy ? dn_npy_decode(content, array) : dn_tensor_proto_decode(content, array)))
        return CLI_SUCCESS;
    if (is_npy || cli_has_extension(path, ".pb"))
        return cli_fail("%s: %s", path, dunnage_error_message());
    return cli_fail("%s: the file is not .npy, ONNX .pb, PNG or JPEG, nor .npz or safetensors",
                    path);
}

static int fail_as_absent(const char *path, const dunnage_weights *weights, const char *name)
{
    char names[1024] = "none";
    dunnage_weights_tensor tensor = {.struct_size = sizeof tensor};
    for (size_t i = 0, length = 0;
         length < sizeof names && !dunnage_weights_describe_tensor(weights, i, &tensor); i++)
        length += (size_t)snprintf(names + length, sizeof names - length, "%s%s", i ? ", " : "",
                                   tensor.name);
    const bool is_zip = strcmp(dunnage_weights_format(weights), "npz") == 0;
    return cli_fail("%s: the %s has no tensor for input '%s'; its tensors are: %s", path,
                    is_zip ? "zip archive" : "file", name, names);
}

/* The tensor that has the input's name. A file that was given for this input may have just one. */
static int decode_named(const char *path, dn_bytes content, const run_binding *binding,
                        dn_ndarray *array)
{
    dunnage_weights *weights;
    if (dn_weights_parse(content, &weights))
        return cli_fail("%s: %s", path, dunnage_error_message());
    const bool is_sole = binding->named && dunnage_weights_tensor_count(weights) == 1;
    const size_t index = is_sole ? 0 : dunnage_weights_tensor_index(weights, binding->port.name);
    dunnage_weights_tensor tensor = {.struct_size = sizeof tensor};
    int status = CLI_SUCCESS;
    if (dunnage_weights_describe_tensor(weights, index, &tensor))
        status = fail_as_absent(path, weights, binding->port.name);
    else if (dn_weights_read_array(weights, tensor.name, array))
        status = cli_fail("%s: %s", path, dunnage_error_message());
    dunnage_weights_release(weights);
    return status;
}

static int load_array(const char *path, const run_binding *binding, bool quiet, run_input *input,
                      dunnage_model_input *argument)
{
    dn_ndarray *array = &input->array;
    const dunnage_model_port *port = &binding->port;
    const dn_bytes content = {input->file.data, input->file.size};
    if (dn_file_identify(content) & DN_FILE_WEIGHTS ? decode_named(path, content, binding, array)
                                                    : decode_array(path, content, array))
        return CLI_FAILURE;
    const dunnage_dtype stored = array->dtype;
    if (port->dtype && dn_ndarray_convert(array, port->dtype))
        return cli_fail("%s, for input '%s': %s", path, port->name, dunnage_error_message());
    if (array->dtype != stored && !quiet)
        cli_note("%s: converted from %s to %s for input '%s'", path, dunnage_dtype_name(stored),
                 dunnage_dtype_name(array->dtype), port->name);

    argument->dtype = array->dtype;
    argument->rank = array->rank;
    argument->shape = array->shape;
    argument->data = array->data;
    return CLI_SUCCESS;
}

int run_load_sample(const run_samples *samples, size_t index, const run_picture_settings *settings,
                    run_sample *sample)
{
    *sample = (run_sample){
        .index = index,
        .inputs = calloc(samples->binding_count + 1, sizeof *sample->inputs),
        .arguments = calloc(samples->binding_count + 1, sizeof *sample->arguments),
    };
    if (!sample->inputs || !sample->arguments)
        return cli_fail("out of memory");
    sample->count = samples->binding_count;

    for (size_t i = 0; i < sample->count; i++) {
        const char *path = run_sample_path(samples, index, i);
        const run_binding *binding = &samples->bindings[i];
        run_input *input = &sample->inputs[i];
        dunnage_model_input *argument = &sample->arguments[i];
        *argument =
            (dunnage_model_input){.struct_size = sizeof *argument, .name = binding->port.name};

        if (dn_file_open(path, &input->file))
            return cli_fail_library();
        const dn_bytes content = {input->file.data, input->file.size};
        if (dn_file_check_kind(content, DN_FILE_NPY | DN_FILE_WEIGHTS | DN_FILE_PICTURE,
                               "an array or a picture"))
            return cli_fail("%s: %s", path, dunnage_error_message());
        input->is_picture = picture_is_png(content) || picture_is_jpeg(content);
        if (input->is_picture
                ? run_load_picture(path, &binding->port, settings, input, argument)
                : load_array(path, binding, binding->shared && index > 0, input, argument))
            return CLI_FAILURE;
    }
    return CLI_SUCCESS;
}

dunnage_status run_check_sample(const run_sample *sample)
{
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < sample->count; i++)
        status = dn_file_check_unchanged(&sample->inputs[i].file);
    return status;
}

void run_free_sample(run_sample *sample)
{
    for (size_t i = 0; i < sample->count; i++) {
        dn_ndarray_free(&sample->inputs[i].array);
        dn_file_close(&sample->inputs[i].file);
    }
    free(sample->inputs);
    free(sample->arguments);
    *sample = (run_sample){0};
}
