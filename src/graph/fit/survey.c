#include "graph/fit/survey.h"

#include "graph/fit/cost.h"
#include "graph/fit/piece.h"
#include "layout/overlap.h"
#include "layout/strides.h"

#include <stdlib.h>

/* ---- Terms ---- */

static bool is_rigid(const dn_job *job)
{
    return dn_job_is_scatter(job) || dn_job_kinds[job->kind].form == DN_FORM_TURNS;
}

static void load_terms(dn_survey *s, const dn_budget *budget)
{
    for (int64_t n = 0; n < s->end; n++) {
        const dn_node *node = &s->ir->nodes.items[n];
        dn_term_facts *terms = &s->terms[s->term_count];
        const dn_splits *splits = terms->splits = dn_launch_load(s->ir, node, &terms->term);
        bool rigid = dn_node_is_opaque(node) && !splits;
        for (size_t t = 0; !rigid && !splits && t < node->term_count; t++) {
            dn_term_load(&node->terms[t], &terms[t].term);
            terms[t].table = dn_piece_table(s->ir, &terms[t].term);
            rigid = is_rigid(&terms[t].term.job);
        }
        s->term_count += rigid ? 0 : node->term_count;
        s->nodes[n] = (dn_node_facts){rigid ? NULL : terms, -1, -1, dn_cost_node(budget, node)};
        s->seconds += n >= s->begin ? s->nodes[n].seconds : 0;
    }
}

int64_t dn_term_make_piece(const dn_term_facts *facts, bool trims, const dn_box *box, dn_job *piece)
{
    if (!facts->splits)
        return dn_piece_make(&facts->term.job, trims ? facts->table : NULL, box, piece);
    dn_launch_make_piece(facts->splits, &facts->term.job, box, piece);
    return 0;
}

/* ---- Nests ---- */

/* Splits the axis of a dense view that `stride` lies within, if it divides that. */
static void refine(dn_view *view, int64_t stride)
{
    for (int axis = 0; axis < view->rank && view->rank < DN_MAX_RANK; axis++) {
        const int64_t own = view->strides[axis], period = own * view->shape[axis];
        if (0 < own && own < stride && stride < period && stride % own == 0 && period % stride == 0)
            dn_view_split_axis(view, axis, stride / own);
    }
}

/* A value has the axes that it was made with, and those that windows slide along. Any other stride,
 * such as a slice's, would only make boxes coarser. */
static void find_axes(dn_survey *s, dn_view *views)
{
    for (size_t v = 0; v < s->ir->values.count; v++) {
        const dn_value *value = &s->ir->values.items[v];
        views[v] = (dn_view){DUNNAGE_UINT8, 1, 0, {(int64_t)value->size}, {1}};
        if (value->view)
            dn_expand_view(value->view, &views[v]);
        s->values[v].widest = value->widest;
    }
    for (const dn_term_facts *facts = s->terms; facts < s->terms + s->term_count; facts++) {
        const dn_job *job = &facts->term.job;
        for (int i = 0; i < job->operand_count; i++) {
            const dn_view *operand = &job->operands[i];
            const uint32_t v = facts->term.values[i];
            s->values[v].widest = DN_MAX(s->values[v].widest, dunnage_dtype_bits(operand->dtype));
            if (i > DN_INPUT || dn_job_kinds[job->kind].form != DN_FORM_WINDOW ||
                operand->dtype != views[v].dtype)
                continue;
            for (int axis = 0; axis < operand->rank; axis++)
                refine(&views[v], operand->shape[axis] > 1 ? operand->strides[axis] : 0);
        }
    }
}

/* Gives a move an axis for each of its values' that it runs over, so that it can be cut there. */
static void split_move(dn_term *term, const dn_view *views)
{
    for (int i = 0; i < term->job.operand_count; i++) {
        const dn_view *view = &views[term->values[i]];
        dn_frame frame;
        dn_view reach;
        dn_location location;
        if (view->dtype == term->job.operands[i].dtype &&
            dn_frame_create(view, 0, NULL, UINT32_MAX, &frame))
            dn_job_locate(&term->job, i, &frame, &reach, &location);
    }
}

static dunnage_status find_nests(dn_survey *s)
{
    dn_view *views = DN_TABLE(dn_view, s->ir->values.count);
    if (!views)
        return DN_FAIL_MEMORY();
    find_axes(s, views);
    for (size_t v = 0; v < s->ir->values.count; v++)
        dn_nest_init(&s->values[v].nest, &views[v], s->ir->values.items[v].size,
                     s->values[v].widest);
    for (size_t t = 0; t < s->term_count; t++) {
        if (s->terms[t].term.job.kind == DN_JOB_MOVE && !s->terms[t].splits)
            split_move(&s->terms[t].term, views);
    }
    free(views);
    return DUNNAGE_OK;
}

/* ---- Lives ---- */

static void note_use(dn_survey *s, int64_t n, const dn_use_cursor *use)
{
    dn_value_facts *facts = &s->values[use->value];
    if (use->writes) {
        facts->first_write = facts->first_write < 0 ? n : facts->first_write;
        facts->last_write = n;
    }
    facts->ingredient |= n < s->begin && !use->writes;
    if (n < s->begin)
        return;
    const dn_term_facts *terms = s->nodes[n].terms;
    facts->gathered &= terms && dn_term_picks_from(&terms[use->term], use->walked - 1);
    facts->birth = DN_MIN(facts->birth, n);
    facts->last_use = DN_MAX(facts->last_use, n);
}

static void find_lives(dn_survey *s)
{
    const dn_ir *ir = s->ir;
    for (size_t v = 0; v < ir->values.count; v++) {
        const dn_value *value = &ir->values.items[v];
        const bool input = value->kind == DN_VALUE_INPUT, output = value->kind == DN_VALUE_OUTPUT;
        s->values[v] = (dn_value_facts){
            .birth = input || value->constant || dn_value_persists(value) ? -1 : s->end - 1,
            .last_use = output || dn_value_persists(value) ? s->end
                        : input                            ? s->begin
                                                           : -1,
            .first_write = -1,
            .last_write = -1,
            .repeatable = value->kind == DN_VALUE_RESULT,
            .gathered = true};
    }
    for (int64_t n = 0; n < s->end; n++) {
        for (dn_use_cursor use = {0}; dn_node_next(&ir->nodes.items[n], &use);)
            note_use(s, n, &use);
    }
}

/* ---- Order ---- */

static bool is_captured(const dn_survey *s, uint32_t value)
{
    return s->ir->values.items[value].kind == DN_VALUE_CAPTURED;
}

static bool writes_over(const dn_survey *s, int64_t n, const dn_job *job, int operand)
{
    for (size_t t = 0; t < s->ir->nodes.items[n].term_count; t++) {
        const dn_view *written = &s->nodes[n].terms[t].term.job.operands[DN_DESTINATION];
        if ((operand != DN_DESTINATION && dn_job_is_indexed(job)) ||
            dn_views_overlap(written, &job->operands[operand], 0))
            return true;
    }
    return false;
}

/* Whether node `n` writes elements that node `earlier` touches. Neither is rigid. */
static bool overwrites(const dn_survey *s, int64_t n, int64_t earlier)
{
    const uint32_t result = dn_node_result(&s->ir->nodes.items[n]);
    for (dn_use_cursor use = {0}; dn_node_next(&s->ir->nodes.items[earlier], &use);) {
        if (dn_ir_slot(s->ir, use.value) != dn_ir_slot(s->ir, result) ||
            (earlier == n && use.writes))
            continue;
        if (is_captured(s, result) ||
            writes_over(s, n, &s->nodes[earlier].terms[use.term].term.job, use.walked - 1))
            return true;
    }
    return false;
}

static void find_overwritten(dn_survey *s, int64_t n)
{
    const uint32_t result = dn_node_result(&s->ir->nodes.items[n]);
    const int64_t first = DN_MAX(DN_MAX(s->values[result].birth, s->begin), n - DN_LONGEST_CHAIN);
    for (int64_t m = n; m >= first && s->nodes[m].terms && s->nodes[n].overwrites < 0; m--)
        s->nodes[n].overwrites = overwrites(s, n, m) ? m : -1;
}

/* Whether what node `n` reads of a value stays as it is. A concat's result gains parts later. */
static bool stays_unchanged(const dn_survey *s, int64_t n, uint32_t value)
{
    for (int64_t m = n + 1; m <= s->values[value].last_write; m++) {
        const dn_node *later = &s->ir->nodes.items[m];
        for (dn_use_cursor use = {0}; dn_node_next(later, &use);) {
            if (use.writes && use.value == value && (!s->nodes[m].terms || overwrites(s, m, n)))
                return false;
        }
    }
    return true;
}

static bool can_repeat(const dn_survey *s, int64_t n, int64_t last_captured_write)
{
    const dn_node *node = &s->ir->nodes.items[n];
    bool can = s->nodes[n].terms;
    for (dn_use_cursor use = {0}; can && dn_node_next(node, &use);)
        can = use.value == dn_node_result(node) ||
              (is_captured(s, use.value) ? last_captured_write < n
                                         : stays_unchanged(s, n, use.value));
    return can;
}

static void find_order(dn_survey *s)
{
    int64_t last_captured_write = -1, captured_write = -1;
    for (uint32_t v = 0; v < s->ir->values.count; v++) {
        if (is_captured(s, v))
            last_captured_write = DN_MAX(last_captured_write, s->values[v].last_write);
    }
    for (int64_t n = 0; n < s->end; n++) {
        const bool repeatable = can_repeat(s, n, last_captured_write);
        const int64_t earlier = captured_write;
        for (dn_use_cursor use = {0}; dn_node_next(&s->ir->nodes.items[n], &use);) {
            s->values[use.value].repeatable &= repeatable || !use.writes;
            if (is_captured(s, use.value) && use.writes)
                captured_write = n;
            else if (is_captured(s, use.value))
                s->nodes[n].aliases = earlier;
        }
        if (s->nodes[n].terms && n >= s->begin)
            find_overwritten(s, n);
    }
}

/* ---- The least arena ---- */

/* Results are in the arena while they are read, whatever their homes. */
static uint64_t smallest_piece_bytes(const dn_survey *s, const dn_term_facts *facts)
{
    const dn_view *destination = &facts->term.job.operands[DN_DESTINATION];
    if (dn_view_count(destination) == 0)
        return 0;
    dn_box box = {0};
    for (int axis = 0; axis < destination->rank; axis++)
        box.extent[axis] = 1;
    dn_piece_align(&facts->term.job, &box);
    dn_job piece;
    dn_term_make_piece(facts, true, &box, &piece);

    uint64_t bytes = 0;
    for (int i = 1; i < piece.operand_count; i++) {
        const uint32_t v = facts->term.values[i];
        const dn_value *value = &s->ir->values.items[v];
        bool counts = value->kind == DN_VALUE_RESULT && !value->constant &&
                      dn_view_count(&piece.operands[i]) > 0;
        for (int earlier = 1; earlier < i; earlier++)
            counts &= facts->term.values[earlier] != v;
        if (!counts)
            continue;
        const dn_box read = dn_nest_bound(&s->values[v].nest, &piece, i);
        bytes += (uint64_t)dn_box_volume(s->values[v].nest.rank, &read) / 8;
    }
    return bytes;
}

static void find_least_bytes(dn_survey *s)
{
    for (int64_t n = s->begin; n < s->end; n++) {
        const uint64_t bytes = s->nodes[n].terms ? smallest_piece_bytes(s, s->nodes[n].terms) : 0;
        s->least_bytes = DN_MAX(s->least_bytes, bytes);
    }
}

dunnage_status dn_survey_create(const dn_ir *ir, const dn_budget *budget, dn_survey *survey)
{
    size_t terms = 0;
    for (size_t n = 0; n < ir->nodes.count; n++)
        terms += ir->nodes.items[n].term_count;
    *survey = (dn_survey){.ir = ir,
                          .begin = (int64_t)ir->load_count,
                          .end = (int64_t)ir->nodes.count,
                          .values = DN_TABLE(dn_value_facts, ir->values.count),
                          .nodes = DN_TABLE(dn_node_facts, ir->nodes.count),
                          .terms = DN_TABLE(dn_term_facts, terms),
                          .prices = DN_TABLE(dn_price, DN_KEPT_PRICES)};
    if (!survey->values || !survey->nodes || !survey->terms || !survey->prices)
        return DN_FAIL_MEMORY();
    DN_TRY(dn_lifetimes_find(ir, &survey->lifetimes));
    load_terms(survey, budget);
    find_lives(survey);
    DN_TRY(find_nests(survey));
    find_order(survey);
    find_least_bytes(survey);
    return dn_survey_find_dimensions(survey);
}

void dn_survey_free(dn_survey *survey)
{
    free(survey->values);
    free(survey->nodes);
    free(survey->terms);
    free(survey->dimensions);
    free(survey->prices);
    dn_lifetimes_free(&survey->lifetimes);
    *survey = (dn_survey){0};
}
