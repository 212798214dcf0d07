#include "layout/dtype.h"
#include "layout/element.h"
#include "layout/float_format.h"
#include "support/check.h"

#include "base/hash.h"

#include <math.h>

static uint64_t real(double value, dunnage_dtype dtype)
{
    return dn_element_from_scalar(dunnage_real(value), dtype);
}

static uint64_t saturated(double value, dunnage_dtype dtype)
{
    return dn_element_cast(real(value, DUNNAGE_FLOAT64), DUNNAGE_FLOAT64, dtype, true);
}

static void narrow_floats_have_their_published_limits(void **state)
{
    (void)state;
    static const struct {
        dunnage_dtype dtype;
        uint64_t one, largest;
        double least_value, largest_value;
    } formats[] = {
        {DUNNAGE_FLOAT8_E4M3FN, 0x38, 0x7e, 0x1p-9, 448},
        {DUNNAGE_FLOAT8_E5M2, 0x3c, 0x7b, 0x1p-16, 57344},
        {DUNNAGE_FLOAT16, 0x3c00, 0x7bff, 0x1p-24, 65504},
        {DUNNAGE_BFLOAT16, 0x3f80, 0x7f7f, 0x1p-133, 0x1.fep127},
    };
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        assert_true(dn_element_to_double(formats[i].one, formats[i].dtype) == 1);
        assert_true(dn_element_to_double(1, formats[i].dtype) == formats[i].least_value);
        assert_true(dn_element_to_double(formats[i].largest, formats[i].dtype) ==
                    formats[i].largest_value);
    }
}

/* Just beside a tie, a double that went through float32 first would land on it. */
static void every_tie_goes_to_even_and_rounds_once(void **state)
{
    (void)state;
    for (dunnage_dtype dtype = DUNNAGE_FLOAT8_E4M3FN; dtype <= DUNNAGE_BFLOAT16; dtype++) {
        const dn_float_format format = dn_float_format_of(dtype);
        for (uint64_t bits = 0; bits < format.largest; bits++) {
            const double low = dn_element_to_double(bits, dtype);
            const double tie = (low + dn_element_to_double(bits + 1, dtype)) / 2;
            assert_int_equal(real(low, dtype), bits);
            assert_int_equal(real(-low, dtype), bits | (uint64_t)1 << format.sign_bit);
            assert_int_equal(real(nextafter(tie, 0), dtype), bits);
            assert_int_equal(real(tie, dtype), bits + bits % 2);
            assert_int_equal(real(nextafter(tie, INFINITY), dtype), bits + 1);
        }
    }
    const int64_t past_a_tie = ((int64_t)257 << 54) + 1;
    assert_int_equal(dn_element_from_scalar(dunnage_integer(past_a_tie), DUNNAGE_BFLOAT16), 0x5e81);
}

static void wide_casts_match_the_processor(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (int i = 0; i < 100000; i++) {
        const uint64_t bits = dn_random_next(&random) >> i % 64;
        const double value = ldexp((double)(int64_t)bits, i % 400 - 250);
        assert_true(dn_element_to_double(bits, DUNNAGE_UINT64) == (double)bits);
        assert_true(dn_element_to_double(-bits, DUNNAGE_INT64) == (double)(int64_t)-bits);
        assert_int_equal(dn_element_cast(bits, DUNNAGE_UINT64, DUNNAGE_FLOAT32, false),
                         real((float)bits, DUNNAGE_FLOAT32));
        assert_true(dn_element_to_double(real(value, DUNNAGE_FLOAT32), DUNNAGE_FLOAT32) ==
                    (float)value);
        if (fabs(value) < 0x1p63)
            assert_int_equal(real(value, DUNNAGE_INT64), (int64_t)value);
    }
}

static void overflow_follows_onnx(void **state)
{
    (void)state;
    assert_int_equal(real(464, DUNNAGE_FLOAT8_E4M3FN), 0x7e);
    assert_int_equal(real(465, DUNNAGE_FLOAT8_E4M3FN), 0x7f);
    assert_int_equal(real(-INFINITY, DUNNAGE_FLOAT8_E4M3FN), 0xff);
    assert_int_equal(saturated(465, DUNNAGE_FLOAT8_E4M3FN), 0x7e);
    assert_int_equal(saturated(-INFINITY, DUNNAGE_FLOAT8_E4M3FN), 0xfe);
    assert_int_equal(real(61440, DUNNAGE_FLOAT8_E5M2), 0x7c);
    assert_int_equal(saturated(INFINITY, DUNNAGE_FLOAT8_E5M2), 0x7b);
    assert_int_equal(saturated(NAN, DUNNAGE_FLOAT8_E5M2), 0x7e);
    assert_int_equal(saturated(65520, DUNNAGE_FLOAT16), 0x7c00);
}

static void nans_lose_their_payload_unless_the_type_stays(void **state)
{
    (void)state;
    assert_int_equal(dn_element_cast(0xff800001, DUNNAGE_FLOAT32, DUNNAGE_FLOAT16, false), 0xfe00);
    assert_int_equal(dn_element_cast(0x7c01, DUNNAGE_FLOAT16, DUNNAGE_FLOAT32, false), 0x7fc00000);
    assert_int_equal(dn_element_cast(0x7c01, DUNNAGE_FLOAT16, DUNNAGE_FLOAT16, false), 0x7c01);
}

static void floats_saturate_into_integers_and_integers_wrap(void **state)
{
    (void)state;
    assert_int_equal(real(3e9, DUNNAGE_INT8), 127);
    assert_int_equal(real(-INFINITY, DUNNAGE_INT4), 8);
    assert_int_equal(real(-1.9, DUNNAGE_INT16), 0xffff);
    assert_int_equal(real(-5, DUNNAGE_UINT32), 0);
    assert_int_equal(real(0x1p63, DUNNAGE_INT64), INT64_MAX);
    assert_int_equal(real(0x1p63, DUNNAGE_UINT64), (uint64_t)1 << 63);
    assert_int_equal(real(0x1p64, DUNNAGE_UINT64), UINT64_MAX);
    assert_int_equal(real(NAN, DUNNAGE_INT32), 0);
    assert_int_equal(real(NAN, DUNNAGE_BOOL), 1);
    assert_int_equal(real(-0.0, DUNNAGE_BOOL), 0);
    assert_int_equal(dn_element_from_scalar(dunnage_integer(300), DUNNAGE_UINT8), 44);
    assert_int_equal(dn_element_from_scalar(dunnage_integer(256), DUNNAGE_BOOL), 1);
    assert_int_equal(dn_element_cast(0xf, DUNNAGE_INT4, DUNNAGE_UINT64, false), UINT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(narrow_floats_have_their_published_limits),
        cmocka_unit_test(every_tie_goes_to_even_and_rounds_once),
        cmocka_unit_test(wide_casts_match_the_processor),
        cmocka_unit_test(overflow_follows_onnx),
        cmocka_unit_test(nans_lose_their_payload_unless_the_type_stays),
        cmocka_unit_test(floats_saturate_into_integers_and_integers_wrap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
