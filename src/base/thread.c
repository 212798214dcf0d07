#include "base/thread.h"

#include "base/integer.h"

#include <dunnage/tools.h>

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { NANOSECONDS = 1000000000, STACK_BYTES = 8 << 20, TURNS_PER_YIELD = 64 };

uint64_t dn_deadline_in(uint64_t nanoseconds)
{
    uint64_t deadline;
    const bool comes =
        nanoseconds != DN_NEVER && DN_ADD_FITS(dn_clock_now(), nanoseconds, &deadline);
    return comes ? deadline : DN_NEVER;
}

void dn_condition_init(dn_condition *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool dn_condition_wait_until(dn_condition *condition, dn_mutex *mutex, uint64_t deadline)
{
    if (deadline == DN_NEVER)
        return !pthread_cond_wait(condition, mutex);
    const struct timespec until = {(time_t)(deadline / NANOSECONDS),
                                   (long)(deadline % NANOSECONDS)};
    return !pthread_cond_timedwait(condition, mutex, &until);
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

void dn_thread_relax(unsigned turn)
{
    if (turn % TURNS_PER_YIELD == TURNS_PER_YIELD - 1) {
        sched_yield();
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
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

int dn_usable_cores(void)
{
    cpu_set_t allowed;
    const int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed)
                              ? sysconf(_SC_NPROCESSORS_ONLN)
                              : CPU_COUNT(&allowed);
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
