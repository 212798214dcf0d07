/* The cache's tables, growth and saved format, and what it refuses. test_model.c checks entries. */
#include "support/sketch.h"

#include "support/check_move.h"
#include "support/vectors.h"

#include <math.h>

#define I32 DUNNAGE_INT32
#define F32 DUNNAGE_FLOAT32
#define INVALID DUNNAGE_INVALID_ARGUMENT
#define OPTIONS(...) DUNNAGE_OPTIONS(dunnage_cache_options, __VA_ARGS__)
#define MIB ((uint64_t)1 << 20)

static dunnage_cache_report describe(const dunnage_cache *cache)
{
    dunnage_cache_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_cache_describe(cache, &report));
    return report;
}

static dunnage_sequence *begin(dunnage_cache *cache)
{
    dunnage_sequence *sequence;
    assert_ok(dunnage_sequence_create(cache, &sequence));
    return sequence;
}

static tensor matrix(sketch *s, int64_t rows, int64_t columns)
{
    return SKETCH(s, dunnage_tensor_create, s->device->device, I32, DUNNAGE_LIST(rows, columns),
                  NULL);
}

static void a_step_writes_lengths_pages_and_slots(void **state)
{
    sketch s = sketch_direct(*state);
    dunnage_cache *cache;
    assert_ok(dunnage_cache_create(s.device->device, 1, 1, 1, OPTIONS(.page_tokens = 2), &cache));
    assert_int_equal(describe(cache).pages, 128);
    dunnage_sequence *batch[] = {begin(cache), NULL, begin(cache)};
    tensor table = matrix(&s, 3, 4), slots = matrix(&s, 3, 3);
    assert_ok(dunnage_cache_extend(s.queue, 3, batch, 3, table, slots));
    assert_vector(s.queue, table, 3, 0, 1, -1, 0, -1, -1, -1, 3, 2, 3, -1);
    assert_vector(s.queue, slots, 0, 1, 2, -1, -1, -1, 4, 5, 6);

    int64_t columns[3];
    assert_ok(dunnage_sequence_truncate(batch[2], 1));
    const dunnage_counters before = counters_of(s.device->device);
    assert_ok(
        dunnage_cache_extend_each(s.queue, 3, batch, (int64_t[]){2, 9, 1}, table, slots, columns));
    assert_ok(dunnage_queue_finish(s.queue));
    const dunnage_counters after = counters_of(s.device->device);
    assert_int_equal(after.barriers, before.barriers);
    assert_int_equal(after.kernels, before.kernels);
    assert_vector(s.queue, table, 5, 0, 1, 3, 0, -1, -1, -1, 2, 2, -1, -1);
    assert_vector(s.queue, slots, -1, 3, 6, -1, -1, -1, -1, 5, -1);
    assert_true(columns[0] == 1 && columns[2] == 1);

    dunnage_cache_release(cache);
    dunnage_sequence_release(batch[0]);
    dunnage_sequence_release(batch[2]);
    sketch_free(&s);
}

static uint64_t held_bytes(const dunnage_device *device)
{
    dunnage_heap_usage usage = {.struct_size = sizeof usage};
    assert_ok(dunnage_device_get_heap_usage(device, 0, &usage));
    return usage.held_bytes;
}

/* 16 pools, with 32 KiB to a page of each. A program has them as its states throughout. */
static void pools_grow_into_the_budget_and_no_further(void **state)
{
    test_device on =
        reopen_test_device(*state, (dunnage_device_options){.memory_budget = 48 * MIB});
    sketch s = sketch_graph(&on, NULL);
    dunnage_cache *cache, *bound;
    dunnage_program *program;
    assert_ok(dunnage_cache_create(on.device, 8, 8, 128, OPTIONS(.pages = 4), &cache));
    assert_int_equal(dunnage_device_available_bytes(on.device), 46 * MIB);
    assert_ok(dunnage_graph_add_cache(s.graph, cache, &bound));
    assert_ok(dunnage_op_fill(s.queue, dunnage_cache_values(bound, 7), dunnage_real(1)));
    assert_ok(dunnage_graph_compile(s.graph, &program));
    const dunnage_bindings *bindings =
        DUNNAGE_OPTIONS(dunnage_bindings, .state_count = 16, .states = dunnage_cache_states(cache));
    assert_ok(dunnage_program_run_with(on.queue, program, bindings));

    dunnage_sequence *sequence = begin(cache);
    tensor table = matrix(&s, 1, 200), slots = matrix(&s, 1, 16);
    int64_t sizes[16] = {4}, growths = 0;
    while (!dunnage_cache_extend(on.queue, 1, &sequence, 16, table, slots)) {
        if (describe(cache).pages != sizes[growths])
            sizes[++growths] = describe(cache).pages;
        assert_in_range(growths, 0, 14);
    }
    assert_memory_equal(sizes, ((int64_t[]){4, 8, 16, 32}), sizeof(int64_t[4]));
    assert_in_range(sizes[4], 48, 63);
    assert_in_range(describe(cache).bytes, 42 * MIB, 48 * MIB);
    assert_int_equal(dunnage_sequence_length(sequence), 16 * describe(cache).pages);

    const uint64_t generation = dunnage_cache_generation(cache);
    assert_fails(dunnage_cache_extend(on.queue, 1, &sequence, 16, table, slots),
                 DUNNAGE_OUT_OF_MEMORY, "the pool is full");
    assert_int_equal(dunnage_cache_generation(cache), generation);
    assert_fails(dunnage_program_run_with(on.queue, program, bindings), INVALID,
                 "state 0 ('keys.0')");

    assert_ok(dunnage_sequence_truncate(sequence, 17));
    assert_ok(dunnage_cache_trim(on.queue, cache, 0));
    assert_int_equal(describe(cache).bytes, MIB);
    dunnage_device_trim(on.device);
    if (is_cpu_device(&on))
        assert_in_range(held_bytes(on.device), MIB, 4 * MIB);
    dunnage_program_release(program);
    dunnage_sequence_release(sequence);
    dunnage_cache_release(bound);
    dunnage_cache_release(cache);
    sketch_free(&s);
    close_test_device(&on);
}

static void growing_leaves_little_memory_unused(void **state)
{
    if (!is_cpu_device(*state))
        skip();
    test_device on = reopen_test_device(*state, (dunnage_device_options){0});
    sketch s = sketch_direct(&on);
    dunnage_cache *cache;
    assert_ok(dunnage_cache_create(on.device, 8, 8, 128, OPTIONS(.pages = 64), &cache));
    dunnage_sequence *sequence = begin(cache);
    tensor table = matrix(&s, 1, 200), slots = matrix(&s, 1, 1025);
    assert_ok(dunnage_cache_extend(on.queue, 1, &sequence, 1025, table, slots));
    assert_int_equal(describe(cache).bytes, 64 * MIB);
    /* One old pool, and the block that the table lies in. */
    assert_in_range(held_bytes(on.device), 64 * MIB, (64 + 2 + 4) * MIB);
    dunnage_sequence_release(sequence);
    dunnage_cache_release(cache);
    sketch_free(&s);
    close_test_device(&on);
}

/* One token of an int8 cache with one layer and one head: the key (127, -64) × 2 and the value
 * (-127) × 0.5. The checksum is Python's zlib.crc32. */
static const uint8_t saved[] = {'D',  'N',  'S',  'E', 'Q', 'U', 'E',  'N',  1, 0, 0, 0,   0xbb,
                                0x69, 0x5b, 0x42, 4,   0,   0,   0,    1,    0, 0, 0, 1,   0,
                                0,    0,    2,    0,   0,   0,   1,    0,    0, 0, 1, 0,   0,
                                0,    127,  0xc0, 0,   0,   0,   0x40, 0x81, 0, 0, 0, 0x3f};

static void the_saved_format_is_as_stated_and_checked(void **state)
{
    sketch s = sketch_direct(*state);
    dunnage_cache *cache, *other;
    assert_ok(dunnage_cache_create(s.device->device, 1, 1, 2,
                                   OPTIONS(.dtype = DUNNAGE_INT8, .value_size = 1), &cache));
    dunnage_sequence *sequence = begin(cache), *restored = NULL;
    tensor table = matrix(&s, 1, 2), slots = matrix(&s, 1, 1);
    assert_ok(dunnage_cache_extend(s.queue, 1, &sequence, 1, table, slots));
    tensor key = sketch_given(&s, F32, DUNNAGE_LIST(1, 1, 1, 2), (float[]){254, -127});
    tensor value = sketch_given(&s, F32, DUNNAGE_LIST(1, 1, 1, 1), (float[]){-63.5f});
    assert_ok(dunnage_op_append(s.queue, dunnage_cache_keys(cache, 0), slots, key));
    assert_ok(dunnage_op_append(s.queue, dunnage_cache_values(cache, 0), slots, value));

    uint8_t bytes[sizeof saved];
    assert_fails(dunnage_sequence_save(s.queue, sequence, bytes, 3), INVALID, "expected 51");
    assert_ok(dunnage_sequence_save(s.queue, sequence, bytes, sizeof bytes));
    assert_memory_equal(bytes, saved, sizeof saved);
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] ^= 0x10;
        assert_fails(dunnage_sequence_restore(s.queue, cache, bytes, sizeof bytes, &restored),
                     i / 4 == 2 ? DUNNAGE_UNSUPPORTED : DUNNAGE_BAD_FILE, "");
        bytes[i] ^= 0x10;
        assert_fails(dunnage_sequence_restore(s.queue, cache, bytes, i, &restored),
                     DUNNAGE_BAD_FILE, "");
    }
    assert_ok(dunnage_cache_create(s.device->device, 1, 1, 2, NULL, &other));
    assert_fails(dunnage_sequence_restore(s.queue, other, bytes, sizeof bytes, &restored), INVALID,
                 "of 2 and 1 int8; the cache has 1 of 1 of 2 and 2 float16");
    assert_null(restored);
    assert_int_equal(describe(cache).sequences, 1);
    dunnage_sequence_release(sequence);
    dunnage_cache_release(cache);
    dunnage_cache_release(other);
    sketch_free(&s);
}

/* Rows longer than a kernel takes at once, of each type, and one that is all zeros. */
static void int8_entries_are_within_half_a_step(void **state)
{
    enum { SIZE = 4100, TOKENS = 3 };
    static const dunnage_dtype dtypes[] = {F32, DUNNAGE_FLOAT16, DUNNAGE_BFLOAT16};
    static float given[TOKENS][SIZE], found[TOKENS][SIZE];
    for (int i = 0; i < SIZE; i++) {
        given[0][i] = (float)(i % 61 - 30);
        given[2][i] = i == SIZE - 1 ? -200 : (float)(i % 7);
    }
    sketch s = sketch_direct(*state);
    dunnage_cache *cache;
    assert_ok(dunnage_cache_create(s.device->device, 1, 1, SIZE,
                                   OPTIONS(.dtype = DUNNAGE_INT8, .pages = 1), &cache));
    tensor keys = dunnage_cache_keys(cache, 0);
    tensor slots = sketch_given(&s, I32, DUNNAGE_LIST(1, TOKENS), (int32_t[]){0, 1, 2});
    tensor entries = sketch_given(&s, F32, DUNNAGE_LIST(1, 1, TOKENS, SIZE), given);
    for (size_t i = 0; i < DN_COUNT_OF(dtypes); i++) {
        assert_ok(dunnage_op_fill(s.queue, dunnage_cache_states(cache)[1], dunnage_real(NAN)));
        assert_ok(dunnage_op_append(
            s.queue, keys, slots, SKETCH(&s, dunnage_op_cast, s.queue, entries, dtypes[i], NULL)));
        tensor used = SKETCH(&s, dunnage_tensor_slice, keys, 1, 0, TOKENS, 1);
        assert_ok(dunnage_tensor_read(
            s.queue, SKETCH(&s, dunnage_op_dequantize, s.queue, used, F32), found, sizeof found));
        const float largest[TOKENS] = {30, 0, 200};
        for (int at = 0; at < TOKENS * SIZE; at++)
            assert_true(fabsf(found[at / SIZE][at % SIZE] - given[at / SIZE][at % SIZE]) <=
                        largest[at / SIZE] / 253);
    }
    dunnage_cache_release(cache);
    sketch_free(&s);
}

static void entries_that_follow_from_a_bad_index_spoil_a_pool_until_it_is_cleared(void **state)
{
    sketch s = sketch_direct(*state);
    dunnage_cache *cache;
    assert_ok(
        dunnage_cache_create(s.device->device, 1, 1, 1, OPTIONS(.dtype = DUNNAGE_INT8), &cache));
    dunnage_sequence *sequence = begin(cache);
    tensor table = matrix(&s, 1, 2), slots = matrix(&s, 1, 1), keys = dunnage_cache_keys(cache, 0);
    tensor embeddings = sketch_given(&s, F32, DUNNAGE_LIST(1, 1, 1, 1), &(float){-5});
    for (int32_t token = 0; token < 2; token++) {
        tensor id = sketch_given(&s, I32, DUNNAGE_LIST(1), &token);
        assert_ok(dunnage_cache_extend(s.queue, 1, &sequence, 1, table, slots));
        assert_ok(dunnage_op_append(
            s.queue, keys, slots, SKETCH(&s, dunnage_op_gather, s.queue, embeddings, id, 0, NULL)));
    }
    int8_t bytes[50];
    assert_ok(dunnage_sequence_truncate(sequence, 1));
    assert_fails(dunnage_sequence_save(s.queue, sequence, bytes, sizeof bytes),
                 DUNNAGE_OUT_OF_RANGE, "index 1");
    for (size_t i = 0; i < dunnage_cache_state_count(cache); i++)
        assert_ok(dunnage_tensor_clear_error(s.queue, dunnage_cache_states(cache)[i]));
    assert_ok(dunnage_sequence_save(s.queue, sequence, bytes, sizeof bytes));
    assert_int_equal(bytes[40], -127);
    dunnage_sequence_release(sequence);
    dunnage_cache_release(cache);
    sketch_free(&s);
}

static void bad_caches_are_refused(void **state)
{
    dunnage_device *device = ((const test_device *)*state)->device;
    dunnage_cache *cache = NULL;
#define REFUSE(layers, heads, size, options, status, words)                                        \
    assert_fails(dunnage_cache_create(device, layers, heads, size, options, &cache), status, words)
    REFUSE(0, 1, 1, NULL, INVALID, "layers is 0; expected 1 to 4096");
    REFUSE(1, -1, 1, NULL, INVALID, "heads is -1");
    REFUSE(1, 1, INT64_MAX, NULL, INVALID, "size is 9223372036854775807");
    REFUSE(1, 1, 1, OPTIONS(.dtype = I32), INVALID, "dtype is int32");
    REFUSE(1, 1, 1, OPTIONS(.page_tokens = 24), INVALID, "a power of two");
    REFUSE(1, 1, 1, OPTIONS(.pages = -1), INVALID, "pages is -1");
    REFUSE(1, 1, 1, OPTIONS(.pages = INT64_MAX), DUNNAGE_OUT_OF_MEMORY, "pages are asked for");
    REFUSE(1, 1, 1, OPTIONS(.memory_budget = 63), DUNNAGE_OUT_OF_MEMORY, "allow 0");
    REFUSE(4096, 65536, 65536, OPTIONS(.page_tokens = 65536), DUNNAGE_OUT_OF_MEMORY, "allow 0");
#undef REFUSE
    assert_null(cache);
}

static void bad_steps_are_refused(void **state)
{
    sketch s = sketch_direct(*state), graph = sketch_graph(*state, NULL);
    dunnage_queue *queue = s.queue;
    dunnage_cache *cache, *other, *bound;
    assert_ok(dunnage_cache_create(s.device->device, 1, 2, 3, OPTIONS(.pages = 1), &cache));
    assert_ok(dunnage_cache_create(s.device->device, 1, 2, 3, NULL, &other));
    dunnage_sequence *batch[] = {begin(cache), begin(other)}, *made;
    tensor table = matrix(&s, 2, 2), slots = matrix(&s, 2, 1), wide = matrix(&s, 2, 17);
    assert_fails(dunnage_cache_extend(queue, 2, batch, 1, table, slots), INVALID,
                 "sequence 1: it belongs to another cache");
    dunnage_sequence_release(batch[1]);
    batch[1] = batch[0];
    assert_fails(dunnage_cache_extend(queue, 2, batch, 1, table, slots), INVALID, "twice");
    batch[1] = begin(cache);
    assert_fails(dunnage_cache_extend(queue, 1, batch, 1, table, slots), INVALID, "has 2 rows");
    assert_fails(dunnage_cache_extend(queue, 2, batch, 2, table, slots), INVALID, "has 1 columns");
    assert_fails(dunnage_cache_extend(queue, 2, batch, 2, table, table), INVALID, "overlap");
    assert_fails(dunnage_cache_extend(queue, 2, NULL, 1, table, slots), INVALID, "is NULL");
    assert_fails(dunnage_cache_extend(queue, 2, batch, 17, table, wide), DUNNAGE_OUT_OF_RANGE,
                 "17 tokens are past the table's capacity of 16");
    assert_fails(dunnage_cache_extend(graph.queue, 2, batch, 1, table, slots), INVALID, "graph");
    assert_fails(dunnage_sequence_truncate(batch[0], 1), DUNNAGE_OUT_OF_RANGE, "expected 0 to 0");
    assert_int_equal(describe(cache).used_pages, 0);
    assert_null(dunnage_cache_keys(cache, 1));

    tensor keys = dunnage_cache_keys(cache, 0);
    tensor turned = sketch_ordinary(&s, F32, DUNNAGE_LIST(2, 1, 2, 3));
    assert_fails(dunnage_op_append(queue, keys, slots, turned), INVALID, "expected [2, 2, 1, 3]");
    assert_fails(dunnage_op_append(queue, keys, turned, turned), INVALID, "slots is float32");
    assert_fails(dunnage_op_append(queue, table, slots, turned), INVALID, "pool has shape [2, 2]");
    assert_ok(dunnage_graph_add_cache(graph.graph, cache, &bound));
    assert_fails(dunnage_sequence_create(bound, &made), INVALID, "belongs to a graph");
    assert_fails(dunnage_cache_trim(queue, bound, 0), INVALID, "belongs to a graph");

    dunnage_sequence_release(batch[0]);
    dunnage_sequence_release(batch[1]);
    dunnage_cache_release(bound);
    dunnage_cache_release(other);
    dunnage_cache_release(cache);
    sketch_free(&graph);
    sketch_free(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_writes_lengths_pages_and_slots),
        cmocka_unit_test(pools_grow_into_the_budget_and_no_further),
        cmocka_unit_test(growing_leaves_little_memory_unused),
        cmocka_unit_test(the_saved_format_is_as_stated_and_checked),
        cmocka_unit_test(int8_entries_are_within_half_a_step),
        cmocka_unit_test(entries_that_follow_from_a_bad_index_spoil_a_pool_until_it_is_cleared),
        cmocka_unit_test(bad_caches_are_refused),
        cmocka_unit_test(bad_steps_are_refused),
    };
    return RUN_ON_DEVICES(tests);
}
