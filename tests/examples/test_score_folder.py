"""examples/score_folder.py on two workers of its own, against `dunnage run` on the same folder."""

import csv
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from onnx_support import DEVICES, ROOT, cli, floats, make_model, node, save
from PIL import Image

# A process of its own starts the cluster, since Dask changes the environment and the logging.
WITH_A_CLUSTER = """
import subprocess, sys
from distributed import LocalCluster
with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as c:
    sys.exit(subprocess.call([sys.executable, *sys.argv[1:], "--scheduler", c.scheduler_address]))
"""


@pytest.mark.parametrize("start", [["-c", WITH_A_CLUSTER], []], ids=["given", "its own"])
def test_two_workers_score_a_folder_on_a_device_each(start, tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(tmp_path / "scratch"))
    nodes = [node("Flatten", "x", "row"), node("MatMul", "row w")]
    weights = {"w": floats(3 * 6 * 8, 5)}
    model = save(make_model(nodes, {"x": (np.float32, ["n", 3, 6, 8])}, weights), tmp_path)
    photos = tmp_path / "photos"
    photos.mkdir()
    random = np.random.default_rng(0)
    for i in range(12):
        pixels = random.integers(0, 256, (6, 8 + 2 * i, 3), np.uint8)
        Image.fromarray(pixels).save(photos / f"{i}, é.{'JPG' if i % 2 else 'png'}")
    (photos / "cut.png").write_bytes((photos / "0, é.png").read_bytes()[:60])

    command = [sys.executable, *start, ROOT / "examples/score_folder.py", model, photos]
    command += ["scores.csv", "--devices", DEVICES[-1]]
    finished = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert (finished.returncode, finished.stdout[:22]) == (1, "12 scored and 1 failed"), finished

    with open(tmp_path / "scores.csv", newline="", encoding="utf-8") as file:
        *rows, cut = csv.DictReader(file)
    assert (cut["file"], cut["score"]) == ("cut.png", "")
    assert "truncated" in cut["error"]
    samples = json.loads(cli("run", model, photos, "--device", "cpu", "--json").stdout)["samples"]
    for row, sample in zip(rows, samples, strict=True):
        best = sample["outputs"][0]["top"][0][0]
        assert row["file"] == os.path.basename(sample["files"][0])
        assert int(row["top_class"]) == best["index"]
        assert float(row["score"]) == pytest.approx(best["score"], abs=1e-3)
    held = {(row["worker"], row["device"].partition(":")[0]) for row in [*rows, cut]}
    assert sorted(device for _, device in held) == ["cpu", DEVICES[-1]]
