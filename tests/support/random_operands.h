/* The parts of random move cases: shapes, layouts, values and steps. */
#ifndef TESTS_SUPPORT_RANDOM_OPERANDS_H
#define TESTS_SUPPORT_RANDOM_OPERANDS_H

#include "support/move_case.h"

#define RANDOM_PICK(c, ...)                                                                        \
    ((const int64_t[]){__VA_ARGS__}[move_case_below(c, DN_COUNT_OF(((int64_t[]){__VA_ARGS__})))])

dunnage_dtype random_dtype(move_case *c);

/* A view with only its rank and shape set. One in 16 has from 100,000 to a million elements. */
dn_view random_shape(move_case *c, int least_rank);

/* The same shape, often dense, and otherwise permuted, flipped, stepped, padded or offset. */
dn_view random_layout(move_case *c, const dn_view *shape, dunnage_dtype dtype, bool broadcasts);

/* Adds an operand in a buffer of its own. `tame` floats are small multiples of an eighth, so that
 * arithmetic meets no denormal, which a device may flush. */
int random_operand(move_case *c, move_task *task, const dn_view *view, bool tame);

/* The stored bits of such a value. */
uint64_t random_value(move_case *c, dunnage_dtype dtype, bool tame);

/* Whether devices may differ in the last places of its result. */
bool step_is_approximate(dn_step_op op, dunnage_dtype dtype);

/* Adds a step that takes values of `dtype`, with its operands, and returns the result's type. It is
 * approximate only if it is the `last`. */
dunnage_dtype random_step(move_case *c, move_task *task, dunnage_dtype dtype, bool last);

/* A constant, or an operand of the destination's shape. */
dn_argument random_argument(move_case *c, move_task *task, dunnage_dtype dtype);

#endif
