/* What the scheduler's files share. Every function here runs under its lock. */
#ifndef DN_RUNTIME_SCHEDULER_STATE_H
#define DN_RUNTIME_SCHEDULER_STATE_H

#include "base/integer.h"
#include "runtime/scheduler/errors.h"

enum { DN_LEVEL_BITS = 16 };

static inline uint64_t dn_reach_point(const dn_reach *reach, int lane)
{
    return reach->places[lane] >> DN_LEVEL_BITS;
}

static inline void dn_reach_extend(dn_reach *reach, const dn_reach *other)
{
    for (int lane = 0; lane < DN_LANE_COUNT; lane++)
        reach->places[lane] = DN_MAX(reach->places[lane], other->places[lane]);
}

/* Through the commands' `next`. */
typedef struct dn_command_list {
    dn_command *first, *last;
    size_t count;
} dn_command_list;

static inline void dn_list_append(dn_command_list *list, dn_command *command)
{
    command->next = NULL;
    *(list->count++ ? &list->last->next : &list->first) = command;
    list->last = command;
}

/* NULL if there is none. */
static inline dn_command *dn_list_take(dn_command_list *list)
{
    dn_command *command = list->first;
    if (command) {
        list->first = command->next;
        list->count--;
    }
    return command;
}

/* The commands of one submission. */
typedef struct dn_load {
    dn_command_list commands;
    uint64_t after[DN_LANE_COUNT];
    uint64_t cost;
    uint32_t top_level;
    bool timed;
} dn_load;

/* A submission that has not been retired. */
typedef struct dn_flight {
    struct dn_flight *next;
    dn_batch *batch;
    dn_load load;
} dn_flight;

typedef struct dn_lane_state {
    dn_load open; /* Will take the point after `submitted`. */
    uint64_t submitted, retired;
    dn_flight *oldest, *newest, *spare;
} dn_lane_state;

/* A thread that waits, with no deadline, for the host to let a command go. */
typedef struct dn_waiter {
    struct dn_waiter *next;
    dn_thread thread;
    const dn_command *command;
    bool stuck;
} dn_waiter;

struct dn_scheduler {
    dn_backend *backend;
    dn_mutex mutex;
    dn_condition changed; /* A command has moved on, or the device is lost. */
    size_t sleepers;
    bool lost;
    char why_lost[256];

    DN_ARRAY(dn_command *) slots; /* Every command ever made, by the low half of its ticket. */
    dn_command *spare;
    uint64_t numbers, queue_numbers;
    size_t live, placed, open_ended;

    dn_hazards hazards;
    size_t stale_accesses;                /* Of commands that ended since the last pruning. */
    DN_ARRAY(dn_dependency) predecessors; /* The blockers of the command being added. */
    dn_command_list ready;                /* No longer blocked, and not yet placed or started. */

    dn_lane_state lanes[DN_LANE_COUNT];
    DN_ARRAY(dn_entry) entries;
    DN_ARRAY(size_t) level_starts;
    uint64_t kernels, barriers;

    dn_errors errors;
    size_t fallible;     /* Live commands that may raise an error. */
    atomic_bool suspect; /* There are such commands, or spoilt bytes. */

    dn_command_list tasks; /* Started, and waiting for a worker. */
    dn_condition task_added;
    DN_ARRAY(dn_thread) workers;
    size_t idle_workers, most_workers;
    bool stopping;
    dn_command *holds; /* The host commands under way. */
    dn_waiter *waiters;

    _Atomic(dunnage_trace *) trace;
    uint64_t trace_start; /* Commands with a lower number are not in it. */
};

/* scheduler.c */
dunnage_status dn_command_create(dn_scheduler *scheduler, dn_command **command);
void dn_command_drop(dn_scheduler *scheduler, dn_command *command);
/* The command with this ticket, unless it is done. */
dn_command *dn_command_find(const dn_scheduler *scheduler, uint64_t ticket);
void dn_command_retire(dn_scheduler *scheduler, dn_command *command);
/* After commands have retired: lets the hazards forget them. */
void dn_scheduler_prune(dn_scheduler *scheduler);
void dn_scheduler_update_suspect(dn_scheduler *scheduler);
void dn_scheduler_wake(dn_scheduler *scheduler);
/* DUNNAGE_DEVICE_LOST, with the message, if it is. */
dunnage_status dn_scheduler_check(const dn_scheduler *scheduler);
/* Gives the device up, for the reason in the thread's message. */
void dn_scheduler_lose(dn_scheduler *scheduler);
/* Passes a backend's status on, and gives the device up if that says so. */
dunnage_status dn_scheduler_note(dn_scheduler *scheduler, dunnage_status status);

/* depend.c */
dunnage_status dn_command_add(dn_scheduler *scheduler, dn_order *order, const char *label,
                              dn_command *command);
/* A join to hold, after whatever conflicts with the access; NULL if nothing does. */
dunnage_status dn_command_join_access(dn_scheduler *scheduler, const dn_access *access,
                                      dn_command **join);
void dn_command_release_successors(dn_scheduler *scheduler, dn_command *command);
/* Places or starts the ready commands. After a failure the rest stay ready for the next try. */
dunnage_status dn_scheduler_advance(dn_scheduler *scheduler);

/* lanes.c. Waiting lets go of the lock for a while, and may be interrupted. */
dunnage_status dn_lanes_make_way(dn_scheduler *scheduler, const dn_command *command);
void dn_lanes_place(dn_scheduler *scheduler, dn_command *command);
dunnage_status dn_lanes_flush(dn_scheduler *scheduler);
dunnage_status dn_lanes_collect(dn_scheduler *scheduler);
dunnage_status dn_lanes_wait(dn_scheduler *scheduler, dn_reach reach, uint64_t deadline);
/* Waits for all that has a place. */
dunnage_status dn_lanes_finish(dn_scheduler *scheduler);
/* Waits a little if the device is far behind. */
void dn_lanes_throttle(dn_scheduler *scheduler);
void dn_lanes_destroy(dn_scheduler *scheduler);

/* wait.c: fails if this thread holds the command back, itself or through threads that wait for it.
 */
dunnage_status dn_command_check_wait(dn_scheduler *scheduler, const dn_command *command);
/* Until the command is in this state or beyond, and its reach is done. */
dunnage_status dn_command_wait(dn_scheduler *scheduler, const dn_command *command,
                               dn_command_state state, uint64_t deadline);

/* host.c */
dunnage_status dn_workers_ensure(dn_scheduler *scheduler);
void dn_workers_take(dn_scheduler *scheduler, dn_command *task);
/* Not under the lock. */
void dn_workers_stop(dn_scheduler *scheduler);

#endif
