/* Between the caller's buffers and the planner's items. */
#include "base/sized.h"
#include "plan/check.h"
#include "plan/portfolio.h"

#include <assert.h>
#include <string.h>

#define DEFAULT_EFFORT UINT64_C(3000000000)

enum { STEPS_PER_BUFFER = 600 }; /* To read it, sort it and check it. */

typedef struct solver {
    dn_plan_input input;
    dn_plan_problem problem;
    uint64_t *offsets; /* Of the buffers. */
    dn_plan_best best; /* Of the items. */
    dn_scratch memory;
} solver;

/* A buffer that is empty or never live becomes no item. It only needs to lie within the arena. */
static dunnage_status make_problem(solver *s)
{
    const dn_plan_input *input = &s->input;
    dn_plan_span *spans = DN_SCRATCH(&s->memory, dn_plan_span, input->most_spans);
    s->offsets = DN_SCRATCH(&s->memory, uint64_t, input->count);
    s->best.offsets = DN_SCRATCH(&s->memory, uint64_t, input->count);
    DN_TRY(dn_scratch_status(&s->memory));
    DN_TRY(dn_plan_problem_begin(&s->problem, input->count, input->most_spans,
                                 input->options.largest_block));

    for (size_t i = 0; i < input->count; i++) {
        const dunnage_plan_buffer *buffer = &input->buffers[i];
        const dn_plan_item item = {
            .size = buffer->size,
            .alignment = buffer->alignment,
            .pin = buffer->pinned ? buffer->offset : 0,
            .pinned = buffer->pinned,
            .span_count = (uint32_t)dn_plan_spans_of(buffer, spans),
            .origin = (uint32_t)i,
        };
        if (item.span_count)
            dn_plan_problem_add(&s->problem, item, spans);
        s->offsets[i] = item.pin;
        s->best.bound = DN_MAX(s->best.bound, item.pin + item.size);
    }
    DN_TRY(dn_plan_problem_finish(&s->problem));
    s->best.bound = DN_MAX(s->best.bound, s->problem.bound);
    s->best.height = UINT64_MAX;
    return DUNNAGE_OK;
}

static dunnage_status export_and_check(solver *s, dunnage_plan_report *report)
{
    for (uint32_t i = 0; i < s->problem.count; i++)
        s->offsets[s->problem.items[i].origin] = s->best.offsets[i];
    return dn_plan_check(&s->input, s->offsets, report);
}

/* Hints that make a whole, valid plan are the plan to beat. Any others are ignored. */
static dunnage_status take_hints(solver *s)
{
    for (uint32_t i = 0; i < s->problem.count; i++) {
        const dunnage_plan_buffer *buffer = &s->input.buffers[s->problem.items[i].origin];
        if (!buffer->hinted && !buffer->pinned)
            return DUNNAGE_OK;
        s->best.offsets[i] = buffer->offset;
    }
    dunnage_plan_report report;
    const dunnage_status status = export_and_check(s, &report);
    if (!status)
        s->best.height = dn_plan_height(&s->problem, s->best.offsets);
    return status == DUNNAGE_INVALID_ARGUMENT ? DUNNAGE_OK : status;
}

static dunnage_status solve(solver *s, uint64_t start, dunnage_plan_report *report)
{
    const dunnage_plan_options *options = &s->input.options;
    DN_TRY(make_problem(s));
    DN_TRY(dn_within("the pins", dn_plan_check(&s->input, NULL, report)));
    DN_TRY(take_hints(s));

    dn_effort effort = {.steps = STEPS_PER_BUFFER * (uint64_t)s->input.count};
    if (options->time_limit_ns && !DN_ADD_FITS(start, options->time_limit_ns, &effort.deadline))
        effort.deadline = 0;
    const dn_plan_goal goal = {
        .height = DN_MIN(options->capacity, DN_PLAN_MOST_BYTES),
        .is_capacity = options->capacity > 0,
        .limit = options->effort ? options->effort : DEFAULT_EFFORT,
    };
    DN_TRY(dn_plan_portfolio(&s->problem, goal, &effort, &s->best));
    DN_TRY(effort.interruption);

    /* A wrong plan would corrupt its user's memory in silence, and checking one is cheap. */
    DN_TRY(dn_within("the planner is at fault", export_and_check(s, report)));
    assert(report->arena_bytes >= s->problem.peak_load);
    report->steps = effort.steps;
    report->optimal = report->arena_bytes <= s->best.bound;
    if (goal.is_capacity && report->arena_bytes > options->capacity)
        report->verdict =
            s->best.bound > options->capacity ? DUNNAGE_PLAN_IMPOSSIBLE : DUNNAGE_PLAN_NOT_FOUND;
    return DUNNAGE_OK;
}

dunnage_status dunnage_plan_solve(size_t count, const dunnage_plan_buffer *buffers,
                                  const dunnage_plan_options *options, uint64_t *offsets,
                                  dunnage_plan_report *report)
{
    const uint64_t start = dn_clock_now();
    DN_REQUIRE(offsets || !count, "plan: offsets is NULL");
    solver s = {0};
    dunnage_plan_report found;
    dunnage_status status = dn_plan_input_read(count, buffers, options, &s.input);
    if (!status)
        status = solve(&s, start, &found);
    if (!status && report)
        status = DN_SIZED_WRITE(report, &found);
    if (!status && count)
        memcpy(offsets, s.offsets, count * sizeof *offsets);
    dn_scratch_free(&s.memory);
    dn_plan_problem_free(&s.problem);
    dn_plan_input_free(&s.input);
    return dn_within("plan", status);
}
