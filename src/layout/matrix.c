#include "layout/matrix.h"

#include "base/integer.h"

void dn_walk_append(dn_walk *walk, int64_t extent, int64_t stride)
{
    if (extent == 1)
        return;
    if (walk->rank > 0 && dn_walk_stride(walk) == extent * stride)
        extent *= walk->extents[--walk->rank];
    walk->extents[walk->rank] = extent;
    walk->strides[walk->rank++] = stride;
}

int64_t dn_walk_count(const dn_walk *walk)
{
    int64_t count = 1;
    for (int axis = 0; axis < walk->rank; axis++)
        count *= walk->extents[axis];
    return count;
}

dn_matrix dn_matrix_of(const dn_view *view, uint32_t column_axes)
{
    dn_matrix matrix = {.dtype = view->dtype, .offset = view->offset};
    for (int axis = 0; axis < view->rank; axis++)
        dn_walk_append(column_axes >> axis & 1 ? &matrix.columns : &matrix.rows, view->shape[axis],
                       view->strides[axis]);
    return matrix;
}

bool dn_matrix_has_vectors(const dn_matrix *matrix, int64_t width)
{
    const dn_walk *columns = &matrix->columns;
    if (dn_walk_stride(columns) != 1)
        return false;
    bool aligned = matrix->offset % width == 0 && columns->extents[columns->rank - 1] % width == 0;
    for (int axis = 0; axis < columns->rank - 1; axis++)
        aligned &= columns->strides[axis] % width == 0;
    for (int axis = 0; axis < matrix->rows.rank; axis++)
        aligned &= matrix->rows.strides[axis] % width == 0;
    return aligned;
}

bool dn_matrix_is_column_major(const dn_matrix *matrix)
{
    const int64_t down = dn_abs(dn_walk_stride(&matrix->rows));
    return down != 0 && down < dn_abs(dn_walk_stride(&matrix->columns));
}
