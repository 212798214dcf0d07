#include "graph/usage.h"

#include <stdlib.h>

dn_usage *dn_usage_find(const dn_ir *ir)
{
    dn_usage *usages = DN_TABLE(dn_usage, ir->values.count);
    if (!usages)
        return NULL;
    for (size_t slot = 0; slot <= ir->values.count; slot++)
        usages[slot] = (dn_usage){0, DN_NONE, DN_NONE};

    for (uint32_t n = 0; n < ir->nodes.count; n++) {
        for (dn_use_cursor use = {0}; dn_node_next(&ir->nodes.items[n], &use);) {
            dn_usage *usage = &usages[dn_ir_slot(ir, use.value)];
            usage->last_use = n;
            if (!use.writes || usage->last_write == n)
                continue;
            usage->writers++;
            usage->last_write = n;
        }
    }
    return usages;
}
