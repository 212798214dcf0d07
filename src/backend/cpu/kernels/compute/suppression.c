/* Non-maximum suppression. The boxes of a class that score enough become a heap in the row's room,
 * and each that comes off it is held against the boxes chosen so far. */
#include "backend/cpu/kernels/compute/compute.h"
#include "backend/cpu/kernels/simd/vector.h"
#include "base/workspace.h"

typedef struct heap {
    int32_t *boxes;
    int64_t count;
    const float *scores;
} heap;

static bool is_better(const heap *h, int32_t a, int32_t b)
{
    return (h->scores[a] > h->scores[b]) | ((h->scores[a] == h->scores[b]) & (a < b));
}

/* Puts `box` at this place, or as far below it as it belongs. */
static void sink(heap *h, int64_t place, int32_t box)
{
    for (int64_t child; (child = 2 * place + 1) < h->count; place = child) {
        child += child + 1 < h->count && is_better(h, h->boxes[child + 1], h->boxes[child]);
        if (!is_better(h, h->boxes[child], box))
            break;
        h->boxes[place] = h->boxes[child];
    }
    h->boxes[place] = box;
}

static int32_t take_best(heap *h)
{
    const int32_t best = h->boxes[0];
    h->count--;
    sink(h, 0, h->boxes[h->count]);
    return best;
}

typedef struct box {
    float low[2], high[2];
} box;

/* A box with a NaN is empty. */
static box box_of(const float *corners)
{
    if (isunordered(corners[0], corners[2]) || isunordered(corners[1], corners[3]))
        return (box){0};
    return (box){{DN_MIN(corners[0], corners[2]), DN_MIN(corners[1], corners[3])},
                 {DN_MAX(corners[0], corners[2]), DN_MAX(corners[1], corners[3])}};
}

static float area_of(const box *b)
{
    return (b->high[0] - b->low[0]) * (b->high[1] - b->low[1]);
}

/* The coordinates of a few boxes, side by side. */
typedef struct box_group {
    dn_floats low[2], high[2], area;
} box_group;

static void put_box(box_group *group, int64_t place, const box *b)
{
    if (place == 0)
        *group = (box_group){0};
    for (int i = 0; i < 2; i++) {
        group->low[i][place] = b->low[i];
        group->high[i][place] = b->high[i];
    }
    group->area[place] = area_of(b);
}

DN_INLINE bool overlaps(const box *b, const box_group *group, float most)
{
    dn_floats sides[2];
    for (int i = 0; i < 2; i++)
        sides[i] = dn_at_most(group->high[i], dn_floats_of(b->high[i])) -
                   dn_at_least(group->low[i], dn_floats_of(b->low[i]));
    const dn_ints meets = (sides[0] > 0.0F) & (sides[1] > 0.0F);
    const dn_floats both = sides[0] * sides[1];
    return dn_any(meets & (both / (area_of(b) + group->area - both) > most));
}

static void *row_of(const dn_computation *c, int operand, int64_t batch, int64_t row)
{
    const dn_view *view = &c->work->job->operands[operand];
    return (float *)dn_computation_storage(c, operand) + view->offset + batch * view->strides[0] +
           row * view->strides[1];
}

/* Few boxes score enough, as a rule, so most runs of them are passed over at once. */
static void list_boxes(heap *h, int32_t count, float least)
{
    enum { RUN = 4 * DN_VECTOR_VALUES };
    for (int32_t first = 0; first < count; first += RUN) {
        const int32_t end = DN_MIN(first + RUN, count);
        dn_ints passes = {end - first < RUN};
        for (int32_t i = first; i + DN_VECTOR_VALUES <= end; i += DN_VECTOR_VALUES)
            passes |= dn_floats_load(h->scores + i) >= least;
        if (!dn_any(passes))
            continue;
        for (int32_t i = first; i < end; i++) {
            h->boxes[h->count] = i;
            h->count += h->scores[i] >= least;
        }
    }
}

/* So many of the first choices are kept in groups. Later ones are read again. */
enum { KEPT_BOXES = 1 << 14, GROUP = DN_VECTOR_VALUES };

static void suppress_row(const dn_computation *c, int64_t batch, int64_t row, box_group *kept)
{
    const dn_suppression s = c->work->job->suppression;
    int32_t *choices = row_of(c, DN_DESTINATION, batch, row);
    heap h = {choices + s.most, .scores = row_of(c, DN_INPUT, batch, row)};
    list_boxes(&h, (int32_t)c->problem.columns, s.least_score);
    for (int64_t place = h.count / 2; place-- > 0;)
        sink(&h, place, h.boxes[place]);

    int64_t count = 0;
    while (count < s.most && h.count > 0) {
        const int32_t best = take_best(&h);
        const box candidate = box_of(row_of(c, DN_BOXES, batch, best));
        bool dropped = false;
        for (int64_t i = 0; !dropped && i < DN_MIN(count, KEPT_BOXES); i += GROUP)
            dropped = overlaps(&candidate, &kept[i / GROUP], s.most_overlap);
        for (int64_t i = KEPT_BOXES; !dropped && i < count; i++) {
            const box chosen = box_of(row_of(c, DN_BOXES, batch, choices[i]));
            box_group alone;
            put_box(&alone, 0, &chosen);
            dropped = overlaps(&candidate, &alone, s.most_overlap);
        }
        if (dropped)
            continue;
        if (count < KEPT_BOXES)
            put_box(&kept[count / GROUP], count % GROUP, &candidate);
        choices[count++] = best;
    }
    memset(choices + count, 0xff, (size_t)(s.most - count) * sizeof *choices); /* −1 */
}

static void suppress_rows(const dn_computation *c, int64_t first, int64_t end)
{
    const int64_t classes = c->work->job->operands[DN_INPUT].shape[1];
    box_group *kept = dn_workspace_take(KEPT_BOXES / GROUP * sizeof *kept);
    for (int64_t row = first; row < end; row++)
        suppress_row(c, row / classes, row % classes, kept);
    dn_workspace_give_back(kept);
}

void dn_cpu_suppression(const dn_computation *c)
{
    dn_computation_for_rows(c, c->problem.columns, suppress_rows);
}
