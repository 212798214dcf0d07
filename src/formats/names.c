#include "formats/names.h"

#include "base/hash.h"

#include <stdlib.h>

enum { FIRST_SLOT_COUNT = 64 };

static uint32_t *slot_for(const dn_names *names, dn_bytes text)
{
    for (size_t i = dn_hash_bytes(names->seed, text.data, text.size);; i++) {
        uint32_t *slot = &names->slots[i & (names->slot_count - 1)];
        if (!*slot || dn_text_equal(names->texts.items[*slot - 1], text))
            return slot;
    }
}

uint32_t dn_names_find(const dn_names *names, dn_bytes text)
{
    const uint32_t slot = names->slots ? *slot_for(names, text) : 0;
    return slot ? slot - 1 : DN_NO_NAME;
}

static dunnage_status grow(dn_names *names)
{
    const size_t count = names->slots ? names->slot_count * 2 : FIRST_SLOT_COUNT;
    uint32_t *slots = calloc(count, sizeof *slots);
    if (!slots)
        return DN_FAIL_MEMORY();
    free(names->slots);
    names->slots = slots;
    names->slot_count = count;
    names->seed = dn_hash_mix(dn_clock_now());
    for (uint32_t i = 0; i < names->texts.count; i++)
        *slot_for(names, names->texts.items[i]) = i + 1;
    return DUNNAGE_OK;
}

dunnage_status dn_names_add(dn_names *names, dn_bytes text, uint32_t *number)
{
    if (names->texts.count * 2 >= names->slot_count)
        DN_TRY(grow(names));
    uint32_t *slot = slot_for(names, text);
    if (!*slot) {
        DN_TRY(DN_ARRAY_PUSH(&names->texts, text));
        *slot = (uint32_t)names->texts.count;
    }
    *number = *slot - 1;
    return DUNNAGE_OK;
}

void dn_names_free(dn_names *names)
{
    free(names->texts.items);
    free(names->slots);
}
