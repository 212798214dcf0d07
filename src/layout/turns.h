/* The jobs of the form TURNS, in which each turn needs the one before: their operands and
 * parameters. What they keep between turns lies in their destination, after the results, since a
 * job writes nothing else. */
#ifndef DN_LAYOUT_TURNS_H
#define DN_LAYOUT_TURNS_H

#include <dunnage/recurrence.h>

/* ---- DN_JOB_RECURRENCE ---- */

/* Every operand but the weights has these axes, with stride 1 on the last, and is float32 except
 * for the int32 lengths. The input has a slot for each step, the destination those and the cell's
 * own, and the others one. */
enum { DN_BATCH_AXIS, DN_DIRECTION_AXIS, DN_SLOT_AXIS, DN_UNIT_AXIS, DN_RECURRENCE_RANK };

/* The weights are contiguous, [directions, gates, strips, depth, DN_STRIP_UNITS], filled up with
 * zeros: a row of a strip is a line of cache, and half of what neighbouring GPU threads read. */
enum { DN_STRIP_UNITS = 16 };

/* The destination's slots after the steps' outputs. Steps write the hidden state to the first two
 * in turn, and the last step to the first. */
enum {
    DN_HIDDEN_SLOT = 0,
    DN_CELL_SLOT = 2,   /* Of an LSTM. */
    DN_UPDATE_SLOT = 2, /* A GRU that resets first needs two turns for a step. The first leaves */
    DN_RESET_SLOT = 3,  /* F(z) and F(r) × h. */
};

typedef struct dn_recurrence {
    dunnage_cell cell;
    /* Operands, or DN_NO_OPERAND. `extras` is an LSTM's peepholes or a GRU's reset bias. */
    int initial_hidden, initial_cell, lengths, extras;
    bool reverse; /* Of the first direction. A second always is. */
    bool coupled;
    float clip;                           /* Infinity for none. */
    dunnage_activation activations[2][3]; /* None is the default. */
} dn_recurrence;

static inline int dn_cell_gates(dunnage_cell cell)
{
    return cell == DUNNAGE_CELL_LSTM ? 4 : cell == DUNNAGE_CELL_PLAIN ? 1 : 3;
}

static inline int dn_cell_slots(dunnage_cell cell)
{
    return cell == DUNNAGE_CELL_GRU ? 4 : cell == DUNNAGE_CELL_LSTM ? 3 : 2;
}

/* For each step. */
static inline int dn_cell_turns(dunnage_cell cell)
{
    return cell == DUNNAGE_CELL_GRU ? 2 : 1;
}

/* ---- DN_JOB_SUPPRESSION ---- */

/* The input is scores, [batch, classes, boxes], and DN_BOXES is [batch, boxes, 4], both float32. A
 * row of the int32 destination has the numbers of `most` chosen boxes, filled up with −1, and then
 * room for one of each box. All three have stride 1 on their last axis. */
enum { DN_BOXES = 2 };

typedef struct dn_suppression {
    int64_t most;
    float least_score; /* NaN lets no box through. */
    float most_overlap;
} dn_suppression;

#endif
