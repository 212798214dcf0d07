"""`dunnage inspect`, inputs by name for `dunnage run`, and files given as another kind."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from gguf import GGUFValueType
from onnx_support import (
    assert_one_line_failure,
    cli,
    cli_json,
    floats,
    make_model,
    node,
    on_each_device,
    save,
)
from PIL import Image
from safetensors.numpy import save_file
from weights_support import GGUF_VALUES, gguf_blocks, gguf_record, numbered, raw_gguf, write_gguf

A, B, C = (floats(2, 3, seed=seed) for seed in range(3))


@pytest.fixture(autouse=True)
def _model(_in_its_own_folder):
    """y = a - b + c, where c has an initializer."""
    nodes = [node("Sub", "a b", "d"), node("Add", "d c")]
    inputs = {"a": (np.float32, ["rows", 3]), "b": B, "c": C}
    save(make_model(nodes, inputs, {"c": C, "unused": numbered(4, "i8")}), Path())


def tensor(name, kind, shape, size, supported=True):
    return {"name": name, "type": kind, "shape": shape, "bytes": size, "supported": supported}


def test_inspect_lists_weights():
    values = GGUF_VALUES | {"nan": (float("nan"), GGUFValueType.FLOAT32)}
    values["tokens"] = ([f"t{i}" for i in range(1000)], GGUFValueType.ARRAY)
    write_gguf("w", {"norm": numbered(4), "table": gguf_blocks("IQ2_XS", 8, 2)}, values)
    report = cli_json("inspect", "w")
    listed = [tensor("norm", "float32", [4], 16), tensor("table", "IQ2_XS", [8, 512], 1184, False)]
    assert (report["format"], report["tensors"], report["total_bytes"]) == ("gguf", listed, 1200)
    as_text = {"nan": "nan", "u64": str(2**64 - 1), "general.architecture": "llama"}
    assert report["metadata"] == {key: value[0] for key, value in values.items()} | as_text

    lines = [" ".join(line.split()) for line in cli("inspect", "w").stdout.splitlines()]
    assert lines[-5:] == [
        "tokens [t0, t1, t2, t3, t4, t5, ... 1000 in all]",
        "Tensors",
        "norm float32 [4] 16 bytes",
        "table IQ2_XS [8, 512] 1,184 bytes (1.16 KiB), not supported",
        "gguf: 2 tensors, 1,200 bytes (1.17 KiB)",
    ]


def test_inspect_takes_a_folder_an_array_and_a_pipe():
    save_file({"a": A}, "model.safetensors")
    np.save("a", A)
    piped = subprocess.run(
        [os.environ["DUNNAGE_CLI"], "inspect", "/dev/stdin", "--json"],
        input=Path("model.safetensors").read_bytes(),
        capture_output=True,
    )
    assert cli_json("inspect", ".") == json.loads(piped.stdout)
    assert cli_json("inspect", ".")["tensors"] == [tensor("a", "float32", [2, 3], 24)]
    assert cli_json("inspect", "a.npy")["tensors"] == [tensor("a.npy", "float32", [2, 3], 24)]


def test_inspect_lists_a_model_even_without_its_external_data():
    whole = cli_json("inspect", "model.onnx")
    assert whole["tensors"] == [
        tensor("c", "float32", [2, 3], 24),
        tensor("unused", "int64", [4], 32),
    ]
    assert whole["inputs"][0] == {"name": "a", "type": "float32", "shape": ["rows", 3]}
    assert [port["name"] for port in whole["inputs"] + whole["outputs"]] == ["a", "b", "y"]
    assert "  a  float32  [rows, 3]\n" in cli("inspect", "model.onnx").stdout

    onnx.save(
        onnx.load("model.onnx"),
        "bare",
        save_as_external_data=True,
        location="data",
        size_threshold=0,
    )
    os.remove("data")
    assert cli_json("inspect", "bare") == whole


def test_inspect_lists_a_model_with_types_that_do_not_run():
    kinds, helper = onnx.TensorProto, onnx.helper
    sizes = {"FLOAT4E2M1": 5, "INT2": 3, "FLOAT8E8M0": 9, "FLOAT8E4M3FNUZ": 9, "COMPLEX64": 72}
    weights = [
        kinds(name=name, data_type=getattr(kinds, name), dims=[3, 3], raw_data=bytes(size))
        for name, size in sizes.items()
    ]
    weights.append(helper.make_tensor("words", kinds.STRING, [2], [b"one", b"four"]))
    weights.append(helper.make_tensor("deep", kinds.FLOAT, [1] * 13, [0]))
    values = helper.make_tensor("sparse", kinds.FLOAT, [1], [7])
    sparse = helper.make_sparse_tensor(
        values, helper.make_tensor("", kinds.INT64, [1], [2]), [4, 5]
    )
    nodes = [helper.make_node("Constant", [], ["constant"], value=weights[0])]
    nodes.append(node("Fancy", " ".join(["x constant words deep", *sizes]), domain="example"))
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", kinds.FLOAT4E2M1, ["rows", 2])],
        [helper.make_tensor_sequence_value_info("y", kinds.FLOAT, None)],
        weights,
        sparse_initializer=[sparse],
    )
    onnx.save(helper.make_model(graph), "other.onnx")
    report = cli_json("inspect", "other.onnx")
    assert report["inputs"] + report["outputs"] == [
        {"name": "x", "type": "float4_e2m1", "shape": ["rows", 2], "supported": False},
        {"name": "y", "type": "sequence", "shape": None, "supported": False},
    ]
    assert {row.pop("name"): list(row.values()) for row in report["tensors"]} == {
        "FLOAT4E2M1": ["float4_e2m1", [3, 3], 5, False],
        "INT2": ["int2", [3, 3], 3, False],
        "FLOAT8E8M0": ["float8_e8m0", [3, 3], 9, False],
        "FLOAT8E4M3FNUZ": ["float8_e4m3fnuz", [3, 3], 9, False],
        "COMPLEX64": ["complex64", [3, 3], 72, False],
        "words": ["string", [2], 7, False],
        "deep": ["float32", None, 0, False],
        "sparse": ["float32", [4, 5], 80, True],
    }
    assert "  x  float4_e2m1  [rows, 2], not supported\n" in cli("inspect", "other.onnx").stdout


def test_inspect_refuses_a_model_with_damaged_weights():
    model = onnx.load("model.onnx")
    model.graph.initializer[0].raw_data = bytes(5)
    onnx.save(model, "model.onnx")
    assert_one_line_failure(cli("inspect", "model.onnx"), "tensor 'c'", "needs 24 bytes")


@on_each_device
def test_inspect_times_a_load(device):
    np.savez("w", a=A, b=B)
    report = cli_json("inspect", "w.npz", "--load", "--device", device)
    assert report["loaded_bytes"] == 48 and report["device"].startswith(device)
    assert_one_line_failure(cli("inspect", "model.onnx", "--load"), "--load is only", status=2)


def test_names_stay_text():
    name = '\033[2J\n\x9b\x7f"<b>é'
    Path("w").write_bytes(
        raw_gguf([gguf_record(name.encode(), [0]), gguf_record(b"\xe9\x9b", [0])])
    )
    assert [row["name"] for row in cli_json("inspect", "w")["tensors"]] == [name, "é\x9b"]
    shown = cli("inspect", "w").stdout
    assert '?[2J???"<b>é' in shown and all(line.isprintable() for line in shown.split("\n"))

    Path("w").write_bytes(raw_gguf([gguf_record(name.encode(), [0])] * 2))
    assert cli("inspect", "w").stderr[:-1].isprintable()


def run(*files):
    finished = cli("run", "model.onnx", *files, "--device", "cpu", "--output", "out")
    assert finished.returncode == 0, finished.stderr
    return [np.load(path).tolist() for path in sorted(Path("out").rglob("*.npy"))]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["both.safetensors"], [A - B + C]),
        (["all.npz"], [B - A + A]),
        (["all.npz", "a=c.npy"], [C - A + A]),
        (["a=both.safetensors", "b=sole.npz"], [A - C + C]),
        (["c.npy", "both.safetensors"], [C - B + C]),
        (["both.safetensors", "all.npz"], [A - B + C, B - A + C]),
    ],
)
def test_run_takes_inputs_by_name(files, expected):
    save_file({"b": B, "a": A, "other": C}, "both.safetensors")
    np.savez_compressed("all", a=np.asfortranarray(B, ">f8"), b=A, c=A)
    np.savez("sole", C)
    np.save("c", C)
    assert run(*files) == [array.tolist() for array in expected]


def test_a_tensor_proto_that_starts_like_safetensors_is_read():
    value = np.frombuffer(b"\0\0\0\0{\0\xf0?", "f8").reshape(())
    save(make_model([node("Neg", "x")], {"x": value}), Path())
    Path("x.pb").write_bytes(onnx.numpy_helper.from_array(value).SerializeToString())
    assert run("x.pb") == [-value]


def test_run_names_the_tensor_that_is_missing():
    save_file({"a": A, "z": B}, "w")
    assert_one_line_failure(cli("run", "model.onnx", "w"), "input 'b'; its tensors are: a, z")
    assert_one_line_failure(cli("run", "model.onnx", "w", "a=w", "b=w"), "no input is left for w")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run w.safetensors a.npy", "is safetensors weights, not an ONNX model"),
        ("run w.gguf a.npy", "is GGUF weights, not an ONNX model"),
        ("run cat.png a.npy", "is a PNG picture, not an ONNX model"),
        ("run model.onnx model.onnx a.npy", "is an ONNX model, not an array or a picture"),
        ("run model.onnx a.npy a.npy --labels w.gguf", "is GGUF weights, not text"),
        ("plan w.gguf", "is GGUF weights, not a table"),
        ("plan w.npz", "is a zip archive, such as an .npz"),
        ("plan w.safetensors", "is safetensors weights, not a"),
        ("devices --profile w.gguf", "is GGUF weights, not a device profile"),
        ("inspect cat.png", "is a PNG picture, not weights or a model"),
    ],
)
def test_a_file_is_named_for_what_it_is(arguments, words):
    save_file({"a": A}, "w.safetensors")
    write_gguf("w.gguf", {"a": A})
    np.save("a", A)
    np.savez("w", A)
    Image.new("RGB", (2, 2)).save("cat.png")
    assert_one_line_failure(cli(*arguments.split()), words)
