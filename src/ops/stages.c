/* Long sums, in stages. A kernel gives each row to one group of threads, which is slow for a row of
 * millions, and past what some drivers let a loop do. So a long row is cut into parts, which are
 * reduced side by side into a temporary, and that is reduced in turn. It is the same on every
 * device, so a graph's plan is too. */
#include "ops/stages.h"

#include <float.h>
#include <math.h>

enum { LONGEST_ROW = 1 << 18 };

/* An operand: a view of a storage that something else keeps alive. */
typedef struct operand {
    dn_storage *storage;
    dn_view view;
} operand;

static operand operand_of(const dn_task *task, int i)
{
    return (operand){task->storages[i], task->job.operands[i]};
}

int64_t dn_row_length(const dn_view *x, dn_axes axes)
{
    int64_t length = 1;
    for (int axis = 0; axis < x->rank; axis++)
        length *= dn_axes_hold(axes, axis) ? x->shape[axis] : 1;
    return length;
}

dunnage_status dn_stages_create_totals(dunnage_queue *queue, const dn_view *x, dn_axes axes,
                                       dunnage_dtype dtype, dunnage_tensor **totals)
{
    dn_view view = *x;
    view.dtype = dtype;
    dn_view_collapse(&view, axes);
    dn_view_pack_like(&view, x);
    return dn_tensor_create_on(queue, &view, totals);
}

/* ---- One statistic ---- */

/* A job of the form ROWS that collapses its axes. The centre has the results' shape, and is NULL
 * for a plain reduction. */
typedef struct statistic {
    dn_job_kind kind;
    dunnage_reduction reduction;
    const dunnage_tensor *centre;
    double scale; /* Of the results. A variance is also multiplied by the number of its elements. */
    bool floored; /* A maximum is no less than the lowest finite number. */
} statistic;

static void add_number_step(dn_task *task, dn_step_op op, dunnage_scalar number, bool swapped)
{
    const dunnage_dtype dtype = task->job.operands[DN_DESTINATION].dtype;
    dn_task_step(task, (dn_step){op, dtype, .a = dn_constant(number, dtype), .swapped = swapped});
}

static void begin_statistic(dn_task *task, statistic what, const operand *x, dn_axes axes,
                            const dunnage_tensor *totals)
{
    *task = (dn_task){
        .job = {.kind = what.kind, .reduce = {.axes = axes, .reduction = what.reduction}}};
    dn_task_add(task, totals->storage, &totals->view);
    dn_task_add(task, x->storage, &x->view);
    if (what.centre)
        dn_task_argument(task, what.centre);
    if (what.scale != 1)
        add_number_step(task, DN_STEP_MULTIPLY, dunnage_real(what.scale), false);
    if (what.floored)
        add_number_step(task, DN_STEP_MAX, dunnage_real(-FLT_MAX), false);
}

/* A part holds the `whole` axes, and `run` positions of `axis`. */
typedef struct cut {
    dn_axes whole;
    int axis;
    int64_t run;
} cut;

/* Runs that leave nothing over make one task, and not two. */
int64_t dn_stages_choose_run(int64_t extent, int64_t room)
{
    for (int64_t run = room; run > room / 2; run--) {
        if (extent % run == 0)
            return run;
    }
    return room;
}

/* From the innermost axis out, so that a part lies together in memory. */
static cut choose_cut(const dn_view *x, dn_axes axes, int64_t room)
{
    int order[DN_MAX_RANK];
    dn_view_axis_order(x, order);
    cut chosen = {0};
    for (int k = x->rank - 1; k >= 0 && !chosen.run; k--) {
        const int axis = order[k];
        if (!dn_axes_hold(axes, axis))
            continue;
        if (x->shape[axis] > room) {
            chosen.axis = axis;
            chosen.run = dn_stages_choose_run(x->shape[axis], room);
        } else {
            chosen.whole |= 1U << axis;
            room /= x->shape[axis];
        }
    }
    assert(chosen.run > 0); /* The rows are longer than a part, so some axis is cut. */
    return chosen;
}

void dn_row_split_axis(dn_view *view, int axis, int64_t length)
{
    dn_view_split_axis(view, axis, length);
    int from[DN_MAX_RANK];
    for (int i = 0; i < view->rank; i++)
        from[i] = i <= axis ? i : i == axis + 1 ? view->rank - 1 : i - 1;
    *view = dn_view_rearrange(view, view->rank, from);
}

/* Narrows a task over all the parts to `count` of them, of `run` positions each. */
static void select_parts(dn_job *job, cut how, int64_t first, int64_t count, int64_t run)
{
    for (int i = 0; i < job->operand_count; i++) {
        dn_view *view = &job->operands[i];
        const int64_t length = i == DN_INPUT ? run : 1;
        dn_view_narrow(view, how.axis, first * (i == DN_INPUT ? how.run : 1), count * length);
        if (count > 1)
            dn_row_split_axis(view, how.axis, length);
    }
    const dn_axes before = how.whole & ((1U << how.axis) - 1);
    const dn_axes rest = (how.whole - before) | 1U << how.axis;
    job->reduce.axes = before | rest << (count > 1);
}

static dunnage_status reduce_parts(dunnage_queue *queue, statistic what, const operand *x, cut how,
                                   const dunnage_tensor *parts)
{
    const int64_t extent = x->view.shape[how.axis];
    for (int64_t first = 0, count; first * how.run < extent; first += count) {
        const int64_t left = extent - first * how.run, run = DN_MIN(how.run, left);
        count = x->view.rank < DN_MAX_RANK ? left / run : 1;
        statistic scaled = what;
        if (what.reduction == DUNNAGE_REDUCE_VARIANCE)
            scaled.scale *= (double)(run * dn_row_length(&x->view, how.whole));
        dn_task task;
        begin_statistic(&task, scaled, x, how.whole, parts);
        select_parts(&task.job, how, first, count, run);
        DN_TRY(dn_queue_run(queue, 1, &task));
    }
    return DUNNAGE_OK;
}

/* The most elements in a part of such a row; 0 if the row is taken whole. */
static int64_t usual_part(const dn_view *x, dn_axes axes)
{
    if (dn_row_length(x, axes) <= LONGEST_ROW)
        return 0;
    /* Without room for another axis each part is a task, and they had better be few. */
    return x->rank < DN_MAX_RANK ? DN_ROW_PART : LONGEST_ROW;
}

/* A temporary for one value of each part. */
static dunnage_status create_parts(dunnage_queue *queue, const dn_view *x, cut how,
                                   dunnage_dtype dtype, dunnage_tensor **parts)
{
    dn_view shape = *x;
    shape.shape[how.axis] = dn_divide_up(shape.shape[how.axis], how.run);
    return dn_stages_create_totals(queue, &shape, how.whole, dtype, parts);
}

/* Sums a temporary's rows, or finds their maxima, in as many stages as that takes. */
static dunnage_status reduce_into(dunnage_queue *queue, dunnage_reduction reduction,
                                  const dunnage_tensor *values, dn_axes axes,
                                  const dunnage_tensor *totals)
{
    const statistic what = {DN_JOB_REDUCE, reduction, .scale = 1};
    const operand x = {values->storage, values->view};
    if (!usual_part(&x.view, axes)) {
        dn_task task;
        begin_statistic(&task, what, &x, axes, totals);
        return dn_queue_run(queue, 1, &task);
    }
    const cut how = choose_cut(&x.view, axes, usual_part(&x.view, axes));
    dunnage_tensor *parts;
    DN_TRY(create_parts(queue, &x.view, how, x.view.dtype, &parts));
    dunnage_status status = reduce_parts(queue, what, &x, how, parts);
    if (!status)
        status = reduce_into(queue, reduction, parts, axes, totals);
    dunnage_tensor_release(parts);
    return status;
}

/* ---- The jobs that need statistics ----
 *
 * All that is gathered from a part depends on that part alone. So a graph that runs in tiles finds
 * a row's statistics in one sweep. */

enum { MOST_TEMPORARIES = 6 };

typedef struct stages {
    dunnage_queue *queue;
    const dn_task *task;
    operand x;
    dn_axes axes;
    cut how;
    int64_t length;
    /* Float32 may hold a mean and not the sum, so the parts of that are scaled down by about their
     * number. A power of two changes no digit. */
    double scale;
    const dunnage_tensor *centre, *spread; /* A value for each row, once they are known. */
    dunnage_tensor *temporaries[MOST_TEMPORARIES];
    int count;
} stages;

/* One value for each part, or for each row. Sums are kept in the type that kernels add in. */
static dunnage_status add_temporary(stages *s, bool of_parts, const dunnage_tensor **temporary)
{
    const dn_job *job = &s->task->job;
    const dn_view *x = &s->x.view;
    const bool picks = job->kind == DN_JOB_REDUCE && job->reduce.reduction == DUNNAGE_REDUCE_MAX;
    const dunnage_dtype dtype =
        picks && !dn_dtype_is_float(x->dtype) ? x->dtype : dn_sum_dtype(x->dtype);
    assert(s->count < MOST_TEMPORARIES);
    dunnage_tensor **made = &s->temporaries[s->count];
    DN_TRY(of_parts ? create_parts(s->queue, x, s->how, dtype, made)
                    : dn_stages_create_totals(s->queue, x, s->axes, dtype, made));
    *temporary = s->temporaries[s->count++];
    return DUNNAGE_OK;
}

static dunnage_status gather(stages *s, statistic what, const dunnage_tensor **parts)
{
    DN_TRY(add_temporary(s, true, parts));
    return reduce_parts(s->queue, what, &s->x, s->how, *parts);
}

static dunnage_status join(stages *s, dunnage_reduction reduction, const dunnage_tensor *parts,
                           const dunnage_tensor **totals)
{
    DN_TRY(add_temporary(s, false, totals));
    return reduce_into(s->queue, reduction, parts, s->axes, *totals);
}

static void add_float_step(dn_task *task, dn_step_op op, const dunnage_tensor *argument)
{
    dn_task_step(task, (dn_step){op, DUNNAGE_FLOAT32, .a = dn_task_argument(task, argument)});
}

/* From scaled sums: each row's mean, or with `inverse_root` 1 / √(mean + epsilon). */
static dunnage_status average(stages *s, const dunnage_tensor *sums, bool inverse_root,
                              const dunnage_tensor **means)
{
    DN_TRY(join(s, DUNNAGE_REDUCE_SUM, sums, means));
    dn_task task;
    dn_task_move(&task, *means, *means);
    add_number_step(&task, DN_STEP_DIVIDE,
                    s->scale == 1 ? dunnage_integer(s->length)
                                  : dunnage_real(s->scale * (double)s->length),
                    false);
    if (inverse_root) {
        add_number_step(&task, DN_STEP_ADD, dunnage_real(s->task->job.reduce.epsilon), false);
        dn_task_step(&task, (dn_step){.op = DN_STEP_SQRT, .dtype = DUNNAGE_FLOAT32});
        add_number_step(&task, DN_STEP_DIVIDE, dunnage_real(1), true);
    }
    return dn_queue_run(s->queue, 1, &task);
}

/* Runs a move over the parts that ends in `op` with each one's scaled number of elements, and then
 * in `last` with `argument`. The last part of a run may have fewer. */
static dunnage_status weigh_parts(const stages *s, const dn_task *begun, dn_step_op op,
                                  dn_step_op last, const dunnage_tensor *argument)
{
    const cut how = s->how;
    const int64_t extent = s->x.view.shape[how.axis], full = extent / how.run;
    dn_task tasks[] = {*begun, *begun};
    for (int ragged = 0; ragged < 2; ragged++) {
        dn_task *task = &tasks[ragged];
        const int64_t run = ragged ? extent % how.run : how.run;
        const int64_t count = run * dn_row_length(&s->x.view, how.whole);
        add_number_step(task, op, dunnage_real(s->scale * (double)count), false);
        add_float_step(task, last, argument);
        for (int i = 0; run && i < task->job.operand_count; i++)
            dn_view_narrow(&task->job.operands[i], how.axis, ragged ? full : 0, ragged ? 1 : full);
    }
    return dn_queue_run(s->queue, extent % how.run ? 2 : 1, tasks);
}

/* The squares around a row's mean are those around each part's own, and for each of the part's
 * elements the square of the distance between the two means. */
static dunnage_status find_variance(stages *s, bool inverse_root)
{
    const dunnage_tensor *sums, *squares, *distances, *shares;
    DN_TRY(gather(s, (statistic){DN_JOB_REDUCE, DUNNAGE_REDUCE_SUM, .scale = s->scale}, &sums));
    DN_TRY(gather(s, (statistic){DN_JOB_REDUCE, DUNNAGE_REDUCE_VARIANCE, .scale = s->scale},
                  &squares));
    DN_TRY(average(s, sums, false, &s->centre));

    dn_task task;
    DN_TRY(add_temporary(s, true, &distances));
    dn_task_move(&task, distances, sums);
    DN_TRY(weigh_parts(s, &task, DN_STEP_DIVIDE, DN_STEP_SUBTRACT, s->centre));
    DN_TRY(add_temporary(s, true, &shares));
    dn_task_move(&task, shares, distances);
    add_float_step(&task, DN_STEP_MULTIPLY, distances);
    DN_TRY(weigh_parts(s, &task, DN_STEP_MULTIPLY, DN_STEP_ADD, squares));
    return average(s, shares, inverse_root, &s->spread);
}

static dunnage_status find_inverse_rms(stages *s)
{
    const dunnage_tensor *squares;
    DN_TRY(add_temporary(s, false, &s->centre));
    DN_TRY(dunnage_op_fill(s->queue, s->temporaries[s->count - 1], dunnage_real(0)));
    DN_TRY(
        gather(s, (statistic){DN_JOB_SQUARES, .centre = s->centre, .scale = s->scale}, &squares));
    return average(s, squares, true, &s->spread);
}

/* Each part's exponentials are taken around its own maximum, and then scaled to the row's. The
 * floor keeps a part that is all −∞ from giving NaN. */
static dunnage_status find_exponentials(stages *s)
{
    const dunnage_tensor *maxima, *sums, *shares;
    DN_TRY(gather(s, (statistic){DN_JOB_REDUCE, DUNNAGE_REDUCE_MAX, .scale = 1, .floored = true},
                  &maxima));
    DN_TRY(gather(s, (statistic){DN_JOB_EXPONENTIALS, .centre = maxima, .scale = 1}, &sums));
    DN_TRY(join(s, DUNNAGE_REDUCE_MAX, maxima, &s->centre));

    dn_task task;
    DN_TRY(add_temporary(s, true, &shares));
    dn_task_move(&task, shares, maxima);
    add_float_step(&task, DN_STEP_SUBTRACT, s->centre);
    dn_task_step(&task, (dn_step){.op = DN_STEP_EXP, .dtype = DUNNAGE_FLOAT32});
    add_float_step(&task, DN_STEP_MULTIPLY, sums);
    DN_TRY(dn_queue_run(s->queue, 1, &task));
    return join(s, DUNNAGE_REDUCE_SUM, shares, &s->spread);
}

static dunnage_status find_reduction(stages *s, dunnage_reduction reduction)
{
    const dunnage_tensor *parts;
    switch (reduction) {
    case DUNNAGE_REDUCE_MEAN:
        DN_TRY(
            gather(s, (statistic){DN_JOB_REDUCE, DUNNAGE_REDUCE_SUM, .scale = s->scale}, &parts));
        return average(s, parts, false, &s->centre);
    case DUNNAGE_REDUCE_VARIANCE:
        return find_variance(s, false);
    case DUNNAGE_REDUCE_SUM:
    case DUNNAGE_REDUCE_MAX:
        break;
    }
    DN_TRY(gather(s, (statistic){DN_JOB_REDUCE, reduction, .scale = 1}, &parts));
    return join(s, reduction, parts, &s->centre);
}

static dunnage_status find_statistics(stages *s)
{
    const dn_job *job = &s->task->job;
    assert(!job->reduce.magnitudes);
    switch (job->kind) {
    case DN_JOB_REDUCE:
        return find_reduction(s, job->reduce.reduction);
    case DN_JOB_STANDARDISE:
        return find_variance(s, true);
    case DN_JOB_RMS_NORM:
        return find_inverse_rms(s);
    case DN_JOB_SOFTMAX:
        return find_exponentials(s);
    case DN_JOB_SQUARES:
    case DN_JOB_EXPONENTIALS:
    case DN_JOB_MOVE:
    case DN_JOB_CONV:
    case DN_JOB_MATMUL:
    case DN_JOB_POOL:
    case DN_JOB_ATTENTION:
    case DN_JOB_JOIN:
    case DN_JOB_SORT:
    case DN_JOB_MERGE:
    case DN_JOB_TOTALS:
    case DN_JOB_SCAN:
    case DN_JOB_RESUME:
    case DN_JOB_UNPACK:
    case DN_JOB_RECURRENCE:
    case DN_JOB_SUPPRESSION:
        break;
    }
    return DN_FAIL(DUNNAGE_UNSUPPORTED, "a %s job has no stages", dn_job_kinds[job->kind].name);
}

static void add_cast(dn_task *task, dunnage_dtype to)
{
    const dn_job *job = &task->job;
    if (to != (job->step_count ? job->steps[job->step_count - 1].dtype : job->operands[1].dtype))
        dn_task_step(task, (dn_step){.op = DN_STEP_CAST, .dtype = to});
}

/* Starts a move that makes the job's result, before its steps, from the statistics. */
static void begin_result(const stages *s, const operand *destination, dn_task *task)
{
    const dn_job *job = &s->task->job;
    const bool softmax = job->kind == DN_JOB_SOFTMAX;
    *task = (dn_task){.job = {.kind = DN_JOB_MOVE, .move.source = 1}};
    dn_task_add(task, destination->storage, &destination->view);
    if (!dn_job_keeps_shape(job)) {
        dn_task_argument(task, s->spread ? s->spread : s->centre);
        return;
    }
    dn_task_add(task, s->x.storage, &s->x.view);
    add_cast(task, DUNNAGE_FLOAT32);
    add_float_step(task, DN_STEP_SUBTRACT, s->centre);
    if (softmax)
        dn_task_step(task, (dn_step){.op = DN_STEP_EXP, .dtype = DUNNAGE_FLOAT32});
    add_float_step(task, softmax ? DN_STEP_DIVIDE : DN_STEP_MULTIPLY, s->spread);
}

static void add_own_operand(const dn_task *whole, dn_task *task, dn_argument *argument)
{
    if (argument->operand != DN_NO_OPERAND)
        argument->operand = dn_task_add(task, whole->storages[argument->operand],
                                        &whole->job.operands[argument->operand]);
}

void dn_stages_add_own_steps(const dn_task *whole, dn_task *task)
{
    const dn_job *job = &whole->job;
    for (int i = 0; i < job->step_count; i++) {
        dn_step step = job->steps[i];
        add_own_operand(whole, task, &step.a);
        add_own_operand(whole, task, &step.b);
        dn_task_step(task, step);
    }
    add_cast(task, job->operands[DN_DESTINATION].dtype);
}

static dunnage_status run_with_own_steps(const stages *s, dn_task *task)
{
    dn_stages_add_own_steps(s->task, task);
    return dn_op_run(s->queue, 1, task);
}

static bool has_room(const dn_job *move, const dn_job *job)
{
    int operands = move->operand_count;
    for (int i = 0; i < job->step_count; i++)
        operands +=
            (job->steps[i].a.operand != DN_NO_OPERAND) + (job->steps[i].b.operand != DN_NO_OPERAND);
    return operands <= DN_MAX_OPERANDS && move->step_count + job->step_count <= DN_MAX_STEPS;
}

/* One move makes the result and takes it through the job's own steps. It takes two where a graph
 * has fused many steps into the job. */
static dunnage_status finish(const stages *s)
{
    const operand destination = operand_of(s->task, DN_DESTINATION);
    dn_task task;
    begin_result(s, &destination, &task);
    if (has_room(&task.job, &s->task->job))
        return run_with_own_steps(s, &task);

    dunnage_tensor *plain;
    DN_TRY(dn_stages_create_totals(s->queue, &destination.view, 0, DUNNAGE_FLOAT32, &plain));
    begin_result(s, &(operand){plain->storage, plain->view}, &task);
    dunnage_status status = dn_op_run(s->queue, 1, &task);
    dn_job_copy(&task.job, &destination.view, &plain->view);
    task.storages[DN_DESTINATION] = destination.storage;
    task.storages[DN_INPUT] = plain->storage;
    if (!status)
        status = run_with_own_steps(s, &task);
    dunnage_tensor_release(plain);
    return status;
}

dunnage_status dn_compute_run_staged(dunnage_queue *queue, const dn_task *task, int64_t part)
{
    stages s = {queue, task, operand_of(task, DN_INPUT), task->job.reduce.axes, .scale = 1};
    s.length = dn_row_length(&s.x.view, s.axes);
    assert(s.length > part);
    s.how = choose_cut(&s.x.view, s.axes, part);
    if (dn_dtype_is_compute_float(s.x.view.dtype))
        s.scale = ldexp(1, ilogb((double)DN_MIN(part, DN_ROW_PART)) - ilogb((double)s.length) - 1);
    dunnage_status status = find_statistics(&s);
    if (!status)
        status = finish(&s);
    while (s.count > 0)
        dunnage_tensor_release(s.temporaries[--s.count]);
    return status;
}

dunnage_status dn_compute_run(dunnage_queue *queue, dn_task *task)
{
    const dn_job *job = &task->job;
    const dn_view *input = &job->operands[DN_INPUT];
    if (dn_view_count(&job->operands[DN_DESTINATION]) == 0)
        return dn_op_run(queue, 1, task);
    if (dn_job_kinds[job->kind].form == DN_FORM_ROWS && usual_part(input, job->reduce.axes))
        return dn_compute_run_staged(queue, task, usual_part(input, job->reduce.axes));
    if (job->kind == DN_JOB_MATMUL && input->shape[input->rank - 1] > DN_LONGEST_DEPTH)
        return dn_stages_run_deep_product(queue, task, input->shape[input->rank - 1]);
    return dn_op_run(queue, 1, task);
}
