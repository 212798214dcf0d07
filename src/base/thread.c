#include "base/thread.h"

#include "base/integer.h"

#include <dunnage/tools.h>

enum { TURNS_PER_YIELD = 64 };

uint64_t dn_deadline_in(uint64_t nanoseconds)
{
    uint64_t deadline;
    const bool comes =
        nanoseconds != DN_NEVER && DN_ADD_FITS(dn_clock_now(), nanoseconds, &deadline);
    return comes ? deadline : DN_NEVER;
}

void dn_thread_relax(unsigned turn)
{
    if (turn % TURNS_PER_YIELD == TURNS_PER_YIELD - 1) {
        dn_thread_yield();
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
