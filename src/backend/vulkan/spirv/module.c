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
    case OP_UNDEF:
    case OP_EXT_INST:
    case OP_FUNCTION_PARAMETER:
    case OP_VARIABLE:
    case OP_LOAD:
    case OP_ACCESS_CHAIN:
    case OP_PHI:
    case OP_COPY_LOGICAL:
        return VALUE;
    case OP_FUNCTION_END:
    case OP_STORE:
    case OP_CONTROL_BARRIER:
    case OP_MEMORY_BARRIER:
    case OP_ATOMIC_STORE:
        return EFFECT;
    case OP_FUNCTION:
    case OP_FUNCTION_CALL:
        return VALUE_AND_EFFECT;
    default:
        if (between(opcode, OP_VECTOR_EXTRACT_DYNAMIC, OP_COPY_OBJECT) ||
            between(opcode, OP_CONVERT_F_TO_U, OP_BIT_COUNT) ||
            between(opcode, OP_GROUP_ELECT, OP_GROUP_QUAD_SWAP))
            return VALUE;
        if (between(opcode, OP_ATOMIC_LOAD, OP_ATOMIC_XOR))
            return VALUE_AND_EFFECT;
        return between(opcode, OP_LOOP_MERGE, OP_UNREACHABLE) ? EFFECT : UNKNOWN;
    }
}

uint32_t dn_spirv_result(const uint32_t *instruction)
{
    const uint32_t opcode = dn_spirv_opcode(instruction);
    return opcode == OP_LABEL ? instruction[1] : role_of(opcode) == EFFECT ? 0 : instruction[2];
}

bool dn_spirv_is_pure(const uint32_t *instruction)
{
    return role_of(dn_spirv_opcode(instruction)) == VALUE;
}

bool dn_spirv_is_id(const uint32_t *instruction, uint32_t word)
{
    const uint32_t opcode = dn_spirv_opcode(instruction);
    switch (opcode) {
    case OP_SELECTION_MERGE:
        return word < 2;
    case OP_STORE:
    case OP_LOOP_MERGE:
        return word < 3;
    case OP_LOAD:
    case OP_COMPOSITE_EXTRACT:
    case OP_BRANCH_CONDITIONAL:
        return word < 4;
    case OP_VECTOR_SHUFFLE:
    case OP_COMPOSITE_INSERT:
        return word < 5;
    case OP_FUNCTION:
    case OP_VARIABLE:
        return word != 3;
    case OP_EXT_INST:
    case OP_GROUP_BALLOT_BIT_COUNT:
        return word != 4;
    case OP_SWITCH:
        return word == 1 || word % 2 == 0;
    default:
        return word != 4 || !between(opcode, OP_GROUP_I_ADD, OP_GROUP_LOGICAL_XOR);
    }
}

bool dn_spirv_enter(const dn_spirv_module *module, uint32_t member, uint32_t *type, uint32_t *cell)
{
    const uint32_t *definition = module->ids[*type].definition;
    if (dn_spirv_opcode(definition) == OP_TYPE_VECTOR && member < definition[3]) {
        *type = definition[2];
        *cell += member;
        return true;
    }
    if (dn_spirv_opcode(definition) != OP_TYPE_STRUCT)
        return false;
    for (uint32_t i = 0; i < member; i++)
        *cell += module->ids[definition[2 + i]].cells;
    *type = definition[2 + member];
    return true;
}

static uint32_t cells_of_type(const dn_spirv_module *module, const uint32_t *type)
{
    if (dn_spirv_opcode(type) != OP_TYPE_STRUCT)
        return dn_spirv_opcode(type) == OP_TYPE_VECTOR ? type[3] : 1;
    uint32_t cells = 0;
    for (uint32_t word = 2; word < dn_spirv_length(type); word++)
        cells += module->ids[type[word]].cells;
    return cells;
}

static void read_declaration(dn_spirv_module *module, const uint32_t *declaration)
{
    const uint32_t opcode = dn_spirv_opcode(declaration);
    if (opcode == OP_TYPE_FORWARD_POINTER) {
        module->ids[declaration[1]].cells = 1;
    } else if (between(opcode, OP_TYPE_VOID, OP_TYPE_FUNCTION)) {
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
    const bool local = dn_spirv_opcode(pointer) == OP_TYPE_POINTER && pointer[2] == CLASS_FUNCTION;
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
        pointer->blurred = dn_spirv_opcode(index) != OP_CONSTANT ||
                           !dn_spirv_enter(module, index[3], &type, &pointer->first_cell);
    }
    pointer->cells = base->blurred ? base->cells : module->ids[type].cells;
}

static void read_result(dn_spirv_module *module, dn_spirv_id *function, const uint32_t *instruction)
{
    const uint32_t opcode = dn_spirv_opcode(instruction), id = dn_spirv_result(instruction);
    dn_spirv_id *value = &module->ids[id];
    value->definition = instruction;
    value->local = opcode == OP_FUNCTION ? 0 : ++function->local_count;
    if (opcode == OP_LABEL)
        return;
    value->type = instruction[1];
    const uint32_t pointee = local_pointee(module, value->type);
    if (pointee && opcode == OP_ACCESS_CHAIN) {
        follow_chain(module, instruction, value);
        return;
    }
    value->variable = pointee ? id : 0;
    value->first_cell = function->cell_count;
    function->cell_count += value->cells = module->ids[pointee ? pointee : value->type].cells;
    if (opcode == OP_FUNCTION_PARAMETER)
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
        if (opcode == OP_FUNCTION)
            function = instruction[2];
        else if (opcode == OP_FUNCTION_END)
            module->ids[function].end = instruction;
        else if (opcode == OP_LABEL)
            block = instruction[1];
        else if (opcode == OP_LOOP_MERGE)
            module->ids[instruction[2]].loop = block;
        else if (between(opcode, OP_BRANCH, OP_UNREACHABLE))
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
    const uint32_t *entry = find_first(words + HEADER_WORDS, OP_ENTRY_POINT, OP_ENTRY_POINT);
    *module =
        (dn_spirv_module){.words = words,
                          .decorations = find_first(entry, OP_DECORATE, OP_MEMBER_DECORATE),
                          .declarations = find_first(entry, OP_TYPE_VOID, OP_TYPE_FORWARD_POINTER),
                          .functions = find_first(entry, OP_FUNCTION, OP_FUNCTION),
                          .entry = entry[2],
                          .ids = calloc(words[BOUND_WORD], sizeof *module->ids)};
    if (!module->ids)
        return DN_FAIL_MEMORY();
    DN_SPIRV_EACH (decoration, module->decorations, module->declarations)
        module->ids[decoration[1]].decorated = true;
    DN_SPIRV_EACH (declaration, module->declarations, module->functions)
        read_declaration(module, declaration);
    return read_functions(module, words + count);
}
