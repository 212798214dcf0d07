/* A run, cut so that its crossings overlap with its kernels. A recording is one command on the
 * compute lane, so transfers go between recordings. A run without any is one phase. */
#ifndef DN_GRAPH_PHASES_H
#define DN_GRAPH_PHASES_H

#include "graph/emit.h"

typedef struct dn_phase {
    size_t begin, end; /* Of its nodes. */
    bool crosses;      /* Its nodes are crossings, and no kernels. */
    bool recorded;     /* Else its nodes are enqueued one by one. */
    bool awaited;      /* A download needs what it makes, and should wait for nothing later. */
} dn_phase;

typedef DN_ARRAY(dn_phase) dn_phases;

/* Appends them to an empty list. */
dunnage_status dn_phases_find(const dn_ir *ir, dn_phases *phases);

/* One for each phase that is recorded. */
typedef struct dn_recordings dn_recordings;

/* With an emitter that has no queue. `frugal` is as for dn_recording_create, and `detached` ones
 * keep no storage alive. */
dunnage_status dn_recordings_create(const dn_phases *phases, dn_emitter *emitter, bool frugal,
                                    bool detached, dn_recordings **recordings);
void dn_recordings_release(dn_recordings *recordings);

/* Enqueues a run on the emitter's queue. With `recordings` NULL, all of it goes node by node. */
dunnage_status dn_phases_run(const dn_phases *phases, const dn_recordings *recordings,
                             dn_emitter *emitter);

#endif
