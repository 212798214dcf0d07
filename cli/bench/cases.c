#include "bench/problem.h"

#include <string.h>

#define U8 .dtype = DUNNAGE_UINT8
#define F16 .dtype = DUNNAGE_FLOAT16
#define F32 .dtype = DUNNAGE_FLOAT32
#define TRANSPOSE .order = {1, 0}
#define TO_NHWC .order = {0, 2, 3, 1}
#define TO_NCHW .order = {0, 3, 1, 2}
#define REVERSED_5D .order = {4, 3, 2, 1, 0}

/* clang-format off */

/* Outputs of about 256 MiB: several times a large GPU's cache. */
static const bench_problem gpu_cases[] = {
    {"Transpose", F32, .shape = {8192, 8192}, TRANSPOSE},
    {"Transpose", F16, .shape = {16384, 8192}, TRANSPOSE},
    {"Transpose", U8, .shape = {16384, 16384}, TRANSPOSE},
    {"Transpose, odd sizes", F32, .shape = {8191, 8193}, TRANSPOSE},
    {"NCHW to NHWC", F32, .shape = {84, 64, 112, 112}, TO_NHWC},
    {"NHWC to NCHW", F16, .shape = {168, 56, 56, 256}, TO_NCHW},
    {"NCHW to NHWC", F32, .shape = {448, 3, 224, 224}, TO_NHWC},
    {"NHWC to NCHW", U8, .shape = {44, 1080, 1920, 3}, TO_NCHW},
    {"Permute (0,2,1,3)", F16, .shape = {32, 2048, 32, 64}, .order = {0, 2, 1, 3}},
    {"Permute (4,3,2,1,0)", F32, .shape = {32, 48, 28, 48, 32}, REVERSED_5D},
    {"Concat, last axis", BENCH_CONCAT, F16, .shape = {524288, 96}, .axis = 1, .parts = 2, .later_extent = 160},
    {"Concat, 64 inputs", BENCH_CONCAT, F32, .shape = {32768, 32}, .axis = 1, .parts = 64, .later_extent = 32},
    {"Slice, step 2", F32, .shape = {8192, 16384}, .steps = {1, 2}},
    {"Flip, last axis", U8, .shape = {16384, 16384}, .steps = {1, -1}},
    {"Gather random rows", BENCH_GATHER, F16, .shape = {65536, 2048}, .indices = BENCH_SCATTERED},
    {"Gather, last axis", BENCH_GATHER, F32, .shape = {8192, 8192}, .axis = 1},
    {"Pad 3, constant", BENCH_PAD, U8, .shape = {320, 64, 112, 112}, .margins = {0, 0, 3, 3}},
    {"Pad 1, reflect", BENCH_PAD, F32, .shape = {84, 64, 112, 112}, .margins = {0, 0, 1, 1}, .pad_mode = DUNNAGE_PAD_REFLECT},
    {"Pixel shuffle by 2", BENCH_PIXEL_SHUFFLE, F16, .shape = {32, 256, 128, 128}},
    {"Crop, NCHW, normalise", U8, .shape = {448, 256, 256, 3}, .crops = {0, 16, 16}, TO_NCHW, .normalised = DUNNAGE_FLOAT32},
    {0},
};

/* Outputs of 64 to 82 MiB. */
static const bench_problem cpu_cases[] = {
    {"Transpose", F32, .shape = {4096, 4096}, TRANSPOSE},
    {"Transpose", F32, .shape = {4100, 4300}, TRANSPOSE},
    {"Transpose", U8, .shape = {8192, 8192}, TRANSPOSE},
    {"Transpose", U8, .shape = {8200, 8600}, TRANSPOSE},
    {"NCHW to NHWC", F32, .shape = {128, 3, 224, 224}, TO_NHWC},
    {"NHWC to NCHW", F32, .shape = {128, 224, 224, 3}, TO_NCHW},
    {"NCHW to NHWC", F32, .shape = {24, 64, 112, 112}, TO_NHWC},
    {"NHWC to NCHW", F32, .shape = {24, 112, 112, 64}, TO_NCHW},
    {"NCHW to NHWC", U8, .shape = {512, 3, 224, 224}, TO_NHWC},
    {"NHWC to NCHW", U8, .shape = {512, 224, 224, 3}, TO_NCHW},
    {"Permute (4,3,2,1,0)", F32, .shape = {24, 28, 30, 26, 34}, REVERSED_5D},
    {"Concat, last axis", BENCH_CONCAT, F32, .shape = {32768, 256}, .axis = 1, .parts = 2, .later_extent = 256},
    {"Concat, last axis", BENCH_CONCAT, F32, .shape = {2097152, 4}, .axis = 1, .parts = 2, .later_extent = 4},
    {"Slice, step 2", F32, .shape = {4096, 8192}, .steps = {1, 2}},
    {"Flip, last axis", F32, .shape = {4096, 4096}, .steps = {1, -1}},
    {"Gather random rows", BENCH_GATHER, F32, .shape = {65536, 256}, .indices = BENCH_SCATTERED},
    {"Gather random rows", BENCH_GATHER, F32, .shape = {1048576, 16}, .indices = BENCH_SCATTERED},
    {"Pad 3, reflect", BENCH_PAD, F32, .shape = {24, 64, 112, 112}, .margins = {0, 0, 3, 3}, .pad_mode = DUNNAGE_PAD_REFLECT},
    {0},
};

static const bench_problem more_cases[] = {
    {"Copy", F32, .shape = {8192, 8192}},
    {"Copy, unaligned", U8, .shape = {16383, 16385}, .input_offset = 5, .output_offset = 3},
    {"NHWC to NCHW", F32, .shape = {84, 112, 112, 64}, TO_NCHW},
    {"NHWC to NCHW", F32, .shape = {448, 224, 224, 3}, TO_NCHW},
    {"NCHW to NHWC", U8, .shape = {44, 3, 1080, 1920}, TO_NHWC},
    {"Transpose, odd sizes", U8, .shape = {16383, 16385}, TRANSPOSE},
    {"NHWC to NCHW", U8, .shape = {106, 1096, 47, 31}, TO_NCHW},
    {"Gather 65% of a last axis", BENCH_GATHER, F16, .shape = {4096, 50257}, .axis = 1, .picks = 32768},
    {"Gather consecutive rows", BENCH_GATHER, F32, .shape = {1048576, 64}, .indices = BENCH_CONSECUTIVE},
    {"Gather hot rows", BENCH_GATHER, F32, .shape = {1048576, 64}, .indices = BENCH_HOT},
    {"Gather scattered rows", BENCH_GATHER, F32, .shape = {1048576, 64}, .indices = BENCH_SCATTERED},
    {"Crop, pad, NCHW, normalise", BENCH_PAD, U8, .shape = {768, 256, 256, 3}, .crops = {0, 16, 16}, TO_NCHW,
     .margins = {0, 0, 4, 4}, .pad_mode = DUNNAGE_PAD_REFLECT, .normalised = DUNNAGE_FLOAT16},
    {"Crop, pad, NCHW, normalise", BENCH_PAD, U8, .shape = {768, 256, 256, 3}, .crops = {0, 16, 16}, TO_NCHW,
     .margins = {0, 0, 3, 3}, .pad_mode = DUNNAGE_PAD_REFLECT, .normalised = DUNNAGE_FLOAT16},
    {0},
};

/* clang-format on */

const bench_problem *bench_cases(const char *set)
{
    return strcmp(set, "gpu") == 0    ? gpu_cases
           : strcmp(set, "cpu") == 0  ? cpu_cases
           : strcmp(set, "more") == 0 ? more_cases
                                      : NULL;
}
