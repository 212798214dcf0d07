/* Decodes strips in a block format, with dn_block_decode's results. Each lane is in its own block,
 * and all are at the same place there, so the format's row only supplies offsets and shifts. */
#ifndef DN_BACKEND_CPU_COMPUTE_STRIP_BLOCKS_H
#define DN_BACKEND_CPU_COMPUTE_STRIP_BLOCKS_H

#include "backend/cpu/kernels/compute/strip_lanes.h"

/* One vector of the strip's blocks, which start at this byte of what was turned. */
typedef struct blocks {
    const turned *from;
    int start, vector;
} blocks;

/* These bytes are the lowest of each lane. What lies above them is undefined. */
DN_INLINE dn_uints bytes_at(blocks b, int offset, int count)
{
    const unsigned at = (unsigned)(b.start + offset), skipped = at % WORD_BYTES;
    const word_row *words = &b.from->words[at / WORD_BYTES];
    const dn_uints low = words[0][b.vector] >> 8 * skipped;
    if (skipped + (unsigned)count <= WORD_BYTES)
        return low;
    return low | words[1][b.vector] << (DN_WORD_BITS - 8 * skipped);
}

typedef struct bit_place {
    int byte, bit;
} bit_place;

DN_INLINE bit_place place_of(dn_field field, int i)
{
    const int bit = (i >> __builtin_ctz(field.span)) * field.bits;
    return (bit_place){field.offset + (bit >> 3) * field.span + (i & (field.span - 1)), bit & 7};
}

DN_INLINE uint32_t mask_of(dn_field field)
{
    return (1U << field.bits) - 1;
}

DN_INLINE uint32_t flip_of(dn_field field)
{
    return field.bits == 8 ? 0x80 : 0;
}

DN_INLINE dn_uints read_item(blocks b, dn_field field, int i)
{
    if (field.bits == 0)
        return (dn_uints){0};
    const bit_place at = place_of(field, i);
    return (bytes_at(b, at.byte, 1) >> at.bit & mask_of(field)) ^ flip_of(field);
}

enum { RUN_WORDS = DN_RUN_LEVELS / WORD_BYTES };

/* A run of items from `first` on, one to a byte. What lies above them in the byte is undefined. */
DN_INLINE void read_run(blocks b, dn_field field, int first, dn_uints *items)
{
    const bit_place at = place_of(field, first);
    const unsigned byte = (unsigned)(b.start + at.byte), skipped = 8 * (byte % WORD_BYTES);
    const word_row *words = &b.from->words[byte / WORD_BYTES];
    if (skipped == 0) {
        UNROLLED
        for (int i = 0; i < RUN_WORDS; i++)
            items[i] = words[i][b.vector] >> at.bit;
        return;
    }
    const unsigned shift = skipped + (unsigned)at.bit;
    UNROLLED
    for (int i = 0; i < RUN_WORDS; i++)
        items[i] = words[i][b.vector] >> shift | words[i + 1][b.vector] << (DN_WORD_BITS - shift);
}

/* The same for single bits that follow each other. The factor puts four of them 8 apart. */
DN_INLINE void read_bits(blocks b, dn_field field, int first, dn_uints *items)
{
    const dn_uints bits = bytes_at(b, field.offset + first / 8, DN_RUN_LEVELS / 8);
    UNROLLED
    for (int i = 0; i < RUN_WORDS; i++)
        items[i] = (bits >> 4 * i & 0xf) * 0x204081;
}

DN_INLINE dn_floats to_floats(dn_uints integers)
{
    return __builtin_convertvector((dn_ints)integers, dn_floats);
}

DN_INLINE dn_floats read_half(blocks b, int offset)
{
    return widen_half(bytes_at(b, offset, 2), DUNNAGE_FLOAT16);
}

/* A weight is scale × number + offset. Without a minimum the offset is −0, which changes nothing;
 * with one the product is exact, so it does not matter whether it is rounded. */
typedef struct factors {
    dn_floats scale, offset;
} factors;

DN_INLINE factors read_block(blocks b, const dn_block_format *format)
{
    factors block = {.offset = dn_floats_of(-0.0F)};
    switch (format->scale_type) {
    case DN_SCALE_FLOAT16:
        block.scale = read_half(b, format->scale_offset);
        break;
    case DN_SCALE_FLOAT32:
        block.scale = (dn_floats)bytes_at(b, format->scale_offset, 4);
        break;
    case DN_SCALE_EXPONENT: {
        const dn_uints e = bytes_at(b, format->scale_offset, 1) & 0xff;
        const dn_ints denormal = (dn_ints)(((e & 1) + 1) << 21);
        block.scale = (dn_floats)dn_ints_select((dn_ints)e < 2, denormal, (dn_ints)((e - 1) << 23));
        break;
    }
    }
    if (format->minimum != DN_NO_MINIMUM)
        block.offset = read_half(b, format->scale_offset + 2);
    if (format->minimum == DN_MINIMUM_SUBTRACTED)
        block.offset = -block.offset;
    return block;
}

DN_INLINE factors read_group(blocks b, const dn_block_format *format, factors block, int group)
{
    const dn_split_field groups = format->groups;
    const int at = groups.low.offset + group;
    dn_uints scale, minimum = (dn_uints)dn_ints_of(1);
    if (format->grouping == DN_GROUP_SCALES) {
        scale = read_item(b, groups.low, group) | read_item(b, groups.high, group)
                                                      << groups.low.bits;
        scale -= groups.bias;
    } else if (format->grouping == DN_GROUP_NIBBLES) {
        scale = bytes_at(b, at, 1) & 15;
        minimum = bytes_at(b, at, 1) >> 4 & 15;
    } else if (group < 4) {
        scale = bytes_at(b, at, 1) & 63;
        minimum = bytes_at(b, at + 4, 1) & 63;
    } else {
        scale = (bytes_at(b, at + 4, 1) & 15) | (bytes_at(b, at - 4, 1) >> 2 & 48);
        minimum = (bytes_at(b, at + 4, 1) >> 4 & 15) | (bytes_at(b, at, 1) >> 2 & 48);
    }
    return (factors){block.scale * to_floats(scale), block.offset * to_floats(minimum)};
}

/* By the lowest four bits. */
DN_INLINE dn_floats look_up(const dn_floats *codebook, dn_uints levels)
{
#if DN_VECTOR_BYTES == 64
    return _mm512_permutexvar_ps((__m512i)levels, codebook[0]);
#elif DN_VECTOR_BYTES == 32
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(codebook[0], (__m256i)levels),
                            _mm256_permutevar8x32_ps(codebook[1], (__m256i)levels),
                            (__m256)(levels << 28));
#elif defined(DN_NEON)
    const uint8x16x4_t table = {{(uint8x16_t)codebook[0], (uint8x16_t)codebook[1],
                                 (uint8x16_t)codebook[2], (uint8x16_t)codebook[3]}};
    const dn_uints bytes = (levels & (DN_CODEBOOK_LEVELS - 1)) * 0x04040404 + 0x03020100;
    return (dn_floats)vqtbl4q_u8(table, (uint8x16_t)bytes);
#else
    const float *values = (const float *)codebook;
    levels &= DN_CODEBOOK_LEVELS - 1;
    return (dn_floats){values[levels[0]], values[levels[1]], values[levels[2]], values[levels[3]]};
#endif
}

/* The loops differ only in this. */
typedef enum level_kind { WHOLE_LEVELS, SPLIT_LEVELS, CODED_LEVELS } level_kind;

typedef struct level_reader {
    dn_floats codebook[DN_CODEBOOK_LEVELS / WIDTH];
    dn_floats biases[2]; /* With the carriers of a word's lowest two bytes. */
    dn_split_field fields;
    uint32_t mask, flip;
} level_reader;

DN_INLINE level_reader open_levels(const dn_block_format *format, level_kind kind)
{
    const dn_split_field fields = format->levels;
    level_reader reader = {.biases = {dn_floats_of(carrier(0) + (float)fields.bias),
                                      dn_floats_of(carrier(8) + (float)fields.bias)},
                           .fields = fields,
                           .mask = (1U << (fields.low.bits + fields.high.bits)) - 1,
                           .flip = flip_of(fields.low)};
    if (kind == CODED_LEVELS)
        memcpy(reader.codebook, format->codebook, sizeof reader.codebook);
    return reader;
}

DN_INLINE void read_levels(blocks b, dn_split_field fields, int first, level_kind kind,
                           dn_uints *levels)
{
    read_run(b, fields.low, first, levels);
    if (kind != SPLIT_LEVELS)
        return;
    dn_uints high[RUN_WORDS];
    if (fields.high.span == 1)
        read_bits(b, fields.high, first, high);
    else
        read_run(b, fields.high, first, high);
    const uint32_t low = mask_of(fields.low) * 0x01010101;
    UNROLLED
    for (int i = 0; i < RUN_WORDS; i++)
        levels[i] = (levels[i] & low) | (high[i] << fields.low.bits & ~low);
}

/* The run of levels from position `first` of the blocks. */
DN_INLINE void put_run(sink *out, const level_reader *reader, blocks b, int first,
                       const factors *groups, level_kind kind)
{
    dn_uints levels[VECTORS][RUN_WORDS];
    EACH_VECTOR (v)
        read_levels((blocks){b.from, b.start, v}, reader->fields, first, kind, levels[v]);
    UNROLLED
    for (int i = 0; i < RUN_WORDS; i++) {
        UNROLLED
        for (int byte = 0; byte < WORD_BYTES; byte++) {
            dn_floats weights[VECTORS];
            EACH_VECTOR (v) {
                const dn_floats number = kind == CODED_LEVELS
                                             ? look_up(reader->codebook, levels[v][i] >> 8 * byte)
                                             : carry(levels[v][i] >> byte / 2 * 16, byte % 2 * 8,
                                                     reader->mask, reader->flip) -
                                                   reader->biases[byte % 2];
                weights[v] = dn_multiply_add(groups[v].scale, number, groups[v].offset);
            }
            put(out, weights);
        }
    }
}

DN_INLINE void decode_blocks_as(const dn_strip *s, turned *room, level_kind kind, bool multiplies)
{
    const dn_block_format format = *s->format;
    const level_reader reader = open_levels(&format, kind);
    const int run_bytes = STRIP * format.bytes * DN_RUN_LEVELS / format.elements;
    const int most = TURNED_BYTES / format.bytes * format.bytes;
    const int64_t bytes = dn_divide_up(s->skipped + s->depth, format.elements) * format.bytes;
    sink out = open_sink(s, multiplies);
    blocks b = {room, most, 0};
    int first = (int)s->skipped;
    for (int64_t offset = 0, left = s->depth; offset < bytes; offset += format.bytes) {
        if (b.start == most) {
            turn(room, s, offset, DN_MIN(most, bytes - offset));
            b.start = 0;
        }
        factors block[VECTORS], groups[VECTORS];
        EACH_VECTOR (v)
            groups[v] = block[v] = read_block((blocks){room, b.start, v}, &format);
        for (int i = first; i < format.elements && left > 0; i += DN_RUN_LEVELS) {
            if (format.grouping && (i == first || (i & (format.group_elements - 1)) == 0)) {
                const int group = i >> __builtin_ctz((unsigned)format.group_elements);
                EACH_VECTOR (v)
                    groups[v] = read_group((blocks){room, b.start, v}, &format, block[v], group);
            }
            prefetch_upcoming(&out, run_bytes);
            put_run(&out, &reader, b, i, groups, kind);
            left -= DN_RUN_LEVELS;
        }
        b.start += format.bytes;
        first = 0;
    }
    close_sink(&out);
}

DN_INLINE void decode_blocks_to(const dn_strip *s, turned *room, bool multiplies)
{
    if (s->format->codebook)
        decode_blocks_as(s, room, CODED_LEVELS, multiplies);
    else if (s->format->levels.high.bits)
        decode_blocks_as(s, room, SPLIT_LEVELS, multiplies);
    else
        decode_blocks_as(s, room, WHOLE_LEVELS, multiplies);
}

static inline void decode_blocks(const dn_strip *s, turned *room)
{
    if (s->input)
        decode_blocks_to(s, room, true);
    else
        decode_blocks_to(s, room, false);
}

#endif
