/* Both questions ask whether Σ weight × x = target has a solution with each x in [0, most]. */
#include "layout/overlap.h"

#include "base/integer.h"

/* Slices of one tensor take a few tries for each axis; only contrived strides use these up. */
enum { SEARCH_TRIES = 4096 };

typedef struct stride_term {
    int64_t weight, most;
    int64_t reach, divisor; /* Of this term and the later ones: their largest sum, and their gcd. */
} stride_term;

typedef struct equation {
    stride_term terms[2 * DN_MAX_RANK + 2]; /* By falling weight. */
    int count;
    int tries_left;
} equation;

static void add_term(equation *sum, int64_t weight, int64_t most)
{
    if (weight == 0 || most == 0)
        return;
    for (int i = 0; i < sum->count; i++) {
        if (sum->terms[i].weight == weight) {
            sum->terms[i].most += most;
            return;
        }
    }
    int i = sum->count++;
    for (; i > 0 && sum->terms[i - 1].weight < weight; i--)
        sum->terms[i] = sum->terms[i - 1];
    sum->terms[i] = (stride_term){.weight = weight, .most = most};
}

/* A term whose weight the smaller one can count up to, in steps, adds no gap: they are one. */
static void merge_terms(equation *sum)
{
    for (int i = sum->count - 1; i > 0; i--) {
        stride_term *large = &sum->terms[i - 1];
        const stride_term small = sum->terms[i];
        const int64_t ratio = large->weight / small.weight;
        if (large->weight % small.weight != 0 || small.most < ratio - 1)
            continue;
        *large = (stride_term){.weight = small.weight, .most = small.most + ratio * large->most};
        sum->count--;
        for (int k = i; k < sum->count; k++)
            sum->terms[k] = sum->terms[k + 1];
    }
}

static bool search(equation *sum, int first, int64_t target)
{
    const stride_term *here = &sum->terms[first];
    if (target < 0 || target > here->reach || target % here->divisor != 0)
        return false;
    if (first + 1 == sum->count)
        return true;

    const int64_t least = dn_divide_up(DN_MAX(target - here[1].reach, 0), here->weight);
    for (int64_t x = DN_MIN(here->most, target / here->weight); x >= least; x--) {
        if (--sum->tries_left < 0 || search(sum, first + 1, target - x * here->weight))
            return true;
    }
    return false;
}

static bool may_solve(equation *sum, int64_t target)
{
    merge_terms(sum);
    int64_t reach = 0, divisor = 0;
    for (int i = sum->count - 1; i >= 0; i--) {
        stride_term *here = &sum->terms[i];
        here->reach = reach += here->weight * here->most;
        here->divisor = divisor = dn_gcd(here->weight, divisor);
    }
    sum->tries_left = SEARCH_TRIES;
    return sum->count ? search(sum, 0, target) : target == 0;
}

/* Positions count nibbles here, so that any two types compare. */
static int64_t nibbles_of(const dn_view *view)
{
    return dunnage_dtype_bits(view->dtype) / 4;
}

static void add_view(equation *sum, const dn_view *view)
{
    add_term(sum, 1, nibbles_of(view) - 1);
    for (int axis = 0; axis < view->rank; axis++)
        add_term(sum, dn_abs(view->strides[axis]) * nibbles_of(view), view->shape[axis] - 1);
}

bool dn_views_overlap(const dn_view *a, const dn_view *b, int64_t distance)
{
    if (dn_view_count(a) == 0 || dn_view_count(b) == 0)
        return false;

    /* Steps up from the first nibble of `a` must meet steps down from the last of `b`. */
    equation sum = {0};
    add_view(&sum, a);
    add_view(&sum, b);
    const int64_t first = dn_view_span(a).first * nibbles_of(a);
    const int64_t last = 2 * distance + (dn_view_span(b).last + 1) * nibbles_of(b) - 1;
    return may_solve(&sum, last - first);
}

/* The usual case: each axis steps over all that the axes inside it reach. */
static bool axes_nest(const dn_view *view)
{
    int order[DN_MAX_RANK];
    dn_view_axis_order(view, order);
    int64_t reach = 0;
    for (int i = view->rank - 1; i >= 0; i--) {
        const int64_t most = view->shape[order[i]] - 1, stride = dn_abs(view->strides[order[i]]);
        if (most > 0 && stride <= reach)
            return false;
        reach += most * stride;
    }
    return true;
}

/* Whether a step forward on `axis` can be undone by steps either way on the later axes. */
static bool step_can_return(const dn_view *view, int axis)
{
    equation sum = {0};
    int64_t target = -dn_abs(view->strides[axis]);
    add_term(&sum, -target, view->shape[axis] - 2);
    for (int later = axis + 1; later < view->rank; later++) {
        const int64_t most = view->shape[later] - 1, stride = dn_abs(view->strides[later]);
        add_term(&sum, stride, 2 * most);
        target += stride * most;
    }
    return may_solve(&sum, target);
}

bool dn_view_overlaps_itself(const dn_view *view)
{
    if (dn_view_count(view) == 0 || axes_nest(view))
        return false;
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] > 1 && step_can_return(view, axis))
            return true;
    }
    return false;
}
