"""The Windows build as its users have it: installed, linked against, and run under Wine.

'./dev ports' runs this, and starts Wine for it.
"""

import json
import os
import re
import subprocess

import numpy as np
import onnx
import pytest
from installation import run
from onnx_support import ROOT, assert_one_line_failure, floats, make_model, node, on_each_device
from PIL import Image

TOOLS = "x86_64-w64-mingw32-"
FOREIGN = "ñ 模型 🦙"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows")
    run("cmake", "--install", ROOT / "build/windows", "--prefix", folder)
    return folder


@pytest.fixture
def wine(installed, tmp_path):
    """Runs a program that can find no DLL but the installed one and the system's."""
    environment = os.environ | {"WINEPATH": str(installed / "bin")}

    def start(*command):
        options = {"cwd": tmp_path, "env": environment, "encoding": "utf-8"}
        return subprocess.run(["wine", *command], capture_output=True, check=False, **options)

    return start


@pytest.fixture
def dunnage(installed, wine):
    return lambda *arguments: wine(installed / "bin/dunnage.exe", *arguments)


def report_of(finished):
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


def test_the_dll_exports_the_api_and_needs_only_the_system(installed):
    listing = run(TOOLS + "objdump", "--private-headers", installed / "bin/libdunnage.dll")
    headers = "".join(path.read_text("utf-8") for path in installed.glob("include/dunnage/*.h"))
    declared = set(re.findall(r"^DUNNAGE_API\b[^;(]*?(\w+)\(", headers, re.MULTILINE))
    assert set(re.findall(r"^\t\[ *\d+\] (\w+)$", listing, re.MULTILINE)) == declared
    needed = set(re.findall(r"DLL Name: (\S+)", listing))
    assert needed == {"ADVAPI32.dll", "KERNEL32.dll", "msvcrt.dll"}


def test_programs_link_each_library_through_cmake(installed, wine, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(app C)
        find_package(dunnage REQUIRED)
        foreach(library dunnage dunnage_static)
          add_executable(${{library}} {ROOT}/tests/package/consumer/main.c)
          target_link_libraries(${{library}} PRIVATE dunnage::${{library}})
        endforeach()
    """)
    toolchain = ROOT / "cmake/windows.cmake"
    options = ["-G", "Ninja", "--toolchain", toolchain, f"-DCMAKE_PREFIX_PATH={installed}"]
    run("cmake", ".", *options, cwd=tmp_path)
    run("cmake", "--build", tmp_path)
    model = make_model([node("Neg", "image")], {"image": (np.float32, (1, 3, 1, 1))})
    onnx.save(model, tmp_path / "model.onnx")
    for program in ("dunnage.exe", "dunnage_static.exe"):
        assert wine(tmp_path / program).stdout.endswith(": -1 -4 -2\n")
    assert "libdunnage" not in run(TOOLS + "objdump", "-p", tmp_path / "dunnage_static.exe")


@on_each_device
def test_a_model_with_mapped_weights_runs_on_a_folder(dunnage, tmp_path, device):
    (tmp_path / FOREIGN / "in").mkdir(parents=True)
    x, w = floats(2, 600), floats(600, 600)
    model = make_model([node("MatMul", "x w")], {"x": x}, {"w": w})
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location=FOREIGN + ".bin")
    np.save(tmp_path / FOREIGN / "in" / f"{FOREIGN}.npy", x)
    options = ["--device", device, "--output", f"{FOREIGN}\\out", "--keep-names", "--json"]
    report_of(dunnage("run", "model.onnx", f"{FOREIGN}\\in\\", *options))
    y = np.load(tmp_path / FOREIGN / "out" / f"{FOREIGN}.npy")
    np.testing.assert_allclose(y, x @ w, atol=1e-3)


@pytest.mark.parametrize("kind", ["png", "jpg"])
def test_pictures_are_read(dunnage, tmp_path, kind):
    path = tmp_path / f"{FOREIGN}.{kind}"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)).save(path)
    model = make_model([node("Identity", "x")], {"x": (np.uint8, (1, 24, 40, 3))})
    onnx.save(model, tmp_path / "model.onnx")
    report_of(dunnage("run", "model.onnx", path.name, "--device", "cpu", "--output", ".", "--json"))
    difference = np.load(tmp_path / "output_0.npy")[0].astype(int) - np.asarray(Image.open(path))
    assert np.abs(difference).max() <= (kind == "jpg")

    path.write_bytes(path.read_bytes()[:200])
    assert_one_line_failure(dunnage("run", "model.onnx", path.name, "--device", "cpu"), path.name)


def test_an_input_is_not_overwritten_under_another_spelling(dunnage, tmp_path):
    table = "id,lower,upper,size\na,0,2,64\nb,1,3,64\n"
    (tmp_path / "table.csv").write_text(table)
    assert_one_line_failure(dunnage("plan", "table.csv", "--output", ".\\TABLE.CSV"), "same file")
    assert (tmp_path / "table.csv").read_text() == table
    report_of(dunnage("plan", "table.csv", "--output", f"{FOREIGN}.csv", "--json"))
    assert (tmp_path / f"{FOREIGN}.csv").read_bytes().startswith(b"id,lower,upper,size,offset\n")
