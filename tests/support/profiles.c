#include "support/profiles.h"

#include <string.h>

#define GIB ((uint64_t)1 << 30)
#define PROFILE(...)                                                                               \
    {                                                                                              \
        .struct_size = sizeof(dunnage_device_profile), .workgroup_count = {65535, 65535, 65535},   \
        __VA_ARGS__                                                                                \
    }

enum { LOCAL = 1, VISIBLE = 2, COHERENT = 4, CACHED = 8, LAZY = 16, PROTECTED = 32 };
enum { MAPPED = VISIBLE | COHERENT, AMD_COHERENT = 64 | 128 };

/* The types that must not be chosen come first. */
static const dunnage_device_profile profiles[] = {
    PROFILE(.name = "discrete", .kind = DUNNAGE_DEVICE_DISCRETE_GPU, .heap_count = 3,
            .heaps = {{GIB / 4, 1}, {16 * GIB, 0}, {8 * GIB, 1}}, .type_count = 6,
            .types = {{LOCAL | MAPPED, 0},
                      {0, 1},
                      {LOCAL | AMD_COHERENT, 2},
                      {MAPPED, 1},
                      {LOCAL, 2},
                      {MAPPED | CACHED, 1}},
            .dedicated_transfer_queue = true),
    PROFILE(.name = "rebar", .kind = DUNNAGE_DEVICE_DISCRETE_GPU, .heap_count = 2,
            .heaps = {{8 * GIB, 1}, {16 * GIB, 0}}, .type_count = 4,
            .types = {{LOCAL | MAPPED, 0}, {LOCAL, 0}, {MAPPED, 1}, {MAPPED | CACHED, 1}}),
    PROFILE(.name = "apu", .kind = DUNNAGE_DEVICE_INTEGRATED_GPU, .heap_count = 2,
            .heaps = {{4 * GIB, 0}, {6 * GIB, 1}}, .type_count = 4,
            .types = {{LOCAL, 1}, {MAPPED, 0}, {LOCAL | MAPPED, 1}, {MAPPED | CACHED, 0}}),
    PROFILE(.name = "phone", .kind = DUNNAGE_DEVICE_INTEGRATED_GPU, .heap_count = 2,
            .heaps = {{6 * GIB, 1}, {GIB / 8, 1}}, .type_count = 4,
            .types = {{LOCAL | PROTECTED, 1},
                      {LOCAL | LAZY, 0},
                      {LOCAL | MAPPED, 0},
                      {LOCAL | VISIBLE | CACHED, 0}},
            .non_coherent_atom = 256, .push_constant_bytes = 128, .allocation_count = 4096),
    PROFILE(.name = "incoherent", .kind = DUNNAGE_DEVICE_DISCRETE_GPU, .heap_count = 2,
            .heaps = {{8 * GIB, 1}, {8 * GIB, 0}}, .type_count = 2,
            .types = {{LOCAL, 0}, {VISIBLE | CACHED, 1}}, .non_coherent_atom = 256),
    PROFILE(.name = "local", .kind = DUNNAGE_DEVICE_DISCRETE_GPU, .heap_count = 2,
            .heaps = {{8 * GIB, 1}, {GIB / 4, 1}}, .type_count = 3,
            .types = {{LOCAL | MAPPED, 1}, {LOCAL, 0}, {LOCAL | MAPPED, 0}}),
    PROFILE(.name = "board", .kind = DUNNAGE_DEVICE_INTEGRATED_GPU, .heap_count = 1,
            .heaps = {{4 * GIB, 1}}, .type_count = 1, .types = {{LOCAL | MAPPED, 0}}),
};

const dunnage_device_profile *test_profile(const char *name)
{
    for (size_t i = 0; i < sizeof profiles / sizeof *profiles; i++) {
        if (strcmp(profiles[i].name, name) == 0)
            return &profiles[i];
    }
    return NULL;
}
