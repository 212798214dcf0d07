#include "base/pages.h"

#include "base/integer.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20 };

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
