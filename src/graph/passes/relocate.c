#include "graph/passes/relocate.h"

#include "layout/overlap.h"

#include <stdlib.h>

dunnage_status dn_relocator_init(dn_relocator *relocator, dn_ir *ir)
{
    *relocator = (dn_relocator){.ir = ir,
                                .states = DN_TABLE(dn_mobility, ir->values.count),
                                .lists = DN_TABLE(uint32_t, ir->values.count)};
    if (!relocator->states || !relocator->lists)
        return DN_FAIL_MEMORY();
    for (size_t v = 0; v < ir->values.count; v++) {
        const dn_value *value = &ir->values.items[v];
        relocator->states[v] =
            value->kind == DN_VALUE_RESULT && !value->constant ? DN_MOVABLE : DN_SETTLED;
        relocator->lists[v] = DN_NONE;
    }

    for (size_t n = ir->load_count; n < ir->nodes.count; n++) {
        const dn_node *node = &ir->nodes.items[n];
        for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
            if (dn_node_is_opaque(node))
                relocator->states[use.value] = DN_SETTLED;
            dn_stored_term *term = &node->terms[use.term];
            uint32_t *list = &relocator->lists[use.value];
            if (*list != DN_NONE && relocator->links.items[*list].term == term)
                continue;
            DN_TRY(DN_ARRAY_PUSH(&relocator->links, (dn_term_link){term, *list}));
            *list = (uint32_t)relocator->links.count - 1;
        }
    }
    return DUNNAGE_OK;
}

void dn_relocator_free(dn_relocator *relocator)
{
    free(relocator->states);
    free(relocator->lists);
    free(relocator->links.items);
}

bool dn_relocation_apply(const dn_ir *ir, const dn_relocation *relocation,
                         const dn_stored_term *stored, dn_term *term)
{
    dn_term_load(stored, term);
    for (int i = 0; i < term->job.operand_count; i++) {
        if (term->values[i] == relocation->value &&
            !dn_pass_restride(ir, term, i, &relocation->from, relocation->container,
                              &relocation->to))
            return false;
    }
    return true;
}

dunnage_status dn_relocate(dn_relocator *relocator, const dn_relocation *relocation)
{
    const dn_ir *ir = relocator->ir;
    const dn_term_link *links = relocator->links.items;
    const uint32_t value = relocation->value;
    if (relocator->states[value] != DN_MOVABLE ||
        dn_view_bits(&relocation->from) != ir->values.items[value].bits ||
        dn_view_overlaps_itself(&relocation->from))
        return DUNNAGE_OK;

    dn_term term;
    relocator->states[value] = DN_SETTLED;
    for (uint32_t i = relocator->lists[value]; i != DN_NONE; i = links[i].next) {
        if (!dn_relocation_apply(ir, relocation, links[i].term, &term))
            return DUNNAGE_OK;
    }
    for (uint32_t i = relocator->lists[value]; i != DN_NONE; i = links[i].next) {
        dn_relocation_apply(ir, relocation, links[i].term, &term);
        DN_TRY(dn_term_store(&term, links[i].term));
    }
    relocator->states[relocation->container] = DN_CONTAINER;
    return DUNNAGE_OK;
}
