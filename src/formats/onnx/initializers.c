/* A model's initializers, for listing them. */
#include "formats/onnx/model.h"

void dn_model_visit_initializers(const dunnage_model *model, dn_initializer_visitor *visit,
                                 void *context)
{
    for (uint32_t i = 0; i < model->values.count; i++) {
        const dn_onnx_value *value = &model->values.items[i];
        dn_ndarray array;
        dn_external_data external;
        if (value->initializer.size == 0)
            continue;
        if (value->constant) {
            visit(context, dn_onnx_name(model, i), value->constant);
        } else if (value->sparse || dn_tensor_proto_read(value->initializer, &array, &external)) {
            visit(context, dn_onnx_name(model, i), &(dn_ndarray){0});
        } else {
            visit(context, dn_onnx_name(model, i), &array);
            dn_ndarray_free(&array);
        }
    }
}
