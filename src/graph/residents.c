/* The weights of a workspace, each of which is made for the first program that needs it. */
#include "graph/budget.h"

#include "base/integer.h"
#include "graph/crossing.h"
#include "runtime/sharing/sharing.h"

#include <assert.h>
#include <stdlib.h>

static dn_resident *find_resident(const dunnage_workspace *workspace, const dn_weight *weight)
{
    if (!workspace || workspace->residents.count == 0)
        return NULL;
    return bsearch(weight, workspace->residents.items, workspace->residents.count,
                   sizeof(dn_resident), dn_key_compare);
}

/* A storage spills whole, so a bank is no larger than what is left, and that is filled first. */
static uint64_t largest_bank(dunnage_device *device, dn_home home)
{
    const dn_allowance allowance = dn_allocator_allowance(device->allocator);
    if (!allowance.spills || home != DN_HOME_DEVICE)
        return UINT64_MAX;
    const uint64_t free = dn_device_driver_bytes(device);
    const uint64_t left = DN_MIN(allowance.budget - allowance.held, free);
    const uint64_t guards =
        dn_storage_footprint(device, DN_STORAGE_ALIGNMENT) - DN_STORAGE_ALIGNMENT;
    return left - DN_MIN(guards, left);
}

static dunnage_status fill_bank(const dn_ir *ir, const bool *missing, dn_home home, dn_bank bank,
                                dn_storage *storage, dn_storage **targets)
{
    uint64_t offset = 0;
    for (size_t v = bank.begin; v < bank.end; v++) {
        const uint64_t size = ir->values.items[v].size;
        if (!missing[v] || ir->values.items[v].home != home)
            continue;
        DN_TRY(dn_storage_create_within(storage, offset, size, &targets[v]));
        if (home == DN_HOME_HOST)
            DN_TRY(dn_sharing_attach(targets[v], DUNNAGE_MEMORY_HOST, false));
        offset += dn_round_up(size, DN_STORAGE_ALIGNMENT);
    }
    return DUNNAGE_OK;
}

/* Gives each missing value of this home a storage. */
static dunnage_status fill_banks(const dn_blueprint *blueprint, const bool *missing, dn_home home,
                                 dn_storage **targets)
{
    const dn_ir *ir = &blueprint->layout->ir;
    dunnage_status status = DUNNAGE_OK;
    for (dn_bank bank = {0};
         !status && dn_bank_next(ir, missing, home, largest_bank(ir->device, home), &bank);) {
        const dn_lease_request request = {.use = home == DN_HOME_HOST ? DN_MEMORY_READBACK
                                                                      : DN_MEMORY_COMPUTE,
                                          .size = bank.size,
                                          .snug = blueprint->snug};
        dn_storage *storage;
        DN_TRY(dn_storage_create_as(ir->device, request, 0, &storage));
        status = fill_bank(ir, missing, home, bank, storage, targets);
        dn_storage_release(storage);
    }
    return status;
}

static dunnage_status make_weights(const dunnage_workspace *workspace,
                                   const dn_blueprint *blueprint, const bool *missing,
                                   dn_storage **targets)
{
    const dn_ir *ir = &blueprint->layout->ir;
    const uint64_t ceiling = dn_budget_ceiling(blueprint, workspace);
    DN_TRY(fill_banks(blueprint, missing, DN_HOME_DEVICE, targets));
    if (blueprint->layout == &blueprint->whole)
        return dn_weights_compute(ir, ceiling, blueprint->snug, targets);

    DN_TRY(fill_banks(blueprint, missing, DN_HOME_HOST, targets));
    DN_TRY(dn_weights_compute(ir, ceiling, blueprint->snug, targets));
    for (size_t v = 0; dn_reads_in_place(ir->device) && v < ir->values.count; v++) {
        if (missing[v] && ir->values.items[v].home == DN_HOME_CALLER)
            DN_TRY(dn_storage_over_given(ir->device, &ir->values.items[v], &targets[v]));
    }
    return DUNNAGE_OK;
}

/* Makes the missing weights, and hands them over to the workspace. */
static dunnage_status add_residents(dunnage_workspace *workspace, const dn_blueprint *blueprint,
                                    bool *missing, dn_storage **targets)
{
    const dn_weights *weights = &blueprint->layout->weights;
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
    DN_TRY(make_weights(workspace, blueprint, missing, targets));
    for (size_t i = 0; i < weights->count; i++) {
        const uint32_t value = weights->items[i].value;
        if (missing[value])
            workspace->residents.items[workspace->residents.count++] =
                (dn_resident){.key = weights->items[i].key,
                              .home = blueprint->layout->ir.values.items[value].home,
                              .storage = dn_storage_retain(targets[value])};
    }
    qsort(workspace->residents.items, workspace->residents.count, sizeof(dn_resident),
          dn_key_compare);
    return DUNNAGE_OK;
}

dunnage_status dn_workspace_hold_weights(dunnage_workspace *workspace,
                                         const dn_blueprint *blueprint, dn_storage **storages)
{
    const dn_weights *weights = &blueprint->layout->weights;
    const size_t count = blueprint->layout->ir.values.count;
    bool *missing = DN_TABLE(bool, count);
    dn_storage **targets = DN_TABLE(dn_storage *, count);
    const dunnage_status status = missing && targets
                                      ? add_residents(workspace, blueprint, missing, targets)
                                      : DN_FAIL_MEMORY();
    for (size_t v = 0; targets && v < count; v++)
        dn_storage_release(targets[v]);
    free(missing);
    free(targets);

    for (size_t i = 0; !status && i < weights->count; i++) {
        dn_resident *resident = find_resident(workspace, &weights->items[i]);
        assert(resident);
        resident->users++;
        storages[weights->items[i].value] = resident->storage;
    }
    return status;
}

void dn_workspace_drop_weights(dunnage_workspace *workspace, const dn_blueprint *blueprint)
{
    const dn_weights *weights = &blueprint->layout->weights;
    for (size_t i = 0; i < weights->count; i++)
        find_resident(workspace, &weights->items[i])->users--;

    size_t count = 0;
    for (size_t i = 0; i < workspace->residents.count; i++) {
        if (workspace->residents.items[i].users > 0)
            workspace->residents.items[count++] = workspace->residents.items[i];
        else
            dn_storage_release(workspace->residents.items[i].storage);
    }
    workspace->residents.count = count;
}

static const dn_storage *bank_of(const dn_resident *resident)
{
    return resident->home == DN_HOME_DEVICE ? resident->storage->parent : NULL;
}

/* A bank lasts as long as any of its weights. Keys are random, so each search is short. */
uint64_t dn_workspace_weights_footprint(const dunnage_workspace *workspace)
{
    uint64_t bytes = 0;
    for (size_t i = 0; workspace && i < workspace->residents.count; i++) {
        const dn_resident *residents = workspace->residents.items;
        const dn_storage *bank = bank_of(&residents[i]);
        size_t first = 0;
        while (bank_of(&residents[first]) != bank)
            first++;
        bytes += bank && first == i ? dn_storage_footprint(workspace->device, bank->size) : 0;
    }
    return bytes;
}

uint64_t dn_workspace_shared_bytes(const dunnage_workspace *workspace, const dn_layout *layout)
{
    uint64_t bytes = 0;
    bool all = true;
    for (size_t i = 0; i < layout->weights.count; i++) {
        const dn_resident *resident = find_resident(workspace, &layout->weights.items[i]);
        all &= resident != NULL;
        if (resident && bank_of(resident) && !dn_weight_is_repeat(&layout->weights, i))
            bytes += dn_round_up(resident->storage->size, DN_STORAGE_ALIGNMENT);
    }
    return all ? layout->banks_footprint : bytes;
}

void dn_workspace_mark_held(const dunnage_workspace *workspace, dn_layout *layout)
{
    for (size_t i = 0; i < layout->weights.count; i++) {
        const dn_weight *weight = &layout->weights.items[i];
        const dn_resident *resident = find_resident(workspace, weight);
        layout->ir.values.items[weight->value].held = resident && bank_of(resident);
    }
}
