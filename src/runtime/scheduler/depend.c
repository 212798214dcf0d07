/* Adding a command: what it must follow, and what it sets going when it releases its successors. */
#include "runtime/scheduler/state.h"
#include "runtime/trace/trace.h"

#include <assert.h>
#include <stdlib.h>

static bool has_released(const dn_command *command)
{
    return command->state >= DN_COMMAND_RELEASED;
}

/* Only notes a blocker and makes room for the edge, so that a failure leaves no trace. */
static dunnage_status follow(dn_scheduler *scheduler, dn_command *command, dn_command *earlier,
                             bool soft)
{
    if (!earlier || earlier->seen == command->number)
        return DUNNAGE_OK;
    if (has_released(earlier)) {
        if (!soft)
            dn_reach_extend(&command->reach, &earlier->reach);
        return DUNNAGE_OK;
    }
    earlier->seen = command->number;
    DN_TRY(DN_ARRAY_RESERVE(&earlier->successors, earlier->successors.count + 1));
    return DN_ARRAY_PUSH(&scheduler->predecessors, (dn_dependency){earlier, soft});
}

static dunnage_status follow_conflicts(dn_scheduler *scheduler, dn_command *command)
{
    const dn_hazards *hazards = &scheduler->hazards;
    for (size_t i = 0; i < hazards->conflicts.count; i++) {
        dn_command *earlier = dn_command_find(scheduler, hazards->conflicts.items[i].owner);
        DN_TRY(follow(scheduler, command, earlier, false));
    }
    return DUNNAGE_OK;
}

/* Moves the held commands that have since been released, or else all, out of the list. */
static void shed_held(dn_scheduler *scheduler, dn_order *order, bool all)
{
    size_t kept = 0;
    for (size_t i = 0; i < order->held.count; i++) {
        dn_command *held = order->held.items[i];
        if (!all && !has_released(held)) {
            order->held.items[kept++] = held;
            continue;
        }
        dn_reach_extend(&order->reach, &held->reach);
        dn_command_drop(scheduler, held);
    }
    order->held.count = kept;
}

static dunnage_status follow_queue(dn_scheduler *scheduler, dn_command *command, dn_order *order,
                                   bool all)
{
    if (order->held.count == order->held.capacity) {
        shed_held(scheduler, order, false);
        DN_TRY(DN_ARRAY_RESERVE(&order->held, 2 * order->held.count + 1));
    }
    DN_TRY(follow(scheduler, command, order->fence, false));
    DN_TRY(follow(scheduler, command, order->dependencies, false));
    if (!all)
        return order->out_of_order ? DUNNAGE_OK : follow(scheduler, command, order->last, true);

    dn_reach_extend(&command->reach, &order->reach);
    for (size_t i = 0; i < order->held.count; i++)
        DN_TRY(follow(scheduler, command, order->held.items[i], false));
    return DUNNAGE_OK;
}

static void replace(dn_scheduler *scheduler, dn_command **slot, dn_command *command)
{
    command->references++;
    dn_command_drop(scheduler, *slot);
    *slot = command;
}

/* With `all`, the command follows everything in the queue, and so can stand for it. */
static void enter_queue(dn_scheduler *scheduler, dn_order *order, dn_command *command, bool all)
{
    if (all)
        shed_held(scheduler, order, true);
    if (has_released(command)) {
        dn_reach_extend(&order->reach, &command->reach);
    } else {
        command->references++;
        order->held.items[order->held.count++] = command;
    }
}

static dunnage_status begin_adding(dn_scheduler *scheduler, dn_command *command)
{
    command->number = ++scheduler->numbers;
    scheduler->predecessors.count = 0;
    return dn_scheduler_check(scheduler);
}

/* From here on nothing fails. If the command cannot be placed yet, the next wait says why. */
static void commit(dn_scheduler *scheduler, dn_command *command)
{
    for (size_t i = 0; i < scheduler->predecessors.count; i++) {
        const dn_dependency edge = scheduler->predecessors.items[i];
        edge.command->successors.items[edge.command->successors.count++] =
            (dn_dependency){command, edge.soft};
    }
    command->blockers = scheduler->predecessors.count;
    command->references++;
    if (!command->blockers) {
        dn_list_append(&scheduler->ready, command);
        (void)dn_scheduler_advance(scheduler);
    }
}

static void trace_order(dn_scheduler *scheduler, const dn_command *earlier,
                        const dn_command *command)
{
    if (scheduler->trace && earlier && earlier->number >= scheduler->trace_start)
        dn_trace_add_order(scheduler->trace, earlier->trace_index, command->trace_index);
}

static void trace_command(dn_scheduler *scheduler, const dn_order *order, const char *label,
                          dn_command *command)
{
    command->trace_index = DN_NOT_TRACED;
    if (!scheduler->trace || !label)
        return;
    command->timed = true;
    const int lane = command->kind == DN_COMMAND_DEVICE ? (int)command->lane : DN_TRACE_HOST;
    command->trace_index = dn_trace_add(scheduler->trace, label, order ? order->number : 0, lane,
                                        &command->body.accesses);
    if (!order)
        return;
    trace_order(scheduler, order->fence, command);
    trace_order(scheduler, order->dependencies, command);
    if (command->fence && order->last != order->fence)
        trace_order(scheduler, order->last, command);
}

static void trace_join(dn_scheduler *scheduler, dn_command *join)
{
    join->trace_index = scheduler->trace ? dn_trace_add_join(scheduler->trace) : DN_NOT_TRACED;
}

dunnage_status dn_command_add(dn_scheduler *scheduler, dn_order *order, const char *label,
                              dn_command *command)
{
    const dn_accesses *accesses = &command->body.accesses;
    DN_TRY(begin_adding(scheduler, command));
    if (command->kind == DN_COMMAND_TASK)
        DN_TRY(dn_workers_ensure(scheduler));
    DN_TRY(dn_hazards_find(&scheduler->hazards, accesses->count, accesses->items));
    DN_TRY(follow_conflicts(scheduler, command));
    if (order) {
        DN_TRY(follow_queue(scheduler, command, order, command->fence));
        command->in_order = !order->out_of_order;
        command->timed |= order->timed;
    }

    dn_hazards_record(&scheduler->hazards, command->ticket, accesses->count, accesses->items);
    trace_command(scheduler, order, label, command);
    command->fallible |= command->kind == DN_COMMAND_TASK;
    scheduler->fallible += command->fallible;
    scheduler->open_ended += command->open_ended;
    scheduler->kernels += command->body.kernels;
    scheduler->live++;
    dn_scheduler_update_suspect(scheduler);
    commit(scheduler, command);
    if (order) {
        enter_queue(scheduler, order, command, command->fence);
        replace(scheduler, &order->last, command);
        if (command->fence)
            replace(scheduler, &order->fence, command);
    }
    return DUNNAGE_OK;
}

static dunnage_status add_and_throttle(dn_scheduler *scheduler, dn_order *order, const char *label,
                                       dn_command *command, bool drop)
{
    dn_mutex_lock(&scheduler->mutex);
    const dunnage_status status = dn_command_add(scheduler, order, label, command);
    if (drop)
        dn_command_drop(scheduler, command);
    if (!status)
        dn_lanes_throttle(scheduler);
    dn_mutex_unlock(&scheduler->mutex);
    return status;
}

dunnage_status dn_scheduler_add(dn_scheduler *scheduler, dn_order *order, const char *label,
                                dn_command *command)
{
    return add_and_throttle(scheduler, order, label, command, true);
}

dunnage_status dn_scheduler_add_held(dn_scheduler *scheduler, dn_order *order, const char *label,
                                     dn_command *command)
{
    return add_and_throttle(scheduler, order, label, command, false);
}

void dn_command_release_successors(dn_scheduler *scheduler, dn_command *command)
{
    assert(command->blockers == 0 && !has_released(command));
    command->state = DN_COMMAND_RELEASED;
    for (size_t i = 0; i < command->successors.count; i++) {
        const dn_dependency edge = command->successors.items[i];
        if (!edge.soft)
            dn_reach_extend(&edge.command->reach, &command->reach);
        assert(edge.command->blockers > 0);
        if (--edge.command->blockers == 0)
            dn_list_append(&scheduler->ready, edge.command);
    }
    command->successors.count = 0;
}

dunnage_status dn_scheduler_advance(dn_scheduler *scheduler)
{
    DN_TRY(dn_scheduler_check(scheduler));
    while (scheduler->ready.first) {
        dn_command *command = scheduler->ready.first;
        assert(command->state == DN_COMMAND_BLOCKED && command->blockers == 0);
        if (command->kind == DN_COMMAND_DEVICE)
            DN_TRY(dn_lanes_make_way(scheduler, command));
        dn_list_take(&scheduler->ready);
        dn_scheduler_wake(scheduler);
        switch (command->kind) {
        case DN_COMMAND_DEVICE:
            dn_lanes_place(scheduler, command);
            break;
        case DN_COMMAND_TASK:
            dn_workers_take(scheduler, command);
            break;
        case DN_COMMAND_HOLD:
            command->state = DN_COMMAND_STARTED;
            break;
        case DN_COMMAND_JOIN:
            dn_command_release_successors(scheduler, command);
            dn_command_drop(scheduler, command);
            break;
        }
    }
    return DUNNAGE_OK;
}

static dunnage_status begin_join(dn_scheduler *scheduler, dn_command **join)
{
    DN_TRY(dn_command_create(scheduler, join));
    (*join)->kind = DN_COMMAND_JOIN;
    (*join)->trace_index = DN_NOT_TRACED;
    return begin_adding(scheduler, *join);
}

static dunnage_status end_join(dn_scheduler *scheduler, dunnage_status status, dn_command **join)
{
    if (status) {
        dn_command_drop(scheduler, *join);
        *join = NULL;
    } else {
        commit(scheduler, *join);
    }
    return status;
}

dunnage_status dn_command_join_access(dn_scheduler *scheduler, const dn_access *access,
                                      dn_command **join)
{
    *join = NULL;
    DN_TRY(dn_hazards_find(&scheduler->hazards, 1, access));
    if (!scheduler->hazards.conflicts.count)
        return dn_scheduler_check(scheduler);
    dunnage_status status = begin_join(scheduler, join);
    if (!status)
        status = follow_conflicts(scheduler, *join);
    return end_join(scheduler, status, join);
}

void dn_order_begin(dn_scheduler *scheduler, dn_order *order)
{
    dn_mutex_lock(&scheduler->mutex);
    order->number = ++scheduler->queue_numbers;
    dn_mutex_unlock(&scheduler->mutex);
}

void dn_order_end(dn_scheduler *scheduler, dn_order *order)
{
    dn_mutex_lock(&scheduler->mutex);
    /* With the queue gone, nobody may be left to flush. A failure is the next wait's to report. */
    if (order->last && order->last->state == DN_COMMAND_RELEASED)
        (void)dn_lanes_flush(scheduler);
    shed_held(scheduler, order, true);
    dn_command_drop(scheduler, order->last);
    dn_command_drop(scheduler, order->fence);
    dn_command_drop(scheduler, order->dependencies);
    dn_mutex_unlock(&scheduler->mutex);
    free(order->held.items);
}

static dunnage_status join_queue(dn_scheduler *scheduler, dn_order *order, dn_command **join)
{
    *join = NULL;
    dunnage_status status = begin_join(scheduler, join);
    if (!status)
        status = follow_queue(scheduler, *join, order, true);
    DN_TRY(end_join(scheduler, status, join));
    trace_join(scheduler, *join);
    trace_order(scheduler, order->last, *join);
    enter_queue(scheduler, order, *join, true);
    return DUNNAGE_OK;
}

dunnage_status dn_order_mark(dn_scheduler *scheduler, dn_order *order, bool all, dn_command **mark,
                             dn_command **last)
{
    dn_mutex_lock(&scheduler->mutex);
    dunnage_status status = DUNNAGE_OK;
    if (all || !order->out_of_order || !order->last) {
        status = join_queue(scheduler, order, mark);
    } else {
        *mark = order->last;
        order->last->references++;
    }
    if (!status && last && (*last = order->last))
        order->last->references++;
    dn_mutex_unlock(&scheduler->mutex);
    return status;
}

dunnage_status dn_order_depend_on(dn_scheduler *scheduler, dn_order *order, size_t count,
                                  dn_command *const *commands)
{
    dn_mutex_lock(&scheduler->mutex);
    dn_command *join = NULL, *kept = order->out_of_order ? NULL : order->dependencies;
    dunnage_status status = begin_join(scheduler, &join);
    for (size_t i = 0; !status && i <= count; i++)
        status = follow(scheduler, join, i < count ? commands[i] : kept, false);
    if (!end_join(scheduler, status, &join)) {
        trace_join(scheduler, join);
        for (size_t i = 0; i <= count; i++)
            trace_order(scheduler, i < count ? commands[i] : kept, join);
        dn_command_drop(scheduler, order->dependencies);
        order->dependencies = join;
    }
    dn_mutex_unlock(&scheduler->mutex);
    return status;
}
