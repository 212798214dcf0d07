/* From the file's bytes to named values and the nodes between them. */
#include "formats/onnx/model.h"
#include "formats/onnx/ops.h"

#include <inttypes.h>

static dunnage_status check_limit(size_t count, int limit, const char *what)
{
    if (count >= (size_t)limit)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the model has more than the limit of %d %s", limit,
                       what);
    return DUNNAGE_OK;
}

static bool is_default_domain(dn_bytes domain)
{
    return domain.size == 0 || dn_text_is(domain, "ai.onnx");
}

dn_onnx_identity dn_onnx_identify(dn_bytes node)
{
    dn_onnx_identity identity = {0};
    dn_bytes first_output = {0};
    for (dn_pb_reader field = dn_pb_read(node); dn_pb_next(&field);) {
        if (field.tag == DN_NODE_NAME)
            identity.name = field.bytes;
        else if (field.tag == DN_NODE_OP_TYPE)
            identity.op_type = field.bytes;
        else if (field.tag == DN_NODE_DOMAIN && !is_default_domain(field.bytes))
            identity.domain = field.bytes;
        else if (field.tag == DN_NODE_OUTPUT && first_output.size == 0)
            first_output = field.bytes;
    }
    if (identity.name.size == 0)
        identity.name = first_output;
    return identity;
}

dunnage_status dn_onnx_find_attribute(dn_bytes node, const char *name, dn_bytes *attribute)
{
    *attribute = (dn_bytes){0};
    for (dn_pb_reader field = dn_pb_read(node); dn_pb_find(&field, DN_NODE_ATTRIBUTE);) {
        dn_pb_reader part = dn_pb_read(field.bytes);
        while (dn_pb_find(&part, DN_ATTRIBUTE_NAME)) {
            if (dn_text_is(part.bytes, name))
                *attribute = field.bytes;
        }
        DN_TRY(dn_pb_check(&part));
    }
    return DUNNAGE_OK;
}

const dn_onnx_attribute *dn_onnx_attribute_of(const dunnage_model *model, const dn_onnx_node *node,
                                              const char *name)
{
    const dn_bytes wanted = dn_text_of(name);
    for (uint32_t i = node->attribute_count; i-- > 0;) {
        const dn_onnx_attribute *attribute = &model->attributes.items[node->first_attribute + i];
        if (dn_text_equal(attribute->name, wanted))
            return attribute;
    }
    return NULL;
}

static dunnage_status read_attribute(dunnage_model *model, dn_bytes message)
{
    DN_TRY(check_limit(model->attributes.count, DN_ONNX_MAX_ATTRIBUTES, "attributes"));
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

static dunnage_status add_value(dunnage_model *model, dn_bytes name, uint32_t *number)
{
    DN_TRY(dn_names_add(&model->names, name, number));
    if (*number < model->values.count)
        return DUNNAGE_OK;
    DN_TRY(check_limit(model->values.count, DN_ONNX_MAX_VALUES, "tensors"));
    return DN_ARRAY_PUSH(&model->values, (dn_onnx_value){0});
}

static dunnage_status add_edge(dunnage_model *model, uint32_t value, uint32_t *count)
{
    DN_TRY(check_limit(model->edges.count, DN_ONNX_MAX_EDGES, "operands"));
    ++*count;
    return DN_ARRAY_PUSH(&model->edges, value);
}

static dunnage_status read_edges(dunnage_model *model, dn_bytes node, uint32_t tag, uint32_t *count)
{
    dn_pb_reader field = dn_pb_read(node);
    while (dn_pb_find(&field, tag)) {
        uint32_t value = DN_NO_NAME;
        if (field.bytes.size)
            DN_TRY(add_value(model, field.bytes, &value));
        DN_TRY(add_edge(model, value, count));
    }
    return dn_pb_check(&field);
}

static bool is_defined(const dn_onnx_value *value)
{
    return value->producer || value->input || value->initializer.size;
}

static dunnage_status capture_names(dunnage_model *model, dn_bytes message, uint32_t tag,
                                    uint32_t *count)
{
    for (dn_pb_reader field = dn_pb_read(message); dn_pb_find(&field, tag);) {
        const uint32_t value = dn_names_find(&model->names, field.bytes);
        if (value != DN_NO_NAME && is_defined(&model->values.items[value]))
            DN_TRY(add_edge(model, value, count));
    }
    return DUNNAGE_OK;
}

/* The body of an If or a Loop reads outer values by name. They count as the node's inputs, so that
 * a plan keeps them alive. */
static dunnage_status capture_from_subgraphs(dunnage_model *model, dn_bytes node, int depth,
                                             uint32_t *count)
{
    for (dn_pb_reader attribute = dn_pb_read(node); dn_pb_find(&attribute, DN_NODE_ATTRIBUTE);) {
        for (dn_pb_reader graph = dn_pb_read(attribute.bytes); dn_pb_next(&graph);) {
            if (graph.tag != DN_ATTRIBUTE_GRAPH && graph.tag != DN_ATTRIBUTE_GRAPHS)
                continue;
            DN_TRY(check_limit((size_t)depth, DN_ONNX_MAX_NESTING, "nested subgraphs"));
            for (dn_pb_reader field = dn_pb_read(graph.bytes); dn_pb_next(&field);) {
                if (field.tag == DN_GRAPH_OUTPUT)
                    DN_TRY(capture_names(model, field.bytes, DN_VALUE_INFO_NAME, count));
                if (field.tag != DN_GRAPH_NODE)
                    continue;
                DN_TRY(capture_names(model, field.bytes, DN_NODE_INPUT, count));
                DN_TRY(capture_from_subgraphs(model, field.bytes, depth + 1, count));
            }
        }
    }
    return DUNNAGE_OK;
}

static dunnage_status fail_defined_twice(const dunnage_model *model, uint32_t value)
{
    const dn_bytes name = dn_onnx_name(model, value);
    return DN_FAIL(DUNNAGE_BAD_FILE, "the tensor '%.*s' is defined twice", DN_TEXT(name));
}

static dunnage_status read_node(dunnage_model *model, dn_bytes message)
{
    DN_TRY(check_limit(model->nodes.count, DN_ONNX_MAX_NODES, "nodes"));
    const dn_onnx_identity identity = dn_onnx_identify(message);
    dn_onnx_node node = {
        .message = message,
        .name = identity.name,
        .op = dn_onnx_find_op(identity.domain, identity.op_type),
        .first_edge = (uint32_t)model->edges.count,
    };
    DN_TRY(read_edges(model, message, DN_NODE_INPUT, &node.input_count));
    if (node.op)
        DN_TRY(dn_onnx_within_node(&node, read_attributes(model, &node)));
    else
        DN_TRY(capture_from_subgraphs(model, message, 0, &node.input_count));
    DN_TRY(read_edges(model, message, DN_NODE_OUTPUT, &node.output_count));
    if (identity.op_type.size == 0 || node.output_count == 0)
        return DN_FAIL(DUNNAGE_BAD_FILE, "node number %zu has no %s", model->nodes.count,
                       node.output_count ? "op" : "outputs");
    if (node.op && !node.op->domain && model->opset == 0)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the model states no ONNX opset; is the file truncated?");
    DN_TRY(DN_ARRAY_PUSH(&model->nodes, node));

    for (uint32_t i = 0; i < node.output_count; i++) {
        const uint32_t output = dn_onnx_outputs(model, &node)[i];
        if (output == DN_NO_NAME)
            continue;
        if (is_defined(&model->values.items[output]))
            return fail_defined_twice(model, output);
        model->values.items[output].producer = (uint32_t)model->nodes.count;
    }
    return DUNNAGE_OK;
}

static dunnage_status read_node_or_call(dunnage_model *model, dn_bytes message)
{
    dn_bytes body;
    DN_TRY(dn_onnx_within_node(&(dn_onnx_node){.message = message},
                               dn_onnx_inline(&model->functions, message, &body)));
    if (!body.data)
        return read_node(model, message);
    for (dn_pb_reader field = dn_pb_read(body); dn_pb_next(&field);)
        DN_TRY(read_node(model, field.bytes));
    return DUNNAGE_OK;
}

/* `named` is the TensorProto that has its name. */
static dunnage_status add_initializer(dunnage_model *model, dn_bytes message, dn_bytes named)
{
    dn_bytes name;
    uint32_t value;
    DN_TRY(dn_tensor_proto_name(named, &name));
    DN_TRY(add_value(model, name, &value));
    if (model->values.items[value].initializer.size)
        return fail_defined_twice(model, value);
    model->values.items[value].initializer = message;
    model->values.items[value].sparse = named.data != message.data;
    return DUNNAGE_OK;
}

static dunnage_status read_initializer(dunnage_model *model, dn_bytes message)
{
    return add_initializer(model, message, message);
}

static dunnage_status read_sparse_initializer(dunnage_model *model, dn_bytes message)
{
    dn_pb_reader field = dn_pb_read(message);
    return dn_pb_find(&field, DN_SPARSE_VALUES)
               ? add_initializer(model, message, field.bytes)
               : DN_FAIL(DUNNAGE_BAD_FILE, "a sparse initializer has no values");
}

/* The first declaration of a value's type holds. */
static dunnage_status read_value_info(dunnage_model *model, dn_bytes message, uint32_t *value)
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
    DN_TRY(add_value(model, name, value));
    if (model->values.items[*value].type.size == 0)
        model->values.items[*value].type = type;
    return DUNNAGE_OK;
}

static dunnage_status read_input(dunnage_model *model, dn_bytes message, bool optional)
{
    uint32_t number;
    DN_TRY(read_value_info(model, message, &number));
    dn_onnx_value *value = &model->values.items[number];
    if ((value->initializer.size > 0) != optional)
        return DUNNAGE_OK;
    if (value->input)
        return fail_defined_twice(model, number);
    DN_TRY(check_limit(model->inputs.count, DN_ONNX_MAX_PORTS, "inputs"));
    value->input = (uint32_t)model->inputs.count + 1;
    model->required_inputs += !optional;
    return DN_ARRAY_PUSH(&model->inputs, (dn_onnx_port){.value = number});
}

static dunnage_status read_required_input(dunnage_model *model, dn_bytes message)
{
    return read_input(model, message, false);
}

static dunnage_status read_optional_input(dunnage_model *model, dn_bytes message)
{
    return read_input(model, message, true);
}

static dunnage_status read_output(dunnage_model *model, dn_bytes message)
{
    uint32_t value;
    DN_TRY(check_limit(model->outputs.count, DN_ONNX_MAX_PORTS, "outputs"));
    DN_TRY(read_value_info(model, message, &value));
    return DN_ARRAY_PUSH(&model->outputs, (dn_onnx_port){.value = value});
}

static dunnage_status read_annotation(dunnage_model *model, dn_bytes message)
{
    uint32_t value;
    return read_value_info(model, message, &value);
}

static dunnage_status read_graph(dunnage_model *model, dn_bytes graph)
{
    /* Fields come in any order, so each kind takes a walk of its own. */
    static const struct {
        uint32_t tag;
        dunnage_status (*read)(dunnage_model *model, dn_bytes message);
    } walks[] = {
        {DN_GRAPH_INITIALIZER, read_initializer},
        {DN_GRAPH_SPARSE_INITIALIZER, read_sparse_initializer},
        {DN_GRAPH_INPUT, read_required_input},
        {DN_GRAPH_INPUT, read_optional_input},
        {DN_GRAPH_NODE, read_node_or_call},
        {DN_GRAPH_OUTPUT, read_output},
        {DN_GRAPH_VALUE_INFO, read_annotation},
    };

    for (size_t i = 0; i < DN_COUNT_OF(walks); i++) {
        dn_pb_reader field = dn_pb_read(graph);
        while (dn_pb_find(&field, walks[i].tag))
            DN_TRY(walks[i].read(model, field.bytes));
        DN_TRY(dn_pb_check(&field));
    }
    if (model->outputs.count == 0)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the model has no outputs");
    return DUNNAGE_OK;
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
    if (!is_default_domain(domain))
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
