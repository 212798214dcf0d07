/* Sequences of tensors. One never changes, but those that begin alike share a list, so that
 * appending in a loop takes constant time. */
#ifndef DN_FORMATS_ONNX_SEQUENCE_H
#define DN_FORMATS_ONNX_SEQUENCE_H

#include "base/array.h"

#include <dunnage/tensor.h>

#include <assert.h>

/* A tensor of the immediate queue, or of the queue that the model is imported to. */
typedef struct dn_item {
    dunnage_tensor *tensor;
    bool on_host;
} dn_item;

typedef struct dn_item_list {
    size_t references;
    DN_ARRAY(dn_item) all;
} dn_item_list;

/* The first `count` of a list. Zero-initialised, it is no sequence, not even an empty one. */
typedef struct dn_sequence {
    dn_item_list *list;
    size_t count;
} dn_sequence;

dunnage_status dn_sequence_create(dn_sequence *sequence);
dn_sequence dn_sequence_retain(dn_sequence sequence);
void dn_sequence_release(dn_sequence sequence);

/* Retains the tensor. The sequence is still to be released after a failure. */
dunnage_status dn_sequence_append(dn_sequence *sequence, dn_item item);

static inline dn_item dn_sequence_at(dn_sequence sequence, size_t index)
{
    assert(sequence.list && index < sequence.count);
    return sequence.list->all.items[index];
}

#endif
