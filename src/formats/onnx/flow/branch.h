/* A model without the Ifs that a state has no need of. */
#ifndef DN_FORMATS_ONNX_FLOW_BRANCH_H
#define DN_FORMATS_ONNX_FLOW_BRANCH_H

#include "formats/onnx/ops.h"

/* Gives its input 1 if input 0 is true, and else input 2. */
extern const dn_onnx_op dn_branch_choice_op;

/* In the main graph, each If whose condition is this value gives way to its first branch, as a
 * merged decoder does when it has a past. The value may be DN_NO_NAME. An If that chooses between
 * constants by shapes, as Phi-3 chooses its rotary tables, gives way to dn_branch_choice_op.
 *
 * The result has the same ports and numbers of values, and borrows all else from `model`. Only
 * internal functions may be given it. */
dunnage_status dn_branch_create(const dunnage_model *model, uint32_t condition,
                                dunnage_model **branch);

/* NULL is harmless. */
void dn_branch_free(dunnage_model *branch);

#endif
