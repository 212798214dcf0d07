"""Views of the same bytes as another type."""

import itertools

import dunnage
import numpy as np
import pytest
from reference import assert_same

BYTES = np.arange(3 * 48, dtype=np.uint8).reshape(3, 48) % 100
TYPES = ["uint8", "int16", "float16", "uint32", "float32", "int64", "float64"]
KEYS = [np.s_[:], np.s_[::-1, 2:4], np.s_[:, 1:5], np.s_[1, :4], np.s_[:, ::2], np.s_[:, :0]]


def test_views_agree_with_numpy(device):
    whole = dunnage.asarray(BYTES, device=device)
    for first, second, key in itertools.product(TYPES, TYPES, KEYS):
        x, array = whole.view(first)[key], BYTES.view(first)[key]
        try:
            expected = array.view(second)
        except ValueError:
            expected = None
        start = x.offset * array.itemsize
        if expected is None or (array.size and start % expected.itemsize):
            with pytest.raises(ValueError, match="bitcast"):
                x.view(second)
        else:
            view = x.view(second)
            assert (view.shape, view.dtype) == (expected.shape, expected.dtype)
            assert view.tobytes() == expected.tobytes()


def test_nibbles_come_low_first(device):
    x = dunnage.asarray([0x21, 0xF3], dtype="uint8", device=device)
    assert_same(x.view("int4").astype("int8"), [1, 2, 3, -1])
    assert x.view("uint4")[2:].view("uint8").tolist() == [0xF3]
    assert x.view("uint4").view("uint16").tolist() == [0xF321]


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        (np.s_[:, :3], "extent is 3; expected a multiple of 2, the number of uint4 in one uint8"),
        (np.s_[0, 1:3], "the offset is 1; expected a multiple of 2"),
        (np.s_[:, :2], "a stride is 5; expected a multiple of 2"),
        (np.s_[0, :4:2], "the last axis has stride 2; expected 1"),
        (np.s_[0, 0], "rank 0"),
    ],
)
def test_a_refusal_gives_its_reason(device, key, reason):
    with pytest.raises(ValueError, match=reason):
        dunnage.zeros((2, 5), dtype="uint4", device=device)[key].view("uint8")


def test_quantization_is_left_behind(device):
    real = dunnage.asarray([1.0, -1.0], dtype="float32", device=device)
    x = dunnage.quantize(real, dunnage.Quantization(0.5), dtype="int8")
    assert x.view("uint8").quantization is None
    assert x.view("uint8").tolist() == [2, 254]


def test_writes_are_seen_and_inputs_are_read_first(device):
    array = np.arange(4096, dtype=np.int32)
    x = dunnage.asarray(array, device=device)
    for each in (array, x):
        each.view("uint8")[1::4] = 7
        each[:] = each.view("int16")[:4096].astype("int32") + each.view("uint8")[:4096]
        each.view("int16")[1:4097] = each.view("uint8")[:4096]
    assert_same(x, array)
    assert dunnage.shares_memory(x[1:2], x.view("uint8")[7:])
    assert not dunnage.shares_memory(x[1:2], x.view("uint8")[8:])


def test_a_graph_finds_its_argument_wherever_that_starts(device):
    widen = dunnage.fuse(lambda x: x.view("int32") + 1)
    narrow = dunnage.fuse(lambda x: x.view("uint8") + 1)
    whole = dunnage.asarray(BYTES, device=device)
    for row in range(3):
        assert_same(widen(whole[row]), BYTES[row].view("int32") + 1)
        assert_same(narrow(whole.view("int32")[row]), BYTES[row] + 1)
    with pytest.raises(ValueError, match="offset is 2; expected a multiple of 4"):
        widen(whole.ravel()[2:50])


def test_a_graph_writes_its_result_wherever_that_starts(device):
    x = dunnage.asarray([1, 2], dtype="int32", device=device)
    out = dunnage.zeros(10, dtype="uint8", device=device)
    dunnage.fuse(lambda x: (x + 1).view("uint8"))(x, out=out[1:9])
    assert out.tolist() == [0, 2, 0, 0, 0, 3, 0, 0, 0, 0]


def test_a_graph_leaves_the_nibble_beside_its_result(device):
    x, out = (dunnage.ones(4, dtype="uint4", device=device) for _ in range(2))
    dunnage.fuse(lambda x: (x + x)[:3])(x, out=out[:3])
    assert_same(out.astype("uint8"), [2, 2, 2, 1])


def test_lent_memory_must_be_aligned():
    x = dunnage.from_dlpack(np.zeros(4, np.int32).view(np.uint8)[1:9], device="cpu", copy=False)
    for view in lambda x: x.view("int32"), dunnage.fuse(lambda x: x.view("int32")):
        with pytest.raises(ValueError, match=r"offset is .*; expected a multiple of 4"):
            view(x)
