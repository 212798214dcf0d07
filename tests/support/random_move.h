/* Random move cases. Each fills an empty case, from its `random` state alone. */
#ifndef TESTS_SUPPORT_RANDOM_MOVE_H
#define TESTS_SUPPORT_RANDOM_MOVE_H

#include "support/move_case.h"

void random_copy(move_case *c);
void random_mapped(move_case *c);
void random_padded(move_case *c); /* Dense rows with narrow margins, as in a picture. */
void random_gather(move_case *c);
void random_scatter(move_case *c);
void random_concat(move_case *c);

/* A chain of steps, after a plain, mapped or gathered read, or none. */
void random_chain(move_case *c);

#endif
