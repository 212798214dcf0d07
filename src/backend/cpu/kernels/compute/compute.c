/* Hands a job to its kernel, and is how kernels read and write matrices. */
#include "backend/cpu/kernels/compute/compute.h"

#include "backend/cpu/kernels/simd/simd.h"
#include "base/integer.h"

static const dn_micro_kernels *micro_kernels_for(dn_isa isa)
{
#ifdef __x86_64__
    if (isa != DN_ISA_PORTABLE)
        return isa == DN_ISA_AVX512 ? &dn_micro_avx512 : &dn_micro_avx2;
#endif
    (void)isa;
    return &dn_micro_portable;
}

static const dn_dot_kernels *dot_kernels_for(const dn_cpu *cpu)
{
#ifdef __x86_64__
    if (cpu->isa == DN_ISA_AVX512)
        return cpu->dots ? &dn_dot_avx512_vnni : &dn_dot_avx512;
    if (cpu->isa == DN_ISA_AVX2)
        return cpu->dots ? &dn_dot_avx2_vnni : &dn_dot_avx2;
#elif defined(__aarch64__)
    if (cpu->dots)
        return &dn_dot_dotprod;
#endif
    (void)cpu;
    return &dn_dot_portable;
}

static const dn_rounded_kernels *rounded_kernels_for(const dn_cpu *cpu)
{
#ifdef __x86_64__
    if (cpu->isa == DN_ISA_AVX512)
        return cpu->dots ? &dn_rounded_avx512_vnni : &dn_rounded_avx512;
    if (cpu->isa == DN_ISA_AVX2)
        return cpu->dots ? &dn_rounded_avx2_vnni : &dn_rounded_avx2;
#elif defined(__aarch64__)
    if (cpu->dots)
        return &dn_rounded_dotprod;
#endif
    (void)cpu;
    return &dn_rounded_portable;
}

int dn_cpu_weight_panel(dn_isa isa)
{
    return micro_kernels_for(isa)->panel;
}

static const dn_strip_kernels *strip_kernels_for(dn_isa isa)
{
#ifdef __x86_64__
    if (isa != DN_ISA_PORTABLE)
        return isa == DN_ISA_AVX512 ? &dn_strip_avx512 : &dn_strip_avx2;
#endif
    (void)isa;
    return &dn_strip_portable;
}

DN_INLINE void gather(void *to, const void *from, int64_t stride, int64_t count, int size)
{
    for (int64_t i = 0; i < count; i++)
        dn_bits_set(to, i, size, dn_bits_get(from, i * stride, size));
}

void dn_computation_read(const dn_computation *c, int operand, int64_t offset, int64_t stride,
                         int64_t count, float *to)
{
    const dunnage_dtype dtype = c->work->job->operands[operand].dtype;
    if (dtype == DUNNAGE_FLOAT32) {
        const float *from = (const float *)dn_computation_storage(c, operand) + offset;
        if (stride == 1)
            memcpy(to, from, (size_t)count * sizeof *to);
        else
            gather(to, from, stride, count, sizeof *to);
        return;
    }

    const int size = dunnage_dtype_bits(dtype) / 8;
    const uint8_t *from = (const uint8_t *)dn_computation_storage(c, operand) + offset * size;
    if (stride == 1) {
        dn_cpu_cast(c->cpu->isa, to, DUNNAGE_FLOAT32, from, dtype, count);
        return;
    }
    uint16_t packed[256];
    for (int64_t done = 0; done < count; done += DN_COUNT_OF(packed)) {
        const int64_t part = DN_MIN(count - done, (int64_t)DN_COUNT_OF(packed));
        if (size == 2)
            gather(packed, from + done * stride * 2, stride, part, 2);
        else
            gather(packed, from + done * stride, stride, part, 1);
        dn_cpu_cast(c->cpu->isa, to + done, DUNNAGE_FLOAT32, packed, dtype, part);
    }
}

void dn_computation_read_plane(const dn_computation *c, int operand, dn_tile_strides from,
                               int64_t rows, int64_t columns, float *room, dn_tile_strides to)
{
    if (c->problem.operands[operand].dtype == DUNNAGE_FLOAT32) {
        const float *floats = dn_computation_storage(c, operand);
        c->epilogue.simd->copy(&(dn_plane){
            (uint8_t *)(room + to.offset), (const uint8_t *)(floats + from.offset), rows, columns,
            to.row_stride, to.column_stride, from.row_stride, from.column_stride, sizeof *room});
        return;
    }
    float values[256];
    for (int64_t row = 0; row < rows; row++, from.offset += from.row_stride) {
        float *target = room + to.offset + row * to.row_stride;
        for (int64_t done = 0, part; done < columns; done += part) {
            part = DN_MIN(columns - done, (int64_t)DN_COUNT_OF(values));
            dn_computation_read(c, operand, from.offset + done * from.column_stride,
                                from.column_stride, part,
                                to.column_stride == 1 ? target + done : values);
            for (int64_t i = 0; to.column_stride != 1 && i < part; i++)
                target[(done + i) * to.column_stride] = values[i];
        }
    }
}

const float *dn_computation_row(const dn_computation *c, int operand, int64_t row, int64_t column,
                                int64_t count, float *room)
{
    const dn_matrix *matrix = &c->problem.operands[operand];
    const int64_t start = matrix->offset + dn_walk_offset(&matrix->rows, row);
    for (int64_t done = 0, run; done < count; done += run) {
        run = dn_walk_run(&matrix->columns, column + done, count - done);
        const int64_t offset = start + dn_walk_offset(&matrix->columns, column + done);
        if (run == count && dn_matrix_has_float_rows(matrix))
            return (const float *)dn_computation_storage(c, operand) + offset;
        dn_computation_read(c, operand, offset, dn_walk_stride(&matrix->columns), run, room + done);
    }
    return room;
}

/* Bytes or int32, down the patch's first column or across its first row. NULL gives zeros. */
static void read_integers(const dn_computation *c, const dn_argument *argument, dn_patch patch,
                          bool down, uint32_t *to)
{
    const int64_t first = down ? patch.row : patch.column,
                  count = down ? patch.rows : patch.columns;
    if (!argument || (argument->operand == DN_NO_OPERAND && argument->bits == 0)) {
        memset(to, 0, (size_t)count * sizeof *to);
        return;
    }
    const uint32_t sign = argument->dtype == DUNNAGE_INT8 ? 0x80 : 0;
    if (argument->operand == DN_NO_OPERAND) {
        for (int64_t i = 0; i < count; i++)
            to[i] = ((uint32_t)argument->bits ^ sign) - sign;
        return;
    }
    const dn_matrix *matrix = &c->problem.operands[argument->operand];
    const dn_walk *walk = down ? &matrix->rows : &matrix->columns;
    const void *stored = dn_computation_storage(c, argument->operand);
    const int64_t start = dn_matrix_offset(matrix, down ? 0 : patch.row, down ? patch.column : 0);
    if (argument->dtype == DUNNAGE_INT32 && walk->rank == 1 && walk->strides[0] == 1) {
        memcpy(to, (const uint32_t *)stored + start + first, (size_t)count * sizeof *to);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = start + dn_walk_offset(walk, first + i);
        to[i] = argument->dtype == DUNNAGE_INT32 ? ((const uint32_t *)stored)[at]
                                                 : (((const uint8_t *)stored)[at] ^ sign) - sign;
    }
}

void dn_computation_offsets(const dn_computation *c, dn_patch patch, uint32_t *input_zeros,
                            uint32_t *weight_zeros, uint32_t *bias)
{
    const dn_step *zeros = dn_job_zero_points(c->work->job);
    read_integers(c, zeros ? &zeros->a : NULL, patch, true, input_zeros);
    read_integers(c, zeros ? &zeros->b : NULL, patch, false, weight_zeros);
    read_integers(c, c->epilogue.bias, patch, false, bias);
}

/* The largest tile from the patch's corner that has plain strides in every operand. */
static dn_tile place_tile(const dn_computation *c, dn_patch patch)
{
    const dn_job *job = c->work->job;
    dn_tile tile = {.rows = patch.rows, .columns = patch.columns};
    for (int i = 0; i < job->operand_count; i = i ? i + 1 : dn_job_first_argument(job)) {
        const dn_matrix *matrix = &c->problem.operands[i];
        tile.rows = dn_walk_run(&matrix->rows, patch.row, tile.rows);
        tile.columns = dn_walk_run(&matrix->columns, patch.column, tile.columns);
        tile.operands[i] = dn_matrix_tile(matrix, patch.row, patch.column);
    }
    return tile;
}

static dn_tile transposed(const dn_computation *c, dn_tile tile)
{
    for (int i = 0; i < c->work->job->operand_count; i++) {
        dn_tile_strides *at = &tile.operands[i];
        *at = (dn_tile_strides){at->offset, at->column_stride, at->row_stride};
    }
    const int64_t rows = tile.rows;
    tile.rows = tile.columns;
    tile.columns = rows;
    return tile;
}

static void finish(const dn_computation *c, const dn_epilogue *epilogue, dn_patch patch,
                   const float *values, int64_t pitch, bool across)
{
    dn_tile tile = {.rows = patch.rows};
    for (int64_t i = 0; i < patch.rows; i += tile.rows) {
        for (int64_t j = 0; j < patch.columns; j += tile.columns) {
            tile = place_tile(
                c, (dn_patch){patch.row + i, patch.rows - i, patch.column + j, patch.columns - j});
            if (across) {
                const dn_tile turned = transposed(c, tile);
                dn_epilogue_apply(epilogue, &turned, values + j * pitch + i, pitch);
            } else {
                dn_epilogue_apply(epilogue, &tile, values + i * pitch + j, pitch);
            }
        }
    }
}

void dn_computation_finish(const dn_computation *c, dn_patch patch, const float *values,
                           int64_t pitch)
{
    finish(c, &c->epilogue, patch, values, pitch, false);
}

void dn_computation_finish_rest(const dn_computation *c, dn_patch patch, const float *values,
                                int64_t pitch)
{
    const dn_epilogue rest = dn_epilogue_after_affine(&c->epilogue);
    finish(c, &rest, patch, values, pitch, false);
}

void dn_computation_finish_across(const dn_computation *c, dn_patch patch, const float *values,
                                  int64_t pitch)
{
    finish(c, &c->epilogue, patch, values, pitch, true);
}

typedef struct row_loop {
    const dn_computation *c;
    dn_row_turn *turn;
    int64_t count, share;
} row_loop;

static void take_share(void *context, size_t index)
{
    const row_loop *loop = context;
    const int64_t first = (int64_t)index * loop->share;
    loop->turn(loop->c, first, DN_MIN(first + loop->share, loop->count));
}

static void share_out(const dn_computation *c, int64_t count, int64_t cost, dn_row_turn *turn)
{
    /* Several turns for each thread even out their speeds, but a turn must pay for its start. */
    enum { TURNS_PER_THREAD = 4, LEAST_COST = 16384 };
    const int64_t turns = dn_pool_threads(c->cpu->pool) * TURNS_PER_THREAD;
    row_loop loop = {c, turn, count,
                     DN_MAX(dn_divide_up(count, turns), LEAST_COST / DN_MAX(cost, 1))};
    dn_pool_for(c->cpu->pool, (size_t)dn_divide_up(count, loop.share), take_share, &loop);
}

void dn_computation_for_rows(const dn_computation *c, int64_t cost, dn_row_turn *turn)
{
    share_out(c, c->problem.rows, cost, turn);
}

void dn_computation_for_parts(const dn_computation *c, dn_row_turn *turn)
{
    const int64_t length = c->work->job->parts.length;
    share_out(c, c->problem.rows * dn_divide_up(c->problem.depth, length), length, turn);
}

dn_patch dn_computation_parts(const dn_computation *c, int64_t first, int64_t most)
{
    const int64_t length = c->work->job->parts.length;
    dn_patch patch = {.row = first % c->problem.rows, .column = first / c->problem.rows * length};
    patch.rows = DN_MIN(most, c->problem.rows - patch.row);
    patch.columns = DN_MIN(length, c->problem.depth - patch.column);
    for (int i = 0; i < c->work->job->operand_count; i++)
        patch.rows = dn_walk_run(&c->problem.operands[i].rows, patch.row, patch.rows);
    return patch;
}

/* Rows may be taken in any order, so they are counted as they lie in the input. The columns
 * keep their order, which is that of the sums. */
static void order_rows(const dn_job *job, dn_problem *problem)
{
    int order[DN_MAX_RANK];
    dn_view_axis_order(&job->operands[DN_INPUT], order);
    for (int i = 0; i < job->operand_count; i++) {
        const dn_view *view = &job->operands[i];
        dn_walk *rows = &problem->operands[i].rows;
        *rows = (dn_walk){0};
        for (int k = 0; k < view->rank; k++) {
            if (!(job->reduce.axes >> order[k] & 1))
                dn_walk_append(rows, view->shape[order[k]], view->strides[order[k]]);
        }
    }
}

void dn_cpu_compute(const dn_cpu *cpu, const dn_work *work)
{
    const dn_job *job = work->job;
    dn_computation c = {.cpu = cpu,
                        .work = work,
                        .micro = micro_kernels_for(cpu->isa),
                        .strips = strip_kernels_for(cpu->isa),
                        .dot = dot_kernels_for(cpu),
                        .rounded = rounded_kernels_for(cpu)};
    dn_problem_of(job, &c.problem);
    dn_epilogue_prepare(&c.epilogue, cpu->isa, work);
    switch (c.problem.kind) {
    case DN_PROBLEM_GEMM:
        (dn_job_sums_integers(job) ? dn_cpu_gemm_integer : dn_cpu_gemm)(&c);
        break;
    case DN_PROBLEM_WINDOW:
        (job->kind == DN_JOB_POOL && job->pool.indices ? dn_cpu_argmax : dn_cpu_window)(&c);
        break;
    case DN_PROBLEM_BLOCKS:
        dn_cpu_unpack(&c);
        break;
    case DN_PROBLEM_ATTENTION:
        dn_cpu_attention(&c);
        break;
    case DN_PROBLEM_JOIN:
        dn_cpu_join(&c);
        break;
    case DN_PROBLEM_SORT:
        dn_cpu_sort(&c);
        break;
    case DN_PROBLEM_SCAN:
        dn_cpu_scan(&c);
        break;
    case DN_PROBLEM_RECURRENCE:
        dn_cpu_recurrence(&c);
        break;
    case DN_PROBLEM_SUPPRESSION:
        dn_cpu_suppression(&c);
        break;
    case DN_PROBLEM_ROWS:
        order_rows(job, &c.problem);
        (dn_dtype_is_compute_float(job->operands[DN_INPUT].dtype) ? dn_cpu_rows
                                                                  : dn_cpu_rows_exact)(&c);
        break;
    }
}
