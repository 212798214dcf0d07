/* Copies within the host's memory, which transfers need on any backend. The CPU's kernels do them.
 */
#ifndef DN_BACKEND_COPIER_H
#define DN_BACKEND_COPIER_H

#include "backend/work.h"
#include "base/pool.h"

/* The threads and the instruction set with which the host copies. */
typedef struct dn_copier {
    dn_pool *pool;
    int isa;
} dn_copier;

dn_copier dn_copier_for(dn_pool *pool);

/* With `streaming`, the bytes go around the processor's caches. */
void dn_copier_copy(const dn_copier *copier, void *to, const void *from, size_t size,
                    bool streaming);

/* The work's addresses are pointers. */
void dn_copier_move(const dn_copier *copier, const dn_work *work);

#endif
