#include "run.h"

typedef struct pending_event {
    dunnage_event *event;
    struct pending_event *next;
} pending_event;

static _Thread_local bool running;
static _Thread_local pending_event *pending;

void ep_run_begin(void)
{
    running = true;
}

OrtStatus *ep_run_add(dunnage_queue *queue)
{
    dunnage_event *event;
    EP_TRY(ep_check(dunnage_queue_get_last_event(queue, &event)));
    pending_event *added = running ? malloc(sizeof *added) : NULL;
    if (added) {
        *added = (pending_event){event, pending};
        pending = added;
        return NULL;
    }
    OrtStatus *status = ep_check(dunnage_event_wait(event, DUNNAGE_FOREVER));
    dunnage_event_release(event);
    return status;
}

OrtStatus *ep_run_end(bool wait)
{
    OrtStatus *status = NULL;
    while (pending) {
        pending_event *first = pending;
        pending = first->next;
        /* Without `wait` it only polls, which starts the work. */
        const dunnage_status result = dunnage_event_wait(first->event, wait ? DUNNAGE_FOREVER : 0);
        if (wait && !status)
            status = ep_check(result);
        dunnage_event_release(first->event);
        free(first);
    }
    running = false;
    return status;
}
