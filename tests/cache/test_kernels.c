/* A user's kernel reads a cache through cache.glsl, over a grid that follows the longest length. */
#include "support/sketch.h"

#include "layout/element.h"
#include "support/move_case.h"

enum { ROWS = 3, TOKENS = 7, CAPACITY = 12, PAGE = 2, HEADS = 2, SIZE = 3, ENTRY = HEADS * SIZE };
enum { TABLE, POOL, SCALES, RESULT, PARAMETERS };

static const uint32_t code[] =
#include "paged.inc"
    ;

/* What paged.comp does, for contiguous tensors. */
static void unpage_in_c(const dunnage_invocation *call)
{
    const dunnage_host_view *views = call->views, *pool = &views[POOL];
    const int64_t position = call->group[0], row = call->group[1];
    const int32_t *table = (const int32_t *)views[TABLE].data + row * views[TABLE].strides[0];
    float *result = (float *)views[RESULT].data + (row * CAPACITY + position) * ENTRY;
    for (int64_t i = 0; i < ENTRY; i++) {
        result[i] = 0;
        if (position >= table[0])
            continue;
        const int64_t at =
            (table[1 + position / PAGE] * (int64_t)PAGE + position % PAGE) * ENTRY + i;
        const move_buffer elements = {pool->data, SIZE_MAX};
        result[i] =
            (float)dn_element_to_double(move_buffer_get(&elements, pool->dtype, at), pool->dtype);
        if (pool->dtype == DUNNAGE_INT8)
            result[i] *= ((const float *)views[SCALES].data)[at / SIZE];
    }
}

static void unpage(sketch *s, const dunnage_cache *cache, tensor table, tensor result)
{
    const dunnage_dtype dtype = dunnage_tensor_dtype(dunnage_cache_keys(cache, 0));
    dunnage_parameter parameters[PARAMETERS];
    for (uint32_t i = 0; i < PARAMETERS; i++)
        parameters[i] = (dunnage_parameter){
            sizeof *parameters, i == RESULT ? DUNNAGE_ACCESS_WRITE : DUNNAGE_ACCESS_READ,
            DUNNAGE_AS_VIEW, .offset = 8 * i};
    dunnage_kernel *kernel;
    assert_ok(dunnage_kernel_create(
        s->device->device,
        DUNNAGE_OPTIONS(dunnage_kernel_options, .spirv = code, .spirv_size = sizeof code,
                        .function = unpage_in_c, .parameter_count = PARAMETERS,
                        .parameters = parameters, .specialization_count = 1,
                        .specializations = &(dunnage_specialization){0, dtype}),
        &kernel));

    tensor lengths = SKETCH(s, dunnage_tensor_select, table, 1, 0);
    tensor counts[] = {
        SKETCH(s, dunnage_op_reduce, s->queue, DUNNAGE_REDUCE_MAX, lengths, DUNNAGE_LIST(0)),
        sketch_given(s, DUNNAGE_INT32, DUNNAGE_LIST(1), &(int32_t){ROWS})};
    tensor groups = SKETCH(s, dunnage_op_concat, s->queue, 2, counts, 0, NULL);
    tensor tensors[] = {table, dunnage_cache_keys(cache, 0), dunnage_cache_states(cache)[1],
                        result};
    assert_ok(
        dunnage_kernel_launch(s->queue, kernel, DUNNAGE_LIST(CAPACITY, ROWS),
                              DUNNAGE_OPTIONS(dunnage_launch_options, .tensor_count = PARAMETERS,
                                              .tensors = tensors, .counts = groups)));
    dunnage_kernel_release(kernel);
}

/* Each head's largest is 127, so that every type holds them exactly. */
static float entry_of(int64_t row, int64_t position, int64_t i)
{
    return (float)(i % SIZE == position % SIZE ? 127 : (row * TOKENS + position) * 5 - i * 13 - 30);
}

static void check_type(const test_device *on, dunnage_dtype dtype)
{
    sketch s = sketch_direct(on);
    dunnage_cache *cache;
    assert_ok(dunnage_cache_create(
        on->device, 1, HEADS, SIZE,
        DUNNAGE_OPTIONS(dunnage_cache_options, .dtype = dtype, .page_tokens = PAGE), &cache));
    dunnage_sequence *sequences[ROWS] = {0};
    assert_ok(dunnage_sequence_create(cache, &sequences[0]));
    assert_ok(dunnage_sequence_create(cache, &sequences[2]));
    tensor table = sketch_ordinary(&s, DUNNAGE_INT32, DUNNAGE_LIST(ROWS, 1 + CAPACITY / PAGE));
    tensor slots = sketch_ordinary(&s, DUNNAGE_INT32, DUNNAGE_LIST(ROWS, 1));
    const int64_t lengths[ROWS] = {4, 0, TOKENS};
    for (int64_t position = 0; position < TOKENS; position++) {
        float entries[ROWS * ENTRY];
        for (int i = 0; i < ROWS * ENTRY; i++)
            entries[i] = entry_of(i / ENTRY, position, i % ENTRY);
        const int64_t counts[ROWS] = {position < lengths[0], 0, 1};
        assert_ok(dunnage_cache_extend_each(s.queue, ROWS, sequences, counts, table, slots, NULL));
        assert_ok(dunnage_op_append(
            s.queue, dunnage_cache_keys(cache, 0), slots,
            sketch_given(&s, DUNNAGE_FLOAT32, DUNNAGE_LIST(ROWS, HEADS, 1, SIZE), entries)));
    }

    float found[ROWS][CAPACITY][ENTRY];
    tensor result = sketch_ordinary(&s, DUNNAGE_FLOAT32, DUNNAGE_LIST(ROWS, CAPACITY, ENTRY));
    assert_ok(dunnage_op_fill(s.queue, result, dunnage_real(1000)));
    unpage(&s, cache, table, result);
    assert_ok(dunnage_tensor_read(s.queue, result, found, sizeof found));
    for (int at = 0; at < ROWS * CAPACITY * ENTRY; at++) {
        const int row = at / ENTRY / CAPACITY, position = at / ENTRY % CAPACITY, i = at % ENTRY;
        const float unread = position < TOKENS ? 0 : 1000;
        assert_float_equal(found[row][position][i],
                           position < lengths[row] ? entry_of(row, position, i) : unread, 0);
    }
    dunnage_sequence_release(sequences[0]);
    dunnage_sequence_release(sequences[2]);
    dunnage_cache_release(cache);
    sketch_free(&s);
}

static void a_kernel_follows_the_page_table(void **state)
{
    check_type(*state, DUNNAGE_FLOAT32);
    check_type(*state, DUNNAGE_FLOAT16);
    check_type(*state, DUNNAGE_BFLOAT16);
    check_type(*state, DUNNAGE_INT8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_kernel_follows_the_page_table)};
    return RUN_ON_DEVICES(tests);
}
