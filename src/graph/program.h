/* A program: a blueprint with memory. */
#ifndef DN_GRAPH_PROGRAM_H
#define DN_GRAPH_PROGRAM_H

#include "graph/kept.h"
#include "graph/workspace.h"
#include "runtime/queue/recording.h"

/* The memory of a set of bound tensors that the program has run with. It keeps none alive. */
typedef struct dn_binding {
    dn_origin *places;       /* Of the inputs, the states, then the outputs. */
    dn_recording *recording; /* Detached, or NULL. */
    uint64_t last_run;       /* The program's `new_sets` then. */
} dn_binding;

/* All that depends on where the arena is. */
typedef struct dn_program_memory {
    dn_storage **storages;  /* For each value. Those in the arena are retained. */
    dunnage_tensor **ports; /* The inputs, then the outputs. NULL if bound. */
    dn_recording *recording;
    DN_ARRAY(dn_binding) bindings;
} dn_program_memory;

struct dunnage_program {
    dn_blueprint *blueprint;
    dunnage_workspace *workspace;
    dn_kept *kept; /* In a shared workspace, so that no other data takes its weights' addresses. */
    dn_program_memory placement;
    uint64_t new_sets; /* How often it has been given a set that it did not remember. */
};

/* Fails unless the program can run on the queue. */
dunnage_status dn_program_check(const dunnage_program *program, const dunnage_queue *queue);

/* Runs a program that binds nothing. */
dunnage_status dn_program_replay(dunnage_program *program, dunnage_queue *queue);

#endif
