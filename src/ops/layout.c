#include "base/array.h"
#include "base/integer.h"
#include "ops/parameters.h"
#include "ops/view.h"

#include <dunnage/layout.h>

#include <inttypes.h>
#include <stdlib.h>

enum { CHANNEL_AXIS = 1, MAX_BLOCK = 1024 };

/* A block of 0 stands for a layout that is not blocked. */
typedef struct conversion {
    int64_t channels, from_block, to_block;
    dunnage_layout layout;
} conversion;

static void pack(dn_view *view, dunnage_layout layout)
{
    int order[DN_MAX_RANK];
    for (int i = 0; i < view->rank; i++) {
        const bool moved = layout == DUNNAGE_LAYOUT_NHWC && i >= CHANNEL_AXIS;
        order[i] = !moved ? i : i + 1 < view->rank ? i + 1 : CHANNEL_AXIS;
    }
    dn_view_pack(view, order);
}

static dunnage_status converted_view(const dn_view *source, const conversion *how, dn_view *wanted)
{
    int64_t shape[DN_MAX_RANK + 1];
    int rank = source->rank - (how->from_block != 0);
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = source->shape[axis];
    shape[CHANNEL_AXIS] = dn_divide_up(how->channels, DN_MAX(how->to_block, 1));
    if (how->to_block)
        shape[rank++] = how->to_block;
    DN_TRY(dn_view_contiguous(source->dtype, rank, shape, wanted));
    pack(wanted, how->layout);
    return DUNNAGE_OK;
}

/* `length` channels from `start`, which lie in one block of either side, and the same again after
 * every `period` channels. */
typedef struct channel_run {
    int64_t start, length, period, repeats;
} channel_run;

/* Makes the view [batch, repeats, spatial..., length]. */
static void view_run(dn_view *view, int64_t block, channel_run run)
{
    if (!block) {
        block = 1;
        view->strides[view->rank++] = view->strides[CHANNEL_AXIS];
    }
    const int last = view->rank - 1;
    view->offset += run.start / block * view->strides[CHANNEL_AXIS];
    view->offset += run.start % block * view->strides[last];
    view->strides[CHANNEL_AXIS] *= run.repeats > 1 ? run.period / block : 1;
    view->shape[CHANNEL_AXIS] = run.repeats;
    view->shape[last] = run.length;
}

/* What pads the last block: a tensor that broadcasts to the destination, or else a constant. */
typedef struct tail_value {
    const dunnage_tensor *tensor;
    double constant;
} tail_value;

static void lower_run(dn_task *task, const conversion *how, channel_run run, tail_value tail)
{
    dn_view *to = &task->job.operands[DN_DESTINATION];
    view_run(to, how->to_block, run);
    view_run(&task->job.operands[task->job.move.source], how->from_block, run);
    const int64_t padding = how->to_block ? dn_floor_mod(-how->channels, how->to_block) : 0;
    if (run.start + run.length < how->channels || padding == 0)
        return;

    const int last = to->rank - 1;
    to->shape[last] += padding;
    task->job.move.maps[last] = (dn_axis_map){DN_MAP_BORDER, 0, 1};
    const dn_argument value = tail.tensor ? dn_task_argument(task, tail.tensor)
                                          : dn_constant(dunnage_real(tail.constant), to->dtype);
    dn_task_step(task, (dn_step){DN_STEP_BORDER, to->dtype, value, .axes = 1u << last});
}

static dunnage_status run_conversion(dunnage_queue *queue, const dunnage_tensor *source,
                                     const conversion *how, tail_value tail,
                                     dunnage_tensor *destination)
{
    dn_task whole;
    dn_task_move(&whole, destination, source);
    if (!how->from_block && !how->to_block)
        return dn_op_run(queue, 1, &whole);

    /* The two sides' block boundaries repeat with this period. */
    const int64_t from = how->from_block ? how->from_block : how->to_block;
    const int64_t to = how->to_block ? how->to_block : from;
    const int64_t period = from / dn_gcd(from, to) * to, periods = how->channels / period;

    DN_ARRAY(dn_task) tasks = {0};
    dunnage_status status = DUNNAGE_OK;
    for (int64_t start = 0; !status && start < how->channels;) {
        const int64_t length =
            DN_MIN(DN_MIN(from - start % from, to - start % to), how->channels - start);
        const channel_run run = {start, length, period, start < periods * period ? periods : 1};
        status = DN_ARRAY_PUSH(&tasks, whole);
        if (!status)
            lower_run(&tasks.items[tasks.count - 1], how, run, tail);
        start += length;
        if (start == period && periods > 0)
            start *= periods;
    }
    if (!status && tasks.count > 0)
        status = dn_op_run(queue, tasks.count, tasks.items);
    free(tasks.items);
    return status;
}

static dunnage_status convert_parameter(dunnage_queue *queue, const dn_quantization *quantization,
                                        int parameter, const void *context, dunnage_tensor **result)
{
    const conversion *how = context;
    dn_view shape = *dn_quantization_view(quantization), wanted;
    shape.dtype = quantization->parameters[parameter]->view.dtype;
    if (how->from_block) {
        shape.shape[CHANNEL_AXIS] = dn_divide_up(how->channels, how->from_block);
        shape.shape[shape.rank - 1] = how->from_block;
    }
    DN_TRY(converted_view(&shape, how, &wanted));
    DN_TRY(dn_tensor_create_on(queue, &wanted, result));
    dunnage_tensor *stretched;
    DN_TRY(dn_tensor_broadcast(quantization->parameters[parameter], shape.rank, shape.shape,
                               &stretched));
    const tail_value tail = {.constant = parameter == DN_SCALE};
    const dunnage_status status = run_conversion(queue, stretched, how, tail, *result);
    dunnage_tensor_release(stretched);
    return status;
}

static dn_axes channel_axes(const dunnage_tensor *tensor)
{
    const bool blocked = tensor->channels != DN_NOT_BLOCKED;
    return 1u << CHANNEL_AXIS | (dn_axes)blocked << (tensor->view.rank - 1);
}

static dunnage_status convert_quantization(dunnage_queue *queue, const dunnage_tensor *source,
                                           const conversion *how, int rank, dn_quantization *result)
{
    const dn_axes axes = channel_axes(source);
    if (dn_quantization_axes(&source->quantization) & axes)
        return dn_quantization_move(queue, source,
                                    (dn_movement){axes, axes, convert_parameter, how}, result);
    int from[DN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        from[axis] = axis < source->view.rank && !dn_axes_hold(axes, axis) ? axis : DN_NEW_AXIS;
    return dn_quantization_rearrange(&source->quantization, rank, from, result);
}

static dunnage_status convert_into(dunnage_queue *queue, const dunnage_tensor *source,
                                   const conversion *how, dunnage_tensor *destination)
{
    /* Parameters that vary by channel were themselves padded, with a zero point of 0. */
    dn_quantization tail = {0};
    dunnage_status status = DUNNAGE_OK;
    if (how->to_block && how->channels % how->to_block != 0 &&
        !(dn_quantization_axes(&source->quantization) & channel_axes(source)))
        status = dn_quantization_unblock(queue, &destination->quantization, &destination->view, ~0u,
                                         &tail);
    if (!status)
        status =
            run_conversion(queue, source, how,
                           (tail_value){.tensor = tail.parameters[DN_ZERO_POINT]}, destination);
    dn_quantization_release(&tail);
    return status;
}

static dunnage_status check_block(int64_t block)
{
    DN_REQUIRE(block >= 1 && block <= MAX_BLOCK, "block is %" PRId64 "; expected 1 to %d", block,
               MAX_BLOCK);
    return DUNNAGE_OK;
}

static dunnage_status convert(dunnage_queue *queue, const dunnage_tensor *source,
                              dunnage_layout layout, int64_t block, dunnage_tensor **result)
{
    DN_TRY(dn_op_check_source(queue, "source", source));
    const dn_view *view = &source->view;
    DN_REQUIRE(view->rank >= 2, "source has rank %d; expected a batch and a channel axis",
               view->rank);
    DN_REQUIRE(layout >= DUNNAGE_LAYOUT_NCHW && layout <= DUNNAGE_LAYOUT_BLOCKED,
               "layout is %d; expected a dunnage_layout", (int)layout);
    conversion how = {.channels = view->shape[CHANNEL_AXIS], .layout = layout};
    if (source->channels != DN_NOT_BLOCKED) {
        how.channels = source->channels;
        how.from_block = view->shape[view->rank - 1];
    }
    if (layout == DUNNAGE_LAYOUT_BLOCKED) {
        DN_TRY(check_block(block));
        how.to_block = block;
    }
    dn_view wanted;
    DN_TRY(converted_view(view, &how, &wanted));

    dn_quantization quantization;
    dunnage_tensor *destination;
    dunnage_status status = convert_quantization(queue, source, &how, wanted.rank, &quantization);
    if (!status)
        status = dn_op_begin_as(queue, &wanted, &quantization,
                                how.to_block ? how.channels : DN_NOT_BLOCKED, result, &destination);
    dn_quantization_release(&quantization);
    DN_TRY(status);
    return dn_op_end(convert_into(queue, source, &how, destination), destination, result);
}

dunnage_status dunnage_op_convert_layout(dunnage_queue *queue, const dunnage_tensor *source,
                                         dunnage_layout layout, int64_t block,
                                         dunnage_tensor **result)
{
    return dn_within("convert_layout", convert(queue, source, layout, block, result));
}

bool dunnage_tensor_has_layout(const dunnage_tensor *tensor, dunnage_layout layout)
{
    const bool blocked = tensor->channels != DN_NOT_BLOCKED;
    if (tensor->view.rank < 2 || layout < DUNNAGE_LAYOUT_NCHW || layout > DUNNAGE_LAYOUT_BLOCKED ||
        blocked != (layout == DUNNAGE_LAYOUT_BLOCKED))
        return false;
    dn_view packed = tensor->view;
    pack(&packed, layout);
    packed.offset = tensor->view.offset;
    return dn_view_count(&packed) == 0 || dn_view_equal(&packed, &tensor->view);
}

int64_t dunnage_tensor_channels(const dunnage_tensor *tensor)
{
    return tensor->channels;
}

static dunnage_status with_channels(const dunnage_tensor *tensor, int64_t channels,
                                    dunnage_tensor **view)
{
    DN_TRY(dn_view_check_call(tensor, view));
    const dn_view *layout = &tensor->view;
    if (channels != DN_NOT_BLOCKED) {
        DN_REQUIRE(layout->rank >= 3, "tensor has rank %d; a blocked one has 3 or more",
                   layout->rank);
        const int64_t block = layout->shape[layout->rank - 1];
        DN_TRY(check_block(block));
        DN_REQUIRE(channels >= 0 && dn_divide_up(channels, block) == layout->shape[CHANNEL_AXIS],
                   "%" PRId64 " channels do not make %" PRId64 " blocks of %" PRId64, channels,
                   layout->shape[CHANNEL_AXIS], block);
    }
    DN_TRY(dn_tensor_wrap(tensor->storage, layout, view));
    (*view)->quantization = dn_quantization_retain(&tensor->quantization);
    (*view)->channels = channels;
    return DUNNAGE_OK;
}

dunnage_status dunnage_tensor_with_channels(const dunnage_tensor *tensor, int64_t channels,
                                            dunnage_tensor **view)
{
    return dn_within("with_channels", with_channels(tensor, channels, view));
}
