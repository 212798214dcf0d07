#include "backend/vulkan/spirv/interface.h"

#include <stdlib.h>
#include <string.h>

enum { NEWEST_VERSION = 0x00010500, MOST_IDS = 4194304 };

/* What is known of an id. Whichever fields suit its kind are set. */
typedef struct id_facts {
    uint32_t opcode;
    uint32_t inner; /* A pointer type's pointee, a variable's type, or a constant's value. */
    uint32_t root;  /* The bound variable that it points into, or for an image was loaded from. */
    uint32_t set, binding;
    dunnage_passing passing; /* Of a variable or an image's type; a view if there is none for it. */
    bool specialized, buffer_block, is_group_size, used, written;
} id_facts;

typedef struct interface_reader {
    const dunnage_kernel_options *options;
    dn_spirv_interface *interface;
    id_facts *ids; /* Id 0 is never valid, and takes what is said of ids out of bounds. */
    uint32_t bound, entry, entry_count;
    const uint32_t *words; /* Of the instruction. */
    uint32_t length;
} interface_reader;

static uint32_t word(const interface_reader *r, uint32_t index)
{
    return dn_spirv_word(r->words, index);
}

static id_facts *facts_of(const interface_reader *r, uint32_t id)
{
    return &r->ids[id < r->bound ? id : 0];
}

static id_facts *operand(const interface_reader *r, uint32_t index)
{
    return facts_of(r, word(r, index));
}

static void read_entry_point(interface_reader *r)
{
    const size_t size = strlen(r->options->entry) + 1;
    r->entry_count++;
    if (word(r, 1) == SpvExecutionModelGLCompute && r->length > 3 &&
        size <= (r->length - 3) * sizeof(uint32_t) &&
        !memcmp(&r->words[3], r->options->entry, size))
        r->entry = word(r, 2);
}

static void read_decoration(const interface_reader *r)
{
    id_facts *target = operand(r, 1);
    const uint32_t decoration = word(r, 2), value = word(r, 3);
    target->buffer_block |= decoration == SpvDecorationBufferBlock;
    target->is_group_size |= decoration == SpvDecorationBuiltIn && value == SpvBuiltInWorkgroupSize;
    if (decoration == SpvDecorationBinding)
        target->binding = value;
    if (decoration == SpvDecorationDescriptorSet)
        target->set = value;
    for (size_t i = 0; decoration == SpvDecorationSpecId && i < r->options->specialization_count;
         i++) {
        if (r->options->specializations[i].id == value) {
            target->specialized = true;
            target->inner = r->options->specializations[i].value;
        }
    }
}

static void read_variable(const interface_reader *r)
{
    const uint32_t class = word(r, 3);
    if (class != SpvStorageClassUniformConstant && class != SpvStorageClassUniform &&
        class != SpvStorageClassStorageBuffer)
        return;
    id_facts *variable = operand(r, 2);
    const id_facts *type = facts_of(r, operand(r, 1)->inner);
    variable->opcode = SpvOpVariable;
    variable->root = word(r, 2);
    if (class == SpvStorageClassUniformConstant)
        variable->passing = type->passing;
    else if (type->opcode == SpvOpTypeStruct)
        variable->passing = class == SpvStorageClassUniform && !type->buffer_block
                                ? DUNNAGE_AS_UNIFORM_BUFFER
                                : DUNNAGE_AS_STORAGE_BUFFER;
}

static void read_declaration(interface_reader *r, uint32_t opcode)
{
    uint32_t *group_size = r->interface->group_size;
    switch (opcode) {
    case SpvOpCapability:
        r->interface->capabilities |= word(r, 1) < 64 ? (uint64_t)1 << word(r, 1) : 0;
        break;
    case SpvOpEntryPoint:
        read_entry_point(r);
        break;
    case SpvOpExecutionMode:
        for (uint32_t i = 0;
             word(r, 1) == r->entry && word(r, 2) == SpvExecutionModeLocalSize && i < 3; i++)
            group_size[i] = word(r, 3 + i);
        break;
    case SpvOpDecorate:
        read_decoration(r);
        break;
    case SpvOpTypeImage:
        /* Only plain two-dimensional ones: no layers, and one sample. */
        if (word(r, 3) == SpvDim2D && !word(r, 5) && !word(r, 6))
            operand(r, 1)->opcode = opcode;
        if (operand(r, 1)->opcode && word(r, 7) == 2)
            operand(r, 1)->passing = DUNNAGE_AS_STORAGE_IMAGE;
        break;
    case SpvOpTypeSampledImage:
        if (operand(r, 2)->opcode == SpvOpTypeImage)
            operand(r, 1)->passing = DUNNAGE_AS_SAMPLED_IMAGE;
        break;
    case SpvOpTypeStruct:
        operand(r, 1)->opcode = opcode;
        break;
    case SpvOpTypePointer:
        operand(r, 1)->inner = word(r, 3);
        break;
    case SpvOpConstant:
    case SpvOpSpecConstant:
        if (!operand(r, 2)->specialized)
            operand(r, 2)->inner = word(r, 3);
        break;
    case SpvOpConstantComposite:
    case SpvOpSpecConstantComposite:
        for (uint32_t i = 0; operand(r, 2)->is_group_size && i < 3; i++)
            group_size[i] = operand(r, 3 + i)->inner;
        break;
    case SpvOpVariable:
        read_variable(r);
        break;
    default:
        break;
    }
}

static id_facts *use(const interface_reader *r, uint32_t index, bool write)
{
    id_facts *root = facts_of(r, operand(r, index)->root);
    root->used = true;
    root->written |= write;
    return root;
}

static void read_use(const interface_reader *r, uint32_t opcode)
{
    switch (opcode) {
    case SpvOpAccessChain:
    case SpvOpInBoundsAccessChain:
    case SpvOpImageTexelPointer:
    case SpvOpCopyObject:
        operand(r, 2)->root = use(r, 3, false)->root;
        break;
    case SpvOpLoad:
        if (dn_passes_image(use(r, 3, false)->passing))
            operand(r, 2)->root = operand(r, 3)->root;
        break;
    case SpvOpArrayLength:
    case SpvOpAtomicLoad:
        use(r, 3, false);
        break;
    case SpvOpCopyMemory:
        use(r, 2, false);
        use(r, 1, true);
        break;
    case SpvOpStore:
    case SpvOpImageWrite:
    case SpvOpAtomicStore:
        use(r, 1, true);
        break;
    default:
        if (opcode > SpvOpAtomicStore && opcode <= SpvOpAtomicXor)
            use(r, 3, true);
    }
}

static dunnage_status list_bindings(const interface_reader *r)
{
    dn_spirv_interface *interface = r->interface;
    for (uint32_t id = 1; r->entry_count == 1 && id < r->bound; id++) {
        const id_facts *variable = &r->ids[id];
        if (variable->opcode != SpvOpVariable || !variable->used)
            continue;
        if (!dn_passes_by_binding(variable->passing))
            return DN_FAIL(
                DUNNAGE_UNSUPPORTED,
                "the shader's set %u, binding %u is not one buffer, sampler2D or image2D",
                variable->set, variable->binding);
        if (interface->binding_count == DN_MAX_PARAMETERS)
            return DN_FAIL(DUNNAGE_UNSUPPORTED, "the shader uses more than %d bindings",
                           DN_MAX_PARAMETERS);
        interface->bindings[interface->binding_count++] = (dn_spirv_binding){
            variable->set, variable->binding, variable->passing, variable->written};
    }
    return DUNNAGE_OK;
}

static dunnage_status read_instructions(interface_reader *r, const uint32_t *words, size_t count)
{
    uint32_t opcode = 0;
    for (size_t at = DN_SPIRV_HEADER_WORDS; at < count; at += r->length) {
        r->words = &words[at];
        r->length = dn_spirv_length(r->words);
        opcode = dn_spirv_opcode(r->words);
        DN_REQUIRE(r->length > 0 && r->length <= count - at,
                   "spirv is cut short or damaged at byte %zu", at * sizeof *words);
        read_declaration(r, opcode);
        read_use(r, opcode);
    }
    DN_REQUIRE(opcode == SpvOpFunctionEnd, "spirv is cut short: it does not end with a function");
    DN_REQUIRE(r->entry, "the shader has no compute entry point \"%.100s\"", r->options->entry);
    DN_TRY(dn_spirv_find_push_use(words, count, r->entry, &r->interface->push));
    return list_bindings(r);
}

dunnage_status dn_spirv_read(const uint32_t *words, size_t count,
                             const dunnage_kernel_options *options, dn_spirv_interface *interface)
{
    DN_REQUIRE(count > DN_SPIRV_HEADER_WORDS && words[0] == SpvMagicNumber && words[3] > 0 &&
                   words[3] <= MOST_IDS,
               "spirv is not a SPIR-V module");
    if (words[1] > NEWEST_VERSION)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "the shader is SPIR-V %u.%u; compile it for Vulkan 1.2 or earlier",
                       words[1] >> 16, words[1] >> 8 & 0xff);
    *interface = (dn_spirv_interface){0};
    interface_reader r = {options, interface, calloc(words[3], sizeof(id_facts)),
                          .bound = words[3]};
    if (!r.ids)
        return DN_FAIL_MEMORY();
    const dunnage_status status = read_instructions(&r, words, count);
    free(r.ids);
    return status;
}
