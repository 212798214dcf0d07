/* What the targets of the weights' readers share: all that opens is listed, loaded and sliced. */
#ifndef TESTS_FUZZ_WEIGHTS_H
#define TESTS_FUZZ_WEIGHTS_H

#include "fuzz.h"

static inline void check_texts_end(const dunnage_metadata *value)
{
    if (value->kind == DUNNAGE_METADATA_TEXT && value->text[value->count] != '\0')
        abort();
    for (size_t i = 0; value->kind == DUNNAGE_METADATA_LIST && i < value->count; i++)
        check_texts_end(&value->items[i]);
}

static inline void use_tensor(dunnage_weights *weights, dunnage_device *device,
                              const dunnage_weights_tensor *tensor)
{
    static const int64_t starts[DN_NDARRAY_MAX_RANK] = {0, 1, -2},
                         ends[DN_NDARRAY_MAX_RANK] = {2, 99, 99};
    dunnage_graph *graph;
    if (dunnage_graph_create(device, NULL, &graph))
        abort();
    for (int axes = 0; axes <= tensor->rank; axes++) {
        const dunnage_weights_part part = {sizeof part, tensor->name, axes, starts, ends, axes > 0};
        dunnage_tensor *loaded = NULL, *constant = NULL;
        (void)dunnage_weights_load_parts(weights, device, 1, &part, NULL, &loaded);
        (void)dunnage_weights_add_constant_part(weights, graph, &part, &constant);
        dunnage_tensor_release(loaded);
        dunnage_tensor_release(constant);
    }
    dunnage_graph_release(graph);

    dn_ndarray array;
    if (!dn_weights_read_array(weights, tensor->name, &array))
        dn_ndarray_free(&array);
}

static inline int fuzz_weights(dn_file_kind kind, const uint8_t *data, size_t size)
{
    static dunnage_device *device;
    if (!device &&
        dunnage_device_open("cpu", DUNNAGE_OPTIONS(dunnage_device_options, .threads = 1), &device))
        abort();
    const dn_bytes file = {data, size};
    dunnage_weights *weights;
    if (dn_file_identify(file) != kind || dn_weights_parse(file, &weights))
        return 0;

    const char *key;
    for (size_t i = 0; (key = dunnage_weights_metadata_key(weights, i)); i++)
        check_texts_end(dunnage_weights_metadata(weights, key));
    dunnage_weights_tensor tensor = {.struct_size = sizeof tensor};
    for (size_t i = 0; !dunnage_weights_describe_tensor(weights, i, &tensor); i++)
        use_tensor(weights, device, &tensor);
    dunnage_weights_release(weights);
    return 0;
}

#endif
