#include "backend/vulkan/spirv/float_controls.h"

#include <string.h>

static dunnage_status insert(dn_spirv_words *module, size_t at, const uint32_t *instruction)
{
    const uint32_t length = dn_spirv_length(instruction);
    DN_TRY(DN_ARRAY_RESERVE(module, module->count + length));
    uint32_t *place = &module->items[at];
    memmove(place + length, place, (module->count - at) * sizeof *place);
    memcpy(place, instruction, length * sizeof *place);
    module->count += length;
    return DUNNAGE_OK;
}

/* Capabilities come first in a module, and execution modes follow the entry point. */
static dunnage_status declare(dn_spirv_words *module, SpvCapability capability,
                              SpvExecutionMode mode, uint32_t widths)
{
    if (!widths)
        return DUNNAGE_OK;
    const uint32_t *entry = module->items + DN_SPIRV_HEADER_WORDS;
    while (dn_spirv_opcode(entry) != SpvOpEntryPoint)
        entry += dn_spirv_length(entry);
    const size_t modes = (size_t)(entry - module->items) + dn_spirv_length(entry);
    const uint32_t function = entry[2];
    for (uint32_t width = 16; width <= 64; width *= 2) {
        const uint32_t words[] = {dn_spirv_head(SpvOpExecutionMode, 4), function, mode, width};
        if (widths & width)
            DN_TRY(insert(module, modes, words));
    }
    return insert(module, DN_SPIRV_HEADER_WORDS,
                  (uint32_t[]){dn_spirv_head(SpvOpCapability, 2), capability});
}

dunnage_status dn_spirv_declare_float_controls(dn_spirv_words *module, uint32_t specials,
                                               uint32_t denormals)
{
    DN_TRY(declare(module, SpvCapabilitySignedZeroInfNanPreserve,
                   SpvExecutionModeSignedZeroInfNanPreserve, specials));
    return declare(module, SpvCapabilityDenormPreserve, SpvExecutionModeDenormPreserve, denormals);
}
