/* Resize, one axis at a time: gathers at indices that the host works out, weighted and summed. */
#include "base/sized.h"
#include "ops/op.h"
#include "ops/taps.h"

#include <dunnage/elementwise.h>
#include <dunnage/scope.h>
#include <dunnage/view.h>

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Taken apart, this many taps fuse into a pass each, with nothing in between. */
enum { FEW_TAPS = 4 };

/* Elements that are worth gathering as a row. */
enum { LONG_ROW = 8 };

/* ---- Tables ---- */

static dunnage_tensor *table(dunnage_scope *scope, dunnage_dtype dtype, int rank,
                             const int64_t *shape, const void *data)
{
    return DUNNAGE_MAKE(scope, dn_tensor_create_from, dunnage_scope_queue(scope), dtype, rank,
                        shape, data);
}

/* NULL after any failure. */
static void *allocate(dunnage_scope *scope, int64_t count, size_t size)
{
    void *memory = dunnage_scope_has_failed(scope) ? NULL : malloc((size_t)count * size);
    if (!memory)
        DUNNAGE_TRY(scope, DN_FAIL_MEMORY());
    return memory;
}

static dunnage_tensor *weight_table(dunnage_scope *scope, dunnage_dtype dtype,
                                    const int64_t shape[2], const double *weights)
{
    if (dtype == DUNNAGE_FLOAT64)
        return table(scope, dtype, 2, shape, weights);
    float *rounded = allocate(scope, shape[0] * shape[1], sizeof *rounded);
    for (int64_t i = 0; rounded && i < shape[0] * shape[1]; i++)
        rounded[i] = (float)weights[i];
    dunnage_tensor *tensor = table(scope, dtype, 2, shape, rounded);
    free(rounded);
    return tensor;
}

/* A table whose last axis is the positions, to broadcast along that axis of `x`. */
static dunnage_tensor *spread(dunnage_scope *scope, dunnage_tensor *tensor, const dunnage_tensor *x,
                              int axis)
{
    while (++axis < x->view.rank)
        tensor = DUNNAGE_VIEW(scope, unsqueeze, tensor, DUNNAGE_LIST(-1));
    return tensor;
}

/* ---- One axis ---- */

static const dunnage_index_options clamped = {sizeof clamped, .mode = DUNNAGE_INDEX_CLAMP};

static dunnage_tensor *pick_nearest(dunnage_scope *scope, const dn_resized_axis *along,
                                    const dunnage_tensor *x)
{
    int32_t *places = allocate(scope, along->to, sizeof *places);
    if (places)
        dn_taps_find_nearest(along, places);
    const dunnage_tensor *indices = table(scope, DUNNAGE_INT32, 1, &along->to, places);
    free(places);
    return DUNNAGE_OP(scope, gather, x, indices, along->axis, &clamped);
}

/* In place, so that outside a graph only the sum and one term take memory. */
static dunnage_tensor *sum_taps(dunnage_scope *scope, const dunnage_tensor *x, int axis,
                                const dunnage_tensor *indices, const dunnage_tensor *weights)
{
    dunnage_queue *queue = dunnage_scope_queue(scope);
    dunnage_tensor *sum = NULL, *term = NULL;
    for (int tap = 0; tap < indices->view.shape[0]; tap++) {
        const dunnage_tensor *row = DUNNAGE_VIEW(scope, select, indices, 0, tap);
        const dunnage_tensor *factor = DUNNAGE_VIEW(scope, select, weights, 0, tap);
        if (term == sum)
            term = DUNNAGE_OP(scope, gather, x, row, axis, &clamped);
        else
            DUNNAGE_TRY(scope, dunnage_op_gather(queue, x, row, axis, &clamped, &term));
        DUNNAGE_TRY(scope, dunnage_op_binary(queue, DUNNAGE_MULTIPLY, term, factor, &term));
        if (sum)
            DUNNAGE_TRY(scope, dunnage_op_binary(queue, DUNNAGE_ADD, sum, term, &sum));
        else
            sum = term;
    }
    return sum;
}

/* The second tap repeats each element, which a view does. So both taps fuse into one pass. */
static dunnage_tensor *sum_with_own(dunnage_scope *scope, const dunnage_tensor *x,
                                    const dn_resized_axis *along, const dunnage_tensor *indices,
                                    const dunnage_tensor *weights)
{
    const int axis = along->axis;
    const int64_t parted[] = {2, along->from, along->to / along->from};
    indices = DUNNAGE_VIEW(scope, reshape, indices, 3, parted);
    weights = spread(scope, DUNNAGE_VIEW(scope, reshape, weights, 3, parted), x, axis);
    dunnage_tensor *sum =
        DUNNAGE_OP(scope, gather, x, DUNNAGE_VIEW(scope, select, indices, 0, 0), axis, &clamped);
    const dunnage_tensor *own = DUNNAGE_VIEW(scope, unsqueeze, x, DUNNAGE_LIST(axis + 1));
    const dunnage_tensor *factor = DUNNAGE_VIEW(scope, select, weights, 0, 0);
    const dunnage_tensor *own_factor = DUNNAGE_VIEW(scope, select, weights, 0, 1);
    if (dunnage_scope_has_failed(scope))
        return NULL;

    dn_task task;
    dn_task_move(&task, sum, sum);
    dn_task_step(
        &task, (dn_step){DN_STEP_MULTIPLY, DUNNAGE_FLOAT32, .a = dn_task_argument(&task, factor)});
    const dn_argument element = dn_task_argument(&task, own);
    dn_task_step(&task, (dn_step){DN_STEP_MULTIPLY_ADD, DUNNAGE_FLOAT32, .a = element,
                                  .b = dn_task_argument(&task, own_factor)});
    DUNNAGE_TRY(scope, dn_op_run(dunnage_scope_queue(scope), 1, &task));
    dn_view joined = x->view;
    joined.shape[axis] = along->to;
    return DUNNAGE_OP(scope, reshape, sum, joined.rank, joined.shape);
}

static dunnage_tensor *interpolate(dunnage_scope *scope, const dn_resized_axis *along,
                                   const dunnage_tensor *x)
{
    const int64_t shape[] = {dn_taps_count(along), along->to}, axis = along->axis;
    int32_t *places = allocate(scope, shape[0] * shape[1], sizeof *places);
    double *factors = allocate(scope, shape[0] * shape[1], sizeof *factors);
    dunnage_tensor *indices = NULL, *weights = NULL;
    bool has_own = false;
    if (places && factors) {
        dn_taps_weigh(along, places, factors);
        has_own = x->view.dtype == DUNNAGE_FLOAT32 && x->view.rank + 2 <= DN_MAX_RANK &&
                  dn_taps_put_own_last(along, places, factors);
        indices = table(scope, DUNNAGE_INT32, 2, shape, places);
        weights = spread(scope, weight_table(scope, x->view.dtype, shape, factors), x, along->axis);
    }
    free(places);
    free(factors);
    if (!indices || !weights)
        return NULL;
    if (has_own)
        return sum_with_own(scope, x, along, indices, weights);
    if (shape[0] <= FEW_TAPS)
        return sum_taps(scope, x, along->axis, indices, weights);

    dunnage_tensor *terms = DUNNAGE_OP(scope, gather, x, indices, along->axis, &clamped);
    DUNNAGE_TRY(scope, dunnage_op_binary(dunnage_scope_queue(scope), DUNNAGE_MULTIPLY, terms,
                                         weights, &terms));
    const dunnage_tensor *sums = DUNNAGE_OP(scope, reduce, DUNNAGE_REDUCE_SUM, terms, 1, &axis);
    return DUNNAGE_VIEW(scope, squeeze, sums, 1, &axis);
}

static dunnage_tensor *extrapolate(dunnage_scope *scope, const dn_resized_axis *along,
                                   const dunnage_tensor *x)
{
    uint8_t *inside = allocate(scope, along->to, sizeof *inside);
    if (!inside)
        return NULL;
    dn_taps_find_inside(along, inside);
    dunnage_tensor *mask = table(scope, DUNNAGE_BOOL, 1, &along->to, inside);
    free(inside);
    const uint64_t outside = dn_constant(dunnage_real(along->options->outside), x->view.dtype).bits;
    return DUNNAGE_OP(scope, where, spread(scope, mask, x, along->axis), x,
                      table(scope, x->view.dtype, 0, NULL, &outside));
}

/* ---- All axes ---- */

static const dunnage_tensor *convert(dunnage_scope *scope, const dunnage_tensor *x,
                                     dunnage_dtype dtype)
{
    if (!x || x->view.dtype == dtype)
        return x;
    if (!dn_dtype_is_integer(dtype) || dunnage_dtype_bits(dtype) > 16)
        return DUNNAGE_OP(scope, cast, x, dtype, NULL);
    /* This rounds to the nearest, where a cast would truncate 254.99998. */
    const dunnage_quantization unit = {
        sizeof unit, .scale = table(scope, DUNNAGE_FLOAT32, 0, NULL, &(float){1})};
    x = DUNNAGE_OP(scope, quantize, x, dtype, &unit);
    return DUNNAGE_VIEW(scope, with_quantization, x, NULL);
}

static const dunnage_tensor *resize_axes(dunnage_scope *scope, const dunnage_tensor *x, int count,
                                         const dn_resized_axis *axes)
{
    if (!x)
        return NULL;
    const dunnage_resize_options *options = axes->options;
    const dunnage_dtype dtype = x->view.dtype;
    const bool nearest = options->mode == DUNNAGE_RESIZE_NEAREST;
    if (!nearest && dtype != DUNNAGE_FLOAT64)
        x = convert(scope, x, DUNNAGE_FLOAT32);
    for (const dn_resized_axis *along = axes; x && along < axes + count; along++) {
        x = nearest ? pick_nearest(scope, along, x) : interpolate(scope, along, x);
        if (x && options->coordinates == DUNNAGE_COORDINATES_TF_CROP_AND_RESIZE)
            x = extrapolate(scope, along, x);
    }
    return convert(scope, x, dtype);
}

/* A gather's result is row-major. So where the source's channels lie innermost, as a convolution
 * leaves them, they are made the last axis, and every gather moves whole rows of them. */
static const dunnage_tensor *resize_as_laid_out(dunnage_scope *scope, const dunnage_tensor *x,
                                                int count, dn_resized_axis *axes)
{
    const int rank = x->view.rank;
    int order[DN_MAX_RANK];
    int64_t there[DN_MAX_RANK], back[DN_MAX_RANK];
    dn_view_axis_order(&x->view, order);
    bool has_rows = x->view.shape[order[rank - 1]] >= LONG_ROW;
    for (int i = 0; i < count; i++)
        has_rows &= axes[i].axis != order[rank - 1];
    if (!has_rows)
        return resize_axes(scope, x, count, axes);

    for (int i = 0; i < rank; i++) {
        there[i] = order[i];
        back[order[i]] = i;
    }
    for (int i = 0; i < count; i++)
        axes[i].axis = (int)back[axes[i].axis];
    x = resize_axes(scope, DUNNAGE_VIEW(scope, permute, x, rank, there), count, axes);
    return DUNNAGE_VIEW(scope, permute, x, rank, back);
}

static dunnage_status read_options(const dunnage_resize_options *given,
                                   dunnage_resize_options *options)
{
    DN_TRY(DN_SIZED_READ(given, options));
    DN_REQUIRE((unsigned)options->mode <= DUNNAGE_RESIZE_CUBIC,
               "mode is %d; expected a dunnage_resize_mode", (int)options->mode);
    DN_REQUIRE((unsigned)options->coordinates <= DUNNAGE_COORDINATES_TF_CROP_AND_RESIZE,
               "coordinates is %d; expected a dunnage_resize_coordinates",
               (int)options->coordinates);
    DN_REQUIRE((unsigned)options->rounding <= DUNNAGE_ROUND_BY_SCALE,
               "rounding is %d; expected a dunnage_resize_rounding", (int)options->rounding);
    DN_REQUIRE(!options->region || options->coordinates == DUNNAGE_COORDINATES_TF_CROP_AND_RESIZE,
               "a region is given, but the coordinates are not tf_crop_and_resize");
    if (!options->has_cubic_slope)
        options->cubic_slope = -0.75F;
    DN_REQUIRE(isfinite(options->cubic_slope), "cubic_slope is %g; expected a finite number",
               options->cubic_slope);
    return DUNNAGE_OK;
}

static dunnage_status read_axis(const dunnage_resize_options *options, const dn_view *source,
                                const dn_view *wanted, int axis, dn_resized_axis *along)
{
    const int64_t from = source->shape[axis], to = wanted->shape[axis];
    const double scale = options->scales ? options->scales[axis] : 0;
    *along = (dn_resized_axis){
        .options = options,
        .axis = axis,
        .from = from,
        .to = to,
        .numerator = scale != 0 ? scale : (double)to,
        .denominator = scale != 0 ? 1 : (double)from,
        .start = options->region ? options->region[axis] : 0,
        .end = options->region ? options->region[source->rank + axis] : 1,
    };
    DN_REQUIRE(scale >= 0 && isfinite(scale),
               "the scale of axis %d is %g; expected a finite number above 0", axis, scale);
    DN_REQUIRE(isfinite(along->start) && isfinite(along->end),
               "the region of axis %d is %g to %g; expected finite numbers", axis, along->start,
               along->end);
    DN_REQUIRE(from > 0 || to == 0, "axis %d is empty, and cannot become %" PRId64, axis, to);
    return DUNNAGE_OK;
}

static bool stays(const dn_resized_axis *along)
{
    return along->from == along->to && along->numerator == along->denominator &&
           along->start == 0 && along->end == 1;
}

static dunnage_status check_limits(const dn_resized_axis *along)
{
    if (along->from > INT32_MAX)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "axis %d has %" PRId64 " elements; the limit is 2^31 - 1", along->axis,
                       along->from);
    if (dn_taps_count(along) > DN_MOST_TAPS / along->to)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "axis %d needs %" PRId64 " taps for each of %" PRId64
                       " positions; the limit is %d in all",
                       along->axis, dn_taps_count(along), along->to, DN_MOST_TAPS);
    return DUNNAGE_OK;
}

/* Lists the axes that change. An empty result has none. */
static dunnage_status list_axes(const dunnage_resize_options *options, const dn_view *source,
                                const dn_view *wanted, dn_resized_axis *axes, int *count)
{
    *count = 0;
    for (int axis = 0; axis < source->rank; axis++) {
        DN_TRY(read_axis(options, source, wanted, axis, &axes[*count]));
        if (dn_view_count(wanted) > 0 && !stays(&axes[*count]))
            DN_TRY(check_limits(&axes[(*count)++]));
    }
    return DUNNAGE_OK;
}

/* The last tensor of a chain serves as a new result if it has that layout. */
static dunnage_status deliver(dunnage_queue *queue, const dunnage_tensor *y,
                              dunnage_tensor **result)
{
    if (*result || !dn_view_is_contiguous(&y->view))
        return dunnage_op_copy(queue, y, result);
    *result = dn_tensor_share(y);
    return DUNNAGE_OK;
}

static dunnage_status resize(dunnage_queue *queue, const dunnage_tensor *source, int rank,
                             const int64_t *shape, const dunnage_resize_options *given,
                             dunnage_tensor **result)
{
    dunnage_resize_options options;
    DN_TRY(read_options(given, &options));
    const bool only_moves = options.mode == DUNNAGE_RESIZE_NEAREST &&
                            options.coordinates != DUNNAGE_COORDINATES_TF_CROP_AND_RESIZE;
    DN_TRY((only_moves ? dn_op_check_source : dn_op_check_input)(queue, "source", source));
    DN_REQUIRE(result, "result is NULL; expected a pointer to a tensor or to NULL");
    DN_REQUIRE(rank == source->view.rank, "shape has %d extents; expected %d, as source has", rank,
               source->view.rank);
    dn_view wanted;
    DN_TRY(dn_view_contiguous(source->view.dtype, rank, shape, &wanted));
    dn_resized_axis axes[DN_MAX_RANK];
    int count;
    DN_TRY(list_axes(&options, &source->view, &wanted, axes, &count));

    /* An empty result is complete once it is made, and a given one is checked before any work. */
    const bool empty = dn_view_count(&wanted) == 0;
    if (empty || *result) {
        const dn_quantization *held = *result ? &(*result)->quantization : &(dn_quantization){0};
        dunnage_tensor *checked;
        DN_TRY(dn_op_begin_as(queue, &wanted, held, DN_NOT_BLOCKED, result, &checked));
        DN_TRY(dn_op_end(DUNNAGE_OK, checked, result));
    }
    if (count == 0)
        return empty ? DUNNAGE_OK : dunnage_op_copy(queue, source, result);

    dunnage_scope *scope;
    DN_TRY(dunnage_scope_create(queue, NULL, &scope));
    const dunnage_tensor *y = resize_as_laid_out(scope, source, count, axes);
    if (y)
        DUNNAGE_TRY(scope, deliver(queue, y, result));
    const dunnage_status status = dunnage_scope_check(scope);
    dunnage_scope_release(scope);
    return status;
}

dunnage_status dunnage_op_resize(dunnage_queue *queue, const dunnage_tensor *source, int rank,
                                 const int64_t *shape, const dunnage_resize_options *options,
                                 dunnage_tensor **result)
{
    return dn_within("resize", resize(queue, source, rank, shape, options, result));
}
