#include "base/array.h"
#include "base/sized.h"

#include <dunnage/queue.h>
#include <dunnage/scope.h>
#include <dunnage/tensor.h>

#include <stdio.h>
#include <stdlib.h>

struct dunnage_scope {
    dunnage_queue *queue; /* Retained. */
    dunnage_scope_options options;
    dunnage_tensor *result;
    DN_ARRAY(dunnage_tensor *) tensors;
    dunnage_status status;
    char message[DN_MESSAGE_CAPACITY]; /* In place, since the failure may be a lack of memory. */
};

static dunnage_status create(dunnage_queue *queue, const dunnage_scope_options *given,
                             dunnage_scope **scope)
{
    DN_REQUIRE(queue, "queue is NULL");
    DN_REQUIRE(scope, "scope is NULL; expected where to put it");
    dunnage_scope_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    dunnage_scope *made = calloc(1, sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    made->queue = dunnage_queue_retain(queue);
    made->options = options;
    *scope = made;
    return DUNNAGE_OK;
}

dunnage_status dunnage_scope_create(dunnage_queue *queue, const dunnage_scope_options *options,
                                    dunnage_scope **scope)
{
    return dn_within("scope_create", create(queue, options, scope));
}

void dunnage_scope_release(dunnage_scope *scope)
{
    if (!scope)
        return;
    dunnage_tensor_release(scope->result);
    for (size_t i = 0; i < scope->tensors.count; i++)
        dunnage_tensor_release(scope->tensors.items[i]);
    free(scope->tensors.items);
    dunnage_queue_release(scope->queue);
    free(scope);
}

dunnage_queue *dunnage_scope_queue(const dunnage_scope *scope)
{
    return scope->queue;
}

dunnage_status dunnage_scope_check(const dunnage_scope *scope)
{
    DN_REQUIRE(scope, "scope_check: scope is NULL");
    return scope->status ? DN_FAIL(scope->status, "%s", scope->message) : DUNNAGE_OK;
}

bool dunnage_scope_has_failed(const dunnage_scope *scope)
{
    return scope->status != DUNNAGE_OK;
}

bool dunnage_scope_note(dunnage_scope *scope, dunnage_status status)
{
    if (status && !scope->status) {
        scope->status = status;
        snprintf(scope->message, sizeof scope->message, "%s", dunnage_error_message());
        if (scope->options.on_failure)
            scope->options.on_failure(scope->options.context, status);
    }
    return !scope->status;
}

dunnage_tensor **dunnage_scope_result(dunnage_scope *scope)
{
    return &scope->result;
}

dunnage_tensor *dunnage_scope_keep(dunnage_scope *scope, dunnage_status status)
{
    dunnage_tensor *made = scope->result;
    scope->result = NULL;
    if (dunnage_scope_note(scope, status) &&
        dunnage_scope_note(scope, DN_ARRAY_PUSH(&scope->tensors, made)))
        return made;
    dunnage_tensor_release(made);
    return NULL;
}
