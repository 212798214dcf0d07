#include "graph/fit/cost.h"

#include "graph/crossing.h"

#include <math.h>
#include <stdlib.h>

/* A run of host memory costs the bus about this much beyond its own bytes. */
enum { BYTES_PER_RUN = 32 };

/* A submission to the copy engine, with its semaphore, takes about as long as so many launches. */
enum { KERNELS_PER_SUBMISSION = 2 };

/* The products that one element of the result sums. */
static int64_t depth_of(const dn_job *job)
{
    const dn_view *input = &job->operands[DN_INPUT];
    if (job->kind == DN_JOB_MATMUL)
        return input->shape[input->rank - 1];
    /* Scores and then values. A causal job skips what lies ahead of its queries. */
    if (job->kind == DN_JOB_ATTENTION)
        return 2 * dn_attention_reach(job) -
               (job->attention.causal ? DN_MIN(job->attention.queries, dn_attention_reach(job))
                                      : 0);
    if (job->kind != DN_JOB_CONV)
        return 0;
    int64_t depth = input->shape[DN_CHANNEL_AXIS] / job->conv.groups;
    for (int i = 0; i < input->rank - DN_FIRST_SPATIAL_AXIS; i++)
        depth *= job->conv.window.extents[i];
    return depth;
}

double dn_cost_flops(const dn_job *job)
{
    const int results = job->kind == DN_JOB_ATTENTION ? DN_QUERIES : DN_DESTINATION;
    return 2 * (double)dn_view_count(&job->operands[results]) * (double)depth_of(job);
}

/* A broadcast element counts once, and of a gather's source only what is taken. */
static double touched_bytes(const dn_job *job, int operand)
{
    const dn_view *view = &job->operands[operand];
    const bool gathered = dn_job_is_indexed(job) && operand == job->move.source;
    int64_t count = 1;
    for (int axis = 0; axis < view->rank; axis++)
        count *= view->strides[axis] || gathered ? view->shape[axis] : DN_MIN(view->shape[axis], 1);
    return (double)count * dunnage_dtype_bits(view->dtype) / 8;
}

double dn_cost_job(const dn_budget *budget, const dn_job *job)
{
    double bytes = 0;
    for (int i = 0; i < job->operand_count; i++)
        bytes += touched_bytes(job, i);
    const double flops = dn_cost_flops(job);
    const bool narrow = flops > 0 && dunnage_dtype_bits(job->operands[DN_INPUT].dtype) < 32;
    return fmax(flops / (narrow ? budget->speeds.float16_flops : budget->speeds.float32_flops),
                bytes / budget->speeds.memory_bytes_per_second);
}

double dn_cost_node(const dn_budget *budget, const dn_node *node)
{
    double seconds = budget->speeds.kernel_seconds;
    for (const dn_stored_term *term = node->terms; term < node->terms + node->term_count; term++) {
        if (!term->job) {
            seconds += (double)(term->read_bytes + term->written_bytes) /
                       budget->speeds.memory_bytes_per_second;
            continue;
        }
        dn_job job;
        dn_expand_job(term->job, &job);
        seconds += dn_cost_job(budget, &job);
    }
    return seconds;
}

bool dn_cost_is_transfer(const dn_budget *budget, double bytes, double run_bytes)
{
    return !budget->unified && run_bytes >= DN_SHORTEST_RUN && bytes >= DN_SMALLEST_TRANSFER;
}

double dn_cost_crossing(const dn_budget *budget, double bytes, double run_bytes)
{
    const dunnage_speeds *speeds = &budget->speeds;
    const double speed =
        budget->unified ? speeds->memory_bytes_per_second / 2 : speeds->bus_bytes_per_second;
    if (dn_cost_is_transfer(budget, bytes, run_bytes))
        return (ceil(bytes / run_bytes) / 4 + KERNELS_PER_SUBMISSION) * speeds->kernel_seconds +
               bytes / speed;
    return speeds->kernel_seconds + bytes * (1 + BYTES_PER_RUN / fmax(run_bytes, 1)) / speed;
}

static bool is_on_device(const dn_ir *ir, uint32_t value)
{
    return ir->values.items[value].home == DN_HOME_DEVICE;
}

bool dn_node_is_fetch(const dn_ir *ir, const dn_node *node)
{
    return dn_node_is_crossing(ir, node) && is_on_device(ir, node->terms->values[DN_DESTINATION]);
}

bool dn_node_is_store(const dn_ir *ir, const dn_node *node)
{
    return dn_node_is_crossing(ir, node) && is_on_device(ir, node->terms->values[1]);
}

/* ---- A whole run ---- */

typedef struct timeline {
    const dn_ir *ir;
    const dn_budget *budget;
    double *ready;                   /* For each value, when its last write ends. */
    double *freed;                   /* For each node, when the stores that last until it end. */
    double kernels, fetches, stores; /* When each of the three is idle. */
    dn_prediction *prediction;
} timeline;

/* The bytes that lie side by side in an operand. */
static double run_bytes(const dn_view *view)
{
    int order[DN_MAX_RANK];
    dn_view_axis_order(view, order);
    int64_t run = 1;
    for (int i = view->rank - 1; i >= 0; i--)
        run *= view->strides[order[i]] == run ? view->shape[order[i]] : 1;
    return (double)run * dunnage_dtype_bits(view->dtype) / 8;
}

static double cross(timeline *t, double bytes, double run)
{
    t->prediction->crossing_bytes += t->budget->unified ? 0 : (uint64_t)bytes;
    return dn_cost_crossing(t->budget, bytes, run);
}

/* A kernel waits for the bus where it uses host memory in place. */
static double run_kernel(timeline *t, const dn_node *node)
{
    double seconds = dn_cost_node(t->budget, node);
    for (size_t i = 0; !dn_node_is_opaque(node) && i < node->term_count; i++) {
        dn_term term;
        dn_term_load(&node->terms[i], &term);
        t->prediction->flops += dn_cost_flops(&term.job);
        for (int k = 0; !t->budget->unified && k < term.job.operand_count; k++) {
            if (!is_on_device(t->ir, term.values[k]))
                seconds += cross(t, touched_bytes(&term.job, k), run_bytes(&term.job.operands[k]));
        }
    }
    return seconds;
}

static void run_node(timeline *t, size_t n)
{
    const dn_node *node = &t->ir->nodes.items[n];
    const bool fetch = dn_node_is_fetch(t->ir, node), store = dn_node_is_store(t->ir, node);
    double *lane = &t->kernels, seconds;
    if (fetch || store) {
        dn_job job;
        dn_expand_job(node->terms->job, &job);
        const double bytes = (double)node->terms->written_bytes;
        const double run = fmin(run_bytes(&job.operands[0]), run_bytes(&job.operands[1]));
        seconds = cross(t, bytes, run);
        if (dn_cost_is_transfer(t->budget, bytes, run))
            lane = fetch ? &t->fetches : &t->stores;
    } else {
        seconds = run_kernel(t, node);
    }

    /* Any node may take memory that the kernels before it have only just left. */
    t->kernels = fmax(t->kernels, t->freed[n]);
    double start = fmax(*lane, t->kernels);
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);)
        start = use.writes ? start : fmax(start, t->ready[use.value]);
    *lane = start + seconds;
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);)
        t->ready[use.value] = use.writes ? *lane : t->ready[use.value];
    if (store)
        t->freed[n + 1 + node->lingers] = *lane;
}

static double cross_ports(timeline *t, const dn_ports *ports)
{
    double seconds = 0;
    for (size_t i = 0; i < ports->count; i++) {
        const double size = (double)t->ir->values.items[ports->items[i].value].size;
        seconds += is_on_device(t->ir, ports->items[i].value) ? cross(t, size, size) : 0;
    }
    return seconds;
}

dunnage_status dn_fit_predict(const dn_ir *ir, const dn_budget *budget, dn_prediction *prediction)
{
    *prediction = (dn_prediction){0};
    timeline t = {ir, budget, DN_TABLE(double, ir->values.count), DN_TABLE(double, ir->nodes.count),
                  .prediction = prediction};
    const bool allocated = t.ready && t.freed;
    for (size_t n = ir->load_count; allocated && n < ir->nodes.count; n++)
        run_node(&t, n);
    prediction->seconds =
        cross_ports(&t, &ir->inputs) + fmax(t.kernels, t.stores) + cross_ports(&t, &ir->outputs);
    free(t.ready);
    free(t.freed);
    return allocated ? DUNNAGE_OK : DN_FAIL_MEMORY();
}
