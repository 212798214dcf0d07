#include "runtime/queue/enqueue.h"

#include <stdlib.h>

struct dunnage_event {
    dn_refcount references;
    dunnage_device *device; /* Retained. */
    dn_command *mark;       /* Done when the event is. */
    dn_command *command;    /* Whose outcome and times it reports; NULL in an unused queue. */
};

static dunnage_status create(dunnage_queue *queue, dunnage_event **event, dunnage_event **made)
{
    DN_TRY(dn_queue_check_real(queue));
    DN_REQUIRE(event, "event is NULL; expected where to put it");
    *made = malloc(sizeof **made);
    if (!*made)
        return DN_FAIL_MEMORY();
    **made = (dunnage_event){.references = 1, .device = dunnage_device_retain(queue->device)};
    return DUNNAGE_OK;
}

static dunnage_status hand_over(dunnage_status status, dunnage_event *made, dunnage_event **event)
{
    if (status)
        dunnage_event_release(made);
    else
        *event = made;
    return status;
}

dunnage_status dunnage_queue_get_last_event(dunnage_queue *queue, dunnage_event **event)
{
    dunnage_event *made = NULL;
    dunnage_status status = create(queue, event, &made);
    if (!status)
        status = dn_order_mark(queue->device->scheduler, &queue->order, false, &made->mark,
                               &made->command);
    return dn_within("queue_get_last_event", hand_over(status, made, event));
}

dunnage_status dunnage_queue_timestamp(dunnage_queue *queue, dunnage_event **event)
{
    dunnage_event *made = NULL;
    dunnage_status status = create(queue, event, &made);
    if (!status)
        status = dn_scheduler_draft(queue->device->scheduler, 0, &made->command);
    if (!status) {
        made->command->fence = made->command->timed = true;
        status = dn_scheduler_add_held(queue->device->scheduler, &queue->order, "timestamp",
                                       made->command);
    }
    return dn_within("queue_timestamp", hand_over(status, made, event));
}

static dn_command *mark_of(const dunnage_event *event)
{
    return event->mark ? event->mark : event->command;
}

static dunnage_status depend_on(dunnage_queue *queue, size_t count, dunnage_event *const *events)
{
    DN_TRY(dn_queue_check_real(queue));
    DN_REQUIRE(events || !count, "events is NULL; expected %zu events", count);
    for (size_t i = 0; i < count; i++) {
        DN_REQUIRE(events[i], "event %zu is NULL", i);
        DN_REQUIRE(events[i]->device == queue->device, "event %zu belongs to another device", i);
    }
    dn_command **marks = calloc(count + 1, sizeof(dn_command *));
    if (!marks)
        return DN_FAIL_MEMORY();
    for (size_t i = 0; i < count; i++)
        marks[i] = mark_of(events[i]);
    const dunnage_status status =
        dn_order_depend_on(queue->device->scheduler, &queue->order, count, marks);
    free(marks);
    return status;
}

dunnage_status dunnage_queue_depend_on(dunnage_queue *queue, size_t count,
                                       dunnage_event *const *events)
{
    return dn_within("queue_depend_on", depend_on(queue, count, events));
}

dunnage_event *dunnage_event_retain(dunnage_event *event)
{
    if (event)
        dn_refcount_retain(&event->references);
    return event;
}

void dunnage_event_release(dunnage_event *event)
{
    if (!event || !dn_refcount_release(&event->references))
        return;
    dn_scheduler_drop(event->device->scheduler, event->mark);
    dn_scheduler_drop(event->device->scheduler, event->command);
    dunnage_device_release(event->device);
    free(event);
}

static dunnage_status wait_for(dunnage_event *event, uint64_t timeout_ns)
{
    DN_REQUIRE(event, "event is NULL");
    return dn_scheduler_wait(event->device->scheduler, mark_of(event), dn_deadline_in(timeout_ns));
}

dunnage_status dunnage_event_wait(dunnage_event *event, uint64_t timeout_ns)
{
    DN_TRY(dn_within("event_wait", wait_for(event, timeout_ns)));
    return event->command ? dn_command_outcome(event->command) : DUNNAGE_OK;
}

static dunnage_status get_times(dunnage_event *event, uint64_t *start, uint64_t *end)
{
    DN_TRY(wait_for(event, DUNNAGE_FOREVER));
    DN_REQUIRE(event->command && event->command->timed,
               "the command was not timed; expected a timestamp, or a queue with the option timed");
    const dn_times times = event->command->times;
    if (!times.end)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the device cannot time this command");
    if (start)
        *start = times.start;
    if (end)
        *end = times.end;
    return DUNNAGE_OK;
}

dunnage_status dunnage_event_get_times(dunnage_event *event, uint64_t *start, uint64_t *end)
{
    return dn_within("event_get_times", get_times(event, start, end));
}
