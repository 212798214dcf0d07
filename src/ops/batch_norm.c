/* Batch norm, as x × factor + shift. The two follow from the parameters alone, so a graph computes
 * them once, and what is left is a pair of steps that joins the job before it. */
#include "ops/compute.h"

#include "layout/element.h"

#include <dunnage/elementwise.h>

/* The parameters in float32, and what is made of them. */
enum { SCALE, BIAS, MEAN, VARIANCE, PARAMETER_COUNT, FACTOR = PARAMETER_COUNT, SHIFT, TERM_COUNT };

static void begin_move(dn_task *task, const dunnage_tensor *source)
{
    dn_compute_begin(task, DN_JOB_MOVE, source, &source->view);
    task->job.move.source = DN_INPUT;
}

/* Ends a move over the channels with `first` op the value so far. */
static dunnage_status finish_swapped(dunnage_queue *queue, dn_task *task, dn_step_op op,
                                     const dunnage_tensor *first, dunnage_tensor **result)
{
    dn_compute_add_step(task, op, first, &first->view);
    task->job.steps[task->job.step_count - 1].swapped = true;
    dn_view wanted;
    DN_TRY(dn_view_contiguous(DUNNAGE_FLOAT32, 1, first->view.shape, &wanted));
    return dn_compute_finish(queue, task, &wanted, result);
}

static dunnage_status make_terms(dunnage_queue *queue, const dunnage_tensor *const *parameters,
                                 float epsilon, dunnage_tensor **terms)
{
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        if (parameters[i]->view.dtype == DUNNAGE_FLOAT32)
            DN_TRY(dn_tensor_wrap(parameters[i]->storage, &parameters[i]->view, &terms[i]));
        else
            DN_TRY(dunnage_op_cast(queue, parameters[i], DUNNAGE_FLOAT32, NULL, &terms[i]));
    }
    const dn_argument addend = {.dtype = DUNNAGE_FLOAT32,
                                .bits =
                                    dn_element_from_scalar(dunnage_real(epsilon), DUNNAGE_FLOAT32)};
    dn_task task;
    begin_move(&task, terms[VARIANCE]);
    dn_task_step(&task, (dn_step){.op = DN_STEP_ADD, .dtype = DUNNAGE_FLOAT32, .a = addend});
    dn_task_step(&task, (dn_step){.op = DN_STEP_SQRT, .dtype = DUNNAGE_FLOAT32});
    DN_TRY(finish_swapped(queue, &task, DN_STEP_DIVIDE, terms[SCALE], &terms[FACTOR]));

    begin_move(&task, terms[MEAN]);
    dn_compute_add_step(&task, DN_STEP_MULTIPLY, terms[FACTOR], &terms[FACTOR]->view);
    return finish_swapped(queue, &task, DN_STEP_SUBTRACT, terms[BIAS], &terms[SHIFT]);
}

static dunnage_status apply_terms(dunnage_queue *queue, const dunnage_tensor *x,
                                  dunnage_tensor *const *terms, dunnage_tensor **result)
{
    dn_view factor, shift, wanted = x->view;
    DN_TRY(dn_compute_per_channel("scale", terms[FACTOR], &x->view, &factor));
    DN_TRY(dn_compute_per_channel("bias", terms[SHIFT], &x->view, &shift));
    dn_view_pack_like(&wanted, &x->view);

    const bool narrow = x->view.dtype != DUNNAGE_FLOAT32;
    dn_task task;
    begin_move(&task, x);
    if (narrow)
        dn_task_step(&task, (dn_step){.op = DN_STEP_CAST, .dtype = DUNNAGE_FLOAT32});
    dn_compute_add_step(&task, DN_STEP_MULTIPLY, terms[FACTOR], &factor);
    dn_compute_add_step(&task, DN_STEP_ADD, terms[SHIFT], &shift);
    if (narrow)
        dn_task_step(&task, (dn_step){.op = DN_STEP_CAST, .dtype = x->view.dtype});
    return dn_compute_finish(queue, &task, &wanted, result);
}

static dunnage_status batch_norm(dunnage_queue *queue, const dunnage_tensor *x,
                                 const dunnage_tensor *const *parameters, float epsilon,
                                 dunnage_tensor **result)
{
    static const char *const names[PARAMETER_COUNT] = {"scale", "bias", "mean", "variance"};
    DN_TRY(dn_compute_check_float(queue, "x", x));
    DN_REQUIRE(x->view.rank >= 2, "x has shape %s; expected at least batch and channels",
               dn_shape_text(x->view.rank, x->view.shape).text);
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        dn_view stretched;
        DN_TRY(dn_compute_check_float(queue, names[i], parameters[i]));
        DN_TRY(dn_compute_per_channel(names[i], parameters[i], &x->view, &stretched));
    }

    dunnage_tensor *terms[TERM_COUNT] = {0};
    dunnage_status status = make_terms(queue, parameters, epsilon, terms);
    if (!status)
        status = apply_terms(queue, x, terms, result);
    for (int i = 0; i < TERM_COUNT; i++)
        dunnage_tensor_release(terms[i]);
    return status;
}

dunnage_status dunnage_op_batch_norm(dunnage_queue *queue, const dunnage_tensor *x,
                                     const dunnage_tensor *scale, const dunnage_tensor *bias,
                                     const dunnage_tensor *mean, const dunnage_tensor *variance,
                                     float epsilon, dunnage_tensor **result)
{
    const dunnage_tensor *const parameters[PARAMETER_COUNT] = {scale, bias, mean, variance};
    return dn_within("batch_norm", batch_norm(queue, x, parameters, epsilon, result));
}
