/* Dynamic programming over the sets of terms. */
#include "formats/onnx/contraction.h"

#include "formats/ndarray.h"

#include <math.h>
#include <stdlib.h>

/* Storing an element takes about as long as this many multiplications, and takes memory too. */
static const double STORE_COST = 64;

typedef struct term_set {
    uint64_t labels; /* Of any of its terms. */
    uint64_t kept;   /* Those that its product has, because other terms or the result do. */
    double cost;     /* Of the cheapest way to its product. */
} term_set;

static double count_elements(const dn_contraction *contraction, uint64_t labels)
{
    double count = 1;
    for (; labels; labels &= labels - 1)
        count *= (double)contraction->extents[__builtin_ctzll(labels)];
    return count;
}

/* The sets within this one have their costs. */
static uint16_t choose_split(const dn_contraction *contraction, term_set *sets, unsigned set)
{
    const unsigned others = set & (set - 1);
    unsigned best = others;
    double least = INFINITY;
    for (unsigned rest = others; rest; rest = (rest - 1) & others) {
        const term_set *a = &sets[set ^ rest], *b = &sets[rest];
        double cost = a->cost + b->cost;
        if (cost < least)
            cost += count_elements(contraction, a->kept | b->kept);
        if (cost < least) {
            least = cost;
            best = rest;
        }
    }
    const bool fits = __builtin_popcountll(sets[set].kept) <= DN_MAX_RANK;
    sets[set].cost =
        fits ? least + STORE_COST * count_elements(contraction, sets[set].kept) : INFINITY;
    return (uint16_t)(set ^ best);
}

dunnage_status dn_contraction_order(const dn_contraction *contraction, uint16_t *splits)
{
    const unsigned all = (1U << contraction->count) - 1;
    term_set *sets = calloc((size_t)all + 1, sizeof *sets);
    if (!sets)
        return DN_FAIL_MEMORY();
    for (unsigned set = 1; set <= all; set++)
        sets[set].labels = sets[set & (set - 1)].labels | contraction->terms[__builtin_ctz(set)];
    for (unsigned set = 1; set <= all; set++) {
        sets[set].kept = sets[set].labels & (sets[all ^ set].labels | contraction->result);
        if (set & (set - 1))
            splits[set] = choose_split(contraction, sets, set);
    }
    free(sets);
    return DUNNAGE_OK;
}
