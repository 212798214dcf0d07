/* Matches what a caller gives to a model's inputs. */
#ifndef DN_FORMATS_ONNX_ARGUMENTS_H
#define DN_FORMATS_ONNX_ARGUMENTS_H

#include "formats/onnx/model.h"

typedef struct dn_onnx_argument {
    const dn_onnx_port *port;
    bool given;             /* If not, only `port` is set. */
    dn_ndarray array;       /* It borrows the caller's data, which may be NULL. */
    dunnage_tensor *tensor; /* Borrowed. If there is one, the array has only its type and shape. */
} dn_onnx_argument;

typedef DN_ARRAY(dn_onnx_argument) dn_onnx_arguments;

/* Replaces the content of `arguments` with the given inputs, checked and in their order, and then
 * the others that are not optional. The caller frees its items, also after a failure. `held`, which
 * may be NULL, marks the inputs that a state holds, and those are left out. */
dunnage_status dn_onnx_match_arguments(const dunnage_model *model, size_t count,
                                       const dunnage_model_input *inputs, const bool *held,
                                       dn_onnx_arguments *arguments);

/* Fails unless the port takes this type and shape. */
dunnage_status dn_onnx_check_port(const dn_onnx_port *port, dunnage_dtype dtype, int rank,
                                  const int64_t *shape);

/* Bytes that tell programs apart. */
typedef DN_ARRAY(uint8_t) dn_onnx_key;

dunnage_status dn_onnx_key_append(dn_onnx_key *key, const void *data, size_t size);

/* The argument's place, type and rank, and perhaps its shape. */
dunnage_status dn_onnx_key_append_type(dn_onnx_key *key, const dn_onnx_argument *argument,
                                       bool with_shape);

static inline bool dn_onnx_key_equal(const dn_onnx_key *a, const dn_onnx_key *b)
{
    return dn_text_equal((dn_bytes){a->items, a->count}, (dn_bytes){b->items, b->count});
}

#endif
