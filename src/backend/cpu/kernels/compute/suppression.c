/* Non-maximum suppression. The boxes of a class that score enough become a heap in the row's room,
 * and each that comes off it is held against the boxes chosen so far. */
#include "backend/cpu/kernels/compute/compute.h"
#include "base/workspace.h"

#include <math.h>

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

static bool overlaps(const box *a, const box *b, float most)
{
    float sides[2];
    for (int i = 0; i < 2; i++)
        sides[i] = DN_MIN(a->high[i], b->high[i]) - DN_MAX(a->low[i], b->low[i]);
    const float both = sides[0] * sides[1];
    return DN_MIN(sides[0], sides[1]) > 0 && both / (area_of(a) + area_of(b) - both) > most;
}

static void *row_of(const dn_computation *c, int operand, int64_t batch, int64_t row)
{
    const dn_view *view = &c->work->job->operands[operand];
    return (float *)dn_computation_storage(c, operand) + view->offset + batch * view->strides[0] +
           row * view->strides[1];
}

/* The first choices are kept as boxes, side by side. */
enum { KEPT_BOXES = 1 << 14 };

static void suppress_row(const dn_computation *c, int64_t batch, int64_t row, box *kept)
{
    const dn_suppression s = c->work->job->suppression;
    int32_t *choices = row_of(c, DN_DESTINATION, batch, row);
    heap h = {choices + s.most, .scores = row_of(c, DN_INPUT, batch, row)};
    for (int32_t i = 0; i < c->problem.columns; i++) {
        h.boxes[h.count] = i;
        h.count += h.scores[i] >= s.least_score;
    }
    for (int64_t place = h.count / 2; place-- > 0;)
        sink(&h, place, h.boxes[place]);

    int64_t count = 0;
    while (count < s.most && h.count > 0) {
        const int32_t best = take_best(&h);
        const box candidate = box_of(row_of(c, DN_BOXES, batch, best));
        bool dropped = false;
        for (int64_t i = 0; !dropped && i < count; i++) {
            const box chosen =
                i < KEPT_BOXES ? kept[i] : box_of(row_of(c, DN_BOXES, batch, choices[i]));
            dropped = overlaps(&candidate, &chosen, s.most_overlap);
        }
        if (dropped)
            continue;
        if (count < KEPT_BOXES)
            kept[count] = candidate;
        choices[count++] = best;
    }
    while (count < s.most)
        choices[count++] = -1;
}

static void suppress_rows(const dn_computation *c, int64_t first, int64_t end)
{
    const int64_t classes = c->work->job->operands[DN_INPUT].shape[1];
    box *kept = dn_workspace_take(KEPT_BOXES * sizeof *kept);
    for (int64_t row = first; row < end; row++)
        suppress_row(c, row / classes, row % classes, kept);
    dn_workspace_give_back(kept);
}

void dn_cpu_suppression(const dn_computation *c)
{
    dn_computation_for_rows(c, c->problem.columns, suppress_rows);
}
