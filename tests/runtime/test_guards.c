#include "runtime/memory/fill.h"
#include "runtime/memory/tensor.h"
#include "support/bytes.h"

#include <string.h>

static test_device debugged(const test_device *like)
{
    return reopen_test_device(like, (dunnage_device_options){.debug_memory = true});
}

static void assert_verdict(const test_device *on, dunnage_memory_verdict verdict, const char *words)
{
    dunnage_memory_check check = {.struct_size = sizeof check};
    assert_ok(dunnage_device_check_memory(on->device, &check));
    if (check.verdict != verdict || !strstr(check.text, words))
        fail_msg("verdict %d \"%s\"; expected %d \"%s\"", check.verdict, check.text, verdict,
                 words);
}

/* What a kernel with a stray address would reach. */
static dn_storage stray(const dunnage_tensor *tensor, int64_t offset, uint64_t size)
{
    const dn_storage *storage = tensor->storage;
    return dn_storage_over(storage->device, storage->block, storage->offset + (uint64_t)offset,
                           size);
}

static void fresh_and_freed_memory_is_poisoned(void **state)
{
    test_device on = debugged(*state);
    for (int kind = 0; kind <= DUNNAGE_MEMORY_SHARED; kind++) {
        dunnage_tensor *tensor = new_bytes(&on, 1001, kind), *stale;
        assert_filled(&on, tensor, DUNNAGE_POISON_FRESH);
        assert_ok(dunnage_op_fill(on.queue, tensor, dunnage_integer(1)));
        dn_storage old = stray(tensor, 0, 1001);
        assert_ok(dn_tensor_wrap(&old, &tensor->view, &stale));
        dunnage_tensor_release(tensor);
        assert_filled(&on, stale, DUNNAGE_POISON_FREED);
        dunnage_tensor_release(stale);
    }
    assert_verdict(&on, DUNNAGE_MEMORY_INTACT, "planted faults were seen");
    close_test_device(&on);
}

static void stray_writes_are_found(void **state)
{
    static const struct {
        int64_t at;
        bool released;
        const char *words;
    } faults[] = {
        {1001, false, "storage 1, of 1001 bytes, was written past its end, at byte 1001"},
        {-1, false, "before its start, at byte -1"},
        {500, true, "after its release, at byte 500"},
    };
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        test_device on = debugged(*state);
        dunnage_tensor *tensor = new_bytes(&on, 1001, DUNNAGE_MEMORY_DEVICE);
        dn_storage around = stray(tensor, -16, 1100);
        if (faults[i].released)
            dunnage_tensor_release(tensor);
        const uint64_t at = (uint64_t)(16 + faults[i].at);
        assert_ok(dn_storage_fill(&around, (dn_range){at, at + 1}, 0));
        assert_verdict(&on, DUNNAGE_MEMORY_DAMAGED, faults[i].words);
        if (!faults[i].released)
            dunnage_tensor_release(tensor);
        close_test_device(&on);
    }
}

static const dn_backend_calls *real_calls;

/* Reads then give what staging held before, as they do on a driver with a coherence fault. */
static dunnage_status lose_copy(dn_backend *backend, dn_place to, dn_place from, uint64_t size,
                                dn_code *code)
{
    (void)size;
    return real_calls->prepare_copy(backend, to, from, 1, code);
}

static void a_blind_check_does_not_pass(void **state)
{
    assert_verdict(*state, DUNNAGE_MEMORY_NOT_ESTABLISHED, "not in the debug mode");
    test_device on = debugged(*state);
    real_calls = on.device->backend->calls;
    dn_backend_calls blind = *real_calls;
    blind.prepare_copy = lose_copy;
    on.device->backend->calls = &blind;
    assert_verdict(&on, DUNNAGE_MEMORY_NOT_ESTABLISHED, "could not be established: a ");
    on.device->backend->calls = real_calls;
    assert_verdict(&on, DUNNAGE_MEMORY_INTACT, "intact");
    close_test_device(&on);
}

static void resting_memory_gives_way_to_a_budget(void **state)
{
    test_device on = reopen_test_device(
        *state, (dunnage_device_options){.debug_memory = true, .memory_budget = MIB});
    for (int i = 0; i < 5; i++)
        dunnage_tensor_release(new_bytes(&on, 600 * KIB, DUNNAGE_MEMORY_DEVICE));
    assert_verdict(&on, DUNNAGE_MEMORY_INTACT, "intact");
    close_test_device(&on);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fresh_and_freed_memory_is_poisoned),
        cmocka_unit_test(stray_writes_are_found),
        cmocka_unit_test(a_blind_check_does_not_pass),
        cmocka_unit_test(resting_memory_gives_way_to_a_budget),
    };
    return RUN_ON_DEVICES(tests);
}
