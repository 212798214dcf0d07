/* Makes the side, while a program is built. */
#include "formats/onnx/state/side.h"

#include <stdlib.h>

/* Larger constants are told apart by their number, which spares comparing them. */
enum { MOST_COMPARED_BYTES = 256 };

/* Of feeds and guards together, which are searched one by one. Real models have a few. */
enum { MOST_TAKEN = 4096 };

dunnage_status dn_side_init(dn_side *side, const dn_pairing *pairing, const uint8_t *roles,
                            dunnage_graph *graph)
{
    const dunnage_model *model = pairing->model;
    *side = (dn_side){.pairing = pairing, .roles = roles};
    DN_TRY(dn_onnx_values_init(&side->values, model, graph));
    side->values.side = side;
    side->first_equal = malloc(model->values.count * sizeof *side->first_equal);
    if (!side->first_equal)
        return DN_FAIL_MEMORY();
    for (uint32_t v = 0; v < model->values.count; v++) {
        side->first_equal[v] = v;
        /* An input varies once it is given. Until then it is its initializer. */
        side->values.forms[v].varies = roles[v] & DN_ROLE_VARIES && !model->values.items[v].input;
    }
    return DUNNAGE_OK;
}

static void end_build(dn_side *side)
{
    for (size_t i = 0; i < side->signatures.texts.count; i++)
        free((void *)side->signatures.texts.items[i].data);
    dn_names_free(&side->signatures);
    side->signatures = (dn_names){0};
    while (side->placeholders.count)
        dunnage_tensor_release(side->placeholders.items[--side->placeholders.count]);
    for (size_t i = 0; i < side->feeds.count; i++) {
        dunnage_tensor_release(side->feeds.items[i].traced);
        side->feeds.items[i].traced = NULL;
    }
    side->reader = (dn_side_reader){0};
    side->values.graph = NULL;
}

void dn_side_free(dn_side *side)
{
    end_build(side);
    for (size_t i = 0; i < side->guards.count; i++)
        dn_ndarray_free(&side->guards.items[i].array);
    dn_onnx_values_free(&side->values);
    free(side->first_equal);
    free(side->nodes.items);
    free(side->feeds.items);
    free(side->guards.items);
    free(side->changing.items);
    free(side->placeholders.items);
}

/* ---- Equal nodes ---- */

static dunnage_status sign_numbers(dn_onnx_key *text, int count, const int64_t *numbers)
{
    DN_TRY(dn_onnx_key_append(text, &count, sizeof count));
    return dn_onnx_key_append(text, numbers, (size_t)count * sizeof *numbers);
}

static dunnage_status sign_bytes(dn_onnx_key *text, dn_bytes bytes)
{
    DN_TRY(dn_onnx_key_append(text, &bytes.size, sizeof bytes.size));
    return dn_onnx_key_append(text, bytes.data, bytes.size);
}

static dunnage_status sign_operand(dn_side *side, uint32_t value, dn_operand_use use,
                                   dn_onnx_key *text)
{
    enum { BY_NUMBER, BY_SHAPE, BY_ELEMENTS };
    if (value == DN_NO_NAME || dn_side_varies(side, value))
        return sign_numbers(
            text, DUNNAGE_LIST(BY_NUMBER, value == DN_NO_NAME ? value : side->first_equal[value]));

    const dn_onnx_forms *forms = &side->values.forms[value];
    if (use == DN_OPERAND_SHAPE && forms->traced) {
        dn_import_type type = dn_import_type_of(forms->traced);
        if (dn_side_is_cached(side, value) && type.rank >= 2)
            type.shape[dn_side_token_axis(side, value, type.rank)] =
                side->pairing->uses[value].past ? -1 : -2;
        DN_TRY(sign_numbers(text, DUNNAGE_LIST(BY_SHAPE, type.dtype)));
        return sign_numbers(text, type.rank, type.shape);
    }
    const dn_ndarray *array = forms->array;
    if (!array && forms->on_host &&
        dunnage_tensor_byte_count(forms->on_host) <= MOST_COMPARED_BYTES)
        DN_TRY(dn_onnx_values_array(&side->values, value, &array));
    if (!array || !array->data || array->size > MOST_COMPARED_BYTES)
        return sign_numbers(text, DUNNAGE_LIST(BY_NUMBER, value));
    DN_TRY(sign_numbers(text, DUNNAGE_LIST(BY_ELEMENTS, array->dtype)));
    DN_TRY(sign_numbers(text, array->rank, array->shape));
    return sign_bytes(text, (dn_bytes){array->data, array->size});
}

/* Writes all that decides the node's result in any run. */
static dunnage_status sign_node(dn_side *side, const dn_onnx_node *node, dn_onnx_key *text)
{
    const dunnage_model *model = side->pairing->model;
    /* A node of several outputs is like no other. */
    const int64_t own = node->output_count > 1 ? node - model->nodes.items : -1;
    DN_TRY(sign_numbers(text, DUNNAGE_LIST((intptr_t)node->op, own, node->attribute_count)));
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        const dn_onnx_attribute *attribute = &model->attributes.items[node->first_attribute + i];
        DN_TRY(sign_bytes(text, attribute->name));
        DN_TRY(sign_bytes(text, attribute->fields));
    }
    for (uint32_t i = 0; i < node->input_count; i++)
        DN_TRY(sign_operand(side, dn_onnx_inputs(model, node)[i], dn_onnx_operand_use(node->op, i),
                            text));
    return DUNNAGE_OK;
}

/* The earliest node that is equal to this one. If that is this one, the side keeps it. */
static dunnage_status find_equal(dn_side *side, const dn_onnx_node *node,
                                 const dn_onnx_node **equal)
{
    const dn_onnx_node *nodes = side->pairing->model->nodes.items;
    dn_onnx_key text = {0};
    uint32_t number = 0;
    dunnage_status status = DN_ARRAY_RESERVE(&side->nodes, side->nodes.count + 1);
    if (!status)
        status = sign_node(side, node, &text);
    if (!status)
        status = dn_names_add(&side->signatures, (dn_bytes){text.items, text.count}, &number);
    if (!status && number == side->nodes.count)
        side->nodes.items[side->nodes.count++] = (uint32_t)(node - nodes);
    else
        free(text.items);
    if (!status)
        *equal = &nodes[side->nodes.items[number]];
    return status; /* NOLINT(clang-analyzer-unix.Malloc): the table has the text. */
}

dunnage_status dn_side_add_node(dn_side *side, const dn_onnx_node *node)
{
    const dunnage_model *model = side->pairing->model;
    const uint32_t result = dn_onnx_result(model, node);
    const dn_onnx_node *equal = node;
    side->reader = (dn_side_reader){0};
    if (dn_side_varies(side, result))
        DN_TRY(find_equal(side, node, &equal));
    if (equal != node) {
        side->first_equal[result] = dn_onnx_result(model, equal);
        dn_side_share(side, result);
        return DUNNAGE_OK;
    }
    dn_onnx_node on_host = *node;
    on_host.on_host = true;
    return dn_onnx_add_node(&side->values, &on_host);
}

/* ---- What the graph takes ---- */

static dunnage_status check_room(const dn_side *side)
{
    if (side->feeds.count + side->guards.count == MOST_TAKEN)
        return DN_FAIL(
            DUNNAGE_UNSUPPORTED,
            "the model takes more than the limit of %d tensors from the host in each run",
            MOST_TAKEN);
    return DUNNAGE_OK;
}

static dunnage_status lend_placeholder(dn_side *side, const dn_import_type *type,
                                       dunnage_tensor **tensor)
{
    DN_TRY(DN_ARRAY_RESERVE(&side->placeholders, side->placeholders.count + 1));
    DN_TRY(dunnage_graph_add_placeholder(side->values.graph, 0, NULL, type->dtype, type->rank,
                                         type->shape, tensor));
    side->placeholders.items[side->placeholders.count++] = *tensor;
    return DUNNAGE_OK;
}

static bool is_wide_mask(const dn_side *side, uint32_t value, const dn_import_type *type)
{
    const dn_paged_attention *attention = side->reader.attention;
    bool mask = false;
    for (int i = 0; attention && i < attention->mask_count; i++)
        mask |= attention->masks[i] == value;
    return mask && type->rank > 0 && type->shape[type->rank - 1] == side->lengths.total;
}

dunnage_status dn_side_lend(dn_side *side, uint32_t value, dunnage_tensor **tensor)
{
    dn_side_feed feed = {.value = side->first_equal[value],
                         .type = dn_import_type_of(side->values.forms[value].on_host)};
    if (!side->reader.fed)
        return lend_placeholder(side, &feed.type, tensor);

    feed.mask = is_wide_mask(side, value, &feed.type);
    for (size_t i = 0; i < side->feeds.count; i++) {
        if (side->feeds.items[i].value == feed.value && side->feeds.items[i].mask == feed.mask) {
            *tensor = side->feeds.items[i].traced;
            return DUNNAGE_OK;
        }
    }
    dn_import_type input = feed.type;
    if (feed.mask)
        input.shape[input.rank - 1] = side->lengths.capacity;
    DN_TRY(check_room(side));
    DN_TRY(DN_ARRAY_RESERVE(&side->feeds, side->feeds.count + 1));
    DN_TRY(dunnage_graph_add_input(side->values.graph, feed.mask ? "mask" : "feed", input.dtype,
                                   input.rank, input.shape, &feed.traced));
    side->feeds.items[side->feeds.count++] = feed;
    *tensor = feed.traced;
    return DUNNAGE_OK;
}

dunnage_status dn_side_add_guard(dn_side *side, uint32_t value, const dn_ndarray *array,
                                 int64_t total_at)
{
    dn_side_guard guard = {.value = side->first_equal[value], .total_at = total_at};
    for (size_t i = 0; i < side->guards.count; i++) {
        if (side->guards.items[i].value == guard.value &&
            side->guards.items[i].total_at == total_at)
            return DUNNAGE_OK;
    }
    DN_TRY(check_room(side));
    DN_TRY(DN_ARRAY_RESERVE(&side->guards, side->guards.count + 1));
    DN_TRY(dn_ndarray_create(array->dtype, array->rank, array->shape, &guard.array));
    memcpy(guard.array.owned, array->data, array->size);
    side->guards.items[side->guards.count++] = guard;
    return DUNNAGE_OK;
}

/* ---- Sealing ---- */

static void need(const dn_side *side, bool *needed, uint32_t value)
{
    if (value != DN_NO_NAME)
        needed[value] = needed[side->first_equal[value]] = true;
}

static void keep_needed_nodes(dn_side *side, bool *needed)
{
    const dunnage_model *model = side->pairing->model;
    uint32_t *end = side->nodes.items + side->nodes.count, *kept = end;
    for (size_t n = side->nodes.count; n-- > 0;) {
        const dn_onnx_node *node = &model->nodes.items[side->nodes.items[n]];
        const uint32_t *edges = dn_onnx_inputs(model, node);
        bool wanted = false;
        for (uint32_t i = node->input_count; i < node->input_count + node->output_count; i++)
            wanted |= edges[i] != DN_NO_NAME && needed[edges[i]];
        for (uint32_t i = 0; wanted && i < node->input_count + node->output_count; i++)
            need(side, needed, edges[i]);
        if (wanted)
            *--kept = side->nodes.items[n];
    }
    side->nodes.count = (size_t)(end - kept);
    memmove(side->nodes.items, kept, side->nodes.count * sizeof *kept);
}

dunnage_status dn_side_seal(dn_side *side)
{
    const dunnage_model *model = side->pairing->model;
    bool *needed = calloc(model->values.count, sizeof *needed);
    if (!needed)
        return DN_FAIL_MEMORY();
    for (size_t i = 0; i < side->feeds.count; i++)
        need(side, needed, side->feeds.items[i].value);
    for (size_t i = 0; i < side->guards.count; i++)
        need(side, needed, side->guards.items[i].value);
    need(side, needed, side->pairing->last_positions);
    if (side->nodes.count)
        keep_needed_nodes(side, needed);

    dunnage_status status = DUNNAGE_OK;
    for (uint32_t v = 0; !status && v < model->values.count; v++) {
        if (!needed[v])
            dn_onnx_values_forget(&side->values, v);
        else if (dn_side_varies(side, v) || dn_side_is_cached(side, v))
            status = DN_ARRAY_PUSH(&side->changing, v);
    }
    free(needed);
    end_build(side);
    return status;
}
