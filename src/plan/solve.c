#include "base/sized.h"
#include "plan/check.h"
#include "plan/greedy.h"
#include "plan/order.h"

#include <string.h>

static const dn_plan_order orders[] = {
    {{DN_BY_SIZE, DN_BY_LENGTH}},   {{DN_BY_SIZE, DN_BY_START}},
    {{DN_BY_PRESSURE, DN_BY_SIZE}}, {{DN_BY_AREA}},
    {{DN_BY_LENGTH, DN_BY_SIZE}},   {{DN_BY_START, DN_BY_LENGTH}},
    {{DN_BY_END, DN_BY_LENGTH}},    {{DN_BY_PRESSURE, DN_BY_LENGTH}},
};

static dunnage_status make_problem(const dn_plan_input *input, dn_plan_span *spans,
                                   dn_plan_problem *problem)
{
    DN_TRY(dn_plan_problem_begin(problem, input->count, input->most_spans,
                                 input->options.block_bytes));
    for (size_t i = 0; i < input->count; i++) {
        const dunnage_plan_buffer *buffer = &input->buffers[i];
        const dn_plan_item item = {
            .size = buffer->size,
            .alignment = buffer->alignment,
            .pin = buffer->offset,
            .pinned = buffer->pinned,
            .span_count = (uint32_t)dn_plan_spans_of(buffer, spans),
            .origin = (uint32_t)i,
        };
        if (item.span_count)
            dn_plan_problem_add(problem, item, spans);
    }
    return dn_plan_problem_finish(problem);
}

static dunnage_status solve(const dn_plan_input *input, dn_scratch *scratch,
                            dn_plan_problem *problem, uint64_t *offsets,
                            dunnage_plan_report *report)
{
    DN_REQUIRE(offsets || !input->count, "offsets is NULL");
    dunnage_plan_report found;
    DN_TRY(dn_within("the pins", dn_plan_check(input, NULL, &found)));

    dn_plan_span *spans = DN_SCRATCH(scratch, dn_plan_span, input->most_spans);
    uint32_t *order = DN_SCRATCH(scratch, uint32_t, input->count);
    uint64_t *trial = DN_SCRATCH(scratch, uint64_t, input->count);
    uint64_t *best = DN_SCRATCH(scratch, uint64_t, input->count);
    DN_TRY(dn_scratch_status(scratch));
    DN_TRY(make_problem(input, spans, problem));
    for (size_t i = 0; i < input->count; i++)
        best[i] = input->buffers[i].pinned ? input->buffers[i].offset : 0;

    const uint64_t capacity = input->options.capacity;
    dn_effort effort = {0};
    uint64_t height = UINT64_MAX;
    for (size_t k = 0; k < DN_COUNT_OF(orders) && height > DN_MAX(problem->bound, capacity); k++) {
        bool finished;
        DN_TRY(dn_plan_sort(problem, orders[k], order));
        DN_TRY(dn_plan_first_fit(problem, order, &effort, UINT64_MAX, trial, &finished));
        if (dn_plan_height(problem, trial) >= height)
            continue;
        height = dn_plan_height(problem, trial);
        for (uint32_t i = 0; i < problem->count; i++)
            best[problem->items[i].origin] = trial[i];
    }

    DN_TRY(dn_plan_check(input, best, &found));
    found.optimal |= height == problem->bound;
    found.steps = effort.steps;
    if (capacity && found.arena_bytes > capacity)
        found.verdict =
            capacity < problem->bound ? DUNNAGE_PLAN_IMPOSSIBLE : DUNNAGE_PLAN_NOT_FOUND;
    if (report)
        DN_TRY(DN_SIZED_WRITE(report, &found));
    if (input->count)
        memcpy(offsets, best, input->count * sizeof *best);
    return DUNNAGE_OK;
}

dunnage_status dunnage_plan_solve(size_t count, const dunnage_plan_buffer *buffers,
                                  const dunnage_plan_options *options, uint64_t *offsets,
                                  dunnage_plan_report *report)
{
    dn_plan_input input;
    DN_TRY(dn_within("plan", dn_plan_input_read(count, buffers, options, &input)));
    dn_scratch scratch = {0};
    dn_plan_problem problem = {0};
    const dunnage_status status = solve(&input, &scratch, &problem, offsets, report);
    dn_plan_problem_free(&problem);
    dn_scratch_free(&scratch);
    dn_plan_input_free(&input);
    return dn_within("plan", status);
}
