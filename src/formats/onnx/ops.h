/* The ops that models may use. Each family's file holds its part of the table. */
#ifndef DN_FORMATS_ONNX_OPS_H
#define DN_FORMATS_ONNX_OPS_H

#include "formats/onnx/model.h"

typedef struct dn_import dn_import;

#define DN_OPERAND(index) (1U << (index))

/* The domain of ONNX Runtime's own ops, which its quantizers write. */
#define DN_MICROSOFT "com.microsoft"

typedef enum dn_op_kind {
    DN_OP_PLAIN,
    DN_OP_COUNTED,  /* A result's shape depends on data: see dn_import_set_counted_output. */
    DN_OP_SEQUENCE, /* It takes or gives sequences or optionals. */
    /* These have bodies, and no function: see flow/code.h. */
    DN_OP_IF,
    DN_OP_LOOP,
    DN_OP_SCAN,
    DN_OP_MAP,
} dn_op_kind;

struct dn_onnx_op {
    const char *name; /* NULL ends a family's table. */
    /* Returns the first output, and sets any others. See import.h. */
    dunnage_tensor *(*import)(dn_import *node);
    int variant;             /* For ops that share a function. */
    uint32_t host_operands;  /* Those whose elements the function reads. */
    uint32_t shape_operands; /* Those whose elements nothing reads. */
    /* Those of which the function can take one as quantized weights. See import.h. */
    uint32_t quantized_operands;
    const char *domain; /* NULL for ONNX's own. */
    dn_op_kind kind;
    bool random; /* Its result changes from run to run. */
    /* Refuses the forms of the op that the library lacks, already when a model is opened. So it may
     * only read attributes, and ask which inputs and outputs there are. May be NULL. */
    void (*check_form)(dn_import *node);
};

extern const dn_onnx_op dn_onnx_shape_ops[], dn_onnx_elementwise_ops[], dn_onnx_activation_ops[],
    dn_onnx_movement_ops[], dn_onnx_conversion_ops[], dn_onnx_window_ops[],
    dn_onnx_transposed_ops[], dn_onnx_algebra_ops[], dn_onnx_einsum_ops[], dn_onnx_reduce_ops[],
    dn_onnx_normalization_ops[], dn_onnx_integer_ops[], dn_onnx_resize_ops[], dn_onnx_nbits_ops[],
    dn_onnx_bnb4_ops[], dn_onnx_qlinear_ops[], dn_onnx_attention_ops[], dn_onnx_multihead_ops[],
    dn_onnx_rotary_ops[], dn_onnx_fused_ops[], dn_onnx_fused_norm_ops[], dn_onnx_elementary_ops[],
    dn_onnx_probability_ops[], dn_onnx_lp_ops[], dn_onnx_running_ops[], dn_onnx_placing_ops[],
    dn_onnx_grid_ops[], dn_onnx_region_ops[], dn_onnx_signal_ops[], dn_onnx_random_ops[],
    dn_onnx_matrix_ops[], dn_onnx_bit_ops[], dn_onnx_linear_ops[], dn_onnx_control_ops[],
    dn_onnx_sequence_ops[], dn_onnx_recurrent_ops[], dn_onnx_counted_ops[];

/* It has no function: opening a model decodes its value. */
extern const dn_onnx_op dn_onnx_constant_op;

/* Stands for an Identity of a sequence or an optional. */
extern const dn_onnx_op dn_onnx_any_identity_op;

/* NULL if the library lacks it. */
const dn_onnx_op *dn_onnx_find_op(dn_bytes domain, dn_bytes op_type);

/* `op` may be NULL. */
static inline bool dn_onnx_has_bodies(const dn_onnx_op *op)
{
    return op && (op->kind == DN_OP_IF || op->kind == DN_OP_LOOP || op->kind == DN_OP_SCAN ||
                  op->kind == DN_OP_MAP);
}

typedef enum dn_operand_use { DN_OPERAND_TENSOR, DN_OPERAND_HOST, DN_OPERAND_SHAPE } dn_operand_use;

/* `op` may be NULL. */
dn_operand_use dn_onnx_operand_use(const dn_onnx_op *op, uint32_t index);

#endif
