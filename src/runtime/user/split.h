/* How a launch of a user's kernel can be cut into launches on parts of its tensors. */
#ifndef DN_RUNTIME_SPLIT_H
#define DN_RUNTIME_SPLIT_H

#include "layout/narrow.h"
#include "runtime/queue/queue.h"

#include <dunnage/kernel.h>

/* Such a launch's first use is the tensor that it writes, and it has at most DN_MAX_OPERANDS. */
typedef struct dn_splits {
    size_t count;
    dunnage_split items[DN_MAX_RANK]; /* With the defaults filled in. */
    size_t result;                    /* The parameter that changes places with the first. */
    uint64_t whole_uses;              /* A bit for each that is never cut. */
} dn_splits;

/* From options whose parameters are checked. */
dunnage_status dn_splits_read(const dunnage_kernel_options *options, dn_splits *splits);

/* Takes a launch's uses from the parameters' order to the call's. Fails unless those that are cut
 * agree on the axes that are. */
dunnage_status dn_splits_arrange(const dn_splits *splits, size_t count, dn_use *uses);

/* A bit for each axis that can be cut. */
uint32_t dn_splits_axes(const dn_splits *splits);

/* What must be launched to get a box of the result: that and its halos, and all of the other axes.
 */
dn_box dn_splits_widen(const dn_splits *splits, const dn_view *result, const dn_box *box);

/* Shrinks the grid for all of the result to that for a box. */
void dn_splits_narrow_grid(const dn_splits *splits, const dn_view *result, const dn_box *box,
                           uint32_t groups[3]);

/* NULL unless the call is a launch that can be cut. */
const dn_splits *dn_call_splits(const dn_call *call);

/* A new call for tensors that are this box of those of such a launch. */
dunnage_status dn_call_narrow(const dn_call *call, const dn_view *result, const dn_box *box,
                              dn_call **piece);

#endif
