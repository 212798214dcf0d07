/* Checks attention's formula against the tensors that its nodes gave, and emits the op. */
#include "formats/onnx/match_attention.h"

#include "formats/onnx/attention.h"

#include <float.h>
#include <math.h>

/* No score changes a fill of this size, or more, in float32. */
#define ABSORBING_FILL (-1e30)
/* Exporters' smallest fill. After a softmax it leaves a key no weight. */
#define SMALLEST_FILL (-1e4)
#define LOWEST_FLOAT16 (-65504.0)

/* What a Mul or a Div multiplies its input `scaled` by, or NaN; 1 for any other node. */
static double factor_of(dn_import *node, uint32_t value, uint32_t scaled)
{
    const dunnage_model *model = node->values->model;
    const dn_match_pair inputs = dn_match_inputs(model, value, "Mul Div", false);
    if (inputs.first == DN_NO_NAME)
        return 1;
    const double number =
        dn_match_computed_number(node, inputs.first == scaled ? inputs.second : inputs.first);
    return dn_match_node(model, value, "Div") ? 1 / number : number;
}

/* ---- Queries, keys and values ---- */

static dunnage_tensor *unscaled_queries(dn_import *node, uint32_t value, double *scale)
{
    const dunnage_model *model = node->values->model;
    for (int step = 0; step < DN_MATCH_MOST_STEPS && dn_match_node(model, value, "Mul Div");
         step++) {
        bool swaps;
        const uint32_t input = dn_match_step_to_heads(model, value, &swaps);
        const double factor = input == DN_NO_NAME ? NAN : factor_of(node, value, input);
        if (isnan(factor) || dn_match_type(node, input).rank != dn_match_type(node, value).rank)
            break;
        *scale *= factor;
        value = input;
    }
    return dn_match_tensor(node, value);
}

/* A place on the way back from keys or values, where the op can take them from. */
typedef struct found_heads {
    uint32_t value;
    double factor;
    int64_t repeats;
    bool swapped; /* Its last two axes, against those where the way began. */
} found_heads;

/* How many times the step repeats each matrix, next to itself; 0 if it does anything else to them.
 */
static int64_t count_repeats(const dn_import_type *from, const dn_import_type *to, bool expands,
                             bool swaps)
{
    if (from->rank < 2 || !dn_dtype_is_compute_float(from->dtype) ||
        from->shape[from->rank - 1] != to->shape[to->rank - 1 - swaps] ||
        from->shape[from->rank - 2] != to->shape[to->rank - 2 + swaps])
        return 0;
    if (!expands || dn_match_same_shape(from, to))
        return 1;
    dn_import_type single = *to;
    single.shape[to->rank > 2 ? to->rank - 3 : 0] = 1;
    return dn_match_same_shape(from, &single) ? to->shape[to->rank - 3] : 0;
}

/* With one key, shapes cannot show whether an Unsqueeze's axis comes before the keys' or after. */
static bool adds_inner_axis(dn_import *node, uint32_t value, int rank)
{
    const dn_onnx_node *own = node->source;
    const dn_onnx_node *unsqueeze = dn_match_node(node->values->model, value, "Unsqueeze");
    if (!unsqueeze)
        return false;
    node->source = unsqueeze;
    const dn_integers axes = dn_import_integers(node, "axes", 1);
    node->source = own;
    bool inner = false;
    for (int i = 0; i < axes.count; i++)
        inner |= dn_import_axis(node, axes.items[i], rank) >= rank - 2;
    return inner;
}

typedef enum heads_freedom { MAY_UNGROUP = 1, MAY_CONVERT = 2 } heads_freedom;

/* The earliest value that has the batch and the rank of this one. */
static found_heads find_heads(dn_import *node, uint32_t value, int freedom)
{
    const dunnage_model *model = node->values->model;
    const dn_import_type last = dn_match_type(node, value);
    found_heads here = {value, .factor = 1, .repeats = 1}, best = here;
    for (int step = 0; step < DN_MATCH_MOST_STEPS; step++) {
        bool swaps;
        const uint32_t input = dn_match_step_to_heads(model, here.value, &swaps);
        if (input == DN_NO_NAME || node->status)
            break;
        const dn_import_type from = dn_match_type(node, input),
                             to = dn_match_type(node, here.value);
        const int64_t repeats =
            count_repeats(&from, &to, dn_match_node(model, here.value, "Expand"), swaps);
        const bool inner = adds_inner_axis(node, here.value, to.rank);
        here = (found_heads){input, here.factor * factor_of(node, here.value, input),
                             here.repeats * repeats, here.swapped != swaps};
        if (repeats == 0 || inner || isnan(here.factor) ||
            (repeats > 1 && !(freedom & MAY_UNGROUP)))
            break;

        const bool converted = here.factor != 1 || from.dtype != last.dtype;
        if (from.rank == last.rank && (from.rank < 4 || from.shape[0] == last.shape[0]) &&
            (!converted || freedom & MAY_CONVERT))
            best = here;
    }
    return best;
}

static dunnage_tensor *tensor_of(dn_import *node, found_heads heads, bool swap)
{
    dunnage_tensor *x = dn_match_tensor(node, heads.value);
    const int rank = dn_import_type_of(x).rank;
    if (swap == heads.swapped || !x)
        return x;
    int64_t order[DN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return DN_VIEW(node, dunnage_tensor_permute, x, rank, order);
}

/* Keys and values have as many heads as each other. */
static void find_both(dn_import *node, const uint32_t *values, int freedom, found_heads *found)
{
    for (int i = 0; i < 2; i++)
        found[i] = find_heads(node, values[i], freedom | MAY_UNGROUP);
    for (int i = 0, differ = found[0].repeats != found[1].repeats; differ && i < 2; i++)
        found[i] = find_heads(node, values[i], freedom);
}

void dn_match_ungroup(dn_import *node, uint32_t index, dunnage_tensor **k, dunnage_tensor **v)
{
    if (node->source->on_host || node->values->no_patterns || dn_import_type_of(*k).rank != 4 ||
        dn_import_type_of(*v).rank != 4)
        return;
    found_heads found[2];
    find_both(node, dn_onnx_inputs(node->values->model, node->source) + index, 0, found);
    *k = tensor_of(node, found[0], false);
    *v = tensor_of(node, found[1], false);
}

/* ---- Scores ---- */

static bool scores_fit(dn_import *node, const dn_match_formula *formula)
{
    const dunnage_model *model = node->values->model;
    const dn_import_type scores = dn_match_type(node, formula->scores[formula->score_count - 1]);
    const int64_t axis = dn_match_int(model, formula->softmax, "axis", node->opset < 13 ? 1 : -1);
    bool fits = scores.rank >= 2 && scores.rank <= 4 && (axis == -1 || axis == scores.rank - 1) &&
                dn_import_product(&scores, 0, scores.rank) > 0;

    /* So no mask or factor adds an axis or stretches one. */
    for (int i = 0; fits && i < formula->score_count; i++) {
        const dn_import_type type = dn_match_type(node, formula->scores[i]);
        fits = dn_match_same_shape(&type, &scores) &&
               (dn_dtype_is_compute_float(type.dtype) ||
                dn_match_node(model, formula->scores[i], "IsNaN"));
    }

    /* Of all that the products broadcast, the op takes one head of keys and values for all. */
    const dn_import_type q = dn_match_type(node, formula->q),
                         k = dn_match_type(node, formula->keys),
                         v = dn_match_type(node, formula->values);
    fits &= q.rank == scores.rank && k.rank == q.rank && v.rank == q.rank;
    for (int i = 0; fits && i < q.rank - 2; i++)
        fits = k.shape[i] == v.shape[i] &&
               (k.shape[i] == q.shape[i] || (k.shape[i] == 1 && i == q.rank - 3));
    return fits && q.shape[q.rank - 1] > 0 && q.shape[q.rank - 1] <= DUNNAGE_MAX_HEAD_SIZE &&
           v.shape[v.rank - 1] > 0 && v.shape[v.rank - 1] <= DUNNAGE_MAX_HEAD_SIZE;
}

static bool is_usable_factor(double factor)
{
    return factor >= FLT_MIN && factor <= FLT_MAX;
}

/* `scale` is that of the operands. */
static bool read_factors(dn_import *node, const dn_match_formula *formula, double scale,
                         dunnage_attention_options *options)
{
    double factor = 1, cap = 1;
    bool capped = false;
    for (int i = formula->first_scaled; i + 1 < formula->score_count; i++) {
        factor *= factor_of(node, formula->scores[i], formula->scores[i + 1]);
        if (dn_match_node(node->values->model, formula->scores[i], "Tanh")) {
            cap = factor;
            capped = true;
        }
    }
    if (!is_usable_factor(scale * factor) || !is_usable_factor(cap))
        return false;
    options->scale = (float)(scale * factor);
    options->softcap = capped ? (float)cap : 0;
    return true;
}

/* ---- Masks ---- */

/* What to add to a score in place of replacing it by the fill; NaN if nothing would do. A row whose
 * keys are all replaced gives them equal weights, so the sum must not depend on the score. */
static double addend_for(dn_import *node, const dn_match_formula *formula, dn_match_mask mask)
{
    const double fill = dn_match_computed_number(node, mask.fill);
    if (fill <= ABSORBING_FILL)
        return fill;
    if (fill <= SMALLEST_FILL && formula->mask_count == 1)
        return ABSORBING_FILL;
    /* Beside another mask it has to keep its size. That absorbs scores in its own type. */
    return fill == LOWEST_FLOAT16 && dn_match_type(node, mask.fill).dtype == DUNNAGE_FLOAT16 ? fill
                                                                                             : NAN;
}

static dunnage_tensor *join_masks(dn_import *node, const dn_match_formula *formula,
                                  const double *addends)
{
    dunnage_tensor *sum = NULL;
    for (int i = formula->mask_count; i-- > 0;) {
        const dn_match_mask *mask = &formula->masks[i];
        dunnage_tensor *x = dn_match_tensor(node, mask->value);
        if (formula->mask_count == 1 && (mask->fill == DN_NO_NAME || addends[i] == -INFINITY))
            return mask->hides ? dn_import_unary(node, DUNNAGE_NOT, x) : x;

        if (mask->fill == DN_NO_NAME) {
            x = dn_import_widen(node, x);
            sum = sum ? dn_import_binary(node, DUNNAGE_ADD, sum, x) : x;
            continue;
        }
        dunnage_tensor *kept = sum ? sum : dn_import_scalar(node, DUNNAGE_FLOAT32, dunnage_real(0));
        dunnage_tensor *fill = dn_import_number_like(node, kept, addends[i]);
        sum =
            DN_OP(node, dunnage_op_where, x, mask->hides ? fill : kept, mask->hides ? kept : fill);
    }
    return sum;
}

/* ---- The op ---- */

static dunnage_tensor *with_rank_4(dn_import *node, dunnage_tensor *x)
{
    while (x && dunnage_tensor_rank(x) < 4)
        x = DN_VIEW(node, dunnage_tensor_unsqueeze, x, DUNNAGE_LIST(0));
    return x;
}

dunnage_tensor *dn_match_attention(dn_import *node, uint32_t result)
{
    dn_match_formula formula;
    if (!dn_match_find_formula(node->values->model, result, &formula) ||
        !scores_fit(node, &formula))
        return NULL;
    double addends[DN_MATCH_MOST_MASKS] = {0};
    for (int i = 0; i < formula.mask_count; i++) {
        if (formula.masks[i].fill != DN_NO_NAME &&
            isnan(addends[i] = addend_for(node, &formula, formula.masks[i])))
            return NULL;
    }

    found_heads found[2];
    find_both(node, (const uint32_t[]){formula.keys, formula.values}, MAY_CONVERT, found);
    if (found[1].factor != 1) /* The op has no factor for values. */
        find_both(node, (const uint32_t[]){formula.keys, formula.values}, 0, found);
    double scale = found[0].factor;
    dunnage_tensor *q = with_rank_4(node, unscaled_queries(node, formula.q, &scale));
    dunnage_attention_options options = {.struct_size = sizeof options};
    if (!read_factors(node, &formula, scale, &options))
        return NULL;
    options.mask = join_masks(node, &formula, addends);

    dunnage_tensor *k = with_rank_4(node, tensor_of(node, found[0], true));
    dunnage_tensor *v = with_rank_4(node, tensor_of(node, found[1], false));
    const dn_import_type type = dn_match_type(node, formula.values);
    if (type.dtype == DUNNAGE_FLOAT32)
        q = dn_import_widen(node, q);
    dunnage_tensor *y = dn_import_run_attention(node, q, k, v, options, true);
    for (int rank = 4; rank > type.rank; rank--)
        y = DN_VIEW(node, dunnage_tensor_select, y, 0, 0);
    return dn_import_cast(node, y, type.dtype);
}
