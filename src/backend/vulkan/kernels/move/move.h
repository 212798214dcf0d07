/* The movement kernels. Each takes a normalised move that 32 bits can index. A `suits` function
 * says whether its kernel can run a move, and would be a good choice. */
#ifndef DN_BACKEND_VULKAN_MOVE_H
#define DN_BACKEND_VULKAN_MOVE_H

#include "backend/vulkan/kernels/divisor.h"
#include "backend/vulkan/kernels/kernels.h"
#include "base/integer.h"
#include "layout/normalise.h"

/* What one thread loads or stores at once. */
enum { DN_VK_CHUNK_BYTES = 16, DN_VK_CHUNK_BITS = 128 };

/* Up to this many interleaved channels are split or joined within one thread. */
enum { DN_VK_FEW_CHANNELS = 4 };

/* Offsets and counts stay below this, which leaves room to round them up within 31 bits. */
#define DN_VK_INDEX_LIMIT (2 * DN_GIB - DN_MIB)

bool dn_vk_linear_suits(const dn_job *job);
dunnage_status dn_vk_encode_linear(dn_vk_encoder *encoder, const dn_work *work);

bool dn_vk_rows_suits(const dn_job *job);
dunnage_status dn_vk_encode_row_move(dn_vk_encoder *encoder, const dn_work *work);

bool dn_vk_channels_suits(const dn_job *job);
dunnage_status dn_vk_encode_channels(dn_vk_encoder *encoder, const dn_work *work);

bool dn_vk_pick_suits(const dn_vk_limits *limits, const dn_job *job);
dunnage_status dn_vk_encode_pick(dn_vk_encoder *encoder, const dn_work *work);

/* How many elements a thread of the general kernel could take at once, within one row. */
int dn_vk_general_width(const dn_job *job);

/* What the general kernel's pipeline is made for. */
typedef enum dn_vk_fit {
    DN_VK_FIT_ANY,    /* It interprets its parameters. */
    DN_VK_FIT_STEPS,  /* The job's types, steps and maps. A thread takes one element. */
    DN_VK_FIT_LAYOUT, /* Also its rank and alignment. */
} dn_vk_fit;

dunnage_status dn_vk_encode_general(dn_vk_encoder *encoder, const dn_work *work, dn_vk_fit fit);

/* Launches as many of the first works as lie side by side in one destination, and counts them in
 * `*taken`. It takes none where they are better off alone. These need not be normalised. */
dunnage_status dn_vk_encode_concat(dn_vk_encoder *encoder, size_t count, const dn_work *works,
                                   size_t *taken);

/* ---- What the kernels share ---- */

static inline const dn_view *dn_move_destination(const dn_job *job)
{
    return &job->operands[DN_DESTINATION];
}

static inline const dn_view *dn_move_source(const dn_job *job)
{
    return &job->operands[job->move.source];
}

/* Whether it copies whole bytes from one view to another, and no more. */
static inline bool dn_move_is_plain_copy(const dn_job *job)
{
    return !job->step_count && !dn_job_is_indexed(job) && !dn_move_has_maps(job) &&
           dunnage_dtype_bits(dn_move_destination(job)->dtype) >= 8;
}

static inline int64_t dn_view_last_extent(const dn_view *view)
{
    return view->shape[view->rank - 1];
}

static inline int64_t dn_view_last_stride(const dn_view *view)
{
    return view->strides[view->rank - 1];
}

/* 0 for a 4-bit type. */
static inline int64_t dn_view_element_bytes(const dn_view *view)
{
    return dunnage_dtype_bits(view->dtype) / 8;
}

/* The least number of steps of so many bytes that makes whole chunks. */
static inline int64_t dn_vk_chunk_period(int64_t bytes)
{
    return DN_VK_CHUNK_BYTES >> __builtin_ctzll((uint64_t)bytes | DN_VK_CHUNK_BYTES);
}

/* Whether every row of the last axis starts at a multiple of `width`, a power of two. */
bool dn_view_rows_align(const dn_view *view, int64_t width);

/* The axis, other than the last, along which the view's rows lie closest; -1 if it has one row. */
int dn_view_nearest_rows(const dn_view *view);

/* Whether 32 bits reach across the span. */
bool dn_vk_span_fits(dn_span span, dunnage_dtype dtype);

/* An operand as a shader sees it: an address that is aligned to a chunk and lies below all of the
 * span, and the elements from there to coordinate zero. */
typedef struct dn_vk_place {
    uint64_t base;
    uint32_t origin;
} dn_vk_place;

dn_vk_place dn_vk_place_span(const dn_work *work, int operand, dn_span span);

/* The same for all that the operand may touch. */
dn_vk_place dn_vk_place_operand(const dn_work *work, int operand);

/* Enough to hide memory's latency, and few enough that many workgroups share a compute unit. */
static inline uint32_t dn_vk_move_threads(const dn_vk_limits *limits)
{
    return limits->group_threads < 256 ? 128 : 256;
}

/* Appends specialization constants to a launch. */
void dn_vk_specialise(dn_vk_launch *launch, size_t count, const uint32_t *constants);

#define DN_VK_SPECIALISE(launch, ...)                                                              \
    dn_vk_specialise(launch, DN_COUNT_OF(((uint32_t[]){__VA_ARGS__})), (uint32_t[]){__VA_ARGS__})

#endif
