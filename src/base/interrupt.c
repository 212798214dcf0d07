#include "base/interrupt.h"

#include <dunnage/tools.h>

static bool (*should_stop)(void);
static _Thread_local int deferrals;

void dn_interrupt_set_poll(bool (*poll)(void))
{
    should_stop = poll;
}

bool dn_interrupt_is_possible(void)
{
    return should_stop && !deferrals;
}

dunnage_status dn_interrupt_check(void)
{
    return dn_interrupt_is_possible() && should_stop() ? DN_FAIL(DUNNAGE_TIMEOUT, "interrupted")
                                                       : DUNNAGE_OK;
}

void dn_interrupt_defer(void)
{
    deferrals++;
}

void dn_interrupt_allow(void)
{
    deferrals--;
}
