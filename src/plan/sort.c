#include "plan/sort.h"

#include <stdlib.h>

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

typedef struct entry {
    uint64_t key;
    uint32_t index;
} entry;

static void distribute(const entry *from, entry *to, size_t count, int shift)
{
    uint32_t next[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        next[(from[i].key >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        next[digit] += next[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[next[(from[i].key >> shift) % DIGITS]++] = from[i];
}

dunnage_status dn_sort_indices(uint32_t *indices, size_t count, const uint64_t *keys)
{
    if (count < 2)
        return DUNNAGE_OK;
    entry *both = calloc(count, 2 * sizeof *both);
    if (!both)
        return DN_FAIL_MEMORY();

    entry *from = both, *to = both + count;
    uint64_t varying = 0;
    for (size_t i = 0; i < count; i++) {
        from[i] = (entry){keys[indices[i]], indices[i]};
        varying |= from[i].key ^ from[0].key;
    }
    while (varying) {
        const int shift = __builtin_ctzll(varying);
        distribute(from, to, count, shift);
        varying &= ~((uint64_t)(DIGITS - 1) << shift);
        entry *const sorted = to;
        to = from;
        from = sorted;
    }
    for (size_t i = 0; i < count; i++)
        indices[i] = from[i].index;
    free(both);
    return DUNNAGE_OK;
}

dunnage_status dn_sort_all(uint32_t *indices, size_t count, const uint64_t *keys)
{
    for (size_t i = 0; i < count; i++)
        indices[i] = (uint32_t)i;
    return dn_sort_indices(indices, count, keys);
}
