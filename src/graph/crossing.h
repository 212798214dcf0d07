/* Crossings: the copies between homes that fitting a graph to a budget puts into its run. */
#ifndef DN_GRAPH_CROSSING_H
#define DN_GRAPH_CROSSING_H

#include "graph/ir.h"

/* The copy engine takes runs one by one, and each costs it as much as about 100 KB do. */
enum { DN_SHORTEST_RUN = 256 << 10 };

typedef enum dn_crossing_route {
    DN_CROSS_BY_KERNEL,
    DN_CROSS_BY_TRANSFER, /* The copy engine takes each run of bytes, while kernels go on. */
    DN_CROSS_BY_HOST,     /* It is uploaded from the caller's memory. */
} dn_crossing_route;

static inline bool dn_node_is_crossing(const dn_ir *ir, const dn_node *node)
{
    const dn_stored_term *term = node->terms;
    return node->kind == DN_NODE_MOVE && node->term_count == 1 && term->copy &&
           ir->values.items[term->values[0]].home != ir->values.items[term->values[1]].home;
}

/* Gives the view one more axis, for an element's bytes. False, and the view is spoilt, if its
 * elements are not whole bytes or it has no axis to spare. */
bool dn_view_as_bytes(dn_view *view);

/* Gives the copy as that route needs it. For a transfer it is of bytes, and of rank 2: the runs,
 * and the bytes of each. */
dn_crossing_route dn_crossing_plan(const dn_ir *ir, const dn_node *node, dn_job *copy);

/* Whether the device's kernels read the caller's memory. */
static inline bool dn_reads_in_place(const dunnage_device *device)
{
    return device->backend->info.kind == DUNNAGE_DEVICE_CPU;
}

/* For such a device: a storage over a given constant's data, which starts up to 15 bytes below. */
dunnage_status dn_storage_over_given(dunnage_device *device, const dn_value *given,
                                     dn_storage **storage);

#endif
