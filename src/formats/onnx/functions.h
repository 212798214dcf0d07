/* A model's local functions, which are inlined as its nodes are read. */
#ifndef DN_FORMATS_ONNX_FUNCTIONS_H
#define DN_FORMATS_ONNX_FUNCTIONS_H

#include "formats/names.h"

/* Zero-initialised, there are none. */
typedef struct dn_onnx_functions {
    dn_names keys; /* Each one's domain, name and overload. They number the bodies. */
    DN_ARRAY(dn_bytes) bodies;
    DN_ARRAY(void *) owned; /* The keys, and the nodes of each call in the graph. */
    uint64_t calls;         /* So far. */
    uint64_t bytes_left;    /* That inlining may still read and write. */
} dn_onnx_functions;

/* Indexes the functions of a ModelProto. */
dunnage_status dn_onnx_functions_read(dn_onnx_functions *functions, dn_bytes file);
void dn_onnx_functions_free(dn_onnx_functions *functions);

/* If the node calls a function, `*graph` becomes a GraphProto of the nodes that stand for it, none
 * of which is a call. They last as long as `functions`. If not, its data is NULL. */
dunnage_status dn_onnx_inline(dn_onnx_functions *functions, dn_bytes node, dn_bytes *graph);

#endif
