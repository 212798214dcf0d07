#include "graph/fit/policies.h"

#include "graph/fit/parts.h"
#include "graph/fit/statistics.h"

#include <math.h>
#include <stdlib.h>

/* Staged statistics change bits, so they must be this much better. */
#define STAGING_HANDICAP 1.1

/* An arena with room for this many of the largest weight streams without a pause. */
enum { WEIGHTS_IN_FLIGHT = 3 };

/* A value stays if it takes at most this part of the arena. 0 keeps all, and the last none. */
static const uint64_t kept_parts[] = {4, 0, 2, 8, 32, UINT64_MAX};

/* The last bytes cost by far the most tiles, so the smallest way takes this part extra. */
enum { LEEWAY_DIVISOR = 12 };

/* Where values are recomputed, the least arena keeps all up to some size. This many are tried. */
enum { RECOMPUTING_TRIES = 6 };

dunnage_status dn_fitter_create(const dn_ir *whole, const dn_budget *budget, dn_fitter *f)
{
    *f = (dn_fitter){whole, .budget = *budget, .effort = DN_FITTING_EFFORT};
    const bool tiles = dn_budget_allows(budget, DUNNAGE_REWRITE_TILE);
    DN_TRY(dn_fit_part(whole, budget, &f->parted));
    bool staged = false;
    if (dn_budget_allows(budget, DUNNAGE_REWRITE_STATISTICS) && tiles)
        DN_TRY(dn_fit_stage_statistics(&f->parted, &f->staged, &staged));
    for (; f->variant_count < 1 + staged; f->variant_count++) {
        dn_variant *variant = &f->variants[f->variant_count];
        DN_TRY(
            dn_survey_create(f->variant_count ? &f->staged : &f->parted, budget, &variant->survey));
        DN_TRY(dn_homes_create(&variant->survey, &f->budget, &variant->homes));
    }
    return DUNNAGE_OK;
}

void dn_fitter_free(dn_fitter *f)
{
    for (size_t i = 0; i < DN_COUNT_OF(f->variants); i++) {
        dn_homes_free(&f->variants[i].homes);
        dn_survey_free(&f->variants[i].survey);
    }
    dn_ir_free(&f->staged);
    dn_ir_free(&f->parted);
    free(f->trial.list.items);
}

/* What the activations take with no tiles. */
static uint64_t whole_arena(const dn_variant *variant)
{
    return variant->survey.lifetimes.peak_bytes + variant->homes.bound_bytes;
}

static double score_to_beat(const dn_fit_way *best, const dn_variant *variant)
{
    if (!best->variant)
        return INFINITY;
    return best->variant == variant ? best->score : best->score / STAGING_HANDICAP;
}

static dunnage_status find_trial(dn_fitter *f, const dn_homes *homes, dn_goal goal, uint64_t room,
                                 double bound, bool optional)
{
    const dn_chain_search asked = {goal, room, bound, f->careful, optional, &f->effort};
    return dn_chains_find(homes, asked, &f->trial);
}

static void adopt_trial(dn_fitter *f, dn_variant *variant, dn_policy policy, double score,
                        dn_fit_way *best)
{
    const dn_chains earlier = best->chains;
    *best = (dn_fit_way){variant, policy, f->trial, score};
    f->trial = earlier;
}

/* ---- The fastest ---- */

/* The variant's homes are those of the policy. */
static dunnage_status try_homes(dn_fitter *f, dn_variant *variant, dn_policy policy,
                                dn_fit_way *best)
{
    const dn_homes *homes = &variant->homes;
    const double bound = score_to_beat(best, variant) - homes->port_seconds;
    if (homes->fixed_bytes > f->budget.memory_bytes || (f->any_will_do && best->variant))
        return DUNNAGE_OK;
    DN_TRY(
        find_trial(f, homes, DN_LEAST_SECONDS, homes->room, bound, f->optional || best->variant));
    if (isfinite(f->trial.score))
        adopt_trial(f, variant, policy, f->trial.score + homes->port_seconds, best);
    return DUNNAGE_OK;
}

static uint64_t largest_kept(uint64_t arena, size_t rule)
{
    return kept_parts[rule] ? arena / kept_parts[rule] : UINT64_MAX;
}

/* Once a rule for what stays has won, other arenas are tried only with that and with the first. */
static bool is_worth_trying(dn_policy winner, size_t rule)
{
    return rule == 0 || winner.largest_kept == largest_kept(winner.arena_bytes, rule);
}

static dunnage_status try_arena(dn_fitter *f, dn_variant *variant, uint64_t arena, bool resends,
                                dn_fit_way *best)
{
    dn_homes *homes = &variant->homes;
    const bool has_won = best->variant == variant;
    const dn_policy winner = best->policy;
    uint64_t tried[DN_COUNT_OF(kept_parts)]; /* The bytes that each rule moved. */
    size_t count = 0;
    for (size_t rule = 0; rule < DN_COUNT_OF(kept_parts); rule++) {
        if (has_won && !is_worth_trying(winner, rule))
            continue;
        const dn_policy policy = {arena, largest_kept(arena, rule), .resends = resends};
        dn_homes_choose(homes, policy);
        /* The rules nest, so two that move as many bytes move the same values. */
        bool is_new = true;
        for (size_t i = 0; i < count; i++)
            is_new &= tried[i] != homes->moved_bytes;
        tried[count++] = homes->moved_bytes;
        if (is_new)
            DN_TRY(try_homes(f, variant, policy, best));
    }
    return DUNNAGE_OK;
}

/* What the arena takes, the weights lack. So arenas are tried from one that needs no tiles down to
 * one that leaves room for all weights. */
static dunnage_status try_arenas(dn_fitter *f, dn_variant *variant, dn_fit_way *best)
{
    const dn_homes *homes = &variant->homes;
    const uint64_t most = DN_MIN(f->budget.memory_bytes, f->budget.arena_bytes);
    const uint64_t spare = DN_MIN(dn_homes_spare_bytes(homes), most);
    const uint64_t peak = whole_arena(variant);
    const uint64_t roomy = DN_MIN(peak + WEIGHTS_IN_FLIGHT * homes->largest_weight, most);
    if (spare > 0)
        DN_TRY(try_arena(f, variant, spare, false, best));
    if (best->variant && (spare >= roomy || spare > most - most / 16))
        return DUNNAGE_OK;

    /* Below the first, small weights stay, which saves many transfers. */
    DN_TRY(try_arena(f, variant, DN_MIN(roomy, most - most / 16), false, best));
    if (!best->variant)
        DN_TRY(try_arena(f, variant, most, false, best));

    /* Smaller arenas may be faster, but hardly fit where those do not. */
    for (uint64_t arena = roomy / 3 * 2; best->variant && arena > DN_MAX(spare, roomy / 16);
         arena /= 2)
        DN_TRY(try_arena(f, variant, arena, false, best));

    /* Where nothing can be parked, a chain may have to be longer than its weights have room for. */
    const bool resends = !dn_homes_can_park(homes) && (!best->variant || best->policy.resends);
    return resends ? try_arena(f, variant, most - most / 16, true, best) : DUNNAGE_OK;
}

dunnage_status dn_fitter_find_fastest(dn_fitter *f, dn_fit_way *best)
{
    best->variant = NULL;
    DN_TRY(try_arenas(f, &f->variants[0], best));

    /* Stages cannot help where only the weights lack room. */
    const bool roomy = best->variant && best->policy.arena_bytes >= whole_arena(best->variant);
    return f->variant_count > 1 && !roomy ? try_arenas(f, &f->variants[1], best) : DUNNAGE_OK;
}

dunnage_status dn_fitter_find_again(dn_fitter *f, dn_fit_way *best)
{
    dn_variant *variant = best->variant;
    best->variant = NULL;
    dn_homes_choose(&variant->homes, best->policy);
    DN_TRY(try_homes(f, variant, best->policy, best));
    return best->variant ? DUNNAGE_OK : dn_fitter_find_fastest(f, best);
}

dunnage_status dn_fitter_find_any(dn_fitter *f, dn_fit_way *found)
{
    const int64_t effort = f->effort;
    const bool optional = f->optional;
    f->effort = DN_FITTING_EFFORT / 2;
    f->optional = f->any_will_do = true;
    const dunnage_status status = dn_fitter_find_fastest(f, found);
    f->effort = effort;
    f->optional = optional;
    f->any_will_do = false;
    return status;
}

/* ---- The smallest ---- */

typedef struct shrinker {
    dn_fitter *fitter;
    dn_limit limit;
    bool heeds_other; /* The limit that is not being shrunk. */
    dn_fit_way *best;
} shrinker;

static dunnage_status try_policy(const shrinker *s, dn_variant *variant, dn_policy policy)
{
    dn_homes *homes = &variant->homes;
    dn_homes_choose(homes, policy);
    const double fixed = s->limit == DN_LIMIT_MEMORY ? (double)homes->fixed_bytes : 0;
    const uint64_t room = s->heeds_other ? homes->room : DN_TOO_MANY_BYTES - 1;
    if (homes->fixed_bytes >= DN_TOO_MANY_BYTES)
        return DUNNAGE_OK;
    const double bound = fmin(score_to_beat(s->best, variant) - fixed, (double)room + 1);
    DN_TRY(find_trial(s->fitter, homes, DN_LEAST_BYTES, 0, bound,
                      s->fitter->optional || s->best->variant));
    if (isfinite(s->fitter->trial.score))
        adopt_trial(s->fitter, variant, policy, s->fitter->trial.score + fixed, s->best);
    return DUNNAGE_OK;
}

static dunnage_status try_sizes(const shrinker *s, dn_variant *variant, bool keeps_weights)
{
    const dn_homes *homes = &variant->homes;
    dn_policy policy = {.evicts = !keeps_weights, .always_full = true};
    if (dn_homes_can_park(homes))
        return try_policy(s, variant, policy);

    uint64_t kept = whole_arena(variant);
    const bool recomputes = dn_budget_allows(homes->budget, DUNNAGE_REWRITE_RECOMPUTE);
    policy.resends = true;
    policy.largest_kept = UINT64_MAX;
    DN_TRY(try_policy(s, variant, policy));
    for (uint64_t tries = 0, moved = homes->moved_bytes; recomputes && tries < RECOMPUTING_TRIES;) {
        policy.largest_kept = kept /= 3;
        dn_homes_choose(&variant->homes, policy);
        if (homes->moved_bytes != moved) {
            moved = homes->moved_bytes;
            DN_TRY(try_policy(s, variant, policy));
            tries++;
        }
        if (kept == 0)
            break;
    }
    return DUNNAGE_OK;
}

static dunnage_status try_variants(const shrinker *s)
{
    for (int i = 0; i < s->fitter->variant_count; i++) {
        /* First with the weights that suit the limit: none on the device, or all that fit. */
        const bool keeps_weights = s->limit == DN_LIMIT_ARENA;
        DN_TRY(try_sizes(s, &s->fitter->variants[i], keeps_weights));
        /* A weight that crosses may take twice its size, while it is repacked. */
        const double staying = (double)s->fitter->variants[i].homes.weights_bytes;
        if (!s->best->variant || (s->limit == DN_LIMIT_MEMORY && staying < s->best->score))
            DN_TRY(try_sizes(s, &s->fitter->variants[i], !keeps_weights));
    }
    return DUNNAGE_OK;
}

dunnage_status dn_fitter_find_smallest(dn_fitter *f, dn_limit limit, dn_fit_way *best)
{
    *dn_budget_limit(&f->budget, limit) = DN_UNLIMITED;
    best->variant = NULL;
    DN_TRY(try_variants(&(shrinker){f, limit, true, best}));
    if (!best->variant)
        DN_TRY(try_variants(&(shrinker){f, limit, false, best}));
    if (!best->variant)
        return DUNNAGE_OK;

    dn_homes *homes = &best->variant->homes;
    dn_homes_choose(homes, best->policy);
    const uint64_t least = (uint64_t)best->chains.score;
    const uint64_t room =
        DN_MAX(DN_MIN(least + (uint64_t)best->score / LEEWAY_DIVISOR, homes->room), least);
    DN_TRY(find_trial(f, homes, DN_LEAST_SECONDS, room, INFINITY, false));
    if (isfinite(f->trial.score))
        adopt_trial(f, best->variant, best->policy, best->score, best);
    return DUNNAGE_OK;
}
