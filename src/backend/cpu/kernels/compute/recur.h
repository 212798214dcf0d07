/* The inner loops of a recurrence. They are written once, in recur_kernels.h, and compiled for each
 * instruction set. */
#ifndef DN_BACKEND_CPU_COMPUTE_RECUR_H
#define DN_BACKEND_CPU_COMPUTE_RECUR_H

#include "backend/cpu/kernels/kernels.h"

enum { DN_BLOCK_UNITS = 4 * DN_STRIP_UNITS };

/* One value for each unit of a block. */
typedef float dn_units[DN_BLOCK_UNITS];

/* sums = states × weights, for one gate of a block. */
typedef struct dn_gate_product {
    dn_units *sums;
    const float *states, *weights; /* The latter are the block's first strip. */
    int64_t state_pitch;
    int64_t rows, units, depth;
} dn_gate_product;

/* One sequence's turn in a block, after the products. */
typedef struct dn_cell_turn {
    const dn_recurrence *recurrence;
    const dunnage_activation *activations;
    bool second;         /* Of a GRU's two. */
    int64_t units, size; /* Of the block, and from one gate to the next in `x` and `extras`. */
    const float *products[4];
    const float *x, *extras, *before;
    float *after;        /* The new hidden state. */
    float *kept, *reset; /* DN_CELL_SLOT or DN_UPDATE_SLOT, and DN_RESET_SLOT. */
} dn_cell_turn;

typedef struct dn_recur_kernels {
    void (*multiply)(const dn_gate_product *product);
    void (*finish)(const dn_cell_turn *turn);
} dn_recur_kernels;

extern const dn_recur_kernels dn_recur_portable, dn_recur_avx2, dn_recur_avx512;

#endif
