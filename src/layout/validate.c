/* What backends and passes may assume of a job. Only a fault in the library breaks it. */
#include "layout/job.h"

#include <dunnage/attention.h>

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return DN_FAIL(DUNNAGE_INVALID_ARGUMENT, "a job breaks the rule %s", #condition);      \
    } while (0)

/* Whether the views have one rank, and the same extents outside `excepted`, a bit for each axis. */
static bool agree_except(const dn_view *a, const dn_view *b, uint32_t excepted)
{
    bool agree = a->rank == b->rank;
    for (int axis = 0; agree && axis < a->rank; axis++)
        agree = (excepted >> axis & 1) || a->shape[axis] == b->shape[axis];
    return agree;
}

static dunnage_status validate_indexing(const dn_job *job)
{
    const dn_indexing *indexing = &job->move.indexing;
    EXPECT(indexing->operand > 0 && indexing->operand < job->operand_count);
    EXPECT(dn_dtype_is_integer(job->operands[indexing->operand].dtype));
    EXPECT(indexing->count >= 0 && indexing->count <= DN_MAX_RANK);
    for (int k = 0; k < indexing->count; k++)
        EXPECT(indexing->extents[k] > 0);
    return DUNNAGE_OK;
}

static dunnage_status validate_move(const dn_job *job)
{
    const dn_view *destination = &job->operands[DN_DESTINATION];
    const int source = job->move.source;
    EXPECT(source >= 0 && source < job->operand_count);
    EXPECT(source != DN_NO_OPERAND || (job->step_count > 0 && job->steps[0].op == DN_STEP_SET));

    uint32_t mapped = 0;
    for (int axis = 0; axis < destination->rank; axis++) {
        if (job->move.maps[axis].mode == DN_MAP_NONE)
            continue;
        mapped |= 1U << axis;
        EXPECT(source != DN_NO_OPERAND && (!dn_job_is_indexed(job) || job->move.indexing.scatter));
        EXPECT(job->operands[source].shape[axis] > 0);
    }
    for (int i = 1; i < job->operand_count; i++)
        EXPECT(agree_except(&job->operands[i], destination, i == source ? mapped : 0));
    return dn_job_is_indexed(job) ? validate_indexing(job) : DUNNAGE_OK;
}

/* Panels are [groups, panels, panel, depth...], and the last is filled up. */
static bool panels_hold(const dn_job *job, int64_t groups, int64_t columns, int64_t depth)
{
    const dn_view *panels = &job->operands[DN_WEIGHTS];
    const int64_t quad = dn_job_has_quads(job) ? DN_QUAD : 1;
    return panels->rank >= 4 && panels->shape[0] == groups && panels->shape[2] > 0 &&
           panels->shape[1] == dn_divide_up(columns, panels->shape[2]) &&
           panels->shape[3] * quad == depth &&
           (quad == 1 || panels->shape[panels->rank - 1] == DN_QUAD);
}

/* `depth_axes` has a bit for each axis of the weights that is summed over. */
static dunnage_status validate_parameters(const dn_job *job, uint32_t depth_axes, int64_t depth)
{
    const dn_view *weights = &job->operands[DN_WEIGHTS];
    EXPECT(job->packing.parameters <= 2 && !job->packing.format && job->packing.block > 0);
    EXPECT(dunnage_dtype_bits(weights->dtype) <= 8);
    EXPECT(dn_dtype_is_compute_float(job->operands[DN_WEIGHT_SCALE].dtype));
    EXPECT(job->packing.parameters < 2 || job->operands[DN_WEIGHT_ZERO].dtype == weights->dtype);
    for (int i = DN_WEIGHT_SCALE; i < dn_job_first_argument(job); i++) {
        const dn_view *parameter = &job->operands[i];
        EXPECT(agree_except(parameter, weights, depth_axes));
        int64_t count = 1;
        for (int axis = 0; axis < parameter->rank; axis++)
            count *= depth_axes >> axis & 1 ? parameter->shape[axis] : 1;
        EXPECT(depth == 0 || count == dn_divide_up(depth, job->packing.block));
    }
    return DUNNAGE_OK;
}

static dunnage_status validate_blocks(const dn_job *job, const dn_view *bytes, int axis,
                                      int64_t elements)
{
    const dn_block_format *format = job->packing.format;
    EXPECT(format && bytes->dtype == DUNNAGE_UINT8 && elements % format->elements == 0);
    EXPECT(bytes->shape[axis] == elements / format->elements * format->bytes);
    EXPECT(elements == 0 || bytes->strides[axis] == 1);
    return DUNNAGE_OK;
}

static dunnage_status validate_unpack(const dn_job *job)
{
    const dn_view *destination = &job->operands[DN_DESTINATION], *input = &job->operands[DN_INPUT];
    const int last = destination->rank - 1;
    EXPECT(last >= 0 && last < DN_MAX_RANK && agree_except(input, destination, 1U << last));
    DN_TRY(validate_blocks(job, input, last, destination->shape[last]));
    EXPECT(destination->shape[last] == job->packing.format->elements);
    return DUNNAGE_OK;
}

static dunnage_status validate_filters(const dn_job *job)
{
    const dn_view *weights = &job->operands[DN_WEIGHTS];
    const int64_t groups = job->conv.groups;
    const int64_t inputs = job->operands[DN_INPUT].shape[DN_CHANNEL_AXIS];
    const int64_t outputs = job->operands[DN_DESTINATION].shape[DN_CHANNEL_AXIS];
    const int spatial = job->operands[DN_INPUT].rank - DN_FIRST_SPATIAL_AXIS;
    EXPECT(groups > 0 && inputs % groups == 0 && outputs % groups == 0);
    EXPECT(weights->rank == spatial + (job->conv.panels ? 4 + job->conv.quads : 2));
    if (job->conv.panels)
        EXPECT(panels_hold(job, groups, outputs / groups, inputs / groups));
    else
        EXPECT(weights->shape[0] == outputs && weights->shape[1] == inputs / groups);
    for (int i = 0; i < spatial; i++)
        EXPECT(weights->shape[weights->rank - job->conv.quads - spatial + i] ==
               job->conv.window.extents[i]);
    if (!dn_job_is_packed(job))
        return DUNNAGE_OK;
    EXPECT(!job->conv.panels && job->packing.block >= dn_view_count(weights) / outputs);
    return validate_parameters(job, ~1U, job->packing.block);
}

static dunnage_status validate_window(const dn_job *job)
{
    const dn_view *destination = &job->operands[DN_DESTINATION], *input = &job->operands[DN_INPUT];
    const dn_window *window = dn_job_window(job);
    const int spatial = input->rank - DN_FIRST_SPATIAL_AXIS;
    EXPECT(spatial >= 1 && spatial <= DN_MAX_SPATIAL);
    EXPECT(agree_except(input, destination, job->kind == DN_JOB_POOL ? ~3U : ~1U));
    for (int i = 0; i < spatial; i++) {
        EXPECT(window->extents[i] > 0 && window->strides[i] > 0 && window->dilations[i] > 0);
        EXPECT(window->pad_before[i] >= 0 && window->pad_after[i] >= 0);
    }
    return job->kind == DN_JOB_CONV ? validate_filters(job) : DUNNAGE_OK;
}

static dunnage_status validate_product(const dn_job *job)
{
    const dn_view *destination = &job->operands[DN_DESTINATION];
    const dn_view *input = &job->operands[DN_INPUT], *weights = &job->operands[DN_WEIGHTS];
    const int last = destination->rank - 1;
    EXPECT(last >= 1 && last < DN_MAX_RANK && agree_except(input, destination, 1U << last));
    if (job->matmul.panels) {
        EXPECT(panels_hold(job, 1, destination->shape[last], input->shape[last]));
    } else {
        EXPECT(agree_except(weights, destination, 1U << (last - 1)));
        EXPECT(job->packing.format || weights->shape[last - 1] == input->shape[last]);
    }
    if (!dn_job_is_packed(job))
        return DUNNAGE_OK;
    EXPECT(!job->matmul.panels);
    return job->packing.parameters ? validate_parameters(job, 1U << (last - 1), input->shape[last])
                                   : validate_blocks(job, weights, last - 1, input->shape[last]);
}

static dunnage_status validate_rows(const dn_job *job)
{
    const dn_view *destination = &job->operands[DN_DESTINATION];
    const uint32_t collapsed = dn_job_keeps_shape(job) ? 0 : job->reduce.axes;
    EXPECT(job->reduce.axes >> destination->rank == 0);
    EXPECT(agree_except(&job->operands[DN_INPUT], destination, collapsed));
    for (int axis = 0; axis < destination->rank; axis++)
        EXPECT(!(collapsed >> axis & 1) || destination->shape[axis] == 1);
    EXPECT(!job->reduce.magnitudes ||
           (job->kind == DN_JOB_REDUCE && job->reduce.reduction == DUNNAGE_REDUCE_MAX &&
            dn_dtype_is_compute_float(job->operands[DN_INPUT].dtype)));
    if (dn_job_first_argument(job) > DN_CENTRE)
        EXPECT(dn_view_same_shape(&job->operands[DN_CENTRE], destination));
    return DUNNAGE_OK;
}

static dunnage_status validate_entries(const dn_job *job, int operand, int scales)
{
    const uint32_t elements = 1U << DN_ELEMENT_AXIS;
    const dn_view *entries = &job->operands[operand], *keys = &job->operands[DN_KEYS];
    EXPECT(entries->dtype == keys->dtype && agree_except(entries, keys, elements));
    EXPECT(entries->shape[DN_ELEMENT_AXIS] > 0 &&
           entries->shape[DN_ELEMENT_AXIS] <= DUNNAGE_MAX_HEAD_SIZE);
    if (scales == DN_NO_OPERAND) {
        EXPECT(dn_dtype_is_compute_float(entries->dtype));
        return DUNNAGE_OK;
    }
    const dn_view *view = &job->operands[scales];
    EXPECT(entries->dtype == DUNNAGE_INT8 && dn_dtype_is_compute_float(view->dtype));
    EXPECT(agree_except(view, entries, elements) && view->shape[DN_ELEMENT_AXIS] == 1);
    return DUNNAGE_OK;
}

static dunnage_status validate_attention(const dn_job *job)
{
    const dn_attention *a = &job->attention;
    const dn_view *q = &job->operands[DN_QUERIES], *k = &job->operands[DN_KEYS];
    const int optional[] = {a->key_scales, a->value_scales, a->table, a->mask};
    int count = DN_VALUES + 1;
    for (size_t i = 0; i < DN_COUNT_OF(optional); i++)
        EXPECT(optional[i] == DN_NO_OPERAND || optional[i] == count++);
    EXPECT(count == job->operand_count && a->window >= 0);
    EXPECT(a->first_query >= 0 && a->first_query + q->shape[DN_TOKEN_AXIS] <= a->queries);

    const uint32_t shared = 1U << DN_GROUP_AXIS | 1U << DN_TOKEN_AXIS;
    EXPECT(agree_except(k, q, shared | (uint32_t)a->paged << DN_SEQUENCE_AXIS));
    DN_TRY(validate_entries(job, DN_KEYS, a->key_scales));
    DN_TRY(validate_entries(job, DN_VALUES, a->value_scales));
    const dn_view *table = &job->operands[a->table], *mask = &job->operands[a->mask];
    const int64_t tokens = k->shape[DN_TOKEN_AXIS];
    EXPECT(!a->paged || (a->table && tokens > 0 && (tokens & (tokens - 1)) == 0));
    EXPECT(!a->table || (table->dtype == DUNNAGE_INT32 && table->rank == 2 &&
                         table->shape[0] == q->shape[DN_SEQUENCE_AXIS] && table->shape[1] > 0));
    EXPECT(!a->mask || mask->dtype == DUNNAGE_BOOL || dn_dtype_is_compute_float(mask->dtype));
    EXPECT(!a->mask || (agree_except(mask, q, 1U << DN_ELEMENT_AXIS) &&
                        mask->shape[DN_ELEMENT_AXIS] == dn_attention_capacity(job)));
    return DUNNAGE_OK;
}

static dunnage_status validate_heads(const dn_job *job)
{
    const dn_view *destination = &job->operands[DN_DESTINATION], *input = &job->operands[DN_INPUT];
    const bool joins = job->kind == DN_JOB_JOIN;
    const int parts = job->attention.parts;
    EXPECT(input->rank == DN_ATTENTION_RANK && parts >= 1 + joins && parts <= DN_MOST_PARTS);
    EXPECT(agree_except(input, destination, 1U << DN_ELEMENT_AXIS));
    EXPECT(dn_dtype_is_compute_float(input->dtype) &&
           dn_dtype_is_compute_float(destination->dtype));

    const int64_t size = job->operands[joins ? DN_DESTINATION : DN_VALUES].shape[DN_ELEMENT_AXIS];
    const dn_view *partial = joins ? input : destination;
    EXPECT(size <= DUNNAGE_MAX_HEAD_SIZE && (parts == 1 || partial->dtype == DUNNAGE_FLOAT32));
    EXPECT(partial->shape[DN_ELEMENT_AXIS] ==
           (parts == 1 ? size : parts * dn_attention_part_size(size)));
    return joins ? DUNNAGE_OK : validate_attention(job);
}

static dunnage_status validate_sort(const dn_job *job)
{
    const dn_parting *parts = &job->parts;
    const dunnage_dtype dtype = job->operands[DN_DESTINATION].dtype;
    EXPECT(dtype == DUNNAGE_INT64 || dtype == DUNNAGE_UINT64);
    EXPECT(job->operands[DN_INPUT].shape[parts->axis] <= INT32_MAX);
    EXPECT(parts->keep > 0 && parts->keep <= parts->length);
    EXPECT(parts->length <= DN_LONGEST_SORT || parts->length == 2 * parts->run);
    if (job->kind == DN_JOB_SORT)
        EXPECT(parts->run == 1);
    else
        EXPECT(job->operands[DN_EARLIER].dtype == DUNNAGE_UINT64 && parts->run > 0 &&
               parts->length % parts->run == 0);
    return DUNNAGE_OK;
}

static dunnage_status validate_parts(const dn_job *job)
{
    const dn_view *destination = &job->operands[DN_DESTINATION];
    const int axis = job->parts.axis;
    EXPECT(axis >= 0 && axis < destination->rank && job->parts.length > 0);
    for (int i = DN_INPUT; i < job->operand_count; i++)
        EXPECT(agree_except(&job->operands[i], destination, 1U << axis));
    EXPECT(destination->shape[axis] == dn_job_part_results(job));
    if (job->kind == DN_JOB_RESUME)
        EXPECT(job->operands[DN_EARLIER].shape[axis] ==
               dn_divide_up(destination->shape[axis], job->parts.length));
    return job->kind == DN_JOB_SORT || job->kind == DN_JOB_MERGE ? validate_sort(job) : DUNNAGE_OK;
}

/* Of a job of the form TURNS. */
static dunnage_status validate_rows_of(const dn_view *view, dunnage_dtype dtype, int rank,
                                       const int64_t *shape)
{
    EXPECT(view->dtype == dtype && view->rank == rank);
    for (int axis = 0; axis < rank; axis++)
        EXPECT(view->shape[axis] == shape[axis] && shape[axis] > 0);
    EXPECT(shape[rank - 1] == 1 || view->strides[rank - 1] == 1);
    return DUNNAGE_OK;
}

static dunnage_status validate_recurrence(const dn_job *job)
{
    const dn_recurrence *r = &job->recurrence;
    const int64_t *shape = job->operands[DN_DESTINATION].shape;
    const int64_t directions = shape[DN_DIRECTION_AXIS], size = shape[DN_UNIT_AXIS];
    const int64_t steps = shape[DN_SLOT_AXIS] - dn_cell_slots(r->cell),
                  gates = dn_cell_gates(r->cell);
    EXPECT(directions <= 2 && size <= DUNNAGE_MAX_HIDDEN_SIZE && r->clip > 0);
    const struct {
        int operand;
        int64_t slots, units;
    } rows[] = {{DN_DESTINATION, shape[DN_SLOT_AXIS], size},
                {DN_INPUT, steps, gates * size},
                {r->initial_hidden, 1, size},
                {r->initial_cell, 1, size},
                {r->lengths, 1, 1},
                {r->extras, 1, r->cell == DUNNAGE_CELL_LSTM ? 3 * size : size}};
    for (size_t i = 0; i < DN_COUNT_OF(rows); i++) {
        const int operand = rows[i].operand;
        EXPECT(operand < job->operand_count);
        if (i == 0 || operand != DN_NO_OPERAND)
            DN_TRY(validate_rows_of(
                &job->operands[operand],
                i && operand == r->lengths ? DUNNAGE_INT32 : DUNNAGE_FLOAT32,
                DUNNAGE_LIST(shape[DN_BATCH_AXIS], directions, rows[i].slots, rows[i].units)));
    }
    EXPECT(dn_view_is_contiguous(&job->operands[DN_WEIGHTS]));
    return validate_rows_of(
        &job->operands[DN_WEIGHTS], DUNNAGE_FLOAT32,
        DUNNAGE_LIST(directions, gates, dn_divide_up(size, DN_STRIP_UNITS), size, DN_STRIP_UNITS));
}

static dunnage_status validate_suppression(const dn_job *job)
{
    const int64_t *shape = job->operands[DN_INPUT].shape, most = job->suppression.most;
    EXPECT(most > 0 && most <= shape[2] && shape[2] <= DUNNAGE_MAX_BOXES);
    DN_TRY(validate_rows_of(&job->operands[DN_INPUT], DUNNAGE_FLOAT32, 3, shape));
    DN_TRY(validate_rows_of(&job->operands[DN_BOXES], DUNNAGE_FLOAT32,
                            DUNNAGE_LIST(shape[0], shape[2], 4)));
    return validate_rows_of(&job->operands[DN_DESTINATION], DUNNAGE_INT32,
                            DUNNAGE_LIST(shape[0], shape[1], most + shape[2]));
}

static dunnage_status validate_argument(const dn_job *job, const dn_argument *argument)
{
    if (argument->operand == DN_NO_OPERAND)
        return DUNNAGE_OK;
    EXPECT(argument->operand >= dn_job_first_argument(job));
    EXPECT(argument->operand < job->operand_count);
    const dn_view *view = &job->operands[argument->operand];
    EXPECT(view->dtype == argument->dtype);
    EXPECT(dn_view_same_shape(view, &job->operands[DN_DESTINATION]));
    return DUNNAGE_OK;
}

static dunnage_status validate_integers(const dn_job *job)
{
    const dn_view *input = &job->operands[DN_INPUT], *weights = &job->operands[DN_WEIGHTS];
    EXPECT(dunnage_dtype_bits(input->dtype) == 8 && dunnage_dtype_bits(weights->dtype) == 8);
    EXPECT(dn_dtype_is_integer(weights->dtype) && !dn_job_is_packed(job));
    EXPECT(job->step_count > 0 || job->operands[DN_DESTINATION].dtype == DUNNAGE_INT32);
    const dn_step *zeros = dn_job_zero_points(job);
    EXPECT(!zeros || !zeros->a.dtype || zeros->a.dtype == input->dtype);
    EXPECT(!zeros || !zeros->b.dtype || zeros->b.dtype == weights->dtype);
    return DUNNAGE_OK;
}

/* `from` is the type of the value that the step is given. */
static dunnage_status validate_step(const dn_job *job, const dn_step *step, dunnage_dtype from)
{
    EXPECT((unsigned)step->op < DN_STEP_LIMIT && dn_steps[step->op].name);
    const dn_step_traits *row = &dn_steps[step->op];
    EXPECT(dunnage_dtype_bits(step->dtype) > 0 && dn_step_takes(step->op, from));
    EXPECT(!row->compares || step->dtype == DUNNAGE_BOOL);
    EXPECT(step->op != DN_STEP_ZERO_POINTS || (step == job->steps && dn_job_sums_integers(job)));
    EXPECT(step->op != DN_STEP_MULTIPLY_ADD || from == DUNNAGE_FLOAT32);
    EXPECT(!step->swapped || dn_step_can_swap(step->op));
    EXPECT(job->kind == DN_JOB_MOVE || dn_compute_accepts_step(job, step));
    if (job->kind == DN_JOB_MOVE && dn_step_can_swap(step->op) && step->a.dtype)
        EXPECT(step->a.dtype == from ||
               (from == DUNNAGE_FLOAT32 && dn_dtype_is_half_float(step->a.dtype)));
    DN_TRY(validate_argument(job, &step->a));
    return validate_argument(job, &step->b);
}

static dunnage_status validate_steps(const dn_job *job)
{
    const bool moves = job->kind == DN_JOB_MOVE;
    dunnage_dtype dtype = moves ? job->operands[job->move.source].dtype : dn_job_result_dtype(job);
    for (int s = 0; s < job->step_count; dtype = job->steps[s++].dtype)
        DN_TRY(validate_step(job, &job->steps[s], dtype));
    EXPECT((!moves && job->step_count == 0) || dtype == job->operands[DN_DESTINATION].dtype);
    return DUNNAGE_OK;
}

static dunnage_status validate_form(const dn_job *job)
{
    switch (dn_job_kinds[job->kind].form) {
    case DN_FORM_MAPS:
        return validate_move(job);
    case DN_FORM_WINDOW:
        return validate_window(job);
    case DN_FORM_PRODUCT:
        return validate_product(job);
    case DN_FORM_BLOCKS:
        return validate_unpack(job);
    case DN_FORM_HEADS:
        return validate_heads(job);
    case DN_FORM_PARTS:
        return validate_parts(job);
    case DN_FORM_TURNS:
        return (job->kind == DN_JOB_RECURRENCE ? validate_recurrence : validate_suppression)(job);
    case DN_FORM_ROWS:
        break;
    }
    return validate_rows(job);
}

dunnage_status dn_job_validate(const dn_job *job)
{
    EXPECT((unsigned)job->kind < DN_JOB_KIND_COUNT);
    EXPECT(job->operand_count >= dn_job_first_argument(job));
    EXPECT(job->operand_count <= DN_MAX_OPERANDS);
    EXPECT(job->step_count >= 0 && job->step_count <= DN_MAX_STEPS);
    for (int i = 0; i < job->operand_count; i++) {
        DN_TRY(dn_dtype_check(job->operands[i].dtype));
        DN_TRY(dn_shape_check(job->operands[i].rank, job->operands[i].shape));
    }
    /* Nothing runs an empty job, so its other operands may be anything. */
    if (dn_view_count(&job->operands[DN_DESTINATION]) == 0)
        return DUNNAGE_OK;
    for (int i = 0; i < job->operand_count; i++)
        EXPECT(dn_view_count(&job->operands[i]) == 0 || dn_job_span(job, i).first >= 0);
    DN_TRY(validate_form(job));
    DN_TRY(validate_steps(job));
    return dn_job_sums_integers(job) ? validate_integers(job) : DUNNAGE_OK;
}
