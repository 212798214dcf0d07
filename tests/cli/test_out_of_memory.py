"""Whichever allocation fails, a command gives its whole report or fails with a message."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from onnx_support import cli, floats, make_model, node, save
from PIL import Image

FAILING_MALLOC = Path(os.environ["DUNNAGE_CLI"]).parent / "tests" / "libfailing_malloc.so"
MOST_TRIES = 400
# Times and addresses, and the processor's name, for which "CPU" stands in if it cannot be read.
VARYING = re.compile(r'0x\w+|\d[\d.e+-]*|(?<=name": ").*(?=",\n *"(device_)?kind)|(?<=cpu \().*')
RUN = "run model.onnx --device cpu --threads 1"


def attempt(command, allocation):
    """The command's outcome, and the text of each thing that it wrote, less what varies."""
    shutil.rmtree("out", ignore_errors=True)
    os.mkdir("out")
    environment = {
        **os.environ,
        "LD_PRELOAD": str(FAILING_MALLOC),
        "FAIL_ALLOCATION": str(allocation),
        "VK_DRIVER_FILES": "none.json",
    }
    finished = cli(*command.split(), env=environment)
    written = {path.name: path.read_text("latin-1") for path in Path("out").iterdir()}
    written["stdout"] = finished.stdout
    return finished, {name: VARYING.sub("0", text) for name, text in written.items() if text}


@pytest.mark.parametrize(
    "command",
    [
        f"{RUN} x.npy --labels labels.txt --json --trace out/trace.json",
        f"{RUN} x.npy x.npy --json",
        f"{RUN} x.npy --labels labels.txt --repeat 30 --trace out/trace.dot",
        "run photo.onnx photos --device cpu --threads 1 --memory-budget 8MB --json --output out "
        "--format png --keep-names",
        "plan model.onnx --device cpu --json",
        "plan table.csv --json --html out/page.html --output out/plan.csv",
        "devices --json",
        "explain 2x2 contiguous --json --html out/page.html",
    ],
)
def test_a_report_is_whole_or_the_command_fails(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", floats(1, 3))
    save(make_model([node("Neg", "x")], {"x": floats(1, 3)}), tmp_path)
    save(make_model([node("Relu", "x")], {"x": floats(1, 3, 2, 2)}), tmp_path, "photo.onnx")
    os.mkdir("photos")
    Image.new("RGB", (3, 2), "orange").save("photos/a.png")
    Path("labels.txt").write_bytes(b"one\ncaf\xe9\nthree\n")
    Path("table.csv").write_text("id,lower,upper,size\na,0,2,8\n<b>,1,3,8\n")
    finished, whole = attempt(command, 0)
    assert finished.returncode == 0, finished.stderr
    count = int(finished.stderr)

    # Reports are written last, so the last allocations are all tried, and a sample of the others.
    last = range(max(count - MOST_TRIES // 2, 1), count + 1)
    failures = 0
    for allocation in {*last, *range(1, count, 2 * count // MOST_TRIES + 1)}:
        finished, written = attempt(command, allocation)
        if finished.returncode == 0:
            assert written == whole, allocation
            continue
        failures += 1
        assert finished.returncode == 1, (allocation, finished.stderr)
        assert "memory" in finished.stderr or "thread" in finished.stderr, allocation
        if '"failed"' not in finished.stdout:  # With many samples, the report says which.
            assert written.items() <= whole.items(), allocation
    assert failures > len(last) / 2
