/* The best order is NP-hard to find, but a peak is a local matter. So this takes a window of up to
 * 64 nodes around the peak, where a set of nodes is one word, and runs a beam search over the sets
 * that can have run first. For the few branches of most models the beam holds them all. */
#include "graph/passes/schedule.h"

#include "base/integer.h"

#include <stdlib.h>
#include <string.h>

enum { NARROWEST = 8, WIDEST = 64, BEAM = 32, SPARE_STEPS = 1 << 22, STEPS_PER_NODE = 256 };

/* Where in the order a value lives. An input starts before it, and an output ends after it. */
typedef struct life {
    int64_t first, last;
    uint64_t users; /* Within the window. */
} life;

typedef struct state {
    uint64_t done; /* A bit for each node of the window. */
    uint64_t live, peak;
    uint8_t parent, node; /* The state before, and the node that led from it. */
} state;

typedef struct order_search {
    const dn_schedule *schedule;
    uint32_t *order, *places; /* Inverse to each other. */
    life *lives;
    uint64_t *live_before, *loads; /* At each place. */
    int64_t steps_left;

    int64_t begin, end; /* The window. */
    uint64_t waits_for[WIDEST];
    state beams[WIDEST + 1][BEAM];
    state candidates[BEAM * WIDEST];
} order_search;

static const dn_need *needs_of(const order_search *s, int64_t place, size_t *count)
{
    const size_t *starts = &s->schedule->need_starts[s->order[place]];
    *count = starts[1] - starts[0];
    return *count ? &s->schedule->needs.items[starts[0]] : NULL;
}

/* Runs the window's node `index` after those that are `done`. Returns the load while it runs. */
static uint64_t advance(order_search *s, uint64_t done, int index, uint64_t *live)
{
    size_t count;
    const dn_need *needs = needs_of(s, s->begin + index, &count);
    const uint64_t waiting = ~done & ~((uint64_t)1 << index);
    uint64_t starting = 0, ending = 0, result = 0;
    bool reuses = false;
    for (size_t i = 0; i < count; i++) {
        const life *value = &s->lives[needs[i].value];
        const uint64_t size = s->schedule->ir->values.items[needs[i].value].size;
        if (value->first >= s->begin && !(value->users & done)) {
            starting += size;
            result += needs[i].result ? size : 0;
        }
        if (value->last < s->end && !(value->users & waiting)) {
            ending += size;
            reuses |= needs[i].reusable;
        }
    }
    s->steps_left -= (int64_t)count + 1;
    const uint64_t load = *live + starting - (reuses ? result : 0);
    *live += starting - ending;
    return load;
}

static void open_window(order_search *s, int64_t begin, int64_t end)
{
    const dn_schedule *schedule = s->schedule;
    s->begin = begin;
    s->end = end;
    for (int marking = 0; marking < 2; marking++) {
        for (int64_t place = begin; place < end; place++) {
            size_t count;
            const dn_need *needs = needs_of(s, place, &count);
            for (size_t i = 0; i < count; i++) {
                uint64_t *users = &s->lives[needs[i].value].users;
                *users = marking ? *users | (uint64_t)1 << (place - begin) : 0;
            }
        }
    }
    for (int64_t place = begin; place < end; place++) {
        const size_t *starts = &schedule->predecessor_starts[s->order[place]];
        s->waits_for[place - begin] = 0;
        for (size_t i = starts[0]; i < starts[1]; i++) {
            const int64_t earlier = s->places[schedule->predecessors.items[i]];
            s->waits_for[place - begin] |= earlier >= begin ? (uint64_t)1 << (earlier - begin) : 0;
        }
    }
}

/* Brings the loads of a window up to date with its order. */
static void measure(order_search *s, int64_t begin, int64_t end)
{
    open_window(s, begin, end);
    uint64_t live = s->live_before[begin];
    for (int index = 0; index < end - begin; index++) {
        s->loads[begin + index] = advance(s, ((uint64_t)1 << index) - 1, index, &live);
        s->live_before[begin + index + 1] = live;
    }
}

/* Ties go to the order that there is. */
static int compare_states(const void *left, const void *right)
{
    const state *a = left, *b = right;
    if (a->live != b->live)
        return a->live < b->live ? -1 : 1;
    if (a->done != b->done)
        return a->done < b->done ? -1 : 1;
    if (a->peak != b->peak)
        return a->peak < b->peak ? -1 : 1;
    return b->node - a->node;
}

/* Fills the next beam with states whose peak is below `bound`, and counts them. */
static size_t extend_beam(order_search *s, int depth, size_t width, uint64_t bound)
{
    size_t count = 0, kept = 0;
    for (size_t parent = 0; parent < width; parent++) {
        const state *from = &s->beams[depth][parent];
        for (int index = 0; index < s->end - s->begin; index++) {
            if (from->done >> index & 1 || s->waits_for[index] & ~from->done)
                continue;
            state next = {from->done | (uint64_t)1 << index, from->live, 0, (uint8_t)parent,
                          (uint8_t)index};
            const uint64_t load = advance(s, from->done, index, &next.live);
            next.peak = DN_MAX(from->peak, load);
            if (next.peak < bound)
                s->candidates[count++] = next;
        }
    }
    qsort(s->candidates, count, sizeof *s->candidates, compare_states);
    s->steps_left -= 8 * (int64_t)count;
    for (size_t i = 0; i < count && kept < BEAM; i++) {
        if (i == 0 || s->candidates[i].done != s->candidates[i - 1].done)
            s->beams[depth + 1][kept++] = s->candidates[i];
    }
    return kept;
}

static void adopt_order(order_search *s)
{
    const int size = (int)(s->end - s->begin);
    uint32_t nodes[WIDEST];
    memcpy(nodes, s->order + s->begin, (size_t)size * sizeof *nodes);
    for (int depth = size, chosen = 0; depth > 0; depth--) {
        const state *reached = &s->beams[depth][chosen];
        s->order[s->begin + depth - 1] = nodes[reached->node];
        s->places[nodes[reached->node]] = (uint32_t)(s->begin + depth - 1);
        chosen = reached->parent;
    }

    open_window(s, s->begin, s->end);
    for (int64_t place = s->begin; place < s->end; place++) {
        size_t count;
        const dn_need *needs = needs_of(s, place, &count);
        for (size_t i = 0; i < count; i++) {
            life *value = &s->lives[needs[i].value];
            if (value->first >= s->begin)
                value->first = s->begin + __builtin_ctzll(value->users);
            if (value->last < s->end)
                value->last = s->begin + WIDEST - 1 - __builtin_clzll(value->users);
        }
    }
    measure(s, s->begin, s->end);
}

static bool improve_window(order_search *s, int64_t begin, int64_t end, uint64_t bound)
{
    open_window(s, begin, end);
    s->beams[0][0] = (state){.live = s->live_before[begin]};
    size_t width = 1;
    for (int depth = 0; depth < end - begin && width > 0; depth++)
        width = extend_beam(s, depth, width, bound);
    if (width > 0)
        adopt_order(s);
    return width > 0;
}

/* Narrow windows go first, since a wide one may hold another peak that it cannot lower. */
static bool lower_peak(order_search *s, int64_t place)
{
    const int64_t count = s->schedule->count;
    for (int64_t size = NARROWEST; size <= WIDEST && s->steps_left > 0; size *= 2) {
        const int64_t begin = DN_MAX(DN_MIN(place - size / 2, count - size), 0);
        if (improve_window(s, begin, DN_MIN(begin + size, count), s->loads[place]))
            return true;
    }
    return false;
}

static uint64_t find_peak(order_search *s)
{
    uint64_t peak = 0;
    for (uint32_t place = 0; place < s->schedule->count; place++)
        peak = DN_MAX(peak, s->loads[place]);
    s->steps_left -= s->schedule->count;
    return peak;
}

static void survey(order_search *s)
{
    const dn_ir *ir = s->schedule->ir;
    const int64_t end = s->schedule->count;
    for (size_t v = 0; v < ir->values.count; v++) {
        const dn_value_kind kind = ir->values.items[v].kind;
        s->lives[v] =
            (life){kind == DN_VALUE_INPUT ? -1 : end, kind == DN_VALUE_OUTPUT ? end : -1, 0};
    }
    for (int64_t place = 0; place < end; place++) {
        size_t count;
        const dn_need *needs = needs_of(s, place, &count);
        s->places[s->order[place]] = (uint32_t)place;
        for (size_t i = 0; i < count; i++) {
            life *value = &s->lives[needs[i].value];
            if (value->first < 0 && value->last < 0)
                s->live_before[0] += ir->values.items[needs[i].value].size;
            value->first = DN_MIN(value->first, place);
            value->last = DN_MAX(value->last, place);
        }
    }
    for (int64_t begin = 0; begin < end; begin += WIDEST)
        measure(s, begin, DN_MIN(begin + WIDEST, end));
}

static void run(order_search *s, uint64_t *peak_before, uint64_t *peak_after)
{
    survey(s);
    s->steps_left = SPARE_STEPS + (int64_t)s->schedule->count * STEPS_PER_NODE;
    *peak_before = *peak_after = find_peak(s);
    for (bool lowered = true; lowered && *peak_after > 0;) {
        for (uint32_t place = 0; lowered && place < s->schedule->count; place++)
            lowered = s->loads[place] < *peak_after || lower_peak(s, place);
        *peak_after = find_peak(s);
    }
}

dunnage_status dn_schedule_refine(const dn_schedule *schedule, uint32_t *order,
                                  uint64_t *peak_before, uint64_t *peak_after)
{
    order_search *s = malloc(sizeof *s); /* Most of its beams are never touched. */
    if (!s)
        return DN_FAIL_MEMORY();
    s->schedule = schedule;
    s->order = order;
    s->places = DN_TABLE(uint32_t, schedule->count);
    s->lives = DN_TABLE(life, schedule->ir->values.count);
    s->live_before = DN_TABLE(uint64_t, schedule->count);
    s->loads = DN_TABLE(uint64_t, schedule->count);
    const bool allocated = s->places && s->lives && s->live_before && s->loads;
    if (allocated)
        run(s, peak_before, peak_after);
    free(s->places);
    free(s->lives);
    free(s->live_before);
    free(s->loads);
    free(s);
    return allocated ? DUNNAGE_OK : DN_FAIL_MEMORY();
}
