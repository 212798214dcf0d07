#include "layout/blocks.h"

#include "layout/element.h"

#include <math.h>
#include <string.h>

static const float iq4[DN_CODEBOOK_LEVELS] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                              1,    13,   25,  38,  53,  69,  89,  113};

/* Twice the values of a float with 2 bits of exponent and 1 of fraction. */
static const float mxfp4[DN_CODEBOOK_LEVELS] = {0, 1,  2,  3,  4,  6,  8,  12,
                                                0, -1, -2, -3, -4, -6, -8, -12};

/* The two of bitsandbytes: quantiles of a normal distribution, and a float of its own. */
/* clang-format off */
static const float nf4[DN_CODEBOOK_LEVELS] = {
    -1,             -0.6961928010F, -0.5250730515F, -0.3949174881F,
    -0.2844413817F, -0.1847734302F, -0.0910500363F, 0,
    0.0795802996F,  0.1609302014F,  0.2461123019F,  0.3379152417F,
    0.4407098293F,  0.5626170039F,  0.7229568362F,  1};
static const float fp4[DN_CODEBOOK_LEVELS] = {
    0,     1 / 192.0F,  2 / 3.0F,  1,  1 / 3.0F,  0.5F,  1 / 6.0F,  0.25F,
    -0.0F, -1 / 192.0F, -2 / 3.0F, -1, -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F};

const dn_block_format dn_block_formats[] = {
    {"Q4_0",    32,  18, {{2, 4, 16}, {0}, 8}, .scale_offset = 0},
    {"Q4_1",    32,  20, {{4, 4, 16}, {0}, 0}, .minimum = DN_MINIMUM_ADDED},
    {"Q5_0",    32,  22, {{6, 4, 16}, {2, 1, 1}, 16}, .scale_offset = 0},
    {"Q5_1",    32,  24, {{8, 4, 16}, {4, 1, 1}, 0}, .minimum = DN_MINIMUM_ADDED},
    {"Q8_0",    32,  34, {{2, 8, 32}, {0}, 128}, .scale_offset = 0},
    {"Q2_K",   256,  84, {{16, 2, 32}, {0}, 0}, .scale_offset = 80,
     .minimum = DN_MINIMUM_SUBTRACTED, DN_GROUP_NIBBLES, 16, {.low.offset = 0}},
    {"Q3_K",   256, 110, {{32, 2, 32}, {0, 1, 32}, 4}, .scale_offset = 108,
     .grouping = DN_GROUP_SCALES, 16, {{96, 4, 8}, {104, 2, 4}, 32}},
    {"Q4_K",   256, 144, {{16, 4, 32}, {0}, 0},
     .minimum = DN_MINIMUM_SUBTRACTED, DN_GROUP_SIXES, 32, {.low.offset = 4}},
    {"Q5_K",   256, 176, {{48, 4, 32}, {16, 1, 32}, 0},
     .minimum = DN_MINIMUM_SUBTRACTED, DN_GROUP_SIXES, 32, {.low.offset = 4}},
    {"Q6_K",   256, 210, {{0, 4, 64}, {128, 2, 32}, 32}, .scale_offset = 208,
     .grouping = DN_GROUP_SCALES, 16, {{192, 8, 16}, {0}, 128}},
    {"IQ4_NL",  32,  18, {{2, 4, 16}, {0}, 0}, .codebook = iq4},
    {"IQ4_XS", 256, 136, {{8, 4, 16}, {0}, 0}, .codebook = iq4,
     .grouping = DN_GROUP_SCALES, 32, {{4, 4, 1}, {2, 2, 1}, 32}},
    {"MXFP4",   32,  17, {{1, 4, 16}, {0}, 0}, mxfp4, .scale_type = DN_SCALE_EXPONENT},
    {"NF4",     64,  36, {{4, 4, 16}, {0}, 0}, nf4, .scale_type = DN_SCALE_FLOAT32},
    {"NF4_32",  32,  20, {{4, 4, 16}, {0}, 0}, nf4, .scale_type = DN_SCALE_FLOAT32},
    {"FP4",     64,  36, {{4, 4, 16}, {0}, 0}, fp4, .scale_type = DN_SCALE_FLOAT32},
    {"FP4_32",  32,  20, {{4, 4, 16}, {0}, 0}, fp4, .scale_type = DN_SCALE_FLOAT32},
    {0},
};
/* clang-format on */

const dn_block_format *dn_block_format_find(const char *name)
{
    for (const dn_block_format *format = dn_block_formats; format->name; format++) {
        if (strcmp(format->name, name) == 0)
            return format;
    }
    return NULL;
}

static int read_field(dn_field field, const uint8_t *block, int i)
{
    if (field.bits == 0)
        return 0;
    const int per_byte = 8 / field.bits, layer = i / field.span;
    const int byte = block[field.offset + layer / per_byte * field.span + i % field.span];
    return field.bits == 8 ? byte ^ 0x80
                           : byte >> layer % per_byte * field.bits & ((1 << field.bits) - 1);
}

static int read_split_field(dn_split_field field, const uint8_t *block, int i)
{
    return (read_field(field.low, block, i) | read_field(field.high, block, i) << field.low.bits) -
           field.bias;
}

static float read_float(const uint8_t *bytes, dunnage_dtype dtype)
{
    uint64_t bits = 0;
    memcpy(&bits, bytes, (size_t)dunnage_dtype_bits(dtype) / 8);
    return (float)dn_element_to_double(bits, dtype);
}

static float read_scale(const dn_block_format *format, const uint8_t *block)
{
    const uint8_t *scale = block + format->scale_offset;
    switch (format->scale_type) {
    case DN_SCALE_FLOAT16:
        return read_float(scale, DUNNAGE_FLOAT16);
    case DN_SCALE_FLOAT32:
        return read_float(scale, DUNNAGE_FLOAT32);
    case DN_SCALE_EXPONENT:
        break;
    }
    return ldexpf(1, *scale - 128);
}

typedef struct group_factors {
    int scale, minimum;
} group_factors;

static group_factors read_group(const dn_block_format *format, const uint8_t *block, int group)
{
    const uint8_t *bytes = block + format->groups.low.offset;
    switch (format->grouping) {
    case DN_UNGROUPED:
        break;
    case DN_GROUP_SCALES:
        return (group_factors){read_split_field(format->groups, block, group), 1};
    case DN_GROUP_NIBBLES:
        return (group_factors){bytes[group] & 15, bytes[group] >> 4};
    case DN_GROUP_SIXES:
        if (group < 4)
            return (group_factors){bytes[group] & 63, bytes[group + 4] & 63};
        return (group_factors){(bytes[group + 4] & 15) | bytes[group - 4] >> 6 << 4,
                               bytes[group + 4] >> 4 | bytes[group] >> 6 << 4};
    }
    return (group_factors){1, 1};
}

void dn_block_decode(const dn_block_format *format, const uint8_t *block, float *values)
{
    const float scale = read_scale(format, block);
    float minimum = 0;
    if (format->minimum != DN_NO_MINIMUM)
        minimum = read_float(block + format->scale_offset + 2, DUNNAGE_FLOAT16);
    if (format->minimum == DN_MINIMUM_SUBTRACTED)
        minimum = -minimum;

    for (int i = 0; i < format->elements; i++) {
        const group_factors group =
            read_group(format, block, format->grouping ? i / format->group_elements : 0);
        const int level = read_split_field(format->levels, block, i);
        values[i] = scale * (float)group.scale *
                    (format->codebook ? format->codebook[level] : (float)level);
        if (format->minimum != DN_NO_MINIMUM)
            values[i] += minimum * (float)group.minimum;
    }
}
