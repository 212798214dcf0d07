/* The kernels of rounded products, at the vector width of the including file. A strip is turned as
 * for floats, which leaves four levels of one column in each lane: what a dot product takes. */
#ifndef DN_BACKEND_CPU_COMPUTE_ROUNDED_KERNELS_H
#define DN_BACKEND_CPU_COMPUTE_ROUNDED_KERNELS_H

#include "backend/cpu/kernels/compute/quads.h"
#include "backend/cpu/kernels/compute/rounded.h"
#include "backend/cpu/kernels/compute/strip_blocks.h"

enum { UNIT_WORDS = DN_LONGEST_UNIT / WORD_BYTES, EACH_BYTE = 0x01010101 };

/* ---- The input ---- */

/* Magnitudes are compared by their bits, so that a NaN becomes the scale, and spoils the sums. */
DN_INLINE float scale_of(const float *values, int unit)
{
    int32_t largest = 0;
    for (int i = 0; i < unit; i++)
        largest = DN_MAX(largest, (int32_t)dn_bits_get(values, i, sizeof *values) & INT32_MAX);
    float magnitude;
    memcpy(&magnitude, &largest, sizeof magnitude);
    return magnitude / INT8_MAX;
}

DN_INLINE void round_unit(dn_rounded_unit *to, const float *from, int unit, bool for_nibbles)
{
    const float shifter = 0x1.8p23F; /* Its last place is worth 1. */
    int8_t levels[DN_LONGEST_UNIT];
    to->scale = scale_of(from, unit);
    for (int i = 0; i < unit; i += WIDTH) {
        const dn_floats x = dn_clamp(dn_floats_load(from + i) / to->scale, -INT8_MAX, INT8_MAX);
        dn_store_narrowed(levels + i, (dn_ints)(x + shifter) & ~dn_is_nan(x), 1);
    }
    int32_t sum = 0;
    for (int i = 0; i < unit; i++)
        sum += levels[i];
    to->sum = (float)sum;
#pragma GCC unroll 32
    for (int i = 0; i < unit; i++)
        to->levels[i] = levels[for_nibbles ? i / 8 * 8 + i % 4 * 2 + i / 4 % 2 : i];
}

DN_INLINE void round_units_as(dn_rounding r, int unit, bool for_nibbles)
{
    for (int64_t i = 0; i < r.units; i++)
        round_unit(r.to + i * r.pitch, r.from + i * unit, unit, for_nibbles);
}

static void round_units(const dn_rounding *r)
{
    if (r->unit != DN_LONGEST_UNIT)
        round_units_as(*r, DN_RUN_LEVELS, r->for_nibbles);
    else if (r->for_nibbles)
        round_units_as(*r, DN_LONGEST_UNIT, true);
    else
        round_units_as(*r, DN_LONGEST_UNIT, false);
}

/* ---- A unit of a vector of columns ---- */

/* A weight is scale × (level − zero) + offset. */
typedef struct unit_weights {
    dn_uints levels[UNIT_WORDS];
    dn_floats scale, zero, offset;
} unit_weights;

/* Constants, of which each set has loops of its own. */
typedef struct unit_form {
    int words;
    bool nibbles; /* No level is above 15. */
    bool offsets;
} unit_form;

DN_INLINE dn_uints quad_at(const dn_rounded_unit *x, int word)
{
    return (uint32_t)dn_bits_get(x->levels, word, DN_QUAD) + (dn_uints){0};
}

DN_INLINE dn_uints sum_products(const unit_weights *w, const dn_rounded_unit *x, unit_form form)
{
#if defined(DN_X86) && !defined(DOT_INSTRUCTION)
    if (form.nibbles) { /* Sixteen such products fit 16 bits. */
        shorts pairs = {0};
        UNROLLED
        for (int i = 0; i < form.words; i++)
            pairs += (shorts)DN_X86(maddubs_epi16)((dn_x86_ints)w->levels[i],
                                                   (dn_x86_ints)quad_at(x, i));
        return multiply_pairs(pairs, (shorts){0} + 1);
    }
#endif
    dn_uints sums[2] = {{0}}; /* Two halve the wait for the last. */
#if defined(DN_NEON) && defined(DOT_INSTRUCTION)
    UNROLLED
    for (int i = 0; i < form.words / WIDTH; i++)
        sums[i] = add_quads_by_lane(sums[i], w->levels + i * WIDTH,
                                    (dn_uints)dn_floats_load(x->levels + i * DN_VECTOR_BYTES));
#else
    UNROLLED
    for (int i = 0; i < form.words; i++)
        sums[i % 2] = add_quads(sums[i % 2], w->levels[i], quad_at(x, i));
#endif
    return sums[0] + sums[1];
}

/* Where a dot product takes only signed bytes, the levels and their zero become 128 less. */
DN_INLINE void fit_levels(unit_weights *w, unit_form form)
{
    if (!SAME_SIGNS || form.nibbles)
        return;
    UNROLLED
    for (int i = 0; i < form.words; i++)
        w->levels[i] ^= 0x80U * EACH_BYTE;
    w->zero -= 128;
}

/* Adds to the sums of each row. The integers are exact in float32, and so is their difference. */
DN_INLINE void add_unit(const dn_strip *s, int vector, unit_weights *w, const dn_rounded_unit *x,
                        unit_form form)
{
    float *to = s->to + vector * WIDTH;
    const dn_rounded_unit *const end = x + s->rows;
    fit_levels(w, form);
#pragma GCC unroll 1
    do {
        const dn_floats sum = dn_floats_of(x->sum);
        const dn_floats centred =
            dn_multiply_add(-w->zero, sum, to_floats(sum_products(w, x, form)));
        dn_floats total = dn_multiply_add(centred, w->scale * x->scale, dn_floats_load(to));
        if (form.offsets)
            total = dn_multiply_add(w->offset, sum * x->scale, total);
        dn_floats_store(to, total);
        to += s->sum_pitch;
    } while (++x < end);
}

/* ---- Quantized weights ---- */

DN_INLINE void multiply_quantized_as(const dn_strip *strip, turned *room, int bits, int unit)
{
    const dn_strip s = *strip;
    const unit_form form = {.words = unit / WORD_BYTES, .nibbles = bits == 4};
    const uint32_t sign = (uint32_t)dn_dtype_is_signed_integer(s.dtype) << (bits - 1);
    const uint32_t flip = sign * (bits == 4 ? 0x11111111 : EACH_BYTE), low = 0xf * EACH_BYTE;
    const int stored_words = unit * bits / DN_WORD_BITS, most = TURNED_BYTES / WORD_BYTES;
    const int64_t words = s.depth * bits / DN_WORD_BITS;
    sink ahead = {.upcoming = s.upcoming};
    const dn_rounded_unit *x = s.rounded;
    int64_t block = 0, left = s.block - s.skipped;
    for (int64_t word = 0; word < words; word += stored_words, x += s.rows, left -= unit) {
        const int64_t at = word & (most - 1);
        if (at == 0)
            turn(room, strip, word * WORD_BYTES, DN_MIN(words - word, most) * WORD_BYTES);
        if (left == 0) {
            block++;
            left = s.block;
        }
        prefetch_upcoming(&ahead, stored_words * (int)sizeof(word_row));
        EACH_VECTOR (v) {
            unit_weights w;
            w.scale = load_parameter(s.scales, block, v, 1);
            w.zero = load_parameter(s.zeros, block * s.zero_step, v, 0) + (float)sign;
            UNROLLED
            for (int i = 0; i < form.words; i++)
                w.levels[i] = bits == 4 ? (room->words[at + i / 2][v] ^ flip) >> i % 2 * 4 & low
                                        : room->words[at + i][v] ^ flip;
            add_unit(&s, v, &w, x, form);
        }
    }
}

/* ---- Block formats ---- */

/* The unit from position `first` of the blocks. */
DN_INLINE void read_unit(blocks b, dn_split_field fields, int first, level_kind kind,
                         unit_form form, dn_uints *levels)
{
    const uint32_t mask = ((1U << (fields.low.bits + fields.high.bits)) - 1) * EACH_BYTE;
    UNROLLED
    for (int run = 0; run < form.words / RUN_WORDS; run++)
        read_levels(b, fields, first + run * DN_RUN_LEVELS, kind, levels + run * RUN_WORDS);
    UNROLLED
    for (int i = 0; i < form.words; i++)
        levels[i] = (levels[i] & mask) ^ flip_of(fields.low) * EACH_BYTE;
}

DN_INLINE void multiply_blocks_as(const dn_strip *strip, turned *room, level_kind kind,
                                  unit_form form)
{
    const dn_strip s = *strip;
    const dn_block_format format = *s.format;
    const int unit = form.words * WORD_BYTES, most = TURNED_BYTES / format.bytes * format.bytes;
    const int unit_bytes = STRIP * format.bytes * unit / format.elements;
    const int64_t bytes = s.depth / format.elements * format.bytes;
    sink ahead = {.upcoming = s.upcoming};
    const dn_rounded_unit *x = s.rounded;
    int start = most;
    for (int64_t offset = 0; offset < bytes; offset += format.bytes, start += format.bytes) {
        if (start == most) {
            turn(room, strip, offset, DN_MIN(most, bytes - offset));
            start = 0;
        }
        factors block[VECTORS];
        EACH_VECTOR (v)
            block[v] = read_block((blocks){room, start, v}, &format);
        for (int i = 0; i < format.elements; i += unit, x += s.rows) {
            prefetch_upcoming(&ahead, unit_bytes);
            EACH_VECTOR (v) {
                const blocks b = {room, start, v};
                const factors group =
                    format.grouping ? read_group(b, &format, block[v], i / unit) : block[v];
                unit_weights w = {.scale = group.scale,
                                  .zero = dn_floats_of(format.levels.bias),
                                  .offset = group.offset};
                read_unit(b, format.levels, i, kind, form, w.levels);
                add_unit(&s, v, &w, x, form);
            }
        }
    }
}

DN_INLINE void multiply_blocks(const dn_strip *s, turned *room, int words)
{
    const dn_split_field fields = s->format->levels;
    if (fields.high.bits)
        multiply_blocks_as(s, room, SPLIT_LEVELS, (unit_form){words, false, true});
    else if (fields.low.bits <= 4)
        multiply_blocks_as(s, room, WHOLE_LEVELS, (unit_form){words, true, true});
    else
        multiply_blocks_as(s, room, WHOLE_LEVELS, (unit_form){words, false, true});
}

DN_INLINE void multiply_in_units(const dn_strip *s, turned *room, int unit)
{
    if (s->format)
        multiply_blocks(s, room, unit / WORD_BYTES);
    else if (dunnage_dtype_bits(s->dtype) == 4)
        multiply_quantized_as(s, room, 4, unit);
    else
        multiply_quantized_as(s, room, 8, unit);
}

static void multiply(const dn_strip *s)
{
    turned room;
    if (s->unit == DN_LONGEST_UNIT)
        multiply_in_units(s, &room, DN_LONGEST_UNIT);
    else
        multiply_in_units(s, &room, DN_RUN_LEVELS);
}

#endif
