"""In an empty folder, each way of using Dunnage from C or C++ runs a model."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from installation import environment, library_folder, run
from onnx_support import DEVICES, ROOT, parse_model, save

HERE = Path(__file__).parent
HEADERS = {header.name for header in (ROOT / "include/dunnage").iterdir()} - {"tools.h"}
VERSION = re.search(r"project\(dunnage VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
ANSWER = f"{VERSION}: 0 5 0\n"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]

# How far each channel stands out from the other two.
COLOURS = """
colours (float[batch, 3, height, width] image) => (float[batch, 3] scores)
<float[3, 3, 1, 1] weights = {2, -1, -1, -1, 2, -1, -1, -1, 2}> {
    contrast = Conv(image, weights)
    positive = Relu(contrast)
    means = GlobalAveragePool(positive)
    scores = Flatten(means)
}"""


def project(name, folder):
    shutil.copytree(HERE / name, folder, dirs_exist_ok=True)
    save(parse_model(COLOURS), folder)


def build(folder, *options):
    run("cmake", "-G", "Ninja", "-S", folder, "-B", folder / "build", *options)
    run("cmake", "--build", folder / "build")


def needed(binary):
    """The libraries that it loads, besides those of the C library."""
    names = re.findall(r"NEEDED\s+(\S+)", run("objdump", "-p", binary))
    return [name for name in names if not re.match(r"ld-|lib(c|m|dl|pthread)\.", name)]


def assert_both_run(folder):
    for name, libraries in [("shared", ["libdunnage.so.0"]), ("static", [])]:
        assert run(folder / "build" / name, cwd=folder) == ANSWER
        assert needed(folder / "build" / name) == libraries


def test_what_is_installed(prefix):
    assert {header.name for header in (prefix / "include/dunnage").iterdir()} == HEADERS
    assert run(prefix / "bin/dunnage", "--version").split()[-1] == VERSION
    assert needed(library_folder(prefix) / "libdunnage.so") == []
    for path in [*prefix.rglob("*.cmake"), *prefix.rglob("*.pc")]:
        assert str(ROOT) not in path.read_text()


@pytest.mark.skipif(not shutil.which("dpkg"), reason="licences may be packaged apart")
@pytest.mark.parametrize("name", ["jansson", "nanopb", "volk", "zlib"])
def test_the_licences_of_what_is_linked_in(prefix, name):
    text = (prefix / f"share/doc/dunnage/licences/{name}.txt").read_text().lower()
    assert name in text and "copyright" in text


def test_both_libraries_show_the_api_alone(prefix):
    def symbols(table, name):
        listed = run("nm", table, "--defined-only", library_folder(prefix) / name)
        return set(re.findall(r" [B-Z] (\w+)", listed))

    shared = symbols("--dynamic", "libdunnage.so")
    assert symbols("--extern-only", "libdunnage.a") == shared
    assert {name.split("_")[0] for name in shared} == {"dunnage"}


@pytest.mark.parametrize("compiler", ["cc -xc -std=c11", "c++ -xc++ -std=c++11"])
def test_each_header_compiles_alone(prefix, tmp_path, compiler):
    names = [name for name in HEADERS if name.endswith(".h")]
    for name in names:
        (tmp_path / name).write_text(f"#include <dunnage/{name}>\n" * 2)
    run(*compiler.split(), *STRICT, "-fsyntax-only", f"-I{prefix}/include", *names, cwd=tmp_path)


def test_dunnage_h_has_all_but_vulkan(prefix):
    read = run("cc", "-M", f"-I{prefix}/include", prefix / "include/dunnage/dunnage.h")
    left_out = HEADERS - set(re.findall(r"include/dunnage/(\S+)", read))
    assert left_out == {"vulkan.h", "view.glsl", "cache.glsl"}
    assert "vulkan_core.h" not in read


def test_find_package(prefix, tmp_path):
    project("consumer", tmp_path)
    build(tmp_path, "-DHOW=find_package", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert_both_run(tmp_path)


def test_pkg_config(prefix, tmp_path):
    def ask(*options):
        return shlex.split(run("pkg-config", *options, "dunnage", env=environment(prefix)))

    project("consumer", tmp_path)
    (tmp_path / "build").mkdir()
    assert ask("--modversion") == [VERSION]
    [libraries] = ask("--variable=libdir")
    compile_ = ["cc", *STRICT, *ask("--cflags"), "main.c", "rivals.c"]
    run(*compile_, *ask("--libs"), f"-Wl,-rpath,{libraries}", "-o", "build/shared", cwd=tmp_path)
    run(*compile_, "-static", *ask("--libs", "--static"), "-o", "build/static", cwd=tmp_path)
    assert_both_run(tmp_path)


@pytest.mark.slow
def test_as_a_subproject(tmp_path):
    """Both ways have the same build folder, so the library is compiled once."""
    project("consumer", tmp_path)
    options = [f"-DSOURCES={ROOT}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    for how in ["FetchContent", "add_subdirectory"]:
        # The command and the tests find their libraries through pkg-config.
        build(tmp_path, f"-DHOW={how}", "-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON", *options)
        assert_both_run(tmp_path)

    commands = json.loads((tmp_path / "build/compile_commands.json").read_text())
    for entry in commands:
        source, flags = Path(entry["file"]), shlex.split(entry["command"])
        if source.parent == tmp_path:
            own = [flag for flag in flags if re.match(r"-[DIWfms]|-isystem", flag)]
            assert {flag for flag in own if "lto" not in flag} == {
                f"-I{ROOT}/include",
                "-ffast-math",
            }
        else:
            assert source.is_relative_to(ROOT / "src") or source.is_relative_to(tmp_path / "build")
            assert flags.index("-fno-fast-math") > flags.index("-ffast-math")
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (tmp_path / "build/CMakeCache.txt").read_text()
    run("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "installed")
    assert not (tmp_path / "installed").exists()


@pytest.mark.skipif(DEVICES == ["cpu"], reason="it is a Vulkan application")
def test_an_engine_in_cpp(prefix, tmp_path):
    project("engine", tmp_path)
    build(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert run(tmp_path / "build/engine", cwd=tmp_path) == "0 1 1 0 1 1 0 1 1 0 1 1\n4 8 0\n"
