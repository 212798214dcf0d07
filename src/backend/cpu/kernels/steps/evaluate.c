#include "backend/cpu/kernels/steps/evaluate.h"

#include "backend/cpu/kernels/steps/wide.h"
#include "layout/element.h"

static int64_t count_of(const dn_evaluator *e)
{
    return e->tile->rows * e->tile->columns;
}

static dn_input each_of(const void *values)
{
    return (dn_input){values, -1};
}

static void cast_x(dn_evaluator *e, dunnage_dtype dtype, bool saturate)
{
    if (dtype == e->dtype)
        return;
    dn_values *room = &e->rooms[e->x == &e->rooms[0]];
    dn_values_cast(e->simd, room, dtype, e->x, e->dtype, saturate, count_of(e));
    e->x = room;
    e->dtype = dtype;
}

void dn_evaluate_cast(dn_evaluator *evaluator, dunnage_dtype dtype)
{
    cast_x(evaluator, dtype, false);
}

/* Where a step that keeps the size of x puts its result: over x, if that is ours. */
static void *result_room(dn_evaluator *e)
{
    return &e->rooms[e->x == &e->rooms[1]];
}

DN_INLINE void repeat(void *to, uint64_t bits, int64_t count, int size)
{
    for (int64_t i = 0; i < count; i++)
        dn_bits_set(to, i, size, bits);
}

/* An argument's values as `dtype`, made in `room` if need be. */
static dn_input load_argument(dn_evaluator *e, const dn_argument *argument, dunnage_dtype dtype,
                              dn_values *room)
{
    if (argument->operand == DN_NO_OPERAND) {
        const uint64_t bits =
            argument->bits ? dn_element_cast(argument->bits, argument->dtype, dtype, false) : 0;
        DN_FOR_SIZE(dn_value_size(dtype), repeat, room, bits, DN_SIMD_VALUES);
        return (dn_input){room, 0};
    }

    dn_tile_strides at = e->tile->operands[argument->operand];
    int64_t rows = e->tile->rows, columns = e->tile->columns;
    const bool uniform = (rows == 1 || !at.row_stride) && (columns == 1 || !at.column_stride);
    if (uniform) {
        at.column_stride = 0;
        rows = 1;
        columns = DN_SIMD_VALUES;
    }
    const dunnage_dtype stored = e->work->job->operands[argument->operand].dtype;
    const void *values =
        dn_values_view(e->simd, stored == dtype ? room : &e->staging,
                       dn_elements_of(e->work, argument->operand), at, rows, columns);
    if (stored != dtype) {
        dn_values_cast(e->simd, room, dtype, values, stored, false, rows * columns);
        values = room;
    }
    return (dn_input){values, uniform ? 0 : -1};
}

/* The type whose loops compute `op` for values of `dtype`. */
static dunnage_dtype working_type(dn_step_op op, dunnage_dtype dtype)
{
    if (dtype == DUNNAGE_FLOAT64 || dtype == DUNNAGE_UINT64)
        return dtype;
    if (dn_dtype_is_float(dtype))
        return DUNNAGE_FLOAT32;
    const bool scalar = dn_steps[op].cost == DN_COST_ITERATIVE || op == DN_STEP_DIVIDE;
    const bool fits = dtype == DUNNAGE_INT32 || dunnage_dtype_bits(dtype) < 32;
    return scalar || !fits ? DUNNAGE_INT64 : DUNNAGE_INT32;
}

/* For x, a and b of a working type. */
static void compute(dn_evaluator *e, dn_step_op op, dn_input a, dn_input b, bool swapped)
{
    const dn_input x = each_of(e->x), inputs[] = {swapped ? a : x, swapped ? x : a, b};
    void *to = result_room(e);
    if (e->dtype == DUNNAGE_FLOAT32)
        e->simd->float_step(op, to, inputs, count_of(e));
    else if (e->dtype == DUNNAGE_INT32)
        e->simd->int_step(op, to, inputs, count_of(e));
    else
        dn_wide_step(op, e->dtype, to, inputs, count_of(e));
    e->x = to;
}

static void combine(dn_evaluator *e, dn_step_op op, dunnage_dtype dtype,
                    const dn_argument *argument)
{
    cast_x(e, dtype, false);
    const dn_input a = load_argument(e, argument, dtype, &e->arguments[0]);
    compute(e, op, a, a, false);
}

/* A float type that holds the sum of two stored values. */
static dunnage_dtype zero_point_type(dunnage_dtype stored)
{
    const bool wide = dn_dtype_is_integer(stored) && dunnage_dtype_bits(stored) >= 32;
    return wide ? DUNNAGE_FLOAT64 : DUNNAGE_FLOAT32;
}

static void quantize_to_bytes(dn_evaluator *e, const dn_step *step)
{
    cast_x(e, DUNNAGE_FLOAT32, false);
    const dn_input a = load_argument(e, &step->a, DUNNAGE_FLOAT32, &e->arguments[0]);
    const dn_input b = load_argument(e, &step->b, DUNNAGE_FLOAT32, &e->arguments[1]);
    dn_values *room = &e->rooms[e->x == &e->rooms[0]];
    e->simd->quantize_bytes(room, step->dtype, (dn_input[]){each_of(e->x), a, b}, count_of(e));
    e->x = room;
    e->dtype = step->dtype;
}

static void quantize(dn_evaluator *e, const dn_step *step)
{
    if (step->dtype == DUNNAGE_INT8 || step->dtype == DUNNAGE_UINT8) {
        quantize_to_bytes(e, step);
        return;
    }
    combine(e, dn_dtype_is_float(step->dtype) ? DN_STEP_DIVIDE : DN_STEP_QUANTIZE, DUNNAGE_FLOAT32,
            &step->a);
    if (step->b.operand || step->b.bits || dn_dtype_is_float(step->dtype))
        combine(e, DN_STEP_ADD, zero_point_type(step->dtype), &step->b);
    cast_x(e, step->dtype, true);
}

static void dequantize(dn_evaluator *e, const dn_step *step)
{
    if (step->b.operand || step->b.bits)
        combine(e, DN_STEP_SUBTRACT, zero_point_type(e->dtype), &step->b);
    combine(e, DN_STEP_MULTIPLY, DUNNAGE_FLOAT32, &step->a);
}

static void multiply_add(dn_evaluator *e, const dn_step *step)
{
    const dn_input a = load_argument(e, &step->a, DUNNAGE_FLOAT32, &e->arguments[0]);
    const dn_input b = load_argument(e, &step->b, DUNNAGE_FLOAT32, &e->arguments[1]);
    e->simd->float_step(DN_STEP_MULTIPLY, &e->staging, (dn_input[]){a, b, b}, count_of(e));
    compute(e, DN_STEP_ADD, each_of(&e->staging), b, false);
}

static void choose(dn_evaluator *e, const dn_step *step, dn_input holds)
{
    cast_x(e, step->dtype, false);
    const dn_input x = each_of(e->x), a = load_argument(e, &step->a, e->dtype, &e->arguments[0]);
    void *to = result_room(e);
    e->simd->select(dn_value_size(e->dtype), to,
                    (dn_input[]){step->swapped ? a : x, step->swapped ? x : a, holds}, count_of(e));
    e->x = to;
}

static void set(dn_evaluator *e, const dn_step *step)
{
    const dn_input a = load_argument(e, &step->a, step->dtype, &e->rooms[0]);
    const int size = dn_value_size(step->dtype);
    e->x = a.values;
    e->dtype = step->dtype;
    if (a.mask == 0) {
        e->simd->copy(&(dn_plane){e->rooms[1].bytes, a.values, 1, count_of(e), 0, 1, 0, 0, size});
        e->x = &e->rooms[1];
    }
}

/* A function's second parameter. Loops read one even if it has none, and `a` then stands in. */
static dn_input load_second(dn_evaluator *e, const dn_step *step, dn_input a)
{
    return dn_steps[step->op].parameters == 2
               ? load_argument(e, &step->b, e->dtype, &e->arguments[1])
               : a;
}

static void arithmetic(dn_evaluator *e, const dn_step *step)
{
    cast_x(e, working_type(step->op, e->dtype), false);
    const dn_input a = load_argument(e, &step->a, e->dtype, &e->arguments[0]);
    compute(e, step->op, a, load_second(e, step, a), step->swapped);
}

void dn_evaluate(dn_evaluator *evaluator, const dn_step *step)
{
    switch (step->op) {
    case DN_STEP_SET:
        set(evaluator, step);
        break;
    case DN_STEP_WHERE:
        choose(evaluator, step,
               load_argument(evaluator, &step->b, DUNNAGE_BOOL, &evaluator->arguments[1]));
        break;
    case DN_STEP_CAST:
    case DN_STEP_CAST_SATURATE:
        break;
    case DN_STEP_QUANTIZE:
        quantize(evaluator, step);
        break;
    case DN_STEP_DEQUANTIZE:
        dequantize(evaluator, step);
        break;
    case DN_STEP_MULTIPLY_ADD:
        multiply_add(evaluator, step);
        break;
    case DN_STEP_BORDER:
    case DN_STEP_ZERO_POINTS:
        assert(!"a border needs its region, and zero points their product");
        break;
        DN_CASES_OF_FUNCTIONS
        arithmetic(evaluator, step);
    }
    cast_x(evaluator, step->dtype, step->op == DN_STEP_CAST_SATURATE);
}

static bool is_function(dn_step_op op)
{
    switch (op) {
        DN_CASES_OF_FUNCTIONS
        return true;
    default:
        return false;
    }
}

static dn_input floats_from(dn_input input, int64_t first)
{
    return (dn_input){(const float *)input.values + (first & input.mask), input.mask};
}

bool dn_evaluate_into(dn_evaluator *evaluator, const dn_step *step, dn_elements to,
                      dn_tile_strides at)
{
    enum { SHORTEST_ROW = 4 * DN_SIMD_VALUES };
    dn_evaluator *const e = evaluator;
    const bool packed = e->tile->rows == 1 || at.row_stride == e->tile->columns;
    const int64_t length = packed ? count_of(e) : e->tile->columns;
    if (e->dtype != DUNNAGE_FLOAT32 || step->dtype != DUNNAGE_FLOAT32 ||
        e->work->job->operands[DN_DESTINATION].dtype != DUNNAGE_FLOAT32 || !is_function(step->op) ||
        at.column_stride != 1 || length % DN_SIMD_VALUES != 0 || length < SHORTEST_ROW)
        return false;

    const dn_input x = each_of(e->x), a = load_argument(e, &step->a, e->dtype, &e->arguments[0]);
    const dn_input b = load_second(e, step, a);
    const dn_input inputs[] = {step->swapped ? a : x, step->swapped ? x : a, b};
    for (int64_t done = 0, position = at.offset; done < count_of(e);
         done += length, position += at.row_stride) {
        const dn_input row[] = {floats_from(inputs[0], done), floats_from(inputs[1], done),
                                floats_from(inputs[2], done)};
        e->simd->float_step(step->op, (float *)to.bytes + position, row, length);
    }
    return true;
}

void dn_evaluate_border(dn_evaluator *evaluator, const dn_step *step, dn_region inside)
{
    const int64_t width = inside.column_end - inside.column_begin;
    if ((inside.row_end - inside.row_begin) * width == count_of(evaluator))
        return;
    uint8_t *holds = evaluator->arguments[1].bytes;
    memset(holds, 0, (size_t)count_of(evaluator));
    /* Rows may be very short, so the first is copied in ever larger blocks. */
    uint8_t *first = holds + inside.row_begin * evaluator->tile->columns;
    const int64_t size = (inside.row_end - inside.row_begin) * evaluator->tile->columns;
    if (size > 0)
        memset(first + inside.column_begin, 1, (size_t)width);
    for (int64_t done = evaluator->tile->columns; done < size; done *= 2)
        memcpy(first + done, first, (size_t)DN_MIN(done, size - done));
    choose(evaluator, step, each_of(holds));
}

void dn_evaluate_join(dn_evaluator *evaluator, dn_step_op op, const void *values)
{
    const dunnage_dtype dtype = evaluator->dtype;
    cast_x(evaluator, working_type(op, dtype), false);
    dn_values_cast(evaluator->simd, &evaluator->arguments[0], evaluator->dtype, values, dtype,
                   false, count_of(evaluator));
    const dn_input a = each_of(&evaluator->arguments[0]);
    compute(evaluator, op, a, a, true);
    cast_x(evaluator, dtype, false);
}
