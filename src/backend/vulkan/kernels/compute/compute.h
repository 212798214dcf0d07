/* The host halves of the compute shaders: one for each kind of problem, and what they share. */
#ifndef DN_BACKEND_VULKAN_COMPUTE_H
#define DN_BACKEND_VULKAN_COMPUTE_H

#include "backend/vulkan/kernels/divisor.h"
#include "backend/vulkan/kernels/kernels.h"
#include "layout/problem.h"

/* lavapipe silently ends an invocation's loops after 65,535 turns in all. The rest are left for the
 * steps, some of which loop. */
enum { DN_VK_MAX_TURNS = 50000 };

/* The shaders' parameters after their Shape: see matrices.glsl. */
typedef struct dn_vk_matrices {
    struct {
        dn_vk_divisor by_block;
        uint32_t weight_rows, parameter_rows;
    } packing;
    struct {
        _Alignas(8) uint64_t address;
        uint32_t origin, row_stride, column_stride;
    } operands[DN_MAX_OPERANDS];
    float step_constants[DN_MAX_STEPS][2];
    float codebook[DN_CODEBOOK_LEVELS];
    struct dn_vk_axis {
        dn_vk_divisor by_extent;
        uint32_t extent, stride;
    } inner_axes[DN_MAX_OPERANDS * (DN_MAX_RANK - 1)];
} dn_vk_matrices;

/* How the Shape of a tiled product starts. */
typedef struct dn_vk_product {
    uint32_t rows, columns, depth, batches;
    uint32_t batch_rows, batch_columns, batch_depth; /* How far the next batch is. */
} dn_vk_product;

/* See sliding.glsl. */
typedef struct dn_vk_sliding {
    _Alignas(16) uint32_t places[4];
    uint32_t taps[4], stride[4], dilation[4], before[4], extent[4], padded_extent[4];
    dn_vk_divisor by_places[DN_MAX_SPATIAL], by_taps[DN_MAX_SPATIAL];
} dn_vk_sliding;

/* Fills in the matrices, and appends the specialization constants of the operands and the steps.
 * `across`, a power of two, counts the threads that share a row of results four columns at a time:
 * see spacing_of() in matrices.glsl. With 1, a thread's columns are always neighbours. */
void dn_vk_bind_matrices(const dn_work *work, const dn_problem *problem, uint32_t across,
                         dn_vk_matrices *matrices, dn_vk_launch *launch);

dn_vk_product dn_vk_product_of(const dn_problem *problem);
dn_vk_sliding dn_vk_sliding_of(const dn_problem *problem);

/* Appends a shader's own constants, which start with the spatial rank and the workgroup's size. */
void dn_vk_add_constants(dn_vk_launch *launch, size_t count, const uint32_t *constants);

/* Fills in how the weights, or the blocks to unpack, are decoded. These constants come last. */
void dn_vk_bind_packing(const dn_job *job, const dn_problem *problem, dn_vk_matrices *matrices,
                        dn_vk_launch *launch);

static inline int dn_vk_decoded_operand(const dn_job *job)
{
    return job->kind == DN_JOB_UNPACK ? DN_INPUT : DN_WEIGHTS;
}

/* Up to 16, in bytes, of every run of an operand along `axis`, and of its blocks. 0 if a run may
 * start within a byte. */
uint32_t dn_vk_run_alignment(const dn_job *job, int operand, int axis);

/* Whether the weights' parameters, if any, are the same for each run of 16 along the depth. */
bool dn_vk_parameters_in_runs(const dn_job *job, const dn_problem *problem);

/* How gemm.comp divides its work. All are powers of two. */
typedef struct dn_vk_tile {
    uint32_t rows, columns;
    uint32_t thread_rows; /* 4 or 8, of four columns each. */
    uint32_t slices;
    uint32_t stage; /* The depth in shared memory: at least 4 for each slice. */
} dn_vk_tile;

uint32_t dn_vk_tile_threads(const dn_vk_tile *tile);

/* The rows of the two blocks in shared memory, and all of it, in quads of floats. */
uint32_t dn_vk_tile_input_pitch(const dn_vk_tile *tile);
uint32_t dn_vk_tile_weight_pitch(const dn_vk_tile *tile, bool by_rows);
uint32_t dn_vk_tile_shared_quads(const dn_vk_tile *tile, bool by_rows);

/* A model of the time that the whole job would take. */
double dn_vk_tile_cycles(const dn_vk_limits *limits, const dn_problem *problem,
                         const dn_vk_tile *tile);

/* The tile that should be fastest, or NULL if the depth is too great for any. Its slices fix the
 * order of summation, so it is chosen for the whole job. */
const dn_vk_tile *dn_vk_choose_tile(const dn_vk_limits *limits, const dn_problem *problem);

/* Whether attention with more than a few rows runs on tensor cores. */
bool dn_vk_attention_cooperates(const dn_vk_limits *limits, const dn_job *job,
                                const dn_problem *problem);

/* Whether a product has so few rows that reading the weights is all that counts. */
bool dn_vk_gemv_suits(const dn_vk_limits *limits, const dn_job *job, const dn_problem *problem);

/* For problems whose indices all fit 30 bits. */
dunnage_status dn_vk_encode_gemm(dn_vk_encoder *encoder, const dn_work *work,
                                 const dn_problem *problem);
dunnage_status dn_vk_encode_gemv(dn_vk_encoder *encoder, const dn_work *work,
                                 const dn_problem *problem);
/* The problem is the second work's, and suits that kernel. Launches nothing for any other pair. */
dunnage_status dn_vk_encode_gemv_pair(dn_vk_encoder *encoder, const dn_work works[2],
                                      const dn_problem *problem);
dunnage_status dn_vk_encode_unpack(dn_vk_encoder *encoder, const dn_work *work,
                                   const dn_problem *problem);
dunnage_status dn_vk_encode_attention(dn_vk_encoder *encoder, const dn_work *work,
                                      const dn_problem *problem);
dunnage_status dn_vk_encode_join(dn_vk_encoder *encoder, const dn_work *work,
                                 const dn_problem *problem);
dunnage_status dn_vk_encode_window(dn_vk_encoder *encoder, const dn_work *work,
                                   const dn_problem *problem);
dunnage_status dn_vk_encode_parts(dn_vk_encoder *encoder, const dn_work *work,
                                  const dn_problem *problem);
dunnage_status dn_vk_encode_recurrence(dn_vk_encoder *encoder, const dn_work *work,
                                       const dn_problem *problem);
dunnage_status dn_vk_encode_suppression(dn_vk_encoder *encoder, const dn_work *work,
                                        const dn_problem *problem);
dunnage_status dn_vk_encode_rows(dn_vk_encoder *encoder, const dn_work *work,
                                 const dn_problem *problem);

#endif
