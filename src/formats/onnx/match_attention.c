/* Checks attention's formula against the tensors that its nodes gave, and emits the op. */
#include "formats/onnx/match_attention.h"

#include "formats/onnx/attention.h"
#include "formats/onnx/formulas.h"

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

static int64_t count_matrices(const dn_import_type *type)
{
    return dn_import_product(type, 0, type->rank - 2);
}

/* Whether the matrices can be taken as [batch, heads]. Three axes have those two merged. */
static bool has_batch(const dn_import_type *type, int64_t batch)
{
    if (type->rank < 2 || type->rank > 4 || batch == 0)
        return false;
    return type->rank == 4 ? type->shape[0] == batch : count_matrices(type) % batch == 0;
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

/* The earliest value that has the batch, and the rank of this one or the op's. */
static found_heads find_heads(dn_import *node, uint32_t value, int64_t batch, int freedom)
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
        if ((from.rank == last.rank || from.rank == 4) && has_batch(&from, batch) &&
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
static void find_both(dn_import *node, const uint32_t *values, int64_t batch, int freedom,
                      found_heads *found)
{
    for (int i = 0; i < 2; i++)
        found[i] = find_heads(node, values[i], batch, freedom | MAY_UNGROUP);
    for (int i = 0, differ = found[0].repeats != found[1].repeats; differ && i < 2; i++)
        found[i] = find_heads(node, values[i], batch, freedom);
}

void dn_match_ungroup(dn_import *node, uint32_t index, dunnage_tensor **k, dunnage_tensor **v)
{
    if (!dn_match_is_allowed(node) || dn_import_type_of(*k).rank != 4 ||
        dn_import_type_of(*v).rank != 4)
        return;
    found_heads found[2];
    find_both(node, dn_onnx_inputs(node->values->model, node->source) + index,
              dn_import_type_of(*k).shape[0], 0, found);
    *k = tensor_of(node, found[0], false);
    *v = tensor_of(node, found[1], false);
}

/* ---- Scores ---- */

/* Where batch and heads are merged, the scores or the keys may have had four axes at some time. */
static int64_t find_batch(dn_import *node, const dn_match_formula *formula)
{
    for (int i = 0; i < formula->score_count; i++) {
        const dn_import_type scores = dn_match_type(node, formula->scores[i]);
        if (scores.rank == 4)
            return scores.shape[0];
    }
    const dn_import_type merged = dn_match_type(node, formula->keys);
    uint32_t value = formula->keys;
    for (int step = 0; step < DN_MATCH_MOST_STEPS && value != DN_NO_NAME; step++) {
        const dn_import_type keys = dn_match_type(node, value);
        if (keys.rank == 4 && has_batch(&merged, keys.shape[0]))
            return keys.shape[0];
        value = dn_match_step_to_heads(node->values->model, value, &(bool){false});
    }
    return 1;
}

/* Of all that the products broadcast, the op takes one head of keys and values for all. */
static bool operand_fits(const dn_import_type *x, const dn_import_type *scores, int64_t batch)
{
    return x->rank == scores->rank && has_batch(x, batch) &&
           (count_matrices(x) == count_matrices(scores) || x->shape[x->rank - 3] == 1);
}

static bool scores_fit(dn_import *node, const dn_match_formula *formula, int64_t batch)
{
    const dunnage_model *model = node->values->model;
    const dn_import_type scores = dn_match_type(node, formula->scores[formula->score_count - 1]);
    const int64_t axis = dn_match_int(model, formula->softmax, "axis", node->opset < 13 ? 1 : -1);
    const int rank = dn_match_type(node, dn_onnx_inputs(model, formula->softmax)[0]).rank;
    bool fits = has_batch(&scores, batch) && (axis == -1 || axis == rank - 1) &&
                dn_import_product(&scores, 0, scores.rank) > 0;

    /* So no mask or factor stretches an axis, and a Reshape only regroups the matrices. */
    for (int i = 0; fits && i < formula->score_count; i++) {
        const dn_import_type type = dn_match_type(node, formula->scores[i]);
        fits = has_batch(&type, batch) && count_matrices(&type) == count_matrices(&scores) &&
               type.shape[type.rank - 2] == scores.shape[scores.rank - 2] &&
               type.shape[type.rank - 1] == scores.shape[scores.rank - 1] &&
               (dn_dtype_is_compute_float(type.dtype) ||
                dn_match_node(model, formula->scores[i], "IsNaN"));
    }

    const dn_import_type q = dn_match_type(node, formula->q),
                         k = dn_match_type(node, formula->keys),
                         v = dn_match_type(node, formula->values),
                         weights = dn_match_type(node, formula->scores[0]);
    return fits && q.rank == scores.rank && count_matrices(&q) == count_matrices(&scores) &&
           operand_fits(&k, &scores, batch) && operand_fits(&v, &weights, batch) &&
           count_matrices(&k) == count_matrices(&v) && q.shape[q.rank - 1] > 0 &&
           q.shape[q.rank - 1] <= DUNNAGE_MAX_HEAD_SIZE && v.shape[v.rank - 1] > 0 &&
           v.shape[v.rank - 1] <= DUNNAGE_MAX_HEAD_SIZE;
}

/* The product of the factors that follow the scores at this place. */
static double factor_after(dn_import *node, const dn_match_formula *formula, int place)
{
    double factor = 1;
    for (int i = 0; i < place; i++)
        factor *= factor_of(node, formula->scores[i], formula->scores[i + 1]);
    return factor;
}

static double factor_of_product(dn_import *node, const dn_onnx_node *product)
{
    const dn_onnx_node *own = node->source;
    node->source = product;
    const double factor = product->op->domain ? dn_import_float(node, "alpha", 1) : 1;
    node->source = own;
    return factor;
}

static bool is_usable_factor(double factor)
{
    return factor >= FLT_MIN && factor <= FLT_MAX;
}

/* `scale` is that of the operands. */
static bool read_factors(dn_import *node, const dn_match_formula *formula, double scale,
                         dunnage_attention_options *options)
{
    for (int i = 0; i < formula->score_count; i++) {
        if (!dn_match_node(node->values->model, formula->scores[i], "Tanh"))
            continue;
        const double cap = factor_after(node, formula, i);
        if (!is_usable_factor(cap))
            return false;
        options->softcap = (float)cap;
    }
    scale *= factor_after(node, formula, formula->score_count - 1);
    if (!is_usable_factor(scale))
        return false;
    options->scale = (float)scale;
    return true;
}

/* ---- Masks ---- */

/* What to add to a score in place of replacing it by the fill; NaN if nothing would do. A row whose
 * keys are all replaced gives them equal weights, so the sum must not depend on the score. */
static double addend_for(dn_import *node, const dn_match_formula *formula, dn_match_mask mask)
{
    const double fill =
        dn_match_computed_number(node, mask.fill) * factor_after(node, formula, mask.place);
    if (fill <= ABSORBING_FILL)
        return fill < -FLT_MAX ? -INFINITY : fill;
    if (fill <= SMALLEST_FILL && formula->mask_count == 1)
        return ABSORBING_FILL;
    /* Beside another mask it has to keep its size, which will do if float16 rounds the sum. */
    for (int i = 0; fill == LOWEST_FLOAT16 && i <= mask.place; i++) {
        if (dn_match_type(node, formula->scores[i]).dtype == DUNNAGE_FLOAT16)
            return fill;
    }
    return NAN;
}

static dunnage_tensor *with_rank_4(dn_import *node, dunnage_tensor *x, int64_t batch)
{
    const dn_import_type type = dn_import_type_of(x);
    if (type.rank == 3 && batch > 1)
        return DN_VIEW(node, dunnage_tensor_reshape, x,
                       DUNNAGE_LIST(batch, type.shape[0] / batch, type.shape[1], type.shape[2]));
    while (x && dunnage_tensor_rank(x) < 4)
        x = DN_VIEW(node, dunnage_tensor_unsqueeze, x, DUNNAGE_LIST(0));
    return x;
}

static dunnage_tensor *scale_mask(dn_import *node, dn_import_recipe mask)
{
    return dn_import_with_number(node, DUNNAGE_MULTIPLY, dn_import_widen(node, mask.a),
                                 mask.numbers[0]);
}

/* As the op takes it: for scores of four axes, and after all factors. */
static dunnage_tensor *tensor_of_mask(dn_import *node, const dn_match_formula *formula,
                                      const dn_match_mask *mask, int64_t batch)
{
    dunnage_tensor *x = dn_match_tensor(node, mask->value);
    const double factor = factor_after(node, formula, mask->place);
    if (mask->kind == DN_MASK_ADDS && factor != 1)
        x = dn_import_once(node, (dn_import_recipe){scale_mask, x, .numbers = {factor}});
    const dn_import_type type = dn_import_type_of(x);
    const bool merged = dn_match_type(node, formula->scores[mask->place]).rank == 3;
    return merged && type.rank == 3 && type.shape[0] > 1 ? with_rank_4(node, x, batch) : x;
}

static dunnage_tensor *join_masks(dn_import *node, const dn_match_formula *formula, int64_t batch,
                                  const double *addends)
{
    dunnage_tensor *sum = NULL;
    for (int i = formula->mask_count; i-- > 0;) {
        const dn_match_mask *mask = &formula->masks[i];
        const bool hides = mask->kind == DN_MASK_HIDES;
        dunnage_tensor *x = tensor_of_mask(node, formula, mask, batch);
        if (formula->mask_count == 1 && (mask->kind == DN_MASK_ADDS || addends[i] == -INFINITY))
            return hides ? dn_import_unary(node, DUNNAGE_NOT, x) : x;

        if (mask->kind == DN_MASK_ADDS) {
            x = dn_import_widen(node, x);
            sum = sum ? dn_import_binary(node, DUNNAGE_ADD, sum, x) : x;
        } else if (mask->kind == DN_MASK_FLOOR) {
            /* Keys on the floor are equal whatever their scores, so they get a fill that absorbs
             * those. */
            dunnage_tensor *raised = DN_APPLY(node, sum, MAX, addends[i]);
            sum = dn_import_replace(node, DN_APPLY(node, raised, EQUAL, addends[i]),
                                    fmin(addends[i], ABSORBING_FILL), sum);
        } else {
            dunnage_tensor *kept =
                sum ? sum : dn_import_scalar(node, DUNNAGE_FLOAT32, dunnage_real(0));
            dunnage_tensor *fill = dn_import_number_like(node, kept, addends[i]);
            sum = DN_OP(node, dunnage_op_where, x, hides ? fill : kept, hides ? kept : fill);
        }
    }
    return sum;
}

/* ---- The op ---- */

dunnage_tensor *dn_match_attention(dn_import *node, uint32_t result)
{
    dn_match_formula formula;
    if (!dn_match_find_formula(node->values->model, result, &formula))
        return NULL;
    const int64_t batch = find_batch(node, &formula);
    if (!scores_fit(node, &formula, batch))
        return NULL;
    double addends[DN_MATCH_MOST_MASKS] = {0};
    for (int i = 0; i < formula.mask_count; i++) {
        if (!is_usable_factor(factor_after(node, &formula, formula.masks[i].place)) ||
            (formula.masks[i].kind != DN_MASK_ADDS &&
             isnan(addends[i] = addend_for(node, &formula, formula.masks[i]))))
            return NULL;
    }

    found_heads found[2];
    find_both(node, (const uint32_t[]){formula.keys, formula.values}, batch, MAY_CONVERT, found);
    if (found[1].factor != 1) /* The op has no factor for values. */
        find_both(node, (const uint32_t[]){formula.keys, formula.values}, batch, 0, found);
    double scale = found[0].factor * factor_of_product(node, formula.product);
    dunnage_tensor *q = with_rank_4(node, unscaled_queries(node, formula.q, &scale), batch);
    dunnage_attention_options options = {.struct_size = sizeof options};
    if (!read_factors(node, &formula, scale, &options))
        return NULL;
    options.mask = join_masks(node, &formula, batch, addends);

    dunnage_tensor *k = with_rank_4(node, tensor_of(node, found[0], formula.keys_swapped), batch);
    dunnage_tensor *v = with_rank_4(node, tensor_of(node, found[1], false), batch);
    const dn_import_type type = dn_match_type(node, formula.values);
    if (type.dtype == DUNNAGE_FLOAT32)
        q = dn_import_widen(node, q);
    dunnage_tensor *y = dn_import_run_attention(node, q, k, v, options, true);
    if (type.rank == 3 && batch > 1) {
        const dn_import_type heads = dn_import_type_of(y);
        y = DN_OP(node, dunnage_op_reshape, y, DUNNAGE_LIST(-1, heads.shape[2], heads.shape[3]));
    }
    while (y && dunnage_tensor_rank(y) > type.rank)
        y = DN_VIEW(node, dunnage_tensor_select, y, 0, 0);
    return dn_import_cast(node, y, type.dtype);
}
