/* Decides what is left of a function once its constants are known. All control flow that still has
 * a choice stays, and with it whatever that or an effect depends on. */
#include "backend/vulkan/spirv/instance.h"

#include <string.h>

/* Whether the value is constant throughout. */
static bool is_constant(const dn_spirv_instance *self, uint32_t id)
{
    const uint32_t count = dn_spirv_facts(self, id)->cells;
    const dn_spirv_cell *cells = dn_spirv_cells(self, id);
    for (uint32_t i = 0; i < count; i++) {
        if (cells[i] < 0)
            return false;
    }
    return count > 0;
}

/* Whether a store through the pointer can be seen after the function has returned. The caller knows
 * a constant parameter as well as the callee does. */
static bool escapes(const dn_spirv_instance *self, uint32_t pointer)
{
    const uint32_t variable = dn_spirv_facts(self, pointer)->variable;
    if (!variable)
        return true;
    return dn_spirv_opcode(dn_spirv_facts(self, variable)->definition) == SpvOpFunctionParameter &&
           !is_constant(self, variable);
}

static bool has_effect(dn_spirv_instance *self, const uint32_t *instruction)
{
    const uint32_t opcode = dn_spirv_opcode(instruction);
    if (opcode == SpvOpStore)
        return escapes(self, instruction[1]);
    if (opcode == SpvOpFunctionCall)
        return dn_spirv_local_of(self, instruction[2])->callee->has_effects;
    if (opcode == SpvOpExtInst)
        return dn_spirv_facts(self, instruction[dn_spirv_length(instruction) - 1])->variable;
    return (opcode >= SpvOpControlBarrier && opcode <= SpvOpAtomicXor) ||
           opcode == DN_SPIRV_MATRIX_STORE;
}

static bool is_needed(dn_spirv_instance *self, const uint32_t *instruction)
{
    const uint32_t opcode = dn_spirv_opcode(instruction);
    if (has_effect(self, instruction))
        return true;
    if (opcode == SpvOpStore)
        return dn_spirv_local_of(self, dn_spirv_facts(self, instruction[1])->variable)->live;
    if (opcode == SpvOpFunctionCall || dn_spirv_is_pure(instruction))
        return dn_spirv_local_of(self, instruction[2])->live;
    return true;
}

/* A loop must keep its back edge, even one that is never taken. */
static uint32_t folded_target(const dn_spirv_instance *self, uint32_t block)
{
    const uint32_t *end = dn_spirv_facts(self, block)->end;
    const uint32_t sole = dn_spirv_sole_target(self, end);
    const bool goes_back = sole && dn_spirv_opcode(end) == SpvOpBranchConditional &&
                           dn_spirv_facts(self, end[2])->definition < end;
    return goes_back ? 0 : sole;
}

static uint32_t live_arguments(dn_spirv_instance *self, const uint32_t *call, uint32_t *room)
{
    const dn_spirv_instance *callee = dn_spirv_local_of(self, call[2])->callee;
    uint32_t length = 4;
    for (uint32_t word = 4; word < dn_spirv_length(call); word++) {
        if (callee->locals[word - 3].live) /* Parameters are its first locals. */
            room[length++] = call[word];
    }
    return length;
}

static uint32_t live_sources(dn_spirv_instance *self, uint32_t block, const uint32_t *phi,
                             uint32_t *room)
{
    uint32_t length = 3;
    for (uint32_t word = 3; word < dn_spirv_length(phi); word += 2) {
        if (dn_spirv_flows(self, phi[word + 1], block)) {
            room[length++] = phi[word];
            room[length++] = phi[word + 1];
        }
    }
    return length;
}

const uint32_t *dn_spirv_residue(dn_spirv_instance *self, uint32_t block,
                                 const uint32_t *instruction,
                                 uint32_t room[DN_SPIRV_LONGEST_INSTRUCTION])
{
    if (!is_needed(self, instruction))
        return NULL;
    uint32_t opcode = dn_spirv_opcode(instruction), length = dn_spirv_length(instruction);
    memcpy(room, instruction, length * sizeof *room);
    if (opcode == SpvOpFunctionCall) {
        length = live_arguments(self, instruction, room);
    } else if (opcode == SpvOpPhi) {
        length = live_sources(self, block, instruction, room);
    } else if (opcode == SpvOpSelect && dn_spirv_facts(self, room[3])->cells == 1 &&
               is_constant(self, room[3])) {
        room[3] = room[*dn_spirv_cells(self, room[3]) ? 4 : 5];
        opcode = SpvOpCopyObject;
        length = 4;
    } else if (opcode == SpvOpSelectionMerge && folded_target(self, block)) {
        /* A switch stays, with one case, since that may break out of it. */
        return dn_spirv_opcode(instruction + length) == SpvOpSwitch ? instruction : NULL;
    } else if (opcode == SpvOpSwitch && folded_target(self, block)) {
        room[2] = folded_target(self, block);
        length = 3;
    } else if (opcode == SpvOpBranchConditional && folded_target(self, block)) {
        room[1] = folded_target(self, block);
        opcode = SpvOpBranch;
        length = 2;
    }
    room[0] = dn_spirv_head(opcode, length);
    return room;
}

static void mark_operands(dn_spirv_instance *self, const uint32_t *instruction)
{
    for (uint32_t word = 1; word < dn_spirv_length(instruction); word++) {
        if (!dn_spirv_is_id(instruction, word))
            continue;
        const uint32_t id = instruction[word];
        const dn_spirv_id *facts = dn_spirv_facts(self, id);
        if (!facts->local || self->locals[facts->local].live ||
            (!facts->variable && is_constant(self, id)))
            continue;
        self->locals[facts->local].live = self->changed = true;
    }
}

void dn_spirv_mark(dn_spirv_instance *self)
{
    if (self->marked)
        return;
    self->marked = true;
    do {
        self->changed = false;
        uint32_t block = 0, room[DN_SPIRV_LONGEST_INSTRUCTION];
        DN_SPIRV_EACH (instruction, self->function->definition, self->function->end) {
            if (dn_spirv_opcode(instruction) == SpvOpLabel)
                block = instruction[1];
            if (!block || !dn_spirv_local_of(self, block)->reached)
                continue;
            if (dn_spirv_opcode(instruction) == SpvOpFunctionCall)
                dn_spirv_mark(dn_spirv_local_of(self, instruction[2])->callee);
            self->has_effects |= has_effect(self, instruction);
            const uint32_t *residue = dn_spirv_residue(self, block, instruction, room);
            if (residue)
                mark_operands(self, residue);
        }
    } while (self->changed);
}
