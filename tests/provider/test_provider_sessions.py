"""Options, values on the device, errors and threads."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dunnage.onnxruntime
import numpy as np
import onnxruntime
import pytest
from dunnage.onnxruntime import PROVIDER, VENDOR_ID
from onnx_support import (
    DEVICES,
    assert_matches,
    floats,
    ints,
    make_model,
    node,
    on_each_device,
    save,
)
from onnxruntime import OrtValue
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from provider_support import agree, counting, open_session

W = floats(64, 64) / 8
LAYER = make_model(
    [node("MatMul", "x w", "a"), node("Tanh", "a")], {"x": (np.float32, ["n", 64])}, {"w": W}
)
LOOKUP = make_model([node("Gather", "w ids")], {"ids": (np.int64, ["n"])}, {"w": W})


def layer(x, times=1):
    return layer(np.tanh(x @ W), times - 1) if times else x


def on_device(array):
    dunnage.onnxruntime.register()
    return OrtValue.ortvalue_from_numpy(array, "gpu", 0, VENDOR_ID)


def run_bound(session, output=None, **inputs):
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    if output:
        binding.bind_ortvalue_output("y", output)
    else:
        dunnage.onnxruntime.bind_output(binding, "y")
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0]


# ---- Options ----


@on_each_device
def test_a_library_can_name_it_among_its_providers(device):
    name = dunnage.onnxruntime.register()
    assert name in onnxruntime.get_available_providers()
    session = onnxruntime.InferenceSession(
        LAYER.SerializeToString(), providers=[name], provider_options=[{"device": device}]
    )
    assert session.get_providers() == [PROVIDER, "CPUExecutionProvider"]
    with counting() as gained:
        (y,) = session.run(None, {"x": floats(3, 64)})
    assert gained["kernels"] > 0
    model = dunnage.Model(LAYER.SerializeToString(), device)
    np.testing.assert_array_equal(y, model.run({"x": floats(3, 64)})["y"])


def test_the_counters_are_those_of_a_device():
    assert dunnage.onnxruntime.counters().keys() == dunnage.get_device("cpu").counters().keys()
    session = open_session(LAYER)
    with counting() as gained:
        session.run(None, {"x": floats(3, 64)})
        del session
        gc.collect()
    assert (gained["uploaded_bytes"], gained["downloaded_bytes"]) == (W.nbytes + 768, 768)


def test_precision():
    feed = {"x": floats(8, 64)}
    (y,) = open_session(LAYER, precision="bfloat16").run(None, feed)
    model = dunnage.Model(LAYER.SerializeToString(), "cpu", precision="bfloat16")
    np.testing.assert_array_equal(y, model.run(feed)["y"])
    assert 1e-4 < np.abs(y - layer(feed["x"])).max() < 0.05


@on_each_device
def test_a_budget_goes_to_the_model_before_the_values(device):
    """The arena takes 2 MiB at most, and the input and the output would take as much again."""
    x = floats(4096, 64)
    session = open_session(LAYER, device, memory_budget=5 << 19)
    assert_matches(session.run(None, {"x": x})[0], layer(x))
    assert_matches(run_bound(session, x=on_device(x)).numpy(), layer(x))


@on_each_device
def test_a_model_is_fitted_to_its_budget(device):
    """Its weights take four times the budget."""
    weights = {f"w{i}": floats(256, 256, seed=i) / 16 for i in range(16)}
    nodes = [node("MatMul", f"v{i} w{i}", f"v{i + 1}") for i in range(16)]
    feed = {"v0": floats(16, 256)}
    agree(make_model(nodes, feed, weights, "v16"), [feed] * 2, device, memory_budget=1 << 20)


def test_a_budget_that_is_too_small():
    with pytest.raises((Fail, InvalidArgument), match="budget"):
        open_session(LAYER, memory_budget=100).run(None, {"x": floats(4096, 64)})


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"device": "gpu"}, InvalidArgument, 'unknown device "gpu"'),
        ({"device": 0}, TypeError, "device is a int"),
        ({"memory_budget": -1}, ValueError, "memory_budget is -1"),
        ({"precision": "int8"}, ValueError, "precision is int8"),
    ],
)
def test_a_bad_argument(options, error, words):
    with pytest.raises(error, match=words):
        open_session(LAYER, **options)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("memory_budget", "64MB", "memory_budget is '64MB'"),
        ("memory_budget", "-1", "memory_budget is '-1'"),
        ("memory_budget", "9" * 20, "expected a number of bytes"),
        ("precision", "half", "precision is 'half'"),
        ("budget", "1", "there is no option 'budget'"),
    ],
)
def test_a_bad_option(name, value, words):
    providers = [(dunnage.onnxruntime.register(), {name: value})]
    with pytest.raises(Exception, match=words):
        onnxruntime.InferenceSession(LAYER.SerializeToString(), None, providers, enable_fallback=0)


# ---- Values ----


@on_each_device
@pytest.mark.parametrize("rows", [2, 600])
def test_bound_values_stay_on_the_device(rows, device):
    sessions, x = [open_session(LAYER, device) for _ in range(2)], floats(rows, 64)
    first = on_device(x)
    for session in sessions:
        run_bound(session, x=first)
    with counting() as gained:
        value = first
        for session in sessions * 2:
            value = run_bound(session, x=value)
        run_bound(sessions[0], value, x=value)
    assert gained["kernels"] > 0
    assert gained["uploaded_bytes"] == gained["downloaded_bytes"] == 0
    assert_matches(value.numpy(), layer(x, 5))

    first.update_inplace(-x)
    assert_matches(run_bound(sessions[0], x=first).numpy(), layer(-x))


@on_each_device
def test_an_array_that_stays_bound_stops_crossing(device):
    session = open_session(LAYER, device)
    binding = session.io_binding()
    binding.bind_cpu_input("x", floats(2, 64))
    binding.bind_output("y")
    for _ in range(3):
        with counting() as gained:
            session.run_with_iobinding(binding)
        assert_matches(binding.copy_outputs_to_cpu()[0], layer(floats(2, 64)))
    assert gained["uploaded_bytes"] == 0


def test_a_value_passes_between_devices_and_outlives_their_sessions():
    value = on_device(floats(3, 64))
    for device in DEVICES:
        value = run_bound(open_session(LAYER, device), x=value)
        value = run_bound(open_session(LAYER, device, memory_budget=1 << 26), x=value)
    gc.collect()
    copy = on_device(np.zeros((3, 64), np.float32))
    with counting() as gained:
        onnxruntime.copy_tensors([value], [copy])
    assert gained["downloaded_bytes"] == 0
    assert_matches(copy.numpy(), layer(floats(3, 64), 2 * len(DEVICES)))


@on_each_device
def test_a_bound_value_can_decide_a_shape(device):
    x = floats(3, 4)
    doubled = open_session(make_model([node("Add", "x x")], {"x": ints(1, 3)}), device)
    reshape = open_session(
        make_model([node("Reshape", "x to")], {"x": x, "to": ints(2, 6)}), device
    )
    for half in ints(1, 3), ints(3, 1):
        y = run_bound(reshape, x=on_device(x), to=run_bound(doubled, x=on_device(half)))
        np.testing.assert_array_equal(y.numpy(), x.reshape(2 * half))


def test_a_program_ends_cleanly_with_everything_alive(tmp_path):
    script = f"""if True:
        import dunnage.onnxruntime as provider, numpy, onnxruntime
        options = onnxruntime.SessionOptions()
        provider.add_provider(options, {DEVICES[-1]!r})
        session = onnxruntime.InferenceSession({str(save(LAYER, tmp_path))!r}, options)
        binding = session.io_binding()
        binding.bind_cpu_input("x", numpy.ones((2, 64), "float32"))
        provider.bind_output(binding, "y")
        session.run_with_iobinding(binding)
        kept = binding.get_outputs()
    """
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (finished.returncode, finished.stdout) == (0, b""), finished.stderr


# ---- Errors ----


@on_each_device
def test_a_bad_index_fails_its_own_run(device):
    session, kept = open_session(LOOKUP, device), on_device(np.zeros((2, 64), np.float32))
    with pytest.raises(InvalidArgument, match="index"):
        session.run(None, {"ids": ints(1, 64)})
    with pytest.raises(RuntimeError, match="index"):
        run_bound(session, kept, ids=on_device(ints(1, 64)))
    np.testing.assert_array_equal(session.run(None, {"ids": ints(1, 63)})[0], W[[1, 63]])
    run_bound(session, kept, ids=on_device(ints(2, 3)))
    np.testing.assert_array_equal(kept.numpy(), W[2:4])


def test_shapes_that_do_not_fit_name_the_node():
    inputs = {"a": (np.float32, ["n"]), "b": (np.float32, ["m"])}
    session = open_session(make_model([node("Add", "a b", name="sum")], inputs))
    with pytest.raises(InvalidArgument, match=r"node 'sum' \(Add\)"):
        session.run(None, {"a": floats(3), "b": floats(4)})
    assert_matches(session.run(None, {"a": floats(3), "b": floats(3)})[0], 2 * floats(3))


def test_a_pointer_that_is_not_the_providers():
    session, x = open_session(LAYER), floats(2, 64)
    binding = session.io_binding()
    memory = onnxruntime.OrtDevice.make("gpu", 0, VENDOR_ID)._get_c_device()
    binding._iobinding.bind_input("x", memory, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y")
    with pytest.raises(RuntimeError, match="not memory that the provider allocated"):
        session.run_with_iobinding(binding)


# ---- Threads ----


@on_each_device
def test_threads_share_a_session_and_make_their_own(device):
    shared, constant = open_session(LAYER, device), on_device(floats(2, 64))

    def work(seed):
        own = open_session(LOOKUP, device)
        for turn in range(12):
            x = floats((2, 300)[(seed + turn) % 2], 64, seed=seed * 100 + turn)
            assert_matches(shared.run(None, {"x": x})[0], layer(x))
            assert_matches(run_bound(shared, x=constant).numpy(), layer(floats(2, 64)))
            if seed == 0:  # No other thread may see this error.
                with pytest.raises(InvalidArgument, match="index"):
                    own.run(None, {"ids": ints(99)})
            np.testing.assert_array_equal(own.run(None, {"ids": ints(turn)})[0][0], W[turn])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
