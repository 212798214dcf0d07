#include "runner.h"

static void drop(ep_runner *runner)
{
    dunnage_runner_release(runner->handle);
    runner->handle = NULL;
}

void ep_runner_begin(ep_runner *runner)
{
    ep_device *device = runner->device;
    if (!device->budget)
        return;
    runner->next = device->runners;
    device->runners = runner;
    device->runner_count++;
}

void ep_runner_end(ep_runner *runner)
{
    drop(runner);
    for (ep_runner **link = &runner->device->runners; *link; link = &(*link)->next) {
        if (*link == runner) {
            *link = runner->next;
            runner->device->runner_count--;
            return;
        }
    }
}

dunnage_status ep_runner_open(ep_runner *runner)
{
    if (runner->handle)
        return DUNNAGE_OK;
    const dunnage_runner_options options = {
        .struct_size = sizeof options,
        .graph = DUNNAGE_OPTIONS(dunnage_graph_options, .precision = runner->precision,
                                 .memory_budget = runner->share),
        .seed = runner->seed++,
    };
    return dunnage_runner_create(runner->device->handle, runner->model, &options, &runner->handle);
}

bool ep_runner_make_room(ep_runner *runner, dunnage_status status, int attempt)
{
    ep_device *device = runner->device;
    if (status != DUNNAGE_OUT_OF_MEMORY || device->runner_count < 2)
        return false;
    if (attempt > 0) { /* It was alone, so its share is too small. */
        if (runner->share == device->budget)
            return false;
        runner->share = runner->share > device->budget / 2 ? device->budget : 2 * runner->share;
    }
    for (ep_runner *each = device->runners; each; each = each->next) {
        drop(each);
        if (!each->share)
            each->share = (device->budget - 1) / device->runner_count + 1;
    }
    dunnage_device_trim(device->handle);
    return true;
}
