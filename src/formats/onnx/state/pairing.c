/* The pairs, and their shapes before the first run. */
#include "formats/onnx/state/pairing.h"

#include "base/integer.h"
#include "formats/onnx/flow/branch.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- Names ---- */

static dunnage_status add_pair(dn_pairing *pairing, uint32_t input, uint32_t output)
{
    const dunnage_model *model = pairing->model;
    const dn_onnx_port *past = &model->inputs.items[input],
                       *present = &model->outputs.items[output];
    DN_REQUIRE(!pairing->uses[past->value].pair, "input '%s' is paired twice", past->name);
    DN_REQUIRE(!pairing->held_outputs[output], "output '%s' is paired twice", present->name);
    DN_REQUIRE(past->dtype && past->rank >= 0, "the file gives no type or shape for input '%s'",
               past->name);
    DN_REQUIRE(!present->dtype || present->dtype == past->dtype,
               "input '%s' is %s, but output '%s' is %s", past->name,
               dunnage_dtype_name(past->dtype), present->name, dunnage_dtype_name(present->dtype));

    dn_pair pair = {.input = input, .output = output, .growing_axis = -1, .window = INT64_MAX};
    memcpy(pair.shape, past->shape, sizeof pair.shape);
    DN_TRY(DN_ARRAY_PUSH(&pairing->pairs, pair));
    pairing->uses[past->value].pair = (uint32_t)pairing->pairs.count;
    pairing->held_inputs[input] = pairing->held_outputs[output] = true;
    return DUNNAGE_OK;
}

/* Numbers some of the outputs by their names, or by what follows a prefix in those. */
typedef struct output_index {
    dn_names names;
    DN_ARRAY(uint32_t) ports;
} output_index;

static dunnage_status index_outputs(const dunnage_model *model, const char *prefix,
                                    output_index *index)
{
    for (uint32_t i = 0; i < model->outputs.count; i++) {
        const char *name = model->outputs.items[i].name;
        uint32_t number;
        if (!dn_text_starts_with(dn_text_of(name), prefix))
            continue;
        DN_TRY(dn_names_add(&index->names, dn_text_of(name + strlen(prefix)), &number));
        if (number == index->ports.count)
            DN_TRY(DN_ARRAY_PUSH(&index->ports, i));
    }
    return DUNNAGE_OK;
}

static dunnage_status pair_by_convention(dn_pairing *pairing, output_index *outputs)
{
    static const char *const prefixes[] = {"past_key_values", "past"};
    const dunnage_model *model = pairing->model;
    DN_TRY(index_outputs(model, "present", outputs));
    for (uint32_t i = 0; i < model->inputs.count; i++) {
        const char *name = model->inputs.items[i].name;
        uint32_t found = DN_NO_NAME;
        for (size_t p = 0; found == DN_NO_NAME && p < DN_COUNT_OF(prefixes); p++) {
            if (dn_text_starts_with(dn_text_of(name), prefixes[p]))
                found = dn_names_find(&outputs->names, dn_text_of(name + strlen(prefixes[p])));
        }
        if (found != DN_NO_NAME)
            DN_TRY(add_pair(pairing, i, outputs->ports.items[found]));
    }
    DN_REQUIRE(pairing->pairs.count, "the model has no inputs past_key_values.* with outputs "
                                     "present.*; name the pairs of an input and an output");
    return DUNNAGE_OK;
}

static dunnage_status pair_by_name(dn_pairing *pairing, const dunnage_state_options *options,
                                   output_index *outputs)
{
    const dunnage_model *model = pairing->model;
    DN_REQUIRE(options->inputs && options->outputs,
               "pair_count is %zu, but a list of names is NULL", options->pair_count);
    DN_TRY(index_outputs(model, "", outputs));
    for (size_t i = 0; i < options->pair_count; i++) {
        DN_REQUIRE(options->inputs[i] && options->outputs[i], "a name of pair %zu is NULL", i);
        const uint32_t input = dn_names_find(&model->input_names, dn_text_of(options->inputs[i]));
        const uint32_t output = dn_names_find(&outputs->names, dn_text_of(options->outputs[i]));
        DN_REQUIRE(input != DN_NO_NAME, "the model has no input '%s'", options->inputs[i]);
        DN_REQUIRE(output != DN_NO_NAME, "the model has no output '%s'", options->outputs[i]);
        DN_TRY(add_pair(pairing, input, outputs->ports.items[output]));
    }
    return DUNNAGE_OK;
}

/* ---- Shapes ---- */

typedef struct axis_name {
    char text[DN_TEXT_LONGEST_SHOWN + 16];
} axis_name;

static axis_name name_by_position(const dn_onnx_port *port, int axis)
{
    axis_name name;
    snprintf(name.text, sizeof name.text, "%.*s:%d", DN_TEXT_LONGEST_SHOWN, port->name, axis);
    return name;
}

static dunnage_status set_dimension(dn_pairing *pairing, const char *name, int64_t extent)
{
    DN_REQUIRE(name, "a dimension's name is NULL");
    DN_REQUIRE(extent >= 0, "the dimension '%s' is %" PRId64 "; expected 0 or more", name, extent);
    bool found = false;
    for (size_t i = 0; i < pairing->pairs.count; i++) {
        dn_pair *pair = &pairing->pairs.items[i];
        const dn_onnx_port *port = &pairing->model->inputs.items[pair->input];
        for (int axis = 0; axis < port->rank; axis++) {
            if (port->shape[axis] < 0 && ((*name && strcmp(port->symbols[axis], name) == 0) ||
                                          strcmp(name_by_position(port, axis).text, name) == 0)) {
                pair->shape[axis] = extent;
                found = true;
            }
        }
    }
    DN_REQUIRE(found, "no paired input has the dimension '%s'", name);
    return DUNNAGE_OK;
}

static uint32_t present_of(const dunnage_model *model, const dn_pair *pair)
{
    return dn_match_skip(model, model->outputs.items[pair->output].value, "Cast Identity");
}

/* The best sign of an axis that grows is that a node appends to it. */
static void note_appended_axes(dn_pairing *pairing, const dn_onnx_node *node)
{
    const dunnage_model *model = pairing->model;
    const bool joins = dn_match_node(model, dn_onnx_result(model, node), "Concat");
    const uint32_t first = joins ? 0 : dn_onnx_past_input(node);
    const int64_t given = joins ? dn_match_int(model, node, "axis", 1) : DN_PAST_TOKENS;
    for (uint32_t i = first; i < node->input_count && (joins || i - first < 2); i++) {
        const uint32_t past = dn_match_skip(model, dn_onnx_inputs(model, node)[i], "Cast Identity");
        if (past == DN_NO_NAME || !pairing->uses[past].pair)
            continue;
        dn_pair *pair = &pairing->pairs.items[pairing->uses[past].pair - 1];
        const dn_onnx_port *port = &model->inputs.items[pair->input];
        const int64_t axis = given < 0 ? given + port->rank : given;
        if (axis < 0 || axis >= port->rank || port->shape[axis] >= 0)
            continue;
        pair->growing_axis = (int)axis;
        if (joins && i > 0 && dn_onnx_result(model, node) == present_of(model, pair))
            pair->window = 0;
    }
}

/* A present that is the end of a longer tensor keeps only so many tokens. */
static void note_window(const dunnage_model *model, dn_pair *pair)
{
    const uint32_t starts = dn_match_input(model, present_of(model, pair), "Slice", 1);
    const double start = dn_match_number(model, dn_match_skip(model, starts, "Unsqueeze Reshape"));
    if (starts != DN_NO_NAME && isnan(start))
        pair->window = 0;
    else if (start < 0)
        pair->window = (int64_t)fmin(-start, INT32_MAX);
}

/* The next best is that the file names its extent as the past's, or otherwise in the output. */
static bool is_named_as_growing(const dn_onnx_port *past, const dn_onnx_port *present, int axis)
{
    const char *symbol = past->symbols[axis];
    const char *after = present->rank == past->rank ? present->symbols[axis] : "";
    return strstr(symbol, "past") ||
           (axis > 0 && *symbol && !strstr(symbol, "batch") && strcmp(symbol, after) != 0 &&
            (strstr(after, symbol) || strstr(after, "total")));
}

static void find_growing_axes(dn_pairing *pairing)
{
    const dunnage_model *model = pairing->model;
    for (size_t i = 0; i < model->nodes.count; i++) {
        if (model->nodes.items[i].used)
            note_appended_axes(pairing, &model->nodes.items[i]);
    }
    for (size_t i = 0; i < pairing->pairs.count; i++) {
        dn_pair *pair = &pairing->pairs.items[i];
        const dn_onnx_port *past = &model->inputs.items[pair->input];
        pair->lasting = pairing->branch && strstr(past->name, ".encoder.");
        for (int axis = 1; pair->lasting && axis < past->rank; axis++)
            pair->shape[axis] = DN_MAX(pair->shape[axis], 0);
        for (int axis = 0; pair->growing_axis < 0 && axis < past->rank; axis++) {
            if (pair->shape[axis] < 0 &&
                is_named_as_growing(past, &model->outputs.items[pair->output], axis))
                pair->growing_axis = axis;
        }
        if (pair->growing_axis >= 0 && pair->shape[pair->growing_axis] < 0)
            pair->shape[pair->growing_axis] = 0;
        note_window(model, pair);
    }
}

/* Of the first given input that has the symbol; for NULL, of the first axis of any. Else -1. */
static int64_t find_extent(const dunnage_model *model, const dn_onnx_argument *arguments,
                           const char *symbol)
{
    for (size_t i = 0; i < model->inputs.count; i++) {
        const dn_onnx_argument *argument = &arguments[i];
        if (argument->given && !symbol && argument->array.rank > 0)
            return argument->array.shape[0];
        for (int axis = 0; argument->given && symbol && axis < argument->port->rank; axis++) {
            if (strcmp(argument->port->symbols[axis], symbol) == 0)
                return argument->array.shape[axis];
        }
    }
    return -1;
}

/* BLOOM's first axis is a product, "batch_size x num_heads". */
static bool may_be_batch(const char *symbol, int axis)
{
    return (axis == 0 || !*symbol || strstr(symbol, "batch")) && !strstr(symbol, " x ") &&
           !strchr(symbol, '*');
}

dunnage_status dn_pair_first_shape(const dn_pairing *pairing, const dn_pair *pair,
                                   const dn_onnx_argument *arguments, int64_t *shape)
{
    const dn_onnx_port *port = &pairing->model->inputs.items[pair->input];
    bool has_batch = false;
    for (int axis = 0; axis < port->rank; axis++) {
        const char *symbol = port->symbols[axis];
        shape[axis] = pair->shape[axis];
        if (shape[axis] >= 0)
            continue;
        if (*symbol)
            shape[axis] = find_extent(pairing->model, arguments, symbol);
        if (shape[axis] < 0 && !has_batch && may_be_batch(symbol, axis))
            shape[axis] = find_extent(pairing->model, arguments, NULL);
        has_batch = true;
        DN_REQUIRE(shape[axis] >= 0 || (pair->paged && axis != DN_PAST_BATCH),
                   "the state's input '%s' needs an extent for the dimension '%s'", port->name,
                   *symbol ? symbol : name_by_position(port, axis).text);
    }
    return DUNNAGE_OK;
}

/* ---- Pairings ---- */

static void count_readers(dn_pairing *pairing, uint32_t *readers)
{
    const dunnage_model *model = pairing->model;
    for (size_t n = 0; n < model->nodes.count; n++) {
        const dn_onnx_node *node = &model->nodes.items[n];
        for (uint32_t i = 0; node->used && i < node->input_count; i++) {
            const uint32_t input = dn_onnx_inputs(model, node)[i];
            if (input == DN_NO_NAME)
                continue;
            if (dn_onnx_operand_use(node->op, i) == DN_OPERAND_SHAPE)
                pairing->uses[input].measured = true;
            else
                readers[input]++;
        }
    }
    for (size_t i = 0; i < model->outputs.count; i++)
        readers[model->outputs.items[i].value]++;
}

static dunnage_status analyse(dn_pairing *pairing, const dunnage_state_options *options,
                              output_index *outputs, uint32_t *readers)
{
    DN_TRY(options->pair_count ? pair_by_name(pairing, options, outputs)
                               : pair_by_convention(pairing, outputs));
    DN_REQUIRE(options->dimension_count == 0 ||
                   (options->dimension_names && options->dimension_extents),
               "dimension_count is %zu, but a list of them is NULL", options->dimension_count);
    for (size_t i = 0; i < options->dimension_count; i++)
        DN_TRY(set_dimension(pairing, options->dimension_names[i], options->dimension_extents[i]));
    find_growing_axes(pairing);
    if (pairing->model->has_flow)
        return DUNNAGE_OK;
    count_readers(pairing, readers);
    DN_TRY(dn_pairing_find_layers(pairing, readers));
    return dn_pairing_assign_roles(pairing, readers);
}

static dunnage_status create(const dunnage_model *model, const dn_onnx_port *branch,
                             const dunnage_state_options *options, dn_pairing **pairing)
{
    dn_pairing *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dn_pairing){
        .model = model,
        .branch = branch,
        .held_inputs = calloc(model->inputs.count + 1, sizeof *made->held_inputs),
        .held_outputs = calloc(model->outputs.count, sizeof *made->held_outputs),
        .uses = calloc(model->values.count, sizeof *made->uses),
        .last_positions = DN_NO_NAME,
    };
    output_index outputs = {0};
    uint32_t *readers = calloc(model->values.count, sizeof *readers);
    const dunnage_status status = made->held_inputs && made->held_outputs && made->uses && readers
                                      ? analyse(made, options, &outputs, readers)
                                      : DN_FAIL_MEMORY();
    free(readers);
    free(outputs.ports.items);
    dn_names_free(&outputs.names);
    if (status)
        dn_pairing_free(made);
    else
        *pairing = made;
    return status;
}

/* Optimum merges a decoder with a past and one without by an If on this input. */
static const dn_onnx_port *find_branch(const dunnage_model *model)
{
    const uint32_t input = dn_names_find(&model->input_names, dn_text_of("use_cache_branch"));
    return model->has_flow && input != DN_NO_NAME &&
                   model->inputs.items[input].dtype == DUNNAGE_BOOL
               ? &model->inputs.items[input]
               : NULL;
}

/* Sets `*pairing` only if the model without its Ifs can take its past from pages. */
static dunnage_status try_pages(const dunnage_model *model, const dn_onnx_port *branch,
                                const dunnage_state_options *options, dn_pairing **pairing)
{
    dunnage_model *without_ifs;
    dn_pairing *made;
    DN_TRY(dn_branch_create(model, branch ? branch->value : DN_NO_NAME, &without_ifs));
    const dunnage_status status = create(without_ifs, branch, options, &made);
    if (status) {
        dn_branch_free(without_ifs);
        return status;
    }
    made->without_ifs = without_ifs;
    made->with_past = branch;
    if (made->layers && (!branch || made->last_positions == DN_NO_NAME))
        *pairing = made;
    else
        dn_pairing_free(made);
    return DUNNAGE_OK;
}

dunnage_status dn_pairing_create(const dunnage_model *model, const dunnage_state_options *options,
                                 dn_pairing **pairing)
{
    const dn_onnx_port *branch = find_branch(model);
    *pairing = NULL;
    if (model->has_flow)
        DN_TRY(try_pages(model, branch, options, pairing));
    return *pairing ? DUNNAGE_OK : create(model, branch, options, pairing);
}

void dn_pairing_free(dn_pairing *pairing)
{
    dn_branch_free(pairing->without_ifs);
    free(pairing->pairs.items);
    free(pairing->held_inputs);
    free(pairing->held_outputs);
    free(pairing->uses);
    free(pairing->attentions.items);
    free(pairing->exact_roles);
    free(pairing->general_roles);
    free(pairing);
}

bool dn_pairing_equal(const dn_pairing *a, const dn_pairing *b)
{
    bool equal = a->pairs.count == b->pairs.count;
    for (size_t i = 0; equal && i < a->pairs.count; i++) {
        const dn_pair *x = &a->pairs.items[i], *y = &b->pairs.items[i];
        equal = x->input == y->input && x->output == y->output &&
                x->growing_axis == y->growing_axis &&
                memcmp(x->shape, y->shape, sizeof x->shape) == 0;
    }
    return equal;
}
