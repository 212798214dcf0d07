/* Device profiles by name, or as JSON under Vulkan's own field names. */
#include "device.h"

#include <math.h>
#include <string.h>

/* The first failure is printed; what is read after it is zero, and is not used. */
typedef struct profile_reader {
    const char *path;
    int status;
} profile_reader;

static void refuse(profile_reader *from, const char *name, const char *expected)
{
    if (!from->status)
        from->status = cli_fail("%s: %s must be %s", from->path, name, expected);
}

static uint64_t number(profile_reader *from, const json_t *value, const char *name, uint64_t most)
{
    /* Scripts write 4e9 and 4096.0 too. */
    const double real = json_real_value(value);
    const bool whole = json_is_real(value) && fabs(real) <= 0x1p53 && real == floor(real);
    const json_int_t integer = whole ? (json_int_t)real : json_integer_value(value);
    if ((whole || json_is_integer(value)) && integer >= 0 && (uint64_t)integer <= most)
        return (uint64_t)integer;
    refuse(from, name, most == UINT32_MAX ? "a whole number below 2^32" : "a whole number");
    return 0;
}

static uint64_t field(profile_reader *from, const json_t *object, const char *name, uint64_t most)
{
    return number(from, json_object_get(object, name), name, most);
}

static uint64_t optional_field(profile_reader *from, const json_t *object, const char *name,
                               uint64_t most)
{
    return json_object_get(object, name) ? field(from, object, name, most) : 0;
}

static void read_identity(profile_reader *from, const json_t *root, dunnage_device_profile *profile)
{
    const char *name = json_string_value(json_object_get(root, "deviceName"));
    if (!name || strlen(name) >= sizeof profile->name)
        refuse(from, "deviceName", "a string of at most 255 bytes");
    else
        memcpy(profile->name, name, strlen(name));
    /* It is printed, and must not break a line or drive a terminal. */
    for (char *c = profile->name; *c; c++) {
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    }

    const char *type = json_string_value(json_object_get(root, "deviceType"));
    for (int kind = DUNNAGE_DEVICE_DISCRETE_GPU; type && kind <= DUNNAGE_DEVICE_SOFTWARE; kind++) {
        if (strcmp(type, cli_device_kind_name(kind)) == 0)
            profile->kind = kind;
    }
    if (profile->kind == DUNNAGE_DEVICE_CPU)
        refuse(from, "deviceType", "\"discrete\", \"integrated\" or \"software\"");

    const json_t *dedicated = json_object_get(root, "dedicatedTransferQueue");
    if (dedicated && !json_is_boolean(dedicated))
        refuse(from, "dedicatedTransferQueue", "true or false");
    profile->dedicated_transfer_queue = json_is_true(dedicated);
}

static void read_table(profile_reader *from, const json_t *root, dunnage_device_profile *profile)
{
    const json_t *heaps = json_object_get(root, "memoryHeaps");
    const json_t *types = json_object_get(root, "memoryTypes");
    if (!json_array_size(heaps) || json_array_size(heaps) > DUNNAGE_MAX_HEAPS)
        refuse(from, "memoryHeaps", "a list of 1 to 16 heaps");
    if (!json_array_size(types) || json_array_size(types) > DUNNAGE_MAX_MEMORY_TYPES)
        refuse(from, "memoryTypes", "a list of 1 to 32 types");
    if (from->status)
        return;

    size_t i;
    const json_t *entry;
    json_array_foreach(heaps, i, entry)
    {
        profile->heaps[i].size = field(from, entry, "size", UINT64_MAX);
        profile->heaps[i].flags = (uint32_t)field(from, entry, "flags", UINT32_MAX);
        profile->heap_count++;
    }
    json_array_foreach(types, i, entry)
    {
        profile->types[i].flags = (uint32_t)field(from, entry, "propertyFlags", UINT32_MAX);
        profile->types[i].heap = (uint32_t)field(from, entry, "heapIndex", UINT32_MAX);
        profile->type_count++;
    }
    profile->buffer_types = (uint32_t)optional_field(from, root, "memoryTypeBits", UINT32_MAX);
}

static void read_limits(profile_reader *from, const json_t *limits, dunnage_device_profile *profile)
{
    if (limits && !json_is_object(limits))
        refuse(from, "limits", "an object");
    const uint64_t allocation = optional_field(from, limits, "maxMemoryAllocationSize", UINT64_MAX);
    const uint64_t buffer = optional_field(from, limits, "maxBufferSize", UINT64_MAX);
    profile->largest_allocation =
        !allocation || (buffer && buffer < allocation) ? buffer : allocation;
    profile->allocation_count =
        optional_field(from, limits, "maxMemoryAllocationCount", UINT32_MAX);
    profile->non_coherent_atom = optional_field(from, limits, "nonCoherentAtomSize", UINT64_MAX);
    profile->storage_buffer_range =
        optional_field(from, limits, "maxStorageBufferRange", UINT32_MAX);
    profile->storage_buffer_alignment =
        optional_field(from, limits, "minStorageBufferOffsetAlignment", UINT64_MAX);
    profile->push_constant_bytes =
        (uint32_t)optional_field(from, limits, "maxPushConstantsSize", UINT32_MAX);

    static const char groups_name[] = "maxComputeWorkGroupCount";
    const json_t *groups = json_object_get(limits, groups_name);
    if (groups && json_array_size(groups) != 3)
        refuse(from, groups_name, "a list of three numbers");
    for (size_t axis = 0; groups && axis < 3; axis++)
        profile->workgroup_count[axis] =
            (uint32_t)number(from, json_array_get(groups, axis), groups_name, UINT32_MAX);
}

static int read_file(const char *path, dunnage_device_profile *profile)
{
    json_t *root = cli_read_json(path, "a device profile");
    if (!root)
        return CLI_FAILURE;

    profile_reader from = {.path = path};
    *profile = (dunnage_device_profile){.struct_size = sizeof *profile};
    if (!json_is_object(root))
        refuse(&from, "a device profile", "an object");
    read_identity(&from, root, profile);
    read_table(&from, root, profile);
    read_limits(&from, json_object_get(root, "limits"), profile);
    json_decref(root);

    dn_memory_choices choices;
    if (!from.status && dn_memory_explain(profile, &choices))
        return cli_fail("%s: %s", path, dunnage_error_message());
    return from.status;
}

/* A file comes first, so that a new name never changes what a command means. */
static bool is_name(const char *text)
{
    const dn_path_kind kind = dn_path_kind_of(text);
    return !strchr(text, '.') && dn_path_name(text) == text &&
           (kind == DN_PATH_ABSENT || kind == DN_PATH_FOLDER);
}

int cli_read_profile(const char *name_or_path, dunnage_device_profile *profile)
{
    if (!is_name(name_or_path))
        return read_file(name_or_path, profile);
    profile->struct_size = sizeof *profile;
    return dunnage_gpu_get_profile(name_or_path, profile) ? cli_fail_library() : CLI_SUCCESS;
}
