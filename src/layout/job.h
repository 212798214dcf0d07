/* A job: one kernel's work, as plain data that names no memory. Ops lower to jobs, graph passes
 * rewrite them, and backends run them. Ops check their arguments, so a backend refuses only what
 * its device cannot do; dn_job_validate says what it may assume. */
#ifndef DN_LAYOUT_JOB_H
#define DN_LAYOUT_JOB_H

#include "layout/attention.h"
#include "layout/blocks.h"
#include "layout/job_table.h"
#include "layout/step.h"
#include "layout/turns.h"
#include "layout/view.h"

#include <dunnage/compute.h>
#include <dunnage/move.h>

enum { DN_MAX_OPERANDS = 8, DN_MAX_STEPS = 8, DN_MAX_SPATIAL = 3 };

/* Operand 0 is the destination, so elsewhere 0 can mean "none". */
enum { DN_DESTINATION = 0, DN_NO_OPERAND = 0 };

/* What a source coordinate outside the source becomes. */
typedef enum dn_map_mode {
    DN_MAP_NONE = 0,   /* No map: the source has the destination's coordinate and extent. */
    DN_MAP_BORDER = 1, /* Nothing is read; a DN_STEP_BORDER gives the value. */
    DN_MAP_EDGE = 2,
    DN_MAP_REFLECT = 3,
    DN_MAP_WRAP = 4,
} dn_map_mode;

/* Destination coordinate i reads source coordinate start + step × i, on an axis that is not empty.
 */
typedef struct dn_axis_map {
    dn_map_mode mode;
    int64_t start, step;
} dn_axis_map;

/* Indices held in a tensor. Each coordinate has `count` of them, `spacing` elements apart, and
 * index k, once within extents[k], adds index × strides[k] to the position in the source, or for a
 * scatter in the destination. That operand's view has stride 0 where only the index moves it. */
typedef struct dn_indexing {
    int operand; /* Any integer type of 8 bits or more. */
    int count;
    int64_t spacing;
    int64_t extents[DN_MAX_RANK]; /* Never 0. */
    int64_t strides[DN_MAX_RANK];
    dunnage_index_mode mode; /* An index that is dropped, or faults, reads 0 or writes nothing. */
    bool scatter;
    dunnage_scatter_reduction reduction;
} dn_indexing;

/* The one movement operation: write the destination from the source, through a map on each axis and
 * the steps. Every operand has the destination's shape, except the source on a mapped axis. Only
 * the source is mapped, so a gather has no maps. */
typedef struct dn_move {
    int source; /* DN_NO_OPERAND if the first step is DN_STEP_SET. */
    dn_axis_map maps[DN_MAX_RANK];
    dn_indexing indexing;
    bool varying; /* See dn_job_set_varying. */
} dn_move;

enum { DN_CHANNEL_AXIS = 1, DN_FIRST_SPATIAL_AXIS = 2 };

/* A window over the spatial axes of [batch, channels, spatial...]. */
typedef struct dn_window {
    int64_t extents[DN_MAX_SPATIAL];
    int64_t strides[DN_MAX_SPATIAL];
    int64_t dilations[DN_MAX_SPATIAL];
    int64_t pad_before[DN_MAX_SPATIAL];
    int64_t pad_after[DN_MAX_SPATIAL];
} dn_window;

/* The operands of the jobs that compute. Those of their steps follow. */
enum { DN_INPUT = 1, DN_WEIGHTS = 2, DN_CENTRE = 2, DN_WEIGHT_SCALE = 3, DN_WEIGHT_ZERO = 4 };
enum { DN_EARLIER = 2 }; /* What an earlier stage found. */

/* How kernels decode the weights, or the input of DN_JOB_UNPACK. Zeroed, those are plain numbers.
 */
typedef struct dn_packing {
    /* The operand is the bytes of blocks, which run along a product's depth with stride 1. */
    const dn_block_format *format;

    /* Or, with 1 or 2 parameters, a weight is DN_WEIGHT_SCALE × (stored − DN_WEIGHT_ZERO), from a
     * type of up to 8 bits. Those operands have the weights' shape, which is never in panels,
     * except that `block` positions of the depth share one. For a convolution that is all of the
     * depth. */
    int parameters;
    int64_t block;
} dn_packing;

/* Weights are [output channels, input channels / groups, window...], or in panels of output
 * channels [groups, panels, panel, input channels / groups, window...], filled up with zeros. In
 * quads, panels have one more axis, last, of DN_QUAD neighbouring input channels, and their own
 * axis of channels counts those quads. */
typedef struct dn_conv {
    dn_window window;
    int64_t groups;
    bool panels, quads;
} dn_conv;

/* [batch..., M, N] from the input, [batch..., M, K], and the weights, which are [batch..., K, N] or
 * in panels of columns [1, panels, panel, K], filled up with zeros, or in quads
 * [1, panels, panel, K / DN_QUAD, DN_QUAD]. */
typedef struct dn_matmul {
    bool panels, quads;
    bool rounds; /* A kernel may round the input to int8, as dunnage_matmul_options says. */
} dn_matmul;

/* The bytes that a dot-product instruction multiplies into one sum. */
enum { DN_QUAD = 4 };

typedef struct dn_pooling {
    dn_window window;
    dunnage_reduction reduction;
    bool count_padding;
    /* Gives, as int64, where in the input each maximum is: the origin, plus each of its coordinates
     * times a stride. */
    bool indices;
    int64_t index_origin, index_strides[DN_FIRST_SPATIAL_AXIS + DN_MAX_SPATIAL];
} dn_pooling;

typedef struct dn_reduce {
    uint32_t axes;               /* A bit for each. */
    dunnage_reduction reduction; /* DN_JOB_REDUCE only. */
    float epsilon;               /* DN_JOB_STANDARDISE and DN_JOB_RMS_NORM only. */
    bool magnitudes; /* A maximum of float32, float16 or bfloat16 ignores their signs. */
} dn_reduce;

/* Each row along `axis` is cut into parts of `length`, of which the last may be shorter.
 *
 * A sort or a merge writes int64 positions in the input's row, or for a later merge uint64 entries.
 * An entry is a position with 32 bits of its element's key, packed as the backend likes. Elements
 * come from the largest down, with NaN the largest of all, and equal ones by their positions. */
typedef struct dn_parting {
    int axis;
    int64_t length;
    int64_t keep, run; /* A merge's parts are whole runs, and only two if they are long. */
    bool smallest;     /* From the smallest up. */
    bool nan_first;    /* Even so. */
    bool last;         /* Of equal elements, the last comes first. */
    bool exclusive;    /* A running sum leaves out its own element. */
} dn_parting;

/* A longer part does not fit the 16 KiB of shared memory that every GPU has. */
enum { DN_LONGEST_SORT = 2048 };

/* All that a kernel's order of summation may depend on, besides the depth of its sums. A piece of a
 * job keeps the whole job's, and so gives the same bits. See dn_problem for the terms. */
typedef struct dn_whole {
    int64_t rows, columns, batches; /* 0 in a job that is no piece. */
    bool depthwise;
    bool column_major; /* The input is. */
    bool varying;      /* See dn_job_set_varying. A job that is no piece has this too. */
} dn_whole;

#define DN_JOB_CONSTANT(number, NAME, ...) DN_JOB_##NAME = (number),
typedef enum dn_job_kind { DN_JOB_KINDS(DN_JOB_CONSTANT) } dn_job_kind;

#define DN_JOB_ROW(number, NAME, ...) DN_JOB_ROW_##NAME,
enum { DN_JOB_KINDS(DN_JOB_ROW) DN_JOB_KIND_COUNT };

typedef enum dn_job_form {
    DN_FORM_MAPS,    /* Each element comes from one of each operand. Any axis splits. */
    DN_FORM_WINDOW,  /* Batches and groups of channels split, and spatial axes with a halo. */
    DN_FORM_PRODUCT, /* Batches, rows and columns split. */
    DN_FORM_ROWS,    /* All but `reduce.axes` split. */
    DN_FORM_BLOCKS,  /* The last axis is one block, of bytes in the input. All others split. */
    DN_FORM_HEADS,   /* Sequences, heads and queries split. */
    DN_FORM_PARTS,   /* All but `parts.axis` split. There are no steps. */
    DN_FORM_TURNS,   /* Only the first axis splits. There are no steps, and layouts are fixed. */
} dn_job_form;

/* A row of job_table.h, which says what the columns mean. */
typedef struct dn_job_traits {
    const char *name;
    int inputs;
    dn_job_form form;
    bool in_place;
} dn_job_traits;

extern const dn_job_traits dn_job_kinds[DN_JOB_KIND_COUNT];

/* Only the destination is written. It overlaps neither itself (but for a scatter) nor another
 * operand, except one that is the same view and is read at the destination's coordinate. The
 * steps' operands have the destination's shape; the last step gives the destination's type. */
typedef struct dn_job {
    dn_job_kind kind;
    int operand_count, step_count;
    dn_view operands[DN_MAX_OPERANDS];
    dn_step steps[DN_MAX_STEPS];
    union {
        dn_move move;
        struct {
            dn_whole whole;
            dn_packing packing;
            union {
                dn_conv conv;
                dn_matmul matmul;
                dn_pooling pool;
                dn_reduce reduce;
                dn_attention attention;
                dn_parting parts;
                dn_recurrence recurrence;
                dn_suppression suppression;
            };
        };
    };
} dn_job;

/* Fails, naming the rule, for a job that no op or pass should have made. */
dunnage_status dn_job_validate(const dn_job *job);

static inline bool dn_job_is_indexed(const dn_job *job)
{
    return job->kind == DN_JOB_MOVE && job->move.indexing.operand != DN_NO_OPERAND;
}

/* The job must have room for another step. */
static inline void dn_job_insert_step(dn_job *job, int place, dn_step step)
{
    for (int s = job->step_count++; s > place; s--)
        job->steps[s] = job->steps[s - 1];
    job->steps[place] = step;
}

/* Says that jobs like this one will follow with other extents. A backend that compiles its kernels
 * then prefers those that serve many extents, which may change the order of summation. */
static inline void dn_job_set_varying(dn_job *job, bool varying)
{
    *(job->kind == DN_JOB_MOVE ? &job->move.varying : &job->whole.varying) = varying;
}

static inline bool dn_job_is_varying(const dn_job *job)
{
    return job->kind == DN_JOB_MOVE ? job->move.varying : job->whole.varying;
}

/* The elements, and the bytes, of its storage that an operand may touch. */
dn_span dn_job_span(const dn_job *job, int operand);
dn_range dn_job_range(const dn_job *job, int operand);

/* Whether all of those lie in a storage of `size` bytes. */
bool dn_job_stays_within(const dn_job *job, int operand, uint64_t size);

/* Whether the job checks indices, and so needs somewhere to report a bad one. */
bool dn_job_can_fault(const dn_job *job);

/* The first operand that a step may take. */
static inline int dn_job_first_argument(const dn_job *job)
{
    /* The optional operands of these follow their inputs. */
    if (job->kind == DN_JOB_ATTENTION || job->kind == DN_JOB_RECURRENCE)
        return job->operand_count;
    const int inputs = dn_job_kinds[job->kind].inputs;
    return DN_INPUT + inputs + (inputs ? job->packing.parameters : 0);
}

/* Whether kernels have to decode what it reads. */
static inline bool dn_job_is_packed(const dn_job *job)
{
    return job->kind != DN_JOB_MOVE && (job->packing.format || job->packing.parameters);
}

/* Whether it multiplies int8 or uint8 by int8 or uint8. Its sums are then int32, and wrap. */
static inline bool dn_job_sums_integers(const dn_job *job)
{
    return (job->kind == DN_JOB_CONV || job->kind == DN_JOB_MATMUL) &&
           dn_dtype_is_integer(job->operands[DN_INPUT].dtype);
}

/* Of a job that is no move: the type that its kernel hands to the first step. */
static inline dunnage_dtype dn_job_result_dtype(const dn_job *job)
{
    return dn_job_sums_integers(job) ? DUNNAGE_INT32 : DUNNAGE_FLOAT32;
}

/* Its DN_STEP_ZERO_POINTS, or NULL. */
static inline const dn_step *dn_job_zero_points(const dn_job *job)
{
    return job->step_count > 0 && job->steps[0].op == DN_STEP_ZERO_POINTS ? job->steps : NULL;
}

/* Whether the weights' zero points differ along an axis of the destination. */
bool dn_job_weight_zeros_vary(const dn_job *job, int axis);

/* Of a convolution or a product. */
static inline bool dn_job_has_quads(const dn_job *job)
{
    return job->kind == DN_JOB_CONV ? job->conv.quads : job->matmul.quads;
}

/* Of a job of the form WINDOW. */
static inline const dn_window *dn_job_window(const dn_job *job)
{
    assert(dn_job_kinds[job->kind].form == DN_FORM_WINDOW);
    return job->kind == DN_JOB_CONV ? &job->conv.window : &job->pool.window;
}

/* Of a job of the form ROWS: whether it writes whole rows, and not one value for each. */
static inline bool dn_job_keeps_shape(const dn_job *job)
{
    return dn_job_kinds[job->kind].in_place;
}

/* Of DN_JOB_ATTENTION: the keys that a sequence has room for. */
static inline int64_t dn_attention_capacity(const dn_job *job)
{
    const int64_t pages =
        job->attention.paged ? job->operands[job->attention.table].shape[1] - 1 : 1;
    return pages * job->operands[DN_KEYS].shape[DN_TOKEN_AXIS];
}

/* Of a job of the form PARTS: the operand whose rows are cut, and how many results each gives. */
static inline int dn_job_parted(const dn_job *job)
{
    return job->kind == DN_JOB_MERGE ? DN_EARLIER : DN_INPUT;
}

int64_t dn_job_part_results(const dn_job *job);

/* The most of them that its queries can see between them. */
static inline int64_t dn_attention_reach(const dn_job *job)
{
    const dn_attention *a = &job->attention;
    const int64_t capacity = dn_attention_capacity(job);
    return a->window && a->causal ? DN_MIN(capacity, a->window + a->queries - 1) : capacity;
}

/* Of a job of the form TURNS: how many it may take. */
static inline int64_t dn_job_turns(const dn_job *job)
{
    if (job->kind == DN_JOB_SUPPRESSION)
        return job->suppression.most;
    return job->operands[DN_INPUT].shape[DN_SLOT_AXIS] * dn_cell_turns(job->recurrence.cell);
}

/* Whether this operand may be the same view as the destination. */
bool dn_job_allows_in_place(const dn_job *job, int operand);

/* For a job that is no move: whether its kernels can apply `step` after the steps that it has. The
 * destination, and the operands that steps bring, may have any strides. The first step takes the
 * kernel's result before any rounding. Room for the step and its operands is the caller's
 * concern. */
bool dn_compute_accepts_step(const dn_job *job, const dn_step *step);

/* `*to = *from`, without the operands and steps that are not in use, which are most of a job. */
void dn_job_assign(dn_job *to, const dn_job *from);

/* Sets up a move that copies `source`, of the same shape and type, to `destination`. */
void dn_job_copy(dn_job *job, const dn_view *destination, const dn_view *source);

#endif
