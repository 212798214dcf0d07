#include "model.h"

/* The numbers of the fields in onnx.proto. */
enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_NAME, NODE_OP, NODE_ATTRIBUTE, NODE_DOMAIN = 7 };
enum { TENSOR_EXTENT = 1, TENSOR_ELEMENT = 2, TENSOR_NAME = 8, TENSOR_DATA = 9 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIMENSION = 1, DIMENSION_EXTENT = 1 };
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FLOAT,
    ATTRIBUTE_INT,
    ATTRIBUTE_STRING,
    ATTRIBUTE_TENSOR,
    ATTRIBUTE_GRAPH,
    ATTRIBUTE_FLOATS,
    ATTRIBUTE_INTS,
    ATTRIBUTE_STRINGS,
};
enum { IR_VERSION = 10 };

/* ---- Values ---- */

static OrtStatus *put_tensor(ep_writer *writer, uint32_t field, const char *name,
                             const OrtValue *tensor)
{
    ep_value type;
    const void *data = NULL;
    size_t size = 0;
    EP_TRY(ep_value_read_tensor(tensor, &type));
    if (type.element != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
        EP_TRY(ort->GetTensorSizeInBytes(tensor, &size));
        EP_TRY(ort->GetTensorData(tensor, &data));
    }
    const size_t begun = ep_begin(writer, field);
    for (int axis = 0; axis < type.rank; axis++)
        ep_put_integer(writer, TENSOR_EXTENT, type.shape[axis]);
    ep_put_integer(writer, TENSOR_ELEMENT, type.element);
    ep_put_text(writer, TENSOR_NAME, name);
    ep_put_bytes(writer, TENSOR_DATA, data, size);
    ep_end(writer, begun);
    return NULL;
}

static void put_shape(ep_writer *writer, const ep_value *value)
{
    const size_t shape = ep_begin(writer, TYPE_SHAPE);
    for (int axis = 0; axis < value->rank; axis++) {
        const size_t dimension = ep_begin(writer, SHAPE_DIMENSION);
        if (value->shape[axis] >= 0)
            ep_put_integer(writer, DIMENSION_EXTENT, value->shape[axis]);
        ep_end(writer, dimension);
    }
    ep_end(writer, shape);
}

static void put_port(ep_writer *writer, uint32_t field, const ep_value *value, bool in_body)
{
    const size_t port = ep_begin(writer, field);
    ep_put_text(writer, VALUE_NAME, value->name);
    if (value->element || !in_body) {
        const size_t type = ep_begin(writer, VALUE_TYPE);
        const size_t tensor = ep_begin(writer, TYPE_TENSOR);
        ep_put_integer(writer, TYPE_ELEMENT,
                       value->element ? value->element : ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8);
        if (value->rank >= 0)
            put_shape(writer, value);
        ep_end(writer, tensor);
        ep_end(writer, type);
    }
    ep_end(writer, port);
}

/* ---- Constants ---- */

typedef struct constant_use {
    const ep_value *value;
    bool is_input;
} constant_use;

/* By name, with an input first. */
static int compare_uses(const void *left, const void *right)
{
    const constant_use *a = left, *b = right;
    const int order = strcmp(a->value->name, b->value->name);
    return order ? order : b->is_input - a->is_input;
}

static size_t add_uses(constant_use *uses, ep_values values, bool is_input, bool in_body)
{
    size_t count = 0;
    for (size_t i = 0; i < values.count; i++) {
        const ep_value *value = &values.items[i];
        if (is_input || (value->constant && !(in_body && value->outer)))
            uses[count++] = (constant_use){value, is_input};
    }
    return count;
}

/* A body reads the outer constants where they are. */
static OrtStatus *put_constants(ep_writer *writer, const ep_graph *graph, bool in_body)
{
    size_t most = graph->inputs.count + graph->outputs.count, count = 0;
    for (size_t i = 0; i < graph->node_count; i++)
        most += graph->nodes[i].inputs.count;
    constant_use *uses = calloc(most + 1, sizeof *uses);
    if (!uses)
        return ep_fail_memory();
    if (!in_body)
        count += add_uses(uses, graph->inputs, true, false);
    count += add_uses(uses + count, graph->outputs, false, in_body);
    for (size_t i = 0; i < graph->node_count; i++)
        count += add_uses(uses + count, graph->nodes[i].inputs, false, in_body);
    qsort(uses, count, sizeof *uses, compare_uses);

    OrtStatus *status = NULL;
    for (size_t i = 0; !status && i < count; i++) {
        const ep_value *value = uses[i].value;
        const OrtValue *tensor = NULL;
        if (!uses[i].is_input && (i == 0 || strcmp(uses[i - 1].value->name, value->name) != 0))
            status = ort->ValueInfo_GetInitializerValue(value->handle, &tensor);
        if (!status && tensor)
            status = put_tensor(writer, GRAPH_INITIALIZER, value->name, tensor);
    }
    free(uses);
    return status;
}

/* ---- Nodes ---- */

static void put_content(ep_writer *writer, OrtOpAttrType type, const void *data, size_t size)
{
    const char *texts = data;
    if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
        for (size_t i = 0; i < size / sizeof(int64_t); i++)
            ep_put_integer(writer, type == ORT_OP_ATTR_INT ? ATTRIBUTE_INT : ATTRIBUTE_INTS,
                           ((const int64_t *)data)[i]);
    } else if (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS) {
        for (size_t i = 0; i < size / sizeof(float); i++)
            ep_put_float(writer, type == ORT_OP_ATTR_FLOAT ? ATTRIBUTE_FLOAT : ATTRIBUTE_FLOATS,
                         ((const float *)data)[i]);
    } else if (type == ORT_OP_ATTR_STRING) {
        ep_put_text(writer, ATTRIBUTE_STRING, texts);
    } else {
        for (const char *text = texts; text < texts + size; text += strlen(text) + 1)
            ep_put_text(writer, ATTRIBUTE_STRINGS, text);
    }
}

static OrtStatus *put_plain_attribute(ep_writer *writer, const OrtOpAttr *attribute,
                                      OrtOpAttrType type)
{
    /* Asking for the size counts as a failure. */
    size_t size = 0;
    ort->ReleaseStatus(ort->ReadOpAttr(attribute, type, NULL, 0, &size));
    void *data = calloc(size + 1, 1);
    OrtStatus *status =
        data ? ort->ReadOpAttr(attribute, type, data, size, &size) : ep_fail_memory();
    if (!status)
        put_content(writer, type, data, size);
    free(data);
    return status;
}

static OrtStatus *put_attribute(ep_writer *writer, const OrtOpAttr *attribute)
{
    OrtOpAttrType type;
    const char *name;
    EP_TRY(ort->OpAttr_GetType(attribute, &type));
    EP_TRY(ort->OpAttr_GetName(attribute, &name));
    if (type == ORT_OP_ATTR_GRAPH)
        return NULL;

    const size_t begun = ep_begin(writer, NODE_ATTRIBUTE);
    ep_put_text(writer, ATTRIBUTE_NAME, name);
    OrtValue *tensor = NULL;
    OrtStatus *status = type == ORT_OP_ATTR_TENSOR
                            ? ort->OpAttr_GetTensorAttributeAsOrtValue(attribute, &tensor)
                            : put_plain_attribute(writer, attribute, type);
    if (tensor)
        status = put_tensor(writer, ATTRIBUTE_TENSOR, "", tensor);
    ort->ReleaseValue(tensor);
    ep_end(writer, begun);
    return status;
}

static OrtStatus *put_attributes(ep_writer *writer, const OrtNode *node)
{
    size_t count;
    EP_TRY(ort->Node_GetNumAttributes(node, &count));
    const OrtOpAttr **attributes = calloc(count + 1, sizeof(OrtOpAttr *));
    OrtStatus *status =
        attributes ? ort->Node_GetAttributes(node, attributes, count) : ep_fail_memory();
    for (size_t i = 0; !status && i < count; i++)
        status = put_attribute(writer, attributes[i]);
    free(attributes);
    return status;
}

static OrtStatus *put_graph(ep_writer *writer, uint32_t field, const ep_graph *graph);

static OrtStatus *put_node(ep_writer *writer, const ep_node *node)
{
    const size_t begun = ep_begin(writer, GRAPH_NODE);
    for (size_t i = 0; i < node->operand_count; i++)
        ep_put_text(writer, NODE_INPUT, node->inputs.items[i].name);
    for (size_t i = 0; i < node->outputs.count; i++)
        ep_put_text(writer, NODE_OUTPUT, node->outputs.items[i].name);
    ep_put_text(writer, NODE_NAME, node->name);
    ep_put_text(writer, NODE_OP, node->op);
    ep_put_text(writer, NODE_DOMAIN, node->domain);
    EP_TRY(put_attributes(writer, node->handle));
    for (size_t i = 0; i < node->body_count; i++) {
        const size_t attribute = ep_begin(writer, NODE_ATTRIBUTE);
        ep_put_text(writer, ATTRIBUTE_NAME, node->bodies[i].attribute);
        EP_TRY(put_graph(writer, ATTRIBUTE_GRAPH, &node->bodies[i]));
        ep_end(writer, attribute);
    }
    ep_end(writer, begun);
    return NULL;
}

static OrtStatus *put_graph(ep_writer *writer, uint32_t field, const ep_graph *graph)
{
    const bool in_body = graph->attribute;
    const size_t begun = ep_begin(writer, field);
    for (size_t i = 0; i < graph->node_count; i++)
        EP_TRY(put_node(writer, &graph->nodes[i]));
    EP_TRY(put_constants(writer, graph, in_body));
    for (size_t i = 0; i < graph->inputs.count; i++)
        put_port(writer, GRAPH_INPUT, &graph->inputs.items[i], in_body);
    for (size_t i = 0; i < graph->outputs.count; i++)
        put_port(writer, GRAPH_OUTPUT, &graph->outputs.items[i], in_body);
    ep_end(writer, begun);
    return NULL;
}

OrtStatus *ep_write_model(ep_writer *writer, const ep_graph *graph, int64_t opset)
{
    ep_put_integer(writer, MODEL_IR_VERSION, IR_VERSION);
    if (opset) {
        const size_t begun = ep_begin(writer, MODEL_OPSET);
        ep_put_integer(writer, OPSET_VERSION, opset);
        ep_end(writer, begun);
    }
    EP_TRY(put_graph(writer, MODEL_GRAPH, graph));
    return writer->failed ? ep_fail_memory() : NULL;
}
