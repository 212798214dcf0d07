"""The Python module's own manners: conversions, operators, exceptions and threads."""

import copy
import inspect
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dunnage
import numpy as np
import pytest
import reference
from reference import assert_same


def test_the_first_example(device):
    array = np.arange(12, dtype=np.float32).reshape(3, 4)
    t = dunnage.asarray(array, device=device)
    v = dunnage.permute_dims(t[:, ::-1], (1, 0))
    out = dunnage.copy(v)
    assert dunnage.copy(v, out=out) is out
    t[1:] = t[:-1]
    dunnage.synchronize(device)
    assert_same(out, array[:, ::-1].T)
    assert_same(t, array[[0, 0, 1]])
    assert t.device == device


def test_any_array_becomes_a_tensor(device):
    base = np.arange(60, dtype=np.int32).reshape(3, 4, 5)
    unaligned = np.frombuffer(b"." + base.tobytes(), np.int32, offset=1)
    fields = np.zeros(4, [("a", "u1"), ("b", "i4")])["b"]
    for array in base.T, base[::-1, 1, ::2], np.broadcast_to(base[0, 0], (2, 5)), unaligned, fields:
        assert_same(dunnage.asarray(array, device=device), array)
    assert_same(dunnage.asarray(base.astype(">i4"), device=device), base)
    assert np.array_equal(dunnage.asarray(base, device=device), base)
    with pytest.raises(TypeError, match="complex"):
        dunnage.asarray([1j], device=device)


@pytest.mark.parametrize("name", reference.DTYPES)
def test_types_go_by_numpy_s_names(device, name):
    x = dunnage.ones(3, dtype=reference.numpy_type(name), device=device)
    assert x.dtype is getattr(dunnage, name)
    assert x.dtype == name
    assert x.numpy().dtype == x.dtype
    assert x.tolist() == [1, 1, 1]
    assert_same(dunnage.frombuffer(x.tobytes(), dtype=name, shape=3, device=device), x.numpy())


def test_every_name_is_exported_and_known_to_type_checkers():
    source, exported = inspect.getsource(dunnage), {}
    exec("from dunnage import *", exported)
    assert {"sqrt", "log", "add"} <= exported.keys()
    for name in dunnage.__all__:
        assert f'"{name}"' in source
        assert re.search(rf"\b{name}[,:\n]", source), name
    assert "__getattr__" not in source  # With one, a misspelt name would pass them too.


def test_a_function_from_the_table_is_like_any_other():
    assert pickle.loads(pickle.dumps(dunnage.sqrt)) is dunnage.sqrt
    assert dunnage.log.__name__ == "log"
    assert inspect.signature(dunnage.log) == inspect.signature(dunnage.relu)


def test_ml_dtypes_is_optional():
    script = """if True:
        import sys; sys.modules["ml_dtypes"] = None
        import dunnage
        x = dunnage.asarray([1.5], dtype="bfloat16", device="cpu") * 2
        print(dunnage.astype(x, "float32").tolist())
        x.numpy()
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[3.0]\n"
    assert "TypeError: NumPy has no bfloat16" in done.stderr


@pytest.mark.parametrize(
    "expression",
    [
        "x[:, 0] * 2", "3 - x", "x / 4", "x + y", "y - x", "-x % 5", "x * 0.5", "y / x[0]",
        "x < y", "x >= 4", "(x != 2) & ~(x > 5)", "np.float32(2) * y", "np.arange(3) + x",
        "x[None, ..., ::-1]", "x[:, [2, 2, 0]]", "x[-1, -1]", "x.mT",
        "x == 2**16", "x > -(2**70)", "2**15 >= x", "True & (x > 2)", "False | (x > 2)",
    ],
)  # fmt: skip
def test_operators_are_numpy_s(device, expression):
    arrays = {"x": np.arange(1, 7, dtype=np.int16).reshape(2, 3), "y": np.float32([4, 2.5, 6])}
    tensors = {name: dunnage.asarray(array, device=device) for name, array in arrays.items()}
    assert_same(eval(expression, {"np": np}, tensors), eval(expression, {"np": np}, arrays))


def test_functions_are_numpy_s(device):
    array = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    x, order = dunnage.asarray(array, device=device), np.array([[[3, 0]]])
    for name, *arguments in (
        ("moveaxis", (0, 1), (-1, 0)),
        ("swapaxes", 0, -1),
        ("ravel",),
        ("zeros_like", np.int8),
        ("full_like", 3, "float16"),
        ("asarray", np.int64),
        ("expand_dims", (0, -1)),
        ("flip",),
        ("roll", 5),
        ("roll", (1, 2), 2),
        ("tile", (2, 1, 1, 2)),
        ("take", [7, 1]),
        ("take_along_axis", order, 2),
        ("pad", (1, 2), "wrap"),
        ("maximum", 9),
        ("fmod", -5),
    ):
        assert_same(getattr(dunnage, name)(x, *arguments), getattr(np, name)(array, *arguments))
    assert_same(dunnage.where(x > 5, x, -1), np.where(array > 5, array, -1))
    assert_same(dunnage.rescale(x, [1, 2, 3, 4], 0.5), (array * [1, 2, 3, 4] + 0.5).astype("f4"))
    mixed = dunnage.concat([x, dunnage.astype(x, "int64")], axis=None)
    assert_same(mixed, np.tile(array.ravel(), 2).astype(np.int64))


def test_assignment_is_numpy_s(device):
    array = np.zeros((3, 4), np.int16)
    x = dunnage.asarray(array, device=device)
    for each in x, array:
        each[0] = 7
        each[1:, ::2] = [1.9, -2.9]
        each[2] = np.arange(4)[None, None]
        each[:, 1] += 5
        each *= each[::-1]
    assert_same(x, array)


def test_listed_numbers_must_fit(device):
    x = dunnage.zeros(2, dtype="uint8", device=device)
    with pytest.raises(OverflowError, match="300"):
        x[:] = [1, 300]
    with pytest.raises(OverflowError, match="-9"):
        dunnage.asarray([1, -9], dtype="int4", device=device)
    with pytest.raises(OverflowError, match="300"):
        dunnage.with_quantization(x, dunnage.Quantization(1, 300.0))
    with pytest.raises(ValueError, match="whole number"):
        dunnage.with_quantization(x, dunnage.Quantization(1, 1.5))
    x[:] = np.array([1, 300])
    assert x.tolist() == [1, 44]


def test_an_update_in_place_keeps_the_type(device):
    arrays = np.float32([1, 2.5, 3]), np.int8([100, -7, 3])
    tensors = tuple(dunnage.asarray(array, device=device) for array in arrays)
    for real, whole in arrays, tensors:
        real += np.array([0.1, 0.2, 0.3])
        whole *= np.array([3, 2, 1])
    for tensor, array in zip(tensors, arrays, strict=True):
        assert_same(tensor, array)
    with pytest.raises(ValueError, match="result is int8"):
        whole += 0.5


def test_in_looks_at_every_element(device):
    x = dunnage.asarray([[1, 2], [3, 4]], device=device)
    assert 4 in x
    assert 5 not in x


def test_integers_and_an_array_index_together(device):
    array = np.arange(120, dtype=np.int16).reshape(2, 3, 4, 5)
    x, s, picks = dunnage.asarray(array, device=device), np.s_, [[2, 0], [1, 1]]
    for key in (
        s[1, picks], s[:, picks, -1], s[0, :, picks], s[:, picks, :, 3], s[:, 1, None, picks],
        s[:, :, 1, ..., picks],
    ):  # fmt: skip
        assert_same(x[key], array[key])
    assert_same(dunnage.split(x, np.array(2))[1], array[1:])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_the_copy_module_copies_the_elements(device, duplicate):
    x = dunnage.asarray([1, 2], device=device)
    kept = duplicate(x)
    x[0] = 9
    assert kept.tolist() == [1, 2]


def test_exceptions_are_the_usual_ones(device):
    x = dunnage.zeros((2, 3), dtype="uint8", device=device)
    for kind, words, attempt in (
        (IndexError, "index 3 is out of range for axis 1", lambda: x[0, 3]),
        (IndexError, "too many", lambda: x[0, 0, 0]),
        (IndexError, "expected integers", lambda: x[0.5]),
        (IndexError, "axis 2 is out of range", lambda: dunnage.flip(x, 2)),
        (ValueError, "cannot hold the 6 elements", lambda: dunnage.reshape(x, (4, -1))),
        (ValueError, "do not broadcast", lambda: x + x.T),
        (ValueError, r"result has shape \[3, 2\]", lambda: dunnage.add(x, x, out=x.T)),
        (ValueError, "mode is 'mean'", lambda: dunnage.pad(x, 1, "mean")),
        (ValueError, "not one number", lambda: bool(x)),
        (ValueError, "another device", lambda: x + x.to_device(dunnage.Device("cpu", threads=1))),
        (NotImplementedError, "the limit is 12", lambda: dunnage.reshape(x, (6,) + (1,) * 12)),
        (TypeError, "use dunnage.asarray", lambda: dunnage.copy(np.ones(3))),
        (OverflowError, "256 is out of bounds", lambda: x + 256),
        (dunnage.DeviceError, "vulkan:99", lambda: dunnage.get_device("vulkan:99")),
    ):
        with pytest.raises(kind, match=words):
            attempt()


def test_a_tensor_moves_between_devices_with_its_meaning(device):
    quantization = dunnage.Quantization([0.5, 2.0, 1.0], [1, 2, 3], axis=1)
    x = dunnage.quantize(dunnage.full((1, 3, 2), 4.0, device=device), quantization, "int4")
    moved = dunnage.to_layout(x, "blocked").to_device(dunnage.Device("cpu", threads=1))
    assert_same(dunnage.dequantize(dunnage.to_layout(moved, "nchw")), [[[3, 3], [4, 4], [4, 4]]])
    cast = dunnage.astype(dunnage.ones(2, device=device), "int8", device=moved.device)
    assert cast.device is moved.device
    assert_same(cast, np.int8([1, 1]))


def test_threads_share_a_device(device):
    def count(start):
        x = dunnage.full(50, start, device=device)
        for _ in range(50):
            x = dunnage.roll(x, 1) + 1
        return set(x.tolist())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(8))) == [{start + 50} for start in range(8)]
