/* How a move is shared among threads. */
#ifndef DN_BACKEND_CPU_MOVE_TURNS_H
#define DN_BACKEND_CPU_MOVE_TURNS_H

#include "base/integer.h"
#include "base/pool.h"

enum {
    /* Copying less than this takes no longer than handing it to another core. */
    DN_LEAST_TURN_BYTES = 256 << 10,
    /* So that a thread that starts late, or is held up, leaves its share to the others. */
    DN_TURNS_PER_THREAD = 4,
};

/* How many of `count` pieces one turn takes, if each costs as much as copying `bytes`. */
static inline int64_t dn_turn_length(const dn_pool *pool, int64_t count, int64_t bytes)
{
    const int threads = dn_pool_threads(pool);
    if (threads == 1)
        return count;
    return DN_MAX(dn_divide_up(count, (int64_t)threads * DN_TURNS_PER_THREAD),
                  dn_divide_up(DN_LEAST_TURN_BYTES, bytes));
}

#endif
