/* A device's memory table and the choices made from it, as `devices` and `doctor` show them. */
#ifndef CLI_MEMORY_TABLE_H
#define CLI_MEMORY_TABLE_H

#include "cli.h"

typedef struct cli_flags_text {
    char text[192];
} cli_flags_text;

/* "device-local, host-visible" */
cli_flags_text cli_memory_flags_text(uint32_t flags);

void cli_print_memory_table(const dunnage_device_profile *table, const dn_memory_choices *choices);

/* Adds the same to an object. False for lack of memory. */
bool cli_add_memory_table(json_t *object, const dunnage_device_profile *table,
                          const dn_memory_choices *choices);

#endif
