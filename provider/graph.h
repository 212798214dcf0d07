/* One of ONNX Runtime's graphs as plain data. Names and handles are borrowed from it. */
#ifndef EP_GRAPH_H
#define EP_GRAPH_H

#include "provider.h"

typedef struct ep_value {
    const OrtValueInfo *handle; /* NULL for an operand that is omitted. */
    const char *name;
    ONNXTensorElementDataType element; /* Undefined for what is no tensor, such as a sequence. */
    int rank;                          /* -1 if it is not known. */
    int64_t shape[EP_MAX_RANK + 1];    /* -1 for an extent that is not. A higher rank is cut. */
    bool constant;                     /* An initializer that no run can replace. */
    bool outer;                        /* It belongs to a graph around this one. */
} ep_value;

typedef struct ep_values {
    size_t count;
    ep_value *items;
} ep_values;

typedef struct ep_graph ep_graph;

typedef struct ep_node {
    const OrtNode *handle;
    size_t id;
    const char *name, *op, *domain;
    const char *provider; /* The one that has taken it; else NULL or empty. */
    ep_values inputs;     /* Its operands, and then the outer values that its bodies read. */
    size_t operand_count;
    ep_values outputs;
    size_t body_count;
    ep_graph *bodies;
} ep_node;

struct ep_graph {
    const char *attribute; /* Of a body: its name in its node. */
    ep_values inputs, outputs;
    size_t node_count;
    ep_node *nodes; /* Each comes after those that it reads from. */
};

/* Free what these fill also after a failure. A fused node has only its inputs and outputs. */
OrtStatus *ep_graph_read(const OrtGraph *handle, ep_graph *graph);
OrtStatus *ep_node_read(const OrtNode *handle, ep_node *node);
OrtStatus *ep_fused_node_read(const OrtNode *handle, ep_node *node);
void ep_graph_free(ep_graph *graph);
void ep_node_free(ep_node *node);

/* The version of ONNX's own operator set. */
OrtStatus *ep_graph_get_opset(const OrtGraph *handle, int64_t *opset);

/* Fills in the element type, the rank and the shape. */
OrtStatus *ep_value_read_tensor(const OrtValue *tensor, ep_value *value);

#endif
