#include "backend/vulkan/spirv/module.h"

#include <stdlib.h>

typedef enum role { UNKNOWN, VALUE, EFFECT, VALUE_AND_EFFECT } role;

static bool between(uint32_t opcode, uint32_t first, uint32_t last)
{
    return first <= opcode && opcode <= last;
}

static role role_of(uint32_t opcode)
{
    switch (opcode) {
    case SpvOpUndef:
    case SpvOpExtInst:
    case SpvOpFunctionParameter:
    case SpvOpVariable:
    case SpvOpLoad:
    case SpvOpAccessChain:
    case SpvOpPhi:
    case SpvOpCopyLogical:
    case DN_SPIRV_MATRIX_LOAD:
    case DN_SPIRV_MATRIX_MULTIPLY_ADD:
    case DN_SPIRV_MATRIX_LENGTH:
        return VALUE;
    case SpvOpFunctionEnd:
    case SpvOpStore:
    case SpvOpControlBarrier:
    case SpvOpMemoryBarrier:
    case SpvOpAtomicStore:
    case DN_SPIRV_MATRIX_STORE:
        return EFFECT;
    case SpvOpFunction:
    case SpvOpFunctionCall:
        return VALUE_AND_EFFECT;
    default:
        if (between(opcode, SpvOpVectorExtractDynamic, SpvOpTranspose) ||
            between(opcode, SpvOpConvertFToU, SpvOpBitCount) ||
            between(opcode, SpvOpGroupNonUniformElect, SpvOpGroupNonUniformQuadSwap))
            return VALUE;
        if (between(opcode, SpvOpAtomicLoad, SpvOpAtomicXor))
            return VALUE_AND_EFFECT;
        return between(opcode, SpvOpLoopMerge, SpvOpUnreachable) ? EFFECT : UNKNOWN;
    }
}

uint32_t dn_spirv_result(const uint32_t *instruction)
{
    const uint32_t opcode = dn_spirv_opcode(instruction);
    return opcode == SpvOpLabel ? instruction[1] : role_of(opcode) == EFFECT ? 0 : instruction[2];
}

bool dn_spirv_is_pure(const uint32_t *instruction)
{
    return role_of(dn_spirv_opcode(instruction)) == VALUE;
}

bool dn_spirv_is_id(const uint32_t *instruction, uint32_t word)
{
    const uint32_t opcode = dn_spirv_opcode(instruction);
    switch (opcode) {
    case SpvOpSelectionMerge:
        return word < 2;
    case SpvOpStore:
    case SpvOpLoopMerge:
        return word < 3;
    case SpvOpLoad:
    case SpvOpCompositeExtract:
    case SpvOpBranchConditional:
        return word < 4;
    case SpvOpVectorShuffle:
    case SpvOpCompositeInsert:
    case DN_SPIRV_MATRIX_STORE:
        return word < 5;
    case DN_SPIRV_MATRIX_LOAD:
    case DN_SPIRV_MATRIX_MULTIPLY_ADD:
        return word < 6;
    case SpvOpFunction:
    case SpvOpVariable:
        return word != 3;
    case SpvOpExtInst:
    case SpvOpGroupNonUniformBallotBitCount:
        return word != 4;
    case SpvOpSwitch:
        return word == 1 || word % 2 == 0;
    default:
        return word != 4 ||
               !between(opcode, SpvOpGroupNonUniformIAdd, SpvOpGroupNonUniformLogicalXor);
    }
}

bool dn_spirv_enter(const dn_spirv_module *module, uint32_t member, uint32_t *type, uint32_t *cell)
{
    const uint32_t *definition = module->ids[*type].definition;
    if (dn_spirv_opcode(definition) == SpvOpTypeVector && member < definition[3]) {
        *type = definition[2];
        *cell += member;
        return true;
    }
    if (dn_spirv_opcode(definition) != SpvOpTypeStruct)
        return false;
    for (uint32_t i = 0; i < member; i++)
        *cell += module->ids[definition[2 + i]].cells;
    *type = definition[2 + member];
    return true;
}

static uint32_t cells_of_type(const dn_spirv_module *module, const uint32_t *type)
{
    if (dn_spirv_opcode(type) != SpvOpTypeStruct)
        return dn_spirv_opcode(type) == SpvOpTypeVector ? type[3] : 1;
    uint32_t cells = 0;
    for (uint32_t word = 2; word < dn_spirv_length(type); word++)
        cells += module->ids[type[word]].cells;
    return cells;
}

static void read_declaration(dn_spirv_module *module, const uint32_t *declaration)
{
    const uint32_t opcode = dn_spirv_opcode(declaration);
    if (opcode == SpvOpTypeForwardPointer) {
        module->ids[declaration[1]].cells = 1;
    } else if (dn_spirv_is_type(opcode)) {
        module->ids[declaration[1]].definition = declaration;
        module->ids[declaration[1]].cells = cells_of_type(module, declaration);
    } else {
        dn_spirv_id *value = &module->ids[declaration[2]];
        value->definition = declaration;
        value->type = declaration[1];
        value->first_cell = module->cell_count;
        module->cell_count += value->cells = module->ids[value->type].cells;
    }
}

/* 0 unless the type is a pointer to a function's own memory. */
static uint32_t local_pointee(const dn_spirv_module *module, uint32_t type)
{
    const uint32_t *pointer = module->ids[type].definition;
    const bool local =
        dn_spirv_opcode(pointer) == SpvOpTypePointer && pointer[2] == SpvStorageClassFunction;
    return local ? pointer[3] : 0;
}

static void follow_chain(const dn_spirv_module *module, const uint32_t *chain, dn_spirv_id *pointer)
{
    const dn_spirv_id *base = &module->ids[chain[3]];
    uint32_t type = local_pointee(module, base->type);
    pointer->variable = base->variable;
    pointer->first_cell = base->first_cell;
    pointer->blurred = base->blurred;
    for (uint32_t word = 4; !pointer->blurred && word < dn_spirv_length(chain); word++) {
        const uint32_t *index = module->ids[chain[word]].definition;
        pointer->blurred = dn_spirv_opcode(index) != SpvOpConstant ||
                           !dn_spirv_enter(module, index[3], &type, &pointer->first_cell);
    }
    pointer->cells = base->blurred ? base->cells : module->ids[type].cells;
}

static void read_result(dn_spirv_module *module, dn_spirv_id *function, const uint32_t *instruction)
{
    const uint32_t opcode = dn_spirv_opcode(instruction), id = dn_spirv_result(instruction);
    dn_spirv_id *value = &module->ids[id];
    value->definition = instruction;
    value->local = opcode == SpvOpFunction ? 0 : ++function->local_count;
    if (opcode == SpvOpLabel)
        return;
    value->type = instruction[1];
    const uint32_t pointee = local_pointee(module, value->type);
    if (pointee && opcode == SpvOpAccessChain) {
        follow_chain(module, instruction, value);
        return;
    }
    value->variable = pointee ? id : 0;
    value->first_cell = function->cell_count;
    function->cell_count += value->cells = module->ids[pointee ? pointee : value->type].cells;
    if (opcode == SpvOpFunctionParameter)
        function->parameter_cells += value->cells;
}

static dunnage_status read_functions(dn_spirv_module *module, const uint32_t *end)
{
    uint32_t function = 0, block = 0;
    DN_SPIRV_EACH (instruction, module->functions, end) {
        const uint32_t opcode = dn_spirv_opcode(instruction);
        if (role_of(opcode) == UNKNOWN ||
            dn_spirv_length(instruction) > DN_SPIRV_LONGEST_INSTRUCTION)
            return DN_FAIL(DUNNAGE_UNSUPPORTED, "SPIR-V opcode %u cannot be specialised", opcode);
        if (opcode == SpvOpFunction)
            function = instruction[2];
        else if (opcode == SpvOpFunctionEnd)
            module->ids[function].end = instruction;
        else if (opcode == SpvOpLabel)
            block = instruction[1];
        else if (opcode == SpvOpLoopMerge)
            module->ids[instruction[2]].loop = block;
        else if (between(opcode, SpvOpBranch, SpvOpUnreachable))
            module->ids[block].end = instruction;
        if (dn_spirv_result(instruction))
            read_result(module, &module->ids[function], instruction);
    }
    return DUNNAGE_OK;
}

static const uint32_t *find_first(const uint32_t *instruction, uint32_t first, uint32_t last)
{
    while (!between(dn_spirv_opcode(instruction), first, last))
        instruction += dn_spirv_length(instruction);
    return instruction;
}

dunnage_status dn_spirv_module_read(const uint32_t *words, size_t count, dn_spirv_module *module)
{
    const uint32_t *entry =
        find_first(words + DN_SPIRV_HEADER_WORDS, SpvOpEntryPoint, SpvOpEntryPoint);
    *module =
        (dn_spirv_module){.words = words,
                          .decorations = find_first(entry, SpvOpDecorate, SpvOpMemberDecorate),
                          .declarations = find_first(entry, SpvOpTypeVoid, SpvOpTypeForwardPointer),
                          .functions = find_first(entry, SpvOpFunction, SpvOpFunction),
                          .entry = entry[2],
                          .ids = calloc(words[DN_SPIRV_BOUND_WORD], sizeof *module->ids)};
    if (!module->ids)
        return DN_FAIL_MEMORY();
    DN_SPIRV_EACH (decoration, module->decorations, module->declarations)
        module->ids[decoration[1]].decorated = true;
    DN_SPIRV_EACH (declaration, module->declarations, module->functions)
        read_declaration(module, declaration);
    return read_functions(module, words + count);
}
