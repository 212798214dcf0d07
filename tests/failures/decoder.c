#include "failures/engine.h"

typedef struct decoder {
    dunnage_cache *cache;
    dunnage_sequence *sequences[3];
    dunnage_tensor *table, *slots, *entries;
} decoder;

/* Appends the entries, which hold `value`, through a program that has the pools as its states. */
static dunnage_status step(const test_device *on, decoder *d, dunnage_sequence *sequence,
                           float value)
{
    dunnage_graph *graph = NULL;
    dunnage_cache *bound = NULL;
    dunnage_program *program = NULL;
    dunnage_status status = dunnage_cache_extend(on->queue, 1, &sequence, 1, d->table, d->slots);
    AND(dunnage_tensor_write(on->queue, d->entries, &value, sizeof value));
    AND(dunnage_graph_create(on->device, NULL, &graph));
    AND(dunnage_graph_add_cache(graph, d->cache, &bound));
    AND(dunnage_op_append(dunnage_graph_queue(graph), dunnage_cache_keys(bound, 0), d->slots,
                          d->entries));
    AND(dunnage_graph_compile(graph, &program));
    AND(dunnage_program_run_with(on->queue, program,
                                 DUNNAGE_OPTIONS(dunnage_bindings, .state_count = 2,
                                                 .states = dunnage_cache_states(d->cache))));
    dunnage_program_release(program);
    dunnage_cache_release(bound);
    dunnage_graph_release(graph);
    return status;
}

dunnage_status use_a_cache(const test_device *on)
{
    decoder d = {0};
    dunnage_sequence **sequences = d.sequences;
    struct {
        uint8_t header[40];
        float keys[1], values[1];
    } saved;
    dunnage_status status = dunnage_cache_create(
        on->device, 1, 1, 1,
        DUNNAGE_OPTIONS(dunnage_cache_options, .dtype = DUNNAGE_FLOAT32, .pages = 1), &d.cache);
    AND(dunnage_tensor_create(on->device, DUNNAGE_INT32, DUNNAGE_LIST(1, 2), NULL, &d.table));
    AND(dunnage_tensor_create(on->device, DUNNAGE_INT32, DUNNAGE_LIST(1, 1), NULL, &d.slots));
    AND(dunnage_tensor_create(on->device, DUNNAGE_FLOAT32, DUNNAGE_LIST(1, 1, 1, 1), NULL,
                              &d.entries));
    AND(dunnage_sequence_create(d.cache, &sequences[0]));
    AND(step(on, &d, sequences[0], 7));
    AND(dunnage_sequence_fork(sequences[0], &sequences[1]));
    AND(dunnage_cache_extend(on->queue, 1, &sequences[1], 1, d.table, d.slots));
    AND(dunnage_sequence_truncate(sequences[1], 1));
    AND(dunnage_sequence_truncate(sequences[0], 0));
    AND(dunnage_cache_trim(on->queue, d.cache, 0));
    AND(dunnage_sequence_save(on->queue, sequences[1], &saved, sizeof saved));
    assert_true(status || saved.keys[0] == 7);
    AND(dunnage_sequence_restore(on->queue, d.cache, &saved, sizeof saved, &sequences[2]));
    AND(dunnage_queue_finish(on->queue));

    dunnage_cache_release(d.cache);
    for (size_t i = 0; i < 3; i++)
        dunnage_sequence_release(sequences[i]);
    dunnage_tensor_release(d.table);
    dunnage_tensor_release(d.slots);
    dunnage_tensor_release(d.entries);
    return status;
}
