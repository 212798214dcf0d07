/* A stage: where a part of a large destination is put together, in the cache, before it is written
 * out in whole lines. Any loop can fill it, in any order, and none needs a streaming variant. */
#ifndef DN_BACKEND_CPU_MOVE_STAGE_H
#define DN_BACKEND_CPU_MOVE_STAGE_H

#include "backend/cpu/kernels/simd/simd.h"
#include "base/integer.h"

enum {
    DN_STAGE_BYTES = 144 << 10,
    DN_STAGE_RUNS = 1024,
    /* Much less at a time is mostly bookkeeping, and much more leaves the first cache. */
    DN_STAGE_USUAL_BYTES = 8 << 10,
    /* A destination that breaks off more often than this has too few whole lines to gain. */
    DN_STAGE_LEAST_RUN = 256,
};

typedef struct dn_stage {
    _Alignas(DN_LINE_BYTES) uint8_t bytes[DN_STAGE_BYTES];
    dn_run runs[DN_STAGE_RUNS];
    dn_stretch ahead[DN_STAGE_RUNS];
    dn_outflow flow;
} dn_stage;

/* The distance between staged runs of this length. Each has a line before it for the bytes that it
 * holds back, and an odd number of lines keeps them from competing for the cache's sets. */
static inline int64_t dn_stage_pitch(int64_t run_bytes)
{
    return ((dn_divide_up(run_bytes, DN_LINE_BYTES) + 1) | 1) * DN_LINE_BYTES;
}

/* Where the first run goes. */
static inline uint8_t *dn_stage_origin(dn_stage *stage)
{
    return stage->bytes + DN_LINE_BYTES;
}

static inline void dn_stage_begin(dn_stage *stage, bool streaming)
{
    stage->flow = (dn_outflow){.runs = stage->runs, .ahead = stage->ahead, .streaming = streaming};
}

static inline void dn_stage_add_run(dn_stage *stage, uint8_t *to, int64_t staged_offset)
{
    stage->runs[stage->flow.run_count++] = (dn_run){to, dn_stage_origin(stage) + staged_offset};
}

/* Names bytes that will be read next. It is only a hint, and any address will do. */
static inline void dn_stage_expect(dn_stage *stage, uint64_t address, int64_t bytes)
{
    if (stage->flow.ahead_count < DN_STAGE_RUNS) {
        stage->ahead[stage->flow.ahead_count++] = (dn_stretch){address, address + (uint64_t)bytes};
        stage->flow.ahead_bytes += DN_MAX(bytes, DN_LINE_BYTES);
    }
}

/* Writes the runs that were added. If it `continues`, the next ones are staged in the same places,
 * and each goes on where one of these ends. */
static inline void dn_stage_write(dn_stage *stage, const dn_simd *simd, int64_t run_bytes,
                                  bool continues)
{
    dn_outflow *flow = &stage->flow;
    flow->run_bytes = run_bytes;
    flow->resumes = flow->pauses;
    flow->pauses = continues && run_bytes >= DN_LINE_BYTES;
    simd->write_out(flow);
    flow->run_count = flow->ahead_count = flow->ahead_bytes = 0;
}

/* Before other threads may look: streaming stores are the only ones that x86 keeps in no order. */
static inline void dn_streaming_fence(void)
{
#ifdef __SSE2__
    __builtin_ia32_sfence();
#endif
}

#endif
