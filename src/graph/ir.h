/* A graph as plain data: values, which are storages, and a list of nodes, which are commands. A
 * value may have several writers, and be used as several types, so a pass checks what it relies on.
 */
#ifndef DN_GRAPH_IR_H
#define DN_GRAPH_IR_H

#include "graph/compact.h"
#include "graph/rewrite/term.h"
#include "runtime/queue/queue.h"

#include <dunnage/graph.h>

/* No value, node or buffer. */
#define DN_NONE UINT32_MAX

typedef enum dn_value_kind {
    DN_VALUE_RESULT,
    DN_VALUE_INPUT,
    DN_VALUE_OUTPUT,
    DN_VALUE_STATE,    /* Bound for each run, and updated in place. */
    DN_VALUE_GIVEN,    /* A constant from the host. */
    DN_VALUE_CAPTURED, /* One use of an ordinary tensor. Any two may be the same memory. */
} dn_value_kind;

/* Where a value is kept. Only fitting a graph to a budget moves any off the device. */
typedef enum dn_home {
    DN_HOME_DEVICE,
    DN_HOME_HOST,   /* Host memory that kernels and the copy engine reach. */
    DN_HOME_CALLER, /* A given constant that stays at `data`. Unless the device is the CPU, all that
                     * reads it is a copy of bytes to the device. */
} dn_home;

typedef struct dn_value {
    dn_value_kind kind;
    dn_home home;
    bool constant;  /* dn_pass_constants found that it follows from given constants alone. */
    bool written;   /* By some node. */
    bool owns_data; /* `data` is the graph's own copy. */
    bool lasting;   /* `data` stays valid for as long as the graph's programs live. */
    bool held;      /* The workspace has this weight on the device already, so it costs nothing. */
    uint32_t label;
    uint32_t port; /* Its number among the inputs, the outputs or the states. */
    int widest;    /* The bits of the widest type that it was traced as. */
    int64_t bits;  /* Of all its elements. */
    uint64_t size;
    const dn_compact *view; /* Of the tensor that it was made for. NULL if captured. */
    const void *data;
    dn_storage *captured; /* Retained. */
} dn_value;

/* A term, with what most passes need of it at hand. */
typedef struct dn_stored_term {
    dn_compact *job; /* NULL in an opaque node. */
    uint32_t values[DN_MAX_OPERANDS];
    uint64_t read_bytes, written_bytes;
    uint8_t operand_count;
    uint8_t writes;     /* A bit for each operand. */
    uint8_t overwrites; /* The operands whose memory the destination may take. */
    bool copy;          /* It changes no element, and has neither maps nor indices. */
} dn_stored_term;

typedef enum dn_node_kind {
    DN_NODE_MOVE,    /* Moves into different elements of one value. */
    DN_NODE_COMPUTE, /* One job of another kind. */
    /* The rest are opaque: their terms only list the values that they use. */
    DN_NODE_CALL, /* Of a user's kernel. */
    DN_NODE_PLACEHOLDER,
} dn_node_kind;

typedef struct dn_node {
    dn_node_kind kind;
    uint32_t label;
    uint32_t lingers;  /* Its operands keep their memory for this many more nodes. */
    bool reloads;      /* It is a piece of the load, which a fitted run repeats. */
    size_t term_count; /* 0 once it is removed. */
    dn_stored_term *terms;
    dn_call *call; /* Retained. */
    dn_use *uses;  /* Of the call, without their storages: one for each of the terms' operands. */
} dn_node;

typedef struct dn_port {
    uint32_t value, label;
    dn_view view;
} dn_port;

typedef DN_ARRAY(dn_port) dn_ports;

typedef struct dn_ir {
    dunnage_device *device;        /* Retained. */
    dunnage_graph_options options; /* With the defaults filled in, and no workspace. */
    DN_ARRAY(dn_value) values;
    size_t borrowed_values; /* What the first values point to belongs to another graph. */
    DN_ARRAY(dn_node) nodes;
    size_t load_count; /* The first nodes compute constants, and run once, at load. */
    dn_ports inputs, outputs, states;
    DN_ARRAY(char) labels;
    dn_scratch memory;       /* Of the values' views, and the nodes' terms and uses. */
    bool later_shape;        /* Its extents vary, and its workspace has a program for others. */
    bool in_place, residual; /* Moves, and other jobs, may write over an operand that ends there. */
} dn_ir;

/* The caller frees `ir`, also on failure. That leaves it zeroed, and harmless to free again. */
dunnage_status dn_ir_init(dn_ir *ir, dunnage_device *device, const dunnage_graph_options *options);
void dn_ir_free(dn_ir *ir);

/* Starts a graph with the values, ports and load of `whole`, which must outlive it, and no run. The
 * caller frees it, also on failure. */
dunnage_status dn_ir_derive(const dn_ir *whole, dn_ir *ir);

/* Frees or forgets the constants' elements, which only compiling reads. */
void dn_ir_drop_data(dn_ir *ir);

/* Label 0 is empty. */
dunnage_status dn_ir_add_label(dn_ir *ir, const char *text, uint32_t *label);

/* A value of this kind and label for a tensor with the dense `view`. */
dunnage_status dn_ir_add_value(dn_ir *ir, dn_value_kind kind, uint32_t label, const dn_view *view,
                               uint32_t *value);
dunnage_status dn_ir_add_captured(dn_ir *ir, dn_storage *storage, uint32_t *value);

/* Takes the node over, also on failure. */
dunnage_status dn_ir_add_node(dn_ir *ir, dn_node *node);

/* Appends a node of these jobs: several moves, or one of any kind. */
dunnage_status dn_ir_add_terms(dn_ir *ir, uint32_t label, size_t count, const dn_term *terms);

/* Appends a copy of a node, which may be another graph's. */
dunnage_status dn_ir_copy_node(dn_ir *ir, const dn_node *node);

/* Closes the gaps that removed nodes left. */
void dn_ir_compact(dn_ir *ir);

/* Whether the device has a kernel for a job that a pass made. */
bool dn_ir_can_run(const dn_ir *ir, const dn_job *job);

/* Replaces what `stored`, which may be zeroed, held. */
dunnage_status dn_term_store(const dn_term *term, dn_stored_term *stored);
void dn_term_load(const dn_stored_term *stored, dn_term *term);

/* Whether the fields beside the job still describe `term`, which was loaded from `stored`. */
bool dn_term_is_current(const dn_stored_term *stored, const dn_term *term);

/* Frees the node's jobs and its call. */
void dn_node_remove(dn_node *node);

static inline bool dn_node_is_opaque(const dn_node *node)
{
    return node->kind != DN_NODE_MOVE && node->kind != DN_NODE_COMPUTE;
}

/* Of a node that is not opaque. */
static inline uint32_t dn_node_result(const dn_node *node)
{
    return node->terms[0].values[DN_DESTINATION];
}

static inline const char *dn_ir_label(const dn_ir *ir, uint32_t label)
{
    return ir->labels.items + label;
}

/* NULL for a kind of value that has no ports. */
static inline const dn_ports *dn_ir_ports(const dn_ir *ir, dn_value_kind kind)
{
    if (kind == DN_VALUE_STATE)
        return &ir->states;
    return kind == DN_VALUE_INPUT ? &ir->inputs : kind == DN_VALUE_OUTPUT ? &ir->outputs : NULL;
}

/* Whether the value is the caller's memory, which outlasts the run and is written where it is. */
static inline bool dn_value_persists(const dn_value *value)
{
    return value->kind == DN_VALUE_STATE || value->kind == DN_VALUE_CAPTURED;
}

static inline bool dn_ir_is_bound(const dn_ir *ir, uint32_t value)
{
    const dn_value_kind kind = ir->values.items[value].kind;
    return kind == DN_VALUE_STATE || (kind == DN_VALUE_INPUT && ir->options.bind_inputs) ||
           (kind == DN_VALUE_OUTPUT && ir->options.bind_outputs);
}

static inline bool dn_ir_in_arena(const dn_ir *ir, uint32_t value)
{
    const dn_value *known = &ir->values.items[value];
    return !known->constant && known->kind != DN_VALUE_CAPTURED && !dn_ir_is_bound(ir, value);
}

/* What orders accesses to a value. All captured values share the one past the last. */
static inline size_t dn_ir_slot(const dn_ir *ir, uint32_t value)
{
    return ir->values.items[value].kind == DN_VALUE_CAPTURED ? ir->values.count : value;
}

/* Walks each operand of each term: for (dn_use_cursor use = {0}; dn_node_next(node, &use);) */
typedef struct dn_use_cursor {
    uint32_t value;
    bool writes;
    size_t term;
    int walked; /* Of that term's operands. */
} dn_use_cursor;

static inline bool dn_node_next(const dn_node *node, dn_use_cursor *use)
{
    if (use->walked && use->walked == node->terms[use->term].operand_count) {
        use->term++;
        use->walked = 0;
    }
    if (use->term >= node->term_count)
        return false;
    use->value = node->terms[use->term].values[use->walked];
    use->writes = node->terms[use->term].writes >> use->walked++ & 1;
    return true;
}

/* A zeroed table with room for `count` entries and one more, or NULL. */
#define DN_TABLE(type, count) ((type *)calloc((count) + 1, sizeof(type)))

#endif
