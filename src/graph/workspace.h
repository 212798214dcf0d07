/* A workspace: the arena and the weights of one or more programs. */
#ifndef DN_GRAPH_WORKSPACE_H
#define DN_GRAPH_WORKSPACE_H

#include "graph/blueprint.h"

typedef struct dn_resident {
    dn_key key;
    dn_storage *storage;
    size_t users;
} dn_resident;

struct dunnage_workspace {
    dn_refcount references;
    dunnage_device *device;          /* Retained. */
    DN_ARRAY(dn_resident) residents; /* The weights, sorted by key. */
    DN_ARRAY(dn_storage *) blocks;   /* Of the arena. */
    DN_ARRAY(dunnage_program *) programs;
};

dunnage_workspace *dn_workspace_retain(dunnage_workspace *workspace);

/* Computes the blueprint's weights that are not here yet, and sets the entry of each weight in
 * `storages` to one that lasts until they are dropped. A failure changes nothing. */
dunnage_status dn_workspace_hold_weights(dunnage_workspace *workspace,
                                         const dn_blueprint *blueprint, dn_storage **storages);
void dn_workspace_drop_weights(dunnage_workspace *workspace, const dn_blueprint *blueprint);

/* Replaces the blocks that are too small for the arena, and says if there were any. */
dunnage_status dn_workspace_grow(dunnage_workspace *workspace, const dn_arena *arena, bool *grown);

#endif
