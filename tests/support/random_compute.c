#include "support/random_compute.h"

#include "layout/element.h"
#include "ops/compute.h"
#include "support/check.h"
#include "support/random_operands.h"

#include <math.h>

static int64_t between(move_case *c, int64_t least, int64_t most)
{
    return least + move_case_below(c, most - least + 1);
}

/* Half are multiples of four, which kernels take in quads. */
static int64_t random_width(move_case *c, int64_t most)
{
    return move_case_once_in(c, 2) ? 4 * between(c, 1, most / 4) : between(c, 1, most);
}

static dunnage_dtype random_float(move_case *c)
{
    return (dunnage_dtype)RANDOM_PICK(c, DUNNAGE_FLOAT32, DUNNAGE_FLOAT32, DUNNAGE_FLOAT32,
                                      DUNNAGE_FLOAT16, DUNNAGE_BFLOAT16);
}

static dunnage_dtype result_of(move_case *c, dunnage_dtype input)
{
    return dn_dtype_is_half_float(input) && move_case_once_in(c, 2) ? DUNNAGE_FLOAT32 : input;
}

static void fill_with_reals(move_case *c, size_t number, dunnage_dtype dtype)
{
    move_buffer *buffer = &c->buffers.items[number];
    uint64_t values[251];
    for (size_t i = 0; dn_dtype_is_float(dtype) && i < DN_COUNT_OF(values); i++)
        values[i] = dn_element_from_scalar(
            dunnage_real((double)between(c, -1000000, 1000000) / 999983), dtype);
    for (int64_t i = dn_dtype_is_float(dtype) ? move_buffer_count(buffer, dtype) : 0; i-- > 0;)
        move_buffer_set(buffer, dtype, i, values[move_case_below(c, DN_COUNT_OF(values))]);
}

static move_task *begin(move_case *c, dn_job_kind kind, const dn_view *shape, dunnage_dtype dtype)
{
    const dn_view destination = random_layout(c, shape, dtype, false);
    fill_with_reals(c, move_case_add_buffer(c, &destination), dtype);
    move_task *task = move_case_add_task(c, &destination);
    task->job.kind = kind;
    return task;
}

static void add_input(move_case *c, move_task *task, const dn_view *shape, dunnage_dtype dtype)
{
    const dn_view view = random_layout(c, shape, dtype, move_case_once_in(c, 4));
    const size_t number = move_case_add_buffer(c, &view);
    fill_with_reals(c, number, dtype);
    move_task_add_operand(task, &view, number);
}

static const dn_block_format *random_format(move_case *c)
{
    int64_t count = 1;
    while (dn_block_formats[count].name)
        count++;
    return &dn_block_formats[move_case_below(c, count)];
}

/* Adds the bytes of the blocks that hold the elements of `shape` along `axis`. */
static void add_blocks(move_case *c, move_task *task, dn_view shape, int axis)
{
    const dn_block_format *format = task->job.packing.format;
    const int64_t bytes = shape.shape[axis] / format->elements * format->bytes;
    shape.shape[axis] = 1;
    dn_view view = random_layout(c, &shape, DUNNAGE_UINT8, false);
    view.offset *= bytes;
    for (int i = 0; i < view.rank; i++)
        view.strides[i] *= bytes;
    view.shape[axis] = bytes;
    view.strides[axis] = 1;

    /* Without the highest bit of its exponent, a scale is finite. */
    const size_t number = move_case_add_buffer(c, &view);
    for (size_t i = 0; i < c->buffers.items[number].size; i++)
        c->buffers.items[number].bytes[i] &= 0xbf;
    move_task_add_operand(task, &view, number);
}

/* Adds quantized weights, and their parameters, which have the shape `shared`. */
static void add_quantized(move_case *c, move_task *task, const dn_view *weights,
                          const dn_view *shared)
{
    const dunnage_dtype stored =
        (dunnage_dtype)RANDOM_PICK(c, DUNNAGE_INT8, DUNNAGE_UINT8, DUNNAGE_INT4, DUNNAGE_UINT4);
    task->job.packing.parameters = (int)between(c, 1, 2);
    add_input(c, task, weights, stored);
    add_input(c, task, shared, random_float(c));
    if (task->job.packing.parameters == 2)
        add_input(c, task, shared, stored);
}

/* Adds a few steps, if the job takes any, and has some operands read in place. */
static void finish(move_case *c, move_task *task)
{
    dn_job *job = &task->job;
    const dn_view *destination = &job->operands[DN_DESTINATION];
    const dn_step cast = {.op = DN_STEP_CAST, .dtype = destination->dtype};
    const int64_t steps = dn_compute_accepts_step(job, &cast) ? RANDOM_PICK(c, 0, 0, 1, 2, 3) : 0;
    dunnage_dtype dtype = DUNNAGE_FLOAT32;
    while (job->step_count < steps) {
        move_task longer = *task;
        const dunnage_dtype next = random_step(c, &longer, dtype, true);
        if (dn_compute_accepts_step(job, &longer.job.steps[job->step_count])) {
            *task = longer;
            dtype = next;
        }
    }
    if (steps && dtype != destination->dtype)
        job->steps[job->step_count++] = cast;

    for (int i = DN_INPUT; i < job->operand_count; i++) {
        if (dn_job_allows_in_place(job, i) && job->operands[i].dtype == destination->dtype &&
            move_case_once_in(c, 4)) {
            job->operands[i] = *destination;
            task->buffers[i] = 0;
        }
    }
}

static dunnage_dtype random_byte(move_case *c)
{
    return (dunnage_dtype)RANDOM_PICK(c, DUNNAGE_INT8, DUNNAGE_UINT8);
}

/* The zero points of an operand, which vary along some of the destination's `axes`. */
static dn_argument random_zeros(move_case *c, move_task *task, int operand, dn_axes axes)
{
    const dn_view *destination = &task->job.operands[DN_DESTINATION];
    const dunnage_dtype dtype = task->job.operands[operand].dtype;
    dn_view shape = *destination;
    dn_view_collapse(&shape, ~axes | (dn_axes)move_case_below(c, 1 << shape.rank));
    add_input(c, task, &shape, dtype);
    dn_view *view = &task->job.operands[task->job.operand_count - 1];
    dn_view_broadcast(view, shape.rank, destination->shape, view);
    return (dn_argument){task->job.operand_count - 1, dtype, 0};
}

/* A product of integers, whose zero points may vary along these axes. */
static move_task *begin_integers(move_case *c, dn_job_kind kind, const dn_view *const shapes[3],
                                 dn_axes input_axes, dn_axes weight_axes)
{
    const bool floats = move_case_once_in(c, 2);
    move_task *task = begin(c, kind, shapes[0], floats ? DUNNAGE_FLOAT32 : DUNNAGE_INT32);
    add_input(c, task, shapes[DN_INPUT], random_byte(c));
    add_input(c, task, shapes[DN_WEIGHTS], random_byte(c));
    dn_step zeros = {.op = DN_STEP_ZERO_POINTS, .dtype = DUNNAGE_INT32};
    zeros.a = random_zeros(c, task, DN_INPUT, input_axes);
    zeros.b = random_zeros(c, task, DN_WEIGHTS, weight_axes);
    task->job.steps[task->job.step_count++] = zeros;
    if (floats)
        task->job.steps[task->job.step_count++] =
            (dn_step){.op = DN_STEP_CAST, .dtype = DUNNAGE_FLOAT32};
    return task;
}

/* Puts panels in quads if their depth allows it. */
static bool make_quads(dn_view *panels)
{
    if (panels->shape[3] % DN_QUAD)
        return false;
    panels->shape[3] /= DN_QUAD;
    panels->shape[panels->rank++] = DN_QUAD;
    return true;
}

/* Gives the input its spatial axes, and returns the result's shape. The padding may be wider than
 * the window, so that some places read nothing. */
static dn_view random_window(move_case *c, bool large, dn_view *input, dn_window *window)
{
    const int spatial = large ? 2 : (int)RANDOM_PICK(c, 1, 1, 2, 2, 3);
    int64_t extents[DN_MAX_SPATIAL], strides[DN_MAX_SPATIAL], dilations[DN_MAX_SPATIAL];
    int64_t before[DN_MAX_SPATIAL], after[DN_MAX_SPATIAL];
    input->rank = DN_FIRST_SPATIAL_AXIS + spatial;
    for (int i = 0; i < spatial; i++) {
        const int64_t extent = large ? between(c, 8, 16) : between(c, 1, 24 / spatial);
        input->shape[DN_FIRST_SPATIAL_AXIS + i] = extent;
        extents[i] = between(c, 1, spatial == 1 ? 7 : 3);
        strides[i] = RANDOM_PICK(c, 1, 1, 1, 2, 2, 3, 5);
        dilations[i] = RANDOM_PICK(c, 1, 1, 1, 2, 3);
        before[i] = RANDOM_PICK(c, 0, 0, 1, 1, 2, 9);
        after[i] = RANDOM_PICK(c, 0, 0, 1, 1, 2, 9);
        const int64_t span = (extents[i] - 1) * dilations[i] + 1;
        after[i] = DN_MAX(after[i], span - extent - before[i]);
    }
    const dunnage_window_options options = {.strides = strides,
                                            .dilations = dilations,
                                            .pad_before = before,
                                            .pad_after = after,
                                            .ceil_mode = move_case_once_in(c, 3)};
    dn_view result = *input;
    assert_ok(dn_window_resolve(input, extents, &options, window, result.shape));
    return result;
}

static dn_view random_panels(move_case *c, int64_t groups, int64_t columns, int64_t depth)
{
    const int64_t panel = RANDOM_PICK(c, 4, 8, 8, 16, 32, 64);
    return (dn_view){.rank = 4, .shape = {groups, dn_divide_up(columns, panel), panel, depth}};
}

void random_conv(move_case *c, dn_job_kind kind, bool large)
{
    const bool depthwise = !large && move_case_once_in(c, 4);
    dn_conv conv = {.groups = depthwise ? random_width(c, 20) : RANDOM_PICK(c, 1, 1, 1, 2, 3),
                    .panels = !depthwise && move_case_once_in(c, 3)};
    const int64_t inputs = depthwise ? 1 : random_width(c, large ? 40 : 8);
    const int64_t outputs = depthwise ? 1 : random_width(c, large ? 80 : 20);
    dn_view input = {.shape = {between(c, 1, 3), conv.groups * inputs}};
    dn_view result = random_window(c, large, &input, &conv.window);
    result.shape[DN_CHANNEL_AXIS] = conv.groups * outputs;
    dn_view weights = conv.panels ? random_panels(c, conv.groups, outputs, inputs)
                                  : (dn_view){.rank = 2, .shape = {conv.groups * outputs, inputs}};
    for (int axis = DN_FIRST_SPATIAL_AXIS; axis < input.rank; axis++)
        weights.shape[weights.rank++] = conv.window.extents[axis - DN_FIRST_SPATIAL_AXIS];

    if (move_case_once_in(c, 4)) {
        conv.quads = conv.panels && make_quads(&weights);
        move_task *task = begin_integers(c, kind, (const dn_view *[]){&result, &input, &weights}, 0,
                                         1U << DN_CHANNEL_AXIS);
        task->job.conv = conv;
        finish(c, task);
        return;
    }
    const dunnage_dtype dtype = random_float(c);
    move_task *task = begin(c, kind, &result, result_of(c, dtype));
    task->job.conv = conv;
    add_input(c, task, &input, dtype);
    if (!conv.panels && move_case_once_in(c, 4)) {
        dn_view shared = weights;
        dn_view_collapse(&shared, ~1U);
        task->job.packing.block = dn_view_count(&weights) / weights.shape[0];
        add_quantized(c, task, &weights, &shared);
    } else {
        add_input(c, task, &weights, dtype);
    }
    finish(c, task);
}

void random_matmul(move_case *c, dn_job_kind kind, bool large)
{
    dn_view result = {.rank = (int)RANDOM_PICK(c, 2, 2, 3, large ? 2 : 4)};
    const int last = result.rank - 1;
    for (int axis = 0; axis < last - 1; axis++)
        result.shape[axis] = between(c, 1, 3);
    result.shape[last - 1] = random_width(c, large ? 250 : 40);
    result.shape[last] = random_width(c, large ? 130 : 80);
    enum { PLAIN, PANELS, QUANTIZED, BLOCKS };
    const int64_t form = RANDOM_PICK(c, PLAIN, PLAIN, PANELS, QUANTIZED, BLOCKS);
    const dn_block_format *format = form == BLOCKS ? random_format(c) : NULL;
    const int64_t depth = format ? format->elements * between(c, 1, 3)
                                 : random_width(c, large || move_case_once_in(c, 4) ? 300 : 40);
    dn_view input = result, weights = result;
    input.shape[last] = weights.shape[last - 1] = depth;
    if (form == PANELS)
        weights = random_panels(c, 1, result.shape[last], depth);

    if (form <= PANELS && move_case_once_in(c, 3)) {
        const dn_matmul matmul = {.panels = form == PANELS,
                                  .quads = form == PANELS && make_quads(&weights)};
        move_task *task =
            begin_integers(c, kind, (const dn_view *[]){&result, &input, &weights}, ~(1U << last),
                           matmul.panels ? 1U << last : ~(1U << (last - 1)));
        task->job.matmul = matmul;
        finish(c, task);
        return;
    }
    const dunnage_dtype dtype = random_float(c);
    move_task *task = begin(c, kind, &result, result_of(c, dtype));
    task->job.matmul.panels = form == PANELS;
    task->job.matmul.rounds = form >= QUANTIZED && move_case_once_in(c, 2);
    task->job.packing.format = format;
    add_input(c, task, &input, dtype);
    if (form == QUANTIZED) {
        dn_view shared = weights;
        task->job.packing.block = RANDOM_PICK(c, depth, 16, 32, 7);
        shared.shape[last - 1] = dn_divide_up(depth, task->job.packing.block);
        add_quantized(c, task, &weights, &shared);
    } else if (form == BLOCKS) {
        add_blocks(c, task, weights, last - 1);
    } else {
        add_input(c, task, &weights, dtype);
    }
    finish(c, task);
}

void random_unpack(move_case *c, dn_job_kind kind, bool large)
{
    const dn_block_format *format = random_format(c);
    dn_view result = {.rank = (int)between(c, 2, 3)};
    for (int axis = 0; axis < result.rank - 1; axis++)
        result.shape[axis] = between(c, 1, large ? 40 : 8);
    result.shape[result.rank - 1] = format->elements;

    move_task *task = begin(c, kind, &result, random_float(c));
    task->job.packing.format = format;
    add_blocks(c, task, result, result.rank - 1);
    finish(c, task);
}

void random_pool(move_case *c, dn_job_kind kind, bool large)
{
    dn_pooling pool = {.reduction = (dunnage_reduction)RANDOM_PICK(
                           c, DUNNAGE_REDUCE_SUM, DUNNAGE_REDUCE_MEAN, DUNNAGE_REDUCE_MEAN,
                           DUNNAGE_REDUCE_MAX, DUNNAGE_REDUCE_MAX),
                       .count_padding = move_case_once_in(c, 2)};
    dn_view input = {.shape = {between(c, 1, 3), random_width(c, 20)}};
    const dn_view result = random_window(c, large, &input, &pool.window);
    const bool largest = pool.reduction == DUNNAGE_REDUCE_MAX;
    const dunnage_dtype dtype = largest && move_case_once_in(c, 4)
                                    ? (dunnage_dtype)RANDOM_PICK(c, DUNNAGE_INT8, DUNNAGE_UINT8)
                                    : random_float(c);
    pool.indices = largest && move_case_once_in(c, 2);
    dn_view_pack_rows(&input);
    for (int axis = 0; pool.indices && axis < input.rank; axis++)
        pool.index_strides[axis] = input.strides[axis];

    move_task *task = begin(c, kind, &result, pool.indices ? DUNNAGE_INT64 : result_of(c, dtype));
    task->job.pool = pool;
    add_input(c, task, &input, dtype);
    finish(c, task);
}

static dn_view random_heads(move_case *c, int64_t size)
{
    return (dn_view){.rank = DN_ATTENTION_RANK,
                     .shape = {between(c, 1, 3), between(c, 1, 2), between(c, 1, 5),
                               move_case_once_in(c, 2) ? between(c, 1, 3) : between(c, 4, 30),
                               size}};
}

static dn_view with_elements(dn_view view, int64_t count)
{
    view.shape[DN_ELEMENT_AXIS] = count;
    return view;
}

/* Lengths, and pages if there are any. Now and then either is out of range. */
static void add_table(move_case *c, move_task *task, int64_t pages)
{
    const dn_view *keys = &task->job.operands[DN_KEYS];
    const dn_view shape = {.rank = 2,
                           .shape = {task->job.operands[DN_QUERIES].shape[0], 1 + pages}};
    const int table = task->job.attention.table = task->job.operand_count;
    add_input(c, task, &shape, DUNNAGE_INT32);
    const dn_view *view = &task->job.operands[table];
    for (int64_t i = 0; i < dn_view_count(&shape); i++) {
        const int64_t column = i % (1 + pages);
        const int64_t most = column ? keys->shape[0] : dn_attention_capacity(&task->job) + 1;
        move_buffer_set(&c->buffers.items[task->buffers[table]], DUNNAGE_INT32,
                        view->offset + i / (1 + pages) * view->strides[0] +
                            column * view->strides[1],
                        (uint32_t)between(c, -1, most));
    }
}

void random_attention(move_case *c, dn_job_kind kind, bool large)
{
    const dn_view q = random_heads(c, random_width(c, 48));
    const int64_t size = random_width(c, 48), keys = between(c, 1, large ? 600 : 200);
    const dn_attention attention = {.parts = (int)RANDOM_PICK(c, 1, 1, 2, 3),
                                    .scale = 0.5F,
                                    .softcap = (float)RANDOM_PICK(c, 0, 0, 2),
                                    .causal = move_case_once_in(c, 2),
                                    .paged = move_case_once_in(c, 2),
                                    .anchored = move_case_once_in(c, 3),
                                    .anchor = between(c, -3, keys),
                                    .window = move_case_once_in(c, 3) ? between(c, 1, keys) : 0,
                                    .queries = q.shape[DN_TOKEN_AXIS]};
    const bool whole = attention.parts == 1;
    const dn_view result =
        with_elements(q, whole ? size : attention.parts * dn_attention_part_size(size));
    const dunnage_dtype dtype = random_float(c);
    move_task *task = begin(c, kind, &result, whole ? result_of(c, dtype) : DUNNAGE_FLOAT32);
    dn_job *job = &task->job;
    job->attention = attention;
    add_input(c, task, &q, dtype);

    dn_view entries = q;
    entries.shape[DN_SEQUENCE_AXIS] = attention.paged ? between(c, 5, 20) : q.shape[0];
    entries.shape[DN_GROUP_AXIS] = 1;
    entries.shape[DN_TOKEN_AXIS] = attention.paged ? RANDOM_PICK(c, 1, 4, 16, 128) : keys;
    const dn_view values = with_elements(entries, size), scales = with_elements(entries, 1);
    const dunnage_dtype stored = move_case_once_in(c, 4) ? DUNNAGE_INT8 : random_float(c);
    add_input(c, task, &entries, stored);
    add_input(c, task, &values, stored);
    for (int i = 0; stored == DUNNAGE_INT8 && i < 2; i++) {
        *(i ? &job->attention.value_scales : &job->attention.key_scales) = job->operand_count;
        add_input(c, task, &scales, random_float(c));
    }
    if (attention.paged || move_case_once_in(c, 2))
        add_table(c, task, attention.paged ? dn_divide_up(keys, entries.shape[DN_TOKEN_AXIS]) : 0);
    if (move_case_once_in(c, 2)) {
        const dn_view mask = with_elements(q, dn_attention_capacity(job));
        job->attention.mask = job->operand_count;
        add_input(c, task, &mask, move_case_once_in(c, 2) ? DUNNAGE_BOOL : random_float(c));
    }
}

void random_join(move_case *c, dn_job_kind kind, bool large)
{
    const int64_t size = random_width(c, 80), parts = between(c, 2, large ? DN_MOST_PARTS : 20);
    const dn_view result = random_heads(c, size);
    const dn_view partial = with_elements(result, parts * dn_attention_part_size(size));
    move_task *task = begin(c, kind, &result, random_float(c));
    task->job.attention.parts = (int)parts;
    add_input(c, task, &partial, DUNNAGE_FLOAT32);
}

static dn_view random_rows_shape(move_case *c, bool large, dn_axes *axes)
{
    if (large) {
        *axes = move_case_once_in(c, 4) ? 1 : 2;
        return (dn_view){.rank = 2, .shape = {between(c, 100, 600), random_width(c, 400)}};
    }
    dn_view shape = {.rank = (int)RANDOM_PICK(c, 2, 2, 3, 3, 4)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.shape[axis] = random_width(c, shape.rank == 2 ? 100 : 12);
    *axes = (dn_axes)move_case_below(c, (1 << shape.rank) - 1);
    if (shape.rank == 2 && *axes && move_case_once_in(c, 8)) {
        shape.shape[*axes == 1] = between(c, 2, 5);
        shape.shape[*axes != 1] = between(c, 4000, 9000);
    }
    return shape;
}

void random_rows(move_case *c, dn_job_kind kind, bool large)
{
    dn_reduce reduce = {.epsilon =
                            kind == DN_JOB_STANDARDISE || kind == DN_JOB_RMS_NORM ? 0.01F : 0};
    const dn_view input = random_rows_shape(c, large, &reduce.axes);
    dunnage_dtype dtype = random_float(c);
    if (kind == DN_JOB_REDUCE) {
        reduce.reduction =
            (dunnage_reduction)RANDOM_PICK(c, DUNNAGE_REDUCE_SUM, DUNNAGE_REDUCE_MEAN,
                                           DUNNAGE_REDUCE_MAX, DUNNAGE_REDUCE_VARIANCE);
        if (reduce.reduction != DUNNAGE_REDUCE_VARIANCE && move_case_once_in(c, 4))
            dtype = (dunnage_dtype)RANDOM_PICK(c, DUNNAGE_INT8, DUNNAGE_UINT16, DUNNAGE_INT32,
                                               DUNNAGE_UINT64, DUNNAGE_FLOAT64);
        else if (reduce.reduction == DUNNAGE_REDUCE_MAX)
            reduce.magnitudes = move_case_once_in(c, 2);
    }
    dn_view result = input;
    if (!dn_job_keeps_shape(&(dn_job){.kind = kind}))
        dn_view_collapse(&result, reduce.axes);

    move_task *task = begin(c, kind, &result, result_of(c, dtype));
    task->job.reduce = reduce;
    add_input(c, task, &input, dtype);
    if (dn_job_first_argument(&task->job) > DN_CENTRE)
        add_input(c, task, &result, DUNNAGE_FLOAT32);
    finish(c, task);
}

/* Entries that are all different, and rise within each run. */
static void fill_with_runs(move_case *c, const move_task *task)
{
    const dn_view *view = &task->job.operands[DN_EARLIER];
    const int axis = task->job.parts.axis;
    for (int64_t i = 0; i < dn_view_count(view); i++) {
        int64_t position = view->offset, rest = i, column = 0;
        for (int k = view->rank - 1; k >= 0; rest /= view->shape[k--]) {
            position += rest % view->shape[k] * view->strides[k];
            column = k == axis ? rest % view->shape[k] : column;
        }
        const int64_t key = column % task->job.parts.run * 4 + move_case_below(c, 4);
        move_buffer_set(&c->buffers.items[task->buffers[DN_EARLIER]], DUNNAGE_UINT64, position,
                        (uint64_t)(key << 32 | column));
    }
}

void random_parts(move_case *c, dn_job_kind kind, bool large)
{
    dn_axes axes;
    const dn_view input = random_rows_shape(c, large, &axes);
    const bool sorts = kind == DN_JOB_SORT || kind == DN_JOB_MERGE;
    dn_parting parts = {.axis = (int)move_case_below(c, input.rank),
                        .run = kind == DN_JOB_MERGE ? between(c, 1, 5) : 1,
                        .smallest = sorts && move_case_once_in(c, 2),
                        .exclusive = !sorts && move_case_once_in(c, 2)};
    parts.length = parts.run * between(c, 1, 100);
    parts.keep = sorts ? between(c, parts.run, parts.length) : 0;

    dn_view result = input, earlier = input;
    result.shape[parts.axis] = dn_job_part_results(
        &(dn_job){.kind = kind, .operands = {input, input, input}, .parts = parts});
    const dunnage_dtype dtype = random_float(c);
    move_task *task = begin(c, kind, &result, sorts ? DUNNAGE_INT64 : DUNNAGE_FLOAT32);
    task->job.parts = parts;
    add_input(c, task, &input, dtype);
    if (kind == DN_JOB_RESUME) {
        earlier.shape[parts.axis] = dn_divide_up(input.shape[parts.axis], parts.length);
        add_input(c, task, &earlier, DUNNAGE_FLOAT32);
    } else if (kind == DN_JOB_MERGE) {
        const dn_view entries = random_layout(c, &earlier, DUNNAGE_UINT64, false);
        move_task_add_operand(task, &entries, move_case_add_buffer(c, &entries));
        fill_with_runs(c, task);
    }
}

/* A job of the form TURNS takes only rows that lie together. Returns the operand's number. */
static int add_rows(move_case *c, dn_job_kind kind, dunnage_dtype dtype, int rank,
                    const int64_t *shape)
{
    dn_view view;
    assert_ok(dn_view_contiguous(dtype, rank, shape, &view));
    if (rank < 5 && move_case_once_in(c, 2))
        dn_view_slice(&view, 0, dn_slice_resolve(shape[0], -1, INT64_MIN, -1));
    const size_t number = move_case_add_buffer(c, &view);
    fill_with_reals(c, number, dtype);
    move_buffer *buffer = &c->buffers.items[number];
    for (int64_t i = 0; dtype == DUNNAGE_INT32 && i < move_buffer_count(buffer, dtype); i++)
        move_buffer_set(buffer, dtype, i, (uint32_t)between(c, -1, 6));
    if (number == 0)
        move_case_add_task(c, &view)->job.kind = kind;
    else
        move_task_add_operand(c->tasks.items, &view, number);
    return c->tasks.items[0].job.operand_count - 1;
}

void random_recurrence(move_case *c, dn_job_kind kind, bool large)
{
    const int64_t batch = between(c, 1, 14), directions = between(c, 1, 2),
                  steps = between(c, 1, 5);
    const int64_t size = random_width(c, large ? 300 : 80);
    dn_recurrence r = {(dunnage_cell)move_case_below(c, 4), .reverse = move_case_once_in(c, 2),
                       .clip = move_case_once_in(c, 2) ? INFINITY : 2};
    for (int i = 0; i < 6; i++)
        r.activations[i / 3][i % 3].kind = (dunnage_activation_kind)between(c, 1, 2);
    const int64_t gates = dn_cell_gates(r.cell);
    const dunnage_dtype real = DUNNAGE_FLOAT32;
    add_rows(c, kind, real, DUNNAGE_LIST(batch, directions, steps + dn_cell_slots(r.cell), size));
    add_rows(c, kind, real, DUNNAGE_LIST(batch, directions, steps, gates * size));
    add_rows(
        c, kind, real,
        DUNNAGE_LIST(directions, gates, dn_divide_up(size, DN_STRIP_UNITS), size, DN_STRIP_UNITS));
    if (move_case_once_in(c, 2))
        r.initial_hidden = add_rows(c, kind, real, DUNNAGE_LIST(batch, directions, 1, size));
    if (move_case_once_in(c, 2))
        r.lengths = add_rows(c, kind, DUNNAGE_INT32, DUNNAGE_LIST(batch, directions, 1, 1));
    if (r.cell == DUNNAGE_CELL_LSTM) {
        r.initial_cell = add_rows(c, kind, real, DUNNAGE_LIST(batch, directions, 1, size));
        r.extras = add_rows(c, kind, real, DUNNAGE_LIST(batch, directions, 1, 3 * size));
    }
    c->tasks.items[0].job.recurrence = r;
}

void random_suppression(move_case *c, dn_job_kind kind, bool large)
{
    const int64_t batch = between(c, 1, 4), classes = between(c, 1, 3);
    const int64_t boxes = between(c, 1, large ? 2000 : 300), most = between(c, 1, boxes);
    add_rows(c, kind, DUNNAGE_INT32, DUNNAGE_LIST(batch, classes, most + boxes));
    add_rows(c, kind, DUNNAGE_FLOAT32, DUNNAGE_LIST(batch, classes, boxes));
    add_rows(c, kind, DUNNAGE_FLOAT32, DUNNAGE_LIST(batch, boxes, 4));
    c->tasks.items[0].job.suppression = (dn_suppression){most, -0.5F, 0.2F};
}
