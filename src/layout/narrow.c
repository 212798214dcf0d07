#include "layout/narrow.h"

#include "layout/normalise.h"
#include "layout/problem.h"

/* The axes of weights in panels. */
enum { GROUP_AXIS, PANEL_AXIS, COLUMN_AXIS };

static void narrow_view(dn_view *view, int axis, int64_t start, int64_t extent)
{
    view->offset += start * view->strides[axis];
    view->shape[axis] = extent;
}

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return DN_MIN(DN_MAX(value, low), high);
}

/* ---- The inputs of each form of job ---- */

/* With their parameters. */
static void narrow_weights(dn_job *job, int axis, int64_t start, int64_t extent)
{
    for (int i = DN_WEIGHTS; i < dn_job_first_argument(job); i++)
        narrow_view(&job->operands[i], axis, start, extent);
}

static int64_t column_grain(const dn_job *job, bool panels)
{
    return panels ? job->operands[DN_WEIGHTS].shape[COLUMN_AXIS] : 1;
}

/* Keeps the weights of some columns of the result. Outside panels, those lie along `axis`. */
static void narrow_columns(dn_job *job, bool panels, int axis, int64_t start, int64_t extent)
{
    const int64_t grain = column_grain(job, panels);
    narrow_weights(job, panels ? PANEL_AXIS : axis, start / grain, dn_divide_up(extent, grain));
}

static void narrow_product(dn_job *job, int axis, int64_t start, int64_t extent)
{
    const int last = job->operands[DN_DESTINATION].rank - 1;
    if (axis == last) {
        narrow_columns(job, job->matmul.panels, last, start, extent);
        return;
    }
    narrow_view(&job->operands[DN_INPUT], axis, start, extent);
    if (axis < last - 1 && !job->matmul.panels)
        narrow_weights(job, axis, start, extent);
}

static int64_t filter_grain(const dn_job *job)
{
    const int64_t channels = job->operands[DN_DESTINATION].shape[DN_CHANNEL_AXIS];
    return job->conv.groups > 1 ? channels / job->conv.groups : column_grain(job, job->conv.panels);
}

static void narrow_filters(dn_job *job, int64_t start, int64_t extent)
{
    if (job->conv.groups == 1) {
        narrow_columns(job, job->conv.panels, 0, start, extent);
        return;
    }
    dn_view *input = &job->operands[DN_INPUT];
    const int64_t outputs = filter_grain(job);
    const int64_t inputs = input->shape[DN_CHANNEL_AXIS] / job->conv.groups;
    const int64_t first = start / outputs, groups = extent / outputs;
    const int64_t filters = job->conv.panels ? 1 : outputs;
    narrow_view(input, DN_CHANNEL_AXIS, first * inputs, groups * inputs);
    narrow_weights(job, GROUP_AXIS, first * filters, groups * filters);
    job->conv.groups = groups;
}

/* Gives the window the padding that its remaining places reach. Returns where their input starts.
 */
static int64_t narrow_slide(dn_window *window, dn_view *input, int axis, int64_t start,
                            int64_t places)
{
    const int i = axis - DN_FIRST_SPATIAL_AXIS;
    const int64_t extent = input->shape[axis], padded = extent + window->pad_after[i];
    const int64_t begin = start * window->strides[i] - window->pad_before[i];
    const int64_t end = begin + (places - 1) * window->strides[i] +
                        (window->extents[i] - 1) * window->dilations[i] + 1;
    const int64_t first = clamp(begin, 0, extent), past = clamp(end, first, extent);
    window->pad_before[i] = DN_MAX(first - begin, 0);
    window->pad_after[i] = DN_MAX(DN_MIN(end, padded) - DN_MAX(past, begin), 0);
    narrow_view(input, axis, first < past ? first : 0, past - first);
    return first;
}

static void narrow_window(dn_job *job, int axis, int64_t start, int64_t extent)
{
    const bool pools = job->kind == DN_JOB_POOL;
    dn_view *input = &job->operands[DN_INPUT];
    if (axis >= DN_FIRST_SPATIAL_AXIS)
        start =
            narrow_slide(pools ? &job->pool.window : &job->conv.window, input, axis, start, extent);
    else if (axis == DN_CHANNEL_AXIS && !pools)
        narrow_filters(job, start, extent);
    else
        narrow_view(input, axis, start, extent);
    if (pools)
        job->pool.index_origin += start * job->pool.index_strides[axis];
}

static void narrow_heads(dn_job *job, int axis, int64_t start, int64_t extent)
{
    dn_attention *attention = &job->attention;
    /* A pool's pages belong to no one sequence. */
    const bool entries =
        axis == DN_KEY_HEAD_AXIS || (axis == DN_SEQUENCE_AXIS && !attention->paged);
    for (int i = DN_INPUT; i < job->operand_count; i++) {
        const bool by_query = i == DN_QUERIES || i == attention->mask;
        if (i == attention->table ? axis == DN_SEQUENCE_AXIS : by_query || entries)
            narrow_view(&job->operands[i], axis, start, extent);
    }
    if (axis == DN_TOKEN_AXIS)
        attention->first_query += start;
}

/* ---- Any job ---- */

dn_box dn_job_box(const dn_job *job)
{
    const dn_view *destination = &job->operands[DN_DESTINATION];
    dn_box box = {0};
    for (int axis = 0; axis < destination->rank; axis++)
        box.extent[axis] = destination->shape[axis];
    return box;
}

int64_t dn_job_grain(const dn_job *job, int axis)
{
    const dn_view *destination = &job->operands[DN_DESTINATION];
    const int64_t whole = DN_MAX(destination->shape[axis], 1);
    switch (dn_job_kinds[job->kind].form) {
    case DN_FORM_MAPS:
        /* Where only the indices move a scatter, its updates may meet, in an order that counts. */
        return destination->strides[axis] == 0 ? whole : 1;
    case DN_FORM_WINDOW:
        return job->kind == DN_JOB_CONV && axis == DN_CHANNEL_AXIS ? filter_grain(job) : 1;
    case DN_FORM_PRODUCT:
        return axis == destination->rank - 1 ? column_grain(job, job->matmul.panels) : 1;
    case DN_FORM_ROWS:
        return job->reduce.axes >> axis & 1 ? whole : 1;
    case DN_FORM_PARTS:
        return axis == job->parts.axis ? whole : 1;
    case DN_FORM_TURNS:
        return axis == 0 ? 1 : whole;
    case DN_FORM_BLOCKS:
    case DN_FORM_HEADS:
        return axis == destination->rank - 1 ? whole : 1;
    }
    return whole;
}

static void narrow_axis(dn_job *job, int axis, int64_t start, int64_t extent)
{
    const int first_argument = dn_job_first_argument(job);
    switch (dn_job_kinds[job->kind].form) {
    case DN_FORM_MAPS:
        dn_move_narrow(job, axis, start, extent);
        return;
    case DN_FORM_WINDOW:
        narrow_window(job, axis, start, extent);
        break;
    case DN_FORM_PRODUCT:
        narrow_product(job, axis, start, extent);
        break;
    case DN_FORM_HEADS:
        narrow_heads(job, axis, start, extent);
        break;
    case DN_FORM_ROWS:
    case DN_FORM_PARTS:
    case DN_FORM_BLOCKS:
    case DN_FORM_TURNS:
        for (int i = DN_INPUT; i < first_argument; i++) {
            if (job->kind != DN_JOB_RECURRENCE || i != DN_WEIGHTS)
                narrow_view(&job->operands[i], axis, start, extent);
        }
        break;
    }
    narrow_view(&job->operands[DN_DESTINATION], axis, start, extent);
    for (int i = first_argument; i < job->operand_count; i++)
        narrow_view(&job->operands[i], axis, start, extent);
}

void dn_job_narrow(dn_job *job, const dn_box *box)
{
    if (job->kind != DN_JOB_MOVE) {
        dn_problem problem;
        dn_problem_of(job, &problem);
        job->whole = problem.whole;
    }
    const dn_view *destination = &job->operands[DN_DESTINATION];
    for (int axis = 0; axis < destination->rank; axis++) {
        const int64_t start = box->start[axis], end = start + box->extent[axis];
        assert(0 <= start && start < end && end <= destination->shape[axis]);
        if (end - start == destination->shape[axis])
            continue;
        assert(start % dn_job_grain(job, axis) == 0);
        assert(end % dn_job_grain(job, axis) == 0 || end == destination->shape[axis]);
        narrow_axis(job, axis, start, end - start);
    }
}

void dn_job_narrow_axis(dn_job *job, int axis, int64_t start, int64_t extent)
{
    dn_box box = dn_job_box(job);
    box.start[axis] = start;
    box.extent[axis] = extent;
    dn_job_narrow(job, &box);
}
