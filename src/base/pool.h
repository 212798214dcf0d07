/* A pool of threads for loops whose turns are independent. */
#ifndef DN_BASE_POOL_H
#define DN_BASE_POOL_H

#include "base/status.h"

typedef struct dn_pool dn_pool;

/* `threads` includes the caller of a loop; 0 means one for each usable core. */
dunnage_status dn_pool_create(int threads, dn_pool **pool);
void dn_pool_destroy(dn_pool *pool);

/* 1 for a NULL pool. */
int dn_pool_threads(const dn_pool *pool);

typedef void dn_pool_turn(void *context, size_t index);

/* Calls `turn` for each index below `count`, and returns when all are done. The caller takes turns
 * too, so loops may nest and threads may share a pool. With a NULL pool it takes them all. */
void dn_pool_for(dn_pool *pool, size_t count, dn_pool_turn *turn, void *context);

#endif
