"""A tensor as a Python object: its text, pickles, forks, types, and wrong arguments."""

import inspect
import pickle
import subprocess
import sys

import dunnage
import numpy as np
import pytest
from reference import assert_same


def test_repr_shows_values_as_numpy_does(device):
    name = dunnage.get_device(device).info.id
    x = dunnage.asarray([[1, 2], [3, 4]], dtype="int4", device=device)
    facts = f"shape=(2, 2), dtype=int4, device='{name}'"
    assert repr(x) == f"Tensor([[1, 2],\n        [3, 4]], {facts})"
    assert f"{x[0, 1]} {x[1, 1]:03d}" == "2 004"
    assert "quantized" in repr(dunnage.with_quantization(x, dunnage.Quantization([1, 2])))
    assert "index 9" in repr(dunnage.take(x, [9]))


def test_repr_reads_only_the_edges_of_a_large_tensor(device):
    array = np.arange(7 * 5 * 1000).reshape(7, 5, 1000)
    x = dunnage.asarray(array, device=dunnage.Device(device))
    assert np.array2string(array, separator=", ", prefix="Tensor(") in repr(x)
    assert x.device.counters()["downloaded_bytes"] < array.nbytes / 100


def test_a_traced_tensor_shows_its_shape(device):
    shown = []
    dunnage.fuse(lambda x: (shown.append(f"{x}"), -x)[1])(dunnage.ones((), device=device))
    assert shown[0].startswith("Tensor(shape=(), dtype=float32")


def test_a_pickle_keeps_the_device_and_the_meaning(device):
    quantization = dunnage.Quantization([0.5, 2.0, 1.0], [1, 2, 3], axis=1)
    x = dunnage.quantize(dunnage.full((1, 3, 2), 2.0, device=device), quantization, "int4")
    found = pickle.loads(pickle.dumps(dunnage.to_layout(x, "blocked")))
    assert (found.device, found.dtype, found.channels) == (x.device, dunnage.int4, 3)
    assert_same(dunnage.dequantize(dunnage.to_layout(found, "nchw")), np.full((1, 3, 2), 2, "f4"))


def test_a_forked_child_opens_devices_of_its_own():
    script = """if True:
        import dunnage, os, sys
        x = dunnage.ones(1 << 20, device="cpu") + 1
        if os.fork():
            os.wait()
            print(x.sum().item())
        else:
            print(dunnage.ones(1 << 20, device="cpu").sum().item())
            try:
                x + 1
            except dunnage.DeviceError as error:
                print(error)
    """
    command = [sys.executable, "-W", "ignore", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    child, refusal, parent = done.stdout.splitlines()
    assert (float(child), float(parent), done.stderr) == (1 << 20, 2 << 20, "")
    assert "forked" in refusal


def test_operators_leave_other_objects_alone(device):
    class Other:
        def __radd__(self, other):
            return "mine"

    x = dunnage.ones(2, dtype="int8", device=device)
    assert x + Other() == "mine"
    assert (x == "a", x != None) == (False, True)  # noqa: E711
    y = x.astype("float32")
    for attempt in lambda: x + "a", lambda: y & y, lambda: ~y, lambda: -(x > 0), lambda: hash(x):
        with pytest.raises(TypeError):
            attempt()


FUNCTIONS = [name for name in dunnage.__all__ if inspect.isfunction(getattr(dunnage, name))]
FUNCTIONS.remove("from_dlpack")  # The standard asks it for an AttributeError.
PLAUSIBLE = {
    "axes": (0, 1, 2, 3), "shape": (1, 4, 2, 2), "strides": (0, 0, 0, 0), "dtype": "int8",
    "reduction": "max", "layout": "nhwc", "device": "cpu", "indices": [0], "block": 2,
    "quantization": dunnage.Quantization(0.5), "buffers": [(0, 1, 1)], "offsets": [0],
    "buffer": bytes(16),
}  # fmt: skip


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_argument_of_the_wrong_type_is_the_caller_s_error(name):
    function, x = getattr(dunnage, name), dunnage.ones((1, 4, 2, 2), device="cpu")
    usual = PLAUSIBLE | dict.fromkeys(("x", "x1", "x2", "a", "b", "obj"), x) | {"arrays": [x]}
    parameters = inspect.signature(function).parameters.values()
    for spoiled in parameters:
        for wrong in object(), np.ones(2), "text", None:
            if spoiled.name == "path" and isinstance(wrong, str):
                continue
            arguments, options = [], {}
            for each in parameters:
                value = usual.get(each.name, 1) if each.default is each.empty else each.default
                value = wrong if each is spoiled else "cpu" if each.name == "device" else value
                if each.kind is each.KEYWORD_ONLY:
                    options[each.name] = value
                else:
                    arguments.append(value)
            try:
                function(*arguments, **options)
            except (TypeError, ValueError, IndexError, dunnage.DeviceError):
                continue
            takes_only_a_tensor = spoiled.annotation in ("Tensor", dunnage.Tensor)
            assert not takes_only_a_tensor, f"{spoiled.name} took {wrong!r}"
