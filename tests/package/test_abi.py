"""The library keeps the released ABI, and the check of that sees each kind of break."""

import re
import shutil
import subprocess
import sys

import pytest
from installation import library_folder, run
from onnx_support import ROOT

BASELINE = ROOT / "src/dunnage.abi"
NEW_FUNCTION = "DUNNAGE_API int dunnage_version_number(void);\n#endif\n"

GROWTH = [
    ("core.h", r"#endif\n\Z", NEW_FUNCTION),
    ("core.h", "DUNNAGE_TIMEOUT = 9,", r"\g<0> DUNNAGE_NEW = 10,"),
    ("elementwise.h", "bool saturate;", r"\g<0> uint64_t seed; dunnage_tensor *noise;"),
    ("device.h", "} dunnage_counters;", r"bool more; \g<0>"),
]
# Each with a word of the report.
BREAKS = {
    "removed function": ("core.h", r"DUNNAGE_API .*dunnage_dtype_bits.*", "", "dunnage_dtype_bits"),
    "narrowed parameter": ("view.h", "int64_t index", "int index", "dunnage_tensor_select"),
    "renumbered enumerator": ("core.h", "TIMEOUT = 9", "TIMEOUT = 10", "DUNNAGE_TIMEOUT"),
    "renamed field": ("stream.h", "int slots;", "int frames;", "slots"),
    "inserted field": ("device.h", "uint64_t spills;", r"uint64_t early; \g<0>", "spills"),
    "field in the padding": ("elementwise.h", "bool saturate;", r"\g<0> bool exact;", "exact"),
    "change beside growth": ("stream.h", "int slots;", "float slots; uint64_t late;", "slots"),
    "growth without a size": ("kernel.h", "uint32_t id, value;", r"\g<0> uint32_t kind;", "kind"),
    "swapped handles": ("vulkan.h", "VkDevice device;", "VkQueue device;", "VkQueue"),
}


def check(library, *options):
    command = [sys.executable, ROOT / "scripts/abi.py", library, *options]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def edited(folder, edits):
    """The arguments that check a later release, whose headers have these edits."""
    include = shutil.copytree(ROOT / "include", folder / "include")
    for name, pattern, replacement in edits:
        header = include / "dunnage" / name
        text, count = re.subn(pattern, replacement, header.read_text())
        assert count == 1
        header.write_text(text)
    headers = "".join(header.read_text() for header in include.glob("dunnage/*.h"))
    names = re.findall(r"^DUNNAGE_API [^(]*?(\w+)\(", headers, re.MULTILINE)
    (folder / "later.c").write_text("".join(f"void {name}(void) {{}}\n" for name in names))
    link = f"-Wl,-soname=libdunnage.so.0,--version-script={ROOT}/src/dunnage.map"
    run("cc", "-shared", link, "later.c", "-o", "later.so", cwd=folder)
    baseline = shutil.copy(BASELINE, folder / "baseline")
    return folder / "later.so", "--include", include, "--baseline", baseline


def test_the_library_keeps_the_baseline(prefix):
    finished = check(library_folder(prefix) / "libdunnage.so", "--include", prefix / "include")
    assert finished.returncode == 0, finished.stdout


def test_growth_passes_and_is_recorded(tmp_path):
    finished = check(*edited(tmp_path, GROWTH), "--record")
    assert finished.returncode == 0, finished.stdout
    recorded = (tmp_path / "baseline").read_text()
    assert all(name in recorded for name in ["dunnage_version_number", "DUNNAGE_NEW", "noise"])
    assert str(tmp_path) not in recorded


@pytest.mark.parametrize("kind", BREAKS)
def test_a_break_fails_and_is_not_recorded(tmp_path, kind):
    *edit, word = BREAKS[kind]
    finished = check(*edited(tmp_path, [edit]), "--record")
    assert finished.returncode == 1
    assert word in finished.stdout and "breaks the released ABI" in finished.stdout
    assert (tmp_path / "baseline").read_text() == BASELINE.read_text()


def test_a_function_that_is_declared_and_missing_fails(prefix, tmp_path):
    _, *options = edited(tmp_path, GROWTH[:1])
    finished = check(library_folder(prefix) / "libdunnage.so", *options)
    assert finished.returncode == 1
    assert "differ in: dunnage_version_number" in finished.stdout


def test_a_view_keeps_its_layout_for_compiled_shaders(prefix):
    shader = ROOT / "examples/kernel.comp"
    code = run("glslc", "--target-env=vulkan1.2", f"-I{prefix}/include", "-S", shader, "-o", "-")
    names = re.findall(r'OpMemberName %DunnageView \d+ "(\w+)"', code)
    offsets = map(int, re.findall(r"OpMemberDecorate %DunnageView \d+ Offset (\d+)", code))
    released = {
        "address": 0,
        "element_bytes": 8,
        "count": 12,
        "rank": 16,
        "shape": 20,
        "strides": 68,
    }
    assert released.items() <= dict(zip(names, offsets, strict=True)).items()
