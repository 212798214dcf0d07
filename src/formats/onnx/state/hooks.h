/* Where the importer's attention meets a state's cache. Each needs `node->values->step`. */
#ifndef DN_FORMATS_ONNX_STATE_HOOKS_H
#define DN_FORMATS_ONNX_STATE_HOOKS_H

#include "formats/onnx/import.h"

/* If the node's input `past_input` and the next are paged: appends the new keys and values to them,
 * replaces those by the present ones, and returns true. */
bool dn_step_append(dn_import *node, uint32_t past_input, dunnage_tensor **k, dunnage_tensor **v);

/* If the keys and values are a layer's present: replaces them by its pools, and completes the
 * options. `any_length` says that those would be the same for a past of any other length. */
void dn_step_read_pages(dn_import *node, dunnage_tensor **k, dunnage_tensor **v, bool any_length,
                        dunnage_attention_options *options);

/* A mask also has columns for the padding that ends every sequence, which the pages have dropped.
 */
dunnage_tensor *dn_step_cut_mask(dn_import *node, dunnage_tensor *mask);

#endif
