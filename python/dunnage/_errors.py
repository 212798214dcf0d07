"""The exceptions that stand for the library's statuses."""

from collections.abc import Sequence


class UnsupportedError(NotImplementedError, ValueError):
    """The request is valid, but past what the library or the device can do."""


class OutOfRangeError(IndexError, ValueError):
    """An index or an axis is out of range."""


class CopyNeededError(BufferError, ValueError):
    """`copy=False` cannot be met. The array API standard asks for each of the two types."""


class DeviceError(RuntimeError):
    """The device cannot be opened, or was lost."""


_BY_STATUS: dict[int, type[Exception]] = {
    1: ValueError,
    2: UnsupportedError,
    3: OutOfRangeError,
    4: MemoryError,
    5: OSError,
    6: ValueError,
    7: DeviceError,
    8: DeviceError,
    9: TimeoutError,
}


def exception_type(status: int) -> type[Exception]:
    return _BY_STATUS.get(status, RuntimeError)


def choose(name: str, value: str, choices: Sequence[str]) -> int:
    """The position of an option's value among its choices, which is its number in C."""
    if value not in choices:
        raise ValueError(f"{name} is {value!r}; expected one of {', '.join(map(repr, choices))}")
    return choices.index(value)
