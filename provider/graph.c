#include "graph.h"

/* ---- Values ---- */

static OrtStatus *read_shape(const OrtTensorTypeAndShapeInfo *info, ep_value *value)
{
    size_t rank;
    EP_TRY(ort->GetTensorElementType(info, &value->element));
    if (!ort->TensorTypeAndShape_HasShape(info))
        return NULL;
    EP_TRY(ort->GetDimensionsCount(info, &rank));
    value->rank = rank > EP_MAX_RANK ? EP_MAX_RANK + 1 : (int)rank;
    return ort->GetDimensions(info, value->shape, (size_t)value->rank);
}

OrtStatus *ep_value_read_tensor(const OrtValue *tensor, ep_value *value)
{
    OrtTensorTypeAndShapeInfo *info;
    EP_TRY(ort->GetTensorTypeAndShape(tensor, &info));
    value->rank = 0;
    OrtStatus *status = read_shape(info, value);
    ort->ReleaseTensorTypeAndShapeInfo(info);
    return status;
}

static OrtStatus *read_value(const OrtValueInfo *handle, bool in_graph, ep_value *value)
{
    *value = (ep_value){.handle = handle, .name = "", .rank = -1};
    if (!handle)
        return NULL;
    EP_TRY(ort->GetValueInfoName(handle, &value->name));
    if (in_graph) {
        EP_TRY(ort->ValueInfo_IsConstantInitializer(handle, &value->constant));
        EP_TRY(ort->ValueInfo_IsFromOuterScope(handle, &value->outer));
    }
    const OrtTypeInfo *type = NULL;
    ONNXType kind = ONNX_TYPE_UNKNOWN;
    const OrtTensorTypeAndShapeInfo *info;
    EP_TRY(ort->GetValueInfoTypeInfo(handle, &type));
    if (type)
        EP_TRY(ort->GetOnnxTypeFromTypeInfo(type, &kind));
    if (kind != ONNX_TYPE_TENSOR)
        return NULL;
    EP_TRY(ort->CastTypeInfoToTensorInfo(type, &info));
    return read_shape(info, value);
}

static OrtStatus *append_values(ep_values *values, size_t count, const OrtValueInfo **handles,
                                bool in_graph)
{
    ep_value *items = reallocarray(values->items, values->count + count + 1, sizeof *items);
    if (!items)
        return ep_fail_memory();
    values->items = items;
    for (size_t i = 0; i < count; i++)
        EP_TRY(read_value(handles[i], in_graph, &items[values->count++]));
    return NULL;
}

/* Defines a function that appends one of the lists of a node or a graph, which ONNX Runtime gives
 * by one call that counts and one that fills. */
#define DEFINE_READER(name, Owner, List)                                                           \
    static OrtStatus *name(const Ort##Owner *owner, bool in_graph, ep_values *values)              \
    {                                                                                              \
        size_t count;                                                                              \
        EP_TRY(ort->Owner##_GetNum##List(owner, &count));                                          \
        const OrtValueInfo **handles = calloc(count + 1, sizeof(OrtValueInfo *));                  \
        OrtStatus *status =                                                                        \
            handles ? ort->Owner##_Get##List(owner, handles, count) : ep_fail_memory();            \
        if (!status)                                                                               \
            status = append_values(values, count, handles, in_graph);                              \
        free(handles);                                                                             \
        return status;                                                                             \
    }

DEFINE_READER(read_operands, Node, Inputs)
DEFINE_READER(read_captured, Node, ImplicitInputs)
DEFINE_READER(read_results, Node, Outputs)
DEFINE_READER(read_inputs, Graph, Inputs)
DEFINE_READER(read_outputs, Graph, Outputs)

/* ---- Nodes and graphs ---- */

static OrtStatus *read_bodies(ep_node *node)
{
    size_t count;
    EP_TRY(ort->Node_GetNumSubgraphs(node->handle, &count));
    if (count == 0)
        return NULL;
    const OrtGraph **handles = calloc(count, sizeof(OrtGraph *));
    const char **names = calloc(count, sizeof *names);
    node->bodies = calloc(count, sizeof *node->bodies);
    OrtStatus *status = handles && names && node->bodies
                            ? ort->Node_GetSubgraphs(node->handle, handles, count, names)
                            : ep_fail_memory();
    for (size_t i = 0; !status && i < count; i++) {
        status = ep_graph_read(handles[i], &node->bodies[node->body_count++]);
        node->bodies[i].attribute = names[i];
    }
    free(handles);
    free(names);
    return status;
}

OrtStatus *ep_node_read(const OrtNode *handle, ep_node *node)
{
    *node = (ep_node){.handle = handle};
    EP_TRY(ort->Node_GetId(handle, &node->id));
    EP_TRY(ort->Node_GetName(handle, &node->name));
    EP_TRY(ort->Node_GetOperatorType(handle, &node->op));
    EP_TRY(ort->Node_GetDomain(handle, &node->domain));
    EP_TRY(ort->Node_GetEpName(handle, &node->provider));
    EP_TRY(read_operands(handle, true, &node->inputs));
    node->operand_count = node->inputs.count;
    EP_TRY(read_captured(handle, true, &node->inputs));
    EP_TRY(read_results(handle, true, &node->outputs));
    return read_bodies(node);
}

OrtStatus *ep_fused_node_read(const OrtNode *handle, ep_node *node)
{
    *node = (ep_node){.handle = handle};
    EP_TRY(read_operands(handle, false, &node->inputs));
    return read_results(handle, false, &node->outputs);
}

OrtStatus *ep_graph_read(const OrtGraph *handle, ep_graph *graph)
{
    *graph = (ep_graph){0};
    size_t count;
    EP_TRY(read_inputs(handle, true, &graph->inputs));
    EP_TRY(read_outputs(handle, true, &graph->outputs));
    EP_TRY(ort->Graph_GetNumNodes(handle, &count));
    const OrtNode **nodes = calloc(count + 1, sizeof(OrtNode *));
    graph->nodes = calloc(count + 1, sizeof *graph->nodes);
    if (!nodes || !graph->nodes) {
        free(nodes);
        return ep_fail_memory();
    }
    OrtStatus *status = ort->Graph_GetNodes(handle, nodes, count);
    for (size_t i = 0; !status && i < count; i++)
        status = ep_node_read(nodes[i], &graph->nodes[graph->node_count++]);
    free(nodes);
    return status;
}

void ep_node_free(ep_node *node)
{
    for (size_t i = 0; i < node->body_count; i++)
        ep_graph_free(&node->bodies[i]);
    free(node->bodies);
    free(node->inputs.items);
    free(node->outputs.items);
}

void ep_graph_free(ep_graph *graph)
{
    for (size_t i = 0; i < graph->node_count; i++)
        ep_node_free(&graph->nodes[i]);
    free(graph->nodes);
    free(graph->inputs.items);
    free(graph->outputs.items);
}

OrtStatus *ep_graph_get_opset(const OrtGraph *handle, int64_t *opset)
{
    size_t count;
    EP_TRY(ort->Graph_GetNumOperatorSets(handle, &count));
    const char **domains = calloc(count + 1, sizeof *domains);
    int64_t *versions = calloc(count + 1, sizeof *versions);
    OrtStatus *status = domains && versions
                            ? ort->Graph_GetOperatorSets(handle, domains, versions, count)
                            : ep_fail_memory();
    *opset = 0;
    for (size_t i = 0; !status && i < count; i++)
        *opset = *domains[i] ? *opset : versions[i];
    free(domains);
    free(versions);
    return status;
}
