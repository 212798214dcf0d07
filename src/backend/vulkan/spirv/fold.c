#include "backend/vulkan/spirv/fold.h"

#include "backend/vulkan/spirv/instruction.h"

static dn_spirv_cell fold_constants(uint32_t opcode, uint32_t a, uint32_t b)
{
    switch (opcode) {
    case SpvOpSNegate:
        return 0 - a;
    case SpvOpIAdd:
        return a + b;
    case SpvOpISub:
        return a - b;
    case SpvOpIMul:
        return (uint32_t)(a * b);
    case SpvOpUDiv:
        return b ? (dn_spirv_cell)(a / b) : DN_SPIRV_VARYING;
    case SpvOpUMod:
        return b ? (dn_spirv_cell)(a % b) : DN_SPIRV_VARYING;
    case SpvOpShiftRightLogical:
        return b < 32 ? (dn_spirv_cell)(a >> b) : DN_SPIRV_VARYING;
    case SpvOpShiftLeftLogical:
        return b < 32 ? (dn_spirv_cell)(uint32_t)(a << b) : DN_SPIRV_VARYING;
    case SpvOpLogicalOr:
    case SpvOpBitwiseOr:
        return a | b;
    case SpvOpLogicalAnd:
    case SpvOpBitwiseAnd:
        return a & b;
    case SpvOpBitwiseXor:
        return a ^ b;
    case SpvOpNot:
        return ~a;
    case SpvOpLogicalNot:
        return !a;
    case SpvOpLogicalEqual:
    case SpvOpIEqual:
        return a == b;
    case SpvOpLogicalNotEqual:
    case SpvOpINotEqual:
        return a != b;
    case SpvOpUGreaterThan:
        return a > b;
    case SpvOpSGreaterThan:
        return (int32_t)a > (int32_t)b;
    case SpvOpUGreaterThanEqual:
        return a >= b;
    case SpvOpSGreaterThanEqual:
        return (int32_t)a >= (int32_t)b;
    case SpvOpULessThan:
        return a < b;
    case SpvOpSLessThan:
        return (int32_t)a < (int32_t)b;
    case SpvOpULessThanEqual:
        return a <= b;
    case SpvOpSLessThanEqual:
        return (int32_t)a <= (int32_t)b;
    default:
        return DN_SPIRV_VARYING;
    }
}

dn_spirv_cell dn_spirv_fold(uint32_t opcode, dn_spirv_cell a, dn_spirv_cell b)
{
    if (a >= 0 && b >= 0)
        return fold_constants(opcode, (uint32_t)a, (uint32_t)b);
    if (opcode == SpvOpLogicalOr && (a == 1 || b == 1))
        return 1;
    if (opcode == SpvOpLogicalAnd || opcode == SpvOpBitwiseAnd || opcode == SpvOpIMul)
        return a == 0 || b == 0 ? 0 : DN_SPIRV_VARYING;
    return DN_SPIRV_VARYING;
}

dn_spirv_cell dn_spirv_fold_function(uint32_t function, dn_spirv_cell a, dn_spirv_cell b)
{
    if (a < 0 || b < 0)
        return DN_SPIRV_VARYING;
    switch (function) {
    case GLSLstd450UMin:
        return a < b ? a : b;
    case GLSLstd450SMin:
        return (int32_t)a < (int32_t)b ? a : b;
    case GLSLstd450UMax:
        return a > b ? a : b;
    case GLSLstd450SMax:
        return (int32_t)a > (int32_t)b ? a : b;
    default:
        return DN_SPIRV_VARYING;
    }
}
