#include "backend/placement.h"
#include "backend/vulkan/device.h"
#include "base/hash.h"
#include "base/thread.h"
#include "runtime/memory/tensor.h"
#include "support/bytes.h"

#include <dunnage/tools.h>

#include <stdlib.h>

static void sizes_and_alignments_round_trip(void **state)
{
    const test_device *on = *state;
    static const int64_t counts[] = {0, 1, 63, 1025, 300 * KIB + 1, 1300 * KIB + 3};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        const size_t size = (size_t)counts[i] * 4;
        uint8_t *data = noise((int64_t)size + 1, i), *back = noise((int64_t)size + 4, 0);
        const uint8_t before = back[2], after = back[size + 3];
        dunnage_tensor *tensor;
        assert_ok(dunnage_tensor_create(on->device, DUNNAGE_FLOAT32, 1, &counts[i], NULL, &tensor));
        write_bytes(on, tensor, data + 1);
        assert_holds(on, tensor, data + 1);
        assert_ok(dunnage_tensor_read(on->queue, tensor, back + 3, size));
        assert_true(memcmp(back + 3, data + 1, size) == 0);
        assert_true(back[2] == before && back[size + 3] == after);
        dunnage_tensor_release(tensor);
        free(data);
        free(back);
    }
}

static void copy_element(uint8_t *to, int64_t at, const uint8_t *from, int64_t index, int bits)
{
    if (bits >= 8) {
        memcpy(to + at * bits / 8, from + index * bits / 8, (size_t)bits / 8);
        return;
    }
    const int nibble = from[index / 2] >> index % 2 * 4 & 0xf, shift = (int)(at % 2) * 4;
    to[at / 2] = (uint8_t)((to[at / 2] & ~(0xf << shift)) | nibble << shift);
}

static int64_t position(const dn_view *view, int64_t index)
{
    int64_t at = view->offset;
    for (int axis = view->rank - 1; axis >= 0; index /= view->shape[axis--])
        at += index % view->shape[axis] * view->strides[axis];
    return at;
}

/* Writes through the view from an array with the layout `host`, or packed if that is NULL, and
 * reads it back the same way. Both views lie within `total` elements. */
static void check_views(const test_device *on, int64_t total, const dn_view *view,
                        const dn_view *host)
{
    const int bits = dunnage_dtype_bits(view->dtype);
    const int64_t size = total * bits / 8, count = dn_view_count(view);
    uint8_t *model = noise(size, 1), *source = noise(size, 2);
    uint8_t *back = noise(size, 3), *expected = noise(size, 3);
    dunnage_tensor *whole, *part;
    assert_ok(dunnage_tensor_create(on->device, view->dtype, 1, &total, NULL, &whole));
    assert_ok(dunnage_tensor_restride(whole, view->rank, view->shape, view->strides, view->offset,
                                      &part));
    write_bytes(on, whole, model);
    assert_ok(dunnage_queue_finish(on->queue));
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = host ? position(host, i) : i;
        copy_element(model, position(view, i), source, at, bits);
        copy_element(expected, at, source, at, bits);
    }

    if (host) {
        const int64_t origin = host->offset * bits / 8;
        assert_ok(dunnage_tensor_write_strided(on->queue, part, source + origin, host->strides));
        assert_ok(dunnage_tensor_read_strided(on->queue, part, back + origin, host->strides));
    } else {
        write_bytes(on, part, source);
        assert_ok(dunnage_tensor_read(on->queue, part, back, dunnage_tensor_byte_count(part)));
        if (bits == 4 && count % 2)
            expected[count / 2] &= 0xf;
    }
    assert_true(memcmp(back, expected, (size_t)size) == 0);
    assert_holds(on, whole, model);
    RELEASE(whole, part);
    free(model);
    free(source);
    free(back);
    free(expected);
}

static void small_views_on_either_side(void **state)
{
    static const dunnage_dtype dtypes[] = {DUNNAGE_INT4, DUNNAGE_UINT8, DUNNAGE_FLOAT64};
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
        const dunnage_dtype dtype = dtypes[i];
        const dn_view packed = {dtype, 2, 0, {5, 7}, {7, 1}}, odd = {dtype, 2, 3, {5, 7}, {7, 1}};
        const dn_view turned = {dtype, 2, 100, {5, 7}, {-2, 11}};
        check_views(*state, 256, &(dn_view){.dtype = dtype, .offset = 9}, NULL);
        check_views(*state, 256, &packed, NULL);
        check_views(*state, 256, &odd, NULL);
        check_views(*state, 256, &turned, NULL);
        check_views(*state, 256, &odd, &turned);
        check_views(*state, 256, &turned, &(dn_view){dtype, 2, 18, {5, 7}, {20, -3}});
    }
}

static void views_of_many_pieces(void **state)
{
    const dn_view rows = {DUNNAGE_INT64, 3, 5, {2, 3, 70001}, {70003, 140006, 1}};
    const dn_view flipped = {DUNNAGE_INT64, 3, 70000, {2, 3, 70001}, {210003, 70001, -1}};
    check_views(*state, 430000, &rows, NULL);
    check_views(*state, 430000, &rows, &flipped);
    check_views(*state, 2300000, &(dn_view){DUNNAGE_UINT4, 1, 1, {2200001}, {1}}, NULL);
    check_views(*state, 2300000, &(dn_view){DUNNAGE_UINT4, 2, 0, {3, 750001}, {750002, 1}}, NULL);
}

static void broadcasts_are_read_but_not_written(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *tensor = new_bytes(on, 3, DUNNAGE_MEMORY_DEVICE), *twice;
    uint8_t bytes[6] = {7};
    assert_ok(dunnage_tensor_write_strided(on->queue, tensor, bytes, (int64_t[]){0}));
    assert_ok(dunnage_tensor_broadcast(tensor, DUNNAGE_LIST(2, 3), &twice));
    assert_filled(on, twice, 7);
    assert_fails(dunnage_tensor_write(on->queue, twice, bytes, 6), DUNNAGE_INVALID_ARGUMENT,
                 "overlap");
    assert_fails(dunnage_tensor_read_strided(on->queue, tensor, bytes, (int64_t[]){0}),
                 DUNNAGE_INVALID_ARGUMENT, "overlap");
    RELEASE(tensor, twice);
}

/* The neighbours are last written by a kernel, so the host's own copy of them is stale. */
static void neighbours_in_an_atom_survive(void **state)
{
    const test_device *on = *state;
    uint8_t expected[768];
    memset(expected, 9, sizeof expected);
    memcpy(expected + 255, (uint8_t[]){1, 2, 3}, 3);
    for (int kind = 0; kind <= DUNNAGE_MEMORY_SHARED; kind++) {
        for (int busy = 0; busy < 2; busy++) {
            dunnage_tensor *tensor = new_bytes(on, 768, kind),
                           *three = slice_of(tensor, 255, 258, 1);
            write_bytes(on, tensor, (uint8_t[768]){0});
            assert_ok(dunnage_op_fill(on->queue, tensor, dunnage_integer(9)));
            if (!busy)
                assert_ok(dunnage_queue_finish(on->queue));
            write_bytes(on, three, expected + 255);
            assert_holds(on, tensor, expected);
            RELEASE(tensor, three);
        }
    }
}

static dunnage_status do_nothing(struct dn_backend *backend, dn_block *block, uint64_t offset,
                                 uint64_t size)
{
    (void)backend, (void)block, (void)offset, (void)size;
    return DUNNAGE_OK;
}

static bool survives_a_kernel(const test_device *on, uint64_t seed)
{
    uint8_t *data = noise(512, seed), back[512];
    dunnage_tensor *tensor = new_bytes(on, 512, DUNNAGE_MEMORY_DEVICE), *copy = NULL;
    write_bytes(on, tensor, data);
    assert_ok(dunnage_op_copy(on->queue, tensor, &copy));
    assert_ok(dunnage_tensor_read(on->queue, copy, back, sizeof back));
    const bool same = memcmp(data, back, sizeof back) == 0;
    RELEASE(tensor, copy);
    free(data);
    return same;
}

/* So the other tests would notice a missing one. */
static void a_dropped_flush_shows_where_memory_is_not_coherent(void **state)
{
    const test_device *on = *state;
    dn_memory *memory = on->device->backend->memory;
    const dunnage_device_profile *table = &memory->table;
    dn_memory_choices choices;
    assert_ok(dn_memory_explain(table, &choices));
    const int own = choices.device.type;
    const int written = dn_route_upload(table, own, 512).direct ? own : choices.upload.type;
    const int read = dn_route_readback(table, own, 512).direct ? own : choices.readback.type;
    const dn_memory saved = {.flush = memory->flush, .invalidate = memory->invalidate};
    assert_true(survives_a_kernel(on, 1));
    memory->flush = do_nothing;
    const bool without_flush = survives_a_kernel(on, 2);
    memory->flush = saved.flush;
    memory->invalidate = do_nothing;
    const bool without_invalidate = survives_a_kernel(on, 3);
    memory->invalidate = saved.invalidate;
    assert_int_equal(without_flush, !on->profile || dn_type_has(table, written, DN_TYPE_COHERENT));
    assert_int_equal(without_invalidate,
                     !on->profile || dn_type_has(table, read, DN_TYPE_COHERENT));
}

/* More than fills the ring, so that it must wait for its own earlier pieces. */
static void the_source_is_free_on_return(void **state)
{
    const test_device *on = *state;
    enum { PART = 100 * KIB, PARTS = 400 };
    uint8_t *expected = noise(PART * PARTS, 4), *source = noise(PART, 0);
    dunnage_tensor *all = new_bytes(on, PART * PARTS, DUNNAGE_MEMORY_DEVICE);
    dunnage_tensor *one = new_bytes(on, PART, DUNNAGE_MEMORY_DEVICE);
    for (int64_t i = 0; i < PARTS; i++) {
        dunnage_tensor *part = slice_of(all, i * PART, (i + 1) * PART, 1);
        write_bytes(on, one, memcpy(source, expected + i * PART, PART));
        memset(source, 0, PART);
        assert_ok(dunnage_queue_transfer(on->queue, one, part));
        dunnage_tensor_release(part);
    }
    uint8_t *back = noise(PART * PARTS, 0);
    assert_ok(dunnage_tensor_read(on->queue, all, back, PART * PARTS));
    assert_true(memcmp(back, expected, PART * PARTS) == 0);

    expected[0]++;
    write_bytes(on, all, expected);
    assert_ok(dunnage_tensor_read(on->queue, all, back, PART * PARTS));
    assert_true(memcmp(back, expected, PART * PARTS) == 0);
    RELEASE(all, one);
    free(expected);
    free(source);
    free(back);
}

static void staging_stays_small_whatever_is_loaded(void **state)
{
    if (!is_discrete(*state))
        skip();
    test_device on = reopen_test_device(*state, (dunnage_device_options){.threads = 2});
    const dunnage_device_profile table = table_of(&on);
    dn_memory_choices choices;
    assert_ok(dn_memory_explain(&table, &choices));
    uint8_t *weights = calloc(80 * MIB, 1);
    assert_non_null(weights);
    for (int64_t size = 80 * KIB; size <= 80 * MIB; size *= 4) {
        dunnage_tensor *tensor = new_bytes(&on, size, DUNNAGE_MEMORY_DEVICE);
        write_bytes(&on, tensor, weights);
        dunnage_tensor_release(tensor);
        dunnage_heap_usage host = {.struct_size = sizeof host};
        assert_ok(
            dunnage_device_get_heap_usage(on.device, table.types[choices.upload.type].heap, &host));
        assert_in_range(host.held_bytes, 1, 60 * MIB);
    }
    free(weights);
    close_test_device(&on);
}

static void more_than_a_ring_round_trips_at_any_alignment(void **state)
{
    if (!is_discrete(*state))
        skip();
    test_device on = reopen_test_device(*state, (dunnage_device_options){.threads = 2});
    const int64_t size = 33 * MIB + 5;
    uint8_t *data = noise(size + 1, 1), *back = calloc((size_t)size + 4, 1);
    assert_non_null(back);
    dunnage_tensor *tensor = new_bytes(&on, size, DUNNAGE_MEMORY_DEVICE);
    write_bytes(&on, tensor, data + 1);
    assert_ok(dunnage_tensor_read(on.queue, tensor, back + 3, (size_t)size));
    assert_true(memcmp(back + 3, data + 1, (size_t)size) == 0);
    assert_true(back[2] == 0 && back[size + 3] == 0);
    dunnage_tensor_release(tensor);
    free(data);
    free(back);
    close_test_device(&on);
}

static void one_thread_pins_large_memory_instead_of_copying_it(void **state)
{
    if (!is_discrete(*state))
        skip();
    test_device on = reopen_test_device(*state, (dunnage_device_options){.threads = 1});
    const int64_t size = 32 * MIB + 5;
    uint8_t *data = noise(size + 3, 8);
    dunnage_tensor *tensor = new_bytes(&on, size, DUNNAGE_MEMORY_DEVICE);
    write_bytes(&on, tensor, data + 3);
    assert_holds(&on, tensor, data + 3);
    const dunnage_counters counters = counters_of(on.device);
    assert_true(counters.staging_copies == 0 ||
                !dn_vk_device_of(on.device->backend)->extensions.external_memory_host);
    assert_int_equal(counters.uploaded_bytes, size);
    assert_int_equal(counters.downloaded_bytes, 2 * size);
    free(data);
    dunnage_tensor_release(tensor);
    close_test_device(&on);
}

static void staging_is_used_only_where_it_buys_something(void **state)
{
    const test_device *on = *state;
    const dunnage_device_profile table = table_of(on);
    dn_memory_choices choices;
    assert_ok(dn_memory_explain(&table, &choices));
    uint8_t *data = noise(64 * KIB, 5);
    dunnage_tensor *tensor = new_bytes(on, 64 * KIB, DUNNAGE_MEMORY_DEVICE);
    for (int run = 0; run < 2; run++) {
        assert_ok(dunnage_queue_finish(on->queue));
        const dunnage_counters before = counters_of(on->device);
        write_bytes(on, tensor, data);
        assert_int_equal(counters_of(on->device).staging_copies - before.staging_copies,
                         !choices.write.direct);
        assert_ok(dunnage_tensor_read(on->queue, tensor, data, 64 * KIB));
        const dunnage_counters after = counters_of(on->device);
        assert_int_equal(after.staging_copies - before.staging_copies,
                         !choices.write.direct + !choices.read.direct);
        assert_int_equal(after.uploaded_bytes - before.uploaded_bytes, 64 * KIB);
        assert_int_equal(after.downloaded_bytes - before.downloaded_bytes, 64 * KIB);
        assert_int_equal(after.allocations, before.allocations);
        assert_true(run == 0 || after.driver_allocations == before.driver_allocations);
    }
    dunnage_tensor_release(tensor);

    assert_ok(create_bytes(on, KIB, (dunnage_tensor_options){.often_written = true}, &tensor));
    dunnage_tensor_placement placement = {.struct_size = sizeof placement};
    assert_ok(dunnage_tensor_get_placement(tensor, &placement));
    const uint64_t staged = counters_of(on->device).staging_copies;
    write_bytes(on, tensor, data);
    assert_int_equal(counters_of(on->device).staging_copies - staged,
                     !(table.types[placement.type].flags & 2));
    assert_holds(on, tensor, data);
    dunnage_tensor_release(tensor);
    free(data);
}

static void small_uploads_share_submissions(void **state)
{
    const test_device *on = *state;
    uint8_t *data = noise(500 * 16, 6);
    dunnage_tensor *all = new_bytes(on, 500 * 16, DUNNAGE_MEMORY_DEVICE);
    const uint64_t before = counters_of(on->device).submissions;
    for (int64_t at = 0; at < 500 * 16; at += 16) {
        dunnage_tensor *part = slice_of(all, at, at + 16, 1);
        write_bytes(on, part, data + at);
        dunnage_tensor_release(part);
    }
    assert_ok(dunnage_queue_finish(on->queue));
    assert_in_range(counters_of(on->device).submissions - before, 0, 10);
    assert_holds(on, all, data);
    dunnage_tensor_release(all);
    free(data);
}

static void a_data_error_reaches_the_reader_until_overwritten(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *table = new_bytes(on, 4, DUNNAGE_MEMORY_DEVICE), *result = NULL;
    dunnage_tensor *indices = new_bytes(on, 2, DUNNAGE_MEMORY_DEVICE);
    write_bytes(on, table, "abcd");
    write_bytes(on, indices, (uint8_t[]){1, 77});
    assert_ok(dunnage_op_gather(on->queue, table, indices, 0, NULL, &result));
    uint8_t back[2] = {'x', 'y'};
    assert_fails(dunnage_tensor_read(on->queue, result, back, 2), DUNNAGE_OUT_OF_RANGE, "77");
    assert_memory_equal(back, "xy", 2);
    dunnage_tensor *first = slice_of(result, 0, 1, 1);
    write_bytes(on, first, "o");
    dunnage_tensor_release(first);
    assert_fails(dunnage_tensor_read(on->queue, result, back, 2), DUNNAGE_OUT_OF_RANGE, "77");
    write_bytes(on, result, "ok");
    assert_holds(on, result, "ok");
    RELEASE(table, indices, result);
}

typedef struct worker {
    const test_device *on;
    uint64_t seed;
    bool right;
} worker;

static void *round_trips(void *context)
{
    worker *self = context;
    self->right = true;
    for (int round = 0; round < 20 && self->right; round++) {
        const size_t size = 1 + dn_random_next(&self->seed) % (1200 * KIB);
        uint8_t *data = noise((int64_t)size, self->seed), *back = noise((int64_t)size, 0);
        dunnage_tensor *tensor = NULL;
        self->right =
            !create_bytes(self->on, (int64_t)size, (dunnage_tensor_options){0}, &tensor) &&
            !dunnage_tensor_write(self->on->queue, tensor, data, size) &&
            !dunnage_tensor_read(self->on->queue, tensor, back, size) &&
            memcmp(data, back, size) == 0;
        dunnage_tensor_release(tensor);
        if (round % 8 == 0)
            dunnage_device_trim(self->on->device);
        free(data);
        free(back);
    }
    return NULL;
}

static void threads_transfer_at_once(void **state)
{
    worker workers[3];
    dn_thread threads[3];
    for (int i = 0; i < 3; i++) {
        workers[i] = (worker){*state, (uint64_t)i << 32, false};
        assert_ok(dn_thread_start(round_trips, &workers[i], &threads[i]));
    }
    for (int i = 0; i < 3; i++)
        dn_thread_join(threads[i]);
    assert_true(workers[0].right && workers[1].right && workers[2].right);
}

static void wrong_arguments_are_named(void **state)
{
    const test_device *on = *state;
    dunnage_queue *queue = on->queue;
    const dunnage_status invalid = DUNNAGE_INVALID_ARGUMENT;
    dunnage_tensor *tensor;
    assert_ok(dunnage_tensor_create(on->device, DUNNAGE_INT32, DUNNAGE_LIST(4), NULL, &tensor));
    dunnage_tensor *even = slice_of(tensor, 0, 4, 2), *front = slice_of(tensor, 0, 2, 1);
    int32_t data[16] = {0};
    assert_fails(dunnage_tensor_write(NULL, tensor, data, 16), invalid, "queue is NULL");
    assert_fails(dunnage_tensor_read(queue, NULL, data, 16), invalid, "tensor is NULL");
    assert_fails(dunnage_tensor_write(queue, tensor, NULL, 16), invalid, "data is NULL");
    assert_fails(dunnage_tensor_read(queue, tensor, data, 15), invalid, "expected 16 bytes");
    assert_fails(dunnage_tensor_write_strided(queue, tensor, data, NULL), invalid, "strides");
    assert_fails(dunnage_tensor_write_strided(queue, tensor, data, (int64_t[]){INT64_MIN}), invalid,
                 "reach past");
    assert_fails(dunnage_tensor_write_strided(queue, tensor, (char *)data + 1, (int64_t[]){2}),
                 invalid, "aligned to 4");
    assert_fails(dunnage_queue_transfer(queue, tensor, front), invalid, "expected int32 [4]");
    assert_fails(dunnage_queue_transfer(queue, even, front), invalid, "from is not contiguous");
    assert_fails(dunnage_queue_transfer(queue, front, front), invalid, "overlap");

    test_device other =
        reopen_test_device(&(test_device){.id = "cpu"}, (dunnage_device_options){0});
    assert_fails(dunnage_tensor_read(other.queue, tensor, data, 16), invalid, "another device");
    close_test_device(&other);
    RELEASE(tensor, even, front);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_and_alignments_round_trip),
        cmocka_unit_test(small_views_on_either_side),
        cmocka_unit_test(views_of_many_pieces),
        cmocka_unit_test(broadcasts_are_read_but_not_written),
        cmocka_unit_test(neighbours_in_an_atom_survive),
        cmocka_unit_test(a_dropped_flush_shows_where_memory_is_not_coherent),
        cmocka_unit_test(the_source_is_free_on_return),
        cmocka_unit_test(staging_stays_small_whatever_is_loaded),
        cmocka_unit_test(more_than_a_ring_round_trips_at_any_alignment),
        cmocka_unit_test(one_thread_pins_large_memory_instead_of_copying_it),
        cmocka_unit_test(staging_is_used_only_where_it_buys_something),
        cmocka_unit_test(small_uploads_share_submissions),
        cmocka_unit_test(a_data_error_reaches_the_reader_until_overwritten),
        cmocka_unit_test(threads_transfer_at_once),
        cmocka_unit_test(wrong_arguments_are_named),
    };
    return RUN_ON_PROFILES(tests);
}
