/* A program: a blueprint with memory. */
#ifndef DN_GRAPH_PROGRAM_H
#define DN_GRAPH_PROGRAM_H

#include "graph/kept.h"
#include "graph/phases.h"
#include "graph/workspace.h"

/* The memory of a set of bound tensors that the program has run with. It keeps none alive. */
typedef struct dn_binding {
    dn_origin *places;         /* Of the inputs, the states, then the outputs. */
    dn_recordings *recordings; /* Detached, or NULL. */
    uint64_t last_run;         /* The program's `new_sets` then. */
} dn_binding;

/* All that depends on where the arena is. It is zeroed while the program has no place. */
typedef struct dn_program_memory {
    dn_storage **storages;  /* For each value. Those in the arena are retained. */
    dunnage_tensor **ports; /* The inputs, then the outputs. NULL if bound. */
    dn_recordings *recordings;
    DN_ARRAY(dn_binding) bindings;
} dn_program_memory;

struct dunnage_program {
    dn_blueprint *blueprint;
    dunnage_workspace *workspace;
    /* For the weights that it reads in place; and in a shared workspace, so that no other data
     * takes its weights' addresses. */
    dn_kept *kept;
    dn_phases phases;
    dn_storage **weights;    /* For each value. The workspace holds them. */
    uint64_t expected_bytes; /* Of the tensors that it binds, as the allocator was told. */
    dn_program_memory placement;
    uint64_t new_sets; /* How often it has been given a set that it did not remember. */
};

static inline const dn_ir *dn_program_ir(const dunnage_program *program)
{
    return &program->blueprint->layout->ir;
}

/* Gives a new program its weights and its place. On failure it can only be released. */
dunnage_status dn_program_load(dunnage_program *program);

/* Takes the program's memory away, and the program out of its workspace. */
void dn_program_unload(dunnage_program *program);

/* Gives a place to each of the workspace's programs that a failure has left without one. */
dunnage_status dn_programs_settle(dunnage_workspace *workspace);

/* Clears the data errors in the program's arenas, but for its inputs, after the work so far. */
void dn_program_forget_errors(const dunnage_program *program);

/* With no queue and no bound tensors yet. */
dn_emitter dn_program_emitter(const dunnage_program *program);

/* Records a program that binds nothing, unless that is done. */
dunnage_status dn_program_record(dunnage_program *program);

#endif
