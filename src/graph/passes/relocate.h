/* Giving a result another place, or other strides, by re-striding every operand that uses it. */
#ifndef DN_GRAPH_PASSES_RELOCATE_H
#define DN_GRAPH_PASSES_RELOCATE_H

#include "graph/passes/passes.h"

typedef enum dn_mobility {
    DN_MOVABLE,
    DN_SETTLED,   /* It may not move, or has had its one try. */
    DN_CONTAINER, /* Others have moved into it. */
} dn_mobility;

/* A term that uses a value, in a list for that value. */
typedef struct dn_term_link {
    dn_stored_term *term;
    uint32_t next;
} dn_term_link;

/* While it lives, terms may change but not be added or removed. */
typedef struct dn_relocator {
    dn_ir *ir;
    dn_mobility *states; /* For each value. */
    uint32_t *lists;     /* The first link of each value. */
    DN_ARRAY(dn_term_link) links;
} dn_relocator;

/* The caller frees `relocator`, also on failure. */
dunnage_status dn_relocator_init(dn_relocator *relocator, dn_ir *ir);
void dn_relocator_free(dn_relocator *relocator);

/* The view `from`, of all of `value`, becomes the view `to` of `container`, which may be `value`.
 */
typedef struct dn_relocation {
    uint32_t value, container;
    dn_view from, to;
} dn_relocation;

/* What the term would become. False if one of its operands cannot follow. */
bool dn_relocation_apply(const dn_ir *ir, const dn_relocation *relocation,
                         const dn_stored_term *stored, dn_term *term);

/* Moves the value if it is movable and every use can follow. */
dunnage_status dn_relocate(dn_relocator *relocator, const dn_relocation *relocation);

#endif
