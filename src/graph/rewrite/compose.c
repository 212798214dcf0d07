/* Composing with a producer of several parts, and cutting the consumer where that helps. */
#include "graph/rewrite/compose.h"

#include "base/integer.h"
#include "graph/rewrite/runs.h"
#include "layout/normalise.h"

/* A pad of three axes has 27 runs. Many more pieces would cost more than the pass that they save.
 */
enum { MOST_RUNS = 32, ROOMY_RANK = 8 };

typedef struct composer {
    const dn_producer *producer;
    dn_terms *result;
    dunnage_status status;
    int runs_left;
    int64_t turns; /* The consumer's. */
} composer;

static int64_t size_of(const dn_term *term)
{
    return dn_view_count(&term->job.operands[DN_DESTINATION]);
}

static bool emit(composer *c, dn_term *term)
{
    /* Pieces have no order, so updates that may meet must stay in one. */
    if (dn_move_turns(&term->job) != c->turns)
        return false;
    /* Splitting only adds axes, and the next link of a chain needs room for more. */
    if (term->job.operands[DN_DESTINATION].rank > ROOMY_RANK) {
        dn_move_normalise(&term->job);
        dn_term_prune(term);
    }
    c->status = DN_ARRAY_PUSH(c->result, *term);
    return c->status == DUNNAGE_OK;
}

static bool push_parts(composer *c, const dn_term *consumer)
{
    int64_t covered = 0;
    for (size_t i = 0; i < c->producer->count; i++) {
        dn_term term;
        if (!dn_compose_push(&c->producer->parts[i], consumer, &term) || !emit(c, &term))
            return false;
        covered += size_of(&term);
    }
    return covered == size_of(consumer);
}

/* A consumer, located in the whole tensor that the parts write. */
typedef struct located_term {
    dn_term term;
    dn_view reach;
    dn_location location;
} located_term;

/* The axis that takes the longest steps along an axis of the whole; -1 if none moves along it. */
static int outermost_walker(const located_term *r, int whole_axis)
{
    int walker = -1;
    int64_t longest = 0;
    for (int axis = 0; axis < r->term.job.operands[DN_DESTINATION].rank; axis++) {
        const int64_t step = dn_abs(r->location.steps[axis][whole_axis]);
        if (r->reach.shape[axis] > 1 && step > longest) {
            longest = step;
            walker = axis;
        }
    }
    return walker;
}

static int64_t floor_divide(int64_t value, int64_t divisor)
{
    return (value - dn_floor_mod(value, divisor)) / divisor;
}

/* Narrows `kept`, the coordinates of each axis, to those that read within `box` on an axis of the
 * whole. False if none can be told to. */
static bool keep_within(const located_term *r, int whole_axis, dn_span box, dn_span *kept)
{
    const dn_span read = dn_location_span(&r->location, &r->reach, whole_axis);
    if (read.first >= box.first && read.last <= box.last)
        return true;
    const int axis = outermost_walker(r, whole_axis);
    if (axis < 0 || r->term.job.move.maps[axis].mode != DN_MAP_NONE)
        return false;

    const int64_t step = r->location.steps[axis][whole_axis];
    const int64_t below = -floor_divide(read.first - box.first, dn_abs(step));
    const int64_t above = -floor_divide(box.last - read.last, dn_abs(step));
    const int64_t last = r->reach.shape[axis] - 1 - (step > 0 ? above : below);
    kept[axis].first = DN_MAX(kept[axis].first, step > 0 ? below : above);
    kept[axis].last = DN_MIN(kept[axis].last, last);
    return kept[axis].first <= kept[axis].last;
}

/* The piece of the consumer that reads nothing but this part. */
static bool find_piece(const located_term *r, const dn_frame *whole, const dn_term *part,
                       dn_term *piece)
{
    dn_view written;
    dn_location location;
    *piece = *part;
    if (!dn_job_locate(&piece->job, DN_DESTINATION, whole, &written, &location))
        return false;

    const dn_view *destination = &r->term.job.operands[DN_DESTINATION];
    dn_span kept[DN_MAX_RANK] = {0};
    for (int axis = 0; axis < destination->rank; axis++)
        kept[axis].last = destination->shape[axis] - 1;
    for (int axis = 0; axis < whole->view->rank; axis++) {
        if (!keep_within(r, axis, dn_location_span(&location, &written, axis), kept))
            return false;
    }
    *piece = r->term;
    for (int axis = 0; axis < destination->rank; axis++)
        dn_move_narrow(&piece->job, axis, kept[axis].first, kept[axis].last - kept[axis].first + 1);
    return true;
}

static bool pull_parts(composer *c, const dn_term *consumer)
{
    const dn_producer *producer = c->producer;
    dn_term piece, term;
    if (producer->count == 1)
        return dn_compose_pull(producer->parts, consumer, &term) && emit(c, &term);

    dn_frame whole;
    located_term r = {.term = *consumer};
    if (!dn_frame_create(producer->whole, 0, NULL, UINT32_MAX, &whole) ||
        !dn_job_locate(&r.term.job, r.term.job.move.source, &whole, &r.reach, &r.location))
        return false;
    int64_t covered = 0;
    for (size_t i = 0; i < producer->count; i++) {
        if (!find_piece(&r, &whole, &producer->parts[i], &piece))
            continue;
        if (!dn_compose_pull(&producer->parts[i], &piece, &term) || !emit(c, &term))
            return false;
        covered += size_of(&term);
    }
    return covered == size_of(consumer);
}

static bool compose(composer *c, const dn_term *consumer);

static bool compose_runs(composer *c, const dn_term *consumer)
{
    const uint32_t mapped = dn_job_mapped_axes(&consumer->job);
    if (!mapped)
        return false;
    const int axis = __builtin_ctz(mapped);
    c->runs_left++;
    for (int64_t next = 0; next < consumer->job.operands[DN_DESTINATION].shape[axis];) {
        dn_term run;
        if (c->runs_left-- == 0 || !dn_move_take_run(consumer, axis, &next, &run) ||
            !(run.job.move.source == DN_NO_OPERAND ? emit(c, &run) : compose(c, &run)))
            return false;
    }
    return true;
}

static bool compose(composer *c, const dn_term *consumer)
{
    bool (*const ways[])(composer *, const dn_term *) = {pull_parts, push_parts, compose_runs};
    const size_t count = c->result->count;
    for (size_t i = 0; i < DN_COUNT_OF(ways) && c->status == DUNNAGE_OK; i++) {
        if (ways[i](c, consumer))
            return true;
        c->result->count = count;
    }
    return false;
}

dunnage_status dn_compose(const dn_producer *producer, const dn_term *consumer, dn_terms *result)
{
    composer c = {.producer = producer,
                  .result = result,
                  .runs_left = MOST_RUNS,
                  .turns = dn_move_turns(&consumer->job)};
    compose(&c, consumer);
    return c.status;
}
