/* Each of these is a move from its largest input, with steps that read the others. */
#include "base/sized.h"
#include "ops/op.h"

#include <dunnage/elementwise.h>

/* Fails, naming the argument, unless the step takes the tensor. */
static dunnage_status check_operand(const dunnage_queue *queue, const char *name,
                                    const dunnage_tensor *tensor, dn_step_op op)
{
    DN_TRY(dn_op_check_input(queue, name, tensor));
    const dn_step_traits *row = &dn_steps[op];
    DN_REQUIRE(dn_step_takes(op, tensor->view.dtype), "%s is %s; expected %s", name,
               dunnage_dtype_name(tensor->view.dtype),
               row->floats     ? (row->integers ? "a number" : "a float")
               : row->integers ? "an integer"
                               : "bool");
    return DUNNAGE_OK;
}

/* The elements that a tensor really reads. */
static int64_t distinct_count(const dunnage_tensor *tensor)
{
    int64_t count = 1;
    for (int axis = 0; axis < tensor->view.rank; axis++)
        count *= tensor->view.strides[axis] ? tensor->view.shape[axis] : 1;
    return count;
}

/* The shape that the inputs, of which any but the first may be NULL, broadcast to. */
static dunnage_status join_shapes(size_t count, const dunnage_tensor *const *inputs,
                                  dunnage_dtype dtype, dn_view *wanted)
{
    *wanted = inputs[0]->view;
    for (size_t i = 1; i < count; i++) {
        if (!inputs[i] || dn_view_same_shape(wanted, &inputs[i]->view))
            continue;
        const dn_view so_far = *wanted, *view = &inputs[i]->view;
        DN_REQUIRE(dn_shape_join(wanted, view), "shapes %s and %s do not broadcast together",
                   dn_shape_text(so_far.rank, so_far.shape).text,
                   dn_shape_text(view->rank, view->shape).text);
    }
    DN_TRY(dn_dtype_check(dtype));
    DN_TRY(dn_shape_check(wanted->rank, wanted->shape));
    wanted->dtype = dtype;
    dn_view_pack_rows(wanted);
    return DUNNAGE_OK;
}

/* Finds the destination and starts its move from `source`. */
static dunnage_status begin(dunnage_queue *queue, const dn_view *wanted,
                            const dunnage_tensor *source, dunnage_tensor *const *result,
                            dn_task *task, dunnage_tensor **destination)
{
    const int64_t channels =
        dn_view_same_shape(wanted, &source->view) ? source->channels : DN_NOT_BLOCKED;
    DN_TRY(dn_op_begin_as(queue, wanted, &(dn_quantization){0}, channels, result, destination));
    dn_task_move(task, *destination, NULL);
    task->job.move.source = dn_task_argument(task, source).operand;
    return DUNNAGE_OK;
}

/* The same, with a new result laid out as the first input is. */
static dunnage_status begin_like(dunnage_queue *queue, size_t count,
                                 const dunnage_tensor *const *inputs, dunnage_dtype dtype,
                                 dunnage_tensor *const *result, dn_task *task,
                                 dunnage_tensor **destination)
{
    dn_view wanted, model;
    DN_TRY(join_shapes(count, inputs, dtype, &wanted));
    if (result && !*result) {
        DN_TRY(dn_op_broadcast(&inputs[0]->view, wanted.rank, wanted.shape, &model));
        dn_view_pack_like(&wanted, &model);
    }
    return begin(queue, &wanted, inputs[0], result, task, destination);
}

static void add_cast(dn_task *task, dunnage_dtype from, dunnage_dtype to, bool saturate)
{
    saturate &= dn_dtype_is_float(to) && dunnage_dtype_bits(to) == 8;
    if (from != to)
        dn_task_step(task,
                     (dn_step){.op = saturate ? DN_STEP_CAST_SATURATE : DN_STEP_CAST, .dtype = to});
}

static dunnage_status cast(dunnage_queue *queue, const dunnage_tensor *source, dunnage_dtype dtype,
                           const dunnage_cast_options *given, dunnage_tensor **result)
{
    DN_TRY(dn_op_check_input(queue, "source", source));
    dunnage_cast_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    dn_task task;
    dunnage_tensor *destination;
    DN_TRY(begin_like(queue, 1, &source, dtype, result, &task, &destination));
    add_cast(&task, source->view.dtype, dtype, options.saturate);
    return dn_op_end(dn_op_run(queue, 1, &task), destination, result);
}

dunnage_status dunnage_op_cast(dunnage_queue *queue, const dunnage_tensor *source,
                               dunnage_dtype dtype, const dunnage_cast_options *options,
                               dunnage_tensor **result)
{
    return dn_within("cast", cast(queue, source, dtype, options, result));
}

static dunnage_status rescale(dunnage_queue *queue, const dunnage_tensor *source,
                              const dunnage_tensor *scale, const dunnage_tensor *bias,
                              dunnage_dtype dtype, dunnage_tensor **result)
{
    DN_TRY(dn_op_check_input(queue, "source", source));
    DN_TRY(check_operand(queue, "scale", scale, DN_STEP_MULTIPLY));
    const dunnage_dtype inner =
        dn_dtype_is_half_float(scale->view.dtype) ? DUNNAGE_FLOAT32 : scale->view.dtype;
    if (bias) {
        DN_TRY(dn_op_check_input(queue, "bias", bias));
        if (inner != DUNNAGE_FLOAT32 || !dn_dtype_is_compute_float(bias->view.dtype))
            DN_TRY(dn_op_check_dtype("bias", bias, "scale", scale->view.dtype));
    }
    dn_view wanted;
    DN_TRY(join_shapes(3, (const dunnage_tensor *[]){source, scale, bias}, dtype, &wanted));
    dn_task task;
    dunnage_tensor *destination;
    DN_TRY(begin(queue, &wanted, source, result, &task, &destination));

    add_cast(&task, source->view.dtype, inner, false);
    dn_task_step(&task, (dn_step){DN_STEP_MULTIPLY, inner, .a = dn_task_argument(&task, scale)});
    if (bias)
        dn_task_step(&task, (dn_step){DN_STEP_ADD, inner, .a = dn_task_argument(&task, bias)});
    add_cast(&task, inner, dtype, false);
    return dn_op_end(dn_op_run(queue, 1, &task), destination, result);
}

dunnage_status dunnage_op_rescale(dunnage_queue *queue, const dunnage_tensor *source,
                                  const dunnage_tensor *scale, const dunnage_tensor *bias,
                                  dunnage_dtype dtype, dunnage_tensor **result)
{
    return dn_within("rescale", rescale(queue, source, scale, bias, dtype, result));
}

static dunnage_status unary(dunnage_queue *queue, dn_step_op op, const dunnage_tensor *x,
                            const float *parameters, dunnage_tensor **result)
{
    DN_TRY(check_operand(queue, "x", x, op));
    dn_step step = {.op = op, .dtype = x->view.dtype};
    if (dn_steps[op].parameters > 0) {
        DN_REQUIRE(parameters, "parameters is NULL; expected %d of them", dn_steps[op].parameters);
        step.a = dn_constant(dunnage_real(parameters[0]), DUNNAGE_FLOAT32);
    }
    if (dn_steps[op].parameters > 1)
        step.b = dn_constant(dunnage_real(parameters[1]), DUNNAGE_FLOAT32);

    dn_task task;
    dunnage_tensor *destination;
    DN_TRY(begin_like(queue, 1, &x, step.dtype, result, &task, &destination));
    dn_task_step(&task, step);
    return dn_op_end(dn_op_run(queue, 1, &task), destination, result);
}

dunnage_status dunnage_op_unary(dunnage_queue *queue, dunnage_unary function,
                                const dunnage_tensor *x, const float *parameters,
                                dunnage_tensor **result)
{
    dn_step_op op;
    DN_REQUIRE(dn_step_find(1, (int)function, &op),
               "unary: function is %d; expected a dunnage_unary", (int)function);
    return dn_within(dn_steps[op].name, unary(queue, op, x, parameters, result));
}

/* Runs a step on `a` and `b`, and for DN_STEP_WHERE a condition. */
static dunnage_status combine(dunnage_queue *queue, dn_step step, const dunnage_tensor *a,
                              const dunnage_tensor *b, const dunnage_tensor *condition,
                              dunnage_tensor **result)
{
    DN_TRY(dn_op_check_input(queue, "b", b));
    DN_TRY(dn_op_check_dtype("b", b, "a", a->view.dtype));
    step.swapped = distinct_count(b) > distinct_count(a);
    const dunnage_tensor *inputs[] = {step.swapped ? b : a, step.swapped ? a : b, condition};
    dn_task task;
    dunnage_tensor *destination;
    DN_TRY(begin_like(queue, DN_COUNT_OF(inputs), inputs, step.dtype, result, &task, &destination));
    step.a = dn_task_argument(&task, inputs[1]);
    if (condition)
        step.b = dn_task_argument(&task, condition);
    dn_task_step(&task, step);
    return dn_op_end(dn_op_run(queue, 1, &task), destination, result);
}

static dunnage_status binary(dunnage_queue *queue, dn_step_op op, const dunnage_tensor *a,
                             const dunnage_tensor *b, dunnage_tensor **result)
{
    DN_TRY(check_operand(queue, "a", a, op));
    const dunnage_dtype dtype = dn_steps[op].compares ? DUNNAGE_BOOL : a->view.dtype;
    return combine(queue, (dn_step){.op = op, .dtype = dtype}, a, b, NULL, result);
}

static dunnage_status find_binary(dunnage_binary function, dn_step_op *op)
{
    DN_REQUIRE(dn_step_find(2, (int)function, op),
               "binary: function is %d; expected a dunnage_binary", (int)function);
    return DUNNAGE_OK;
}

dunnage_status dunnage_op_binary(dunnage_queue *queue, dunnage_binary function,
                                 const dunnage_tensor *a, const dunnage_tensor *b,
                                 dunnage_tensor **result)
{
    dn_step_op op;
    DN_TRY(find_binary(function, &op));
    return dn_within(dn_steps[op].name, binary(queue, op, a, b, result));
}

/* With `swapped`, the number is the first operand. */
static dunnage_status with_number(dunnage_queue *queue, dn_step_op op, const dunnage_tensor *x,
                                  dunnage_scalar number, bool swapped, dunnage_tensor **result)
{
    DN_TRY(check_operand(queue, swapped ? "b" : "a", x, op));
    DN_TRY(dn_op_check_scalar(swapped ? "a" : "b", number, x->view.dtype));
    const dn_step step = {.op = op,
                          .dtype = dn_steps[op].compares ? DUNNAGE_BOOL : x->view.dtype,
                          .a = dn_constant(number, x->view.dtype),
                          .swapped = swapped};
    dn_task task;
    dunnage_tensor *destination;
    DN_TRY(begin_like(queue, 1, &x, step.dtype, result, &task, &destination));
    dn_task_step(&task, step);
    return dn_op_end(dn_op_run(queue, 1, &task), destination, result);
}

dunnage_status dunnage_op_binary_scalar(dunnage_queue *queue, dunnage_binary function,
                                        const dunnage_tensor *a, dunnage_scalar b,
                                        dunnage_tensor **result)
{
    dn_step_op op;
    DN_TRY(find_binary(function, &op));
    return dn_within(dn_steps[op].name, with_number(queue, op, a, b, false, result));
}

dunnage_status dunnage_op_scalar_binary(dunnage_queue *queue, dunnage_binary function,
                                        dunnage_scalar a, const dunnage_tensor *b,
                                        dunnage_tensor **result)
{
    dn_step_op op;
    DN_TRY(find_binary(function, &op));
    return dn_within(dn_steps[op].name, with_number(queue, op, b, a, true, result));
}

static dunnage_status where(dunnage_queue *queue, const dunnage_tensor *condition,
                            const dunnage_tensor *a, const dunnage_tensor *b,
                            dunnage_tensor **result)
{
    DN_TRY(check_operand(queue, "condition", condition, DN_STEP_AND));
    DN_TRY(dn_op_check_input(queue, "a", a));
    const dn_step step = {.op = DN_STEP_WHERE, .dtype = a->view.dtype};
    return combine(queue, step, a, b, condition, result);
}

dunnage_status dunnage_op_where(dunnage_queue *queue, const dunnage_tensor *condition,
                                const dunnage_tensor *a, const dunnage_tensor *b,
                                dunnage_tensor **result)
{
    return dn_within("where", where(queue, condition, a, b, result));
}
