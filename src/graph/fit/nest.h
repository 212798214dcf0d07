/* A value's memory as nested axes, and boxes of those. A tile keeps one box of each value, packed.
 *
 * Jobs see a value through any strides and types, so a nest counts in bits, and an operand is
 * placed in it by arithmetic alone. Where one of the operand's axes runs over several of the
 * nest's, the inner ones are taken whole. So a box may be larger than it must be, but is never too
 * small. */
#ifndef DN_GRAPH_FIT_NEST_H
#define DN_GRAPH_FIT_NEST_H

#include "layout/narrow.h"

typedef struct dn_nest {
    int rank; /* At least 1. The outermost axis is first, and the last has stride 1. */
    int64_t extents[DN_MAX_RANK], strides[DN_MAX_RANK];
    int64_t grain; /* A packed box starts and ends at a multiple of this power of two on the last
                      axis. */
} dn_nest;

/* Of a value of `size` bytes with this dense view, whose widest type has `widest` bits. */
void dn_nest_init(dn_nest *nest, const dn_view *view, uint64_t size, int widest);

dn_box dn_nest_box(const dn_nest *nest);

/* A box that holds all that an operand touches, which must be something. */
dn_box dn_nest_bound(const dn_nest *nest, const dn_job *job, int operand);

/* A box of the job's destination that holds all that it writes of `wanted`. False if that is
 * nothing. */
bool dn_nest_preimage(const dn_nest *nest, const dn_box *wanted, const dn_job *job, dn_box *box);

/* Widens a box to the grain. */
void dn_nest_align(const dn_nest *nest, dn_box *box);

/* What a box takes once it is aligned and packed. */
uint64_t dn_nest_bytes(const dn_nest *nest, const dn_box *box);

/* Points an operand that lies within the aligned box `held` at a packed copy of that. */
void dn_nest_translate(const dn_nest *nest, const dn_box *held, dn_job *job, int operand);

/* The bytes of an aligned box, as a view of the value. */
dn_view dn_nest_view(const dn_nest *nest, const dn_box *box);

/* The bits of a box that lie side by side in the value. */
int64_t dn_nest_run(const dn_nest *nest, const dn_box *box);

/* ---- Boxes with `rank` axes, none of them empty ---- */

int64_t dn_box_volume(int rank, const dn_box *box);
bool dn_box_equal(int rank, const dn_box *a, const dn_box *b);

/* Grows `box` to hold `other` too. */
void dn_box_join(int rank, dn_box *box, const dn_box *other);

/* Takes `other` off, if what is left is a box. False if nothing is. */
bool dn_box_subtract(int rank, dn_box *box, const dn_box *other);

#endif
