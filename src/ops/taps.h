/* Which elements each position of a resized axis reads, and with what weights. Plain arithmetic. */
#ifndef DN_OPS_TAPS_H
#define DN_OPS_TAPS_H

#include <dunnage/resize.h>

/* This bounds the host's time and memory for one axis. */
enum { DN_MOST_TAPS = 1 << 24 };

typedef struct dn_resized_axis {
    const dunnage_resize_options *options; /* With the defaults filled in. */
    int axis;
    int64_t from, to;              /* Extents, which fit an int32. */
    double numerator, denominator; /* The scale, apart, so that a ratio of extents stays exact. */
    double start, end;             /* Of the region. */
} dn_resized_axis;

/* Of each position; 1 in the nearest mode. */
int64_t dn_taps_count(const dn_resized_axis *along);

/* Fills [positions]. */
void dn_taps_find_nearest(const dn_resized_axis *along, int32_t *indices);

/* Fills two tables of [taps, positions]. */
void dn_taps_weigh(const dn_resized_axis *along, int32_t *indices, double *weights);

/* Where an axis of two taps grows by a whole factor, one of them is usually the element that the
 * position lies in. Makes that the second tap, and returns whether every position has it. */
bool dn_taps_put_own_last(const dn_resized_axis *along, int32_t *indices, double *weights);

/* Fills [positions] with whether each lies within the source. */
void dn_taps_find_inside(const dn_resized_axis *along, uint8_t *inside);

#endif
