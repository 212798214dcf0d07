#include "plan/problem.h"

#include "plan/sort.h"

#include <string.h>

dunnage_status dn_plan_problem_begin(dn_plan_problem *problem, size_t most_items, size_t most_spans,
                                     uint64_t block_bytes)
{
    *problem = (dn_plan_problem){.block_bytes = block_bytes};
    problem->items = DN_SCRATCH(&problem->memory, dn_plan_item, most_items);
    problem->spans = DN_SCRATCH(&problem->memory, dn_plan_span, most_spans);
    problem->loads = DN_SCRATCH(&problem->memory, uint64_t, most_spans + 1);
    problem->started = DN_SCRATCH(&problem->memory, uint32_t, most_spans + 2);
    return dn_scratch_status(&problem->memory);
}

void dn_plan_problem_add(dn_plan_problem *problem, dn_plan_item item, const dn_plan_span *spans)
{
    item.first_span = problem->span_count;
    memcpy(problem->spans + item.first_span, spans, item.span_count * sizeof *spans);
    problem->span_count += item.span_count;
    problem->items[problem->count++] = item;
    problem->has_pins |= item.pinned;
    problem->has_gaps |= item.span_count > 1;
    for (uint32_t i = 0; i < item.span_count; i++) {
        dn_plan_span *span = &problem->spans[item.first_span + i];
        span->to = DN_MIN(span->to, item.size);
        span->from = DN_MIN(span->from, span->to - 1);
        problem->has_partial_spans |= span->to - span->from < item.size;
    }
}

void dn_plan_problem_free(dn_plan_problem *problem)
{
    dn_scratch_free(&problem->memory);
}

/* A section closes wherever a span ends straight after one has started. */
static dunnage_status find_sections(dn_plan_problem *problem, uint64_t *times, uint32_t *events)
{
    const size_t count = problem->span_count;
    for (size_t i = 0; i < count; i++) {
        times[i] = (uint64_t)problem->spans[i].upper - (uint64_t)INT64_MIN;
        times[count + i] = (uint64_t)problem->spans[i].lower - (uint64_t)INT64_MIN;
    }
    DN_TRY(dn_sort_all(events, 2 * count, times));

    uint64_t load = 0;
    bool rising = false;
    for (size_t i = 0; i < 2 * count; i++) {
        const bool starts = events[i] >= count;
        dn_plan_span *span = &problem->spans[starts ? events[i] - count : events[i]];
        if (rising && !starts) {
            problem->loads[problem->sections++] = load;
            problem->peak_load = DN_MAX(problem->peak_load, load);
        }
        *(starts ? &span->lower : &span->upper) = problem->sections;
        load = starts ? load + (span->to - span->from) : load - (span->to - span->from);
        rising = starts;
    }
    return DUNNAGE_OK;
}

/* `tree` has room for a segment tree over the sections. */
static void describe_items(dn_plan_problem *problem, uint64_t *tree)
{
    const size_t leaves = problem->sections;
    memcpy(tree + leaves, problem->loads, leaves * sizeof *tree);
    for (size_t node = leaves; node-- > 1;)
        tree[node] = DN_MAX(tree[2 * node], tree[2 * node + 1]);

    for (dn_plan_item *item = problem->items; item < problem->items + problem->count; item++) {
        const dn_plan_span *spans = dn_plan_spans(problem, item);
        item->first = (uint32_t)spans[0].lower;
        item->end = (uint32_t)spans[item->span_count - 1].upper;
        item->pressure = 0;
        for (size_t l = leaves + item->first, r = leaves + item->end; l < r;
             l = (l + 1) / 2, r /= 2) {
            item->pressure = DN_MAX(item->pressure, tree[l]);
            item->pressure = DN_MAX(item->pressure, tree[r - 1]);
        }
    }
}

/* A stable counting sort, in place. `places` has room for an index for each item. */
static void sort_items(dn_plan_problem *problem, uint32_t *places)
{
    uint32_t *started = problem->started;
    for (uint32_t i = 0; i < problem->count; i++)
        started[problem->items[i].first + 2]++;
    for (uint32_t section = 2; section <= problem->sections; section++)
        started[section] += started[section - 1];
    for (uint32_t i = 0; i < problem->count; i++)
        places[i] = started[problem->items[i].first + 1]++;

    for (uint32_t i = 0; i < problem->count; i++) {
        while (places[i] != i) {
            const uint32_t place = places[i];
            const dn_plan_item item = problem->items[place];
            problem->items[place] = problem->items[i];
            problem->items[i] = item;
            places[i] = places[place];
            places[place] = place;
        }
    }
}

static uint64_t gcd(uint64_t a, uint64_t b)
{
    while (b) {
        const uint64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

/* An offset worth trying is a block's start, or the end of something else rounded up. */
static uint64_t find_grain(const dn_plan_problem *problem)
{
    if (problem->has_partial_spans || !problem->count)
        return 1;
    uint64_t grain = problem->block_bytes, common_alignment = problem->block_bytes;
    for (uint32_t i = 0; i < problem->count; i++)
        common_alignment = gcd(problem->items[i].alignment, common_alignment);
    for (uint32_t i = 0; i < problem->count; i++) {
        const dn_plan_item *item = &problem->items[i];
        grain = gcd(dn_plan_align(item->size, common_alignment), grain);
        grain = item->pinned ? gcd(item->pin, grain) : grain;
    }
    for (uint64_t before = 0; before != grain;) {
        before = grain;
        for (uint32_t i = 0; i < problem->count; i++) {
            const uint64_t alignment = problem->items[i].alignment;
            if (alignment % grain && grain % alignment)
                grain = gcd(grain, alignment);
        }
    }
    return grain;
}

/* All items of a section but the highest take their size rounded up to the grain. `tree` has room
 * for a segment tree over the sections, and `changes` for one more than their number. */
static uint64_t find_bound(const dn_plan_problem *problem, uint64_t *tree, uint64_t *changes)
{
    const size_t leaves = problem->sections;
    memset(tree, 0, 2 * leaves * sizeof *tree);
    uint64_t bound = 0;
    for (const dn_plan_item *item = problem->items; item < problem->items + problem->count;
         item++) {
        bound = DN_MAX(bound, (item->pinned ? item->pin : 0) + item->size);
        const uint64_t padding = dn_plan_align(item->size, problem->grain) - item->size;
        for (uint32_t i = 0; padding && i < item->span_count; i++) {
            const dn_plan_span *span = dn_plan_spans(problem, item) + i;
            changes[span->lower] += padding;
            changes[span->upper] -= padding;
            for (size_t l = leaves + span->lower, r = leaves + span->upper; l < r;
                 l = (l + 1) / 2, r /= 2) {
                tree[l] = DN_MAX(tree[l], padding);
                tree[r - 1] = DN_MAX(tree[r - 1], padding);
            }
        }
    }
    for (size_t node = 2; node < 2 * leaves; node++)
        tree[node] = DN_MAX(tree[node], tree[node / 2]);
    uint64_t padding = 0;
    for (size_t section = 0; section < leaves; section++) {
        padding += changes[section];
        bound = DN_MAX(bound, problem->loads[section] + padding - tree[leaves + section]);
    }
    return bound;
}

dunnage_status dn_plan_problem_finish(dn_plan_problem *problem)
{
    dn_scratch scratch = {0};
    uint64_t *words = DN_SCRATCH(&scratch, uint64_t, 2 * (size_t)problem->span_count);
    uint64_t *changes = DN_SCRATCH(&scratch, uint64_t, problem->span_count + 1);
    uint32_t *events = DN_SCRATCH(&scratch, uint32_t, 2 * (size_t)problem->span_count);
    dunnage_status status = dn_scratch_status(&scratch);
    if (!status)
        status = find_sections(problem, words, events);
    if (!status) {
        describe_items(problem, words);
        sort_items(problem, events);
        problem->grain = find_grain(problem);
        problem->bound = find_bound(problem, words, changes);
    }
    dn_scratch_free(&scratch);
    return status;
}

bool dn_plan_is_live(const dn_plan_problem *problem, uint32_t item, uint32_t first, uint32_t end)
{
    const dn_plan_span *span = dn_plan_spans(problem, &problem->items[item]);
    for (size_t count = problem->items[item].span_count; count > 1;) {
        const size_t half = count / 2;
        span += span[half].lower < end ? half : 0;
        count -= half;
    }
    return span->lower < end && span->upper > first;
}

uint64_t dn_plan_height(const dn_plan_problem *problem, const uint64_t *offsets)
{
    uint64_t height = 0;
    for (uint32_t i = 0; i < problem->count; i++)
        height = DN_MAX(height, offsets[i] + problem->items[i].size);
    return height;
}
