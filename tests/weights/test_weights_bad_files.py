"""A damaged file is refused when it is opened, with the cause and the names."""

import io
import json
import os
import struct
import zipfile
from pathlib import Path

import dunnage
import numpy as np
import pytest
from onnx_support import floats, make_model, node
from safetensors.numpy import save, save_file
from weights_support import (
    GGUF_VALUES,
    entry,
    gguf_pair,
    gguf_record,
    gguf_text,
    numbered,
    raw_gguf,
    raw_safetensors,
    write_gguf,
)

BYTE = entry("U8", [1], 0, 1)
LONG_NAME = 'model.layers.0.self_attn.\\"q_proj\\".weight'
TWICE = f'{{"{LONG_NAME}": {json.dumps(BYTE)}, "{LONG_NAME}": 1}}'.encode()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def archive(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as writer:
        for name, content in members.items():
            writer.writestr(name, content)
    return file.getvalue()


def one_tensor(*fields, data=bytes(8)):
    return raw_safetensors({"x": entry(*fields)}, data)


def one_value(kind, value, key=b"k"):
    return raw_gguf(pairs=[gguf_pair(key, kind, value)])


def gguf_list(kind, count):
    return struct.pack("<IQ", kind, count)


PAIR = archive({"a.npy": npy(numbered(2)), "b.npy": npy(numbered(2))})
BAD = {
    "empty": (b"", "the file is empty"),
    "text": (b"hello, world\n", "the file is not safetensors, GGUF or .npz"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    "page": (b"<!DOCTYPE html>", "web page"),
    "npy": (npy(numbered(2)), "a NumPy array, not safetensors"),
    "onnx": (make_model([node("Neg", "x")], {"x": floats(1)}).SerializeToString(), "an ONNX model"),
    "configuration": (b'{\n "layers": 2}', "JSON, but no safetensors index"),
    "checkpoint": (archive({"model/data.pkl": "", "model/data/0": ""}), "a PyTorch checkpoint"),
    "header cut": (save({"x": numbered(2)})[:30], "truncated"),
    "data cut": (save({"x": numbered(2)})[:-1], "'x' lies outside the file, which may be trunc"),
    "far offset": (one_tensor("U8", [1], 2**62, 2**62 + 1), "'x' lies outside the file"),
    "overlap": (raw_safetensors({"a": entry("U8", [2], 0, 2), "b": BYTE}, b"12"), "'a' and 'b' ov"),
    "repeated": (raw_safetensors(TWICE, b"1"), f"'{LONG_NAME}' is repeated"),
    "wrong size": (one_tensor("F32", [3], 0, 8), "'x': its data_offsets span 8 bytes, but F32 [3]"),
    "backwards": (one_tensor("U8", [1], 1, 0), "'x': its data_offsets are not a start and an end"),
    "negative": (one_tensor("U8", [-1], 0, 1), "'x': its shape is no list of whole numbers"),
    "overflow": (one_tensor("U8", [2**32, 2**32], 0, 0), "overflows"),
    "rank": (one_tensor("U8", [1] * 13, 0, 1), "rank is above the limit of 12"),
    "no type": (raw_safetensors({"x": 1}), "'x': it has no dtype"),
    "not JSON": (raw_safetensors(b'{"x": }'), "the header is not valid JSON at byte 7"),
    "deep JSON": (raw_safetensors(b'{"x":' + b"[" * 10**5), "deeper than the limit of 32"),
    "long key": (raw_safetensors({"__metadata__": {"k" * 5000: ""}}), "limit of 4096 bytes"),
    "gguf 1": (raw_gguf(version=1), "version is 1; expected 2 or 3"),
    "gguf big-endian": (raw_gguf(version=3 << 24), "big-endian"),
    "gguf counts": (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0), f"too short for its {2**60} tens"),
    "gguf text": (one_value(8, struct.pack("<Q", 2**64 - 1)), "key 'k': the file is truncated"),
    "gguf list": (one_value(9, gguf_list(0, 2**61)), "key 'k': the file is truncated"),
    "gguf deep": (one_value(9, gguf_list(9, 1) * 100), "deeper than the limit of 32"),
    "gguf value": (one_value(13, b"1"), "key 'k': its type is 13"),
    "gguf alignment": (one_value(4, bytes(4), b"general.alignment"), "general.alignment"),
    "gguf key twice": (raw_gguf(pairs=[gguf_pair(b"k", 8, gguf_text(b""))] * 2), "'k': it is rep"),
    "gguf twice": (raw_gguf([gguf_record(b"x", [0])] * 2), "tensor 'x' is repeated"),
    "gguf NUL": (raw_gguf([gguf_record(b"x\0y", [0])]), "goes on after a NUL"),
    "gguf rows": (raw_gguf([gguf_record(b"x", [48], 2)]), "48 elements; Q4_0 needs a multiple"),
    "gguf extent": (raw_gguf([gguf_record(b"x", [2**63])]), "tensor 'x'"),
    "gguf offset": (raw_gguf([gguf_record(b"x", [1], 0, 2**64 - 64)]), "outside the file"),
    "gguf overlap": (raw_gguf([gguf_record(n, [1]) for n in (b"a", b"b")], data=bytes(8)), "overl"),
    "zip": (archive({"notes.txt": "x"}), "a zip archive, but no .npz"),
    "zip cut": (PAIR[:-30], "the zip archive is truncated"),
    "zip twice": (PAIR.replace(b"b.npy", b"a.npy"), "tensor 'a' is repeated"),
    "zip overlap": (PAIR[:-31] + bytes(4) + PAIR[-27:], "'a' and 'b' overlap"),
    "zip method": (archive({"a.npy": ""}, zipfile.ZIP_BZIP2), "compressed by method 12"),
    "npy cut": (archive({"a.npy": npy(numbered(2))[:-1]}), "'a': it is truncated"),
    "no npy": (archive({"a.npy": ""}), "'a': the file is not a .npy file"),
}


def assert_refused(path, *words, kind=ValueError):
    with pytest.raises(kind) as caught:
        dunnage.Weights(path, "cpu")
    for word in words:
        assert word in str(caught.value)


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file(name):
    Path("bad").write_bytes(BAD[name][0])
    assert_refused("bad", "bad: ", BAD[name][1])


def test_limits_are_met_before_anything_large_is_built():
    for start, size, words in [
        (struct.pack("<Q", 10**8 + 1) + b"{", 10**8 + 9, "limit of 100000000"),
        (raw_safetensors(b'{"x":[' + b"0," * 10**7), None, "more values than the limit"),
        (b"GGUF" + struct.pack("<IQQ", 3, 10**6 + 1, 0), 10**8, "more tensors than the limit"),
        (one_value(9, gguf_list(0, 4 * 10**6 + 1)), 10**7, "more items than the limit"),
    ]:
        Path("large").write_bytes(start)
        os.truncate("large", size or len(start))
        assert_refused("large", words, kind=dunnage.UnsupportedError)


def test_every_truncation_is_refused():
    arrays = {"a": numbered(8), "b": numbered((2, 4))}
    np.savez_compressed("w.npz", **arrays)
    write_gguf("w.gguf", arrays, GGUF_VALUES)
    for whole in save(arrays), Path("w.npz").read_bytes(), Path("w.gguf").read_bytes():
        for size in range(len(whole)):
            Path("cut").write_bytes(whole[:size])
            assert_refused("cut")


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_changed_bit_in_an_npz_is_found(method):
    content = bytearray(archive({"a.npy": npy(floats(5000)), "b.npy": npy(numbered(2))}, method))
    content[9000] ^= 1
    Path("w").write_bytes(content)
    weights = dunnage.Weights("w", "cpu")
    for slices in (), np.s_[:1]:
        with pytest.raises(ValueError, match=r"tensor 'a': its .*data is damaged"):
            weights.read("a", slices)
    assert weights["b"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("places", "words", "kind"),
    [
        ({"a": "gone"}, "m/gone: No such file", OSError),
        ({"a": "../outside"}, "../outside is not below", ValueError),
        ({"a": "/outside"}, "/outside is not below", ValueError),
        ({"a": "link"}, "m/link links to a file that is not below", ValueError),
        ({"a": "pipe"}, "m/pipe is not a regular file", ValueError),
        ({"a": "pointer"}, "pointer: the file is a Git LFS pointer", ValueError),
        ({"a": "index"}, "index: the file is JSON, not safetensors", ValueError),
        ({"a": 1}, "'a' is given no valid shard", ValueError),
        ({"a": "one", "z": "one"}, "'z' is missing from its shard, one", ValueError),
        ({"a": "one", "b": "two"}, "two: tensor 'a' is repeated: it is in one too", ValueError),
    ],
)
def test_a_bad_shard(places, words, kind):
    os.mkdir("m")
    for path, names in ("outside", "a"), ("m/one", "a"), ("m/two", "ab"):
        save_file({name: numbered(2) for name in names}, path)
    os.symlink("../outside", "m/link")
    os.mkfifo("m/pipe")
    Path("m/pointer").write_bytes(BAD["pointer"][0])
    Path("m/index").write_text(json.dumps({"weight_map": places}))
    assert_refused("m/index", words, kind=kind)


def test_a_split_gguf_needs_all_its_parts():
    write_gguf("w.gguf", {name: numbered(2) for name in "abc"}, split_max_tensors=1)
    first, second, third = sorted(Path().iterdir())
    second.rename("renamed")
    assert_refused(first, f"{second}: No such file", kind=OSError)
    assert_refused("renamed", "part 2 of 3", "-00002-of-00003.gguf")
    second.write_bytes(third.read_bytes())
    assert_refused(first, f"{second} says that it is part 3 of 3")


def test_a_folder_must_leave_no_choice():
    assert_refused("gone", kind=FileNotFoundError)
    assert_refused(".", "holds no .safetensors, .gguf or .npz file")
    Path("pytorch_model.bin").touch()
    assert_refused(".", "only a PyTorch checkpoint")
    for name in "q4.gguf", "q8.gguf":
        write_gguf(name, {})
    assert_refused(".", "holds both q4.gguf and q8.gguf")
