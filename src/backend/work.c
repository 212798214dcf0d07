#include "backend/work.h"

#include "base/integer.h"

/* Devices do at least this many multiply-adds in the time that they move a byte. */
enum { PRODUCTS_PER_BYTE = 4 };

/* About how many of them it takes to find an element's place in a sort or a merge. */
enum { TERMS_PER_SORTED = 256 };

/* A GPU could do about this many in the time that it waits between two turns. */
enum { TERMS_PER_TURN = 1 << 22 };

static double terms_in_turns(const dn_job *job)
{
    const double results = (double)dn_view_count(&job->operands[DN_DESTINATION]);
    const double turns = (double)dn_job_turns(job);
    const int64_t sums = job->operands[DN_INPUT].shape[DN_UNIT_AXIS];
    return (job->kind == DN_JOB_RECURRENCE ? (double)sums : turns) +
           turns * TERMS_PER_TURN / DN_MAX(results, 1);
}

static double terms_per_result(const dn_job *job)
{
    const dn_view *input = &job->operands[DN_INPUT];
    double terms = 1;
    switch (dn_job_kinds[job->kind].form) {
    case DN_FORM_PRODUCT:
        return (double)input->shape[input->rank - 1];
    case DN_FORM_WINDOW:
        if (job->kind == DN_JOB_CONV)
            terms = (double)input->shape[DN_CHANNEL_AXIS] / (double)job->conv.groups;
        for (int i = 0; i < input->rank - DN_FIRST_SPATIAL_AXIS; i++)
            terms *= (double)dn_job_window(job)->extents[i];
        break;
    case DN_FORM_HEADS: /* Two products, as if every sequence were full. */
        if (job->kind == DN_JOB_ATTENTION)
            terms = 2.0 * (double)dn_attention_reach(job) / job->attention.parts;
        break;
    case DN_FORM_PARTS:
        return job->parts.keep > 1 ? TERMS_PER_SORTED : 1;
    case DN_FORM_TURNS:
        return terms_in_turns(job);
    case DN_FORM_MAPS:
    case DN_FORM_BLOCKS:
    case DN_FORM_ROWS: /* Reading the input costs more than adding it up. */
        break;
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
