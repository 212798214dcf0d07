"""The package as pip gives it: built once from a git URL, and installed in an empty folder."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from test_model import SHIFT

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SOURCES = ["CMakeLists.txt", "README.md", "pyproject.toml"]
SOURCES += ["bench", "cli", "cmake", "include", "provider", "python", "src"]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
BUILD = [*PIP, "wheel", "--no-build-isolation", "--no-deps", "--no-cache-dir"]


def run(*command, cwd, succeeds=True):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout if succeeds else done.stderr


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """Of a repository of the working tree, whose changes may not be committed."""
    folder = tmp_path_factory.mktemp("repository")
    for name in [*SOURCES, ".gitignore"]:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]:
        run(*git, *command, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.fixture(scope="module")
def wheel(url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(*BUILD, "--config-settings=cmake.define.CMAKE_C_FLAGS_RELEASE=-O0", url, cwd=folder)
    (built,) = folder.iterdir()
    return built


@pytest.fixture(scope="module")
def home(wheel, tmp_path_factory):
    """A folder with a model, its input, and an environment of the wheel and NumPy alone."""
    folder = tmp_path_factory.mktemp("home")
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    run(*PIP, "--python", "venv/bin/python", "install", "--no-deps", wheel, cwd=folder)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / part.name).symlink_to(part)
    (folder / "shift.onnx").write_bytes(SHIFT)
    np.save(folder / "x.npy", np.float32([[1, 2]]))
    return folder


def test_one_typed_wheel_serves_every_python(wheel, home):
    assert "-cp311-abi3-" in wheel.name
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {"dunnage/py.typed", "dunnage/_native.pyi", "dunnage/_native.abi3.so"} <= names
    run(*PIP, "--python", "venv/bin/python", "check", cwd=home)


@pytest.mark.skipif(
    "DUNNAGE_ONNXRUNTIME" not in os.environ, reason="ONNX Runtime's headers are not installed"
)
def test_the_wheel_has_the_provider_of_onnx_runtime(home):
    (packages,) = home.glob("venv/lib/*/site-packages")
    script = f"""if True:
        import sys
        sys.path.insert(0, {str(packages)!r})
        import dunnage.onnxruntime, onnxruntime
        options = onnxruntime.SessionOptions()
        dunnage.onnxruntime.add_provider(options, "cpu")
        (y,) = onnxruntime.InferenceSession("shift.onnx", options).run(["sum"], {{"x": [[1, 2]]}})
        print(y, dunnage.onnxruntime.counters()["kernels"] > 0, dunnage.__path__[0])
    """
    assert run(sys.executable, "-c", script, cwd=home) == f"[[2. 3.]] True {packages}/dunnage\n"


def test_the_module_runs_a_model(home):
    script = "import dunnage; print(dunnage.Model('shift.onnx').run({'x': [[1, 2]]})['sum'])"
    assert run("venv/bin/python", "-c", script, cwd=home) == "[[2. 3.]]\n"


def test_the_command_runs_a_model(home):
    run("venv/bin/dunnage", "run", "shift.onnx", "x.npy", "--output", "results", cwd=home)
    assert np.load(home / "results/output_0.npy").tolist() == [[2, 3]]


@pytest.mark.skipif(not shutil.which("dpkg"), reason="static libraries may be packaged apart")
def test_it_needs_only_the_c_library(home):
    for binary in home / "venv/bin/dunnage", next(home.glob("venv/lib/**/_native.abi3.so")):
        needed = re.findall(r"NEEDED +lib(\w+)", run("objdump", "-p", binary, cwd=home))
        assert set(needed) == {"c", "m"}


@pytest.mark.skipif(not shutil.which("dpkg"), reason="licences may be packaged apart")
def test_it_has_the_licences_of_what_it_links(home):
    (folder,) = home.glob("venv/lib/*/site-packages/dunnage-*.dist-info/licenses")
    texts = {path.stem: path.read_text().lower() for path in folder.iterdir()}
    assert set(texts) == {"jansson", "libjpeg", "libpng", "nanopb", "volk", "zlib"}
    assert all(name in text and "copyright" in text for name, text in texts.items())


def test_a_build_that_lacks_something_says_what_to_install(url, tmp_path):
    hidden = "--config-settings=cmake.define.CMAKE_IGNORE_PATH=/usr/include;/include"
    message = run(*BUILD, hidden, url, cwd=tmp_path, succeeds=False)
    assert "VULKAN_INCLUDE_DIR" in message
    advice = set(message.partition("apt-get install")[2].split())
    listed = re.search(r"build_packages=\((.*?)\)", (ROOT / "scripts/install.sh").read_text(), re.S)
    # pip brings the first two itself, and a driver is not needed to build.
    assert set(listed[1].split()) - advice == {"cmake", "ninja-build", "mesa-vulkan-drivers"}
