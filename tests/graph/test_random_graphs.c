/* Seeded random programs give the same outputs in a graph, under any set of passes, as when their
 * ops run one by one. They write into views, use states and ordinary tensors, and keep to small
 * integers, so that results are exact. DUNNAGE_TEST_SEEDS sets how many there are. */
#include "support/sketch.h"

#include "base/hash.h"
#include "base/integer.h"
#include "layout/view.h"
#include "support/check_move.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_OPS = 28, MOST_ELEMENTS = 2000, MOST_RANK = 5, PASS_SETS = 2 << DUNNAGE_PASS_BARRIERS };

/* No element of any tensor is larger in size, so no sum of products passes 2^24. */
enum { LIMIT = 60 };

typedef struct item {
    tensor x;
    bool writable;
} item;

typedef struct author {
    sketch *s;
    uint64_t random;
    const dunnage_graph_options *options;
    DN_ARRAY(item) items;
    DN_ARRAY(tensor) captured;
} author;

static int64_t below(author *a, int64_t limit)
{
    return (int64_t)(dn_random_next(&a->random) % (uint64_t)limit);
}

static dn_view shape_of(tensor x)
{
    dn_view view;
    assert_ok(dn_view_contiguous(DUNNAGE_FLOAT32, dunnage_tensor_rank(x), dunnage_tensor_shape(x),
                                 &view));
    return view;
}

static int any_axis(author *a, tensor x)
{
    return (int)below(a, dunnage_tensor_rank(x));
}

/* Mostly the latest, so that chains form. */
static item pick(author *a)
{
    const int64_t count = (int64_t)a->items.count;
    return a->items.items[count - 1 - (below(a, 3) ? 0 : below(a, count))];
}

static item fresh(author *a, const dn_view *shape)
{
    switch (below(a, 6)) {
    case 0:
        return (item){sketch_constant(a->s, DUNNAGE_FLOAT32, shape->rank, shape->shape), false};
    case 1:
        assert_ok(DN_ARRAY_PUSH(&a->captured,
                                sketch_ordinary(a->s, DUNNAGE_FLOAT32, shape->rank, shape->shape)));
        return (item){a->captured.items[a->captured.count - 1], true};
    case 2:
        return (item){sketch_state(a->s, DUNNAGE_FLOAT32, shape->rank, shape->shape), true};
    default:
        return (item){sketch_input(a->s, DUNNAGE_FLOAT32, shape->rank, shape->shape),
                      !a->options->bind_inputs};
    }
}

/* An earlier tensor of this shape, but for one axis, or else a new one. */
static tensor partner(author *a, tensor x, int free_axis)
{
    dn_view wanted = shape_of(x);
    const size_t start = (size_t)below(a, (int64_t)a->items.count);
    for (size_t i = 0; i < a->items.count; i++) {
        tensor other = a->items.items[(start + i) % a->items.count].x;
        dn_view shape = shape_of(other);
        if (free_axis >= 0)
            shape.shape[free_axis] = wanted.shape[free_axis];
        if (dn_view_same_shape(&shape, &wanted) && (other != x || below(a, 4) == 0))
            return other;
    }
    return fresh(a, &wanted).x;
}

static tensor tame(author *a, tensor x)
{
    const float limit = LIMIT, lowest = -LIMIT;
    x = sketch_binary(a->s, DUNNAGE_MIN, x, sketch_given(a->s, DUNNAGE_FLOAT32, 0, NULL, &limit));
    return sketch_binary(a->s, DUNNAGE_MAX, sketch_given(a->s, DUNNAGE_FLOAT32, 0, NULL, &lowest),
                         x);
}

static item view(author *a, item from)
{
    sketch *s = a->s;
    const dn_view shape = shape_of(from.x);
    const int64_t axis = any_axis(a, from.x), extent = shape.shape[axis];
    int64_t axes[DN_MAX_RANK];
    switch (below(a, 3)) {
    case 0:
        for (int i = 0; i < shape.rank; i++) {
            axes[i] = i;
            const int64_t other = below(a, i + 1), moved = axes[other];
            axes[other] = i;
            axes[i] = moved;
        }
        from.x = SKETCH(s, dunnage_tensor_permute, from.x, shape.rank, axes);
        break;
    case 1:
        from.x = SKETCH(s, dunnage_tensor_flip, from.x, 1, &axis);
        break;
    default: {
        const int64_t start = below(a, (extent + 1) / 2), step = 1 + below(a, 3) / 2;
        from.x = SKETCH(s, dunnage_tensor_slice, from.x, (int)axis, start,
                        start + 1 + below(a, extent), step);
    }
    }
    return from;
}

static tensor reshape(author *a, tensor x)
{
    int64_t shape[MOST_RANK] = {1, 1, 1, 1, 1}, left = dunnage_tensor_element_count(x);
    const int rank = 1 + (int)below(a, MOST_RANK);
    for (int64_t factor = 2; left > 1; factor++) {
        for (; left % factor == 0; left /= factor)
            shape[below(a, rank)] *= factor;
    }
    /* Whether a reshape is a view depends on the layout, and later writes would tell. */
    x = SKETCH(a->s, dunnage_op_copy, a->s->queue, x);
    return SKETCH(a->s, dunnage_op_reshape, a->s->queue, x, rank, shape);
}

static tensor pad(author *a, tensor x)
{
    int64_t before[DN_MAX_RANK] = {0}, after[DN_MAX_RANK] = {0};
    const int first = any_axis(a, x), second = any_axis(a, x);
    before[first] = after[second] = 1 + below(a, 2);
    if (below(a, 4) == 0)
        return SKETCH(a->s, dunnage_op_roll, a->s->queue, x, before);
    const dunnage_pad_mode mode = (dunnage_pad_mode)below(a, 4);
    const int64_t value = mode == DUNNAGE_PAD_CONSTANT ? below(a, 3) : 0;
    return SKETCH(
        a->s, dunnage_op_pad, a->s->queue, x, before, after,
        DUNNAGE_OPTIONS(dunnage_pad_options, .mode = mode, .value = dunnage_integer(value)));
}

static tensor gather(author *a, tensor x)
{
    const int64_t count = 1 + below(a, 4);
    tensor indices = (below(a, 2) ? sketch_input : sketch_constant)(a->s, DUNNAGE_INT32, 1, &count);
    return SKETCH(a->s, dunnage_op_gather, a->s->queue, x, indices, any_axis(a, x),
                  DUNNAGE_OPTIONS(dunnage_index_options, .mode = DUNNAGE_INDEX_WRAP));
}

static tensor scatter(author *a, tensor x)
{
    const int32_t index = 0;
    tensor indices = sketch_given(a->s, DUNNAGE_INT32, DUNNAGE_LIST(1, 1), &index);
    tensor other = partner(a, x, 0);
    tensor updates = SKETCH(a->s, dunnage_tensor_slice, other, 0, -1, INT64_MAX, 1);
    return SKETCH(a->s, dunnage_op_scatter_nd, a->s->queue, x, indices, updates, NULL);
}

static tensor concat(author *a, tensor x)
{
    const int axis = dunnage_tensor_rank(x) > 1 && below(a, 2) ? 1 : any_axis(a, x);
    tensor parts[3];
    const size_t count = 1 + (size_t)below(a, 3), place = (size_t)below(a, (int64_t)count);
    for (size_t i = 0; i < count; i++)
        parts[i] = i == place ? x : partner(a, x, axis);
    return SKETCH(a->s, dunnage_op_concat, a->s->queue, count, parts, axis, NULL);
}

static tensor elementwise(author *a, tensor x)
{
    if (below(a, 3) == 0)
        return sketch_unary(a->s, below(a, 2) ? DUNNAGE_RELU : DUNNAGE_NEGATE, x);
    dn_view shape = shape_of(x);
    shape.shape[any_axis(a, x)] = 1;
    tensor other = below(a, 3) ? partner(a, x, -1) : fresh(a, &shape).x;
    const bool swapped = below(a, 2);
    const dunnage_binary function = (dunnage_binary)(DUNNAGE_ADD + below(a, 3));
    return tame(a, sketch_binary(a->s, function, swapped ? other : x, swapped ? x : other));
}

static tensor round_trip(author *a, tensor x)
{
    static const dunnage_dtype dtypes[] = {DUNNAGE_FLOAT16, DUNNAGE_INT8, DUNNAGE_INT4};
    x = SKETCH(a->s, dunnage_op_cast, a->s->queue, x, dtypes[below(a, 3)], NULL);
    x = below(a, 2) ? pad(a, x) : view(a, (item){x, false}).x;
    return SKETCH(a->s, dunnage_op_cast, a->s->queue, x, DUNNAGE_FLOAT32, NULL);
}

static tensor bitcast(author *a, tensor x, dunnage_dtype dtype)
{
    return SKETCH(a->s, dunnage_tensor_bitcast, x, dtype);
}

/* Whether rows are contiguous depends on the layout, so they are made to be. */
static tensor in_rows(author *a, tensor x)
{
    return SKETCH(a->s, dunnage_op_contiguous, a->s->queue, x);
}

/* Takes a tensor apart into narrower integers, or the bits of its floats as they stand. */
static tensor read_bits(author *a, tensor x)
{
    static const dunnage_dtype dtypes[] = {DUNNAGE_INT4, DUNNAGE_UINT8, DUNNAGE_INT16};
    /* Adding 0 leaves no −0, whose bits may depend on the order of a sum. */
    x = sketch_binary(a->s, DUNNAGE_ADD, x,
                      sketch_given(a->s, DUNNAGE_FLOAT32, 0, NULL, &(float){0}));
    if (below(a, 2))
        x = SKETCH(a->s, dunnage_op_cast, a->s->queue, x, DUNNAGE_FLOAT16, NULL);
    x = bitcast(a, in_rows(a, below(a, 2) ? x : pad(a, x)), dtypes[below(a, 3)]);
    if (below(a, 4) == 0)
        sketch_output(a->s, x);
    x = below(a, 2) ? view(a, (item){x, false}).x : below(a, 2) ? pad(a, x) : x;
    return tame(a, SKETCH(a->s, dunnage_op_cast, a->s->queue, x, DUNNAGE_FLOAT32, NULL));
}

/* Moves whole floats while they are integers of the same size, or rows of bytes. */
static tensor move_bits(author *a, tensor x)
{
    if (below(a, 2)) {
        x = bitcast(a, x, DUNNAGE_INT32);
        x = below(a, 2) ? gather(a, x) : view(a, (item){x, false}).x;
        return bitcast(a, SKETCH(a->s, dunnage_op_copy, a->s->queue, x), DUNNAGE_FLOAT32);
    }
    tensor parts[] = {x, partner(a, x, 0)};
    const dunnage_dtype dtype = below(a, 2) ? DUNNAGE_UINT8 : DUNNAGE_UINT4;
    for (size_t i = 0; i < DN_COUNT_OF(parts); i++)
        parts[i] = bitcast(a, in_rows(a, parts[i]), dtype);
    x = SKETCH(a->s, dunnage_op_concat, a->s->queue, DN_COUNT_OF(parts), parts, 0, NULL);
    return bitcast(a, in_rows(a, x), DUNNAGE_FLOAT32);
}

/* Clears some floats as bytes: often as many bytes as there are floats, which is not all. */
static tensor write_bits(author *a, tensor x)
{
    const dn_view shape = shape_of(x);
    tensor result = sketch_input(a->s, DUNNAGE_FLOAT32, shape.rank, shape.shape);
    result = SKETCH(a->s, dunnage_op_copy, a->s->queue, result);
    assert_ok(dunnage_op_copy(a->s->queue, x, &result));
    tensor flat = SKETCH(a->s, dunnage_tensor_flatten, result, 0, -1);
    tensor bytes = bitcast(a, flat, DUNNAGE_UINT8);
    const int64_t count = dn_view_count(&shape);
    tensor part = SKETCH(a->s, dunnage_tensor_slice, bytes, 0, 0,
                         count % 4 == 0 && below(a, 4) ? count : 4 * (1 + below(a, count)), 1);
    assert_ok(dunnage_op_fill(a->s->queue, part, dunnage_integer(0)));
    return result;
}

static tensor compute(author *a, tensor x)
{
    const dn_view shape = shape_of(x);
    const int64_t axis = any_axis(a, x), extent = shape.shape[shape.rank - 1];
    const int64_t kind = below(a, 6), window = 1 + 2 * below(a, 2);
    if (kind == 0)
        return SKETCH(a->s, dunnage_op_reduce, a->s->queue, DUNNAGE_REDUCE_MAX, x, 1, &axis);
    if (shape.rank == 4 && kind == 1)
        return sketch_pool(a->s, x, 3, 1);
    if (shape.rank == 4)
        return tame(a, sketch_conv(a->s, x, kind < 5 ? shape.shape[1] : 9, window, 1));
    tensor weights =
        sketch_constant(a->s, DUNNAGE_FLOAT32, DUNNAGE_LIST(extent, DN_MIN(extent, 12)));
    return tame(a, SKETCH(a->s, dunnage_op_matmul, a->s->queue, x, weights));
}

static tensor copy(author *a, tensor x)
{
    return SKETCH(a->s, dunnage_op_copy, a->s->queue, x);
}

static void overwrite(author *a, item target)
{
    if (below(a, 2))
        target = view(a, target);
    tensor source = partner(a, target.x, -1);
    switch (below(a, 3)) {
    case 0:
        assert_ok(dunnage_op_copy(a->s->queue, source, &target.x));
        break;
    case 1:
        assert_ok(dunnage_op_fill(a->s->queue, target.x, dunnage_integer(below(a, 9))));
        break;
    default:
        assert_ok(dunnage_op_binary(a->s->queue, DUNNAGE_MAX, target.x, source, &target.x));
    }
}

/* As a recurrent network ends its step: a state that was read takes a result. */
static void carry(author *a, tensor x)
{
    const dn_view shape = shape_of(x);
    tensor state = sketch_state(a->s, DUNNAGE_FLOAT32, shape.rank, shape.shape);
    assert_ok(DN_ARRAY_PUSH(&a->items, (item){state, true}));
    tensor old = below(a, 2) ? copy(a, state) : elementwise(a, state);
    tensor next = below(a, 2) ? x : tame(a, sketch_binary(a->s, DUNNAGE_ADD, state, x));
    assert_ok(dunnage_op_copy(a->s->queue, next, &state));
    assert_ok(DN_ARRAY_PUSH(&a->items, (item){old, true}));
}

static void write_program(author *a)
{
    static tensor (*const ops[])(author *, tensor) = {
        reshape,    pad,     gather,    scatter,   concat,      concat,
        concat,     copy,    compute,   compute,   elementwise, elementwise,
        round_trip, compute, read_bits, move_bits, write_bits};
    dn_view shape = {.rank = below(a, 2) ? 4 : 1 + (int)below(a, 3)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.shape[axis] = 1 + below(a, axis || shape.rank < 4 ? 6 : 2);
    assert_ok(DN_ARRAY_PUSH(&a->items, fresh(a, &shape)));

    const bool mutates = below(a, 2);
    for (int64_t left = 1 + below(a, MOST_OPS); left > 0; left--) {
        const item from = pick(a);
        const int64_t kind = below(a, 10);
        if (kind == 0 && mutates && from.writable)
            overwrite(a, from);
        else if (kind == 2 && mutates)
            carry(a, from.x);
        else if (kind == 1)
            sketch_output(a->s, from.x);
        const item made =
            kind < 4 ? view(a, from) : (item){ops[below(a, DN_COUNT_OF(ops))](a, from.x), true};
        if (kind > 1 && dunnage_tensor_element_count(made.x) <= MOST_ELEMENTS)
            assert_ok(DN_ARRAY_PUSH(&a->items, made));
    }
    sketch_output(a->s, a->items.items[a->items.count - 1].x);
    sketch_output(a->s, pick(a).x);
}

static void free_author(const author *a)
{
    free(a->items.items);
    free(a->captured.items);
    sketch_free(a->s);
}

static dunnage_graph_options draw_options(uint64_t seed, uint32_t disabled_passes)
{
    const uint64_t bits = dn_hash_mix(seed + 1);
    return *DUNNAGE_OPTIONS(dunnage_graph_options, .disabled_passes = disabled_passes,
                            .bind_inputs = bits % 4 == 0, .bind_outputs = bits / 4 % 4 == 0,
                            .layout = (dunnage_layout)(bits / 16 % 3),
                            .alignment = bits / 64 % 2 * 16, .effort = 100000);
}

static void check_options(const test_device *device, uint64_t seed,
                          const dunnage_graph_options *options)
{
    sketch graph = sketch_graph(device, options), direct = sketch_direct(device);
    author authors[] = {{&graph, seed, options, {0}, {0}}, {&direct, seed, options, {0}, {0}}};
    for (size_t i = 0; i < DN_COUNT_OF(authors); i++)
        write_program(&authors[i]);

    bool same = sketch_agrees(&graph, &direct, options);
    for (size_t i = 0; i < authors[0].captured.count; i++)
        same &= sketch_same(device, authors[0].captured.items[i], authors[1].captured.items[i]);
    if (!same)
        fail_msg("seed %" PRIu64 " differs with passes 0x%x off", seed, options->disabled_passes);

    for (size_t i = 0; i < DN_COUNT_OF(authors); i++)
        free_author(&authors[i]);
}

static void check_seed(const test_device *device, uint64_t seed, uint32_t disabled_passes)
{
    const dunnage_graph_options options = draw_options(seed, disabled_passes);
    check_options(device, seed, &options);
}

/* A software Vulkan device takes long to compile each new kernel. */
static uint64_t count_seeds(const test_device *device)
{
    const char *chosen = getenv("DUNNAGE_TEST_SEEDS");
    return chosen ? strtoull(chosen, NULL, 10) : is_cpu_device(device) ? 1024 : 6;
}

static void with_all_passes(void **state)
{
    for (uint64_t seed = 0; seed < count_seeds(*state); seed++)
        check_seed(*state, seed, 0);
}

static void with_some_passes_off(void **state)
{
    for (uint64_t seed = 0; seed < count_seeds(*state); seed++)
        check_seed(*state, seed, (uint32_t)(dn_hash_mix(seed + 7) % PASS_SETS));
}

static void with_every_set_of_passes(void **state)
{
    for (uint64_t seed = 0; seed <= count_seeds(*state) / PASS_SETS; seed++) {
        for (uint32_t disabled = 0; disabled < PASS_SETS; disabled++)
            check_seed(*state, seed, disabled);
    }
}

/* A buffer is then overwritten as soon as the plan says that its life is over. */
static void with_poison(void **state)
{
    test_device device = *(test_device *)*state;
    assert_ok(dunnage_device_open(
        device.id, DUNNAGE_OPTIONS(dunnage_device_options, .debug_memory = true), &device.device));
    assert_ok(dunnage_queue_create(device.device, NULL, &device.queue));
    for (uint64_t seed = 0; seed < count_seeds(&device) / 2; seed++)
        check_seed(&device, seed, 0);

    dunnage_memory_check check = {.struct_size = sizeof check};
    assert_ok(dunnage_device_check_memory(device.device, &check));
    assert_int_equal(check.verdict, DUNNAGE_MEMORY_INTACT);
    dunnage_queue_release(device.queue);
    dunnage_device_release(device.device);
}

/* Says whether that is less than the graph takes with no budget. */
static bool check_least_arena(const test_device *device, uint64_t seed)
{
    dunnage_graph_options options = draw_options(seed, 0);
    sketch graph = sketch_graph(device, &options);
    author a = {&graph, seed, &options, {0}, {0}};
    write_program(&a);
    const uint64_t whole = sketch_plan(&graph).arena_bytes;
    assert_ok(dunnage_graph_find_least(graph.graph, NULL, &options.arena_budget));
    free_author(&a);
    check_options(device, seed, &options);
    return options.arena_budget < whole;
}

/* Tiles then meet the views, aliases and types that no network has. */
static void with_the_least_arena(void **state)
{
    const uint64_t count = count_seeds(*state) / 4;
    uint64_t fitted = 0;
    for (uint64_t seed = 0; seed < count; seed++)
        fitted += check_least_arena(*state, seed);
    assert_true(fitted >= count / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_all_passes),
        cmocka_unit_test(with_some_passes_off),
        cmocka_unit_test(with_poison),
        cmocka_unit_test(with_the_least_arena),
        cmocka_unit_test(with_every_set_of_passes),
    };
    return RUN_ON_DEVICES(tests);
}
