#include "backend/cpu/kernels/simd/simd.h"

#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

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

static bool has_dots(dn_isa isa)
{
#ifdef __x86_64__
    if (isa == DN_ISA_AVX512)
        return __builtin_cpu_supports("avx512vnni");
    /* Not every compiler's __builtin_cpu_supports knows AVX-VNNI. */
    unsigned a, b, c, d;
    return isa == DN_ISA_AVX2 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & bit_AVXVNNI);
#elif defined(__aarch64__) && defined(__linux__)
    (void)isa;
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
    (void)isa;
    return false;
#endif
}

/* Whether DUNNAGE_CPU_ISA is the level's name and then `suffix`. */
static bool is_named(dn_isa isa, const char *suffix)
{
    const char *limit = getenv("DUNNAGE_CPU_ISA"), *name = dn_isa_name(isa);
    return limit && strncmp(limit, name, strlen(name)) == 0 &&
           strcmp(limit + strlen(name), suffix) == 0;
}

dn_isa dn_cpu_detect_isa(void)
{
    const dn_isa best = best_isa();
    for (dn_isa isa = DN_ISA_PORTABLE; isa < best; isa++) {
        if (is_named(isa, "") || is_named(isa, "_vnni"))
            return isa;
    }
    return best;
}

bool dn_cpu_detect_dots(void)
{
    const dn_isa isa = dn_cpu_detect_isa();
    return has_dots(isa) && !is_named(isa, "");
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
