/* A diamond of events. The tasks share plain host memory, which no queue can see, so events order
 * them: first A, then B and C side by side, then D. */
#include "check.h"

typedef struct sum {
    int *result;
    const int *left, *right;
} sum;

static dunnage_status add(void *context, const dunnage_host_view *views)
{
    (void)views;
    const sum *task = context;
    *task->result = *task->left + *task->right;
    return DUNNAGE_OK;
}

static dunnage_event *add_after(dunnage_queue *queue, sum *task, size_t count,
                                dunnage_event *const *before)
{
    dunnage_event *event;
    check(dunnage_queue_depend_on(queue, count, before));
    check(dunnage_queue_run_task(queue, add, task, NULL));
    check(dunnage_queue_get_last_event(queue, &event));
    return event;
}

int main(int argc, char **argv)
{
    dunnage_queue *queue = open_queue(argc, argv, true);
    int one = 1, a = 0, b = 0, c = 0, d = 0;
    sum tasks[] = {{&a, &one, &one}, {&b, &a, &one}, {&c, &a, &a}, {&d, &b, &c}};

    dunnage_event *events[4];
    events[0] = add_after(queue, &tasks[0], 0, NULL);
    events[1] = add_after(queue, &tasks[1], 1, &events[0]);
    events[2] = add_after(queue, &tasks[2], 1, &events[0]);
    events[3] = add_after(queue, &tasks[3], 2, &events[1]);
    check(dunnage_event_wait(events[3], DUNNAGE_FOREVER));

    printf("%d + %d = %d\n", b, c, d);
    for (int i = 0; i < 4; i++)
        dunnage_event_release(events[i]);
    dunnage_queue_release(queue);
    return d != 7;
}
