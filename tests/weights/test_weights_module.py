"""dunnage.load, Weights and save, as Python objects."""

import io
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import dunnage
import numpy as np
import pytest
from onnx_support import on_each_device
from weights_support import entry, numbered, raw_safetensors

ARRAYS = {"a": numbered((4, 6)), "b": numbered(1000, "i2")}


@pytest.fixture(autouse=True)
def _saved(_in_its_own_folder):
    dunnage.save("w", ARRAYS)


@on_each_device
def test_load_is_a_mapping_whose_tensors_are_there_already(device):
    own = dunnage.Device(device)
    weights = dunnage.load(Path("w"), device=own)
    os.truncate("w", 0)
    assert own.counters()["uploaded_bytes"] == 96 + 2000
    assert isinstance(weights, Mapping) and list(weights) == ["a", "b"]
    assert "a" in weights and "z" not in weights and weights.get("z") is None
    assert weights["a"] is dict(weights)["a"] and weights["a"].tolist() == ARRAYS["a"].tolist()
    assert repr(weights) == "<dunnage.Weights: 2 tensors, 2,096 bytes of safetensors>"
    with pytest.raises(KeyError, match="z"):
        weights["z"]


@on_each_device
def test_weights_loads_only_what_is_asked_for(device):
    own = dunnage.Device(device)
    weights = dunnage.Weights("w", own)
    assert weights.read("a", np.s_[-2:, 1:3]).tolist() == ARRAYS["a"][-2:, 1:3].tolist()
    weights.load(["a", "a"])
    weights.load("a")
    assert own.counters()["uploaded_bytes"] == 16 + 96
    assert dunnage.fuse(lambda x: x + weights["b"])(dunnage.ones(1, "int16", device=own))[9] == 10
    with pytest.raises(TypeError, match="no step"):
        weights.read("a", np.s_[::2])
    with pytest.raises(IndexError, match="too many"):
        weights.read("b", np.s_[:, :])


@on_each_device
def test_a_progress_function_is_told_and_can_cancel(device):
    def cancel(done, total):
        if done:
            raise KeyboardInterrupt

    told = []
    dunnage.load("w", device, progress=lambda *counts: told.append(counts))
    assert (told[0], told[-1]) == ((0, 2096), (2096, 2096))
    with pytest.raises(KeyboardInterrupt):
        dunnage.load("w", device, progress=cancel)

    before = Path("w").read_bytes()
    with pytest.raises(KeyboardInterrupt):
        dunnage.save("w", {"x": dunnage.ones(3, device=device), "y": [1]}, progress=cancel)
    assert (os.listdir(), Path("w").read_bytes()) == (["w"], before)


@pytest.mark.parametrize(
    ("terminal", "progress", "drawn"),
    [(True, None, True), (False, None, False), (False, True, True), (True, False, False)],
)
def test_the_bar(terminal, progress, drawn, monkeypatch):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda _: terminal})()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(dunnage._progress, "_PATIENCE_SECONDS", 0)
    dunnage.load("w", "cpu", progress=progress)
    text = screen.getvalue()
    assert text.startswith("\r[") and text.endswith(" MB\r\033[K") if drawn else text == ""


@on_each_device
def test_a_fused_function_streams_what_it_reads_as_its_cache_grows(device):
    matrices = np.random.default_rng(0).standard_normal((8, 128, 128), np.float32) / 11
    dunnage.save("deep", {"matrices": matrices})
    own, budget = dunnage.Device(device), matrices.nbytes // 2
    weights = dunnage.Weights("deep", own)
    cache = dunnage.Cache(1, 1, 128, dtype="float32", pages=1, device=own)

    @dunnage.fuse(memory_budget=budget)
    def layers(x, slots):
        for i in range(len(matrices)):
            x = x @ weights.read("matrices", np.s_[i : i + 1])
        cache.append(0, slots, x, x)
        return x

    sequence = cache.sequence()
    for tokens in (3, 1, 60, 1):
        x = dunnage.ones((1, 1, tokens, 128), device=own)
        slots = cache.extend([sequence], tokens).slots
        expected = np.linalg.multi_dot([np.ones((tokens, 128)), *matrices])
        np.testing.assert_allclose(layers(x, slots).numpy()[0, 0], expected, atol=1e-4)
        report = layers.report(x, slots)
        assert report.streamed_bytes > 0 and report.peak_bytes + cache.report.bytes <= budget


def test_what_safetensors_cannot_hold_is_refused_before_anything_is_written():
    x = dunnage.ones((1, 3, 2), device="cpu")
    for tensors, metadata, words in [
        ({"x": dunnage.astype(x, "int4")}, None, "'x': safetensors has no type for int4"),
        ({"x": dunnage.quantize(x, dunnage.Quantization(1.0), "int8")}, None, "'x': it is quant"),
        ({"x": dunnage.to_layout(x, "blocked")}, None, "'x': its channels are blocked"),
        ({"__metadata__": x}, None, "for itself"),
        ({"a\0b": x}, None, "null byte"),
        ({1: x}, None, "no string"),
        ([x], None, "expected a dict"),
        ({"x": x}, {"step": 1}, "'step' is a int"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            dunnage.save("new", tensors, metadata)
    with pytest.raises(ValueError, match="another format"):
        dunnage.save("new.npz", {"x": x})
    with pytest.raises(OSError, match="cannot write gone/new"):
        dunnage.save("gone/new", {"x": x})
    with pytest.raises(dunnage.OutOfRangeError, match=r"'x': .*index 9"):
        dunnage.save("new", {"x": dunnage.take(x, dunnage.asarray([9], device="cpu"), axis=1)})
    assert os.listdir() == ["w"]


def test_a_file_is_saved_over_while_it_is_open():
    large = numbered(1 << 20, "i4")
    dunnage.save("w", {"x": large})
    weights = dunnage.Weights("w", "cpu")
    dunnage.save("w", {"y": [1]})
    assert np.array_equal(weights["x"], large)


def test_host_memory_is_bounded():
    """The peak counts a mapping's pages too, so it also shows that a load touches none."""
    size = 128 << 20
    Path("large").write_bytes(raw_safetensors({"x": entry("U8", [size], 0, size)}))
    os.truncate("large", Path("large").stat().st_size + size)
    script = f"""if True:
        import dunnage, re
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        one = dunnage.ones(1, "uint8", device="cpu")
        start = peak()
        dunnage.save("/dev/null", {{"x": dunnage.broadcast_to(one, (1, 2, {size}))}})
        print(peak() - start)
        dunnage.load("large", "cpu")
        print(peak() - start - {size})
    """
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert [int(line) < size // 2 for line in printed.split()] == [True, True]
