/* Every row of the table of block formats keeps to what the kernels rely on. */
#include "layout/blocks.h"
#include "support/check.h"

#define REQUIRE(format, condition)                                                                 \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("%s: %s", (format)->name, #condition);                                        \
    } while (0)

static bool is_power_of_two(int number)
{
    return __builtin_popcount((unsigned)number) == 1;
}

/* Marks these bytes of a block as used, which they must not be yet. */
static void claim(const dn_block_format *format, bool *used, int offset, int size)
{
    REQUIRE(format, offset + size <= format->bytes);
    for (int i = offset; i < offset + size; i++) {
        REQUIRE(format, !used[i]);
        used[i] = true;
    }
}

static void claim_field(const dn_block_format *format, bool *used, dn_field field, int items)
{
    REQUIRE(format, is_power_of_two(field.bits) && is_power_of_two(field.span));
    REQUIRE(format, items * field.bits % (8 * field.span) == 0);
    claim(format, used, field.offset, items * field.bits / 8);
}

static void claim_split_field(const dn_block_format *format, bool *used, dn_split_field field,
                              int items)
{
    REQUIRE(format, field.low.bits + field.high.bits <= 8);
    claim_field(format, used, field.low, items);
    if (field.high.bits)
        claim_field(format, used, field.high, items);
}

static void claim_groups(const dn_block_format *format, bool *used)
{
    REQUIRE(format,
            format->group_elements == DN_RUN_LEVELS || format->group_elements == 2 * DN_RUN_LEVELS);
    const int groups = format->elements / format->group_elements;
    const int offset = format->groups.low.offset;
    if (format->grouping == DN_GROUP_SCALES) {
        claim_split_field(format, used, format->groups, groups);
    } else if (format->grouping == DN_GROUP_NIBBLES) {
        claim(format, used, offset, groups);
    } else {
        REQUIRE(format, groups == 8 && offset == format->scale_offset + 4);
        claim(format, used, offset, 12);
    }
}

static void fields_lie_apart_within_the_block(void **state)
{
    (void)state;
    static const int scale_bytes[] = {
        [DN_SCALE_FLOAT16] = 2, [DN_SCALE_FLOAT32] = 4, [DN_SCALE_EXPONENT] = 1};
    for (const dn_block_format *format = dn_block_formats; format->name; format++) {
        bool used[DN_MOST_BLOCK_BYTES] = {0};
        REQUIRE(format, format->bytes <= DN_MOST_BLOCK_BYTES);
        claim_split_field(format, used, format->levels, format->elements);
        claim(format, used, format->scale_offset, scale_bytes[format->scale_type]);
        if (format->minimum != DN_NO_MINIMUM)
            claim(format, used, format->scale_offset + 2, 2);
        if (format->grouping != DN_UNGROUPED)
            claim_groups(format, used);
    }
}

static void levels_come_in_runs(void **state)
{
    (void)state;
    for (const dn_block_format *format = dn_block_formats; format->name; format++) {
        const dn_field low = format->levels.low, high = format->levels.high;
        REQUIRE(format, is_power_of_two(format->elements));
        REQUIRE(format, format->elements >= 32 && format->elements <= DN_LARGEST_BLOCK);
        REQUIRE(format, low.span >= DN_RUN_LEVELS);
        REQUIRE(format,
                !high.bits || high.span >= DN_RUN_LEVELS || (high.bits == 1 && high.span == 1));
        REQUIRE(format, !format->codebook || (low.bits == 4 && !high.bits && !format->levels.bias));
    }
}

static void each_name_finds_its_row(void **state)
{
    (void)state;
    for (const dn_block_format *format = dn_block_formats; format->name; format++)
        assert_ptr_equal(dn_block_format_find(format->name), format);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_lie_apart_within_the_block),
        cmocka_unit_test(levels_come_in_runs),
        cmocka_unit_test(each_name_finds_its_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
