#include "backend/registry.h"

#include "backend/cpu/type.h"
#include "backend/placement.h"
#include "backend/profile.h"
#include "backend/vulkan/type.h"
#include "base/integer.h"

#include <dunnage/tools.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The first runs on the host, and so always opens. "auto" prefers the others, in this order. */
static const dn_backend_type *const types[] = {&dn_cpu_type, &dn_vk_type};

enum { HOST = 0, TYPE_COUNT = DN_COUNT_OF(types), MOST_DIGITS = 8 };

_Static_assert(DN_COUNT_OF(types) <= DN_MOST_BACKENDS, "a rehearsal reports on every backend");

const dn_backend_type *dn_backend_type_at(size_t index)
{
    return index < TYPE_COUNT ? types[index] : NULL;
}

dunnage_status dn_backends_list(dn_device_list *list)
{
    for (size_t i = 0; i < TYPE_COUNT; i++)
        DN_TRY(types[i]->list(list));
    return DUNNAGE_OK;
}

/* The backend that a profile is for, unless the caller names another. */
static const dn_backend_type *profile_type(void)
{
    size_t i = 0;
    while (i + 1 < TYPE_COUNT && !types[i]->takes_profiles)
        i++;
    return types[i];
}

/* Whether `id` is NAME or NAME:N for this backend, and if so which device it asks for. */
static bool parse_id(const dn_backend_type *type, const char *id, int *index)
{
    const size_t length = strlen(type->name);
    if (strncmp(id, type->name, length) != 0)
        return false;
    *index = DN_BEST_DEVICE;
    if (id[length] != ':' || !type->numbered)
        return id[length] == '\0';

    const char *digits = id + length + 1;
    const size_t count = strlen(digits);
    if (count == 0 || count > MOST_DIGITS || strspn(digits, "0123456789") != count)
        return false;
    *index = (int)strtol(digits, NULL, 10);
    return true;
}

static dunnage_status refuse_id(const char *id)
{
    char expected[256] = "auto";
    for (size_t i = 0; i < TYPE_COUNT; i++) {
        const char *name = types[i]->name, *last_joint = i + 1 == TYPE_COUNT ? " or" : ",";
        const size_t used = strlen(expected), room = sizeof expected - used;
        if (types[i]->numbered)
            snprintf(expected + used, room, ", %s%s %s:N", name, last_joint, name);
        else
            snprintf(expected + used, room, "%s %s", last_joint, name);
    }
    return DN_FAIL(DUNNAGE_INVALID_ARGUMENT, "unknown device \"%.100s\"; expected %s", id,
                   expected);
}

static dunnage_status open_best(const dunnage_device_options *options, dn_pool *pool,
                                dn_backend **backend)
{
    if (options->profile)
        return profile_type()->open(DN_BEST_DEVICE, options, pool, backend);
    for (size_t i = HOST + 1; i < TYPE_COUNT; i++) {
        const dunnage_status status = types[i]->open(DN_BEST_GPU, options, pool, backend);
        if (status != DUNNAGE_NO_DEVICE)
            return status;
    }
    return types[HOST]->open(DN_BEST_DEVICE, options, pool, backend);
}

dunnage_status dn_backend_open(const char *id, const dunnage_device_options *options, dn_pool *pool,
                               dn_backend **backend)
{
    if (!id || strcmp(id, "auto") == 0)
        return open_best(options, pool, backend);
    for (size_t i = 0; i < TYPE_COUNT; i++) {
        int index;
        if (parse_id(types[i], id, &index))
            return types[i]->open(index, options, pool, backend);
    }
    return refuse_id(id);
}

void dn_backend_run_on_host(const dn_work *work)
{
    dn_cpu_run_alone(work);
}

/* A plan depends only on a backend's type, its limits and the sizes of its memory. So the host's
 * backend can supply the rest of a device. */
dunnage_status dn_backend_open_stand_in(const dunnage_device_profile *profile, dn_pool *pool,
                                        dn_backend **backend)
{
    dunnage_device_profile table;
    DN_TRY(dn_profile_read(profile, &table));
    DN_TRY(types[HOST]->open(DN_BEST_DEVICE, &(dunnage_device_options){0}, pool, backend));
    (*backend)->type = profile_type();
    (*backend)->limits = NULL;

    dunnage_device_info *info = &(*backend)->info;
    *info = (dunnage_device_info){.driver = "profile", .kind = table.kind};
    snprintf(info->id, sizeof info->id, "%s", (*backend)->type->name);
    snprintf(info->name, sizeof info->name, "%s", table.name);
    for (uint32_t heap = 0; heap < table.heap_count; heap++)
        info->largest_allocation = DN_MAX(info->largest_allocation, table.heaps[heap].size);
    uint64_t *memory = &(*backend)->memory->table.heaps[0].size;
    *memory = 0;
    for (uint32_t type = 0; type < table.type_count; type++) {
        if (dn_type_has(&table, (int)type, DN_TYPE_LOCAL))
            *memory = DN_MAX(*memory, table.heaps[table.types[type].heap].size);
    }
    if (table.largest_allocation)
        info->largest_allocation = table.largest_allocation;
    return DUNNAGE_OK;
}
