/* Given constants that are the same bytes become one value, whatever their types and shapes. Later
 * passes then see all of a table's readers, and do not copy it for some of them. */
#include "graph/passes/passes.h"

#include <stdlib.h>
#include <string.h>

/* As a workspace tells constants apart: copies by their content, and the rest by their address. */
static int compare_bytes(const dn_value *a, const dn_value *b)
{
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    if (a->owns_data != b->owns_data)
        return a->owns_data ? 1 : -1;
    if (a->owns_data)
        return memcmp(a->data, b->data, a->size);
    return ((uintptr_t)a->data > (uintptr_t)b->data) - ((uintptr_t)a->data < (uintptr_t)b->data);
}

typedef struct given {
    const dn_value *value;
    uint32_t number;
} given;

static int compare_given(const void *left, const void *right)
{
    const given *a = left, *b = right;
    const int order = compare_bytes(a->value, b->value);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

/* Gives each value the first one that has its bytes. */
static void find_originals(const dn_ir *ir, given *sorted, uint32_t *originals)
{
    size_t count = 0;
    for (uint32_t v = 0; v < ir->values.count; v++) {
        const dn_value *value = &ir->values.items[v];
        originals[v] = v;
        if (value->kind == DN_VALUE_GIVEN && value->data)
            sorted[count++] = (given){value, v};
    }
    qsort(sorted, count, sizeof *sorted, compare_given);
    for (size_t i = 1; i < count; i++) {
        if (compare_bytes(sorted[i - 1].value, sorted[i].value) == 0)
            originals[sorted[i].number] = originals[sorted[i - 1].number];
    }
}

static dunnage_status redirect(dn_stored_term *stored, const uint32_t *originals)
{
    bool changed = false;
    for (int i = 0; i < stored->operand_count; i++) {
        changed |= stored->values[i] != originals[stored->values[i]];
        stored->values[i] = originals[stored->values[i]];
    }
    if (!changed || !stored->job)
        return DUNNAGE_OK;
    /* What a term may overwrite depends on which of its operands are one value. */
    dn_term term;
    dn_term_load(stored, &term);
    return dn_term_store(&term, stored);
}

dunnage_status dn_pass_duplicates(dn_ir *ir)
{
    given *sorted = DN_TABLE(given, ir->values.count);
    uint32_t *originals = DN_TABLE(uint32_t, ir->values.count);
    dunnage_status status = sorted && originals ? DUNNAGE_OK : DN_FAIL_MEMORY();
    if (!status)
        find_originals(ir, sorted, originals);
    for (size_t n = 0; n < ir->nodes.count; n++) {
        const dn_node *node = &ir->nodes.items[n];
        for (size_t t = 0; !status && t < node->term_count; t++)
            status = redirect(&node->terms[t], originals);
    }
    free(sorted);
    free(originals);
    return status;
}
