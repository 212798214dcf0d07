/* A caller's progress function, told of each count once. */
#ifndef DN_FORMATS_WEIGHTS_PROGRESS_H
#define DN_FORMATS_WEIGHTS_PROGRESS_H

#include "base/interrupt.h"

#include <dunnage/weights.h>

typedef struct dn_progress {
    dunnage_progress_function *function; /* May be NULL. */
    void *context;
    uint64_t total;
    uint64_t untold; /* The least count that is news. */
} dn_progress;

static inline dunnage_status dn_progress_report(dn_progress *progress, uint64_t done)
{
    DN_TRY(dn_interrupt_check());
    if (!progress->function || done < progress->untold)
        return DUNNAGE_OK;
    progress->untold = done + 1;
    const dunnage_status status = progress->function(progress->context, done, progress->total);
    return status ? DN_FAIL(status, "the progress function cancelled the call") : DUNNAGE_OK;
}

#endif
