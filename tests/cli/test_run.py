"""`dunnage run`: files in and out, the report, many samples and the one-line failures."""

import contextlib
import json
import os
import pty
import resource
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx_support import (
    assert_one_line_failure,
    cli,
    cli_json,
    floats,
    ints,
    make_model,
    node,
    on_each_device,
    save,
)

X = floats(2, 3, 4)
NO_VULKAN = {**os.environ, "VK_ICD_FILENAMES": "none.json", "VK_DRIVER_FILES": "none.json"}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    save(make_model([node("Neg", "x")], {"x": (np.float32, ["batch", 3, 4])}), tmp_path, "neg.onnx")
    save(make_model([node("Sub", "a b=c")], {"a": X, "b=c": X}), tmp_path, "sub.onnx")


def run(*arguments, **options):
    return cli("run", *arguments, "--device", "cpu", **options)


def result_of(*arguments):
    finished = run(*arguments, "--output", "out")
    assert finished.returncode == 0, finished.stderr
    return np.load("out/output_0.npy")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8"])
def test_npy_as_people_save_it(version, order, dtype):
    with open("saved.npy", "wb") as file:
        np.lib.format.write_array(file, X.astype(dtype, order=order), version)
    np.testing.assert_array_equal(result_of("neg.onnx", "saved.npy"), -X, strict=True)


def test_a_conversion_is_said_and_a_lossy_one_of_integers_is_refused(tmp_path):
    np.save("double.npy", X.astype(np.float64))
    assert "converted from float64 to float32" in run("neg.onnx", "double.npy").stderr
    assert run("neg.onnx", "x.npy").stderr == ""

    model = save(make_model([node("Neg", "x")], {"x": np.int32([0, 0])}), tmp_path)
    np.save("fits.npy", ints(-5, 7))
    np.save("large.npy", ints(1, 2**31))
    assert result_of(model, "fits.npy").tolist() == [5, -7]
    assert_one_line_failure(run(model, "large.npy"), "element 1 is 2147483648", "int32")


def test_large_integers_are_reported_exactly(tmp_path):
    values = [2**63 - 1, -(2**63), 2**53 + 1]
    np.save("large.npy", ints(*values))
    model = save(make_model([node("Identity", "x")], {"x": ints(*values)}), tmp_path)
    assert json.loads(run(model, "large.npy", "--json").stdout)["outputs"][0]["values"] == values
    assert " ".join(map(str, values)) in run(model, "large.npy").stdout


@pytest.mark.parametrize("array", [np.array(True), np.zeros((0, 3), np.uint16), X, ints(2**62)])
@pytest.mark.parametrize("form", ["npy", "pb"])
def test_files_round_trip(array, form, tmp_path):
    model = save(make_model([node("Identity", "x")], {"x": array}), tmp_path)
    onnx.save_tensor(numpy_helper.from_array(array), "x.pb")
    assert run(model, "x.pb", "--output", "deep/out", "--format", form).returncode == 0
    path = f"deep/out/output_0.{form}"
    written = np.load(path) if form == "npy" else numpy_helper.to_array(onnx.load_tensor(path))
    np.testing.assert_array_equal(written, array, strict=True)
    assert os.listdir("deep/out") == [f"output_0.{form}"]


def test_a_type_that_npy_lacks_is_widened(tmp_path):
    model = save(make_model([node("Cast", "x", to=TensorProto.BFLOAT16)], {"x": X}), tmp_path)
    assert "no bfloat16" in run(model, "x.npy", "--output", "out").stderr
    np.testing.assert_allclose(np.load("out/output_0.npy"), X, rtol=2**-8)


@pytest.mark.parametrize(
    "files", [["x.npy", "y=1.npy"], ["b=c=y=1.npy", "x.npy"], ["b=c=y=1.npy", "a=x.npy"]]
)
def test_files_bind_by_name_and_then_in_order(files):
    np.save("y=1.npy", 3 * X)
    np.testing.assert_array_equal(result_of("sub.onnx", *files), X - 3 * X)


def classifier(folder):
    np.save("scores.npy", np.log(np.float32([[1, 6, 3]])))
    return save(make_model([node("Identity", "x")], {"x": floats(1, 3)}), folder)


@pytest.mark.parametrize(
    "labels",
    [
        b"ant\nb\xc3\xa9e\ncat",
        b"\xef\xbb\xbfant\r\nb\xc3\xa9e\r\ncat\r\n\r\n",
        b"ant \rb\xe9e\rcat\r",
        "ant\r\nbée\r\ncat".encode("utf-16"),
    ],
)
def test_top_classes_with_labels_as_people_save_them(labels, tmp_path):
    (tmp_path / "labels.txt").write_bytes(labels)
    lines = run(classifier(tmp_path), "scores.npy", "--labels", "labels.txt").stdout.splitlines()
    assert [line.split() for line in lines[1:4]] == [
        ["60.00%", "bée", "(1)"],
        ["30.00%", "cat", "(2)"],
        ["10.00%", "ant", "(0)"],
    ]


def test_labels_that_do_not_fit_are_not_used(tmp_path):
    (tmp_path / "labels.txt").write_text("background\nant\nbee\ncat\n")
    finished = run(classifier(tmp_path), "scores.npy", "--labels", "labels.txt")
    assert "no output has 4 classes" in finished.stderr
    assert "60.00%  class 1" in finished.stdout


@on_each_device
def test_a_later_run_allocates_nothing_and_moves_no_weights(device, tmp_path):
    weights = {"w": floats(4, 1000)}
    model = save(make_model([node("MatMul", "x w")], {"x": X}, weights), tmp_path)
    report = cli_json("run", model, "x.npy", "--device", device, "--repeat", 4)
    assert report["device"].startswith(device)
    assert report["weights_bytes"] >= weights["w"].nbytes
    assert report["no_reuse_bytes"] >= report["arena_bytes"] >= report["lower_bound_bytes"] > 24000
    assert report["optimal"] is True
    assert report["run_ms"] == sorted(run["run_ms"] for run in report["runs"][1:])[1]
    for later in report["runs"][1:]:
        assert later["allocations"] == later["driver_allocations"] == 0
        assert later["uploaded_bytes"] <= X.nbytes
        assert later["kernels"] >= 1


@on_each_device
def test_a_trace_names_the_nodes(device, tmp_path):
    model = save(make_model([node("Softmax", "x", name='a "node"')], {"x": X}), tmp_path)
    for name in ("trace.json", "trace.dot"):
        cli_json("run", model, "x.npy", "--device", device, "--trace", name)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert any('a "node"' in event["name"] for event in events)
    assert (tmp_path / "trace.dot").read_text().startswith("digraph")


@on_each_device
def test_many_samples_of_changing_shape_stay_in_order(device):
    samples = [floats(batch, 3, 4, seed=i) for i, batch in enumerate([1] * 7 + [2, 2, 1])]
    files = [f"{i}.npy" for i in range(len(samples))]
    for file, sample in zip(files, samples, strict=True):
        np.save(file, sample)
    report = cli_json("run", "neg.onnx", *files, "--device", device, "--output", "out")
    assert [sample["files"] for sample in report["samples"]] == [[file] for file in files]
    for i, sample in enumerate(samples):
        np.testing.assert_array_equal(np.load(f"out/{i}/output_0.npy"), -sample)


@on_each_device
def test_bad_samples_do_not_lose_the_others(device, tmp_path):
    model = make_model([node("Gather", "w i")], {"i": ints(0)}, {"w": ints(10, 11, 12)})
    for name, indices in {"a": ints(2), "bad": ints(3), "long": ints(0, 0), "b": ints(1)}.items():
        np.save(name, indices)
    files = ["a.npy", "bad.npy", "b.npy", "gone.npy", "long.npy", "a.npy"]
    finished = cli("run", save(model, tmp_path), *files, "--device", device, "--json")
    samples = json.loads(finished.stdout)["samples"]
    assert {s["index"]: s["outputs"][0]["values"] for s in samples} == {0: [12], 2: [11], 5: [12]}
    assert finished.returncode == 1
    for words in ("bad.npy", "gone.npy", "long.npy", "3 of 6 samples failed"):
        assert words in finished.stderr


def test_progress_is_shown_on_a_terminal_only():
    arguments = ["neg.onnx", "x.npy", "x.npy", "x.npy"]
    assert run(*arguments).stderr == ""
    terminal, side = pty.openpty()
    command = [os.environ["DUNNAGE_CLI"], "run", *arguments, "--device", "cpu"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=side, check=True)
    os.close(side)
    shown = b""
    with contextlib.suppress(OSError):  # A terminal gives its text in pieces, and then an error.
        while piece := os.read(terminal, 4096):
            shown += piece
    os.close(terminal)
    assert b"1 of 3" in shown
    assert shown.endswith(b"\r\033[K")


def test_without_vulkan_auto_takes_the_cpu_and_vulkan_fails():
    assert "Device       cpu" in cli("run", "neg.onnx", "x.npy", env=NO_VULKAN).stdout
    finished = cli("run", "neg.onnx", "x.npy", "--device", "vulkan", env=NO_VULKAN)
    assert_one_line_failure(finished, "Vulkan")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["gone.onnx", "x.npy"], "cannot open gone.onnx"),
        (["x.npy", "neg.onnx"], "x.npy: the file is a NumPy array, not an ONNX model"),
        (["neg.onnx", "gone.npy"], "cannot open gone.npy"),
        ([".", "x.npy"], "Is a directory"),
        (["neg.onnx"], "input 'x' has no file"),
        (["neg.onnx", "z=x.npy"], "no input 'z'; its inputs are: x"),
        (["neg.onnx", "x=x.npy", "x=x.npy"], "given twice"),
        (["sub.onnx", "x.npy", "x.npy", "x.npy"], "3 unnamed files do not fit the 2 inputs"),
        (["neg.onnx", "shape.npy"], "input 'x': its shape is [2, 4, 3]; expected [batch, 3, 4]"),
        (["neg.onnx", "type.npy"], "its type is int64; expected float32"),
        (["neg.onnx", "cut.npy"], "cut.npy: the file is truncated"),
        (["neg.onnx", "objects.npy"], "pickled"),
        (["neg.onnx", "records.npy"], "records"),
        (["neg.onnx", "complex.npy"], "'<c8' is not supported"),
        (["neg.onnx", "bfloat16.npy"], "save them as float32"),
        (["neg.onnx", "archive.npz"], "zip archive"),
        (["neg.onnx", "notes.txt"], "not .npy, ONNX .pb, PNG or JPEG"),
        (["neg.onnx", "x.npy", "--output", "x.npy/out"], "x.npy/out"),
    ],
)
def test_a_failure_is_one_line(arguments, words, tmp_path):
    np.save("shape.npy", floats(2, 4, 3))
    np.save("type.npy", X.astype(np.int64))
    np.save("objects.npy", np.array([{}]))
    np.save("records.npy", np.zeros(2, "i4,f4"))
    np.save("complex.npy", X.astype(np.complex64))
    np.save("bfloat16.npy", X.astype(ml_dtypes.bfloat16))
    np.savez("archive.npz", X)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    (tmp_path / "notes.txt").write_text("1, 2, 3\n")
    assert_one_line_failure(run(*arguments), words)


def test_a_write_that_is_cut_short_is_one_line_and_leaves_nothing(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (130, 130))

    arguments = "run", "neg.onnx", "x.npy", "--device", "cpu", "--output", "out"
    assert_one_line_failure(cli(*arguments, preexec_fn=limit), "cannot write out/output_0.npy")
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    "options",
    [
        "--format pb",
        "--output out --format csv",
        "--keep-names",
        "--fit cover",
        "--fill 0",
        "--fit letterbox --fill 256",
        "--repeat 0",
        "--mean 1,2",
        "--mean 1,2,3,4",
        "--std 0",
        "--crop 2",
        "--size 3x",
        "--device gpu",
        "x.npy --repeat 2",
    ],
)
def test_wrong_usage(options):
    finished = cli("run", "neg.onnx", "x.npy", *options.split())
    assert_one_line_failure(finished, "--help", status=2)


def test_precision_and_the_check_for_overflow(tmp_path):
    np.save("large.npy", np.full((8, 8), 100, np.float32))
    nodes = [node("MatMul", "x x", "p"), node("Add", "p p")]
    nodes[0].name = "square"
    save(make_model(nodes, {"x": (np.float32, [8, 8])}), tmp_path, "square.onnx")
    files = "square.onnx", "large.npy"
    assert (result_of(*files, "--check-finite") == 160000).all()
    assert (result_of(*files, "--precision", "bfloat16") == 2 * 79872).all()
    finished = run(*files, "--precision", "float16", "--check-finite")
    assert_one_line_failure(finished, "'square'", "infinity in float16")
    finished = run(*files, "--precision", "half")
    assert finished.returncode == 2
    assert "--precision takes float16, bfloat16 or float32" in finished.stderr
