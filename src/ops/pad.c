#include "base/integer.h"
#include "base/sized.h"
#include "ops/parameters.h"

#include <inttypes.h>

typedef struct padding {
    int64_t before[DN_MAX_RANK], after[DN_MAX_RANK];
    dunnage_pad_mode mode;
    dunnage_scalar value;
} padding;

typedef struct pad_context {
    const padding *how;
    const dn_view *wanted;
} pad_context;

static const struct {
    const char *name;
    dn_map_mode map;
} modes[] = {
    [DUNNAGE_PAD_CONSTANT] = {"constant", DN_MAP_BORDER},
    [DUNNAGE_PAD_EDGE] = {"edge", DN_MAP_EDGE},
    [DUNNAGE_PAD_REFLECT] = {"reflect", DN_MAP_REFLECT},
    [DUNNAGE_PAD_WRAP] = {"wrap", DN_MAP_WRAP},
};

static dunnage_status pad(dunnage_queue *queue, const dunnage_tensor *source, const padding *how,
                          dunnage_tensor **result);

static dunnage_status padded_extent(const padding *how, int axis, int64_t extent, int64_t *padded)
{
    const int64_t before = how->before[axis], after = how->after[axis];
    DN_REQUIRE(before >= -extent && after >= -(extent + DN_MIN(before, 0)),
               "widths %" PRId64 " and %" PRId64 " crop more than the %" PRId64
               " positions of axis %d",
               before, after, extent, axis);
    DN_REQUIRE(DN_ADD_FITS(extent, before, padded) && DN_ADD_FITS(*padded, after, padded),
               "widths %" PRId64 " and %" PRId64 " overflow axis %d", before, after, axis);
    const int64_t kept = extent + DN_MIN(before, 0) + DN_MIN(after, 0);
    DN_REQUIRE(kept > 0 || *padded == 0 || how->mode == DUNNAGE_PAD_CONSTANT,
               "mode %s cannot extend axis %d, which is empty", modes[how->mode].name, axis);
    return DUNNAGE_OK;
}

static dn_view crop(const dn_view *view, const padding *how)
{
    dn_view cropped = *view;
    for (int axis = 0; axis < view->rank; axis++) {
        const int64_t start = -DN_MIN(how->before[axis], 0);
        dn_view_narrow(&cropped, axis, start,
                       view->shape[axis] - start + DN_MIN(how->after[axis], 0));
    }
    return cropped;
}

/* A constant border can have any parameters; its neighbours' suit a constant best. */
static dunnage_status pad_parameter(dunnage_queue *queue, const dn_quantization *quantization,
                                    int parameter, const void *context, dunnage_tensor **result)
{
    const pad_context *op = context;
    const dunnage_tensor *source = quantization->parameters[parameter];
    padding how = {.mode = op->how->mode, .value = dunnage_real(parameter == DN_SCALE)};
    for (int axis = 0; axis < source->view.rank; axis++) {
        if (source->view.shape[axis] == 1)
            continue;
        const int64_t block = dn_quantization_block(quantization, axis);
        how.before[axis] = op->how->before[axis] / block;
        how.after[axis] = dn_divide_up(op->wanted->shape[axis], block) - how.before[axis] -
                          source->view.shape[axis];
    }
    const dn_view cropped = crop(&source->view, &how);
    if (how.mode == DUNNAGE_PAD_CONSTANT && dn_view_count(&cropped) > 0)
        how.mode = DUNNAGE_PAD_EDGE;
    return pad(queue, source, &how, result);
}

static bool is_zero(dunnage_scalar value)
{
    return dn_constant(value, DUNNAGE_FLOAT64).bits == 0;
}

/* The stored values of a constant border, as a tensor that broadcasts to the quantized destination;
 * NULL where they are all 0. */
static dunnage_status quantize_border(dunnage_queue *queue, const dunnage_tensor *destination,
                                      dunnage_scalar value, dunnage_tensor **border)
{
    dn_quantization plain;
    dunnage_status status =
        dn_quantization_unblock(queue, &destination->quantization, &destination->view, ~0u, &plain);
    if (!status && is_zero(value)) {
        *border = dunnage_tensor_retain(plain.parameters[DN_ZERO_POINT]);
    } else if (!status) {
        dn_view wanted = *dn_quantization_view(&plain);
        wanted.dtype = destination->view.dtype;
        dn_view_pack_like(&wanted, &destination->view);
        status = dn_op_begin_as(queue, &wanted, &plain, DN_NOT_BLOCKED, &(dunnage_tensor *){NULL},
                                border);
        if (!status)
            status = dunnage_op_fill(queue, *border, value);
    }
    dn_quantization_release(&plain);
    return status;
}

static dunnage_status pad_into(dunnage_queue *queue, const dunnage_tensor *source,
                               const padding *how, dunnage_tensor *destination)
{
    const dn_view cropped = crop(&source->view, how);
    if (dn_view_count(&cropped) == 0)
        return dunnage_op_fill(queue, destination, how->value);

    dn_task task;
    dn_task_move(&task, destination, source);
    task.job.operands[task.job.move.source] = cropped;
    dn_step border = {DN_STEP_BORDER, cropped.dtype, .a = dn_constant(how->value, cropped.dtype)};
    for (int axis = 0; axis < cropped.rank; axis++) {
        if (cropped.shape[axis] == destination->view.shape[axis])
            continue;
        task.job.move.maps[axis] =
            (dn_axis_map){modes[how->mode].map, -DN_MAX(how->before[axis], 0), 1};
        border.axes |= 1u << axis;
    }
    if (how->mode != DUNNAGE_PAD_CONSTANT || !border.axes)
        return dn_op_run(queue, 1, &task);

    dunnage_tensor *values = NULL;
    dunnage_status status = DUNNAGE_OK;
    if (dn_tensor_is_quantized(destination))
        status = quantize_border(queue, destination, how->value, &values);
    if (values)
        border.a = dn_task_argument(&task, values);
    dn_task_step(&task, border);
    if (!status)
        status = dn_op_run(queue, 1, &task);
    dunnage_tensor_release(values);
    return status;
}

static dunnage_status pad(dunnage_queue *queue, const dunnage_tensor *source, const padding *how,
                          dunnage_tensor **result)
{
    dn_view wanted = source->view;
    const pad_context context = {how, &wanted};
    dn_movement movement = {.move = pad_parameter, .context = &context};
    for (int axis = 0; axis < wanted.rank; axis++) {
        DN_TRY(padded_extent(how, axis, source->view.shape[axis], &wanted.shape[axis]));
        if (how->before[axis] == 0 && how->after[axis] == 0)
            continue;
        movement.axes |= 1u << axis;
        const int64_t block = dn_quantization_block(&source->quantization, axis);
        if (how->mode != DUNNAGE_PAD_CONSTANT || how->before[axis] % block != 0)
            movement.cut |= 1u << axis;
    }
    DN_TRY(dn_shape_check(wanted.rank, wanted.shape));
    dn_view_pack_like(&wanted, &source->view);
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin_moved(queue, source, &wanted, movement, result, &destination));
    return dn_op_end(pad_into(queue, source, how, destination), destination, result);
}

static dunnage_status check_and_pad(dunnage_queue *queue, const dunnage_tensor *source,
                                    const int64_t *before, const int64_t *after,
                                    const dunnage_pad_options *given, dunnage_tensor **result)
{
    DN_TRY(dn_op_check_source(queue, "source", source));
    dunnage_pad_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    DN_REQUIRE((size_t)options.mode < DN_COUNT_OF(modes), "mode is %d; expected a dunnage_pad_mode",
               (int)options.mode);
    padding how = {.mode = options.mode, .value = options.value};
    for (int axis = 0; axis < source->view.rank; axis++) {
        DN_REQUIRE(before && after, "before or after is NULL; expected a width for each axis");
        how.before[axis] = before[axis];
        how.after[axis] = after[axis];
    }
    return pad(queue, source, &how, result);
}

dunnage_status dunnage_op_pad(dunnage_queue *queue, const dunnage_tensor *source,
                              const int64_t *before, const int64_t *after,
                              const dunnage_pad_options *options, dunnage_tensor **result)
{
    return dn_within("pad", check_and_pad(queue, source, before, after, options, result));
}
