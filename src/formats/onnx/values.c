#include "formats/onnx/values.h"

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

void dn_onnx_values_free(dn_onnx_values *values)
{
    for (size_t i = 0; values->forms && i < values->model->values.count; i++) {
        dn_onnx_forms *forms = &values->forms[i];
        dunnage_tensor_release(forms->traced);
        dunnage_tensor_release(forms->on_host);
        dunnage_tensor_release(forms->quantized);
        if (forms->downloaded)
            dn_ndarray_free(forms->downloaded);
        free(forms->downloaded);
    }
    free(values->forms);
    dunnage_queue_release(values->host_queue);
}

dunnage_status dn_onnx_check_host_size(int64_t count)
{
    if (count > DN_ONNX_MAX_HOST_ELEMENTS)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "it needs %" PRId64 " elements on the host; the limit is %" PRId64, count,
                       DN_ONNX_MAX_HOST_ELEMENTS);
    return DUNNAGE_OK;
}

dunnage_status dn_onnx_values_queue(dn_onnx_values *values, bool on_host, dunnage_queue **queue)
{
    if (on_host && !values->host_queue) {
        dunnage_device *device;
        DN_TRY(dunnage_device_open("cpu", DUNNAGE_OPTIONS(dunnage_device_options, .threads = 1),
                                   &device));
        const dunnage_status status = dunnage_queue_create(device, NULL, &values->host_queue);
        dunnage_device_release(device);
        DN_TRY(status);
    }
    *queue = on_host ? values->host_queue : dunnage_graph_queue(values->graph);
    return DUNNAGE_OK;
}

dunnage_status dn_onnx_values_copy(dn_onnx_values *values, const dn_ndarray *array, bool on_host,
                                   dunnage_tensor **tensor)
{
    if (!on_host)
        return dunnage_graph_add_constant_copy(values->graph, array->dtype, array->rank,
                                               array->shape, array->data, tensor);
    dunnage_queue *queue;
    dunnage_tensor *copy;
    DN_TRY(dn_onnx_values_queue(values, true, &queue));
    DN_TRY(dunnage_tensor_create(dunnage_queue_device(queue), array->dtype, array->rank,
                                 array->shape, NULL, &copy));
    const dunnage_status status = dunnage_tensor_write(queue, copy, array->data, array->size);
    if (status)
        dunnage_tensor_release(copy);
    else
        *tensor = copy;
    return status;
}

dunnage_status dn_onnx_values_array(dn_onnx_values *values, uint32_t value,
                                    const dn_ndarray **array)
{
    dn_onnx_forms *forms = &values->forms[value];
    if (!forms->array && forms->on_host) {
        DN_TRY(dn_onnx_check_host_size(dunnage_tensor_element_count(forms->on_host)));
        if (!forms->downloaded && !(forms->downloaded = calloc(1, sizeof *forms->downloaded)))
            return DN_FAIL_MEMORY();
        DN_TRY(dn_ndarray_download(values->host_queue, forms->on_host, forms->downloaded));
        forms->array = forms->downloaded;
    }
    if (!forms->array || !forms->array->data) {
        const dn_bytes name = dn_onnx_name(values->model, value);
        const bool weight =
            forms->array && forms->array == values->model->values.items[value].constant;
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the elements of '%.*s' decide a shape, and %s",
                       DN_TEXT(name), weight ? "their external data is missing" : "are not known");
    }
    *array = forms->array;
    return DUNNAGE_OK;
}

dunnage_status dn_onnx_values_tensor(dn_onnx_values *values, uint32_t value, bool on_host,
                                     dunnage_tensor **tensor)
{
    dn_onnx_forms *forms = &values->forms[value];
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
