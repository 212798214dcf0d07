"""What each format's own writer wrote is read right, and what we write, safetensors reads."""

import json
import os
import struct
import zipfile
from pathlib import Path

import dunnage
import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors
from onnx_support import on_each_device
from safetensors.numpy import load_file, save_file
from weights_support import (
    GGUF_VALUES,
    SUPPORTED_BLOCK_TYPES,
    entry,
    gguf_blocks,
    gguf_pair,
    gguf_record,
    numbered,
    raw_gguf,
    raw_safetensors,
    write_gguf,
)

NUMPY_TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
OTHER_TYPES = {"BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}
ARRAYS = {name: numbered((3, 5), name) for name in NUMPY_TYPES} | {
    "scalar": np.array(2.5, "f4"),
    "empty": np.zeros((256, 0, 3), "f2"),
    "größe/重み.0": numbered((2, 3, 4)),
    "mapped": numbered((600, 1024), "i4"),
}
BLOCK_TYPES = [kind.name for kind, (count, _) in gguf.GGML_QUANT_SIZES.items() if count > 1]


def assert_same(tensor, array):
    found = np.asarray(tensor)
    assert (found.dtype, found.shape) == (array.dtype.newbyteorder("="), array.shape)
    assert np.array_equal(found, array)


def assert_holds(tensors, arrays):
    assert sorted(tensors) == sorted(arrays)
    for name, array in arrays.items():
        assert_same(tensors[name], array)


def write_shards(folder, shards, index="model.safetensors.index.json"):
    folder.mkdir(exist_ok=True)
    places = {}
    for number, shard in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        save_file(shard, folder / name, {"format": "pt"})
        places |= dict.fromkeys(shard, name)
    if index:
        (folder / index).write_text(
            json.dumps({"metadata": {"total_size": 9}, "weight_map": places})
        )
    return folder


SHARDS = [{"a": numbered(3), "c": numbered(4, "i2")}, {"b": numbered((2, 2), first=7)}]
WHOLE = SHARDS[0] | SHARDS[1]


@on_each_device
def test_safetensors(device):
    others = {name: numbered(7, getattr(ml_dtypes, name)) for name in OTHER_TYPES.values()}
    save_file(ARRAYS | others, "w", {"format": "pt", "é": "\n"})
    weights = dunnage.load("w", device)
    assert_holds(weights, ARRAYS | others)
    assert (weights.format, weights.metadata) == ("safetensors", {"format": "pt", "é": "\n"})
    assert weights.info["f2"] == ("float16", dunnage.float16, (3, 5), 30, True)
    assert weights["f2"].device is dunnage.get_device(device)


@on_each_device
@pytest.mark.parametrize("count", [3, 300_000])
def test_safetensors_whose_data_starts_at_an_odd_byte(device, count):
    x = numbered(count, "f8")
    header = json.dumps({"x": entry("F64", [count], 1, 1 + x.nbytes), "y": entry("U8", [], 0, 1)})
    header += " " * (len(header) % 2)
    Path("w").write_bytes(raw_safetensors(header.encode(), b"\7" + x.tobytes()))
    assert_holds(dunnage.load("w", device), {"x": x, "y": np.array(7, "u1")})


def test_a_safetensors_type_that_we_lack_is_refused_alone():
    header = {"scale": entry("F8_E8M0", [2, 2], 0, 4), "x": entry("U8", [1], 4, 5)}
    Path("w").write_bytes(raw_safetensors(header, b"\1\2\3\4\5"))
    weights = dunnage.load("w", "cpu")
    assert weights["x"].item() == 5
    assert weights.info["scale"] == ("F8_E8M0", None, (2, 2), 4, False)
    with pytest.raises(dunnage.UnsupportedError, match="'scale': its type is F8_E8M0"):
        weights["scale"]
    assert_same(weights.read("scale", np.s_[1:], as_bytes=True), np.uint8([[3, 4]]))


@on_each_device
def test_shards_by_their_index_or_their_folder(device):
    folder = write_shards(Path("model"), SHARDS)
    save_file(WHOLE, folder / "consolidated.safetensors")
    configuration = {"layers": 2, "rope": {"factor": 8.0}, "eos": [1, None], "pad": None}
    (folder / "config.json").write_text(json.dumps(configuration))
    indexed = dunnage.load(folder / "model.safetensors.index.json", device)
    assert_holds(indexed, WHOLE)
    assert indexed.metadata == {"format": "pt", "total_size": 9}

    weights = dunnage.load(folder, device)
    assert_holds(weights, WHOLE)
    added = {"config.layers": 2, "config.rope.factor": 8.0, "config.eos": [1, None]}
    assert weights.metadata == indexed.metadata | added
    assert_holds(dunnage.load(folder / "model-00002-of-00002.safetensors", device), SHARDS[1])


@pytest.mark.parametrize("index", [None, "unet.safetensors.index.fp16.json"])
def test_a_folder_with_another_index_or_none(index):
    folder = write_shards(Path("model"), SHARDS, index)
    (folder / "._model.safetensors").write_text("attributes from macOS")
    (folder / "config.json").write_text('{"limit": Infinity}')
    assert_holds(dunnage.load("model/", "cpu"), WHOLE)


def test_a_download_cache():
    blobs, snapshot = write_shards(Path("blobs"), SHARDS), Path("snapshots/0123")
    snapshot.mkdir(parents=True)
    for number, file in enumerate(list(blobs.iterdir())):
        file.rename(blobs / str(number))
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
    assert_holds(dunnage.load(snapshot, "cpu"), WHOLE)


@on_each_device
@pytest.mark.parametrize("alignment", [None, 8, 4096])
def test_gguf(device, alignment):
    arrays = {k: v for k, v in ARRAYS.items() if v.dtype.kind in "if" and v.ndim and v.size}
    brain = numbered((2, 3), ml_dtypes.bfloat16)
    stored = arrays | {"brain": (brain.view("u1"), gguf.GGMLQuantizationType.BF16)}
    write_gguf("w", stored, GGUF_VALUES, alignment)
    weights = dunnage.load("w", device)
    assert_holds(weights, arrays | {"brain": brain})
    assert (weights.format, list(weights)) == ("gguf", list(stored))
    for key, (value, *_) in GGUF_VALUES.items():
        assert repr(weights.metadata[key]) == repr(value)


def test_gguf_2_with_an_alignment_that_is_no_power_of_two():
    pairs = [gguf_pair(b"general.alignment", 4, struct.pack("<I", 24))]
    records = [gguf_record(b"x", [3, 2], offset=24), gguf_record(b"new", [5], kind=99)]
    data = bytes(24) + numbered(6).tobytes()
    Path("w").write_bytes(raw_gguf(records, pairs, data, version=2, alignment=24))
    weights = dunnage.load("w", "cpu")
    assert_same(weights["x"], numbered((2, 3)))
    with pytest.raises(dunnage.UnsupportedError, match="'new': its type is GGML type 99"):
        weights.read("new", as_bytes=True)


@pytest.mark.parametrize("count", [ord("{"), 256 + ord(" "), 256 + ord("\n")])
def test_a_large_gguf_whose_start_could_be_that_of_safetensors(count):
    """Its magic and version, as a header's length, fit the file; and its count starts like JSON."""
    records = [gguf_record(b"%d" % i, [8], offset=32 * i) for i in range(count)]
    Path("w").write_bytes(raw_gguf(records, [], numbered(8 * count).tobytes()))
    os.truncate("w", 1 << 34)
    assert_same(dunnage.Weights("w", "cpu")["0"], numbered(8 * count)[:8])


@pytest.mark.parametrize("path", ["m/w-00001-of-00004.gguf", "m/w-00003-of-00004.gguf", "m"])
@pytest.mark.parametrize("alignment", [None, 256])
def test_split_gguf(path, alignment):
    os.mkdir("m")
    arrays = {f"t{i}": numbered((i + 1, 3), first=i) for i in range(5)}
    write_gguf("m/w.gguf", arrays, None, alignment, split_max_tensors=2, small_first_shard=True)
    weights = dunnage.load(path, "cpu")
    assert_holds(weights, arrays)
    assert weights.metadata["general.architecture"] == "llama"


@on_each_device
def test_every_block_type_is_listed_and_its_bytes_arrive(device):
    # The package's size for Q8_1 is not GGML's. No file holds that type.
    stored = {kind: gguf_blocks(kind, 4, 3) for kind in BLOCK_TYPES if kind != "Q8_1"}
    write_gguf("w", stored | {"norm": numbered(4)})
    weights = dunnage.load("w", device)
    assert_same(weights["norm"], numbered(4))
    for name, (blocks, kind) in stored.items():
        count, size = gguf.GGML_QUANT_SIZES[kind]
        assert weights.info[name][:4] == (name, None, (4, 3 * count), blocks.nbytes)
        assert_same(weights.read(name, as_bytes=True), blocks)
        assert_same(weights.read(name, np.s_[1:3, count:], as_bytes=True), blocks[1:3, size:])
    with pytest.raises(dunnage.UnsupportedError, match="'IQ2_XS': its type is IQ2_XS"):
        weights["IQ2_XS"]
    with pytest.raises(dunnage.UnsupportedError, match="0:16 of its rows cuts a block of Q4_0"):
        weights.read("Q4_0", np.s_[:, :16], as_bytes=True)


@on_each_device
def test_packed_tensors_stay_packed_and_mean_what_gguf_says(device):
    stored = {kind: gguf_blocks(kind, 4, 3) for kind in BLOCK_TYPES}
    write_gguf("w", stored)
    own = dunnage.Device(device)
    weights = dunnage.load("w", own)
    assert {name for name, info in weights.info.items() if info.supported} == set(
        SUPPORTED_BLOCK_TYPES
    )
    assert own.counters()["uploaded_bytes"] == sum(
        stored[name][0].nbytes for name in SUPPORTED_BLOCK_TYPES
    )
    for name in SUPPORTED_BLOCK_TYPES:
        expected = gguf.dequantize(*stored[name])
        block = expected.shape[1] // 3
        assert_same(dunnage.dequantize(weights[name]), expected)
        assert_same(dunnage.dequantize(weights.read(name, np.s_[1:, block:])), expected[1:, block:])
    with pytest.raises(dunnage.UnsupportedError, match="'x': it is packed as Q4_K"):
        dunnage.save("new", {"x": weights["Q4_K"]})


ODD_ARRAYS = {
    "fortran": np.asfortranarray(numbered((3, 4, 5))),
    "big-endian": numbered((70, 300), ">i4"),
    "both": np.asfortranarray(numbered((5, 4), ">f8")),
}


@on_each_device
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(device, save):
    save("w.npz", **ARRAYS, **ODD_ARRAYS)
    weights = dunnage.load("w.npz", device)
    assert_holds(weights, ARRAYS | ODD_ARRAYS)
    assert (weights.format, weights.metadata) == ("npz", {})
    for name, array in ODD_ARRAYS.items():
        assert_same(weights.read(name, np.s_[1:, 2:4]), array[1:, 2:4])


def test_npz_in_zip64_with_a_comment_and_other_members(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    np.savez_compressed("w.npz", **WHOLE)
    with zipfile.ZipFile("w.npz", "a") as archive:
        archive.writestr("README", "notes")
        archive.writestr("__MACOSX/._a.npy", "attributes")
        archive.comment = b"by hand"
    assert b"PK\6\6" in Path("w.npz").read_bytes()
    assert_holds(dunnage.load("w.npz", "cpu"), WHOLE)


def test_what_an_npz_holds_besides_numbers_is_refused_alone():
    others = {"pickled": np.array([{}]), "records": np.zeros(2, "i4,f4"), "<U2": np.array(["ab"])}
    np.savez("w.npz", x=numbered(2), **others)
    weights = dunnage.load("w.npz", "cpu")
    assert_same(weights["x"], numbered(2))
    for name, array in others.items():
        assert weights.info[name].shape == array.shape
        with pytest.raises(dunnage.UnsupportedError, match=f"'{name}': .*{name}"):
            weights[name]


@on_each_device
def test_files_with_no_tensors(device):
    np.savez("w.npz")
    save_file({}, "w.safetensors")
    for path in "w.npz", "w.safetensors", write_gguf("w.gguf", {}):
        assert len(dunnage.load(path, device)) == 0


@on_each_device
def test_safetensors_reads_what_we_write(device):
    tensors = {name: dunnage.asarray(array, device=device) for name, array in ARRAYS.items()}
    grid, array = tensors["mapped"], ARRAYS["mapped"]
    wide = np.broadcast_to(array[:, None], (600, 8, 1024)).transpose(1, 0, 2)[None]
    views = {"turned": grid.T[::-3], "wide": dunnage.broadcast_to(grid, (1, 8, 600, 1024))}
    host = {
        "array": array[::2, 1],
        "list": [1, 2],
        "swapped": numbered(3, ">f4"),
        "frozen": wide[0, :, 0],
    }
    dunnage.save("w", tensors | views | host, {"format": "pt", "é": "\n"})

    expected = {"turned": array.T[::-3], "wide": wide} | {k: np.asarray(v) for k, v in host.items()}
    assert_holds(load_file("w"), ARRAYS | expected)
    with safetensors.safe_open("w", "np") as file:
        assert file.metadata() == {"format": "pt", "é": "\n"}


def test_we_write_the_types_that_numpy_lacks():
    arrays = {word: numbered(7, getattr(ml_dtypes, name)) for word, name in OTHER_TYPES.items()}
    dunnage.save("w", arrays)
    written = dict(safetensors.deserialize(Path("w").read_bytes()))
    for word, array in arrays.items():
        assert (written[word]["dtype"], written[word]["data"]) == (word, array.tobytes())
