/* Reductions of bool, integers and float64, in 64 bits. */
#include "backend/cpu/kernels/compute/compute.h"

#include "backend/cpu/kernels/simd/simd.h"
#include "layout/element.h"

#include <math.h>

static uint64_t read_bits(const dn_computation *c, int64_t row, int64_t column, int size)
{
    return dn_bits_get(dn_computation_storage(c, DN_INPUT),
                       dn_matrix_offset(&c->problem.operands[DN_INPUT], row, column), size);
}

static uint64_t reduce_doubles(const dn_computation *c, dunnage_reduction reduction, int64_t row)
{
    double total = reduction == DUNNAGE_REDUCE_MAX ? -INFINITY : 0;
    for (int64_t column = 0; column < c->problem.depth; column++) {
        const double x = dn_element_to_double(read_bits(c, row, column, 8), DUNNAGE_FLOAT64);
        if (reduction != DUNNAGE_REDUCE_MAX)
            total += x;
        else if (x > total || isnan(x))
            total = x;
    }
    if (reduction == DUNNAGE_REDUCE_MEAN)
        total /= (double)c->problem.depth;
    return dn_element_from_scalar(dunnage_real(total), DUNNAGE_FLOAT64);
}

static uint64_t reduce_integers(const dn_computation *c, dunnage_reduction reduction, int64_t row)
{
    const dunnage_dtype dtype = c->problem.operands[DN_INPUT].dtype;
    const int bits = dunnage_dtype_bits(dtype);
    const int64_t depth = c->problem.depth;

    /* With its sign bit flipped, a signed value is an unsigned one, too large by that bit. */
    const uint64_t sign = dn_dtype_is_signed_integer(dtype) ? (uint64_t)1 << (bits - 1) : 0;
    uint64_t sum = 0, largest = 0;
    for (int64_t column = 0; column < depth; column++) {
        const uint64_t raised = read_bits(c, row, column, bits / 8) ^ sign;
        sum += raised - sign;
        largest = raised > largest ? raised : largest;
    }
    if (reduction == DUNNAGE_REDUCE_MAX)
        return largest ^ sign;
    if (reduction == DUNNAGE_REDUCE_SUM || depth == 0)
        return sum;
    return sign ? (uint64_t)((int64_t)sum / depth) : sum / (uint64_t)depth;
}

static void take_rows(const dn_computation *c, int64_t first, int64_t end)
{
    const dn_matrix *destination = &c->problem.operands[DN_DESTINATION];
    const dunnage_reduction reduction = c->work->job->reduce.reduction;
    for (int64_t row = first; row < end; row++) {
        const uint64_t bits = destination->dtype == DUNNAGE_FLOAT64
                                  ? reduce_doubles(c, reduction, row)
                                  : reduce_integers(c, reduction, row);
        dn_bits_set(dn_computation_storage(c, DN_DESTINATION),
                    dn_matrix_offset(destination, row, 0),
                    dunnage_dtype_bits(destination->dtype) / 8, bits);
    }
}

void dn_cpu_rows_exact(const dn_computation *c)
{
    dn_computation_for_rows(c, c->problem.depth, take_rows);
}
