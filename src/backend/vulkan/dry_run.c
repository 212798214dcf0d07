/* An encoder that only notes its shaders' names. */
#include "backend/kernel_tally.h"

#include "backend/vulkan/device.h"

static const dn_vk_limits typical_gpu = {.shared_bytes = 48 << 10,
                                         .group_threads = 1024,
                                         .subgroup_threads = 32,
                                         .compute_units = 64,
                                         .float64 = true};

int dn_vk_typical_weight_panel(void)
{
    return dn_vk_weight_panel(&typical_gpu);
}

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

dunnage_status dn_vk_name_moves(const dn_backend *backend, size_t count, const dn_work *works,
                                dn_kernel_tally *tally)
{
    const dn_vk_limits *limits =
        backend->info.kind == DUNNAGE_DEVICE_CPU ? &typical_gpu : &dn_vk_device_of(backend)->limits;
    for (size_t i = 0; i < count; i++)
        DN_TRY(dn_vk_check_move(limits, works[i].job));
    namer self = {{.limits = limits, .launch = note_launch, .barrier = skip_barrier}, tally};
    return dn_vk_encode_move(&self.base, count, works);
}
