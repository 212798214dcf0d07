/* The kernels of strips, at the vector width of the including file. Here are those for weights
 * whose elements are numbers. */
#ifndef DN_BACKEND_CPU_COMPUTE_STRIP_KERNELS_H
#define DN_BACKEND_CPU_COMPUTE_STRIP_KERNELS_H

#include "backend/cpu/kernels/compute/strip_across.h"
#include "backend/cpu/kernels/compute/strip_blocks.h"

/* Floats take so little time that longer turns would leave memory idle. */
enum { FLOAT_TURN_BYTES = DN_LINE_BYTES };

DN_INLINE void decode_floats_as(const dn_strip *s, turned *room, dunnage_dtype dtype, int size,
                                bool multiplies)
{
    const int per_word = WORD_BYTES / size;
    const int64_t bytes = s->depth * size;
    sink out = open_sink(s, multiplies);
    for (int64_t offset = 0; offset < bytes; offset += FLOAT_TURN_BYTES) {
        const int64_t count = DN_MIN(bytes - offset, FLOAT_TURN_BYTES);
        turn(room, s, offset, count);
        for (int64_t word = 0; word < count / WORD_BYTES; word++) {
            prefetch_upcoming(&out, sizeof(word_row));
            UNROLLED
            for (int i = 0; i < per_word; i++) {
                dn_floats weights[VECTORS];
                EACH_VECTOR (v)
                    weights[v] = size == 2 ? widen_half(room->words[word][v] >> 16 * i, dtype)
                                           : (dn_floats)room->words[word][v];
                put(&out, weights);
            }
        }
    }
    close_sink(&out);
}

/* Element i of a word, less the zero point. Integers are carried from where they lie in a half. */
DN_INLINE dn_floats less_zero(dn_uints word, int i, dn_floats zero, dunnage_dtype float8, int bits,
                              uint32_t sign)
{
    if (float8)
        return dn_widen_floats((dn_ints)(word >> i * bits & 0xff), float8) - zero;
    const int bit = i * bits % 16;
    return carry(word >> (i * bits - bit), bit, (1U << bits) - 1, sign) -
           (zero + (float)sign + carrier(bit));
}

/* `float8` is 0 for integers. */
DN_INLINE void decode_quantized_as(const dn_strip *strip, turned *room, dunnage_dtype float8,
                                   int bits, bool multiplies)
{
    const dn_strip s = *strip;
    const uint32_t sign = (uint32_t)dn_dtype_is_signed_integer(s.dtype) << (bits - 1);
    const int per_word = DN_WORD_BITS / bits, most = TURNED_BYTES / WORD_BYTES;
    const int64_t words = s.depth / per_word;
    sink out = open_sink(&s, multiplies);
    for (int64_t word = 0, block = 0; word < words; block++) {
        dn_floats scales[VECTORS], zeros[VECTORS];
        EACH_VECTOR (v) {
            scales[v] = load_parameter(s.scales, block, v, 1);
            zeros[v] = load_parameter(s.zeros, block * s.zero_step, v, 0);
        }
        const int64_t end = DN_MIN(words, ((block + 1) * s.block - s.skipped) / per_word);
        while (word < end) {
            const int64_t at = word & (most - 1), count = DN_MIN(end - word, most - at);
            if (at == 0)
                turn(room, strip, word * WORD_BYTES, DN_MIN(words - word, most) * WORD_BYTES);
            for (int64_t w = at; w < at + count; w++) {
                prefetch_upcoming(&out, sizeof(word_row));
                UNROLLED
                for (int i = 0; i < per_word; i++) {
                    dn_floats weights[VECTORS];
                    EACH_VECTOR (v)
                        weights[v] = less_zero(room->words[w][v], i, zeros[v], float8, bits, sign) *
                                     scales[v];
                    put(&out, weights);
                }
            }
            word += count;
        }
    }
    close_sink(&out);
}

/* Each float of up to 32 bits has loops of its own, in which its format is a constant. */
#define DECODE(number, NAME, name, bits, ...)                                                      \
    if ((bits) == 8 && s->dtype == DUNNAGE_##NAME)                                                 \
        decode_quantized_as(s, room, DUNNAGE_##NAME, 8, multiplies);                               \
    else if ((bits) > 8 && (bits) <= 32 && s->dtype == DUNNAGE_##NAME)                             \
        decode_floats_as(s, room, DUNNAGE_##NAME, (bits) / 8, multiplies);

DN_INLINE void decode_numbers_to(const dn_strip *s, turned *room, bool multiplies)
{
    if (dn_dtype_is_float(s->dtype)) {
        DN_EACH_FLOAT_DTYPE(DECODE)
    } else if (dunnage_dtype_bits(s->dtype) == 4) {
        decode_quantized_as(s, room, 0, 4, multiplies);
    } else {
        decode_quantized_as(s, room, 0, 8, multiplies);
    }
}

#undef DECODE

static void decode_numbers(const dn_strip *s, turned *room)
{
    if (s->input)
        decode_numbers_to(s, room, true);
    else
        decode_numbers_to(s, room, false);
}

static void decode(const dn_strip *s)
{
    turned room;
    (s->format ? decode_blocks : decode_numbers)(s, &room);
}

#define DN_STRIP_KERNELS                                                                           \
    {                                                                                              \
        STRIP, decode, decode_panel, multiply_panel                                                \
    }

#endif
