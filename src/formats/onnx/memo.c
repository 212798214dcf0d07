/* What each layer of a model would compute again, such as positions, angles and masks. */
#include "formats/onnx/import.h"

static bool same_recipe(const dn_import_recipe *a, const dn_import_recipe *b)
{
    bool same = a->make == b->make && a->a == b->a && a->b == b->b;
    for (size_t i = 0; same && i < DN_COUNT_OF(a->numbers); i++)
        same = a->numbers[i] == b->numbers[i];
    return same;
}

static void release_entry(dn_onnx_memo *memo, size_t index)
{
    dunnage_tensor_release(memo->entries[index].recipe.a);
    dunnage_tensor_release(memo->entries[index].recipe.b);
    dunnage_tensor_release(memo->entries[index].result);
}

void dn_onnx_memo_free(dn_onnx_memo *memo)
{
    for (size_t i = 0; i < DN_COUNT_OF(memo->entries); i++)
        release_entry(memo, i);
}

dunnage_tensor *dn_import_once(dn_import *node, dn_import_recipe recipe)
{
    dn_onnx_memo *memo = &node->values->memo;
    for (size_t i = 0; !node->status && i < DN_COUNT_OF(memo->entries); i++) {
        if (same_recipe(&memo->entries[i].recipe, &recipe)) {
            node->made = dunnage_tensor_retain(memo->entries[i].result);
            return dn_import_keep(node, DUNNAGE_OK);
        }
    }
    dunnage_tensor *result = node->status ? NULL : recipe.make(node, recipe);
    if (node->status)
        return NULL;
    const size_t oldest = memo->made++ % DN_COUNT_OF(memo->entries);
    dunnage_tensor_retain(recipe.a);
    dunnage_tensor_retain(recipe.b);
    dunnage_tensor_retain(result);
    release_entry(memo, oldest);
    memo->entries[oldest].recipe = recipe;
    memo->entries[oldest].result = result;
    return result;
}
