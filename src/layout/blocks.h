/* Block formats, such as GGUF's: a block is some bytes that hold a run of elements with their
 * scales. A format is a row of data, which the kernels of every backend decode by.
 *
 * Each element has a level, of a few bits. Its value is
 *
 *     scale × group scale × (level − bias, or codebook[level]) ± minimum × group minimum
 *
 * where the scale and the minimum are the block's, and a group is 16 or 32 neighbouring elements.
 */
#ifndef DN_LAYOUT_BLOCKS_H
#define DN_LAYOUT_BLOCKS_H

#include <stdint.h>

/* An array of items of 1, 2, 4 or 8 bits, from byte `offset` of a block. The first `span` items are
 * the lowest bits of `span` bytes, the next `span` the bits above those, and so on until the bytes
 * are full. The span is a power of two. Items of 8 bits are signed, and are read plus 128. With 0
 * bits there is no array. */
typedef struct dn_field {
    uint8_t offset, bits, span;
} dn_field;

/* Numbers whose low bits lie in one field and whose high bits lie in another, less a bias. */
typedef struct dn_split_field {
    dn_field low, high;
    uint8_t bias;
} dn_split_field;

/* The shaders are compiled with the same numbers for these three. */
typedef enum dn_scale_type {
    DN_SCALE_FLOAT16 = 0,
    DN_SCALE_FLOAT32 = 1,
    DN_SCALE_EXPONENT = 2, /* A byte e, for 2^(e − 128). */
} dn_scale_type;

/* A float16 right after the scale. */
typedef enum dn_minimum {
    DN_NO_MINIMUM = 0,
    DN_MINIMUM_ADDED = 1,
    DN_MINIMUM_SUBTRACTED = 2,
} dn_minimum;

typedef enum dn_grouping {
    DN_UNGROUPED = 0,
    DN_GROUP_SCALES = 1,  /* `groups` holds the scales. */
    DN_GROUP_NIBBLES = 2, /* From its offset, a byte for each group: the scale, then the minimum. */
    /* Right after the minimum, 12 bytes hold eight scales and eight minima of 6 bits. Bytes 0-3
     * have the first four scales and 4-7 the first four minima. The rest have their low nibbles in
     * bytes 8-11, and their high bits in what the first four leave. */
    DN_GROUP_SIXES = 3,
} dn_grouping;

enum {
    DN_LARGEST_BLOCK = 256, /* In elements. */
    DN_MOST_BLOCK_BYTES = 256,
    DN_RUN_LEVELS = 16, /* Kernels decode this many neighbours together. */
    DN_CODEBOOK_LEVELS = 16,
};

/* Kernels rely on what the comments say, and tests/layout/test_blocks.c holds every row to it. */
typedef struct dn_block_format {
    const char *name;
    int elements, bytes; /* The first is a power of two, and at least 32. */
    /* Of 8 bits at most. Each field spans whole runs, or the high one is single bits of span 1. */
    dn_split_field levels;
    const float *codebook; /* Only for levels that are a low field of 4 bits, with no bias. */
    int scale_offset;
    dn_scale_type scale_type;
    dn_minimum minimum;
    dn_grouping grouping;
    int group_elements;    /* One run or two. */
    dn_split_field groups; /* Of 8 bits at most. */
} dn_block_format;

/* Ends with a row that has no name. */
extern const dn_block_format dn_block_formats[];

/* NULL if there is none of that name. */
const dn_block_format *dn_block_format_find(const char *name);

/* The values of one block. This is the definition that every kernel must match. */
void dn_block_decode(const dn_block_format *format, const uint8_t *block, float *values);

#endif
