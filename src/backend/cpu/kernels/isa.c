#include "backend/cpu/kernels/simd/simd.h"

#include <stdlib.h>
#include <string.h>

static dn_isa best_isa(void)
{
#ifdef __x86_64__
    /* These also ask whether the system saves the registers. F16C is older than AVX2. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return DN_ISA_PORTABLE;
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return avx512 ? DN_ISA_AVX512 : DN_ISA_AVX2;
#else
    return DN_ISA_PORTABLE;
#endif
}

dn_isa dn_cpu_detect_isa(void)
{
    const dn_isa best = best_isa();
    const char *limit = getenv("DUNNAGE_CPU_ISA");
    for (dn_isa isa = DN_ISA_PORTABLE; limit && isa < best; isa++) {
        if (strcmp(limit, dn_isa_name(isa)) == 0)
            return isa;
    }
    return best;
}

const char *dn_isa_name(dn_isa isa)
{
    static const char *const names[] = {"portable", "avx2", "avx512"};
    return names[isa];
}

const dn_simd *dn_simd_for(dn_isa isa)
{
#ifdef __x86_64__
    static const dn_simd *const levels[] = {&dn_simd_portable, &dn_simd_avx2, &dn_simd_avx512};
    return levels[isa];
#else
    (void)isa;
    return &dn_simd_portable;
#endif
}
