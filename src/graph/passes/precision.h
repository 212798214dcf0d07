/* The two halves of dn_pass_precision: choosing each value's type, and fitting the jobs to it. */
#ifndef DN_GRAPH_PASSES_PRECISION_H
#define DN_GRAPH_PASSES_PRECISION_H

#include "graph/passes/passes.h"

typedef struct dn_typing {
    bool changes;     /* It is stored in the graph's precision, and not as it was traced. */
    bool fixed;       /* Some use of it needs the type that it has. */
    bool exact;       /* It leads to an angle, an index or a mask, and so is not rounded. */
    bool huge;        /* It may hold a mask's constant, which the precision cannot. */
    bool scanned;     /* Of a given constant: `huge` is known. */
    bool needs_range; /* It holds powers or partial sums, which may be beyond the precision. */
    bool rounded;     /* It follows from a narrow product. */
    bool linked;      /* It is what an elementwise move continues from. */
    uint32_t readers, writers, last_write;
    uint32_t twin; /* A current copy in the graph's precision, or 0, which no copy can be. */
} dn_typing;

/* Fills in a zeroed entry for each value. */
void dn_precision_choose(const dn_ir *ir, dn_typing *typings);

/* Whether the precision replaces this type: float32 if it is narrow, and else the narrow ones. */
static inline bool dn_precision_replaces(const dn_ir *ir, dunnage_dtype dtype)
{
    return ir->options.precision == DUNNAGE_FLOAT32 ? dn_dtype_is_half_float(dtype)
                                                    : dtype == DUNNAGE_FLOAT32;
}

/* Whether the job and all of its operands keep their types. */
bool dn_precision_spares(const dn_job *job);

/* The operands that a narrow precision rounds wherever they come from, a bit for each: the factors
 * of a product, and a table of embeddings. */
unsigned dn_precision_factors(const dn_ir *ir, const dn_typing *typings, const dn_term *term);

#endif
