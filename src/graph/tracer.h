/* The tracer behind a graph's queue: it turns commands into nodes. */
#ifndef DN_GRAPH_TRACER_H
#define DN_GRAPH_TRACER_H

#include "graph/ir.h"

typedef struct dn_graph_tracer {
    dn_tracer base;
    dn_ir ir;            /* Zeroed once the graph is planned. */
    uint32_t label;      /* For what is traced next. */
    bool updates_inputs; /* An input that is written becomes a state. */
} dn_graph_tracer;

/* The caller frees the tracer's `ir`, also on failure. */
dunnage_status dn_tracer_init(dn_graph_tracer *tracer, dunnage_device *device,
                              const dunnage_graph_options *options);

/* Fails once the graph is planned. */
dunnage_status dn_tracer_check_open(const dn_graph_tracer *tracer);

/* A storage for a new value with this dense view. */
dunnage_status dn_tracer_add_storage(dn_graph_tracer *tracer, dn_value_kind kind,
                                     const dn_view *view, dn_storage **storage);

/* A node that uses these tensors in ways that the graph does not know. `call` may be NULL, for a
 * placeholder. */
dunnage_status dn_tracer_add_opaque(dn_graph_tracer *tracer, dn_call *call, size_t count,
                                    const dn_use *uses);

#endif
