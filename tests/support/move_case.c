#include "support/move_case.h"

#include "base/hash.h"
#include "base/integer.h"
#include "support/check.h"

#include <inttypes.h>
#include <stdlib.h>

enum { GUARD_BYTES = 160, MOST_TASKS_PRINTED = 4 };

void move_case_free(move_case *c)
{
    for (size_t i = 0; i < c->buffers.count; i++)
        free(c->buffers.items[i].bytes);
    free(c->buffers.items);
    free(c->tasks.items);
}

int64_t move_case_below(move_case *c, int64_t limit)
{
    return (int64_t)(dn_random_next(&c->random) % (uint64_t)limit);
}

bool move_case_once_in(move_case *c, int64_t times)
{
    return move_case_below(c, times) == 0;
}

move_task *move_case_add_task(move_case *c, const dn_view *destination)
{
    assert_ok(DN_ARRAY_PUSH(&c->tasks, (move_task){.job.kind = DN_JOB_MOVE}));
    move_task *task = &c->tasks.items[c->tasks.count - 1];
    move_task_add_operand(task, destination, 0);
    return task;
}

static move_buffer allocate(size_t size)
{
    void *bytes;
    if (posix_memalign(&bytes, 16, size))
        abort();
    return (move_buffer){bytes, size};
}

size_t move_case_add_buffer(move_case *c, const dn_view *view)
{
    const move_buffer buffer =
        allocate(dn_view_range(view).end + (c->buffers.count ? 0 : GUARD_BYTES));
    for (size_t i = 0; i < buffer.size; i += sizeof(uint64_t)) {
        const uint64_t mask = view->dtype == DUNNAGE_BOOL ? 0x0101010101010101 : UINT64_MAX;
        const uint64_t word = dn_random_next(&c->random) & mask;
        memcpy(buffer.bytes + i, &word, DN_MIN(sizeof word, buffer.size - i));
    }
    assert_ok(DN_ARRAY_PUSH(&c->buffers, buffer));
    return c->buffers.count - 1;
}

int move_task_add_operand(move_task *task, const dn_view *view, size_t buffer)
{
    task->job.operands[task->job.operand_count] = *view;
    task->buffers[task->job.operand_count] = buffer;
    return task->job.operand_count++;
}

int64_t move_buffer_count(const move_buffer *buffer, dunnage_dtype dtype)
{
    return (int64_t)buffer->size * 8 / dunnage_dtype_bits(dtype);
}

uint64_t move_buffer_get(const move_buffer *buffer, dunnage_dtype dtype, int64_t position)
{
    const int size = dunnage_dtype_bits(dtype) / 8;
    if (size == 0)
        return buffer->bytes[position / 2] >> position % 2 * 4 & 0xf;
    uint64_t bits = 0;
    for (int i = 0; i < size; i++)
        bits |= (uint64_t)buffer->bytes[position * size + i] << 8 * i;
    return bits;
}

void move_buffer_set(move_buffer *buffer, dunnage_dtype dtype, int64_t position, uint64_t bits)
{
    const int size = dunnage_dtype_bits(dtype) / 8;
    if (size == 0)
        buffer->bytes[position / 2] ^=
            (uint8_t)((move_buffer_get(buffer, dtype, position) ^ bits) << position % 2 * 4);
    for (int i = 0; i < size; i++)
        buffer->bytes[position * size + i] = (uint8_t)(bits >> 8 * i);
}

move_buffer move_buffer_clone(const move_buffer *buffer)
{
    const move_buffer clone = allocate(buffer->size);
    memcpy(clone.bytes, buffer->bytes, buffer->size);
    return clone;
}

static void print_move(const dn_job *job)
{
    print_error("  the source is operand %d\n", job->move.source);
    for (int axis = 0; axis < job->operands[DN_DESTINATION].rank; axis++) {
        const dn_axis_map *map = &job->move.maps[axis];
        if (map->mode != DN_MAP_NONE)
            print_error("  map of axis %d: mode %d, start %" PRId64 ", step %" PRId64 "\n", axis,
                        map->mode, map->start, map->step);
    }
    const dn_indexing *indexing = &job->move.indexing;
    if (indexing->operand != DN_NO_OPERAND)
        print_error("  %s by operand %d: spacing %" PRId64
                    ", extents %s, strides %s, mode %d, reduction %d\n",
                    indexing->scatter ? "scatter" : "gather", indexing->operand, indexing->spacing,
                    dn_shape_text(indexing->count, indexing->extents).text,
                    dn_shape_text(indexing->count, indexing->strides).text, indexing->mode,
                    indexing->reduction);
}

static void print_window(const dn_job *job)
{
    const dn_window *window = dn_job_window(job);
    const int rank = job->operands[DN_INPUT].rank - DN_FIRST_SPATIAL_AXIS;
    print_error(
        "  window %s, strides %s, dilations %s, padded by %s and %s\n",
        dn_shape_text(rank, window->extents).text, dn_shape_text(rank, window->strides).text,
        dn_shape_text(rank, window->dilations).text, dn_shape_text(rank, window->pad_before).text,
        dn_shape_text(rank, window->pad_after).text);
}

static void print_steps(const dn_job *job)
{
    for (const dn_step *step = job->steps; step < job->steps + job->step_count; step++)
        print_error("  step %d%s to %s: a %d %s 0x%" PRIx64 ", b %d %s 0x%" PRIx64 ", axes 0x%x\n",
                    step->op, step->swapped ? " swapped" : "", dunnage_dtype_name(step->dtype),
                    step->a.operand, dunnage_dtype_name(step->a.dtype), step->a.bits,
                    step->b.operand, dunnage_dtype_name(step->b.dtype), step->b.bits, step->axes);
}

void move_case_print(const move_case *c)
{
    for (size_t t = 0; t < DN_MIN(c->tasks.count, MOST_TASKS_PRINTED); t++) {
        const move_task *task = &c->tasks.items[t];
        print_error("task %zu of %zu, a %s:\n", t, c->tasks.count,
                    dn_job_kinds[task->job.kind].name);
        for (int i = 0; i < task->job.operand_count; i++) {
            const dn_view *view = &task->job.operands[i];
            print_error(
                "  operand %d: %s %s, strides %s, offset %" PRId64 ", buffer %zu\n", i,
                dunnage_dtype_name(view->dtype), dn_shape_text(view->rank, view->shape).text,
                dn_shape_text(view->rank, view->strides).text, view->offset, task->buffers[i]);
        }
        if (task->job.kind == DN_JOB_MOVE)
            print_move(&task->job);
        if (dn_job_kinds[task->job.kind].form == DN_FORM_WINDOW)
            print_window(&task->job);
        print_steps(&task->job);
    }
}
