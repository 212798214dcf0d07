"""Fused functions give what their ops would, in fewer passes."""

import dunnage
import numpy as np
import pytest
from reference import assert_same

MEAN, SCALE = np.float32([123, 117, 104])[:, None, None], np.float32([2, 3, 5])[:, None, None] / 99


def prepare(pictures):
    framed = dunnage.pad(pictures[:, 2:-2, 1:-3], [(0, 0), (3, 3), (3, 3), (0, 0)], "reflect")
    planes = dunnage.astype(dunnage.permute_dims(framed, (0, 3, 1, 2)), "float32")
    return dunnage.astype((planes - MEAN) * SCALE, "float16")


def test_preparing_pictures_is_one_pass(device):
    array = np.random.default_rng(0).integers(0, 256, (2, 12, 14, 3), np.uint8)
    pictures, fused = dunnage.asarray(array, device=device), dunnage.fuse(prepare)
    report = fused.report(pictures)
    assert (report.kernels, report.arena_bytes) == (1, 0)

    expected = prepare(pictures).numpy()
    out = dunnage.empty(expected.shape, dtype="float16", device=device)
    before = pictures.device.counters()
    assert fused(pictures, out=out) is out
    after = pictures.device.counters()
    assert after["kernels"] == before["kernels"] + 1
    assert after["allocations"] == before["allocations"]
    assert_same(out, expected)


def test_it_is_traced_once_for_each_signature(device):
    traced = []

    @dunnage.fuse
    def shift(x, amount):
        traced.append(amount)
        return x + amount, x.T

    array = np.arange(16, dtype=np.int32).reshape(4, 4)
    x = dunnage.asarray(array, device=device)
    for key, amount in (np.s_[:2], 1), (np.s_[2:], 1), (np.s_[::-2], 1), (np.s_[:2], 1.0):
        moved, turned = shift(x[key], amount)
        assert_same(moved, array[key] + amount)
        assert_same(turned, array[key].T)
    assert len(traced) == 3


def test_captured_tensors_are_read_on_each_call(device):
    x, bias = dunnage.ones(3, device=device), dunnage.ones(3, device=device)
    fused = dunnage.fuse(lambda x: x + bias * 2)
    first = fused(x)
    bias[...] = 5
    assert_same(fused(x), [11] * 3)
    assert_same(first, [3] * 3)


def test_quantization_goes_in_and_out(device):
    real = dunnage.asarray(np.arange(12, dtype=np.float32).reshape(3, 4), device=device)
    x = dunnage.quantize(real, dunnage.Quantization([0.5, 1.0, 0.25], [3, -2, 0]))
    moved = dunnage.fuse(lambda x: dunnage.pad(x.T, [(1, 0), (0, 0)]))(x)
    assert moved.quantization.axis == 1
    assert_same(dunnage.dequantize(moved), np.pad(real.numpy().T, [(1, 0), (0, 0)]))

    requantize = dunnage.fuse(
        lambda x: dunnage.quantize(dunnage.dequantize(x).T * 2, dunnage.Quantization(2.0))
    )
    assert_same(requantize(x), real.numpy().T.astype(np.int8))


def test_fused_functions_nest_and_may_write_their_own_tensors(device):
    double = dunnage.fuse(lambda x: x * 2)

    @dunnage.fuse
    def frame(x):
        canvas = dunnage.zeros(5, device=device)
        double(x, out=canvas[1:3])
        return canvas

    assert_same(frame(dunnage.asarray(np.float32([1, 2]), device=device)), [0, 2, 4, 0, 0])


def test_what_cannot_be_fused_is_refused(device):
    x, leaked = dunnage.ones(3, device=device), []
    with pytest.raises(TypeError, match="cannot be read"):
        dunnage.fuse(lambda x: x if x[0] > 0 else -x)(x)
    with pytest.raises(TypeError, match="expected a tensor or a constant"):
        dunnage.fuse(dunnage.add)(x, np.ones(3))
    dunnage.fuse(lambda x: leaked.append(x) or -x)(x)
    for use in leaked[0].numpy, lambda: leaked[0] + x:
        with pytest.raises(ValueError, match="graph"):
            use()
    assert_same(x + 1, [2, 2, 2])
