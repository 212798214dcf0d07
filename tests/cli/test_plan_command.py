"""`dunnage plan`: its reports, verdicts and checker, on tables and on models."""

import csv
import json
import os

import numpy as np
import pytest
from onnx_support import (
    DEVICES,
    assert_one_line_failure,
    cli,
    cli_json,
    floats,
    make_model,
    node,
    outside_data,
    save,
)

TABLE = "id,lower,upper,size\na,0,2,30\nb,1,3,20\nc,2,4,25\n"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "buffers.csv").write_text(TABLE)
    return tmp_path / "buffers.csv"


def test_report(table):
    report = cli_json("plan", table)
    keys = ("arena_bytes", "lower_bound_bytes", "no_reuse_bytes", "optimal")
    assert [report[key] for key in keys] == [50, 50, 75, True]
    assert "Arena        50 bytes, optimal\n" in cli("plan", table).stdout
    assert cli_json("plan", table, "--alignment", 16)["arena_bytes"] == 52
    assert cli_json("plan", table, "--largest-block", 32)["blocks"] == 2
    assert "Arena        50 bytes" in cli("plan", "/dev/stdin", input=TABLE).stdout


def test_capacity(table):
    assert cli_json("plan", table, "--capacity", 50)["verdict"] == "fits"
    finished = cli("plan", table, "--capacity", 49, "--json")
    assert (finished.returncode, json.loads(finished.stdout)["verdict"]) == (1, "impossible")
    assert "proven impossible" in finished.stderr


def test_a_plan_that_does_not_fit_is_drawn_but_not_written(table, tmp_path):
    plan, page = tmp_path / "plan.csv", tmp_path / "plan.html"
    assert cli("plan", table, "--capacity", 49, "--output", plan, "--html", page).returncode == 1
    assert (plan.exists(), page.exists()) == (False, True)


@pytest.mark.parametrize(("text", "size"), [("1.5KiB", 1536), ("2.01 MB", 2010000), ("7B", 7)])
def test_sizes_as_people_write_them(table, text, size):
    table.write_text("lower,upper,size\n0,1,1\n0,1,1\n")
    assert cli_json("plan", table, "--alignment", text)["arena_bytes"] == size + 1


@pytest.mark.parametrize("text", ["1.024", "8M", "1.KB", "1e3", "20000000000GiB"])
def test_a_doubtful_size_is_refused(table, text):
    assert_one_line_failure(cli("plan", table, "--capacity", text), f"'{text}'", status=2)


def test_check(table, tmp_path):
    plan = tmp_path / "plan.csv"
    assert_one_line_failure(cli("plan", table, "--check"), "line 2", "no offset")
    cli_json("plan", table, "--output", plan)
    assert cli_json("plan", plan, "--check")["arena_bytes"] == 50
    assert_one_line_failure(cli("plan", plan, "--check", "--capacity", 49), "capacity is 49")
    assert_one_line_failure(cli("plan", plan, "--check", "--alignment", 16), "not aligned")
    plan.write_text(plan.read_text().replace("20,30", "20,29"))
    assert_one_line_failure(cli("plan", plan, "--check"), "'a'", "'b'", "byte 29 at time 1")


def test_wrong_usage(table):
    assert_one_line_failure(cli("plan"), "expected one", status=2)
    assert_one_line_failure(cli("plan", table, "--dim", "n=1"), "only for a model", status=2)
    assert_one_line_failure(cli("plan", table, "--time-limit", "soon"), "'soon'", status=2)
    assert_one_line_failure(cli("plan", table.with_name("absent.csv")), "absent.csv")


@pytest.mark.parametrize("option", ["--capacity", "--largest-block", "--alignment", "--effort"])
def test_a_limit_of_zero_is_not_taken_as_no_limit(table, option):
    assert_one_line_failure(cli("plan", table, option, 0), option, "more than 0", status=2)


def test_model(tmp_path):
    nodes = [node("MatMul", "x w", "h"), node("Relu", "h", "r"), node("MatMul", "r w")]
    model = make_model(nodes, {"x": (np.float32, ["batch", 64])}, {"w": floats(64, 64)})
    arguments = ["plan", save(model, tmp_path), "--device", "cpu", "--dim", "batch=8"]
    report = cli_json(*arguments, "--output", tmp_path / "plan.csv")
    assert report["arena_bytes"] == 2 * 8 * 64 * 4
    assert report["weights_bytes"] >= 64 * 64 * 4
    assert report["saved_by"]["fuse"]["kernels"] == 1
    assert cli_json("plan", tmp_path / "plan.csv", "--check")["arena_bytes"] == 2 * 8 * 64 * 4
    assert cli_json(*arguments, "--no-pass", "all")["kernels"] == report["kernels"] + 1
    assert "impossible" in cli(*arguments, "--capacity", 4095).stderr
    assert_one_line_failure(cli(*arguments[:-2]), "batch")
    assert_one_line_failure(cli(*arguments[:-1], "batch"), "NAME=N", status=2)


def test_open_dimensions_are_asked_for_together_and_taken_once(tmp_path):
    inputs = {"a": (np.float32, ["batch", None]), "b": (np.float32, ["batch", 1])}
    plan = ["plan", save(make_model([node("Add", "a b")], inputs), tmp_path), "--device", "cpu"]
    assert_one_line_failure(cli(*plan), "; try --dim batch=1 --dim a:1=1\n")
    plan += ["--dim", "batch=2"]
    assert_one_line_failure(cli(*plan), "; try --dim a:1=1\n")
    plan += ["--dim", "a:1=3"]
    assert cli(*plan).returncode == 0
    assert_one_line_failure(cli(*plan, "--dim", "batch=4"), "'batch' is given twice\n")


def test_a_profile_needs_no_vulkan_and_gives_vulkans_plan(tmp_path, monkeypatch):
    card = {
        "deviceName": "A card",
        "deviceType": "integrated",
        "memoryHeaps": [{"size": 1 << 30, "flags": 1}],
        "memoryTypes": [{"propertyFlags": 15, "heapIndex": 0}],
        "limits": {"maxMemoryAllocationSize": 1 << 20},
    }
    (tmp_path / "card.json").write_text(json.dumps(card))
    nodes = [node("Conv", "x w", "c", pads=[1] * 4), node("Relu", "c")]
    model = make_model(nodes, {"x": floats(1, 40, 70, 70)}, {"w": floats(40, 40, 3, 3)})
    plan = ["plan", save(model, tmp_path), "--profile", tmp_path / "card.json"]
    with monkeypatch.context() as without:
        for variable in ("VK_ICD_FILENAMES", "VK_DRIVER_FILES"):
            without.setenv(variable, str(tmp_path / "none.json"))
        assert cli(*plan, "--device", "vulkan").returncode == 1
        report = cli_json(*plan)
    assert (report["device_name"], report["blocks"]) == ("A card", 2)
    if "vulkan" in DEVICES:
        unlike = dict.fromkeys(["seconds", "device", "device_driver"])
        assert report | unlike == cli_json(*plan, "--device", "vulkan") | unlike


def test_a_model_from_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, make_model([node("Neg", "x")], {"x": floats(64)}).SerializeToString())
    os.close(writer)
    finished = cli("plan", "/dev/stdin", "--device", "cpu", "--json", stdin=reader)
    os.close(reader)
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout)["arena_bytes"] == 64 * 4


@pytest.mark.parametrize("letter", "ACDEGI")
def test_the_challenging_problems_fit(tmp_path, letter):
    problem, plan = outside_data(f"plans/challenging_{letter}.csv"), tmp_path / "plan.csv"
    assert cli_json("plan", problem, "--capacity", "1MiB", "--output", plan)["verdict"] == "fits"
    with plan.open() as file:
        lower, upper, size, start = np.array([row[1:] for row in csv.reader(file)][1:], int).T
    meet = (lower[:, None] < upper) & (start[:, None] < start + size)
    assert (meet & meet.T).sum() == len(size)  # Each meets itself.
    assert (start + size).max() <= 1 << 20
