/* How a quantization's parameters follow their tensor through views and moves. A function that
 * fills in a dn_quantization leaves it for the caller to release, also after a failure. */
#ifndef DN_OPS_PARAMETERS_H
#define DN_OPS_PARAMETERS_H

#include "ops/op.h"

#include <dunnage/quantization.h>

/* "scale" or "zero point". */
const char *dn_parameter_name(int parameter);

/* The parameters' shape. */
static inline const dn_view *dn_quantization_view(const dn_quantization *quantization)
{
    return &quantization->parameters[DN_SCALE]->view;
}

/* The positions of an axis that share their parameters: 1 unless it is cut into blocks. */
static inline int64_t dn_quantization_block(const dn_quantization *quantization, int axis)
{
    return quantization->block > 1 && quantization->axis == axis ? quantization->block : 1;
}

/* The axes along which the parameters vary; none for a bare tensor. */
dn_axes dn_quantization_axes(const dn_quantization *quantization);

/* Blocks on an axis along which the parameters do not vary change nothing, and do not count. */
bool dn_quantization_has_blocks(const dn_quantization *quantization);

/* Whether both name the same elements as parameters. Values are on the device, and not compared. */
bool dn_quantization_equal(const dn_quantization *a, const dn_quantization *b);

/* Copies out the parameters' views, to be changed alike. The scale's stands in for a zero point
 * that is absent. */
void dn_quantization_views(const dn_quantization *quantization, dn_view *views);

/* The reverse: the same quantization through these views of its parameters' storages. */
dunnage_status dn_quantization_through(const dn_quantization *quantization, const dn_view *views,
                                       dn_quantization *result);

/* Fails unless a tensor of this rank has room for blocks, which take an axis of their own. */
dunnage_status dn_quantization_check_rank(int rank);

/* The quantization of a view. A slice that would need new parameters is refused. */
dunnage_status dn_quantization_rearrange(const dn_quantization *quantization, int rank,
                                         const int *from, dn_quantization *result);
dunnage_status dn_quantization_slice(const dn_quantization *quantization, int axis, dn_slice slice,
                                     dn_quantization *result);

/* The same meaning for a tensor of this shape, with no blocks on any of `axes`. That takes a copy
 * of each parameter for every position of its block. */
dunnage_status dn_quantization_unblock(dunnage_queue *queue, const dn_quantization *quantization,
                                       const dn_view *shape, dn_axes axes, dn_quantization *result);

/* Does to one of the parameters what an op does to their tensor. */
typedef dunnage_status dn_parameter_move(dunnage_queue *queue, const dn_quantization *quantization,
                                         int parameter, const void *context,
                                         dunnage_tensor **result);

/* How an op moves its source's parameters. */
typedef struct dn_movement {
    dn_axes axes;            /* Those along which the op moves elements. */
    dn_axes cut;             /* Those on which it breaks up any blocks. */
    dn_parameter_move *move; /* Called only if the parameters vary along `axes`. */
    const void *context;
} dn_movement;

dunnage_status dn_quantization_move(dunnage_queue *queue, const dunnage_tensor *source,
                                    dn_movement movement, dn_quantization *result);

/* dn_op_begin for a result of the source's rank, which takes on its moved quantization. */
dunnage_status dn_op_begin_moved(dunnage_queue *queue, const dunnage_tensor *source,
                                 const dn_view *wanted, dn_movement movement,
                                 dunnage_tensor *const *result, dunnage_tensor **destination);

/* A caller's description, once checked, for a tensor with this shape and type. */
dunnage_status dn_quantization_read(const dunnage_quantization *description, const dn_view *view,
                                    dn_quantization *result);

/* Fails, naming the argument, unless the tensor can be quantized or requantized. */
dunnage_status dn_quantization_check_source(const char *name, const dunnage_tensor *tensor);

/* Appends a step that quantizes or dequantizes, and returns its operands as a set. */
uint32_t dn_task_quantize(dn_task *task, dn_step_op op, dunnage_dtype dtype,
                          const dn_quantization *quantization);

/* Enqueues tasks[0], in which the operands in the set `parameters` are the quantization's. The
 * array has room for a second task. */
dunnage_status dn_op_run_quantized(dunnage_queue *queue, dn_task *tasks, uint32_t parameters,
                                   const dn_quantization *quantization);

#endif
