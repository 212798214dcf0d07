#include "graph/workspace.h"

#include "base/integer.h"
#include "base/sized.h"

#include <assert.h>
#include <stdlib.h>

/* Weights share storages of up to this size: few allocations, yet none that is hard to find. */
#define BANK_BYTES ((uint64_t)(256 * DN_MIB))

dunnage_status dunnage_workspace_create(dunnage_device *device, dunnage_workspace **workspace)
{
    DN_REQUIRE(device, "workspace_create: device is NULL");
    DN_REQUIRE(workspace, "workspace_create: workspace is NULL");
    dunnage_workspace *result = calloc(1, sizeof *result);
    if (!result)
        return dn_within("workspace_create", DN_FAIL_MEMORY());
    atomic_init(&result->references, 1);
    result->device = dunnage_device_retain(device);
    *workspace = result;
    return DUNNAGE_OK;
}

dunnage_workspace *dn_workspace_retain(dunnage_workspace *workspace)
{
    dn_refcount_retain(&workspace->references);
    return workspace;
}

void dunnage_workspace_release(dunnage_workspace *workspace)
{
    if (!workspace || !dn_refcount_release(&workspace->references))
        return;
    for (size_t i = 0; i < workspace->blocks.count; i++)
        dn_storage_release(workspace->blocks.items[i]);
    free(workspace->blocks.items);
    free(workspace->residents.items);
    free(workspace->programs.items);
    dunnage_device_release(workspace->device);
    free(workspace);
}

dunnage_status dunnage_workspace_describe(const dunnage_workspace *workspace,
                                          dunnage_workspace_report *report)
{
    DN_REQUIRE(workspace, "workspace_describe: workspace is NULL");
    dunnage_workspace_report known = {.programs = workspace->programs.count};
    for (size_t i = 0; i < workspace->residents.count; i++)
        known.weights_bytes += workspace->residents.items[i].storage->size;
    for (size_t i = 0; i < workspace->blocks.count; i++)
        known.arena_bytes += workspace->blocks.items[i]->size;
    return dn_within("workspace_describe", DN_SIZED_WRITE(report, &known));
}

static dn_resident *find_resident(const dunnage_workspace *workspace, const dn_weight *weight)
{
    if (workspace->residents.count == 0)
        return NULL;
    return bsearch(weight, workspace->residents.items, workspace->residents.count,
                   sizeof(dn_resident), dn_key_compare);
}

static uint64_t padded_size(const dn_ir *ir, size_t value)
{
    return dn_round_up(ir->values.items[value].size, DN_STORAGE_ALIGNMENT);
}

/* Gives the missing values from `*next` on a storage each, as many as share one bank. */
static dunnage_status fill_bank(const dn_ir *ir, const bool *missing, size_t *next,
                                dn_storage **targets)
{
    const uint64_t limit = DN_MIN(BANK_BYTES, ir->options.largest_block);
    uint64_t size = 0, used = 0;
    size_t end = *next;
    for (; end < ir->values.count; end++) {
        if (!missing[end])
            continue;
        if (size > 0 && size + padded_size(ir, end) > limit)
            break;
        used = size + ir->values.items[end].size;
        size += padded_size(ir, end);
    }

    dn_storage *bank = NULL;
    dunnage_status status = dn_storage_create(ir->device, DN_MEMORY_COMPUTE, used, &bank);
    for (uint64_t offset = 0; !status && *next < end; ++*next) {
        if (!missing[*next])
            continue;
        status =
            dn_storage_create_within(bank, offset, ir->values.items[*next].size, &targets[*next]);
        offset += padded_size(ir, *next);
    }
    dn_storage_release(bank);
    return status;
}

/* Makes the missing weights, and hands them over to the workspace. */
static dunnage_status add_residents(dunnage_workspace *workspace, const dn_blueprint *blueprint,
                                    bool *missing, dn_storage **targets)
{
    const dn_ir *ir = &blueprint->ir;
    const dn_weights *weights = &blueprint->weights;
    size_t count = 0;
    for (size_t i = 0; i < weights->count; i++) {
        const dn_weight *weight = &weights->items[i];
        missing[weight->value] =
            !dn_weight_is_repeat(weights, i) && !find_resident(workspace, weight);
        count += missing[weight->value];
    }
    if (count == 0)
        return DUNNAGE_OK;

    DN_TRY(DN_ARRAY_RESERVE(&workspace->residents, workspace->residents.count + count));
    for (size_t next = 0; next < ir->values.count;)
        DN_TRY(fill_bank(ir, missing, &next, targets));
    DN_TRY(dn_weights_compute(ir, targets));

    for (size_t i = 0; i < weights->count; i++) {
        const dn_weight *weight = &weights->items[i];
        if (missing[weight->value])
            workspace->residents.items[workspace->residents.count++] =
                (dn_resident){weight->key, dn_storage_retain(targets[weight->value]), 0};
    }
    qsort(workspace->residents.items, workspace->residents.count, sizeof(dn_resident),
          dn_key_compare);
    return DUNNAGE_OK;
}

dunnage_status dn_workspace_hold_weights(dunnage_workspace *workspace,
                                         const dn_blueprint *blueprint, dn_storage **storages)
{
    const size_t count = blueprint->ir.values.count;
    bool *missing = DN_TABLE(bool, count);
    dn_storage **targets = DN_TABLE(dn_storage *, count);
    const dunnage_status status = missing && targets
                                      ? add_residents(workspace, blueprint, missing, targets)
                                      : DN_FAIL_MEMORY();
    for (size_t v = 0; targets && v < count; v++)
        dn_storage_release(targets[v]);
    free(missing);
    free(targets);

    for (size_t i = 0; !status && i < blueprint->weights.count; i++) {
        dn_resident *resident = find_resident(workspace, &blueprint->weights.items[i]);
        assert(resident);
        resident->users++;
        storages[blueprint->weights.items[i].value] = resident->storage;
    }
    return status;
}

void dn_workspace_drop_weights(dunnage_workspace *workspace, const dn_blueprint *blueprint)
{
    for (size_t i = 0; i < blueprint->weights.count; i++)
        find_resident(workspace, &blueprint->weights.items[i])->users--;

    size_t count = 0;
    for (size_t i = 0; i < workspace->residents.count; i++) {
        if (workspace->residents.items[i].users > 0)
            workspace->residents.items[count++] = workspace->residents.items[i];
        else
            dn_storage_release(workspace->residents.items[i].storage);
    }
    workspace->residents.count = count;
}

dunnage_status dn_workspace_grow(dunnage_workspace *workspace, const dn_arena *arena, bool *grown)
{
    DN_TRY(DN_ARRAY_RESERVE(&workspace->blocks, arena->block_sizes.count));
    for (size_t i = 0; i < arena->block_sizes.count; i++) {
        dn_storage *old = i < workspace->blocks.count ? workspace->blocks.items[i] : NULL;
        if (old && old->size >= arena->block_sizes.items[i])
            continue;
        DN_TRY(dn_storage_create(workspace->device, DN_MEMORY_COMPUTE, arena->block_sizes.items[i],
                                 &workspace->blocks.items[i]));
        workspace->blocks.count += !old;
        *grown |= old != NULL;
        dn_storage_release(old);
    }
    return DUNNAGE_OK;
}
