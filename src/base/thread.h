/* Threads, and what they wait on. */
#ifndef DN_BASE_THREAD_H
#define DN_BASE_THREAD_H

#include "base/status.h"

#include <pthread.h>

/* A deadline, on dn_clock_now's clock, that never comes. */
#define DN_NEVER UINT64_MAX

/* The deadline this many nanoseconds from now. */
uint64_t dn_deadline_in(uint64_t nanoseconds);

typedef pthread_mutex_t dn_mutex;
#define DN_MUTEX_INITIALISER PTHREAD_MUTEX_INITIALIZER

static inline void dn_mutex_init(dn_mutex *mutex)
{
    pthread_mutex_init(mutex, NULL);
}

static inline void dn_mutex_destroy(dn_mutex *mutex)
{
    pthread_mutex_destroy(mutex);
}

static inline void dn_mutex_lock(dn_mutex *mutex)
{
    pthread_mutex_lock(mutex);
}

static inline void dn_mutex_unlock(dn_mutex *mutex)
{
    pthread_mutex_unlock(mutex);
}

typedef pthread_cond_t dn_condition;

void dn_condition_init(dn_condition *condition);

static inline void dn_condition_destroy(dn_condition *condition)
{
    pthread_cond_destroy(condition);
}

/* Either wait may wake for no reason. */
static inline void dn_condition_wait(dn_condition *condition, dn_mutex *mutex)
{
    pthread_cond_wait(condition, mutex);
}

/* False once the deadline has passed. */
bool dn_condition_wait_until(dn_condition *condition, dn_mutex *mutex, uint64_t deadline);

static inline void dn_condition_signal(dn_condition *condition)
{
    pthread_cond_signal(condition);
}

static inline void dn_condition_broadcast(dn_condition *condition)
{
    pthread_cond_broadcast(condition);
}

typedef pthread_t dn_thread;

/* The thread has a stack of 8 MiB, and takes no asynchronous signals. */
dunnage_status dn_thread_start(void *(*run)(void *context), void *context, dn_thread *thread);

static inline void dn_thread_join(dn_thread thread)
{
    pthread_join(thread, NULL);
}

static inline void dn_thread_detach(dn_thread thread)
{
    pthread_detach(thread);
}

static inline dn_thread dn_thread_self(void)
{
    return pthread_self();
}

static inline bool dn_thread_equal(dn_thread a, dn_thread b)
{
    return pthread_equal(a, b);
}

/* One turn of a loop that waits for another thread. Every so often it gives up the core, in case
 * that thread needs it. */
void dn_thread_relax(unsigned turn);

/* The cores that this process may use, within its container's quota. */
int dn_usable_cores(void);

/* The processor's model, or "CPU" where the system does not say. */
void dn_processor_name(char *name, size_t size);

#endif
