/* An epilogue gives what a move with the same steps would. */
#include "backend/cpu/kernels/epilogue.h"
#include "base/hash.h"
#include "layout/element.h"
#include "support/check.h"
#include "support/random_operands.h"
#include "support/reference_move.h"

#include <stdlib.h>

/* Mostly some of the affine form's steps, and now and then one that it lacks. */
static void add_steps(move_case *c, move_task *task)
{
    static const dn_step_op ops[] = {DN_STEP_MULTIPLY, DN_STEP_ADD, DN_STEP_ADD, DN_STEP_SUBTRACT,
                                     DN_STEP_RELU,     DN_STEP_MAX, DN_STEP_MIN};
    dn_job *job = &task->job;
    for (size_t i = 0; i < DN_COUNT_OF(ops); i++) {
        if (!move_case_once_in(c, ops[i] == DN_STEP_SUBTRACT ? 8 : 2))
            continue;
        dn_step step = {.op = ops[i], .dtype = DUNNAGE_FLOAT32};
        if (step.op == DN_STEP_MULTIPLY && move_case_once_in(c, 3)) {
            step.op = DN_STEP_DIVIDE;
            step.swapped = move_case_once_in(c, 4);
        }
        if (step.op != DN_STEP_RELU)
            step.a = random_argument(c, task, DUNNAGE_FLOAT32);
        job->steps[job->step_count++] = step;
    }
    if (job->operands[DN_DESTINATION].dtype != DUNNAGE_FLOAT32)
        job->steps[job->step_count++] =
            (dn_step){.op = DN_STEP_CAST, .dtype = job->operands[DN_DESTINATION].dtype};
}

/* Returns whether the steps were affine. */
static bool apply(const move_case *c, dn_isa isa, move_buffer *result)
{
    const move_task *task = &c->tasks.items[0];
    const dn_view *values = &task->job.operands[task->job.move.source];
    dn_work work = {.job = &task->job, .addresses = {(uintptr_t)result->bytes}};
    dn_tile tile = {.rows = values->shape[0], .columns = values->shape[1]};
    for (int i = 0; i < task->job.operand_count; i++) {
        const dn_view *view = &task->job.operands[i];
        tile.operands[i] = (dn_tile_strides){view->offset, view->strides[0], view->strides[1]};
        if (i != DN_DESTINATION)
            work.addresses[i] = (uintptr_t)c->buffers.items[task->buffers[i]].bytes;
    }
    dn_epilogue epilogue;
    dn_epilogue_prepare(&epilogue, isa, &work);
    dn_epilogue_apply(&epilogue, &tile, (const float *)c->buffers.items[1].bytes,
                      values->strides[0]);
    return epilogue.affine;
}

static void tiles_match_the_reference(void **state)
{
    (void)state;
    int affine = 0;
    for (uint64_t seed = 0; seed < 600; seed++) {
        move_case c = {.random = dn_hash_mix(seed)};
        const int64_t rows = RANDOM_PICK(&c, 1, 2, 6, 14);
        const int64_t columns = RANDOM_PICK(&c, 1, 7, 16, 37, 64, 64, 300, 2100);
        const dn_view values = {
            DUNNAGE_FLOAT32, 2, 0, {rows, columns}, {columns + move_case_below(&c, 2), 1}};
        const dunnage_dtype dtype = move_case_once_in(&c, 6) ? DUNNAGE_FLOAT16 : DUNNAGE_FLOAT32;
        const dn_view destination = random_layout(&c, &values, dtype, false);
        move_case_add_buffer(&c, &destination);
        move_task *task = move_case_add_task(&c, &destination);
        task->job.move.source = random_operand(&c, task, &values, true);
        add_steps(&c, task);

        move_buffer wanted = move_buffer_clone(&c.buffers.items[0]);
        reference_move(&c, &wanted);
        for (dn_isa isa = DN_ISA_PORTABLE; isa <= dn_cpu_detect_isa(); isa++) {
            move_buffer got = move_buffer_clone(&c.buffers.items[0]);
            affine += apply(&c, isa, &got);
            assert_memory_equal(got.bytes, wanted.bytes, got.size);
            free(got.bytes);
        }
        free(wanted.bytes);
        move_case_free(&c);
    }
    assert_true(affine > 100);
}

static void rows_are_cast_to_their_exact_length(void **state)
{
    (void)state;
    enum { COUNT = 5003 };
    static uint16_t halves[COUNT];
    static uint32_t floats[COUNT + 1];
    for (int i = 0; i < COUNT; i++)
        halves[i] = (uint16_t)(i * 13);
    for (dn_isa isa = DN_ISA_PORTABLE; isa <= dn_cpu_detect_isa(); isa++) {
        memset(floats, 0xab, sizeof floats);
        dn_cpu_cast(isa, floats, DUNNAGE_FLOAT32, halves, DUNNAGE_FLOAT16, COUNT);
        for (int i = 0; i < COUNT; i++)
            assert_int_equal(floats[i],
                             dn_element_cast(halves[i], DUNNAGE_FLOAT16, DUNNAGE_FLOAT32, false));
        assert_int_equal(floats[COUNT], 0xabababab);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_match_the_reference),
        cmocka_unit_test(rows_are_cast_to_their_exact_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
