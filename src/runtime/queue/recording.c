#include "runtime/queue/recording.h"

#include "base/integer.h"
#include "base/interrupt.h"
#include "runtime/queue/enqueue.h"

#include <stdlib.h>
#include <string.h>

struct dn_recording {
    dunnage_device *device; /* Retained. */
    dn_script *script;
    DN_ARRAY(dn_action) actions; /* One for each step. They own their tasks, calls and uses. */
    dn_storage *faults;
    dn_body whole; /* What a replay touches and costs. */
    bool frugal, keeps_errors, finished, mirrored;
};

static void destroy_script(dn_resource *resource)
{
    dn_script *script = (dn_script *)resource;
    if (script->batch)
        script->batch->backend->calls->batch_destroy(script->batch);
    for (size_t i = 0; i < script->steps.count; i++) {
        free(script->steps.items[i].label);
        dn_body_destroy(&script->steps.items[i].body);
    }
    free(script->steps.items);
    free(script->overwritten.items);
    free(script);
}

dunnage_status dn_recording_create(dunnage_device *device, bool frugal, dn_recording **recording)
{
    dn_recording *made = calloc(1, sizeof *made);
    dn_script *script = calloc(1, sizeof *script);
    if (!made || !script) {
        free(made);
        free(script);
        return DN_FAIL_MEMORY();
    }
    script->resource = (dn_resource){1, destroy_script};
    made->device = dunnage_device_retain(device);
    made->script = script;
    made->frugal = frugal;
    *recording = made;
    return DUNNAGE_OK;
}

static void for_each_storage(const dn_action *action, void (*visit)(dn_storage *storage))
{
    for (size_t i = 0; i < action->count; i++) {
        if (action->uses)
            visit(action->uses[i].storage);
        for (int operand = 0; action->tasks && operand < action->tasks[i].job.operand_count;
             operand++)
            visit(action->tasks[i].storages[operand]);
    }
}

static void retain_storage(dn_storage *storage)
{
    dn_storage_retain(storage);
}

void dn_recording_detach(dn_recording *recording)
{
    for (size_t i = 0; i < recording->actions.count; i++) {
        const dn_action *action = &recording->actions.items[i];
        for_each_storage(action, dn_storage_release);
        dn_call_release(action->call);
        free((void *)action->tasks);
        free((void *)action->uses);
    }
    free(recording->actions.items);
    memset(&recording->actions, 0, sizeof recording->actions);
}

void dn_recording_release(dn_recording *recording)
{
    if (!recording)
        return;
    dn_resource_release(&recording->script->resource);
    dn_recording_detach(recording);
    dn_body_destroy(&recording->whole);
    dn_storage_release(recording->faults);
    dunnage_device_release(recording->device);
    free(recording);
}

/* NULL if there is no memory. */
static void *duplicate(const void *items, size_t count, size_t size)
{
    void *copy = malloc(DN_MAX(count * size, 1));
    return copy && count ? memcpy(copy, items, count * size) : copy;
}

/* The action's tasks or uses are `items`, a copy that this takes over. */
static dunnage_status add(dn_recording *recording, const char *label, dn_action action, void *items)
{
    dn_script *script = recording->script;
    char *text = label ? strdup(label) : NULL;
    dunnage_status status = DUNNAGE_OK;
    if (recording->finished)
        status = DN_FAIL(DUNNAGE_INVALID_ARGUMENT, "the recording is finished");
    else if (!items || (label && !text) ||
             DN_ARRAY_RESERVE(&recording->actions, recording->actions.count + 1) ||
             DN_ARRAY_RESERVE(&script->steps, script->steps.count + 1))
        status = DN_FAIL_MEMORY();
    if (status) {
        free(items);
        free(text);
        return status;
    }
    if (action.call)
        dn_call_retain(action.call);
    for_each_storage(&action, retain_storage);
    recording->actions.items[recording->actions.count++] = action;
    script->steps.items[script->steps.count++] =
        (dn_script_step){.label = text, .body.compile_later = true};
    script->fault_count += dn_action_fault_count(&action);
    return DUNNAGE_OK;
}

dunnage_status dn_recording_add(dn_recording *recording, const char *label, size_t count,
                                const dn_task *tasks)
{
    if (dn_action_is_empty(&(dn_action){.count = count, .tasks = tasks}))
        return DUNNAGE_OK;
    dn_task *copy = duplicate(tasks, count, sizeof *tasks);
    return add(recording, label, (dn_action){.count = count, .tasks = copy}, copy);
}

dunnage_status dn_recording_add_call(dn_recording *recording, const char *label, dn_call *call,
                                     size_t count, const dn_use *uses)
{
    dn_use *copy = duplicate(uses, count, sizeof *uses);
    return add(recording, label, (dn_action){.count = count, .call = call, .uses = copy}, copy);
}

static dunnage_status prepare_steps(dn_recording *recording)
{
    dn_script *script = recording->script;
    dn_body *whole = &recording->whole;
    uint64_t faults = 0;
    if (script->fault_count) {
        const uint64_t size = script->fault_count * sizeof(dn_fault);
        const dn_memory_use use = recording->frugal ? DN_MEMORY_READBACK : DN_MEMORY_COMPUTE;
        DN_TRY(dn_storage_create(recording->device, use, size, &recording->faults));
        DN_TRY(dn_body_declare_bytes(whole, recording->faults, (dn_range){0, size},
                                     DUNNAGE_ACCESS_DISCARD));
        faults = dn_storage_address(recording->faults);
    }
    for (size_t i = 0; i < script->steps.count; i++) {
        dn_script_step *step = &script->steps.items[i];
        const dunnage_status status = dn_body_prepare(&step->body, recording->device->backend,
                                                      &recording->actions.items[i], faults);
        DN_TRY(step->label ? dn_within(step->label, status) : status);
        for (size_t k = 0; k < step->body.accesses.count; k++)
            DN_TRY(DN_ARRAY_PUSH(&whole->accesses, step->body.accesses.items[k]));
        faults += step->body.checks.count * sizeof(dn_fault);
        whole->cost += step->body.cost;
        whole->kernels += step->body.kernels;
        recording->mirrored |= step->body.mirrored.count > 0;
    }
    /* Bridging the padding between weights leaves each replay only a few ranges to track. */
    dn_accesses_merge(&whole->accesses, DN_STORAGE_ALIGNMENT - 1);
    dn_accesses_drop_written_reads(&whole->accesses);
    return DUNNAGE_OK;
}

typedef struct levelled {
    uint64_t level;
    size_t step;
} levelled;

static int compare_levels(const void *left, const void *right)
{
    const levelled *a = left, *b = right;
    if (a->level != b->level)
        return a->level < b->level ? -1 : 1;
    return a->step < b->step ? -1 : 1;
}

static dunnage_status sort_steps(const dn_script *script, levelled *order)
{
    dn_hazards hazards = {0};
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < script->steps.count; i++) {
        const dn_accesses *accesses = &script->steps.items[i].body.accesses;
        order[i].step = i;
        status = dn_hazards_level(&hazards, accesses->count, accesses->items, &order[i].level);
    }
    dn_hazards_destroy(&hazards);
    if (!status)
        qsort(order, script->steps.count, sizeof *order, compare_levels);
    return status;
}

/* False for a user's kernel, for several tasks, and where the code must also acquire memory. */
static bool find_work(const dn_action *action, dn_work *work)
{
    if (action->call || action->count != 1 || dn_action_fault_count(action))
        return false;
    const dn_task *task = action->tasks;
    *work = (dn_work){.job = &task->job};
    for (int i = 0; i < task->job.operand_count; i++) {
        if (task->storages[i]->exportable)
            return false;
        work->addresses[i] = dn_storage_address(task->storages[i]);
    }
    return true;
}

/* Gives the first step the code of both, if the backend has a kernel for that. */
static dunnage_status pair_steps(const dn_recording *recording, size_t first, size_t second,
                                 bool *paired)
{
    dn_backend *backend = recording->device->backend;
    dn_work works[2];
    if (!find_work(&recording->actions.items[first], &works[0]) ||
        !find_work(&recording->actions.items[second], &works[1]))
        return DUNNAGE_OK;
    dn_code code = {0};
    const dunnage_status status = backend->calls->prepare_pair(backend, works, &code);
    *paired = !status && code.count > 0;
    if (!*paired) {
        free(code.items);
        return status;
    }
    dn_script_step *steps = recording->script->steps.items;
    free(steps[first].body.code.items);
    steps[first].body.code = code;
    steps[second].body.code.count = 0;
    return DUNNAGE_OK;
}

/* Two steps that have a level each may do without the barrier between them. */
static dunnage_status pair_levels(const dn_recording *recording, const levelled *order,
                                  dn_entry *entries)
{
    const size_t count = recording->script->steps.count;
    for (size_t i = 1; i < count; i++) {
        bool paired = false;
        if ((i == 1 || entries[i - 1].barrier) && entries[i].barrier &&
            (i + 1 == count || entries[i + 1].barrier))
            DN_TRY(pair_steps(recording, order[i - 1].step, order[i].step, &paired));
        entries[i].barrier &= !paired;
    }
    return DUNNAGE_OK;
}

static dunnage_status record(dn_recording *recording, levelled *order, dn_entry *entries)
{
    dn_script *script = recording->script;
    dn_backend *backend = recording->device->backend;
    DN_TRY(sort_steps(script, order));
    for (size_t i = 0; i < script->steps.count; i++) {
        entries[i] = (dn_entry){.code = &script->steps.items[order[i].step].body.code,
                                .barrier = i > 0 && order[i].level != order[i - 1].level};
    }
    if (backend->calls->prepare_pair)
        DN_TRY(pair_levels(recording, order, entries));
    for (size_t i = 0; i < script->steps.count; i++)
        recording->whole.barriers += entries[i].barrier;
    if (backend->calls->compile)
        DN_TRY(backend->calls->compile(backend, recording->device->pool, script->steps.count,
                                       entries));
    DN_TRY(backend->calls->batch_create(backend, DN_LANE_COMPUTE, true, &script->batch));
    return backend->calls->batch_record(script->batch, script->steps.count, entries);
}

static bool note_overwritten(void *script, dn_range range, uint64_t value)
{
    (void)value;
    return !DN_ARRAY_PUSH(&((dn_script *)script)->overwritten, range);
}

/* Going backwards, a write makes its bytes' old values dead and a read makes them live. */
static dunnage_status find_overwritten(dn_script *script, dn_intervals *dead)
{
    for (size_t i = script->steps.count; i-- > 0;) {
        const dn_accesses *accesses = &script->steps.items[i].body.accesses;
        DN_TRY(dn_intervals_reserve(dead, 2 * accesses->count));
        for (size_t k = 0; k < accesses->count; k++) {
            if (accesses->items[k].write)
                dn_intervals_assign(dead, accesses->items[k].range, 0);
        }
        for (size_t k = 0; k < accesses->count; k++) {
            if (!accesses->items[k].write)
                dn_intervals_erase(dead, accesses->items[k].range);
        }
    }
    const bool noted =
        dn_intervals_visit(dead, (dn_range){0, UINT64_MAX}, note_overwritten, script);
    return noted ? DUNNAGE_OK : DUNNAGE_OUT_OF_MEMORY;
}

void dn_recording_keep_errors(dn_recording *recording)
{
    recording->keeps_errors = true;
}

dunnage_status dn_recording_finish(dn_recording *recording)
{
    DN_REQUIRE(!recording->finished, "the recording is finished");
    recording->finished = true;
    dn_script *script = recording->script;
    levelled *order = calloc(script->steps.count + 1, sizeof *order);
    dn_entry *entries = calloc(script->steps.count + 1, sizeof *entries);
    dn_intervals dead = {0};
    dunnage_status status = order && entries ? prepare_steps(recording) : DN_FAIL_MEMORY();
    if (!status && !recording->keeps_errors)
        status = find_overwritten(script, &dead);
    if (!status)
        status = record(recording, order, entries);
    dn_intervals_destroy(&dead);
    free(entries);
    free(order);
    return status;
}

/* The script's faults are zeroed from the command's, and copied back there, so that replays can be
 * queued behind one another and each still report its own. */
static dunnage_status prepare_replay(const dn_recording *recording, dn_command *command)
{
    dn_backend *backend = recording->device->backend;
    dn_script *script = recording->script;
    const dn_accesses *accesses = &recording->whole.accesses;
    dn_body *body = &command->body;
    DN_TRY(dn_body_keep(body, &script->resource));
    DN_TRY(DN_ARRAY_RESERVE(&body->accesses, accesses->count));
    for (size_t i = 0; i < accesses->count; i++)
        body->accesses.items[body->accesses.count++] = accesses->items[i];
    body->cost = recording->whole.cost;
    body->kernels = recording->whole.kernels;
    body->barriers = recording->whole.barriers;
    command->script = script;
    if (!recording->faults)
        return backend->calls->prepare_replay(script->batch, &body->code);

    const dn_place faults = {recording->faults->block, recording->faults->offset};
    const uint64_t size = script->fault_count * sizeof(dn_fault);
    DN_TRY(backend->calls->prepare_copy(backend, faults, command->faults, size, &body->code));
    DN_TRY(backend->calls->prepare_replay(script->batch, &body->code));
    return backend->calls->prepare_copy(backend, command->faults, faults, size, &body->code);
}

static dunnage_status replay_step_by_step(dunnage_queue *queue, const dn_recording *recording)
{
    const dn_script *script = recording->script;
    for (size_t i = 0; i < script->overwritten.count; i++)
        dn_scheduler_forget(queue->device->scheduler, script->overwritten.items[i]);
    for (size_t i = 0; i < script->steps.count; i++)
        DN_TRY(dn_queue_act(queue, script->steps.items[i].label, &recording->actions.items[i]));
    return DUNNAGE_OK;
}

bool dn_queue_is_traced(const dunnage_queue *queue)
{
    return dn_scheduler_is_traced(queue->device->scheduler);
}

dunnage_status dn_queue_replay(dunnage_queue *queue, dn_recording *recording)
{
    DN_TRY(dn_queue_check_real(queue));
    dunnage_device *device = queue->device;
    const dn_script *script = recording->script;
    DN_REQUIRE(device == recording->device, "the queue belongs to another device");
    DN_REQUIRE(recording->finished && script->batch, "the recording is not finished");
    if (dn_queue_is_traced(queue) && recording->actions.count == script->steps.count)
        return replay_step_by_step(queue, recording);

    dn_command *command;
    DN_TRY(dn_scheduler_draft(device->scheduler, script->fault_count, &command));
    dunnage_status status = prepare_replay(recording, command);
    if (!recording->mirrored)
        return dn_queue_add(queue, status, "replay", command);

    dn_interrupt_defer();
    dn_mutex_lock(&device->mirror_mutex);
    for (size_t i = 0; !status && i < script->steps.count; i++)
        status = dn_body_tell_mirrors(&script->steps.items[i].body, queue);
    status = dn_queue_add(queue, status, "replay", command);
    dn_mutex_unlock(&device->mirror_mutex);
    dn_interrupt_allow();
    return status;
}
