"""`dunnage doctor --check`, on a few of its checks."""

import json

import pytest
from idle_vulkan import idle_environment
from onnx_support import DEVICES, assert_one_line_failure, cli, cli_json

needs_vulkan = pytest.mark.skipif(DEVICES == ["cpu"], reason="it tests Vulkan")
CHECK = ("doctor", "--check", "--device", DEVICES[-1])


@needs_vulkan
@pytest.mark.parametrize(
    ("name", "allowed"), [("crop", 0), ("layer norm", 2e-4), ("depthwise convolution", 2e-4)]
)
def test_a_sound_driver_passes(name, allowed):
    report = cli_json(*CHECK, "--only", name)
    [check] = report["checks"]
    assert report["passed"] and report["device"].startswith("vulkan") and report["device_driver"]
    assert (check["name"], check["verdict"], check["allowed"]) == (name, "passed", allowed)
    assert check["error"] <= allowed


@needs_vulkan
def test_a_driver_that_runs_nothing_fails(tmp_path):
    environment = idle_environment(tmp_path)
    text = cli(*CHECK, "--only", "crop", env=environment)
    assert text.returncode == 1 and "not every check passed" in text.stderr
    assert "FAILED" in text.stdout and "are wrong; element" in text.stdout
    assert "\nDriver: " in text.stdout and text.stdout.endswith("0 passed, 0 skipped, 1 failed\n")

    finished = cli(*CHECK, "--only", "layer norm", "--json", env=environment)
    report = json.loads(finished.stdout)
    assert finished.returncode == 1 and not report["passed"]
    assert [(check["verdict"], check["error"]) for check in report["checks"]] == [("failed", 1)]


def test_with_no_vulkan_nothing_passes(tmp_path, monkeypatch):
    for name in ("VK_ICD_FILENAMES", "VK_DRIVER_FILES"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    assert_one_line_failure(cli("doctor", "--check"), "Vulkan")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--check --device=cpu", "needs a Vulkan device"),
        ("--check --only=nothing", "no check has 'nothing'"),
        ("--check --largest=1MB", "does not go with"),
        ("--only=crop", "needs --check"),
    ],
)
def test_wrong_usage(arguments, words):
    finished = cli("doctor", *arguments.split())
    assert finished.returncode == 2 and words in finished.stderr
