/* Pad, on its own and as a part of the convolution that reads it. */
#ifndef DN_FORMATS_ONNX_PAD_H
#define DN_FORMATS_ONNX_PAD_H

#include "formats/onnx/window.h"

dunnage_tensor *dn_import_pad(dn_import *node);

/* Exporters write TensorFlow's and causal padding as a Pad in front of a Conv. If the node's input
 * `x` is such zeros around another tensor, this adds them to the window and gives that tensor. */
dunnage_tensor *dn_import_fold_pad(dn_import *node, dunnage_tensor *x, dn_import_window *window);

#endif
