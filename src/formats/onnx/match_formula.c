/* Finds attention's formula by its nodes alone. */
#include "formats/onnx/match_attention.h"

#include <math.h>

/* The input of a Mul or a Div whose other one may be a number. Only a build can tell that it is. */
static uint32_t before_factor(const dunnage_model *model, uint32_t value)
{
    for (int swapped = 0; swapped < 2; swapped++) {
        const dn_match_pair inputs =
            dn_match_inputs(model, value, swapped ? "Mul" : "Mul Div", swapped);
        if (inputs.second != DN_NO_NAME && model->values.items[inputs.second].weight)
            return inputs.first;
    }
    return DN_NO_NAME;
}

static bool swaps_last_axes(const dunnage_model *model, const dn_onnx_node *transpose)
{
    const dn_onnx_attribute *order = dn_onnx_attribute_of(model, transpose, "perm");
    if (!order)
        return false;
    dn_pb_list list = dn_pb_list_read(order->fields, DN_ATTRIBUTE_INTS, PB_WT_VARINT);
    uint64_t axes[DN_MAX_RANK + 1], rank = 0;
    while (rank <= DN_MAX_RANK && dn_pb_list_next(&list, &axes[rank]))
        rank++;
    bool swaps = rank >= 2 && axes[rank - 2] == rank - 1 && axes[rank - 1] == rank - 2;
    for (uint64_t i = 0; swaps && i < rank - 2; i++)
        swaps = axes[i] == i;
    return swaps;
}

uint32_t dn_match_step_to_heads(const dunnage_model *model, uint32_t value, bool *swaps)
{
    const dn_onnx_node *transpose = dn_match_node(model, value, "Transpose");
    *swaps = transpose && swaps_last_axes(model, transpose);
    const uint32_t input = dn_match_input(
        model, value, *swaps ? "Transpose" : "Reshape Unsqueeze Expand Cast Identity", 0);
    return input != DN_NO_NAME ? input : before_factor(model, value);
}

static bool note_scores(dn_match_formula *formula, uint32_t value)
{
    if (value == DN_NO_NAME || formula->score_count == DN_MATCH_MOST_SCORES)
        return false;
    formula->scores[formula->score_count++] = value;
    return true;
}

/* Notes the value and those that it is a cast or a Reshape of, and gives the earliest. */
static uint32_t note_forms(const dunnage_model *model, dn_match_formula *formula, uint32_t value)
{
    while (note_scores(formula, value)) {
        const uint32_t input = dn_match_input(model, value, "Cast Identity Reshape", 0);
        if (input == DN_NO_NAME)
            return value;
        value = input;
    }
    return DN_NO_NAME;
}

/* Notes the scores back through any factors too. */
static uint32_t note_factors(const dunnage_model *model, dn_match_formula *formula, uint32_t value)
{
    for (;;) {
        value = note_forms(model, formula, value);
        const uint32_t input = before_factor(model, value);
        if (input == DN_NO_NAME)
            return value;
        value = input;
    }
}

/* A MatMul, or what ONNX Runtime makes of one, a factor and the keys' Transpose. Else NULL. */
static const dn_onnx_node *match_product(const dunnage_model *model, uint32_t value)
{
    const dn_onnx_node *fused = dn_match_microsoft_node(model, value, "FusedMatMul");
    if (!fused)
        return dn_match_node(model, value, "MatMul");
    const bool rearranges = dn_match_int(model, fused, "transA", 0) ||
                            dn_match_int(model, fused, "transBatchA", 0) ||
                            dn_match_int(model, fused, "transBatchB", 0);
    return rearranges || dn_onnx_attribute_of(model, fused, "activation") ? NULL : fused;
}

/* From the scores before any mask, the last that were noted, to the product. */
static bool find_product(const dunnage_model *model, dn_match_formula *formula, uint32_t value)
{
    if (dn_match_node(model, value, "Tanh"))
        value = note_factors(model, formula, dn_match_input(model, value, "Tanh", 0));
    const dn_onnx_node *product = formula->product = match_product(model, value);
    if (!product)
        return false;
    formula->q = dn_onnx_input(model, product, 0);
    formula->keys = dn_onnx_input(model, product, 1);
    formula->keys_swapped = !product->op->domain || !dn_match_int(model, product, "transB", 0);
    return formula->q != DN_NO_NAME && formula->keys != DN_NO_NAME;
}

/* Exporters turn a bool mask into Where(mask, 0, −∞), which the op has no need of. */
static dn_match_mask added_mask(const dunnage_model *model, uint32_t value)
{
    const uint32_t fill = dn_match_input(model, value, "Where", 2);
    if (dn_match_number(model, dn_match_input(model, value, "Where", 1)) == 0 &&
        dn_match_number(model, fill) == -INFINITY)
        return (dn_match_mask){DN_MASK_SHOWS, dn_match_input(model, value, "Where", 0),
                               .fill = fill};
    return (dn_match_mask){DN_MASK_ADDS, value, .fill = DN_NO_NAME};
}

/* The mask that made `value`, and its scores, if those are the first of two inputs or the `second`.
 */
static uint32_t before_mask(const dunnage_model *model, uint32_t value, bool second,
                            dn_match_mask *mask)
{
    const dn_match_pair sum = dn_match_inputs(model, value, "Add", second);
    if (sum.first != DN_NO_NAME) {
        *mask = added_mask(model, sum.second);
        return sum.first;
    }
    const dn_match_pair larger = dn_match_inputs(model, value, "Max", second);
    if (larger.first != DN_NO_NAME) {
        *mask = (dn_match_mask){DN_MASK_FLOOR, larger.second, .fill = larger.second};
        const uint32_t masked = dn_match_skip(model, larger.first, "Cast Identity");
        return dn_match_node(model, masked, "Add Where") ? larger.first : DN_NO_NAME;
    }
    *mask = (dn_match_mask){second ? DN_MASK_HIDES : DN_MASK_SHOWS,
                            dn_match_input(model, value, "Where", 0),
                            .fill = dn_match_input(model, value, "Where", 2 - second)};
    return mask->fill == DN_NO_NAME ? DN_NO_NAME
                                    : dn_match_input(model, value, "Where", 1 + second);
}

/* It recurses once for each mask. */
static bool find_masks(const dunnage_model *model, dn_match_formula *formula, uint32_t value)
{
    value = note_factors(model, formula, value);
    if (!dn_match_node(model, value, "Add Where Max"))
        return find_product(model, formula, value);

    const int masks = formula->mask_count, scores = formula->score_count;
    for (int second = 0; second < 2 && masks < DN_MATCH_MOST_MASKS; second++) {
        formula->mask_count = masks + 1;
        formula->score_count = scores;
        const uint32_t input = before_mask(model, value, second, &formula->masks[masks]);
        formula->masks[masks].place = scores - 1;
        if (formula->masks[masks].value != DN_NO_NAME && find_masks(model, formula, input))
            return true;
    }
    return false;
}

/* PyTorch's own attention gives zeros for a query that sees no key, as the op does. */
static uint32_t before_nan_guard(const dunnage_model *model, dn_match_formula *formula,
                                 uint32_t value)
{
    const uint32_t is_nan = dn_match_input(model, value, "Where", 0);
    const uint32_t input = dn_match_input(model, value, "Where", 2);
    if (input == DN_NO_NAME || input != dn_match_input(model, is_nan, "IsNaN", 0) ||
        dn_match_number(model, dn_match_input(model, value, "Where", 1)) != 0)
        return value;
    return note_scores(formula, is_nan) ? note_forms(model, formula, input) : DN_NO_NAME;
}

bool dn_match_find_formula(const dunnage_model *model, uint32_t result, dn_match_formula *formula)
{
    const dn_match_pair product = dn_match_inputs(model, result, "MatMul", false);
    *formula = (dn_match_formula){.values = product.second};
    const uint32_t weights =
        before_nan_guard(model, formula, note_forms(model, formula, product.first));
    formula->softmax = dn_match_node(model, weights, "Softmax");
    return formula->softmax && formula->values != DN_NO_NAME &&
           find_masks(model, formula, dn_match_input(model, weights, "Softmax", 0));
}
