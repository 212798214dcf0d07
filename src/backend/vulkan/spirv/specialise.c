#include "backend/vulkan/spirv/specialise.h"

#include "backend/vulkan/spirv/instance.h"
#include "base/integer.h"

#include <stdlib.h>

enum { SLAB_WORDS = 1 << 17 };

typedef struct dn_spirv_slab {
    struct dn_spirv_slab *previous;
    size_t free;
    uint64_t words[];
} slab;

void *dn_spirv_allocate(dn_spirv_analysis *analysis, size_t size)
{
    const size_t words = size / sizeof(uint64_t) + 1;
    slab *last = analysis->slabs;
    if (!last || last->free < words) {
        const size_t room = DN_MAX(words, (size_t)SLAB_WORDS);
        last = calloc(1, sizeof *last + room * sizeof *last->words);
        if (!last)
            return NULL;
        *last = (slab){analysis->slabs, room};
        analysis->slabs = last;
    }
    last->free -= words;
    return &last->words[last->free];
}

static void destroy(dn_spirv_analysis *analysis)
{
    for (slab *last = analysis->slabs, *previous; last; last = previous) {
        previous = last->previous;
        free(last);
    }
    free(analysis->module.ids);
}

dunnage_status dn_spirv_specialise(const uint32_t *words, size_t count,
                                   const VkSpecializationInfo *constants, dn_spirv_words *result)
{
    dn_spirv_analysis analysis = {0};
    dunnage_status status = dn_spirv_module_read(words, count, &analysis.module);
    if (!status)
        status = dn_spirv_propagate(&analysis, constants);
    if (!status) {
        dn_spirv_mark(analysis.entry);
        status = dn_spirv_write(&analysis, result);
    }
    destroy(&analysis);
    return status;
}
