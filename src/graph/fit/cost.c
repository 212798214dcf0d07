#include "graph/fit/cost.h"

#include "graph/crossing.h"

#include <math.h>
#include <stdlib.h>

/* A run of host memory costs the bus about this much beyond its own bytes. */
enum { BYTES_PER_RUN = 32 };

/* Of a product that keeps any device busy. */
enum { LARGE_SIDE = 8192 };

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

static bool repeats_operand(const dn_job *job, const uint32_t *values, int operand)
{
    const dn_view *view = &job->operands[operand];
    for (int i = 1; i < operand; i++) {
        if (values[i] == values[operand] && job->operands[i].offset == view->offset)
            return true;
    }
    return false;
}

static dn_pace find_pace(const dn_backend *backend, dunnage_dtype dtype, double flops)
{
    const dn_view square = {dtype, 2, 0, {LARGE_SIDE, LARGE_SIDE}, {LARGE_SIDE, 1}};
    const dn_job product = {DN_JOB_MATMUL, 3, .operands = {square, square, square}};
    const dn_estimate estimate = dn_backend_estimate(backend, &product);
    const double seconds = dn_cost_flops(&product) / flops;
    return (dn_pace){1 / flops, estimate.cycles > 0 ? seconds / estimate.cycles : 0,
                     estimate.tensor_cores};
}

void dn_cost_calibrate(dn_budget *budget, const dn_backend *backend)
{
    budget->backend = backend;
    budget->float32 = find_pace(backend, DUNNAGE_FLOAT32, budget->speeds.float32_flops);
    budget->float16 = find_pace(backend, DUNNAGE_FLOAT16, budget->speeds.float16_flops);
}

/* A narrow job that the tensor cores do not take is no faster than one in float32. */
static double arithmetic_seconds(const dn_budget *budget, const dn_job *job)
{
    const double flops = dn_cost_flops(job);
    if (flops == 0)
        return 0;
    const dn_estimate estimate = dn_backend_estimate(budget->backend, job);
    const bool narrow = dunnage_dtype_bits(job->operands[DN_INPUT].dtype) < 32 &&
                        estimate.tensor_cores == budget->float16.tensor_cores;
    const dn_pace *pace = narrow ? &budget->float16 : &budget->float32;
    return fmax(flops * pace->flop_seconds, estimate.cycles * pace->cycle_seconds);
}

double dn_cost_job(const dn_budget *budget, const dn_job *job, const uint32_t *values)
{
    double bytes = 0;
    for (int i = 0; i < job->operand_count; i++)
        bytes += repeats_operand(job, values, i) ? 0 : touched_bytes(job, i);
    const double arithmetic = arithmetic_seconds(budget, job);
    const double traffic = bytes / budget->speeds.memory_bytes_per_second;
    return sqrt(arithmetic * arithmetic + traffic * traffic);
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
        seconds += dn_cost_job(budget, &job, term->values);
    }
    return seconds;
}

bool dn_cost_is_transfer(const dn_budget *budget, double run_bytes)
{
    return !budget->unified && run_bytes >= DN_SHORTEST_RUN;
}

double dn_cost_crossing(const dn_budget *budget, double bytes, double run_bytes)
{
    const dunnage_speeds *speeds = &budget->speeds;
    const double speed =
        budget->unified ? speeds->memory_bytes_per_second / 2 : speeds->bus_bytes_per_second;
    if (dn_cost_is_transfer(budget, run_bytes))
        return ceil(bytes / run_bytes) * speeds->kernel_seconds + bytes / speed;
    return speeds->kernel_seconds + bytes * (1 + BYTES_PER_RUN / fmax(run_bytes, 1)) / speed;
}

double dn_cost_handover(const dn_budget *budget)
{
    return budget->speeds.wait_seconds / 2;
}

double dn_cost_port(const dn_budget *budget, double bytes, bool on_device)
{
    const dunnage_speeds *speeds = &budget->speeds;
    if (budget->unified || !on_device)
        return bytes / speeds->copy_bytes_per_second;
    return bytes / fmin(speeds->copy_bytes_per_second, speeds->bus_bytes_per_second);
}

double dn_cost_waits(const dn_budget *budget)
{
    return (budget->unified ? 1 : 3) * budget->speeds.wait_seconds;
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
    double *ready;       /* For each value, when its last write ends. */
    double *freed;       /* For each node, when the stores that last until it end. */
    double kernels, bus; /* When each is idle. Stores hold up the requests of fetches, so the bus
                            counts as one. */
    double kernel_work, bus_work;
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
    const bool store = dn_node_is_store(t->ir, node);
    const bool crosses = store || dn_node_is_fetch(t->ir, node);
    bool transfers = false;
    double seconds;
    if (crosses) {
        dn_job job;
        dn_expand_job(node->terms->job, &job);
        const double run = fmin(run_bytes(&job.operands[0]), run_bytes(&job.operands[1]));
        seconds = cross(t, (double)node->terms->written_bytes, run);
        transfers = dn_cost_is_transfer(t->budget, run);
    } else {
        seconds = run_kernel(t, node);
    }

    /* Any node may take memory that the kernels before it have only just left. */
    t->kernels = fmax(t->kernels, t->freed[n]);
    const double handover = transfers ? dn_cost_handover(t->budget) : 0;
    double start = fmax(t->kernels + handover, crosses ? t->bus : 0);
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);)
        start = use.writes ? start : fmax(start, t->ready[use.value]);
    const double end = start + seconds;
    t->bus = crosses ? end : t->bus;
    t->kernels = transfers ? t->kernels : end;
    t->bus_work += crosses ? seconds : 0;
    t->kernel_work += transfers ? 0 : seconds;
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);)
        t->ready[use.value] = use.writes ? end + handover : t->ready[use.value];
    if (store)
        t->freed[n + 1 + node->lingers] = end + handover;
}

static double cross_ports(timeline *t, const dn_ports *ports)
{
    double seconds = 0;
    for (size_t i = 0; i < ports->count; i++) {
        const uint64_t size = t->ir->values.items[ports->items[i].value].size;
        const bool on_device = is_on_device(t->ir, ports->items[i].value);
        t->prediction->crossing_bytes += on_device && !t->budget->unified ? size : 0;
        seconds += dn_cost_port(t->budget, (double)size, on_device);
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
    const double run = fmax(t.kernels, t.bus);
    prediction->stalled_seconds = run - fmax(t.kernel_work, t.bus_work);
    prediction->seconds = cross_ports(&t, &ir->inputs) +
                          (run > 0 ? run + dn_cost_waits(budget) : 0) +
                          cross_ports(&t, &ir->outputs);
    free(t.ready);
    free(t.freed);
    return allocated ? DUNNAGE_OK : DN_FAIL_MEMORY();
}
