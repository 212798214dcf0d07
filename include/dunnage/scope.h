/* Scopes. A scope owns the tensors that are made through it, and remembers the first failure. So
 * model code reads as its formula, checks once, and releases once:
 *
 *     y = DUNNAGE_OP(scope, unary, DUNNAGE_RELU, DUNNAGE_OP(scope, matmul, x, weights), NULL);
 *
 * One thread at a time may use a scope. */
#ifndef DUNNAGE_SCOPE_H
#define DUNNAGE_SCOPE_H

#include <dunnage/core.h>

typedef struct dunnage_scope dunnage_scope;

typedef struct dunnage_scope_options {
    size_t struct_size;
    /* Called at the first failure, while dunnage_error_message() gives it. A program that ends
     * there never sees a NULL tensor. */
    void (*on_failure)(void *context, dunnage_status status);
    void *context;
} dunnage_scope_options;

/* For ops on any queue, usually a graph's, which it keeps alive. */
DUNNAGE_API dunnage_status dunnage_scope_create(dunnage_queue *queue,
                                                const dunnage_scope_options *options,
                                                dunnage_scope **scope);

/* Releases its tensors too. Retain one to keep it. */
DUNNAGE_API void dunnage_scope_release(dunnage_scope *scope);

DUNNAGE_API dunnage_queue *dunnage_scope_queue(const dunnage_scope *scope);

/* The first failure, whose message is this thread's again; or DUNNAGE_OK. */
DUNNAGE_API dunnage_status dunnage_scope_check(const dunnage_scope *scope);

/* Each of these makes a call, and gives its tensor, which the scope owns. From the first failure on
 * they call nothing and give NULL, which a call that returns no status, such as
 * dunnage_tensor_shape, must not be given. They evaluate `scope` several times.
 *
 * DUNNAGE_MAKE takes any function whose last parameter is a new tensor, and its other arguments.
 * DUNNAGE_OP takes a name that follows dunnage_op_, and the arguments after the queue.
 * DUNNAGE_VIEW takes a name that follows dunnage_tensor_. */
#define DUNNAGE_MAKE(scope, function, ...)                                                         \
    dunnage_scope_keep(scope, dunnage_scope_has_failed(scope)                                      \
                                  ? DUNNAGE_OK                                                     \
                                  : function(__VA_ARGS__, dunnage_scope_result(scope)))
#define DUNNAGE_OP(scope, op, ...)                                                                 \
    DUNNAGE_MAKE(scope, dunnage_op_##op, dunnage_scope_queue(scope), __VA_ARGS__)
#define DUNNAGE_VIEW(scope, view, ...) DUNNAGE_MAKE(scope, dunnage_tensor_##view, __VA_ARGS__)

/* The same for a call that makes no tensor. True while there has been no failure. */
#define DUNNAGE_TRY(scope, call)                                                                   \
    dunnage_scope_note(scope, dunnage_scope_has_failed(scope) ? DUNNAGE_OK : (call))

/* ---- What the macros are made of ---- */

DUNNAGE_API bool dunnage_scope_has_failed(const dunnage_scope *scope);

/* Remembers the status and this thread's message, if that is the first failure. True while there
 * has been none. */
DUNNAGE_API bool dunnage_scope_note(dunnage_scope *scope, dunnage_status status);

/* Where a call puts its tensor. It points at NULL until then, and after dunnage_scope_keep. */
DUNNAGE_API dunnage_tensor **dunnage_scope_result(dunnage_scope *scope);

/* Notes that call's status, takes its tensor over, and returns it; NULL after any failure. */
DUNNAGE_API dunnage_tensor *dunnage_scope_keep(dunnage_scope *scope, dunnage_status status);

#endif
