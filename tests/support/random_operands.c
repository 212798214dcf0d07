#include "support/random_operands.h"

#include "base/hash.h"
#include "base/integer.h"
#include "layout/element.h"

dunnage_dtype random_dtype(move_case *c)
{
    if (move_case_once_in(c, 2))
        return (dunnage_dtype)RANDOM_PICK(c, DUNNAGE_UINT8, DUNNAGE_FLOAT16, DUNNAGE_FLOAT32);
    return (dunnage_dtype)(1 + move_case_below(c, DN_DTYPE_COUNT - 1));
}

static int64_t random_extent(move_case *c)
{
    switch (move_case_below(c, 5)) {
    case 0:
    case 1:
        return 1 + move_case_below(c, 4);
    case 2:
        return 5 + move_case_below(c, 20);
    case 3:
        return (int64_t)8 << move_case_below(c, 5);
    default:
        return 25 + move_case_below(c, 200);
    }
}

dn_view random_shape(move_case *c, int least_rank)
{
    const bool large = move_case_once_in(c, 16);
    const int64_t goal = large ? (100000 + move_case_below(c, 100000)) * RANDOM_PICK(c, 1, 1, 2, 5)
                               : RANDOM_PICK(c, 30, 300, 3000, 3000, 20000);
    const int rank = (int)RANDOM_PICK(c, 0, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 6, 9);
    dn_view view = {.rank = DN_MAX(rank, DN_MAX(least_rank, large))};
    for (int axis = 0; axis < view.rank; axis++)
        view.shape[axis] = view.rank > 6 ? 1 + move_case_below(c, 5) : random_extent(c);
    while (dn_view_count(&view) > goal) {
        int64_t *extent = &view.shape[move_case_below(c, view.rank)];
        *extent = *extent > 4 || move_case_once_in(c, 8) ? (*extent + 1) / 2 : *extent;
    }
    /* Short axes mostly stay short: they are what the special kernels are for. */
    while (large && dn_view_count(&view) < goal * 3 / 4) {
        int64_t *extent = &view.shape[move_case_below(c, view.rank)];
        if (*extent > 4 || move_case_once_in(c, 16))
            *extent += *extent % 8 || dn_view_count(&view) > goal / 2 ? (*extent + 2) / 3 : *extent;
    }
    return view;
}

dn_view random_layout(move_case *c, const dn_view *shape, dunnage_dtype dtype, bool broadcasts)
{
    dn_view view = *shape;
    view.dtype = dtype;
    int order[DN_MAX_RANK];
    const bool permuted = move_case_once_in(c, 2), dense = move_case_once_in(c, 2);
    for (int i = 0; i < view.rank; i++) {
        const int other = permuted ? (int)move_case_below(c, i + 1) : i;
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }

    view.offset = dense && !move_case_once_in(c, 4) ? 64 : move_case_below(c, 70);
    int64_t pitch = 1, gaps = 1;
    for (int i = view.rank - 1; i >= 0; i--) {
        const int axis = order[i];
        const int64_t step =
            dense || gaps > 2 ? 1 : RANDOM_PICK(c, 1, 1, 1, 1, 1, 1, 2, 2, 3, 4, 5);
        view.strides[axis] = pitch * step;
        if (broadcasts && !dense && move_case_once_in(c, 5)) {
            view.strides[axis] = 0;
            continue;
        }
        gaps *= step;
        pitch *= step * view.shape[axis];
        if (!dense && move_case_once_in(c, 4))
            pitch += 1 + move_case_below(c, DN_MIN(pitch, 16));
        if (!dense && move_case_once_in(c, 4)) {
            view.offset += (view.shape[axis] - 1) * view.strides[axis];
            view.strides[axis] *= -1;
        }
    }
    return view;
}

uint64_t random_value(move_case *c, dunnage_dtype dtype, bool tame)
{
    const int bits = dtype == DUNNAGE_BOOL ? 1 : dunnage_dtype_bits(dtype);
    if (tame && dn_dtype_is_float(dtype))
        return dn_element_from_scalar(dunnage_real((double)(move_case_below(c, 161) - 80) / 8),
                                      dtype);
    if (tame && bits > 8 && move_case_once_in(c, 2))
        return dn_element_from_scalar(dunnage_integer(move_case_below(c, 21) - 10), dtype);
    return dn_random_next(&c->random) >> (64 - bits);
}

int random_operand(move_case *c, move_task *task, const dn_view *view, bool tame)
{
    const size_t number = move_case_add_buffer(c, view);
    move_buffer *buffer = &c->buffers.items[number];
    uint64_t values[251];
    for (size_t i = 0; tame && i < DN_COUNT_OF(values); i++)
        values[i] = random_value(c, view->dtype, true);
    for (int64_t i = tame ? move_buffer_count(buffer, view->dtype) : 0; i-- > 0;)
        move_buffer_set(buffer, view->dtype, i, values[move_case_below(c, DN_COUNT_OF(values))]);
    return move_task_add_operand(task, view, number);
}

dn_argument random_argument(move_case *c, move_task *task, dunnage_dtype dtype)
{
    if (move_case_once_in(c, 16))
        return (dn_argument){0};
    /* One operand is kept free, for making the destination's values. */
    if (task->job.operand_count >= DN_MAX_OPERANDS - 1 || move_case_once_in(c, 3))
        return (dn_argument){.dtype = dtype, .bits = random_value(c, dtype, true)};

    dn_view shape = task->job.operands[DN_DESTINATION], stored = shape;
    const int64_t channel = move_case_once_in(c, 2) ? move_case_below(c, shape.rank + 1) : -1;
    for (int axis = 0; channel >= 0 && axis < shape.rank; axis++)
        stored.shape[axis] = axis == channel ? shape.shape[axis] : 1;
    dn_view view = random_layout(c, &stored, dtype, true);
    for (int axis = 0; axis < shape.rank; axis++) {
        view.strides[axis] *= view.shape[axis] == shape.shape[axis];
        view.shape[axis] = shape.shape[axis];
    }
    return (dn_argument){.operand = random_operand(c, task, &view, true), .dtype = dtype};
}

bool step_is_approximate(dn_step_op op, dunnage_dtype dtype)
{
    return dn_dtype_is_float(dtype) && dn_steps[op].inexact;
}

static dn_step random_arithmetic(move_case *c, move_task *task, dunnage_dtype dtype, bool last)
{
    dn_step step = {.dtype = dtype};
    do
        step.op = move_case_once_in(c, 3)
                      ? (dn_step_op)RANDOM_PICK(c, DN_STEP_ADD, DN_STEP_MULTIPLY, DN_STEP_RELU)
                      : (dn_step_op)move_case_below(c, DN_STEP_LIMIT);
    while (!dn_steps[step.op].function || !dn_step_takes(step.op, dtype) ||
           (!last && step_is_approximate(step.op, dtype)));

    const dn_step_traits *row = &dn_steps[step.op];
    if (row->arity == 2) {
        step.a = random_argument(c, task, dtype);
        step.swapped = move_case_once_in(c, 3);
    } else if (row->parameters) {
        step.a = (dn_argument){0, DUNNAGE_FLOAT32, random_value(c, DUNNAGE_FLOAT32, true)};
    }
    if (row->parameters == 2)
        step.b = (dn_argument){0, DUNNAGE_FLOAT32, random_value(c, DUNNAGE_FLOAT32, true)};
    if (row->compares)
        step.dtype = DUNNAGE_BOOL;
    return step;
}

static dunnage_dtype random_scale_type(move_case *c)
{
    return (dunnage_dtype)RANDOM_PICK(c, DUNNAGE_FLOAT32, DUNNAGE_FLOAT32, DUNNAGE_FLOAT16,
                                      DUNNAGE_BFLOAT16);
}

dunnage_dtype random_step(move_case *c, move_task *task, dunnage_dtype dtype, bool last)
{
    const bool real = dn_dtype_is_compute_float(dtype);
    const bool stored = (dtype >= DUNNAGE_INT4 && dtype <= DUNNAGE_INT32) ||
                        dtype == DUNNAGE_FLOAT8_E4M3FN || dtype == DUNNAGE_FLOAT8_E5M2;
    const int64_t kind = move_case_below(c, 10);
    dn_step step = {.dtype = dtype};
    if (kind < 3) {
        step.dtype = random_dtype(c);
        const bool float8 = dn_dtype_is_float(step.dtype) && dunnage_dtype_bits(step.dtype) == 8;
        step.op = float8 && move_case_once_in(c, 2) ? DN_STEP_CAST_SATURATE : DN_STEP_CAST;
    } else if (kind == 3) {
        step.op = DN_STEP_WHERE;
        step.a = random_argument(c, task, dtype);
        step.b = random_argument(c, task, DUNNAGE_BOOL);
        step.swapped = move_case_once_in(c, 2);
    } else if (kind < 6 && (real || stored)) {
        step.op = real ? DN_STEP_QUANTIZE : DN_STEP_DEQUANTIZE;
        step.dtype = real ? (dunnage_dtype)RANDOM_PICK(c, DUNNAGE_INT8, DUNNAGE_UINT8, DUNNAGE_INT4,
                                                       DUNNAGE_UINT4, DUNNAGE_INT16, DUNNAGE_UINT16,
                                                       DUNNAGE_FLOAT8_E4M3FN, DUNNAGE_FLOAT8_E5M2)
                          : random_scale_type(c);
        step.a = random_argument(c, task, random_scale_type(c));
        step.b = random_argument(c, task, real ? step.dtype : dtype);
    } else if (kind == 6 && dtype == DUNNAGE_FLOAT32) {
        step.op = DN_STEP_MULTIPLY_ADD;
        step.dtype = random_scale_type(c);
        step.a = random_argument(c, task, random_scale_type(c));
        step.b = random_argument(c, task, random_scale_type(c));
    } else {
        step = random_arithmetic(c, task, dtype, last);
    }
    task->job.steps[task->job.step_count++] = step;
    return step.dtype;
}
