/* A file's content says what it is; only ONNX's tensors have no signature. */
#include "picture/picture.h"
#include "run.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

static int decode_array(const char *path, dn_bytes content, dn_ndarray *array)
{
    const bool is_npy = dn_npy_has_signature(content) || has_extension(path, ".npy");
    if (!(is_npy ? dn_npy_decode(content, array) : dn_tensor_proto_decode(content, array)))
        return CLI_SUCCESS;
    if (is_npy || has_extension(path, ".pb"))
        return cli_fail("%s: %s", path, dunnage_error_message());
    return cli_fail("%s: the file is not .npy, ONNX .pb, PNG or JPEG", path);
}

static int load_array(const char *path, const dunnage_model_port *port, bool quiet,
                      run_input *input, dunnage_model_input *argument)
{
    dn_ndarray *array = &input->array;
    if (decode_array(path, (dn_bytes){input->file.data, input->file.size}, array))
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
        if (dn_file_check_kind(content))
            return cli_fail("%s: %s", path, dunnage_error_message());
        input->is_picture = picture_is_png(content) || picture_is_jpeg(content);
        if (input->is_picture
                ? run_load_picture(path, &binding->port, settings, input, argument)
                : load_array(path, &binding->port, binding->shared && index > 0, input, argument))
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
