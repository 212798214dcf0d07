/* What control flow shares with the ops on sequences. */
#ifndef DN_FORMATS_ONNX_OPS_SEQUENCE_H
#define DN_FORMATS_ONNX_OPS_SEQUENCE_H

#include "formats/onnx/import.h"

/* Concatenates or stacks a sequence that is not empty: on the host, if `on_host` allows that and
 * all of it is there. */
dn_item dn_import_join(dn_import *node, dn_sequence sequence, int64_t axis, bool stack,
                       bool on_host);

#endif
