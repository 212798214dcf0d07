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

#endif
