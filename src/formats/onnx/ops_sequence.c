/* Sequences and optionals. They exist only on the host, as lists of tensors and as a mark for
 * "none": an optional that holds something is that thing. */
#include "formats/onnx/ops_sequence.h"

#include "base/integer.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_PARTS = 1 << 16 }; /* Of one split. */
enum { INSERT, ERASE };

static uint32_t value_of(const dn_import *node, uint32_t index)
{
    return dn_onnx_input(node->values->model, node->source, index);
}

static uint32_t result_of(const dn_import *node)
{
    return dn_onnx_outputs(node->values->model, node->source)[0];
}

/* Borrowed. */
static dn_sequence sequence_input(dn_import *node)
{
    const uint32_t value = value_of(node, 0);
    return DN_EXPECT(node, value != DN_NO_NAME && node->values->forms[value].sequence.list,
                     "input 0 is not a sequence")
               ? node->values->forms[value].sequence
               : (dn_sequence){0};
}

static dn_item item_input(dn_import *node, uint32_t index)
{
    return (dn_item){dn_import_input(node, index), node->source->on_host};
}

static dn_sequence new_sequence(dn_import *node)
{
    dn_sequence sequence;
    dn_import_try(node, dn_sequence_create(&sequence));
    return sequence;
}

static void append(dn_import *node, dn_sequence *sequence, dn_item item)
{
    if (!node->status)
        dn_import_try(node, dn_sequence_append(sequence, item));
}

/* Takes the sequence over. */
static dunnage_tensor *give_sequence(dn_import *node, dn_sequence sequence)
{
    if (node->status || result_of(node) == DN_NO_NAME)
        dn_sequence_release(sequence);
    else
        node->values->forms[result_of(node)].sequence = sequence;
    return NULL;
}

static dunnage_tensor *give_item(dn_import *node, dn_item item)
{
    if (!node->status && result_of(node) != DN_NO_NAME)
        dn_onnx_values_set(node->values, result_of(node), item);
    return NULL;
}

/* One from -count to `most`, made positive. */
static size_t position_input(dn_import *node, uint32_t index, size_t count, int64_t most)
{
    const dn_integers given = dn_import_integers(node, "position", index);
    if (given.items &&
        !DN_EXPECT(node, given.count == 1, "position has %d elements; expected 1", given.count))
        return 0;
    const int64_t position = given.items ? given.items[0] : most;
    if (!node->status && (position < -(int64_t)count || position > most || most < 0))
        dn_import_try(node, DN_FAIL(DUNNAGE_OUT_OF_RANGE,
                                    "position is %" PRId64 "; the sequence has %zu tensors",
                                    position, count));
    return node->status ? 0 : (size_t)(position < 0 ? position + (int64_t)count : position);
}

/* ---- Sequences ---- */

static dunnage_tensor *import_construct(dn_import *node)
{
    dn_sequence sequence = new_sequence(node);
    for (uint32_t i = 0; i < node->source->input_count; i++)
        append(node, &sequence, item_input(node, i));
    return give_sequence(node, sequence);
}

static dunnage_tensor *import_at(dn_import *node)
{
    const dn_sequence sequence = sequence_input(node);
    (void)DN_EXPECT(node, dn_import_has_input(node, 1), "position is missing");
    const size_t position = position_input(node, 1, sequence.count, (int64_t)sequence.count - 1);
    return node->status ? NULL : give_item(node, dn_sequence_at(sequence, position));
}

static dunnage_tensor *import_edit(dn_import *node)
{
    const dn_sequence old = sequence_input(node);
    const bool erases = node->variant == ERASE;
    const size_t position =
        position_input(node, erases ? 1 : 2, old.count, (int64_t)old.count - erases);
    dn_sequence sequence = dn_sequence_retain((dn_sequence){old.list, position});
    if (!erases)
        append(node, &sequence, item_input(node, 1));
    for (size_t i = position + erases; i < old.count; i++)
        append(node, &sequence, dn_sequence_at(old, i));
    return give_sequence(node, sequence);
}

static dunnage_tensor *import_length(dn_import *node)
{
    return dn_import_scalar(node, DUNNAGE_INT64,
                            dunnage_integer((int64_t)sequence_input(node).count));
}

static dunnage_tensor *import_split(dn_import *node)
{
    const dn_item x = item_input(node, 0);
    const dn_import_type type = dn_import_type_of(x.tensor);
    const int axis = dn_import_axis(node, dn_import_int(node, "axis", 0), type.rank);
    const dn_integers split = dn_import_integers(node, "split", 1);
    const bool listed = split.items && dn_import_host_input(node, 1)->rank > 0;
    const bool drops_axis = !split.items && !dn_import_int(node, "keepdims", 1);
    const int64_t extent = type.shape[axis], each = split.items && !listed ? split.items[0] : 1;
    if (!DN_EXPECT(node, each > 0, "split is %" PRId64 "; expected 1 or more", each))
        return NULL;
    const int64_t parts = listed ? split.count : extent / each + (extent % each != 0);
    (void)DN_EXPECT(node, parts <= MOST_PARTS, "it has %" PRId64 " parts; the limit is %d", parts,
                    MOST_PARTS);

    dn_sequence sequence = new_sequence(node);
    int64_t start = 0;
    for (int64_t i = 0; !node->status && i < parts; i++) {
        const int64_t size = listed ? split.items[i] : DN_MIN(each, extent - start);
        if (size < 0 || size > extent - start) {
            start = -1;
            break;
        }
        dunnage_tensor *part =
            drops_axis
                ? DN_VIEW(node, dunnage_tensor_select, x.tensor, axis, start)
                : DN_VIEW(node, dunnage_tensor_slice, x.tensor, axis, start, start + size, 1);
        append(node, &sequence, (dn_item){part, x.on_host});
        start += size;
    }
    (void)DN_EXPECT(node, start == extent, "split does not add up to the extent %" PRId64, extent);
    return give_sequence(node, sequence);
}

static dunnage_tensor *off_host(dn_import *node, dunnage_tensor *tensor)
{
    dn_ndarray *array = dn_import_array(node, dunnage_tensor_dtype(tensor),
                                        dunnage_tensor_rank(tensor), dunnage_tensor_shape(tensor));
    if (array)
        dn_import_try(node, dn_immediate_tensor_read(tensor, array->owned));
    return DN_VIEW(node, dn_onnx_values_copy, node->values, array, false);
}

dn_item dn_import_join(dn_import *node, dn_sequence sequence, int64_t axis, bool stack,
                       bool on_host)
{
    dunnage_tensor **parts = malloc((sequence.count + 1) * sizeof(dunnage_tensor *));
    if (!parts) {
        dn_import_try(node, DN_FAIL_MEMORY());
        return (dn_item){0};
    }
    for (size_t i = 0; i < sequence.count; i++)
        on_host &= dn_sequence_at(sequence, i).on_host;
    for (size_t i = 0; i < sequence.count; i++) {
        const dn_item item = dn_sequence_at(sequence, i);
        parts[i] = item.on_host && !on_host ? off_host(node, item.tensor) : item.tensor;
    }
    const int rank = dn_import_type_of(sequence.count ? parts[0] : NULL).rank + stack;
    const int resolved = dn_import_axis(node, axis, rank);
    dunnage_tensor *joined =
        DN_VIEW(node, (stack ? dunnage_op_stack : dunnage_op_concat),
                dn_onnx_values_queue(node->values, on_host), sequence.count, parts, resolved, NULL);
    free(parts);
    return (dn_item){joined, on_host};
}

static dunnage_tensor *import_concat(dn_import *node)
{
    const dn_sequence sequence = sequence_input(node);
    (void)DN_EXPECT(node, sequence.count, "the sequence is empty");
    return give_item(node,
                     dn_import_join(node, sequence, dn_import_int(node, "axis", 0),
                                    dn_import_int(node, "new_axis", 0), node->source->on_host));
}

/* ---- Optionals ---- */

static bool has_element(const dn_import *node)
{
    return value_of(node, 0) != DN_NO_NAME && !node->values->forms[value_of(node, 0)].absent;
}

static dunnage_tensor *import_has_element(dn_import *node)
{
    return dn_import_scalar(node, DUNNAGE_BOOL, dunnage_integer(has_element(node)));
}

static dunnage_tensor *import_get_element(dn_import *node)
{
    if (!DN_EXPECT(node, has_element(node), "the optional is empty"))
        return NULL;
    const dn_sequence sequence = node->values->forms[value_of(node, 0)].sequence;
    return sequence.list ? give_sequence(node, dn_sequence_retain(sequence))
                         : dn_import_input(node, 0);
}

static dunnage_tensor *import_optional(dn_import *node)
{
    if (has_element(node))
        return import_get_element(node);
    if (result_of(node) != DN_NO_NAME)
        node->values->forms[result_of(node)].absent = true;
    return NULL;
}

const dn_onnx_op dn_onnx_any_identity_op = {"Identity", import_optional, .kind = DN_OP_SEQUENCE};

const dn_onnx_op dn_onnx_sequence_ops[] = {
    {"SequenceEmpty", import_construct, .kind = DN_OP_SEQUENCE},
    {"SequenceConstruct", import_construct, .kind = DN_OP_SEQUENCE},
    {"SequenceAt", import_at, .host_operands = DN_OPERAND(1), .kind = DN_OP_SEQUENCE},
    {"SequenceInsert", import_edit, INSERT, .host_operands = DN_OPERAND(2), .kind = DN_OP_SEQUENCE},
    {"SequenceErase", import_edit, ERASE, .host_operands = DN_OPERAND(1), .kind = DN_OP_SEQUENCE},
    {"SequenceLength", import_length, .shape_operands = DN_OPERAND(0), .kind = DN_OP_SEQUENCE},
    {"SplitToSequence", import_split, .host_operands = DN_OPERAND(1), .kind = DN_OP_SEQUENCE},
    {"ConcatFromSequence", import_concat, .kind = DN_OP_SEQUENCE},
    {"Optional", import_optional, .kind = DN_OP_SEQUENCE},
    {"OptionalGetElement", import_get_element, .kind = DN_OP_SEQUENCE},
    {"OptionalHasElement", import_has_element, .shape_operands = DN_OPERAND(0),
     .kind = DN_OP_SEQUENCE},
    {0},
};
