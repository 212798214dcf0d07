/* Commands that the host carries out: tasks, on threads started as they are needed, and holds. */
#include "runtime/scheduler/state.h"

#include <dunnage/tools.h>

enum { RETRY_NANOSECONDS = 10000000 };

static _Thread_local bool in_task;

bool dn_scheduler_in_task(void)
{
    return in_task;
}

static void begin_on_host(dn_scheduler *scheduler, dn_command *command)
{
    command->holder = dn_thread_self();
    command->next = scheduler->holds;
    scheduler->holds = command;
    if (command->timed)
        command->times.start = dn_clock_now();
}

static void end_on_host(dn_scheduler *scheduler, dn_command *command)
{
    if (command->timed)
        command->times.end = dn_clock_now();
    dn_command **link = &scheduler->holds;
    while (*link != command)
        link = &(*link)->next;
    *link = command->next;

    const bool held_others = command->successors.count > 0;
    dn_command_release_successors(scheduler, command);
    dn_command_retire(scheduler, command);
    dn_scheduler_prune(scheduler);
    /* Their queues may have been flushed long ago. A failure is the next wait's to report. */
    if (held_others && !dn_scheduler_advance(scheduler))
        (void)dn_lanes_flush(scheduler);
    dn_scheduler_wake(scheduler);
}

static void run_task(dn_scheduler *scheduler, dn_command *task)
{
    /* Nobody is there to tell of a submission that failed, so it is tried until it succeeds. */
    while (dn_lanes_wait(scheduler, task->reach, DN_NEVER)) {
        if (scheduler->lost)
            return;
        dn_condition_wait_until(&scheduler->changed, &scheduler->mutex,
                                dn_deadline_in(RETRY_NANOSECONDS));
    }

    begin_on_host(scheduler, task);
    const dn_accesses *accesses = &task->body.accesses;
    const bool skipped = dn_errors_find(&scheduler->errors, accesses->count, accesses->items);
    dn_mutex_unlock(&scheduler->mutex);
    const dunnage_status status = task->run(task->context, skipped);
    dn_mutex_lock(&scheduler->mutex);
    if (status && dn_errors_raise(&scheduler->errors, task, status, dunnage_error_message()))
        dn_scheduler_lose(scheduler);
    end_on_host(scheduler, task);
}

static void *work(void *context)
{
    dn_scheduler *scheduler = context;
    in_task = true;
    dn_mutex_lock(&scheduler->mutex);
    while (!scheduler->stopping) {
        dn_command *task = dn_list_take(&scheduler->tasks);
        if (!task) {
            dn_condition_wait(&scheduler->task_added, &scheduler->mutex);
            continue;
        }
        scheduler->idle_workers--;
        run_task(scheduler, task);
        scheduler->idle_workers++;
    }
    dn_mutex_unlock(&scheduler->mutex);
    return NULL;
}

static dunnage_status start_worker(dn_scheduler *scheduler)
{
    DN_TRY(DN_ARRAY_RESERVE(&scheduler->workers, scheduler->most_workers));
    DN_TRY(dn_thread_start(work, scheduler, &scheduler->workers.items[scheduler->workers.count]));
    scheduler->workers.count++;
    scheduler->idle_workers++;
    return DUNNAGE_OK;
}

dunnage_status dn_workers_ensure(dn_scheduler *scheduler)
{
    return scheduler->workers.count ? DUNNAGE_OK : start_worker(scheduler);
}

void dn_workers_take(dn_scheduler *scheduler, dn_command *task)
{
    task->state = DN_COMMAND_STARTED;
    dn_list_append(&scheduler->tasks, task);
    /* One worker is enough to get through them, so it is no failure if another cannot start. */
    if (scheduler->tasks.count > scheduler->idle_workers &&
        scheduler->workers.count < scheduler->most_workers)
        (void)start_worker(scheduler);
    dn_condition_signal(&scheduler->task_added);
}

void dn_workers_stop(dn_scheduler *scheduler)
{
    dn_mutex_lock(&scheduler->mutex);
    scheduler->stopping = true;
    dn_condition_broadcast(&scheduler->task_added);
    dn_mutex_unlock(&scheduler->mutex);
    while (scheduler->workers.count)
        dn_thread_join(scheduler->workers.items[--scheduler->workers.count]);

    /* Only a lost device leaves any. */
    for (size_t i = 0; i < scheduler->slots.count; i++) {
        const dn_command *task = scheduler->slots.items[i];
        if (task->references && task->kind == DN_COMMAND_TASK && task->state != DN_COMMAND_DONE)
            (void)task->run(task->context, true);
    }
}

/* Later commands rely on the hold to order them after its predecessors, so it cannot just go. It
 * becomes a device command that does nothing. */
static void abandon(dn_scheduler *scheduler, dn_command *hold)
{
    hold->kind = DN_COMMAND_DEVICE;
    hold->body.accesses.count = 0;
    hold->timed = false;
    if (hold->state == DN_COMMAND_STARTED) {
        hold->state = DN_COMMAND_BLOCKED;
        dn_list_append(&scheduler->ready, hold);
        dn_scheduler_wake(scheduler);
    }
}

static dunnage_status acquire(dn_scheduler *scheduler, dn_command *hold)
{
    DN_TRY(dn_command_wait(scheduler, hold, DN_COMMAND_STARTED, DN_NEVER));
    const dn_accesses *accesses = &hold->body.accesses;
    const dn_error *error = dn_errors_find(&scheduler->errors, accesses->count, accesses->items);
    return error ? DN_FAIL(error->status, "%s", error->message) : DUNNAGE_OK;
}

dunnage_status dn_scheduler_add_hold(dn_scheduler *scheduler, dn_command *hold)
{
    dn_mutex_lock(&scheduler->mutex);
    hold->kind = DN_COMMAND_HOLD;
    dunnage_status status = dn_command_add(scheduler, NULL, "host accessor", hold);
    if (!status && (status = dn_command_check_wait(scheduler, hold)))
        abandon(scheduler, hold);
    dn_command_drop(scheduler, hold);
    dn_mutex_unlock(&scheduler->mutex);
    return status;
}

dunnage_status dn_scheduler_begin_hold(dn_scheduler *scheduler, dn_command *hold)
{
    dn_mutex_lock(&scheduler->mutex);
    const dunnage_status status = acquire(scheduler, hold);
    if (status)
        abandon(scheduler, hold);
    else
        begin_on_host(scheduler, hold);
    dn_mutex_unlock(&scheduler->mutex);
    return status;
}

void dn_scheduler_end_hold(dn_scheduler *scheduler, dn_command *hold)
{
    dn_mutex_lock(&scheduler->mutex);
    end_on_host(scheduler, hold);
    dn_mutex_unlock(&scheduler->mutex);
}
