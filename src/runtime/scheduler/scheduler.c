/* The scheduler's life, and that of its commands' memory. */
#include "runtime/scheduler/state.h"
#include "runtime/trace/trace.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GENERATION ((uint64_t)1 << 32)

enum { FEW_STALE_ACCESSES = 32 };

dunnage_status dn_scheduler_create(dn_backend *backend, int workers, dn_scheduler **scheduler)
{
    dn_scheduler *made = calloc(1, sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    made->backend = backend;
    made->most_workers = (size_t)workers;
    dn_mutex_init(&made->mutex);
    dn_condition_init(&made->changed);
    dn_condition_init(&made->task_added);
    *scheduler = made;
    return DUNNAGE_OK;
}

bool dn_scheduler_drain(dn_scheduler *scheduler)
{
    dn_mutex_lock(&scheduler->mutex);
    while (scheduler->live && !scheduler->lost) {
        dunnage_status status = dn_scheduler_advance(scheduler);
        if (!status)
            status = dn_lanes_finish(scheduler);
        if (status == DUNNAGE_TIMEOUT) {
            dn_mutex_unlock(&scheduler->mutex);
            return false;
        }
        if (status) {
            dn_scheduler_lose(scheduler);
        } else if (scheduler->live && !scheduler->placed && !scheduler->ready.count) {
            scheduler->sleepers++;
            dn_condition_wait(&scheduler->changed, &scheduler->mutex);
            scheduler->sleepers--;
        }
    }
    dn_mutex_unlock(&scheduler->mutex);
    dn_workers_stop(scheduler);
    return true;
}

void dn_scheduler_destroy(dn_scheduler *scheduler)
{
    if (!scheduler)
        return;
    dn_lanes_destroy(scheduler);
    for (size_t i = 0; i < scheduler->slots.count; i++) {
        dn_command *command = scheduler->slots.items[i];
        dn_error_release(command->error);
        dn_body_destroy(&command->body);
        free(command->successors.items);
        free(command);
    }
    dunnage_trace_release(scheduler->trace);
    dn_errors_destroy(&scheduler->errors, scheduler->backend);
    dn_hazards_destroy(&scheduler->hazards);
    free(scheduler->slots.items);
    free(scheduler->predecessors.items);
    free(scheduler->workers.items);
    dn_condition_destroy(&scheduler->task_added);
    dn_condition_destroy(&scheduler->changed);
    dn_mutex_destroy(&scheduler->mutex);
    free(scheduler);
}

void dn_scheduler_count(dn_scheduler *scheduler, dunnage_counters *counters)
{
    dn_mutex_lock(&scheduler->mutex);
    counters->kernels = scheduler->kernels;
    counters->barriers = scheduler->barriers;
    counters->submissions = scheduler->backend->submissions;
    dn_mutex_unlock(&scheduler->mutex);
}

void dn_scheduler_wake(dn_scheduler *scheduler)
{
    if (scheduler->sleepers)
        dn_condition_broadcast(&scheduler->changed);
}

dunnage_status dn_scheduler_check(const dn_scheduler *scheduler)
{
    return scheduler->lost ? DN_FAIL(DUNNAGE_DEVICE_LOST, "%s", scheduler->why_lost) : DUNNAGE_OK;
}

void dn_scheduler_lose(dn_scheduler *scheduler)
{
    if (scheduler->lost)
        return;
    scheduler->lost = true;
    snprintf(scheduler->why_lost, sizeof scheduler->why_lost, "the device is lost: %.200s",
             dunnage_error_message());
    /* Waits fail from now on, and their callers go on to free what the device might still use. */
    scheduler->backend->calls->halt(scheduler->backend);
    dn_scheduler_wake(scheduler);
}

dunnage_status dn_scheduler_note(dn_scheduler *scheduler, dunnage_status status)
{
    if (status != DUNNAGE_DEVICE_LOST)
        return status;
    dn_scheduler_lose(scheduler);
    return dn_scheduler_check(scheduler);
}

void dn_scheduler_update_suspect(dn_scheduler *scheduler)
{
    atomic_store_explicit(&scheduler->suspect,
                          scheduler->fallible || scheduler->errors.spoilt.count,
                          memory_order_relaxed);
}

dunnage_status dn_command_create(dn_scheduler *scheduler, dn_command **command)
{
    dn_command *made = scheduler->spare;
    if (made) {
        scheduler->spare = made->next;
        memset(made, 0, offsetof(dn_command, body));
    } else {
        DN_TRY(DN_ARRAY_RESERVE(&scheduler->slots, scheduler->slots.count + 1));
        made = calloc(1, sizeof *made);
        if (!made)
            return DN_FAIL_MEMORY();
        made->ticket = scheduler->slots.count;
        scheduler->slots.items[scheduler->slots.count++] = made;
    }
    made->references = 1;
    *command = made;
    return DUNNAGE_OK;
}

void dn_command_drop(dn_scheduler *scheduler, dn_command *command)
{
    assert(!command || command->references > 0);
    if (!command || --command->references)
        return;
    dn_error_release(command->error);
    command->error = NULL;
    dn_body_clear(&command->body);
    command->next = scheduler->spare;
    scheduler->spare = command;
}

dn_command *dn_command_find(const dn_scheduler *scheduler, uint64_t ticket)
{
    dn_command *command = scheduler->slots.items[ticket % GENERATION];
    return command->ticket == ticket ? command : NULL;
}

static bool is_live(void *scheduler, uint64_t ticket)
{
    return dn_command_find(scheduler, ticket);
}

/* Pruning walks every access, so it waits until half of them could go. */
void dn_scheduler_prune(dn_scheduler *scheduler)
{
    dn_hazards *hazards = &scheduler->hazards;
    if (!scheduler->live)
        dn_hazards_clear(hazards);
    else if (scheduler->stale_accesses >
             (hazards->reads.count + hazards->writes.count) / 2 + FEW_STALE_ACCESSES)
        dn_hazards_prune(hazards, is_live, scheduler);
    else
        return;
    scheduler->stale_accesses = 0;
}

void dn_command_retire(dn_scheduler *scheduler, dn_command *command)
{
    assert(command->state != DN_COMMAND_DONE && command->successors.count == 0);
    assert(scheduler->live > 0);
    if (dn_errors_settle(&scheduler->errors, scheduler->backend, command))
        dn_scheduler_lose(scheduler);
    scheduler->fallible -= command->fallible;
    scheduler->open_ended -= command->open_ended;
    dn_scheduler_update_suspect(scheduler);
    if (scheduler->trace && command->number >= scheduler->trace_start)
        dn_trace_set_times(scheduler->trace, command->trace_index, command->times);

    command->state = DN_COMMAND_DONE;
    command->ticket += GENERATION;
    scheduler->live--;
    scheduler->stale_accesses += command->body.accesses.count;
    dn_body_clear(&command->body);
    dn_command_drop(scheduler, command);
}

dunnage_status dn_scheduler_draft(dn_scheduler *scheduler, size_t fault_count, dn_command **command)
{
    dn_backend *backend = scheduler->backend;
    dn_command *made = NULL;
    dn_mutex_lock(&scheduler->mutex);
    dunnage_status status = dn_command_create(scheduler, &made);
    if (!status && fault_count)
        status = dn_errors_make_room(&scheduler->errors, backend, made, fault_count);
    dn_mutex_unlock(&scheduler->mutex);

    if (!status && fault_count) {
        const dn_place faults = made->faults;
        const size_t size = fault_count * sizeof(dn_fault);
        made->fallible = true;
        memset(faults.block->mapped + faults.offset, 0, size);
        status = backend->memory->flush(backend, faults.block, faults.offset, size);
    }
    if (status)
        dn_scheduler_drop(scheduler, made);
    else
        *command = made;
    return status;
}

void dn_scheduler_drop(dn_scheduler *scheduler, dn_command *command)
{
    dn_mutex_lock(&scheduler->mutex);
    dn_command_drop(scheduler, command);
    dn_mutex_unlock(&scheduler->mutex);
}

dunnage_status dn_scheduler_swap_trace(dn_scheduler *scheduler, dunnage_trace *trace,
                                       dunnage_trace **previous)
{
    dn_mutex_lock(&scheduler->mutex);
    const dunnage_status status = trace ? DUNNAGE_OK : dn_lanes_finish(scheduler);
    *previous = scheduler->trace;
    if (!trace || !*previous) {
        scheduler->trace = trace;
        scheduler->trace_start = scheduler->numbers + 1;
    }
    dn_mutex_unlock(&scheduler->mutex);
    return status;
}

bool dn_scheduler_is_traced(const dn_scheduler *scheduler)
{
    return scheduler->trace;
}
