/* Stepping through boxes, and through a box's tiles. */
#include "backend/cpu/kernels/move/walk.h"

static void measure_box(const dn_walk *walk, dn_box *box)
{
    const int64_t *shape = walk->job.operands[DN_DESTINATION].shape;
    for (int axis = 0; axis <= walk->column_axis; axis++)
        box->extents[axis] = DN_MIN(walk->box[axis], shape[axis] - box->at[axis]);
}

void dn_box_seek(const dn_walk *walk, int64_t number, dn_box *box)
{
    const int64_t *shape = walk->job.operands[DN_DESTINATION].shape;
    *box = (dn_box){0};
    for (int axis = walk->column_axis; axis >= 0 && number > 0; axis--) {
        const int64_t count = dn_divide_up(shape[axis], walk->box[axis]);
        box->at[axis] = number % count * walk->box[axis];
        number /= count;
    }
    measure_box(walk, box);
}

void dn_box_next(const dn_walk *walk, dn_box *box)
{
    const int64_t *shape = walk->job.operands[DN_DESTINATION].shape;
    for (int axis = walk->column_axis; axis >= 0; axis--) {
        box->at[axis] += walk->box[axis];
        if (box->at[axis] < shape[axis])
            break;
        box->at[axis] = 0;
    }
    measure_box(walk, box);
}

int64_t dn_box_position(const dn_view *view, const dn_box *box)
{
    int64_t position = view->offset;
    for (int axis = 0; axis < view->rank; axis++)
        position += box->at[axis] * view->strides[axis];
    return position;
}

static void place_tile(const dn_walk *walk, const dn_box *box, dn_cursor *cursor)
{
    const dn_job *job = &walk->job;
    const int row = walk->row_axis, column = walk->column_axis;
    const int64_t *at = cursor->at;
    cursor->tile.rows = DN_MIN(walk->tile[row], box->at[row] + box->extents[row] - at[row]);
    cursor->tile.columns =
        DN_MIN(walk->tile[column], box->at[column] + box->extents[column] - at[column]);

    const bool staged = walk->route == DN_ROUTE_STAGED;
    if (staged) {
        int64_t offset = 0;
        for (int axis = 0; axis <= column; axis++)
            offset += (at[axis] - box->at[axis]) * walk->staged_strides[axis];
        cursor->tile.operands[DN_DESTINATION] =
            (dn_placement){offset, walk->staged_strides[row], 1};
    }
    for (int i = staged; i < job->operand_count; i++) {
        const dn_view *view = &job->operands[i];
        int64_t offset = view->offset;
        for (int axis = 0; axis <= column; axis++) {
            if (i != job->move.source || job->move.maps[axis].mode == DN_MAP_NONE)
                offset += at[axis] * view->strides[axis];
        }
        cursor->tile.operands[i] =
            (dn_placement){offset, view->strides[row], view->strides[column]};
    }
}

void dn_cursor_begin(const dn_walk *walk, const dn_box *box, dn_cursor *cursor)
{
    memcpy(cursor->at, box->at, sizeof cursor->at);
    place_tile(walk, box, cursor);
}

bool dn_cursor_next(const dn_walk *walk, const dn_box *box, dn_cursor *cursor)
{
    for (int axis = walk->column_axis; axis >= 0; axis--) {
        cursor->at[axis] += walk->tile[axis];
        if (cursor->at[axis] < box->at[axis] + box->extents[axis]) {
            place_tile(walk, box, cursor);
            return true;
        }
        cursor->at[axis] = box->at[axis];
    }
    return false;
}
