#include "formats/onnx/model.h"

#include "base/sized.h"
#include "formats/onnx/flow/route.h"

#include <stdlib.h>

dunnage_status dn_onnx_within_node(const dn_onnx_node *node, dunnage_status status)
{
    if (status) {
        const dn_onnx_identity identity = dn_onnx_identify(node->message);
        dn_message_prefix("node '%.*s' (%.*s)", DN_TEXT(identity.name), DN_TEXT(identity.op_type));
    }
    return status;
}

dunnage_status dn_onnx_within_value(const dunnage_model *model, const char *role, uint32_t value,
                                    dunnage_status status)
{
    if (status) {
        const dn_bytes name = dn_onnx_name(model, value);
        dn_message_prefix("%s '%.*s'", role, DN_TEXT(name));
    }
    return status;
}

static dunnage_status load(dunnage_model *model, dn_bytes content, const char *path,
                           const dunnage_model_options *given)
{
    dunnage_model_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    model->allow_missing_ops = options.allow_missing_ops;
    model->allow_missing_weights = options.allow_missing_weights;

    DN_TRY(dn_onnx_read(model, content));
    DN_TRY(dn_onnx_link(model));
    if (!options.allow_missing_ops)
        DN_TRY(dn_onnx_refuse_missing_ops(model));
    DN_TRY(dn_onnx_describe_ports(model));
    DN_TRY(dn_onnx_decode_constants(model, path));
    DN_TRY(dn_route_mark_model(model));
    model->release = path ? NULL : options.release;
    model->context = options.context;
    return DUNNAGE_OK;
}

/* From the file at `path`, or with NULL from `content`. */
static dunnage_status create(const char *path, dn_bytes content,
                             const dunnage_model_options *options, dunnage_model **result)
{
    dunnage_model *model = calloc(1, sizeof *model);
    if (!model)
        return DN_FAIL_MEMORY();
    model->references = 1;

    dunnage_status status;
    if (!path) {
        status = load(model, content, NULL, options);
    } else if (!(status = dn_file_open(path, &model->file))) {
        content = (dn_bytes){model->file.data, model->file.size};
        status = dn_within(path, load(model, content, path, options));
    }
    if (status)
        dunnage_model_release(model);
    else
        *result = model;
    return status;
}

dunnage_status dunnage_model_open(const char *path, const dunnage_model_options *options,
                                  dunnage_model **model)
{
    DN_REQUIRE(path && model, "model_open: %s is NULL", path ? "model" : "path");
    return create(path, (dn_bytes){0}, options, model);
}

dunnage_status dunnage_model_parse(const void *data, size_t size,
                                   const dunnage_model_options *options, dunnage_model **model)
{
    DN_REQUIRE(model && (data || size == 0), "model_parse: %s is NULL", model ? "data" : "model");
    return create(NULL, (dn_bytes){data, size}, options, model);
}

dunnage_status dn_onnx_check_files(const dunnage_model *model)
{
    for (size_t i = 0; i < model->external_files.count; i++)
        DN_TRY(dn_file_check_unchanged(&model->external_files.items[i]));
    return dn_file_check_unchanged(&model->file);
}

bool dunnage_model_has_cuts(const dunnage_model *model)
{
    return model && model->has_cuts;
}

static void free_ports(dn_onnx_ports *ports)
{
    for (size_t i = 0; i < ports->count; i++)
        free(ports->items[i].name);
    free(ports->items);
}

dunnage_model *dunnage_model_retain(dunnage_model *model)
{
    if (model)
        dn_refcount_retain(&model->references);
    return model;
}

void dunnage_model_release(dunnage_model *model)
{
    if (!model || !dn_refcount_release(&model->references))
        return;
    for (size_t i = 0; i < model->values.count; i++) {
        if (model->values.items[i].constant)
            dn_ndarray_free(model->values.items[i].constant);
        free(model->values.items[i].constant);
    }
    for (size_t i = 0; i < model->external_files.count; i++)
        dn_file_close(&model->external_files.items[i]);
    free(model->external_files.items);
    dn_names_free(&model->locations);
    dn_names_free(&model->input_names);
    free_ports(&model->inputs);
    free_ports(&model->outputs);
    free(model->order.items);
    free(model->edges.items);
    free(model->attributes.items);
    free(model->nodes.items);
    free(model->values.items);
    free(model->bodies.items);
    dn_flow_code_free(&model->code);
    dn_onnx_functions_free(&model->functions);
    dn_file_close(&model->file);
    if (model->release)
        model->release(model->context);
    free(model);
}
