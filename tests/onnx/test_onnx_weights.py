"""Quantized weights give ONNX Runtime's results, and take no more memory than in their file."""

import itertools

import dunnage
import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, int4, uint4
from onnx import TensorProto, helper, numpy_helper
from onnx_quantized import (
    gather_blocks,
    levels,
    matmul_bnb4,
    matmul_nbits,
    microsoft,
    model_of,
    scales,
)
from onnx_support import (
    DEVICES,
    assert_matches,
    floats,
    ints,
    node,
    on_each_device,
    reference_session,
)

TOLERANCES = {"float32": 1e-5, "float16": 2e-3, "bfloat16": 1e-2}
PADDING = 512  # For the few small constants, and for rounding sizes up.


def stored_bytes(weights):
    return sum(len(numpy_helper.from_array(np.asarray(w)).raw_data) for w in weights.values())


def check(device, model, inputs, weights, growth=1.0, expected=None, tolerance=None):
    """`growth` bounds the weights on the device, over those in the file."""
    loaded = dunnage.Model(model.SerializeToString(), device=device)
    expected = expected or reference_session(model).run(None, inputs)
    for actual, wanted in zip(loaded.run(inputs).values(), expected, strict=True):
        assert_matches(actual, wanted, tolerance or TOLERANCES[wanted.dtype.name])
    assert 0 < loaded.report.weights_bytes <= growth * stored_bytes(weights) + PADDING


def sweep(**choices):
    """Every combination on the CPU. Where kernels take time to compile, each choice once."""
    lists = choices.values()
    each_once = [[c[i % len(c)] for c in lists] for i in range(max(map(len, lists)))]
    cases = [
        (device, *case)
        for device in DEVICES
        for case in (itertools.product(*lists) if device == "cpu" else each_once)
    ]
    return pytest.mark.parametrize(["device", *choices], cases)


# ---- MatMulNBits ----


@sweep(bits=[2, 4, 8], blocks=[(16, 83), (32, 288), (128, 576), (256, 100)], zeros=[None, "packed"])
def test_matmul_nbits(device, bits, blocks, zeros):
    check(device, *matmul_nbits(bits, *blocks, zeros=zeros), 2 if bits == 2 else 1)


@sweep(
    form=[
        {"rows": ()},
        {"rows": (70,), "columns": 33},
        {"columns": 1},
        {"bias": floats(64)},
        {"dtype": np.float16},
        {"dtype": np.float16, "zeros": "packed", "bias": floats(64).astype(np.float16)},
        {"zeros": "float"},
        {"zeros": "float", "depth": 200, "bias": floats(64)},
        {"scales": scales(512), "zeros": "packed"},
    ],
)
def test_forms_of_matmul_nbits(device, form):
    check(device, *matmul_nbits(**form))


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("rows", [(1,), (2, 20)])
def test_matmul_nbits_rounds_its_input_only_at_accuracy_level_4(bits, rows):
    model, inputs, weights = matmul_nbits(bits, rows=rows, zeros="packed")
    runs = inputs["a"].reshape(-1, 32)
    step = np.abs(runs).max(axis=1, keepdims=True) / 127
    rounded = {"a": (np.rint(runs / step) * step).reshape(inputs["a"].shape)}
    model.graph.node[0].attribute.append(helper.make_attribute("accuracy_level", 0))
    for level in range(5):
        model.graph.node[0].attribute[-1].i = level
        expected = nbits_product(bits, 32, rounded if level == 4 else inputs, weights)
        check("cpu", model, inputs, weights, expected=expected)


def nbits_product(bits, block, inputs, weights):
    """For the forms that ONNX Runtime lacks on the CPU, or gets wrong."""

    def unpack(rows):
        fields = rows[..., None] >> np.arange(0, 8, bits) & (1 << bits) - 1
        return fields.reshape(len(rows), -1)

    a, scale = inputs["a"], weights["scales"].astype(np.float64)
    groups = weights.get("groups", np.arange(a.shape[-1]) // block)
    zeros = weights.get("zeros", np.full(scale.shape, 2.0 ** (bits - 1)))
    zeros = unpack(zeros) if zeros.dtype == np.uint8 else zeros.astype(np.float64)
    b = (unpack(weights["b"])[:, : len(groups)] - zeros[:, groups]) * scale[:, groups]
    return [(a.astype(np.float64) @ b.T).astype(a.dtype)]


@sweep(bits=[2, 4, 8], dtype=[np.float16, bfloat16, np.float32], zeros=["packed", "float"])
def test_matmul_nbits_in_each_type(device, bits, dtype, zeros):
    model, inputs, weights = matmul_nbits(bits, zeros=zeros, dtype=dtype)
    expected = nbits_product(bits, 32, inputs, weights)
    check(device, model, inputs, weights, 2 if bits == 2 else 1.1, expected)


IN_ORDER = np.arange(200, dtype=np.int32) // 32
GROUPS = {
    "in order": (IN_ORDER, 1),
    "shuffled": (np.random.default_rng(0).permutation(IN_ORDER), 1),
    "uneven": (IN_ORDER % 3, 12),
}


@sweep(kind=[*GROUPS], zeros=[None, "packed", "float"])
def test_matmul_nbits_with_groups(device, kind, zeros):
    groups, growth = GROUPS[kind]
    model, inputs, weights = matmul_nbits(depth=200, zeros=zeros, groups=groups)
    # With packed zero points, even groups that are in order change ONNX Runtime's result.
    expected = nbits_product(4, 32, inputs, weights) if zeros == "packed" else None
    check(device, model, inputs, weights, growth, expected)


def test_a_projection_that_is_left_out_gives_its_bias():
    check("cpu", *matmul_nbits(b=np.zeros((0, 8, 16), np.uint8), bias=floats(64)))


# ---- GatherBlockQuantized ----

ROWS = [[3, 0, 49], [-1, -50, 3]]


@sweep(
    table=[
        (int4, (50, 96), {}),
        (uint4, (50, 75), {"dtype": np.float16}),
        (uint4, (50, 3, 40), {"axes": (0, -1), "block": 16}),
        (int4, (70, 51), {"axes": (1, 0)}),
        (int4, (50, 96), {"axes": (0, 0), "block": 16}),
        (uint4, (3, 50, 21), {"axes": (1, 1), "block": 16}),
        (np.uint8, (50, 96), {}),
        (np.uint8, (50, 3, 96), {"axes": (0, 2)}),
        (np.uint8, (50, 80), {"bits": 8}),
        (np.uint8, (50, 96), {"bits": 2}),
    ],
    zeros=[False, True],
)
def test_gather_block_quantized(device, table, zeros):
    stored, shape, form = table
    growth = 2 if form.get("bits") == 2 else 1
    check(device, *gather_blocks(stored, shape, ROWS, zeros=zeros, **form), growth)


@sweep(indices=[np.int32([7, 50, -51, 2**31 - 1]), np.int64(33)], axes=[(0, 1), (0, 0)])
def test_gather_block_quantized_at_any_indices(device, indices, axes):
    check(device, *gather_blocks(int4, (50, 96), indices, axes=axes))


@on_each_device
def test_gather_block_quantized_of_float8(device):
    weights = {"table": floats(50, 96).astype(float8_e4m3fn), "scales": scales(50, 1)}
    inputs = {"indices": np.array(ROWS)}
    nodes = [microsoft("GatherBlockQuantized", "table indices scales", block_size=0)]
    check(device, model_of(nodes, inputs, weights), inputs, weights)


# ---- MatMulBnb4 ----


@sweep(
    case=[
        ({}, 1),
        ({"block": 32, "depth": 96}, 1),
        ({"block": 128, "depth": 192, "columns": 33}, 1.06),
        ({"block": 64, "depth": 96, "columns": 33}, 1.12),
        ({"block": 256, "depth": 64, "columns": 1}, 1.1),
        ({"block": 16}, 6.5),
        ({"depth": 75, "columns": 63}, 7.5),
    ],
    kind=[0, 1],
)
def test_matmul_bnb4(device, case, kind):
    form, growth = case
    check(device, *matmul_bnb4(kind, **form), growth)


@on_each_device
@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_matmul_bnb4_in_narrow_types(device, dtype):
    expected = reference_session(matmul_bnb4()[0]).run(None, matmul_bnb4()[1])[0].astype(dtype)
    check(device, *matmul_bnb4(dtype=dtype), 1.06, [expected])


@on_each_device
def test_matmul_bnb4_by_the_matrix_as_it_is_stored(device):
    model, inputs, weights = matmul_bnb4(transposed=False)
    identity = {"a": np.eye(256, dtype=np.float32).reshape(1, 256, 256)}
    forward = model_of(matmul_bnb4()[0].graph.node, identity, weights)
    matrix = reference_session(forward).run(None, identity)[0][0].T
    check(device, model, inputs, weights, 9, [inputs["a"] @ matrix])


# ---- DequantizeLinear ----


def dequantized(stored, shape, axis=None, block=0, zeros=True, dtype=np.float32):
    """The node that gives "w", and its weights."""
    each = () if axis is None else (shape[axis],)
    if block:
        each = tuple(-(-n // block) if i == axis else n for i, n in enumerate(shape))
    weights = {"q": levels(stored, *shape), "scale": np.abs(scales(*each, dtype=dtype))}
    if zeros:
        weights["zero"] = levels(stored, *each)
    attributes = {} if axis is None else {"axis": axis, "block_size": block}
    return node("DequantizeLinear", " ".join(weights), "w", **attributes), weights


def check_readers(device, source, readers, inputs, more=None, outputs="y", **limits):
    first, weights = source
    weights = weights | (more or {})
    check(device, model_of([first, *readers], inputs, weights, outputs), inputs, weights, **limits)


@sweep(
    stored=[int4, uint4, np.int8, np.uint8],
    form=[{"axis": 0, "block": 32, "zeros": False}, {}, {"axis": 1}, {"axis": 0}],
)
def test_dequantized_weights_of_a_matmul(device, stored, form):
    source = dequantized(stored, (200, 48), **form)
    check_readers(device, source, [node("MatMul", "x w")], {"x": floats(2, 3, 200)})


X = {"x": floats(5, 128)}
READERS = {
    "Gemm": ([node("Gemm", "x w bias", transB=1, alpha=0.5)], X, {"bias": floats(64)}),
    "Gemm on the left": ([node("Gemm", "w x", transB=1)], X),
    "MatMul on the left": ([node("MatMul", "w x")], {"x": floats(2, 128, 5)}),
    "Einsum": ([node("Einsum", "x w", equation="bk,nk->bn")], X),
    "Einsum on the left": ([node("Einsum", "w x", equation="nk,bk->bn")], X),
    "Transpose": (
        [node("Identity", "w", "v"), node("Transpose", "v", "t"), node("MatMul", "x t")],
        X,
    ),
    "Reshape": (
        [node("Reshape", "w shape", "v"), node("MatMul", "v x")],
        {"x": floats(128, 5)},
        {"shape": ints(2, 32, 128)},
    ),
    "Split": (
        [
            node("Split", "w", "u v", num_outputs=2),
            node("Gemm", "x u", "p", transB=1),
            node("Gemm", "x v p", transB=1),
        ],
        X,
    ),
    "Cast": (
        [node("Cast", "w", "v", to=TensorProto.FLOAT16), node("Gemm", "x v", transB=1)],
        {"x": X["x"].astype(np.float16)},
    ),
    "Gather": ([node("Gather", "w i")], {"i": np.array(ROWS)}),
    "Gather of columns": ([node("Gather", "w i", axis=1)], {"i": np.array(ROWS)}),
    "tied": (
        [node("Gather", "w i", "x"), node("Transpose", "w", "t"), node("MatMul", "x t")],
        {"i": np.array(ROWS)},
    ),
}


@sweep(reader=[*READERS], block=[0, 32])
def test_readers_of_dequantized_weights(device, reader, block):
    source = dequantized(uint4 if block else np.int8, (64, 128), axis=int(block > 0), block=block)
    check_readers(device, source, *READERS[reader])


@sweep(form=[{}, {"axis": 0}], groups=[1, 2])
def test_dequantized_filters(device, form, groups):
    readers = [
        node("Conv", "x w bias", "c", pads=[1] * 4, group=groups),
        node("BatchNormalization", "c bias bias bias variance"),
    ]
    more = {"bias": floats(32), "variance": 1 + floats(32) ** 2}
    source = dequantized(np.int8, (32, 16, 3, 3), **form)
    check_readers(device, source, readers, {"x": floats(2, 16 * groups, 6, 5)}, more)


@on_each_device
def test_weights_that_the_model_quantizes_are_stored_quantized(device):
    weights = {"f": floats(128, 64), "scale": np.float32(0.03), "zero": np.int8(0)}
    nodes = [
        node("QuantizeLinear", "f scale zero", "q"),
        node("DequantizeLinear", "q scale zero", "w"),
        node("MatMul", "x w"),
    ]
    check(device, model_of(nodes, X, weights), X, weights, 0.25)


@on_each_device
@pytest.mark.parametrize(("factor", "shift", "growth"), [(1, 0, 1), (1.5, 0, 2), (1, 1, 2)])
def test_a_tied_table_that_is_quantized_again_as_it_was_is_stored_once(
    device, factor, shift, growth
):
    source = dequantized(np.uint8, (64, 128))
    more = {"again": source[1]["scale"] * np.float32(factor), "from": source[1]["zero"] ^ shift}
    readers = [
        node("Gather", "w i", "x"),
        node("Transpose", "w", "t"),
        node("QuantizeLinear", "t again from", "u"),
        node("DequantizeLinear", "u again from", "v"),
        node("MatMul", "x v"),
    ]
    check_readers(device, source, readers, {"i": np.array(ROWS)}, more, growth=growth)


def test_zero_points_that_are_all_zero_are_not_stored():
    first, weights = dequantized(np.int8, (128, 512), axis=0, block=16)
    zeros = {"zero": np.zeros_like(weights.pop("zero"))}
    check("cpu", model_of([first, node("MatMul", "x w")], X, weights | zeros), X, weights)


@pytest.mark.parametrize(
    "others",
    [
        [node("Relu", "w", "z")],
        [node("Identity", "w", "z")],
        [node("Slice", "w one end one", "z")],
        [node("Reshape", "w shape", "z")],
        [node("Einsum", "w", "z", equation="ij->i")],
        [node("Einsum", "w", "z", equation="ij->ji")],
        [node("Cast", "w", "v", to=TensorProto.INT8), node("Cast", "v", "z", to=TensorProto.FLOAT)],
        [
            node("Cast", "w", "v", to=TensorProto.BFLOAT16),
            node("Cast", "v", "z", to=TensorProto.FLOAT),
        ],
    ],
    ids=lambda nodes: nodes[0].op_type,
)
def test_other_readers_of_dequantized_weights_get_floats(others):
    source = dequantized(int4, (63, 128), axis=1, block=32)
    more = {"one": ints(1), "end": ints(100), "shape": ints(128, 63)}
    readers = [node("Gemm", "x w", transB=1), *others]
    check_readers("cpu", source, readers, X, more, "y z", growth=14)


@on_each_device
def test_a_gather_rounds_as_the_dequantized_table_would(device):
    source = dequantized(np.int8, (50, 128), axis=0, dtype=np.float16)
    readers = [node("Cast", "w", "v", to=TensorProto.FLOAT), node("Gather", "v i")]
    check_readers(device, source, readers, {"i": np.array(ROWS)}, tolerance=1e-9)


@sweep(bits=[4, 8], zeros=[None, "packed"])
def test_a_table_tied_to_matmul_nbits_is_stored_once(device, bits, zeros):
    _, _, weights = matmul_nbits(bits, columns=50, zeros=zeros)
    parameters, form = "scales zeros" if zeros else "scales", {"bits": bits, "block_size": 32}
    nodes = [
        node("Reshape", "b shape", "table"),
        microsoft("GatherBlockQuantized", f"table i {parameters}", "x", **form),
        microsoft("MatMulNBits", f"x b {parameters}", K=256, N=50, **form),
    ]
    inputs, weights = {"i": np.array(ROWS)}, weights | {"shape": ints(50, -1)}
    check(device, model_of(nodes, inputs, weights), inputs, weights)


# ---- Refusals ----


def changed(case, **attributes):
    model, inputs, _ = case
    only = model.graph.node[0]
    kept = {a.name: a.i for a in only.attribute} | attributes
    names = " ".join(name or "-" for name in only.input)
    only.CopyFrom(microsoft(only.op_type, names, **kept))
    return model, inputs


@pytest.mark.parametrize(
    ("case", "attributes", "message"),
    [
        (matmul_nbits(), {"bits": 3}, "bits is 3; expected 2, 4 or 8"),
        (matmul_nbits(), {"N": None}, "N is missing"),
        (matmul_nbits(), {"N": 41}, r"B has shape \[64, 8, 16\]; expected \[41, 8, 16\]"),
        (matmul_nbits(), {"K": 255}, "expected floats in rows of 255"),
        (matmul_nbits(), {"block_size": 0}, "block_size is 0"),
        (matmul_nbits(), {"weight_prepacked": 1}, "weight_prepacked is not supported"),
        (matmul_nbits(scales=scales(64, 7)), {}, "scales has shape"),
        (matmul_nbits(bias=floats(39)), {}, "bias has shape"),
        (matmul_nbits(groups=np.full(256, 8, np.int32)), {}, "g_idx has the value 8"),
        (matmul_nbits(groups=IN_ORDER), {}, r"g_idx is int32 \[200\]"),
        (gather_blocks(int4, (50, 96), ROWS), {"block_size": 16}, "scale has shape"),
        (gather_blocks(int4, (50, 96), ROWS), {"gather_axis": 2}, "axis"),
        (gather_blocks(int4, (50, 96), [0.5]), {}, "indices"),
        (matmul_bnb4(), {"quant_type": 2}, "quant_type is 2"),
        (matmul_bnb4(), {"block_size": 32}, "absmax has shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_node_is_refused_with_its_cause(case, attributes, message):
    model, inputs = changed(case, **attributes)
    with pytest.raises((ValueError, dunnage.UnsupportedError), match=message):
        dunnage.Model(model.SerializeToString(), device="cpu").run(inputs)


def test_an_op_is_known_only_in_its_own_domain():
    nodes = [microsoft("Relu", "x", "r"), node("MatMulNBits", "r"), microsoft("QMoE", "x", "z")]
    missing = r"com.microsoft.Relu \(node 'r'\), MatMulNBits \(node 'y'\), com.microsoft.QMoE"
    with pytest.raises(dunnage.UnsupportedError, match=missing):
        dunnage.Model(model_of(nodes, X, {}, "y z").SerializeToString(), device="cpu")


def test_a_model_with_no_op_of_onnx_needs_no_opset_of_onnx():
    model, inputs, weights = matmul_nbits()
    del model.opset_import[0]
    check("cpu", model, inputs, weights)
