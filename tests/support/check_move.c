#include "support/check_move.h"

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/move/turns.h"
#include "layout/element.h"
#include "runtime/memory/tensor.h"
#include "runtime/queue/queue.h"
#include "support/random_operands.h"
#include "support/reference_move.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct outcome {
    move_buffer result;
    bool faults;
} outcome;

bool is_cpu_device(const test_device *device)
{
    return strcmp(device->id, "cpu") == 0;
}

/* Whether the job makes new numbers, and so NaNs of either sign. */
static bool computes(const dn_job *job)
{
    for (int s = 0; s < job->step_count; s++) {
        const dn_step_op op = job->steps[s].op;
        if (dn_steps[op].function || op == DN_STEP_QUANTIZE || op == DN_STEP_DEQUANTIZE)
            return true;
    }
    return job->move.indexing.reduction != DUNNAGE_SCATTER_REPLACE;
}

static bool is_close_enough(const dn_job *job, bool on_cpu, uint64_t got, uint64_t wanted)
{
    const dunnage_dtype dtype = job->operands[DN_DESTINATION].dtype;
    if (!dn_dtype_is_float(dtype) || !computes(job))
        return false;
    const double x = dn_element_to_double(got, dtype), y = dn_element_to_double(wanted, dtype);
    if (isnan(x) && isnan(y))
        return true;
    /* Vulkan lets arithmetic flush denormals and lose the sign of zero. */
    if (!on_cpu && fabs(x) < FLT_MIN && fabs(y) < FLT_MIN)
        return true;

    const dn_step_op op = job->step_count ? job->steps[job->step_count - 1].op : DN_STEP_SET;
    if (!step_is_approximate(op, dtype))
        return false;
    const double tolerance = dtype == DUNNAGE_FLOAT64 ? 1e-12 : on_cpu ? 1e-6 : 3e-5;
    /* Far below zero, SiLU is x times a sigmoid that is a denormal. */
    if (op == DN_STEP_SILU && dtype != DUNNAGE_FLOAT64 && fabs(x - y) < FLT_MIN)
        return true;
    const bool cancels = op == DN_STEP_GELU || op == DN_STEP_GELU_TANH ||
                         op == DN_STEP_HARD_SWISH || op == DN_STEP_HARD_SIGMOID;
    return got - wanted + 1 <= 2 ||
           (isfinite(y) && fabs(x - y) <= tolerance * (fabs(y) + (cancels ? 0.5 : 0)));
}

static bool agrees(const move_case *c, const char *where, bool on_cpu, const outcome *got,
                   const outcome *wanted)
{
    if (got->faults != wanted->faults) {
        print_error("On %s, a fault is %s.\n", where, got->faults ? "raised in error" : "missed");
        return false;
    }
    if (!got->result.bytes || !memcmp(got->result.bytes, wanted->result.bytes, got->result.size))
        return true;

    const dn_job *job = &c->tasks.items[0].job;
    const dunnage_dtype dtype = job->operands[DN_DESTINATION].dtype;
    int64_t wrong = 0;
    for (int64_t i = 0; i < move_buffer_count(&got->result, dtype); i++) {
        const uint64_t x = move_buffer_get(&got->result, dtype, i);
        const uint64_t y = move_buffer_get(&wanted->result, dtype, i);
        if (x != y && !is_close_enough(job, on_cpu, x, y) && wrong++ < 4)
            print_error("On %s, position %" PRId64 " holds 0x%" PRIx64 " (%.9g), not 0x%" PRIx64
                        " (%.9g); it held 0x%" PRIx64 ".\n",
                        where, i, x, dn_element_to_double(x, dtype), y,
                        dn_element_to_double(y, dtype),
                        move_buffer_get(&c->buffers.items[0], dtype, i));
    }
    if (wrong)
        print_error("%" PRId64 " positions are wrong.\n", wrong);
    return wrong == 0;
}

/* Runs the tasks from `first` to before `end`, `together` in each command. */
static dunnage_status run_tasks(const test_device *device, const move_case *c, size_t first,
                                size_t end, size_t together, move_buffer *result)
{
    dunnage_tensor **tensors = test_calloc(c->buffers.count, sizeof(dunnage_tensor *));
    for (size_t i = 0; i < c->buffers.count; i++) {
        const move_buffer *buffer = &c->buffers.items[i];
        assert_ok(dunnage_tensor_create(device->device, DUNNAGE_UINT8,
                                        DUNNAGE_LIST((int64_t)buffer->size), NULL, &tensors[i]));
        assert_ok(dunnage_tensor_write(device->queue, tensors[i], buffer->bytes, buffer->size));
    }
    dn_task *tasks = test_calloc(c->tasks.count, sizeof *tasks);
    for (size_t t = 0; t < c->tasks.count; t++) {
        tasks[t].job = c->tasks.items[t].job;
        for (int i = 0; i < tasks[t].job.operand_count; i++)
            tasks[t].storages[i] = tensors[c->tasks.items[t].buffers[i]]->storage;
    }

    *result = move_buffer_clone(&c->buffers.items[0]);
    dunnage_status status = DUNNAGE_OK;
    for (size_t t = first; !status && t < end; t += together)
        status = dn_queue_run(device->queue, together, tasks + t);
    if (!status)
        status = dunnage_tensor_read(device->queue, tensors[0], result->bytes, result->size);
    if (status) {
        free(result->bytes);
        *result = (move_buffer){0};
    }
    for (size_t i = 0; i < c->buffers.count; i++)
        dunnage_tensor_release(tensors[i]);
    test_free(tasks);
    test_free(tensors);
    return status;
}

dunnage_status run_tasks_in_turn(const test_device *device, const move_case *c, size_t first,
                                 size_t end, move_buffer *result)
{
    return run_tasks(device, c, first, end, 1, result);
}

static dunnage_status run_queued(const test_device *device, const move_case *c, outcome *got)
{
    const size_t count = c->tasks.count;
    const dunnage_status status = run_tasks(device, c, 0, count, count, &got->result);
    got->faults = status == DUNNAGE_OUT_OF_RANGE;
    return got->faults ? DUNNAGE_OK : status;
}

static outcome run_directly(const dn_cpu *cpu, const move_case *c)
{
    outcome got = {.result = move_buffer_clone(&c->buffers.items[0])};
    dn_fault fault = {0};
    dn_work *works = test_calloc(c->tasks.count, sizeof *works);
    for (size_t t = 0; t < c->tasks.count; t++) {
        const move_task *task = &c->tasks.items[t];
        works[t] = (dn_work){.job = &task->job, .fault = (uintptr_t)&fault};
        for (int i = 0; i < task->job.operand_count; i++)
            works[t].addresses[i] =
                (uintptr_t)(task->buffers[i] ? c->buffers.items[task->buffers[i]].bytes
                                             : got.result.bytes);
    }
    dn_cpu_move(cpu, c->tasks.count, works);
    test_free(works);
    got.faults = fault.raised;
    return got;
}

/* Each with plain stores, and with the streaming that only large moves would get. */
static bool check_each_isa(const move_case *c, const outcome *wanted)
{
    dn_pool *pool = NULL;
    if (wanted->result.size > DN_LEAST_TURN_BYTES)
        assert_ok(dn_pool_create(3, &pool));
    bool right = true;
    for (dn_isa isa = DN_ISA_PORTABLE; isa <= dn_cpu_detect_isa(); isa++) {
        for (int streaming = 0; right && streaming <= 1; streaming++) {
            const outcome got = run_directly(&(dn_cpu){pool, isa, .streaming_bytes = streaming}, c);
            right = agrees(c, dn_isa_name(isa), true, &got, wanted);
            if (!right && streaming)
                print_error("That is with streaming stores.\n");
            free(got.result.bytes);
        }
    }
    dn_pool_destroy(pool);
    return right;
}

/* A GPU need not compute in float64, or update an element of 64 bits atomically. */
static bool may_be_refused(const dn_job *job)
{
    dunnage_dtype dtype = job->operands[job->move.source].dtype;
    for (int s = 0; s < job->step_count; dtype = job->steps[s++].dtype) {
        if (dtype == DUNNAGE_FLOAT64 && dn_steps[job->steps[s].op].function)
            return true;
    }
    return job->move.indexing.reduction && dunnage_dtype_bits(dtype) == 64;
}

bool check_move(const test_device *device, move_case *c)
{
    const bool on_cpu = is_cpu_device(device);
    outcome got, wanted = {.result = move_buffer_clone(&c->buffers.items[0])};
    wanted.faults = reference_move(c, &wanted.result);

    const dunnage_status status = run_queued(device, c, &got);
    bool right;
    if (status) {
        right = status == DUNNAGE_UNSUPPORTED && !on_cpu && may_be_refused(&c->tasks.items[0].job);
        if (!right)
            print_error("On %s: %s\n", device->id, dunnage_error_message());
    } else {
        right =
            agrees(c, device->id, on_cpu, &got, &wanted) && (!on_cpu || check_each_isa(c, &wanted));
    }
    if (!right)
        move_case_print(c);
    free(got.result.bytes);
    free(wanted.result.bytes);
    move_case_free(c);
    return right;
}
