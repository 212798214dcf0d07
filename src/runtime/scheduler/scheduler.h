/* The scheduler: one for each device, behind all of its queues.
 *
 * A command that is added finds its predecessors, and is blocked until each of them has released
 * it. A device command releases its successors as soon as it has a place, which is a level in a
 * submission on a lane, since from then on barriers and semaphores keep the order. A host command
 * releases them when it ends. So work that the host holds back never stalls a lane.
 *
 * These calls take the lock themselves, and threads may make them at once. */
#ifndef DN_RUNTIME_SCHEDULER_H
#define DN_RUNTIME_SCHEDULER_H

#include "runtime/queue/body.h"

#include <dunnage/trace.h>

typedef struct dn_scheduler dn_scheduler;
typedef struct dn_command dn_command;

/* On each lane, the first place that is after something: a point, with a level in its low bits. */
typedef struct dn_reach {
    uint64_t places[DN_LANE_COUNT];
} dn_reach;

typedef enum dn_command_kind {
    DN_COMMAND_DEVICE,
    DN_COMMAND_TASK, /* A host task. */
    DN_COMMAND_HOLD, /* The caller's own access, which lasts until it is ended. */
    DN_COMMAND_JOIN, /* Nothing but its predecessors. */
} dn_command_kind;

typedef enum dn_command_state {
    DN_COMMAND_BLOCKED,
    DN_COMMAND_STARTED, /* A host command that may go ahead once its reach is done. */
    DN_COMMAND_RELEASED,
    DN_COMMAND_DONE,
} dn_command_state;

typedef struct dn_dependency {
    dn_command *command;
    bool soft; /* Only keeps it from overtaking: no barrier comes of it. */
} dn_dependency;

struct dn_command {
    /* Filled in by whoever drafts it. */
    dn_command_kind kind;
    dn_lane lane;
    bool fence;      /* After all of its queue's earlier commands, and before all later ones. */
    bool timed;      /* Also set by a timed queue or a trace. */
    bool open_ended; /* It waits for the application, so enqueuing must not wait for it. */
    const dn_script *script; /* What it replays, which its body keeps. */
    /* A task's, called once and outside the lock, even if it is skipped. Its body keeps the
     * context. */
    dunnage_status (*run)(void *context, bool skipped);
    void *context;

    /* The scheduler's. */
    dn_command_state state;
    bool in_order, fallible;
    uint32_t level;
    size_t references, blockers;
    uint64_t number; /* Rises with each command of the device. */
    uint64_t seen;   /* By the walk with this number. */
    size_t trace_index;
    dn_reach reach;
    dn_command *next, *next_seen;
    dn_thread holder; /* Of a host command under way. */
    struct dn_error *error;
    dn_times times;

    /* These outlive the command, for the next that takes its memory. */
    dn_body body;
    DN_ARRAY(dn_dependency) successors;
    uint64_t ticket; /* Names it to the hazards: a generation above a slot. */
    dn_place faults; /* Mapped. */
    uint64_t fault_capacity;
};

/* A queue's place among the commands. Zero-initialised but for its options; under the lock. */
typedef struct dn_order {
    bool out_of_order, timed;
    uint64_t number;             /* Of the queue, for traces. */
    dn_reach reach;              /* Of its commands so far, but for those in `held`. */
    DN_ARRAY(dn_command *) held; /* Its commands that were blocked. All of these are retained. */
    dn_command *last, *fence, *dependencies;
} dn_order;

/* `workers` is the most host tasks that run at once. */
dunnage_status dn_scheduler_create(dn_backend *backend, int workers, dn_scheduler **scheduler);

/* Blocks until all work is over, one way or another. False if the wait was interrupted. */
bool dn_scheduler_drain(dn_scheduler *scheduler);

/* Once it is drained. */
void dn_scheduler_destroy(dn_scheduler *scheduler);

/* Whether the calling thread is inside a host task, where it cannot wait for the device to close.
 */
bool dn_scheduler_in_task(void);

void dn_scheduler_count(dn_scheduler *scheduler, dunnage_counters *counters);

/* An empty device command for the compute lane, with `fault_count` zeroed faults. The caller holds
 * it until it drops it, whether or not it was added. */
dunnage_status dn_scheduler_draft(dn_scheduler *scheduler, size_t fault_count,
                                  dn_command **command);
void dn_scheduler_drop(dn_scheduler *scheduler, dn_command *command);

/* Adds a drafted command, whole or not at all, and drops it. `label` is for traces. */
dunnage_status dn_scheduler_add(dn_scheduler *scheduler, dn_order *order, const char *label,
                                dn_command *command);

/* The same, but the caller goes on holding it. */
dunnage_status dn_scheduler_add_held(dn_scheduler *scheduler, dn_order *order, const char *label,
                                     dn_command *command);

dunnage_status dn_scheduler_flush(dn_scheduler *scheduler);

/* Blocks until a command that the caller holds is done. */
dunnage_status dn_scheduler_wait(dn_scheduler *scheduler, dn_command *command, uint64_t deadline);

/* For a command that is done: its data error, if it had one. */
dunnage_status dn_command_outcome(const dn_command *command);

/* Adds a drafted command as a hold, unless this thread could never begin it, and drops it. Later
 * commands that conflict with it wait until it has been begun and ended, or has failed to begin. */
dunnage_status dn_scheduler_add_hold(dn_scheduler *scheduler, dn_command *hold);

/* Blocks until the caller may touch what the hold declares. */
dunnage_status dn_scheduler_begin_hold(dn_scheduler *scheduler, dn_command *hold);
void dn_scheduler_end_hold(dn_scheduler *scheduler, dn_command *hold);

void dn_order_begin(dn_scheduler *scheduler, dn_order *order);
void dn_order_end(dn_scheduler *scheduler, dn_order *order);

/* Gives a command to hold that is done when all the queue's commands so far are; unless `all` is
 * false and the queue is out of order, when it is the last. `last` may be NULL, or be given NULL.
 */
dunnage_status dn_order_mark(dn_scheduler *scheduler, dn_order *order, bool all, dn_command **mark,
                             dn_command **last);

dunnage_status dn_order_depend_on(dn_scheduler *scheduler, dn_order *order, size_t count,
                                  dn_command *const *commands);

/* Starts a trace, which the scheduler borrows, or with NULL waits for the device and ends the one
 * under way. `previous` is given that one. Starting a second changes nothing. */
dunnage_status dn_scheduler_swap_trace(dn_scheduler *scheduler, dunnage_trace *trace,
                                       dunnage_trace **previous);
bool dn_scheduler_is_traced(const dn_scheduler *scheduler);

/* dn_device_forget, by address. */
void dn_scheduler_forget(dn_scheduler *scheduler, dn_range range);

#endif
