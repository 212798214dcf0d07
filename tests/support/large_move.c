#include "support/large_move.h"

#include "base/integer.h"
#include "support/check.h"
#include "support/random_operands.h"

static dunnage_dtype random_whole_bytes(move_case *c)
{
    return dn_dtype_unsigned(8 << move_case_below(c, 4));
}

static dn_view packed(dunnage_dtype dtype, int rank, const int64_t *shape)
{
    dn_view view;
    assert_ok(dn_view_contiguous(dtype, rank, shape, &view));
    return view;
}

static move_task *begin(move_case *c, dn_view destination, bool aligned)
{
    destination.offset = aligned ? 64 : 1 + move_case_below(c, 70);
    move_case_add_buffer(c, &destination);
    return move_case_add_task(c, &destination);
}

static void reverse(dn_view *view, int axis)
{
    view->offset += (view->shape[axis] - 1) * view->strides[axis];
    view->strides[axis] *= -1;
}

/* Lays the axes out from the last of `order` to its first, now and then with a gap or backwards. */
static dn_view scattered(move_case *c, dn_view view, const int *order, int64_t grain)
{
    view.offset = grain * move_case_below(c, 20);
    int64_t pitch = 1;
    for (int i = view.rank - 1; i >= 0; i--) {
        view.strides[order[i]] = pitch;
        pitch *= view.shape[order[i]];
        pitch += move_case_once_in(c, 5) ? grain * (1 + move_case_below(c, 5)) : 0;
        if (i < view.rank - 1 && move_case_once_in(c, 8))
            reverse(&view, order[i]);
    }
    return view;
}

static void grow_to(move_case *c, dn_view *view, int axis)
{
    for (const int64_t least = 40000 + move_case_below(c, 100000); dn_view_count(view) < least;)
        view->shape[axis] *= 2;
}

void large_transpose(move_case *c)
{
    const bool aligned = move_case_once_in(c, 2);
    dn_view view = {.dtype = random_whole_bytes(c)};
    view.rank = (int)RANDOM_PICK(c, 2, 2, 3, 3, 4, 5);
    const int last = view.rank - 1, turned = (int)move_case_below(c, last);
    int order[DN_MAX_RANK];
    for (int axis = 0; axis <= last; axis++) {
        const int64_t most = view.rank == 2 ? 700 : view.rank == 3 ? 90 : view.rank == 4 ? 30 : 14;
        view.shape[axis] = 2 + move_case_below(c, move_case_once_in(c, 6) ? 6 : most);
        order[axis] = (axis + turned + 1) % view.rank;
    }
    if (aligned)
        view.shape[turned] = view.shape[last] = 64;
    if (aligned && !move_case_once_in(c, 3))
        view.shape[move_case_once_in(c, 2) ? turned : last] = 2 + move_case_below(c, 3);
    if (view.rank > 2 && move_case_once_in(c, 2)) {
        const int first = order[0];
        order[0] = order[last - 1];
        order[last - 1] = first;
    }
    grow_to(c, &view, (int)move_case_below(c, view.rank));
    move_task *task =
        begin(c, packed(view.dtype, view.rank, view.shape), aligned || move_case_once_in(c, 2));
    const dn_view source = scattered(c, view, order, aligned ? 16 : 1);
    task->job.move.source = random_operand(c, task, &source, false);
}

void large_row_copy(move_case *c)
{
    dn_view view = {.dtype = random_whole_bytes(c),
                    .rank = 3,
                    .shape = {2 + move_case_below(c, 4), 3, 17 + move_case_below(c, 150)}};
    grow_to(c, &view, 1);
    /* Large enough for workgroups to take the first axis in turns. */
    const bool far = move_case_once_in(c, 8);
    while (far && dn_dtype_bytes(view.dtype, view.shape[1] * view.shape[2]) < DN_MIB)
        view.shape[1] *= 2;
    move_task *task = begin(c, packed(view.dtype, view.rank, view.shape), move_case_once_in(c, 2));
    const bool swapped = far || move_case_once_in(c, 4);
    dn_view source = scattered(c, view, (int[]){swapped, !swapped, 2}, 1);
    if (move_case_once_in(c, 2))
        reverse(&source, 2);
    task->job.move.source = random_operand(c, task, &source, false);
}

void large_picture(move_case *c)
{
    const int64_t margin = 1 + move_case_below(c, 4), grain = RANDOM_PICK(c, 1, 2, 8);
    dn_view view = {.dtype = random_whole_bytes(c),
                    .rank = 4,
                    .shape = {1, 2 + move_case_below(c, 3), grain * (3 + move_case_below(c, 9)),
                              grain * (3 + move_case_below(c, 9))}};
    grow_to(c, &view, 0);
    dn_view source = scattered(c, view, (int[]){0, 2, 3, 1}, 1);
    if (move_case_once_in(c, 3))
        reverse(&source, 1);
    view.shape[2] += 2 * margin;
    view.shape[3] += 2 * margin;
    move_task *task = begin(c, packed(view.dtype, view.rank, view.shape), !move_case_once_in(c, 4));
    task->job.move.source = random_operand(c, task, &source, false);
    const dn_map_mode mode = (dn_map_mode)RANDOM_PICK(c, DN_MAP_EDGE, DN_MAP_REFLECT, DN_MAP_WRAP);
    task->job.move.maps[2] = task->job.move.maps[3] = (dn_axis_map){mode, -margin, 1};
}

void large_shuffle(move_case *c)
{
    dn_view view = {.dtype = dn_dtype_unsigned(8 << move_case_below(c, 2)), .rank = 4};
    const bool aligned = move_case_once_in(c, 4);
    for (int axis = 0; axis < view.rank; axis++)
        view.shape[axis] = aligned && axis == 3 ? 16 : 2 + move_case_below(c, 10);
    const int longest = move_case_once_in(c, 4);
    view.shape[longest] *= 1 + (1300000 + move_case_below(c, 200000)) /
                                   (int64_t)dn_dtype_bytes(view.dtype, 1) / dn_view_count(&view);
    move_task *task = begin(c, packed(view.dtype, view.rank, view.shape), aligned);
    static const int orders[][4] = {{0, 3, 2, 1}, {2, 0, 3, 1}, {1, 0, 3, 2}, {0, 2, 1, 3}};
    const dn_view source = scattered(c, view, orders[move_case_below(c, 4)], 1);
    task->job.move.source = random_operand(c, task, &source, false);
}

void large_concat(move_case *c)
{
    const int64_t count = 2 + move_case_below(c, 5);
    dn_view whole = {.dtype = dn_dtype_unsigned(8 << move_case_below(c, 3)), .rank = 2};
    int64_t widths[6];
    for (int64_t i = 0; i < count; i++)
        whole.shape[1] += widths[i] = 1 + move_case_below(c, RANDOM_PICK(c, 4, 40));
    whole.shape[0] = DN_MIB / (int64_t)dn_dtype_bytes(whole.dtype, whole.shape[1]) + 1 +
                     move_case_below(c, 1000);
    whole = packed(whole.dtype, whole.rank, whole.shape);
    whole.strides[0] += move_case_once_in(c, 4) ? 4 : 0;
    whole.offset = RANDOM_PICK(c, 64, 65, 66, 67);
    move_case_add_buffer(c, &whole);
    for (int64_t i = 0; i < count; whole.offset += widths[i++]) {
        whole.shape[1] = widths[i];
        move_task *task = move_case_add_task(c, &whole);
        dn_view source = packed(whole.dtype, whole.rank, whole.shape);
        source.offset = move_case_below(c, 20);
        task->job.move.source = random_operand(c, task, &source, false);
    }
}

/* `view` is [outer, picks, inner]. */
static void add_pick(move_case *c, dn_view view, int64_t extent)
{
    const int64_t outers = view.shape[0], picks = view.shape[1], inner = view.shape[2];
    move_task *task = begin(c, packed(view.dtype, view.rank, view.shape), move_case_once_in(c, 2));

    dn_view table = packed(view.dtype, DUNNAGE_LIST(outers, extent, inner));
    table.offset = move_case_below(c, 20);
    dn_job *job = &task->job;
    job->move.source = random_operand(c, task, &table, false);
    job->operands[job->move.source].shape[1] = picks;
    job->operands[job->move.source].strides[1] = 0;

    const int64_t pitch = move_case_once_in(c, 4) ? picks : 0;
    const dn_view indices = {DUNNAGE_INT32, 3, 0, {outers, picks, inner}, {pitch, 1, 0}};
    job->move.indexing =
        (dn_indexing){.operand = random_operand(c, task, &indices, false),
                      .count = 1,
                      .mode = move_case_once_in(c, 4) ? DUNNAGE_INDEX_WRAP : DUNNAGE_INDEX_DROP,
                      .extents = {extent},
                      .strides = {inner}};
    move_buffer *stored = &c->buffers.items[task->buffers[job->move.indexing.operand]];
    for (int64_t i = move_buffer_count(stored, DUNNAGE_INT32); i-- > 0;) {
        if (!move_case_once_in(c, 50))
            move_buffer_set(stored, DUNNAGE_INT32, i, (uint64_t)move_case_below(c, extent));
    }
}

void large_pick(move_case *c)
{
    const int64_t extent = 2 + move_case_below(c, RANDOM_PICK(c, 30, 300, 1500));
    const int64_t picks = extent / 2 + 1 + move_case_below(c, extent),
                  inner = RANDOM_PICK(c, 1, 1, 2, 3);
    dn_view view = {.dtype = random_whole_bytes(c), .rank = 3, .shape = {3, picks, inner}};
    grow_to(c, &view, 0);
    add_pick(c, view, extent);
}

void long_pick(move_case *c)
{
    dn_view view = {.dtype = random_whole_bytes(c), .rank = 3};
    view.shape[2] = RANDOM_PICK(c, 1, 1, 3);
    const int64_t row_bytes = (int64_t)dn_dtype_bytes(view.dtype, view.shape[2]);
    const int64_t extent = (50000 + move_case_below(c, 80000)) / row_bytes;
    view.shape[0] = 17 + move_case_below(c, 4);
    view.shape[1] = (5000 + move_case_below(c, 15000)) / view.shape[2];
    add_pick(c, view, extent);
}
