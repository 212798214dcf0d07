/* The words of a SPIR-V module. An instruction is a pointer to its first word. */
#ifndef DN_BACKEND_VULKAN_SPIRV_INSTRUCTION_H
#define DN_BACKEND_VULKAN_SPIRV_INSTRUCTION_H

#include "base/array.h"

#include <spirv/unified1/GLSL.std.450.h>
#include <spirv/unified1/spirv.h>

enum { DN_SPIRV_BOUND_WORD = 3, DN_SPIRV_HEADER_WORDS = 5 };

/* The opcodes of SPV_KHR_cooperative_matrix, which is newer than Debian 12's headers. */
enum {
    DN_SPIRV_MATRIX_TYPE = 4456,
    DN_SPIRV_MATRIX_LOAD = 4457,
    DN_SPIRV_MATRIX_STORE = 4458,
    DN_SPIRV_MATRIX_MULTIPLY_ADD = 4459,
    DN_SPIRV_MATRIX_LENGTH = 4460,
};

typedef DN_ARRAY(uint32_t) dn_spirv_words;

static inline uint32_t dn_spirv_opcode(const uint32_t *instruction)
{
    return *instruction & SpvOpCodeMask;
}

static inline uint32_t dn_spirv_length(const uint32_t *instruction)
{
    return *instruction >> SpvWordCountShift;
}

/* For modules that may be damaged: 0 past the instruction's end. */
static inline uint32_t dn_spirv_word(const uint32_t *instruction, uint32_t index)
{
    return index < dn_spirv_length(instruction) ? instruction[index] : 0;
}

static inline bool dn_spirv_is_type(uint32_t opcode)
{
    return (opcode >= SpvOpTypeVoid && opcode <= SpvOpTypeForwardPointer) ||
           opcode == DN_SPIRV_MATRIX_TYPE;
}

static inline uint32_t dn_spirv_head(uint32_t opcode, uint32_t length)
{
    return length << SpvWordCountShift | opcode;
}

#define DN_SPIRV_EACH(instruction, begin, end)                                                     \
    for (const uint32_t *(instruction) = (begin); (instruction) < (end);                           \
         (instruction) += dn_spirv_length(instruction))

#endif
