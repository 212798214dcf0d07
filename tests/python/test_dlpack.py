"""DLPack with NumPy, and with producers of our own for what NumPy never sends."""

import ctypes
import gc
import subprocess
import sys
import threading
import weakref

import dunnage
import numpy as np
import pytest
import reference
from reference import assert_same

NUMPY_TYPES = [name for name in reference.DTYPES if hasattr(np, name)]
VIEWS = [np.s_[...], np.s_[1:, ::2], np.s_[:, None, 2], np.s_[1, 2, ...], np.s_[2:2]]


def address(array):
    return array.__array_interface__["data"][0]


class Legacy:
    """An array as a library from before DLPack 1 shows it."""

    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


class Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context_and_deleter", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


def opened(x, **options):
    """A capsule, and the struct in it."""
    capsule = x.__dlpack__(max_version=(1, 0), **options)
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return capsule, Versioned.from_address(pointer)


@pytest.mark.parametrize("name", NUMPY_TYPES)
def test_numpy_s_memory_is_shared_both_ways(name):
    base = reference.random_bits(np.random.default_rng(0), name, (3, 4))
    for array in [base[key] for key in VIEWS] + [base.T]:
        x = dunnage.from_dlpack(array, copy=False)
        assert x.device == "cpu"
        assert_same(x, array)
        back = np.from_dlpack(x, copy=False)
        assert reference.difference(back, array) is None
        assert array.size == 0 or address(back) == address(array)


@pytest.mark.parametrize("name", reference.DTYPES)
def test_every_type_goes_through_a_capsule(name):
    array = reference.random_bits(np.random.default_rng(0), name, (4, 3))
    x = dunnage.asarray(array, device="cpu")
    for key in np.s_[...], np.s_[1:], np.s_[:, 1]:
        assert_same(dunnage.from_dlpack(x[key].__dlpack__(max_version=(1, 1))), array[key])
    assert dunnage.shares_memory(x, dunnage.from_dlpack(x.__dlpack__(copy=False)))


def test_ops_on_shared_memory_keep_python_s_order():
    device = dunnage.Device("cpu")
    x = dunnage.zeros(1 << 20, device=device)
    x += 1
    array = np.from_dlpack(x)
    assert array.all()
    x += 1
    assert (array == 2).all()
    x[:5] = np.arange(5)
    dunnage.fuse(lambda a: a * 2)(dunnage.copy(x), out=x)
    assert array[:6].tolist() == [0, 2, 4, 6, 8, 4]

    del x, array
    source = np.ones(1 << 20)
    doubled = dunnage.from_dlpack(source, device=device) * 2
    source[:] = 0
    assert (doubled.numpy() == 2).all()

    before = device.counters()["submissions"]
    for _ in range(10):
        doubled[:1] += 1
    assert device.counters()["submissions"] < before + 5, "with no loan left, ops are queued again"


def test_negative_strides_come_in_as_they_are_and_leave_as_a_copy():
    array = np.arange(12).reshape(3, 4)
    x = dunnage.from_dlpack(array[::-1, ::-2], copy=False)
    assert x.strides == (-4, -2)
    x[0, 0] = -1
    assert array[2, 3] == -1
    out = np.from_dlpack(x)
    assert np.array_equal(out, array[::-1, ::-2])
    assert min(out.strides) > 0
    assert not np.shares_memory(out, array)
    with pytest.raises(BufferError, match="negative stride"):
        np.from_dlpack(x, copy=False)
    one = np.from_dlpack(dunnage.flip(dunnage.from_dlpack(array[:1]), 0), copy=False)
    assert min(one.strides) > 0


def test_copies_are_made_and_flagged_on_demand():
    array = np.arange(4)
    x = dunnage.from_dlpack(array)
    copies = (
        np.from_dlpack(x, copy=True),
        dunnage.from_dlpack(array, copy=True),
        dunnage.asarray(x, copy=True),
    )
    array[:] = 0
    assert [each.tolist() for each in copies] == [[0, 1, 2, 3]] * 3
    for copy, flags in (None, 0), (True, 2):
        _capsule, struct = opened(x, copy=copy)
        assert (struct.major, struct.flags) == (1, flags)


def test_asarray_shares_only_when_told_to():
    array = np.zeros(3)
    shared, copied = (dunnage.asarray(array, device="cpu", copy=copy) for copy in (False, None))
    np.asarray(shared, copy=False)[0] = 5
    assert (array[0], copied.tolist()) == (5, [0, 0, 0])
    for value, options in ([1], {}), (array, {"dtype": "int8"}):
        with pytest.raises(ValueError, match="copy"):
            dunnage.asarray(value, copy=False, **options)


def test_asarray_takes_what_numpy_cannot(device):
    class Refusing(Legacy):
        def __array__(self, dtype=None, copy=None):
            raise TypeError("as PyTorch does for bfloat16")

    array = np.arange(3)
    made = [
        dunnage.asarray(kind(array), dtype="int8", device=device) for kind in (Legacy, Refusing)
    ]
    array[:] = 0
    for x in made:
        assert_same(x, np.int8([0, 1, 2]))


def test_read_only_memory_stays_so():
    array = np.arange(4)
    array.flags.writeable = False
    x = dunnage.from_dlpack(array)
    with pytest.raises(ValueError, match="read-only"):
        x[1:] = 0
    repeated = dunnage.broadcast_to(dunnage.ones(4, device="cpu"), (2, 4))
    for each in x, repeated:
        assert not np.from_dlpack(each, copy=False).flags.writeable
        with pytest.raises(BufferError, match="read-only"):
            each.__dlpack__(copy=False)
    assert not np.shares_memory(np.from_dlpack(Legacy(x)), array)


def test_older_libraries_are_served():
    array = np.arange(4)
    x = dunnage.from_dlpack(Legacy(array))
    assert address(np.from_dlpack(Legacy(x))) == address(array)


def test_memory_lasts_as_long_as_either_side():
    array = np.arange(1 << 16)
    alive = weakref.ref(array)
    view = dunnage.from_dlpack(array)[5:]
    unused = view.__dlpack__(), view.__dlpack__(max_version=(1, 0))
    last = [np.from_dlpack(view)]
    del array, view, unused
    gc.collect()
    assert alive() is not None
    assert last[0][0] == 5
    other = threading.Thread(target=last.clear)
    other.start()
    other.join()
    assert alive() is None

    kept = np.from_dlpack(dunnage.full(1 << 16, 7, device=dunnage.Device("cpu")))
    gc.collect()
    assert (kept == 7).all()


def test_a_process_ends_cleanly_with_memory_on_loan():
    script = """if True:
        import dunnage, numpy as np
        x = dunnage.from_dlpack(np.ones(9))
        cycle = [np.from_dlpack(x + 1), x.__dlpack__()]
        cycle.append(cycle)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_unaligned_elements_are_copied():
    array = np.frombuffer(bytearray(b"." + np.arange(6).tobytes()), np.int64, offset=1)[::-2]
    assert dunnage.from_dlpack(array).tolist() == [5, 3, 1]
    with pytest.raises(BufferError, match="aligned"):
        dunnage.from_dlpack(array, copy=False)


def test_a_capsule_may_have_an_offset_and_no_strides():
    capsule, struct = opened(np.arange(6).reshape(2, 3))
    struct.data, struct.byte_offset, struct.strides = struct.data - 24, 24, None
    assert dunnage.from_dlpack(capsule).tolist() == [[0, 1, 2], [3, 4, 5]]
    with pytest.raises(BufferError, match="unused"):
        dunnage.from_dlpack(capsule)


@pytest.mark.parametrize(
    ("field", "value", "text"),
    [
        ("major", 2, "DLPack 2"),
        ("lanes", 4, "lanes"),
        ("code", 5, "type"),
        ("device_type", 2, "device"),
        ("rank", -1, "rank"),
    ],
)
def test_a_capsule_that_is_refused_is_still_deleted(field, value, text):
    array = np.ones(3)
    alive = weakref.ref(array)
    capsule, struct = opened(array)
    setattr(struct, field, value)
    with pytest.raises(BufferError, match=text):
        dunnage.from_dlpack(capsule)
    del array, capsule
    gc.collect()
    assert alive() is None


def test_what_cannot_be_exported_says_why():
    x = dunnage.ones(3, device="cpu")
    with pytest.raises(BufferError, match="quantization"):
        np.from_dlpack(dunnage.quantize(x, dunnage.Quantization(0.5)))
    with pytest.raises(BufferError, match="device"):
        x.__dlpack__(dl_device=(2, 0))
    with pytest.raises(ValueError, match="stream"):
        x.__dlpack__(stream=1)
    with pytest.raises(IndexError, match="7"):
        np.from_dlpack(dunnage.take(x, [7]))
    with pytest.raises(BufferError, match="fused"):
        dunnage.fuse(np.from_dlpack)(x)
    with pytest.raises(AttributeError, match="list"):
        dunnage.from_dlpack([1])


def test_any_device_trades_copies_with_the_host(device):
    array = np.arange(6.0)[::-1]
    x = dunnage.from_dlpack(array, device=device)
    assert x.device == device
    assert np.array_equal(np.from_dlpack(x, device="cpu"), array)
    if x.device != "cpu":
        with pytest.raises(BufferError, match="copy"):
            np.from_dlpack(x, device="cpu", copy=False)
        with pytest.raises(BufferError, match="copy"):
            dunnage.from_dlpack(array, device=device, copy=False)
