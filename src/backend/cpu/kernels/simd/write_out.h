/* The loop that takes staged bytes to their destination. Its stores leave the processor idle, so it
 * also asks for what will be read next: reading and writing then overlap as they do in memcpy. */
#ifndef DN_BACKEND_CPU_SIMD_WRITE_OUT_H
#define DN_BACKEND_CPU_SIMD_WRITE_OUT_H

#include "backend/cpu/kernels/simd/lanes.h"
#include "base/integer.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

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
    __builtin_prefetch((const void *)p->at, 0, 2);
    p->at += DN_LINE_BYTES;
    return true;
}

/* A streaming store neither reads the line first nor keeps it in the cache. */
DN_INLINE void write_line(uint8_t *to, const uint8_t *from, bool streaming)
{
#pragma GCC unroll 4
    for (int i = 0; i < DN_LINE_BYTES; i += DN_VECTOR_BYTES) {
        const dn_lanes vector = dn_lanes_load(from + i);
#if DN_VECTOR_BYTES == 64
        if (streaming)
            _mm512_stream_si512((void *)(to + i), (__m512i)vector);
#elif DN_VECTOR_BYTES == 32
        if (streaming)
            _mm256_stream_si256((void *)(to + i), (__m256i)vector);
#elif defined(__SSE2__)
        if (streaming)
            _mm_stream_si128((void *)(to + i), (__m128i)vector);
#else
        streaming = false;
#endif
        if (!streaming)
            dn_lanes_store(to + i, vector);
    }
}

DN_INLINE void write_runs(const dn_outflow *outflow, bool streaming)
{
    const dn_outflow flow = *outflow;
    prefetcher ahead = {flow.ahead, flow.ahead + flow.ahead_count, 0, 0};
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
            write_line(to + at, from + at, streaming);
        }
        if (flow.pauses)
            write_line(from - DN_LINE_BYTES, from + flow.run_bytes - DN_LINE_BYTES, false);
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
