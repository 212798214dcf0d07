/* Threads, and what they wait on. */
#ifndef DN_BASE_THREAD_H
#define DN_BASE_THREAD_H

#include "base/status.h"

#ifdef _WIN32
/* The system's are each one pointer, which starts as zero. Its header defines too much to be here.
 */
typedef void *dn_mutex, *dn_condition, *dn_once;
#define DN_MUTEX_INITIALISER NULL
#define DN_ONCE_INITIALISER NULL
typedef uint32_t dn_thread_key;
typedef struct dn_thread {
    void *handle;
    uint32_t id;
} dn_thread;
#else
#include <pthread.h>
typedef pthread_mutex_t dn_mutex;
typedef pthread_cond_t dn_condition;
typedef pthread_once_t dn_once;
#define DN_MUTEX_INITIALISER PTHREAD_MUTEX_INITIALIZER
#define DN_ONCE_INITIALISER PTHREAD_ONCE_INIT
typedef pthread_key_t dn_thread_key;
typedef pthread_t dn_thread;
#endif

/* A deadline, on dn_clock_now's clock, that never comes. */
#define DN_NEVER UINT64_MAX

/* The deadline this many nanoseconds from now. */
uint64_t dn_deadline_in(uint64_t nanoseconds);

void dn_mutex_init(dn_mutex *mutex);
void dn_mutex_destroy(dn_mutex *mutex);
void dn_mutex_lock(dn_mutex *mutex);
void dn_mutex_unlock(dn_mutex *mutex);

void dn_condition_init(dn_condition *condition);
void dn_condition_destroy(dn_condition *condition);

/* Either wait may wake for no reason. */
void dn_condition_wait(dn_condition *condition, dn_mutex *mutex);

/* False once the deadline has passed. */
bool dn_condition_wait_until(dn_condition *condition, dn_mutex *mutex, uint64_t deadline);

void dn_condition_signal(dn_condition *condition);
void dn_condition_broadcast(dn_condition *condition);

void dn_once_run(dn_once *once, void (*run)(void));

/* A key holds, for each thread, memory from dn_aligned_allocate, which is freed as the thread ends.
 * The C library does that, so a thread may end after this library is unloaded. */
bool dn_thread_key_create(dn_thread_key *key);
bool dn_thread_key_set(dn_thread_key key, void *memory);
void *dn_thread_key_get(dn_thread_key key);

/* The thread has a stack of 8 MiB, and takes no asynchronous signals. */
dunnage_status dn_thread_start(void *(*run)(void *context), void *context, dn_thread *thread);

void dn_thread_join(dn_thread thread);
void dn_thread_detach(dn_thread thread);
dn_thread dn_thread_self(void);
bool dn_thread_equal(dn_thread a, dn_thread b);

void dn_thread_yield(void);
void dn_thread_sleep(uint32_t nanoseconds); /* Of less than a second. */

/* One turn of a loop that waits for another thread. Every so often it gives up the core, in case
 * that thread needs it. */
void dn_thread_relax(unsigned turn);

/* The cores that this process may use, within its container's quota. */
int dn_usable_cores(void);

/* The processor's model, or "CPU" where the system does not say. */
void dn_processor_name(char *name, size_t size);

#endif
