#include "hazard/hazards.h"

#include "base/integer.h"

#include <assert.h>
#include <stdlib.h>

static int compare_accesses(const void *left, const void *right)
{
    const dn_access *a = left, *b = right;
    if (a->write != b->write)
        return a->write - b->write;
    return (a->range.begin > b->range.begin) - (a->range.begin < b->range.begin);
}

void dn_accesses_merge(dn_accesses *accesses, uint64_t read_gap)
{
    if (accesses->count < 2)
        return;
    qsort(accesses->items, accesses->count, sizeof *accesses->items, compare_accesses);
    dn_access *last = accesses->items;
    for (size_t i = 1; i < accesses->count; i++) {
        const dn_access next = accesses->items[i];
        const uint64_t reach = last->range.end + (last->write ? 0 : read_gap);
        if (next.write != last->write || next.range.begin > reach) {
            *++last = next;
            continue;
        }
        last->range.end = DN_MAX(last->range.end, next.range.end);
        last->replaced += next.replaced;
    }
    accesses->count = (size_t)(last - accesses->items) + 1;
}

void dn_accesses_drop_written_reads(dn_accesses *accesses)
{
    dn_access *items = accesses->items;
    size_t write = 0, kept = 0;
    while (write < accesses->count && !items[write].write)
        write++;
    for (size_t i = 0; i < accesses->count; i++) {
        const dn_access next = items[i];
        while (!next.write && write < accesses->count && items[write].range.end < next.range.end)
            write++;
        if (next.write || write == accesses->count || items[write].range.begin > next.range.begin)
            items[kept++] = next;
    }
    accesses->count = kept;
}

void dn_hazards_destroy(dn_hazards *hazards)
{
    dn_intervals_destroy(&hazards->writes);
    dn_intervals_destroy(&hazards->reads);
    free(hazards->conflicts.items);
    *hazards = (dn_hazards){0};
}

void dn_hazards_clear(dn_hazards *hazards)
{
    dn_intervals_clear(&hazards->writes);
    dn_intervals_clear(&hazards->reads);
}

typedef struct hazard_search {
    dn_hazards *hazards;
    dn_hazard hazard;
    dn_range range;
} hazard_search;

static bool note_conflict(void *context, dn_range range, uint64_t owner)
{
    const hazard_search *s = context;
    const dn_range common = {DN_MAX(range.begin, s->range.begin), DN_MIN(range.end, s->range.end)};
    return !DN_ARRAY_PUSH(&s->hazards->conflicts, (dn_conflict){owner, s->hazard, common});
}

static dunnage_status find_in(dn_hazards *hazards, const dn_intervals *earlier, dn_range range,
                              dn_hazard hazard)
{
    hazard_search s = {hazards, hazard, range};
    return dn_intervals_visit(earlier, range, note_conflict, &s) ? DUNNAGE_OK
                                                                 : DUNNAGE_OUT_OF_MEMORY;
}

dunnage_status dn_hazards_find(dn_hazards *hazards, size_t count, const dn_access *accesses)
{
    hazards->conflicts.count = 0;
    for (size_t i = 0; i < count; i++) {
        const dn_range range = accesses[i].range;
        assert(range.begin <= range.end);
        if (accesses[i].write) {
            DN_TRY(find_in(hazards, &hazards->reads, range, DN_WRITE_AFTER_READ));
            DN_TRY(find_in(hazards, &hazards->writes, range, DN_WRITE_AFTER_WRITE));
        } else {
            DN_TRY(find_in(hazards, &hazards->writes, range, DN_READ_AFTER_WRITE));
        }
    }
    /* A write may cut one earlier write in two, and each read that it meets. */
    DN_TRY(dn_intervals_reserve(&hazards->writes, 2 * count));
    return dn_intervals_reserve(&hazards->reads, count + hazards->conflicts.count);
}

void dn_hazards_record(dn_hazards *hazards, uint64_t owner, size_t count, const dn_access *accesses)
{
    for (size_t i = 0; i < count; i++) {
        const dn_range range = accesses[i].range;
        if (accesses[i].write && range.begin < range.end) {
            dn_intervals_erase(&hazards->reads, range);
            dn_intervals_assign(&hazards->writes, range, owner);
        }
    }
    for (size_t i = 0; i < count; i++) {
        const dn_range range = accesses[i].range;
        if (!accesses[i].write && range.begin < range.end)
            dn_intervals_add(&hazards->reads, range, owner);
    }
}

void dn_hazards_prune(dn_hazards *hazards, bool (*is_live)(void *context, uint64_t owner),
                      void *context)
{
    dn_intervals_filter(&hazards->writes, is_live, context);
    dn_intervals_filter(&hazards->reads, is_live, context);
}

dunnage_status dn_hazards_level(dn_hazards *hazards, size_t count, const dn_access *accesses,
                                uint64_t *level)
{
    DN_TRY(dn_hazards_find(hazards, count, accesses));
    *level = 0;
    for (size_t i = 0; i < hazards->conflicts.count; i++)
        *level = DN_MAX(*level, hazards->conflicts.items[i].owner + 1);
    dn_hazards_record(hazards, *level, count, accesses);
    return DUNNAGE_OK;
}
