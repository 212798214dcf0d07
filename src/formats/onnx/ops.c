#include "formats/onnx/ops.h"

const dn_onnx_op dn_onnx_constant_op = {.name = "Constant"};

static bool is_called(const dn_onnx_op *op, dn_bytes domain, dn_bytes op_type)
{
    return *op->name && dn_text_is(op_type, op->name) &&
           (op->domain ? dn_text_is(domain, op->domain) : domain.size == 0);
}

const dn_onnx_op *dn_onnx_find_op(dn_bytes domain, dn_bytes op_type)
{
    static const dn_onnx_op *const families[] = {
        dn_onnx_shape_ops,      dn_onnx_elementwise_ops,   dn_onnx_activation_ops,
        dn_onnx_movement_ops,   dn_onnx_conversion_ops,    dn_onnx_window_ops,
        dn_onnx_transposed_ops, dn_onnx_algebra_ops,       dn_onnx_einsum_ops,
        dn_onnx_reduce_ops,     dn_onnx_normalization_ops, dn_onnx_integer_ops,
        dn_onnx_resize_ops,     dn_onnx_nbits_ops,         dn_onnx_bnb4_ops,
        dn_onnx_qlinear_ops,    dn_onnx_attention_ops,     dn_onnx_multihead_ops,
        dn_onnx_rotary_ops,     dn_onnx_fused_ops,         dn_onnx_fused_norm_ops,
        dn_onnx_elementary_ops, dn_onnx_probability_ops,   dn_onnx_lp_ops,
        dn_onnx_running_ops,    dn_onnx_placing_ops,       dn_onnx_grid_ops,
        dn_onnx_region_ops,     dn_onnx_signal_ops,        dn_onnx_random_ops,
        dn_onnx_matrix_ops,     dn_onnx_bit_ops,           dn_onnx_linear_ops,
        dn_onnx_control_ops,    dn_onnx_sequence_ops,      dn_onnx_recurrent_ops,
        dn_onnx_counted_ops,
    };

    if (is_called(&dn_onnx_constant_op, domain, op_type))
        return &dn_onnx_constant_op;
    for (size_t i = 0; i < DN_COUNT_OF(families); i++) {
        for (const dn_onnx_op *op = families[i]; op->name; op++) {
            if (is_called(op, domain, op_type))
                return op;
        }
    }
    return NULL;
}

dn_operand_use dn_onnx_operand_use(const dn_onnx_op *op, uint32_t index)
{
    if (!op || index >= 8 * sizeof op->host_operands)
        return DN_OPERAND_TENSOR;
    if (op->host_operands & DN_OPERAND(index))
        return DN_OPERAND_HOST;
    return op->shape_operands & DN_OPERAND(index) ? DN_OPERAND_SHAPE : DN_OPERAND_TENSOR;
}
