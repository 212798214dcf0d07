/* Decoding packed weights and blocks. */
#include "backend/cpu/kernels/compute/gemm.h"

#include "backend/cpu/kernels/steps/values.h"
#include "layout/element.h"

static float read_number(const dn_computation *c, int operand, int64_t row, int64_t column)
{
    const dn_matrix *matrix = &c->problem.operands[operand];
    const dn_elements from = dn_elements_of(c->work, operand);
    const int64_t at = dn_matrix_offset(matrix, row, column);
    const uint64_t bits = from.bits == 4 ? dn_nibble_get(from.bytes, at) : dn_bits_get(from.bytes, at, from.bits / 8);
    return (float)dn_element_to_double(bits, matrix->dtype);
}

void dn_gemm_decode_weights(const dn_computation *c, dn_patch patch, float *room)
{
    const dn_problem *problem = &c->problem;
    const dn_packing *packing = &c->work->job->packing;
    const dn_block_format *format = packing->format;
    const uint8_t *bytes = dn_computation_storage(c, DN_WEIGHTS);
    const int64_t batch = patch.row / problem->depth;
    float values[DN_LARGEST_BLOCK];
    for (int64_t j = 0; j < patch.columns; j++) {
        for (int64_t i = 0; i < patch.rows; i++) {
            const int64_t k = patch.row % problem->depth + i, column = patch.column + j;
            float *to = &room[i * c->micro->panel + j];
            if (format) {
                const int64_t row = batch * problem->weight_rows + k / format->elements * format->bytes;
                if (i == 0 || k % format->elements == 0)
                    dn_block_decode(format, bytes + dn_matrix_offset(&problem->operands[DN_WEIGHTS], row, column), values);
                *to = values[k % format->elements];
                continue;
            }
            const int64_t row = batch * problem->parameter_rows + k / packing->block;
            const float zero = packing->parameters > 1 ? read_number(c, DN_WEIGHT_ZERO, row, column) : 0;
            *to = (read_number(c, DN_WEIGHTS, patch.row + i, column) - zero) * read_number(c, DN_WEIGHT_SCALE, row, column);
        }
    }
}

static void unpack_rows(const dn_computation *c, int64_t first, int64_t end)
{
    const uint8_t *bytes = dn_computation_storage(c, DN_INPUT);
    float values[DN_LARGEST_BLOCK];
    for (int64_t row = first; row < end; row++) {
        dn_block_decode(c->work->job->packing.format,
                        bytes + dn_matrix_offset(&c->problem.operands[DN_INPUT], row, 0), values);
        dn_computation_finish(c, (dn_patch){row, 1, 0, c->problem.columns}, values, c->problem.columns);
    }
}

void dn_cpu_unpack(const dn_computation *c)
{
    dn_computation_for_rows(c, c->problem.columns, unpack_rows);
}
