/* Gathers and scatters. A tile's indices are checked and turned into shifts of position first. */
#include "backend/cpu/kernels/move/tiling.h"
#include "base/integer.h"
#include "base/workspace.h"

/* The shift of an index that was dropped, or failed its check. */
#define MISSED INT64_MIN

/* Along an axis on which the indices do not change, the shifts' stride is 0. */
typedef struct shifts {
    dn_values values;
    dn_values stored, widened; /* Room for the indices. */
    int64_t row_stride, column_stride;
    bool missed; /* Any of them. */
} shifts;

static void raise_fault(const dn_cpu_tiling *tiling, int component, int64_t index)
{
    dn_fault *fault = (dn_fault *)(uintptr_t)tiling->work.fault;
    if (!__atomic_load_n(&fault->raised, __ATOMIC_RELAXED) &&
        !__atomic_exchange_n(&fault->raised, 1, __ATOMIC_RELAXED)) {
        fault->component = (uint32_t)component;
        fault->index = (uint64_t)index;
    }
}

/* The position that an index stands for, or -1. */
static int64_t resolve(const dn_cpu_tiling *tiling, int component, int64_t index)
{
    const dn_indexing *indexing = &tiling->job.move.indexing;
    const int64_t extent = indexing->extents[component];
    if (index >= 0 && index < extent)
        return index;
    const bool negative =
        index < 0 && tiling->job.operands[indexing->operand].dtype != DUNNAGE_UINT64;
    if (indexing->mode == DUNNAGE_INDEX_CLAMP)
        return negative ? 0 : extent - 1;
    if (indexing->mode == DUNNAGE_INDEX_WRAP)
        return negative ? dn_floor_mod(index, extent)
                        : (int64_t)((uint64_t)index % (uint64_t)extent);
    if (negative && index >= -extent)
        return index + extent;
    raise_fault(tiling, component, index);
    return -1;
}

/* Dropped indices are no exception, so this has no branch on them. True if there are any. */
static bool add_or_drop(int64_t *shift, const void *indices, int64_t count, int64_t extent,
                        int64_t stride)
{
    uint64_t any = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t index = dn_bits_get(indices, i, 8), before = (uint64_t)shift[i];
        const uint64_t dropped = -(uint64_t)((index >= (uint64_t)extent) | (shift[i] == MISSED));
        shift[i] = (int64_t)((dropped & (uint64_t)MISSED) |
                             (~dropped & (before + index * (uint64_t)stride)));
        any |= dropped;
    }
    return any;
}

static void find_shifts(const dn_cpu_tiling *tiling, const dn_tile *tile, shifts *found)
{
    const dn_indexing *indexing = &tiling->job.move.indexing;
    const dunnage_dtype dtype = tiling->job.operands[indexing->operand].dtype;
    dn_tile_strides at = tile->operands[indexing->operand];
    const int64_t rows = at.row_stride ? tile->rows : 1;
    const int64_t columns = at.column_stride ? tile->columns : 1, count = rows * columns;
    found->row_stride = rows > 1 ? columns : 0;
    found->column_stride = columns > 1;
    found->missed = false;

    int64_t *shift = found->values.integers;
    memset(shift, 0, (size_t)count * sizeof *shift);
    for (int k = 0; k < indexing->count; k++, at.offset += indexing->spacing) {
        const void *indices =
            dn_values_view(tiling->simd, &found->stored,
                           dn_elements_of(&tiling->work, indexing->operand), at, rows, columns);
        if (dn_value_size(dtype) < 8) {
            dn_values_cast(tiling->simd, &found->widened, DUNNAGE_INT64, indices, dtype, false,
                           count);
            indices = &found->widened;
        }
        const int64_t extent = indexing->extents[k], stride = indexing->strides[k];
        if (indexing->mode == DUNNAGE_INDEX_DROP) {
            found->missed |= add_or_drop(shift, indices, count, extent, stride);
            continue;
        }
        for (int64_t i = 0; i < count; i++) {
            int64_t index = (int64_t)dn_bits_get(indices, i, 8);
            const int64_t before = shift[i];
            if (__builtin_expect((uint64_t)index >= (uint64_t)extent || before == MISSED, 0)) {
                index = before == MISSED ? -1 : resolve(tiling, k, index);
                if (index < 0) {
                    found->missed = true;
                    shift[i] = MISSED;
                    continue;
                }
            }
            shift[i] = before + index * stride;
        }
    }
}

DN_INLINE uint64_t read_element(dn_elements from, int64_t position, int size)
{
    return size == 1 && from.bits == 4 ? dn_nibble_get(from.bytes, position)
                                       : dn_bits_get(from.bytes, position, size);
}

DN_INLINE void write_element(dn_elements to, int64_t position, uint64_t bits, int size)
{
    if (size == 1 && to.bits == 4)
        dn_nibble_set(to.bytes, position, (uint8_t)bits);
    else
        dn_bits_set(to.bytes, position, size, bits);
}

DN_INLINE void gather_elements(const dn_tile *tile, dn_target target, dn_elements from,
                               dn_tile_strides at, const shifts *by, int size)
{
    const int64_t columns = tile->columns, step = by->column_stride;
    for (int64_t row = 0; row < tile->rows; row++) {
        const int64_t *shift = by->values.integers + row * by->row_stride;
        const int64_t origin = at.offset + row * at.row_stride;
        uint8_t *to = target.values + row * target.row_stride * size;
        for (int64_t column = 0; column < columns; column++, shift += step) {
            const int64_t position = origin + column * at.column_stride;
            dn_bits_set(to, column * target.column_stride, size,
                        *shift == MISSED ? 0 : read_element(from, position + *shift, size));
        }
    }
}

/* The common case of it: each column has an index, all are good, and both sides are in bytes. */
DN_INLINE void gather_columns(const dn_plane *plane, const shifts *by, int64_t first, int size)
{
    const dn_plane p = *plane;
    for (int64_t row = 0; row < p.rows; row++) {
        const int64_t *shift = by->values.integers + row * by->row_stride;
        const uint8_t *from = p.from + row * p.from_row * size;
        uint8_t *to = p.to + row * p.to_row * size;
#pragma GCC unroll 4
        for (int64_t column = first; column < p.columns; column++)
            dn_bits_set(to, column, size, dn_bits_get(from, shift[column], size));
    }
}

/* Each row has an index, and the columns lie apart. If the indices are near each other, all that
 * lies between them is turned at once, and the rows are copied from there. */
static bool gather_turned(const dn_simd *simd, const dn_plane *plane, shifts *by)
{
    int64_t *shift = by->values.integers, least = shift[0], most = shift[0];
    for (int64_t row = 1; row < plane->rows; row++) {
        least = DN_MIN(least, shift[row]);
        most = DN_MAX(most, shift[row]);
    }
    enum { TURNED_BYTES = 32 << 10 };
    const int64_t span = most - least + 1;
    if (span > 4 * plane->rows || span > TURNED_BYTES / plane->size / plane->columns)
        return false;
    uint8_t *turned = dn_workspace_take(TURNED_BYTES);
    simd->copy(&(dn_plane){turned, plane->from + least * plane->size, span, plane->columns,
                           plane->columns, 1, 1, plane->from_column, plane->size});
    for (int64_t row = 0; row < plane->rows; row++)
        shift[row] = (shift[row] - least) * plane->columns;
    dn_plane rows = *plane;
    rows.from = turned;
    rows.from_column = 1;
    simd->gather_rows(&rows, shift);
    dn_workspace_give_back(turned);
    return true;
}

void dn_gather(const dn_cpu_tiling *tiling, const dn_tile *tile, dn_target target)
{
    const dn_elements from = dn_elements_of(&tiling->work, tiling->job.move.source);
    const dn_tile_strides at = tile->operands[tiling->job.move.source];
    shifts *by = dn_workspace_take(sizeof *by);
    find_shifts(tiling, tile, by);

    const int size = from.bits / 8;
    dn_plane plane = {target.values,
                      from.bytes + at.offset * size,
                      tile->rows,
                      tile->columns,
                      target.row_stride,
                      1,
                      at.row_stride,
                      at.column_stride,
                      size};
    const bool simple = size && !by->missed && target.column_stride == 1;
    const bool by_rows = simple && by->column_stride == 0 && (by->row_stride || tile->rows == 1);
    const bool turns = by_rows && at.row_stride == 0 && tiling->job.move.indexing.count == 1 &&
                       dn_abs(tiling->job.move.indexing.strides[0]) == 1;
    if (by_rows && at.column_stride == 1) {
        (tiling->route == DN_ROUTE_STREAMED
             ? tiling->simd->stream_rows
             : tiling->simd->gather_rows)(&plane, by->values.integers);
    } else if (simple && by->row_stride == 0 && by->column_stride == 0) {
        plane.from += by->values.integers[0] * size;
        tiling->simd->copy(&plane);
    } else if (simple && at.column_stride == 0 && by->column_stride == 1) {
        const bool shared = by->row_stride == 0 && tile->rows > 1;
        const int64_t taken = shared ? tiling->simd->gather_near(&plane, by->values.integers) : 0;
        DN_FOR_SIZE(size, gather_columns, &plane, by, taken);
    } else if (!turns || !gather_turned(tiling->simd, &plane, by)) {
        DN_FOR_SIZE(DN_MAX(size, 1), gather_elements, tile, target, from, at, by);
    }
    dn_workspace_give_back(by);
}

/* Lists each value's position in the destination, or MISSED, and counts them. */
static int64_t find_positions(const dn_tile *tile, const shifts *by, int64_t *positions)
{
    const dn_tile_strides at = tile->operands[DN_DESTINATION];
    int64_t count = 0;
    for (int64_t row = 0; row < tile->rows; row++) {
        const int64_t *shift = by->values.integers + row * by->row_stride;
        for (int64_t column = 0; column < tile->columns; column++, shift += by->column_stride) {
            const int64_t position = at.offset + row * at.row_stride + column * at.column_stride;
            positions[count++] = *shift == MISSED ? MISSED : position + *shift;
        }
    }
    return count;
}

/* NOLINTBEGIN(clang-analyzer-core.UndefinedBinaryOperatorResult): it loses count of the positions.
 */
DN_INLINE void read_positions(void *values, dn_elements from, const int64_t *positions,
                              int64_t count, int size)
{
    for (int64_t i = 0; i < count; i++)
        dn_bits_set(values, i, size,
                    positions[i] == MISSED ? 0 : read_element(from, positions[i], size));
}

DN_INLINE void write_positions(const void *values, dn_elements to, const int64_t *positions,
                               int64_t count, int size)
{
    for (int64_t i = 0; i < count; i++) {
        if (positions[i] != MISSED)
            write_element(to, positions[i], dn_bits_get(values, i, size), size);
    }
}

/* NOLINTEND(clang-analyzer-core.UndefinedBinaryOperatorResult) */

/* How many positions from the first are certainly different. `seen` holds, for each hash of a
 * position, the last `batch` that had it. */
static int64_t count_distinct(const int64_t *positions, int64_t count, uint16_t *seen,
                              uint16_t batch)
{
    for (int64_t i = 0; i < count; i++) {
        const uint64_t position = (uint64_t)positions[i];
        uint16_t *slot = &seen[(position + position / DN_TILE_VALUES * 619) % DN_TILE_VALUES];
        if (*slot == batch)
            return i;
        *slot = batch;
    }
    return count;
}

/* Updates of different elements are joined with them together, as one step. */
static void reduce(const dn_cpu_tiling *tiling, dn_evaluator *evaluator, const int64_t *positions,
                   int64_t count)
{
    static const dn_step_op ops[] = {
        [DUNNAGE_SCATTER_ADD] = DN_STEP_ADD,
        [DUNNAGE_SCATTER_MULTIPLY] = DN_STEP_MULTIPLY,
        [DUNNAGE_SCATTER_MIN] = DN_STEP_MIN,
        [DUNNAGE_SCATTER_MAX] = DN_STEP_MAX,
    };
    const dn_elements to = dn_elements_of(&tiling->work, DN_DESTINATION);
    const int size = dn_value_size(evaluator->dtype);
    dn_values *updates = dn_workspace_take(sizeof *updates),
              *present = dn_workspace_take(sizeof *present);
    memcpy(updates, evaluator->x, (size_t)(count * size));

    const dn_tile *whole = evaluator->tile;
    uint16_t seen[DN_TILE_VALUES] = {0}, batches = 0;
    dn_tile batch = {.rows = 1};
    evaluator->tile = &batch;
    for (int64_t i = 0; i < count; i += batch.columns) {
        batch.columns = count_distinct(positions + i, count - i, seen, ++batches);
        evaluator->x = memcpy(&evaluator->rooms[0], updates->bytes + i * size,
                              (size_t)batch.columns * (size_t)size);
        DN_FOR_SIZE(size, read_positions, present, to, positions + i, batch.columns);
        dn_evaluate_join(evaluator, ops[tiling->job.move.indexing.reduction], present);
        DN_FOR_SIZE(size, write_positions, evaluator->x, to, positions + i, batch.columns);
    }
    evaluator->tile = whole;
    dn_workspace_give_back(updates);
}

DN_INLINE void replace_elements(const dn_tile *tile, const uint8_t *values, dn_elements to,
                                const shifts *by, int size)
{
    const dn_tile_strides at = tile->operands[DN_DESTINATION];
    const int64_t columns = tile->columns, step = by->column_stride;
    for (int64_t row = 0; row < tile->rows; row++, values += columns * size) {
        const int64_t *shift = by->values.integers + row * by->row_stride;
        const int64_t origin = at.offset + row * at.row_stride;
        if (step == 0 && *shift == MISSED)
            continue;
        for (int64_t column = 0; column < columns; column++, shift += step) {
            if (*shift != MISSED)
                write_element(to, origin + column * at.column_stride + *shift,
                              dn_bits_get(values, column, size), size);
        }
    }
}

void dn_scatter(const dn_cpu_tiling *tiling, dn_evaluator *evaluator)
{
    const dn_tile *tile = evaluator->tile;
    shifts *by = dn_workspace_take(sizeof *by);
    find_shifts(tiling, tile, by);
    if (tiling->job.move.indexing.reduction == DUNNAGE_SCATTER_REPLACE) {
        DN_FOR_SIZE(dn_value_size(evaluator->dtype), replace_elements, tile, evaluator->x,
                    dn_elements_of(&tiling->work, DN_DESTINATION), by);
    } else {
        int64_t *positions = dn_workspace_take(DN_TILE_VALUES * sizeof *positions);
        reduce(tiling, evaluator, positions, find_positions(tile, by, positions));
    }
    dn_workspace_give_back(by);
}
