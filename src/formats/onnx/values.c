#include "formats/onnx/values.h"

#include "formats/onnx/state/side.h"

#include <dunnage/dunnage.h>

#include <inttypes.h>
#include <stdlib.h>

dunnage_status dn_onnx_values_init(dn_onnx_values *values, const dunnage_model *model,
                                   dunnage_graph *graph)
{
    *values = (dn_onnx_values){.model = model, .graph = graph};
    values->forms = calloc(model->values.count, sizeof *values->forms);
    if (!values->forms)
        return DN_FAIL_MEMORY();
    for (size_t i = 0; i < model->values.count; i++)
        values->forms[i].array = model->values.items[i].constant;
    return DUNNAGE_OK;
}

void dn_onnx_values_forget(dn_onnx_values *values, uint32_t value)
{
    dn_onnx_forms *forms = &values->forms[value];
    dunnage_tensor_release(forms->traced);
    dunnage_tensor_release(forms->on_host);
    dunnage_tensor_release(forms->quantized);
    free(forms->downloaded);
    *forms = (dn_onnx_forms){.varies = forms->varies};
}

void dn_onnx_values_free(dn_onnx_values *values)
{
    for (uint32_t i = 0; values->forms && i < values->model->values.count; i++)
        dn_onnx_values_forget(values, i);
    free(values->forms);
    dn_onnx_memo_free(&values->memo);
    dunnage_tensor_release(values->random.own_runs);
    dunnage_tensor_release(values->random.earlier_runs);
}

dunnage_status dn_onnx_check_host_size(int64_t count)
{
    if (count > DN_ONNX_MAX_HOST_ELEMENTS)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "it needs %" PRId64 " elements on the host; the limit is %" PRId64, count,
                       DN_ONNX_MAX_HOST_ELEMENTS);
    return DUNNAGE_OK;
}

dunnage_status dn_onnx_values_copy(dn_onnx_values *values, const dn_ndarray *array, bool on_host,
                                   dunnage_tensor **tensor)
{
    if (on_host)
        return dn_immediate_tensor_create(array, tensor);
    return dunnage_graph_add_constant_copy(values->graph, array->dtype, array->rank, array->shape,
                                           array->data, tensor);
}

/* The elements follow the array in one allocation. */
static dunnage_status download(const dunnage_tensor *tensor, dn_ndarray **array)
{
    dn_ndarray described;
    DN_TRY(dn_ndarray_describe(dunnage_tensor_dtype(tensor), dunnage_tensor_rank(tensor),
                               dunnage_tensor_shape(tensor), &described));
    DN_TRY(dn_onnx_check_host_size(described.count));
    dn_ndarray *made = malloc(sizeof *made + described.size);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = described;
    made->data = made + 1;
    const dunnage_status status = dn_immediate_tensor_read(tensor, made + 1);
    if (status)
        free(made);
    else
        *array = made;
    return status;
}

dunnage_status dn_onnx_values_array(dn_onnx_values *values, uint32_t value,
                                    const dn_ndarray **array)
{
    dn_onnx_forms *forms = &values->forms[value];
    if (!forms->array && forms->on_host) {
        DN_TRY(download(forms->on_host, &forms->downloaded));
        forms->array = forms->downloaded;
    }
    if (!forms->array || !forms->array->data) {
        const dn_bytes name = dn_onnx_name(values->model, value);
        const bool weight =
            forms->array && forms->array == values->model->values.items[value].constant;
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the elements of '%.*s' decide a shape, and %s",
                       DN_TEXT(name), weight ? "their external data is missing" : "are not known");
    }
    if (forms->varies && values->side->reader.guarded)
        DN_TRY(dn_side_add_guard(values->side, value, forms->array, -1));
    *array = forms->array;
    return DUNNAGE_OK;
}

dunnage_status dn_onnx_values_tensor(dn_onnx_values *values, uint32_t value, bool on_host,
                                     dunnage_tensor **tensor)
{
    dn_onnx_forms *forms = &values->forms[value];
    if (forms->varies && !on_host)
        return dn_side_lend(values->side, value, tensor);
    dunnage_tensor **form = on_host ? &forms->on_host : &forms->traced;
    if (!*form) {
        const dn_ndarray *array = forms->array;
        const bool weight =
            !on_host && array && array == values->model->values.items[value].constant;
        if (!weight)
            DN_TRY(dn_onnx_values_array(values, value, &array));
        if (weight)
            DN_TRY(dunnage_graph_add_constant(values->graph, array->dtype, array->rank,
                                              array->shape, array->data, form));
        else
            DN_TRY(dn_onnx_values_copy(values, array, on_host, form));
    }
    *tensor = *form;
    return on_host ? dn_onnx_check_host_size(dunnage_tensor_element_count(*form)) : DUNNAGE_OK;
}
