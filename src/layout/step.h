/* Steps: what happens to a value between being read, or computed, and being written.
 *
 * A job's steps run in order on one value, and each rounds its result to its own type, so a fused
 * chain gives what the separate ops would. Floats narrower than float32 are computed in float32.
 * The arithmetic is that of dunnage/elementwise.h and dunnage/quantization.h. */
#ifndef DN_LAYOUT_STEP_H
#define DN_LAYOUT_STEP_H

#include "layout/step_table.h"

#include <dunnage/core.h>

#define DN_STEP_CONSTANT(number, NAME, ...) DN_STEP_##NAME = (number),
typedef enum dn_step_op { DN_EACH_STEP(DN_STEP_CONSTANT) } dn_step_op;

/* Every step's number is below this. Some numbers belong to none, and have a row with no name. */
enum { DN_STEP_LIMIT = 64 };

/* A switch over steps has no default, so that one which is forgotten does not compile. These are
 * its labels for the steps that it cannot meet: `DN_CASES_NOT_OF_FLOATS break;` */
#define DN_STEP_CASE(number, NAME, ...) case DN_STEP_##NAME:
#define DN_CASES_OF_FUNCTIONS DN_EACH_FUNCTION(DN_STEP_CASE)
#define DN_CASES_NOT_OF_FLOATS                                                                     \
    DN_STEPS(DN_STEP_CASE, DN_STEP_CASE, DN_STEP_CASE, DN_SKIP_STEP, DN_SKIP_STEP, DN_SKIP_STEP)
#define DN_CASES_NOT_OF_INTEGERS                                                                   \
    DN_STEPS(DN_STEP_CASE, DN_SKIP_STEP, DN_SKIP_STEP, DN_STEP_CASE, DN_SKIP_STEP, DN_SKIP_STEP)

typedef enum dn_step_cost { DN_COST_CHEAP, DN_COST_COSTLY, DN_COST_ITERATIVE } dn_step_cost;

/* A row of step_table.h, which says what the columns mean. */
typedef struct dn_step_traits {
    const char *name;
    int function; /* Its dunnage_unary or dunnage_binary, by its arity; 0 for a basic step. */
    int arity, parameters;
    dn_step_cost cost;
    bool bools, integers, floats; /* What x may be. */
    bool compares, fuses, commutes, inexact;
} dn_step_traits;

extern const dn_step_traits dn_steps[DN_STEP_LIMIT];

bool dn_step_takes(dn_step_op op, dunnage_dtype dtype);

/* The step that is this dunnage_unary, for arity 1, or dunnage_binary. False if there is none. */
bool dn_step_find(int arity, int function, dn_step_op *op);

/* Whether x and a have the same standing, so that they can change places. */
static inline bool dn_step_can_swap(dn_step_op op)
{
    return op == DN_STEP_WHERE || (dn_steps[op].function && dn_steps[op].arity == 2);
}

/* An operand's element at the destination's coordinate, or a constant. Zeroed, it is the constant
 * zero of whatever type the step expects. An argument that can swap with x has x's type, except
 * that beside a float32 it may be float16 or bfloat16. */
typedef struct dn_argument {
    int operand;         /* 0, which is the destination, means the constant. */
    dunnage_dtype dtype; /* The operand's or the constant's. */
    uint64_t bits;       /* The constant as it would be stored, zero-extended. */
} dn_argument;

typedef struct dn_step {
    dn_step_op op;
    dunnage_dtype dtype; /* Of the result. */
    dn_argument a, b;
    uint32_t axes; /* DN_STEP_BORDER: a bit for each axis. */
    bool swapped;  /* x and a change places: a - x. */
} dn_step;

/* Whether the step only puts a constant in place of x, everywhere or on a border. */
static inline bool dn_step_sets_constant(const dn_step *step)
{
    return (step->op == DN_STEP_SET || step->op == DN_STEP_BORDER) && step->a.operand == 0;
}

#endif
