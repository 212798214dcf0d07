#include "support/gate.h"

#include "base/thread.h"

void spin_until(const atomic_bool *flag)
{
    while (!*flag)
        dn_thread_sleep(100000);
}

static dunnage_status stand_at(void *context, const dunnage_host_view *views)
{
    (void)views;
    gate *at = context;
    at->reached = true;
    spin_until(&at->open);
    return DUNNAGE_OK;
}

void gate_enqueue(dunnage_queue *queue, gate *at, dunnage_tensor *tensor)
{
    assert_ok(dunnage_queue_run_task(
        queue, stand_at, at,
        DUNNAGE_OPTIONS(dunnage_task_options, .name = "gate", .tensor_count = tensor != NULL,
                        .tensors = &tensor,
                        .modes = &(dunnage_access_mode){DUNNAGE_ACCESS_READ_WRITE})));
}
