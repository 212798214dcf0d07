/* The host halves of the Vulkan kernels: pure functions from a job to the shaders that run it. They
 * call no Vulkan themselves, so they are tested without a device. */
#ifndef DN_BACKEND_VULKAN_KERNELS_H
#define DN_BACKEND_VULKAN_KERNELS_H

#include "backend/estimate.h"
#include "backend/vulkan/kernels/unit.h"
#include "backend/work.h"

/* Of one product of cooperative matrices. Each side is 8 or 16, or 0 where there is none. */
typedef struct dn_vk_matrix_shape {
    uint32_t rows, columns, depth;
} dn_vk_matrix_shape;

enum { DN_VK_LEAST_SUBGROUP = 8 };

/* A device's tensor cores. The kernels sum in float32. */
typedef struct dn_vk_cooperation {
    dn_vk_matrix_shape float16, bfloat16;
    uint32_t subgroup_size;
    uint32_t most_subgroups; /* In a workgroup. */
    uint32_t registers;      /* The most words that a thread keeps in them: an estimate. */
    bool sets_subgroup_size; /* A pipeline can ask for that size. Otherwise it is the usual one. */
    bool votes;              /* Subgroups do. */
    bool half_sums;          /* Matrices of the float16 shape's sums can be float16 too. */
} dn_vk_cooperation;

/* What kernels are chosen and sized by. */
typedef struct dn_vk_limits {
    uint32_t shared_bytes;
    uint32_t group_threads; /* At least 128. */
    uint32_t compute_units; /* An estimate where the driver does not say. */
    bool float64;           /* shaderFloat64 is enabled. */
    bool packs_to_nearest;  /* packHalf2x16 rounds to nearest even, and keeps denormals. */
    bool software; /* It runs on the CPU, and compiles so slowly that short code beats fast code. */
    /* The float controls that the library's shaders declare on this device, each a set of widths
     * in bits: 32 | 64, say. Shaders must be right without them. */
    uint32_t keeps_specials;  /* SignedZeroInfNanPreserve */
    uint32_t keeps_denormals; /* DenormPreserve */
    dn_vk_cooperation cooperation;
    dn_vk_architecture architecture;
} dn_vk_limits;

/* The build makes `dn_shader_NAME` from each shaders/NAME.comp, declared in "shaders.h". */
typedef struct dn_vk_shader {
    const char *name;
    const uint32_t *code;
    size_t size;
    bool cooperative; /* It is from shaders/cooperative/, and needs whole subgroups of one size. */
} dn_vk_shader;

enum {
    DN_VK_MAX_CONSTANTS = 48,
    DN_VK_PUSH_BYTES = 128,       /* What every device has. */
    DN_VK_PARAMETER_BYTES = 4096, /* Of the uniform block. */
};

typedef struct dn_vk_launch {
    const dn_vk_shader *shader;
    /* Specialization constant i. Each different list is another pipeline, so keep shapes out. */
    uint32_t constants[DN_VK_MAX_CONSTANTS];
    int constant_count;
    /* Up to DN_VK_PUSH_BYTES they are push constants; above, the std430 uniform block at set 0,
     * binding 0. They are copied. */
    const void *parameters;
    size_t parameter_size;
    /* A count above the device's limit is folded into y and rounded up, so a shader takes its place
     * from group_index() and checks it. z is always 0, which shaders use as a zero that a compiler
     * cannot see. */
    uint32_t groups;
} dn_vk_launch;

typedef struct dn_vk_encoder dn_vk_encoder;

struct dn_vk_encoder {
    const dn_vk_limits *limits;
    dunnage_status (*launch)(dn_vk_encoder *encoder, const dn_vk_launch *launch);
    /* Orders the launches so far before the next, within one job. */
    dunnage_status (*barrier)(dn_vk_encoder *encoder);
    bool replayed; /* The launches go into a recording. */
};

/* The moves touch different elements, so they may share a launch, as a concat's parts do. */
dunnage_status dn_vk_check_move(const dn_vk_limits *limits, const dn_job *job);
dunnage_status dn_vk_encode_move(dn_vk_encoder *encoder, size_t count, const dn_work *works);

/* Every other kind of job. */
dunnage_status dn_vk_check_compute(const dn_vk_limits *limits, const dn_job *job);
dn_estimate dn_vk_estimate_compute(const dn_vk_limits *limits, const dn_job *job);
dunnage_status dn_vk_encode_compute(dn_vk_encoder *encoder, const dn_work *work);

/* One launch for two works of any kind that depend on each other, or else none. */
dunnage_status dn_vk_encode_pair(dn_vk_encoder *encoder, const dn_work works[2]);

/* For a job whose extents vary: a launch of each pipeline that it is likely to need at others.
 * Those are only good for compiling. */
dunnage_status dn_vk_foresee_move(dn_vk_encoder *encoder, const dn_work *original);
dunnage_status dn_vk_foresee_compute(dn_vk_encoder *encoder, const dn_work *work);

/* Constant weights are fastest in panels of this many output channels. */
int dn_vk_weight_panel(const dn_vk_limits *limits);

#endif
