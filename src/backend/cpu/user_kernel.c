/* Users' kernels on the CPU: a C function, called for each group on the pool's threads. */
#include "backend/cpu/batch.h"

#include "base/integer.h"

#include <stdlib.h>
#include <string.h>

/* Enough pieces to even out groups of unequal cost, and few enough that taking one is free. */
enum { PIECES_PER_THREAD = 16 };

typedef struct cpu_kernel {
    dn_resource resource;
    dunnage_kernel_function *function;
    dunnage_specialization specializations[];
} cpu_kernel;

static void destroy_kernel(dn_resource *kernel)
{
    free(kernel);
}

dunnage_status dn_cpu_kernel_create(dn_backend *backend, const dunnage_kernel_options *options,
                                    dn_resource **kernel)
{
    (void)backend;
    if (!options->function)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "function is NULL, and the CPU backend needs one");
    const size_t count = options->specialization_count;
    cpu_kernel *made = malloc(sizeof *made + count * sizeof *made->specializations);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (cpu_kernel){{1, destroy_kernel}, options->function};
    for (size_t i = 0; i < count; i++)
        made->specializations[i] = options->specializations[i];
    *kernel = &made->resource;
    return DUNNAGE_OK;
}

typedef struct bound_view {
    void *data;
    dn_view view;
} bound_view;

typedef struct cpu_launch_op {
    dn_cpu_op base;
    const cpu_kernel *kernel;
    uint32_t groups[3];
    const uint32_t *indirect; /* Or NULL. */
    uint8_t constants[DN_MAX_CONSTANT_BYTES];
    size_t count;
    bound_view arguments[];
} cpu_launch_op;

typedef struct grid {
    dunnage_kernel_function *function;
    dunnage_invocation invocation;
    uint64_t total, per_piece;
} grid;

static void run_piece(void *context, size_t index)
{
    const grid *all = context;
    dunnage_invocation invocation = all->invocation;
    const uint64_t end = DN_MIN((index + 1) * all->per_piece, all->total);
    for (uint64_t group = index * all->per_piece; group < end; group++) {
        const uint64_t row = group / invocation.groups[0];
        invocation.group[0] = (uint32_t)(group % invocation.groups[0]);
        invocation.group[1] = (uint32_t)(row % invocation.groups[1]);
        invocation.group[2] = (uint32_t)(row / invocation.groups[1]);
        all->function(&invocation);
    }
}

static void run_launch(const dn_cpu *cpu, const dn_cpu_op *op)
{
    const cpu_launch_op *launch = (const cpu_launch_op *)op;
    dunnage_host_view views[DN_MAX_PARAMETERS];
    for (size_t i = 0; i < launch->count; i++)
        views[i] = dn_host_view(launch->arguments[i].data, &launch->arguments[i].view);
    _Alignas(max_align_t) uint8_t constants[DN_MAX_CONSTANT_BYTES];
    memcpy(constants, launch->constants, sizeof constants);

    const uint32_t *groups = launch->indirect ? launch->indirect : launch->groups;
    grid all = {.function = launch->kernel->function,
                .invocation = {.struct_size = sizeof all.invocation,
                               .groups = {groups[0], groups[1], groups[2]},
                               .views = views,
                               .constants = constants,
                               .specializations = launch->kernel->specializations},
                .total = (uint64_t)groups[0] * groups[1] * groups[2]};
    if (all.total == 0)
        return;
    const int64_t pieces = (int64_t)dn_pool_threads(cpu->pool) * PIECES_PER_THREAD;
    all.per_piece = (uint64_t)dn_divide_up((int64_t)all.total, pieces);
    dn_pool_for(cpu->pool, (size_t)((all.total - 1) / all.per_piece + 1), run_piece, &all);
}

static void *data_at(dn_place place)
{
    return place.block ? place.block->mapped + place.offset : NULL;
}

dunnage_status dn_cpu_prepare_launch(dn_resource *kernel, const dn_launch *launch, dn_code *code)
{
    cpu_launch_op *op = dn_code_append(code, sizeof *op + launch->count * sizeof(bound_view));
    if (!op)
        return DUNNAGE_OUT_OF_MEMORY;
    *op = (cpu_launch_op){.base = {run_launch, DN_CPU_UNKNOWN_COST},
                          .kernel = (const cpu_kernel *)kernel,
                          .indirect = data_at(launch->indirect),
                          .count = launch->count};
    memcpy(op->groups, launch->groups, sizeof op->groups);
    memcpy(op->constants, launch->constants, sizeof op->constants);
    for (size_t i = 0; i < launch->count; i++)
        op->arguments[i] =
            (bound_view){data_at(launch->arguments[i].place), *launch->arguments[i].view};
    return DUNNAGE_OK;
}
