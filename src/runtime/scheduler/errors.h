/* Data errors, and the bytes that they have spoilt. Commands are settled as they end, in an order
 * that their dependencies allow, so an error spreads to exactly what follows from it and costs
 * nothing until there is one. All of it is under the scheduler's lock. */
#ifndef DN_RUNTIME_SCHEDULER_ERRORS_H
#define DN_RUNTIME_SCHEDULER_ERRORS_H

#include "runtime/scheduler/scheduler.h"

typedef struct dn_error {
    size_t references;
    size_t index; /* In `known`, while it is there. */
    bool in_use;  /* For the sweep. */
    dunnage_status status;
    char message[];
} dn_error;

/* Zero-initialised, there are none. */
typedef struct dn_errors {
    dn_intervals spoilt;        /* The values are places in `known`. */
    DN_ARRAY(dn_error *) known; /* Retained; NULL where one was swept. */
    size_t vacant;              /* No place before this one is NULL. */

    DN_ARRAY(dn_block *) pages; /* Of faults. */
    uint64_t page_used;
} dn_errors;

void dn_errors_destroy(dn_errors *errors, dn_backend *backend);
void dn_error_release(dn_error *error);

/* Gives the command room for this many faults. */
dunnage_status dn_errors_make_room(dn_errors *errors, dn_backend *backend, dn_command *command,
                                   size_t count);

/* An error in the bytes that these accesses read, or NULL. */
dn_error *dn_errors_find(const dn_errors *errors, size_t count, const dn_access *accesses);

dunnage_status dn_errors_clear(dn_errors *errors, dn_range range);

/* Gives the command an error of its own. */
dunnage_status dn_errors_raise(dn_errors *errors, dn_command *command, dunnage_status status,
                               const char *message);

/* For a command that has ended: finds its error, and spoils or clears what it wrote. A failure
 * means that errors can no longer be tracked. */
dunnage_status dn_errors_settle(dn_errors *errors, dn_backend *backend, dn_command *command);

#endif
