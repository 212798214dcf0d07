"""The functions that NumPy has too, on every kind of type and its awkward values."""

import operator

import dunnage
import numpy as np
import pytest
from reference import assert_same

TYPES = ["bool", "int8", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64"]
REALS = [0, 0.1, 0.3, 0.5, 0.75, 1, 1.5, 2.5, 3, 7.25, 1000, 2**23 - 0.5, 2**23 + 1, 2**52 + 1]


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def values(name):
    if name == "bool":
        return np.array([False, True])
    if "float" in name:
        return np.array([*REALS, np.inf, *(-float(v) for v in REALS), -np.inf, np.nan]).astype(name)
    limits = np.iinfo(name)
    small = [v for v in (-7, -2, -1, 0, 1, 2, 3, 7) if v >= limits.min]
    return np.array([limits.min, *small, limits.max - 1, limits.max], name)


@pytest.mark.parametrize("name", TYPES)
def test_functions_of_one_element(device, name):
    array = values(name)
    x = dunnage.asarray(array, device=device)
    functions = ["abs", "floor", "ceil", "trunc", "isnan", "isinf", "isfinite", "logical_not"]
    if name != "bool":
        functions += ["round", "sign", "square", "negative", "positive"]
    for function in functions:
        found = getattr(dunnage, function)(x)
        assert_same(found, getattr(np, function)(array), any_nan=True)
        out = dunnage.zeros_like(found)[::-1]
        assert getattr(dunnage, function)(x, out=out) is out
        assert_same(out, found.numpy(), any_nan=True)
    assert dunnage.sqrt(x).dtype == np.sqrt(array).dtype
    np.testing.assert_allclose(dunnage.sqrt(x), np.sqrt(array), rtol=1e-3)
    assert_same(x.clip(1, 3), array.clip(1, 3), any_nan=True)
    assert_same(dunnage.clip(x, max=2), array.clip(max=2), any_nan=True)


@pytest.mark.parametrize("name", TYPES)
def test_functions_of_two_elements(device, name):
    a, b = values(name)[:, None], values(name)
    x, y = (dunnage.asarray(each, device=device) for each in (a, b))
    for function in (
        "add", "multiply", "floor_divide", "equal", "not_equal", "less", "less_equal", "greater",
        "greater_equal", "logical_and", "logical_or", "logical_xor",
    ):  # fmt: skip
        assert_same(getattr(dunnage, function)(x, y), getattr(np, function)(a, b), any_nan=True)


def test_bounds_past_a_type_do_not_clip(device):
    assert dunnage.asarray(np.uint8([0, 255]), device=device).clip(-1, 300).tolist() == [0, 255]


@pytest.mark.parametrize(
    "function",
    ["add", "sub", "mul", "floordiv", "mod", "pow", "truediv", "matmul", "and", "or", "xor"],
)
def test_augmented_assignment_writes_through_views(device, function):
    logical = function in ("and", "or", "xor")
    array = np.float32([[4, 0, 2], [8, 1, 0]]).astype(bool if logical else np.float32)
    other = np.array([[1, 0], [1, 0]], bool) if logical else np.float32([[1, 2], [2, 1]])
    x = dunnage.asarray(array, device=device)
    for each in x, array:
        getattr(operator, f"i{function}")(each[:, ::2], other)
    np.testing.assert_allclose(x, array, rtol=1e-6)


@pytest.mark.parametrize("name", TYPES)
def test_reductions(device, name):
    array = np.random.default_rng(0).choice(values(name), (3, 4, 5))
    x = dunnage.asarray(array, device=device)
    for axis, keepdims in (None, False), (None, True), (1, False), (-3, True):
        for function in "max", "min", "any", "all", "argmax", "argmin", "count_nonzero":
            expected = np.asarray(getattr(np, function)(array, axis, keepdims=keepdims))
            found = getattr(dunnage, function)(x, axis, keepdims=keepdims).numpy()
            np.testing.assert_array_equal(found, expected, function, strict=True)


@pytest.mark.parametrize("name", ["int16", "float32", "float64"])
def test_statistics(device, name):
    array = np.random.default_rng(0).integers(0, 99, (3, 4, 5)).astype(name)
    x = dunnage.asarray(array, device=device)
    for function, options in (
        ("sum", {"dtype": "float32"}),
        ("mean", {}),
        ("var", {}),
        ("std", {"correction": 1}),
    ):
        found, expected = (
            getattr(xp, function)(v, (0, 2), **options) for xp, v in ((dunnage, x), (np, array))
        )
        np.testing.assert_allclose(found.numpy(), expected, 1e-5, strict=True)


def test_reductions_of_nothing(device):
    x = dunnage.zeros((0, 2), device=device)
    assert (x.sum().item(), x.any().item(), x.all().item(), x.max(1).shape) == (
        0,
        False,
        True,
        (0,),
    )
    for function in dunnage.max, dunnage.min, dunnage.argmax:
        with pytest.raises(ValueError, match="no elements"):
            function(x)


@pytest.mark.parametrize(
    "expression",
    [
        "x // 4", "-7 // x", "divmod(-x, 4)[1]", "divmod(9, x)[0]", "abs(2 - x)", "+x",
        "(x > 2) ^ (x < 5)", "(x > 2) + (x > 4)", "(x > 2) * x", "np.int16([1, 2, 3]) <= x",
        "x.reshape(3, 2)", "x.reshape((-1,))", "x.T.reshape(6)", "x.transpose()",
        "x[None].transpose(2, 0, 1)", "x.T.flatten()", "x[:1].squeeze()", "x.astype('int8')",
        "x.sum(0)", "x.mean(axis=1, keepdims=True)", "x.min()", "x.argmax(1)", "x.copy()",
        "np.sum(x)", "np.max(x, axis=0)", "np.mean(x)", "np.all(x > 0)", "np.argmin(x)",
        "np.reshape(x, 6)", "np.transpose(x)", "np.clip(x, 2, 4)", "np.squeeze(x[:1])",
        "np.concatenate([x, x])", "np.var(x)", "np.array(x, dtype=float)",
        "xp.repeat(x, 2)", "xp.repeat(x, [2, 0, 1], axis=1)", "xp.nonzero(x % 2)[1]",
        "xp.broadcast_arrays(x[:, :1], x[0])[0]", "round(x[0, 0] / 3, 2)",
    ],
)  # fmt: skip
def test_expressions(device, expression):
    array = np.arange(1, 7, dtype=np.int16).reshape(2, 3)
    x = dunnage.asarray(array, device=device)
    found, expected = (
        eval(expression, {"np": np, "xp": xp, "x": v}) for xp, v in ((dunnage, x), (np, array))
    )
    np.testing.assert_array_equal(np.asarray(found), np.asarray(expected), strict=True)


@pytest.mark.parametrize("name", ["bool", "int8", "uint64", "float64"])
def test_matrix_products_of_types_with_no_kernel(device, name, monkeypatch):
    monkeypatch.setattr(dunnage._compute, "_PRODUCTS_AT_ONCE", 20)
    rng = np.random.default_rng(0)
    for shapes in (
        ((2, 5), (5, 4)),
        (5, 5),
        ((3, 2, 5), 5),
        (5, (3, 5, 2)),
        ((2, 1, 1, 0), (3, 0, 2)),
    ):
        a, b = (
            rng.integers(0, 2 if name == "bool" else 99, shape).astype(name) for shape in shapes
        )
        assert_same(dunnage.asarray(a, device=device) @ b, a @ b)
    with pytest.raises(ValueError, match=r"\(2, 1\) and \(3, 2\)"):
        dunnage.ones((2, 1), dtype=name, device=device) @ np.ones((3, 2), name)


def test_softmax_of_float64(device):
    found = dunnage.softmax(dunnage.asarray([[1000, 1000 + np.log(3)]], device=device))
    np.testing.assert_allclose(found, [[0.25, 0.75]], 1e-6)


def test_ranges(device):
    assert_same(dunnage.arange(5, device=device), np.arange(5))
    assert_same(dunnage.arange(1, 0, -0.25, device=device), np.float32([1, 0.75, 0.5, 0.25]))
    assert_same(dunnage.linspace(0, 1, 3, device=device), np.float32([0, 0.5, 1]))
    assert_same(dunnage.eye(2, 3, k=1, dtype="int8", device=device), np.eye(2, 3, 1, np.int8))


def test_functions_of_several_ops_fuse(device):
    def function(x):
        x = dunnage.round(abs(x) // 2)
        x[x > 3] = -1
        return x, dunnage.argmax(x)

    x = dunnage.asarray(np.float32([-9, 5, 6.5, 1]), device=device)
    assert [each.tolist() for each in dunnage.fuse(function)(x)] == [[-1, 2, 3, 0], 2]
