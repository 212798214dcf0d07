#include "formats/onnx/scope.h"

#include <stdlib.h>

void dn_onnx_scope_free(dn_onnx_scope *scope)
{
    dn_names_free(&scope->names);
    free(scope->values.items);
}

dunnage_status dn_onnx_check_limit(size_t count, int limit, const char *what)
{
    if (count >= (size_t)limit)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the model has more than the limit of %d %s", limit,
                       what);
    return DUNNAGE_OK;
}

dunnage_status dn_onnx_scope_add(dn_onnx_scope *scope, dn_bytes name, uint32_t *value)
{
    dunnage_model *model = scope->model;
    DN_TRY(dn_onnx_check_limit(model->values.count, DN_ONNX_MAX_VALUES, "tensors"));
    *value = (uint32_t)model->values.count;
    return DN_ARRAY_PUSH(&model->values, (dn_onnx_value){.name = name, .graph = scope->graph});
}

static dunnage_status look_up(dn_onnx_scope *scope, dn_bytes name, bool outward, uint32_t *value)
{
    uint32_t number;
    DN_TRY(dn_names_add(&scope->names, name, &number));
    if (number < scope->values.count) {
        *value = scope->values.items[number];
        return DUNNAGE_OK;
    }
    DN_TRY(outward && scope->outer ? look_up(scope->outer, name, true, value)
                                   : dn_onnx_scope_add(scope, name, value));
    return DN_ARRAY_PUSH(&scope->values, *value);
}

dunnage_status dn_onnx_scope_declare(dn_onnx_scope *scope, dn_bytes name, uint32_t *value)
{
    return look_up(scope, name, false, value);
}

dunnage_status dn_onnx_scope_resolve(dn_onnx_scope *scope, dn_bytes name, uint32_t *value)
{
    return look_up(scope, name, true, value);
}
