/* The process, memory and threads on POSIX. What only Linux has is used where it is found. */
#include "base/system.h"

#include "base/integer.h"

#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { NANOSECONDS = 1000000000, STACK_BYTES = 8 << 20, HUGE_PAGE = 2 << 20 };

/* ---- The process and the machine ---- */

uint32_t dn_system_process(void)
{
    return (uint32_t)getpid();
}

uint64_t dn_clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NANOSECONDS + (uint64_t)now.tv_nsec;
}

/* The control group's "QUOTA PERIOD", in whole cores; 0 where there is none. */
static int64_t quota_in_cores(void)
{
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (!file)
        return 0;
    char line[64], *rest;
    const bool read = fgets(line, sizeof line, file);
    fclose(file);
    if (!read)
        return 0;
    const int64_t quota = strtoll(line, &rest, 10), period = strtoll(rest, NULL, 10);
    return quota > 0 && period > 0 ? dn_divide_up(quota, period) : 0;
}

static int64_t allowed_cores(void)
{
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed))
        return CPU_COUNT(&allowed);
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}

int dn_usable_cores(void)
{
    const int64_t cores = allowed_cores();
    const int64_t quota = quota_in_cores();
    return (int)(quota > 0 && quota < cores ? quota : DN_MAX(cores, 1));
}

void dn_processor_name(char *name, size_t size)
{
    static const char key[] = "model name";
    snprintf(name, size, "CPU");
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    for (char line[256]; fgets(line, sizeof line, file);) {
        const char *value = strstr(line, ": ");
        if (value && !strncmp(line, key, strlen(key))) {
            snprintf(name, size, "%.*s", (int)strcspn(value + 2, "\n"), value + 2);
            break;
        }
    }
    fclose(file);
}

/* ---- Memory ---- */

static uint64_t page_size(void)
{
    return (uint64_t)sysconf(_SC_PAGESIZE);
}

dunnage_status dn_pages_map(uint64_t size, uint8_t **pages)
{
    /* Only aligned addresses get huge pages, so map more than is needed and trim both ends. */
    const uint64_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
    const uint64_t kept = dn_round_up(size, page_size());
    uint8_t *start = MAP_FAILED;
    if (kept <= SIZE_MAX - slack)
        start = mmap(NULL, kept + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (start == MAP_FAILED)
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY, "the system refused %" PRIu64 " bytes of memory",
                       size);

    if (slack) {
        const uint64_t before = dn_round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
        if (before)
            munmap(start, before);
        start += before;
        munmap(start + kept, slack - before);
#ifdef MADV_HUGEPAGE
        madvise(start, kept, MADV_HUGEPAGE);
#endif
    }
    *pages = start;
    return DUNNAGE_OK;
}

void dn_pages_unmap(uint8_t *pages, uint64_t size)
{
    munmap(pages, size);
}

uint64_t dn_pages_installed(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * page_size();
}

void *dn_aligned_allocate(size_t alignment, size_t size)
{
    return aligned_alloc(alignment, size);
}

void dn_aligned_free(void *memory)
{
    free(memory);
}

/* ---- Threads ---- */

void dn_mutex_init(dn_mutex *mutex)
{
    pthread_mutex_init(mutex, NULL);
}

void dn_mutex_destroy(dn_mutex *mutex)
{
    pthread_mutex_destroy(mutex);
}

void dn_mutex_lock(dn_mutex *mutex)
{
    pthread_mutex_lock(mutex);
}

void dn_mutex_unlock(dn_mutex *mutex)
{
    pthread_mutex_unlock(mutex);
}

void dn_condition_init(dn_condition *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void dn_condition_destroy(dn_condition *condition)
{
    pthread_cond_destroy(condition);
}

void dn_condition_wait(dn_condition *condition, dn_mutex *mutex)
{
    pthread_cond_wait(condition, mutex);
}

bool dn_condition_wait_until(dn_condition *condition, dn_mutex *mutex, uint64_t deadline)
{
    if (deadline == DN_NEVER)
        return !pthread_cond_wait(condition, mutex);
    const struct timespec until = {(time_t)(deadline / NANOSECONDS),
                                   (long)(deadline % NANOSECONDS)};
    return !pthread_cond_timedwait(condition, mutex, &until);
}

void dn_condition_signal(dn_condition *condition)
{
    pthread_cond_signal(condition);
}

void dn_condition_broadcast(dn_condition *condition)
{
    pthread_cond_broadcast(condition);
}

void dn_once_run(dn_once *once, void (*run)(void))
{
    pthread_once(once, run);
}

bool dn_thread_key_create(dn_thread_key *key)
{
    return !pthread_key_create(key, free);
}

bool dn_thread_key_set(dn_thread_key key, void *memory)
{
    return !pthread_setspecific(key, memory);
}

void *dn_thread_key_get(dn_thread_key key)
{
    return pthread_getspecific(key);
}

dunnage_status dn_thread_start(void *(*run)(void *context), void *context, dn_thread *thread)
{
    /* Signals are the application's to handle, on its own threads. Faults must still arrive. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < DN_COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const int error = pthread_create(thread, &attributes, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (error)
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY, "cannot start a thread: %s", strerror(error));
    return DUNNAGE_OK;
}

void dn_thread_join(dn_thread thread)
{
    pthread_join(thread, NULL);
}

void dn_thread_detach(dn_thread thread)
{
    pthread_detach(thread);
}

dn_thread dn_thread_self(void)
{
    return pthread_self();
}

bool dn_thread_equal(dn_thread a, dn_thread b)
{
    return pthread_equal(a, b);
}

void dn_thread_yield(void)
{
    sched_yield();
}

void dn_thread_sleep(uint32_t nanoseconds)
{
    nanosleep(&(struct timespec){.tv_nsec = nanoseconds}, NULL);
}
