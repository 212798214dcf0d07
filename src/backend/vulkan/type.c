/* What the Vulkan backend can say with no device: its kernels are chosen by limits alone. */
#include "backend/vulkan/type.h"

#include "backend/vulkan/kernels/kernels.h"

static const dn_vk_limits typical_gpu = {
    .shared_bytes = 48 << 10, .group_threads = 1024, .compute_units = 64, .float64 = true};

static const dn_vk_limits *or_typical(const void *limits)
{
    return limits ? limits : &typical_gpu;
}

static dunnage_status check(const void *limits, const dn_job *job)
{
    return job->kind == DN_JOB_MOVE ? dn_vk_check_move(or_typical(limits), job)
                                    : dn_vk_check_compute(or_typical(limits), job);
}

static dn_weight_layout weight_layout(const void *limits, const dn_job *job)
{
    return dn_weight_layout_for_panel(job, dn_vk_weight_panel(or_typical(limits)));
}

static dn_estimate estimate(const void *limits, const dn_job *job)
{
    return dn_vk_estimate_compute(or_typical(limits), job);
}

/* An encoder that only notes its shaders' names. */
typedef struct namer {
    dn_vk_encoder base;
    dn_kernel_tally *tally;
} namer;

static dunnage_status note_launch(dn_vk_encoder *encoder, const dn_vk_launch *launch)
{
    if (launch->groups)
        dn_kernel_tally_add(((namer *)encoder)->tally, launch->shader->name);
    return DUNNAGE_OK;
}

static dunnage_status skip_barrier(dn_vk_encoder *encoder)
{
    (void)encoder;
    return DUNNAGE_OK;
}

static dunnage_status name_moves(const void *limits, size_t count, const dn_work *works,
                                 dn_kernel_tally *tally)
{
    for (size_t i = 0; i < count; i++)
        DN_TRY(check(limits, works[i].job));
    namer self = {{.limits = or_typical(limits), .launch = note_launch, .barrier = skip_barrier},
                  tally};
    return dn_vk_encode_move(&self.base, count, works);
}

const dn_backend_type dn_vk_type = {
    .name = "vulkan",
    .numbered = true,
    .takes_profiles = true,
    .list = dn_vk_list,
    .open = dn_vk_open,
    .check = check,
    .weight_layout = weight_layout,
    .estimate = estimate,
    .name_moves = name_moves,
};
