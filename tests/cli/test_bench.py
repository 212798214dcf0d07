"""`dunnage bench` checks each result itself, so a small run is also a test of the fast kernels."""

import json
import os
import subprocess

import pytest

DEVICES = os.environ.get("DUNNAGE_TEST_DEVICES", "cpu,vulkan").split(",")


def bench(*arguments):
    command = [os.environ["DUNNAGE_CLI"], "bench", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("selection", "count"),
    [(("--set", "gpu"), 20), (("--set", "more"), 13), (("--sweep", "24"), 24)],
)
def test_every_case_is_right_in_one_pass(device, selection, count):
    finished = bench("--device", device, "--shrink", "1024", "--json", *selection)
    assert finished.returncode == 0, finished.stderr
    cases = json.loads(finished.stdout)["cases"]
    assert len(cases) == count
    assert [case["kernels"] for case in cases if case["problem"]["normalised"]] in ([], [1], [1, 1])
    assert all(case["seconds"] > 0 and case["bytes"] > 0 for case in cases)


def test_the_table_shows_the_chosen_cases():
    finished = bench("--device", "cpu", "--shrink", "1024", "--only", "flip")
    assert "Flip, last axis" in finished.stdout
    assert "Transpose" not in finished.stdout
    assert "geometric mean" in finished.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (("--set", "tpu"), 2, "--set takes gpu, cpu or more"),
        (("--shrink", "0"), 2, "--shrink takes"),
        (("--device", "cpu", "--only", "nothing"), 1, "no case matches 'nothing'"),
    ],
)
def test_wrong_usage_gets_one_line(arguments, status, words):
    finished = bench(*arguments)
    assert finished.returncode == status
    assert words in finished.stderr
    assert finished.stderr.count("\n") == 1
