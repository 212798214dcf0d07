"""Seeded models of one op of com.microsoft each, whose weights are random bits."""

import numpy as np
from ml_dtypes import int4, uint4
from onnx import helper
from onnx_support import floats, make_model, node


def levels(dtype, *shape):
    """Of every value that a type of up to 8 bits has."""
    low, high = {int4: (-8, 8), uint4: (0, 16), np.int8: (-128, 128)}.get(dtype, (0, 256))
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def scales(*shape, dtype=np.float32):
    return (floats(*shape, seed=1) / 16).astype(dtype)


def microsoft(op, inputs, outputs="y", **attributes):
    return node(op, inputs, outputs, domain="com.microsoft", **attributes)


def model_of(nodes, inputs, weights, outputs="y"):
    model = make_model(nodes, inputs, weights, outputs, opset=21)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def one_op(op, order, inputs, weights, **attributes):
    """The model, its inputs and its weights. Names in `order` that neither has are left out."""
    names = " ".join(name if name in inputs | weights else "-" for name in order.split())
    return (
        model_of([microsoft(op, names.rstrip("- "), **attributes)], inputs, weights),
        inputs,
        weights,
    )


def matmul_nbits(
    bits=4, block=32, depth=256, columns=64, rows=(2, 3), zeros=None, dtype=np.float32, **more
):
    """`zeros` is None, "packed" or "float". `more` are further weights, or replacements."""
    blocks = -(-depth // block)
    weights = {
        "b": levels(np.uint8, columns, blocks, block * bits // 8),
        "scales": scales(columns, blocks, dtype=dtype),
    }
    if zeros == "packed":
        weights["zeros"] = levels(np.uint8, columns, -(-blocks * bits // 8))
    if zeros == "float":
        weights["zeros"] = (2 ** (bits - 1) + floats(columns, blocks)).astype(dtype)
    inputs = {"a": floats(*rows, depth).astype(dtype)}
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return one_op(
        "MatMulNBits", "a b scales zeros groups bias", inputs, weights | more, **attributes
    )


def gather_blocks(
    stored, shape, indices, bits=4, axes=(0, 1), block=32, zeros=False, dtype=np.float32
):
    """`axes` are the gathered and the quantized one."""
    blocks = list(shape)
    blocks[axes[1]] = -(-shape[axes[1]] // block)

    def packed(*shape):
        last = -(-shape[-1] * bits // 8) if stored is np.uint8 else shape[-1]
        return levels(stored, *shape[:-1], last)

    weights = {"table": packed(*shape), "scales": scales(*blocks, dtype=dtype)}
    if zeros:
        weights["zeros"] = packed(*blocks)
    attributes = {"gather_axis": axes[0], "quantize_axis": axes[1], "block_size": block}
    order, inputs = "table indices scales zeros", {"indices": np.asarray(indices)}
    return one_op("GatherBlockQuantized", order, inputs, weights, bits=bits, **attributes)


def matmul_bnb4(kind=1, block=64, depth=256, columns=64, transposed=True, dtype=np.float32):
    count = depth * columns
    weights = {
        "b": levels(np.uint8, -(-count // 2)),
        "absmax": np.abs(scales(-(-count // block), dtype=dtype)),
    }
    inputs = {"a": floats(2, 3, depth if transposed else columns).astype(dtype)}
    attributes = {"K": depth, "N": columns, "block_size": block, "transB": int(transposed)}
    return one_op("MatMulBnb4", "a b absmax", inputs, weights, quant_type=kind, **attributes)
