#include "graph/passes/absorb.h"

#include "base/integer.h"
#include "graph/usage.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* Concats of concats would take quadratic time. This many parts may be met for each of the graph's
 * terms, which real graphs never reach. */
enum { PARTS_PER_TERM = 4, SPARE_PARTS = 1 << 16 };

typedef struct tally {
    size_t readers;
    double bits;         /* That they read. */
    uint32_t written_at; /* One past the last node so far that wrote the slot; 0 for none. */
} tally;

typedef struct sweep {
    dn_ir *ir;
    dn_absorb_rule rule;
    dn_usage *usages;
    tally *tallies;
    dn_terms pending; /* What is left of the term being visited. */
    dn_terms replacement;
    DN_ARRAY(dn_stored_term) finished;
    uint32_t now;
    uint32_t computed_at; /* One past the last node so far that is no move. */
    size_t parts_left;
    bool changed;
    dn_range captured_writes; /* Holds the addresses of the captured values written so far. */
} sweep;

static void count_reads(sweep *s, const dn_term *term, int sign)
{
    const dn_job *job = &term->job;
    for (int i = 1; i < job->operand_count; i++) {
        tally *counted = &s->tallies[term->values[i]];
        const dn_view *read = &job->operands[job->kind == DN_JOB_MOVE ? DN_DESTINATION : i];
        assert(sign > 0 || counted->readers > 0);
        counted->readers += (size_t)sign;
        counted->bits +=
            sign * (double)dn_view_count(read) * dunnage_dtype_bits(job->operands[i].dtype);
    }
}

static void count_node(sweep *s, const dn_node *node, int sign)
{
    const bool opaque = dn_node_is_opaque(node), by_jobs = s->rule.weighs_reads && !opaque;
    for (dn_use_cursor use = {0}; !by_jobs && dn_node_next(node, &use);) {
        if (use.writes && !opaque)
            continue;
        s->tallies[use.value].readers += (size_t)sign;
        s->tallies[use.value].bits += sign * (double)s->ir->values.items[use.value].bits;
    }
    for (size_t t = 0; by_jobs && t < node->term_count; t++) {
        dn_term term;
        dn_term_load(&node->terms[t], &term);
        count_reads(s, &term, sign);
    }
}

/* The node that wrote the value, if it is the only one and of the rule's kind. */
static uint32_t find_producer(const sweep *s, uint32_t value)
{
    const dn_value_kind kind = s->ir->values.items[value].kind;
    const dn_usage *usage = &s->usages[value];
    if ((kind != DN_VALUE_RESULT && kind != DN_VALUE_OUTPUT) || usage->writers != 1 ||
        usage->last_write >= s->now)
        return DN_NONE;
    const dn_node *node = &s->ir->nodes.items[usage->last_write];
    return node->kind == s->rule.producers && node->term_count <= s->parts_left + 1
               ? usage->last_write
               : DN_NONE;
}

static dn_range addresses_of(const dn_storage *storage)
{
    return (dn_range){dn_storage_address(storage), dn_storage_address(storage) + storage->size};
}

static void note_write(sweep *s, uint32_t value)
{
    const dn_storage *captured = s->ir->values.items[value].captured;
    s->tallies[dn_ir_slot(s->ir, value)].written_at = s->now + 1;
    if (!captured)
        return;
    const dn_range range = addresses_of(captured), so_far = s->captured_writes;
    s->captured_writes = (dn_range){so_far.end ? DN_MIN(so_far.begin, range.begin) : range.begin,
                                    DN_MAX(so_far.end, range.end)};
}

static bool is_written_after(const sweep *s, uint32_t value, uint32_t node)
{
    const dn_storage *captured = s->ir->values.items[value].captured;
    if (s->tallies[dn_ir_slot(s->ir, value)].written_at <= node)
        return false;
    return !captured || dn_ranges_overlap(addresses_of(captured), s->captured_writes);
}

static bool describe_edge(const sweep *s, uint32_t producer, dn_edge *edge)
{
    const dn_ir *ir = s->ir;
    const uint32_t value = edge->reader->values[edge->operand];
    edge->producer = &ir->nodes.items[producer];
    edge->value = &ir->values.items[value];

    uint64_t prolonged = 0;
    for (dn_use_cursor use = {0}; dn_node_next(edge->producer, &use);) {
        if (use.writes)
            continue;
        if (is_written_after(s, use.value, producer))
            return false;
        if (dn_ir_in_arena(ir, use.value) && s->usages[use.value].last_use < s->computed_at)
            prolonged += ir->values.items[use.value].size;
    }
    edge->readers = s->tallies[value].readers;
    edge->reads = s->tallies[value].bits / (double)edge->value->bits;
    edge->folded = producer < ir->load_count && s->now >= ir->load_count;
    edge->costly = s->computed_at > producer && prolonged > edge->value->size;
    return true;
}

static dunnage_status try_operand(sweep *s, const dn_term *term, int operand, uint32_t producer)
{
    dn_node *node = &s->ir->nodes.items[s->now];
    dn_edge edge = {.ir = s->ir, .reader = term, .operand = operand};
    edge.alone = node->term_count == 1 && s->finished.count + s->pending.count == 0;
    s->parts_left -= DN_MIN(s->parts_left, s->ir->nodes.items[producer].term_count - 1);
    if (describe_edge(s, producer, &edge))
        DN_TRY(s->rule.apply(&edge, &s->replacement));
    for (size_t i = 0; i < s->replacement.count; i++) {
        if (!dn_ir_can_run(s->ir, &s->replacement.items[i].job))
            s->replacement.count = 0;
    }
    if (s->replacement.count == 0)
        return DUNNAGE_OK;

    s->changed = true;
    count_reads(s, term, -1);
    for (size_t i = s->replacement.count; i-- > 0;) {
        count_reads(s, &s->replacement.items[i], 1);
        DN_TRY(DN_ARRAY_PUSH(&s->pending, s->replacement.items[i]));
    }
    if (s->rule.producers == DN_NODE_COMPUTE) {
        node->kind = DN_NODE_COMPUTE;
        node->label = edge.producer->label;
    }
    if (s->tallies[term->values[operand]].readers == 0) {
        count_node(s, edge.producer, -1);
        dn_node_remove(&s->ir->nodes.items[producer]);
    }
    return DUNNAGE_OK;
}

/* Leaves a replacement if some producer was absorbed. */
static dunnage_status try_producers(sweep *s, const dn_term *term)
{
    uint32_t producers[DN_MAX_OPERANDS] = {DN_NONE};
    for (int i = 1; i < term->job.operand_count; i++)
        producers[i] = find_producer(s, term->values[i]);

    for (s->replacement.count = 0; s->replacement.count == 0;) {
        int latest = 0;
        for (int i = 1; i < term->job.operand_count; i++) {
            if (producers[i] != DN_NONE && (latest == 0 || producers[i] > producers[latest]))
                latest = i;
        }
        if (latest == 0)
            break;
        DN_TRY(try_operand(s, term, latest, producers[latest]));
        producers[latest] = DN_NONE;
    }
    return DUNNAGE_OK;
}

/* Moves the term, or what replaces it, to the finished ones. */
static dunnage_status visit_term(sweep *s, dn_stored_term *stored)
{
    dn_term term;
    dn_term_load(stored, &term);
    DN_TRY(try_producers(s, &term));
    if (s->replacement.count == 0) {
        DN_TRY(DN_ARRAY_PUSH(&s->finished, *stored));
        stored->job = NULL;
    }
    while (s->pending.count > 0) {
        term = s->pending.items[--s->pending.count];
        DN_TRY(try_producers(s, &term));
        if (s->replacement.count > 0)
            continue;
        DN_TRY(DN_ARRAY_PUSH(&s->finished, (dn_stored_term){0}));
        DN_TRY(dn_term_store(&term, &s->finished.items[s->finished.count - 1]));
    }
    return DUNNAGE_OK;
}

static dunnage_status visit_node(sweep *s, dn_node *node)
{
    bool hopeful = false;
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
        if (use.writes)
            note_write(s, use.value);
        else
            hopeful |= find_producer(s, use.value) != DN_NONE;
    }
    if (!hopeful || dn_node_is_opaque(node))
        return DUNNAGE_OK;

    for (size_t t = 0; t < node->term_count; t++)
        DN_TRY(visit_term(s, &node->terms[t]));
    dn_stored_term *terms = s->finished.count > node->term_count
                                ? DN_SCRATCH(&s->ir->memory, dn_stored_term, s->finished.count)
                                : node->terms;
    if (!terms)
        return DN_FAIL_MEMORY();
    dn_node_remove(node);
    node->terms = memcpy(terms, s->finished.items, s->finished.count * sizeof *terms);
    node->term_count = s->finished.count;
    s->finished.count = 0;

    for (dn_use_cursor use = {0}; dn_node_next(node, &use);)
        s->usages[use.value].last_use = DN_MAX(s->usages[use.value].last_use, s->now);
    return DUNNAGE_OK;
}

static dunnage_status run(sweep *s)
{
    const dn_ir *ir = s->ir;
    for (size_t i = 0; i < ir->outputs.count; i++) {
        const uint32_t value = ir->outputs.items[i].value;
        s->tallies[value] = (tally){1, (double)ir->values.items[value].bits, 0};
    }
    for (size_t n = 0; n < ir->nodes.count; n++) {
        count_node(s, &ir->nodes.items[n], 1);
        s->parts_left += PARTS_PER_TERM * ir->nodes.items[n].term_count;
    }
    for (; s->now < ir->nodes.count; s->now++) {
        DN_TRY(visit_node(s, &ir->nodes.items[s->now]));
        if (ir->nodes.items[s->now].kind != DN_NODE_MOVE)
            s->computed_at = s->now + 1;
    }
    return DUNNAGE_OK;
}

dunnage_status dn_absorb(dn_ir *ir, dn_absorb_rule rule)
{
    sweep s = {.ir = ir, .rule = rule, .parts_left = SPARE_PARTS};
    s.usages = dn_usage_find(ir);
    s.tallies = DN_TABLE(tally, ir->values.count);
    const dunnage_status status = s.usages && s.tallies ? run(&s) : DN_FAIL_MEMORY();

    for (size_t i = 0; i < s.finished.count; i++)
        free(s.finished.items[i].job);
    free(s.finished.items);
    free(s.pending.items);
    free(s.replacement.items);
    free(s.usages);
    free(s.tallies);
    dn_ir_compact(ir);
    return status || !s.changed ? status : dn_pass_dead(ir);
}
