/* The accuracy of the float32 functions, for each instruction set. DUNNAGE_TEST_EVERY_FLOAT=1 tries
 * all 2^32 inputs in place of a sample. */
#include "backend/cpu/kernels/simd/simd.h"
#include "layout/element.h"
#include "support/check.h"
#include "support/reference_move.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 1024 };

static double in_float64(dn_step_op op, double x, double a)
{
    const dn_step step = {.op = op, .dtype = DUNNAGE_FLOAT64, .a.dtype = DUNNAGE_FLOAT64};
    uint64_t bits[2];
    memcpy(bits, (double[]){x, a}, sizeof bits);
    return dn_element_to_double(reference_step(&step, DUNNAGE_FLOAT64, bits[0], bits[1], 0),
                                DUNNAGE_FLOAT64);
}

/* In units of the last place of a float32. */
static double error_of(dn_step_op op, uint32_t input, uint32_t output)
{
    const double wanted = in_float64(op, dn_element_to_double(input, DUNNAGE_FLOAT32), 0);
    const double got = dn_element_to_double(output, DUNNAGE_FLOAT32);
    if (isnan(wanted) || isnan(got))
        return isnan(wanted) && isnan(got) ? 0 : INFINITY;
    /* A product with a denormal factor has only that factor's digits. */
    const bool product = op == DN_STEP_SILU || op == DN_STEP_GELU || op == DN_STEP_GELU_TANH;
    const double least = product ? 256 * FLT_MIN : FLT_MIN;
    if (got == (float)wanted)
        return 0;
    return fabs(got - wanted) / ldexp(FLT_EPSILON, ilogb(fmax(fabs(wanted), least)));
}

static void assert_within(dn_step_op op, float lowest, double limit)
{
    const uint64_t stride = getenv("DUNNAGE_TEST_EVERY_FLOAT") ? 1 : 40009;
    for (dn_isa isa = DN_ISA_PORTABLE; isa <= dn_cpu_detect_isa(); isa++) {
        double worst = 0;
        for (uint64_t first = 0; first <= UINT32_MAX; first += stride * BATCH) {
            uint32_t inputs[BATCH], outputs[BATCH];
            for (uint64_t i = 0; i < BATCH; i++)
                inputs[i] = (uint32_t)(first + i * stride);
            const dn_input x = {inputs, -1};
            dn_simd_for(isa)->float_step(op, outputs, (dn_input[]){x, x, x}, BATCH);
            for (int i = 0; i < BATCH; i++) {
                if (!(dn_element_to_double(inputs[i], DUNNAGE_FLOAT32) < lowest))
                    worst = fmax(worst, error_of(op, inputs[i], outputs[i]));
            }
        }
        print_message("step %d, %s: %.2f units\n", op, dn_isa_name(isa), worst);
        assert_true(worst <= limit);
    }
}

static void functions_are_within_a_few_units(void **state)
{
    (void)state;
    assert_within(DN_STEP_EXP, -INFINITY, 1.5);
    assert_within(DN_STEP_LOG, -INFINITY, 2);
    assert_within(DN_STEP_SIN, -INFINITY, 2);
    assert_within(DN_STEP_COS, -INFINITY, 2);
    assert_within(DN_STEP_ATAN, -INFINITY, 2);
    assert_within(DN_STEP_TANH, -INFINITY, 2);
    assert_within(DN_STEP_ERF, -INFINITY, 2);
    assert_within(DN_STEP_SIGMOID, -INFINITY, 3);
    assert_within(DN_STEP_SILU, -INFINITY, 4);
    assert_within(DN_STEP_GELU, -INFINITY, 8);
    /* Further down it is tiny, and rounding its argument moves it by more. */
    assert_within(DN_STEP_GELU_TANH, -2, 8);
}

/* Each special value is the second operand of all of those, and of a sample of other floats.
 * Results must be the reference's, rounded after a relative error of up to `slack`. */
static void assert_nearest(dn_step_op op, double slack)
{
    static const float special[] = {0,
                                    -0.0F,
                                    1,
                                    -1,
                                    2,
                                    -2,
                                    3,
                                    -3,
                                    0.5F,
                                    -0.5F,
                                    0.75F,
                                    1 / 3.0F,
                                    2.2F,
                                    10,
                                    127,
                                    -149,
                                    -150,
                                    1e4F,
                                    -16777215.0F,
                                    3e9F,
                                    FLT_MAX,
                                    -FLT_MAX,
                                    FLT_TRUE_MIN,
                                    1.0000001F,
                                    0.99999994F,
                                    INFINITY,
                                    -INFINITY,
                                    NAN};
    enum { SPECIAL = DN_COUNT_OF(special) };
    float x[BATCH], a[BATCH], y[BATCH];
    for (uint32_t i = 0; i < BATCH; i++)
        x[i] = i < SPECIAL ? special[i]
                           : (float)dn_element_to_double((uint32_t)(i * 4194301), DUNNAGE_FLOAT32);
    for (dn_isa isa = DN_ISA_PORTABLE; isa <= dn_cpu_detect_isa(); isa++) {
        for (int turn = 0; turn < 2 * SPECIAL; turn++) {
            for (int i = 0; i < BATCH; i++)
                a[i] = special[(turn < SPECIAL ? turn : turn + i) % SPECIAL];
            dn_simd_for(isa)->float_step(op, y, (dn_input[]){{x, -1}, {a, -1}, {a, -1}}, BATCH);
            for (int i = 0; i < BATCH; i++) {
                const double wanted = in_float64(op, x[i], a[i]);
                const bool near =
                    y[i] == (float)(wanted * (1 - slack)) || y[i] == (float)(wanted * (1 + slack));
                if (isnan(wanted) ? !isnan(y[i]) : !near || !signbit(y[i]) != !signbit(wanted))
                    fail_msg("%s(%a, %a) is %a, not %a", dn_steps[op].name, x[i], a[i], y[i],
                             wanted);
            }
        }
    }
}

static void powers_and_remainders_are_the_nearest_floats(void **state)
{
    (void)state;
    assert_nearest(DN_STEP_POW, 1e-9);
    assert_nearest(DN_STEP_MOD, 0);
    assert_nearest(DN_STEP_FMOD, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_are_within_a_few_units),
        cmocka_unit_test(powers_and_remainders_are_the_nearest_floats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
