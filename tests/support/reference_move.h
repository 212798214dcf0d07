/* What a move means, one element at a time, with no thought of speed. It shares only element.h with
 * the kernels. */
#ifndef TESTS_SUPPORT_REFERENCE_MOVE_H
#define TESTS_SUPPORT_REFERENCE_MOVE_H

#include "support/move_case.h"

/* Any step but a border, on stored bits. `dtype` is that of x. */
uint64_t reference_step(const dn_step *step, dunnage_dtype dtype, uint64_t x, uint64_t a,
                        uint64_t b);

/* Runs the case with `result` in place of buffer 0. Returns whether an index failed its check. */
bool reference_move(const move_case *c, move_buffer *result);

/* Rewrites the updates of a scatter without steps, so that those that meet are the same. */
void reference_reconcile_updates(move_case *c);

#endif
