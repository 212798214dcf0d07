/* An optional argument is a null address that a flag keeps the shader from following, so not every
 * address in the block is needed. This walks the code in order, through calls, and takes it that
 * loops run and that bounds checks pass. Any other condition may be such a flag. */
#include "backend/vulkan/spirv/push_constants.h"

#include "base/integer.h"

#include <stdlib.h>

/* Calls can multiply a short module into an endless walk. */
enum { MOST_STEPS = 1 << 22, DEEPEST_CALL = 32 };

typedef struct id_state {
    const uint32_t *definition; /* Of a type, a constant or a function. */
    uint32_t size, stride;      /* Of a type, in bytes. */
    bool is_view;               /* A type: DunnageView's block. */

    /* A pointer into the push constants. With no type it points somewhere past its offset. */
    bool in_block;
    uint32_t type, offset;

    uint32_t address, held; /* Sets of at most one: what a value is, and what a variable holds. */
    bool is_bounds_check;
    bool is_exit; /* A label to which a `break` or a `continue` goes. */
} id_state;

typedef struct walker {
    const uint32_t *begin, *types, *end; /* Decorations come before the types. */
    id_state *ids;
    uint64_t steps;
    uint32_t bound;
    uint32_t views; /* The addresses that are loaded as a DunnageView. */
    dn_spirv_push_use *use;
} walker;

/* Id 0 is never valid, and takes what is said of ids out of bounds. */
static id_state *operand(const walker *w, const uint32_t *instruction, uint32_t index)
{
    const uint32_t id = dn_spirv_word(instruction, index);
    return &w->ids[id < w->bound ? id : 0];
}

static bool is_a(const id_state *facts, SpvOp opcode)
{
    return facts->definition && dn_spirv_opcode(facts->definition) == opcode;
}

static uint32_t value_of(const id_state *constant)
{
    return is_a(constant, SpvOpConstant) ? dn_spirv_word(constant->definition, 3) : 0;
}

static uint32_t member_offset(walker *w, uint32_t type, uint32_t member)
{
    for (const uint32_t *at = w->begin; at < w->types && w->steps++ < MOST_STEPS;
         at += dn_spirv_length(at)) {
        if (*at == dn_spirv_head(SpvOpMemberDecorate, 5) && at[1] == type && at[2] == member &&
            at[3] == SpvDecorationOffset)
            return at[4];
    }
    return 0;
}

/* Never too large: a matrix is taken to be packed, and a struct to end with its last member. */
static uint32_t size_of(walker *w, const uint32_t *type)
{
    const uint32_t last = dn_spirv_length(type) - 1;
    switch (dn_spirv_opcode(type)) {
    case SpvOpTypeInt:
    case SpvOpTypeFloat:
        return dn_spirv_word(type, 2) / 8;
    case SpvOpTypeVector:
    case SpvOpTypeMatrix:
        return operand(w, type, 2)->size * dn_spirv_word(type, 3);
    case SpvOpTypeArray:
        return operand(w, type, 1)->stride * (DN_MAX(value_of(operand(w, type, 3)), 1) - 1) +
               operand(w, type, 2)->size;
    case SpvOpTypeStruct:
        return last < 2 ? 0 : member_offset(w, type[1], last - 2) + operand(w, type, last)->size;
    case SpvOpTypePointer:
    case SpvOpTypeForwardPointer:
        return DN_SPIRV_ADDRESS_BYTES;
    default:
        return 0;
    }
}

/* Names may be stripped, so DunnageView is known by its members' places, which never change. */
static bool is_view(walker *w, uint32_t type)
{
    static const uint32_t offsets[] = {0, 8, 12, 16, 20, 68};
    for (uint32_t member = 0; member < DN_COUNT_OF(offsets); member++) {
        if (member_offset(w, type, member) != offsets[member])
            return false;
    }
    return true;
}

static void read_declaration(walker *w, const uint32_t *instruction)
{
    const uint32_t opcode = dn_spirv_opcode(instruction);
    id_state *first = operand(w, instruction, 1), *second = operand(w, instruction, 2);
    if (opcode == SpvOpDecorate) {
        if (dn_spirv_word(instruction, 2) == SpvDecorationArrayStride)
            first->stride = dn_spirv_word(instruction, 3);
    } else if (opcode >= SpvOpTypeVoid && opcode <= SpvOpTypeForwardPointer) {
        w->types = w->types ? w->types : instruction;
        first->definition = instruction;
        first->size = size_of(w, instruction);
        first->is_view = opcode == SpvOpTypeStruct && is_view(w, dn_spirv_word(instruction, 1));
    } else if ((opcode >= SpvOpConstantTrue && opcode <= SpvOpSpecConstantOp) ||
               opcode == SpvOpFunction) {
        second->definition = instruction;
    } else if (opcode == SpvOpVariable && is_a(first, SpvOpTypePointer) &&
               dn_spirv_word(instruction, 3) == SpvStorageClassPushConstant) {
        second->in_block = true;
        second->type = (uint32_t)(operand(w, first->definition, 3) - w->ids);
    }
}

static void note_read(const walker *w, const id_state *pointer)
{
    w->use->end = DN_MAX(w->use->end, (uint64_t)pointer->offset + w->ids[pointer->type].size);
}

static void follow_chain(walker *w, const uint32_t *chain)
{
    id_state *base = operand(w, chain, 3), *pointer = operand(w, chain, 2);
    base->held = 0; /* A part of it may change. */
    pointer->address = base->address;
    pointer->in_block = base->in_block;
    pointer->type = base->type;
    pointer->offset = base->offset;
    for (uint32_t word = 4; pointer->in_block && word < dn_spirv_length(chain); word++) {
        const id_state *type = &w->ids[pointer->type], *index = operand(w, chain, word);
        const bool is_struct = is_a(type, SpvOpTypeStruct);
        if (!is_a(index, SpvOpConstant) || !(is_struct || is_a(type, SpvOpTypeArray))) {
            note_read(w, pointer);
            pointer->type = 0;
            return;
        }
        const uint32_t at = value_of(index);
        pointer->offset += is_struct ? member_offset(w, pointer->type, at) : at * type->stride;
        pointer->type = (uint32_t)(operand(w, type->definition, is_struct ? 2 + at : 2) - w->ids);
    }
}

static void read_load(walker *w, const uint32_t *load)
{
    const id_state *type = operand(w, load, 1), *pointer = operand(w, load, 3);
    id_state *value = operand(w, load, 2);
    value->address = pointer->held;
    if (!pointer->in_block || !pointer->type)
        return;
    note_read(w, pointer);
    const uint32_t place = pointer->offset / DN_SPIRV_ADDRESS_BYTES;
    if (type->size != DN_SPIRV_ADDRESS_BYTES || pointer->offset % DN_SPIRV_ADDRESS_BYTES ||
        place >= DN_SPIRV_MOST_ADDRESSES)
        return;
    value->address = 1U << place;
    if (is_a(type, SpvOpTypePointer) && operand(w, type->definition, 3)->is_view)
        w->views |= value->address;
}

/* Notes where addresses go, and returns the one that the instruction follows, if any. */
static uint32_t track_addresses(walker *w, const uint32_t *instruction, bool optional)
{
    const uint32_t opcode = dn_spirv_opcode(instruction);
    switch (opcode) {
    case SpvOpAccessChain:
    case SpvOpInBoundsAccessChain:
        follow_chain(w, instruction);
        return 0;
    case SpvOpBitcast:
    case SpvOpConvertUToPtr:
    case SpvOpCopyObject:
        operand(w, instruction, 2)->address = operand(w, instruction, 3)->address;
        return 0;
    case SpvOpLoad:
        read_load(w, instruction);
        return operand(w, instruction, 3)->address;
    case SpvOpStore:
        if (!operand(w, instruction, 1)->address)
            operand(w, instruction, 1)->held = optional ? 0 : operand(w, instruction, 2)->address;
        return operand(w, instruction, 1)->address;
    case SpvOpAtomicStore:
        return operand(w, instruction, 1)->address;
    default:
        return opcode >= SpvOpAtomicLoad && opcode <= SpvOpAtomicXor
                   ? operand(w, instruction, 3)->address
                   : 0;
    }
}

/* A bounds check orders two integers that are not constants, or joins such checks. */
static void track_conditions(const walker *w, const uint32_t *instruction)
{
    const uint32_t opcode = dn_spirv_opcode(instruction);
    id_state *result = operand(w, instruction, 2);
    if (opcode >= SpvOpUGreaterThan && opcode <= SpvOpSLessThanEqual) {
        result->is_bounds_check =
            !operand(w, instruction, 3)->definition && !operand(w, instruction, 4)->definition;
    } else if ((opcode >= SpvOpLogicalOr && opcode <= SpvOpLogicalNot) || opcode == SpvOpAny ||
               opcode == SpvOpAll || opcode == SpvOpPhi) {
        bool all = true;
        for (uint32_t word = 3; word < dn_spirv_length(instruction);
             word += 1 + (opcode == SpvOpPhi))
            all &= operand(w, instruction, word)->is_bounds_check;
        result->is_bounds_check = all;
    }
}

/* Whether the code that the walk has come to may be switched off. */
typedef struct region {
    uint32_t ends_at; /* The label at which it no longer is, or 0. */
    bool for_good;    /* It may be for the rest of the function. */
} region;

static void track_region(const walker *w, const uint32_t *instruction, region *optional)
{
    const uint32_t opcode = dn_spirv_opcode(instruction);
    const uint32_t *next = instruction + dn_spirv_length(instruction);
    id_state *first = operand(w, instruction, 1);
    if (optional->ends_at) {
        optional->for_good |= opcode == SpvOpReturn || opcode == SpvOpReturnValue ||
                              (opcode == SpvOpBranch && first->is_exit);
        if (opcode == SpvOpLabel && dn_spirv_word(instruction, 1) == optional->ends_at)
            optional->ends_at = 0;
    } else if (opcode == SpvOpLoopMerge) {
        first->is_exit = operand(w, instruction, 2)->is_exit = true;
    } else if (opcode == SpvOpSelectionMerge && next < w->end) {
        /* Optimisers turn early returns into breaks from a switch that has no cases. */
        if (*next == dn_spirv_head(SpvOpSwitch, 3))
            first->is_exit = true;
        else if (!operand(w, next, 1)->is_bounds_check)
            optional->ends_at = dn_spirv_word(instruction, 1);
    }
}

/* `call` is NULL for the entry point. */
static void walk(walker *w, const id_state *function, const uint32_t *call, bool optional,
                 int depth)
{
    if (!is_a(function, SpvOpFunction) || depth > DEEPEST_CALL)
        return;
    region around = {.for_good = optional};
    uint32_t argument = 4;
    DN_SPIRV_EACH (instruction, function->definition, w->end) {
        const uint32_t opcode = dn_spirv_opcode(instruction);
        w->steps += dn_spirv_length(instruction);
        if (opcode == SpvOpFunctionEnd || w->steps >= MOST_STEPS)
            return;
        track_region(w, instruction, &around);
        track_conditions(w, instruction);
        optional = around.ends_at || around.for_good;
        const uint32_t followed = track_addresses(w, instruction, optional);
        w->use->followed |= optional ? 0 : followed;
        if (opcode == SpvOpFunctionCall) {
            walk(w, operand(w, instruction, 3), instruction, optional, depth + 1);
        } else if (opcode == SpvOpFunctionParameter && call) {
            id_state *given = operand(w, call, argument++), *own = operand(w, instruction, 2);
            own->address = given->address;
            own->held = given->held;
            given->held = 0; /* The function may change it. */
        }
    }
}

dunnage_status dn_spirv_find_push_use(const uint32_t *words, size_t count, uint32_t entry,
                                      dn_spirv_push_use *use)
{
    *use = (dn_spirv_push_use){0};
    const uint32_t bound = words[DN_SPIRV_BOUND_WORD];
    walker w = {.begin = words + DN_SPIRV_HEADER_WORDS,
                .end = words + count,
                .ids = calloc(bound, sizeof(id_state)),
                .bound = bound,
                .use = use};
    if (!w.ids)
        return DN_FAIL_MEMORY();
    DN_SPIRV_EACH (instruction, w.begin, w.end)
        read_declaration(&w, instruction);
    if (w.types && entry < bound)
        walk(&w, &w.ids[entry], NULL, false, 0);
    use->views = use->followed & w.views;
    free(w.ids);
    return DUNNAGE_OK;
}
