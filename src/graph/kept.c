#include "graph/kept.h"

#include "base/refcount.h"

#include <stdlib.h>

struct dn_kept {
    dn_refcount references;
    dn_kept *earlier;
    void (*release)(void *context);
    void *context;
};

dunnage_status dn_kept_add(dn_kept **list, void (*release)(void *context), void *context)
{
    dn_kept *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dn_kept){.references = 1, .earlier = *list, .release = release, .context = context};
    *list = made;
    return DUNNAGE_OK;
}

dn_kept *dn_kept_retain(dn_kept *list)
{
    if (list)
        dn_refcount_retain(&list->references);
    return list;
}

void dn_kept_release(dn_kept *list)
{
    for (dn_kept *earlier; list && dn_refcount_release(&list->references); list = earlier) {
        earlier = list->earlier;
        list->release(list->context);
        free(list);
    }
}
