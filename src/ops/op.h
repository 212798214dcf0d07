/* What every op does the same way: check its tensors, find its result, and enqueue its job. */
#ifndef DN_OPS_OP_H
#define DN_OPS_OP_H

#include "runtime/queue.h"
#include "runtime/tensor.h"

/* Fails, naming the argument, if the queue or the tensor is NULL or they do not belong together. */
dunnage_status dn_op_check_input(const dunnage_queue *queue, const char *name,
                                 const dunnage_tensor *tensor);

/* The tensor that an op writes, as a new reference: the caller's `*result`, once checked against
 * the shape and type of `wanted`, or else a new one with that dense view. */
dunnage_status dn_op_begin(dunnage_queue *queue, const dn_view *wanted,
                           dunnage_tensor *const *result, dunnage_tensor **destination);

/* Ends an op with its `status`: hands a new destination to the caller on success, and otherwise
 * releases the reference. */
dunnage_status dn_op_end(dunnage_status status, dunnage_tensor *destination,
                         dunnage_tensor **result);

/* Appends an operand, and returns its number. The first is the destination. */
int dn_task_add(dn_task *task, dn_storage *storage, const dn_view *view);

/* Enqueues the tasks as one command, after copying aside each input that a destination overlaps. */
dunnage_status dn_op_run(dunnage_queue *queue, size_t count, dn_task *tasks);

/* Stretches a view to a shape by NumPy's rules, or fails. */
dunnage_status dn_op_broadcast(const dn_view *view, int rank, const int64_t *shape,
                               dn_view *stretched);

#endif
