"""No output takes the place of an input or of another output; an input may be cut short."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_support import (
    assert_one_line_failure,
    cli,
    floats,
    make_model,
    node,
    on_each_device,
    save,
)

RUN = "run m.onnx --device cpu"
PLAN = "plan m.onnx --device cpu"
PROFILE = {
    "deviceName": "GPU",
    "deviceType": "integrated",
    "memoryHeaps": [{"size": 1 << 30, "flags": 1}],
    "memoryTypes": [{"propertyFlags": 15, "heapIndex": 0}],
}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def files():
    x = floats(1000)
    np.save("x.npy", x)
    model = make_model([node("Add", "x w")], {"x": x}, {"w": x})
    onnx.save(model, "m.onnx", save_as_external_data=True, location="w.bin")
    Path("labels.txt").write_text("a\nb\n")
    Path("t.csv").write_text("id,lower,upper,size\na,0,2,8\n")
    Path("gpu.json").write_text(json.dumps(PROFILE))
    os.makedirs("old/1")
    shutil.copy("x.npy", "old/output_0.npy")
    shutil.copy("x.npy", "old/1/output_0.npy")
    os.link("m.onnx", "hard")
    os.symlink("m.onnx", "soft")
    os.symlink("old/1", "deep")
    os.symlink("new", "dangling")


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("command", "victim"),
    [
        (f"{PLAN} --output m.onnx", "the input m.onnx"),
        (f"{PLAN} --output new --html m.onnx", "the input m.onnx"),
        (f"{PLAN} --output hard", "the input m.onnx"),
        (f"{PLAN} --output soft", "the input m.onnx"),
        (f"{PLAN} --output deep/../../m.onnx", "the input m.onnx"),
        (f"{PLAN} --html w.bin", "w.bin"),
        ("plan m.onnx --profile gpu.json --html ./gpu.json", "the input gpu.json"),
        ("plan t.csv --output t.csv", "the input t.csv"),
        ("plan t.csv --output new --html .//old/../new", "--output new"),
        ("plan t.csv --output new --html dangling", "--output new"),
        ("plan t.csv --output deep/new --html old/1/new", "--output deep/new"),
        (f"{RUN} x.npy --output new --trace m.onnx", "the input m.onnx"),
        (f"{RUN} x.npy --trace w.bin", "w.bin"),
        (f"{RUN} x=x.npy --trace x.npy", "the input x.npy"),
        (f"{RUN} x.npy --labels labels.txt --trace labels.txt", "the input labels.txt"),
        ("run m.onnx x.npy --profile gpu.json --trace gpu.json", "the input gpu.json"),
        (f"{RUN} old/output_0.npy --output old", "the input old/output_0.npy"),
        (f"{RUN} old/output_0.npy --output new/../old", "the input old/output_0.npy"),
        (f"{RUN} x.npy x.npy deep/output_0.npy --output old", "the input deep/output_0.npy"),
        (f"{RUN} x.npy --output new --trace new", "--output new"),
        (f"{RUN} x.npy --output new --trace dangling/output_0.npy", "--output new/output_0.npy"),
        (f"{RUN} x.npy x.npy --output new --format pb --trace new/1/output_0.pb", "--output new/1"),
    ],
)
def test_an_output_that_is_an_input_or_another_output_is_refused(files, command, victim):
    before = contents()
    assert_one_line_failure(cli(*command.split()), "is the same file as", victim)
    assert contents() == before


@pytest.mark.parametrize(
    "command",
    [
        f"{RUN} x.npy x.npy --output old --trace old/trace.json",
        f"{RUN} x.npy --output .",
        f"{RUN} old/output_0.npy --output old --format pb",
        "plan t.csv --output /dev/null --html /dev/null",
        "plan t.csv --output labels.txt --html new",
    ],
)
def test_other_outputs_are_written(files, command):
    finished = cli(*command.split())
    assert finished.returncode == 0, finished.stderr


@on_each_device
@pytest.mark.parametrize("count", [1000, 1 << 20])
@pytest.mark.parametrize("cut", ["all", "a byte"])
@pytest.mark.parametrize("victim", ["x.npy", "m.onnx", "w.bin"])
def test_a_file_that_is_truncated_while_in_use_is_named(device, victim, cut, count, tmp_path):
    """The run's second input is a pipe, which holds it up once the other files are open."""
    x = floats(count)
    np.save("x.npy", x)
    np.save("last.npy", floats(1))
    model = make_model([node("Sum", "x w last")], {"x": x, "last": floats(1)}, {"w": x})
    if victim == "w.bin":
        onnx.save(model, "m.onnx", save_as_external_data=True, location="w.bin")
    else:
        save(model, tmp_path, "m.onnx")
    os.mkfifo("pipe")

    command = [os.environ["DUNNAGE_CLI"], "run", "m.onnx", "x.npy", "pipe", "--device", device]
    command += ["--repeat", "3", "--output", "out"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        with open("pipe", "wb") as pipe:
            os.truncate(victim, 0 if cut == "all" else os.path.getsize(victim) - 1)
            pipe.write(Path("last.npy").read_bytes())
        output = process.communicate(timeout=120)
    finished = subprocess.CompletedProcess(command, process.returncode, *output)
    assert_one_line_failure(finished, victim)
    assert not Path("out").exists()
