"""Models whose programs, pools and tensors compete for one budget."""

import os

import dunnage
import numpy as np
import onnx_decoders as decoders
import pytest
from onnx_flow import with_weights
from onnx_support import assert_matches, floats, save

WIDTH = 256
WEIGHTS = {name: floats(WIDTH, WIDTH, seed=i) / 16 for i, name in enumerate("abcd")}
WEIGHTS_BYTES = sum(weight.nbytes for weight in WEIGHTS.values())

PLAIN = f"""g (float[n, {WIDTH}] x) => (float[n, {WIDTH}] y) {{
    p = MatMul(x, a)
    q = MatMul(p, b)
    r = MatMul(q, c)
    y = MatMul(r, d)
}}"""

WITH_CUTS = f"""g (float[n, {WIDTH}] x) => (float[n, {WIDTH}] y) {{
    p = MatMul(x, a)
    q = MatMul(p, b)
    top = ReduceMax<keepdims = 0>(q)
    zero = Constant<value = float {{0}}>()
    positive = Greater(top, zero)
    r = If(positive) <then_branch = t () => (float[n, {WIDTH}] s) {{ s = MatMul(q, c) }},
                      else_branch = e () => (float[n, {WIDTH}] u) {{ u = Neg(q) }}>
    z = MatMul(r, d)
    y = Add(z, p)
}}"""


def under(budget, path, own):
    """A model's own budget is on a device with room for more, whose shared blocks are small."""
    device = dunnage.Device("cpu", memory_budget=2 * budget if own else budget)
    return dunnage.Model(path, device, memory_budget=budget if own else None)


def assert_kept(model, budget):
    """Two pools of small tensors may each have a 64th of the device's budget to spare."""
    assert model.device.counters()["peak_device_bytes"] <= budget + budget // 16


@pytest.mark.parametrize("own", [False, True], ids=["device's", "model's"])
@pytest.mark.parametrize("text", [PLAIN, WITH_CUTS], ids=["plain", "cuts"])
@pytest.mark.parametrize(
    ("budget", "many"),
    [(WEIGHTS_BYTES + 4096, 1200), (WEIGHTS_BYTES // 2 + 8192, 100), (300_000, 40)],
)
def test_shapes_take_turns_in_a_budget(tmp_path, budget, many, text, own):
    path = save(with_weights(text, **WEIGHTS), tmp_path)
    whole, model = dunnage.Model(path, "cpu"), under(budget, path, own)
    for rows in (1, 1, 8, many, many, 1):
        feed = {"x": floats(rows, WIDTH)}
        np.testing.assert_array_equal(model.run(feed)["y"], whole.run(feed)["y"])
    assert_kept(model, budget)

    compiled = model.compilations
    model.run(feed)
    assert model.compilations == compiled


@pytest.mark.parametrize(("decoder", "own"), [(decoders.CausalOp, True), (decoders.Hybrid, False)])
def test_pools_grow_into_the_room_of_streamed_weights(monkeypatch, tmp_path, decoder, own):
    monkeypatch.setattr(decoders, "WORDS", 8192)  # The two tables take 2 MiB.
    file = decoder().model()
    model, arrays = under(1 << 20, save(file, tmp_path), own), decoders.Arrays(file)
    state, length = model.state(), 0
    for tokens in (250, 1, 10, 1, 260, 1):
        length += tokens
        feed = {
            "input_ids": np.arange(tokens)[None] + length,
            "attention_mask": np.ones((1, length), np.int64),
        }
        assert_matches(model.run(feed, state=state)["logits"], arrays.run(feed)["logits"])
    assert_kept(model, 1 << 20)


def test_a_file_that_each_run_reads_must_not_change(tmp_path):
    path = save(with_weights(PLAIN, **WEIGHTS), tmp_path)
    model, feed = under(WEIGHTS_BYTES // 2, path, own=True), {"x": floats(1, WIDTH)}
    model.run(feed)
    os.utime(path, (0, 0))
    with pytest.raises(OSError, match="changed"):
        model.run(feed)
