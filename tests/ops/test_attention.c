/* Attention against its definition in double precision. Every entry that no query may read holds
 * NaN. DUNNAGE_TEST_ATTENTIONS is the number of random cases, and DUNNAGE_TEST_SEED the first.
 * With that number given, each case prints its seed, and every other one imitates a GPU. */
#include "backend/vulkan/device.h"
#include "base/hash.h"
#include "runtime/device/device.h"
#include "support/check_move.h"
#include "support/reals.h"
#include "support/sketch.h"
#include "support/tensor_cores.h"
#include "support/vectors.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define F32 DUNNAGE_FLOAT32
#define F16 DUNNAGE_FLOAT16
#define BF16 DUNNAGE_BFLOAT16

enum { KEYS, VALUES, NOWHERE = -1 };

typedef struct problem {
    int64_t sequences, key_heads, group, queries, keys, sizes[2];
    dunnage_dtype query_type, entry_type, mask_type; /* The last is 0 for no mask. */
    int64_t page_tokens;                             /* 0 for no pages. */
    bool lengths, strided;
    unsigned mask_repeats; /* A bit for each axis on which the mask is broadcast. */
    dunnage_attention_options options;
} problem;

typedef struct trial {
    const test_device *on;
    problem p;
    uint64_t random;
    reals q, entries[2], scales[2], table, mask, result;
} trial;

static int64_t below(uint64_t *random, int64_t limit)
{
    return (int64_t)(dn_random_next(random) % (uint64_t)limit);
}

#define PICK(random, ...)                                                                          \
    ((const int64_t[]){__VA_ARGS__}[below(random, DN_COUNT_OF(((int64_t[]){__VA_ARGS__})))])

/* ---- The definition ---- */

static int64_t length_of(const trial *t, int64_t sequence)
{
    if (!t->table.tensor)
        return t->p.keys;
    const double stored = t->table.values[reals_index(&t->table, (int64_t[]){sequence, 0})];
    return (int64_t)fmin(fmax(stored, 0), (double)t->p.keys);
}

static bool sees(const trial *t, int64_t sequence, int64_t query, int64_t key)
{
    const dunnage_attention_options *o = &t->p.options;
    const int64_t length = length_of(t, sequence);
    const int64_t position =
        query + (o->has_first_position ? o->first_position : DN_MAX(length - t->p.queries, 0));
    return key < length && !(o->causal && key > position) &&
           !(o->window && key <= position - o->window);
}

/* Its place among the scales. */
static int64_t find_token(const trial *t, int64_t sequence, int64_t key_head, int64_t key)
{
    const problem *p = &t->p;
    if (!p->page_tokens)
        return (sequence * p->key_heads + key_head) * p->keys + key;
    const int64_t page =
        (int64_t)t->table
            .values[reals_index(&t->table, (int64_t[]){sequence, 1 + key / p->page_tokens})];
    if (page < 0 || page >= t->entries[KEYS].view.shape[0])
        return NOWHERE;
    return (page * p->page_tokens + key % p->page_tokens) * p->key_heads + key_head;
}

static double entry(const trial *t, int which, int64_t token, int64_t i)
{
    return t->entries[which].values[token * t->p.sizes[which] + i] *
           (t->scales[which].tensor ? t->scales[which].values[token] : 1);
}

/* `at` is [sequence, head, query, key]. */
static double score_of(const trial *t, const int64_t *at, int64_t token)
{
    const dunnage_attention_options *o = &t->p.options;
    const int64_t size = t->p.sizes[KEYS];
    if (token == NOWHERE || !sees(t, at[0], at[2], at[3]))
        return -INFINITY;
    const double *q = t->q.values + reals_index(&t->q, (int64_t[]){at[0], at[1], at[2], 0});
    double score = 0;
    for (int64_t i = 0; i < size; i++)
        score += q[i] * entry(t, KEYS, token, i);
    score *= o->scale != 0 ? o->scale : 1 / sqrt((double)size);
    if (o->softcap != 0)
        score = o->softcap * tanh(score / o->softcap);
    const double mask = t->mask.tensor ? t->mask.values[reals_index(&t->mask, at)] : 0;
    return t->p.mask_type == DUNNAGE_BOOL ? (mask != 0 ? score : -INFINITY) : score + mask;
}

static void define_row(const trial *t, int64_t *at, double *scores, double *row)
{
    const int64_t size = t->p.sizes[VALUES], key_head = at[1] / t->p.group;
    double largest = -INFINITY, total = 0;
    for (at[3] = 0; at[3] < t->p.keys; at[3]++) {
        scores[at[3]] = score_of(t, at, find_token(t, at[0], key_head, at[3]));
        largest = fmax(largest, scores[at[3]]);
    }
    for (int64_t key = 0; key < t->p.keys; key++) {
        scores[key] = scores[key] == -INFINITY ? 0 : exp(scores[key] - largest);
        total += scores[key];
    }
    memset(row, 0, (size_t)size * sizeof *row);
    for (int64_t key = 0; key < t->p.keys; key++) {
        const int64_t token = find_token(t, at[0], key_head, key);
        for (int64_t i = 0; scores[key] != 0 && i < size; i++)
            row[i] += scores[key] / total * entry(t, VALUES, token, i);
    }
}

/* ---- Operands ---- */

static reals create(trial *t, dunnage_dtype dtype, int rank, const int64_t *shape)
{
    const int64_t layout = t->p.strided ? below(&t->random, LAYOUT_COUNT) : ROW_MAJOR;
    return reals_create(t->on, dtype, (reals_layout)layout, rank, shape);
}

/* The first sequence is nearly full. Some other lengths, and some pages, are out of range. */
static void create_table(trial *t, int64_t pool_pages)
{
    const problem *p = &t->p;
    const int64_t pages = p->page_tokens ? p->keys / p->page_tokens : 0;
    t->table =
        create(t, DUNNAGE_INT32, p->page_tokens ? 2 : 1, (int64_t[]){p->sequences, 1 + pages});
    for (int64_t i = 0; i < t->table.count; i++) {
        int64_t number = below(&t->random, pool_pages + 1);
        if (i % (1 + pages) == 0)
            number = i ? PICK(&t->random, -1, 0, 1, p->keys + 5, below(&t->random, p->keys + 1),
                              below(&t->random, p->keys + 1), p->keys / 2)
                       : p->keys - below(&t->random, 4);
        else if (number == pool_pages)
            number = PICK(&t->random, -1, pool_pages, INT32_MAX);
        t->table.values[i] = (double)number;
    }
    reals_write(&t->table);
}

static void create_mask(trial *t)
{
    const problem *p = &t->p;
    int64_t shape[] = {p->sequences, p->key_heads * p->group, p->queries, p->keys};
    for (int axis = 0; axis < 4; axis++)
        shape[axis] = p->mask_repeats >> axis & 1 ? 1 : shape[axis];
    t->mask = create(t, p->mask_type, 4, shape);
    for (int64_t i = 0; i < t->mask.count; i++) {
        const bool hidden_row = i / shape[3] % 5 == 3;
        if (hidden_row || below(&t->random, 4) == 0)
            t->mask.values[i] = p->mask_type == DUNNAGE_BOOL ? 0 : -INFINITY;
    }
    reals_write(&t->mask);
}

static void poison_unread_entries(trial *t, int which)
{
    const problem *p = &t->p;
    reals *poisoned = t->scales[which].tensor ? &t->scales[which] : &t->entries[which];
    const int64_t size = poisoned->view.shape[3], tokens = poisoned->count / size;
    bool *read = test_calloc((size_t)tokens + 1, sizeof *read);
    int64_t at[4] = {0};
    const int64_t shape[] = {p->sequences, p->key_heads, p->queries, p->keys};
    for (bool more = p->keys > 0; more; more = next_coordinates(4, shape, at)) {
        const int64_t token = find_token(t, at[0], at[1], at[3]);
        if (token != NOWHERE)
            read[token] |= sees(t, at[0], at[2], at[3]);
    }
    for (int64_t i = 0; i < poisoned->count; i++)
        poisoned->values[i] = read[i / size] ? poisoned->values[i] : NAN;
    reals_write(poisoned);
    test_free(read);
}

static dunnage_tensor *create_entries(trial *t, int which, int64_t pool_pages)
{
    const problem *p = &t->p;
    int64_t shape[] = {p->page_tokens ? pool_pages : p->sequences,
                       p->page_tokens ? p->page_tokens : p->key_heads,
                       p->page_tokens ? p->key_heads : p->keys, p->sizes[which]};
    t->entries[which] = create(t, p->entry_type, 4, shape);
    shape[3] = 1;
    if (p->entry_type == DUNNAGE_INT8) {
        t->scales[which] = create(t, p->query_type, 4, shape);
        for (int64_t i = 0; i < t->scales[which].count; i++)
            t->scales[which].values[i] /= 64;
    }
    poison_unread_entries(t, which);
    const dunnage_quantization *blocked =
        DUNNAGE_OPTIONS(dunnage_quantization, .scale = t->scales[which].tensor, .axis = 3,
                        .block = p->sizes[which]);
    dunnage_tensor *view;
    assert_ok(dunnage_tensor_with_quantization(t->entries[which].tensor,
                                               blocked->scale ? blocked : NULL, &view));
    return view;
}

static void check_problem(const test_device *on, problem p, uint64_t seed)
{
    if (p.page_tokens)
        p.keys = (int64_t)dn_round_up((uint64_t)p.keys, (uint64_t)p.page_tokens);
    trial t = {.on = on, .p = p, .random = seed};
    const int64_t heads = p.key_heads * p.group;
    const int64_t pool_pages = p.page_tokens ? p.sequences * p.keys / p.page_tokens + 8 : 0;
    t.q = create(&t, p.query_type, DUNNAGE_LIST(p.sequences, heads, p.queries, p.sizes[KEYS]));
    if (p.page_tokens || p.lengths)
        create_table(&t, pool_pages);
    if (p.mask_type)
        create_mask(&t);
    dunnage_tensor *k = create_entries(&t, KEYS, pool_pages);
    dunnage_tensor *v = create_entries(&t, VALUES, pool_pages);
    t.result = create(&t, below(&t.random, 2) ? F32 : p.query_type,
                      DUNNAGE_LIST(p.sequences, heads, p.queries, p.sizes[VALUES]));

    p.options.struct_size = sizeof p.options;
    p.options.mask = t.mask.tensor;
    *(p.page_tokens ? &p.options.page_table : &p.options.lengths) = t.table.tensor;
    assert_ok(dunnage_op_attention(on->queue, t.q.tensor, k, v, &p.options, &t.result.tensor));

    double *scores = test_malloc((size_t)p.keys * sizeof *scores + 1), *row = t.result.values;
    int64_t at[4] = {0};
    do {
        define_row(&t, at, scores, row);
        row += p.sizes[VALUES];
    } while (next_coordinates(3, t.result.view.shape, at));
    test_free(scores);
    /* Tensor cores take the weights as float16. */
    const bool narrow = has_tensor_cores(on) && p.query_type == F16 && p.entry_type == F16;
    reals_check(&t.result, narrow ? 5e-4 : 2e-5);

    RELEASE(k, v);
    reals *const all[] = {&t.q,         t.entries, t.entries + 1, t.scales,
                          t.scales + 1, &t.table,  &t.mask,       &t.result};
    for (size_t i = 0; i < DN_COUNT_OF(all); i++) {
        if (all[i]->tensor)
            reals_release(all[i]);
    }
}

/* ---- Results ---- */

static problem random_problem(uint64_t *r)
{
    const int64_t size = PICK(r, 1, 7, 16, 20, 32, 64, 64, 80, 96, 128, 256, 512);
    problem p = {.sequences = PICK(r, 1, 2, 3),
                 .key_heads = PICK(r, 1, 2),
                 .group = PICK(r, 1, 1, 2, 3, 4, 7),
                 .queries = size > 96 ? PICK(r, 1, 1, 18) : PICK(r, 1, 1, 1, 2, 5, 17, 70),
                 .sizes = {size, PICK(r, size, size, size, 9, 48, 136)},
                 .query_type = (dunnage_dtype)PICK(r, F32, F32, F16, BF16),
                 .entry_type = (dunnage_dtype)PICK(r, F32, F16, BF16, DUNNAGE_INT8),
                 .mask_type = (dunnage_dtype)PICK(r, 0, 0, 0, DUNNAGE_BOOL, F32, F16),
                 .page_tokens = PICK(r, 0, 0, 0, 1, 2, 4, 16, 128),
                 .lengths = below(r, 2),
                 .strided = below(r, 2),
                 .mask_repeats = (unsigned)PICK(r, 0, 2, 3, 6, 7, 8)};
    const bool small = p.sequences * p.group * p.queries * size < 1500;
    p.keys = PICK(r, 0, 1, 64, below(r, 70), below(r, 200), small ? 513 + below(r, 800) : 65);
    p.options = (dunnage_attention_options){.scale = (float)PICK(r, 0, 0, 1, -2) / 2,
                                            .softcap = (float)PICK(r, 0, 0, 0, 2),
                                            .causal = below(r, 2),
                                            .window = PICK(r, 0, 0, 0, 1, 1 + below(r, p.keys + 1)),
                                            .has_first_position = below(r, 4) == 0};
    p.options.first_position = p.options.has_first_position * PICK(r, 0, -2, p.keys / 2);
    return p;
}

static void random_options_give_the_definition(void **state)
{
    const test_device *on = *state;
    const uint64_t usual = is_cpu_device(on) ? 200 : is_real_gpu(on) ? 12 : 3;
    const uint64_t first = test_setting("DUNNAGE_TEST_SEED", 0);
    const uint64_t count = test_setting("DUNNAGE_TEST_ATTENTIONS", usual);
    for (uint64_t seed = first; seed < first + count; seed++) {
        uint64_t random = dn_hash_mix(seed);
        const problem p = random_problem(&random);
        if (count != usual) {
            print_message("Seed %" PRIu64 "\n", seed);
            imitate_gpu(on, seed % 2);
        }
        check_problem(on, p, random);
    }
    imitate_gpu(on, false);
}

/* As a GPU of 16 compute units, which problems of this size fill. lavapipe takes seconds to compile
 * a tile's unrolled loops, so only some problems have it do so. */
static void check_as_gpu(const test_device *on, bool unrolled, problem p)
{
    if (is_cpu_device(on)) {
        check_problem(on, p, 0);
        return;
    }
    dn_vk_limits *limits = &dn_vk_device_of(on->device->backend)->limits;
    const dn_vk_limits own = *limits;
    limits->compute_units = 16;
    limits->architecture = DN_VK_NVIDIA_64_WARPS;
    limits->software &= !unrolled;
    check_problem(on, p, 0);
    *limits = own;
}

static void each_kernel_of_a_gpu_gives_the_definition(void **state)
{
    /* One row to a workgroup; three; two, with one left over; four, in more parts than one thread
     * joins. */
    static const problem few[] = {
        {1, 2, 4, 1, 300, {128, 128}, F32, F16, .page_tokens = 16},
        {5, 2, 6, 1, 40, {16, 16}, F32, F32, .lengths = true},
        {6,
         3,
         3,
         1,
         200,
         {64, 64},
         F16,
         DUNNAGE_INT8,
         .page_tokens = 2,
         .options = {.causal = true, .window = 150, .softcap = 2}},
        {2,
         1,
         4,
         2,
         2300,
         {32, 24},
         F32,
         BF16,
         DUNNAGE_BOOL,
         .lengths = true,
         .options = {.causal = true}},
    };
    /* Tiles of 16 rows; of 32, in parts, whose columns take two workgroups; of 64. */
    static const problem many[] = {
        {1, 1, 1, 20, 70, {36, 128}, BF16, F32, .options = {.softcap = 1}},
        {1,
         2,
         3,
         21,
         1100,
         {40, 300},
         F16,
         DUNNAGE_INT8,
         .page_tokens = 32,
         .options = {.window = 700}},
        {2,
         4,
         2,
         64,
         150,
         {64, 96},
         F32,
         F16,
         F32,
         .lengths = true,
         .mask_repeats = 2,
         .options = {.causal = true}},
    };
    for (size_t i = 0; i < DN_COUNT_OF(few); i++)
        check_as_gpu(*state, true, few[i]);
    for (size_t i = 0; i < DN_COUNT_OF(many); i++)
        check_as_gpu(*state, i == 0, many[i]);
}

/* A GPU with few registers keeps to the other kernel. */
static bool attends_on_tensor_cores(const test_device *on)
{
    return has_tensor_cores(on) &&
           dn_vk_device_of(on->device->backend)->limits.cooperation.registers >= 256;
}

static void tensor_cores_give_the_definition(void **state)
{
    static const problem problems[] = {
        {1, 2, 1, 197, 197, {64, 64}, F16, F16, .options = {.scale = 1}},
        {2, 2, 3, 50, 200, {128, 128}, F16, F16, .page_tokens = 16, .options = {.causal = true}},
        {1, 1, 2, 21, 1100, {80, 80}, F16, F16, .lengths = true, .options = {.window = 700}},
        {3, 1, 1, 35, 70, {20, 9}, F16, F16, DUNNAGE_BOOL, .lengths = true, .strided = true},
        {2, 1, 2, 17, 45, {36, 136}, F16, F16, F32, .page_tokens = 1, .options = {.softcap = 2}},
        /* Scores so far apart that each row raises its reference several times. */
        {1, 1, 1, 70, 120, {16, 32}, F16, F16, .options = {.scale = 16}},
    };
    const test_device *on = *state;
    if (!attends_on_tensor_cores(on))
        skip();
    for (size_t i = 0; i < DN_COUNT_OF(problems); i++)
        ON_TENSOR_CORES(on, check_problem(on, problems[i], i));
}

/* Small heads that fill a GPU, and the largest heads. lavapipe has no such tiles for the first, and
 * takes a minute to compile the second. */
static void large_tiles_of_tensor_cores_give_the_definition(void **state)
{
    static const problem problems[] = {
        {3, 3, 2, 150, 150, {64, 64}, F16, F16, .page_tokens = 16, .options = {.causal = true}},
        {3, 3, 1, 197, 100, {32, 40}, F16, F16, F16, .lengths = true, .options = {.scale = 8}},
        {1, 1, 2, 40, 300, {256, 256}, F16, F16, .options = {.causal = true, .softcap = 2}},
        {1, 2, 1, 70, 77, {160, 160}, F16, F16, DUNNAGE_BOOL, .lengths = true},
    };
    const test_device *on = *state;
    if (!attends_on_tensor_cores(on) || !is_real_gpu(on))
        skip();
    for (size_t i = 0; i < DN_COUNT_OF(problems); i++)
        ON_TENSOR_CORES(on, check_as_gpu(on, false, problems[i]));
}

static void nothing_relies_on_float_controls(void **state)
{
    test_device careful = reopen_without_float_controls(*state);
    for (int64_t queries = 1; queries < 40; queries += 19)
        check_problem(&careful,
                      (problem){2, 1, 1, queries, 70, {8, 8}, F32, F16, F32, .lengths = true}, 1);
    close_test_device(&careful);
}

/* Exporters hide keys with the lowest float, which swallows the scores. A query whose keys are all
 * hidden so takes their mean, as a softmax would. */
static void the_lowest_float_is_only_a_number(void **state)
{
    enum { KEY_COUNT = 1100, SIZE = 8 };
    const test_device *on = *state;
    for (int64_t queries = 2; queries < 30; queries += 18) {
        reals q = reals_create(on, F32, ROW_MAJOR, DUNNAGE_LIST(1, 1, queries, SIZE));
        reals v = reals_create(on, F16, ROW_MAJOR, DUNNAGE_LIST(1, 1, KEY_COUNT, SIZE));
        reals mask = reals_create(on, F32, ROW_MAJOR, DUNNAGE_LIST(queries, KEY_COUNT));
        reals result = reals_create(on, F32, ROW_MAJOR, DUNNAGE_LIST(1, 1, queries, SIZE));
        memset(result.values, 0, (size_t)result.count * sizeof *result.values);
        for (int64_t i = 0; i < mask.count; i++) {
            const int64_t query = i / KEY_COUNT, key = i % KEY_COUNT;
            const bool shown = query > 0 && key == KEY_COUNT - query;
            mask.values[i] = shown ? 0 : -FLT_MAX;
            for (int64_t j = 0; j < SIZE; j++)
                result.values[query * SIZE + j] +=
                    v.values[key * SIZE + j] * (query > 0 ? shown : 1.0 / KEY_COUNT);
        }
        reals_write(&mask);
        assert_ok(dunnage_op_attention(
            on->queue, q.tensor, v.tensor, v.tensor,
            DUNNAGE_OPTIONS(dunnage_attention_options, .mask = mask.tensor), &result.tensor));
        reals_check(&result, 1e-5);
        reals *const all[] = {&q, &v, &mask, &result};
        for (size_t i = 0; i < DN_COUNT_OF(all); i++)
            reals_release(all[i]);
    }
}

/* ---- Graphs ---- */

static tensor heads_of(sketch *s, int64_t tokens, int64_t heads)
{
    tensor x = sketch_input(s, DUNNAGE_FLOAT16, DUNNAGE_LIST(1, tokens, heads, 8));
    x = SKETCH(s, dunnage_tensor_permute, x, DUNNAGE_LIST(0, 2, 1, 3));
    return SKETCH(s, dunnage_op_copy, s->queue, x);
}

static void between_moves(sketch *s, int64_t keys, bool rounds_twice)
{
    tensor q = heads_of(s, 2, 4), k = heads_of(s, keys, 2), v = heads_of(s, keys, 2);
    tensor y = SKETCH(s, dunnage_op_attention, s->queue, q, k, v, NULL);
    if (rounds_twice)
        y = SKETCH(s, dunnage_op_cast, s->queue, y, BF16, NULL);
    sketch_output(s, SKETCH(s, dunnage_op_copy, s->queue, y));
}

static void in_one_job(sketch *s)
{
    between_moves(s, 30, false);
}

static void in_parts(sketch *s)
{
    between_moves(s, 600, false);
}

static void before_a_cast(sketch *s)
{
    between_moves(s, 30, true);
}

static void graphs_read_and_write_through_copies(void **state)
{
    if (!is_cpu_device(*state) && !is_real_gpu(*state))
        skip();
    assert_int_equal(sketch_check(*state, in_one_job, NULL).kernels, 1);
    assert_int_equal(sketch_check(*state, in_parts, NULL).kernels, 2);
    assert_int_equal(sketch_check(*state, before_a_cast, NULL).kernels, 2);
}

/* ---- Refusals ---- */

static tensor floats(sketch *s, int64_t a, int64_t b, int64_t c, int64_t d)
{
    return SKETCH(s, dunnage_tensor_broadcast, sketch_ordinary(s, F32, 0, NULL),
                  DUNNAGE_LIST(a, b, c, d));
}

#define ASSERT_REFUSED(status, words, q, k, v, ...)                                                \
    assert_fails(dunnage_op_attention(s->queue, q, k, v,                                           \
                                      DUNNAGE_OPTIONS(dunnage_attention_options, __VA_ARGS__),     \
                                      &(tensor){NULL}),                                            \
                 DUNNAGE_##status, words)

static void bad_arguments_are_named(void **state)
{
    sketch direct = sketch_direct(*state), *s = &direct;
    tensor q = floats(s, 2, 4, 3, 8), k = floats(s, 2, 2, 5, 8), wide = floats(s, 2, 2, 5, 513);
    tensor endless = floats(s, 2, 2, (1 << 28) + 1, 8), pool = floats(s, 9, 6, 2, 8);
    tensor table = sketch_ordinary(s, DUNNAGE_INT32, DUNNAGE_LIST(2, 3));
    tensor bytes = sketch_ordinary(s, DUNNAGE_INT8, DUNNAGE_LIST(2, 2, 5, 8));
    tensor by_element =
        SKETCH(s, dunnage_tensor_with_quantization, bytes,
               DUNNAGE_OPTIONS(dunnage_quantization,
                               .scale = sketch_ordinary(s, F32, DUNNAGE_LIST(8)), .axis = 3));

    ASSERT_REFUSED(INVALID_ARGUMENT, "v is NULL", q, k, NULL, .causal = true);
    ASSERT_REFUSED(INVALID_ARGUMENT, "expected rank 4", q, table, k, .causal = true);
    ASSERT_REFUSED(INVALID_ARGUMENT, "head size of q", q, floats(s, 2, 2, 5, 7), k, .causal = true);
    ASSERT_REFUSED(INVALID_ARGUMENT, "v has shape", q, k, floats(s, 2, 2, 6, 8), .causal = true);
    ASSERT_REFUSED(INVALID_ARGUMENT, "3 heads", floats(s, 2, 3, 3, 8), k, k, .causal = true);
    ASSERT_REFUSED(UNSUPPORTED, "expected 1 to 512", q, k, wide, .causal = true);
    ASSERT_REFUSED(UNSUPPORTED, "over 2^28", q, endless, endless, .causal = true);
    ASSERT_REFUSED(UNSUPPORTED, "k is int8", q, bytes, bytes, .causal = true);
    ASSERT_REFUSED(UNSUPPORTED, "one scale for each", q, by_element, by_element, .causal = true);
    ASSERT_REFUSED(INVALID_ARGUMENT, "power of two", q, pool, pool, .page_table = table);
    ASSERT_REFUSED(INVALID_ARGUMENT, "lengths has shape [2, 3]", q, k, k, .lengths = table);
    ASSERT_REFUSED(INVALID_ARGUMENT, "mask is int32", q, k, k, .mask = table);
    ASSERT_REFUSED(INVALID_ARGUMENT, "mask: shape", q, k, k, .mask = q);
    ASSERT_REFUSED(INVALID_ARGUMENT, "scale is", q, k, k, .scale = NAN);
    ASSERT_REFUSED(INVALID_ARGUMENT, "softcap is -1", q, k, k, .softcap = -1);
    ASSERT_REFUSED(INVALID_ARGUMENT, "window is -1", q, k, k, .window = -1);
    ASSERT_REFUSED(INVALID_ARGUMENT, "has_first_position", q, k, k, .first_position = 1);
    sketch_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_options_give_the_definition),
        cmocka_unit_test(each_kernel_of_a_gpu_gives_the_definition),
        cmocka_unit_test(tensor_cores_give_the_definition),
        cmocka_unit_test(large_tiles_of_tensor_cores_give_the_definition),
        cmocka_unit_test(nothing_relies_on_float_controls),
        cmocka_unit_test(the_lowest_float_is_only_a_number),
        cmocka_unit_test(graphs_read_and_write_through_copies),
        cmocka_unit_test(bad_arguments_are_named),
    };
    cmocka_set_test_filter(getenv("DUNNAGE_TEST_ONLY"));
    return RUN_ON_DEVICES(tests);
}
