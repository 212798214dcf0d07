"""Weights files for tests: from the formats' own writers, and by hand where those would refuse."""

import json
import struct

import gguf
import numpy as np

_VALUE = gguf.GGUFValueType

SUPPORTED_BLOCK_TYPES = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL", "IQ4_XS", "MXFP4"]
SUPPORTED_BLOCK_TYPES += ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]

# A key's value, its type, and the type of a list's items.
GGUF_VALUES = {
    "u8": (255, _VALUE.UINT8),
    "i8": (-128, _VALUE.INT8),
    "u16": (65535, _VALUE.UINT16),
    "i16": (-32768, _VALUE.INT16),
    "u32": (2**32 - 1, _VALUE.UINT32),
    "i32": (-(2**31), _VALUE.INT32),
    "u64": (2**64 - 1, _VALUE.UINT64),
    "i64": (-(2**63), _VALUE.INT64),
    "f32": (0.25, _VALUE.FLOAT32),
    "f64": (0.1, _VALUE.FLOAT64),
    "bool": (True, _VALUE.BOOL),
    "text": ("größe\0!", _VALUE.STRING),
    "texts": (["a", "", "▁b"], _VALUE.ARRAY),
    "shorts": ([-1, 2, 3], _VALUE.ARRAY, _VALUE.INT16),
    "nested": ([[1.5], [2.5, 3.5]], _VALUE.ARRAY),
}


def numbered(shape, dtype="f4", first=0):
    """Each element holds its own position."""
    return np.arange(first, first + np.prod(shape, dtype=int)).astype(dtype).reshape(shape)


def gguf_blocks(kind, rows, blocks):
    """Rows of random blocks, and their type. Small bytes keep their float16 scales finite."""
    kind = gguf.GGMLQuantizationType[kind]
    shape = rows, blocks * gguf.GGML_QUANT_SIZES[kind][1]
    return np.random.default_rng(kind.value).integers(0, 0x7C, shape, np.uint8), kind


def write_gguf(path, tensors, values=None, alignment=None, architecture="llama", **options):
    writer = gguf.GGUFWriter(path, architecture, **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    for key, value in (values or {}).items():
        writer.add_key_value(key, *value)
    for name, tensor in tensors.items():
        array, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def raw_safetensors(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def gguf_text(text):
    return struct.pack("<Q", len(text)) + text


def gguf_pair(key, kind, value):
    return gguf_text(key) + struct.pack("<I", kind) + value


def gguf_record(name, extents, kind=0, offset=0):
    return gguf_text(name) + struct.pack(
        f"<I{len(extents)}QIQ", len(extents), *extents, kind, offset
    )


def raw_gguf(records=(), pairs=(), data=b"", version=3, alignment=32):
    header = struct.pack("<4sIQQ", b"GGUF", version, len(records), len(pairs))
    header += b"".join([*pairs, *records])
    return header + bytes(-len(header) % alignment) + data
