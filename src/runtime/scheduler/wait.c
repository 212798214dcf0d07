/* Waiting for a command, or for the work on some bytes. */
#include "runtime/scheduler/state.h"

/* Marks the host command and all that it blocks. */
static void mark_blocked(dn_command *hold, uint64_t walk)
{
    hold->seen = walk;
    hold->next_seen = NULL;
    for (dn_command *stack = hold; stack;) {
        const dn_command *command = stack;
        stack = stack->next_seen;
        for (size_t i = 0; i < command->successors.count; i++) {
            dn_command *blocked = command->successors.items[i].command;
            if (blocked->seen == walk)
                continue;
            blocked->seen = walk;
            blocked->next_seen = stack;
            stack = blocked;
        }
    }
}

/* While this thread waits, what it holds stays held. So does what is held by a thread that waits
 * for any of that, and so on. If the chain comes back to the command, the wait could never end. */
dunnage_status dn_command_check_wait(dn_scheduler *scheduler, const dn_command *command)
{
    const uint64_t walk = ++scheduler->numbers;
    for (dn_waiter *waiter = scheduler->waiters; waiter; waiter = waiter->next)
        waiter->stuck = false;
    dn_waiter self = {.thread = dn_thread_self()};
    for (dn_waiter *stuck = &self; stuck;) {
        stuck->stuck = true;
        for (dn_command *hold = scheduler->holds; hold; hold = hold->next) {
            if (hold->seen != walk && dn_thread_equal(hold->holder, stuck->thread))
                mark_blocked(hold, walk);
        }
        stuck = scheduler->waiters;
        while (stuck && (stuck->stuck || stuck->command->seen != walk))
            stuck = stuck->next;
    }
    DN_REQUIRE(command->seen != walk,
               "this wait could never end: the work is held back by an accessor that this thread "
               "has open, or by the host task that it is running");
    return DUNNAGE_OK;
}

static dunnage_status sleep_until(dn_scheduler *scheduler, const dn_command *command,
                                  dn_command_state state, uint64_t deadline)
{
    for (bool in_time = true; command->state < state;) {
        if (!in_time)
            return DUNNAGE_TIMEOUT;
        scheduler->sleepers++;
        in_time = dn_condition_wait_until(&scheduler->changed, &scheduler->mutex, deadline);
        scheduler->sleepers--;
        DN_TRY(dn_scheduler_advance(scheduler));
    }
    return DUNNAGE_OK;
}

static dunnage_status wait_for_host(dn_scheduler *scheduler, const dn_command *command,
                                    dn_command_state state, uint64_t deadline)
{
    /* The device should not stand idle meanwhile. */
    DN_TRY(dn_lanes_flush(scheduler));
    if (deadline != DN_NEVER)
        return sleep_until(scheduler, command, state, deadline);

    DN_TRY(dn_command_check_wait(scheduler, command));
    dn_waiter self = {.next = scheduler->waiters, .thread = dn_thread_self(), .command = command};
    scheduler->waiters = &self;
    const dunnage_status status = sleep_until(scheduler, command, state, deadline);
    dn_waiter **link = &scheduler->waiters;
    while (*link != &self)
        link = &(*link)->next;
    *link = self.next;
    return status;
}

dunnage_status dn_command_wait(dn_scheduler *scheduler, const dn_command *command,
                               dn_command_state state, uint64_t deadline)
{
    dunnage_status status = dn_scheduler_advance(scheduler);
    if (!status && command->state < state)
        status = wait_for_host(scheduler, command, state, deadline);
    if (!status)
        status = dn_lanes_wait(scheduler, command->reach, deadline);
    return status == DUNNAGE_TIMEOUT ? DN_FAIL(status, "the command is not done yet") : status;
}

dunnage_status dn_scheduler_wait(dn_scheduler *scheduler, dn_command *command, uint64_t deadline)
{
    dn_mutex_lock(&scheduler->mutex);
    const dunnage_status status =
        dn_command_wait(scheduler, command, DN_COMMAND_RELEASED, deadline);
    dn_mutex_unlock(&scheduler->mutex);
    return status;
}

/* For the host's access to bytes that no command is using. */
static dunnage_status settle_access(dn_scheduler *scheduler, const dn_access *access)
{
    const dn_error *error = dn_errors_find(&scheduler->errors, 1, access);
    if (error)
        return DN_FAIL(error->status, "%s", error->message);
    if (access->write) {
        DN_TRY(dn_errors_clear(&scheduler->errors, access->range));
        dn_scheduler_update_suspect(scheduler);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_device_await(dunnage_device *device, const dn_block *block, dn_range range,
                               bool write)
{
    dn_scheduler *scheduler = device->scheduler;
    const dn_access access = {dn_range_shift(range, block->address), write, 0};
    dn_command *join;
    dn_mutex_lock(&scheduler->mutex);
    dunnage_status status = dn_command_join_access(scheduler, &access, &join);
    if (join)
        status = dn_command_wait(scheduler, join, DN_COMMAND_RELEASED, DN_NEVER);
    dn_command_drop(scheduler, join);
    if (!status)
        status = settle_access(scheduler, &access);
    dn_mutex_unlock(&scheduler->mutex);
    return status;
}

static bool is_done(void *scheduler, dn_range range, uint64_t ticket)
{
    (void)range;
    return !dn_command_find(scheduler, ticket);
}

static bool is_unused(dn_scheduler *scheduler, const dn_access *access)
{
    const dn_hazards *hazards = &scheduler->hazards;
    return dn_intervals_visit(&hazards->writes, access->range, is_done, scheduler) &&
           (!access->write ||
            dn_intervals_visit(&hazards->reads, access->range, is_done, scheduler));
}

bool dn_device_is_idle(dunnage_device *device, const dn_block *block, dn_range range, bool write)
{
    dn_scheduler *scheduler = device->scheduler;
    const dn_access access = {dn_range_shift(range, block->address), write, 0};
    dn_mutex_lock(&scheduler->mutex);
    const bool unused = is_unused(scheduler, &access) ||
                        (!dn_lanes_collect(scheduler) && is_unused(scheduler, &access));
    const bool idle = unused && !scheduler->lost && !settle_access(scheduler, &access);
    dn_mutex_unlock(&scheduler->mutex);
    return idle;
}

/* Without memory for this an old error may stay behind, which errs on the safe side. */
void dn_scheduler_forget(dn_scheduler *scheduler, dn_range range)
{
    if (!atomic_load_explicit(&scheduler->suspect, memory_order_relaxed))
        return;
    const dn_access access = {range, true, range.end - range.begin};
    dn_command *marker = NULL;
    dn_mutex_lock(&scheduler->mutex);
    if (is_unused(scheduler, &access))
        (void)settle_access(scheduler, &access);
    else if (!dn_command_create(scheduler, &marker) &&
             !DN_ARRAY_PUSH(&marker->body.accesses, access))
        (void)dn_command_add(scheduler, NULL, NULL, marker);
    dn_command_drop(scheduler, marker);
    dn_mutex_unlock(&scheduler->mutex);
}

void dn_device_forget(dunnage_device *device, const dn_block *block, dn_range range)
{
    dn_scheduler_forget(device->scheduler, dn_range_shift(range, block->address));
}
