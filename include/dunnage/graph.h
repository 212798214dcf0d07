/* Graphs. A graph is a queue that remembers: call the ordinary views and ops on its queue, name the
 * outputs, and compile. Compiling folds constants, fuses, plans every intermediate tensor into one
 * arena and records the work, so that a run allocates nothing.
 *
 * A graph's tensors have shapes and strides but no memory, and belong to that graph alone. An
 * ordinary tensor of the same device can be used in it too, and is read or written in each run. One
 * thread at a time may use a graph, a program, or a workspace and all of its programs. */
#ifndef DUNNAGE_GRAPH_H
#define DUNNAGE_GRAPH_H

#include <dunnage/budget.h>
#include <dunnage/layout.h>
#include <dunnage/tensor.h>

typedef struct dunnage_graph dunnage_graph;
typedef struct dunnage_program dunnage_program;
typedef struct dunnage_workspace dunnage_workspace;

/* ---- Workspaces ---- */

/* Memory for programs that take turns, such as one model's for different shapes. They share one
 * arena, which grows to the largest, and one copy of each weight, which goes with its last program.
 * Each program keeps the workspace alive. */
DUNNAGE_API dunnage_status dunnage_workspace_create(dunnage_device *device,
                                                    dunnage_workspace **workspace);

DUNNAGE_API void dunnage_workspace_release(dunnage_workspace *workspace);

typedef struct dunnage_workspace_report {
    size_t struct_size;
    uint64_t weights_bytes;
    uint64_t arena_bytes;
    uint64_t programs;
} dunnage_workspace_report;

DUNNAGE_API dunnage_status dunnage_workspace_describe(const dunnage_workspace *workspace,
                                                      dunnage_workspace_report *report);

/* ---- Building ---- */

/* The optional passes. None changes a result. */
typedef enum dunnage_pass {
    DUNNAGE_PASS_FUSE = 0,     /* Elementwise ops join the kernel that computes their input. */
    DUNNAGE_PASS_COMPOSE = 1,  /* Chains of movement and elementwise ops become one kernel. */
    DUNNAGE_PASS_VIEWS = 2,    /* The readers of a copy read its source instead. */
    DUNNAGE_PASS_LAYOUT = 3,   /* Moves that feed a convolution write the graph's layout. */
    DUNNAGE_PASS_CONCAT = 4,   /* Producers write straight into a concat's result. */
    DUNNAGE_PASS_IN_PLACE = 5, /* An elementwise op writes over an input that ends there. */
    DUNNAGE_PASS_RESIDUAL = 6, /* A kernel with a fused add writes over the shortcut. */
    DUNNAGE_PASS_ORDER = 7,    /* Kernels run in the order that has the lowest peak. */
    DUNNAGE_PASS_BARRIERS = 8, /* Of equally small plans, the one with fewer barriers is taken. */
} dunnage_pass;

/* Such as "in-place"; NULL past the last pass. */
DUNNAGE_API const char *dunnage_pass_name(dunnage_pass pass);

typedef struct dunnage_graph_options {
    size_t struct_size;
    uint32_t disabled_passes; /* Bit 1 << pass for each. */
    /* Of the results of convolutions: NCHW or NHWC. Other ops follow their inputs. */
    dunnage_layout layout;
    /* The inputs, or the outputs, are not in the arena: each run is given the caller's tensors. */
    bool bind_inputs, bind_outputs;
    dunnage_workspace *workspace; /* Default: each program has one to itself. */
    uint64_t alignment;           /* In the arena. Default: 256. To compile, a multiple of 16. */
    uint64_t capacity;      /* Compiling fails if no arena this small is found. Default: none. */
    uint64_t largest_block; /* A larger arena is several blocks. Default: the device's limit. */
    uint64_t effort; /* The planner's; see plan.h. Default: 50,000,000, and 20,000 a buffer. */
    /* The same graph will be built for other extents. A GPU then takes kernels that serve many, at
     * a few percent of its speed, and compiles those for the other extents with the first. */
    bool varying;
    /* Each run waits for every kernel, and fails with DUNNAGE_OUT_OF_RANGE and the label of the
     * first whose result is not finite, unless that only passes on a mask's infinities. Slow, and
     * nothing is fused. */
    bool check_finite;
    /* DUNNAGE_FLOAT16 or DUNNAGE_BFLOAT16: float32 products, convolutions and attention take
     * operands of that type, and their weights and what follows from them are stored in it.
     * DUNNAGE_FLOAT32: results of those two types are computed and stored wide. Inputs, outputs,
     * states and captured tensors keep their types. Default: so does everything. */
    dunnage_dtype precision;
    /* A graph that exceeds a budget is rewritten to fit it; see budget.h. The first is for all the
     * device memory that its program takes, and by default is what the device has left. */
    uint64_t memory_budget, arena_budget;
    uint64_t pinned_limit;        /* On the host memory that streamed weights are pinned in. */
    const dunnage_speeds *speeds; /* They are copied. */
    uint32_t disabled_rewrites;   /* Bit 1 << rewrite for each. */
    /* The inputs and states that runs will bind are on the device already, and need no room. */
    bool tensors_exist;
    uint64_t spare_bytes; /* Of the budget, to leave for others as far as the graph can shrink. */
} dunnage_graph_options;

/* The graph keeps the device and the workspace alive. */
DUNNAGE_API dunnage_status dunnage_graph_create(dunnage_device *device,
                                                const dunnage_graph_options *options,
                                                dunnage_graph **graph);

DUNNAGE_API void dunnage_graph_release(dunnage_graph *graph);

/* The queue whose ops build the graph, for as long as that lives. It cannot transfer or wait. */
DUNNAGE_API dunnage_queue *dunnage_graph_queue(dunnage_graph *graph);

/* A contiguous tensor that the caller sets, or binds, for each run. The name is copied. */
DUNNAGE_API dunnage_status dunnage_graph_add_input(dunnage_graph *graph, const char *name,
                                                   dunnage_dtype dtype, int rank,
                                                   const int64_t *shape, dunnage_tensor **tensor);

/* A state: a contiguous tensor that each run is given, and that the graph's ops read and update in
 * place. So one program serves any number of sequences, each with state tensors of its own. States
 * are no part of the arena, and what is written to one is kept though no output needs it. */
DUNNAGE_API dunnage_status dunnage_graph_add_state(dunnage_graph *graph, const char *name,
                                                   dunnage_dtype dtype, int rank,
                                                   const int64_t *shape, dunnage_tensor **tensor);

/* A read-only tensor of packed row-major elements at any alignment. Whatever follows from constants
 * alone is computed once, when the graph is compiled. `data` is not copied, and must stay valid and
 * unchanged until then. A workspace knows constants by their address, so with one, the same address
 * must hold the same elements in all of its graphs. With `data` NULL, the graph can be planned but
 * not compiled. */
DUNNAGE_API dunnage_status dunnage_graph_add_constant(dunnage_graph *graph, dunnage_dtype dtype,
                                                      int rank, const int64_t *shape,
                                                      const void *data, dunnage_tensor **tensor);

/* The same from a copy of `data`. A workspace knows these by their content. */
DUNNAGE_API dunnage_status dunnage_graph_add_constant_copy(dunnage_graph *graph,
                                                           dunnage_dtype dtype, int rank,
                                                           const int64_t *shape, const void *data,
                                                           dunnage_tensor **tensor);

/* As dunnage_graph_add_constant, for `data` that stays valid and unchanged for as long as what the
 * graph keeps, such as a mapped file. Under a budget, each run may then read it where it is. */
DUNNAGE_API dunnage_status dunnage_graph_add_lasting_constant(dunnage_graph *graph,
                                                              dunnage_dtype dtype, int rank,
                                                              const int64_t *shape,
                                                              const void *data,
                                                              dunnage_tensor **tensor);

/* Makes the graph an owner of something, such as its constants' data: it calls `release` when it is
 * released itself. If it was given a workspace, its programs are owners too, so that the address
 * is not used again; so are those that read lasting constants. A failure calls nothing. */
DUNNAGE_API dunnage_status dunnage_graph_keep(dunnage_graph *graph, void (*release)(void *context),
                                              void *context);

/* A contiguous tensor whose content is undefined, for ops and users' kernels to write. */
DUNNAGE_API dunnage_status dunnage_graph_add_tensor(dunnage_graph *graph, dunnage_dtype dtype,
                                                    int rank, const int64_t *shape,
                                                    dunnage_tensor **tensor);

/* Stands for an op that the library lacks, which reads `inputs` and gives a contiguous tensor. A
 * graph that needs its result can be planned, but not compiled. */
DUNNAGE_API dunnage_status dunnage_graph_add_placeholder(dunnage_graph *graph, size_t count,
                                                         dunnage_tensor *const *inputs,
                                                         dunnage_dtype dtype, int rank,
                                                         const int64_t *shape,
                                                         dunnage_tensor **tensor);

/* The output has the stored elements of `tensor`, any view, as the ops so far leave them. */
DUNNAGE_API dunnage_status dunnage_graph_add_output(dunnage_graph *graph, const char *name,
                                                    const dunnage_tensor *tensor);

/* Names the ops that follow, and their results, in reports and messages. The text is copied. */
DUNNAGE_API dunnage_status dunnage_graph_set_label(dunnage_graph *graph, const char *label);

/* ---- Planning. Afterwards a graph can still be compiled, but not extended. ---- */

typedef struct dunnage_graph_report {
    size_t struct_size;
    uint64_t weights_bytes;     /* Constants that stay on the device. */
    uint64_t arena_bytes;       /* Everything else that a run needs, but for bound tensors. */
    uint64_t lower_bound_bytes; /* The most bytes that are live at once. */
    uint64_t no_reuse_bytes;    /* If each kernel's result had memory of its own. */
    uint64_t kernels;           /* In one run; a concat counts as one. */
    uint64_t barriers;
    bool optimal;            /* No smaller arena holds the same tensors. */
    uint64_t reuse_barriers; /* The barriers that only the reuse of memory forces. */
    uint64_t blocks;         /* Of the arena. */
    uint64_t copied_bytes;   /* Written in one run by kernels that only move elements. */

    uint64_t peak_bytes; /* All the device memory that the program takes, but for states. */
    uint64_t whole_peak_bytes, whole_arena_bytes; /* With no budget. */
    uint64_t memory_budget, arena_budget;         /* 0 where there was none. */
    bool fitted;                                  /* It was rewritten. */
    bool fitted_to_free_memory;          /* No budget was given, but the device had too little. */
    uint64_t streamed_bytes;             /* Constants that stay on the host. */
    uint64_t pinned_bytes, pinned_limit; /* Of those. */
    uint64_t parked_bytes;               /* Host memory for the tensors that wait there. */
    uint64_t crossing_bytes;   /* Over the bus in one run, with the inputs and the outputs. */
    double flops, extra_flops; /* In one run; how many of those the budget costs. */
    double relative_time, predicted_seconds; /* As in dunnage_prediction. */
} dunnage_graph_report;

/* What compiling would give, with nothing allocated or uploaded. Blocks while it plans. An arena
 * above the capacity is reported, and is no failure. */
DUNNAGE_API dunnage_status dunnage_graph_plan(dunnage_graph *graph, dunnage_graph_report *report);

/* The least that each budget can be, whatever the other. Either may be NULL, and is then not
 * searched for. Plans the graph, if that is not done. This and the next read constants' data, which
 * must still be valid. */
DUNNAGE_API dunnage_status dunnage_graph_find_least(dunnage_graph *graph, uint64_t *memory_budget,
                                                    uint64_t *arena_budget);

/* The graph's time under other budgets, where 0 is none. Plans the graph, if that is not done. */
DUNNAGE_API dunnage_status dunnage_graph_predict(dunnage_graph *graph, uint64_t memory_budget,
                                                 uint64_t arena_budget,
                                                 dunnage_prediction *prediction);

/* What a pass took off the graph that the passes before it left. Negative where it added. */
typedef struct dunnage_graph_saving {
    size_t struct_size;
    bool enabled;
    int64_t kernels;
    int64_t peak_bytes;    /* Of the lower bound. */
    int64_t traffic_bytes; /* Read and written in one run. */
    int64_t barriers;      /* DUNNAGE_PASS_BARRIERS only. */
} dunnage_graph_saving;

/* Plans the graph, if that is not done. */
DUNNAGE_API dunnage_status dunnage_graph_describe_pass(dunnage_graph *graph, dunnage_pass pass,
                                                       dunnage_graph_saving *saving);

/* A piece of the arena: a result, and those that are computed in place over it. */
typedef struct dunnage_graph_buffer {
    size_t struct_size;
    const char *label;    /* Not unique, and may be empty. It lives as long as the graph. */
    int64_t lower, upper; /* Live for the kernels [lower, upper). */
    uint64_t size;
    uint64_t offset; /* As if the arena's blocks were laid end to end. */
} dunnage_graph_buffer;

/* Plans the graph, if that is not done. Describes up to `capacity` buffers, and counts them all. */
DUNNAGE_API dunnage_status dunnage_graph_list_buffers(dunnage_graph *graph, size_t capacity,
                                                      dunnage_graph_buffer *buffers, size_t *count);

/* ---- Running ---- */

/* Blocks until the weights are on the device. The program does not need the graph. */
DUNNAGE_API dunnage_status dunnage_graph_compile(dunnage_graph *graph, dunnage_program **program);

/* Safe while a run is queued. */
DUNNAGE_API void dunnage_program_release(dunnage_program *program);

/* As the graph declared them, bound or not. A port's pointers live as long as the program. */
DUNNAGE_API size_t dunnage_program_input_count(const dunnage_program *program);
DUNNAGE_API size_t dunnage_program_output_count(const dunnage_program *program);
DUNNAGE_API size_t dunnage_program_state_count(const dunnage_program *program);
DUNNAGE_API dunnage_status dunnage_program_describe_input(const dunnage_program *program,
                                                          size_t index, dunnage_port *port);
DUNNAGE_API dunnage_status dunnage_program_describe_output(const dunnage_program *program,
                                                           size_t index, dunnage_port *port);
DUNNAGE_API dunnage_status dunnage_program_describe_state(const dunnage_program *program,
                                                          size_t index, dunnage_port *port);

/* Where a port's tensors belong: DUNNAGE_MEMORY_HOST if a budget has parked it, else _DEVICE. A
 * bound tensor may be in any memory, but a budget has room only for those that belong on the
 * device. */
DUNNAGE_API dunnage_memory_kind dunnage_program_input_memory(const dunnage_program *program,
                                                             size_t index);
DUNNAGE_API dunnage_memory_kind dunnage_program_output_memory(const dunnage_program *program,
                                                              size_t index);

/* Contiguous tensors in the arena, in the order of their declaration; NULL past the last, and if
 * they are bound. A run reuses the inputs' memory, so set them before each run, and read the
 * outputs before that. Those that a budget has parked are host tensors. They last until another
 * program is compiled in the same workspace. */
DUNNAGE_API dunnage_tensor *dunnage_program_input(const dunnage_program *program, size_t index);
DUNNAGE_API dunnage_tensor *dunnage_program_output(const dunnage_program *program, size_t index);

/* Enqueues the recorded work. It blocks only to send weights that a budget left in their file. */
DUNNAGE_API dunnage_status dunnage_program_run(dunnage_queue *queue, dunnage_program *program);

/* The same with the caller's tensors for what the graph's options bind; a side that is not bound
 * has a count of 0. They are contiguous, of the declared type and shape. Inputs are never written,
 * and an output overlaps no other tensor of the run. An output that is NULL is made, in the memory
 * where it belongs. A program of many kernels keeps a recording for each of the last 8 sets of
 * tensors that came twice, but does not keep the tensors alive. */
DUNNAGE_API dunnage_status dunnage_program_run_bound(dunnage_queue *queue, dunnage_program *program,
                                                     size_t input_count,
                                                     dunnage_tensor *const *inputs,
                                                     size_t output_count, dunnage_tensor **outputs);

/* The tensors of one run, each kind in the order of its declaration. */
typedef struct dunnage_bindings {
    size_t struct_size;
    size_t state_count;
    dunnage_tensor *const *states;
    size_t input_count; /* The rest as dunnage_program_run_bound takes them. */
    dunnage_tensor *const *inputs;
    size_t output_count;
    dunnage_tensor **outputs;
} dunnage_bindings;

/* The same for a program with states, which overlap no other tensor of the run. It is enqueued
 * whole or not at all, unless the message says that the states are lost. A data error spoils the
 * states that follow from it, and reading them reports it. Up to 64 sets of tensors that are in use
 * each have a recording, which does not keep them alive. */
DUNNAGE_API dunnage_status dunnage_program_run_with(dunnage_queue *queue, dunnage_program *program,
                                                    const dunnage_bindings *bindings);

DUNNAGE_API dunnage_status dunnage_program_describe(const dunnage_program *program,
                                                    dunnage_graph_report *report);

#endif
