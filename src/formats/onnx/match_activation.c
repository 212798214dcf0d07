/* SiLU and GELU that were written op by op. Each reads x twice, which keeps it out of the kernel
 * that computes x; as one function it joins that kernel. */
#include "formats/onnx/match.h"

#include <math.h>

/* factor × x^power. The factor is NaN for a value that is no such thing. */
typedef struct monomial {
    double factor, power;
} monomial;

static monomial times(monomial a, monomial b)
{
    return (monomial){a.factor * b.factor, a.power + b.power};
}

static monomial monomial_of(const dunnage_model *model, uint32_t value, uint32_t x, int depth)
{
    if (value == x)
        return (monomial){1, 1};
    const dn_match_pair inputs = dn_match_inputs(model, value, "Mul Div Pow", false);
    if (inputs.first == DN_NO_NAME || depth == 0)
        return (monomial){dn_match_number(model, value), 0};
    const monomial first = monomial_of(model, inputs.first, x, depth - 1);
    if (dn_match_node(model, value, "Mul"))
        return times(first, monomial_of(model, inputs.second, x, depth - 1));
    const double number = dn_match_number(model, inputs.second);
    if (dn_match_node(model, value, "Div"))
        return (monomial){first.factor / number, first.power};
    return (monomial){number == 2 || number == 3 ? pow(first.factor, number) : NAN,
                      first.power * number};
}

typedef struct activation_match {
    const dunnage_model *model;
    uint32_t x;
    double tolerance; /* Of a constant, which was rounded to x's type or to six digits. */
} activation_match;

static monomial in_x(const activation_match *match, uint32_t value)
{
    return monomial_of(match->model, value, match->x, 3);
}

static bool is_term(const activation_match *match, monomial term, double factor, double power)
{
    return term.power == power && fabs(term.factor - factor) <= match->tolerance * factor;
}

/* √(2/π) (x + 0.044715 x³), with any part of it in front of the sum. */
static bool is_gelu_angle(const activation_match *match, uint32_t value)
{
    const double linear = M_2_SQRTPI * M_SQRT1_2;
    for (int order = 0; order < 4; order++) {
        const dn_match_pair product = dn_match_inputs(match->model, value, "Mul", order & 1);
        const dn_match_pair sum = dn_match_inputs(match->model, product.second, "Add", order & 2);
        const monomial front = in_x(match, product.first);
        if (is_term(match, times(front, in_x(match, sum.first)), linear, 1) &&
            is_term(match, times(front, in_x(match, sum.second)), linear * 0.044715, 3))
            return true;
    }
    return false;
}

/* The value before one multiplication by a number, which joins `*factor`. */
static uint32_t unscaled(const dunnage_model *model, uint32_t value, double *factor)
{
    double number;
    const uint32_t input = dn_match_with_number(model, value, "Mul", &number);
    if (input == DN_NO_NAME)
        return value;
    *factor *= number;
    return input;
}

/* The function that is factor × x × gate; or 0. */
static dunnage_unary function_of(dn_import *node, uint32_t x, uint32_t gate, double factor)
{
    const dunnage_model *model = node->values->model;
    double one;
    const uint32_t curve = dn_match_with_number(model, unscaled(model, gate, &factor), "Add", &one);
    const uint32_t argument = dn_match_input(model, curve, "Erf Tanh", 0);
    const bool silu = factor == 1 && dn_match_input(model, gate, "Sigmoid", 0) == x;
    if (x == DN_NO_NAME || (!silu && (argument == DN_NO_NAME || one != 1 || factor != 0.5)))
        return 0;

    const dunnage_dtype dtype = dn_match_type(node, x).dtype;
    if (!dn_dtype_is_compute_float(dtype))
        return 0;
    if (silu)
        return DUNNAGE_SILU;
    const activation_match match = {model, x,
                                    dtype == DUNNAGE_FLOAT32   ? 5e-6
                                    : dtype == DUNNAGE_FLOAT16 ? 0x1p-10
                                                               : 0x1p-7};
    if (dn_match_node(model, curve, "Tanh"))
        return is_gelu_angle(&match, argument) ? DUNNAGE_GELU_TANH : 0;
    return is_term(&match, in_x(&match, argument), M_SQRT1_2, 1) ? DUNNAGE_GELU : 0;
}

/* The numbers have one element each, but may have more axes than x. */
static dunnage_tensor *apply(dn_import *node, dunnage_unary function, uint32_t x)
{
    const dn_import_type type = dn_match_type(node, x);
    for (uint32_t i = 0; i < 2; i++) {
        const dn_import_type input = dn_import_type_of(dn_import_input(node, i));
        if (input.rank > type.rank || input.dtype != type.dtype)
            return NULL;
    }
    return dn_import_unary(node, function, dn_match_tensor(node, x));
}

dunnage_tensor *dn_match_activation(dn_import *node, uint32_t result)
{
    const dunnage_model *model = node->values->model;
    double outer = 1;
    const uint32_t product = unscaled(model, result, &outer);
    for (int order = 0; order < 4; order++) {
        const dn_match_pair factors = dn_match_inputs(model, product, "Mul", order & 1);
        double factor = outer;
        const uint32_t x = order & 2 ? unscaled(model, factors.first, &factor) : factors.first;
        const dunnage_unary function = function_of(node, x, factors.second, factor);
        if (function)
            return apply(node, function, x);
    }
    return NULL;
}
