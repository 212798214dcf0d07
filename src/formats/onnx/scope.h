/* The names of one graph while it is read. A subgraph has names of its own, and sees those of the
 * graphs around it. */
#ifndef DN_FORMATS_ONNX_SCOPE_H
#define DN_FORMATS_ONNX_SCOPE_H

#include "formats/onnx/model.h"

typedef struct dn_onnx_scope {
    dunnage_model *model;
    struct dn_onnx_scope *outer; /* NULL for the main graph. */
    uint32_t graph;              /* As in a dn_onnx_value. */
    int depth;

    dn_names names;
    DN_ARRAY(uint32_t) values; /* For each name, also for the outer ones that the graph has read. */
} dn_onnx_scope;

void dn_onnx_scope_free(dn_onnx_scope *scope);

/* Fails if `count` has reached one of the model's limits. */
dunnage_status dn_onnx_check_limit(size_t count, int limit, const char *what);

/* A new value of this graph, which no name leads to. */
dunnage_status dn_onnx_scope_add(dn_onnx_scope *scope, dn_bytes name, uint32_t *value);

/* The graph's own value of this name, which is added if it is new. */
dunnage_status dn_onnx_scope_declare(dn_onnx_scope *scope, dn_bytes name, uint32_t *value);

/* The value of this name in the nearest graph that has declared it. Nodes come in any order, so a
 * subgraph declares its names first, and the main graph takes those that no other has. */
dunnage_status dn_onnx_scope_resolve(dn_onnx_scope *scope, dn_bytes name, uint32_t *value);

#endif
