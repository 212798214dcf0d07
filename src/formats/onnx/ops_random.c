/* The random ops. An element is a hash of the seed, the node, the number of the run and its own
 * position, so it needs no other element, and every backend gives the same bits for it. */
#include "base/hash.h"
#include "base/integer.h"
#include "formats/onnx/formulas.h"

#include <inttypes.h>
#include <math.h>

/* The step of SplitMix64's counter, and the width of the rows that it is counted in. */
#define GOLDEN_RATIO 0x9e3779b97f4a7c15
enum { ROW_WIDTH = 4096 };

enum { OF_SHAPE, LIKE_INPUT, DROPOUT };

static dunnage_tensor *word(dn_import *node, uint64_t bits)
{
    dn_ndarray *array = dn_import_array(node, DUNNAGE_UINT64, 0, NULL);
    if (array)
        dn_ndarray_set(array, 0, bits);
    return dn_import_constant(node, array);
}

/* SplitMix64's, but for its last shift, which leaves the upper bits as they are. */
static dunnage_tensor *mix(dn_import *node, dunnage_tensor *x)
{
    x = DN_APPLY(node, DN_APPLY(node, x, SHIFT_RIGHT, 30), BITWISE_XOR, x);
    x = DN_APPLY(node, x, MULTIPLY, word(node, 0xbf58476d1ce4e5b9));
    x = DN_APPLY(node, DN_APPLY(node, x, SHIFT_RIGHT, 27), BITWISE_XOR, x);
    return DN_APPLY(node, x, MULTIPLY, word(node, 0x94d049bb133111eb));
}

/* The runs before this one. The first node that asks makes the graph count them. A node that a
 * shape depends on is computed only once, as of the first run. */
static dunnage_tensor *count_runs(dn_import *node)
{
    dn_onnx_randomness *random = &node->values->random;
    dunnage_tensor **runs = random->runs ? random->runs : &random->own_runs;
    if (node->status || node->source->on_host)
        return word(node, 0);
    if (!*runs)
        dn_import_try(node, dunnage_tensor_create(
                                dunnage_queue_device(node->queue), DUNNAGE_UINT64, 0, NULL,
                                DUNNAGE_OPTIONS(dunnage_tensor_options, .zeroed = true), runs));
    const dn_import_type type = dn_import_type_of(*runs);
    if (!random->earlier_runs && DN_EXPECT(node, type.dtype == DUNNAGE_UINT64 && type.rank == 0,
                                           "the option 'runs' is not a uint64 scalar")) {
        random->earlier_runs = dunnage_tensor_retain(DN_OP(node, dunnage_op_copy, *runs));
        DN_OP_INTO(node, *runs, dunnage_op_binary, DUNNAGE_ADD, random->earlier_runs,
                   word(node, 1));
    }
    return random->earlier_runs;
}

/* Nodes with the same `seed` attribute draw the same values. Dropout's is an integer. */
static uint64_t node_key(dn_import *node, uint64_t stream)
{
    double facts[] = {node->source->first_edge, 0, (double)stream};
    if (dn_import_has_attribute(node, "seed")) {
        facts[0] = -1;
        facts[1] = node->variant == DROPOUT ? (double)dn_import_int(node, "seed", 0)
                                            : dn_import_float(node, "seed", 0);
    }
    return dn_hash_bytes(dn_hash_mix(node->values->random.seed), facts, sizeof facts);
}

static dunnage_tensor *multiples(dn_import *node, int64_t count, uint64_t step)
{
    return DN_APPLY(node, dn_import_cast(node, dn_import_count(node, count), DUNNAGE_UINT64),
                    MULTIPLY, word(node, step));
}

#define DIGITS(number, NAME, name, bits, fraction, ...) [number] = (fraction) + 1,

static int digits_of(dunnage_dtype dtype)
{
    static const int digits[DN_DTYPE_COUNT] = {DN_EACH_FLOAT_DTYPE(DIGITS)};
    return digits[dtype];
}

/* From 0 to below 1, in steps that the type holds exactly; widened. A node's streams differ. */
static dunnage_tensor *draw(dn_import *node, const dn_import_type *type, uint64_t stream)
{
    dn_ndarray all;
    if (!DN_EXPECT(node, dn_dtype_is_float(type->dtype), "cannot draw %s; expected floats",
                   dunnage_dtype_name(type->dtype)) ||
        !dn_import_try(node, dn_ndarray_describe(type->dtype, type->rank, type->shape, &all)))
        return NULL;
    const int64_t width = DN_MIN(all.count, ROW_WIDTH), rows = dn_divide_up(all.count, ROW_WIDTH);
    dunnage_tensor *x = DN_APPLY(node, count_runs(node), MULTIPLY, word(node, GOLDEN_RATIO));
    x = mix(node, DN_APPLY(node, x, ADD, word(node, node_key(node, stream))));
    x = DN_APPLY(node, multiples(node, rows, ROW_WIDTH * GOLDEN_RATIO), ADD, x);
    x = DN_APPLY(node, dn_import_add_axis(node, x, 1), ADD, multiples(node, width, GOLDEN_RATIO));

    const int digits = digits_of(type->dtype);
    x = dn_import_cast(node, DN_APPLY(node, mix(node, x), SHIFT_RIGHT, 64 - digits),
                       type->dtype == DUNNAGE_FLOAT64 ? DUNNAGE_FLOAT64 : DUNNAGE_FLOAT32);
    x = DN_RESHAPE(node, DN_APPLY(node, x, MULTIPLY, ldexp(1, -digits)), -1);
    return DN_OP(node, dunnage_op_reshape, dn_import_slice(node, x, 0, 0, all.count), type->rank,
                 type->shape);
}

/* In the shape and type of a widened tensor. */
static dunnage_tensor *draw_like(dn_import *node, const dunnage_tensor *x)
{
    const dn_import_type type = dn_import_type_of(x);
    return draw(node, &type, 0);
}

static dn_import_type read_type(dn_import *node)
{
    dn_import_type type = {.dtype = DUNNAGE_FLOAT32};
    if (node->variant == LIKE_INPUT) {
        type = dn_import_type_of(dn_import_input(node, 0));
    } else {
        const dn_integers shape = dn_import_required_integers(node, "shape", DN_NO_INPUT);
        if (DN_EXPECT(node, shape.count <= DN_MAX_RANK, "shape has %d values; the limit is %d",
                      shape.count, DN_MAX_RANK))
            memcpy(type.shape, shape.items, (size_t)(type.rank = shape.count) * sizeof *type.shape);
    }
    const dunnage_dtype dtype = dn_import_dtype(node, "dtype");
    type.dtype = dtype ? dtype : type.dtype;
    return type;
}

static dunnage_tensor *import_uniform(dn_import *node)
{
    const dn_import_type type = read_type(node);
    const double low = dn_import_float(node, "low", 0), high = dn_import_float(node, "high", 1);
    dunnage_tensor *x = DN_APPLY(node, draw(node, &type, 0), MULTIPLY, high - low);
    return dn_import_cast(node, DN_APPLY(node, x, ADD, low), type.dtype);
}

/* By Box and Muller's method. */
static dunnage_tensor *import_normal(dn_import *node)
{
    dn_import_type type = read_type(node);
    const dunnage_dtype dtype = type.dtype;
    type.dtype = dn_dtype_is_half_float(dtype) ? DUNNAGE_FLOAT32 : dtype;
    dunnage_tensor *x = DN_APPLY(node, draw(node, &type, 1), MULTIPLY, 2 * M_PI);
    dunnage_tensor *cosine = dn_import_unary(node, DUNNAGE_COS, x);
    x = dn_import_unary(node, DUNNAGE_LOG, dn_import_subtract_from(node, 1, draw(node, &type, 0)));
    x = dn_import_unary(node, DUNNAGE_SQRT, DN_APPLY(node, x, MULTIPLY, -2));
    x = DN_APPLY(node, DN_APPLY(node, x, MULTIPLY, cosine), MULTIPLY,
                 dn_import_float(node, "scale", 1));
    return dn_import_cast(node, DN_APPLY(node, x, ADD, dn_import_float(node, "mean", 0)), dtype);
}

static dunnage_tensor *import_bernoulli(dn_import *node)
{
    dunnage_tensor *chances = dn_import_wide_input(node, 0);
    dunnage_tensor *hits = DN_APPLY(node, draw_like(node, chances), LESS, chances);
    const dunnage_dtype dtype = dn_import_dtype(node, "dtype");
    return dtype ? dn_import_cast(node, hits, dtype) : dn_import_narrow(node, hits);
}

/* Each sample is a binary search in the running sums of its row's chances. */
static dunnage_tensor *import_multinomial(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    dn_import_type type = dn_import_type_of(x);
    const int64_t classes = type.shape[1];
    const dunnage_dtype dtype = dn_import_dtype(node, "dtype");
    type.shape[1] = dn_import_int(node, "sample_size", 1);
    if (!dn_import_expect_rank(node, x, "the input", 2) ||
        !DN_EXPECT(node, classes > 0 && classes < 1 << 30,
                   "there are %" PRId64 " classes; expected 1 to 2^30", classes))
        return NULL;
    x = DN_APPLY(node, x, SUBTRACT, dn_import_reduce_axis(node, DUNNAGE_REDUCE_MAX, x, 1));
    dunnage_tensor *sums =
        DN_OP(node, dunnage_op_cumsum, dn_import_unary(node, DUNNAGE_EXP, x), 1, NULL);
    dunnage_tensor *goals = DN_APPLY(node, draw(node, &type, 0), MULTIPLY,
                                     dn_import_slice(node, sums, 1, classes - 1, classes));

    int64_t step = 1;
    while (2 * step < classes)
        step *= 2;
    dunnage_tensor *found = dn_import_zeros(node, DUNNAGE_INT32, 2, type.shape);
    for (; step > 0; step /= 2) {
        dunnage_tensor *before =
            DN_OP(node, dunnage_op_gather_elements, sums, DN_APPLY(node, found, ADD, step - 1), 1,
                  DUNNAGE_OPTIONS(dunnage_index_options, .mode = DUNNAGE_INDEX_CLAMP));
        found = dn_import_where(node, DN_APPLY(node, before, GREATER, goals), found,
                                DN_APPLY(node, found, ADD, step));
    }
    return dn_import_cast(node, DN_APPLY(node, found, MIN, classes - 1),
                          dtype ? dtype : DUNNAGE_INT32);
}

static dunnage_tensor *drop_at_random(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    dunnage_tensor *ratio = dn_import_has_input(node, 1)
                                ? dn_import_shaped_input(node, 1, "ratio", 0, NULL)
                                : dn_import_number_like(node, x, 0.5);
    dunnage_tensor *share =
        dn_import_subtract_from(node, 1, dn_import_cast(node, ratio, dn_import_type_of(x).dtype));
    dunnage_tensor *kept = DN_APPLY(node, draw_like(node, x), LESS, share);
    dn_import_set_output(node, 1, kept);
    return dn_import_narrow(node, dn_import_where(node, kept, DN_APPLY(node, x, DIVIDE, share),
                                                  dn_import_number_like(node, x, 0)));
}

static dunnage_tensor *import_dropout(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    if (dn_import_has_input(node, 2) && dn_import_scalar_input(node, 2).integer)
        return drop_at_random(node);
    if (dn_import_wants_output(node, 1)) {
        const dn_import_type type = dn_import_type_of(x);
        dunnage_tensor *kept =
            dn_import_scalar(node, node->opset < 10 ? type.dtype : DUNNAGE_BOOL, dunnage_real(1));
        dn_import_set_output(node, 1,
                             DN_VIEW(node, dunnage_tensor_broadcast, kept, type.rank, type.shape));
    }
    return x;
}

const dn_onnx_op dn_onnx_random_ops[] = {
    {"RandomUniform", import_uniform, .variant = OF_SHAPE, .random = true},
    {"RandomUniformLike", import_uniform, LIKE_INPUT, .shape_operands = DN_OPERAND(0),
     .random = true},
    {"RandomNormal", import_normal, .variant = OF_SHAPE, .random = true},
    {"RandomNormalLike", import_normal, LIKE_INPUT, .shape_operands = DN_OPERAND(0),
     .random = true},
    {"Bernoulli", .import = import_bernoulli, .random = true},
    {"Multinomial", .import = import_multinomial, .random = true},
    {"Dropout", import_dropout, DROPOUT, .host_operands = DN_OPERAND(2), .random = true},
    {0},
};
