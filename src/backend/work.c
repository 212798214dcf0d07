#include "backend/work.h"

#include "base/integer.h"

/* Devices do at least this many multiply-adds in the time that they move a byte. */
enum { PRODUCTS_PER_BYTE = 4 };

static double terms_per_result(const dn_job *job)
{
    const dn_view *input = &job->operands[DN_INPUT];
    double terms = 1;
    if (job->kind == DN_JOB_MATMUL)
        return (double)input->shape[input->rank - 1];
    if (job->kind == DN_JOB_CONV)
        terms = (double)input->shape[1] / (double)job->conv.groups;
    if (job->kind == DN_JOB_CONV || job->kind == DN_JOB_POOL) {
        const dn_window *window = job->kind == DN_JOB_CONV ? &job->conv.window : &job->pool.window;
        for (int axis = 0; axis < input->rank - 2; axis++)
            terms *= (double)window->extents[axis];
    }
    return terms;
}

uint64_t dn_job_cost(const dn_job *job)
{
    const dn_view *destination = &job->operands[DN_DESTINATION];
    const int64_t results = dn_view_count(destination);
    double cost = 2.0 * (double)dn_dtype_bytes(destination->dtype, results);
    if (job->kind != DN_JOB_MOVE) {
        const dn_view *input = &job->operands[DN_INPUT];
        cost += (double)dn_dtype_bytes(input->dtype, dn_view_count(input)) +
                (double)results * terms_per_result(job) / PRODUCTS_PER_BYTE;
    }
    /* Low enough that sums of costs never overflow. */
    return (uint64_t)DN_MIN(cost, 0x1p44);
}
