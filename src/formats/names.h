/* Numbers names in the order of their first sight. Zero-initialised, the table is empty. */
#ifndef DN_FORMATS_NAMES_H
#define DN_FORMATS_NAMES_H

#include "base/array.h"
#include "formats/text.h"

#define DN_NO_NAME UINT32_MAX

typedef struct dn_names {
    DN_ARRAY(dn_bytes) texts; /* Borrowed. */
    uint32_t *slots;          /* Open addressing; a name's number plus one, or 0. */
    size_t slot_count;
    uint64_t seed; /* Unknown to the file, so that it cannot choose names that collide. */
} dn_names;

uint32_t dn_names_find(const dn_names *names, dn_bytes text);

/* Finds the name, or adds it. */
dunnage_status dn_names_add(dn_names *names, dn_bytes text, uint32_t *number);

void dn_names_free(dn_names *names);

#endif
