#include "backend/vulkan/spirv/specialise.h"

#include "backend/vulkan/spirv/instance.h"

#include <stdlib.h>

static void destroy(dn_spirv_analysis *analysis)
{
    for (uint32_t id = 0; analysis->instances && id < analysis->module.words[BOUND_WORD]; id++) {
        for (dn_spirv_instance *instance = analysis->instances[id], *next; instance;
             instance = next) {
            next = instance->next;
            free(instance->cells);
            free(instance);
        }
    }
    free(analysis->instances);
    free(analysis->cells);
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
