#include "memory_table.h"

#include <inttypes.h>
#include <string.h>

cli_flags_text cli_memory_flags_text(uint32_t flags)
{
    static const char *const names[] = {"device-local",    "host-visible",     "coherent",
                                        "cached",          "lazily allocated", "protected",
                                        "device-coherent", "device-uncached",  "RDMA-capable"};
    cli_flags_text result = {"no properties"};
    size_t length = 0;
    for (size_t bit = 0; bit < sizeof names / sizeof *names; bit++) {
        if (flags >> bit & 1)
            length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%s",
                                       length ? ", " : "", names[bit]);
    }
    return result;
}

static void print_choice(const char *purpose, dn_memory_choice choice)
{
    printf("    %-10s type %-2d  %s\n", purpose, choice.type, choice.reason);
}

static void print_route(const char *purpose, dn_memory_route route)
{
    printf("    %-10s %-7s  %s\n", purpose, route.direct ? "direct" : "staged", route.reason);
}

void cli_print_memory_table(const dunnage_device_profile *table, const dn_memory_choices *choices)
{
    for (uint32_t heap = 0; heap < table->heap_count; heap++) {
        printf("  Heap %" PRIu32 ": %s, %s\n", heap, cli_bytes_text(table->heaps[heap].size).text,
               table->heaps[heap].flags & 1 ? "device-local" : "host memory");
        for (uint32_t type = 0; type < table->type_count; type++) {
            const bool barred = table->buffer_types && !(table->buffer_types >> type & 1);
            if (table->types[type].heap == heap)
                printf("    type %-2" PRIu32 "  %s%s\n", type,
                       cli_memory_flags_text(table->types[type].flags).text,
                       barred ? " (not for buffers)" : "");
        }
    }
    puts("  Placement");
    print_choice("device", choices->device);
    print_choice("upload", choices->upload);
    print_choice("readback", choices->readback);
    printf("  Transfers, on %s\n",
           table->dedicated_transfer_queue ? "a dedicated queue" : "the compute queue");
    print_route("writes", choices->write);
    print_route("reads", choices->read);
}

static json_t *route_json(dn_memory_route route)
{
    return json_pack("{sb ss}", "staged", !route.direct, "reason", route.reason);
}

bool cli_add_memory_table(json_t *object, const dunnage_device_profile *table,
                          const dn_memory_choices *choices)
{
    json_t *heaps = json_array(), *types = json_array();
    int failed = 0;
    for (uint32_t i = 0; i < table->heap_count; i++)
        failed |= json_array_append_new(heaps, json_pack("{sI sI}", "size",
                                                         (json_int_t)table->heaps[i].size, "flags",
                                                         (json_int_t)table->heaps[i].flags));
    for (uint32_t i = 0; i < table->type_count; i++)
        failed |= json_array_append_new(
            types, json_pack("{sI sI}", "propertyFlags", (json_int_t)table->types[i].flags,
                             "heapIndex", (json_int_t)table->types[i].heap));

    failed |= json_object_set_new(object, "memory_heaps", heaps);
    failed |= json_object_set_new(object, "memory_types", types);
    failed |= json_object_set_new(object, "dedicated_transfer_queue",
                                  json_boolean(table->dedicated_transfer_queue));
    failed |=
        json_object_set_new(object, "placement",
                            json_pack("{si si si}", "device", choices->device.type, "upload",
                                      choices->upload.type, "readback", choices->readback.type));
    failed |= json_object_set_new(object, "reasons",
                                  json_pack("{ss ss ss}", "device", choices->device.reason,
                                            "upload", choices->upload.reason, "readback",
                                            choices->readback.reason));
    failed |= json_object_set_new(object, "transfers",
                                  json_pack("{so so}", "upload", route_json(choices->write),
                                            "readback", route_json(choices->read)));
    return !failed;
}
