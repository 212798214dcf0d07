/* Depth to space and back: one copy between views of [N, C, H, W, row in block, column in block].
 */
#include "base/integer.h"
#include "ops/parameters.h"
#include "ops/view.h"

#include <inttypes.h>

enum { BATCH, DEPTH, HEIGHT, WIDTH, RANK };

typedef struct shuffle {
    const dn_view *source;
    int64_t block;
    dunnage_block_order order;
    bool to_space;
} shuffle;

static dunnage_status run_shuffle(dunnage_queue *queue, const dunnage_tensor *source, shuffle how,
                                  dunnage_tensor **result);

static void view_space(dn_view *view, int64_t block)
{
    dn_view_split_axis(view, HEIGHT, block);
    dn_view_split_axis(view, WIDTH, block);
}

static void view_depth(dn_view *view, int64_t block, dunnage_block_order order)
{
    const int64_t channels = view->shape[DEPTH] / (block * block), stride = view->strides[DEPTH];
    const int64_t column = order == DUNNAGE_BLOCK_MAJOR ? stride * channels : stride;
    view->shape[DEPTH] = channels;
    view->strides[DEPTH] = order == DUNNAGE_BLOCK_MAJOR ? stride : stride * block * block;
    view->rank = RANK + 2;
    view->shape[RANK] = view->shape[RANK + 1] = block;
    view->strides[RANK] = column * block;
    view->strides[RANK + 1] = column;
}

static dunnage_status shuffle_parameter(dunnage_queue *queue, const dn_quantization *quantization,
                                        int parameter, const void *context, dunnage_tensor **result)
{
    const shuffle *how = context;
    const int64_t *own = dn_quantization_view(quantization)->shape;
    int64_t shape[RANK] = {own[BATCH], how->source->shape[DEPTH]};
    for (int axis = HEIGHT; axis < RANK; axis++)
        shape[axis] = own[axis] == 1 && !how->to_space ? how->block : how->source->shape[axis];
    dunnage_tensor *stretched;
    DN_TRY(dn_tensor_broadcast(quantization->parameters[parameter], RANK, shape, &stretched));
    const dunnage_status status = run_shuffle(queue, stretched, *how, result);
    dunnage_tensor_release(stretched);
    return status;
}

static dunnage_status shuffled_shape(const shuffle *how, int64_t *shape)
{
    const int64_t block = how->block;
    int64_t area;
    DN_REQUIRE(block >= 1 && DN_MUL_FITS(block, block, &area),
               "block is %" PRId64 "; expected 1 or more, with a square that fits 64 bits", block);
    for (int axis = DEPTH; axis < RANK; axis++) {
        const int64_t factor = axis == DEPTH ? area : block;
        if ((axis == DEPTH) == how->to_space) {
            DN_REQUIRE(shape[axis] % factor == 0,
                       "axis %d has extent %" PRId64 "; expected a multiple of %" PRId64, axis,
                       shape[axis], factor);
            shape[axis] /= factor;
        } else {
            DN_REQUIRE(DN_MUL_FITS(shape[axis], factor, &shape[axis]),
                       "block %" PRId64 " overflows axis %d", block, axis);
        }
    }
    return dn_shape_check(RANK, shape);
}

static dunnage_status run_shuffle(dunnage_queue *queue, const dunnage_tensor *source, shuffle how,
                                  dunnage_tensor **result)
{
    DN_TRY(dn_op_check_source(queue, "source", source));
    DN_REQUIRE(source->view.rank == RANK, "source has rank %d; expected 4", source->view.rank);
    DN_REQUIRE(how.order == DUNNAGE_BLOCK_MAJOR || how.order == DUNNAGE_CHANNEL_MAJOR,
               "order is %d; expected a dunnage_block_order", (int)how.order);
    how.source = &source->view;
    dn_view wanted = source->view;
    DN_TRY(shuffled_shape(&how, wanted.shape));
    dn_view_pack_like(&wanted, &source->view);

    const dn_axes axes = how.block > 1 ? 1u << DEPTH | 1u << HEIGHT | 1u << WIDTH : 0;
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin_moved(queue, source, &wanted,
                             (dn_movement){axes, axes, shuffle_parameter, &how}, result,
                             &destination));
    if (dn_view_count(&wanted) == 0)
        return dn_op_end(DUNNAGE_OK, destination, result);

    dn_task task;
    dn_task_move(&task, destination, source);
    dn_view *to = &task.job.operands[DN_DESTINATION],
            *from = &task.job.operands[task.job.move.source];
    view_space(how.to_space ? to : from, how.block);
    view_depth(how.to_space ? from : to, how.block, how.order);
    return dn_op_end(dn_op_run(queue, 1, &task), destination, result);
}

dunnage_status dunnage_op_depth_to_space(dunnage_queue *queue, const dunnage_tensor *source,
                                         int64_t block, dunnage_block_order order,
                                         dunnage_tensor **result)
{
    const shuffle how = {.block = block, .order = order, .to_space = true};
    return dn_within("depth_to_space", run_shuffle(queue, source, how, result));
}

dunnage_status dunnage_op_space_to_depth(dunnage_queue *queue, const dunnage_tensor *source,
                                         int64_t block, dunnage_block_order order,
                                         dunnage_tensor **result)
{
    const shuffle how = {.block = block, .order = order};
    return dn_within("space_to_depth", run_shuffle(queue, source, how, result));
}
