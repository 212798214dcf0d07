/* A workspace: the arena and the weights of one or more programs. */
#ifndef DN_GRAPH_WORKSPACE_H
#define DN_GRAPH_WORKSPACE_H

#include "graph/blueprint.h"

typedef struct dn_resident {
    dn_key key;
    dn_home home;
    dn_storage *storage; /* NULL for the caller's memory, unless kernels read it there. */
    size_t users;
} dn_resident;

/* One is NULL if there was no memory to replace it. */
typedef DN_ARRAY(dn_storage *) dn_blocks;

struct dunnage_workspace {
    dn_refcount references;
    dunnage_device *device;          /* Retained. */
    DN_ARRAY(dn_resident) residents; /* The weights, sorted by key. */
    dn_blocks blocks, parked_blocks; /* Of the two arenas. */
    DN_ARRAY(dunnage_program *) programs;
};

dunnage_workspace *dn_workspace_retain(dunnage_workspace *workspace);

/* Computes the blueprint's weights that are not here yet, and sets the entry of each weight in
 * `storages` to one that lasts until they are dropped. A failure changes nothing. */
dunnage_status dn_workspace_hold_weights(dunnage_workspace *workspace,
                                         const dn_blueprint *blueprint, dn_storage **storages);
void dn_workspace_drop_weights(dunnage_workspace *workspace, const dn_blueprint *blueprint);

/* Whether the blocks are large enough for both of the layout's arenas. */
bool dn_workspace_holds(const dunnage_workspace *workspace, const dn_layout *layout);

/* Replaces the blocks that are too small for the blueprint, and says if there were any. For a snug
 * one each goes before its successor comes, which frees it if no program is placed there. */
dunnage_status dn_workspace_grow(dunnage_workspace *workspace, const dn_blueprint *blueprint,
                                 bool *grown);

void dn_workspace_drop_arenas(dunnage_workspace *workspace);

/* ---- What it takes of a budget. A NULL workspace is an empty one. ---- */

uint64_t dn_workspace_weights_footprint(const dunnage_workspace *workspace);
uint64_t dn_workspace_arena_footprint(const dunnage_workspace *workspace);

/* What growing for the layout would add to the arena's. */
uint64_t dn_workspace_growth(const dunnage_workspace *workspace, const dn_layout *layout);

/* Of the layout's weights on the device, the bytes that are here already. */
uint64_t dn_workspace_shared_bytes(const dunnage_workspace *workspace, const dn_layout *layout);

/* Sets `held` in those weights' values. */
void dn_workspace_mark_held(const dunnage_workspace *workspace, dn_layout *layout);

#endif
