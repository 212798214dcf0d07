#include "graph/weights.h"

#include "base/hash.h"
#include "base/integer.h"

#include <stdlib.h>

/* Few allocations, yet none that is hard to find. */
#define BANK_BYTES ((uint64_t)(256 * DN_MIB))

int dn_key_compare(const void *left, const void *right)
{
    const uint64_t *a = ((const dn_key *)left)->halves, *b = ((const dn_key *)right)->halves;
    const int half = a[0] == b[0];
    return (a[half] > b[half]) - (a[half] < b[half]);
}

static void absorb(dn_key *key, const void *data, size_t size)
{
    key->halves[0] = dn_hash_bytes(key->halves[0], data, size);
    key->halves[1] = dn_hash_bytes(dn_hash_mix(~key->halves[1]), data, size);
}

static dn_key first_key(const dn_ir *ir, size_t v)
{
    const dn_value *value = &ir->values.items[v];
    /* A constant that is only planned has no data, and is taken to differ from all others. */
    const bool unknown = value->kind == DN_VALUE_GIVEN && !value->data && value->size > 0;
    dn_key key = {{0}};
    const uint64_t identity[] = {value->size, value->owns_data,
                                 value->owns_data ? 0 : (uintptr_t)value->data, unknown ? v : 0};
    absorb(&key, identity, sizeof identity);
    if (value->owns_data)
        absorb(&key, value->data, value->size);
    return key;
}

static void find_keys(const dn_ir *ir, dn_key *keys)
{
    for (size_t v = 0; v < ir->values.count; v++) {
        if (ir->values.items[v].constant)
            keys[v] = first_key(ir, v);
    }
    for (size_t n = 0; n < ir->load_count; n++) {
        const dn_node *node = &ir->nodes.items[n];
        dn_key key = {{0}};
        for (size_t t = 0; t < node->term_count; t++)
            absorb(&key, node->terms[t].job, dn_compact_size(node->terms[t].job));
        for (dn_use_cursor use = {0}; dn_node_next(node, &use);)
            absorb(&key, &keys[use.value], sizeof *keys);
        keys[dn_node_result(node)] = key;
    }
}

/* The same key is listed in the order of its values, on every C library. */
static int compare_weights(const void *left, const void *right)
{
    const dn_weight *a = left, *b = right;
    const int order = dn_key_compare(a, b);
    return order ? order : (a->value > b->value) - (a->value < b->value);
}

static dunnage_status list_weights(const dn_ir *ir, const dn_key *keys, bool *listed,
                                   dn_weights *weights)
{
    for (size_t n = ir->load_count; n < ir->nodes.count; n++) {
        for (dn_use_cursor use = {0}; dn_node_next(&ir->nodes.items[n], &use);) {
            if (!ir->values.items[use.value].constant || listed[use.value])
                continue;
            listed[use.value] = true;
            dn_weight weight = {keys[use.value], use.value};
            weight.key.halves[1] += ir->values.items[use.value].home;
            DN_TRY(DN_ARRAY_PUSH(weights, weight));
        }
    }
    if (weights->count > 0)
        qsort(weights->items, weights->count, sizeof *weights->items, compare_weights);
    return DUNNAGE_OK;
}

dunnage_status dn_weights_find(const dn_ir *ir, dn_weights *weights)
{
    dn_key *keys = DN_TABLE(dn_key, ir->values.count);
    bool *listed = DN_TABLE(bool, ir->values.count);
    dunnage_status status = keys && listed ? DUNNAGE_OK : DN_FAIL_MEMORY();
    if (!status) {
        find_keys(ir, keys);
        status = list_weights(ir, keys, listed, weights);
    }
    free(keys);
    free(listed);
    return status;
}

bool dn_bank_next(const dn_ir *ir, const bool *chosen, dn_home home, uint64_t most, dn_bank *bank)
{
    most = DN_MIN(most, DN_MIN(BANK_BYTES, ir->options.largest_block));
    *bank = (dn_bank){.begin = bank->end, .end = bank->end};
    for (; bank->end < ir->values.count; bank->end++) {
        const dn_value *value = &ir->values.items[bank->end];
        if (!chosen[bank->end] || value->home != home)
            continue;
        const uint64_t size = dn_round_up(bank->size, DN_STORAGE_ALIGNMENT) + value->size;
        if (bank->size > 0 && dn_round_up(size, DN_STORAGE_ALIGNMENT) > most)
            break;
        bank->size = size;
    }
    return bank->begin < bank->end;
}
