#include "files.h"
#include "system.h"

#include <stdlib.h>
#include <string.h>

typedef struct mapping {
    struct mapping *next;
    uintptr_t start;
    size_t size;
    char path[];
} mapping;

/* No mapped file is read under cli_lock, so the handler of a fault in one can take it. */
static mapping *mappings;
static json_t *uses; /* For a file's identity, [its role, its path]. */

/* ---- Which file a path leads to ---- */

/* Returns the file's first use if it has one, and otherwise records this as that. */
static const json_t *record_use(const char *role, const char *path)
{
    dn_path_identity file;
    if (!path || !dn_path_identify(path, &file))
        return NULL;
    cli_lock();
    const json_t *first = json_object_get(uses, file.text);
    if (!first)
        json_object_set_new_nocheck(uses, file.text,
                                    json_pack("[so]", role, json_string_nocheck(path)));
    cli_unlock();
    return first;
}

void cli_expect_input(const char *path)
{
    record_use("the input", path);
}

int cli_claim_output(const char *option, const char *path)
{
    const json_t *first = record_use(option, path);
    if (!first)
        return CLI_SUCCESS;
    return cli_fail("%s %s is the same file as %s %s; nothing was written", option, path,
                    json_string_value(json_array_get(first, 0)),
                    json_string_value(json_array_get(first, 1)));
}

/* ---- Mapped inputs ---- */

static void note_opened(const char *path, const dn_file *file)
{
    cli_expect_input(path);
    if (!file->mapped)
        return;
    const size_t path_size = strlen(path) + 1;
    mapping *added = cli_allocate(sizeof *added + path_size);
    cli_lock();
    *added = (mapping){mappings, (uintptr_t)file->data, file->size};
    memcpy(added->path, path, path_size);
    mappings = added;
    cli_unlock();
}

static mapping **find_mapping(const void *address)
{
    mapping **link = &mappings;
    while (*link && (uintptr_t)address - (*link)->start >= (*link)->size)
        link = &(*link)->next;
    return link;
}

static void note_closing(const dn_file *file)
{
    cli_lock();
    mapping **link = find_mapping(file->data), *closed = *link;
    if (closed)
        *link = closed->next;
    cli_unlock();
    free(closed);
}

/* Several threads may fault at once. The first keeps the lock, so there is one message. */
static void report_fault(const void *address)
{
    cli_lock();
    const mapping *faulty = *find_mapping(address);
    if (faulty)
        cli_fail_now(faulty->path, " was truncated or became unreadable while it was in use");
}

void cli_watch_files(void)
{
    uses = json_object();
    dn_file_observe((dn_file_observer){note_opened, note_closing});
    cli_catch_file_faults(report_fault);
}
