/* Items of nearly one size are strung into as few chains as their lifetimes allow, and each chain
 * is a layer. Dropped onto a skyline layer by layer, they leave it nearly flat. */
#include "plan/greedy.h"

#include "plan/occupancy.h"
#include "plan/sort.h"

enum { STEPS_PER_ITEM = 600 };

/* Fine classes waste less within a layer, but need many items to keep their layers full. */
static int class_bits(const dn_plan_problem *problem)
{
    uint64_t cells = 0;
    for (uint32_t i = 0; i < problem->count; i++)
        cells += problem->items[i].end - problem->items[i].first;
    const int log_of_live = 63 - __builtin_clzll(cells / problem->sections);
    return DN_MAX(log_of_live / 2 - 2, 0);
}

/* Sizes share a class if they agree in their highest bits. Larger sizes have lower classes. */
static uint32_t class_of(uint64_t size, int bits)
{
    const int dropped = DN_MAX(63 - __builtin_clzll(size) - bits, 0);
    return UINT32_MAX - (uint32_t)(((uint64_t)dropped << bits) + (size >> dropped));
}

static dunnage_status order_by_layer(const dn_plan_problem *problem, dn_scratch *scratch,
                                     uint32_t *order)
{
    const uint32_t count = problem->count;
    uint64_t *keys = DN_SCRATCH(scratch, uint64_t, count);
    uint32_t *by_end = DN_SCRATCH(scratch, uint32_t, count);
    uint32_t *layers = DN_SCRATCH(scratch, uint32_t, count);
    uint32_t *vacant = DN_SCRATCH(scratch, uint32_t, count);
    DN_TRY(dn_scratch_status(scratch));
    const int bits = class_bits(problem);
    for (uint32_t i = 0; i < count; i++)
        keys[i] = class_of(problem->items[i].size, bits);
    DN_TRY(dn_sort_all(order, count, keys));
    for (uint32_t i = 0; i < count; i++)
        keys[i] = keys[i] << 32 | problem->items[i].end;
    DN_TRY(dn_sort_all(by_end, count, keys));

    uint32_t layer_count = 0, vacancies = 0;
    for (uint32_t i = 0, ended = 0; i < count; i++) {
        const uint64_t size_class = keys[order[i]] >> 32;
        if (i && size_class != keys[order[i - 1]] >> 32) {
            ended = i;
            vacancies = 0;
        }
        while (keys[by_end[ended]] <= (size_class << 32 | problem->items[order[i]].first))
            vacant[vacancies++] = layers[by_end[ended++]];
        layers[order[i]] = vacancies ? vacant[--vacancies] : layer_count++;
    }
    for (uint32_t i = 0; i < count; i++)
        keys[i] = layers[i];
    return dn_sort_indices(order, count, keys);
}

/* A node of a segment tree over the sections, with the same meaning as in occupancy.c. */
typedef struct heights {
    uint64_t throughout, sometime;
} heights;

/* Returns the height over the span, and makes it at least `top`. */
static uint64_t lift(heights *tree, size_t leaves, const dn_plan_span *span, uint64_t top)
{
    const size_t first = leaves + span->lower, end = leaves + span->upper;
    uint64_t height = 0;
    for (size_t l = first, r = end; l < r; l = (l + 1) / 2, r /= 2) {
        heights *const pieces[] = {&tree[l], &tree[r - 1]};
        for (size_t i = 0; i < DN_COUNT_OF(pieces); i++) {
            height = DN_MAX(height, pieces[i]->sometime);
            *pieces[i] =
                (heights){DN_MAX(pieces[i]->throughout, top), DN_MAX(pieces[i]->sometime, top)};
        }
    }
    for (size_t l = first / 2, r = (end - 1) / 2; l; l /= 2, r /= 2) {
        height = DN_MAX(height, DN_MAX(tree[l].throughout, tree[r].throughout));
        tree[l].sometime = DN_MAX(tree[l].sometime, top);
        tree[r].sometime = DN_MAX(tree[r].sometime, top);
    }
    return height;
}

static dunnage_status drop(const dn_plan_problem *problem, const uint32_t *order,
                           dn_occupancy *pins, dn_scratch *scratch, uint64_t *offsets)
{
    const size_t leaves = dn_plan_leaves(problem);
    heights *tree = DN_SCRATCH(scratch, heights, 2 * leaves);
    DN_TRY(dn_scratch_status(scratch));
    for (uint32_t i = 0; i < problem->count; i++) {
        const dn_plan_item *item = &problem->items[order[i]];
        const dn_plan_span *spans = dn_plan_spans(problem, item);
        if (item->pinned) {
            offsets[order[i]] = item->pin;
            continue;
        }
        uint64_t offset = 0;
        for (uint32_t k = 0; k < item->span_count; k++) {
            const uint64_t height = lift(tree, leaves, &spans[k], 0);
            offset = DN_MAX(offset, height);
        }
        offset = pins ? dn_occupancy_find(pins, item, offset) : dn_plan_fit(problem, item, offset);
        for (uint32_t k = 0; k < item->span_count; k++)
            lift(tree, leaves, &spans[k], offset + spans[k].to);
        offsets[order[i]] = offset;
    }
    return DUNNAGE_OK;
}

dunnage_status dn_plan_layers(const dn_plan_problem *problem, dn_effort *effort, uint64_t *offsets)
{
    dn_scratch scratch = {0};
    dn_occupancy *pins = NULL;
    uint32_t *order = DN_SCRATCH(&scratch, uint32_t, problem->count);
    dunnage_status status = order_by_layer(problem, &scratch, order);
    if (!status && problem->has_pins)
        status = dn_occupancy_create(problem, effort, &pins);
    if (!status)
        status = drop(problem, order, pins, &scratch, offsets);
    effort->steps += STEPS_PER_ITEM * (uint64_t)problem->span_count;
    dn_occupancy_destroy(pins);
    dn_scratch_free(&scratch);
    return status;
}
