#include "graph/lifetimes.h"

#include "base/integer.h"
#include "graph/passes/passes.h"

#include <assert.h>
#include <stdlib.h>

/* Gives a value a buffer from `now` on: that of `host`, or a new one. */
static dunnage_status place(const dn_ir *ir, dn_lifetimes *lifetimes, uint32_t value, uint32_t host,
                            int64_t now)
{
    const dn_value *placed = &ir->values.items[value];
    if (lifetimes->buffer_of[value] != DN_NONE || !dn_ir_in_arena(ir, value) ||
        placed->home != lifetimes->home || placed->size == 0)
        return DUNNAGE_OK;
    lifetimes->no_reuse_bytes += dn_round_up(placed->size, ir->options.alignment);
    if (lifetimes->no_reuse_bytes > (uint64_t)1 << 61)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the tensors sum to more than 2^61 bytes");

    if (host == DN_NONE) {
        lifetimes->labels[lifetimes->buffers.count] = placed->label;
        DN_TRY(DN_ARRAY_PUSH(&lifetimes->buffers,
                             (dunnage_plan_buffer){.struct_size = sizeof(dunnage_plan_buffer),
                                                   .lower = now,
                                                   .upper = now + 1,
                                                   .size = placed->size}));
    }
    assert(host == DN_NONE ||
           lifetimes->buffers.items[lifetimes->buffer_of[host]].size == placed->size);
    lifetimes->buffer_of[value] =
        host == DN_NONE ? (uint32_t)lifetimes->buffers.count - 1 : lifetimes->buffer_of[host];
    return DUNNAGE_OK;
}

static uint32_t find_host(const dn_ir *ir, const uint32_t *last_uses, size_t n)
{
    const dn_node *node = &ir->nodes.items[n];
    for (unsigned operands = dn_pass_overwritable(ir, node); operands; operands &= operands - 1) {
        const uint32_t value = node->terms[0].values[__builtin_ctz(operands)];
        if (last_uses[value] == n && value != dn_node_result(node))
            return value;
    }
    return DN_NONE;
}

static void prolong(dn_lifetimes *lifetimes, uint32_t value, int64_t upper)
{
    if (lifetimes->buffer_of[value] == DN_NONE)
        return;
    dunnage_plan_buffer *buffer = &lifetimes->buffers.items[lifetimes->buffer_of[value]];
    buffer->upper = DN_MAX(buffer->upper, upper);
}

static dunnage_status find_buffers(const dn_ir *ir, uint32_t *last_uses, dn_lifetimes *lifetimes)
{
    for (size_t v = 0; v < ir->values.count; v++)
        lifetimes->buffer_of[v] = DN_NONE;
    for (size_t n = ir->load_count; n < ir->nodes.count; n++) {
        for (dn_use_cursor use = {0}; dn_node_next(&ir->nodes.items[n], &use);)
            last_uses[use.value] = (uint32_t)n;
    }
    for (size_t i = 0; i < ir->inputs.count; i++)
        DN_TRY(place(ir, lifetimes, ir->inputs.items[i].value, DN_NONE, 0));

    for (size_t n = ir->load_count; n < ir->nodes.count; n++) {
        const dn_node *node = &ir->nodes.items[n];
        const int64_t now = (int64_t)(n - ir->load_count);
        const uint32_t host = find_host(ir, last_uses, n);
        if (host != DN_NONE) {
            DN_TRY(place(ir, lifetimes, host, DN_NONE, now));
            DN_TRY(place(ir, lifetimes, dn_node_result(node), host, now));
        }
        for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
            DN_TRY(place(ir, lifetimes, use.value, DN_NONE, now));
            prolong(lifetimes, use.value, now + 1 + node->lingers);
        }
    }
    for (size_t i = 0; i < ir->outputs.count; i++) {
        DN_TRY(place(ir, lifetimes, ir->outputs.items[i].value, DN_NONE, lifetimes->end - 1));
        prolong(lifetimes, ir->outputs.items[i].value, lifetimes->end);
    }
    return DUNNAGE_OK;
}

static void sum_loads(dn_lifetimes *lifetimes)
{
    uint64_t *loads = lifetimes->loads;
    for (size_t i = 0; i < lifetimes->buffers.count; i++) {
        const dunnage_plan_buffer *buffer = &lifetimes->buffers.items[i];
        assert(buffer->lower < buffer->upper && buffer->upper <= lifetimes->end);
        loads[buffer->lower] += buffer->size;
        loads[buffer->upper] -= buffer->size;
    }
    for (int64_t time = 0; time < lifetimes->end; time++) {
        loads[time + 1] += loads[time];
        lifetimes->peak_bytes = DN_MAX(lifetimes->peak_bytes, loads[time]);
    }
}

dunnage_status dn_lifetimes_find_in(const dn_ir *ir, dn_home home, dn_lifetimes *lifetimes)
{
    const size_t times = DN_MAX(ir->nodes.count - ir->load_count, 1);
    *lifetimes = (dn_lifetimes){.home = home,
                                .buffer_of = DN_TABLE(uint32_t, ir->values.count),
                                .labels = DN_TABLE(uint32_t, ir->values.count),
                                .end = (int64_t)times,
                                .loads = DN_TABLE(uint64_t, times)};
    uint32_t *last_uses = DN_TABLE(uint32_t, ir->values.count);
    const dunnage_status status =
        last_uses && lifetimes->buffer_of && lifetimes->labels && lifetimes->loads
            ? find_buffers(ir, last_uses, lifetimes)
            : DN_FAIL_MEMORY();
    free(last_uses);
    if (!status)
        sum_loads(lifetimes);
    return status;
}

dunnage_status dn_lifetimes_find(const dn_ir *ir, dn_lifetimes *lifetimes)
{
    return dn_lifetimes_find_in(ir, DN_HOME_DEVICE, lifetimes);
}

bool dn_lifetimes_is_idle(const dn_lifetimes *lifetimes, const dn_node *node)
{
    const uint32_t result = dn_node_result(node), source = node->terms[0].values[1];
    return node->terms[0].copy && node->term_count == 1 && result != source &&
           lifetimes->buffer_of[result] != DN_NONE &&
           lifetimes->buffer_of[result] == lifetimes->buffer_of[source];
}

void dn_lifetimes_free(dn_lifetimes *lifetimes)
{
    free(lifetimes->buffers.items);
    free(lifetimes->buffer_of);
    free(lifetimes->labels);
    free(lifetimes->loads);
    *lifetimes = (dn_lifetimes){0};
}
