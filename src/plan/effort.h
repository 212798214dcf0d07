/* Work is counted in steps rather than timed, so that a plan does not depend on the machine. */
#ifndef DN_PLAN_EFFORT_H
#define DN_PLAN_EFFORT_H

#include "base/integer.h"
#include "base/interrupt.h"

#include <dunnage/tools.h>

typedef struct dn_effort {
    uint64_t steps;
    uint64_t deadline;  /* On dn_clock_now; 0 for none. */
    uint64_t next_look; /* The step at which to read the clock, and poll for interruption, again. */
    dunnage_status interruption;
    bool late;
} dn_effort;

/* Whether work that may run until step `limit` should go on. */
static inline bool dn_effort_left(dn_effort *effort, uint64_t limit)
{
    enum { STEPS_BETWEEN_LOOKS = 1 << 17 };
    if (effort->steps >= effort->next_look && !effort->interruption) {
        effort->next_look = effort->steps + STEPS_BETWEEN_LOOKS;
        effort->interruption = dn_interrupt_check();
        effort->late =
            effort->interruption || (effort->deadline && dn_clock_now() >= effort->deadline);
    }
    return effort->steps < limit && !effort->late;
}

/* The limit for a task that may take `steps`, within work that ends at `limit`. */
static inline uint64_t dn_effort_share(const dn_effort *effort, uint64_t steps, uint64_t limit)
{
    return limit > effort->steps ? effort->steps + DN_MIN(steps, limit - effort->steps) : limit;
}

#endif
