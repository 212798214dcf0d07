/* Ops on stacks of matrices: Det, and GroupedMatMul. */
#include "base/integer.h"
#include "formats/onnx/formulas.h"

static const dunnage_index_options clamped = {.struct_size = sizeof clamped,
                                              .mode = DUNNAGE_INDEX_CLAMP};

/* One step of Gaussian elimination on [matrices, size, size], with the largest pivot. It leaves the
 * smaller matrices, and multiplies `*product` by what they lack of the determinants. */
static dunnage_tensor *eliminate(dn_import *node, dunnage_tensor *x, dunnage_tensor **product)
{
    const dn_import_type type = dn_import_type_of(x);
    const int64_t size = type.shape[1];
    dunnage_tensor *sizes = dn_import_abs(node, dn_import_slice(node, x, 2, 0, 1));
    dunnage_tensor *chosen =
        dn_import_cast(node, DN_OP(node, dunnage_op_argmax, sizes, 1, NULL), DUNNAGE_INT32);
    dunnage_tensor *row =
        DN_OP(node, dunnage_op_gather_elements, x,
              DN_VIEW(node, dunnage_tensor_broadcast, chosen, DUNNAGE_LIST(type.shape[0], 1, size)),
              1, &clamped);
    dunnage_tensor *pivot = dn_import_slice(node, row, 2, 0, 1);
    dunnage_tensor *factor = dn_import_where(node, DN_APPLY(node, chosen, EQUAL, 0), pivot,
                                             dn_import_unary(node, DUNNAGE_NEGATE, pivot));
    *product = DN_APPLY(node, factor, MULTIPLY, *product);

    /* The first row takes the chosen one's place. Under a pivot of 0 there is nothing to clear. */
    dunnage_tensor *swapped = DN_APPLY(node, dn_import_positions(node, &type, 1), EQUAL, chosen);
    x = dn_import_where(node, swapped, dn_import_slice(node, x, 1, 0, 1), x);
    x = dn_import_slice(node, x, 1, 1, size);
    pivot = dn_import_replace(node, DN_APPLY(node, pivot, EQUAL, 0), 1, pivot);
    dunnage_tensor *times = DN_APPLY(node, dn_import_slice(node, x, 2, 0, 1), DIVIDE, pivot);
    return DN_APPLY(node, dn_import_slice(node, x, 2, 1, size), SUBTRACT,
                    DN_APPLY(node, times, MULTIPLY, dn_import_slice(node, row, 2, 1, size)));
}

static dunnage_tensor *import_det(dn_import *node)
{
    enum { LARGEST = 512 };
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    const int rank = type.rank - 2;
    if (!DN_EXPECT(node, rank >= 0 && type.shape[rank] == type.shape[rank + 1],
                   "the input has shape %s; expected square matrices",
                   dn_shape_text(type.rank, type.shape).text))
        return NULL;
    const int64_t count = dn_import_product(&type, 0, rank), size = type.shape[rank];
    if (size > LARGEST)
        return dn_import_refuse(node, "a matrix of more than 512 rows");
    x = DN_RESHAPE(node, x, count, size, size);
    dunnage_tensor *product = DN_VIEW(node, dunnage_tensor_broadcast,
                                      dn_import_number_like(node, x, 1), DUNNAGE_LIST(count, 1, 1));
    for (int64_t left = size; left > 1; left--)
        x = eliminate(node, x, &product);
    product = size ? DN_APPLY(node, x, MULTIPLY, product) : product;
    return DN_OP(node, dunnage_op_reshape, dn_import_narrow(node, product), rank, type.shape);
}

/* ---- GroupedMatMul ----
 *
 * The choices of a group for a token are sorted into blocks of one size, each of one group, and a
 * batched product takes the blocks. With blocks of the mean size of a group, however the choices
 * fall, they fit in twice the room. */

typedef struct grouping {
    int64_t blocks, block_size;
    dunnage_tensor *slots;  /* Of each choice, counted through the blocks. */
    dunnage_tensor *groups; /* Of each block. */
} grouping;

static dunnage_tensor *pick(dn_import *node, dunnage_tensor *x, dunnage_tensor *indices)
{
    return dn_import_gather(node, x, indices, 0, DUNNAGE_INDEX_CLAMP);
}

/* A list of `count` zeros, with `values` at `places`. */
static dunnage_tensor *spread(dn_import *node, int64_t count, dunnage_tensor *places,
                              dunnage_tensor *values)
{
    return DN_OP(node, dunnage_op_scatter_elements, dn_import_zeros(node, DUNNAGE_INT32, 1, &count),
                 places, values, 0, &clamped);
}

static dunnage_tensor *sums_before(dn_import *node, dunnage_tensor *x)
{
    return DN_OP(node, dunnage_op_cumsum, x, 0,
                 DUNNAGE_OPTIONS(dunnage_cumsum_options, .exclusive = true));
}

static grouping sort_choices(dn_import *node, dunnage_tensor *choices, int64_t count,
                             int64_t groups)
{
    const int64_t size = dn_divide_up(count, groups), blocks = groups + (count - groups) / size;
    if (size == 1)
        return (grouping){count, 1, dn_import_count(node, count), choices};
    dunnage_tensor *column = dn_import_add_axis(node, choices, 1);
    dunnage_tensor *members = dn_import_cast(
        node, DN_APPLY(node, column, EQUAL, dn_import_count(node, groups)), DUNNAGE_INT32);
    dunnage_tensor *ranks =
        DN_OP(node, dunnage_op_gather_elements, sums_before(node, members), column, 1, &clamped);
    dunnage_tensor *needs =
        DN_RESHAPE(node, dn_import_reduce_axis(node, DUNNAGE_REDUCE_SUM, members, 0), groups);
    needs = DN_APPLY(node, DN_APPLY(node, needs, ADD, size - 1), DIVIDE, size);
    dunnage_tensor *slots =
        DN_APPLY(node, pick(node, sums_before(node, needs), choices), MULTIPLY, size);
    slots = DN_APPLY(node, slots, ADD, DN_RESHAPE(node, ranks, count));
    return (grouping){blocks, size, slots,
                      spread(node, blocks, DN_APPLY(node, slots, DIVIDE, size), choices)};
}

/* `x` is [blocks, block size, depth]. Only a few blocks' weights are gathered at a time. */
static dunnage_tensor *multiply_blocks(dn_import *node, dunnage_tensor *x, dunnage_tensor *weights,
                                       const grouping *by, int64_t columns)
{
    enum { WEIGHTS_AT_ONCE = 1 << 22, MOST_PIECES = 1024 };
    const dn_import_type type = dn_import_type_of(x);
    const dunnage_dtype wide = dn_dtype_is_half_float(type.dtype) ? DUNNAGE_FLOAT32 : type.dtype;
    dunnage_tensor *y =
        dn_import_empty(node, wide, DUNNAGE_LIST(by->blocks, by->block_size, columns));
    const int64_t piece = DN_MAX(WEIGHTS_AT_ONCE / (type.shape[2] * columns + 1),
                                 dn_divide_up(by->blocks, MOST_PIECES));
    for (int64_t first = 0; first < by->blocks && !node->status; first += piece) {
        dunnage_tensor *b =
            pick(node, weights, dn_import_slice(node, by->groups, 0, first, first + piece));
        b = dn_import_int(node, "transB", 0) ? DN_PERMUTE(node, b, 0, 2, 1) : b;
        dunnage_tensor *part = dn_import_slice(node, y, 0, first, first + piece);
        DN_OP_INTO(
            node, part, dunnage_op_copy,
            dn_import_wide_matmul(node, dn_import_slice(node, x, 0, first, first + piece), b));
    }
    return DN_RESHAPE(node, y, by->blocks * by->block_size, columns);
}

static dunnage_tensor *import_grouped_matmul(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *weights = dn_import_input(node, 1);
    dunnage_tensor *choices = dn_import_input(node, 2);
    const dn_import_type stack = dn_import_type_of(weights), chosen = dn_import_type_of(choices);
    const bool transposed = dn_import_int(node, "transB", 0);
    const int64_t groups = stack.shape[0], depth = stack.shape[1 + transposed];
    const int64_t columns = stack.shape[2 - transposed];
    const int64_t tokens = chosen.shape[0], each = chosen.shape[1], count = tokens * each;
    if (!dn_import_expect_alike(node, 1) || !dn_import_expect_rank(node, weights, "weights", 3) ||
        !dn_import_expect_rank(node, choices, "group_indices", 2) ||
        !dn_import_expect_shape(node, x, "the input", DUNNAGE_LIST(tokens, depth)))
        return NULL;
    if (count == 0)
        return dn_import_zeros(node, dunnage_tensor_dtype(x), DUNNAGE_LIST(tokens, each, columns));
    if (!DN_EXPECT(node, groups > 0, "there are no groups to choose from"))
        return NULL;

    /* This gather reports a choice that is no group. */
    choices = DN_OP(node, dunnage_op_gather, dn_import_count(node, groups),
                    DN_RESHAPE(node, choices, count), 0, NULL);
    const grouping by = sort_choices(node, choices, count, groups);
    dunnage_tensor *owners = spread(node, by.blocks * by.block_size, by.slots,
                                    DN_APPLY(node, dn_import_count(node, count), DIVIDE, each));
    x = DN_RESHAPE(node, pick(node, x, owners), by.blocks, by.block_size, depth);
    dunnage_tensor *y = pick(node, multiply_blocks(node, x, weights, &by, columns), by.slots);
    if (dn_import_has_input(node, 3)) {
        dunnage_tensor *bias = dn_import_wide_input(node, 3);
        dn_import_expect_shape(node, bias, "bias", DUNNAGE_LIST(groups, columns));
        y = DN_APPLY(node, y, ADD, pick(node, bias, choices));
    }
    return DN_RESHAPE(node, dn_import_narrow(node, y), tokens, each, columns);
}

const dn_onnx_op dn_onnx_matrix_ops[] = {
    {"Det", .import = import_det},
    {"GroupedMatMul", import_grouped_matmul, .quantized_operands = DN_OPERAND(1)},
    {0},
};
