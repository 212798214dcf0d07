/* A set of ranges, which may overlap, each with a value. Every operation takes logarithmic time for
 * each range that it meets. Zero-initialised, the set is empty. */
#ifndef DN_HAZARD_INTERVALS_H
#define DN_HAZARD_INTERVALS_H

#include "base/array.h"
#include "base/range.h"

typedef struct dn_intervals {
    DN_ARRAY(struct dn_interval_node) nodes;
    uint32_t root, spare; /* 0 is no node. */
    size_t count;
    uint64_t random;
} dn_intervals;

void dn_intervals_destroy(dn_intervals *set);
void dn_intervals_clear(dn_intervals *set);

/* Changes never fail, but need room: one more range for each that is added or cut in two. */
dunnage_status dn_intervals_reserve(dn_intervals *set, size_t more);

/* `range` is not empty. */
void dn_intervals_add(dn_intervals *set, dn_range range, uint64_t value);

/* Takes these bytes out of every range. */
void dn_intervals_erase(dn_intervals *set, dn_range range);

/* Erases, then adds. For a set whose ranges never overlap; it needs room for two. */
void dn_intervals_assign(dn_intervals *set, dn_range range, uint64_t value);

/* Returns whether to go on. */
typedef bool dn_interval_visitor(void *context, dn_range range, uint64_t value);

/* Visits the ranges that share a byte with `range`, by rising start. False if it was stopped. */
bool dn_intervals_visit(const dn_intervals *set, dn_range range, dn_interval_visitor *visitor,
                        void *context);

/* Drops the ranges whose value `keep` refuses. */
void dn_intervals_filter(dn_intervals *set, bool (*keep)(void *context, uint64_t value),
                         void *context);

#endif
