/* Seeded programs of appends, forks, truncations, frees, saves, restores and trims agree with plain
 * arrays: in every entry, and in how many pages are stored. The pool is often full, and in half of
 * the programs allocations fail. DUNNAGE_TEST_SEED sets the first seed. */
#include "base/hash.h"
#include "base/integer.h"
#include "failures/faults.h"
#include "layout/element.h"
#include "support/check_move.h"
#include "support/move_case.h"
#include "support/vectors.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LAYERS = 2, POOLS = 2 * LAYERS, HEADS = 2, KEY_SIZE = 5, VALUE_SIZE = 3 };
enum { SEQUENCES = 6, ROWS = 3, COLUMNS = 5, LONGEST = 24, ALL_TOKENS = 64, ACTIONS = 80 };

/* A token is a number from which all its entries follow. Pages have numbers of the model's own. */
typedef struct plain {
    dunnage_sequence *real;
    int64_t length;
    uint32_t tokens[LONGEST], pages[LONGEST];
} plain;

typedef struct world {
    const test_device *on;
    uint64_t random;
    bool faulty;
    dunnage_dtype dtype;
    int64_t page_tokens;
    uint32_t last_number;
    dunnage_cache *cache;
    dunnage_program *program; /* Appends `entries` to a cache of this `generation`. */
    uint64_t generation;
    dunnage_tensor *table, *slots, *entries[POOLS];
    plain sequences[SEQUENCES], saved;
    uint8_t *bytes; /* Of `saved`. */
    size_t size;
} world;

/* Over all programs, so that each outcome is known to have come up. */
static struct {
    long full, failed, copied, grown, moved, restored;
} seen;

static int64_t below(world *w, int64_t limit)
{
    return (int64_t)(dn_random_next(&w->random) % (uint64_t)limit);
}

static int64_t size_of(size_t pool)
{
    return pool % 2 ? VALUE_SIZE : KEY_SIZE;
}

static float entry_of(uint32_t token, size_t pool, int64_t head, int64_t i)
{
    const uint64_t row = ((uint64_t)token * POOLS + pool) * HEADS + (uint64_t)head;
    return ((float)(dn_hash_mix(row * KEY_SIZE + (uint64_t)i) % 20001) - 10000) / 3001;
}

static dunnage_cache_report describe(const world *w)
{
    dunnage_cache_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_cache_describe(w->cache, &report));
    return report;
}

static int64_t count_holders(const plain *sequences, int64_t page_tokens, uint32_t page)
{
    int64_t holders = 0;
    for (const plain *s = sequences; s < sequences + SEQUENCES; s++) {
        for (int64_t i = 0; i * page_tokens < s->length; i++)
            holders += s->pages[i] == page;
    }
    return holders;
}

/* Those that at least this many sequences hold. */
static int64_t count_pages(const world *w, const plain *sequences, int64_t holders)
{
    int64_t pages = 0;
    for (uint32_t page = 1; page <= w->last_number; page++)
        pages += count_holders(sequences, w->page_tokens, page) >= holders;
    return pages;
}

/* ---- Checking ---- */

static move_buffer download(const world *w, const dunnage_tensor *tensor)
{
    const size_t size = dunnage_tensor_byte_count(tensor);
    const move_buffer buffer = {malloc(size), size};
    assert_ok(dunnage_tensor_read(w->on->queue, tensor, buffer.bytes, size));
    return buffer;
}

static void check_row(const world *w, const move_buffer *parts, size_t pool, int64_t slot,
                      uint32_t token, int64_t head)
{
    const int64_t row = slot * HEADS + head;
    float scale = 0;
    for (int64_t i = 0; i < size_of(pool); i++)
        scale = fmaxf(scale, fabsf(entry_of(token, pool, head, i)));
    scale /= 127;
    if (w->dtype == DUNNAGE_INT8)
        assert_memory_equal(parts[1].bytes + row * (int64_t)sizeof scale, &scale, sizeof scale);
    for (int64_t i = 0; i < size_of(pool); i++) {
        const float entry = entry_of(token, pool, head, i);
        const float stored = w->dtype == DUNNAGE_INT8 ? rintf(entry / scale) : entry;
        assert_int_equal(move_buffer_get(parts, w->dtype, row * size_of(pool) + i),
                         dn_element_from_scalar(dunnage_real(stored), w->dtype));
    }
}

/* An extension by nothing gives a sequence's row of the table. */
static void check_sequence(const world *w, const plain *s, const move_buffer *states)
{
    int32_t table[ROWS * (1 + LONGEST)];
    assert_int_equal(dunnage_sequence_length(s->real), s->length);
    assert_ok(dunnage_cache_extend_each(w->on->queue, ROWS, (dunnage_sequence *[ROWS]){s->real},
                                        (int64_t[ROWS]){0}, w->table, w->slots, NULL));
    assert_ok(
        dunnage_tensor_read(w->on->queue, w->table, table, dunnage_tensor_byte_count(w->table)));
    assert_int_equal(table[0], s->length);
    const size_t parts = dunnage_cache_state_count(w->cache) / POOLS;
    for (int64_t at = 0; at < s->length; at++) {
        const int64_t slot = table[1 + at / w->page_tokens] * w->page_tokens + at % w->page_tokens;
        for (size_t i = 0; i < (size_t)POOLS * HEADS; i++)
            check_row(w, &states[i % POOLS * parts], i % POOLS, slot, s->tokens[at],
                      (int64_t)i / POOLS);
    }
}

static void check_world(const world *w)
{
    move_buffer states[2 * POOLS] = {0};
    for (size_t i = 0; i < dunnage_cache_state_count(w->cache); i++)
        states[i] = download(w, dunnage_cache_states(w->cache)[i]);
    int64_t count = 0;
    for (const plain *s = w->sequences; s < w->sequences + SEQUENCES; s++) {
        if (s->real)
            check_sequence(w, s, states);
        count += s->real != NULL;
    }
    for (size_t i = 0; i < DN_COUNT_OF(states); i++)
        free(states[i].bytes);
    const dunnage_cache_report report = describe(w);
    assert_int_equal(report.sequences, count);
    assert_int_equal(report.used_pages, count_pages(w, w->sequences, 1));
    assert_int_equal(report.shared_pages, count_pages(w, w->sequences, 2));
    assert_true(report.bytes <= report.page_bytes * (uint64_t)(ALL_TOKENS / w->page_tokens));
}

/* ---- Acting ---- */

static void arm(world *w)
{
    const bool armed = w->faulty && below(w, 2);
    const fault_kind kind = is_cpu_device(w->on) || below(w, 4) ? FAULT_HOST : FAULT_DRIVER;
    fault_arm(kind, armed ? below(w, (int64_t)1 << below(w, 8)) : INT32_MAX);
}

/* Whether the call succeeded, which it must if the pages `fit` and no allocation failed. */
static bool judge(dunnage_status status, bool fit)
{
    const bool struck = fault_disarm();
    seen.failed += struck && status;
    seen.full += !fit;
    if (fit && !struck)
        assert_ok(status);
    else if (status || !fit)
        assert_fails(status, DUNNAGE_OUT_OF_MEMORY, struck ? "" : "the pool is full");
    return !status;
}

static void compile(world *w)
{
    dunnage_graph *graph;
    dunnage_cache *bound;
    dunnage_program_release(w->program);
    assert_ok(dunnage_graph_create(w->on->device, NULL, &graph));
    assert_ok(dunnage_graph_add_cache(graph, w->cache, &bound));
    for (int64_t pool = 0; pool < POOLS; pool++)
        assert_ok(dunnage_op_append(
            dunnage_graph_queue(graph),
            (pool % 2 ? dunnage_cache_values : dunnage_cache_keys)(bound, pool / 2), w->slots,
            w->entries[pool]));
    assert_ok(dunnage_graph_compile(graph, &w->program));
    dunnage_cache_release(bound);
    dunnage_graph_release(graph);
    w->generation = dunnage_cache_generation(w->cache);

    dunnage_graph_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_program_describe(w->program, &report));
    assert_int_equal(report.copied_bytes, 0);
    assert_int_equal(report.kernels, POOLS * (w->dtype == DUNNAGE_INT8 ? 3 : 1));
}

/* `tokens` has each row's, by column. Token 0 is padding, which must land nowhere. */
static void run(world *w, uint32_t tokens[ROWS][COLUMNS])
{
    for (size_t pool = 0; pool < POOLS; pool++) {
        float entries[ROWS * HEADS * COLUMNS * KEY_SIZE];
        const int64_t size = size_of(pool), count = dunnage_tensor_element_count(w->entries[pool]);
        for (int64_t i = 0; i < count; i++) {
            const int64_t column = i / size % COLUMNS, rest = i / size / COLUMNS;
            entries[i] = entry_of(tokens[rest / HEADS][column], pool, rest % HEADS, i % size);
        }
        assert_ok(dunnage_tensor_write(w->on->queue, w->entries[pool], entries,
                                       (size_t)count * sizeof *entries));
    }
    if (!w->program || w->generation != dunnage_cache_generation(w->cache))
        compile(w);
    const dunnage_bindings *bindings =
        DUNNAGE_OPTIONS(dunnage_bindings, .state_count = dunnage_cache_state_count(w->cache),
                        .states = dunnage_cache_states(w->cache));
    arm(w);
    if (!judge(dunnage_program_run_with(w->on->queue, w->program, bindings), true))
        assert_ok(dunnage_program_run_with(w->on->queue, w->program, bindings));
}

/* Returns whether a shared page had to be copied. */
static bool add_token(world *w, plain *sequences, plain *s, uint32_t *token)
{
    uint32_t *page = &s->pages[s->length / w->page_tokens];
    const bool opens = s->length % w->page_tokens == 0;
    const bool copied = !opens && count_holders(sequences, w->page_tokens, *page) > 1;
    if (opens || copied)
        *page = ++w->last_number;
    *token = s->tokens[s->length++] = (uint32_t)below(w, UINT32_MAX) | 1;
    return copied;
}

static void step(world *w, int64_t first)
{
    plain after[SEQUENCES];
    memcpy(after, w->sequences, sizeof after);
    dunnage_sequence *batch[ROWS];
    int64_t counts[ROWS], columns[ROWS], expected[ROWS];
    uint32_t tokens[ROWS][COLUMNS] = {0};
    uint64_t copies = 0;
    for (int64_t row = 0; row < ROWS; row++) {
        plain *s = &after[(first + row) % SEQUENCES];
        batch[row] = s->real;
        counts[row] = s->real ? below(w, 1 + DN_MIN(COLUMNS, LONGEST - s->length)) : 0;
        expected[row] = s->length - DN_MAX(s->length + counts[row] - COLUMNS, 0);
        for (int64_t i = 0; i < counts[row]; i++)
            copies += add_token(w, after, s, &tokens[row][expected[row] + i]);
    }

    const int64_t pages = count_pages(w, after, 1);
    const bool grows = pages > describe(w).pages;
    const dunnage_counters before = counters_of(w->on->device);
    arm(w);
    if (!judge(dunnage_cache_extend_each(w->on->queue, ROWS, batch, counts, w->table, w->slots,
                                         columns),
               pages * w->page_tokens <= ALL_TOKENS))
        return;
    const dunnage_counters now = counters_of(w->on->device);
    if (!grows) {
        assert_int_equal(now.allocations, before.allocations);
        assert_int_equal(now.kernels - before.kernels,
                         copies * dunnage_cache_state_count(w->cache));
        assert_int_equal(now.uploaded_bytes - before.uploaded_bytes,
                         dunnage_tensor_byte_count(w->table) + dunnage_tensor_byte_count(w->slots));
    }
    assert_memory_equal(columns, expected, sizeof columns);
    seen.copied += copies > 0;
    seen.grown += grows;
    memcpy(w->sequences, after, sizeof after);
    run(w, tokens);
}

static void save(world *w, const plain *s)
{
    const size_t size = dunnage_sequence_byte_count(s->real);
    uint8_t *bytes = malloc(size);
    arm(w);
    if (!judge(dunnage_sequence_save(w->on->queue, s->real, bytes, size), true)) {
        free(bytes);
        return;
    }
    free(w->bytes);
    w->bytes = bytes;
    w->size = size;
    w->saved = *s;
}

static void restore(world *w, plain *s)
{
    const int64_t pages = dn_divide_up(w->saved.length, w->page_tokens);
    const bool fit = (count_pages(w, w->sequences, 1) + pages) * w->page_tokens <= ALL_TOKENS;
    dunnage_sequence *real;
    arm(w);
    if (!judge(dunnage_sequence_restore(w->on->queue, w->cache, w->bytes, w->size, &real), fit))
        return;
    *s = w->saved;
    s->real = real;
    for (int64_t i = 0; i < pages; i++)
        s->pages[i] = ++w->last_number;
    seen.restored++;
}

static void begin(world *w, plain *s)
{
    const plain *parent = &w->sequences[below(w, SEQUENCES)];
    dunnage_sequence *real;
    if (w->bytes && below(w, 3) == 0) {
        restore(w, s);
        return;
    }
    arm(w);
    if (!judge(parent->real ? dunnage_sequence_fork(parent->real, &real)
                            : dunnage_sequence_create(w->cache, &real),
               true))
        return;
    *s = *parent;
    s->real = real;
}

static void trim(world *w)
{
    const dunnage_cache_report before = describe(w);
    const int64_t asked = below(w, 4), pages = DN_MAX(DN_MAX(asked, 1), before.used_pages);
    const uint64_t kernels = counters_of(w->on->device).kernels;
    arm(w);
    if (!judge(dunnage_cache_trim(w->on->queue, w->cache, asked), true))
        return;
    assert_int_equal(describe(w).bytes, (uint64_t)DN_MIN(pages, before.pages) * before.page_bytes);
    seen.moved +=
        counters_of(w->on->device).kernels > kernels + dunnage_cache_state_count(w->cache);
}

static void act(world *w)
{
    const int64_t index = below(w, SEQUENCES), kind = below(w, 20);
    plain *s = &w->sequences[index];
    if (!s->real) {
        begin(w, s);
    } else if (kind < 3) {
        dunnage_sequence_release(s->real);
        *s = (plain){0};
    } else if (kind < 6) {
        s->length = below(w, s->length + 1);
        assert_ok(dunnage_sequence_truncate(s->real, s->length));
    } else if (kind < 7) {
        save(w, s);
    } else if (kind < 9) {
        trim(w);
    } else {
        step(w, index);
    }
}

static dunnage_tensor *create(const world *w, dunnage_dtype dtype, int rank, const int64_t *shape)
{
    dunnage_tensor *tensor;
    assert_ok(dunnage_tensor_create(w->on->device, dtype, rank, shape, NULL, &tensor));
    return tensor;
}

static void check_seed(const test_device *on, dunnage_dtype dtype, uint64_t seed)
{
    world w = {on, seed, .faulty = seed % 2, .dtype = dtype,
               .page_tokens = 1 << (seed / 2 + 2) % 4};
    const uint64_t row = (KEY_SIZE + VALUE_SIZE) * (uint64_t)dunnage_dtype_bits(dtype) / 8 +
                         (dtype == DUNNAGE_INT8 ? 2 * sizeof(float) : 0);
    assert_ok(dunnage_cache_create(
        on->device, LAYERS, HEADS, KEY_SIZE,
        DUNNAGE_OPTIONS(dunnage_cache_options, .dtype = dtype, .value_size = VALUE_SIZE,
                        .page_tokens = w.page_tokens, .pages = 1,
                        .memory_budget = row * LAYERS * HEADS * ALL_TOKENS),
        &w.cache));
    w.table = create(&w, DUNNAGE_INT32, DUNNAGE_LIST(ROWS, 1 + LONGEST / w.page_tokens));
    w.slots = create(&w, DUNNAGE_INT32, DUNNAGE_LIST(ROWS, COLUMNS));
    for (size_t pool = 0; pool < POOLS; pool++)
        w.entries[pool] =
            create(&w, DUNNAGE_FLOAT32, DUNNAGE_LIST(ROWS, HEADS, COLUMNS, size_of(pool)));

    for (int action = 0; action < ACTIONS; action++) {
        act(&w);
        check_world(&w);
    }
    dunnage_cache_release(w.cache);
    for (size_t i = 0; i < SEQUENCES; i++)
        dunnage_sequence_release(w.sequences[i].real);
    dunnage_program_release(w.program);
    release_tensors(POOLS, w.entries);
    RELEASE(w.table, w.slots);
    free(w.bytes);
}

static void every_type_agrees_with_plain_arrays(void **state)
{
    static const dunnage_dtype dtypes[] = {DUNNAGE_FLOAT16, DUNNAGE_BFLOAT16, DUNNAGE_FLOAT32,
                                           DUNNAGE_INT8};
    const uint64_t first = test_setting("DUNNAGE_TEST_SEED", 0);
    const uint64_t count = is_cpu_device(*state) ? 96 : 8;
    memset(&seen, 0, sizeof seen);
    for (uint64_t seed = first; seed < first + count; seed++) {
        print_message("\rseed %" PRIu64, seed);
        check_seed(*state, dtypes[(seed / 2 + seed / 8) % DN_COUNT_OF(dtypes)], seed);
    }
    print_message("\n%ld full, %ld failed, %ld copied, %ld grown, %ld moved, %ld restored\n",
                  seen.full, seen.failed, seen.copied, seen.grown, seen.moved, seen.restored);
    assert_true(seen.full && seen.failed && seen.copied && seen.grown && seen.moved &&
                seen.restored);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_type_agrees_with_plain_arrays)};
    return RUN_ON_DEVICES(tests);
}
