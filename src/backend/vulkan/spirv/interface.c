#include "backend/vulkan/spirv/interface.h"

#include "backend/vulkan/spirv/codes.h"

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
    return index < r->length ? r->words[index] : 0;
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
    if (word(r, 1) == MODEL_COMPUTE && r->length > 3 &&
        size <= (r->length - 3) * sizeof(uint32_t) &&
        !memcmp(&r->words[3], r->options->entry, size))
        r->entry = word(r, 2);
}

static void read_decoration(const interface_reader *r)
{
    id_facts *target = operand(r, 1);
    const uint32_t decoration = word(r, 2), value = word(r, 3);
    target->buffer_block |= decoration == BUFFER_BLOCK;
    target->is_group_size |= decoration == BUILT_IN && value == BUILT_IN_WORKGROUP_SIZE;
    if (decoration == BINDING)
        target->binding = value;
    if (decoration == DESCRIPTOR_SET)
        target->set = value;
    for (size_t i = 0; decoration == SPEC_ID && i < r->options->specialization_count; i++) {
        if (r->options->specializations[i].id == value) {
            target->specialized = true;
            target->inner = r->options->specializations[i].value;
        }
    }
}

static void read_variable(const interface_reader *r)
{
    const uint32_t class = word(r, 3);
    if (class != CLASS_UNIFORM_CONSTANT && class != CLASS_UNIFORM && class != CLASS_STORAGE_BUFFER)
        return;
    id_facts *variable = operand(r, 2);
    const id_facts *type = facts_of(r, operand(r, 1)->inner);
    variable->opcode = OP_VARIABLE;
    variable->root = word(r, 2);
    if (class == CLASS_UNIFORM_CONSTANT)
        variable->passing = type->passing;
    else if (type->opcode == OP_TYPE_STRUCT)
        variable->passing = class == CLASS_UNIFORM && !type->buffer_block
                                ? DUNNAGE_AS_UNIFORM_BUFFER
                                : DUNNAGE_AS_STORAGE_BUFFER;
}

static void read_declaration(interface_reader *r, uint32_t opcode)
{
    uint32_t *group_size = r->interface->group_size;
    switch (opcode) {
    case OP_CAPABILITY:
        r->interface->capabilities |= word(r, 1) < 64 ? (uint64_t)1 << word(r, 1) : 0;
        break;
    case OP_ENTRY_POINT:
        read_entry_point(r);
        break;
    case OP_EXECUTION_MODE:
        for (uint32_t i = 0; word(r, 1) == r->entry && word(r, 2) == MODE_LOCAL_SIZE && i < 3; i++)
            group_size[i] = word(r, 3 + i);
        break;
    case OP_DECORATE:
        read_decoration(r);
        break;
    case OP_TYPE_IMAGE:
        /* Only plain two-dimensional ones: no layers, and one sample. */
        if (word(r, 3) == DIM_2D && !word(r, 5) && !word(r, 6))
            operand(r, 1)->opcode = opcode;
        if (operand(r, 1)->opcode && word(r, 7) == 2)
            operand(r, 1)->passing = DUNNAGE_AS_STORAGE_IMAGE;
        break;
    case OP_TYPE_SAMPLED_IMAGE:
        if (operand(r, 2)->opcode == OP_TYPE_IMAGE)
            operand(r, 1)->passing = DUNNAGE_AS_SAMPLED_IMAGE;
        break;
    case OP_TYPE_STRUCT:
        operand(r, 1)->opcode = opcode;
        break;
    case OP_TYPE_POINTER:
        operand(r, 1)->inner = word(r, 3);
        break;
    case OP_CONSTANT:
    case OP_SPEC_CONSTANT:
        if (!operand(r, 2)->specialized)
            operand(r, 2)->inner = word(r, 3);
        break;
    case OP_CONSTANT_COMPOSITE:
    case OP_SPEC_CONSTANT_COMPOSITE:
        for (uint32_t i = 0; operand(r, 2)->is_group_size && i < 3; i++)
            group_size[i] = operand(r, 3 + i)->inner;
        break;
    case OP_VARIABLE:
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
    case OP_ACCESS_CHAIN:
    case OP_IN_BOUNDS_ACCESS_CHAIN:
    case OP_IMAGE_TEXEL_POINTER:
    case OP_COPY_OBJECT:
        operand(r, 2)->root = use(r, 3, false)->root;
        break;
    case OP_LOAD:
        if (dn_passes_image(use(r, 3, false)->passing))
            operand(r, 2)->root = operand(r, 3)->root;
        break;
    case OP_ARRAY_LENGTH:
    case OP_ATOMIC_LOAD:
        use(r, 3, false);
        break;
    case OP_COPY_MEMORY:
        use(r, 2, false);
        use(r, 1, true);
        break;
    case OP_STORE:
    case OP_IMAGE_WRITE:
    case OP_ATOMIC_STORE:
        use(r, 1, true);
        break;
    default:
        if (opcode > OP_ATOMIC_STORE && opcode <= OP_ATOMIC_XOR)
            use(r, 3, true);
    }
}

static dunnage_status list_bindings(const interface_reader *r)
{
    dn_spirv_interface *interface = r->interface;
    for (uint32_t id = 1; r->entry_count == 1 && id < r->bound; id++) {
        const id_facts *variable = &r->ids[id];
        if (variable->opcode != OP_VARIABLE || !variable->used)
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
    for (size_t at = HEADER_WORDS; at < count; at += r->length) {
        opcode = words[at] & 0xffff;
        r->words = &words[at];
        r->length = words[at] >> 16;
        DN_REQUIRE(r->length > 0 && r->length <= count - at,
                   "spirv is cut short or damaged at byte %zu", at * sizeof *words);
        read_declaration(r, opcode);
        read_use(r, opcode);
    }
    DN_REQUIRE(opcode == OP_FUNCTION_END, "spirv is cut short: it does not end with a function");
    DN_REQUIRE(r->entry, "the shader has no compute entry point \"%.100s\"", r->options->entry);
    return list_bindings(r);
}

dunnage_status dn_spirv_read(const uint32_t *words, size_t count,
                             const dunnage_kernel_options *options, dn_spirv_interface *interface)
{
    DN_REQUIRE(count > HEADER_WORDS && words[0] == MAGIC && words[3] > 0 && words[3] <= MOST_IDS,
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
