"""`dunnage devices` and `dunnage doctor`, and the profiles that they read."""

import json
import random

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_support import (
    DEVICES,
    assert_matches,
    assert_one_line_failure,
    cli,
    cli_json,
    on_each_device,
    outside_data,
)

# The types for tensors, upload and readback, and which directions are staged.
EXPECTED = {
    "adreno730": (6, 4, 6, ""),
    "radeon780m": (0, 1, 3, "upload readback"),
    "renoir": (3, 2, 5, "readback"),
    "rx6800-mac": (0, 1, 1, "upload readback"),
    "rx6800xt": (0, 1, 3, "upload readback"),
    "rx7800xt": (0, 2, 5, "upload readback"),
    "rx7900xtx": (0, 2, 5, "upload readback"),
    "apple-m4": (1, 1, 1, ""),
    "intel-hd505": (1, 0, 1, ""),
    "intel-uhd": (2, 1, 2, ""),
    "mali-g615": (1, 0, 1, ""),
    "gtx1060": (7, 8, 9, "upload readback"),
    "h100": (1, 2, 3, "upload readback"),
    "rtx2060super": (1, 3, 4, "upload readback"),
    "rtx4090": (1, 2, 3, "upload readback"),
    "raspberry-pi5": (0, 0, 0, ""),
    "tegra-orin": (2, 1, 2, ""),
    "tegra-x1": (3, 2, 3, ""),
}

CARD = {
    "deviceName": "A card",
    "deviceType": "discrete",
    "memoryHeaps": [{"size": 1 << 32, "flags": 1}, {"size": 1 << 33, "flags": 0}],
    "memoryTypes": [{"propertyFlags": 14, "heapIndex": 1}, {"propertyFlags": 1, "heapIndex": 0}],
}


def save(folder, profile):
    path = folder / "device.json"
    path.write_text(profile if isinstance(profile, str) else json.dumps(profile))
    return path


@pytest.mark.parametrize("name", EXPECTED)
def test_placement_on_real_gpus_in_any_order(name, tmp_path):
    [named] = cli_json("devices", "--profile", name)
    profile = {
        "deviceName": named["name"],
        "deviceType": named["kind"],
        "memoryHeaps": named["memory_heaps"],
        "memoryTypes": named["memory_types"],
    }
    *indices, staged = EXPECTED[name]
    expected = [profile["memoryTypes"][index] for index in indices]
    shuffler = random.Random(name)
    for attempt in range(6):
        [device] = cli_json("devices", "--profile", save(tmp_path, profile))
        chosen = [device["placement"][use] for use in ("device", "upload", "readback")]
        assert [profile["memoryTypes"][index] for index in chosen] == expected
        assert attempt or chosen == indices
        assert [way for way, how in device["transfers"].items() if how["staged"]] == staged.split()
        assert all(device["reasons"].values())
        shuffler.shuffle(profile["memoryTypes"])


def test_a_name_gives_what_its_report_gives():
    reports = sorted(outside_data("devices").glob("*.json"))
    named = [cli("devices", "--json", "--profile", name).stdout for name in EXPECTED]
    assert sorted(named) == sorted(
        cli("devices", "--json", "--profile", path).stdout for path in reports
    )


def test_an_unknown_name_lists_the_known_ones():
    result = cli("devices", "--profile", "rtx9000")
    assert_one_line_failure(result, "no profile is named 'rtx9000'")
    listed = result.stderr.strip().split("the names are ")[1].split(", ")
    assert sorted(listed) == sorted([*EXPECTED, "discrete"])
    assert_one_line_failure(cli("devices", "--profile", "rtx4090.json"), "No such file")


def test_a_file_comes_before_a_name_and_a_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path, CARD).rename("h100")
    (tmp_path / "rtx4090").mkdir()
    assert cli_json("devices", "--profile", "h100")[0]["name"] == "A card"
    assert cli_json("devices", "--profile", "rtx4090")[0]["name"] == "NVIDIA GeForce RTX 4090"


def test_the_machine_is_listed_with_the_cpu_first():
    devices = cli_json("devices")
    assert devices[0]["id"] == "cpu"
    text = cli("devices").stdout
    for device in devices[1:]:
        assert not device["usable"] or device["reasons"]["device"] in text
    assert len(devices) > 1 or DEVICES == ["cpu"]


def test_without_vulkan_there_is_still_the_cpu_and_a_profile(tmp_path, monkeypatch):
    for name in ("VK_ICD_FILENAMES", "VK_DRIVER_FILES"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    assert [device["id"] for device in cli_json("devices")] == ["cpu"]
    [device] = cli_json("devices", "--profile", save(tmp_path, CARD))
    assert device["placement"] == {"device": 1, "upload": 0, "readback": 0}


def test_a_whole_number_may_have_a_point_or_an_exponent(tmp_path):
    text = json.dumps(CARD).replace(str(1 << 32), "4e9").replace(str(1 << 33), "8000000000.0")
    [device] = cli_json("devices", "--profile", save(tmp_path, text))
    assert [heap["size"] for heap in device["memory_heaps"]] == [4 * 10**9, 8 * 10**9]


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ("", "not JSON"),
        ("[]", "must be an object"),
        (CARD | {"deviceType": "fast"}, "deviceType"),
        (CARD | {"memoryTypes": []}, "memoryTypes"),
        (CARD | {"memoryTypes": CARD["memoryTypes"] * 17}, "1 to 32"),
        (CARD | {"memoryHeaps": [{"size": -1, "flags": 1}]}, "size must be"),
        (CARD | {"memoryHeaps": [{"size": 4096.5, "flags": 1}]}, "size must be"),
        (CARD | {"memoryHeaps": CARD["memoryHeaps"][:1]}, "is in heap 1"),
        (CARD | {"memoryTypes": CARD["memoryTypes"][1:]}, "host-visible"),
        (CARD | {"limits": {"nonCoherentAtomSize": 3}}, "atom is 3"),
        (CARD | {"limits": {"maxComputeWorkGroupCount": [1]}}, "three numbers"),
    ],
)
def test_a_bad_profile_gets_one_line(profile, words, tmp_path):
    assert_one_line_failure(cli("devices", "--profile", save(tmp_path, profile)), words)


@pytest.mark.parametrize(
    "arguments", [("--device", "gpu"), ("--device", "cpu", "--profile", "x"), ("extra",)]
)
def test_wrong_usage(arguments):
    assert cli("doctor", *arguments).returncode == 2


@on_each_device
def test_doctor_measures_and_judges(device, tmp_path):
    profile = [] if device == "cpu" else ["--profile", save(tmp_path, CARD)]
    report = cli_json("doctor", "--device", device, "--largest", "16KiB", *profile)
    assert [size["bytes"] for size in report["sizes"]] == [4096, 16384]
    assert all(entry["kernel_copy_gb_s"] > 0 for entry in report["types"])
    assert [entry["host_read_gb_s"] is None for entry in report["types"]] == [
        not entry["propertyFlags"] & 2 for entry in report["memory_types"]
    ]
    assert len(report["speeds"]) == 7 and min(report["speeds"].values()) > 0
    bus = report["speeds"]["bus_bytes_per_second"]
    assert bus == pytest.approx(1e9 * report["sizes"][-1]["host_to_device_gb_s"])
    assert len(report["choices"]) == 5
    for choice in report["choices"]:
        assert choice["agrees"] == (2 * choice["gb_s"] >= (choice["rival_gb_s"] or 0))


@pytest.mark.skipif(DEVICES == ["cpu"], reason="profiles need Vulkan")
@pytest.mark.parametrize("name", ["gtx1060", "renoir", "mali-g615", "raspberry-pi5"])
def test_a_model_runs_as_on_a_real_gpu(name, tmp_path):
    folder = outside_data("mnist")
    sets = sorted(folder.glob("test_data_set_*"))
    options = ["--device", DEVICES[-1], "--profile", name]
    options += ["--strict-memory", "--output", tmp_path]
    cli_json("run", folder / "model.onnx", *(case / "input_0.pb" for case in sets), *options)
    for index, case in enumerate(sets):
        expected = numpy_helper.to_array(onnx.load_tensor(case / "output_0.pb"))
        assert_matches(np.load(tmp_path / str(index) / "output_0.npy"), expected)
