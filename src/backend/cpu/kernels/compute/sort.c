/* Sorting and merging. An element becomes a key, which is an integer that rises in the wanted
 * order, and an entry is 32 bits of that key above the element's position. So entries compare as
 * plain integers, and only those of 64-bit types have to look at the input again, where they tie.
 */
#include "backend/cpu/kernels/compute/compute.h"

#include "backend/cpu/kernels/simd/vector.h"
#include "backend/cpu/kernels/steps/values.h"
#include "base/workspace.h"

_Static_assert((int)DN_LONGEST_SORT <= DN_TILE_VALUES, "a part must fit a tile");

enum { SHORT_ROW = 64 };

typedef struct sorter {
    dn_values stored, widened;
    _Alignas(64) int32_t keys[DN_TILE_VALUES];
    int64_t rooms[2][DN_LONGEST_SORT];
    const dn_computation *c;
    const dn_simd *simd;
    dn_parting parts;
    dunnage_dtype dtype;
    bool wide;

    /* The input's row, if it is wide. */
    const uint8_t *row;
    int64_t stride;
} sorter;

/* ---- Keys ---- */

/* Where the last of equals comes first, positions are complemented. */
static uint32_t position_mask(const sorter *s)
{
    return s->parts.last ? INT32_MAX : 0;
}

static int64_t entry_of(int32_t key, uint32_t masked_position)
{
    return (int64_t)((uint64_t)key << 32 | masked_position);
}

static int64_t position_of(const sorter *s, int64_t entry)
{
    return (uint32_t)entry ^ position_mask(s);
}

static int64_t wide_key(const sorter *s, int64_t bits)
{
    static const int64_t infinity = 0x7ff0000000000000;
    const int64_t magnitude = bits & INT64_MAX;
    if (s->dtype == DUNNAGE_FLOAT64 && magnitude > infinity)
        return s->parts.smallest && !s->parts.nan_first ? INT64_MAX : INT64_MIN;
    if (s->dtype == DUNNAGE_FLOAT64)
        bits = bits < 0 ? -magnitude : magnitude;
    if (s->dtype == DUNNAGE_UINT64)
        bits ^= INT64_MIN;
    return s->parts.smallest ? bits : ~bits;
}

/* Integers are mostly small, so theirs is the low half of the key, saturated. */
static int32_t shorten(const sorter *s, int64_t bits)
{
    if (s->dtype == DUNNAGE_FLOAT64)
        return (int32_t)(wide_key(s, bits) >> 32);
    const int64_t held = s->dtype == DUNNAGE_INT64
                             ? DN_MIN(DN_MAX(bits, INT32_MIN), INT32_MAX)
                             : (int64_t)DN_MIN((uint64_t)bits, UINT32_MAX) + INT32_MIN;
    return (int32_t)(s->parts.smallest ? held : ~held);
}

/* From float32, or from integers of 32 bits. */
static void find_narrow_keys(sorter *s, const float *values, int64_t count)
{
    const bool floats = dn_dtype_is_float(s->dtype);
    const int32_t flip =
        (s->parts.smallest ? 0 : -1) ^ (s->dtype == DUNNAGE_UINT32 ? INT32_MIN : 0);
    const dn_ints nan =
        dn_ints_of(s->parts.smallest && !s->parts.nan_first ? INT32_MAX : INT32_MIN);
    for (int64_t i = 0; i < count; i += DN_VECTOR_VALUES) {
        const dn_floats x = dn_floats_load(values + i);
        const dn_ints bits = (dn_ints)x, negative = bits >> 31;
        const dn_ints rank = ((bits & INT32_MAX) ^ negative) - negative;
        const dn_ints key = floats ? dn_ints_select(dn_is_nan(x), nan, rank ^ flip) : bits ^ flip;
        dn_floats_store(s->keys + i, (dn_floats)key);
    }
}

static void find_keys(sorter *s, dn_patch patch)
{
    const int64_t count = patch.rows * patch.columns;
    const void *values =
        dn_values_view(s->simd, &s->stored, dn_elements_of(s->c->work, DN_INPUT),
                       dn_matrix_tile(&s->c->problem.operands[DN_INPUT], patch.row, patch.column),
                       patch.rows, patch.columns);
    if (s->wide) {
        for (int64_t i = 0; i < count; i++)
            s->keys[i] = shorten(s, (int64_t)dn_bits_get(values, i, 8));
        return;
    }
    if (dunnage_dtype_bits(s->dtype) < 32) {
        dn_values_cast(s->simd, &s->widened,
                       dn_dtype_is_float(s->dtype) ? DUNNAGE_FLOAT32 : DUNNAGE_INT32, values,
                       s->dtype, false, count);
        values = &s->widened;
    }
    find_narrow_keys(s, values, count);
}

/* ---- Merging ---- */

typedef struct entries {
    int64_t *at;
    int64_t stride, count;
} entries;

static int64_t key_at(const sorter *s, int64_t entry)
{
    return wide_key(s, (int64_t)dn_bits_get(s->row, position_of(s, entry) * s->stride, 8));
}

DN_INLINE bool precedes(const sorter *s, int64_t a, int64_t b, bool wide)
{
    if (wide && a >> 32 == b >> 32) {
        const int64_t first = key_at(s, a), second = key_at(s, b);
        if (first != second)
            return first < second;
    }
    return a < b;
}

/* Fills `to` from the first `run` entries and the rest. Which is next cannot be predicted, so the
 * loop does not branch on it. */
DN_INLINE void merge_pair(const sorter *s, entries from, int64_t run, entries to, bool wide)
{
    const int64_t middle = DN_MIN(run, from.count);
    int64_t left = 0, right = middle, done = 0;
    for (; done < to.count && left < middle && right < from.count; done++) {
        const int64_t a = from.at[left * from.stride], b = from.at[right * from.stride];
        const bool takes_right = precedes(s, b, a, wide);
        to.at[done * to.stride] = takes_right ? b : a;
        right += takes_right;
        left += !takes_right;
    }
    for (int64_t rest = left < middle ? left : right; done < to.count; done++)
        to.at[done * to.stride] = from.at[rest++ * from.stride];
}

/* Merges sorted runs in pairs until one is left. They may lie in the second room. */
DN_INLINE void merge_runs(sorter *s, entries from, int64_t run, entries to, bool wide)
{
    for (int room = 0; from.count > 2 * run; room ^= 1) {
        const int64_t kept = DN_MIN(2 * run, to.count);
        entries next = {s->rooms[room], 1, 0};
        for (int64_t first = 0; first < from.count; first += 2 * run) {
            const entries pair = {from.at + first * from.stride, from.stride,
                                  DN_MIN(2 * run, from.count - first)};
            const entries merged = {next.at + next.count, 1, DN_MIN(kept, pair.count)};
            merge_pair(s, pair, run, merged, wide);
            next.count += merged.count;
        }
        from = next;
        run = kept;
    }
    merge_pair(s, from, run, to, wide);
}

/* ---- Parts ---- */

static int32_t least_of(const int32_t *keys, int64_t count)
{
    dn_ints lanes = dn_ints_of(INT32_MAX);
    int64_t i = 0;
    for (; i + DN_VECTOR_VALUES <= count; i += DN_VECTOR_VALUES) {
        const dn_ints next = (dn_ints)dn_floats_load(keys + i);
        lanes = dn_ints_select(next < lanes, next, lanes);
    }
    int32_t least = INT32_MAX;
    for (int lane = 0; lane < DN_VECTOR_VALUES; lane++)
        least = DN_MIN(least, lanes[lane]);
    for (; i < count; i++)
        least = DN_MIN(least, keys[i]);
    return least;
}

static int64_t count_up_to(const int32_t *keys, int64_t count, int32_t bound)
{
    dn_ints lanes = {0};
    int64_t i = 0, found = 0;
    for (; i + DN_VECTOR_VALUES <= count; i += DN_VECTOR_VALUES)
        lanes -= (dn_ints)dn_floats_load(keys + i) <= bound;
    for (int lane = 0; lane < DN_VECTOR_VALUES; lane++)
        found += lanes[lane];
    for (; i < count; i++)
        found += keys[i] <= bound;
    return found;
}

/* A key that `keep` of the keys do not exceed, and few more. Of as many stretches each has a least
 * key, so it lies among those, and is found by halving: counting costs far less than merging. */
static int32_t find_bound(const int32_t *keys, int64_t count, int64_t keep)
{
    if (count <= 2 * keep || (keep > 1 && count < SHORT_ROW))
        return INT32_MAX;
    const int64_t stretch = count / keep;
    int64_t low = INT32_MAX, high = INT32_MIN;
    for (int64_t i = 0; i < keep; i++) {
        const int32_t least =
            least_of(keys + i * stretch, i + 1 < keep ? stretch : count - i * stretch);
        low = DN_MIN(low, least);
        high = DN_MAX(high, least);
    }
    while (low < high) {
        const int32_t middle = (int32_t)(low + (high - low) / 2);
        const int64_t found = count_up_to(keys, count, middle);
        if (found < keep)
            low = middle + 1;
        else if (found > keep + keep / 4)
            high = middle;
        else
            return middle;
    }
    return (int32_t)high;
}

/* The entries of a part that may be among its first `keep`. */
static entries list_candidates(sorter *s, const int32_t *keys, dn_patch patch, int64_t keep)
{
    enum { BLOCK = 2 * DN_VECTOR_VALUES };
    const int32_t bound = find_bound(keys, patch.columns, keep);
    entries list = {s->rooms[1], 1, 0};
    const uint32_t mask = position_mask(s);
    for (int64_t first = 0; first < patch.columns; first += BLOCK) {
        const int64_t end = DN_MIN(first + BLOCK, patch.columns);
        if (end - first == BLOCK &&
            !dn_any(((dn_ints)dn_floats_load(keys + first) <= bound) |
                    ((dn_ints)dn_floats_load(keys + first + DN_VECTOR_VALUES) <= bound)))
            continue;
        for (int64_t i = first; i < end; i++) {
            list.at[list.count] = entry_of(keys[i], (uint32_t)(patch.column + i) ^ mask);
            list.count += keys[i] <= bound;
        }
    }
    return list;
}

static entries entries_at(const sorter *s, int operand, int64_t row, int64_t column, int64_t count)
{
    const dn_tile_strides at = dn_matrix_tile(&s->c->problem.operands[operand], row, column);
    return (entries){(int64_t *)dn_computation_storage(s->c, operand) + at.offset, at.column_stride,
                     count};
}

/* Short rows that keep one position: the usual argmax over classes, which needs no merge. */
static void pick_firsts(const sorter *s, dn_patch patch)
{
    const dn_tile_strides at =
        dn_matrix_tile(&s->c->problem.operands[DN_DESTINATION], patch.row, 0);
    int64_t *to = (int64_t *)dn_computation_storage(s->c, DN_DESTINATION) + at.offset;
    const uint32_t mask = position_mask(s);
    const int32_t *key = s->keys;
    for (int64_t row = 0; row < patch.rows; row++) {
        int64_t first = INT64_MAX;
        for (int64_t i = 0; i < patch.columns; i++) {
            const int64_t entry = entry_of(*key++, (uint32_t)i ^ mask);
            first = DN_MIN(first, entry);
        }
        to[row * at.row_stride] = position_of(s, first);
    }
}

static void sort_patch(sorter *s, dn_patch patch)
{
    const bool merges = s->c->work->job->kind == DN_JOB_MERGE;
    const bool finishes = s->c->problem.operands[DN_DESTINATION].dtype == DUNNAGE_INT64;
    const int64_t keep = DN_MIN(s->parts.keep, patch.columns);
    const int64_t first_result = patch.column / s->parts.length * s->parts.keep;
    if (!merges)
        find_keys(s, patch);
    if (!merges && finishes && !s->wide && s->parts.keep == 1 &&
        s->c->problem.depth <= DN_MIN(s->parts.length, SHORT_ROW)) {
        pick_firsts(s, patch);
        return;
    }
    for (int64_t i = 0; i < patch.rows; i++) {
        const int64_t row = patch.row + i;
        const entries to = entries_at(s, DN_DESTINATION, row, first_result, keep);
        const entries from = merges ? entries_at(s, DN_EARLIER, row, patch.column, patch.columns)
                                    : list_candidates(s, s->keys + i * patch.columns, patch, keep);
        if (s->wide) {
            const entries elements = entries_at(s, DN_INPUT, row, 0, 0);
            s->row = (const uint8_t *)elements.at;
            s->stride = elements.stride;
            merge_runs(s, from, s->parts.run, to, true);
        } else {
            merge_runs(s, from, s->parts.run, to, false);
        }
        for (int64_t k = 0; finishes && k < keep; k++)
            to.at[k * to.stride] = position_of(s, to.at[k * to.stride]);
    }
}

static void sort_parts(const dn_computation *c, int64_t first, int64_t end)
{
    sorter *s = dn_workspace_take(sizeof *s);
    s->c = c;
    s->simd = dn_simd_for(c->cpu->isa);
    s->parts = c->work->job->parts;
    s->dtype = c->problem.operands[DN_INPUT].dtype;
    s->wide = dunnage_dtype_bits(s->dtype) == 64;
    const int64_t most = DN_MAX(DN_TILE_VALUES / s->parts.length, 1);
    for (dn_patch patch; first < end; first += patch.rows) {
        patch = dn_computation_parts(c, first, DN_MIN(end - first, most));
        sort_patch(s, patch);
    }
    dn_workspace_give_back(s);
}

void dn_cpu_sort(const dn_computation *c)
{
    dn_computation_for_parts(c, sort_parts);
}
