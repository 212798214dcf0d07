#include "backend/cpu/kernels/move/stage.h"

void dn_stage_begin(dn_stage *stage, bool streaming)
{
    stage->flow = (dn_outflow){.runs = stage->runs, .ahead = stage->ahead, .streaming = streaming};
}

void dn_stage_write(dn_stage *stage, const dn_simd *simd, int64_t run_bytes, bool continues)
{
    dn_outflow *flow = &stage->flow;
    flow->run_bytes = run_bytes;
    flow->pauses = continues && run_bytes >= DN_LINE_BYTES;
    simd->write_out(flow);
    flow->resumes = flow->pauses;
    flow->run_count = flow->ahead_count = flow->ahead_bytes = 0;
}

void dn_stage_end(const dn_stage *stage)
{
#ifdef __SSE2__
    /* Streaming stores are the only ones that x86 does not keep in order. */
    if (stage->flow.streaming)
        __builtin_ia32_sfence();
#else
    (void)stage;
#endif
}
