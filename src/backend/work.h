/* A job bound to memory: all that a kernel needs. */
#ifndef DN_BACKEND_WORK_H
#define DN_BACKEND_WORK_H

#include "layout/job.h"

/* Where a kernel reports a bad index. It starts zeroed, and the first to raise it fills it in. */
typedef struct dn_fault {
    uint32_t raised;
    uint32_t component; /* Which of the indexing's extents the index missed. */
    uint64_t index;     /* Sign-extended if its type is signed. */
} dn_fault;

/* Addresses are device addresses, which on the CPU backend are pointers. */
typedef struct dn_work {
    const dn_job *job;                   /* Its destination is never empty. */
    uint64_t addresses[DN_MAX_OPERANDS]; /* Of each operand's storage: multiples of 16. */
    uint64_t fault;                      /* Of a dn_fault, if the job can fault. */
} dn_work;

/* Roughly how long a job takes, as the bytes that a device would copy in that time. */
uint64_t dn_job_cost(const dn_job *job);

/* How many of the works, from the first, are moves: those can go to a kernel together. */
static inline size_t dn_leading_moves(size_t count, const dn_work *works)
{
    size_t moves = 0;
    while (moves < count && works[moves].job->kind == DN_JOB_MOVE)
        moves++;
    return moves;
}

#endif
