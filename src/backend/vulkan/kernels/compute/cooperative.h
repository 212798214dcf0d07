/* The host half of shaders/cooperative/gemm.glsl: products and convolutions on tensor cores. */
#ifndef DN_BACKEND_VULKAN_COMPUTE_COOPERATIVE_H
#define DN_BACKEND_VULKAN_COMPUTE_COOPERATIVE_H

#include "backend/vulkan/kernels/compute/compute.h"

/* How a workgroup divides its work, whatever the device's matrices. All but `patch_rows` are powers
 * of two. */
typedef struct dn_vk_tile_class {
    uint32_t down, across, slices;      /* Its subgroups. */
    uint32_t patch_rows, patch_columns; /* The matrices that each of them sums. */
    uint32_t stage;                     /* The depth in one buffer: at least 16 for each slice. */
    uint32_t buffers;                   /* A second saves one of the two barriers of a stage. */
} dn_vk_tile_class;

/* A class on one device. */
typedef struct dn_vk_cooperative_tile {
    const dn_vk_tile_class *kind;
    dn_vk_matrix_shape matrix;
    uint32_t rows, columns, threads;
} dn_vk_cooperative_tile;

/* How an operand is brought into shared memory: see staging.glsl. */
typedef struct dn_vk_loading {
    enum {
        DN_VK_ALONG,          /* Lines run along the depth, and neighbouring threads share one. */
        DN_VK_ALONG_BY_LINES, /* The same, but neighbouring threads take neighbouring lines. */
        DN_VK_ACROSS,         /* Each line is one position of the depth. */
    } order;
    uint32_t width; /* The elements of one load. */
    int64_t run;    /* The depth is made of even runs of this length. 0 for packed weights. */
} dn_vk_loading;

typedef struct dn_vk_cooperative_plan {
    dn_vk_loading input, weights;
    dn_vk_cooperative_tile tile;
} dn_vk_cooperative_plan;

enum { DN_VK_OCTET = 8 };

/* Whether each stage is whole octets, which lie as those of the first do. */
static inline bool dn_vk_is_regular(const dn_vk_loading *loading, uint32_t stage)
{
    return loading->width == DN_VK_OCTET && loading->run > 0 && loading->run % stage == 0;
}

/* In quads, of 16 bytes. `side` is the tile's rows for the input, and its columns for the weights.
 * An operand's lines lie `across` the depth or along it. */
uint32_t dn_vk_line_pitch(const dn_vk_cooperative_tile *tile, uint32_t side, bool across);
uint32_t dn_vk_cooperative_shared_quads(const dn_vk_cooperative_tile *tile, bool input_across,
                                        bool weights_across);

/* A model of the time that the whole job would take. */
double dn_vk_cooperative_cycles(const dn_vk_limits *limits, const dn_problem *problem,
                                const dn_vk_cooperative_plan *plan);

/* Gives a plan that has its loadings the tile that should be fastest. False if none fits the
 * device. Its slices affect the result's bits, so they follow from the whole job's sizes, and not
 * from any layout. */
bool dn_vk_choose_cooperative_tile(const dn_vk_limits *limits, const dn_vk_matrix_shape *matrix,
                                   const dn_problem *problem, dn_vk_cooperative_plan *plan);

/* Whether a product is one for tensor cores, which likewise follows from no layout, and if so its
 * plan. */
bool dn_vk_cooperative_suits(const dn_vk_limits *limits, const dn_job *job,
                             const dn_problem *problem, dn_vk_cooperative_plan *plan);

dunnage_status dn_vk_encode_cooperative(dn_vk_encoder *encoder, const dn_work *work,
                                        const dn_problem *problem,
                                        const dn_vk_cooperative_plan *plan);

#endif
