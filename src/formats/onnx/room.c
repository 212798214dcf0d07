#include "formats/onnx/room.h"

#include "base/integer.h"

#include <dunnage/dunnage.h>

/* A program takes what is left, shifted by one of these; or the least that it can, if that is more.
 */
static const int share_shifts[] = {0, 1, 3, 63};

/* Page pools leave this part of a budget to the programs. */
enum { PROGRAMS_DIVISOR = 4 };

/* Else a small tensor could settle in one of their blocks, and keep all of it. */
static void drop_programs(dunnage_runner *runner)
{
    dn_runner_forget_all(runner);
    dunnage_device_trim(runner->device);
}

bool dn_runner_make_room(dunnage_runner *runner, dunnage_status status)
{
    const bool helps = status == DUNNAGE_OUT_OF_MEMORY && (runner->refused || runner->fitted) &&
                       runner->kept.count + runner->journeys.count > 0;
    if (helps)
        drop_programs(runner);
    return helps;
}

bool dn_runner_retreat(dunnage_runner *runner, dunnage_status status, int *attempts)
{
    if (status != DUNNAGE_OUT_OF_MEMORY)
        return false;
    const int most = (int)DN_COUNT_OF(share_shifts) - 1;
    /* A refusal may be due to earlier runs' programs, and so deserves one attempt without them. */
    const int thrift = runner->thrift + !(runner->refused && *attempts == 0);
    const bool helps = thrift <= most && ++*attempts <= most + 1;
    if (!helps && runner->refused)
        dn_message_prefix("for one of the model's programs, and later ones may need more");
    runner->thrift = helps ? thrift : 0;
    drop_programs(runner);
    return helps;
}

static uint64_t own_budget(const dunnage_runner *runner)
{
    const uint64_t budget = runner->graph_options.memory_budget;
    return budget == UINT64_MAX ? 0 : budget;
}

static uint64_t workspace_bytes(const dunnage_runner *runner)
{
    dunnage_workspace_report taken = {.struct_size = sizeof taken};
    (void)dunnage_workspace_describe(runner->graph_options.workspace, &taken);
    return taken.weights_bytes + taken.arena_bytes;
}

uint64_t dn_runner_pool_limit(const dunnage_runner *runner)
{
    return own_budget(runner) - own_budget(runner) / PROGRAMS_DIVISOR;
}

dunnage_status dn_runner_admit(dunnage_runner *runner, uint64_t pool_bytes)
{
    if (!own_budget(runner) || !pool_bytes || runner->kept.count + runner->journeys.count == 0 ||
        workspace_bytes(runner) + pool_bytes <= own_budget(runner))
        return DUNNAGE_OK;
    runner->refused = true;
    return DN_FAIL(DUNNAGE_OUT_OF_MEMORY, "the page pools need the room of the programs");
}

dunnage_graph_options dn_runner_share_options(const dunnage_runner *runner, uint64_t held_bytes)
{
    dunnage_graph_options options = runner->graph_options;
    uint64_t left = runner->thrift ? dunnage_device_available_bytes(runner->device) : 0;
    if (own_budget(runner)) {
        options.memory_budget -= DN_MIN(held_bytes, options.memory_budget - 1);
        const uint64_t used = workspace_bytes(runner);
        left = DN_MIN(left, options.memory_budget - DN_MIN(used, options.memory_budget));
    }
    options.spare_bytes =
        DN_MAX(options.spare_bytes, left - (left >> share_shifts[runner->thrift]));
    return options;
}

dunnage_memory_kind dn_tensor_memory(const dunnage_tensor *tensor)
{
    dunnage_tensor_placement placement = {.struct_size = sizeof placement};
    (void)dunnage_tensor_get_placement(tensor, &placement);
    return placement.memory;
}

dunnage_status dn_output_copy(dunnage_queue *queue, const dunnage_tensor *output,
                              dunnage_tensor **copy)
{
    dunnage_status status = DUNNAGE_OUT_OF_MEMORY;
    if (dn_tensor_memory(output) == DUNNAGE_MEMORY_DEVICE)
        status = dunnage_op_copy(queue, output, copy);
    if (status != DUNNAGE_OUT_OF_MEMORY)
        return status;
    dunnage_tensor *made;
    DN_TRY(dunnage_tensor_create(
        dunnage_queue_device(queue), dunnage_tensor_dtype(output), dunnage_tensor_rank(output),
        dunnage_tensor_shape(output),
        DUNNAGE_OPTIONS(dunnage_tensor_options, .memory = DUNNAGE_MEMORY_HOST), &made));
    status = dunnage_op_copy(queue, output, &made);
    if (status)
        dunnage_tensor_release(made);
    else
        *copy = made;
    return status;
}
