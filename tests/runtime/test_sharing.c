#include "base/hash.h"
#include "support/bytes.h"

#include "base/pages.h"

#include <stdlib.h>

enum { SIZE = 3000 };

static uint8_t *map(const test_device *on, dunnage_tensor *tensor, dunnage_access_mode mode)
{
    void *data = NULL;
    assert_ok(dunnage_tensor_map(on->queue, tensor, mode, &data));
    return data;
}

static void take_a_turn(const test_device *on, dunnage_tensor *part, uint8_t *model, int64_t step,
                        uint64_t choice)
{
    const int64_t count = dunnage_tensor_element_count(part);
    const uint8_t value = (uint8_t)(choice >> 8);
    const dunnage_access_mode mode = 1 + (choice >> 16) % 4;
    uint8_t packed[SIZE], *mapped = NULL;
    for (int64_t i = 0; i < count; i++)
        packed[i] = model[i * step];
    bool writes = true;
    switch (choice % 6) {
    case 0:
        assert_ok(dunnage_op_fill(on->queue, part, dunnage_integer(value)));
        break;
    case 1:
        write_bytes(on, part, memset(packed, value, sizeof packed));
        break;
    case 2:
        assert_holds(on, part, packed);
        return;
    case 3:
        assert_ok(dunnage_tensor_prefetch(on->queue, part, value % 2));
        return;
    default:
        mapped = map(on, part, mode);
        writes = mode != DUNNAGE_ACCESS_READ;
    }
    for (int64_t i = 0; i < count; i++) {
        if (mapped && mode != DUNNAGE_ACCESS_DISCARD)
            assert_int_equal(mapped[i * step], packed[i]);
        if (mapped && writes)
            mapped[i * step] = value;
        if (writes)
            model[i * step] = value;
    }
    if (mapped)
        assert_ok(dunnage_tensor_unmap(part));
}

static void host_and_device_take_random_turns(void **state)
{
    const test_device *on = *state;
    uint64_t random = 3;
    for (int kind = DUNNAGE_MEMORY_HOST; kind <= DUNNAGE_MEMORY_SHARED; kind++) {
        uint8_t *model = noise(SIZE, 1);
        dunnage_tensor *tensor = new_bytes(on, SIZE, kind);
        write_bytes(on, tensor, model);
        for (int turn = 0; turn < 400; turn++) {
            const int64_t start = (int64_t)(dn_random_next(&random) % SIZE);
            const int64_t step = turn % 3 ? 1 : 3;
            dunnage_tensor *part =
                slice_of(tensor, start, start + 1 + (int64_t)(dn_random_next(&random) % 700), step);
            take_a_turn(on, part, model + start, step, dn_random_next(&random));
            dunnage_tensor_release(part);
        }
        assert_holds(on, tensor, model);
        dunnage_tensor_release(tensor);
        free(model);
    }
}

static void assert_moved(const test_device *on, dunnage_counters *since, uint64_t up, uint64_t down)
{
    const dunnage_counters now = counters_of(on->device);
    assert_int_equal(now.uploaded_bytes - since->uploaded_bytes, is_discrete(on) ? up : 0);
    assert_int_equal(now.downloaded_bytes - since->downloaded_bytes, is_discrete(on) ? down : 0);
    *since = now;
}

static void shared_memory_moves_only_what_is_stale(void **state)
{
    const test_device *on = *state;
    dunnage_counters since = counters_of(on->device);
    dunnage_tensor *tensor = new_bytes(on, SIZE, DUNNAGE_MEMORY_SHARED), *copy = NULL;
    assert_int_equal(counters_of(on->device).allocations - since.allocations,
                     is_discrete(on) ? 2 : 1);
    dunnage_tensor *front = slice_of(tensor, 0, 100, 1);

    void *first = NULL;
    assert_ok(dunnage_tensor_map(on->queue, tensor, DUNNAGE_ACCESS_DISCARD, &first));
    const uint8_t *pointer = memset(first, 1, SIZE);
    assert_ok(dunnage_tensor_unmap(tensor));
    assert_moved(on, &since, 0, 0);
    assert_ok(dunnage_tensor_prefetch(on->queue, front, DUNNAGE_MEMORY_DEVICE));
    assert_moved(on, &since, 100, 0);
    for (int run = 0; run < 5; run++) {
        assert_ok(dunnage_op_copy(on->queue, tensor, &copy));
        assert_ok(dunnage_op_fill(on->queue, front, dunnage_integer(2)));
        assert_moved(on, &since, run ? 0 : SIZE - 100, 0);
    }
    for (int run = 0; run < 2; run++) {
        assert_ptr_equal(map(on, tensor, DUNNAGE_ACCESS_READ), pointer);
        assert_true(pointer[99] == 2 && pointer[100] == 1);
        assert_ok(dunnage_tensor_unmap(tensor));
        assert_moved(on, &since, 0, run ? 0 : 100);
    }
    assert_ok(dunnage_op_fill(on->queue, tensor, dunnage_integer(3)));
    map(on, tensor, DUNNAGE_ACCESS_DISCARD);
    assert_moved(on, &since, 0, 0);
    RELEASE(tensor, front, copy);
}

static void kernels_on_host_memory_count_as_traffic(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *host = new_bytes(on, SIZE, DUNNAGE_MEMORY_HOST), *local = NULL;
    uint8_t *data = noise(SIZE, 2);
    assert_ok(dunnage_queue_finish(on->queue));
    dunnage_counters since = counters_of(on->device);
    write_bytes(on, host, data);
    assert_moved(on, &since, 0, 0);
    assert_ok(dunnage_op_copy(on->queue, host, &local));
    assert_moved(on, &since, SIZE, 0);
    assert_ok(dunnage_queue_transfer(on->queue, local, host));
    assert_moved(on, &since, 0, SIZE);
    assert_holds(on, host, data);
    RELEASE(host, local);
    free(data);
}

static void a_mapping_keeps_conflicts_out(void **state)
{
    const test_device *on = *state;
    const dunnage_status invalid = DUNNAGE_INVALID_ARGUMENT;
    dunnage_tensor *local = new_bytes(on, 4, DUNNAGE_MEMORY_DEVICE);
    void *data;
    assert_fails(dunnage_tensor_map(on->queue, local, DUNNAGE_ACCESS_READ, &data), invalid,
                 "device memory");
    for (int kind = DUNNAGE_MEMORY_HOST; kind <= DUNNAGE_MEMORY_SHARED; kind++) {
        dunnage_tensor *tensor = new_bytes(on, 4, kind), *empty = new_bytes(on, 0, kind);
        assert_fails(dunnage_tensor_unmap(tensor), invalid, "not mapped");
        assert_fails(dunnage_tensor_map(on->queue, tensor, 0, &data), invalid, "mode is 0");
        memset(map(on, tensor, DUNNAGE_ACCESS_WRITE), 6, 4);
        assert_fails(dunnage_op_copy(on->queue, tensor, &local), invalid, "mapped for writing");
        assert_fails(dunnage_tensor_read(on->queue, tensor, &data, 4), invalid, "for writing");
        assert_ok(dunnage_tensor_unmap(tensor));

        map(on, tensor, DUNNAGE_ACCESS_READ);
        assert_filled(on, tensor, 6);
        assert_fails(dunnage_op_copy(on->queue, local, &tensor), invalid, "mapped for reading");
        assert_fails(dunnage_tensor_write(on->queue, tensor, "abcd", 4), invalid, "for reading");
        assert_ok(dunnage_tensor_unmap(tensor));

        assert_null(map(on, empty, DUNNAGE_ACCESS_READ_WRITE));
        assert_ok(dunnage_tensor_unmap(empty));
        RELEASE(tensor, empty);
    }
    dunnage_tensor_release(local);
}

static void count_release(void *context)
{
    ++*(int *)context;
}

static void lent_memory_is_used_in_place(void **state)
{
    const test_device *on = *state;
    int32_t *memory = dn_aligned_allocate(65536, 65536);
    assert_non_null(memory);
    for (int i = 0; i < 16; i++)
        memory[i] = i;
    int releases = 0;
    dunnage_wrap_options options = {sizeof options, true, count_release, &releases};
    dunnage_tensor *tensor;
    const dunnage_status status = dunnage_tensor_wrap_host(
        on->device, DUNNAGE_INT32, DUNNAGE_LIST(3), (int64_t[]){-2}, memory + 9, &options, &tensor);
    if (status) {
        dn_aligned_free(memory);
        assert_fails(status, DUNNAGE_UNSUPPORTED, "cannot import");
        skip();
    }
    assert_holds(on, tensor, (int32_t[]){9, 7, 5});
    assert_fails(dunnage_op_fill(on->queue, tensor, dunnage_integer(0)), DUNNAGE_INVALID_ARGUMENT,
                 "read-only");
    dunnage_tensor_release(tensor);

    options.read_only = false;
    assert_ok(dunnage_tensor_wrap_host(on->device, DUNNAGE_INT32, DUNNAGE_LIST(2), NULL, memory + 1,
                                       &options, &tensor));
    assert_ok(dunnage_op_fill(on->queue, tensor, dunnage_integer(-1)));
    assert_int_equal(releases, 1);
    dunnage_tensor_release(tensor);
    assert_int_equal(releases, 2);
    assert_memory_equal(memory, ((int32_t[]){0, -1, -1, 3}), 16);

    assert_fails(dunnage_tensor_wrap_host(on->device, DUNNAGE_INT32, DUNNAGE_LIST(2), NULL,
                                          (char *)memory + 2, &options, &tensor),
                 DUNNAGE_INVALID_ARGUMENT, "aligned to 4");
    assert_int_equal(releases, 2);
    dn_aligned_free(memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_and_device_take_random_turns),
        cmocka_unit_test(shared_memory_moves_only_what_is_stale),
        cmocka_unit_test(kernels_on_host_memory_count_as_traffic),
        cmocka_unit_test(a_mapping_keeps_conflicts_out),
        cmocka_unit_test(lent_memory_is_used_in_place),
    };
    return RUN_ON_PROFILES(tests);
}
