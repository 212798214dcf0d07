#include "graph/budget.h"

#include "base/integer.h"
#include "base/pages.h"
#include "base/sized.h"
#include "graph/fit/cost.h"
#include "graph/program.h"
#include "runtime/memory/guards.h"

#include <dunnage/memory.h>

#include <inttypes.h>
#include <math.h>

/* Of what the driver says is free, this share is left for pipelines, commands and the display. */
enum { DRIVER_MARGIN_DIVISOR = 32 };

/* Pinned memory cannot be paged out, so the rest of the system keeps at least as much. */
enum { PINNED_DIVISOR = 2 };

enum { MOST_REFITS = 8 };

/* Round figures for a middling device of each kind. Only their ratios decide a plan. */
static const dunnage_speeds typical_speeds[] = {
    [DUNNAGE_DEVICE_CPU] = {0, 300e9, 300e9, 30e9, 30e9, 2e-6, 15e9, 2e-6},
    [DUNNAGE_DEVICE_DISCRETE_GPU] = {0, 15e12, 60e12, 500e9, 20e9, 3e-6, 15e9, 30e-6},
    [DUNNAGE_DEVICE_INTEGRATED_GPU] = {0, 2e12, 4e12, 70e9, 70e9, 5e-6, 15e9, 100e-6},
    [DUNNAGE_DEVICE_SOFTWARE] = {0, 20e9, 20e9, 5e9, 5e9, 50e-6, 5e9, 100e-6},
};

static dunnage_status fill_speed(const char *name, double typical, double *speed)
{
    /* Within these, no time overflows. */
    DN_REQUIRE(*speed == 0 || (*speed >= 1e-30 && *speed <= 1e30),
               "the speed %s is %g; expected 1e-30 to 1e30, or 0", name, *speed);
    *speed = *speed > 0 ? *speed : typical;
    return DUNNAGE_OK;
}

dunnage_status dn_speeds_read(const dunnage_device *device, const dunnage_speeds *given,
                              dunnage_speeds *speeds)
{
    const dunnage_speeds *typical = &typical_speeds[device->backend->info.kind];
    DN_TRY(DN_SIZED_READ(given, speeds));
#define FILL(name) fill_speed(#name, typical->name, &speeds->name)
    DN_TRY(FILL(float32_flops));
    DN_TRY(FILL(float16_flops));
    DN_TRY(FILL(memory_bytes_per_second));
    DN_TRY(FILL(bus_bytes_per_second));
    DN_TRY(FILL(kernel_seconds));
    DN_TRY(FILL(copy_bytes_per_second));
    return FILL(wait_seconds);
#undef FILL
}

/* ---- Limits ---- */

static uint64_t or_unlimited(uint64_t bytes)
{
    return bytes ? bytes : DN_UNLIMITED;
}

static uint64_t more(uint64_t limit, uint64_t bytes)
{
    return limit + DN_MIN(bytes, DN_UNLIMITED - limit);
}

static uint64_t bound_bytes(const dn_ir *ir)
{
    return dn_ports_footprint(ir, &ir->inputs) + dn_ports_footprint(ir, &ir->outputs) +
           dn_ports_footprint(ir, &ir->states);
}

/* A limit on device memory, and how much of it is spoken for. */
typedef struct memory_limit {
    uint64_t bytes, taken;
} memory_limit;

static uint64_t left_of(memory_limit limit)
{
    return dn_limit_less(limit.bytes, limit.taken);
}

static bool has_room(memory_limit limit, uint64_t bytes, uint64_t spare)
{
    return limit.taken <= limit.bytes && bytes <= dn_limit_less(left_of(limit), spare);
}

/* A graph's own budget is for its workspace's other programs too. */
static memory_limit own_limit(const dn_ir *ir, const dunnage_workspace *workspace)
{
    return (memory_limit){or_unlimited(ir->options.memory_budget),
                          dn_ports_footprint(ir, &ir->states) +
                              dn_workspace_weights_footprint(workspace) +
                              dn_workspace_arena_footprint(workspace)};
}

/* The tighter of the device's budget and the driver's. Where spilling was asked for, neither holds.
 */
static memory_limit device_limit(const dn_ir *ir, bool *by_driver)
{
    const dn_allowance allowance = dn_allocator_allowance(ir->device->allocator);
    *by_driver = false;
    if (allowance.spills || ir->options.memory_budget == DN_UNLIMITED)
        return (memory_limit){.bytes = DN_UNLIMITED};
    const uint64_t states = ir->options.tensors_exist ? 0 : dn_ports_footprint(ir, &ir->states);
    const memory_limit given = {allowance.budget, allowance.held + states};
    if (allowance.strict)
        return given;
    const uint64_t free = dn_device_driver_bytes(ir->device);
    const memory_limit found = {free - free / DRIVER_MARGIN_DIVISOR, states};
    *by_driver = free < dn_limit_less(given.bytes, allowance.held);
    return *by_driver ? found : given;
}

/* ---- Keeping them ---- */

typedef struct fitting {
    dn_blueprint *blueprint;
    const dunnage_workspace *workspace;
    memory_limit own, device, tighter;
    uint64_t left;         /* Of the tighter. */
    uint64_t others_ports; /* The most that another program of the workspace binds on the device. */
} fitting;

static void find_budget(fitting *f)
{
    const dn_ir *ir = &f->blueprint->whole.ir;
    const dunnage_graph_options *options = &ir->options;
    bool by_driver;
    f->own = own_limit(ir, f->workspace);
    f->device = device_limit(ir, &by_driver);
    const bool by_device = left_of(f->device) < left_of(f->own);
    const memory_limit tighter = f->tighter = by_device ? f->device : f->own;
    const uint64_t arena = dn_workspace_arena_footprint(f->workspace);
    const dunnage_device_kind kind = ir->device->backend->info.kind;
    f->left = left_of(tighter);
    f->blueprint->by_driver = by_device && by_driver;
    f->blueprint->budget = (dn_budget){
        .memory_bytes = more(f->left, arena),
        .other_bytes = dn_limit_less(tighter.taken, arena),
        .taken_bytes = tighter.taken,
        .arena_bytes = or_unlimited(options->arena_budget),
        .pinned_bytes =
            options->pinned_limit ? options->pinned_limit : dn_pages_installed() / PINNED_DIVISOR,
        .disabled_rewrites = options->disabled_rewrites,
        .speeds = f->blueprint->budget.speeds,
        .unified = kind != DUNNAGE_DEVICE_DISCRETE_GPU,
        .cpu = kind == DUNNAGE_DEVICE_CPU,
    };
    dn_cost_calibrate(&f->blueprint->budget, ir->device->backend);
}

/* What a program would add to the device's memory, if none of its weights were there. */
static uint64_t added_bytes(const fitting *f, const dn_layout *layout)
{
    const dn_ir *ir = &layout->ir;
    const uint64_t ports =
        dn_ports_footprint(ir, &ir->inputs) + dn_ports_footprint(ir, &ir->outputs);
    return layout->banks_footprint + dn_workspace_growth(f->workspace, layout) +
           DN_MAX(ports, f->others_ports);
}

/* Whether the whole graph leaves `spare` bytes of both limits. */
static bool whole_fits(const fitting *f, uint64_t spare)
{
    const dn_layout *whole = &f->blueprint->whole;
    const dn_ir *ir = &whole->ir;
    const uint64_t added = added_bytes(f, whole) - dn_workspace_shared_bytes(f->workspace, whole);
    const uint64_t existing = ir->options.tensors_exist ? dn_ports_footprint(ir, &ir->inputs) : 0;
    return has_room(f->own, added, spare) && has_room(f->device, added - existing, spare) &&
           whole->arena.bytes <= f->blueprint->budget.arena_bytes;
}

static uint64_t lent_bytes(dn_allocator *allocator)
{
    return dn_allocator_allowance(allocator).budget - dn_allocator_budget_left(allocator);
}

/* The tensors that runs will bind may be among those in use, and then need no more room. A caller
 * who gave no budget gets the benefit of that doubt. */
static bool is_left_alone(fitting f)
{
    const dn_ir *ir = &f.blueprint->whole.ir;
    if (f.blueprint->by_driver && !f.blueprint->snug && !ir->options.tensors_exist) {
        const uint64_t lent = dn_limit_less(lent_bytes(ir->device->allocator),
                                            dn_workspace_weights_footprint(f.workspace) +
                                                dn_workspace_arena_footprint(f.workspace));
        f.device.bytes += DN_MIN(lent, bound_bytes(ir));
    }
    return whole_fits(&f, ir->options.spare_bytes);
}

/* The workspace's arena counts as room, but only an arena can use it. So a plan that puts weights
 * there is made again with less. */
static dunnage_status fit_within(const fitting *f, uint64_t memory_bytes, uint32_t disabled)
{
    dn_blueprint *blueprint = f->blueprint;
    dn_budget budget = blueprint->budget;
    budget.other_bytes += budget.memory_bytes - memory_bytes;
    budget.memory_bytes = memory_bytes;
    budget.disabled_rewrites |= disabled;
    for (int refits = 0;; refits++) {
        dn_layout_free(&blueprint->fitted);
        DN_TRY(dn_fit(&blueprint->whole.ir, &budget, &blueprint->fitted));
        const uint64_t added = added_bytes(f, &blueprint->fitted);
        if (added <= f->left)
            return DUNNAGE_OK;
        if (refits > MOST_REFITS)
            return DN_FAIL(DUNNAGE_OUT_OF_MEMORY,
                           "the workspace's other programs leave no room in the budget");
        const uint64_t excess = added - f->left;
        const uint64_t smaller = refits < MOST_REFITS
                                     ? dn_limit_less(dn_footprint(&blueprint->fitted), excess)
                                     : dn_limit_less(f->left, f->others_ports);
        budget.other_bytes += budget.memory_bytes - smaller;
        budget.memory_bytes = smaller;
    }
}

static bool exceeds_host(const dn_blueprint *blueprint)
{
    const dn_layout *fitted = &blueprint->fitted;
    return dn_layout_parked_bytes(fitted) + dn_layout_weights_bytes(fitted, DN_HOME_HOST) +
               (blueprint->budget.unified ? dn_footprint(fitted) : 0) >
           dn_pages_installed();
}

static dunnage_status fit(const fitting *f)
{
    dn_blueprint *blueprint = f->blueprint;
    const dn_budget *budget = &blueprint->budget;
    const uint64_t spare = blueprint->whole.ir.options.spare_bytes;
    dn_workspace_mark_held(f->workspace, &blueprint->whole);
    const memory_limit limit = f->tighter;
    const bool overdrawn = limit.taken > limit.bytes;
    if (blueprint->by_driver && (overdrawn || budget->memory_bytes == 0))
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY, "the driver says that no memory is left to fit in");
    uint64_t bytes = dn_limit_less(budget->memory_bytes, spare), least;
    dunnage_status status = overdrawn ? DUNNAGE_OUT_OF_MEMORY : fit_within(f, bytes, 0);
    if (overdrawn || (status == DUNNAGE_OUT_OF_MEMORY && bytes < budget->memory_bytes)) {
        DN_TRY(dn_fit_least(&blueprint->whole.ir, budget, DN_LIMIT_MEMORY, &least));
        if (overdrawn)
            return DN_FAIL(DUNNAGE_OUT_OF_MEMORY,
                           "the memory budget is %" PRIu64
                           " bytes, and states and other programs take %" PRIu64
                           "; the least that works is %" PRIu64,
                           limit.bytes, limit.taken, dn_budget_in_all(budget, least));
        bytes = DN_MIN(DN_MAX(bytes, least), budget->memory_bytes);
        status = fit_within(f, bytes, 0);
    }
    DN_TRY(status);

    /* A shortage that was only found is not mended by a larger one on the host. */
    const bool asked = !blueprint->by_driver || budget->arena_bytes != DN_UNLIMITED;
    return asked || !exceeds_host(blueprint) ? DUNNAGE_OK
                                             : fit_within(f, bytes, 1U << DUNNAGE_REWRITE_PARK);
}

/* Whether a graph that cannot be fitted may yet run as it is: what the driver says is an estimate,
 * the pools have gaps, and the tensors that it binds may be among those in use. */
static bool is_worth_trying(fitting f)
{
    const dn_ir *ir = &f.blueprint->whole.ir;
    const dn_allowance allowance = dn_allocator_allowance(ir->device->allocator);
    const uint64_t lent = lent_bytes(ir->device->allocator);
    const uint64_t states = ir->options.tensors_exist ? 0 : dn_ports_footprint(ir, &ir->states);
    if (f.device.bytes != DN_UNLIMITED)
        f.device = (memory_limit){allowance.budget, dn_limit_less(lent, bound_bytes(ir)) + states};
    return whole_fits(&f, 0);
}

/* Whether the run uses a value that no allocation can hold; with `in_arena`, one of those. */
static bool has_oversized_value(const dn_ir *ir, bool in_arena)
{
    const uint64_t largest =
        in_arena ? ir->options.largest_block : ir->device->backend->info.largest_allocation;
    for (size_t n = ir->load_count; n < ir->nodes.count; n++) {
        for (dn_use_cursor use = {0}; dn_node_next(&ir->nodes.items[n], &use);) {
            if (ir->values.items[use.value].size > largest &&
                (!in_arena || dn_ir_in_arena(ir, use.value)))
                return true;
        }
    }
    return false;
}

/* A graph whose arena has such a value is planned as if blocks had no limit. */
static dunnage_status plan_whole(dn_layout *whole, bool oversized)
{
    const uint64_t largest_block = whole->ir.options.largest_block;
    whole->ir.options.largest_block = oversized ? (uint64_t)1 << 60 : largest_block;
    const dunnage_status status = dn_layout_plan(whole);
    whole->ir.options.largest_block = largest_block;
    return status;
}

static uint64_t largest_ports(const dunnage_workspace *workspace)
{
    uint64_t largest = 0;
    for (size_t i = 0; workspace && i < workspace->programs.count; i++) {
        const dn_ir *ir = dn_program_ir(workspace->programs.items[i]);
        const uint64_t inputs = ir->options.tensors_exist ? 0 : dn_ports_footprint(ir, &ir->inputs);
        largest = DN_MAX(largest, inputs + dn_ports_footprint(ir, &ir->outputs));
    }
    return largest;
}

dunnage_status dn_budget_apply(dn_blueprint *blueprint, const dunnage_workspace *workspace)
{
    dn_layout *whole = &blueprint->whole;
    const dn_ir *ir = &whole->ir;
    const bool oversized = has_oversized_value(ir, true);
    fitting f = {
        .blueprint = blueprint, .workspace = workspace, .others_ports = largest_ports(workspace)};
    blueprint->layout = whole;
    blueprint->snug = or_unlimited(ir->options.memory_budget) != DN_UNLIMITED ||
                      dn_allocator_allowance(ir->device->allocator).budget != DN_UNLIMITED;
    DN_TRY(plan_whole(whole, oversized));
    find_budget(&f);
    if (!is_left_alone(f)) {
        dn_guards_trim(dn_allocator_guards(ir->device->allocator));
        find_budget(&f);
    }
    if (is_left_alone(f) && !oversized && !has_oversized_value(ir, false))
        return DUNNAGE_OK;

    const dunnage_status status = fit(&f);
    if (!status) {
        blueprint->layout = &blueprint->fitted;
        blueprint->snug = true;
        return DUNNAGE_OK;
    }
    dn_layout_free(&blueprint->fitted);
    if ((status != DUNNAGE_OUT_OF_MEMORY && status != DUNNAGE_UNSUPPORTED) || !is_worth_trying(f))
        return status;
    return oversized ? dn_layout_plan(whole) : DUNNAGE_OK; /* That fails, and names the value. */
}

uint64_t dn_budget_ceiling(const dn_blueprint *blueprint, const dunnage_workspace *workspace)
{
    const dn_ir *ir = &blueprint->layout->ir;
    uint64_t left = left_of(own_limit(ir, workspace));
    if (blueprint->layout == &blueprint->fitted) {
        const uint64_t added = added_bytes(&(fitting){.workspace = workspace}, blueprint->layout);
        left = DN_MIN(left, added);
    }
    const uint64_t ceiling = more(dn_allocator_allowance(ir->device->allocator).held, left);
    return DN_MAX(ceiling, 1);
}
