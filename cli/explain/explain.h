/* `dunnage explain`: steps are parsed, put through the library, and reported as JSON, from which
 * the text and the page are made. */
#ifndef CLI_EXPLAIN_EXPLAIN_H
#define CLI_EXPLAIN_EXPLAIN_H

#include "cli.h"

enum {
    EXPLAIN_MAX_RANK = DN_NDARRAY_MAX_RANK,
    EXPLAIN_MOST_NUMBERS = 1024,
    EXPLAIN_MOST_SUBSCRIPTS = 2 * EXPLAIN_MAX_RANK + 1,
    EXPLAIN_MOST_STEPS = 64,
};

/* ---- Steps ---- */

typedef enum explain_subscript_kind {
    EXPLAIN_POSITION, /* In `start`. */
    EXPLAIN_SLICE,
    EXPLAIN_LIST, /* In the step's numbers. */
    EXPLAIN_NEW_AXIS,
    EXPLAIN_ELLIPSIS,
} explain_subscript_kind;

typedef struct explain_subscript {
    explain_subscript_kind kind;
    int64_t start, end, step;
} explain_subscript;

typedef struct explain_op explain_op;

typedef struct explain_step {
    const char *text; /* As it was typed; not terminated. */
    int length;
    const explain_op *op;

    int count;
    int64_t numbers[EXPLAIN_MOST_NUMBERS];
    bool has_axis;
    int axis;
    char word[32];

    int subscript_count;
    explain_subscript subscripts[EXPLAIN_MOST_SUBSCRIPTS];
} explain_step;

typedef struct explain_chain {
    dunnage_dtype dtype;
    explain_step start; /* Its numbers are the shape. */
    size_t count;
    explain_step steps[EXPLAIN_MOST_STEPS];
} explain_chain;

/* Each returns an exit status, after a message if it fails. One text may hold several steps. */
int explain_parse_shape(const char *text, explain_chain *chain);
int explain_parse_steps(const char *text, explain_chain *chain);

/* DUNNAGE_DTYPE_DEFAULT if there is none of that name. */
dunnage_dtype explain_find_dtype(const char *name);

/* ---- Ops ---- */

/* One step on one tensor. The first failure sticks, and what follows it does nothing. */
typedef struct explain_call {
    const explain_step *step;
    dunnage_queue *queue;
    bool real;         /* The tensors hold labels, whose type must stay. Else it is a rehearsal. */
    dunnage_tensor *x; /* Owned. The op replaces it with its result. */
    dunnage_tensor *made;
    bool failed;
    char reason[1024]; /* For the failure, or else for the view or the copy. */
} explain_call;

struct explain_op {
    const char *name, *other_names; /* The second between spaces. */
    const char *arguments, *help;
    void (*apply)(explain_call *call);
    int least, most; /* Of numbers. */
    bool takes_axis, takes_word;
    const char *reason; /* Unless `apply` gives a better one. */
};

/* The tables end with a zeroed entry. */
extern const explain_op explain_views[], explain_moves[], explain_indexing;

/* Sets the reason; the second also fails. */
void explain_because(explain_call *call, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
#define EXPLAIN_FAIL(call, ...) (explain_because(call, __VA_ARGS__), (void)((call)->failed = true))

/* Notes a failure of the library. True while there has been none. */
bool explain_try(explain_call *call, dunnage_status status);

/* The same, and replaces `x` with `made`. */
void explain_take(explain_call *call, dunnage_status status);

/* Replaces `x` with a view of it, or with an op's result. */
#define EXPLAIN_VIEW(call, function, ...)                                                          \
    explain_take(call,                                                                             \
                 (call)->failed ? DUNNAGE_OK : function((call)->x, __VA_ARGS__, &(call)->made))
#define EXPLAIN_OP(call, function, ...)                                                            \
    explain_take(call, (call)->failed                                                              \
                           ? DUNNAGE_OK                                                            \
                           : function((call)->queue, (call)->x, __VA_ARGS__, &(call)->made))

/* An axis of `x` from one that may be negative; 0 after a failure. */
int explain_axis(explain_call *call, int64_t axis);

/* Takes the positions that the step's numbers name. */
void explain_gather(explain_call *call, int axis);

/* ---- Reports ---- */

/* Puts the chain through the library, and lists at most `limit` elements of each step. Returns an
 * exit status. */
int explain_report(const explain_chain *chain, dunnage_device *device, int64_t limit,
                   json_t **report);

/* `shape`, `strides` and the like, and where the listed elements lie. `labels`, which may be NULL,
 * has for each element 1 more than its origin, or 0 for padding. NULL for lack of memory. */
json_t *explain_tensor_json(const dunnage_tensor *tensor, const int32_t *labels, int64_t limit);

void explain_print(const json_t *report);

#endif
