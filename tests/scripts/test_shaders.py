"""The SPIR-V that is kept in the repository is current, and the check notices when it is not."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHADERS = "src/backend/vulkan/shaders"


def check(root):
    command = [sys.executable, root / "scripts/shaders.py"]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_kept_shaders_are_current():
    result = check(ROOT)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("path", "added", "stale"),
    [
        (f"{SHADERS}/cooperative/gemm.glsl", b"const uint MORE = 1;\n", True),
        ("src/layout/step_table.h", b"#define MORE 1\n", True),
        (f"{SHADERS}/cooperative/generated/gemm_float16.spv", b"\0\0\0\0", True),
        (f"{SHADERS}/steps.glsl", b"\n// Only a comment.\n", False),
        (f"{SHADERS}/window.comp", b"const uint MORE = 1;\n", False),
    ],
)
def test_a_change_to_what_they_are_made_of_is_noticed(tmp_path, path, added, stale):
    for folder in ("scripts", "include", "src/layout", SHADERS):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    with (tmp_path / path).open("ab") as file:
        file.write(added)
    result = check(tmp_path)
    assert result.returncode == stale
    assert ("./dev shaders" in result.stderr) == stale
