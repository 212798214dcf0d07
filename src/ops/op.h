/* What every op does the same way: check its tensors, find its result, and enqueue its job. */
#ifndef DN_OPS_OP_H
#define DN_OPS_OP_H

#include "layout/strides.h"
#include "runtime/memory/tensor.h"
#include "runtime/queue/queue.h"

/* Fails, naming the argument, if the queue or the tensor is NULL, if they do not belong together,
 * or if the tensor is quantized or packed. */
dunnage_status dn_op_check_input(const dunnage_queue *queue, const char *name,
                                 const dunnage_tensor *tensor);

/* The same for an op that carries quantization along. */
dunnage_status dn_op_check_source(const dunnage_queue *queue, const char *name,
                                  const dunnage_tensor *tensor);

/* The same for one that takes block formats too. */
dunnage_status dn_op_check_weights(const dunnage_queue *queue, const char *name,
                                   const dunnage_tensor *tensor);

/* Fails unless the parameters and the queue belong together. */
dunnage_status dn_op_check_parameters(const dunnage_queue *queue,
                                      const dn_quantization *quantization);

/* Fails unless the tensor called `name` has the type of the one called `model`. */
dunnage_status dn_op_check_dtype(const char *name, const dunnage_tensor *tensor, const char *model,
                                 dunnage_dtype dtype);

/* Fails, naming the argument, if the type is an integer or bool that does not hold the number. */
dunnage_status dn_op_check_scalar(const char *name, dunnage_scalar value, dunnage_dtype dtype);

/* A tensor for ops on the queue to read, from a copy of packed elements, of which there is at least
 * one. In a graph it is a constant. */
dunnage_status dn_tensor_create_from(dunnage_queue *queue, dunnage_dtype dtype, int rank,
                                     const int64_t *shape, const void *data,
                                     dunnage_tensor **tensor);

/* The tensor that an op writes, as a new reference: the caller's `*result`, once checked against
 * the shape and type of `wanted`, or else a new one with that dense view. */
dunnage_status dn_op_begin(dunnage_queue *queue, const dn_view *wanted,
                           dunnage_tensor *const *result, dunnage_tensor **destination);

/* The same for a result with a quantization, which the caller's tensor must then have too, and with
 * a true channel count. */
dunnage_status dn_op_begin_as(dunnage_queue *queue, const dn_view *wanted,
                              const dn_quantization *quantization, int64_t channels,
                              dunnage_tensor *const *result, dunnage_tensor **destination);

/* The true channel count that is left of the source's once an op has moved along `axes`. */
int64_t dn_channels_after(const dunnage_tensor *source, dn_axes axes);

/* Ends an op with its `status`: hands a new destination to the caller on success, and otherwise
 * releases the reference. */
dunnage_status dn_op_end(dunnage_status status, dunnage_tensor *destination,
                         dunnage_tensor **result);

/* Stretches a view to a shape by NumPy's rules, or fails. */
dunnage_status dn_op_broadcast(const dn_view *view, int rank, const int64_t *shape,
                               dn_view *stretched);

/* Appends an operand, and returns its number. The first is the destination. */
int dn_task_add(dn_task *task, dn_storage *storage, const dn_view *view);

/* Starts a move between the tensors' views. With `source` NULL a step must set the value. */
void dn_task_move(dn_task *task, const dunnage_tensor *destination, const dunnage_tensor *source);

/* Appends a tensor as a step's argument, with its axes of extent 1 broadcast to the destination's.
 */
dn_argument dn_task_argument(dn_task *task, const dunnage_tensor *tensor);

/* A number, converted to `dtype`, as a step's argument. */
dn_argument dn_constant(dunnage_scalar value, dunnage_dtype dtype);

static inline void dn_task_step(dn_task *task, dn_step step)
{
    assert(task->job.step_count < DN_MAX_STEPS);
    task->job.steps[task->job.step_count++] = step;
}

/* For a move without maps in which the operands in the set `blocked` have one position of `axis`
 * for each `block` of the others'. Rewrites it by strides, as a task for the whole blocks and,
 * after it in the array, one for a ragged last block. Returns how many tasks there are. */
size_t dn_task_split_blocks(dn_task *tasks, uint32_t blocked, int axis, int64_t block);

/* Enqueues the tasks as one command, after copying aside each input that a destination overlaps. */
dunnage_status dn_op_run(dunnage_queue *queue, size_t count, dn_task *tasks);

/* For an op of several commands, a new reference to an input that none of them will overwrite: the
 * input itself, or a copy if `destination` overlaps it. */
dunnage_status dn_op_protect(dunnage_queue *queue, const dunnage_tensor *input,
                             const dunnage_tensor *destination, dunnage_tensor **safe);

#endif
