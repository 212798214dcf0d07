#include "graph/barriers.h"

#include "base/integer.h"
#include "hazard/hazards.h"

#include <stdlib.h>
#include <string.h>

/* Made-up addresses: the arena starts at 0, and these lie above it. */
#define BOUND_ADDRESSES ((uint64_t)1 << 62)
#define CAPTURED_ADDRESSES ((uint64_t)1 << 63)

/* In nodes. It keeps the time linear. */
enum { LONGEST_PROLONGING = 64 };

static void assign_addresses(const dn_ir *ir, const dn_lifetimes *lifetimes,
                             const uint64_t *offsets, uint64_t *addresses)
{
    uint64_t *own = addresses + ir->values.count, next = 0;
    for (size_t i = 0; i < lifetimes->buffers.count; i++) {
        own[i] = next;
        next += lifetimes->buffers.items[i].size;
    }
    next = BOUND_ADDRESSES;
    for (uint32_t v = 0; v < ir->values.count; v++) {
        const dn_value *value = &ir->values.items[v];
        if (lifetimes->buffer_of[v] != DN_NONE) {
            addresses[v] = (offsets ? offsets : own)[lifetimes->buffer_of[v]];
        } else if (value->captured) {
            addresses[v] =
                CAPTURED_ADDRESSES + dn_storage_address(value->captured) % BOUND_ADDRESSES;
        } else if (dn_ir_is_bound(ir, v) || value->home == DN_HOME_HOST) {
            addresses[v] = next;
            next += value->size;
        }
    }
}

static dunnage_status list_accesses(const dn_ir *ir, const dn_node *node, const uint64_t *addresses,
                                    dn_accesses *accesses)
{
    dn_term term;
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
        const int operand = use.walked - 1;
        dn_range range = {0, ir->values.items[use.value].size};
        if (node->kind == DN_NODE_CALL) {
            range = dn_view_range(&node->uses[use.term * DN_MAX_OPERANDS + (size_t)operand].view);
        } else if (!dn_node_is_opaque(node)) {
            if (operand == 0)
                dn_term_load(&node->terms[use.term], &term);
            range = dn_job_range(&term.job, operand);
        }
        const uint64_t base = addresses[use.value];
        if (!ir->values.items[use.value].constant)
            DN_TRY(DN_ARRAY_PUSH(
                accesses, (dn_access){{base + range.begin, base + range.end}, use.writes, 0}));
    }
    if (node->term_count > 1)
        dn_accesses_merge(accesses, 0);
    return DUNNAGE_OK;
}

dunnage_status dn_barriers_count(const dn_ir *ir, const dn_lifetimes *lifetimes,
                                 const uint64_t *offsets, uint64_t *levels, uint64_t *count)
{
    uint64_t *addresses = DN_TABLE(uint64_t, ir->values.count + lifetimes->buffers.count);
    if (!addresses)
        return DN_FAIL_MEMORY();
    assign_addresses(ir, lifetimes, offsets, addresses);

    dn_hazards hazards = {0};
    dn_accesses accesses = {0};
    dunnage_status status = DUNNAGE_OK;
    *count = 0;
    for (size_t n = ir->load_count; !status && n < ir->nodes.count; n++) {
        uint64_t level = 0;
        accesses.count = 0;
        if (!dn_lifetimes_is_idle(lifetimes, &ir->nodes.items[n]))
            status = list_accesses(ir, &ir->nodes.items[n], addresses, &accesses);
        if (!status)
            status = dn_hazards_level(&hazards, accesses.count, accesses.items, &level);
        if (levels)
            levels[n - ir->load_count] = level;
        *count = DN_MAX(*count, level);
    }
    dn_hazards_destroy(&hazards);
    free(accesses.items);
    free(addresses);
    return status;
}

dunnage_status dn_barriers_prolong(const dn_ir *ir, const dn_lifetimes *lifetimes,
                                   const uint64_t *levels, dunnage_plan_buffer *prolonged)
{
    const size_t times = (size_t)lifetimes->end, count = lifetimes->buffers.count;
    uint64_t *loads = DN_TABLE(uint64_t, 2 * times + count);
    if (!loads)
        return DN_FAIL_MEMORY();
    uint64_t *lowest_to_come = loads + times, *last_levels = lowest_to_come + times;
    memcpy(loads, lifetimes->loads, times * sizeof *loads);

    uint64_t lowest = UINT64_MAX;
    for (size_t time = ir->nodes.count - ir->load_count; time-- > 0;) {
        lowest_to_come[time] = lowest = DN_MIN(lowest, levels[time]);
        for (dn_use_cursor use = {0};
             dn_node_next(&ir->nodes.items[ir->load_count + time], &use);) {
            const uint32_t buffer = lifetimes->buffer_of[use.value];
            if (buffer != DN_NONE)
                last_levels[buffer] = DN_MAX(last_levels[buffer], levels[time]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        dunnage_plan_buffer buffer = lifetimes->buffers.items[i];
        const int64_t limit = DN_MIN(buffer.upper + LONGEST_PROLONGING, lifetimes->end);
        while (buffer.upper < limit && lowest_to_come[buffer.upper] <= last_levels[i] &&
               loads[buffer.upper] + buffer.size <= lifetimes->peak_bytes)
            loads[buffer.upper++] += buffer.size;
        prolonged[i] = buffer;
    }
    free(loads);
    return DUNNAGE_OK;
}
