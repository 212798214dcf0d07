"""What an ONNX file says about itself."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from dataclasses import dataclass, field

# The numbers of the fields in onnx.proto.
_MODEL_TEXTS = {2: "producer_name", 4: "domain", 6: "description"}
_GRAPH_TEXTS = {2: "graph_name", 10: "graph_description"}
_VERSION, _GRAPH, _PROPERTY = 5, 7, 14
_KEY, _VALUE = 1, 2


@dataclass
class ModelMetadata:
    """As ONNX Runtime's, also in its `version` for a file that states none."""

    producer_name: str = ""
    domain: str = ""
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""
    version: int = 2**63 - 1
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


def _varint(data: bytes | mmap.mmap, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _fields(data: bytes | mmap.mmap, span: slice) -> Iterator[tuple[int, int | slice]]:
    """Each field's number, with its integer or with where its bytes are."""
    at = span.start
    while at < span.stop:
        key, at = _varint(data, at)
        size = {1: 8, 5: 4}.get(key & 7)
        if size is None:
            size, at = _varint(data, at)
        if key & 7 == 0:
            yield key >> 3, size
        else:
            yield key >> 3, slice(at, at + size)
            at += size


def _texts(data: bytes | mmap.mmap, span: slice, wanted: dict[int, str]) -> dict[str, str]:
    return {
        wanted[number]: data[value].decode(errors="replace")
        for number, value in _fields(data, span)
        if number in wanted and isinstance(value, slice)
    }


def _parse(data: bytes | mmap.mmap) -> ModelMetadata:
    whole, metadata = slice(0, len(data)), ModelMetadata()
    vars(metadata).update(_texts(data, whole, _MODEL_TEXTS))
    for number, value in _fields(data, whole):
        if isinstance(value, int):
            if number == _VERSION:
                metadata.version = (value + 2**63) % 2**64 - 2**63
        elif number == _GRAPH:
            vars(metadata).update(_texts(data, value, _GRAPH_TEXTS))
        elif number == _PROPERTY:
            entry = _texts(data, value, {_KEY: "key", _VALUE: "value"})
            metadata.custom_metadata_map[entry.get("key", "")] = entry.get("value", "")
    return metadata


def read_metadata(model: str | bytes) -> ModelMetadata:
    """From the path or the bytes of a model that the library has accepted. No weight is read."""
    try:
        if isinstance(model, bytes):
            return _parse(model)
        with open(model, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return _parse(data)
    except IndexError:
        raise ValueError("the model's metadata is damaged") from None
