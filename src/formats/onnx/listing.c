/* A model's inputs, outputs and initializers, as its file declares them. The model is only read and
 * linked, so what the library lacks is listed and not refused. */
#include "formats/onnx/model.h"

#include <stdlib.h>
#include <string.h>

typedef struct model_listing {
    const dunnage_model *model;
    dn_model_visitor *visit;
    void *context;
} model_listing;

static dunnage_status list_port(const model_listing *listing, dn_model_role role, uint32_t number)
{
    const dn_onnx_value *value = &listing->model->values.items[number];
    dn_onnx_type type;
    const dunnage_status status = dn_onnx_type_read(value->type, &type);
    if (status && status != DUNNAGE_UNSUPPORTED)
        return dn_onnx_within_value(listing->model, role == DN_MODEL_INPUT ? "input" : "output",
                                    number, status);
    dn_model_entry entry = {role, value->name, type.name, type.rank, .supported = !status};
    memcpy(entry.shape, type.shape, sizeof entry.shape);
    memcpy(entry.symbols, type.symbols, sizeof entry.symbols);
    listing->visit(listing->context, &entry);
    return DUNNAGE_OK;
}

static dunnage_status list_initializer(const model_listing *listing, uint32_t number)
{
    const dn_onnx_value *value = &listing->model->values.items[number];
    dn_bytes tensor = value->initializer;
    dn_pb_reader field = dn_pb_read(tensor);
    if (value->sparse)
        tensor = dn_pb_find(&field, DN_SPARSE_VALUES) ? field.bytes : (dn_bytes){0};

    dn_ndarray array = {0};
    dn_external_data external;
    const dunnage_status status = dn_tensor_proto_read(tensor, &array, &external);
    dn_ndarray_free(&array);
    if (status == DUNNAGE_OUT_OF_MEMORY || (value->used && status && status != DUNNAGE_UNSUPPORTED))
        return dn_onnx_within_value(listing->model, "tensor", number, status);

    dn_model_entry entry = {DN_MODEL_INITIALIZER, value->name, .supported = !status};
    dn_tensor_proto_list(tensor, value->initializer,
                         value->sparse ? DN_SPARSE_DIMENSIONS : DN_TENSOR_DIMS, &entry);
    listing->visit(listing->context, &entry);
    return DUNNAGE_OK;
}

static dunnage_status list(dunnage_model *model, dn_bytes file, const model_listing *listing)
{
    DN_TRY(dn_onnx_read(model, file));
    DN_TRY(dn_onnx_link(model));
    for (size_t i = 0; i < model->required_inputs; i++)
        DN_TRY(list_port(listing, DN_MODEL_INPUT, model->inputs.items[i].value));
    for (size_t i = 0; i < model->outputs.count; i++)
        DN_TRY(list_port(listing, DN_MODEL_OUTPUT, model->outputs.items[i].value));
    for (uint32_t i = 0; i < model->values.count; i++) {
        if (model->values.items[i].initializer.size)
            DN_TRY(list_initializer(listing, i));
    }
    return DUNNAGE_OK;
}

dunnage_status dn_model_list(dn_bytes file, dn_model_visitor *visit, void *context)
{
    dunnage_model *model = calloc(1, sizeof *model);
    if (!model)
        return DN_FAIL_MEMORY();
    model->references = 1;
    const dunnage_status status = list(model, file, &(model_listing){model, visit, context});
    dunnage_model_release(model);
    return status;
}
