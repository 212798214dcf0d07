#include "formats/onnx/sequence.h"

#include <stdlib.h>

dunnage_status dn_sequence_create(dn_sequence *sequence)
{
    *sequence = (dn_sequence){.list = calloc(1, sizeof *sequence->list)};
    if (!sequence->list)
        return DN_FAIL_MEMORY();
    sequence->list->references = 1;
    return DUNNAGE_OK;
}

dn_sequence dn_sequence_retain(dn_sequence sequence)
{
    if (sequence.list)
        sequence.list->references++;
    return sequence;
}

void dn_sequence_release(dn_sequence sequence)
{
    dn_item_list *list = sequence.list;
    if (!list || --list->references)
        return;
    for (size_t i = 0; i < list->all.count; i++)
        dunnage_tensor_release(list->all.items[i].tensor);
    free(list->all.items);
    free(list);
}

static dunnage_status push(dn_sequence *sequence, dn_item item)
{
    DN_TRY(DN_ARRAY_PUSH(&sequence->list->all, item));
    dunnage_tensor_retain(item.tensor);
    sequence->count++;
    return DUNNAGE_OK;
}

/* Another sequence has gone on from this one's end. */
static dunnage_status take_own_list(dn_sequence *sequence)
{
    const dn_sequence shared = *sequence;
    dunnage_status status = dn_sequence_create(sequence);
    for (size_t i = 0; !status && i < shared.count; i++)
        status = push(sequence, dn_sequence_at(shared, i));
    dn_sequence_release(shared);
    return status;
}

dunnage_status dn_sequence_append(dn_sequence *sequence, dn_item item)
{
    if (sequence->count) {
        const dunnage_dtype dtype = dunnage_tensor_dtype(dn_sequence_at(*sequence, 0).tensor);
        DN_REQUIRE(dunnage_tensor_dtype(item.tensor) == dtype, "a sequence of %s cannot hold %s",
                   dunnage_dtype_name(dtype),
                   dunnage_dtype_name(dunnage_tensor_dtype(item.tensor)));
    }
    if (sequence->count < sequence->list->all.count)
        DN_TRY(take_own_list(sequence));
    return push(sequence, item);
}
