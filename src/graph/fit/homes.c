#include "graph/fit/homes.h"

#include "graph/fit/cost.h"
#include "runtime/memory/tensor.h"

#include <stdlib.h>
#include <string.h>

/* A weight this small costs more to start sending than to send. */
enum { SMALL_WEIGHT = 64 << 10 };

/* A recipe may read constants that are not in the caller's memory, if they have at most these bytes
 * or this part of what is made from them. They then stay. */
enum { SMALL_INGREDIENT = 4 << 10, INGREDIENT_DIVISOR = 256 };

/* A weight is not made again in each run from more than this many times its own bytes. */
enum { MOST_RECIPE_RATIO = 8 };

static const dn_value *value_of(const dn_homes *h, uint32_t v)
{
    return &h->survey->ir->values.items[v];
}

static uint64_t footprint(const dn_homes *h, uint32_t v)
{
    return value_of(h, v)->held ? 0
                                : dn_storage_footprint(h->survey->ir->device, value_of(h, v)->size);
}

static bool exceeds_allocation(const dn_homes *h, uint32_t v)
{
    return value_of(h, v)->size > h->survey->ir->device->backend->info.largest_allocation;
}

/* ---- Weights ---- */

static bool is_read_in_place(const dn_homes *h, uint32_t v)
{
    const uintptr_t element = (uintptr_t)DN_MAX(h->survey->values[v].widest / 8, 1);
    return h->budget->cpu && (uintptr_t)value_of(h, v)->data % element == 0;
}

/* A recipe is the load's nodes that make a constant, run again for each use. */
static void find_recipes(dn_homes *h)
{
    const dn_ir *ir = h->survey->ir;
    for (uint32_t v = 0; v < ir->values.count; v++) {
        const bool possible = value_of(h, v)->lasting || h->survey->values[v].repeatable;
        h->recipe_bytes[v] = value_of(h, v)->constant && possible ? 0 : DN_TOO_MANY_BYTES;
    }
    for (size_t n = 0; n < ir->load_count; n++) {
        const uint32_t result = dn_node_result(&ir->nodes.items[n]);
        const uint64_t small =
            DN_MAX(value_of(h, result)->size / INGREDIENT_DIVISOR, SMALL_INGREDIENT);
        uint64_t bytes = 0;
        for (dn_use_cursor use = {0}; dn_node_next(&ir->nodes.items[n], &use);) {
            const dn_value *read = value_of(h, use.value);
            const bool given = read->kind == DN_VALUE_GIVEN;
            if (use.value == result || (read->lasting && is_read_in_place(h, use.value)) ||
                (given && !read->lasting && read->size <= small))
                continue;
            bytes = DN_MIN(bytes + read->size + h->recipe_bytes[use.value], DN_TOO_MANY_BYTES);
        }
        h->recipe_bytes[result] = DN_MAX(h->recipe_bytes[result], bytes);
    }
}

static bool has_recipe(const dn_homes *h, uint32_t v)
{
    return h->recipe_bytes[v] < DN_TOO_MANY_BYTES;
}

static void leave_with_caller(dn_homes *h, uint32_t v)
{
    const bool given = value_of(h, v)->kind == DN_VALUE_GIVEN;
    h->values[v].home = given ? DN_HOME_CALLER : DN_HOME_DEVICE;
    h->values[v].recomputed = !given;
    h->values[v].in_place = given && is_read_in_place(h, v);
}

/* Across a bus, pinned memory is fastest. Elsewhere it would only be a second copy of the file, but
 * a table that kernels pick from has to be where they reach it. */
static bool stream(dn_homes *h, uint32_t v, uint64_t *pinnable)
{
    const uint64_t size = value_of(h, v)->size;
    const bool pins = !h->budget->cpu && size <= *pinnable && !exceeds_allocation(h, v);
    const bool leaves = has_recipe(h, v) && h->recipe_bytes[v] / MOST_RECIPE_RATIO <= size;
    if (pins && (!leaves || !h->budget->unified || h->survey->values[v].gathered)) {
        h->values[v].home = DN_HOME_HOST;
        h->values[v].in_place = h->budget->unified;
        *pinnable -= size;
    } else if (leaves) {
        leave_with_caller(h, v);
    }
    return pins || leaves;
}

static void house_weights(dn_homes *h, uint64_t room)
{
    const dn_ir *ir = h->survey->ir;
    for (uint32_t v = 0; v < ir->values.count; v++) {
        if (h->survey->values[v].last_use < 0 && has_recipe(h, v))
            leave_with_caller(h, v);
    }
    const bool streams = dn_budget_allows(h->budget, DUNNAGE_REWRITE_STREAM);
    uint64_t pinnable = h->budget->pinned_bytes;
    for (size_t i = 0; i < h->weight_count; i++) {
        const uint32_t v = h->weights[i];
        const bool stays = footprint(h, v) <= room && !exceeds_allocation(h, v);
        if (!stays && streams && stream(h, v, &pinnable))
            continue;
        room -= DN_MIN(footprint(h, v), room);
        h->fixed_bytes += exceeds_allocation(h, v) ? DN_TOO_MANY_BYTES : footprint(h, v);
    }
}

static int compare_keys(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Small weights come first, and tables last, since only a few of their rows cross. Multiples of the
 * golden ratio spread the rest along the run, so that the bus is busy all the while. */
static void order_weights(dn_homes *h, uint64_t *keys)
{
    const dn_survey *s = h->survey;
    for (uint32_t v = 0; v < s->ir->values.count; v++) {
        const dn_value *value = value_of(h, v);
        if (!value->constant || s->values[v].last_use < 0 || value->size == 0)
            continue;
        const uint64_t rank = value->size <= SMALL_WEIGHT ? 0 : s->values[v].gathered ? 2 : 1;
        const uint32_t spread = (uint32_t)s->values[v].last_use * 2654435769U;
        keys[h->weight_count++] = rank << 62 | (uint64_t)(spread >> 2) << 32 | v;
        h->weights_bytes += footprint(h, v);
        h->largest_weight = DN_MAX(h->largest_weight, s->values[v].gathered ? 0 : value->size);
    }
    qsort(keys, h->weight_count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < h->weight_count; i++)
        h->weights[i] = (uint32_t)keys[i];
}

/* ---- Activations ---- */

/* Inputs and outputs are the caller's data, so they may be in host memory on the CPU too. Bound
 * ones are no part of the arena, and leave only if `tight`. Those of 4 bits stay, since crossings
 * move bytes and the caller's tensor may start or end within one. */
static void house_ports(dn_homes *h, const dn_ports *ports, uint64_t largest_kept, bool tight)
{
    const dn_ir *ir = h->survey->ir;
    for (size_t i = 0; i < ports->count; i++) {
        const uint32_t v = ports->items[i].value;
        const uint64_t size = value_of(h, v)->size;
        const bool bound = dn_ir_is_bound(ir, v);
        const bool whole_bytes = dunnage_dtype_bits(ports->items[i].view.dtype) >= 8;
        const bool leaves = bound ? tight && whole_bytes && size > largest_kept
                                  : size > DN_MIN(largest_kept, ir->options.largest_block);
        const bool parked = leaves && dn_budget_allows(h->budget, DUNNAGE_REWRITE_PARK);
        h->port_seconds += dn_cost_port(h->budget, (double)size, !parked);
        if (parked) {
            h->moved_bytes += size;
            h->values[v].home = DN_HOME_HOST;
            h->values[v].in_place = h->budget->unified;
            continue;
        }
        h->fixed_bytes += bound ? footprint(h, v) : 0;
    }
}

static bool is_away(const dn_value_home *home)
{
    return home->home != DN_HOME_DEVICE || home->recomputed;
}

static void find_crowding(dn_homes *h, bool always)
{
    const dn_survey *s = h->survey;
    int64_t last = -1;
    for (int64_t n = s->begin; n < s->end; n++) {
        uint64_t bytes = s->lifetimes.loads[n - s->begin];
        for (dn_use_cursor use = {0}; dn_node_next(&s->ir->nodes.items[n], &use);) {
            const dn_value_home *home = &h->values[use.value];
            const uint64_t size = value_of(h, use.value)->size;
            /* Twice, since the next weights cross while these are in use. */
            if (is_away(home) && !home->in_place)
                bytes += 2 * size + h->recipe_bytes[use.value] % DN_TOO_MANY_BYTES;
            if (size > s->ir->options.largest_block)
                last = n;
        }
        h->last_crowded[n] = last = always || bytes > h->room ? n : last;
    }
}

static void house_result(dn_homes *h, uint32_t v, uint64_t largest_kept)
{
    const dn_value_facts *facts = &h->survey->values[v];
    const uint64_t size = value_of(h, v)->size;
    const bool crowds = size > largest_kept && h->last_crowded[facts->last_use] >= facts->birth;
    if (!crowds && size <= h->survey->ir->options.largest_block)
        return;
    if (dn_homes_can_park(h) && !exceeds_allocation(h, v))
        h->values[v].home = DN_HOME_HOST;
    else
        h->values[v].recomputed =
            facts->repeatable && dn_budget_allows(h->budget, DUNNAGE_REWRITE_RECOMPUTE);
    h->moved_bytes += is_away(&h->values[v]) ? size : 0;
}

static void prolong_ingredients(dn_homes *h)
{
    for (int64_t n = h->survey->end; n-- > h->survey->begin;) {
        const dn_node *node = &h->survey->ir->nodes.items[n];
        for (dn_use_cursor use = {0}; dn_homes_drop_result(h, n) && dn_node_next(node, &use);)
            h->values[use.value].last_use =
                DN_MAX(h->values[use.value].last_use, h->values[dn_node_result(node)].last_use);
    }
}

static void sum_live(dn_homes *h)
{
    const dn_survey *s = h->survey;
    memset(h->live, 0, ((size_t)s->end + 2) * sizeof *h->live);
    for (uint32_t v = 0; v < s->ir->values.count; v++) {
        dn_value_home *home = &h->values[v];
        const uint64_t size = value_of(h, v)->size;
        if (!dn_ir_in_arena(s->ir, v) || is_away(home) || home->last_use < 0)
            continue;
        home->arena_bytes = size > s->ir->options.largest_block
                                ? DN_TOO_MANY_BYTES
                                : dn_round_up(size, s->ir->options.alignment);
        h->live[s->values[v].birth + 1] += home->arena_bytes;
        h->live[home->last_use + 1] -= home->arena_bytes;
    }
    for (int64_t n = 0; n < s->end; n++)
        h->live[n + 1] += h->live[n];
}

uint64_t dn_homes_spare_bytes(const dn_homes *h)
{
    return dn_limit_less(h->budget->memory_bytes,
                         h->weights_bytes + h->bound_bytes + h->overhead_bytes);
}

void dn_homes_choose(dn_homes *h, dn_policy policy)
{
    const dn_survey *s = h->survey;
    const uint64_t memory = h->budget->memory_bytes;
    for (uint32_t v = 0; v < s->ir->values.count; v++)
        h->values[v] = (dn_value_home){.last_use = s->values[v].last_use};
    h->fixed_bytes = h->overhead_bytes;
    h->resends = policy.resends;
    h->moved_bytes = 0;
    h->port_seconds = 0;
    const bool tight = policy.evicts || policy.arena_bytes > dn_homes_spare_bytes(h);
    house_ports(h, &s->ir->inputs, policy.largest_kept, tight);
    house_ports(h, &s->ir->outputs, policy.largest_kept, tight);
    house_weights(h, policy.evicts ? 0
                                   : dn_limit_less(dn_limit_less(memory, h->fixed_bytes),
                                                   policy.arena_bytes));
    h->room = DN_MIN(DN_MIN(dn_limit_less(memory, h->fixed_bytes), h->budget->arena_bytes),
                     DN_TOO_MANY_BYTES - 1);

    find_crowding(h, policy.always_full);
    for (uint32_t v = 0; v < s->ir->values.count; v++) {
        if (value_of(h, v)->kind == DN_VALUE_RESULT && !value_of(h, v)->constant &&
            s->values[v].last_use >= 0)
            house_result(h, v, policy.largest_kept);
    }
    prolong_ingredients(h);
    sum_live(h);
}

dunnage_status dn_homes_create(const dn_survey *survey, const dn_budget *budget, dn_homes *homes)
{
    const dn_ir *ir = survey->ir;
    const size_t values = ir->values.count, places = (size_t)survey->end + 1;
    *homes = (dn_homes){.survey = survey,
                        .budget = budget,
                        .values = DN_TABLE(dn_value_home, values),
                        .live = DN_TABLE(uint64_t, places),
                        .last_crowded = DN_TABLE(int64_t, places),
                        .weights = DN_TABLE(uint32_t, values),
                        .bound_bytes = dn_ports_footprint(ir, &ir->inputs) +
                                       dn_ports_footprint(ir, &ir->outputs),
                        .overhead_bytes = dn_storage_footprint(ir->device, 1),
                        .recipe_bytes = DN_TABLE(uint64_t, values)};
    uint64_t *keys = DN_TABLE(uint64_t, values);
    const bool allocated = homes->values && homes->live && homes->last_crowded && homes->weights &&
                           homes->recipe_bytes && keys;
    if (allocated) {
        order_weights(homes, keys);
        find_recipes(homes);
    }
    free(keys);
    return allocated ? DUNNAGE_OK : DN_FAIL_MEMORY();
}

void dn_homes_free(dn_homes *homes)
{
    free(homes->values);
    free(homes->live);
    free(homes->last_crowded);
    free(homes->weights);
    free(homes->recipe_bytes);
    *homes = (dn_homes){0};
}
