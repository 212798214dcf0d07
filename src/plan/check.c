/* Sweeps time, counting where the live ranges start and end. A new range meets as many of them as
 * start below its end, less those that end at or below its start. */
#include "plan/check.h"

#include "base/integer.h"
#include "base/scratch.h"
#include "base/sized.h"
#include "plan/sort.h"

#include <inttypes.h>

/* Edge 2i is where span i starts, and edge 2i + 1 where it ends: in time, or in the arena. */
typedef struct check_sweep {
    const dn_plan_input *input;
    size_t count;
    dn_plan_span *spans; /* Their bytes count from the start of the arena. */
    uint32_t *owners;
    uint64_t *keys;
    uint32_t *edges;
    uint32_t *ranks;        /* Of each edge in the arena, from 1. */
    int32_t *starts, *ends; /* Fenwick trees over the ranks. */
} check_sweep;

static dunnage_status check_offset(const dunnage_plan_buffer *buffer, uint64_t offset,
                                   uint64_t block_bytes)
{
    const uint64_t within = block_bytes ? offset % block_bytes : offset;
    DN_REQUIRE(offset < DN_PLAN_MOST_BYTES, "it is at %" PRIu64 "; the limit is 2^62", offset);
    DN_REQUIRE(!buffer->pinned || offset == buffer->offset,
               "it is at %" PRIu64 ", but pinned at %" PRIu64, offset, buffer->offset);
    DN_REQUIRE(within % buffer->alignment == 0,
               "it is at %" PRIu64 ", which is not aligned to %" PRIu64, offset, buffer->alignment);
    DN_REQUIRE(!block_bytes || within + buffer->size <= block_bytes,
               "at %" PRIu64 ", it crosses the end of its block", offset);
    return DUNNAGE_OK;
}

static dunnage_status gather(const dn_plan_input *input, const uint64_t *offsets, check_sweep *s,
                             uint64_t *arena_bytes)
{
    for (size_t i = 0; i < input->count; i++) {
        const dunnage_plan_buffer *buffer = &input->buffers[i];
        if (!offsets && !buffer->pinned)
            continue;
        const uint64_t offset = offsets ? offsets[i] : buffer->offset;
        const dunnage_status status = check_offset(buffer, offset, input->options.largest_block);
        if (status)
            return dn_within(dn_plan_name_of(input, i).text, status);
        *arena_bytes = DN_MAX(*arena_bytes, offset + buffer->size);

        const size_t end = s->count + dn_plan_spans_of(buffer, s->spans + s->count);
        for (; s->count < end; s->count++) {
            s->spans[s->count].from += offset;
            s->spans[s->count].to += offset;
            s->owners[s->count] = (uint32_t)i;
        }
    }
    return DUNNAGE_OK;
}

/* Ranges are half-open, so among equal edges the ends come first. */
static dunnage_status sort_edges(check_sweep *s)
{
    for (size_t i = 0; i < s->count; i++) {
        s->edges[i] = (uint32_t)(2 * i + 1);
        s->edges[s->count + i] = (uint32_t)(2 * i);
    }
    return dn_sort_indices(s->edges, 2 * s->count, s->keys);
}

static void tally(const check_sweep *s, int32_t *tree, size_t rank, int32_t change)
{
    for (; rank <= 2 * s->count; rank += rank & -rank)
        tree[rank] += change;
}

static int32_t tally_up_to(const int32_t *tree, size_t rank)
{
    int32_t sum = 0;
    for (; rank; rank -= rank & -rank)
        sum += tree[rank];
    return sum;
}

static dunnage_status report_overlap(const check_sweep *s, size_t index)
{
    const dn_plan_span *a = &s->spans[index], *b = s->spans;
    while (b == a || b->lower > a->lower || b->upper <= a->lower || b->to <= a->from ||
           b->from >= a->to)
        b++;
    const uint32_t one = s->owners[index], other = s->owners[b - s->spans];
    return DN_FAIL(
        DUNNAGE_INVALID_ARGUMENT, "%s and %s both hold byte %" PRIu64 " at time %" PRId64,
        dn_plan_name_of(s->input, DN_MIN(one, other)).text,
        dn_plan_name_of(s->input, DN_MAX(one, other)).text, DN_MAX(a->from, b->from), a->lower);
}

static dunnage_status find_overlap(check_sweep *s, uint64_t *most_live)
{
    for (size_t i = 0; i < s->count; i++) {
        s->keys[2 * i] = s->spans[i].from;
        s->keys[2 * i + 1] = s->spans[i].to;
    }
    DN_TRY(sort_edges(s));
    for (size_t i = 0; i < 2 * s->count; i++)
        s->ranks[s->edges[i]] = (uint32_t)i + 1;

    for (size_t i = 0; i < s->count; i++) {
        s->keys[2 * i] = (uint64_t)s->spans[i].lower - (uint64_t)INT64_MIN;
        s->keys[2 * i + 1] = (uint64_t)s->spans[i].upper - (uint64_t)INT64_MIN;
    }
    DN_TRY(sort_edges(s));

    uint64_t live = 0;
    for (size_t i = 0; i < 2 * s->count; i++) {
        const size_t index = s->edges[i] / 2;
        const bool born = s->edges[i] % 2 == 0;
        const uint32_t from = s->ranks[2 * index], to = s->ranks[2 * index + 1];
        if (born && tally_up_to(s->starts, to) > tally_up_to(s->ends, from))
            return report_overlap(s, index);
        tally(s, s->starts, from, born ? 1 : -1);
        tally(s, s->ends, to, born ? 1 : -1);

        const uint64_t bytes = s->spans[index].to - s->spans[index].from;
        live = born ? live + bytes : live - bytes;
        *most_live = DN_MAX(*most_live, live);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_plan_check(const dn_plan_input *input, const uint64_t *offsets,
                             dunnage_plan_report *report)
{
    const size_t most = input->most_spans;
    dn_scratch scratch = {0};
    check_sweep s = {
        .input = input,
        .spans = DN_SCRATCH(&scratch, dn_plan_span, most),
        .owners = DN_SCRATCH(&scratch, uint32_t, most),
        .keys = DN_SCRATCH(&scratch, uint64_t, 2 * most),
        .edges = DN_SCRATCH(&scratch, uint32_t, 2 * most),
        .ranks = DN_SCRATCH(&scratch, uint32_t, 2 * most),
        .starts = DN_SCRATCH(&scratch, int32_t, 2 * most + 1),
        .ends = DN_SCRATCH(&scratch, int32_t, 2 * most + 1),
    };
    *report = (dunnage_plan_report){.no_reuse_bytes = input->no_reuse_bytes};
    dunnage_status status = dn_scratch_status(&scratch);
    if (!status)
        status = gather(input, offsets, &s, &report->arena_bytes);
    if (!status)
        status = find_overlap(&s, &report->lower_bound_bytes);
    report->optimal = report->arena_bytes == report->lower_bound_bytes;
    dn_scratch_free(&scratch);
    return status;
}

static dunnage_status check_and_report(const dn_plan_input *input, const uint64_t *offsets,
                                       dunnage_plan_report *report)
{
    DN_REQUIRE(offsets || !input->count, "offsets is NULL");
    dunnage_plan_report found;
    DN_TRY(dn_plan_check(input, offsets, &found));
    const uint64_t capacity = input->options.capacity;
    DN_REQUIRE(!capacity || found.arena_bytes <= capacity,
               "the plan takes %" PRIu64 " bytes; the capacity is %" PRIu64, found.arena_bytes,
               capacity);
    return report ? DN_SIZED_WRITE(report, &found) : DUNNAGE_OK;
}

dunnage_status dunnage_plan_check(size_t count, const dunnage_plan_buffer *buffers,
                                  const dunnage_plan_options *options, const uint64_t *offsets,
                                  dunnage_plan_report *report)
{
    dn_plan_input input;
    DN_TRY(dn_within("plan", dn_plan_input_read(count, buffers, options, &input)));
    const dunnage_status status = check_and_report(&input, offsets, report);
    dn_plan_input_free(&input);
    return dn_within("plan", status);
}
