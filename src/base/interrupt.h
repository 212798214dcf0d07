/* Giving up a long wait or computation when the host program asks. Only the Python module does; see
 * dn_interrupt_set_poll. */
#ifndef DN_BASE_INTERRUPT_H
#define DN_BASE_INTERRUPT_H

#include "base/status.h"

/* Whether dn_interrupt_check could fail on this thread now. */
bool dn_interrupt_is_possible(void);

/* DUNNAGE_TIMEOUT if the call under way should end. The poll may run the host program's code, so no
 * lock of the library's may be held. */
dunnage_status dn_interrupt_check(void);

/* These nest around what must not be given up, such as a wait before memory returns to its owner,
 * and around a wait that is made under a lock. */
void dn_interrupt_defer(void);
void dn_interrupt_allow(void);

#endif
