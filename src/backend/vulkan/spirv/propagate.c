/* Conditional constant propagation. It assumes the best of every block and cell, and goes over a
 * function until nothing more has to be taken back. */
#include "backend/vulkan/spirv/instance.h"

#include <string.h>

static void meet(dn_spirv_instance *self, dn_spirv_cell *cell, dn_spirv_cell value)
{
    if (value == DN_SPIRV_UNSET || *cell == value || *cell == DN_SPIRV_VARYING)
        return;
    *cell = *cell == DN_SPIRV_UNSET ? value : DN_SPIRV_VARYING;
    self->changed = true;
}

/* What is read before anything has set it counts as varying, and so does all of a NULL `from`. */
static void meet_all(dn_spirv_instance *self, dn_spirv_cell *to, const dn_spirv_cell *from,
                     uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        meet(self, &to[i], from && from[i] >= 0 ? from[i] : DN_SPIRV_VARYING);
}

static void assign(dn_spirv_instance *self, uint32_t id, const dn_spirv_cell *from)
{
    const dn_spirv_id *facts = dn_spirv_facts(self, id);
    meet_all(self, dn_spirv_cells(self, id), facts->blurred ? NULL : from, facts->cells);
}

/* Whether the type is a 32-bit integer, or a vector of them. */
static bool holds_words(const dn_spirv_instance *self, uint32_t type)
{
    const uint32_t *definition = dn_spirv_facts(self, type)->definition;
    if (dn_spirv_opcode(definition) == SpvOpTypeVector)
        definition = dn_spirv_facts(self, definition[2])->definition;
    return dn_spirv_opcode(definition) == SpvOpTypeInt && definition[2] == 32;
}

/* An instruction apart from its words, since OpSpecConstantOp lays them out differently. */
typedef struct operation {
    uint32_t opcode, type, result, count;
    const uint32_t *operands;
} operation;

static void construct(dn_spirv_instance *self, const operation *op)
{
    const uint32_t kind = dn_spirv_opcode(dn_spirv_facts(self, op->type)->definition);
    if (kind != SpvOpTypeVector && kind != SpvOpTypeStruct) {
        assign(self, op->result, NULL);
        return;
    }
    dn_spirv_cell *to = dn_spirv_cells(self, op->result);
    for (uint32_t i = 0; i < op->count; i++) {
        const uint32_t count = dn_spirv_facts(self, op->operands[i])->cells;
        meet_all(self, to, dn_spirv_cells(self, op->operands[i]), count);
        to += count;
    }
}

static const dn_spirv_cell *extract(const dn_spirv_instance *self, const operation *op)
{
    uint32_t type = dn_spirv_facts(self, op->operands[0])->type, cell = 0;
    for (uint32_t i = 1; i < op->count; i++) {
        if (!dn_spirv_enter(&self->analysis->module, op->operands[i], &type, &cell))
            return NULL;
    }
    return dn_spirv_cells(self, op->operands[0]) + cell;
}

static dn_spirv_cell operand_cell(const dn_spirv_instance *self, uint32_t id, uint32_t i)
{
    const dn_spirv_id *facts = dn_spirv_facts(self, id);
    const dn_spirv_cell cell = dn_spirv_cells(self, id)[i < facts->cells ? i : 0];
    return facts->variable ? DN_SPIRV_VARYING : cell;
}

/* Cell i of the result, for the instructions that work on each apart. */
static dn_spirv_cell compute(const dn_spirv_instance *self, const operation *op, uint32_t i)
{
    const uint32_t *in = op->operands;
    if (op->opcode == SpvOpSelect) {
        const dn_spirv_cell condition = operand_cell(self, in[0], i);
        return condition < 0 ? DN_SPIRV_VARYING : operand_cell(self, in[condition ? 1 : 2], i);
    }
    if (op->opcode == SpvOpExtInst && op->count == 4)
        return dn_spirv_fold_function(in[1], operand_cell(self, in[2], i),
                                      operand_cell(self, in[3], i));
    if (op->opcode < SpvOpSNegate || op->opcode > SpvOpNot)
        return DN_SPIRV_VARYING;
    return dn_spirv_fold(op->opcode, operand_cell(self, in[0], i),
                         operand_cell(self, in[op->count - 1], i));
}

static void evaluate(dn_spirv_instance *self, const operation *op)
{
    switch (op->opcode) {
    case SpvOpConstantComposite:
    case SpvOpSpecConstantComposite:
    case SpvOpCompositeConstruct:
        construct(self, op);
        break;
    case SpvOpCompositeExtract:
        assign(self, op->result, extract(self, op));
        break;
    case SpvOpBitcast: {
        const bool kept = holds_words(self, op->type) &&
                          holds_words(self, dn_spirv_facts(self, op->operands[0])->type);
        assign(self, op->result, kept ? dn_spirv_cells(self, op->operands[0]) : NULL);
        break;
    }
    default:
        for (uint32_t i = 0; i < dn_spirv_facts(self, op->result)->cells; i++)
            meet(self, &dn_spirv_cells(self, op->result)[i], compute(self, op, i));
    }
}

static operation operation_of(const uint32_t *instruction)
{
    const bool wrapped = dn_spirv_opcode(instruction) == SpvOpSpecConstantOp;
    const uint32_t first = 3 + wrapped;
    return (operation){wrapped ? instruction[3] : dn_spirv_opcode(instruction), instruction[1],
                       instruction[2], dn_spirv_length(instruction) - first, instruction + first};
}

uint32_t dn_spirv_sole_target(const dn_spirv_instance *self, const uint32_t *end)
{
    const uint32_t opcode = dn_spirv_opcode(end);
    if (opcode != SpvOpBranchConditional && opcode != SpvOpSwitch)
        return 0;
    const dn_spirv_cell selector = *dn_spirv_cells(self, end[1]);
    if (selector < 0)
        return 0;
    if (opcode == SpvOpBranchConditional)
        return end[selector ? 2 : 3];
    for (uint32_t word = 3; word < dn_spirv_length(end); word += 2) {
        if (end[word] == selector)
            return end[word + 1];
    }
    return end[2];
}

bool dn_spirv_flows(dn_spirv_instance *self, uint32_t from, uint32_t to)
{
    if (!dn_spirv_local_of(self, from)->reached)
        return false;
    const uint32_t sole = dn_spirv_sole_target(self, dn_spirv_facts(self, from)->end);
    return !sole || sole == to;
}

static void follow_branch(dn_spirv_instance *self, uint32_t block, const uint32_t *branch)
{
    const uint32_t first = dn_spirv_opcode(branch) == SpvOpBranch ? 1 : 2;
    for (uint32_t word = first; word < dn_spirv_length(branch); word++) {
        if (!dn_spirv_is_id(branch, word) || !dn_spirv_flows(self, block, branch[word]))
            continue;
        dn_spirv_local *target = dn_spirv_local_of(self, branch[word]);
        self->changed |= !target->reached;
        target->reached = true;
    }
}

static dunnage_status run(dn_spirv_instance *self);

static dn_spirv_cell *unset_cells(dn_spirv_analysis *analysis, size_t count)
{
    dn_spirv_cell *cells = dn_spirv_allocate(analysis, count * sizeof *cells);
    for (size_t i = 0; cells && i < count; i++)
        cells[i] = DN_SPIRV_UNSET;
    return cells;
}

static bool has_arguments(const dn_spirv_instance *callee, const dn_spirv_instance *caller,
                          uint32_t count, const uint32_t *arguments)
{
    const dn_spirv_cell *own = callee->arguments;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t cells = dn_spirv_facts(caller, arguments[i])->cells;
        if (memcmp(own, dn_spirv_cells(caller, arguments[i]), cells * sizeof *own) != 0)
            return false;
        own += cells;
    }
    return true;
}

/* Finds or makes the function's instance for what the caller knows of these arguments. */
static dunnage_status instantiate(const dn_spirv_instance *caller, uint32_t id, uint32_t count,
                                  const uint32_t *arguments, dn_spirv_instance **callee)
{
    dn_spirv_instance **list = &caller->analysis->instances[id];
    for (*callee = *list; *callee; *callee = (*callee)->next) {
        if (has_arguments(*callee, caller, count, arguments))
            return DUNNAGE_OK;
    }
    const dn_spirv_id *function = dn_spirv_facts(caller, id);
    dn_spirv_instance *made = dn_spirv_allocate(
        caller->analysis, sizeof *made + (function->local_count + 1) * sizeof *made->locals);
    dn_spirv_cell *cells =
        unset_cells(caller->analysis, function->cell_count + function->parameter_cells);
    if (!made || !cells)
        return DN_FAIL_MEMORY();
    *made = (dn_spirv_instance){caller->analysis, function, *list,
                                .arguments = cells + function->cell_count, .cells = cells};
    *callee = *list = made;
    for (uint32_t i = 0, at = 0; i < count; i++) {
        const uint32_t size = dn_spirv_facts(caller, arguments[i])->cells;
        memcpy(made->arguments + at, dn_spirv_cells(caller, arguments[i]), size * sizeof *cells);
        at += size;
    }
    memcpy(cells + function->cells, made->arguments, function->parameter_cells * sizeof *cells);
    return run(made);
}

/* glslang passes a variable of its own for each argument, so no two parameters share one. */
static dunnage_status call(dn_spirv_instance *self, const uint32_t *instruction)
{
    const uint32_t count = dn_spirv_length(instruction) - 4, *arguments = instruction + 4;
    dn_spirv_instance *callee;
    DN_TRY(instantiate(self, instruction[3], count, arguments, &callee));
    dn_spirv_local_of(self, instruction[2])->callee = callee;
    assign(self, instruction[2], callee->cells);
    const dn_spirv_cell *parameter = callee->cells + callee->function->cells;
    for (uint32_t i = 0; i < count; i++) {
        const dn_spirv_id *argument = dn_spirv_facts(self, arguments[i]);
        for (uint32_t k = 0; argument->variable && k < argument->cells; k++)
            meet(self, &self->cells[argument->first_cell + k], parameter[k]);
        parameter += argument->cells;
    }
    return DUNNAGE_OK;
}

/* Such an instruction may write through a pointer that it is given, as frexp() does. */
static void run_other(dn_spirv_instance *self, const uint32_t *instruction)
{
    for (uint32_t word = 1; word < dn_spirv_length(instruction); word++) {
        if (dn_spirv_is_id(instruction, word) && dn_spirv_facts(self, instruction[word])->variable)
            assign(self, instruction[word], NULL);
    }
    if (dn_spirv_result(instruction)) {
        const operation op = operation_of(instruction);
        evaluate(self, &op);
    }
}

static dunnage_status run_instruction(dn_spirv_instance *self, uint32_t block,
                                      const uint32_t *words)
{
    switch (dn_spirv_opcode(words)) {
    case SpvOpFunctionCall:
        return call(self, words);
    case SpvOpVariable:
        if (dn_spirv_length(words) > 4)
            assign(self, words[2], dn_spirv_cells(self, words[4]));
        break;
    case SpvOpAccessChain:
        if (!dn_spirv_facts(self, words[2])->variable)
            assign(self, words[2], NULL);
        break;
    case SpvOpLoad: {
        const dn_spirv_id *pointer = dn_spirv_facts(self, words[3]);
        const bool followed = pointer->variable && !pointer->blurred;
        assign(self, words[2], followed ? dn_spirv_cells(self, words[3]) : NULL);
        break;
    }
    case SpvOpStore:
        if (dn_spirv_facts(self, words[1])->variable)
            assign(self, words[1], dn_spirv_cells(self, words[2]));
        break;
    case SpvOpPhi:
        for (uint32_t word = 3; word < dn_spirv_length(words); word += 2) {
            if (dn_spirv_flows(self, words[word + 1], block))
                assign(self, words[2], dn_spirv_cells(self, words[word]));
        }
        break;
    case SpvOpReturnValue:
        meet_all(self, self->cells, dn_spirv_cells(self, words[1]), self->function->cells);
        break;
    case SpvOpBranch:
    case SpvOpBranchConditional:
    case SpvOpSwitch:
        follow_branch(self, block, words);
        break;
    default:
        run_other(self, words);
    }
    return DUNNAGE_OK;
}

static dunnage_status run(dn_spirv_instance *self)
{
    do {
        self->changed = false;
        uint32_t block = 0;
        DN_SPIRV_EACH (instruction, self->function->definition, self->function->end) {
            if (dn_spirv_opcode(instruction) == SpvOpLabel) {
                dn_spirv_local_of(self, instruction[1])->reached |= !block;
                block = instruction[1];
                if (!dn_spirv_local_of(self, block)->reached)
                    instruction = dn_spirv_facts(self, block)->end;
            } else if (block) {
                DN_TRY(run_instruction(self, block, instruction));
            }
        }
    } while (self->changed);
    return DUNNAGE_OK;
}

static uint32_t specialization_of(const dn_spirv_module *module,
                                  const VkSpecializationInfo *constants, uint32_t id,
                                  uint32_t value)
{
    DN_SPIRV_EACH (decoration, module->decorations, module->declarations) {
        if (dn_spirv_opcode(decoration) != SpvOpDecorate || decoration[1] != id ||
            decoration[2] != SpvDecorationSpecId)
            continue;
        for (uint32_t i = 0; i < constants->mapEntryCount; i++) {
            const VkSpecializationMapEntry *entry = &constants->pMapEntries[i];
            if (entry->constantID == decoration[3])
                memcpy(&value, (const char *)constants->pData + entry->offset, sizeof value);
        }
    }
    return value;
}

static void declare(dn_spirv_instance *scope, const VkSpecializationInfo *constants,
                    const operation *op)
{
    const dn_spirv_module *module = &scope->analysis->module;
    dn_spirv_cell *cell = dn_spirv_cells(scope, op->result);
    const bool word = holds_words(scope, op->type);
    if (op->opcode == SpvOpConstantTrue || op->opcode == SpvOpConstantFalse)
        *cell = op->opcode == SpvOpConstantTrue;
    else if (op->opcode == SpvOpSpecConstantTrue || op->opcode == SpvOpSpecConstantFalse)
        *cell = specialization_of(module, constants, op->result,
                                  op->opcode == SpvOpSpecConstantTrue) != 0;
    else if (op->opcode == SpvOpConstant && word)
        *cell = op->operands[0];
    else if (op->opcode == SpvOpSpecConstant && word)
        *cell = specialization_of(module, constants, op->result, op->operands[0]);
    else
        evaluate(scope, op);
}

dunnage_status dn_spirv_propagate(dn_spirv_analysis *analysis,
                                  const VkSpecializationInfo *constants)
{
    const dn_spirv_module *module = &analysis->module;
    analysis->cells = unset_cells(analysis, module->cell_count);
    analysis->instances = dn_spirv_allocate(analysis, module->words[DN_SPIRV_BOUND_WORD] *
                                                          sizeof(dn_spirv_instance *));
    if (!analysis->cells || !analysis->instances)
        return DN_FAIL_MEMORY();
    dn_spirv_instance scope = {.analysis = analysis};
    DN_SPIRV_EACH (declaration, module->declarations, module->functions) {
        if (!dn_spirv_is_type(dn_spirv_opcode(declaration))) {
            const operation op = operation_of(declaration);
            declare(&scope, constants, &op);
        }
    }
    return instantiate(&scope, module->entry, 0, NULL, &analysis->entry);
}
