/* What the compute ops share. */
#ifndef DN_OPS_COMPUTE_H
#define DN_OPS_COMPUTE_H

#include "ops/op.h"

/* As dn_op_check_input, and fails unless the tensor is float32, float16 or bfloat16. */
dunnage_status dn_compute_check_float(const dunnage_queue *queue, const char *name,
                                      const dunnage_tensor *tensor);

/* As dn_op_check_input, and fails unless the tensor has the type of the input `x`. */
dunnage_status dn_compute_check_like(const dunnage_queue *queue, const char *name,
                                     const dunnage_tensor *tensor, const dunnage_tensor *x);

/* Of a product or a convolution. */
dunnage_status dn_compute_check_precision(dunnage_dtype precision);

/* A reference to the factor; or, if it is float32 and the precision is narrow, a rounded copy. */
dunnage_status dn_compute_round(dunnage_queue *queue, const dunnage_tensor *factor,
                                dunnage_dtype precision, dunnage_tensor **rounded);

/* Fails unless a product of `x` with a result of that type can take the weights: any that are
 * quantized, packed, float16 or bfloat16, and those of the result's own type. */
dunnage_status dn_compute_check_weights(const dunnage_queue *queue, const char *name,
                                        const dunnage_tensor *weights, const dunnage_tensor *x,
                                        dunnage_dtype result);

/* Whether kernels can read the weights as they are stored, if they follow blocks only along
 * `depth_axis`, and parameters only along the axes that `may_vary`. */
bool dn_compute_can_decode(const dunnage_tensor *weights, int depth_axis, dn_axes may_vary);

/* Appends the weights and their parameters, under `views` in that order. The caller sets the
 * block. */
void dn_compute_add_weights(dn_task *task, const dunnage_tensor *weights, const dn_view *views);

/* Starts a task that reads `view` of the input's storage. Its destination comes last. */
void dn_compute_begin(dn_task *task, dn_job_kind kind, const dunnage_tensor *input,
                      const dn_view *view);

/* Appends a step in float32, whose argument is `view`, in the destination's shape, of the tensor's
 * storage. */
void dn_compute_add_step(dn_task *task, dn_step_op op, const dunnage_tensor *tensor,
                         const dn_view *view);

/* The type of a result that would be `dtype`: float32, if that is what the caller gives to be
 * written in place of float16 or bfloat16. */
dunnage_dtype dn_compute_result_dtype(dunnage_dtype dtype, dunnage_tensor *const *result);

/* The same for an op that also rounds to a narrower float, if the caller gives one. */
dunnage_dtype dn_compute_given_dtype(dunnage_dtype dtype, dunnage_tensor *const *result);

/* Of a product that is taken in one stage. Its kernels share each sum among threads. */
enum { DN_LONGEST_DEPTH = 1 << 22 };

/* The most elements in a part of a row that is taken in stages. */
enum { DN_ROW_PART = 1 << 12 };

/* As dn_op_run for one task, which is taken in stages if its sums are very long. */
dunnage_status dn_compute_run(dunnage_queue *queue, dn_task *task);

/* Enqueues the stages of a task of the form ROWS, whose rows are longer than `part`. The first
 * stage of each statistic reduces at most that many elements that lie together. */
dunnage_status dn_compute_run_staged(dunnage_queue *queue, const dn_task *task, int64_t part);

/* Enqueues a product of plain floats as products of at most `part` of its depth, and their sum.
 * Its operands must have room for another axis. */
dunnage_status dn_compute_multiply_staged(dunnage_queue *queue, const dn_task *task, int64_t part);

/* The elements in each row along `axes`. */
int64_t dn_row_length(const dn_view *x, dn_axes axes);

/* As dn_view_split_axis, but the new axis follows the old one, because kernels count through a
 * row's axes in their order. */
void dn_row_split_axis(dn_view *view, int axis, int64_t length);

/* Finds such a result, as dn_op_begin does, and enqueues the task with that destination. The last
 * step rounds to its type. */
dunnage_status dn_compute_finish(dunnage_queue *queue, dn_task *task, const dn_view *wanted,
                                 dunnage_tensor **result);

/* Enqueues a task of the form PARTS with a new temporary as its destination, in which each row lies
 * together. The caller releases that. */
dunnage_status dn_compute_run_parts(dunnage_queue *queue, dn_task *task, dunnage_dtype dtype,
                                    dunnage_tensor **results);

/* A new contiguous tensor of float32. */
dunnage_status dn_compute_copy_floats(dunnage_queue *queue, const dunnage_tensor *tensor,
                                      dunnage_tensor **copy);

/* A new reference to float32 with stride 1 on the last axis: the tensor itself, or such a copy. */
dunnage_status dn_compute_float_rows(dunnage_queue *queue, const dunnage_tensor *tensor,
                                     dunnage_tensor **rows);

/* Enqueues a move from `view` of the source's storage, which casts to the destination's type. */
dunnage_status dn_compute_take(dunnage_queue *queue, const dunnage_tensor *source,
                               const dn_view *view, const dunnage_tensor *destination);

/* Checks that `tensor` has a value for each channel of `like`, and stretches it to that shape. */
dunnage_status dn_compute_per_channel(const char *name, const dunnage_tensor *tensor,
                                      const dn_view *like, dn_view *stretched);

/* Fails unless `x` is [batch, channels] and one to three spatial axes. */
dunnage_status dn_window_check_rank(const dn_view *x);

/* Checks a window of these extents over `x`, and sets the spatial extents in `shape`. */
dunnage_status dn_window_resolve(const dn_view *x, const int64_t *extents,
                                 const dunnage_window_options *options, dn_window *window,
                                 int64_t *shape);

#endif
