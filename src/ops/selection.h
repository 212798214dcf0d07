/* Which elements of a tensor some indices pick. A gather reads them, and a scatter writes them. */
#ifndef DN_OPS_SELECTION_H
#define DN_OPS_SELECTION_H

#include "ops/op.h"

typedef enum dn_selection_kind {
    DN_SELECT_SLICES,   /* As ONNX's Gather. */
    DN_SELECT_ELEMENTS, /* As GatherElements. */
    DN_SELECT_TUPLES,   /* As GatherND. */
} dn_selection_kind;

typedef struct dn_selection {
    dunnage_index_options options;
    dunnage_tensor *indices; /* Retained. */
    dn_view picked;          /* The indices, stretched to the shape of what they pick. */
    int from[DN_MAX_RANK];   /* The tensor's axis that each of those follows, or DN_NEW_AXIS. */
    int first, count;        /* The tensor's axes that are indexed. */
    int64_t spacing;         /* Between the indices of one tuple. */
    dn_view whole;           /* The tensor's. */
} dn_selection;

/* Checks an op's arguments; `axis` does not count for tuples. The caller releases `indices`. */
dunnage_status dn_selection_create(dunnage_queue *queue, dn_selection_kind kind,
                                   const dunnage_tensor *tensor, const dunnage_tensor *indices,
                                   int axis, const dunnage_index_options *options,
                                   dn_selection *selection);

static inline dn_axes dn_selection_axes(const dn_selection *selection)
{
    return ((1u << selection->count) - 1) << selection->first;
}

/* Makes a plain move indexed, on its source's side or, with `scatter`, on its destination's. */
void dn_selection_lower(const dn_selection *selection, bool scatter, dn_task *task);

/* The quantization of the picked elements. */
dunnage_status dn_selection_quantization(dunnage_queue *queue, const dn_selection *selection,
                                         const dn_quantization *quantization,
                                         dn_quantization *result);

#endif
