#include "backend/copier.h"

#include "backend/cpu/kernels/move/stage.h"
#include "base/integer.h"

#include <string.h>

/* Several times as long to copy as a spinning thread takes to join in. */
enum { BYTES_PER_TURN = 32 << 10 };

dn_copier dn_copier_for(dn_pool *pool)
{
    return (dn_copier){pool, (int)dn_cpu_detect_isa()};
}

typedef struct byte_copy {
    dn_isa isa;
    uint8_t *to;
    const uint8_t *from;
    size_t size, share;
    bool streaming;
} byte_copy;

/* On some AMD cores, the string instruction that memcpy uses is ten times slower where the
 * destination lies just after the source, modulo a page: as a large malloc does after a tensor. */
static bool suits_memcpy(const byte_copy *copy)
{
    const uintptr_t lead = ((uintptr_t)copy->to - (uintptr_t)copy->from) % 4096;
    return !copy->streaming && (lead == 0 || lead >= DN_LINE_BYTES);
}

static void copy_share(void *context, size_t index)
{
    const byte_copy *copy = context;
    const size_t start = index * copy->share, size = DN_MIN(copy->share, copy->size - start);
    const dn_run run = {copy->to + start, (uint8_t *)copy->from + start};
    if (suits_memcpy(copy)) {
        memcpy(run.to, run.from, size);
        return;
    }
    dn_simd_for(copy->isa)->write_out(&(dn_outflow){
        .runs = &run, .run_count = 1, .run_bytes = (int64_t)size, .streaming = copy->streaming});
    dn_streaming_fence();
}

void dn_copier_copy(const dn_copier *copier, void *to, const void *from, size_t size,
                    bool streaming)
{
    byte_copy copy = {(dn_isa)copier->isa, to, from, size, .streaming = streaming};
    /* A few turns for each thread even out those that start late. */
    const size_t threads = (size_t)dn_pool_threads(copier->pool);
    copy.share = dn_round_up(DN_MAX(size / threads / 4, BYTES_PER_TURN), 4096);
    if (threads == 1 || size < 4 * (size_t)BYTES_PER_TURN)
        copy.share = size;
    dn_pool_for(copier->pool, (size + copy.share - 1) / copy.share, copy_share, &copy);
}

void dn_copier_move(const dn_copier *copier, const dn_work *work)
{
    dn_cpu_move(&(dn_cpu){.pool = copier->pool, .isa = (dn_isa)copier->isa}, 1, work);
}
