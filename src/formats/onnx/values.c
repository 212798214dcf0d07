#include "formats/onnx/values.h"

#include "base/integer.h"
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
    dunnage_tensor_release(forms->count);
    dn_sequence_release(forms->sequence);
    free(forms->downloaded);
    *forms = (dn_onnx_forms){.varies = forms->varies};
}

void dn_onnx_values_set(dn_onnx_values *values, uint32_t value, dn_item item)
{
    dn_onnx_forms *forms = &values->forms[value];
    dunnage_tensor_retain(item.tensor);
    dn_onnx_values_forget(values, value);
    *(item.on_host ? &forms->on_host : &forms->traced) = item.tensor;
}

dn_onnx_forms dn_onnx_forms_share(const dn_onnx_forms *forms)
{
    return (dn_onnx_forms){
        .traced = dunnage_tensor_retain(forms->traced),
        .on_host = dunnage_tensor_retain(forms->on_host),
        .quantized = dunnage_tensor_retain(forms->quantized),
        .decoding = forms->decoding,
        .sequence = dn_sequence_retain(forms->sequence),
        .absent = forms->absent,
        .changes = forms->changes,
    };
}

void dn_onnx_values_draw_anew(dn_onnx_values *values)
{
    dunnage_tensor_release(values->random.earlier_runs);
    values->random.earlier_runs = NULL;
}

dunnage_queue *dn_onnx_values_queue(const dn_onnx_values *values, bool on_host)
{
    if (on_host)
        return dn_immediate_queue();
    return values->graph ? dunnage_graph_queue(values->graph) : values->queue;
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

static dunnage_status upload(const dn_onnx_values *values, const dn_ndarray *array,
                             dunnage_tensor **tensor)
{
    dunnage_queue *queue = values->queue;
    const dunnage_tensor_options options = {sizeof options, .memory = values->uploads_to};
    dunnage_tensor *made;
    DN_TRY(options.memory
               ? dunnage_tensor_create(dunnage_queue_device(queue), array->dtype, array->rank,
                                       array->shape, &options, &made)
               : dn_tensor_create_for(queue, array->dtype, array->rank, array->shape, &made));
    const dunnage_status status = dunnage_tensor_write(queue, made, array->data, array->size);
    if (status)
        dunnage_tensor_release(made);
    else
        *tensor = made;
    return status;
}

dunnage_status dn_onnx_values_copy(dn_onnx_values *values, const dn_ndarray *array, bool on_host,
                                   dunnage_tensor **tensor)
{
    if (on_host)
        return dn_immediate_tensor_create(array, tensor);
    if (!values->graph)
        return upload(values, array, tensor);
    return dunnage_graph_add_constant_copy(values->graph, array->dtype, array->rank, array->shape,
                                           array->data, tensor);
}

/* The elements follow the array in one allocation. `queue` is NULL for a tensor on the host. */
static dunnage_status download(dunnage_queue *queue, const dunnage_tensor *tensor,
                               dn_ndarray **array)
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
    const dunnage_status status = queue ? dunnage_tensor_read(queue, tensor, made + 1, made->size)
                                        : dn_immediate_tensor_read(tensor, made + 1);
    if (status)
        free(made);
    else
        *array = made;
    return status;
}

dunnage_status dn_onnx_values_download(dn_onnx_values *values, uint32_t value)
{
    dn_onnx_forms *forms = &values->forms[value];
    DN_TRY(download(values->queue, forms->traced, &forms->downloaded));
    forms->array = forms->downloaded;
    forms->changes = true;
    return dn_immediate_tensor_create(forms->array, &forms->on_host);
}

dunnage_status dn_onnx_values_cut(dn_onnx_values *values, uint32_t value)
{
    const dn_onnx_forms *forms = &values->forms[value];
    dn_item cut = {.on_host = !forms->traced};
    dn_ndarray *counted;
    DN_TRY(download(cut.on_host ? NULL : values->queue, forms->count, &counted));
    const int64_t count = DN_MAX(dn_ndarray_integer(counted, 0), 0);
    free(counted);
    DN_TRY(dunnage_tensor_slice(cut.on_host ? forms->on_host : forms->traced, forms->counted_axis,
                                0, count, 1, &cut.tensor));
    dn_onnx_values_set(values, value, cut);
    dunnage_tensor_release(cut.tensor);
    return DUNNAGE_OK;
}

dunnage_status dn_onnx_values_array(dn_onnx_values *values, uint32_t value,
                                    const dn_ndarray **array)
{
    dn_onnx_forms *forms = &values->forms[value];
    if (dn_onnx_forms_hold_no_tensor(forms)) {
        const dn_bytes name = dn_onnx_name(values->model, value);
        return DN_FAIL(DUNNAGE_INVALID_ARGUMENT, "'%.*s' is %s; expected a tensor", DN_TEXT(name),
                       forms->absent ? "an empty optional" : "a sequence");
    }
    if (!forms->array && forms->on_host) {
        DN_TRY(download(NULL, forms->on_host, &forms->downloaded));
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
        const bool weight = !on_host && values->graph && array &&
                            array == values->model->values.items[value].constant;
        if (!weight)
            DN_TRY(dn_onnx_values_array(values, value, &array));
        /* The caller's bytes need not outlast its own hold on the model. */
        if (weight && (values->model->file.data || values->model->release))
            DN_TRY(dunnage_graph_add_lasting_constant(values->graph, array->dtype, array->rank,
                                                      array->shape, array->data, form));
        else if (weight)
            DN_TRY(dunnage_graph_add_constant(values->graph, array->dtype, array->rank,
                                              array->shape, array->data, form));
        else
            DN_TRY(dn_onnx_values_copy(values, array, on_host, form));
    }
    *tensor = *form;
    return on_host ? dn_onnx_check_host_size(dunnage_tensor_element_count(*form)) : DUNNAGE_OK;
}
