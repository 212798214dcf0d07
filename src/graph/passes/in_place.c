/* Whether an operand ends at a node depends on the order, which is chosen later. So these passes
 * only give leave, and lifetimes.c applies it to whatever order it is shown. */
#include "graph/passes/passes.h"

dunnage_status dn_pass_in_place(dn_ir *ir)
{
    ir->in_place = true;
    return DUNNAGE_OK;
}

dunnage_status dn_pass_residual(dn_ir *ir)
{
    ir->residual = true;
    return DUNNAGE_OK;
}

static bool in_device_arena(const dn_ir *ir, uint32_t value)
{
    return dn_ir_in_arena(ir, value) && ir->values.items[value].home == DN_HOME_DEVICE;
}

unsigned dn_pass_overwritable(const dn_ir *ir, const dn_node *node)
{
    const dn_stored_term *term = node->terms;
    const uint32_t result = dn_node_result(node);
    if (!(ir->in_place || ir->residual) || node->term_count != 1 || !term->overwrites ||
        !in_device_arena(ir, result))
        return 0;

    unsigned operands = 0;
    for (int i = 1; i < term->operand_count; i++) {
        const uint32_t value = term->values[i];
        const bool shortcut = node->kind == DN_NODE_COMPUTE && i != DN_INPUT;
        if ((shortcut ? ir->residual : ir->in_place) && in_device_arena(ir, value) &&
            ir->values.items[value].kind != DN_VALUE_OUTPUT &&
            ir->values.items[value].size == ir->values.items[result].size)
            operands |= 1u << i;
    }
    return operands & term->overwrites;
}
