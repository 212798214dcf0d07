/* A model as it is when one of its inputs is true. States see a merged decoder so. */
#ifndef DN_FORMATS_ONNX_FLOW_BRANCH_H
#define DN_FORMATS_ONNX_FLOW_BRANCH_H

#include "formats/onnx/model.h"

/* Each If of the main graph whose condition is this value gives way to its first branch. The result
 * has the same ports and numbers of values, and borrows all else from `model`. Only internal
 * functions may be given it. */
dunnage_status dn_branch_create(const dunnage_model *model, uint32_t condition,
                                dunnage_model **branch);

/* NULL is harmless. */
void dn_branch_free(dunnage_model *branch);

#endif
