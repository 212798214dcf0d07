/* Each thread's room for buffers that are too large for its stack, which may be 128 KiB in all. */
#ifndef DN_BASE_WORKSPACE_H
#define DN_BASE_WORKSPACE_H

#include <stddef.h>

/* What a thread may hold at one time. */
enum { DN_WORKSPACE_BYTES = 512 << 10 };

/* Uninitialised memory, aligned to a line of cache. It cannot fail: threads for which the system
 * has no memory take turns with one spare. So a thread that holds some must not wait for another.
 */
__attribute__((malloc, returns_nonnull)) void *dn_workspace_take(size_t size);

/* Also gives back whatever this thread has taken since. */
void dn_workspace_give_back(void *taken);

#endif
