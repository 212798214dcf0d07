/* RMS and layer norms that were written op by op.
 *
 * The pattern ends with the division. A cast, a scale and a bias after it stay ops of their own,
 * and the graph fuses them into the norm's kernel. */
#include "formats/onnx/match.h"

#include <float.h>
#include <math.h>

/* The value before any casts that change no number. */
static uint32_t before_widening(dn_import *node, uint32_t value)
{
    for (int step = 0; step < DN_MATCH_MOST_STEPS; step++) {
        const uint32_t input = dn_match_input(node->values->model, value, "Cast Identity", 0);
        if (input == DN_NO_NAME)
            break;
        const dunnage_dtype from = dn_match_type(node, input).dtype;
        const dunnage_dtype to = dn_match_type(node, value).dtype;
        if (from != to && !(dn_dtype_is_half_float(from) && to == DUNNAGE_FLOAT32))
            break;
        value = input;
    }
    return value;
}

/* The op keeps its statistics in float32, so a cast of one to any compute float is passed over. */
static uint32_t statistic(dn_import *node, uint32_t value)
{
    const uint32_t input = dn_match_input(node->values->model, value, "Cast", 0);
    const bool cast = input != DN_NO_NAME &&
                      dn_dtype_is_compute_float(dn_match_type(node, value).dtype) &&
                      dn_dtype_is_compute_float(dn_match_type(node, input).dtype);
    return cast ? input : value;
}

static uint32_t base_of(const dunnage_model *model, uint32_t value, double exponent)
{
    const dn_match_pair power = dn_match_inputs(model, value, "Pow", false);
    return dn_match_number(model, power.second) == exponent ? power.first : DN_NO_NAME;
}

/* x, for x². */
static uint32_t under_square(dn_import *node, uint32_t value)
{
    const dunnage_model *model = node->values->model;
    const dn_match_pair product = dn_match_inputs(model, value, "Mul", false);
    if (product.first == DN_NO_NAME)
        return before_widening(node, base_of(model, value, 2));
    const uint32_t x = before_widening(node, product.first);
    return x == before_widening(node, product.second) ? x : DN_NO_NAME;
}

/* x, for √x. */
static uint32_t under_root(dn_import *node, uint32_t value)
{
    const dunnage_model *model = node->values->model;
    value = statistic(node, value);
    const uint32_t x = dn_match_input(model, value, "Sqrt", 0);
    return x != DN_NO_NAME ? x : base_of(model, value, 0.5);
}

/* x, for 1 / √x. */
static uint32_t under_inverse_root(dn_import *node, uint32_t value)
{
    const dunnage_model *model = node->values->model;
    value = statistic(node, value);
    const dn_match_pair quotient = dn_match_inputs(model, value, "Div", false);
    if (dn_match_number(model, quotient.first) == 1)
        return under_root(node, quotient.second);
    const uint32_t root = dn_match_input(model, value, "Reciprocal", 0);
    return root != DN_NO_NAME ? under_root(node, root) : base_of(model, value, -0.5);
}

/* x, for x less its mean, where that has the shape of `statistics`. */
static uint32_t before_centring(dn_import *node, uint32_t value, const dn_import_type *statistics)
{
    const dunnage_model *model = node->values->model;
    const dn_match_pair difference = dn_match_inputs(model, value, "Sub", false);
    const uint32_t mean = statistic(node, difference.second);
    const uint32_t x = before_widening(node, dn_match_input(model, mean, "ReduceMean", 0));
    if (x == DN_NO_NAME || x != before_widening(node, difference.first))
        return DN_NO_NAME;
    const dn_import_type type = dn_match_type(node, mean);
    return dn_match_same_shape(&type, statistics) ? x : DN_NO_NAME;
}

typedef struct norm_match {
    dunnage_tensor *x;
    dn_import_type statistics; /* The shape of x, with 1 on the axes of the mean. */
    float epsilon;
    bool centred;
} norm_match;

/* The ops take the last axes, so any others, such as a picture's channels, are viewed as last. */
static dunnage_tensor *normalize(dn_import *node, const norm_match *norm, dunnage_dtype dtype)
{
    const dn_import_type type = dn_import_type_of(norm->x);
    int64_t order[DN_MAX_RANK], back[DN_MAX_RANK];
    int kept = 0;
    for (int axis = 0; axis < type.rank; axis++)
        kept += type.shape[axis] == norm->statistics.shape[axis];
    if (kept == type.rank)
        return NULL;
    for (int axis = 0, next_kept = 0, next_reduced = kept; axis < type.rank; axis++) {
        back[axis] =
            type.shape[axis] == norm->statistics.shape[axis] ? next_kept++ : next_reduced++;
        order[back[axis]] = axis;
    }
    dunnage_tensor *x = DN_VIEW(node, dunnage_tensor_permute, norm->x, type.rank, order);
    dunnage_tensor *y = dn_import_empty(node, dtype, type.rank, dn_import_type_of(x).shape);
    if (norm->centred)
        DN_OP_INTO(node, y, dunnage_op_layer_norm, x, NULL, NULL, kept, norm->epsilon);
    else
        DN_OP_INTO(node, y, dunnage_op_rms_norm, x, NULL, kept, norm->epsilon);
    return DN_VIEW(node, dunnage_tensor_permute, y, type.rank, back);
}

/* `factor` is the root of `radicand`, or its inverse. */
static dunnage_tensor *match_scaling(dn_import *node, uint32_t scaled, uint32_t factor,
                                     uint32_t radicand)
{
    const dunnage_model *model = node->values->model;
    double epsilon;
    const uint32_t mean =
        statistic(node, dn_match_with_number(model, statistic(node, radicand), "Add", &epsilon));
    const uint32_t square = statistic(node, dn_match_input(model, mean, "ReduceMean", 0));
    const uint32_t squared = under_square(node, square);
    if (squared == DN_NO_NAME || !(epsilon >= 0 && epsilon <= FLT_MAX))
        return NULL;

    norm_match norm = {.statistics = dn_match_type(node, mean), .epsilon = (float)epsilon};
    const uint32_t plain = before_widening(node, scaled);
    const uint32_t uncentred = before_centring(node, plain, &norm.statistics);
    norm.centred =
        uncentred != DN_NO_NAME && uncentred == before_centring(node, squared, &norm.statistics);
    if (!norm.centred && plain != squared)
        return NULL;
    norm.x = dn_match_tensor(node, norm.centred ? uncentred : plain);

    /* Equal ranks show that the mean keeps its axes, and that no number's shape adds any. */
    const dn_import_type type = dn_import_type_of(norm.x), factors = dn_match_type(node, factor);
    const dunnage_dtype dtype = dn_match_type(node, scaled).dtype;
    const bool fits = norm.x && dunnage_tensor_element_count(norm.x) > 0 &&
                      dn_dtype_is_compute_float(dtype) && factors.dtype == dtype &&
                      factors.rank == type.rank && norm.statistics.rank == type.rank &&
                      dn_match_type(node, square).rank == type.rank;
    return fits ? normalize(node, &norm, dtype) : NULL;
}

dunnage_tensor *dn_match_norm(dn_import *node, uint32_t result)
{
    const dunnage_model *model = node->values->model;
    const dn_match_pair quotient = dn_match_inputs(model, result, "Div", false);
    if (quotient.first != DN_NO_NAME)
        return match_scaling(node, quotient.first, quotient.second,
                             under_root(node, quotient.second));
    dunnage_tensor *y = NULL;
    for (int swapped = 0; !y && swapped < 2; swapped++) {
        const dn_match_pair product = dn_match_inputs(model, result, "Mul", swapped);
        y = match_scaling(node, product.first, product.second,
                          under_inverse_root(node, product.second));
    }
    return y;
}
