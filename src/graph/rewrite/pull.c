/* Composing in the consumer's coordinates: the producer's operands are read where the consumer
 * would have read its result. */
#include "graph/rewrite/compose.h"

#include "base/integer.h"

typedef struct pull {
    const dn_job *producer;
    dn_term consumer; /* With its axes split to fit the producer's. */
    dn_view reach;    /* Of its source. */
    dn_location location;
    dn_view views[DN_MAX_OPERANDS]; /* The producer's operands, in the consumer's coordinates. */
    int takers[DN_MAX_RANK]; /* The axis that took each of the producer's maps; -1 if none. */
} pull;

static bool moves_along(const pull *p, int axis, int produced_axis)
{
    return p->reach.shape[axis] > 1 && p->location.steps[axis][produced_axis] != 0;
}

/* The one axis that walks a mapped axis of the producer, and nothing else; -1 if it is not so.
 * Where the consumer stays at one coordinate, a new unit axis takes the map. */
static int find_walker(pull *p, int produced_axis)
{
    int walker = -1;
    for (int axis = 0; axis < p->reach.rank; axis++) {
        if (!moves_along(p, axis, produced_axis))
            continue;
        if (walker >= 0)
            return -1;
        walker = axis;
    }
    if (walker < 0) {
        if (!dn_move_add_axis(&p->consumer.job))
            return -1;
        p->reach = p->consumer.job.operands[p->consumer.job.move.source];
        return p->reach.rank - 1;
    }
    for (int other = 0; other < p->producer->operands[DN_DESTINATION].rank; other++) {
        if (other != produced_axis && moves_along(p, walker, other))
            return -1;
    }
    return walker;
}

/* Makes `map`, from `extent` coordinates to `limit`, do what `first` does before it. Two wraps are
 * one if the first's period is one of the second too; two edges are if the second reaches both. */
static bool chain_maps(const dn_axis_map *first, int64_t extent, int64_t limit, dn_axis_map *map)
{
    const int64_t last = map->start + map->step * (extent - 1);
    const bool wraps = map->mode == DN_MAP_WRAP && map->step * extent % limit == 0;
    const bool edges = map->mode == DN_MAP_EDGE && DN_MIN(map->start, last) <= 0 &&
                       DN_MAX(map->start, last) >= limit - 1;
    /* Larger steps could overflow along a chain. */
    if (first->mode != map->mode || !(wraps || edges) || dn_abs(map->step) != 1)
        return false;
    map->start += map->step * first->start;
    map->step *= first->step;
    return true;
}

/* Puts one of the producer's maps on the axis that walks it. */
static bool take_map(pull *p, int produced_axis, int axis, dn_view *source)
{
    const dn_view *produced = &p->producer->operands[p->producer->move.source];
    const int64_t limit = produced->shape[produced_axis], stride = produced->strides[produced_axis];
    dn_axis_map map = p->producer->move.maps[produced_axis];
    map.start += map.step * p->location.start[produced_axis];
    map.step *= p->location.steps[axis][produced_axis];

    const int64_t last = map.start + map.step * (p->reach.shape[axis] - 1);
    if (DN_MIN(map.start, last) >= 0 && DN_MAX(map.start, last) < limit) {
        source->offset += map.start * stride;
        source->strides[axis] = map.step * stride;
        return true;
    }
    dn_axis_map *own = &p->consumer.job.move.maps[axis];
    if (own->mode != DN_MAP_NONE && !chain_maps(own, p->reach.shape[axis], limit, &map))
        return false;
    *own = map;
    own->step += own->step == 0 && p->reach.shape[axis] == 1;
    source->shape[axis] = limit;
    source->strides[axis] = stride;
    p->takers[produced_axis] = axis;
    return true;
}

/* Only a source follows maps and indices, so any other operand must be the same all along them. */
static bool follow_argument(pull *p, int operand)
{
    const dn_job *consumer = &p->consumer.job;
    const dn_view *destination = &consumer->operands[DN_DESTINATION];
    dn_view *view = &p->views[operand];
    *view = dn_location_follow(&p->location, &p->reach, &p->producer->operands[operand]);
    for (int axis = 0; axis < view->rank; axis++) {
        if (axis < destination->rank && consumer->move.maps[axis].mode == DN_MAP_NONE)
            continue;
        if (view->shape[axis] > 1 && view->strides[axis] != 0)
            return false;
        view->shape[axis] = axis < destination->rank ? destination->shape[axis] : 1;
        view->strides[axis] = 0;
    }
    view->rank = destination->rank;
    return true;
}

static bool follow_operands(pull *p)
{
    const dn_job *producer = p->producer;
    const uint32_t mapped = dn_job_mapped_axes(producer);
    const int source = producer->move.source, rank = producer->operands[DN_DESTINATION].rank;

    int walkers[DN_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        p->takers[axis] = -1;
        if (mapped >> axis & 1 && (walkers[axis] = find_walker(p, axis)) < 0)
            return false;
    }
    for (int i = 1; i < producer->operand_count; i++) {
        if ((i != source || dn_job_argument_uses(producer, i)) && !follow_argument(p, i))
            return false;
    }
    if (source == DN_NO_OPERAND)
        return true;

    dn_view linear = producer->operands[source];
    for (int axis = 0; axis < rank; axis++)
        linear.strides[axis] *= !(mapped >> axis & 1);
    dn_view view = dn_location_follow(&p->location, &p->reach, &linear);
    for (int axis = 0; axis < rank; axis++) {
        if (mapped >> axis & 1 && !take_map(p, axis, walkers[axis], &view))
            return false;
    }
    dn_job_set_reach(&p->consumer.job, p->consumer.job.move.source, &view);
    return true;
}

static uint32_t follow_borders(const pull *p, uint32_t produced_axes)
{
    uint32_t axes = 0;
    for (int axis = 0; axis < p->producer->operands[DN_DESTINATION].rank; axis++) {
        if (produced_axes >> axis & 1 && p->takers[axis] >= 0)
            axes |= 1u << p->takers[axis];
    }
    return axes;
}

/* The producer's source and steps, and then the consumer's steps. */
static bool assemble(const pull *p, const dn_term *producer, dn_term *result)
{
    const dn_job *first = &producer->job, *second = &p->consumer.job;
    *result = p->consumer;
    result->job.step_count = 0;
    result->values[second->move.source] = producer->values[first->move.source];
    if (first->move.source == DN_NO_OPERAND)
        result->job.move.source = DN_NO_OPERAND;
    dn_term_prune(result);

    if (dn_job_is_indexed(first)) {
        const int indices = first->move.indexing.operand;
        result->job.move.indexing = first->move.indexing;
        result->job.move.indexing.operand =
            dn_term_add(result, producer->values[indices], &p->views[indices]);
    }
    for (int s = 0; s < first->step_count; s++) {
        dn_step step = first->steps[s];
        step.axes = follow_borders(p, step.axes);
        if ((step.op != DN_STEP_BORDER || step.axes) &&
            !dn_term_add_step(result, step, producer, p->views))
            return false;
    }
    for (int s = 0; s < second->step_count; s++) {
        if (!dn_term_add_step(result, second->steps[s], &p->consumer, second->operands))
            return false;
    }
    return true;
}

/* Maps and indices need a source, and a gather has no maps. The zero that it reads for a dropped
 * index must not go through the producer's steps. */
static bool can_meet(const dn_job *producer, const dn_job *consumer)
{
    if (producer->kind != DN_JOB_MOVE || dn_job_is_scatter(producer))
        return false;
    if (dn_job_is_elementwise(consumer))
        return true;
    if (producer->move.source == DN_NO_OPERAND || dn_job_is_indexed(producer))
        return false;
    if (!dn_job_is_indexed(consumer) || dn_job_is_scatter(consumer))
        return true;
    return !dn_job_mapped_axes(producer) &&
           (consumer->move.indexing.mode != DUNNAGE_INDEX_DROP || producer->step_count == 0);
}

bool dn_compose_pull(const dn_term *producer, const dn_term *consumer, dn_term *result)
{
    const dn_job *job = &producer->job;
    dn_frame frame;
    if (!can_meet(job, &consumer->job) ||
        !dn_frame_create(&job->operands[DN_DESTINATION], job->operand_count, job->operands,
                         dn_job_mapped_axes(job), &frame))
        return false;

    pull p = {.producer = job, .consumer = *consumer};
    dn_term_prune(&p.consumer); /* Its borders must not claim the axes that gain a map. */
    return dn_job_locate(&p.consumer.job, p.consumer.job.move.source, &frame, &p.reach,
                         &p.location) &&
           follow_operands(&p) && assemble(&p, producer, result);
}
