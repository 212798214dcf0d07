/* The sweep behind the passes that fold a producer into its readers. It visits each operand whose
 * producer could as well run there: nothing else writes that value, and what the producer reads has
 * not changed since. A producer goes once nothing reads its result. */
#ifndef DN_GRAPH_PASSES_ABSORB_H
#define DN_GRAPH_PASSES_ABSORB_H

#include "graph/passes/passes.h"

typedef struct dn_edge {
    const dn_ir *ir;
    const dn_node *producer;
    const dn_value *value; /* Its result. */
    const dn_term *reader;
    int operand;
    bool alone;     /* The reader is its node's only term. */
    size_t readers; /* The operands that read the value. An output counts as one more. */
    double reads;   /* How often they read each element, on average, for a rule that weighs that. */
    bool folded;    /* The producer runs at load, and the reader does not. */
    bool costly;    /* It would keep more memory alive, past some computing, than it frees. */
} dn_edge;

typedef struct dn_absorb_rule {
    dn_node_kind producers;
    /* Appends the terms that replace the reader, or nothing. */
    dunnage_status (*apply)(const dn_edge *edge, dn_terms *replacement);
    bool weighs_reads; /* Counting those takes each term's job. */
} dn_absorb_rule;

/* Visits the rule's producers, the latest first. */
dunnage_status dn_absorb(dn_ir *ir, dn_absorb_rule rule);

#endif
