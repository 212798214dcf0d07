/* Stepping through boxes, and through a box's tiles. */
#include "backend/cpu/kernels/move/tiling.h"

static void measure_box(const dn_cpu_tiling *tiling, dn_cpu_box *box)
{
    const int64_t *shape = tiling->job.operands[DN_DESTINATION].shape;
    for (int axis = 0; axis <= tiling->column_axis; axis++)
        box->extents[axis] = DN_MIN(tiling->box[axis], shape[axis] - box->at[axis]);
}

void dn_box_seek(const dn_cpu_tiling *tiling, int64_t number, dn_cpu_box *box)
{
    const int64_t *shape = tiling->job.operands[DN_DESTINATION].shape;
    *box = (dn_cpu_box){0};
    for (int axis = tiling->column_axis; axis >= 0 && number > 0; axis--) {
        const int64_t count = dn_divide_up(shape[axis], tiling->box[axis]);
        box->at[axis] = number % count * tiling->box[axis];
        number /= count;
    }
    measure_box(tiling, box);
}

void dn_box_next(const dn_cpu_tiling *tiling, dn_cpu_box *box)
{
    const int64_t *shape = tiling->job.operands[DN_DESTINATION].shape;
    for (int axis = tiling->column_axis; axis >= 0; axis--) {
        box->at[axis] += tiling->box[axis];
        if (box->at[axis] < shape[axis])
            break;
        box->at[axis] = 0;
    }
    measure_box(tiling, box);
}

int64_t dn_box_position(const dn_view *view, const dn_cpu_box *box)
{
    int64_t position = view->offset;
    for (int axis = 0; axis < view->rank; axis++)
        position += box->at[axis] * view->strides[axis];
    return position;
}

static void place_tile(const dn_cpu_tiling *tiling, const dn_cpu_box *box, dn_cpu_cursor *cursor)
{
    const dn_job *job = &tiling->job;
    const int row = tiling->row_axis, column = tiling->column_axis;
    const int64_t *at = cursor->at;
    cursor->tile.rows = DN_MIN(tiling->tile[row], box->at[row] + box->extents[row] - at[row]);
    cursor->tile.columns =
        DN_MIN(tiling->tile[column], box->at[column] + box->extents[column] - at[column]);

    const bool staged = tiling->route == DN_ROUTE_STAGED;
    if (staged) {
        int64_t offset = 0;
        for (int axis = 0; axis <= column; axis++)
            offset += (at[axis] - box->at[axis]) * tiling->staged_strides[axis];
        cursor->tile.operands[DN_DESTINATION] =
            (dn_tile_strides){offset, tiling->staged_strides[row], 1};
    }
    for (int i = staged; i < job->operand_count; i++) {
        const dn_view *view = &job->operands[i];
        int64_t offset = view->offset;
        for (int axis = 0; axis <= column; axis++) {
            if (i != job->move.source || job->move.maps[axis].mode == DN_MAP_NONE)
                offset += at[axis] * view->strides[axis];
        }
        cursor->tile.operands[i] =
            (dn_tile_strides){offset, view->strides[row], view->strides[column]};
    }
}

void dn_cursor_begin(const dn_cpu_tiling *tiling, const dn_cpu_box *box, dn_cpu_cursor *cursor)
{
    memcpy(cursor->at, box->at, sizeof cursor->at);
    place_tile(tiling, box, cursor);
}

bool dn_cursor_next(const dn_cpu_tiling *tiling, const dn_cpu_box *box, dn_cpu_cursor *cursor)
{
    for (int axis = tiling->column_axis; axis >= 0; axis--) {
        cursor->at[axis] += tiling->tile[axis];
        if (cursor->at[axis] < box->at[axis] + box->extents[axis]) {
            place_tile(tiling, box, cursor);
            return true;
        }
        cursor->at[axis] = box->at[axis];
    }
    return false;
}
