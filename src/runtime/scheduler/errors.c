#include "runtime/scheduler/errors.h"

#include "base/integer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE_BYTES = 256 << 10, MESSAGE_BYTES = 512 };

void dn_error_release(dn_error *error)
{
    if (error && --error->references == 0)
        free(error);
}

void dn_errors_destroy(dn_errors *errors, dn_backend *backend)
{
    for (size_t i = 0; i < errors->known.count; i++)
        dn_error_release(errors->known.items[i]);
    for (size_t i = 0; i < errors->pages.count; i++)
        backend->memory->free(backend, errors->pages.items[i]);
    dn_intervals_destroy(&errors->spoilt);
    free(errors->known.items);
    free(errors->pages.items);
}

/* A command's memory keeps its faults for good, so none is ever given back. */
dunnage_status dn_errors_make_room(dn_errors *errors, dn_backend *backend, dn_command *command,
                                   size_t count)
{
    if (count * sizeof(dn_fault) <= command->fault_capacity)
        return DUNNAGE_OK;
    const uint64_t wanted = DN_MAX(count * sizeof(dn_fault), 2 * command->fault_capacity);
    const uint64_t size = dn_round_up(wanted, DN_STORAGE_ALIGNMENT);

    dn_block *page = errors->pages.count ? errors->pages.items[errors->pages.count - 1] : NULL;
    if (!page || size > page->size - errors->page_used) {
        DN_TRY(DN_ARRAY_RESERVE(&errors->pages, errors->pages.count + 1));
        DN_TRY(backend->memory->allocate(backend, DN_MEMORY_READBACK, DN_MAX(size, PAGE_BYTES),
                                         &page));
        errors->pages.items[errors->pages.count++] = page;
        errors->page_used = 0;
    }
    command->faults = (dn_place){page, errors->page_used};
    command->fault_capacity = size;
    errors->page_used += size;
    return DUNNAGE_OK;
}

typedef struct found {
    dn_range range;
    uint64_t value;
} found;

static bool take_first(void *context, dn_range range, uint64_t value)
{
    *(found *)context = (found){range, value};
    return false;
}

dn_error *dn_errors_find(const dn_errors *errors, size_t count, const dn_access *accesses)
{
    for (size_t i = 0; errors->spoilt.count && i < count; i++) {
        found first;
        if (!accesses[i].write &&
            !dn_intervals_visit(&errors->spoilt, accesses[i].range, take_first, &first))
            return errors->known.items[first.value];
    }
    return NULL;
}

dunnage_status dn_errors_clear(dn_errors *errors, dn_range range)
{
    if (!errors->spoilt.count)
        return DUNNAGE_OK;
    DN_TRY(dn_intervals_reserve(&errors->spoilt, 1));
    dn_intervals_erase(&errors->spoilt, range);
    return DUNNAGE_OK;
}

static bool mark_in_use(void *context, dn_range range, uint64_t value)
{
    (void)range;
    ((dn_errors *)context)->known.items[value]->in_use = true;
    return true;
}

/* Lets go of the errors that spoil nothing any more. */
static void sweep(dn_errors *errors)
{
    dn_intervals_visit(&errors->spoilt, (dn_range){0, UINT64_MAX}, mark_in_use, errors);
    for (size_t i = 0; i < errors->known.count; i++) {
        dn_error *error = errors->known.items[i];
        if (error && !error->in_use) {
            dn_error_release(error);
            errors->known.items[i] = NULL;
        } else if (error) {
            error->in_use = false;
        }
    }
    errors->vacant = 0;
}

static dunnage_status create_error(dn_errors *errors, dunnage_status status, const char *message,
                                   dn_error **error)
{
    if (errors->vacant == errors->known.capacity) {
        DN_TRY(DN_ARRAY_RESERVE(&errors->known, 2 * errors->spoilt.count + 16));
        sweep(errors);
    }
    while (errors->vacant < errors->known.count && errors->known.items[errors->vacant])
        errors->vacant++;
    if (errors->vacant == errors->known.count)
        DN_TRY(DN_ARRAY_PUSH(&errors->known, NULL));

    const size_t size = strlen(message) + 1;
    *error = malloc(sizeof **error + size);
    if (!*error)
        return DN_FAIL_MEMORY();
    **error = (dn_error){.references = 1, .index = errors->vacant, .status = status};
    memcpy((*error)->message, message, size);
    errors->known.items[errors->vacant++] = *error;
    return DUNNAGE_OK;
}

static void blame(dn_command *command, dn_error *error)
{
    if (error && !command->error) {
        command->error = error;
        error->references++;
    }
}

dunnage_status dn_errors_raise(dn_errors *errors, dn_command *command, dunnage_status status,
                               const char *message)
{
    dn_error *error;
    DN_TRY(create_error(errors, status, message, &error));
    blame(command, error);
    return DUNNAGE_OK;
}

static dunnage_status read_faults(dn_errors *errors, const char *label, const dn_body *body,
                                  const dn_fault *faults, dn_error **error)
{
    size_t i = 0;
    while (faults && i < body->checks.count && !faults[i].raised)
        i++;
    if (!faults || i == body->checks.count)
        return DUNNAGE_OK;

    char message[MESSAGE_BYTES];
    snprintf(message, sizeof message, "%.300s%s%s", label ? label : "", label ? ": " : "",
             dn_fault_text(&body->checks.items[i], &faults[i]).text);
    return create_error(errors, DUNNAGE_OUT_OF_RANGE, message, error);
}

/* A strided write leaves gaps in its range, so it clears only the error of the very same range:
 * that of an earlier write through the same view. */
static bool replaces_error(const dn_errors *errors, const dn_access *write)
{
    found first;
    return write->replaced >= write->range.end - write->range.begin ||
           (!dn_intervals_visit(&errors->spoilt, write->range, take_first, &first) &&
            first.range.begin == write->range.begin && first.range.end == write->range.end);
}

static dunnage_status settle_body(dn_errors *errors, dn_command *command, const char *label,
                                  const dn_body *body, const dn_fault *faults)
{
    dn_error *error = command->script ? NULL : command->error;
    if (!error)
        error = dn_errors_find(errors, body->accesses.count, body->accesses.items);
    if (!error)
        DN_TRY(read_faults(errors, label, body, faults, &error));
    blame(command, error);

    for (size_t i = 0; i < body->accesses.count; i++) {
        const dn_access *access = &body->accesses.items[i];
        if (access->write && error) {
            DN_TRY(dn_intervals_reserve(&errors->spoilt, 2));
            dn_intervals_assign(&errors->spoilt, access->range, error->index);
        } else if (access->write && replaces_error(errors, access)) {
            DN_TRY(dn_errors_clear(errors, access->range));
        }
    }
    return DUNNAGE_OK;
}

static dunnage_status settle_script(dn_errors *errors, dn_command *command, const dn_fault *faults)
{
    /* An arena's bytes change hands within a run, and need not be overwritten densely. */
    const dn_script *script = command->script;
    for (size_t i = 0; i < script->overwritten.count; i++)
        DN_TRY(dn_errors_clear(errors, script->overwritten.items[i]));
    for (size_t i = 0; i < script->steps.count; i++) {
        const dn_script_step *step = &script->steps.items[i];
        DN_TRY(settle_body(errors, command, step->label, &step->body, faults));
        if (faults)
            faults += step->body.checks.count;
    }
    return DUNNAGE_OK;
}

dunnage_status dn_errors_settle(dn_errors *errors, dn_backend *backend, dn_command *command)
{
    const size_t count =
        command->script ? command->script->fault_count : command->body.checks.count;
    const dn_fault *faults = NULL;
    if (count) {
        const dn_place place = command->faults;
        DN_TRY(backend->memory->invalidate(backend, place.block, place.offset,
                                           count * sizeof *faults));
        const dn_fault *all = (const dn_fault *)(place.block->mapped + place.offset);
        for (size_t i = 0; i < count && !faults; i++)
            faults = all[i].raised ? all : NULL;
    }
    if (!faults && !command->error && !errors->spoilt.count)
        return DUNNAGE_OK;
    return command->script ? settle_script(errors, command, faults)
                           : settle_body(errors, command, NULL, &command->body, faults);
}

dunnage_status dn_command_outcome(const dn_command *command)
{
    const dn_error *error = command->error;
    return error ? DN_FAIL(error->status, "%s", error->message) : DUNNAGE_OK;
}
