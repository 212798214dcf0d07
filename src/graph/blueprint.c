#include "graph/blueprint.h"

#include "base/interrupt.h"
#include "graph/budget.h"
#include "graph/passes/passes.h"
#include "graph/validate.h"

#include <assert.h>
#include <stdlib.h>

typedef struct named_pass {
    const char *name;
    dunnage_status (*run)(dn_ir *ir);
} named_pass;

static const named_pass required_passes[] = {
    {"dead", dn_pass_dead},           {"duplicates", dn_pass_duplicates},
    {"constants", dn_pass_constants}, {"precision", dn_pass_precision},
    {"repack", dn_pass_repack},       {"scalars", dn_pass_scalars},
    {"outputs", dn_pass_outputs},     {"dead", dn_pass_dead},
};

static const named_pass optional_passes[DN_PASS_COUNT] = {
    [DUNNAGE_PASS_FUSE] = {"fuse", dn_pass_fuse},
    [DUNNAGE_PASS_COMPOSE] = {"compose", dn_pass_compose},
    [DUNNAGE_PASS_VIEWS] = {"views", dn_pass_views},
    [DUNNAGE_PASS_LAYOUT] = {"layout", dn_pass_layout},
    [DUNNAGE_PASS_CONCAT] = {"concat", dn_pass_concat},
    [DUNNAGE_PASS_IN_PLACE] = {"in-place", dn_pass_in_place},
    [DUNNAGE_PASS_RESIDUAL] = {"residual", dn_pass_residual},
    [DUNNAGE_PASS_ORDER] = {"order", dn_pass_order},
    [DUNNAGE_PASS_BARRIERS] = {"barriers", NULL}, /* Part of planning the arena. */
};

const char *dunnage_pass_name(dunnage_pass pass)
{
    return (size_t)pass < DN_PASS_COUNT ? optional_passes[pass].name : NULL;
}

typedef struct cost {
    uint64_t kernels, peak_bytes, traffic_bytes, copied_bytes;
} cost;

static cost count_work(const dn_ir *ir, const dn_lifetimes *lifetimes)
{
    cost total = {.peak_bytes = lifetimes->peak_bytes};
    for (size_t n = ir->load_count; n < ir->nodes.count; n++) {
        const dn_node *node = &ir->nodes.items[n];
        if (dn_lifetimes_is_idle(lifetimes, node))
            continue;
        total.kernels++;
        for (size_t t = 0; t < node->term_count; t++) {
            total.traffic_bytes += node->terms[t].read_bytes + node->terms[t].written_bytes;
            total.copied_bytes += node->terms[t].copy ? node->terms[t].written_bytes : 0;
        }
    }
    return total;
}

static dunnage_status measure(const dn_ir *ir, cost *total)
{
    dn_lifetimes lifetimes;
    const dunnage_status status = dn_lifetimes_find(ir, &lifetimes);
    if (!status)
        *total = count_work(ir, &lifetimes);
    dn_lifetimes_free(&lifetimes);
    return status;
}

/* With asserts on, a graph that `culprit` has broken ends the program. */
static dunnage_status assert_valid(const dn_ir *ir, const char *culprit)
{
#ifndef NDEBUG
    const dunnage_status status = dn_ir_validate(ir);
    if (status == DUNNAGE_OUT_OF_MEMORY)
        return status;
    DN_ASSERT_OK(dn_within(culprit, status));
#endif
    (void)ir, (void)culprit;
    return DUNNAGE_OK;
}

static dunnage_status run_pass(const named_pass *pass, dn_ir *ir)
{
    DN_TRY(dn_interrupt_check());
    DN_TRY(pass->run(ir));
    return assert_valid(ir, pass->name);
}

static dunnage_status run_passes(dn_blueprint *blueprint)
{
    dn_ir *ir = &blueprint->whole.ir;
    DN_TRY(assert_valid(ir, "tracing"));
    for (size_t i = 0; i < DN_COUNT_OF(required_passes); i++)
        DN_TRY(run_pass(&required_passes[i], ir));

    cost before, after;
    DN_TRY(measure(ir, &before));
    for (size_t pass = 0; pass < DN_PASS_COUNT; pass++) {
        dunnage_graph_saving *saving = &blueprint->savings[pass];
        saving->enabled = dn_pass_is_enabled(ir, (dunnage_pass)pass);
        if (!saving->enabled || !optional_passes[pass].run)
            continue;
        DN_TRY(run_pass(&optional_passes[pass], ir));
        DN_TRY(measure(ir, &after));
        saving->kernels = (int64_t)(before.kernels - after.kernels);
        saving->peak_bytes = (int64_t)(before.peak_bytes - after.peak_bytes);
        saving->traffic_bytes = (int64_t)(before.traffic_bytes - after.traffic_bytes);
        before = after;
    }
    return DUNNAGE_OK;
}

static dunnage_status complete(dn_blueprint *blueprint, const dunnage_workspace *workspace)
{
    DN_TRY(run_passes(blueprint));
    DN_TRY(dn_budget_apply(blueprint, workspace));
    const dn_ir *ir = &blueprint->layout->ir;
    const dn_arena *arena = &blueprint->layout->arena;
    if (blueprint->layout != &blueprint->whole)
        DN_TRY(assert_valid(ir, "fitting"));
    assert(arena->bytes >= arena->lifetimes.peak_bytes);

    const cost work = count_work(ir, &arena->lifetimes);
    blueprint->report = (dunnage_graph_report){
        .weights_bytes = dn_layout_weights_bytes(blueprint->layout, DN_HOME_DEVICE),
        .arena_bytes = arena->bytes,
        .lower_bound_bytes = arena->lifetimes.peak_bytes,
        .no_reuse_bytes = arena->lifetimes.no_reuse_bytes,
        .kernels = work.kernels,
        .barriers = arena->barriers,
        .optimal = arena->optimal,
        .reuse_barriers = arena->barriers - arena->needed_barriers,
        .blocks = arena->block_sizes.count,
        .copied_bytes = work.copied_bytes,
    };
    blueprint->savings[DUNNAGE_PASS_BARRIERS].barriers = (int64_t)arena->avoided_barriers;
    return DUNNAGE_OK;
}

dunnage_status dn_blueprint_create(dn_ir *ir, const dunnage_workspace *workspace,
                                   const dunnage_speeds *speeds, dn_blueprint **blueprint)
{
    dn_blueprint *result = calloc(1, sizeof *result);
    if (!result) {
        dn_ir_free(ir);
        return DN_FAIL_MEMORY();
    }
    atomic_init(&result->references, 1);
    result->whole.ir = *ir;
    result->budget.speeds = *speeds;
    *ir = (dn_ir){0};

    const dunnage_status status = complete(result, workspace);
    if (status)
        dn_blueprint_release(result);
    else
        *blueprint = result;
    return status;
}

dn_blueprint *dn_blueprint_retain(dn_blueprint *blueprint)
{
    dn_refcount_retain(&blueprint->references);
    return blueprint;
}

void dn_blueprint_release(dn_blueprint *blueprint)
{
    if (!blueprint || !dn_refcount_release(&blueprint->references))
        return;
    dn_layout_free(&blueprint->fitted);
    dn_layout_free(&blueprint->whole);
    free(blueprint);
}
