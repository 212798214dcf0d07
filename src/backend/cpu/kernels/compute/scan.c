/* Running sums, and the totals of parts. A tile at a time is widened to the type of the sums. */
#include "backend/cpu/kernels/compute/compute.h"

#include "backend/cpu/kernels/steps/values.h"
#include "base/workspace.h"

/* With fewer neighbouring rows than this, the loop over them would be too short. */
enum { FEWEST_ACROSS = 8 };

typedef struct adder {
    dn_values stored, widened, results;
    dn_values sums, starts; /* For each row. */
    const dn_computation *c;
    const dn_simd *simd;
    dunnage_dtype dtype; /* Of the sums. */
    bool across; /* A tile is packed column by column, since its rows are neighbours in memory. */
} adder;

/* The start is added to each sum, and not taken as the first, which would round every later one to
 * its size. */
#define DEFINE_SCAN(name, type)                                                                    \
    static void name(adder *s, const void *values, dn_patch tile)                                  \
    {                                                                                              \
        typedef __typeof__(type) __attribute__((may_alias)) number;                                \
        const bool exclusive = s->c->work->job->parts.exclusive;                                   \
        const number *from = values, *starts = (number *)&s->starts;                               \
        number *to = (number *)&s->results, *sums = (number *)&s->sums;                            \
        for (int64_t column = 0; s->across && column < tile.columns; column++) {                   \
            for (int64_t row = 0; row < tile.rows; row++) {                                        \
                const number before = sums[row], sum = sums[row] = before + *from++;               \
                *to++ = starts[row] + (exclusive ? before : sum);                                  \
            }                                                                                      \
        }                                                                                          \
        for (int64_t row = 0; !s->across && row < tile.rows; row++) {                              \
            number sum = sums[row];                                                                \
            const number start = starts[row], *end = from + tile.columns;                          \
            for (; exclusive && from < end; sum += *from++)                                        \
                *to++ = start + sum;                                                               \
            while (from < end)                                                                     \
                *to++ = start + (sum += *from++);                                                  \
            sums[row] = sum;                                                                       \
        }                                                                                          \
    }

DEFINE_SCAN(scan_floats, float)
DEFINE_SCAN(scan_doubles, double)
DEFINE_SCAN(scan_integers, uint64_t)

/* A tile of an operand, as it is packed. */
typedef struct placed_tile {
    dn_tile_strides at;
    int64_t lines, length;
} placed_tile;

static placed_tile place(const adder *s, int operand, dn_patch tile)
{
    const dn_tile_strides at =
        dn_matrix_tile(&s->c->problem.operands[operand], tile.row, tile.column);
    if (s->across)
        return (placed_tile){{at.offset, at.column_stride, at.row_stride}, tile.columns, tile.rows};
    return (placed_tile){at, tile.rows, tile.columns};
}

static const void *read_tile(adder *s, dn_patch tile)
{
    const dunnage_dtype dtype = s->c->problem.operands[DN_INPUT].dtype;
    const placed_tile from = place(s, DN_INPUT, tile);
    const void *values = dn_values_view(s->simd, &s->stored, dn_elements_of(s->c->work, DN_INPUT),
                                        from.at, from.lines, from.length);
    if (dtype == s->dtype)
        return values;
    dn_values_cast(s->simd, &s->widened, s->dtype, values, dtype, false, tile.rows * tile.columns);
    return &s->widened;
}

static void write_tile(adder *s, const dn_values *values, dn_patch tile)
{
    const dunnage_dtype dtype = s->c->problem.operands[DN_DESTINATION].dtype;
    const placed_tile to = place(s, DN_DESTINATION, tile);
    if (dtype != s->dtype) {
        dn_values_cast(s->simd, &s->stored, dtype, values, s->dtype, false,
                       tile.rows * tile.columns);
        values = &s->stored;
    }
    dn_values_store(s->simd, values, dn_elements_of(s->c->work, DN_DESTINATION), to.at, to.lines,
                    to.length);
}

static void scan_patch(adder *s, dn_patch patch)
{
    const dn_job *job = s->c->work->job;
    const int64_t part = patch.column / job->parts.length, end = patch.column + patch.columns;
    const size_t size = (size_t)dn_value_size(s->dtype) * (size_t)patch.rows;
    memset(&s->sums, 0, size);
    memset(&s->starts, 0, size);
    if (job->kind == DN_JOB_RESUME)
        dn_values_load(
            s->simd, (dn_target){s->starts.bytes, 1, 1}, dn_elements_of(s->c->work, DN_EARLIER),
            dn_matrix_tile(&s->c->problem.operands[DN_EARLIER], patch.row, part), patch.rows, 1);

    for (dn_patch tile = patch; tile.column < end; tile.column += tile.columns) {
        tile.columns = DN_MIN(end - tile.column, DN_TILE_VALUES / tile.rows);
        (s->dtype == DUNNAGE_FLOAT32   ? scan_floats
         : s->dtype == DUNNAGE_FLOAT64 ? scan_doubles
                                       : scan_integers)(s, read_tile(s, tile), tile);
        if (job->kind != DN_JOB_TOTALS)
            write_tile(s, &s->results, tile);
    }
    if (job->kind == DN_JOB_TOTALS)
        write_tile(s, &s->sums, (dn_patch){patch.row, patch.rows, part, 1});
}

static void scan_parts(const dn_computation *c, int64_t first, int64_t end)
{
    adder *s = dn_workspace_take(sizeof *s);
    s->c = c;
    s->simd = dn_simd_for(c->cpu->isa);
    s->dtype = dn_sum_dtype(c->problem.operands[DN_INPUT].dtype);
    const bool neighbours = c->problem.whole.column_major;
    const int64_t most = DN_MAX(DN_TILE_VALUES / (neighbours ? 1 : c->work->job->parts.length), 1);
    for (dn_patch patch; first < end; first += patch.rows) {
        patch = dn_computation_parts(c, first, DN_MIN(end - first, most));
        s->across = neighbours && patch.rows >= FEWEST_ACROSS;
        scan_patch(s, patch);
    }
    dn_workspace_give_back(s);
}

void dn_cpu_scan(const dn_computation *c)
{
    dn_computation_for_parts(c, scan_parts);
}
