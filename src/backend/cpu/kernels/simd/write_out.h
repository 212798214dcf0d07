/* The loop that takes staged bytes to their destination. Its stores leave the processor idle, so it
 * also asks for what will be read next: reading and writing then overlap as they do in memcpy. */
#ifndef DN_BACKEND_CPU_SIMD_WRITE_OUT_H
#define DN_BACKEND_CPU_SIMD_WRITE_OUT_H

#include "backend/cpu/kernels/simd/lanes.h"
#include "base/integer.h"

typedef struct prefetcher {
    const dn_stretch *next, *last;
    uintptr_t at, end;
} prefetcher;

DN_INLINE bool prefetch_line(prefetcher *p)
{
    if (p->at >= p->end) {
        if (p->next == p->last)
            return false;
        p->at = p->next->begin / DN_LINE_BYTES * DN_LINE_BYTES;
        p->end = p->next++->end;
    }
    dn_prefetch((const void *)p->at);
    p->at += DN_LINE_BYTES;
    return true;
}

DN_INLINE void write_runs(const dn_outflow *outflow, bool streaming)
{
    const dn_outflow flow = *outflow;
    prefetcher ahead = {flow.ahead, flow.ahead_count ? flow.ahead + flow.ahead_count : flow.ahead,
                        0, 0};
    const int64_t written = flow.run_count * flow.run_bytes;
    const int64_t rate = DN_MAX((flow.ahead_bytes + written / 2) / written, 1);

    for (const dn_run *run = flow.runs; run < flow.runs + flow.run_count; run++) {
        uint8_t *to = run->to, *from = run->from;
        const int64_t behind = (int64_t)((uintptr_t)to % DN_LINE_BYTES);
        int64_t at = -behind;
        if (behind && !flow.resumes) {
            at = DN_MIN(DN_LINE_BYTES - behind, flow.run_bytes);
            memcpy(to, from, (size_t)at);
        }
        for (; at + DN_LINE_BYTES <= flow.run_bytes; at += DN_LINE_BYTES) {
            for (int64_t i = 0; i < rate; i++)
                prefetch_line(&ahead);
            dn_line_copy(to + at, from + at, streaming);
        }
        if (flow.pauses && at < flow.run_bytes)
            dn_line_copy(from - DN_LINE_BYTES, from + flow.run_bytes - DN_LINE_BYTES, false);
        else if (at < flow.run_bytes)
            memcpy(to + at, from + at, (size_t)(flow.run_bytes - at));
    }
    while (prefetch_line(&ahead))
        continue;
}

static void write_out(const dn_outflow *outflow)
{
    if (outflow->streaming)
        write_runs(outflow, true);
    else
        write_runs(outflow, false);
}

#endif
