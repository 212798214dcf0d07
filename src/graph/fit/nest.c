#include "graph/fit/nest.h"

#include "graph/rewrite/term.h"

/* Kernels move 16 bytes at a time where rows are aligned to that. */
enum { VECTOR_BITS = 128 };

void dn_nest_init(dn_nest *nest, const dn_view *view, uint64_t size, int widest)
{
    int order[DN_MAX_RANK];
    dn_view_axis_order(view, order);
    *nest = (dn_nest){.grain = DN_MAX(widest, 8)};
    for (int i = 0; i < view->rank; i++) {
        if (view->shape[order[i]] > 1)
            nest->extents[nest->rank++] = view->shape[order[i]];
    }
    nest->rank = DN_MAX(nest->rank, 1);

    /* Each row holds whole elements of every type. */
    int64_t row = nest->extents[nest->rank - 1] * dunnage_dtype_bits(view->dtype);
    while (nest->rank > 1 && row % nest->grain != 0)
        row *= nest->extents[--nest->rank - 1];
    nest->extents[nest->rank - 1] = nest->rank > 1 ? row : (int64_t)size * 8;
    if (row % VECTOR_BITS == 0)
        nest->grain = VECTOR_BITS;

    nest->strides[nest->rank - 1] = 1;
    for (int d = nest->rank - 1; d > 0; d--)
        nest->strides[d - 1] = nest->strides[d] * nest->extents[d];
}

dn_box dn_nest_box(const dn_nest *nest)
{
    dn_box box = {0};
    for (int d = 0; d < nest->rank; d++)
        box.extent[d] = nest->extents[d];
    return box;
}

/* ---- Operands ---- */

/* The bits that an operand touches: its own axes, those that indices add, and one for the element.
 * Each is walked from `low` to `high`. */
typedef struct bit_walk {
    int64_t offset;
    int rank;
    struct bit_axis {
        int64_t stride, low, high;
    } axes[2 * DN_MAX_RANK + 1];
} bit_walk;

static void add_axis(bit_walk *walk, int64_t extent, int64_t stride)
{
    walk->axes[walk->rank++] = (struct bit_axis){extent > 1 ? stride : 0, 0, extent - 1};
}

static void walk_operand(const dn_job *job, int operand, bit_walk *walk)
{
    const dn_view *view = &job->operands[operand];
    const dn_indexing *indexing = &job->move.indexing;
    const int64_t bits = dunnage_dtype_bits(view->dtype);
    walk->offset = view->offset * bits;
    walk->rank = 0;
    for (int axis = 0; axis < view->rank; axis++)
        add_axis(walk, view->shape[axis], view->strides[axis] * bits);
    for (int k = 0; dn_job_follows_indices(job, operand) && k < indexing->count; k++)
        add_axis(walk, indexing->extents[k], indexing->strides[k] * bits);
    if (dn_job_holds_indices(job, operand))
        add_axis(walk, indexing->count, indexing->spacing * bits);
    add_axis(walk, bits, 1);
}

static dn_span axis_span(const struct bit_axis *axis)
{
    const int64_t low = axis->low * axis->stride, high = axis->high * axis->stride;
    return (dn_span){DN_MIN(low, high), DN_MAX(low, high)};
}

/* The walk's positions modulo `period`. False unless the axes of shorter strides alone give those,
 * and never carry into the next period. */
static bool span_within(const bit_walk *walk, int64_t period, dn_span *span)
{
    span->first = span->last = walk->offset % period;
    for (const struct bit_axis *axis = walk->axes; axis < walk->axes + walk->rank; axis++) {
        if (dn_abs(axis->stride) < period) {
            span->first += axis_span(axis).first;
            span->last += axis_span(axis).last;
        } else if (axis->stride % period != 0) {
            return false;
        }
    }
    return span->first >= 0 && span->last < period;
}

static int64_t period_of(const dn_nest *nest, int d)
{
    return nest->strides[d] * nest->extents[d];
}

dn_box dn_nest_bound(const dn_nest *nest, const dn_job *job, int operand)
{
    bit_walk walk;
    walk_operand(job, operand, &walk);
    dn_box box; /* Zeroing the unused axes would take as long as the rest. */
    for (int d = 0; d < nest->rank; d++) {
        dn_span span;
        if (!span_within(&walk, period_of(nest, d), &span))
            span = (dn_span){0, period_of(nest, d) - 1};
        box.start[d] = span.first / nest->strides[d];
        box.extent[d] = span.last / nest->strides[d] + 1 - box.start[d];
    }
    return box;
}

static int64_t divide_down(int64_t value, int64_t divisor)
{
    return (value - dn_floor_mod(value, divisor)) / divisor;
}

/* Keeps the positions of an axis at which the walk, which covers `span`, can be within `target`. */
static bool restrict_axis(struct bit_axis *axis, dn_span span, dn_span target)
{
    const dn_span own = axis_span(axis);
    const int64_t least = target.first - (span.last - own.last);
    const int64_t most = target.last - (span.first - own.first);
    const int64_t stride = dn_abs(axis->stride);
    assert(stride > 0);
    const int64_t low = -divide_down(axis->stride > 0 ? -least : most, stride);
    const int64_t high = divide_down(axis->stride > 0 ? most : -least, stride);
    axis->low = DN_MAX(axis->low, low);
    axis->high = DN_MIN(axis->high, high);
    return axis->low <= axis->high;
}

bool dn_nest_preimage(const dn_nest *nest, const dn_box *wanted, const dn_job *job, dn_box *box)
{
    bit_walk walk;
    walk_operand(job, DN_DESTINATION, &walk);
    dn_span target = {0, 0}, span;
    for (int d = nest->rank - 1; d >= 0; d--) {
        target.first += wanted->start[d] * nest->strides[d];
        target.last += (wanted->start[d] + wanted->extent[d] - 1) * nest->strides[d];
        if (!span_within(&walk, period_of(nest, d), &span))
            continue;
        if (span.last < target.first || span.first > target.last)
            return false;
        for (struct bit_axis *axis = walk.axes; axis < walk.axes + walk.rank; axis++) {
            if (axis->stride != 0 && dn_abs(axis->stride) < period_of(nest, d) &&
                !restrict_axis(axis, span, target))
                return false;
        }
    }
    for (int axis = 0; axis < job->operands[DN_DESTINATION].rank; axis++) {
        box->start[axis] = walk.axes[axis].low;
        box->extent[axis] = walk.axes[axis].high + 1 - walk.axes[axis].low;
    }
    return true;
}

/* ---- Packed boxes ---- */

/* The bits of a box along the last axis, widened to the grain. */
static dn_span aligned_row(const dn_nest *nest, const dn_box *box)
{
    const int last = nest->rank - 1;
    const int64_t start = box->start[last], within = nest->grain - 1;
    return (dn_span){start & ~within,
                     DN_MIN((start + box->extent[last] - 1) | within, nest->extents[last] - 1)};
}

void dn_nest_align(const dn_nest *nest, dn_box *box)
{
    const dn_span row = aligned_row(nest, box);
    box->start[nest->rank - 1] = row.first;
    box->extent[nest->rank - 1] = row.last + 1 - row.first;
}

uint64_t dn_nest_bytes(const dn_nest *nest, const dn_box *box)
{
    const dn_span row = aligned_row(nest, box);
    return (uint64_t)(dn_box_volume(nest->rank - 1, box) * (row.last + 1 - row.first)) / 8;
}

/* A stride steps along the outermost axis whose own it is a multiple of. If it carries into the
 * next axis, its own is whole in the box, and so the two are as far apart there as in the value. */
static int64_t pack_stride(const dn_nest *nest, const int64_t *packed, int64_t stride)
{
    int d = 0;
    while (stride % nest->strides[d] != 0)
        d++;
    return stride / nest->strides[d] * packed[d];
}

void dn_nest_translate(const dn_nest *nest, const dn_box *held, dn_job *job, int operand)
{
    dn_view *view = &job->operands[operand];
    dn_indexing *indexing = &job->move.indexing;
    const int64_t bits = dunnage_dtype_bits(view->dtype);
    int64_t packed[DN_MAX_RANK] = {0}, stride = 1, offset = 0;
    for (int d = nest->rank - 1; d >= 0; d--) {
        const int64_t position = view->offset * bits / nest->strides[d] % nest->extents[d];
        packed[d] = stride;
        offset += (position - held->start[d]) * stride;
        stride *= held->extent[d];
    }
    view->offset = offset / bits;
    for (int axis = 0; axis < view->rank; axis++)
        view->strides[axis] = pack_stride(nest, packed, view->strides[axis] * bits) / bits;
    for (int k = 0; dn_job_follows_indices(job, operand) && k < indexing->count; k++)
        indexing->strides[k] = pack_stride(nest, packed, indexing->strides[k] * bits) / bits;
    if (dn_job_holds_indices(job, operand))
        indexing->spacing = pack_stride(nest, packed, indexing->spacing * bits) / bits;
}

dn_view dn_nest_view(const dn_nest *nest, const dn_box *box)
{
    dn_view view = {.dtype = DUNNAGE_UINT8, .rank = nest->rank};
    for (int d = 0; d < nest->rank; d++) {
        const bool last = d == nest->rank - 1;
        view.offset += box->start[d] * nest->strides[d] / 8;
        view.shape[d] = last ? box->extent[d] / 8 : box->extent[d];
        view.strides[d] = last ? 1 : nest->strides[d] / 8;
    }
    return view;
}

int64_t dn_nest_run(const dn_nest *nest, const dn_box *box)
{
    int d = nest->rank - 1;
    while (d > 0 && box->extent[d] == nest->extents[d])
        d--;
    return box->extent[d] * nest->strides[d];
}

/* ---- Boxes ---- */

int64_t dn_box_volume(int rank, const dn_box *box)
{
    int64_t volume = 1;
    for (int axis = 0; axis < rank; axis++)
        volume *= box->extent[axis];
    return volume;
}

bool dn_box_equal(int rank, const dn_box *a, const dn_box *b)
{
    for (int axis = 0; axis < rank; axis++) {
        if (a->start[axis] != b->start[axis] || a->extent[axis] != b->extent[axis])
            return false;
    }
    return true;
}

static int64_t end_of(const dn_box *box, int axis)
{
    return box->start[axis] + box->extent[axis];
}

static void set_axis(dn_box *box, int axis, int64_t start, int64_t end)
{
    box->start[axis] = start;
    box->extent[axis] = end - start;
}

void dn_box_join(int rank, dn_box *box, const dn_box *other)
{
    for (int axis = 0; axis < rank; axis++)
        set_axis(box, axis, DN_MIN(box->start[axis], other->start[axis]),
                 DN_MAX(end_of(box, axis), end_of(other, axis)));
}

bool dn_box_subtract(int rank, dn_box *box, const dn_box *other)
{
    int uncovered = -1;
    for (int axis = 0; axis < rank; axis++) {
        if (other->start[axis] <= box->start[axis] && end_of(other, axis) >= end_of(box, axis))
            continue;
        if (uncovered >= 0)
            return true;
        uncovered = axis;
    }
    if (uncovered < 0)
        return false;
    const int64_t start = box->start[uncovered], end = end_of(box, uncovered);
    if (other->start[uncovered] <= start)
        set_axis(box, uncovered, DN_MAX(start, end_of(other, uncovered)), end);
    else if (end_of(other, uncovered) >= end)
        set_axis(box, uncovered, start, DN_MIN(end, other->start[uncovered]));
    return true;
}
