"""Weights files: safetensors, GGUF and .npz."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _dtypes, _native
from ._creation import asarray
from ._device import Device, default_device, tracing
from ._dtypes import DType
from ._model import by_name, encoded
from ._progress import Progress, watching
from ._tensor import Operand, Tensor

_Path: TypeAlias = str | os.PathLike[str]
_Part: TypeAlias = tuple[bytes, list[int], list[int], bool]


class TensorInfo(NamedTuple):
    """A tensor as its file declares it."""

    type: str  # An element type's name, or else the file's own word, such as "Q4_K".
    dtype: DType | None  # None in the latter case.
    shape: tuple[int, ...]
    nbytes: int
    supported: bool  # Otherwise asking for it raises UnsupportedError.


class Weights(Mapping[str, Tensor]):
    """The tensors of a safetensors, GGUF or .npz file, a shard index or a folder, by name.

    Opening reads no elements. A tensor is loaded when it is first asked for, and then kept.
    """

    def __init__(self, path: _Path, device: Device | str | None = None) -> None:
        os.stat(os.fspath(path))  # Raises the exact kind of OSError.
        self._opened = _native.weights_open(path)
        self._loaded: dict[str, Tensor] = {}
        self.device = default_device(device)
        self.format, listed = _native.weights_describe(self._opened)
        self.info = {
            name: TensorInfo(type, _dtypes.BY_CODE.get(dtype), shape, nbytes, supported)
            for name, type, dtype, shape, nbytes, supported in listed
        }

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The file's own. A folder adds its config.json, under keys such as "config.vocab_size"."""
        return dict(_native.weights_metadata(self._opened))

    def _part(self, name: str, slices: tuple[slice, ...] = (), as_bytes: bool = False) -> _Part:
        shape = self.info[name].shape
        if len(slices) > len(shape):
            raise IndexError(f"{len(slices)} slices are too many for {name!r}, of shape {shape}")
        if not all(isinstance(cut, slice) and cut.step in (None, 1) for cut in slices):
            raise TypeError(f"expected slices with no step, such as np.s_[2:4, :8], not {slices}")
        bounds = [cut.indices(extent) for cut, extent in zip(slices, shape, strict=False)]
        return encoded(name), [b[0] for b in bounds], [b[1] for b in bounds], as_bytes

    def _read(self, parts: Iterable[_Part], progress: Progress) -> list[Tensor]:
        with watching(progress) as watcher:
            made = _native.weights_load(self._opened, self.device._queue, tuple(parts), watcher)
        return [Tensor(handle, self.device) for handle in made]

    def load(self, names: Iterable[str] | None = None, /, *, progress: Progress = None) -> None:
        """Loads these tensors, or all that are supported, faster than one by one."""
        if names is None:
            names = (name for name, info in self.info.items() if info.supported)
        asked = [names] if isinstance(names, str) else dict.fromkeys(names)
        wanted = [name for name in asked if name not in self._loaded]
        self._loaded.update(zip(wanted, self._read(map(self._part, wanted), progress), strict=True))

    def read(
        self, name: str, slices: slice | tuple[slice, ...] = (), /, *, as_bytes: bool = False
    ) -> Tensor:
        """A new tensor, which is not kept. Only the slices of its first axes are read.

        With `as_bytes`, a type that has no `dtype` comes as uint8, with the bytes of each row.
        In a fused function it is a read-only constant, which a budget may stream from the file.
        """
        part = self._part(name, slices if isinstance(slices, tuple) else (slices,), as_bytes)
        if (trace := tracing.get()) is not None:
            return Tensor(_native.weights_constant(self._opened, trace.graph, part), trace.device)
        return self._read([part], None)[0]

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._loaded:
            self.load([name])
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self.info

    def __iter__(self) -> Iterator[str]:
        return iter(self.info)

    def __len__(self) -> int:
        return len(self.info)

    def __repr__(self) -> str:
        size = sum(info.nbytes for info in self.info.values())
        return f"<dunnage.Weights: {len(self)} tensors, {size:,} bytes of {self.format}>"


def load(path: _Path, device: Device | str | None = None, *, progress: Progress = None) -> Weights:
    """A file's or a folder's tensors by name, on the device. `Weights` opens one without loading.

    `progress` is a function of the bytes so far and in all, whose exception cancels the call, or
    whether to show a bar. By default a long call shows one on a terminal.
    """
    weights = Weights(path, device)
    weights.load(progress=progress)
    return weights


def _as_tensor(value: Operand) -> Tensor:
    """An array is lent where it can be, since copies of them all might not fit."""
    if isinstance(value, Tensor):
        return value
    try:
        return asarray(value, device="cpu", copy=False if isinstance(value, np.ndarray) else None)
    except BufferError:
        return asarray(value, device="cpu")


def save(
    path: _Path,
    tensors: Mapping[str, Operand],
    metadata: Mapping[str, str] | None = None,
    *,
    progress: Progress = None,
) -> None:
    """Writes tensors of any devices, and arrays, as safetensors: whole, or not at all."""
    if tracing.get() is not None:
        raise TypeError("tensors cannot be saved while a function is being fused")
    if os.fsdecode(path).lower().endswith((".gguf", ".npz", ".npy", ".onnx")):
        raise ValueError(f"{os.fsdecode(path)} is named for another format than safetensors")
    named = {name: _as_tensor(value) for name, value in by_name("tensors", tensors)}
    for tensor in named.values():
        _ = tensor.device._queue  # Raises for a device that a fork has left behind.
    notes = dict(by_name("metadata", metadata))
    for key, value in notes.items():
        if not isinstance(value, str):
            raise TypeError(f"metadata {key!r} is a {type(value).__name__}; expected a string")
    texts = tuple(map(encoded, [*named, *notes, *notes.values()]))
    with watching(progress) as watcher:
        handles = tuple(tensor._handle for tensor in named.values())
        _native.weights_save(os.fsencode(path), handles, texts, watcher)
