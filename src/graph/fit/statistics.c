/* The job is traced again, through the stages that ops use for very long rows. */
#include "graph/fit/statistics.h"

#include "graph/tracer.h"
#include "ops/compute.h"

#include <math.h>
#include <stdlib.h>

enum {
    SHORTEST_ROW = 64,
    LONGEST_PART = 256,   /* So the parts' sums take a few percent of the tensor's bytes. */
    SMALLEST_SHARE = 256, /* A tensor so many times smaller than the largest is left whole. */
    DEEP_RATIO = 64, /* Of a product's depth to its longer side, from which it is a statistic. */
};

typedef struct stager {
    const dn_ir *whole;
    dn_graph_tracer tracer; /* It holds the staged graph. */
    dunnage_queue *queue;
    const dn_node **writers; /* The latest of each value that has jobs, or NULL. */
    bool *reduced;    /* For each value: whether it ends in a reduction, maybe by way of moves. */
    uint64_t largest; /* Of the values that the run computes with. */
} stager;

/* ---- Giving a job the axes of its input's writer ---- */

/* Makes `axis` count runs of `length`, and puts an axis for the run after it. */
static void split_axis(dn_job *job, int axis, int64_t length)
{
    for (int i = 0; i < job->operand_count; i++) {
        dn_view *view = &job->operands[i];
        dn_row_split_axis(view, axis, view->shape[axis] == 1 ? 1 : length);
    }
    const dn_axes from_axis = job->reduce.axes >> axis << axis;
    job->reduce.axes = (job->reduce.axes & ((2U << axis) - 1)) | from_axis << 1;
}

/* A reshape may have merged rows and columns, which tiles need apart. One axis is left free, for
 * the parts. */
static void split_like(dn_job *job, const dn_view *written)
{
    const dn_view *x = &job->operands[DN_INPUT];
    for (int k = 0; k < written->rank; k++) {
        const int64_t boundary = llabs(written->strides[k]);
        for (int axis = 0; written->shape[k] > 1 && axis < x->rank; axis++) {
            const int64_t stride = llabs(x->strides[axis]);
            const int64_t length = stride && boundary % stride == 0 ? boundary / stride : 0;
            if (length > 1 && length < x->shape[axis] && x->shape[axis] % length == 0 &&
                x->rank < DN_MAX_RANK - 1)
                split_axis(job, axis, length);
        }
    }
}

static void unmerge_axes(const stager *s, dn_term *term)
{
    const uint32_t input = term->values[DN_INPUT];
    dn_term writer;
    dn_view *written = &writer.job.operands[DN_DESTINATION];
    if (s->writers[input])
        dn_term_load(s->writers[input]->terms, &writer);
    else if (s->whole->values.items[input].view)
        dn_expand_view(s->whole->values.items[input].view, written);
    else
        return;
    split_like(&term->job, written);
}

/* ---- Which jobs ---- */

static bool is_large(const stager *s, const dn_view *x)
{
    return dn_dtype_is_compute_float(x->dtype) && x->rank < DN_MAX_RANK &&
           dn_dtype_bytes(x->dtype, dn_view_count(x)) >= s->largest / SMALLEST_SHARE;
}

static bool is_large_statistic(const stager *s, const dn_term *term)
{
    const dn_job *job = &term->job;
    const dn_view *x = &job->operands[DN_INPUT];
    if (dn_job_kinds[job->kind].form != DN_FORM_ROWS || job->reduce.magnitudes)
        return false;
    const int64_t length = dn_row_length(x, job->reduce.axes);
    const bool gives_parts = !dn_job_keeps_shape(job) && length <= DN_ROW_PART &&
                             s->reduced[term->values[DN_DESTINATION]];
    return !gives_parts && dn_job_kinds[job->kind].inputs == 1 && length >= SHORTEST_ROW &&
           is_large(s, x);
}

/* Many rows along one axis, as in a layer norm of tokens, are tiled as they are. */
static bool crosses_tiles(const dn_job *job)
{
    const dn_view *x = &job->operands[DN_INPUT];
    const int64_t length = dn_row_length(x, job->reduce.axes);
    int axes = 0;
    for (int axis = 0; axis < x->rank; axis++)
        axes += dn_axes_hold(job->reduce.axes, axis) && x->shape[axis] > 1;
    return axes > 1 || length > dn_view_count(x) / length;
}

/* About the root of the row's length, which keeps both a part and the list of their sums short. */
static int64_t choose_part(const dn_job *job)
{
    const int64_t length = dn_row_length(&job->operands[DN_INPUT], job->reduce.axes);
    int64_t part = LONGEST_PART;
    while (part * part >= 4 * length)
        part /= 2;
    return part;
}

/* A product that sums over all of a picture or a sequence, as attention across channels does, is a
 * statistic too. This gives the depth of its parts, at which one part's factors take about as much
 * as all parts' results; or 0 for any other job. */
static int64_t choose_depth(const stager *s, const dn_term *term)
{
    const dn_job *job = &term->job;
    if (job->kind != DN_JOB_MATMUL)
        return 0;
    for (int i = DN_INPUT; i <= DN_WEIGHTS; i++) {
        const dn_value *factor = &s->whole->values.items[term->values[i]];
        if (factor->constant || dn_value_persists(factor) || dn_job_is_packed(job) ||
            job->matmul.panels || !is_large(s, &job->operands[i]))
            return 0;
    }
    const dn_view *result = &job->operands[DN_DESTINATION];
    const int last = result->rank - 1;
    const int64_t rows = result->shape[last - 1], columns = result->shape[last];
    const int64_t depth = job->operands[DN_INPUT].shape[last];
    if (depth / DEEP_RATIO < DN_MAX(rows, columns))
        return 0;
    return lround(sqrt((double)depth * (double)DN_MIN(rows, columns)));
}

/* ---- Tracing ---- */

/* Operands on one value get one storage, so that the stages see where they overlap. */
static dunnage_status name_operand(stager *s, const dn_term *term, int operand, dn_task *task)
{
    const uint32_t value = term->values[operand];
    for (int i = 0; i < operand; i++) {
        if (term->values[i] == value) {
            task->storages[operand] = dn_storage_retain(task->storages[i]);
            return DUNNAGE_OK;
        }
    }
    DN_TRY(dn_storage_create_traced(s->whole->device, s->whole->values.items[value].size,
                                    &task->storages[operand]));
    task->storages[operand]->traced.owner = s->tracer.base.id;
    task->storages[operand]->traced.index = value;
    return DUNNAGE_OK;
}

static dunnage_status trace_stages(stager *s, const dn_term *term, int64_t part)
{
    assert(term->job.operand_count > DN_INPUT);
    dn_task task = {.job = term->job};
    dunnage_status status = DUNNAGE_OK;
    for (int i = 0; !status && i < term->job.operand_count; i++)
        status = name_operand(s, term, i, &task);

    /* The tracer would start another value where all of a written one is replaced. */
    s->tracer.ir.values.items[term->values[DN_DESTINATION]].written = false;
    if (!status)
        status = term->job.kind == DN_JOB_MATMUL ? dn_compute_multiply_staged(s->queue, &task, part)
                                                 : dn_compute_run_staged(s->queue, &task, part);
    assert(status || (task.storages[DN_DESTINATION] &&
                      task.storages[DN_DESTINATION]->traced.index == term->values[DN_DESTINATION]));
    for (int i = 0; i < term->job.operand_count; i++)
        dn_storage_release(task.storages[i]);
    return status;
}

static dunnage_status add_node(stager *s, const dn_node *node, bool *changed)
{
    if (node->kind != DN_NODE_COMPUTE)
        return dn_ir_copy_node(&s->tracer.ir, node);
    dn_term term;
    dn_term_load(node->terms, &term);
    int64_t part = choose_depth(s, &term);
    if (is_large_statistic(s, &term)) {
        unmerge_axes(s, &term);
        part = crosses_tiles(&term.job) ? choose_part(&term.job) : 0;
    }
    if (!part)
        return dn_ir_copy_node(&s->tracer.ir, node);
    *changed = true;
    s->tracer.label = node->label;
    return trace_stages(s, &term, part);
}

/* Finds `largest` and `reduced`, from the last node to the first. */
static void note_uses(stager *s, const dn_node *node)
{
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
        const dn_value *value = &s->whole->values.items[use.value];
        if (!value->constant && !dn_value_persists(value))
            s->largest = DN_MAX(s->largest, value->size);
        if (node->kind == DN_NODE_MOVE &&
            value->size == s->whole->values.items[dn_node_result(node)].size)
            s->reduced[use.value] |= s->reduced[dn_node_result(node)];
    }
    if (node->kind == DN_NODE_COMPUTE) {
        dn_term term;
        dn_term_load(node->terms, &term);
        s->reduced[term.values[DN_INPUT]] |= term.job.kind == DN_JOB_REDUCE;
    }
}

static dunnage_status stage_run(stager *s, bool *changed)
{
    const dn_ir *whole = s->whole;
    DN_TRY(dn_tracer_init(&s->tracer, whole->device, &whole->options));
    dn_ir_free(&s->tracer.ir);
    DN_TRY(dn_ir_derive(whole, &s->tracer.ir));
    DN_TRY(dn_queue_create_tracing(whole->device, &s->tracer.base, &s->queue));
    for (size_t n = whole->nodes.count; n-- > whole->load_count;)
        note_uses(s, &whole->nodes.items[n]);
    for (size_t n = whole->load_count; n < whole->nodes.count; n++) {
        const dn_node *node = &whole->nodes.items[n];
        DN_TRY(add_node(s, node, changed));
        if (!dn_node_is_opaque(node))
            s->writers[dn_node_result(node)] = node;
    }
    return DUNNAGE_OK;
}

dunnage_status dn_fit_stage_statistics(const dn_ir *whole, dn_ir *staged, bool *changed)
{
    stager s = {.whole = whole,
                .writers = DN_TABLE(const dn_node *, whole->values.count),
                .reduced = DN_TABLE(bool, whole->values.count)};
    *changed = false;
    const dunnage_status status =
        s.writers && s.reduced ? stage_run(&s, changed) : DN_FAIL_MEMORY();
    if (s.queue)
        dn_queue_end_tracing(s.queue);
    dunnage_queue_release(s.queue);
    free(s.writers);
    free(s.reduced);
    *staged = s.tracer.ir;
    return status;
}
