#include "support.h"

#include "model.h"

/* Constants of more elements are weights, which a first try takes as inputs and does not copy. */
enum { MOST_COPIED_ELEMENTS = 256 };

/* Older releases do not give a fused node the outer values that its bodies read. */
enum { FIRST_WITH_CAPTURES = 28 };

/* With 1 for each extent that is not known. */
static int64_t guess_shape(int rank, const int64_t *declared, int64_t *shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = declared[axis] < 0 ? 1 : declared[axis];
        if (__builtin_mul_overflow(count, shape[axis], &count))
            count = INT64_MAX;
    }
    return count;
}

/* ---- Building a model for guessed inputs ---- */

typedef struct guessed_input {
    int64_t shape[EP_MAX_RANK];
    union {
        int64_t int64[MOST_COPIED_ELEMENTS];
        int32_t int32[MOST_COPIED_ELEMENTS];
        float float32[MOST_COPIED_ELEMENTS];
    } ones;
} guessed_input;

/* False if too little is known of it. */
static bool guess_input(const dunnage_model *model, size_t index, guessed_input *guess,
                        dunnage_model_input *input)
{
    dunnage_model_port port = {.struct_size = sizeof port};
    if (dunnage_model_describe_input(model, index, &port) || port.rank < 0)
        return false;
    const int64_t count = guess_shape(port.rank, port.shape, guess->shape);
    *input = (dunnage_model_input){sizeof *input, port.name, port.dtype, port.rank,
                                   .shape = guess->shape};
    if (!port.shaping)
        return true;
    for (int i = 0; i < MOST_COPIED_ELEMENTS; i++) {
        if (port.dtype == DUNNAGE_INT64)
            guess->ones.int64[i] = 1;
        else if (port.dtype == DUNNAGE_INT32)
            guess->ones.int32[i] = 1;
        else if (port.dtype == DUNNAGE_FLOAT32)
            guess->ones.float32[i] = 1;
    }
    input->data = &guess->ones;
    return count <= MOST_COPIED_ELEMENTS;
}

/* Attributes and combinations of types are checked only by building. Any failure but
 * DUNNAGE_UNSUPPORTED may be the fault of the guesses, and is left for a run to find. */
static OrtStatus *try_building(dunnage_device *device, dunnage_model *model)
{
    const size_t count = dunnage_model_input_count(model);
    guessed_input *guesses = calloc(count + 1, sizeof *guesses);
    dunnage_model_input *inputs = calloc(count + 1, sizeof *inputs);
    dunnage_graph *graph = NULL;
    OrtStatus *status =
        guesses && inputs ? ep_check(dunnage_graph_create(device, NULL, &graph)) : ep_fail_memory();
    bool guessed = !status;
    for (size_t i = 0; guessed && i < count; i++)
        guessed = guess_input(model, i, &guesses[i], &inputs[i]);
    if (guessed && dunnage_model_build(model, graph, count, inputs, NULL) == DUNNAGE_UNSUPPORTED)
        status = ep_check(DUNNAGE_UNSUPPORTED);
    dunnage_graph_release(graph);
    free(guesses);
    free(inputs);
    return status;
}

/* ---- A model of one node ---- */

static bool is_copied(const ep_value *value, bool with_weights)
{
    int64_t shape[EP_MAX_RANK + 1];
    return value->constant &&
           (with_weights || guess_shape(value->rank, value->shape, shape) <= MOST_COPIED_ELEMENTS);
}

static void add_port(ep_values *ports, const ep_value *value)
{
    bool skipped = !*value->name;
    for (size_t i = 0; !skipped && i < ports->count; i++)
        skipped = ports->items[i].handle == value->handle;
    if (!skipped)
        ports->items[ports->count++] = *value;
}

static OrtStatus *write_node(ep_writer *writer, const ep_node *node, int64_t opset,
                             bool with_weights)
{
    ep_value *ports = calloc(node->inputs.count + node->outputs.count + 1, sizeof *ports);
    if (!ports)
        return ep_fail_memory();
    ep_graph graph = {.inputs.items = ports,
                      .outputs.items = ports + node->inputs.count,
                      .node_count = 1,
                      .nodes = (ep_node *)node};
    for (size_t i = 0; i < node->inputs.count; i++) {
        if (!is_copied(&node->inputs.items[i], with_weights))
            add_port(&graph.inputs, &node->inputs.items[i]);
    }
    for (size_t i = 0; i < node->outputs.count; i++)
        add_port(&graph.outputs, &node->outputs.items[i]);
    OrtStatus *status = ep_write_model(writer, &graph, opset);
    free(ports);
    return status;
}

static OrtStatus *try_node(dunnage_device *device, const ep_node *node, int64_t opset,
                           bool with_weights)
{
    ep_writer writer = {0};
    dunnage_model *model = NULL;
    OrtStatus *status = write_node(&writer, node, opset, with_weights);
    if (!status)
        status = ep_check(dunnage_model_parse(writer.data, writer.size, NULL, &model));
    if (!status && !dunnage_model_has_cuts(model))
        status = try_building(device, model);
    dunnage_model_release(model);
    free(writer.data);
    return status;
}

OrtStatus *ep_check_support(dunnage_device *device, const ep_node *node, int64_t opset)
{
    if (node->provider && *node->provider)
        return ep_fail(ORT_NOT_IMPLEMENTED, "%s has taken '%s'", node->provider, node->name);
    if (ort_release < FIRST_WITH_CAPTURES && node->inputs.count > node->operand_count)
        return ep_fail(ORT_NOT_IMPLEMENTED,
                       "its bodies read outer values, which needs ONNX Runtime 1.%d",
                       FIRST_WITH_CAPTURES);
    for (size_t body = 0; body < node->body_count; body++) {
        for (size_t i = 0; i < node->bodies[body].node_count; i++)
            EP_TRY(ep_check_support(device, &node->bodies[body].nodes[i], opset));
    }
    OrtStatus *refusal = try_node(device, node, opset, false);
    if (!refusal)
        return NULL;
    ort->ReleaseStatus(refusal); /* The op may take its weights only as constants. */
    return try_node(device, node, opset, true);
}
