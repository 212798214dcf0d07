/* The CPU backend's kernels. Each returns when its work is done, and cannot fail. */
#ifndef DN_BACKEND_CPU_KERNELS_H
#define DN_BACKEND_CPU_KERNELS_H

#include "backend/work.h"
#include "base/pool.h"

/* Each level includes those before it. A file named *_avx2.c or *_avx512.c is compiled for that
 * level, on x86-64 only, and with its VNNI if the name ends in _vnni.c. aarch64 has only the first
 * level, which uses NEON there, and its dot product in a file named *_dotprod.c. */
typedef enum dn_isa {
    DN_ISA_PORTABLE,
    DN_ISA_AVX2,   /* With FMA and F16C. */
    DN_ISA_AVX512, /* F, BW, DQ and VL. */
} dn_isa;

typedef struct dn_cpu {
    dn_pool *pool;
    dn_isa isa;
    int64_t streaming_bytes; /* Moves that write this much bypass the cache. 0 is the default. */
    bool dots;               /* The level has its dot product of bytes: VNNI, or ARM's SDOT. */
} dn_cpu;

/* The best level that the processor has, or a lower one named by DUNNAGE_CPU_ISA. */
dn_isa dn_cpu_detect_isa(void);

/* Whether the processor has that level's dot product. A level that DUNNAGE_CPU_ISA names is
 * without it, unless the name ends in "_vnni". */
bool dn_cpu_detect_dots(void);

/* "portable", "avx2" or "avx512". */
const char *dn_isa_name(dn_isa isa);

/* The moves touch different elements, so they may be interleaved, as a concat's parts gain from. */
void dn_cpu_move(const dn_cpu *cpu, size_t count, const dn_work *works);

/* Whether together they write so much that they bypass the cache. */
bool dn_cpu_moves_stream(const dn_cpu *cpu, size_t count, const dn_work *works);

/* Every other kind of job. */
void dn_cpu_compute(const dn_cpu *cpu, const dn_work *work);

/* Constant weights are fastest in panels of this many output channels. */
int dn_cpu_weight_panel(dn_isa isa);

#endif
