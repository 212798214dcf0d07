/* What states need of a runner: its programs are theirs too. */
#ifndef DN_FORMATS_ONNX_RUNNER_H
#define DN_FORMATS_ONNX_RUNNER_H

#include "formats/onnx/arguments.h"

typedef struct dn_journey dn_journey;
typedef struct dn_model_step dn_model_step;
typedef struct dn_pairing dn_pairing;

/* A program for plain runs has a key: each input's place, type and shape, and the elements of those
 * that decide shapes. One for runs with a state has a step instead. */
typedef struct dn_kept_program {
    dn_onnx_key key;
    dn_model_step *step;
    dunnage_program *program;
} dn_kept_program;

struct dunnage_runner {
    dn_refcount references;
    dunnage_model *model;
    dunnage_device *device;
    dunnage_graph_options graph_options;
    dunnage_speeds speeds; /* That those point to. */
    uint64_t seed;
    dunnage_tensor *runs; /* NULL unless the model has random ops. */
    size_t most_kept;
    DN_ARRAY(dn_kept_program) kept;  /* The most recently used is last. */
    DN_ARRAY(dn_journey *) journeys; /* Likewise. They keep their own programs. */
    uint64_t loop_limit;
    uint64_t compilations;
    bool fitted;      /* A program was rewritten for a budget, */
    bool reads_files; /* and reads weights from the files in each run. */
    bool refused;     /* The last compiling ran out of memory. */
    int thrift;       /* How often dn_runner_retreat has cut the programs' share. */
    DN_ARRAY(dn_pairing *)
    pairings; /* Each differs from the others, so equal states share steps. */

    /* Of the current call. */
    dn_onnx_arguments arguments;
    dn_onnx_key key;
};

/* Compiles a graph that the runner's model was built into. */
dunnage_status dn_runner_compile(dunnage_runner *runner, dunnage_graph *graph,
                                 dunnage_program **program);

/* dunnage_runner_run, for a model that has cuts. */
dunnage_status dn_runner_run_with_cuts(dunnage_queue *queue, dunnage_runner *runner, size_t count,
                                       const dunnage_model_input *inputs,
                                       dunnage_program **program);

/* Takes over a program as the most recently used. `kept` must have room for one more. */
void dn_runner_keep(dunnage_runner *runner, dn_kept_program program);

void dn_runner_forget_all(dunnage_runner *runner);

/* Fails if kept programs read files that have changed. */
dunnage_status dn_runner_check_files(const dunnage_runner *runner);

/* Makes a kept program the most recently used. */
void dn_runner_touch(dunnage_runner *runner, size_t index);

#endif
