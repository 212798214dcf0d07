/* A result is constant if all of its writers read only constants, and are done before anything else
 * reads it. Then its nodes can run ahead of all others, once. */
#include "graph/passes/passes.h"

#include "graph/usage.h"

#include <stdlib.h>

static void mark_values(dn_ir *ir, const dn_usage *usages)
{
    dn_value *values = ir->values.items;
    for (size_t v = 0; v < ir->values.count; v++)
        values[v].constant = values[v].kind == DN_VALUE_GIVEN ||
                             (values[v].kind == DN_VALUE_RESULT && usages[v].writers > 0);

    for (size_t n = 0; n < ir->nodes.count; n++) {
        const dn_node *node = &ir->nodes.items[n];
        bool constant = !dn_node_is_opaque(node);
        for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
            const bool own = !dn_node_is_opaque(node) && use.value == dn_node_result(node);
            if (!own && !dn_usage_is_final(&usages[use.value], n))
                values[use.value].constant = false;
            constant &= values[use.value].constant;
        }
        for (dn_use_cursor use = {0}; dn_node_next(node, &use);)
            values[use.value].constant &= constant || !use.writes;
    }
}

static bool runs_at_load(const dn_ir *ir, const dn_node *node)
{
    return !dn_node_is_opaque(node) && ir->values.items[dn_node_result(node)].constant;
}

static void sort_nodes(dn_ir *ir, dn_node *later)
{
    dn_node *nodes = ir->nodes.items;
    size_t later_count = 0;
    ir->load_count = 0;
    for (size_t n = 0; n < ir->nodes.count; n++) {
        if (runs_at_load(ir, &nodes[n]))
            nodes[ir->load_count++] = nodes[n];
        else
            later[later_count++] = nodes[n];
    }
    for (size_t n = 0; n < later_count; n++)
        nodes[ir->load_count + n] = later[n];
}

dunnage_status dn_pass_constants(dn_ir *ir)
{
    dn_usage *usages = dn_usage_find(ir);
    dn_node *later = DN_TABLE(dn_node, ir->nodes.count);
    const dunnage_status status = usages && later ? DUNNAGE_OK : DN_FAIL_MEMORY();
    if (!status) {
        mark_values(ir, usages);
        sort_nodes(ir, later);
    }
    free(usages);
    free(later);
    return status;
}

bool dn_pass_expands(const dn_ir *ir, const dn_node *node)
{
    const uint64_t size = ir->values.items[dn_node_result(node)].size;
    uint64_t read = 0;
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
        if (!use.writes && read < size)
            read += ir->values.items[use.value].size;
    }
    return size > 2 * read;
}
