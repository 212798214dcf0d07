/* Ops that move elements. */
#include "base/integer.h"
#include "formats/onnx/pad.h"

#include <inttypes.h>
#include <stdlib.h>

static dunnage_tensor *import_concat(dn_import *node)
{
    const uint32_t count = node->source->input_count;
    dunnage_tensor **sources = calloc((size_t)count + 1, sizeof(dunnage_tensor *));
    if (!sources)
        return dn_import_keep(node, DN_FAIL_MEMORY());
    for (uint32_t i = 0; i < count; i++)
        sources[i] = dn_import_input(node, i);
    const int axis =
        dn_import_axis(node, dn_import_int(node, "axis", 1), dn_import_type_of(sources[0]).rank);
    dunnage_tensor *result =
        count == 1 ? sources[0] : DN_OP(node, dunnage_op_concat, count, sources, axis, NULL);
    free(sources);
    return result;
}

static dunnage_tensor *import_tile(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const int rank = dn_import_type_of(x).rank;
    const dn_integers repeats = dn_import_required_integers(node, "repeats", 1);
    if (!DN_EXPECT(node, repeats.count == rank, "repeats has %d values; expected %d", repeats.count,
                   rank))
        return NULL;
    return DN_OP(node, dunnage_op_tile, x, repeats.items);
}

static dunnage_tensor *import_triangle(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    const int64_t k = dn_import_has_input(node, 1) ? dn_import_scalar_input(node, 1).integer : 0;
    if (!DN_EXPECT(node, type.rank >= 2, "the input's rank is %d; expected 2 or more", type.rank))
        return NULL;
    dunnage_tensor *columns = dn_import_positions(node, &type, type.rank - 1);
    dunnage_tensor *rows = dn_import_positions(node, &type, type.rank - 2);
    dunnage_tensor *diagonals = dn_import_binary(node, DUNNAGE_SUBTRACT, columns, rows);
    const dunnage_binary side = dn_import_int(node, "upper", 1) ? DUNNAGE_LESS : DUNNAGE_GREATER;
    dunnage_tensor *outside = dn_import_with_number(node, side, diagonals, (double)k);
    return DN_OP(node, dunnage_op_where, outside, dn_import_number_like(node, x, 0), x);
}

enum { DEPTH_TO_SPACE, SPACE_TO_DEPTH };

static dunnage_tensor *import_blocks(dn_import *node)
{
    static const char *const orders[] = {
        [DUNNAGE_BLOCK_MAJOR] = "DCR", [DUNNAGE_CHANNEL_MAJOR] = "CRD", NULL};

    dunnage_tensor *x = dn_import_input(node, 0);
    const int64_t block = dn_import_int(node, "blocksize", 0);
    const dunnage_block_order order = (dunnage_block_order)dn_import_choice(node, "mode", orders);
    return node->variant == DEPTH_TO_SPACE
               ? DN_OP(node, dunnage_op_depth_to_space, x, block, order)
               : DN_OP(node, dunnage_op_space_to_depth, x, block, order);
}

static int indexed_axis(dn_import *node, const dunnage_tensor *x)
{
    return dn_import_axis(node, dn_import_int(node, "axis", 0), dn_import_type_of(x).rank);
}

/* Across blocks, the op alone would first give the whole source a scale for each element. */
dunnage_tensor *dn_import_gather(dn_import *node, dunnage_tensor *x, dunnage_tensor *indices,
                                 int axis, dunnage_index_mode mode)
{
    const dunnage_index_options options = {.struct_size = sizeof options, .mode = mode};
    dunnage_quantization picked = dn_import_quantization_of(node, x);
    if (picked.block <= 1 || picked.axis != axis)
        return DN_OP(node, dunnage_op_gather, x, indices, axis, &options);

    x = DN_VIEW(node, dunnage_tensor_with_quantization, x, NULL);
    dunnage_tensor *blocks = dn_import_cast(node, indices, DUNNAGE_INT64);
    blocks =
        dn_import_with_number(node, DUNNAGE_MOD, blocks, (double)dn_import_type_of(x).shape[axis]);
    blocks = dn_import_with_number(node, DUNNAGE_DIVIDE, blocks, (double)picked.block);
    picked.scale = DN_OP(node, dunnage_op_gather, picked.scale, blocks, axis, &options);
    if (picked.zero_point)
        picked.zero_point =
            DN_OP(node, dunnage_op_gather, picked.zero_point, blocks, axis, &options);
    x = DN_OP(node, dunnage_op_gather, x, indices, axis, &options);
    picked.axis = 0;
    picked.block = dn_import_type_of(x).rank > 0;
    return DN_VIEW(node, dunnage_tensor_with_quantization, x, &picked);
}

static dunnage_tensor *import_gather(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const int axis = indexed_axis(node, x);

    /* This is how exporters write x[i]. */
    const dn_ndarray *known = dn_import_known_input(node, 1);
    if (known && known->rank == 0 && dn_dtype_is_signed_integer(known->dtype))
        return DN_VIEW(node, dunnage_tensor_select, x, axis, dn_ndarray_integer(known, 0));
    return dn_import_gather(node, x, dn_import_input(node, 1), axis, DUNNAGE_INDEX_CHECK);
}

static dunnage_tensor *import_gather_elements(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *indices = dn_import_input(node, 1);
    const int axis = indexed_axis(node, x);
    return DN_OP(node, dunnage_op_gather_elements, x, indices, axis, NULL);
}

static dunnage_tensor *import_gather_nd(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *indices = dn_import_input(node, 1);
    const int64_t batch_axes = dn_import_int(node, "batch_dims", 0);
    if (!DN_EXPECT(node, batch_axes >= 0 && batch_axes < DN_MAX_RANK,
                   "batch_dims is %" PRId64 "; expected less than the rank", batch_axes))
        return NULL;
    return DN_OP(node, dunnage_op_gather_nd, x, indices,
                 DUNNAGE_OPTIONS(dunnage_index_options, .batch_axes = (int)batch_axes));
}

enum { SCATTER_ELEMENTS, SCATTER_ND };
enum { SCATTER_MEAN = DUNNAGE_SCATTER_MAX + 1 };

static dunnage_tensor *scatter(dn_import *node, dunnage_tensor *x, dunnage_tensor *updates,
                               dunnage_scatter_reduction reduction)
{
    const dunnage_index_options options = {.struct_size = sizeof options, .reduction = reduction};
    dunnage_tensor *indices = dn_import_input(node, 1);
    if (node->variant == SCATTER_ND)
        return DN_OP(node, dunnage_op_scatter_nd, x, indices, updates, &options);
    const int axis = indexed_axis(node, x);
    return DN_OP(node, dunnage_op_scatter_elements, x, indices, updates, axis, &options);
}

/* Of bools, a sum is a maximum and a product a minimum. */
static dunnage_tensor *reduce_bools(dn_import *node, dunnage_tensor *x, dunnage_tensor *updates,
                                    dunnage_scatter_reduction reduction)
{
    const bool any = reduction == DUNNAGE_SCATTER_ADD || reduction == DUNNAGE_SCATTER_MAX;
    x = dn_import_cast(node, x, DUNNAGE_UINT8);
    updates = dn_import_cast(node, updates, DUNNAGE_UINT8);
    x = scatter(node, x, updates, any ? DUNNAGE_SCATTER_MAX : DUNNAGE_SCATTER_MIN);
    return dn_import_cast(node, x, DUNNAGE_BOOL);
}

static dunnage_tensor *ones_like(dn_import *node, const dunnage_tensor *x)
{
    const dn_import_type type = dn_import_type_of(x);
    return DN_VIEW(node, dunnage_tensor_broadcast,
                   dn_import_scalar(node, type.dtype, dunnage_real(1)), type.rank, type.shape);
}

/* Sums in a wide type. An integer mean rounds down. */
static dunnage_tensor *scatter_mean(dn_import *node, dunnage_tensor *x, dunnage_tensor *updates)
{
    const dunnage_dtype dtype = dn_import_type_of(x).dtype;
    const bool integer = dn_dtype_is_integer(dtype);
    x = integer && dtype != DUNNAGE_UINT64 ? dn_import_cast(node, x, DUNNAGE_INT64)
                                           : dn_import_widen(node, x);
    updates = dn_import_cast(node, updates, dn_import_type_of(x).dtype);

    dunnage_tensor *sum = scatter(node, x, updates, DUNNAGE_SCATTER_ADD);
    dunnage_tensor *count =
        scatter(node, ones_like(node, x), ones_like(node, updates), DUNNAGE_SCATTER_ADD);
    if (integer) {
        dunnage_tensor *excess = dn_import_binary(node, DUNNAGE_MOD, sum, count);
        sum = dn_import_binary(node, DUNNAGE_SUBTRACT, sum, excess);
    }
    return dn_import_cast(node, dn_import_binary(node, DUNNAGE_DIVIDE, sum, count), dtype);
}

static dunnage_tensor *import_scatter(dn_import *node)
{
    static const char *const reductions[] = {
        [DUNNAGE_SCATTER_REPLACE] = "none",
        [DUNNAGE_SCATTER_ADD] = "add",
        [DUNNAGE_SCATTER_MULTIPLY] = "mul",
        [DUNNAGE_SCATTER_MIN] = "min",
        [DUNNAGE_SCATTER_MAX] = "max",
        [SCATTER_MEAN] = "mean",
        NULL,
    };

    dunnage_tensor *x = dn_import_input(node, 0), *updates = dn_import_input(node, 2);
    const int reduction = dn_import_choice(node, "reduction", reductions);
    if (reduction == SCATTER_MEAN)
        return scatter_mean(node, x, updates);
    return reduction && dn_import_type_of(x).dtype == DUNNAGE_BOOL
               ? reduce_bools(node, x, updates, (dunnage_scatter_reduction)reduction)
               : scatter(node, x, updates, (dunnage_scatter_reduction)reduction);
}

const dn_onnx_op dn_onnx_movement_ops[] = {
    {"Concat", .import = import_concat},
    {"Pad", dn_import_pad, .host_operands = ~DN_OPERAND(0)},
    {"Tile", import_tile, .host_operands = DN_OPERAND(1)},
    {"Trilu", import_triangle, .host_operands = DN_OPERAND(1)},
    {"DepthToSpace", import_blocks, .variant = DEPTH_TO_SPACE},
    {"SpaceToDepth", import_blocks, .variant = SPACE_TO_DEPTH},
    {"Gather", import_gather, .quantized_operands = DN_OPERAND(0)},
    {"GatherElements", .import = import_gather_elements},
    {"GatherND", .import = import_gather_nd},
    {"Scatter", import_scatter, .variant = SCATTER_ELEMENTS},
    {"ScatterElements", import_scatter, .variant = SCATTER_ELEMENTS},
    {"ScatterND", import_scatter, .variant = SCATTER_ND},
    {0},
};
