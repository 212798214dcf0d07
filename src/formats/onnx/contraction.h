/* The order in which to multiply the terms of an Einsum. Plain data. */
#ifndef DN_FORMATS_ONNX_CONTRACTION_H
#define DN_FORMATS_ONNX_CONTRACTION_H

#include <dunnage/core.h>

enum { DN_CONTRACTION_MAX_TERMS = 16, DN_CONTRACTION_MAX_LABELS = 64 };

typedef struct dn_contraction {
    int count;
    uint64_t terms[DN_CONTRACTION_MAX_TERMS], result; /* A bit for each of their labels. */
    int64_t extents[DN_CONTRACTION_MAX_LABELS];
} dn_contraction;

/* Finds the cheapest order of all, so the terms' own order does not matter. `splits` has room for
 * each set of terms, a bit for each. The product of a set of two or more is that of its subset
 * `splits[set]`, which holds its first term, times that of the rest. */
dunnage_status dn_contraction_order(const dn_contraction *contraction, uint16_t *splits);

#endif
