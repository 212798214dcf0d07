#include "support/reference_move.h"

#include "layout/element.h"

#include <stdlib.h>

/* One task, at one coordinate. */
typedef struct point {
    const dn_job *job;
    move_buffer *buffers[DN_MAX_OPERANDS];
    int64_t at[DN_MAX_RANK];
} point;

static point first_point(const move_case *c, const move_task *task, move_buffer *result)
{
    point p = {.job = &task->job};
    for (int i = 0; i < DN_MAX_OPERANDS; i++)
        p.buffers[i] = task->buffers[i] ? &c->buffers.items[task->buffers[i]] : result;
    return p;
}

static bool advance(point *p)
{
    const dn_view *destination = &p->job->operands[DN_DESTINATION];
    for (int axis = destination->rank - 1; axis >= 0; axis--) {
        if (++p->at[axis] < destination->shape[axis])
            return true;
        p->at[axis] = 0;
    }
    return false;
}

static int64_t position_of(const point *p, int operand)
{
    const dn_view *view = &p->job->operands[operand];
    int64_t position = view->offset;
    for (int axis = 0; axis < view->rank; axis++)
        position += p->at[axis] * view->strides[axis];
    return position;
}

static uint64_t element_of(const point *p, int operand, int64_t shift)
{
    return move_buffer_get(p->buffers[operand], p->job->operands[operand].dtype,
                           position_of(p, operand) + shift);
}

static uint64_t argument_of(const point *p, const dn_argument *argument)
{
    return argument->operand ? element_of(p, argument->operand, 0) : argument->bits;
}

/* Folds a coordinate back until it is inside; -1 for a border. */
static int64_t fold(dn_map_mode mode, int64_t at, int64_t extent)
{
    while (at < 0 || at >= extent) {
        if (mode == DN_MAP_BORDER)
            return -1;
        if (mode == DN_MAP_EDGE || extent == 1)
            at = at < 0 ? 0 : extent - 1;
        else if (mode == DN_MAP_REFLECT)
            at = at < 0 ? -at : 2 * (extent - 1) - at;
        else
            at = at < 0 ? at % extent + extent : at % extent;
    }
    return at;
}

/* False if an index is dropped, or fails its check. */
static bool index_shift(const point *p, int64_t *shift)
{
    const dn_indexing *indexing = &p->job->move.indexing;
    const dunnage_dtype dtype = p->job->operands[indexing->operand].dtype;
    *shift = 0;
    for (int k = 0; indexing->operand && k < indexing->count; k++) {
        const uint64_t bits = element_of(p, indexing->operand, k * indexing->spacing);
        const int64_t extent = indexing->extents[k];
        __extension__ __int128 index = bits;
        if (dn_dtype_is_signed_integer(dtype))
            index = (int64_t)dn_element_cast(bits, dtype, DUNNAGE_INT64, false);

        if (indexing->mode == DUNNAGE_INDEX_CHECK && (index < -extent || index >= extent))
            return false;
        if (indexing->mode == DUNNAGE_INDEX_DROP && (index < 0 || index >= extent))
            return false;
        if (indexing->mode == DUNNAGE_INDEX_CLAMP)
            index = index < 0 ? 0 : index < extent ? index : extent - 1;
        *shift += (int64_t)((index % extent + extent) % extent) * indexing->strides[k];
    }
    return true;
}

/* The source's element, or 0 with a bit in `*outside` for each axis that left the source. */
static uint64_t read_source(const point *p, int64_t shift, uint32_t *outside)
{
    const dn_move *move = &p->job->move;
    const dn_view *source = &p->job->operands[move->source];
    point mapped = *p;
    for (int axis = 0; axis < source->rank; axis++) {
        const dn_axis_map *map = &move->maps[axis];
        if (map->mode != DN_MAP_NONE)
            mapped.at[axis] =
                fold(map->mode, map->start + map->step * p->at[axis], source->shape[axis]);
        *outside |= (uint32_t)(mapped.at[axis] < 0) << axis;
    }
    return *outside ? 0 : element_of(&mapped, move->source, shift);
}

/* Returns whether its indices passed their checks. */
static bool move_element(const point *p)
{
    const dn_job *job = p->job;
    const dn_indexing *indexing = &job->move.indexing;
    int64_t shift;
    const bool valid = index_shift(p, &shift);

    uint32_t outside = 0;
    uint64_t x = 0;
    if (job->move.source && valid)
        x = read_source(p, indexing->scatter ? 0 : shift, &outside);
    dunnage_dtype dtype = job->operands[job->move.source].dtype;
    for (const dn_step *step = job->steps; step < job->steps + job->step_count; step++) {
        const uint64_t a = argument_of(p, &step->a), b = argument_of(p, &step->b);
        if (step->op == DN_STEP_BORDER)
            x = step->axes & outside ? a : x;
        else
            x = reference_step(step, dtype, x, a, b);
        dtype = step->dtype;
    }

    if (indexing->scatter && !valid)
        return false;
    shift = indexing->scatter ? shift : 0;
    if (indexing->reduction != DUNNAGE_SCATTER_REPLACE) {
        const dn_step_op ops[] = {DN_STEP_ADD, DN_STEP_MULTIPLY, DN_STEP_MIN, DN_STEP_MAX};
        const dn_step join = {ops[indexing->reduction - 1], dtype, .a.dtype = dtype};
        x = reference_step(&join, dtype, element_of(p, DN_DESTINATION, shift), x, 0);
    }
    move_buffer_set(p->buffers[DN_DESTINATION], dtype, position_of(p, DN_DESTINATION) + shift, x);
    return valid;
}

bool reference_move(const move_case *c, move_buffer *result)
{
    bool faults = false;
    for (size_t t = 0; t < c->tasks.count; t++) {
        point p = first_point(c, &c->tasks.items[t], result);
        do
            faults |= !move_element(&p) && dn_job_can_fault(p.job);
        while (advance(&p));
    }
    return faults;
}

void reference_reconcile_updates(move_case *c)
{
    move_buffer result = move_buffer_clone(&c->buffers.items[0]);
    reference_move(c, &result);
    point p = first_point(c, &c->tasks.items[0], &result);
    const int source = p.job->move.source;
    do {
        int64_t shift;
        if (index_shift(&p, &shift))
            move_buffer_set(p.buffers[source], p.job->operands[source].dtype,
                            position_of(&p, source), element_of(&p, DN_DESTINATION, shift));
    } while (advance(&p));
    free(result.bytes);
}
