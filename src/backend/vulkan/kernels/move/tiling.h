/* The shape of the box that one workgroup moves through shared memory. */
#ifndef DN_BACKEND_VULKAN_TILING_H
#define DN_BACKEND_VULKAN_TILING_H

#include "backend/vulkan/kernels/move/move.h"

/* Some of a job's axes, from the innermost. */
typedef struct dn_axis_list {
    int count;
    int axes[DN_MAX_RANK];
} dn_axis_list;

/* On each side, the tile is rows of a run of neighbouring bytes. */
typedef struct dn_tile_side {
    dn_axis_list run_axes, row_axes; /* Those on which the tile's extent is above 1. */
    int64_t run_bytes, rows;
    int growing_axis; /* The one that would lengthen the run, or -1. */
    bool aligned;     /* In every tile, every run starts a chunk. */
    int64_t chunks_per_row;
} dn_tile_side;

typedef struct dn_vk_tiling {
    int64_t extents[DN_MAX_RANK];
    dn_tile_side source, destination;
    int64_t run_start; /* The bytes of a source run that lie below its coordinate zero. */
    int64_t strides[DN_MAX_RANK]; /* Within the tile, in bytes. */
    int bank_shift;               /* A word of padding follows every 1 << this. */
    int64_t bytes;
} dn_vk_tiling;

/* False if the tile kernel cannot run the move, or would load much that it does not need. */
bool dn_tiling_choose(const dn_vk_limits *limits, const dn_work *work, dn_vk_tiling *tiling);

dunnage_status dn_vk_encode_tile(dn_vk_encoder *encoder, const dn_work *work,
                                 const dn_vk_tiling *tiling);

#endif
