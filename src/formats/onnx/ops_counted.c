/* The ops whose results' shapes depend on data. Each marks what it keeps, and a running sum of the
 * marks says where that goes in a result that has room for everything. */
#include "formats/onnx/formulas.h"

#include <inttypes.h>

#define DROPPING DUNNAGE_OPTIONS(dunnage_index_options, .mode = DUNNAGE_INDEX_DROP)

/* ---- Compacting ---- */

typedef struct compaction {
    dunnage_tensor *sums;   /* Of the marks so far. */
    dunnage_tensor *places; /* [marks, 1], with −1 for what is not kept. */
    dunnage_tensor *count;
} compaction;

static dunnage_tensor *filled(dn_import *node, dunnage_dtype dtype, int64_t count, int64_t value)
{
    dunnage_tensor *number = dn_import_scalar(node, dtype, dunnage_integer(value));
    return DN_VIEW(node, dunnage_tensor_broadcast, number, 1, &count);
}

/* 0 to count − 1, as int64. There may be too many to make on the host. */
static dunnage_tensor *positions_below(dn_import *node, int64_t count)
{
    return DN_OP(node, dunnage_op_cumsum, filled(node, DUNNAGE_BOOL, count, true), 0,
                 DUNNAGE_OPTIONS(dunnage_cumsum_options, .exclusive = true));
}

/* `marks` is bool, and is read in row-major order. */
static compaction compact(dn_import *node, dunnage_tensor *marks)
{
    const int64_t count = marks ? dunnage_tensor_element_count(marks) : 0;
    marks = DN_RESHAPE(node, marks, count, 1);
    dunnage_tensor *sums = dn_import_empty(node, count > INT32_MAX ? DUNNAGE_INT64 : DUNNAGE_INT32,
                                           DUNNAGE_LIST(count, 1));
    DN_OP_INTO(node, sums, dunnage_op_cumsum, marks, 0, NULL);
    dunnage_tensor *kept = dn_import_where(node, marks, sums, dn_import_number_like(node, sums, 0));
    dunnage_tensor *last = dn_import_slice(node, sums, 0, count - 1, count);
    return (compaction){sums, DN_APPLY(node, kept, SUBTRACT, 1),
                        count ? DN_OP(node, dunnage_op_copy, last)
                              : filled(node, DUNNAGE_INT32, 1, 0)};
}

/* Writes the kept slices of `values` to the start of `result`. The first `rank` axes of `values`
 * count through the marks. */
static void place(dn_import *node, const compaction *c, dunnage_tensor *values, int rank,
                  dunnage_tensor *result)
{
    dn_import_type type = dn_import_type_of(values);
    if (dn_import_product(&type, 0, type.rank) == 0)
        return;
    type.shape[rank] = 1;
    dunnage_tensor *places = DN_OP(node, dunnage_op_reshape, c->places, rank + 1, type.shape);
    DN_OP_INTO(node, result, dunnage_op_scatter_nd, result, places, values, DROPPING);
}

/* Writes each kept mark's coordinate on an axis of their shape to that row of `result`. */
static void place_coordinates(dn_import *node, const compaction *c, const dn_import_type *marks,
                              int axis, dunnage_tensor *result)
{
    if (dn_import_product(marks, 0, marks->rank) == 0) /* Its other extents may be anything. */
        return;
    const int64_t shape[] = {dn_import_product(marks, 0, axis), marks->shape[axis],
                             dn_import_product(marks, axis + 1, marks->rank)};
    dunnage_tensor *values = dn_import_along(node, positions_below(node, shape[1]), 1, 3);
    dunnage_tensor *row = dn_import_slice(node, result, 0, axis, axis + 1);
    place(node, c, DN_VIEW(node, dunnage_tensor_broadcast, values, 3, shape), 3,
          DN_RESHAPE(node, row, dn_import_type_of(result).shape[1]));
}

/* ---- NonZero and Compress ---- */

static dunnage_tensor *import_non_zero(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    if (type.dtype != DUNNAGE_BOOL)
        x = dn_import_unary(node, DUNNAGE_NOT, DN_APPLY(node, x, EQUAL, 0));
    const compaction c = compact(node, x);
    dunnage_tensor *y = dn_import_empty(
        node, DUNNAGE_INT64, DUNNAGE_LIST(type.rank, dn_import_product(&type, 0, type.rank)));
    for (int axis = 0; axis < type.rank; axis++)
        place_coordinates(node, &c, &type, axis, y);
    dn_import_set_counted_output(node, 0, y, 1, c.count);
    return NULL;
}

/* Input 0, which is flattened unless the node has an axis. */
static dunnage_tensor *input_with_axis(dn_import *node, int *axis)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    if (x && !dn_import_has_attribute(node, "axis"))
        x = DN_RESHAPE(node, x, dunnage_tensor_element_count(x));
    *axis = dn_import_axis(node, dn_import_int(node, "axis", 0), dn_import_type_of(x).rank);
    return x;
}

static dunnage_tensor *import_compress(dn_import *node)
{
    int axis;
    dunnage_tensor *x = input_with_axis(node, &axis), *condition = dn_import_input(node, 1);
    const dn_import_type marks = dn_import_type_of(condition);
    if (!dn_import_expect_rank(node, condition, "condition", 1) ||
        !DN_EXPECT(node, marks.dtype == DUNNAGE_BOOL, "condition is %s; expected bool",
                   dunnage_dtype_name(marks.dtype)))
        return NULL;
    dn_import_type type = dn_import_type_of(x);
    const int64_t count = type.shape[axis] = DN_MIN(type.shape[axis], marks.shape[0]);
    const compaction c = compact(node, dn_import_slice(node, condition, 0, 0, count));
    dunnage_tensor *y = dn_import_empty(node, type.dtype, type.rank, type.shape);
    x = dn_import_move_axis(node, dn_import_slice(node, x, axis, 0, count), axis, 0);
    place(node, &c, x, 1, dn_import_move_axis(node, y, axis, 0));
    dn_import_set_counted_output(node, 0, y, axis, c.count);
    return NULL;
}

/* ---- Unique ---- */

/* Of each row of some keys. */
typedef struct ordering {
    dunnage_tensor *order;  /* The positions of the sorted keys. */
    dunnage_tensor *starts; /* Marks the sorted keys that differ from the one before. */
    dunnage_tensor *ranks;  /* For each key, how many different ones are smaller. */
} ordering;

static dunnage_tensor *sort(dn_import *node, dunnage_tensor *x, dunnage_tensor **order)
{
    const dn_import_type type = dn_import_type_of(x);
    *order = dn_import_empty(node, DUNNAGE_INT64, type.rank, type.shape);
    dunnage_tensor *sorted = dn_import_empty(node, type.dtype, type.rank, type.shape);
    DN_OP_INTO(node, *order, dunnage_op_top_k, x, -1, type.shape[DN_MAX(type.rank - 1, 0)],
               DUNNAGE_OPTIONS(dunnage_top_k_options, .smallest = true), &sorted);
    return sorted;
}

/* Takes values back from the sorted order to the first. */
static dunnage_tensor *unsort(dn_import *node, dunnage_tensor *values, dunnage_tensor *order)
{
    return DN_OP(node, dunnage_op_scatter_elements, values, order, values, -1, DROPPING);
}

/* NaNs come last, and count as one key. */
static ordering order_rows(dn_import *node, dunnage_tensor *keys)
{
    ordering o;
    dunnage_tensor *sorted = sort(node, keys, &o.order);
    dunnage_tensor *before = dn_import_slice(node, sorted, 1, 0, -1);
    dunnage_tensor *same =
        DN_APPLY(node, dn_import_slice(node, sorted, 1, 1, INT64_MAX), EQUAL, before);
    dunnage_tensor *differs = dn_import_unary(node, DUNNAGE_NOT, same);
    if (dn_dtype_is_float(dn_import_type_of(keys).dtype))
        differs = DN_APPLY(node, differs, AND, DN_APPLY(node, before, EQUAL, before));
    o.starts = DN_OP(node, dunnage_op_pad, differs, (int64_t[]){0, 1}, (int64_t[]){0, 0},
                     DUNNAGE_OPTIONS(dunnage_pad_options, .value = dunnage_integer(true)));
    dunnage_tensor *sums = DN_OP(node, dunnage_op_cumsum, o.starts, 1, NULL);
    o.ranks = unsort(node, DN_APPLY(node, sums, SUBTRACT, 1), o.order);
    return o;
}

/* Orders the slices of `x` along an axis that is not empty, as words are. Each round joins the
 * ranks of two neighbouring parts of a slice into one key, so their number grows as a logarithm. */
static ordering order_slices(dn_import *node, dunnage_tensor *x, int axis)
{
    const int64_t count = dn_import_type_of(x).shape[axis];
    int64_t parts = dunnage_tensor_element_count(x) / count;
    x = dn_import_move_axis(node, x, axis, dn_import_type_of(x).rank - 1);
    ordering o =
        order_rows(node, parts ? DN_RESHAPE(node, x, parts, count)
                               : dn_import_zeros(node, DUNNAGE_BOOL, DUNNAGE_LIST(1, count)));
    for (; parts > 1; parts = (parts + 1) / 2) {
        dunnage_tensor *pairs = dn_import_pad_axis(node, o.ranks, 0, 0, parts % 2);
        pairs = DN_RESHAPE(node, pairs, (parts + 1) / 2, 2 * count);
        dunnage_tensor *high =
            DN_APPLY(node, dn_import_slice(node, pairs, 1, 0, count), MULTIPLY, (double)count);
        o = order_rows(
            node, DN_APPLY(node, high, ADD, dn_import_slice(node, pairs, 1, count, 2 * count)));
    }
    return (ordering){DN_RESHAPE(node, o.order, count), o.starts, DN_RESHAPE(node, o.ranks, count)};
}

/* The kept `values`, followed by their number until there is one more than of all. */
static dunnage_tensor *kept_positions(dn_import *node, const compaction *c, dunnage_tensor *values)
{
    const int64_t count = dn_import_type_of(values).shape[0];
    return DN_OP(node, dunnage_op_scatter_nd, filled(node, DUNNAGE_INT64, count + 1, count),
                 c->places, values, DROPPING);
}

static dunnage_tensor *import_unique(dn_import *node)
{
    enum { Y, FIRSTS, INVERSE, COUNTS };
    int axis;
    dunnage_tensor *x = input_with_axis(node, &axis);
    const int64_t count = dn_import_type_of(x).shape[axis];
    if (node->status || count == 0) {
        for (uint32_t i = FIRSTS; i <= COUNTS; i++)
            dn_import_set_output(node, i, filled(node, DUNNAGE_INT64, 0, 0));
        return x;
    }
    const ordering o = order_slices(node, x, axis);
    const compaction c = compact(node, o.starts);
    dunnage_tensor *positions = positions_below(node, count), *inverse = o.ranks;
    /* The sort is stable, so a run of equal slices starts with the first of them. */
    dunnage_tensor *firsts = dn_import_slice(node, kept_positions(node, &c, o.order), 0, 0, count);
    dunnage_tensor *runs = kept_positions(node, &c, positions);
    dunnage_tensor *counts = DN_APPLY(node, dn_import_slice(node, runs, 0, 1, count + 1), SUBTRACT,
                                      dn_import_slice(node, runs, 0, 0, count));
    if (!dn_import_int(node, "sorted", 1)) {
        dunnage_tensor *order;
        firsts = sort(node, firsts, &order);
        counts = DN_OP(node, dunnage_op_gather, counts, order, 0, DROPPING);
        inverse =
            DN_OP(node, dunnage_op_gather, unsort(node, positions, order), inverse, 0, DROPPING);
    }
    dn_import_set_counted_output(node, Y, DN_OP(node, dunnage_op_gather, x, firsts, axis, DROPPING),
                                 axis, c.count);
    dn_import_set_counted_output(node, FIRSTS, firsts, 0, c.count);
    dn_import_set_output(node, INVERSE, inverse);
    dn_import_set_counted_output(node, COUNTS, counts, 0, c.count);
    return NULL;
}

/* ---- NonMaxSuppression ---- */

enum { BOXES, SCORES, MOST, OVERLAP, SCORE_THRESHOLD };

/* An optional host operand of one number. */
static double number_input(dn_import *node, uint32_t index, const char *name)
{
    const dn_ndarray *array =
        dn_import_has_input(node, index) ? dn_import_host_input(node, index) : NULL;
    return array && DN_EXPECT(node, array->count == 1, "%s has %" PRId64 " elements; expected 1",
                              name, array->count)
               ? dn_ndarray_real(array, 0)
               : 0;
}

static dunnage_tensor *read_corners(dn_import *node)
{
    dunnage_tensor *boxes = dn_import_wide_input(node, BOXES);
    const dn_import_type type = dn_import_type_of(boxes);
    if (!dn_import_int(node, "center_point_box", 0) ||
        !dn_import_expect_shape(node, boxes, "boxes",
                                DUNNAGE_LIST(type.shape[0], type.shape[1], 4)))
        return boxes;
    dunnage_tensor *centres = dn_import_slice(node, boxes, 2, 0, 2);
    dunnage_tensor *halves = DN_APPLY(node, dn_import_slice(node, boxes, 2, 2, 4), MULTIPLY, 0.5);
    dunnage_tensor *corners[] = {DN_APPLY(node, centres, SUBTRACT, halves),
                                 DN_APPLY(node, centres, ADD, halves)};
    return DN_OP(node, dunnage_op_concat, 2, corners, 2, NULL);
}

static dunnage_tensor *import_non_max_suppression(dn_import *node)
{
    dunnage_tensor *boxes = read_corners(node), *scores = dn_import_input(node, SCORES);
    const double most = number_input(node, MOST, "max_output_boxes_per_class");
    const float overlap = (float)number_input(node, OVERLAP, "iou_threshold");
    const dunnage_nms_options options = {
        sizeof options, dn_import_has_input(node, SCORE_THRESHOLD),
        (float)number_input(node, SCORE_THRESHOLD, "score_threshold")};
    const double count = (double)dn_import_type_of(scores).shape[2];
    dunnage_tensor *chosen = DN_OP(node, dunnage_op_nms, boxes, scores, overlap,
                                   most > 0 ? (int64_t)DN_MIN(most, count) : 0, &options);

    const dn_import_type type = dn_import_type_of(chosen);
    const int64_t capacity = dn_import_product(&type, 0, 3);
    const compaction c = compact(node, DN_APPLY(node, chosen, GREATER, -1));
    dunnage_tensor *y = dn_import_empty(node, DUNNAGE_INT64, DUNNAGE_LIST(capacity, 3));
    dunnage_tensor *rows = DN_PERMUTE(node, y, 1, 0);
    for (int axis = 0; axis < 2; axis++)
        place_coordinates(node, &c, &type, axis, rows);
    place(node, &c, dn_import_cast(node, chosen, DUNNAGE_INT64), 3,
          DN_RESHAPE(node, dn_import_slice(node, rows, 0, 2, 3), capacity));
    dn_import_set_counted_output(node, 0, y, 0, c.count);
    return NULL;
}

const dn_onnx_op dn_onnx_counted_ops[] = {
    {"NonZero", import_non_zero, .kind = DN_OP_COUNTED},
    {"Compress", import_compress, .kind = DN_OP_COUNTED},
    {"Unique", import_unique, .kind = DN_OP_COUNTED},
    {"NonMaxSuppression", import_non_max_suppression, .kind = DN_OP_COUNTED,
     .host_operands = DN_OPERAND(MOST) | DN_OPERAND(OVERLAP) | DN_OPERAND(SCORE_THRESHOLD)},
    {0},
};
