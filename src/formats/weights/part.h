/* A tensor or a slice of it, as bytes of its file. */
#ifndef DN_FORMATS_WEIGHTS_PART_H
#define DN_FORMATS_WEIGHTS_PART_H

#include "formats/weights/catalog.h"

typedef struct dn_part {
    size_t index;
    const dn_stored_tensor *tensor;
    /* Within the tensor, with its axes in the file's order. Blocks are rows of uint8. */
    dn_view view;
    bool as_bytes;
} dn_part;

bool dn_stored_type_is_supported(const dn_stored_type *type);

dunnage_status dn_part_locate(const dunnage_weights *weights, const dunnage_weights_part *asked,
                              dn_part *part);

static inline uint64_t dn_part_size(const dn_part *part)
{
    return dn_dtype_bytes(part->view.dtype, dn_view_count(&part->view));
}

/* The part as the caller sees it, from a contiguous tensor of its view's type and shape. */
dunnage_status dn_part_present(const dn_part *part, dunnage_tensor *stored,
                               dunnage_tensor **tensor);

#endif
