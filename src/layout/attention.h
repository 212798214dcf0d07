/* The jobs of attention: their operands and parameters. */
#ifndef DN_LAYOUT_ATTENTION_H
#define DN_LAYOUT_ATTENTION_H

#include "base/integer.h"

/* Every operand but the table has these axes. The heads of a group share a key head, so keys,
 * values and their scales have extent 1 there. With pages, their first axis counts pages, and their
 * tokens are those of one page. The mask's elements are keys, and a scale has one element. */
enum {
    DN_SEQUENCE_AXIS,
    DN_KEY_HEAD_AXIS,
    DN_GROUP_AXIS,
    DN_TOKEN_AXIS,
    DN_ELEMENT_AXIS,
    DN_ATTENTION_RANK,
};

enum { DN_QUERIES = 1, DN_KEYS = 2, DN_VALUES = 3 };

/* A row is one query of one head of a group. With up to this many, reading the keys is what takes
 * the time; with more, it is the arithmetic. */
enum { DN_FEW_ROWS = 16 };

/* How many of so few rows share each read of a key. Four take so many registers that few threads
 * are left to hide the waits, which only pays where it saves more than one further read. */
static inline int64_t dn_attention_rows_together(int64_t rows)
{
    return rows <= 4 ? 2 : 4;
}

enum { DN_MOST_PARTS = 64 };

typedef struct dn_attention {
    /* Operands, or DN_NO_OPERAND. The table is int32 [sequences, 1], or with pages
     * [sequences, 1 + pages]. */
    int key_scales, value_scales, table, mask;

    /* With more than one, each takes a share of the keys, as the backend sees fit, and writes
     * dn_attention_part_size floats of a row of the destination: the sums of its weighted values,
     * its largest score, the total of its weights, and zeros. A weight is e^(score − largest).
     * DN_JOB_JOIN makes the results of those. */
    int parts;

    float scale, softcap;
    bool causal, paged;
    bool anchored; /* The whole job's first query is at `anchor`, whatever the length. */
    int64_t anchor;
    int64_t window;      /* 0 for none. */
    int64_t queries;     /* Of the whole job, */
    int64_t first_query; /* and which of those is the first of this piece. */
} dn_attention;

/* What follows the sums of a part. */
enum { DN_PART_LARGEST, DN_PART_TOTAL, DN_PART_EXTRAS = 4 };

static inline int64_t dn_attention_part_size(int64_t value_size)
{
    return value_size + DN_PART_EXTRAS;
}

#endif
