/* A range of bytes. */
#ifndef DN_BASE_RANGE_H
#define DN_BASE_RANGE_H

#include <stdbool.h>
#include <stdint.h>

/* The bytes [begin, end), of a storage, a block or a device's addresses. */
typedef struct dn_range {
    uint64_t begin, end;
} dn_range;

static inline dn_range dn_range_shift(dn_range range, uint64_t by)
{
    return (dn_range){range.begin + by, range.end + by};
}

static inline bool dn_ranges_overlap(dn_range a, dn_range b)
{
    return a.begin < a.end && b.begin < b.end && a.begin < b.end && b.begin < a.end;
}

#endif
