/* Composing a producer with the move that reads its result as its source, so that the result need
 * not be stored. These are pure, and what they give writes the same bits as the two in a row. */
#ifndef DN_GRAPH_REWRITE_COMPOSE_H
#define DN_GRAPH_REWRITE_COMPOSE_H

#include "graph/rewrite/term.h"

/* One move in the consumer's coordinates, for a producer that is a move too. The consumer may read
 * any part of the producer's destination, any number of times. */
bool dn_compose_pull(const dn_term *producer, const dn_term *consumer, dn_term *result);

/* One job of the producer's kind, in its coordinates. The consumer has no maps or indices and reads
 * all of the producer's destination; the result does the consumer's work for those elements. */
bool dn_compose_push(const dn_term *producer, const dn_term *consumer, dn_term *result);

/* Moves that write different elements of one tensor, as a concat's do. */
typedef struct dn_producer {
    const dn_view *whole;
    size_t count;
    const dn_term *parts;
} dn_producer;

/* Appends moves that together do the consumer's work and need no order among themselves, or
 * nothing. Where the maps do not compose as they are, the consumer is cut into pieces that do. */
dunnage_status dn_compose(const dn_producer *producer, const dn_term *consumer, dn_terms *result);

#endif
