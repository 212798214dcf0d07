/* Weights: the constants that a run reads. Each has a key made from its home and how it is
 * computed, so equal weights are stored once, within a program and among those of a workspace. */
#ifndef DN_GRAPH_WEIGHTS_H
#define DN_GRAPH_WEIGHTS_H

#include "graph/ir.h"

/* Long enough that no two recipes meet by chance. */
typedef struct dn_key {
    uint64_t halves[2];
} dn_key;

/* For qsort and bsearch, on anything that starts with a key. */
int dn_key_compare(const void *left, const void *right);

typedef struct dn_weight {
    dn_key key;
    uint32_t value;
} dn_weight;

/* Sorted by key; values with equal keys are all listed. */
typedef DN_ARRAY(dn_weight) dn_weights;

dunnage_status dn_weights_find(const dn_ir *ir, dn_weights *weights);

static inline bool dn_weight_is_repeat(const dn_weights *weights, size_t i)
{
    return i > 0 && dn_key_compare(&weights->items[i - 1], &weights->items[i]) == 0;
}

/* Weights that share a storage: some of the values [begin, end), each at the next multiple of
 * DN_STORAGE_ALIGNMENT. */
typedef struct dn_bank {
    size_t begin, end;
    uint64_t size;
} dn_bank;

/* Walks the banks of the `chosen` values that have this home, from a zeroed one. A bank is above
 * `most` bytes only if it holds a single weight. */
bool dn_bank_next(const dn_ir *ir, const bool *chosen, dn_home home, uint64_t most, dn_bank *bank);

/* Computes each constant value that has a storage in `targets` into it, and blocks until that is
 * done. `targets` has an entry for each value. Temporaries that would take the device memory that
 * is held above `ceiling`, or above the device's budget, are in host memory. With `snug`, their
 * blocks go back to the driver. */
dunnage_status dn_weights_compute(const dn_ir *ir, uint64_t ceiling, bool snug,
                                  dn_storage *const *targets);

#endif
