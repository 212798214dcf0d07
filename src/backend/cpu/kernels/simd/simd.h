/* The inner loops of moves and steps. They are written once, in this folder's headers, and compiled
 * for each instruction set. */
#ifndef DN_BACKEND_CPU_SIMD_H
#define DN_BACKEND_CPU_SIMD_H

#include "backend/cpu/kernels/kernels.h"

#include <string.h>

/* For a function that is to be specialised by its constant arguments. */
#define DN_INLINE static inline __attribute__((always_inline))

/* Loops over values may read and write up to the next multiple of this many. */
enum { DN_SIMD_VALUES = 16 };

enum { DN_LINE_BYTES = 64 };

/* A copy of rows × columns elements of 1, 2, 4 or 8 bytes. Strides count elements. */
typedef struct dn_plane {
    uint8_t *to;
    const uint8_t *from;
    int64_t rows, columns;
    int64_t to_row, to_column, from_row, from_column;
    int size;
} dn_plane;

enum { DN_MOST_MARGIN = 16, DN_MOST_PADDED_BYTES = 8192 };

/* The elements before and after each row: a constant, or copies of those `offsets` from its start.
 */
typedef struct dn_margins {
    int64_t before, after;
    int64_t offsets[2 * DN_MOST_MARGIN];
    bool constant;
    uint64_t bits;
} dn_margins;

typedef struct dn_run {
    uint8_t *to, *from;
} dn_run;

typedef struct dn_stretch {
    uintptr_t begin, end;
} dn_stretch;

/* Runs of one length to write, and bytes to prefetch meanwhile. */
typedef struct dn_outflow {
    const dn_run *runs;
    const dn_stretch *ahead;
    int64_t run_count, run_bytes, ahead_count, ahead_bytes;
    bool streaming;
    /* A run that pauses keeps its last, unfinished line in the line before `from`, where the run
     * that resumes it finds it. */
    bool resumes, pauses;
} dn_outflow;

/* Value i is at position i & mask. So with a mask of 0, one vector of copies stands for all. */
typedef struct dn_input {
    const void *values;
    int64_t mask;
} dn_input;

/* Float32 rows whose columns are 0 or 1 elements apart. */
typedef struct dn_affine_term {
    const float *values;
    int64_t row_stride, column_stride;
} dn_affine_term;

/* to = from × terms[0] + terms[1] + terms[2], held between `low` and `high`. */
typedef struct dn_affine {
    float *to;
    const float *from;
    int64_t rows, columns, to_row, from_row;
    dn_affine_term terms[3];
    float low, high;
    bool divides; /* By terms[0]. */
} dn_affine;

/* Among packed values, one of 4 bits takes a byte. */
typedef struct dn_simd {
    void (*copy)(const dn_plane *plane);
    /* For column strides of 1. Each row of the source is moved by its shift, in elements. */
    void (*gather_rows)(const dn_plane *plane, const int64_t *shifts);
    /* For a destination whose column stride is 1. Each column is read at its shift from the row's
     * start. Returns how many it took: it stops where a vector of them do not lie near each other.
     */
    int64_t (*gather_near)(const dn_plane *plane, const int64_t *shifts);
    /* Either of the first two, with or without shifts, for a destination whose column stride is 1.
     * It uses streaming stores if the source's is 1, -1 or 2. */
    void (*stream_rows)(const dn_plane *plane, const int64_t *shifts);
    /* Streams rows with their margins. `to` is the first margin, and the destination is packed. */
    void (*stream_padded)(const dn_plane *plane, const dn_margins *margins);
    void (*write_out)(const dn_outflow *outflow);

    /* Between float32 or int32 and a narrower type. Floats also convert with int32. */
    void (*to_floats)(void *to, const void *from, dunnage_dtype dtype, int64_t count);
    void (*from_floats)(void *to, const void *from, dunnage_dtype dtype, bool saturate,
                        int64_t count);
    void (*to_ints)(void *to, const void *from, dunnage_dtype dtype, int64_t count);
    void (*from_ints)(void *to, const void *from, dunnage_dtype dtype, int64_t count);

    /* The inputs are x, a and b. Comparisons give 0 or 1 in the same type. DN_STEP_QUANTIZE only
     * divides and rounds. Neither has remainders or powers, and int32 has no division. */
    void (*float_step)(dn_step_op op, void *to, const dn_input *inputs, int64_t count);
    void (*int_step)(dn_step_op op, void *to, const dn_input *inputs, int64_t count);

    /* All of DN_STEP_QUANTIZE to int8 or uint8, for x, a and b in float32. */
    void (*quantize_bytes)(void *to, dunnage_dtype dtype, const dn_input *inputs, int64_t count);

    /* x where the bool b holds, else a, for values of `size` bytes. */
    void (*select)(int size, void *to, const dn_input *inputs, int64_t count);

    void (*affine)(const dn_affine *affine);
} dn_simd;

extern const dn_simd dn_simd_portable, dn_simd_avx2, dn_simd_avx512;

const dn_simd *dn_simd_for(dn_isa isa);

/* Element i of packed ones, zero-extended. */
DN_INLINE uint64_t dn_bits_get(const void *elements, int64_t i, int size)
{
    uint64_t bits = 0;
    memcpy(&bits, (const uint8_t *)elements + i * size, (size_t)size);
    return bits;
}

DN_INLINE void dn_bits_set(void *elements, int64_t i, int size, uint64_t bits)
{
    memcpy((uint8_t *)elements + i * size, &bits, (size_t)size);
}

/* Calls function(..., size) with a size of 1, 2, 4 or 8 as a constant. */
#define DN_FOR_SIZE(size, function, ...)                                                           \
    ((size) == 1   ? function(__VA_ARGS__, 1)                                                      \
     : (size) == 2 ? function(__VA_ARGS__, 2)                                                      \
     : (size) == 4 ? function(__VA_ARGS__, 4)                                                      \
                   : function(__VA_ARGS__, 8))

#endif
