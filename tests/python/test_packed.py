"""Weights that stay as they are stored: block formats, and products with any narrow weights."""

import contextlib
import copy
import inspect
import itertools
import pickle
import statistics

import dunnage
import gguf
import numpy as np
import pytest
from dunnage import Quantization, UnsupportedError
from reference import assert_same, numpy_type
from weights_support import SUPPORTED_BLOCK_TYPES, write_gguf

# Where a block keeps its float16 scale and minimum.
FACTORS = {"Q2_K": slice(80, 84), "Q3_K": slice(108, 110), "Q6_K": slice(208, 210)}
FACTORS |= dict.fromkeys(["Q4_1", "Q5_1", "Q4_K", "Q5_K"], slice(0, 4))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def random_rows(rng, name, shape):
    """The bytes of any blocks at all."""
    elements, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]]
    return rng.integers(0, 256, (*shape[:-1], shape[-1] // elements, size), np.uint8)


def real_values(name, blocks):
    with np.errstate(all="ignore"):
        return gguf.quants.dequantize(joined(blocks), gguf.GGMLQuantizationType[name])


def joined(blocks):
    return blocks.reshape(*blocks.shape[:-2], blocks.shape[-2] * blocks.shape[-1])


def packed(rng, name, shape, device):
    """A tensor of random blocks with ordinary scales, and what gguf says that they hold."""
    blocks = random_rows(rng, name, shape)
    if name == "MXFP4":
        blocks[..., 0] = rng.integers(120, 126, blocks.shape[:-1])
    else:
        factors = blocks[..., FACTORS.get(name, slice(0, 2))].view("f2")
        factors[...] = rng.uniform(-0.01, 0.01, factors.shape)
    real = real_values(name, blocks) if blocks.size else np.zeros(shape, "f4")
    return dunnage.with_packing(dunnage.asarray(joined(blocks), device=device), name), real


def assert_holds(tensor, name, real):
    assert (tensor.packing, tensor.shape) == (name, real.shape)
    assert_same(dunnage.dequantize(tensor), real)


def compiles_slowly(device):
    return dunnage.get_device(device).info.kind == "software"


@pytest.mark.parametrize("name", SUPPORTED_BLOCK_TYPES)
def test_blocks_hold_what_gguf_says(device, rng, name, tmp_path):
    blocks = random_rows(rng, name, (96, 768))
    real = real_values(name, blocks)
    path = write_gguf(tmp_path / "w", {"w": (joined(blocks), gguf.GGMLQuantizationType[name])})
    weights = dunnage.load(path, device)
    w = weights["w"]
    assert (w.packing, w.shape, w.size, w.nbytes) == (name, real.shape, real.size, blocks.size)
    assert w.tobytes() == blocks.tobytes()

    # A GPU may flush float32's denormals, which only MXFP4's least scales give.
    usual = (real == 0) | ~(np.abs(real) < 2.0**-120) | (device == "cpu")
    for tensor, part in (w, ...), (weights.read("w", np.s_[3:, 256:]), np.s_[3:, 256:]):
        found = dunnage.dequantize(tensor).numpy()
        assert found.dtype == np.float32
        np.testing.assert_array_equal(found[usual[part]], real[part][usual[part]])


@pytest.mark.parametrize(("name", "elements"), [("NF4", 64), ("NF4_32", 32), ("FP4", 64)])
def test_codebook_formats_have_the_documented_layout(device, rng, name, elements):
    levels = rng.integers(0, 16, (5, elements // 32, 2, 16), np.uint8)
    levels[0, 0, 0] = range(16)
    scales = np.float32([[1], [-3], [0.37], [1e-20], [5e20]])
    nibbles = (levels[:, :, 0] | levels[:, :, 1] << 4).reshape(5, -1)
    rows = dunnage.asarray(np.hstack([scales.view("u1"), nibbles]), device=device)
    found = dunnage.dequantize(dunnage.with_packing(rows, name)).numpy()
    codebook = found[0, :16]
    np.testing.assert_array_equal(found, scales * codebook[levels.reshape(5, -1)])

    if name == "FP4":
        sizes = np.float32([0, 0.0625, 8, 12, 4, 6, 2, 3]) / 12
        np.testing.assert_array_equal(codebook, [*sizes, *-sizes])
    else:  # Evenly spaced quantiles on either side of zero, scaled to end at 1.
        quantile, end = statistics.NormalDist().inv_cdf, 1 - (1 / 30 + 1 / 32) / 2
        below, above = ([quantile(p) for p in np.linspace(0.5, end, n)] for n in (8, 9))
        expected = np.array([*(-q for q in below[:0:-1]), *above]) / above[-1]
        np.testing.assert_allclose(codebook, expected, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "float8_e5m2"])
def test_dequantizing_to_other_floats(device, rng, dtype):
    w, real = packed(rng, "Q5_1", (3, 64), device)
    assert_same(dunnage.dequantize(w, dtype), real.astype(numpy_type(dtype)))
    out = dunnage.zeros((64, 6), dtype, device=device)
    dunnage.dequantize(w.T, out=out[:, ::2])
    assert_same(out[:, ::2], real.T.astype(numpy_type(dtype)))


IDS = np.array([[2, 0], [-1, 2]])

# Each takes the module and [3, 4, 512].
MOVES = {
    "rows": lambda xp, w: w[1:, ::-2],
    "row": lambda xp, w: w[2, -1],
    "blocks": lambda xp, w: w[..., 256:],
    "no rows": lambda xp, w: w[:, 2:2],
    "no blocks": lambda xp, w: w[..., :0],
    "T": lambda xp, w: w.T,
    "mT": lambda xp, w: w.mT[1, :256, 1:],
    "new axes": lambda xp, w: xp.squeeze(w.mT[None, :, :, None], 0),
    "flip": lambda xp, w: xp.flip(w, (0, 1)),
    "split": lambda xp, w: xp.split(w, 2, 2)[1],
    "broadcast": lambda xp, w: xp.broadcast_to(w[:, :1].mT, (2, 3, 512, 5)),
    "reshape": lambda xp, w: w.reshape(2, -1, 256),
    "reshape by a copy": lambda xp, w: w[:, 1:].reshape(-1, 768),
    "reshape transposed": lambda xp, w: w.mT.reshape(3, 2, 256, 2, 2),
    "flatten": lambda xp, w: w[::2].flatten(),
    "gather": lambda xp, w: w[IDS],
    "gather inside": lambda xp, w: w[:, IDS, 256:],
    "gather one": lambda xp, w: xp.take(w.mT, np.array(1), axis=0),
    "gather none": lambda xp, w: w[IDS[:0]],
    "gather before blocks": lambda xp, w: w.mT[IDS],
    "gather behind blocks": lambda xp, w: xp.take(w.T, IDS, axis=-2),
    "gather by tuples": lambda xp, w: w[IDS, IDS[0]],
    "repeat": lambda xp, w: xp.repeat(w, 2, axis=1),
    "copy": lambda xp, w: w[::-1, :, 256:].copy(),
    "copy transposed": lambda xp, w: w.T.copy(),
    "concat": lambda xp, w: xp.concat([w[1:], w[:0], w]),
    "concat blocks": lambda xp, w: xp.concat([w[..., 256:], w], axis=-1),
    "concat transposed": lambda xp, w: xp.concat([w.T, w.T[:, :1]], axis=1),
    "stack": lambda xp, w: xp.stack([w[0], w[2]], axis=1),
    "stack last": lambda xp, w: xp.stack([w[0], w[2]], axis=-1),
}


@pytest.mark.parametrize("move", MOVES)
def test_moving_commutes_with_dequantizing(device, rng, move):
    w, real = packed(rng, "Q6_K", (3, 4, 512), device)
    expected = MOVES[move](np, real)
    assert_holds(MOVES[move](dunnage, w), "Q6_K", expected)
    if not compiles_slowly(device):
        fused = dunnage.fuse(lambda w: MOVES[move](dunnage, w))
        assert_holds(fused(w), "Q6_K", expected)
        unpacked = dunnage.fuse(lambda w: dunnage.dequantize(MOVES[move](dunnage, w)))
        assert_same(unpacked(w), expected)


def test_writing_into_packed_tensors(device, rng):
    w, real = packed(rng, "Q4_0", (4, 64), device)
    w[2:] = w[0]
    real[2:] = real[0]
    out = w.T.copy()
    dunnage.take(w.T, [3, 1], axis=1, out=out[:, :2])
    assert_holds(out, "Q4_0", real.T[:, [3, 1, 2, 3]])


def test_a_bad_index_is_reported(device, rng):
    w, _ = packed(rng, "Q4_0", (4, 64), device)
    with pytest.raises(IndexError):
        dunnage.dequantize(w[dunnage.asarray([4], device=device)]).numpy()


CUTS, PACKED = "Q4_0 blocks of 32 elements", "packed as Q4_0"
REFUSALS = {
    "part of a block": (lambda w: w[:, 16:], CUTS),
    "an element": (lambda w: w[0, 0], CUTS),
    "steps": (lambda w: w[:, ::2], CUTS),
    "flip": (lambda w: dunnage.flip(w), CUTS),
    "columns": (lambda w: w[:, [0]], CUTS),
    "transposed columns": (lambda w: w.T[[0]], CUTS),
    "elements": (lambda w: w[[0], [0]], CUTS),
    "flat take": (lambda w: dunnage.take(w, [0]), CUTS),
    "short rows": (lambda w: w.reshape(-1, 16), CUTS),
    "transposed ravel": (lambda w: w.T.ravel(), CUTS),
    "contiguous": (lambda w: dunnage.ascontiguousarray(w.T), "cannot lie contiguously"),
    "strides": (lambda w: dunnage.as_strided(w, [64], [1]), PACKED),
    "byte offset": (lambda w: w.byte_offset(0, 63), PACKED),
    "numpy": (lambda w: w.numpy(), "use dequantize"),
    "array": (lambda w: np.asarray(w), "use dequantize"),
    "dlpack": (lambda w: np.from_dlpack(w), "DLPack cannot carry Q4_0"),
    "fill": (lambda w: w.__setitem__(0, 0), PACKED),
    "scatter": (lambda w: w.__setitem__([0], w[1]), PACKED),
    "out": (lambda w: dunnage.copy(dunnage.zeros_like(w), out=w), PACKED),
    "bytes out": (lambda w: dunnage.copy(w, out=w.view("uint8")), "result is not packed as Q4_0"),
    "other format": (
        lambda w: dunnage.concat([w, dunnage.with_packing(w.view("uint8"), "IQ4_NL")]),
        "not packed as Q4_0",
    ),
    "other axis": (lambda w: dunnage.stack([w[:, :32], w[:, :32].T]), "shape"),
    "twice": (lambda w: dunnage.with_packing(w, "Q4_0"), "expected bare uint8"),
    "ragged rows": (lambda w: dunnage.with_packing(w.view("uint8"), "Q8_0"), "whole Q8_0 blocks"),
    "unknown": (lambda w: dunnage.with_packing(w.view("uint8"), "IQ2_XS"), "IQ2_XS is not"),
    "quantization": (lambda w: dunnage.with_quantization(w, Quantization(1.0)), PACKED),
    "zero point": (
        lambda w: dunnage.with_quantization(
            w.view("uint8"), Quantization(np.ones((32, 36)), w, 0, 1)
        ),
        PACKED,
    ),
    "both packed": (lambda w: w @ w.T, PACKED),
    "bytes times packed": (lambda w: dunnage.zeros_like(w) @ w.T, f"{PACKED}|a is uint8"),
    "fused out": (lambda w: dunnage.fuse(lambda x: x[::-1])(w, out=w.copy()), "one bare tensor"),
}


@pytest.mark.parametrize("refusal", REFUSALS)
def test_refusals(rng, refusal):
    attempt, message = REFUSALS[refusal]
    w, real = packed(rng, "Q4_0", (32, 64), "cpu")
    with pytest.raises((ValueError, BufferError), match=message):
        attempt(w)
    assert_holds(w, "Q4_0", real)


def test_no_function_takes_the_bytes_for_elements(rng):
    """Given one or two packed tensors, each function refuses unless it only moves them."""
    w, _ = packed(rng, "Q4_0", (2, 32, 32), "cpu")
    accepted = set()
    for name in dunnage.__all__:
        function = getattr(dunnage, name)
        for arguments in ((w,), (w, w), (w, 1)) if inspect.isfunction(function) else ():
            with contextlib.suppress(TypeError, ValueError, AttributeError):
                function(*arguments)
                accepted.add(name)
    assert accepted == {
        *("asarray", "ascontiguousarray", "from_dlpack", "copy", "positive", "concat", "stack"),
        *("broadcast_arrays", "expand_dims", "squeeze", "flip", "matrix_transpose", "ravel"),
        *("split", "unstack", "shares_memory", "dequantize", "fuse"),
        *("empty_like", "full_like", "ones_like", "zeros_like"),
    }


def test_saving_is_refused(rng, tmp_path):
    with pytest.raises(UnsupportedError, match=r"'w'.* packed as Q8_0"):
        dunnage.save(tmp_path / "w", {"w": packed(rng, "Q8_0", (2, 32), "cpu")[0]})
    assert not any(tmp_path.iterdir())


def test_copies_keep_the_packing(device, rng):
    w, real = packed(rng, "Q5_0", (2, 3, 64), device)
    other = dunnage.Device("cpu")
    for view, expected in (w[:, 1:], real[:, 1:]), (w.mT, real.mT), (w.T[:, :0], real.T[:, :0]):
        for made in (
            pickle.loads(pickle.dumps(view)),
            copy.deepcopy(view),
            view.to_device(other).to_device(device),
        ):
            assert_holds(made, "Q5_0", expected)
            assert not dunnage.shares_memory(made, w)
    assert_holds(dunnage.asarray(w.T, copy=True, exportable=device == "cpu"), "Q5_0", real.T)


def test_bytes_and_text(rng):
    w, real = packed(rng, "Q4_0", (40, 256), "cpu")
    for rows in dunnage.with_packing(w, None), w.view("uint8"):
        assert (rows.packing, rows.shape) == (None, (40, 144))
        assert dunnage.shares_memory(rows, w[-1, -32:])
        assert not dunnage.shares_memory(rows[:, :18], w[:, 32:])
    for view, values in (w, real), (w.T, real.T), (w[0, :32], real[0, :32]):
        shown = np.array2string(values, separator=", ", prefix="Tensor(")
        assert repr(view) == f"Tensor({shown}, shape={values.shape}, packing='Q4_0', device='cpu')"


def stored_as(rng, kind, shape, device):
    """Weights [..., outputs, depth], and their real values."""
    if kind in SUPPORTED_BLOCK_TYPES:
        return packed(rng, kind, shape, device)
    real = dunnage.asarray(rng.standard_normal(shape), "float32", device=device)
    if kind in ("float16", "bfloat16"):
        w = real.astype(kind)
        return w, w.astype("float32").numpy()
    if kind == "int8":
        scales = rng.uniform(0.02, 0.04, shape[-2])
        quantization = Quantization(scales, rng.integers(-9, 9, shape[-2]), -2)
    else:
        scales = rng.uniform(0.3, 0.5, (*shape[:-1], shape[-1] // 32)).astype("f2")
        quantization = Quantization(scales, axis=-1, block=32)
    w = dunnage.quantize(real, quantization, kind)
    return w, dunnage.dequantize(w, "float32").numpy()


def activations(rng, shape, dtype, device):
    array = rng.standard_normal(shape).astype(numpy_type(dtype))
    return dunnage.asarray(array, device=device), array.astype("f8")


def assert_close(found, expected, dtype="float32"):
    assert (found.dtype, found.shape) == (dtype, expected.shape)
    tolerance = {"float16": 1e-3, "bfloat16": 8e-3, "float32": 4e-6, "float64": 1e-13}[dtype]
    error = np.abs(found.numpy().astype("f8") - expected).max(initial=0)
    assert error <= tolerance * np.abs(expected).max(initial=0)


KINDS = ["Q4_K", "int8", "bfloat16", "Q8_0", "int4", "float16", "float8_e4m3fn"]

# The shapes of x and w, and their product.
PRODUCTS = {
    "row": ((1, 512), (19, 512), lambda x, w: x @ w.T),
    "rows": ((35, 512), (19, 512), lambda x, w: x @ w.T),
    "vector": ((512,), (19, 512), lambda x, w: x @ w.T),
    "dot": ((3, 512), (2, 512), lambda x, w: x @ w[1]),
    "batch": ((2, 3, 256), (5, 256), lambda x, w: x @ w.T),
    "experts": ((2, 3, 256), (2, 5, 256), lambda x, w: x @ w.mT),
    "broadcast": ((3, 1, 2, 256), (2, 5, 256), lambda x, w: x @ w.mT),
    "sliced": ((3, 512), (9, 768), lambda x, w: x[:, ::-1] @ w[7:0:-2, 256:].T),
    "copied": ((3, 256), (9, 512), lambda x, w: x @ w.T[256:, ::-2].copy()),
    "gathered": ((3, 256), (9, 256), lambda x, w: x @ w[[8, 0, 3]].T),
    "left": ((256, 3), (7, 256), lambda x, w: w @ x),
    "left of a vector": ((256,), (2, 7, 256), lambda x, w: w @ x),
    "tall left": ((256, 16), (35, 256), lambda x, w: w @ x),
    "tall left of a vector": ((512,), (2, 19, 512), lambda x, w: w @ x),
    "tall left of a batch": ((3, 1, 256, 2), (2, 17, 256), lambda x, w: w @ x),
    "left vector": ((2, 256, 3), (2, 256), lambda x, w: w[0] @ x),
    "untransposed": ((3, 7), (7, 256), lambda x, w: x @ w),
    "left transposed": ((7, 3), (7, 256), lambda x, w: w.T @ x),
    "no rows": ((0, 256), (5, 256), lambda x, w: x @ w.T),
    "no columns": ((3, 256), (5, 256), lambda x, w: x @ w[:0].T),
    "no depth": ((3, 0), (5, 256), lambda x, w: x @ w[:, :0].T),
    "no batch": ((256, 2), (2, 5, 256), lambda x, w: w[:0] @ x),
}


def in_turn(device, choices, case, cases):
    """All the choices; or on a software device, one for each case."""
    return [choices[list(cases).index(case) % len(choices)]] if compiles_slowly(device) else choices


@pytest.mark.parametrize("case", PRODUCTS)
def test_products(device, rng, case):
    x_shape, w_shape, product = PRODUCTS[case]
    for kind in in_turn(device, KINDS, case, PRODUCTS):
        w, real = stored_as(rng, kind, w_shape, device)
        x, values = activations(rng, x_shape, "float32", device)
        expected = product(values, real.astype("f8"))
        assert_close(product(x, w), expected)
        if not compiles_slowly(device):
            assert_close(dunnage.fuse(product)(x, w), expected)


@pytest.mark.parametrize("name", SUPPORTED_BLOCK_TYPES)
def test_every_format_multiplies(device, rng, name):
    w, real = packed(rng, name, (21, 512), device)
    for rows in in_turn(device, [1, 5, 40], name, SUPPORTED_BLOCK_TYPES):
        x, values = activations(rng, (rows, 512), "float32", device)
        assert_close(dunnage.matmul(x, w.T), values @ real.T)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "float8_e5m2"])
def test_result_types(rng, dtype):
    x, values = activations(rng, (3, 256), dtype, "cpu")
    for kind in KINDS:
        w, real = stored_as(rng, kind, (5, 256), "cpu")
        promoted = kind in ("float16", "bfloat16") and dtype not in (kind, "float64")
        result = "float32" if promoted or dtype == "float8_e5m2" else dtype
        assert_close(x @ w.T, values @ real.T, result)
        assert_close(w @ x.T, real @ values.T, result)
        assert_close(x.numpy() @ w.T, values @ real.T, result)
        out = dunnage.empty((3, 5), "float32", device="cpu")
        assert_close(dunnage.matmul(x, w.T, out=out), values @ real.T)
        with pytest.raises(ValueError, match=r"shapes .*256.* and .*256"):
            x @ w


@pytest.mark.parametrize("kind", KINDS[:3])
def test_products_take_the_steps_behind_them(device, rng, kind):
    w, real = stored_as(rng, kind, (24, 512), device)
    bias, shift = activations(rng, (24,), "float32", device)
    captured = dunnage.fuse(lambda x: dunnage.relu(x @ w.T + bias) * 2)
    given = dunnage.fuse(lambda x, w: dunnage.relu(w @ x.T + bias[:, None]).T * 2)
    for rows in (2,) if compiles_slowly(device) else (1, 20):
        x, values = activations(rng, (rows, 512), "float32", device)
        expected = np.maximum(values @ real.T + shift, 0) * 2
        assert_close(captured(x), expected)
        assert_close(given(x, w), expected)
        report = captured.report(x)
        assert (report.kernels, report.arena_bytes, report.weights_bytes) == (1, 0, 0)


def test_a_program_takes_blocks_at_any_byte(device, rng):
    w, real = packed(rng, "MXFP4", (8, 288), device)
    x, values = activations(rng, (2, 288), "float32", device)
    fused = dunnage.fuse(lambda x, w: x @ w.T)
    for first in 0, 1, 2, 4:
        assert_close(fused(x, w[first : first + 4]), values @ real[first : first + 4].T)


# How the bytes [4, 2, 18] of a product's weights are kept, and how a graph gets them back.
DISGUISES = {
    "plain": (lambda b: b, lambda b: b),
    "reversed": (lambda b: b[..., ::-1], lambda b: b[..., ::-1].copy()),
    "transposed": (lambda b: b.T, lambda b: b.T.copy()),
    "planes": (lambda b: b.swapaxes(0, 1), lambda b: b.swapaxes(0, 1).copy()),
    "rolled": (lambda b: np.roll(b, -2, -1), lambda b: dunnage.roll(b, 2, -1)),
    "inverted": (lambda b: ~b, lambda b: ~b),
    "words": (lambda b: b.view("u2").T, lambda b: b.T.copy().view("uint8")),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_passes_leave_blocks_whole(rng, disguise):
    hide, restore = DISGUISES[disguise]
    w, real = packed(rng, "Q4_0", (4, 64), "cpu")
    kept = np.ascontiguousarray(hide(w.view("uint8").numpy().reshape(4, 2, 18)))
    x, values = activations(rng, (3, 64), "float32", "cpu")

    def use(x, given=None):
        blocks = restore(dunnage.asarray(kept) if given is None else given)
        w = dunnage.with_packing(blocks, "Q4_0").reshape(4, 64)
        joined = dunnage.concat([w[2:], w[:2]])[::-1].copy()
        return x @ w.T, joined @ x.T, (dunnage.dequantize(w).T[::-1] * 2).astype("float16")

    for arguments in (x,), (x, dunnage.asarray(kept, device="cpu")):
        right, left, wide = dunnage.fuse(use)(*arguments)
        assert_close(right, values @ real.T)
        assert_close(left, real[[1, 0, 3, 2]] @ values.T)
        assert_same(wide, (real.T[::-1] * 2).astype("f2"))


def test_a_table_serves_a_gather_and_a_product(device, rng):
    table, real = packed(rng, "Q8_0", (50, 64), device)
    logits = dunnage.fuse(lambda ids: dunnage.dequantize(table[ids]) @ table.T)
    ids = np.int32([[7, 49, 0]])
    assert_close(logits(dunnage.asarray(ids, device=device)), real[ids].astype("f8") @ real.T)


@pytest.mark.parametrize("kind", KINDS)
def test_products_make_no_wide_copy(rng, kind):
    w, _ = stored_as(rng, kind, (16, 512), "cpu")
    for dtype in "float32", "float16", "bfloat16":
        x, _ = activations(rng, (2, 512), dtype, "cpu")
        for product in (lambda x, w: x @ w.T), (lambda x, w: w @ x.T):
            before = x.device.counters()
            product(x, w)
            after = x.device.counters()
            assert [after[key] - before[key] for key in ("allocations", "kernels")] == [1, 1]
            assert dunnage.fuse(product).report(x, w).arena_bytes == 0


@pytest.mark.parametrize("kind", ["int8", "float16"])
def test_convolutions_read_narrow_weights(device, rng, kind):
    flat, real = stored_as(rng, kind, (6, 36), device)
    w = flat.reshape(6, 4, 3, 3)
    x, values = activations(rng, (2, 4, 5, 6), "float32", device)
    bias, shift = activations(rng, (6,), "float32", device)
    windows = np.lib.stride_tricks.sliding_window_view(values, (3, 3), (2, 3))
    expected = np.einsum("nchwij,ocij->nohw", windows, real.reshape(w.shape)) + shift[:, None, None]
    before = x.device.counters()["allocations"]
    found = dunnage.conv(x, w, bias)
    assert x.device.counters()["allocations"] == before + 1
    assert_close(found, expected)
    fused = dunnage.fuse(lambda x: dunnage.relu(dunnage.conv(x, w, bias)))
    assert_close(fused(x), np.maximum(expected, 0))


def test_quantized_activations_give_exact_sums(rng):
    w, real = stored_as(rng, "int8", (6, 4), "cpu")
    stored = rng.integers(0, 256, (2, 4, 1), np.uint8)
    bare = dunnage.asarray(stored, device="cpu")
    x = dunnage.with_quantization(bare, Quantization(0.5, 100))
    assert_close(dunnage.dequantize(w @ x), real @ (stored - 100.0) * 0.5)

    filters, bias = w.numpy()[..., None], np.arange(1000, 1006)
    expected = filters[..., 0].astype("i4") @ stored + bias[:, None]
    assert_same(dunnage.conv(bare, filters, bias), expected.astype("i4"))


@pytest.mark.parametrize(("count", "shape"), [(12, (512, 1024)), (3000, (8, 256))])
def test_a_file_keeps_its_size_on_the_device(device, rng, tmp_path, count, shape):
    tensors = {}
    for i, name in zip(range(count), itertools.cycle(SUPPORTED_BLOCK_TYPES)):
        rows = joined(random_rows(rng, name, shape))
        tensors[f"blk.{i}.weight"] = rows, gguf.GGMLQuantizationType[name]
    path = write_gguf(tmp_path / "w", tensors)
    size = path.stat().st_size
    weights = dunnage.load(path, dunnage.Device(device, memory_budget=int(1.1 * size)))
    assert weights[f"blk.{count - 1}.weight"].tobytes() == rows.tobytes()
    with pytest.raises(MemoryError):
        dunnage.load(path, dunnage.Device(device, memory_budget=size // 2))
