#include "backend/vulkan/spirv/fold.h"

#include "backend/vulkan/spirv/codes.h"

static dn_spirv_cell fold_constants(uint32_t opcode, uint32_t a, uint32_t b)
{
    switch (opcode) {
    case OP_S_NEGATE:
        return 0 - a;
    case OP_I_ADD:
        return a + b;
    case OP_I_SUB:
        return a - b;
    case OP_I_MUL:
        return (uint32_t)(a * b);
    case OP_U_DIV:
        return b ? (dn_spirv_cell)(a / b) : DN_SPIRV_VARYING;
    case OP_U_MOD:
        return b ? (dn_spirv_cell)(a % b) : DN_SPIRV_VARYING;
    case OP_SHIFT_RIGHT_LOGICAL:
        return b < 32 ? (dn_spirv_cell)(a >> b) : DN_SPIRV_VARYING;
    case OP_SHIFT_LEFT_LOGICAL:
        return b < 32 ? (dn_spirv_cell)(uint32_t)(a << b) : DN_SPIRV_VARYING;
    case OP_LOGICAL_OR:
    case OP_BITWISE_OR:
        return a | b;
    case OP_LOGICAL_AND:
    case OP_BITWISE_AND:
        return a & b;
    case OP_BITWISE_XOR:
        return a ^ b;
    case OP_NOT:
        return ~a;
    case OP_LOGICAL_NOT:
        return !a;
    case OP_LOGICAL_EQUAL:
    case OP_I_EQUAL:
        return a == b;
    case OP_LOGICAL_NOT_EQUAL:
    case OP_I_NOT_EQUAL:
        return a != b;
    case OP_U_GREATER_THAN:
        return a > b;
    case OP_S_GREATER_THAN:
        return (int32_t)a > (int32_t)b;
    case OP_U_GREATER_THAN_EQUAL:
        return a >= b;
    case OP_S_GREATER_THAN_EQUAL:
        return (int32_t)a >= (int32_t)b;
    case OP_U_LESS_THAN:
        return a < b;
    case OP_S_LESS_THAN:
        return (int32_t)a < (int32_t)b;
    case OP_U_LESS_THAN_EQUAL:
        return a <= b;
    case OP_S_LESS_THAN_EQUAL:
        return (int32_t)a <= (int32_t)b;
    default:
        return DN_SPIRV_VARYING;
    }
}

dn_spirv_cell dn_spirv_fold(uint32_t opcode, dn_spirv_cell a, dn_spirv_cell b)
{
    if (a >= 0 && b >= 0)
        return fold_constants(opcode, (uint32_t)a, (uint32_t)b);
    if (opcode == OP_LOGICAL_OR && (a == 1 || b == 1))
        return 1;
    if (opcode == OP_LOGICAL_AND || opcode == OP_BITWISE_AND || opcode == OP_I_MUL)
        return a == 0 || b == 0 ? 0 : DN_SPIRV_VARYING;
    return DN_SPIRV_VARYING;
}

dn_spirv_cell dn_spirv_fold_function(uint32_t function, dn_spirv_cell a, dn_spirv_cell b)
{
    if (a < 0 || b < 0)
        return DN_SPIRV_VARYING;
    switch (function) {
    case GLSL_U_MIN:
        return a < b ? a : b;
    case GLSL_S_MIN:
        return (int32_t)a < (int32_t)b ? a : b;
    case GLSL_U_MAX:
        return a > b ? a : b;
    case GLSL_S_MAX:
        return (int32_t)a > (int32_t)b ? a : b;
    default:
        return DN_SPIRV_VARYING;
    }
}
