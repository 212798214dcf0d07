/* The process, memory and threads on Windows 10 and later. */
#include "base/system.h"

#include "base/integer.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <process.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

enum {
    NANOSECONDS = 1000000000,
    NANOSECONDS_PER_MILLISECOND = 1000000,
    STACK_BYTES = 8 << 20,
};

/* ---- The process and the machine ---- */

uint32_t dn_system_process(void)
{
    return GetCurrentProcessId();
}

uint64_t dn_clock_now(void)
{
    LARGE_INTEGER now, frequency;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&frequency);
    const uint64_t ticks = (uint64_t)now.QuadPart, rate = (uint64_t)frequency.QuadPart;
    return ticks / rate * NANOSECONDS + ticks % rate * NANOSECONDS / rate;
}

int dn_usable_cores(void)
{
    /* There is no mask for a process that spans several groups of processors. */
    DWORD_PTR allowed, all;
    if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed)
        return __builtin_popcountll(allowed);
    return DN_MAX((int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1);
}

void dn_processor_name(char *name, size_t size)
{
    char model[256];
    DWORD room = sizeof model;
    const bool known =
        !RegGetValueA(HKEY_LOCAL_MACHINE, "HARDWARE\\DESCRIPTION\\System\\CentralProcessor\\0",
                      "ProcessorNameString", RRF_RT_REG_SZ, NULL, model, &room);
    int length = known ? (int)strlen(model) : 0;
    while (length && model[length - 1] == ' ')
        length--;
    snprintf(name, size, "%.*s", length ? length : INT_MAX, length ? model : "CPU");
}

/* ---- Memory ---- */

dunnage_status dn_pages_map(uint64_t size, uint8_t **pages)
{
    uint8_t *start = VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    if (!start)
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY, "the system refused %" PRIu64 " bytes of memory",
                       size);
    *pages = start;
    return DUNNAGE_OK;
}

void dn_pages_unmap(uint8_t *pages, uint64_t size)
{
    (void)size;
    VirtualFree(pages, 0, MEM_RELEASE);
}

uint64_t dn_pages_installed(void)
{
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    GlobalMemoryStatusEx(&memory);
    return memory.ullTotalPhys;
}

void *dn_aligned_allocate(size_t alignment, size_t size)
{
    return _aligned_malloc(size, alignment);
}

void dn_aligned_free(void *memory)
{
    _aligned_free(memory);
}

/* ---- Threads ---- */

static_assert(sizeof(SRWLOCK) == sizeof(dn_mutex) && sizeof(INIT_ONCE) == sizeof(dn_once) &&
                  sizeof(CONDITION_VARIABLE) == sizeof(dn_condition),
              "thread.h has room for the system's types");

void dn_mutex_init(dn_mutex *mutex)
{
    InitializeSRWLock((SRWLOCK *)mutex);
}

void dn_mutex_destroy(dn_mutex *mutex)
{
    (void)mutex;
}

void dn_mutex_lock(dn_mutex *mutex)
{
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void dn_mutex_unlock(dn_mutex *mutex)
{
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void dn_condition_init(dn_condition *condition)
{
    InitializeConditionVariable((CONDITION_VARIABLE *)condition);
}

void dn_condition_destroy(dn_condition *condition)
{
    (void)condition;
}

void dn_condition_wait(dn_condition *condition, dn_mutex *mutex)
{
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

static DWORD in_milliseconds(uint64_t nanoseconds)
{
    const uint64_t longest = INFINITE - 1;
    return (DWORD)DN_MIN(nanoseconds / NANOSECONDS_PER_MILLISECOND + 1, longest);
}

/* The system's timer may run out early by this library's clock. */
bool dn_condition_wait_until(dn_condition *condition, dn_mutex *mutex, uint64_t deadline)
{
    const uint64_t now = dn_clock_now();
    return now < deadline &&
           (SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex,
                                      in_milliseconds(deadline - now), 0) ||
            dn_clock_now() < deadline);
}

void dn_condition_signal(dn_condition *condition)
{
    WakeConditionVariable((CONDITION_VARIABLE *)condition);
}

void dn_condition_broadcast(dn_condition *condition)
{
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

void dn_once_run(dn_once *once, void (*run)(void))
{
    BOOL first;
    if (InitOnceBeginInitialize((INIT_ONCE *)once, 0, &first, NULL) && first) {
        run();
        InitOnceComplete((INIT_ONCE *)once, 0, NULL);
    }
}

bool dn_thread_key_create(dn_thread_key *key)
{
    *key = FlsAlloc(_aligned_free);
    return *key != FLS_OUT_OF_INDEXES;
}

bool dn_thread_key_set(dn_thread_key key, void *memory)
{
    return FlsSetValue(key, memory);
}

void *dn_thread_key_get(dn_thread_key key)
{
    return FlsGetValue(key);
}

typedef struct thread_call {
    void *(*run)(void *context);
    void *context;
} thread_call;

static unsigned __stdcall enter_thread(void *given)
{
    const thread_call call = *(thread_call *)given;
    free(given);
    call.run(call.context);
    return 0;
}

dunnage_status dn_thread_start(void *(*run)(void *context), void *context, dn_thread *thread)
{
    thread_call *call = malloc(sizeof *call);
    if (!call)
        return DN_FAIL_MEMORY();
    *call = (thread_call){run, context};
    thread->handle = (HANDLE)_beginthreadex(NULL, STACK_BYTES, enter_thread, call,
                                            STACK_SIZE_PARAM_IS_A_RESERVATION, &thread->id);
    if (thread->handle)
        return DUNNAGE_OK;
    const int error = errno;
    free(call);
    return DN_FAIL(DUNNAGE_OUT_OF_MEMORY, "cannot start a thread: %s", strerror(error));
}

void dn_thread_join(dn_thread thread)
{
    WaitForSingleObject(thread.handle, INFINITE);
    CloseHandle(thread.handle);
}

void dn_thread_detach(dn_thread thread)
{
    CloseHandle(thread.handle);
}

dn_thread dn_thread_self(void)
{
    return (dn_thread){.id = GetCurrentThreadId()};
}

bool dn_thread_equal(dn_thread a, dn_thread b)
{
    return a.id == b.id;
}

void dn_thread_yield(void)
{
    SwitchToThread();
}

void dn_thread_sleep(uint32_t nanoseconds)
{
    Sleep(in_milliseconds(nanoseconds));
}
