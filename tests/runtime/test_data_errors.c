/* A bad index spoils what follows from it, and nothing else. */
#include "support/vectors.h"

#include "runtime/memory/tensor.h"

#define assert_spoilt(queue, vector, words)                                                        \
    assert_fails(                                                                                  \
        dunnage_tensor_read(queue, vector, (int32_t[8]){0}, dunnage_tensor_byte_count(vector)),    \
        DUNNAGE_OUT_OF_RANGE, words)

/* Gathers from four elements at `index` and the one after it. */
static void gather_from(dunnage_queue *queue, int32_t index, dunnage_tensor **result)
{
    dunnage_tensor *source = vector_from(queue, 4, 10), *indices = vector_from(queue, 2, index);
    assert_ok(dunnage_op_gather(queue, source, indices, 0, NULL, result));
    RELEASE(source, indices);
}

static void the_error_reaches_the_event_the_output_and_what_follows(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *bystander = vector_from(on->queue, 2, 1), *bad = NULL, *derived = NULL;
    gather_from(on->queue, 3, &bad);
    dunnage_event *raised = last_event(on->queue);
    assert_ok(dunnage_op_binary(on->queue, DUNNAGE_ADD, bad, bystander, &derived));
    dunnage_event *inherited = last_event(on->queue);
    vector_fill(on->queue, bystander, 0, 1, 8);
    dunnage_event *clean = last_event(on->queue);

    const char *words = "index 4 is out of range for an axis of extent 4";
    assert_fails(dunnage_event_wait(raised, DUNNAGE_FOREVER), DUNNAGE_OUT_OF_RANGE, words);
    assert_fails(dunnage_event_wait(inherited, DUNNAGE_FOREVER), DUNNAGE_OUT_OF_RANGE, words);
    assert_ok(dunnage_event_wait(clean, DUNNAGE_FOREVER));
    assert_ok(dunnage_queue_finish(on->queue));
    assert_spoilt(on->queue, bad, words);
    assert_spoilt(on->queue, derived, words);
    assert_spoilt(on->queue, derived, words);
    assert_vector(on->queue, bystander, 8, 2);

    dunnage_event_release(raised);
    dunnage_event_release(inherited);
    dunnage_event_release(clean);
    RELEASE(bystander, bad, derived);
}

static void overwriting_clears_exactly_what_it_covers(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *bad = NULL;
    gather_from(on->queue, -5, &bad);
    dunnage_tensor *first = vector_part(bad, 0, 1);
    vector_fill(on->queue, bad, 0, 1, 6);
    assert_vector(on->queue, first, 6);
    assert_spoilt(on->queue, bad, "index -5 ");
    assert_ok(dunnage_tensor_write(on->queue, bad, (int32_t[]){1, 2}, 8));
    assert_vector(on->queue, bad, 1, 2);
    RELEASE(bad, first);
}

static void a_strided_write_clears_only_its_own_view(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *x = vector_from(on->queue, 3, 0), *ends, *head = vector_part(x, 0, 2);
    assert_ok(dunnage_tensor_slice(x, 0, 0, 3, 2, &ends));
    gather_from(on->queue, 3, &ends);
    gather_from(on->queue, 1, &ends);
    assert_vector(on->queue, x, 11, 1, 12);

    gather_from(on->queue, 3, &head);
    gather_from(on->queue, 1, &ends);
    assert_spoilt(on->queue, x, "index 4 ");
    RELEASE(x, ends, head);
}

static void the_next_owner_of_the_memory_inherits_nothing(void **state)
{
    const test_device *on = *state;
    for (int wait = 0; wait < 2; wait++) {
        dunnage_tensor *x = vector_from(on->queue, 4, 0), *head = vector_part(x, 0, 2);
        const uint64_t address = dn_storage_address(x->storage);
        gather_from(on->queue, 9, &head);
        if (wait)
            assert_ok(dunnage_queue_finish(on->queue));
        RELEASE(head, x);

        assert_ok(dunnage_tensor_create(on->device, DUNNAGE_INT32, DUNNAGE_LIST(4), NULL, &x));
        assert_int_equal(dn_storage_address(x->storage), address);
        for (int parity = 0; parity < 2; parity++) {
            dunnage_tensor *half;
            assert_ok(dunnage_tensor_slice(x, 0, parity, 4, 2, &half));
            assert_ok(dunnage_op_fill(on->queue, half, dunnage_integer(parity)));
            RELEASE(half);
        }
        assert_vector(on->queue, x, 0, 1, 0, 1);
        RELEASE(x);
    }
}

static void many_errors_each_keep_their_own_words(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *old = NULL, *again = NULL;
    gather_from(on->queue, -5, &old);
    for (int i = 0; i < 100; i++)
        gather_from(on->queue, 3, &again);
    assert_spoilt(on->queue, old, "index -5 ");
    assert_spoilt(on->queue, again, "index 4 ");
    RELEASE(old, again);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_error_reaches_the_event_the_output_and_what_follows),
        cmocka_unit_test(overwriting_clears_exactly_what_it_covers),
        cmocka_unit_test(a_strided_write_clears_only_its_own_view),
        cmocka_unit_test(the_next_owner_of_the_memory_inherits_nothing),
        cmocka_unit_test(many_errors_each_keep_their_own_words),
    };
    return RUN_ON_DEVICES(tests);
}
