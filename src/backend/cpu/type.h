/* The CPU backend's row in the registry. */
#ifndef DN_BACKEND_CPU_TYPE_H
#define DN_BACKEND_CPU_TYPE_H

#include "backend/backend.h"
#include "backend/cpu/kernels/kernels.h"

/* Its limits are a dn_cpu. */
extern const dn_backend_type dn_cpu_type;

static inline dn_isa dn_cpu_isa_of(const dn_cpu *limits)
{
    return limits ? limits->isa : dn_cpu_detect_isa();
}

/* With no device, on this thread. */
void dn_cpu_run_alone(const dn_work *work);

dunnage_status dn_cpu_name_moves(const void *limits, size_t count, const dn_work *works,
                                 dn_kernel_tally *tally);

#endif
