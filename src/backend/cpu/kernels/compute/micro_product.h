/* The product's micro-kernel, at the vector width of the including file. */
#ifndef DN_BACKEND_CPU_COMPUTE_MICRO_PRODUCT_H
#define DN_BACKEND_CPU_COMPUTE_MICRO_PRODUCT_H

#include "backend/cpu/kernels/compute/micro.h"
#include "backend/cpu/kernels/compute/micro_width.h"

typedef dn_floats product_sums[DN_NARROW_PRODUCT_ROWS][PANEL_VECTORS];

DN_INLINE void add_outer_product(product_sums sums, const uintptr_t *inputs, int64_t at,
                                 const float *weights, int rows, int vectors)
{
    dn_floats row[PANEL_VECTORS];
    UNROLLED
    for (int j = 0; j < vectors; j++)
        row[j] = dn_floats_load(weights + j * WIDTH);
    UNROLLED
    for (int i = 0; i < rows; i++) {
        const dn_floats x =
            dn_floats_of(*(const float *)(inputs[i] + (uintptr_t)at * sizeof(float)));
        UNROLLED
        for (int j = 0; j < vectors; j++)
            sums[i][j] = dn_multiply_add(x, row[j], sums[i][j]);
    }
}

DN_INLINE void add_run(product_sums sums, dn_product *p, const uintptr_t *inputs, int64_t at,
                       int64_t step, int64_t length, int rows, int vectors)
{
    int64_t weight = 0;
    /* One vector of columns has too little arithmetic to hide the counting, or a prefetch. */
    for (; vectors == 1 && length >= 4; length -= 4) {
        UNROLLED
        for (int i = 0; i < 4; i++, at += step, weight += p->weight_pitch)
            add_outer_product(sums, inputs, at, p->weights + weight, rows, vectors);
    }
    /* Unrolled, this loop makes GCC spill sums. */
#pragma GCC unroll 1
    for (; length > 0; length--, at += step, weight += p->weight_pitch) {
        __builtin_prefetch((const void *)p->upcoming, 0, 2);
        p->upcoming += 16;
        add_outer_product(sums, inputs, at, p->weights + weight, rows, vectors);
    }
}

/* The same for all the runs, if each is whole turns and the weights' rows follow each other. Every
 * address is then a constant away from another, which a narrow tile needs to keep up its speed. */
enum { TURN = 8 };

DN_INLINE void add_even_runs(product_sums sums, const dn_product *p, int rows, int vectors)
{
    const float *weights = p->weights, *const end = weights + p->depth * vectors * WIDTH;
    for (const dn_input_run *run = p->runs; weights < end; run++) {
        const uintptr_t *inputs = run->rows + p->first_row;
        const int64_t first = run->offset + p->shift;
        for (int64_t at = first; at < first + run->length;
             at += TURN, weights += TURN * vectors * WIDTH) {
            UNROLLED
            for (int i = 0; i < TURN; i++)
                add_outer_product(sums, inputs, at + i, weights + i * vectors * WIDTH, rows,
                                  vectors);
        }
    }
}

DN_INLINE bool has_even_runs(const dn_product *p, int vectors)
{
    bool even = p->runs && p->weight_pitch == vectors * WIDTH;
    for (int64_t i = 0, k = 0; even && k < p->depth; k += p->runs[i++].length)
        even = p->runs[i].length % TURN == 0;
    return even;
}

DN_INLINE void end_sums(product_sums sums, const dn_ending *ending, int64_t first_row, int rows,
                        int vectors)
{
    for (int k = 0; k < 2 && ending->addends[k]; k++) {
        const int64_t pitch = ending->addend_pitches[k];
        const float *addend = ending->addends[k] + first_row * pitch;
        UNROLLED
        for (int i = 0; i < rows; i++) {
            UNROLLED
            for (int j = 0; j < vectors; j++)
                sums[i][j] += dn_floats_load(addend + i * pitch + j * WIDTH);
        }
    }
    if (ending->low == -INFINITY && ending->high == INFINITY)
        return;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++)
            sums[i][j] = dn_clamp(sums[i][j], ending->low, ending->high);
    }
}

DN_INLINE void multiply_tile(const dn_product *product, int rows, int vectors)
{
    dn_product p = *product;
    product_sums sums;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++)
            sums[i][j] =
                p.continued ? dn_floats_load(p.sums + i * p.sum_pitch + j * WIDTH) : (dn_floats){0};
    }
    if (rows > DN_PRODUCT_ROWS && vectors <= 2 && has_even_runs(&p, vectors)) {
        add_even_runs(sums, &p, rows, vectors);
    } else if (p.runs) {
        const dn_input_run *run = p.runs;
        for (int64_t k = 0; k < p.depth; k += run++->length) {
            p.weights = product->weights + k * p.weight_pitch;
            add_run(sums, &p, run->rows + p.first_row, run->offset + p.shift, 1, run->length, rows,
                    vectors);
        }
    } else {
        uintptr_t inputs[DN_NARROW_PRODUCT_ROWS];
        UNROLLED
        for (int i = 0; i < rows; i++)
            inputs[i] = (uintptr_t)(p.input + i * p.input_pitch);
        add_run(sums, &p, inputs, 0, p.input_step, p.depth, rows, vectors);
    }
    const dn_ending *ending = product->ending;
    if (ending) {
        end_sums(sums, ending, product->first_row, rows, vectors);
        p.sum_pitch = ending->to_pitch;
        p.sums = ending->to + product->first_row * p.sum_pitch;
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++)
            dn_floats_store(p.sums + i * p.sum_pitch + j * WIDTH, sums[i][j]);
    }
}

DN_INLINE void multiply_rows(const dn_product *product, int rows)
{
    if (product->columns <= WIDTH)
        multiply_tile(product, rows, 1);
    else if (PANEL_VECTORS > 2 && product->columns <= 2 * WIDTH)
        multiply_tile(product, rows, 2);
    else if (PANEL_VECTORS > 3 && product->columns <= 3 * WIDTH)
        multiply_tile(product, rows, 3);
    else if (rows <= DN_PRODUCT_ROWS)
        multiply_tile(product, rows, PANEL_VECTORS);
}

static void multiply(const dn_product *product)
{
    switch (product->rows) {
    case 1:
        multiply_rows(product, 1);
        break;
    case 2:
        multiply_rows(product, 2);
        break;
    case 3:
        multiply_rows(product, 3);
        break;
    case 4:
        multiply_rows(product, 4);
        break;
    case 5:
        multiply_rows(product, 5);
        break;
    case 6:
        multiply_rows(product, 6);
        break;
    case 7:
        multiply_rows(product, 7);
        break;
    default:
        multiply_rows(product, DN_NARROW_PRODUCT_ROWS);
    }
}

#endif
