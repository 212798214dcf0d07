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
    double reads;   /* How often they read each element, on average. */
    bool folded;    /* The producer runs at load, and the reader does not. */
    bool costly;    /* It would keep more memory alive, past some computing, than it frees. */
} dn_edge;

/* Appends the terms that replace the reader, or nothing. */
typedef dunnage_status dn_absorb_rule(const dn_edge *edge, dn_terms *replacement);

/* Visits the producers of one kind, the latest first. */
dunnage_status dn_absorb(dn_ir *ir, dn_node_kind kind, dn_absorb_rule *rule);

#endif
