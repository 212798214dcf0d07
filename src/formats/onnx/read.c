/* From the file's bytes to named values and the nodes between them. */
#include "formats/onnx/ops.h"
#include "formats/onnx/scope.h"

#include <inttypes.h>
#include <stdlib.h>

static dunnage_status read_attribute(dunnage_model *model, dn_bytes message)
{
    DN_TRY(dn_onnx_check_limit(model->attributes.count, DN_ONNX_MAX_ATTRIBUTES, "attributes"));
    dn_onnx_attribute attribute = {0};
    dn_pb_reader field = dn_pb_read(message);
    for (size_t left = message.size; dn_pb_next(&field); left = field.stream.bytes_left) {
        if (field.tag == DN_ATTRIBUTE_NAME)
            attribute.name = field.bytes;
        else if (attribute.fields.size == 0)
            attribute.fields = (dn_bytes){field.end - left, left};
    }
    DN_TRY(dn_pb_check(&field));
    return DN_ARRAY_PUSH(&model->attributes, attribute);
}

static dunnage_status read_attributes(dunnage_model *model, dn_onnx_node *node)
{
    node->first_attribute = (uint32_t)model->attributes.count;
    for (dn_pb_reader field = dn_pb_read(node->message); dn_pb_find(&field, DN_NODE_ATTRIBUTE);) {
        DN_TRY(read_attribute(model, field.bytes));
        node->attribute_count++;
    }
    return DUNNAGE_OK;
}

static dunnage_status add_edge(dunnage_model *model, uint32_t value, uint32_t *count)
{
    DN_TRY(dn_onnx_check_limit(model->edges.count, DN_ONNX_MAX_EDGES, "operands"));
    ++*count;
    return DN_ARRAY_PUSH(&model->edges, value);
}

static dunnage_status read_edges(dn_onnx_scope *scope, dn_bytes node, uint32_t tag, uint32_t *count)
{
    dn_pb_reader field = dn_pb_read(node);
    while (dn_pb_find(&field, tag)) {
        uint32_t value = DN_NO_NAME;
        if (field.bytes.size)
            DN_TRY(dn_onnx_scope_resolve(scope, field.bytes, &value));
        DN_TRY(add_edge(scope->model, value, count));
    }
    return dn_pb_check(&field);
}

static dunnage_status fail_defined_twice(const dunnage_model *model, uint32_t value)
{
    const dn_bytes name = dn_onnx_name(model, value);
    return DN_FAIL(DUNNAGE_BAD_FILE, "the tensor '%.*s' is defined twice", DN_TEXT(name));
}

/* ---- Nodes ---- */

typedef DN_ARRAY(uint32_t) value_list;

static dunnage_status read_body(dn_onnx_scope *outer, dn_bytes graph, value_list *captured,
                                uint32_t *number);

/* The outer values that bodies read count as the node's inputs, which orders it after them. An op
 * that the library lacks may have any number of bodies. */
static dunnage_status read_bodies(dn_onnx_scope *scope, dn_onnx_node *node, value_list *captured)
{
    for (dn_pb_reader attribute = dn_pb_read(node->message);
         dn_pb_find(&attribute, DN_NODE_ATTRIBUTE);) {
        uint32_t number = 0;
        dn_bytes name = {0};
        for (dn_pb_reader field = dn_pb_read(attribute.bytes); dn_pb_next(&field);) {
            if (field.tag == DN_ATTRIBUTE_NAME)
                name = field.bytes;
            else if (field.tag == DN_ATTRIBUTE_GRAPH || field.tag == DN_ATTRIBUTE_GRAPHS)
                DN_TRY(read_body(scope, field.bytes, captured, &number));
        }
        const bool branches = node->op && node->op->kind == DN_OP_IF;
        if (dn_text_is(name, branches ? "then_branch" : "body"))
            node->bodies[0] = number;
        else if (branches && dn_text_is(name, "else_branch"))
            node->bodies[1] = number;
    }
    return DUNNAGE_OK;
}

static dunnage_status read_inputs(dn_onnx_scope *scope, dn_onnx_node *node)
{
    value_list captured = {0};
    dunnage_status status = DUNNAGE_OK;
    if (!node->op || dn_onnx_has_bodies(node->op))
        status = read_bodies(scope, node, &captured);
    node->first_edge = (uint32_t)scope->model->edges.count;
    if (!status)
        status = read_edges(scope, node->message, DN_NODE_INPUT, &node->input_count);
    for (size_t i = 0; !status && i < captured.count; i++)
        status = add_edge(scope->model, captured.items[i], &node->input_count);
    node->captured_count = (uint32_t)captured.count;
    free(captured.items);
    return status;
}

static dunnage_status read_node(dn_onnx_scope *scope, dn_bytes message)
{
    dunnage_model *model = scope->model;
    const dn_onnx_identity identity = dn_onnx_identify(message);
    dn_onnx_node node = {
        .message = message,
        .name = identity.name,
        .op = dn_onnx_find_op(identity.domain, identity.op_type),
        .graph = scope->graph,
    };
    DN_TRY(read_inputs(scope, &node));
    if (node.op)
        DN_TRY(dn_onnx_within_node(&node, read_attributes(model, &node)));
    DN_TRY(read_edges(scope, message, DN_NODE_OUTPUT, &node.output_count));
    if (identity.op_type.size == 0 || node.output_count == 0)
        return DN_FAIL(DUNNAGE_BAD_FILE, "node number %zu has no %s", model->nodes.count,
                       node.output_count ? "op" : "outputs");
    if (node.op && !node.op->domain && model->opset == 0)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the model states no ONNX opset; is the file truncated?");
    DN_TRY(dn_onnx_check_limit(model->nodes.count, DN_ONNX_MAX_NODES, "nodes"));
    DN_TRY(DN_ARRAY_PUSH(&model->nodes, node));

    for (uint32_t i = 0; i < node.output_count; i++) {
        const uint32_t output = dn_onnx_outputs(model, &node)[i];
        if (output == DN_NO_NAME)
            continue;
        dn_onnx_value *value = &model->values.items[output];
        if (dn_onnx_is_defined(value) || value->graph != scope->graph)
            return fail_defined_twice(model, output);
        value->producer = (uint32_t)model->nodes.count;
    }
    return DUNNAGE_OK;
}

static dunnage_status declare_outputs(dn_onnx_scope *scope, dn_bytes node)
{
    uint32_t value;
    for (dn_pb_reader field = dn_pb_read(node); dn_pb_find(&field, DN_NODE_OUTPUT);) {
        if (field.bytes.size)
            DN_TRY(dn_onnx_scope_declare(scope, field.bytes, &value));
    }
    return DUNNAGE_OK;
}

static dunnage_status read_node_or_call(dn_onnx_scope *scope, dn_bytes message)
{
    dn_bytes body;
    DN_TRY(dn_onnx_within_node(&(dn_onnx_node){.message = message},
                               dn_onnx_inline(&scope->model->functions, message, &body)));
    if (!body.data)
        return read_node(scope, message);
    for (dn_pb_reader field = dn_pb_read(body); scope->outer && dn_pb_next(&field);)
        DN_TRY(declare_outputs(scope, field.bytes));
    for (dn_pb_reader field = dn_pb_read(body); dn_pb_next(&field);)
        DN_TRY(read_node(scope, field.bytes));
    return DUNNAGE_OK;
}

/* ---- Values ---- */

/* `named` is the TensorProto that has its name. */
static dunnage_status add_initializer(dn_onnx_scope *scope, dn_bytes message, dn_bytes named)
{
    dn_bytes name;
    uint32_t number;
    DN_TRY(dn_tensor_proto_name(named, &name));
    DN_TRY(dn_onnx_scope_declare(scope, name, &number));
    dn_onnx_value *value = &scope->model->values.items[number];
    if (value->initializer.size)
        return fail_defined_twice(scope->model, number);
    value->initializer = message;
    value->sparse = named.data != message.data;
    return DUNNAGE_OK;
}

static dunnage_status read_initializer(dn_onnx_scope *scope, dn_bytes message)
{
    return add_initializer(scope, message, message);
}

static dunnage_status read_sparse_initializer(dn_onnx_scope *scope, dn_bytes message)
{
    dn_pb_reader field = dn_pb_read(message);
    return dn_pb_find(&field, DN_SPARSE_VALUES)
               ? add_initializer(scope, message, field.bytes)
               : DN_FAIL(DUNNAGE_BAD_FILE, "a sparse initializer has no values");
}

/* The first declaration of a value's type in its own graph holds. */
static dunnage_status read_value_info(dn_onnx_scope *scope, dn_bytes message, bool own,
                                      uint32_t *number)
{
    dn_bytes name = {0}, type = {0};
    dn_pb_reader field = dn_pb_read(message);
    while (dn_pb_next(&field)) {
        if (field.tag == DN_VALUE_INFO_NAME)
            name = field.bytes;
        else if (field.tag == DN_VALUE_INFO_TYPE)
            type = field.bytes;
    }
    DN_TRY(dn_pb_check(&field));
    DN_TRY((own ? dn_onnx_scope_declare : dn_onnx_scope_resolve)(scope, name, number));
    dn_onnx_value *value = &scope->model->values.items[*number];
    if (value->type.size == 0 && value->graph == scope->graph)
        value->type = type;
    return DUNNAGE_OK;
}

static dunnage_status read_input(dn_onnx_scope *scope, dn_bytes message, bool optional)
{
    dunnage_model *model = scope->model;
    uint32_t number;
    DN_TRY(read_value_info(scope, message, true, &number));
    dn_onnx_value *value = &model->values.items[number];
    if ((value->initializer.size > 0) != optional)
        return DUNNAGE_OK;
    if (value->input)
        return fail_defined_twice(model, number);
    DN_TRY(dn_onnx_check_limit(model->inputs.count, DN_ONNX_MAX_PORTS, "inputs"));
    value->input = (uint32_t)model->inputs.count + 1;
    model->required_inputs += !optional;
    return DN_ARRAY_PUSH(&model->inputs, (dn_onnx_port){.value = number});
}

static dunnage_status read_required_input(dn_onnx_scope *scope, dn_bytes message)
{
    return read_input(scope, message, false);
}

static dunnage_status read_optional_input(dn_onnx_scope *scope, dn_bytes message)
{
    return read_input(scope, message, true);
}

static dunnage_status read_output(dn_onnx_scope *scope, dn_bytes message)
{
    uint32_t value;
    DN_TRY(dn_onnx_check_limit(scope->model->outputs.count, DN_ONNX_MAX_PORTS, "outputs"));
    DN_TRY(read_value_info(scope, message, true, &value));
    return DN_ARRAY_PUSH(&scope->model->outputs, (dn_onnx_port){.value = value});
}

static dunnage_status read_annotation(dn_onnx_scope *scope, dn_bytes message)
{
    uint32_t value;
    return read_value_info(scope, message, true, &value);
}

/* ---- Graphs ---- */

/* Fields come in any order, so each kind takes a walk of its own. */
typedef struct graph_walk {
    uint32_t tag;
    dunnage_status (*read)(dn_onnx_scope *scope, dn_bytes message);
} graph_walk;

static dunnage_status walk(dn_onnx_scope *scope, dn_bytes graph, const graph_walk *walks)
{
    for (; walks->read; walks++) {
        dn_pb_reader field = dn_pb_read(graph);
        while (dn_pb_find(&field, walks->tag))
            DN_TRY(walks->read(scope, field.bytes));
        DN_TRY(dn_pb_check(&field));
    }
    return DUNNAGE_OK;
}

/* Older files list a body's initializers among its inputs. */
static dunnage_status read_parameter(dn_onnx_scope *scope, dn_bytes message)
{
    dunnage_model *model = scope->model;
    uint32_t number;
    DN_TRY(read_value_info(scope, message, true, &number));
    dn_onnx_value *value = &model->values.items[number];
    if (value->initializer.size)
        return DUNNAGE_OK;
    if (dn_onnx_is_defined(value))
        return fail_defined_twice(model, number);
    value->parameter = true;
    return add_edge(model, number, &model->bodies.items[scope->graph - 1].input_count);
}

static dunnage_status read_result(dn_onnx_scope *scope, dn_bytes message)
{
    dunnage_model *model = scope->model;
    uint32_t value;
    DN_TRY(read_value_info(scope, message, false, &value));
    return add_edge(model, value, &model->bodies.items[scope->graph - 1].output_count);
}

static dunnage_status fill_body(dn_onnx_scope *scope, dn_bytes graph, value_list *captured)
{
    static const graph_walk walks[] = {
        {DN_GRAPH_INITIALIZER, read_initializer},
        {DN_GRAPH_SPARSE_INITIALIZER, read_sparse_initializer},
        {DN_GRAPH_NODE, declare_outputs},
        {DN_GRAPH_INPUT, read_parameter},
        {DN_GRAPH_OUTPUT, read_result},
        {DN_GRAPH_NODE, read_node_or_call},
        {DN_GRAPH_VALUE_INFO, read_annotation},
        {0},
    };

    dunnage_model *model = scope->model;
    DN_TRY(walk(scope, graph, walks));
    for (size_t i = 0; i < scope->values.count; i++) {
        if (model->values.items[scope->values.items[i]].graph != scope->graph)
            DN_TRY(DN_ARRAY_PUSH(captured, scope->values.items[i]));
    }
    dn_onnx_body *body = &model->bodies.items[scope->graph - 1];
    body->end_node = (uint32_t)model->nodes.count;
    return dn_onnx_scope_add(scope, dn_text_of("turn"), &body->turn);
}

static dunnage_status read_body(dn_onnx_scope *outer, dn_bytes graph, value_list *captured,
                                uint32_t *number)
{
    dunnage_model *model = outer->model;
    DN_TRY(dn_onnx_check_limit((size_t)outer->depth, DN_ONNX_MAX_NESTING, "nested subgraphs"));
    DN_TRY(
        DN_ARRAY_PUSH(&model->bodies, (dn_onnx_body){.first_edge = (uint32_t)model->edges.count,
                                                     .first_node = (uint32_t)model->nodes.count}));
    *number = (uint32_t)model->bodies.count;
    dn_onnx_scope scope = {model, outer, *number, .depth = outer->depth + 1};
    const dunnage_status status = fill_body(&scope, graph, captured);
    dn_onnx_scope_free(&scope);
    return status;
}

static dunnage_status read_graph(dunnage_model *model, dn_bytes graph)
{
    static const graph_walk walks[] = {
        {DN_GRAPH_INITIALIZER, read_initializer},
        {DN_GRAPH_SPARSE_INITIALIZER, read_sparse_initializer},
        {DN_GRAPH_INPUT, read_required_input},
        {DN_GRAPH_INPUT, read_optional_input},
        {DN_GRAPH_NODE, read_node_or_call},
        {DN_GRAPH_OUTPUT, read_output},
        {DN_GRAPH_VALUE_INFO, read_annotation},
        {0},
    };

    dn_onnx_scope scope = {.model = model};
    const dunnage_status status = walk(&scope, graph, walks);
    dn_onnx_scope_free(&scope);
    if (!status && model->outputs.count == 0)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the model has no outputs");
    return status;
}

/* Imports of other domains do not matter: a node that uses one is a missing op. */
static dunnage_status read_opset(dunnage_model *model, dn_bytes message)
{
    dn_bytes domain = {0};
    int64_t version = 0;
    dn_pb_reader field = dn_pb_read(message);
    while (dn_pb_next(&field)) {
        if (field.tag == DN_OPSET_DOMAIN)
            domain = field.bytes;
        else if (field.tag == DN_OPSET_VERSION)
            version = (int64_t)field.number;
    }
    DN_TRY(dn_pb_check(&field));
    if (!dn_onnx_is_default_domain(domain))
        return DUNNAGE_OK;
    if (version < 1 || version > DN_ONNX_NEWEST_OPSET)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the model's opset is %" PRId64 "; expected up to %d",
                       version, DN_ONNX_NEWEST_OPSET);
    model->opset = version;
    return DUNNAGE_OK;
}

dunnage_status dn_onnx_read(dunnage_model *model, dn_bytes file)
{
    DN_TRY(dn_file_check_kind(file, DN_FILE_ONNX, "an ONNX model"));
    dn_bytes graph = {0};
    dn_pb_reader field = dn_pb_read(file);
    while (dn_pb_find(&field, DN_MODEL_GRAPH))
        graph = field.bytes;
    DN_TRY(dn_pb_check(&field));
    if (graph.size == 0)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the file is truncated or no ONNX model: it has no graph");

    for (field = dn_pb_read(file); dn_pb_find(&field, DN_MODEL_OPSET);)
        DN_TRY(read_opset(model, field.bytes));
    DN_TRY(dn_onnx_functions_read(&model->functions, file));
    /* A graph of nothing but calls need not state ONNX's opset itself. */
    for (size_t i = 0; model->opset == 0 && i < model->functions.bodies.count; i++) {
        field = dn_pb_read(model->functions.bodies.items[i]);
        while (dn_pb_find(&field, DN_FUNCTION_OPSET))
            DN_TRY(read_opset(model, field.bytes));
    }
    return read_graph(model, graph);
}
