#include "layout/problem.h"

/* The destination and the steps' operands, which share a shape. */
static void place_results(const dn_job *job, uint32_t column_axes, dn_problem *problem)
{
    for (int i = 0; i < job->operand_count; i++) {
        if (i == DN_DESTINATION || i >= dn_job_first_argument(job))
            problem->operands[i] = dn_matrix_of(&job->operands[i], column_axes);
    }
    problem->rows = dn_walk_count(&problem->operands[DN_DESTINATION].rows);
    problem->columns = dn_walk_count(&problem->operands[DN_DESTINATION].columns);
}

/* Sees the input as places by groups, taps and channels, and returns the number of taps. */
static int64_t slide_window(const dn_job *job, const dn_window *window, int64_t groups,
                            dn_problem *problem)
{
    const dn_view *x = &job->operands[DN_INPUT];
    dn_matrix *input = &problem->operands[DN_INPUT];
    *input = (dn_matrix){.dtype = x->dtype, .offset = x->offset};
    problem->spatial_rank = x->rank - DN_FIRST_SPATIAL_AXIS;
    problem->channels = x->shape[DN_CHANNEL_AXIS] / groups;
    dn_walk_append(&input->rows, x->shape[0], x->strides[0]);
    dn_walk_append(&input->columns, groups, problem->channels * x->strides[DN_CHANNEL_AXIS]);

    int64_t taps = 1;
    for (int i = 0; i < problem->spatial_rank; i++) {
        const int axis = DN_FIRST_SPATIAL_AXIS + i;
        const int64_t places = job->operands[DN_DESTINATION].shape[axis];
        const dn_slide slide = {
            .places = places,
            .taps = window->extents[i],
            .stride = places > 1 ? window->strides[i] : 1,
            .dilation = window->extents[i] > 1 ? window->dilations[i] : 1,
            .before = window->pad_before[i],
            .after = window->pad_after[i],
            .extent = x->shape[axis],
        };
        const int64_t last = (places - 1) * slide.stride + (slide.taps - 1) * slide.dilation;
        problem->slides[i] = slide;
        problem->padded |= slide.before > 0 || last >= slide.extent;
        input->offset -= slide.before * x->strides[axis];
        dn_walk_append(&input->rows, places, slide.stride * x->strides[axis]);
        dn_walk_append(&input->columns, slide.taps, slide.dilation * x->strides[axis]);
        taps *= slide.taps;
    }
    dn_walk_append(&input->columns, problem->channels, x->strides[DN_CHANNEL_AXIS]);
    return taps;
}

/* Appends the axes of a filter, [channels, window...] from `first` on, with the channels last. */
static void append_filter(dn_walk *walk, const dn_view *weights, int first)
{
    for (int axis = first + 1; axis < weights->rank; axis++)
        dn_walk_append(walk, weights->shape[axis], weights->strides[axis]);
    dn_walk_append(walk, weights->shape[first], weights->strides[first]);
}

static void place_panels(const dn_view *panels, bool quads, dn_matrix *weights)
{
    dn_view filters = *panels;
    filters.rank -= quads;
    dn_walk_append(&weights->rows, panels->shape[0], panels->strides[0]);
    append_filter(&weights->rows, &filters, 3);
    if (quads)
        dn_walk_append(&weights->rows, DN_QUAD, panels->strides[filters.rank]);
    dn_walk_append(&weights->columns, panels->shape[1], panels->strides[1]);
    dn_walk_append(&weights->columns, panels->shape[2], panels->strides[2]);
}

static void normalise_conv(const dn_job *job, dn_problem *problem)
{
    place_results(job, 1U << DN_CHANNEL_AXIS, problem);
    const bool depthwise =
        job->whole.rows
            ? job->whole.depthwise
            : !job->conv.panels && !dn_job_is_packed(job) && job->conv.groups == problem->columns &&
                  job->conv.groups == job->operands[DN_INPUT].shape[DN_CHANNEL_AXIS];
    const int64_t groups = depthwise ? 1 : job->conv.groups;
    const int64_t taps = slide_window(job, &job->conv.window, groups, problem);
    problem->kind = depthwise ? DN_PROBLEM_WINDOW : DN_PROBLEM_GEMM;
    problem->columns /= groups;
    problem->depth = depthwise ? taps : taps * problem->channels;
    problem->batches = groups;
    problem->grouped = groups > 1;
    problem->weight_rows = problem->depth;
    problem->parameter_rows = 1;

    for (int i = DN_WEIGHTS; i < dn_job_first_argument(job); i++) {
        const dn_view *w = &job->operands[i];
        dn_matrix *weights = &problem->operands[i];
        *weights = (dn_matrix){.dtype = w->dtype, .offset = w->offset};
        if (job->conv.panels) {
            place_panels(w, job->conv.quads, weights);
            continue;
        }
        dn_walk_append(&weights->rows, groups, problem->columns * w->strides[0]);
        append_filter(&weights->rows, w, 1);
        dn_walk_append(&weights->columns, problem->columns, w->strides[0]);
    }
}

static bool shares_weights(const dn_job *job, int axis)
{
    bool shares = !dn_job_weight_zeros_vary(job, axis);
    for (int i = DN_WEIGHTS; i < dn_job_first_argument(job); i++)
        shares &= job->operands[i].shape[axis] == 1 || job->operands[i].strides[axis] == 0;
    return shares;
}

static void normalise_matmul(const dn_job *job, dn_problem *problem)
{
    const dn_view *a = &job->operands[DN_INPUT], *b = &job->operands[DN_WEIGHTS];
    const int last = a->rank - 1;
    place_results(job, 1U << last, problem);
    problem->kind = DN_PROBLEM_GEMM;
    problem->depth = problem->channels = problem->weight_rows = a->shape[last];
    problem->operands[DN_INPUT] = dn_matrix_of(a, 1U << last);
    if (job->matmul.panels) {
        problem->operands[DN_WEIGHTS] = (dn_matrix){.dtype = b->dtype, .offset = b->offset};
        place_panels(b, job->matmul.quads, &problem->operands[DN_WEIGHTS]);
        return;
    }

    /* Inner batch axes that share their weights are only more rows. */
    int batch_rank = last - 1;
    while (batch_rank > 0 && shares_weights(job, batch_rank - 1))
        batch_rank--;
    for (int axis = 0; axis < batch_rank; axis++)
        problem->batches *= b->shape[axis];
    problem->rows /= problem->batches;
    problem->weight_rows = b->shape[last - 1];
    if (job->packing.parameters)
        problem->parameter_rows = job->operands[DN_WEIGHT_SCALE].shape[last - 1];

    for (int i = DN_WEIGHTS; i < dn_job_first_argument(job); i++) {
        const dn_view *w = &job->operands[i];
        dn_matrix *weights = &problem->operands[i];
        *weights = (dn_matrix){.dtype = w->dtype, .offset = w->offset};
        for (int axis = 0; axis < batch_rank; axis++)
            dn_walk_append(&weights->rows, w->shape[axis], w->strides[axis]);
        dn_walk_append(&weights->rows, w->shape[last - 1], w->strides[last - 1]);
        dn_walk_append(&weights->columns, problem->columns, w->strides[last]);
    }
}

static void normalise_pool(const dn_job *job, dn_problem *problem)
{
    problem->kind = DN_PROBLEM_WINDOW;
    place_results(job, 1U << DN_CHANNEL_AXIS, problem);
    problem->depth = slide_window(job, &job->pool.window, 1, problem);
}

static void normalise_rows(const dn_job *job, dn_problem *problem)
{
    problem->kind = DN_PROBLEM_ROWS;
    place_results(job, job->reduce.axes, problem);
    for (int i = DN_INPUT; i < dn_job_first_argument(job); i++)
        problem->operands[i] = dn_matrix_of(&job->operands[i], job->reduce.axes);
    problem->depth = dn_walk_count(&problem->operands[DN_INPUT].columns);
}

static void normalise_parts(const dn_job *job, dn_problem_kind kind, dn_problem *problem)
{
    problem->kind = kind;
    place_results(job, 1U << job->parts.axis, problem);
    for (int i = DN_INPUT; i < job->operand_count; i++)
        problem->operands[i] = dn_matrix_of(&job->operands[i], 1U << job->parts.axis);
    problem->depth = job->operands[dn_job_parted(job)].shape[job->parts.axis];
}

/* Each row of the input, along its last axis, gives a row of results. */
static void normalise_last_axis(const dn_job *job, dn_problem_kind kind, dn_problem *problem)
{
    const uint32_t last = 1U << (job->operands[DN_DESTINATION].rank - 1);
    problem->kind = kind;
    place_results(job, last, problem);
    problem->operands[DN_INPUT] = dn_matrix_of(&job->operands[DN_INPUT], last);
}

static void normalise_attention(const dn_job *job, dn_problem *problem)
{
    const int64_t *shape = job->operands[DN_QUERIES].shape;
    problem->kind = DN_PROBLEM_ATTENTION;
    problem->batches = shape[DN_SEQUENCE_AXIS] * shape[DN_KEY_HEAD_AXIS];
    problem->rows = shape[DN_GROUP_AXIS] * shape[DN_TOKEN_AXIS];
    problem->columns = job->operands[DN_VALUES].shape[DN_ELEMENT_AXIS];
    problem->depth = shape[DN_ELEMENT_AXIS];
}

static void normalise_recurrence(const dn_job *job, dn_problem *problem)
{
    const int64_t *shape = job->operands[DN_DESTINATION].shape;
    problem->kind = DN_PROBLEM_RECURRENCE;
    problem->batches = shape[DN_DIRECTION_AXIS];
    problem->rows = shape[DN_BATCH_AXIS];
    problem->columns = shape[DN_UNIT_AXIS];
    problem->depth = dn_job_turns(job);
}

static void normalise_suppression(const dn_job *job, dn_problem *problem)
{
    const int64_t *shape = job->operands[DN_INPUT].shape;
    problem->kind = DN_PROBLEM_SUPPRESSION;
    problem->rows = shape[0] * shape[1];
    problem->columns = shape[2];
    problem->depth = dn_job_turns(job);
}

void dn_problem_of(const dn_job *job, dn_problem *problem)
{
    *problem = (dn_problem){.batches = 1, .whole = job->whole};
    switch (job->kind) {
    case DN_JOB_MOVE:
        assert(!"a move is no problem over matrices");
        break;
    case DN_JOB_CONV:
        normalise_conv(job, problem);
        break;
    case DN_JOB_POOL:
        normalise_pool(job, problem);
        break;
    case DN_JOB_MATMUL:
        normalise_matmul(job, problem);
        break;
    case DN_JOB_REDUCE:
    case DN_JOB_SOFTMAX:
    case DN_JOB_STANDARDISE:
    case DN_JOB_RMS_NORM:
    case DN_JOB_SQUARES:
    case DN_JOB_EXPONENTIALS:
        normalise_rows(job, problem);
        break;
    case DN_JOB_SORT:
    case DN_JOB_MERGE:
        normalise_parts(job, DN_PROBLEM_SORT, problem);
        break;
    case DN_JOB_TOTALS:
    case DN_JOB_SCAN:
    case DN_JOB_RESUME:
        normalise_parts(job, DN_PROBLEM_SCAN, problem);
        break;
    case DN_JOB_UNPACK:
        normalise_last_axis(job, DN_PROBLEM_BLOCKS, problem);
        break;
    case DN_JOB_ATTENTION:
        normalise_attention(job, problem);
        break;
    case DN_JOB_JOIN:
        normalise_last_axis(job, DN_PROBLEM_JOIN, problem);
        break;
    case DN_JOB_RECURRENCE:
        normalise_recurrence(job, problem);
        break;
    case DN_JOB_SUPPRESSION:
        normalise_suppression(job, problem);
        break;
    }
    if (!job->whole.rows)
        problem->whole =
            (dn_whole){problem->rows,
                       problem->columns,
                       problem->batches,
                       .depthwise = problem->kind == DN_PROBLEM_WINDOW,
                       .column_major = dn_matrix_is_column_major(&problem->operands[DN_INPUT]),
                       .varying = job->whole.varying};
}

void dn_problem_corner(const dn_problem *problem, int64_t row, int64_t *corner)
{
    for (int axis = problem->spatial_rank - 1; axis >= 0; axis--) {
        const dn_slide *slide = &problem->slides[axis];
        corner[axis] = row % slide->places * slide->stride - slide->before;
        row /= slide->places;
    }
}

void dn_problem_reach(const dn_problem *problem, int64_t tap, int64_t *reach)
{
    for (int axis = problem->spatial_rank - 1; axis >= 0; axis--) {
        const dn_slide *slide = &problem->slides[axis];
        reach[axis] = tap % slide->taps * slide->dilation;
        tap /= slide->taps;
    }
}
