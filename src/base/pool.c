#include "base/pool.h"

#include "base/pages.h"
#include "base/thread.h"

#include <dunnage/tools.h>

#include <stdatomic.h>
#include <stdlib.h>

enum {
    MOST_THREADS = 1024,
    CACHE_LINE = 64,
    /* Waking a thread takes about 50 µs, and a model's loops follow each other faster than that. */
    SPIN_NANOSECONDS = 200000,
    /* Loops that can be shared at once. One more than that is run by its caller alone. */
    SEAT_COUNT = 16,
};

typedef struct loop {
    _Alignas(CACHE_LINE) atomic_size_t next;
    size_t count;
    dn_pool_turn *turn;
    void *context;
} loop;

/* Where a loop is offered. A helper counts itself in before it looks at the offer, so a caller who
 * has withdrawn the offer and then sees no helper knows that none can still come. */
typedef struct seat {
    _Alignas(CACHE_LINE) atomic_bool taken;
    _Atomic(loop *) offer;
    atomic_int helpers;
} seat;

struct dn_pool {
    seat seats[SEAT_COUNT];
    atomic_uint offers; /* Counts them, so that a change means work. */
    atomic_int sleeping_workers, sleeping_callers;
    atomic_bool stopping;

    dn_mutex mutex;
    dn_condition offered, deserted;
    int worker_count;
    dn_thread *workers;
};

static void take_turns(loop *shared)
{
    size_t index;
    while ((index = atomic_fetch_add_explicit(&shared->next, 1, memory_order_relaxed)) <
           shared->count)
        shared->turn(shared->context, index);
}

static void wake_all(dn_pool *pool, dn_condition *condition)
{
    dn_mutex_lock(&pool->mutex);
    dn_mutex_unlock(&pool->mutex);
    dn_condition_broadcast(condition);
}

static void help(dn_pool *pool, seat *at)
{
    if (!atomic_load(&at->offer))
        return;
    atomic_fetch_add(&at->helpers, 1);
    loop *shared = atomic_load(&at->offer);
    if (shared)
        take_turns(shared);
    if (atomic_fetch_sub(&at->helpers, 1) == 1 && atomic_load(&pool->sleeping_callers))
        wake_all(pool, &pool->deserted);
}

/* Relaxes, and says whether spinning is still worth it. `*deadline` starts at 0. */
static bool keep_spinning(unsigned turn, uint64_t *deadline)
{
    dn_thread_relax(turn);
    if (turn % 16 != 15)
        return true;
    const uint64_t now = dn_clock_now();
    if (!*deadline)
        *deadline = now + SPIN_NANOSECONDS;
    return now < *deadline;
}

static void await_offer(dn_pool *pool, unsigned seen)
{
    uint64_t deadline = 0;
    for (unsigned turn = 0; seen && keep_spinning(turn, &deadline); turn++) {
        if (atomic_load(&pool->offers) != seen)
            return;
    }
    dn_mutex_lock(&pool->mutex);
    atomic_fetch_add(&pool->sleeping_workers, 1);
    while (atomic_load(&pool->offers) == seen)
        dn_condition_wait(&pool->offered, &pool->mutex);
    atomic_fetch_sub(&pool->sleeping_workers, 1);
    dn_mutex_unlock(&pool->mutex);
}

static void await_helpers(dn_pool *pool, seat *at)
{
    uint64_t deadline = 0;
    for (unsigned turn = 0; atomic_load(&at->helpers); turn++) {
        if (keep_spinning(turn, &deadline))
            continue;
        dn_mutex_lock(&pool->mutex);
        atomic_fetch_add(&pool->sleeping_callers, 1);
        while (atomic_load(&at->helpers))
            dn_condition_wait(&pool->deserted, &pool->mutex);
        atomic_fetch_sub(&pool->sleeping_callers, 1);
        dn_mutex_unlock(&pool->mutex);
    }
}

static void *work(void *context)
{
    dn_pool *pool = context;
    for (;;) {
        const unsigned seen = atomic_load(&pool->offers);
        if (atomic_load(&pool->stopping))
            return NULL;
        for (int i = 0; i < SEAT_COUNT; i++)
            help(pool, &pool->seats[i]);
        await_offer(pool, seen);
    }
}

dunnage_status dn_pool_create(int threads, dn_pool **pool)
{
    DN_REQUIRE(threads >= 0 && threads <= MOST_THREADS, "threads is %d; expected 0 to %d", threads,
               MOST_THREADS);
    if (!threads)
        threads = dn_usable_cores();
    dn_pool *made = dn_aligned_allocate(CACHE_LINE, sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dn_pool){.workers = calloc((size_t)threads, sizeof *made->workers)};
    dn_mutex_init(&made->mutex);
    dn_condition_init(&made->offered);
    dn_condition_init(&made->deserted);

    dunnage_status status = made->workers ? DUNNAGE_OK : DN_FAIL_MEMORY();
    while (!status && made->worker_count < threads - 1) {
        status = dn_thread_start(work, made, &made->workers[made->worker_count]);
        made->worker_count += !status;
    }
    if (status)
        dn_pool_destroy(made);
    else
        *pool = made;
    return status;
}

void dn_pool_destroy(dn_pool *pool)
{
    if (!pool)
        return;
    atomic_store(&pool->stopping, true);
    atomic_fetch_add(&pool->offers, 1);
    wake_all(pool, &pool->offered);
    for (int i = 0; i < pool->worker_count; i++)
        dn_thread_join(pool->workers[i]);
    dn_condition_destroy(&pool->offered);
    dn_condition_destroy(&pool->deserted);
    dn_mutex_destroy(&pool->mutex);
    free(pool->workers);
    dn_aligned_free(pool);
}

int dn_pool_threads(const dn_pool *pool)
{
    return pool ? pool->worker_count + 1 : 1;
}

static seat *take_seat(dn_pool *pool)
{
    for (int i = 0; i < SEAT_COUNT; i++) {
        if (!atomic_exchange(&pool->seats[i].taken, true))
            return &pool->seats[i];
    }
    return NULL;
}

void dn_pool_for(dn_pool *pool, size_t count, dn_pool_turn *turn, void *context)
{
    seat *at = count > 1 && dn_pool_threads(pool) > 1 ? take_seat(pool) : NULL;
    if (!at) {
        for (size_t index = 0; index < count; index++)
            turn(context, index);
        return;
    }

    loop shared = {.turn = turn, .context = context, .count = count};
    atomic_store(&at->offer, &shared);
    atomic_fetch_add(&pool->offers, 1);
    if (atomic_load(&pool->sleeping_workers))
        wake_all(pool, &pool->offered);
    take_turns(&shared);

    atomic_store(&at->offer, NULL);
    await_helpers(pool, at);
    atomic_store(&at->taken, false);
}
