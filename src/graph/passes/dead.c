#include "graph/passes/passes.h"

#include <stdlib.h>

static bool is_seen_outside(const dn_value *value)
{
    return value->kind == DN_VALUE_OUTPUT || dn_value_persists(value);
}

dunnage_status dn_pass_dead(dn_ir *ir)
{
    bool *read_later = DN_TABLE(bool, ir->values.count);
    if (!read_later)
        return DN_FAIL_MEMORY();

    for (size_t n = ir->nodes.count; n-- > 0;) {
        dn_node *node = &ir->nodes.items[n];
        bool needed = false;
        for (dn_use_cursor use = {0}; !needed && dn_node_next(node, &use);)
            needed = use.writes &&
                     (read_later[use.value] || is_seen_outside(&ir->values.items[use.value]));
        if (!needed)
            dn_node_remove(node);
        /* An opaque node may read what it writes. */
        for (dn_use_cursor use = {0}; dn_node_next(node, &use);)
            read_later[use.value] |= !use.writes || dn_node_is_opaque(node);
    }
    free(read_later);
    dn_ir_compact(ir);
    return DUNNAGE_OK;
}
