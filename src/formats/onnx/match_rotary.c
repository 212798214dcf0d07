/* Rotary embeddings that were written op by op.
 *
 * Each pair (a, b) of the last axis becomes (a cos − b sin, b cos + a sin). The a's are the first
 * half of the axis, or its even elements. Models write either
 *
 *     x × cos + join(−b, a) × sin, with tables that hold each angle twice, or
 *     join(a × cos − b × sin, b × cos + a × sin),
 *
 * and one that rotates only the start of the axis concatenates the rest to that. */
#include "formats/onnx/match.h"

#include <math.h>

typedef struct rotary_match {
    uint32_t x;
    dunnage_tensor *cos, *sin; /* For each pair. */
    bool interleaved;
} rotary_match;

static int64_t width_of(const dn_import_type *type)
{
    return type->rank ? type->shape[type->rank - 1] : 1;
}

static bool concatenates_last_axis(dn_import *node, uint32_t value)
{
    const dn_onnx_node *concat = dn_match_node(node->values->model, value, "Concat");
    if (!concat || concat->input_count != 2)
        return false;
    const int64_t axis = dn_match_int(node->values->model, concat, "axis", 1);
    return axis == -1 ||
           axis == dn_match_type(node, dn_onnx_inputs(node->values->model, concat)[0]).rank - 1;
}

/* Whether `part` was cut from `whole`, as this slice of its last axis. */
static bool is_slice(dn_import *node, uint32_t part, uint32_t whole, int64_t start, int64_t end,
                     int64_t step)
{
    if (whole == DN_NO_NAME || dn_match_input(node->values->model, part, "Slice Split", 0) != whole)
        return false;
    dunnage_tensor *wanted =
        DN_VIEW(node, dunnage_tensor_slice, dn_match_tensor(node, whole), -1, start, end, step);
    const dunnage_tensor *given = dn_match_tensor(node, part);
    return dn_match_same_view(given, wanted) && dunnage_tensor_can_overlap(given, wanted);
}

/* Finds the x whose pairs are (a, b). */
static bool match_pairs(dn_import *node, uint32_t a, uint32_t b, rotary_match *rotary)
{
    const uint32_t x = rotary->x = dn_match_input(node->values->model, a, "Slice Split", 0);
    const dn_import_type type = dn_match_type(node, x);
    const int64_t width = width_of(&type);
    if (!dn_dtype_is_compute_float(type.dtype) || type.rank == DN_MAX_RANK || width % 2)
        return false;
    return rotary->interleaved
               ? is_slice(node, a, x, 0, width, 2) && is_slice(node, b, x, 1, width, 2)
               : is_slice(node, a, x, 0, width / 2, 1) && is_slice(node, b, x, width / 2, width, 1);
}

/* Whether `outer` has the shape of `inner`, and then a last axis of this extent. */
static bool adds_axis(const dn_import_type *outer, const dn_import_type *inner, int64_t extent)
{
    dn_import_type front = *outer;
    front.rank--;
    return outer->rank > 0 && width_of(outer) == extent && dn_match_same_shape(&front, inner);
}

/* The two values that a Concat sets side by side, or stacks on a new last axis. */
static dn_match_pair match_join(dn_import *node, uint32_t value, bool stacked)
{
    const dunnage_model *model = node->values->model;
    const dn_match_pair none = {DN_NO_NAME, DN_NO_NAME};
    const dn_match_pair parts = dn_match_inputs(model, value, "Concat", false);
    if (!concatenates_last_axis(node, value))
        return none;
    if (!stacked)
        return parts;
    uint32_t inner[] = {parts.first, parts.second};
    for (size_t i = 0; i < DN_COUNT_OF(inner); i++) {
        const dn_import_type outer = dn_match_type(node, inner[i]);
        inner[i] = dn_match_input(model, inner[i], "Unsqueeze Reshape", 0);
        const dn_import_type type = dn_match_type(node, inner[i]);
        if (inner[i] == DN_NO_NAME || !adds_axis(&outer, &type, 1))
            return none;
    }
    return (dn_match_pair){inner[0], inner[1]};
}

/* ---- Tables that hold each angle twice ---- */

static bool holds_twice(const dn_ndarray *table, bool interleaved)
{
    const size_t element = (size_t)dunnage_dtype_bits(table->dtype) / 8;
    const size_t run = element * (size_t)(interleaved ? 1 : table->shape[table->rank - 1] / 2);
    const uint8_t *bytes = table->data;
    bool same = run > 0;
    for (size_t start = 0; same && start < table->size; start += 2 * run)
        same = memcmp(bytes + start, bytes + start + run, run) == 0;
    return same;
}

/* Gives back the table if it does, so that the layers which share a table scan it once. */
static dunnage_tensor *scan_table(dn_import *node, dn_import_recipe scan)
{
    const dn_ndarray *table = dn_match_constant(node->values->model, (uint32_t)scan.numbers[0]);
    return holds_twice(table, scan.numbers[1] != 0) ? scan.a : NULL;
}

/* Whether a Reshape merges a last axis that repeats one element twice. */
static bool merges_twins(dn_import *node, uint32_t value)
{
    const dunnage_model *model = node->values->model;
    const uint32_t twins = dn_match_input(model, value, "Reshape", 0);
    const uint32_t single = dn_match_input(model, twins, "Expand Tile", 0);
    if (single == DN_NO_NAME)
        return false;
    const dn_import_type after = dn_match_type(node, twins), before = dn_match_type(node, single);
    return width_of(&after) == 2 && width_of(&before) == 1;
}

/* The input whose rows the value's node takes whole, and changes alike in each column. A Slice may
 * reverse them, which leaves them doubled. */
static uint32_t source_of_rows(dn_import *node, uint32_t value)
{
    const dunnage_model *model = node->values->model;
    double factor;
    uint32_t input = dn_match_with_number(model, value, "Mul", &factor);
    if (input == DN_NO_NAME)
        input = dn_match_input(
            model, value, "Cos Sin Cast Identity Unsqueeze Squeeze Reshape Expand Slice Gather", 0);
    if (input == DN_NO_NAME)
        return DN_NO_NAME;
    const dn_import_type from = dn_match_type(node, input), to = dn_match_type(node, value);
    const dn_onnx_node *gather = dn_match_node(model, value, "Gather");
    const int64_t axis = dn_match_int(model, gather, "axis", 0);
    const bool picks_columns = gather && (axis == -1 || axis == from.rank - 1);
    return width_of(&from) == width_of(&to) && !picks_columns ? input : DN_NO_NAME;
}

/* The formula allows the two elements of a pair different angles, which the op does not. */
static bool is_doubled(dn_import *node, uint32_t value, bool interleaved)
{
    const dunnage_model *model = node->values->model;
    for (int step = 0; value != DN_NO_NAME && step < DN_MATCH_MOST_STEPS; step++) {
        if (dn_match_constant(model, value))
            return dn_import_once(node, (dn_import_recipe){scan_table, dn_match_tensor(node, value),
                                                           .numbers = {value, interleaved}});
        const dn_match_pair halves = match_join(node, value, false);
        if (interleaved ? merges_twins(node, value)
                        : halves.first != DN_NO_NAME && halves.first == halves.second)
            return true;
        value = source_of_rows(node, value);
    }
    return false;
}

/* ---- The formulas ---- */

/* A table, if it has `width` columns and is only broadcast to x's other axes. */
static dunnage_tensor *table_for(dn_import *node, uint32_t table, uint32_t x, int64_t width)
{
    const dn_import_type type = dn_match_type(node, table), whole = dn_match_type(node, x);
    bool fits = type.dtype == whole.dtype && type.rank > 0 && type.rank <= whole.rank &&
                width_of(&type) == width;
    for (int back = 2; fits && back <= type.rank; back++) {
        const int64_t extent = type.shape[type.rank - back];
        fits = extent == 1 || extent == whole.shape[whole.rank - back];
    }
    return fits ? dn_match_tensor(node, table) : NULL;
}

static dunnage_tensor *halve_table(dn_import *node, uint32_t value, const rotary_match *rotary)
{
    const dn_import_type type = dn_match_type(node, rotary->x);
    const int64_t width = width_of(&type);
    dunnage_tensor *table = table_for(node, value, rotary->x, width);
    if (!table || !is_doubled(node, value, rotary->interleaved))
        return NULL;
    return rotary->interleaved ? DN_VIEW(node, dunnage_tensor_slice, table, -1, 0, width, 2)
                               : DN_VIEW(node, dunnage_tensor_slice, table, -1, 0, width / 2, 1);
}

/* What a Mul multiplies `known` by. */
static uint32_t other_factor(const dunnage_model *model, uint32_t product, uint32_t known)
{
    const dn_match_pair factors = dn_match_inputs(model, product, "Mul", false);
    return factors.first == known    ? factors.second
           : factors.second == known ? factors.first
                                     : DN_NO_NAME;
}

/* join(−b, a) */
static bool match_turned(dn_import *node, uint32_t value, rotary_match *rotary)
{
    const dunnage_model *model = node->values->model;
    const uint32_t stack = dn_match_input(model, value, "Reshape", 0);
    rotary->interleaved = stack != DN_NO_NAME;
    const dn_match_pair parts =
        match_join(node, rotary->interleaved ? stack : value, rotary->interleaved);
    const uint32_t b = dn_match_input(model, parts.first, "Neg", 0);
    if (b == DN_NO_NAME || !match_pairs(node, parts.second, b, rotary))
        return false;
    const dn_import_type turned = dn_match_type(node, value), x = dn_match_type(node, rotary->x);
    return dn_match_same_shape(&turned, &x);
}

/* x × cos + join(−b, a) × sin */
static bool match_sum(dn_import *node, uint32_t value, rotary_match *rotary)
{
    const dunnage_model *model = node->values->model;
    const bool adds = dn_match_node(model, value, "Add");
    for (int order = 0; adds && order < 4; order++) {
        const dn_match_pair terms = dn_match_inputs(model, value, "Add", order & 1);
        const dn_match_pair turned = dn_match_inputs(model, terms.second, "Mul", order & 2);
        if (turned.first == DN_NO_NAME || !match_turned(node, turned.first, rotary))
            continue;
        rotary->cos = halve_table(node, other_factor(model, terms.first, rotary->x), rotary);
        rotary->sin = halve_table(node, turned.second, rotary);
        return rotary->cos && rotary->sin;
    }
    return false;
}

/* join(a × cos − b × sin, b × cos + a × sin) */
static bool match_halves(dn_import *node, uint32_t value, bool stacked, rotary_match *rotary)
{
    const dunnage_model *model = node->values->model;
    const dn_match_pair parts = match_join(node, value, stacked);
    const dn_match_pair difference = dn_match_inputs(model, parts.first, "Sub", false);
    rotary->interleaved = stacked;
    for (int order = 0; difference.first != DN_NO_NAME && order < 8; order++) {
        const dn_match_pair a_cos = dn_match_inputs(model, difference.first, "Mul", order & 1);
        const dn_match_pair b_sin = dn_match_inputs(model, difference.second, "Mul", order & 2);
        const dn_match_pair sum = dn_match_inputs(model, parts.second, "Add", order & 4);
        if (other_factor(model, sum.first, b_sin.first) != a_cos.second ||
            other_factor(model, sum.second, a_cos.first) != b_sin.second ||
            !match_pairs(node, a_cos.first, b_sin.first, rotary))
            continue;
        const dn_import_type half = dn_match_type(node, a_cos.first);
        rotary->cos = table_for(node, a_cos.second, rotary->x, width_of(&half));
        rotary->sin = table_for(node, b_sin.second, rotary->x, width_of(&half));
        return rotary->cos && rotary->sin;
    }
    return false;
}

/* The value has x's shape. */
static bool match_whole(dn_import *node, uint32_t value, rotary_match *rotary)
{
    return match_sum(node, value, rotary) || match_halves(node, value, false, rotary);
}

/* The rotated start of an axis, and then the rest of it. */
static bool match_partial(dn_import *node, uint32_t value, rotary_match *rotary)
{
    const dn_match_pair parts = match_join(node, value, false);
    if (!match_whole(node, parts.first, rotary))
        return false;
    const uint32_t start = rotary->x;
    const dn_import_type type = dn_match_type(node, start);
    rotary->x = dn_match_input(node->values->model, start, "Slice Split", 0);
    return is_slice(node, start, rotary->x, 0, width_of(&type), 1) &&
           is_slice(node, parts.second, rotary->x, width_of(&type), INT64_MAX, 1);
}

dunnage_tensor *dn_match_rotary(dn_import *node, uint32_t result)
{
    rotary_match rotary;
    const bool flat = match_whole(node, result, &rotary) || match_partial(node, result, &rotary);
    if (!flat && !match_halves(node, result, true, &rotary))
        return NULL;
    dunnage_tensor *y =
        DN_OP(node, dunnage_op_rotary, dn_match_tensor(node, rotary.x), rotary.cos, rotary.sin,
              DUNNAGE_OPTIONS(dunnage_rotary_options, .interleaved = rotary.interleaved));
    dn_import_type type = dn_import_type_of(y);
    if (flat || !y)
        return y;
    type.shape[type.rank - 1] /= 2;
    type.shape[type.rank++] = 2;
    return DN_OP(node, dunnage_op_reshape, y, type.rank, type.shape);
}

static dunnage_tensor *apply_function(dn_import *node, dn_import_recipe angles)
{
    return dn_import_unary(node, (dunnage_unary)angles.numbers[0], angles.a);
}

dunnage_tensor *dn_match_repeated_angles(dn_import *node, uint32_t result)
{
    (void)result;
    return dn_import_once(node, (dn_import_recipe){apply_function, dn_import_input(node, 0),
                                                   .numbers = {node->variant}});
}
