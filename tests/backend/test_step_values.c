/* Every cast and every step on every device, at the values where they are hardest to get right.
 * DUNNAGE_TEST_ONLY is a pattern of test names. */
#include "base/integer.h"
#include "layout/element.h"
#include "layout/float_format.h"
#include "support/check_move.h"
#include "support/random_operands.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

typedef DN_ARRAY(uint64_t) value_list;

static void add_bits(value_list *list, uint64_t bits, dunnage_dtype dtype)
{
    const int width = dtype == DUNNAGE_BOOL ? 1 : dunnage_dtype_bits(dtype);
    assert_ok(DN_ARRAY_PUSH(list, bits & UINT64_MAX >> (64 - width)));
}

static uint64_t bits_of(double value, dunnage_dtype dtype)
{
    return dn_element_from_scalar(dunnage_real(value), dtype);
}

/* The value with both signs, and the neighbours of each. */
static void add_around(value_list *list, double value, dunnage_dtype dtype)
{
    for (uint64_t i = 0; i < 6; i++)
        add_bits(list, bits_of(i < 3 ? value : -value, dtype) + i % 3 - 1, dtype);
}

/* All values of a narrow type. Of a wide one, those around the ties and limits of every other. */
static value_list cast_inputs(dunnage_dtype dtype)
{
    value_list list = {0};
    const int bits = dunnage_dtype_bits(dtype);
    for (uint64_t i = 0; bits <= 16 && i < 1U << bits; i++)
        add_bits(&list, i, dtype);
    if (bits <= 16)
        return list;

    const bool real = dn_dtype_is_float(dtype);
    for (int exponent = real ? -152 : 0; exponent <= (real ? 129 : 64); exponent++) {
        static const int precisions[] = {1, 2, 3, 4, 8, 11, 24};
        add_around(&list, ldexp(1, exponent), dtype);
        for (size_t i = 0; i < DN_COUNT_OF(precisions); i++) {
            const double half = ldexp(1, -precisions[i]);
            const double ties[] = {1 + half, 1 + 3 * half, 2 - 3 * half, 2 - half};
            for (size_t k = 0; k < DN_COUNT_OF(ties); k++)
                add_around(&list, ldexp(ties[k], exponent), dtype);
        }
    }
    const double others[] = {0, INFINITY, NAN, DBL_MAX, DBL_MIN};
    for (size_t i = 0; i < DN_COUNT_OF(others); i++)
        add_around(&list, others[i], dtype);
    move_case c = {.random = dtype};
    for (int i = 0; i < 4000; i++)
        add_bits(&list, random_value(&c, dtype, false), dtype);
    return list;
}

/* Denormal float32 values only where the device must keep them. */
static value_list arithmetic_inputs(dunnage_dtype dtype, bool denormals)
{
    static const double reals[] = {0,   0.001, 0.25, 0.5, 0.7, 1,   1.5, 2,    2.5,      3,
                                   3.5, 5,     7,    10,  20,  100, 448, 1e10, INFINITY, NAN};
    static const uint64_t integers[] = {
        0, 1, 2, 3, 5, 7, 31, 32, 63, 64, 0x9e3779b97f4a7c15, 0x100000001};
    value_list list = {0};
    const uint64_t sign = (uint64_t)1 << (dunnage_dtype_bits(dtype) - 1);
    if (dn_dtype_is_float(dtype)) {
        for (size_t i = 0; i < 2 * DN_COUNT_OF(reals); i++)
            add_bits(&list, bits_of(reals[i / 2], dtype) ^ i % 2 * sign, dtype);
        if (denormals || dtype <= DUNNAGE_FLOAT16) {
            add_bits(&list, 1, dtype);
            add_bits(&list, dn_float_format_of(dtype).largest, dtype);
        }
        return list;
    }
    for (size_t i = 0; i < 2 * DN_COUNT_OF(integers); i++)
        add_bits(&list, i % 2 ? -integers[i / 2] : integers[i / 2], dtype);
    for (uint64_t i = 0; i < 3; i++)
        add_bits(&list, sign + i - 1, dtype);
    return list;
}

typedef struct input {
    dunnage_dtype dtype;
    value_list values; /* Empty for an argument that the step keeps as it is. */
} input;

enum { INPUTS = 3, SPECIALISED_COUNT = 1 << 14 /* As kernels/move/move.c has it. */ };

/* The combinations of the inputs' values repeat until there are `count`. */
static bool step_agrees(const test_device *on, dn_step step, const input inputs[INPUTS],
                        int64_t count)
{
    int64_t period = 1;
    move_case c = {0};
    dn_view view = {step.dtype, 1, 0, {count}, {1}};
    move_case_add_buffer(&c, &view);
    move_task *task = move_case_add_task(&c, &view);
    dn_argument source = {0}, *arguments[] = {&source, &step.a, &step.b};
    for (size_t k = 0; k < INPUTS; k++) {
        const value_list *list = &inputs[k].values;
        if (!list->count)
            continue;
        view.dtype = inputs[k].dtype;
        const size_t buffer = move_case_add_buffer(&c, &view);
        for (int64_t i = 0; i < count; i++)
            move_buffer_set(&c.buffers.items[buffer], view.dtype, i,
                            list->items[(size_t)(i / period) % list->count]);
        *arguments[k] = (dn_argument){move_task_add_operand(task, &view, buffer), view.dtype, 0};
        period *= (int64_t)list->count;
    }
    task->job.move.source = source.operand;
    task->job.steps[task->job.step_count++] = step;
    return check_move(on, &c);
}

/* Runs one step on every combination of x, a and b, and frees their lists. A GPU runs it again at a
 * size that gets a pipeline of its own, where the driver optimises the step by itself. */
static int count_failure(void **state, dn_step step, input x, input a, input b)
{
    const test_device *on = *state;
    const input inputs[INPUTS] = {x, a, b};
    int64_t count = 1;
    for (size_t k = 0; k < INPUTS; k++)
        count *= (int64_t)DN_MAX(inputs[k].values.count, 1);
    bool agrees = step_agrees(on, step, inputs, count);
    if (is_real_gpu(on) && count < SPECIALISED_COUNT)
        agrees &= step_agrees(on, step, inputs, SPECIALISED_COUNT);
    for (size_t k = 0; k < INPUTS; k++)
        free(inputs[k].values.items);
    return !agrees;
}

static input edges_of(void **state, dunnage_dtype dtype)
{
    return (input){dtype, arithmetic_inputs(dtype, is_cpu_device(*state))};
}

static void casts(void **state)
{
    int failures = 0;
    for (dunnage_dtype from = DUNNAGE_BOOL; from <= DUNNAGE_FLOAT64; from++) {
        for (dunnage_dtype to = DUNNAGE_BOOL; to <= DUNNAGE_FLOAT64; to++) {
            const bool float8 = dn_dtype_is_float(to) && dunnage_dtype_bits(to) == 8;
            for (dn_step_op op = DN_STEP_CAST; op <= DN_STEP_CAST + (unsigned)float8; op++)
                failures += count_failure(state, (dn_step){.op = op, .dtype = to},
                                          (input){from, cast_inputs(from)}, (input){0}, (input){0});
        }
    }
    assert_int_equal(failures, 0);
}

static int count_arithmetic_failures(void **state, dunnage_dtype dtype)
{
    int failures = 0;
    for (dn_step_op op = 0; (int)op < DN_STEP_LIMIT; op++) {
        const dn_step_traits *row = &dn_steps[op];
        if (!row->function || !dn_step_takes(op, dtype))
            continue;
        dn_step step = {.op = op, .dtype = row->compares ? DUNNAGE_BOOL : dtype};
        if (row->parameters)
            step.a = (dn_argument){0, DUNNAGE_FLOAT32, bits_of(0.2, DUNNAGE_FLOAT32)};
        if (row->parameters == 2)
            step.b = (dn_argument){0, DUNNAGE_FLOAT32, bits_of(0.5, DUNNAGE_FLOAT32)};
        failures +=
            count_failure(state, step, edges_of(state, dtype),
                          row->arity == 2 ? edges_of(state, dtype) : (input){0}, (input){0});
    }
    return failures;
}

static void arithmetic(void **state)
{
    int failures = 0;
    for (dunnage_dtype dtype = DUNNAGE_BOOL; dtype <= DUNNAGE_FLOAT64; dtype++)
        failures += count_arithmetic_failures(state, dtype);
    assert_int_equal(failures, 0);
}

static void quantization(void **state)
{
    static const dunnage_dtype stored_types[] = {
        DUNNAGE_INT4,   DUNNAGE_UINT4, DUNNAGE_INT8,          DUNNAGE_UINT8,      DUNNAGE_INT16,
        DUNNAGE_UINT16, DUNNAGE_INT32, DUNNAGE_FLOAT8_E4M3FN, DUNNAGE_FLOAT8_E5M2};
    int failures = 0;
    for (size_t i = 0; i < DN_COUNT_OF(stored_types); i++) {
        const dunnage_dtype stored = stored_types[i];
        for (dunnage_dtype real = DUNNAGE_FLOAT16; real <= DUNNAGE_FLOAT32; real++) {
            failures += count_failure(state, (dn_step){.op = DN_STEP_QUANTIZE, .dtype = stored},
                                      edges_of(state, real), edges_of(state, real),
                                      edges_of(state, stored));
            failures += count_failure(state, (dn_step){.op = DN_STEP_DEQUANTIZE, .dtype = real},
                                      edges_of(state, stored), edges_of(state, real),
                                      edges_of(state, stored));
        }
    }
    assert_int_equal(failures, 0);
}

/* Multiplying by the scale's reciprocal gets about one in eight of these wrong. */
static void quantization_near_ties(void **state)
{
    static const double scales[] = {0.1, 0.003, 1.0 / 255, 0.7, 3.3, 0.0235};
    int failures = 0;
    for (size_t i = 0; i < DN_COUNT_OF(scales); i++) {
        input x = {.dtype = DUNNAGE_FLOAT32};
        for (int whole = 0; whole < 2000; whole++)
            add_around(&x.values, (whole + 0.5) * (float)scales[i], DUNNAGE_FLOAT32);
        const dn_step step = {DN_STEP_QUANTIZE, DUNNAGE_INT16,
                              .a = {0, DUNNAGE_FLOAT32, bits_of(scales[i], DUNNAGE_FLOAT32)}};
        failures += count_failure(state, step, x, (input){0}, (input){0});
    }
    assert_int_equal(failures, 0);
}

static void floats_without_float_controls(void **state)
{
    static const dunnage_dtype others[] = {DUNNAGE_INT8, DUNNAGE_FLOAT16, DUNNAGE_FLOAT32};
    test_device plain = reopen_without_float_controls(*state);
    void *on = &plain;
    int failures = 0;
    for (dunnage_dtype from = DUNNAGE_FLOAT8_E4M3FN; from <= DUNNAGE_FLOAT32; from++) {
        for (size_t i = 0; i < DN_COUNT_OF(others); i++)
            failures += count_failure(&on, (dn_step){.op = DN_STEP_CAST, .dtype = others[i]},
                                      (input){from, cast_inputs(from)}, (input){0}, (input){0});
    }
    failures += count_arithmetic_failures(&on, DUNNAGE_FLOAT16);
    failures += count_arithmetic_failures(&on, DUNNAGE_FLOAT32);
    close_test_device(&plain);
    assert_int_equal(failures, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(casts),
        cmocka_unit_test(arithmetic),
        cmocka_unit_test(quantization),
        cmocka_unit_test(quantization_near_ties),
        cmocka_unit_test(floats_without_float_controls),
    };
    cmocka_set_test_filter(getenv("DUNNAGE_TEST_ONLY"));
    return RUN_ON_DEVICES(tests);
}
