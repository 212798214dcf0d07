/* Convolutions give their results in the graph's layout, and most ops keep their input's. A move
 * that does not, such as the copy behind a channel shuffle, would hand the next convolution another
 * layout. Since it is a move, it can as well write the right one. */
#include "graph/passes/relocate.h"

#include "layout/strides.h"

#include <stdlib.h>

/* All of the value as [batch, channels, spatial...], given a view of some of its channels. */
static bool find_whole(const dn_value *value, const dn_view *input, dn_view *whole)
{
    if (dn_view_count(input) == 0)
        return false;
    *whole = *input;
    whole->shape[1] = value->bits / (dn_view_bits(input) / input->shape[1]);
    dn_view_pack_like(whole, input);
    return dn_view_bits(whole) == value->bits;
}

static dunnage_status convert_input(dn_relocator *relocator, const dn_node *node)
{
    dn_ir *ir = relocator->ir;
    dn_term term;
    dn_term_load(node->terms, &term);
    dn_relocation relocation = {.value = term.values[DN_INPUT], .container = term.values[DN_INPUT]};
    if (term.job.kind != DN_JOB_CONV || !find_whole(&ir->values.items[relocation.value],
                                                    &term.job.operands[DN_INPUT], &relocation.from))
        return DUNNAGE_OK;

    relocation.to = relocation.from;
    dn_view_pack_channels(&relocation.to, ir->options.layout != DUNNAGE_LAYOUT_NCHW);
    if (dn_view_equal(&relocation.from, &relocation.to) ||
        relocator->states[relocation.value] != DN_MOVABLE)
        return DUNNAGE_OK;
    DN_TRY(dn_relocate(relocator, &relocation));
    if (relocator->states[relocation.value] != DN_CONTAINER)
        return DUNNAGE_OK;

    /* Tiles are cut along the axes of a value's view. */
    return dn_compact_view(&relocation.to, &ir->memory, &ir->values.items[relocation.value].view);
}

dunnage_status dn_pass_layout(dn_ir *ir)
{
    dn_relocator relocator;
    dunnage_status status = dn_relocator_init(&relocator, ir);
    for (size_t n = ir->load_count; !status && n < ir->nodes.count; n++) {
        const dn_node *node = &ir->nodes.items[n];
        if (node->kind != DN_NODE_COMPUTE)
            continue;
        status = convert_input(&relocator, node);
        /* Other kernels than moves are fast only in the layout that they chose. */
        relocator.states[dn_node_result(node)] = DN_SETTLED;
    }
    dn_relocator_free(&relocator);
    return status;
}
