/* The passes, in the order in which they run. Each takes time about linear in the graph's size, and
 * leaves a graph that gives the same outputs. One that fails leaves a graph that is of no use. */
#ifndef DN_GRAPH_PASSES_H
#define DN_GRAPH_PASSES_H

#include "graph/ir.h"

/* Removes the nodes whose work no output and no ordinary tensor depends on. */
dunnage_status dn_pass_dead(dn_ir *ir);

/* Makes the readers of given constants that are the same bytes read one of them. */
dunnage_status dn_pass_duplicates(dn_ir *ir);

/* Finds the values that follow from constants alone, and puts their nodes first. */
dunnage_status dn_pass_constants(dn_ir *ir);

/* Stores and multiplies in the type that the graph's options ask for, if they do. It alone changes
 * results, and the same whichever optional passes follow. */
dunnage_status dn_pass_precision(dn_ir *ir);

/* Has the load copy constant weights into the layout that the backend asks for. */
dunnage_status dn_pass_repack(dn_ir *ir);

/* Writes operands whose elements are all one known number into their steps. */
dunnage_status dn_pass_scalars(dn_ir *ir);

/* Makes a result the output itself, where it is laid out as that must be. */
dunnage_status dn_pass_outputs(dn_ir *ir);

/* Lets moves read a float16 or bfloat16 tensor in place of its cast to float32. It starts
 * dn_pass_fuse, which would otherwise make the kernel before the cast store float32. */
dunnage_status dn_pass_widen(dn_ir *ir);

/* See dunnage_pass. */
dunnage_status dn_pass_fuse(dn_ir *ir);
dunnage_status dn_pass_compose(dn_ir *ir);
dunnage_status dn_pass_views(dn_ir *ir);
dunnage_status dn_pass_layout(dn_ir *ir);
dunnage_status dn_pass_concat(dn_ir *ir);
dunnage_status dn_pass_in_place(dn_ir *ir);
dunnage_status dn_pass_residual(dn_ir *ir);
dunnage_status dn_pass_order(dn_ir *ir);

static inline bool dn_pass_is_enabled(const dn_ir *ir, dunnage_pass pass)
{
    return !(ir->options.disabled_passes >> pass & 1);
}

/* As dn_term_restride, unless the device has no kernel for the result, or only a slower one. */
bool dn_pass_restride(const dn_ir *ir, dn_term *term, int operand, const dn_view *from,
                      uint32_t value, const dn_view *to);

/* Whether a move's result is far larger than what it reads. Such a constant is not worth storing
 * where its readers can do without. */
bool dn_pass_expands(const dn_ir *ir, const dn_node *node);

/* The operands that a node's result may be written over, if their lives end there: a bit for each
 * of its first term's. */
unsigned dn_pass_overwritable(const dn_ir *ir, const dn_node *node);

#endif
