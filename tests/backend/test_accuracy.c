/* The elementary functions on every device, against the C library in double precision: over their
 * range, and at infinity, NaN and both zeros. */
#include "base/hash.h"
#include "base/integer.h"
#include "base/status.h"
#include "support/devices.h"

#include <float.h>
#include <math.h>

enum { SAMPLES = 1 << 12, SPECIALISED_COUNT = 1 << 18 /* As kernels/move/move.c has it. */ };

typedef struct samples {
    double x[SAMPLES], y[SAMPLES];
    int count;
} samples;

typedef struct function {
    const char *name;
    dunnage_unary unary; /* 0 for pow. */
    double (*exact)(double);
    double tolerance; /* Relative, in float32. */
} function;

static double sigmoid(double x)
{
    return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x));
}

static const function power = {"pow", .tolerance = 1e-6};

static const function functions[] = {
    {"sqrt", DUNNAGE_SQRT, sqrt, 1e-6},
    {"exp", DUNNAGE_EXP, exp, 3e-5},
    {"erf", DUNNAGE_ERF, erf, 3e-6},
    {"tanh", DUNNAGE_TANH, tanh, 3e-6},
    {"sigmoid", DUNNAGE_SIGMOID, sigmoid, 3e-5},
    {"log", DUNNAGE_LOG, log, 1e-6},
    {"sin", DUNNAGE_SIN, sin, 1e-6},
    {"cos", DUNNAGE_COS, cos, 1e-6},
    {"atan", DUNNAGE_ATAN, atan, 1e-6},
};

static const double specials[] = {0, INFINITY, NAN, 1, 0.5, 2, 3, 100, 1e30};

static void add(samples *s, double x, double y)
{
    assert_true(s->count < SAMPLES);
    s->x[s->count] = x;
    s->y[s->count++] = y;
}

static double special(size_t i)
{
    return i % 2 ? -specials[i / 2] : specials[i / 2];
}

static double between(uint64_t *random, double low, double high)
{
    return low + (high - low) * ldexp((double)(dn_random_next(random) >> 11), -53);
}

/* Rounds the values to `dtype` in place, and gives rows that each hold them all. */
static dunnage_tensor *upload(const test_device *on, double *values, int64_t rows, int count,
                              dunnage_dtype dtype)
{
    float narrow[SAMPLES];
    for (int i = 0; dtype == DUNNAGE_FLOAT32 && i < count; i++)
        values[i] = narrow[i] = (float)values[i];
    dunnage_tensor *row, *all;
    assert_ok(dunnage_tensor_create(on->device, dtype, DUNNAGE_LIST(count), NULL, &row));
    assert_ok(dunnage_tensor_write(on->queue, row,
                                   dtype == DUNNAGE_FLOAT32 ? (void *)narrow : values,
                                   (size_t)(count * dunnage_dtype_bits(dtype) / 8)));
    assert_ok(dunnage_tensor_broadcast(row, DUNNAGE_LIST(rows, count), &all));
    dunnage_tensor_release(row);
    return all;
}

/* A GPU may flush a denormal result. */
static bool is_right(const function *f, dunnage_dtype dtype, double got, double wanted)
{
    const bool single = dtype == DUNNAGE_FLOAT32;
    const double rounded = single ? (float)wanted : wanted;
    if (isnan(wanted) || isnan(got))
        return isnan(wanted) && isnan(got);
    if (!signbit(got) != !signbit(wanted))
        return false;
    if (fabs(rounded) < (single ? FLT_MIN : DBL_MIN))
        return got == 0 || fabs(got - wanted) <= (single ? FLT_MIN : DBL_MIN) * f->tolerance;
    return got == rounded || fabs(got / wanted - 1) <= (single ? f->tolerance : 1e-12);
}

static int count_wrong(const test_device *on, const function *f, samples s, int64_t rows,
                       dunnage_dtype dtype)
{
    dunnage_tensor *x = upload(on, s.x, rows, s.count, dtype);
    dunnage_tensor *y = upload(on, s.y, rows, s.count, dtype), *result = NULL;
    const dunnage_status status = f->unary
                                      ? dunnage_op_unary(on->queue, f->unary, x, NULL, &result)
                                      : dunnage_op_binary(on->queue, DUNNAGE_POW, x, y, &result);
    dunnage_tensor_release(x);
    dunnage_tensor_release(y);
    if (status == DUNNAGE_UNSUPPORTED && dtype == DUNNAGE_FLOAT64 && is_real_gpu(on))
        return 0;
    assert_ok(status);

    const size_t size = (size_t)(rows * s.count * dunnage_dtype_bits(dtype) / 8);
    void *values = test_malloc(size);
    assert_ok(dunnage_tensor_read(on->queue, result, values, size));
    int wrong = 0;
    for (int i = 0; i < s.count; i++) {
        const double got = dtype == DUNNAGE_FLOAT32 ? ((float *)values)[i] : ((double *)values)[i];
        const double wanted = f->unary ? f->exact(s.x[i]) : pow(s.x[i], s.y[i]);
        if (!is_right(f, dtype, got, wanted) && wrong++ < 4)
            print_error("%s(%.17g, %.17g) in %s is %.17g, not %.17g\n", f->name, s.x[i], s.y[i],
                        dunnage_dtype_name(dtype), got, wanted);
    }
    test_free(values);
    dunnage_tensor_release(result);
    return wrong;
}

/* A large job gets a pipeline of its own, where the driver optimises the function by itself. */
static int count_wrong_at_each_size(const test_device *on, const function *f, const samples *s)
{
    return count_wrong(on, f, *s, 1, DUNNAGE_FLOAT32) + count_wrong(on, f, *s, 1, DUNNAGE_FLOAT64) +
           count_wrong(on, f, *s, dn_divide_up(SPECIALISED_COUNT, s->count), DUNNAGE_FLOAT32);
}

static void unary_functions(void **state)
{
    samples s = {0};
    uint64_t random = 1;
    for (size_t i = 0; i < 2 * DN_COUNT_OF(specials); i++)
        add(&s, special(i), 0);
    for (int i = 0; i < 600; i++) {
        const double sign = i % 2 ? -1 : 1;
        add(&s, between(&random, -8, 8), 0);
        add(&s, between(&random, -131072, 131072), 0);
        add(&s, sign * exp2(between(&random, -125, 128)), 0);
        add(&s, sign * exp2(between(&random, 128, 1023)), 0); /* Finite only in float64. */
        add(&s, 1 + sign * exp2(between(&random, -24, -1)), 0);
        add(&s, round(exp2(between(&random, 0, 17))) * M_PI_2, 0);
    }
    int wrong = 0;
    for (size_t i = 0; i < DN_COUNT_OF(functions); i++)
        wrong += count_wrong_at_each_size(*state, &functions[i], &s);
    assert_int_equal(wrong, 0);
}

static void powers(void **state)
{
    samples s = {0};
    uint64_t random = 2;
    for (size_t i = 0; i < 2 * DN_COUNT_OF(specials); i++) {
        for (size_t k = 0; k < 2 * DN_COUNT_OF(specials); k++)
            add(&s, special(i), special(k));
    }
    add(&s, 0.9999, 10000);
    add(&s, -1, 0x1p24 - 1);
    add(&s, -1, 0x1p24 + 1); /* Which float32 makes even. */
    add(&s, 0x1.8p-64, -2);  /* The square is denormal, and its reciprocal is not. */
    for (int i = 0; i < 800; i++) {
        const double near_one = 1 + (i % 2 ? -1 : 1) * exp2(between(&random, -22, -1));
        const double any = exp2(between(&random, -125, 127));
        add(&s, near_one, between(&random, -95, 95) / log(near_one));
        add(&s, any, between(&random, -95, 95) / log(any));
        add(&s, between(&random, -10, 10), round(between(&random, -40, 40)));
        add(&s, between(&random, 0, 10), between(&random, -4, 4));
    }
    assert_int_equal(count_wrong_at_each_size(*state, &power, &s), 0);
}

static void assert_powers(const test_device *on, dunnage_dtype dtype, int64_t count, const void *x,
                          const void *y, const void *wanted)
{
    const size_t size = (size_t)(count * dunnage_dtype_bits(dtype) / 8);
    dunnage_tensor *operands[2], *result = NULL;
    for (int k = 0; k < 2; k++) {
        assert_ok(
            dunnage_tensor_create(on->device, dtype, DUNNAGE_LIST(count), NULL, &operands[k]));
        assert_ok(dunnage_tensor_write(on->queue, operands[k], k ? y : x, size));
    }
    assert_ok(dunnage_op_binary(on->queue, DUNNAGE_POW, operands[0], operands[1], &result));
    void *got = test_malloc(size);
    assert_ok(dunnage_tensor_read(on->queue, result, got, size));
    assert_memory_equal(got, wanted, size);
    test_free(got);
    dunnage_tensor_release(result);
    dunnage_tensor_release(operands[0]);
    dunnage_tensor_release(operands[1]);
}

static void whole_powers_are_exact(void **state)
{
    assert_powers(*state, DUNNAGE_FLOAT32, 9, (float[]){10, 0.5F, -3, 10, 0.5F, -3, 3, -2, 2},
                  (float[]){3, 3, 3, -1, -1, -1, 15, 127, -100},
                  (float[]){1000, 0.125F, -27, 0.1F, 2, -1 / 3.0F, 14348907, -0x1p127F, 0x1p-100F});
    assert_powers(*state, DUNNAGE_INT64, 2, (int64_t[]){-1, -1},
                  (int64_t[]){(1 << 24) + 1, 1 << 24}, (int64_t[]){-1, 1});
}

static void without_float_controls(void **state)
{
    test_device plain = reopen_without_float_controls(*state);
    unary_functions(&(void *){&plain});
    powers(&(void *){&plain});
    close_test_device(&plain);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unary_functions),
        cmocka_unit_test(powers),
        cmocka_unit_test(whole_powers_are_exact),
        cmocka_unit_test(without_float_controls),
    };
    return RUN_ON_DEVICES(tests);
}
