/* Tensors of real numbers in any layout, with their values on the host, to compare compute ops with
 * naive sums in double precision. */
#ifndef TESTS_SUPPORT_REALS_H
#define TESTS_SUPPORT_REALS_H

#include "layout/view.h"
#include "support/devices.h"

typedef enum reals_layout {
    ROW_MAJOR,
    CHANNELS_LAST,
    COLUMN_MAJOR,
    SCATTERED, /* Every other axis flipped, with gaps, at an odd offset. */
    LAYOUT_COUNT,
} reals_layout;

typedef struct reals {
    const test_device *on;
    dunnage_tensor *tensor, *storage; /* The storage has guard elements all around. */
    dn_view view;
    int64_t count;
    double *values; /* Row-major. For a result, the test fills in what it expects. */
} reals;

/* With random values from -1 to 1, or over all of an integer type's range up to 2^20. */
reals reals_create(const test_device *on, dunnage_dtype dtype, reals_layout layout, int rank,
                   const int64_t *shape);

/* Rounds `values` to the type, and writes them. */
void reals_write(reals *r);

/* The tensor holds `values`, but for the rounding of its type and `tolerance` × the largest of
 * them, and the guards are whole. */
void reals_check(const reals *r, double tolerance);

void reals_release(reals *r);

/* Makes lavapipe take the kernels of a large GPU, which compile slowly there, or its own again.
 * Other devices stay as they are. */
void imitate_gpu(const test_device *on, bool imitate);

/* Steps row-major coordinates on, and returns false after the last. */
bool next_coordinates(int rank, const int64_t *shape, int64_t *at);

/* The place in `values`. An axis of extent 1 is broadcast. */
int64_t reals_index(const reals *r, const int64_t *at);

#endif
