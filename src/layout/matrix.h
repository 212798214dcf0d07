/* Compute kernels see every operand as a matrix. Its row index counts through some of the view's
 * axes and its column index through the others, so that one kernel serves any rank and strides. */
#ifndef DN_LAYOUT_MATRIX_H
#define DN_LAYOUT_MATRIX_H

#include "layout/view.h"

/* How an index that counts through several axes, the last fastest, moves through a storage. */
typedef struct dn_walk {
    int rank;
    int64_t extents[DN_MAX_RANK];
    int64_t strides[DN_MAX_RANK];
} dn_walk;

/* Adds an innermost axis, unless it has extent 1 or can join the axis before it. */
void dn_walk_append(dn_walk *walk, int64_t extent, int64_t stride);

int64_t dn_walk_count(const dn_walk *walk);

static inline int64_t dn_walk_offset(const dn_walk *walk, int64_t index)
{
    int64_t offset = 0;
    for (int axis = walk->rank - 1; axis > 0; axis--) {
        offset += index % walk->extents[axis] * walk->strides[axis];
        index /= walk->extents[axis];
    }
    return offset + index * walk->strides[0];
}

/* Of the innermost axis. */
static inline int64_t dn_walk_stride(const dn_walk *walk)
{
    return walk->strides[walk->rank ? walk->rank - 1 : 0];
}

/* How many indices from `index` on, up to `limit`, lie that stride apart. */
static inline int64_t dn_walk_run(const dn_walk *walk, int64_t index, int64_t limit)
{
    if (walk->rank < 2)
        return limit;
    const int64_t extent = walk->extents[walk->rank - 1], left = extent - index % extent;
    return left < limit ? left : limit;
}

typedef struct dn_matrix {
    dunnage_dtype dtype;
    int64_t offset;
    dn_walk rows, columns;
} dn_matrix;

/* `column_axes` has a bit for each axis that the columns count through. */
dn_matrix dn_matrix_of(const dn_view *view, uint32_t column_axes);

static inline int64_t dn_matrix_offset(const dn_matrix *matrix, int64_t row, int64_t column)
{
    return matrix->offset + dn_walk_offset(&matrix->rows, row) +
           dn_walk_offset(&matrix->columns, column);
}

/* Whether each `width` columns from a multiple of `width` are neighbours in the storage, and start
 * at a multiple of `width` there. */
bool dn_matrix_has_vectors(const dn_matrix *matrix, int64_t width);

/* Whether neighbouring rows lie closer together than neighbouring columns. */
bool dn_matrix_is_column_major(const dn_matrix *matrix);

#endif
