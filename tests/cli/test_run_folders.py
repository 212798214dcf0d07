"""`dunnage run` on folders: which files are samples, what results are called, and what failed."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from onnx_support import assert_one_line_failure, cli, cli_json, make_model, node, save
from PIL import Image

ANY = (np.float32, ["n"])


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(make_model([node("Neg", "x")], {"x": ANY}), tmp_path, "neg.onnx")
    save(make_model([node("Sub", "a b")], {"a": ANY, "b": ANY}), tmp_path, "sub.onnx")
    both = [node("Neg", "x"), node("Abs", "x", "z")]
    save(make_model(both, {"x": ANY}, outputs="y z"), tmp_path, "two.onnx")


def fill(folder, numbers):
    Path(folder).mkdir(exist_ok=True)
    for name, number in numbers.items():
        with open(f"{folder}/{name}", "wb") as file:
            np.save(file, np.float32([number]))


def run(*arguments):
    return cli("run", *arguments, "--device", "cpu")


def values(*arguments):
    samples = cli_json("run", *arguments, "--device", "cpu")["samples"]
    return [sample["outputs"][0]["values"][0] for sample in samples]


def written():
    paths = (path for path in Path("out").rglob("*") if path.is_file())
    return {str(path.relative_to("out")): np.load(path).item() for path in paths}


def test_a_folder_is_its_inputs_by_name_and_the_rest_is_mentioned():
    fill("in", {"b.npy": 2, "a b.NPY": 1, os.fsdecode(b"\xe9.npy"): 3, "._b.npy": 9, "c.heic": 9})
    fill("in/deeper.npy", {"d.npy": 9})
    os.mkfifo("in/pipe.npy")
    finished = run("neg.onnx", "in/", "--json")
    samples = json.loads(finished.stdout)["samples"]
    assert [s["files"] for s in samples] == [["in/a b.NPY"], ["in/b.npy"], ["in/é.npy"]]
    assert [s["outputs"][0]["values"] for s in samples] == [[-1], [-2], [-3]]
    assert finished.returncode == 0
    assert "left out 3 of 6 entries, such as c.heic" in finished.stderr


def test_the_text_says_where_each_result_went():
    fill("in", {"a.jfif": 1})
    finished = run("neg.onnx", "in", "--output", "out", "--keep-names")
    assert "y: float32 [1] = -1, written to out/a.npy\n" in finished.stdout


def test_folders_and_files_mix_and_pair():
    fill("left", {"1.npy": 10, "2.npy": 20})
    fill("right", {"x.npy": 1, "y.npy": 2})
    assert values("neg.onnx", "right", "left/2.npy", "left") == [-1, -2, -20, -10, -20]
    assert values("neg.onnx", "x=right") == [-1, -2]
    assert values("sub.onnx", "left", "right") == [9, 18]
    assert values("sub.onnx", "b=left", "right") == [-9, -18]
    assert values("sub.onnx", "left", "right/x.npy") == [9, 19]
    assert values("sub.onnx", "left", "a=right/x.npy") == [-9, -19]


def test_a_folder_of_archives_is_whole_samples():
    os.mkdir("in")
    for i in range(2):
        np.savez(f"in/{i}.npz", a=np.float32([5]), b=np.float32([i]))
    assert values("sub.onnx", "in") == [5, 4]


def test_a_folder_of_one_file_looks_like_any_other():
    fill("in", {"a.npy": 1})
    assert values("neg.onnx", "in", "--output", "out") == [-1]
    assert written() == {"0/output_0.npy": -1}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("neg.onnx in", {"a.npy": -1, "b.c.npy": -2}),
        ("neg.onnx in/a.npy", {"a.npy": -1}),
        ("two.onnx in --only z", {"a.npy": 1, "b.c.npy": 2}),
        ("two.onnx in/a.npy", {"a/output_0.npy": -1, "a/output_1.npy": 1}),
        ("two.onnx in/...npy", {"...npy/output_0.npy": -3, "...npy/output_1.npy": 3}),
        ("sub.onnx a=in/a.npy in", {"a.npy": 0, "b.c.npy": -1}),
    ],
)
def test_results_keep_their_inputs_names(arguments, expected):
    fill("in", {"a.npy": 1, "b.c.npy": 2, "...npy": 3})
    report = cli_json("run", *arguments.split(), "--device=cpu", "--output=out", "--keep-names")
    assert written() == expected
    named = [output["file"] for s in report.get("samples", [report]) for output in s["outputs"]]
    assert named == [f"out/{name}" for name in expected]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("neg.onnx empty", "the folder empty has no PNG, JPEG"),
        ("sub.onnx in", "input 'b' has no file, since a folder is for one input"),
        ("sub.onnx in other", "inputs 'a' and 'b' have 2 and 1 files"),
        ("neg.onnx in other --output out --keep-names", "in/a.npy and other/a.npy one name"),
        ("neg.onnx in --output in --keep-names", "is the same file as the input in/a.npy"),
    ],
)
def test_a_refusal_writes_nothing(arguments, words):
    fill("in", {"a.npy": 1, "b.npy": 2})
    fill("other", {"a.npy": 3})
    fill("empty", {"notes.txt": 0})
    assert_one_line_failure(run(*arguments.split()), words)
    assert not Path("out").exists()
    assert np.load("in/a.npy") == 1


def test_failed_samples_are_in_the_report():
    fill("in", {"b.npy": 1})
    Path("in/a.npy").write_bytes(Path("in/b.npy").read_bytes()[:-1])
    Image.new("RGB", (2, 2)).save("in/c.png")
    np.save("in/d.npy", np.float32([[1]]))
    Path("in/e.npy").symlink_to("nowhere")
    finished = run("neg.onnx", "in", "--json")
    report = json.loads(finished.stdout)
    assert finished.returncode == 1
    assert [sample["index"] for sample in report["samples"]] == [1]
    reasons = {0: "truncated", 2: "is a picture", 3: "its shape is [1, 1]", 4: "cannot open"}
    assert [sample["index"] for sample in report["failed"]] == list(reasons)
    for sample in report["failed"]:
        assert reasons[sample["index"]] in sample["error"]
        assert sample["files"][0] in sample["error"]

    os.remove("in/b.npy")
    report = json.loads(run("neg.onnx", "in", "--json").stdout)
    assert (report["samples"], len(report["failed"])) == ([], 4)
