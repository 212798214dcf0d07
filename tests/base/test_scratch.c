#include "base/scratch.h"
#include "support/check.h"

#include <string.h>

enum { PIECES = 300 };

/* From nothing to more than a shared block. */
static size_t size_of_piece(size_t i)
{
    return i % 7 ? i * 3 : i * i / 7;
}

static void pieces_are_zeroed_aligned_and_apart(void **state)
{
    (void)state;
    dn_scratch scratch = {0};
    for (int round = 0; round < 2; round++) {
        uint8_t *pieces[PIECES];
        for (size_t i = 0; i < PIECES; i++) {
            pieces[i] = DN_SCRATCH(&scratch, uint8_t, size_of_piece(i));
            assert_non_null(pieces[i]);
            assert_int_equal((uintptr_t)pieces[i] % _Alignof(max_align_t), 0);
            for (size_t k = 0; k < size_of_piece(i); k++)
                assert_int_equal(pieces[i][k], 0);
            memset(pieces[i], (int)(i % 255 + 1), size_of_piece(i));
        }
        for (size_t i = 0; i < PIECES; i++) {
            for (size_t k = 0; k < size_of_piece(i); k++)
                assert_int_equal(pieces[i][k], i % 255 + 1);
        }
        assert_ok(dn_scratch_status(&scratch));
        dn_scratch_free(&scratch);
    }
}

static void a_size_that_overflows_is_remembered(void **state)
{
    (void)state;
    dn_scratch scratch = {0};
    assert_null(DN_SCRATCH(&scratch, uint64_t, SIZE_MAX / 8 + 2));
    assert_non_null(DN_SCRATCH(&scratch, uint64_t, 1));
    assert_int_equal(dn_scratch_status(&scratch), DUNNAGE_OUT_OF_MEMORY);
    dn_scratch_free(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_are_zeroed_aligned_and_apart),
        cmocka_unit_test(a_size_that_overflows_is_remembered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
