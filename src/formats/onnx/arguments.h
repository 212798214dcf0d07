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
 * the others that are not optional. The caller frees its items, also after a failure. */
dunnage_status dn_onnx_match_arguments(const dunnage_model *model, size_t count,
                                       const dunnage_model_input *inputs,
                                       dn_onnx_arguments *arguments);

#endif
