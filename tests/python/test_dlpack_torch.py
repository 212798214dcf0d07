"""DLPack with PyTorch, which is too large to install for the tests: these run where it is."""

import gc
import os

import dunnage
import numpy as np
import pytest
import reference

torch = pytest.importorskip("torch")

TYPES = [name for name in reference.DTYPES if not name.endswith("int4")]


@pytest.mark.parametrize("name", TYPES)
def test_the_cpu_shares_every_type_both_ways(name):
    theirs = torch.arange(6).reshape(2, 3).to(getattr(torch, name))
    ours = dunnage.from_dlpack(theirs.T, copy=False)
    assert (ours.dtype, ours.shape, ours.strides) == (name, (3, 2), (1, 3))
    assert dunnage.astype(ours, "float32").tolist() == theirs.float().T.tolist()
    back = torch.from_dlpack(ours)
    assert (back.dtype, back.data_ptr(), back.stride()) == (theirs.dtype, theirs.data_ptr(), (1, 3))
    ours[0] = 1
    assert theirs.float()[:, 0].tolist() == [1, 1]


def test_a_flipped_tensor_reaches_pytorch_as_a_copy():
    ours = dunnage.asarray([1, 2, 3], device="cpu")
    assert torch.from_dlpack(ours[::-1]).tolist() == [3, 2, 1]
    assert torch.from_dlpack(ours[::-1][:1]).tolist() == [3]
    assert torch.from_dlpack(ours[:0]).shape == (0,)
    with pytest.raises(BufferError, match="negative stride"):
        torch.from_dlpack(ours[::-1], copy=False)


def test_asarray_copies_from_pytorch(device):
    theirs = torch.ones(3, dtype=torch.bfloat16)
    ours = dunnage.asarray(theirs, device=device)
    theirs += 1
    assert (ours.dtype, ours.device) == ("bfloat16", device)
    assert dunnage.astype(ours, "float32").tolist() == [1, 1, 1]


@pytest.fixture
def card():
    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    return dunnage.get_device("vulkan")


def bus_bytes(card):
    return card.counters()["uploaded_bytes"] + card.counters()["downloaded_bytes"]


def test_cuda_sees_later_changes_and_nothing_crosses_the_bus(card):
    card = dunnage.Device(card.info.id)  # With counters of its own.
    ours = dunnage.full((1024, 1024), 3.0, device=card, exportable=True)
    theirs = torch.from_dlpack(ours)
    assert theirs.is_cuda
    assert theirs.eq(3).all().item()

    ours[:, 1] = 7.0
    ours += ours
    dunnage.synchronize(card)
    assert theirs[:, 1].eq(14).all().item()
    assert theirs.sum().item() == 1024 * (1023 * 6 + 14)
    assert bus_bytes(card) == 0

    theirs[5] = -1
    torch.cuda.synchronize()
    assert ours[4:6, 0].tolist() == [6, -1]
    assert bus_bytes(card) == 8


@pytest.mark.parametrize("name", ["bool", "uint8", "bfloat16", "int64"])
def test_cuda_takes_views(card, name):
    array = np.arange(24).reshape(2, 3, 4) % 2
    ours = dunnage.asarray(array, dtype=name, device=card, exportable=True)
    for key in np.s_[1, 1:, ::3], np.s_[1, 2, 3], np.s_[:, :0], np.s_[::-1]:
        theirs = torch.from_dlpack(ours[key].T)
        assert (theirs.is_cuda, theirs.dtype) == (True, getattr(torch, name))
        assert theirs.long().tolist() == array[key].T.tolist()


def test_cuda_gets_a_copy_on_the_card_of_an_ordinary_tensor(card):
    ours = dunnage.ones(1000, device=card)
    before = bus_bytes(card)
    assert torch.from_dlpack(ours + ours).sum().item() == 2000
    assert bus_bytes(card) == before
    with pytest.raises(BufferError, match="exportable=True"):
        torch.from_dlpack(ours, copy=False)
    assert np.from_dlpack(ours, device="cpu").sum() == 1000


def test_cuda_memory_lasts_as_long_as_either_side(card):
    def descriptors():
        gc.collect()
        dunnage.empty(1, device=card, exportable=True)  # Collects the blocks that were freed.
        return len(os.listdir("/proc/self/fd"))

    torch.from_dlpack(dunnage.ones(1, device=card, exportable=True)).sum().item()
    before = descriptors()
    for value in range(1, 20):
        theirs = torch.from_dlpack(dunnage.full(1 << 24, value, device=card, exportable=True))
        dunnage.zeros(1 << 24, dtype="int64", device=card, exportable=True)
        dunnage.synchronize(card)
        with torch.cuda.stream(torch.cuda.Stream()):
            total = theirs.sum()
            del theirs  # While the sum may be running.
        assert total.item() == value << 24
    assert descriptors() <= before + 4


def test_a_cuda_tensor_is_imported_as_a_copy(card):
    theirs = torch.arange(5, device="cuda")
    ours = dunnage.from_dlpack(theirs)
    assert (ours.device, ours.tolist()) == (card, [0, 1, 2, 3, 4])
    with pytest.raises(BufferError, match="without a copy"):
        dunnage.from_dlpack(theirs, copy=False)
