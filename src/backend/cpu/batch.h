/* The CPU backend's code and batches. */
#ifndef DN_BACKEND_CPU_BATCH_H
#define DN_BACKEND_CPU_BATCH_H

#include "backend/backend.h"
#include "backend/cpu/kernels/kernels.h"

/* The head of each record of code. */
typedef struct dn_cpu_op {
    void (*run)(const dn_cpu *cpu, const struct dn_cpu_op *op);
    uint64_t cost;
} dn_cpu_op;

/* The cost to give an op that nothing is known of, such as a user's kernel: it is worth a thread of
 * its own, but not trusted to keep them all busy. */
enum { DN_CPU_UNKNOWN_COST = 256 << 10 };

typedef struct dn_cpu_batch {
    dn_batch base;
    DN_ARRAY(dn_entry) entries;
    struct dn_cpu_batch *next; /* In the executor's queue. */
} dn_cpu_batch;

void dn_cpu_batch_run(const dn_cpu *cpu, const dn_cpu_batch *batch);

/* These are dn_backend_calls. */
dunnage_status dn_cpu_prepare_works(dn_backend *backend, size_t count, const dn_work *works,
                                    bool compile_later, dn_code *code);
dunnage_status dn_cpu_prepare_copy(dn_backend *backend, dn_place to, dn_place from, uint64_t size,
                                   dn_code *code);
dunnage_status dn_cpu_prepare_replay(dn_batch *batch, dn_code *code);
dunnage_status dn_cpu_kernel_create(dn_backend *backend, const dunnage_kernel_options *options,
                                    dn_resource **kernel);
dunnage_status dn_cpu_prepare_launch(dn_resource *kernel, const dn_launch *launch, dn_code *code);
dunnage_status dn_cpu_batch_create(dn_backend *backend, dn_lane lane, bool replayed,
                                   dn_batch **batch);
void dn_cpu_batch_destroy(dn_batch *batch);
dunnage_status dn_cpu_batch_record(dn_batch *base, size_t count, const dn_entry *entries);

#endif
