/* Random moves of the sizes and forms that the tuned kernels are for, which the small cases of
 * random_move.h seldom reach. Each fills an empty case, from its `random` state alone. */
#ifndef TESTS_SUPPORT_LARGE_MOVE_H
#define TESTS_SUPPORT_LARGE_MOVE_H

#include "support/move_case.h"

void large_transpose(move_case *c);
void large_row_copy(move_case *c); /* Cropped, reversed or reordered rows. */
void large_picture(move_case *c);  /* Interleaved channels to padded planes. */
void large_pick(move_case *c);     /* A gather along a short axis. */

/* These are larger still. Their kernels are chosen on a device of two compute units. */
void large_shuffle(move_case *c); /* A permutation of narrow elements along short axes. */
void large_concat(move_case *c);  /* Of short rows. */
void long_pick(move_case *c);     /* A gather along an axis that exceeds shared memory. */

#endif
