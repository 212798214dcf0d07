#include "support/random_move.h"

#include "base/integer.h"
#include "layout/element.h"
#include "layout/normalise.h"
#include "support/check.h"
#include "support/random_operands.h"
#include "support/reference_move.h"

static move_task *begin_random(move_case *c, int least_rank)
{
    const dn_view shape = random_shape(c, least_rank);
    const dn_view destination = random_layout(c, &shape, random_dtype(c), false);
    move_case_add_buffer(c, &destination);
    return move_case_add_task(c, &destination);
}

static void add_plain_source(move_case *c, move_task *task, dunnage_dtype dtype, bool tame)
{
    const dn_view source = random_layout(c, &task->job.operands[DN_DESTINATION], dtype, true);
    task->job.move.source = random_operand(c, task, &source, tame);
}

void random_copy(move_case *c)
{
    move_task *task = begin_random(c, 0);
    add_plain_source(c, task, task->job.operands[DN_DESTINATION].dtype, false);
}

/* Returns a bit for each axis with a border. */
static uint32_t add_mapped_source(move_case *c, move_task *task, dunnage_dtype dtype, bool tame)
{
    dn_view shape = task->job.operands[DN_DESTINATION];
    const int64_t usual_mode = 1 + move_case_below(c, 4), certain = move_case_below(c, shape.rank);
    uint32_t borders = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (axis != certain && !move_case_once_in(c, 3))
            continue;
        const int64_t extent = shape.shape[axis];
        dn_axis_map *map = &task->job.move.maps[axis];
        map->mode = (dn_map_mode)(move_case_once_in(c, 4) ? 1 + move_case_below(c, 4) : usual_mode);
        if (move_case_once_in(c, 3)) {
            shape.shape[axis] = 1 + extent / 20 + move_case_below(c, extent + 2);
            map->step = RANDOM_PICK(c, 1, 1, -1, -1, 2, -2, 3, -7, 0);
            map->start = move_case_below(c, 4 * extent) - 2 * extent;
        } else {
            const int64_t before = move_case_below(c, 6) - 1, after = move_case_below(c, 6) - 1;
            shape.shape[axis] = DN_MAX(extent - before - after, 1);
            map->step = RANDOM_PICK(c, 1, 1, 1, -1);
            map->start = map->step > 0 ? -before : extent - 1 - before;
        }
        borders |= (uint32_t)(map->mode == DN_MAP_BORDER) << axis;
    }
    const dn_view source = random_layout(c, &shape, dtype, true);
    task->job.move.source = random_operand(c, task, &source, tame);
    return borders;
}

/* Gives some or all of the `*pending` borders their value. */
static void add_border(move_case *c, move_task *task, dunnage_dtype dtype, uint32_t *pending,
                       bool all, bool bitwise)
{
    const uint32_t axes = *pending & (all ? UINT32_MAX : (uint32_t)move_case_below(c, 1 << 12));
    if (!axes)
        return;
    const dn_argument value = bitwise ? (dn_argument){0, dtype, random_value(c, dtype, false)}
                                      : random_argument(c, task, dtype);
    task->job.steps[task->job.step_count++] =
        (dn_step){.op = DN_STEP_BORDER, .dtype = dtype, .a = value, .axes = axes};
    *pending &= ~axes;
}

void random_mapped(move_case *c)
{
    move_task *task = begin_random(c, 1);
    const dunnage_dtype dtype = task->job.operands[DN_DESTINATION].dtype;
    uint32_t borders = add_mapped_source(c, task, dtype, false);
    add_border(c, task, dtype, &borders, !move_case_once_in(c, 3), true);
    add_border(c, task, dtype, &borders, true, true);
}

void random_padded(move_case *c)
{
    const dunnage_dtype dtype = random_dtype(c);
    dn_view to, from;
    assert_ok(
        dn_view_contiguous(dtype,
                           DUNNAGE_LIST(1 + move_case_below(c, 3), 10 + move_case_below(c, 30),
                                        100 + move_case_below(c, 300)),
                           &to));
    to.offset = move_case_below(c, 70);
    move_case_add_buffer(c, &to);
    move_task *task = move_case_add_task(c, &to);

    dn_view shape = to;
    const dn_map_mode mode = (dn_map_mode)(1 + move_case_below(c, 4));
    for (int axis = 1; axis < to.rank; axis++) {
        const int64_t most = axis == 1 ? 4 : 18, before = move_case_below(c, most + 2) - 1;
        shape.shape[axis] -= before + move_case_below(c, most + 2) - 1;
        task->job.move.maps[axis] = (dn_axis_map){mode, -before, 1};
    }
    assert_ok(dn_view_contiguous(dtype, shape.rank, shape.shape, &from));
    task->job.move.source = random_operand(c, task, &from, false);
    uint32_t borders = mode == DN_MAP_BORDER ? 6 : 0;
    add_border(c, task, dtype, &borders, false, true);
    add_border(c, task, dtype, &borders, true, true);
}

static uint64_t random_index(move_case *c, dunnage_dtype dtype, int64_t extent, bool strays)
{
    if (strays && move_case_once_in(c, 32))
        return move_case_once_in(c, 2)
                   ? random_value(c, dtype, false)
                   : dn_element_from_scalar(
                         dunnage_integer(RANDOM_PICK(c, extent, -extent - 1, (int64_t)1 << 32)),
                         dtype);
    const int64_t reach = dunnage_dtype_bits(dtype) > 16 ? extent : DN_MIN(extent, 127);
    const bool negative = dn_dtype_is_signed_integer(dtype) && move_case_once_in(c, 4);
    const int64_t index = move_case_below(c, reach);
    return dn_element_from_scalar(dunnage_integer(negative ? -1 - index : index), dtype);
}

/* Adds indices that vary along these axes, for an indexing whose extents are set. */
static void add_indices(move_case *c, move_task *task, uint32_t axes)
{
    dn_indexing *indexing = &task->job.move.indexing;
    const dn_view *destination = &task->job.operands[DN_DESTINATION];
    dn_view shape = *destination;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.shape[axis] = axes >> axis & 1 ? shape.shape[axis] : 1;
    shape.shape[shape.rank++] = indexing->count;
    const dunnage_dtype dtype =
        (dunnage_dtype)(move_case_once_in(c, 2) ? DUNNAGE_INT8 + move_case_below(c, 8)
                                                : RANDOM_PICK(c, DUNNAGE_INT32, DUNNAGE_INT64));
    dn_view view = random_layout(c, &shape, dtype, false);
    const size_t number = move_case_add_buffer(c, &view);

    indexing->mode = (dunnage_index_mode)RANDOM_PICK(c, 0, 0, 1, 2, 3);
    const bool strays = indexing->mode != DUNNAGE_INDEX_CHECK || move_case_once_in(c, 6);
    for (int64_t i = dn_view_count(&view); i-- > 0;) {
        int64_t position = view.offset, rest = i;
        for (int axis = view.rank - 1; axis >= 0; rest /= view.shape[axis--])
            position += rest % view.shape[axis] * view.strides[axis];
        move_buffer_set(&c->buffers.items[number], dtype, position,
                        random_index(c, dtype, indexing->extents[i % indexing->count], strays));
    }

    indexing->spacing = view.strides[--view.rank];
    for (int axis = 0; axis < view.rank; axis++) {
        view.strides[axis] *= axes >> axis & 1;
        view.shape[axis] = destination->shape[axis];
    }
    indexing->operand = move_task_add_operand(task, &view, number);
}

/* A tensor whose indexed axes stand in for a run of the job's. */
typedef struct table {
    dn_view stored, operand;
    dn_indexing indexing;
    uint32_t index_axes;
} table;

static table random_table(move_case *c, const dn_view *shape, dunnage_dtype dtype)
{
    const bool elements = move_case_once_in(c, 4);
    const int first = (int)move_case_below(c, shape->rank);
    const int length = (int)RANDOM_PICK(c, 0, 1, 1, 1, 1, 1, 2);
    const int end = elements ? first + 1 : DN_MIN(first + length, shape->rank);
    const int count = elements ? 1 : (int)RANDOM_PICK(c, 1, 1, 1, 2, 3);
    table t = {.operand = *shape, .indexing.count = count};

    int64_t lookups = 1;
    dn_view stored = {0};
    for (int axis = 0; axis < first; axis++)
        stored.shape[stored.rank++] = shape->shape[axis];
    for (int axis = first; axis < end; axis++)
        lookups *= shape->shape[axis];
    for (int k = 0; k < count; k++) {
        t.indexing.extents[k] =
            1 + (k ? move_case_below(c, 2) : lookups / 2) + move_case_below(c, k ? 2 : lookups + 1);
        stored.shape[stored.rank++] = t.indexing.extents[k];
    }
    for (int axis = end; axis < shape->rank; axis++)
        stored.shape[stored.rank++] = shape->shape[axis];
    t.stored = random_layout(c, &stored, dtype, false);

    t.operand.dtype = dtype;
    t.operand.offset = t.stored.offset;
    for (int axis = 0; axis < shape->rank; axis++)
        t.operand.strides[axis] = axis < first ? t.stored.strides[axis]
                                  : axis < end ? 0
                                               : t.stored.strides[axis - end + first + count];
    for (int k = 0; k < count; k++)
        t.indexing.strides[k] = t.stored.strides[first + k];
    const bool batched = move_case_once_in(c, 6);
    t.index_axes = elements ? UINT32_MAX : (1U << end) - (batched ? 1 : 1U << first);
    return t;
}

static void add_gathered_source(move_case *c, move_task *task, dunnage_dtype dtype, bool tame)
{
    const table t = random_table(c, &task->job.operands[DN_DESTINATION], dtype);
    task->job.move.source = random_operand(c, task, &t.stored, tame);
    task->job.operands[task->job.move.source] = t.operand;
    task->job.move.indexing = t.indexing;
    add_indices(c, task, t.index_axes);
}

void random_gather(move_case *c)
{
    move_task *task = begin_random(c, 1);
    add_gathered_source(c, task, task->job.operands[DN_DESTINATION].dtype, false);
}

/* Floats whose sums and products are exact in any order: 1 or -1, and now and then 2. */
static void fill_with_units(move_case *c, move_buffer *buffer, dunnage_dtype dtype, bool twos)
{
    for (int64_t i = move_buffer_count(buffer, dtype); i-- > 0;) {
        const int64_t value = twos && move_case_once_in(c, 8) ? 2 : RANDOM_PICK(c, 1, -1);
        move_buffer_set(buffer, dtype, i, dn_element_from_scalar(dunnage_integer(value), dtype));
    }
}

void random_scatter(move_case *c)
{
    const dunnage_dtype dtype = random_dtype(c);
    const dn_view shape = random_shape(c, 1), updates = random_layout(c, &shape, dtype, false);
    const table t = random_table(c, &shape, dtype);
    move_case_add_buffer(c, &t.stored);
    move_task *task = move_case_add_task(c, &t.operand);

    dn_indexing *indexing = &task->job.move.indexing;
    *indexing = t.indexing;
    indexing->scatter = true;
    const bool inexact = dn_dtype_is_float(dtype) && dunnage_dtype_bits(dtype) == 8;
    if (dtype != DUNNAGE_BOOL && (c->ordered || !inexact))
        indexing->reduction = (dunnage_scatter_reduction)RANDOM_PICK(c, 0, 0, 0, 1, 1, 2, 3, 4);
    task->job.move.source = random_operand(c, task, &updates, indexing->reduction);
    add_indices(c, task, t.index_axes);

    if (indexing->reduction && dn_dtype_is_float(dtype))
        fill_with_units(c, &c->buffers.items[0], dtype, true);
    if (indexing->reduction && dn_dtype_is_float(dtype) && !c->ordered)
        fill_with_units(c, &c->buffers.items[1], dtype, false);
    if (!indexing->reduction && !c->ordered)
        reference_reconcile_updates(c);
}

void random_concat(move_case *c)
{
    const dn_view shape = random_shape(c, 1);
    const dn_view whole = random_layout(c, &shape, random_dtype(c), false);
    move_case_add_buffer(c, &whole);
    const int axis = move_case_once_in(c, 2) ? shape.rank - 1 : (int)move_case_below(c, shape.rank);
    const int64_t extent = shape.shape[axis];
    const int64_t usual = dn_divide_up(extent, RANDOM_PICK(c, 2, 2, 3, 4, 9, 70, 300));
    const bool equal = move_case_once_in(c, 2), packed = move_case_once_in(c, 2);

    for (int64_t start = 0; start < extent;) {
        const int64_t wanted = equal ? usual : 1 + move_case_below(c, 2 * usual);
        dn_view part = whole;
        part.offset += start * part.strides[axis];
        part.shape[axis] = DN_MIN(wanted, extent - start);
        const bool skipped = start > 0 && !equal && move_case_once_in(c, 16);
        start += part.shape[axis];
        if (skipped)
            continue;

        move_task *task = move_case_add_task(c, &part);
        if (packed) {
            int order[DN_MAX_RANK];
            dn_view_axis_order(&whole, order);
            dn_view_pack(&part, order);
            task->job.move.source = random_operand(c, task, &part, false);
        } else {
            add_plain_source(c, task, whole.dtype, false);
        }
    }
}

/* Gives the destination the type that the steps ended in, and perhaps reads it in place. */
static void finish_chain(move_case *c, move_task *task, dunnage_dtype dtype)
{
    dn_job *job = &task->job;
    dn_view *destination = &job->operands[DN_DESTINATION];
    destination->dtype = dtype;
    dn_view guarded = *destination;
    guarded.offset += 64;
    const int operand = random_operand(c, task, &guarded, true);
    const move_buffer unused = c->buffers.items[0];
    c->buffers.items[0] = c->buffers.items[task->buffers[operand]];
    c->buffers.items[task->buffers[operand]] = unused;
    job->operand_count--;

    for (int i = 1; i < job->operand_count && !job->move.indexing.operand; i++) {
        const bool mapped = i == job->move.source && dn_move_has_maps(job);
        if (!mapped && job->operands[i].dtype == dtype && move_case_once_in(c, 4)) {
            job->operands[i] = *destination;
            task->buffers[i] = 0;
        }
    }
}

void random_chain(move_case *c)
{
    const int64_t read = move_case_below(c, 8);
    move_task *task = begin_random(c, read < 3);
    dunnage_dtype dtype = random_dtype(c);
    uint32_t borders = 0;
    if (read < 2) {
        borders = add_mapped_source(c, task, dtype, true);
    } else if (read == 2) {
        add_gathered_source(c, task, dtype, true);
    } else if (read == 3) {
        const dn_argument value = random_argument(c, task, dtype);
        task->job.steps[task->job.step_count++] = (dn_step){DN_STEP_SET, dtype, .a = value};
    } else {
        add_plain_source(c, task, dtype, true);
    }

    for (int64_t left = RANDOM_PICK(c, 1, 1, 2, 2, 3, 3) - (read == 3); left > 0; left--) {
        add_border(c, task, dtype, &borders, false, false);
        dtype = random_step(c, task, dtype, left == 1 && !borders);
    }
    add_border(c, task, dtype, &borders, true, false);
    finish_chain(c, task, dtype);
}
