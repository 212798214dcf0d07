/* Joins the parts of attention. */
#include "backend/cpu/kernels/compute/compute.h"

#include <dunnage/attention.h>

#include <math.h>

static void join_rows(const dn_computation *c, int64_t first, int64_t end)
{
    const int64_t size = c->problem.columns, part_size = dn_attention_part_size(size);
    const int parts = c->work->job->attention.parts;
    for (int64_t row = first; row < end; row++) {
        float room[DUNNAGE_MAX_HEAD_SIZE + DN_PART_EXTRAS], sums[DUNNAGE_MAX_HEAD_SIZE] = {0};
        float largest = -INFINITY, total = 0;
        for (int i = 0; i < parts; i++)
            largest = fmaxf(largest,
                            *dn_computation_row(c, DN_INPUT, row,
                                                i * part_size + size + DN_PART_LARGEST, 1, room));
        for (int i = 0; i < parts; i++) {
            const float *part =
                dn_computation_row(c, DN_INPUT, row, i * part_size, part_size, room);
            if (part[size + DN_PART_TOTAL] == 0)
                continue;
            const float factor = expf(part[size + DN_PART_LARGEST] - largest);
            total += factor * part[size + DN_PART_TOTAL];
            for (int64_t j = 0; j < size; j++)
                sums[j] += factor * part[j];
        }
        if (total != 0)
            c->micro->scale(sums, size, 1 / total);
        dn_computation_finish(c, (dn_patch){row, 1, 0, size}, sums, size);
    }
}

void dn_cpu_join(const dn_computation *c)
{
    dn_computation_for_rows(c, c->problem.columns * c->work->job->attention.parts, join_rows);
}
