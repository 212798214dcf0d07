#include "runtime/memory/tensor.h"
#include "support/bytes.h"
#include "support/profiles.h"

#include <stdlib.h>
#include <unistd.h>

static const dunnage_tensor_options plain = {0};

static dunnage_tensor_placement placement_of(const dunnage_tensor *tensor)
{
    dunnage_tensor_placement placement = {.struct_size = sizeof placement};
    assert_ok(dunnage_tensor_get_placement(tensor, &placement));
    return placement;
}

static dunnage_heap_usage usage_of(const test_device *on, uint32_t heap)
{
    dunnage_heap_usage usage = {.struct_size = sizeof usage};
    assert_ok(dunnage_device_get_heap_usage(on->device, heap, &usage));
    return usage;
}

static void tensors_share_blocks_which_coalesce_and_trim(void **state)
{
    test_device on = reopen_test_device(*state, (dunnage_device_options){0});
    const uint64_t blocks = counters_of(on.device).driver_allocations;
    dunnage_tensor *tensors[1000];
    for (int i = 0; i < 1000; i++)
        tensors[i] = new_bytes(&on, 4000, DUNNAGE_MEMORY_DEVICE);
    const uint32_t heap = table_of(&on).types[placement_of(tensors[0]).type].heap;
    const dunnage_heap_usage full = usage_of(&on, heap);
    assert_true(full.used_bytes >= 1000 * 4096 && full.held_bytes >= full.used_bytes);
    assert_true(full.budget_bytes >= full.held_bytes);

    for (int i = 0; i < 1000; i++)
        dunnage_tensor_release(tensors[i * 7 % 1000]);
    assert_int_equal(usage_of(&on, heap).used_bytes, full.used_bytes - 1000 * 4096);
    for (int i = 0; i < 4; i++)
        tensors[i] = new_bytes(&on, MIB, DUNNAGE_MEMORY_DEVICE);
    assert_int_equal(counters_of(on.device).driver_allocations, blocks + 1);
    for (int i = 0; i < 4; i++)
        dunnage_tensor_release(tensors[i]);

    dunnage_device_trim(on.device);
    assert_int_equal(usage_of(&on, heap).held_bytes, full.held_bytes - 4 * MIB);
    assert_fails(dunnage_device_get_heap_usage(on.device, 16, NULL), DUNNAGE_OUT_OF_RANGE,
                 "heap is 16");
    close_test_device(&on);
}

static void growing_sizes_do_not_pile_up(void **state)
{
    test_device on = reopen_test_device(*state, (dunnage_device_options){0});
    for (int64_t size = 8 * MIB; size <= 64 * MIB; size += 8 * MIB) {
        dunnage_tensor *tensor = new_bytes(&on, size, DUNNAGE_MEMORY_DEVICE);
        const uint32_t heap = table_of(&on).types[placement_of(tensor).type].heap;
        assert_in_range(usage_of(&on, heap).held_bytes, size, size + 7 * MIB);
        dunnage_tensor_release(tensor);
    }
    close_test_device(&on);
}

static void memory_is_reused_while_work_is_queued(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *copies[8] = {0};
    dunnage_tensor *first = new_bytes(on, 64 * KIB, DUNNAGE_MEMORY_DEVICE);
    const uint64_t address = dn_storage_address(first->storage);
    for (int i = 0; i < 8; i++)
        copies[i] = new_bytes(on, 64 * KIB, DUNNAGE_MEMORY_DEVICE);
    dunnage_tensor_release(first);
    for (int i = 0; i < 8; i++) {
        dunnage_tensor *passing = new_bytes(on, 64 * KIB, DUNNAGE_MEMORY_DEVICE);
        assert_int_equal(dn_storage_address(passing->storage), address);
        assert_ok(dunnage_op_fill(on->queue, passing, dunnage_integer(i)));
        assert_ok(dunnage_op_copy(on->queue, passing, &copies[i]));
        dunnage_tensor_release(passing);
    }
    dunnage_device_trim(on->device);
    for (int i = 0; i < 8; i++) {
        assert_filled(on, copies[i], (uint8_t)i);
        dunnage_tensor_release(copies[i]);
    }
}

static void options_align_and_zero(void **state)
{
    const test_device *on = *state;
    for (int kind = 0; kind <= DUNNAGE_MEMORY_SHARED; kind++) {
        dunnage_tensor *tensor = new_bytes(on, 200 * KIB, kind);
        assert_ok(dunnage_op_fill(on->queue, tensor, dunnage_integer(5)));
        dunnage_tensor_release(tensor);
        const uint64_t uploaded = counters_of(on->device).uploaded_bytes;
        const dunnage_tensor_options options = {.memory = kind, .zeroed = true, .alignment = 65536};
        assert_ok(create_bytes(on, 1001, options, &tensor));
        assert_int_equal(dn_storage_address(tensor->storage) % 65536, 0);
        assert_int_equal(counters_of(on->device).uploaded_bytes, uploaded);
        assert_filled(on, tensor, 0);
        dunnage_tensor_release(tensor);
    }

    dunnage_tensor *none;
    const dunnage_status invalid = DUNNAGE_INVALID_ARGUMENT;
    assert_fails(create_bytes(on, 1, (dunnage_tensor_options){.alignment = 48}, &none), invalid,
                 "alignment is 48");
    assert_fails(create_bytes(on, 1, (dunnage_tensor_options){.memory = 3}, &none), invalid,
                 "memory is 3");
    assert_fails(
        create_bytes(on, 1, (dunnage_tensor_options){.memory = 1, .exportable = true}, &none),
        invalid, "exclude each other");
    assert_fails(create_bytes(on, (int64_t)1 << 54, plain, &none), DUNNAGE_OUT_OF_MEMORY,
                 "largest allocation");
}

static void an_arena_bumps_and_resets(void **state)
{
    const test_device *on = *state;
    dunnage_arena *arena;
    assert_ok(dunnage_arena_create(on->device, 1024, &arena));
    const dunnage_tensor_options options = {.arena = arena};
    dunnage_tensor *a, *b, *c, *copy = NULL;
    assert_ok(create_bytes(on, 300, options, &a));
    assert_ok(create_bytes(on, 1, options, &b));
    assert_int_equal(dunnage_arena_used(arena), 768);
    assert_fails(create_bytes(on, 257, options, &c), DUNNAGE_OUT_OF_MEMORY, "256 of 1024");

    assert_ok(dunnage_op_fill(on->queue, a, dunnage_integer(1)));
    assert_ok(dunnage_op_copy(on->queue, a, &copy));
    dunnage_arena_reset(arena);
    assert_ok(create_bytes(on, 1024, options, &c));
    dunnage_arena_release(arena);
    assert_ok(dunnage_op_fill(on->queue, c, dunnage_integer(2)));
    assert_filled(on, copy, 1);
    assert_filled(on, b, 2);
    RELEASE(a, b, c, copy);
}

static void a_budget_shrinks_blocks_then_refuses(void **state)
{
    test_device on = reopen_test_device(*state, (dunnage_device_options){.memory_budget = 3 * MIB});
    dunnage_tensor *small = new_bytes(&on, 1000, DUNNAGE_MEMORY_DEVICE), *large;
    assert_fails(create_bytes(&on, 3 * MIB, plain, &large), DUNNAGE_OUT_OF_MEMORY,
                 "budget of 3145728");
    assert_ok(create_bytes(&on, 3 * MIB - 64 * KIB, plain, &large));
    assert_ok(dunnage_op_fill(on.queue, small, dunnage_integer(3)));
    RELEASE(small, large);
    assert_ok(create_bytes(&on, 3 * MIB, plain, &large));
    assert_int_equal(counters_of(on.device).spills, 0);
    dunnage_tensor_release(large);
    close_test_device(&on);
}

static void a_spill_is_allowed_and_counted_or_refused(void **state)
{
    dunnage_device_options options = {.memory_budget = MIB, .allow_spill = true};
    test_device on = reopen_test_device(*state, options);
    dunnage_tensor *fits = new_bytes(&on, MIB, DUNNAGE_MEMORY_DEVICE);
    dunnage_tensor *spilled = new_bytes(&on, 1000, DUNNAGE_MEMORY_DEVICE);
    assert_false(placement_of(fits).spilled);
    assert_true(placement_of(spilled).spilled);
    assert_int_equal(counters_of(on.device).spills, 1);
    assert_ok(dunnage_op_fill(on.queue, spilled, dunnage_integer(4)));
    assert_filled(&on, spilled, 4);
    RELEASE(fits, spilled);
    close_test_device(&on);

    options.strict_memory = true;
    on = reopen_test_device(*state, options);
    assert_fails(create_bytes(&on, 2 * MIB, plain, &spilled), DUNNAGE_OUT_OF_MEMORY, "strict mode");
    close_test_device(&on);
}

static dunnage_status (*real_allocate)(struct dn_backend *, dn_memory_use, uint64_t, dn_block **);

static dunnage_status refuse_large(struct dn_backend *backend, dn_memory_use use, uint64_t size,
                                   dn_block **block)
{
    if (size > MIB && use == DN_MEMORY_COMPUTE)
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY, "out of device memory");
    return real_allocate(backend, use, size, block);
}

static void a_refused_block_is_asked_for_smaller(void **state)
{
    test_device on = reopen_test_device(*state, (dunnage_device_options){0});
    real_allocate = on.device->backend->memory->allocate;
    on.device->backend->memory->allocate = refuse_large;
    dunnage_tensor *tensor;
    assert_fails(create_bytes(&on, 2 * MIB, plain, &tensor), DUNNAGE_OUT_OF_MEMORY,
                 "out of device");
    assert_ok(create_bytes(&on, 1000, (dunnage_tensor_options){.zeroed = true}, &tensor));
    assert_int_equal(tensor->storage->block->size, MIB);
    assert_filled(&on, tensor, 0);
    dunnage_tensor_release(tensor);
    close_test_device(&on);
}

static test_device with_small_heap(const test_device *like, const char *name, uint32_t heap,
                                   bool strict)
{
    dunnage_device_profile profile = *test_profile(name);
    profile.heaps[heap].size = 16 * MIB;
    profile.heaps[0].size = heap == 2 ? 12 * MIB : profile.heaps[0].size;
    return reopen_test_device(
        like, (dunnage_device_options){.profile = &profile, .strict_memory = strict});
}

static void a_full_heap_falls_back_only_where_memory_is_unified(void **state)
{
    if (table_of(*state).kind == DUNNAGE_DEVICE_CPU)
        skip();
    for (int variant = 0; variant < 6; variant++) {
        const bool card = variant / 2 == 0, strict = variant / 2 == 2;
        test_device on = with_small_heap(*state, card ? "discrete" : "apu", card ? 2 : 1, strict);
        dunnage_tensor *first = new_bytes(&on, 10 * MIB, DUNNAGE_MEMORY_DEVICE), *second = NULL;
        assert_int_equal(placement_of(first).type, card ? 4 : 2);
        const dunnage_status status =
            create_bytes(&on, (variant % 2 ? 20 : 10) * MIB, plain, &second);
        if (card || strict)
            assert_fails(status, DUNNAGE_OUT_OF_MEMORY, card ? "heap 2 has" : "strict mode");
        else
            assert_int_equal(placement_of(second).type, 1);
        assert_int_equal(counters_of(on.device).fallbacks, !card && !strict);
        RELEASE(first, second);
        close_test_device(&on);
    }
}

static void a_profile_keeps_the_stricter_limits(void **state)
{
    const dunnage_device_profile real = table_of(*state);
    if (real.kind == DUNNAGE_DEVICE_CPU)
        skip();
    dunnage_device_profile profile = *test_profile("discrete");
    profile.largest_allocation = 3 * MIB;
    profile.push_constant_bytes = 1 << 20;
    test_device on = reopen_test_device(*state, (dunnage_device_options){.profile = &profile});
    assert_int_equal(table_of(&on).workgroup_count[0], 65535);
    assert_true(table_of(&on).push_constant_bytes < 1 << 20);
    dunnage_tensor *tensor;
    assert_fails(create_bytes(&on, 3 * MIB + 1, plain, &tensor), DUNNAGE_OUT_OF_MEMORY,
                 "largest allocation, 3145728");
    uint8_t *data = noise(3 * MIB, 1);
    tensor = new_bytes(&on, 3 * MIB, DUNNAGE_MEMORY_DEVICE);
    write_bytes(&on, tensor, data);
    assert_holds(&on, tensor, data);
    free(data);
    dunnage_tensor_release(tensor);
    close_test_device(&on);
}

static void an_exportable_tensor_gives_a_descriptor(void **state)
{
    const test_device *on = *state;
    dunnage_export handle = {.struct_size = sizeof handle};
    dunnage_tensor *tensor = new_bytes(on, 8, DUNNAGE_MEMORY_DEVICE);
    assert_fails(dunnage_tensor_export(tensor, &handle), DUNNAGE_INVALID_ARGUMENT, "not created");
    dunnage_tensor_release(tensor);

    const dunnage_tensor_options options = {.exportable = true, .zeroed = true};
    const dunnage_status status = create_bytes(on, 5000, options, &tensor);
    if (status) {
        assert_fails(status, DUNNAGE_UNSUPPORTED, "cannot export");
        skip();
    }
    assert_filled(on, tensor, 0);
    assert_ok(dunnage_tensor_export(tensor, &handle));
    assert_true(handle.allocation_size >= handle.offset + 5000);
    assert_int_equal(close(handle.descriptor), 0);
    dunnage_tensor_release(tensor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_share_blocks_which_coalesce_and_trim),
        cmocka_unit_test(growing_sizes_do_not_pile_up),
        cmocka_unit_test(memory_is_reused_while_work_is_queued),
        cmocka_unit_test(options_align_and_zero),
        cmocka_unit_test(an_arena_bumps_and_resets),
        cmocka_unit_test(a_budget_shrinks_blocks_then_refuses),
        cmocka_unit_test(a_spill_is_allowed_and_counted_or_refused),
        cmocka_unit_test(a_refused_block_is_asked_for_smaller),
        cmocka_unit_test(a_full_heap_falls_back_only_where_memory_is_unified),
        cmocka_unit_test(a_profile_keeps_the_stricter_limits),
        cmocka_unit_test(an_exportable_tensor_gives_a_descriptor),
    };
    return RUN_ON_DEVICES(tests);
}
