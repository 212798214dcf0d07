#include "partition.h"

#include "support.h"

#include <stdio.h>

typedef struct node_place {
    bool taken;
    size_t stage; /* Counted from the graph's end. The taken nodes of one stage are a part. */
} node_place;

typedef struct partitioner {
    const OrtLogger *logger;
    ep_graph graph;
    node_place *places; /* By the nodes' ids. */
    size_t last_stage;
} partitioner;

static void leave(partitioner *p, const ep_node *node, const char *reason)
{
    char message[1024];
    snprintf(message, sizeof message, EP_NAME " leaves the %s node '%s': %s", node->op, node->name,
             reason);
    ort->ReleaseStatus(ort->Logger_LogMessage(p->logger, ORT_LOGGING_LEVEL_INFO, message,
                                              "partition.c", __LINE__, __func__));
    p->places[node->id].taken = false;
}

/* NULL if no node of this graph gives the value. */
static OrtStatus *find_producer(partitioner *p, const ep_value *value, node_place **place)
{
    const OrtNode *producer = NULL;
    size_t id;
    *place = NULL;
    if (value->handle && !value->outer)
        EP_TRY(ort->ValueInfo_GetValueProducer(value->handle, &producer, NULL));
    if (!producer)
        return NULL;
    EP_TRY(ort->Node_GetId(producer, &id));
    *place = &p->places[id];
    return NULL;
}

/* A part cannot be fused if a path leaves it and comes back, so a taken node that feeds another
 * provider's is a stage earlier than that. Each node goes as late as it can. What prepares a weight
 * then stays with the weight's reader, and is done once. */
static OrtStatus *assign_stages(partitioner *p)
{
    for (size_t i = 0; i < p->graph.node_count; i++)
        p->places[p->graph.nodes[i].id].stage = 0;
    p->last_stage = 0;
    for (size_t i = p->graph.node_count; i-- > 0;) {
        const ep_node *node = &p->graph.nodes[i];
        const node_place reader = p->places[node->id];
        p->last_stage = reader.stage > p->last_stage ? reader.stage : p->last_stage;
        for (size_t k = 0; k < node->inputs.count; k++) {
            node_place *producer;
            EP_TRY(find_producer(p, &node->inputs.items[k], &producer));
            const size_t stage = reader.stage + (producer && producer->taken && !reader.taken);
            if (producer && producer->stage < stage)
                producer->stage = stage;
        }
    }
    return NULL;
}

/* Only tensors enter and leave a part. Where a sequence or an optional would, its two ends are
 * left. `reader` is NULL for the graph's outputs. */
static OrtStatus *leave_ends(partitioner *p, node_place *reader, ep_values values, bool *changed)
{
    for (size_t i = 0; i < values.count; i++) {
        node_place *producer, nobody = {0};
        if (!values.items[i].handle || values.items[i].element)
            continue;
        EP_TRY(find_producer(p, &values.items[i], &producer));
        node_place *a = producer ? producer : &nobody, *b = reader ? reader : &nobody;
        if (a->taken != b->taken || (a->taken && a->stage != b->stage)) {
            a->taken = b->taken = false;
            *changed = true;
        }
    }
    return NULL;
}

static OrtStatus *settle(partitioner *p)
{
    for (bool changed = true; changed;) {
        changed = false;
        EP_TRY(assign_stages(p));
        EP_TRY(leave_ends(p, NULL, p->graph.outputs, &changed));
        for (size_t i = 0; i < p->graph.node_count; i++) {
            const ep_node *node = &p->graph.nodes[i];
            EP_TRY(leave_ends(p, &p->places[node->id], node->inputs, &changed));
        }
    }
    return NULL;
}

static OrtStatus *add_parts(const partitioner *p, OrtEpGraphSupportInfo *parts)
{
    const OrtNodeFusionOptions options = {.ort_version_supported = EP_API_VERSION,
                                          .drop_constant_initializers = true};
    const OrtNode **nodes = calloc(p->graph.node_count + 1, sizeof(OrtNode *));
    OrtStatus *status = nodes ? NULL : ep_fail_memory();
    for (size_t stage = p->last_stage + 1; !status && stage-- > 0;) {
        size_t count = 0;
        for (size_t i = 0; i < p->graph.node_count; i++) {
            const node_place place = p->places[p->graph.nodes[i].id];
            if (place.taken && place.stage == stage)
                nodes[count++] = p->graph.nodes[i].handle;
        }
        if (count)
            status = ort_ep->EpGraphSupportInfo_AddNodesToFuse(parts, nodes, count, &options);
    }
    free(nodes);
    return status;
}

static OrtStatus *choose_nodes(partitioner *p, dunnage_device *device, int64_t opset)
{
    size_t last_id = 0;
    for (size_t i = 0; i < p->graph.node_count; i++)
        last_id = p->graph.nodes[i].id > last_id ? p->graph.nodes[i].id : last_id;
    if (!(p->places = calloc(last_id + 1, sizeof *p->places)))
        return ep_fail_memory();
    for (size_t i = 0; i < p->graph.node_count; i++) {
        const ep_node *node = &p->graph.nodes[i];
        OrtStatus *refusal = ep_check_support(device, node, opset);
        p->places[node->id].taken = true;
        if (refusal)
            leave(p, node, ort->GetErrorMessage(refusal));
        ort->ReleaseStatus(refusal);
    }
    return settle(p);
}

/* ONNX Runtime offers a body before the graph that holds its node. Fusing a part of the body would
 * keep the provider from taking that node whole, with no return to the host in each turn. */
static OrtStatus *check_parent(dunnage_device *device, const OrtNode *handle, int64_t opset,
                               bool *offered)
{
    *offered = false;
    ep_node parent;
    OrtStatus *status = ep_node_read(handle, &parent);
    /* The searches of com.microsoft run their bodies on the memory of their own provider. */
    if (!status && !*parent.domain) {
        OrtStatus *refusal = ep_check_support(device, &parent, opset);
        *offered = refusal;
        ort->ReleaseStatus(refusal);
    }
    ep_node_free(&parent);
    return status;
}

OrtStatus *ep_partition(dunnage_device *device, const OrtLogger *logger, const OrtGraph *graph,
                        OrtEpGraphSupportInfo *parts, bool *is_split)
{
    const OrtNode *parent = NULL;
    int64_t opset;
    bool offered = true;
    EP_TRY(ep_graph_get_opset(graph, &opset));
    EP_TRY(ort->Graph_GetParentNode(graph, &parent));
    if (parent)
        EP_TRY(check_parent(device, parent, opset, &offered));
    if (!offered)
        return NULL;

    partitioner p = {.logger = logger};
    OrtStatus *status = ep_graph_read(graph, &p.graph);
    if (!status)
        status = choose_nodes(&p, device, opset);
    if (!status)
        status = add_parts(&p, parts);
    *is_split |= parent != NULL;
    for (size_t i = 0; !status && i < p.graph.node_count; i++)
        *is_split |= !p.places[p.graph.nodes[i].id].taken;
    ep_graph_free(&p.graph);
    free(p.places);
    return status;
}
