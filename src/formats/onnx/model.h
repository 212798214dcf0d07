/* A parsed model. Whatever is dn_bytes points into the file.
 *
 * Opening goes read.c (names and nodes), link.c (order, and what each value is needed for), then
 * constants.c and ports.c. Each takes time linear in the file, and only subgraphs and calls of
 * functions recurse. The values and nodes of subgraphs are in the same tables as the others. */
#ifndef DN_FORMATS_ONNX_MODEL_H
#define DN_FORMATS_ONNX_MODEL_H

#include "base/refcount.h"
#include "formats/names.h"
#include "formats/onnx/flow/code.h"
#include "formats/onnx/functions.h"
#include "formats/onnx/schema.h"
#include "formats/tensor_proto.h"

#include <dunnage/model.h>

enum {
    DN_ONNX_NEWEST_OPSET = 29,
    DN_ONNX_MAX_NODES = 1000000,
    DN_ONNX_MAX_VALUES = 2000000,
    DN_ONNX_MAX_EDGES = 16000000,
    DN_ONNX_MAX_ATTRIBUTES = 4000000,
    DN_ONNX_MAX_PORTS = 100000,
    DN_ONNX_MAX_NESTING = 32,
    DN_ONNX_DEFAULT_LOOP_LIMIT = 1000000,
};

typedef struct dn_onnx_op dn_onnx_op;

/* A tensor; inside the model, also a sequence or an optional. */
typedef struct dn_onnx_value {
    dn_bytes name;
    dn_bytes type;        /* Its TypeProto, if the file gives one. */
    dn_bytes initializer; /* Its TensorProto or SparseTensorProto, if it has one. */
    dn_ndarray *constant; /* Decoded from the initializer or the Constant node, if it is used. */
    uint32_t producer;    /* A node's number plus one, or 0. */
    uint32_t input;       /* An input's number plus one, or 0. */
    uint32_t graph;       /* The number of the body that it belongs to plus one, or 0. */
    bool parameter;       /* It is an input of that body. */
    bool sparse;          /* Its initializer is. */
    bool used;            /* An output depends on it. */
    bool weight;          /* It follows from initializers and shapes alone. */
    bool on_host;         /* Its elements decide shapes, so building must compute them. */
} dn_onnx_value;

typedef struct dn_onnx_attribute {
    dn_bytes name;
    dn_bytes fields; /* Of its AttributeProto, from the first that is not its name. */
} dn_onnx_attribute;

typedef struct dn_onnx_node {
    dn_bytes message;     /* Its NodeProto. */
    dn_bytes name;        /* As in its dn_onnx_identity. */
    const dn_onnx_op *op; /* NULL if the library lacks it. */
    uint32_t first_edge;  /* Its inputs and then its outputs, in the model's `edges`. */
    uint32_t input_count, output_count;
    uint32_t first_attribute, attribute_count; /* In the model's; none without an op. */
    bool used, on_host;                        /* As any of its outputs. */

    /* Its last inputs are the outer values that its bodies read. */
    uint32_t captured_count;
    uint32_t bodies[2]; /* Numbers plus one, or 0: an If's two branches, or a loop's body. */
    uint32_t graph;     /* As its outputs'. */
} dn_onnx_node;

/* A subgraph. */
typedef struct dn_onnx_body {
    uint32_t first_edge; /* Its inputs and then its outputs. */
    uint32_t input_count, output_count;
    uint32_t first_node, end_node; /* Its nodes, among those of the subgraphs within it. */
    uint32_t owner;                /* The node that has it. */
    uint32_t turn;                 /* A value of the library's, which counts a loop's turns. */
    uint32_t head;                 /* The step in front of its nodes. */
    uint32_t end;                  /* Of a node's first body: the step after the node's last. */
} dn_onnx_body;

/* A declared type, with -1 for what is not known. */
typedef struct dn_onnx_type {
    dunnage_dtype dtype;
    const char *name; /* Of the element type, or such as "sequence". */
    int rank;
    int64_t shape[DN_MAX_RANK];
    dn_bytes symbols[DN_MAX_RANK];
} dn_onnx_type;

typedef struct dn_onnx_port {
    uint32_t value;
    dunnage_dtype dtype;
    int rank;
    int64_t shape[DN_MAX_RANK];
    const char *symbols[DN_MAX_RANK];
    char *name; /* The symbols follow it in one allocation. */
} dn_onnx_port;

typedef DN_ARRAY(dn_onnx_port) dn_onnx_ports;

struct dunnage_model {
    dn_refcount references;
    dn_file file;                   /* Empty if the caller owns the bytes. */
    void (*release)(void *context); /* NULL unless the caller has shared that with the model. */
    void *context;
    bool allow_missing_ops, allow_missing_weights;
    int64_t opset;

    dn_onnx_functions functions;
    DN_ARRAY(dn_onnx_value) values;
    DN_ARRAY(dn_onnx_node) nodes;
    DN_ARRAY(dn_onnx_body) bodies;
    DN_ARRAY(dn_onnx_attribute) attributes;
    DN_ARRAY(uint32_t) edges; /* Values' numbers, or DN_NO_NAME for an omitted one. */
    DN_ARRAY(uint32_t) order; /* The main graph's nodes, each after those that it reads from. */
    dn_flow_code code;        /* All nodes, in that order. */
    bool has_flow;            /* An output depends on a body, a sequence or a count of data. */
    bool has_cuts;            /* That, or a shape depends on what the device should compute. */
    dn_onnx_ports inputs, outputs;
    dn_names input_names;   /* Over the ports' copies, so that a kept program needs no file. */
    size_t required_inputs; /* The first ones; the rest have initializers. */

    dn_names locations; /* Of external data; numbers the files. */
    DN_ARRAY(dn_file) external_files;
    uint64_t sparse_zero_bytes; /* What its sparse tensors take beyond their usual limit. */
};

dunnage_status dn_onnx_read(dunnage_model *model, dn_bytes file);
dunnage_status dn_onnx_link(dunnage_model *model);
dunnage_status dn_onnx_refuse_missing_ops(const dunnage_model *model);

/* `path` is NULL for a model in memory. */
dunnage_status dn_onnx_decode_constants(dunnage_model *model, const char *path);
dunnage_status dn_onnx_describe_ports(dunnage_model *model);

/* From a SparseTensorProto and its two decoded parts. */
dunnage_status dn_onnx_make_dense(dunnage_model *model, dn_bytes message, const dn_ndarray *values,
                                  const dn_ndarray *indices, dn_ndarray *dense);

/* Fails if one of the model's files was written to since it was opened. */
dunnage_status dn_onnx_check_files(const dunnage_model *model);

/* Fails for a type that is not a supported tensor, but still gives its name and any shape. */
dunnage_status dn_onnx_type_read(dn_bytes message, dn_onnx_type *type);

static inline const uint32_t *dn_onnx_inputs(const dunnage_model *model, const dn_onnx_node *node)
{
    return model->edges.items + node->first_edge;
}

static inline const uint32_t *dn_onnx_outputs(const dunnage_model *model, const dn_onnx_node *node)
{
    return dn_onnx_inputs(model, node) + node->input_count;
}

/* DN_NO_NAME for one that is omitted, and past those that the file gives the node. */
static inline uint32_t dn_onnx_input(const dunnage_model *model, const dn_onnx_node *node,
                                     uint32_t index)
{
    return index < node->input_count - node->captured_count ? dn_onnx_inputs(model, node)[index]
                                                            : DN_NO_NAME;
}

static inline const dn_onnx_body *dn_onnx_body_of(const dunnage_model *model,
                                                  const dn_onnx_node *node, int which)
{
    return &model->bodies.items[node->bodies[which] - 1];
}

static inline bool dn_onnx_is_defined(const dn_onnx_value *value)
{
    return value->producer || value->input || value->parameter || value->initializer.size;
}

static inline dn_bytes dn_onnx_name(const dunnage_model *model, uint32_t value)
{
    return model->values.items[value].name;
}

/* What a node is called in messages. One with no name takes its first output's. */
typedef struct dn_onnx_identity {
    dn_bytes name, op_type;
    dn_bytes domain; /* Empty for ONNX's own. */
} dn_onnx_identity;

dn_onnx_identity dn_onnx_identify(dn_bytes node);
bool dn_onnx_is_default_domain(dn_bytes domain);

/* NULL if the node has none of this name. */
const dn_onnx_attribute *dn_onnx_attribute_of(const dunnage_model *model, const dn_onnx_node *node,
                                              const char *name);

/* A node's whole AttributeProto of this name; empty if there is none. */
dunnage_status dn_onnx_find_attribute(dn_bytes node, const char *name, dn_bytes *attribute);

/* Pass `status` on, with the node or the value named before the message of a failure. */
dunnage_status dn_onnx_within_node(const dn_onnx_node *node, dunnage_status status);
dunnage_status dn_onnx_within_value(const dunnage_model *model, const char *role, uint32_t value,
                                    dunnage_status status);

#endif
