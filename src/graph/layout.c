#include "graph/layout.h"

#include <stdlib.h>

static void forget_plan(dn_layout *layout)
{
    dn_arena_free(&layout->arena);
    dn_arena_free(&layout->parked);
    free(layout->weights.items);
    layout->weights = (dn_weights){0};
    layout->banks_footprint = 0;
}

static dunnage_status measure_banks(dn_layout *layout)
{
    const dn_ir *ir = &layout->ir;
    bool *stored = DN_TABLE(bool, ir->values.count);
    if (!stored)
        return DN_FAIL_MEMORY();
    for (size_t i = 0; i < layout->weights.count; i++) {
        const uint32_t value = layout->weights.items[i].value;
        stored[value] = !dn_weight_is_repeat(&layout->weights, i) && !ir->values.items[value].held;
    }
    for (dn_bank bank = {0}; dn_bank_next(ir, stored, DN_HOME_DEVICE, UINT64_MAX, &bank);)
        layout->banks_footprint += dn_storage_footprint(ir->device, bank.size);
    free(stored);
    return DUNNAGE_OK;
}

dunnage_status dn_layout_plan(dn_layout *layout)
{
    forget_plan(layout);
    DN_TRY(dn_arena_plan(&layout->ir, layout->arena_target, layout->sketch, &layout->arena));
    DN_TRY(dn_arena_plan_parked(&layout->ir, &layout->parked));
    DN_TRY(dn_weights_find(&layout->ir, &layout->weights));
    return measure_banks(layout);
}

void dn_layout_free(dn_layout *layout)
{
    forget_plan(layout);
    dn_ir_free(&layout->ir);
    layout->arena_target = 0;
    layout->sketch = false;
}

uint64_t dn_arena_footprint(const dn_layout *layout)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < layout->arena.block_sizes.count; i++)
        bytes += dn_storage_footprint(layout->ir.device, layout->arena.block_sizes.items[i]);
    return bytes;
}

uint64_t dn_layout_parked_bytes(const dn_layout *layout)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < layout->parked.block_sizes.count; i++)
        bytes += layout->parked.block_sizes.items[i];
    return bytes;
}

uint64_t dn_ports_footprint(const dn_ir *ir, const dn_ports *ports)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < ports->count; i++) {
        const dn_value *value = &ir->values.items[ports->items[i].value];
        if (dn_ir_is_bound(ir, ports->items[i].value) && value->home == DN_HOME_DEVICE)
            bytes += dn_storage_footprint(ir->device, value->size);
    }
    return bytes;
}

uint64_t dn_footprint(const dn_layout *layout)
{
    const dn_ir *ir = &layout->ir;
    return dn_arena_footprint(layout) + layout->banks_footprint +
           dn_ports_footprint(ir, &ir->inputs) + dn_ports_footprint(ir, &ir->outputs);
}

uint64_t dn_layout_weights_bytes(const dn_layout *layout, dn_home home)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < layout->weights.count; i++) {
        const dn_value *value = &layout->ir.values.items[layout->weights.items[i].value];
        if (value->home == home && !dn_weight_is_repeat(&layout->weights, i))
            bytes += value->size;
    }
    return bytes;
}
