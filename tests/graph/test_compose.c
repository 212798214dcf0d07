/* The law of composition: whatever dn_compose gives writes the same bytes as the producer and the
 * consumer in a row, by the reference. No device takes part. */
#include "graph/rewrite/compose.h"

#include "base/integer.h"
#include "layout/normalise.h"
#include "layout/strides.h"
#include "support/check.h"
#include "support/random_move.h"
#include "support/random_operands.h"
#include "support/reference_move.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_ELEMENTS = 1500, CASES = 1200 };

static void try_reshape(move_case *c, dn_view *view, int axis)
{
    int64_t shape[DN_MAX_RANK], factor = 2 + move_case_below(c, 4);
    int rank = 0;
    const bool merges = axis + 1 < view->rank && move_case_once_in(c, 2);
    if (!merges && (view->shape[axis] % factor || view->rank > 6))
        return;
    for (int i = 0; i < view->rank; i++) {
        if (merges && i == axis + 1)
            shape[rank - 1] *= view->shape[i];
        else
            shape[rank++] = view->shape[i];
        if (!merges && i == axis) {
            shape[rank - 1] /= factor;
            shape[rank++] = factor;
        }
    }
    dn_view reshaped;
    if (dn_view_reshape(view, rank, shape, &reshaped))
        *view = reshaped;
}

/* Looks at the view in one more way. */
static void change_view(move_case *c, dn_view *view)
{
    if (view->rank == 0)
        return;
    const int axis = (int)move_case_below(c, view->rank),
              other = (int)move_case_below(c, view->rank);
    const int64_t extent = view->shape[axis], start = move_case_below(c, extent);
    const dn_view before = *view;
    switch (move_case_below(c, 7)) {
    case 0:
        dn_view_slice(view, axis,
                      dn_slice_resolve(extent, start, extent, RANDOM_PICK(c, 1, 1, 2, 3)));
        break;
    case 1:
        dn_view_slice(view, axis, dn_slice_resolve(extent, -1, INT64_MIN, -1));
        break;
    case 2:
        view->offset += start * view->strides[axis];
        view->shape[axis] = 1 + move_case_below(c, 3);
        view->strides[axis] = 0;
        break;
    case 3:
    case 4:
        view->shape[axis] = before.shape[other];
        view->strides[axis] = before.strides[other];
        view->shape[other] = extent;
        view->strides[other] = before.strides[axis];
        break;
    default:
        try_reshape(c, view, axis);
    }
}

static uint32_t add_maps(move_case *c, dn_job *job)
{
    dn_view *destination = &job->operands[DN_DESTINATION];
    uint32_t borders = 0;
    for (int axis = 0, left = 2; axis < destination->rank && left > 0; axis++) {
        if (!move_case_once_in(c, 2))
            continue;
        left--;
        const int64_t before = move_case_below(c, 4), step = RANDOM_PICK(c, 1, 1, 1, -1, 2);
        destination->shape[axis] += before + move_case_below(c, 3);
        job->move.maps[axis] =
            (dn_axis_map){(dn_map_mode)(1 + move_case_below(c, 4)),
                          step > 0 ? -before : destination->shape[axis] - before, step};
        borders |= (uint32_t)(job->move.maps[axis].mode == DN_MAP_BORDER) << axis;
    }
    return borders;
}

static void add_gather(move_case *c, move_task *task)
{
    dn_job *job = &task->job;
    dn_view *source = &job->operands[job->move.source], indices = *source;
    const int axis = (int)move_case_below(c, source->rank);
    job->move.indexing =
        (dn_indexing){.count = 1,
                      .extents = {source->shape[axis]},
                      .strides = {source->strides[axis]},
                      .mode = move_case_once_in(c, 4) ? DUNNAGE_INDEX_DROP : DUNNAGE_INDEX_WRAP};
    source->strides[axis] = 0;
    indices = random_layout(c, &indices, DUNNAGE_INT16, true);
    job->move.indexing.operand = random_operand(c, task, &indices, false);
}

/* Along one axis of the destination, so that updates meet. */
static void add_scatter(move_case *c, move_task *task)
{
    dn_job *job = &task->job;
    dn_view *destination = &job->operands[DN_DESTINATION];
    const int axis = (int)move_case_below(c, destination->rank);
    const dn_view indices = random_layout(c, destination, DUNNAGE_INT16, true);
    job->move.indexing = (dn_indexing){.operand = random_operand(c, task, &indices, false),
                                       .count = 1,
                                       .extents = {destination->shape[axis]},
                                       .strides = {destination->strides[axis]},
                                       .mode = DUNNAGE_INDEX_WRAP,
                                       .scatter = true};
    destination->strides[axis] = 0;
}

/* Replaces the case's tasks by a move that reads `source`, a view of the last buffer. */
static void make_consumer(move_case *c, const dn_view *source)
{
    c->tasks.count = 0;
    move_task *task = move_case_add_task(c, source);
    dn_job *job = &task->job;
    job->move.source = move_task_add_operand(task, source, c->buffers.count - 1);
    const int64_t read = move_case_below(c, 6);
    const uint32_t borders = read < 2 ? add_maps(c, job) : 0;
    if (read == 2 && source->rank > 0)
        add_gather(c, task);

    dunnage_dtype dtype = source->dtype;
    if (borders) {
        const dn_argument value = random_argument(c, task, dtype);
        job->steps[job->step_count++] =
            (dn_step){DN_STEP_BORDER, dtype, .a = value, .axes = borders};
    }
    if (move_case_once_in(c, 2))
        dtype = random_step(c, task, dtype, true);
    job->operands[DN_DESTINATION] = random_layout(c, &job->operands[DN_DESTINATION], dtype, false);

    const size_t added = move_case_add_buffer(c, &job->operands[DN_DESTINATION]);
    const move_buffer unused = c->buffers.items[0];
    c->buffers.items[0] = c->buffers.items[added];
    c->buffers.items[added] = unused;
    if (read == 3 && source->rank > 0 && move_case_once_in(c, 2))
        add_scatter(c, task);
}

static dn_terms terms_of(const move_case *c)
{
    dn_terms terms = {0};
    for (size_t t = 0; t < c->tasks.count; t++) {
        dn_term term = {.job = c->tasks.items[t].job};
        for (int i = 0; i < term.job.operand_count; i++)
            term.values[i] = (uint32_t)c->tasks.items[t].buffers[i];
        assert_ok(DN_ARRAY_PUSH(&terms, term));
    }
    return terms;
}

static bool is_usable(const dn_terms *parts, const dn_view *whole)
{
    for (size_t t = 0; t < parts->count; t++) {
        for (int i = 1; i < parts->items[t].job.operand_count; i++) {
            if (parts->items[t].values[i] == 0)
                return false;
        }
    }
    return dn_view_count(whole) <= MOST_ELEMENTS;
}

static dn_view whole_of(const dn_terms *parts)
{
    dn_view whole = parts->items[0].job.operands[DN_DESTINATION];
    const dn_view *last = &parts->items[parts->count - 1].job.operands[DN_DESTINATION];
    for (int axis = 0; parts->count > 1 && axis < whole.rank; axis++) {
        const int64_t distance = last->offset - whole.offset, stride = whole.strides[axis];
        int64_t extent = 0;
        for (size_t t = 0; t < parts->count; t++)
            extent += parts->items[t].job.operands[DN_DESTINATION].shape[axis];
        if (distance == (extent - last->shape[axis]) * stride) {
            whole.shape[axis] = extent;
            break;
        }
    }
    return whole;
}

static void check_law(move_case *c, const dn_terms *composed, size_t intermediate, uint64_t seed)
{
    move_buffer expected = move_buffer_clone(&c->buffers.items[0]);
    move_buffer actual = move_buffer_clone(&c->buffers.items[0]);
    reference_move(c, &expected);

    int64_t left = dn_view_count(&c->tasks.items[0].job.operands[DN_DESTINATION]);
    c->tasks.count = 0;
    for (size_t t = 0; t < composed->count; t++) {
        move_task task = {.job = composed->items[t].job};
        for (int i = 0; i < task.job.operand_count; i++) {
            task.buffers[i] = composed->items[t].values[i];
            assert_int_not_equal(task.buffers[i], intermediate);
        }
        assert_ok(dn_job_validate(&task.job));
        left -= dn_view_count(&task.job.operands[DN_DESTINATION]);
        assert_ok(DN_ARRAY_PUSH(&c->tasks, task));
    }
    reference_move(c, &actual);
    if (left != 0 || memcmp(actual.bytes, expected.bytes, expected.size) != 0) {
        move_case_print(c);
        fail_msg("seed %" PRIu64 " composes to other bytes", seed);
    }
    free(expected.bytes);
    free(actual.bytes);
}

/* Returns the share of the cases that composed. */
static double check_producers(void (*make_producer)(move_case *c))
{
    int tried = 0, composed_count = 0;
    for (uint64_t seed = 0; seed < CASES; seed++) {
        move_case c = {.random = seed};
        make_producer(&c);
        dn_terms parts = terms_of(&c), composed = {0};
        const dn_view whole = whole_of(&parts);
        if (is_usable(&parts, &whole)) {
            move_buffer produced = move_buffer_clone(&c.buffers.items[0]);
            reference_move(&c, &produced);
            const size_t intermediate = c.buffers.count;
            assert_ok(DN_ARRAY_PUSH(&c.buffers, produced));

            dn_view source = whole;
            for (int64_t left = move_case_below(&c, 5); left > 0; left--)
                change_view(&c, &source);
            make_consumer(&c, &source);
            const dn_terms consumer = terms_of(&c);
            assert_ok(dn_compose(&(dn_producer){&whole, parts.count, parts.items}, consumer.items,
                                 &composed));
            if (composed.count > 0)
                check_law(&c, &composed, intermediate, seed);
            tried++;
            composed_count += composed.count > 0;
            free(consumer.items);
        }
        free(parts.items);
        free(composed.items);
        move_case_free(&c);
    }
    print_message("%d of %d composed\n", composed_count, tried);
    return (double)composed_count / tried;
}

/* Giving up is always lawful, so each test also asks that few cases do. */

static void copies_compose(void **state)
{
    (void)state;
    assert_true(check_producers(random_copy) > 0.97);
}

static void maps_compose(void **state)
{
    (void)state;
    assert_true(check_producers(random_mapped) > 0.75);
}

static void gathers_compose(void **state)
{
    (void)state;
    assert_true(check_producers(random_gather) > 0.7);
}

static void steps_compose(void **state)
{
    (void)state;
    assert_true(check_producers(random_chain) > 0.75);
}

static void concats_compose(void **state)
{
    (void)state;
    assert_true(check_producers(random_concat) > 0.75);
}

static dn_term mapped_copy(uint32_t value, int64_t from, int64_t to, dn_axis_map map)
{
    dn_term term = {.values = {value + 1, value}};
    const dn_view source = {DUNNAGE_INT32, 1, 0, {from}, {1}},
                  destination = {DUNNAGE_INT32, 1, 0, {to}, {1}};
    dn_job_copy(&term.job, &destination, &source);
    term.job.move.maps[0] = map;
    return term;
}

static void wraps_and_edges_need_no_pieces(void **state)
{
    (void)state;
    const dn_map_mode modes[] = {DN_MAP_WRAP, DN_MAP_EDGE};
    for (size_t i = 0; i < DN_COUNT_OF(modes); i++) {
        const dn_term producer = mapped_copy(0, 5, 10, (dn_axis_map){modes[i], -2, 1});
        const dn_term consumer = mapped_copy(1, 10, 30, (dn_axis_map){modes[i], 22, -1});
        dn_term both;
        assert_true(dn_compose_pull(&producer, &consumer, &both));
        for (int64_t at = 0; at < 30; at++)
            assert_int_equal(dn_map_apply(both.job.move.maps, 5, at),
                             dn_map_apply(producer.job.move.maps, 5,
                                          dn_map_apply(consumer.job.move.maps, 10, at)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_compose),  cmocka_unit_test(maps_compose),
        cmocka_unit_test(gathers_compose), cmocka_unit_test(steps_compose),
        cmocka_unit_test(concats_compose), cmocka_unit_test(wraps_and_edges_need_no_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
