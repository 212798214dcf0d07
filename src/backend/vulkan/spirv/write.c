/* Writes the new module: the old one's declarations, and a function for each live instance. */
#include "backend/vulkan/spirv/instance.h"

#include <stdlib.h>
#include <string.h>

typedef struct writer {
    const dn_spirv_module *module;
    dn_spirv_words *head, declarations, code; /* The head ends with the decorations. */
    dn_spirv_instance *last_named;            /* The end of the list of those to write. */
    uint32_t next_id;
    dunnage_status status; /* Once it is a failure, nothing more is written. */
} writer;

static void append(writer *w, dn_spirv_words *to, const uint32_t *words, size_t count)
{
    if (!w->status)
        w->status = DN_ARRAY_RESERVE(to, to->count + count);
    for (size_t i = 0; !w->status && i < count; i++)
        to->items[to->count++] = words[i];
}

static void emit(writer *w, dn_spirv_words *to, const uint32_t *instruction)
{
    append(w, to, instruction, dn_spirv_length(instruction));
}

/* The id of a declaration like this one, whose own id is to go in word `at`. */
static uint32_t declare(writer *w, uint32_t *wanted, uint32_t at)
{
    const dn_spirv_words *all = &w->declarations;
    DN_SPIRV_EACH (known, all->items, all->items + all->count) {
        if (known[0] != wanted[0])
            continue;
        wanted[at] = known[at];
        if (memcmp(known, wanted, dn_spirv_length(wanted) * sizeof *wanted) == 0)
            return known[at];
    }
    wanted[at] = w->next_id++;
    emit(w, &w->declarations, wanted);
    return wanted[at];
}

static uint32_t declare_constant(writer *w, uint32_t type, const dn_spirv_cell *cells)
{
    const uint32_t *definition = w->module->ids[type].definition;
    const uint32_t kind = dn_spirv_opcode(definition);
    if (kind == SpvOpTypeInt)
        return declare(w, (uint32_t[]){dn_spirv_head(SpvOpConstant, 4), type, 0, (uint32_t)*cells},
                       2);
    if (kind == SpvOpTypeBool) {
        const uint32_t opcode = *cells ? SpvOpConstantTrue : SpvOpConstantFalse;
        return declare(w, (uint32_t[]){dn_spirv_head(opcode, 3), type, 0}, 2);
    }
    const uint32_t count =
        kind == SpvOpTypeVector ? definition[3] : dn_spirv_length(definition) - 2;
    uint32_t words[DN_SPIRV_LONGEST_INSTRUCTION] = {
        dn_spirv_head(SpvOpConstantComposite, 3 + count), type};
    for (uint32_t i = 0; i < count; i++) {
        uint32_t member = type, cell = 0;
        dn_spirv_enter(w->module, i, &member, &cell);
        words[3 + i] = declare_constant(w, member, cells + cell);
    }
    return declare(w, words, 2);
}

static void copy_decorations(writer *w, uint32_t from, uint32_t to)
{
    DN_SPIRV_EACH (decoration, w->module->decorations, w->module->declarations) {
        if (decoration[1] == from) {
            append(w, w->head, (uint32_t[]){decoration[0], to}, 2);
            append(w, w->head, decoration + 2, dn_spirv_length(decoration) - 2);
        }
    }
}

/* What is not live and is named all the same is a constant. */
static uint32_t name_of(writer *w, dn_spirv_instance *self, uint32_t id)
{
    const dn_spirv_id *facts = dn_spirv_facts(self, id);
    dn_spirv_local *local = dn_spirv_local_of(self, id);
    if (!facts->local)
        return id;
    if (!local->name) {
        local->name =
            local->live ? w->next_id++ : declare_constant(w, facts->type, dn_spirv_cells(self, id));
        if (local->live && facts->decorated)
            copy_decorations(w, id, local->name);
    }
    return local->name;
}

static uint32_t name_function(writer *w, dn_spirv_instance *instance)
{
    if (!instance->name) {
        instance->name = w->next_id++;
        w->last_named = w->last_named->next_written = instance;
    }
    return instance->name;
}

static void write_instruction(writer *w, dn_spirv_instance *self, const uint32_t *old)
{
    const bool calls = dn_spirv_opcode(old) == SpvOpFunctionCall;
    dn_spirv_local *result = calls ? dn_spirv_local_of(self, old[2]) : NULL;
    uint32_t words[DN_SPIRV_LONGEST_INSTRUCTION];
    words[0] = old[0];
    for (uint32_t word = 1; word < dn_spirv_length(old); word++) {
        if (calls && word == 2 && !result->live) /* It is made only for its effects. */
            words[word] = w->next_id++;
        else if (calls && word == 3)
            words[word] = name_function(w, result->callee);
        else
            words[word] = dn_spirv_is_id(old, word) ? name_of(w, self, old[word]) : old[word];
    }
    emit(w, &w->code, words);
}

/* Returns the first block. */
static const uint32_t *write_signature(writer *w, dn_spirv_instance *self)
{
    const uint32_t *function = self->function->definition;
    const uint32_t *parameters = function + dn_spirv_length(function), *end = parameters;
    uint32_t type[DN_SPIRV_LONGEST_INSTRUCTION] = {[2] = function[1]}, length = 3;
    for (; dn_spirv_opcode(end) == SpvOpFunctionParameter; end += dn_spirv_length(end)) {
        if (dn_spirv_local_of(self, end[2])->live)
            type[length++] = end[1];
    }
    type[0] = dn_spirv_head(SpvOpTypeFunction, length);
    emit(w, &w->code,
         (uint32_t[]){function[0], function[1], self->name, function[3], declare(w, type, 1)});
    DN_SPIRV_EACH (parameter, parameters, end) {
        if (dn_spirv_local_of(self, parameter[2])->live)
            write_instruction(w, self, parameter);
    }
    return end;
}

/* A block that is never reached must still be there if a loop or a selection names it. */
static void write_stub(writer *w, dn_spirv_instance *self, const uint32_t *label)
{
    const uint32_t loop = dn_spirv_facts(self, label[1])->loop;
    const uint32_t end[] = {
        loop ? dn_spirv_head(SpvOpBranch, 2) : dn_spirv_head(SpvOpUnreachable, 1), loop};
    write_instruction(w, self, label);
    write_instruction(w, self, end);
}

static void write_function(writer *w, dn_spirv_instance *self)
{
    uint32_t block = 0, room[DN_SPIRV_LONGEST_INSTRUCTION];
    DN_SPIRV_EACH (instruction, write_signature(w, self), self->function->end) {
        const bool label = dn_spirv_opcode(instruction) == SpvOpLabel;
        if (label)
            block = instruction[1];
        const dn_spirv_local *state = dn_spirv_local_of(self, block);
        const uint32_t *residue =
            state->reached ? dn_spirv_residue(self, block, instruction, room) : NULL;
        if (residue)
            write_instruction(w, self, residue);
        else if (label && state->live)
            write_stub(w, self, instruction);
    }
    emit(w, &w->code, self->function->end);
}

dunnage_status dn_spirv_write(const dn_spirv_analysis *analysis, dn_spirv_words *result)
{
    const dn_spirv_module *module = &analysis->module;
    writer w = {module, result, .last_named = analysis->entry,
                .next_id = module->words[DN_SPIRV_BOUND_WORD]};
    const size_t likely = 4 * (size_t)(module->functions - module->words);
    if (DN_ARRAY_RESERVE(result, likely) || DN_ARRAY_RESERVE(&w.declarations, likely) ||
        DN_ARRAY_RESERVE(&w.code, likely))
        w.status = DUNNAGE_OUT_OF_MEMORY;
    append(&w, result, module->words, DN_SPIRV_HEADER_WORDS);
    DN_SPIRV_EACH (instruction, module->words + DN_SPIRV_HEADER_WORDS, module->declarations) {
        const uint32_t opcode = dn_spirv_opcode(instruction);
        const bool of_local = opcode == SpvOpDecorate && module->ids[instruction[1]].local;
        if (opcode != SpvOpName && opcode != SpvOpMemberName && !of_local)
            emit(&w, result, instruction);
    }
    append(&w, &w.declarations, module->declarations,
           (size_t)(module->functions - module->declarations));
    analysis->entry->name = module->entry;
    for (dn_spirv_instance *next = analysis->entry; next && !w.status; next = next->next_written)
        write_function(&w, next);

    append(&w, result, w.declarations.items, w.declarations.count);
    append(&w, result, w.code.items, w.code.count);
    if (!w.status)
        result->items[DN_SPIRV_BOUND_WORD] = w.next_id;
    free(w.declarations.items);
    free(w.code.items);
    return w.status;
}
