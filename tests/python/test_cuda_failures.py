"""The way from Vulkan to CUDA against a mock of the driver, which can fail at any call."""

import os

import dunnage
import numpy as np
import pytest
from dunnage import _cuda

OUT_OF_MEMORY, UNKNOWN = 2, 999


class Driver:
    """Two devices, of which the second has this UUID. `held` is what a caller has yet to undo."""

    def __init__(self, uuid):
        self.uuids, self.held, self.failures, self.calls = [bytes(16), uuid], set(), {}, []

    def __getattr__(self, name):
        def call(*arguments):
            self.calls.append(name)
            if name not in self.failures:
                self.act(name, *(getattr(each, "_obj", each) for each in arguments))
            return self.failures.get(name, 0)

        return call

    def act(self, name, first=None, second=None, *_):
        match name:
            case "cuDeviceGetCount":
                first.value = len(self.uuids)
            case "cuDeviceGet":
                first.value = second
            case "cuDeviceGetUuid_v2":
                first.raw = self.uuids[second.value]
            case "cuCtxPushCurrent_v2":
                self.held.add("context")
            case "cuCtxPopCurrent_v2":
                self.held.remove("context")
            case "cuImportExternalMemory":
                os.close(second.descriptor)
                self.held.add("memory")
            case "cuDestroyExternalMemory":
                self.held.remove("memory")
            case "cuExternalMemoryGetMappedBuffer":
                self.held.add("mapping")
            case "cuMemFree_v2":
                self.held.remove("mapping")


@pytest.fixture
def tensor():
    try:
        return dunnage.empty(100, device="vulkan", exportable=True)
    except (dunnage.DeviceError, dunnage.UnsupportedError) as error:
        pytest.skip(str(error))


@pytest.fixture
def driver(tensor, monkeypatch):
    mock = Driver(_cuda._uuid_of(tensor.device))
    monkeypatch.setattr(_cuda, "_driver", lambda: mock)
    monkeypatch.setattr(_cuda, "_searched", {})
    monkeypatch.setattr(_cuda, "_primary_context", _cuda._primary_context.__wrapped__)
    return mock


def test_a_mapping_lasts_as_long_as_its_capsule(tensor, driver):
    assert tensor.__dlpack_device__() == (2, 1)
    capsule = tensor.__dlpack__(stream=1, copy=False)
    assert driver.held == {"memory", "mapping"}
    del capsule
    assert driver.held == set()
    assert driver.calls.index("cuCtxSynchronize") < driver.calls.index("cuMemFree_v2")
    with pytest.raises(ValueError, match="stream"):
        tensor.__dlpack__(stream=0)
    with pytest.raises(BufferError, match="exportable=True"):
        dunnage.empty(3, device=tensor.device).__dlpack__(copy=False)


def test_an_exportable_copy_keeps_a_quantization(tensor, driver):
    x = dunnage.quantize(dunnage.ones(2, device=tensor.device), dunnage.Quantization([0.5, 0.25]))
    made = dunnage.asarray(x, exportable=True)
    assert dunnage.dequantize(made).tolist() == [1, 1]
    capsule = dunnage.with_quantization(made, None).__dlpack__(copy=False)
    assert "mapping" in driver.held
    del capsule


@pytest.mark.parametrize(
    ("status", "error"), [(UNKNOWN, BufferError), (OUT_OF_MEMORY, MemoryError)]
)
@pytest.mark.parametrize(
    "name",
    [
        "cuDevicePrimaryCtxRetain",
        "cuCtxPushCurrent_v2",
        "cuImportExternalMemory",
        "cuExternalMemoryGetMappedBuffer",
    ],
)
def test_a_failure_leaves_nothing_behind(tensor, driver, name, status, error):
    driver.failures[name] = status
    descriptors = os.listdir("/proc/self/fd")
    with pytest.raises(error, match=name):
        tensor.__dlpack__()
    assert driver.held == set()
    assert os.listdir("/proc/self/fd") == descriptors


@pytest.mark.parametrize("reason", ["cuInit", "none of CUDA's 1 devices"])
def test_a_card_that_cuda_lacks_says_what_to_do(tensor, driver, reason):
    driver.failures[reason] = UNKNOWN
    driver.uuids.pop()
    assert tensor.__dlpack_device__()[0] == 7
    with pytest.raises(BufferError, match=f"{reason}.*device='cpu'"):
        np.from_dlpack(tensor)
