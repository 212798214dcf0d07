"""The include check passes what the layers allow, and catches each kind of violation."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "check_includes.py"
HEADERS = [
    "include/dunnage/core.h",
    "include/dunnage/tools.h",
    "include/dunnage/vulkan.h",
    "src/backend/cpu/kernels/kernels.h",
    "src/backend/vulkan/device.h",
    "src/base/status.h",
    "src/graph/graph.h",
    "src/layout/view.h",
    "cli/cli.h",
]


def check(root, source, line):
    for name, text in [*((header, "") for header in HEADERS), (source, f"\n{line}\n")]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("src/formats/a.c", '#include "base/status.h"'),
        ("src/formats/a.c", '#include "layout/view.h"'),
        ("src/formats/onnx/a.c", "#include <dunnage/core.h>"),
        ("src/graph/a.c", '#include "graph.h"'),
        ("src/base/a.c", "#include <dunnage/tools.h>"),
        ("src/backend/cpu/a.c", '#include "backend/cpu/kernels/kernels.h"'),
        ("src/backend/registry.c", "const void *row = &dn_cpu_type;"),
        ("src/runtime/device/vulkan.c", '#include "backend/vulkan/device.h"'),
        ("cli/plan/a.c", '#include "cli.h"'),
        ("examples/a.c", "#include <dunnage/core.h>"),
        ("include/dunnage/vulkan.h", "#include <vulkan/vulkan_core.h>"),
    ],
)
def test_allows(tmp_path, source, line):
    result = check(tmp_path, source, line)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("source", "line", "reason"),
    [
        ("src/layout/a.c", '#include "graph/graph.h"', "graph is not below layout"),
        ("src/formats/a.c", '#include "graph/graph.h"', "graph is not below formats"),
        ("src/formats/onnx/a.c", '#include "layout/view.h"', "only the public views and ops"),
        ("src/plan/a.h", "  #  include <layout/view.h>", "layout is not below plan"),
        ("src/base/a.c", '#include "../graph/graph.h"', "graph is not below base"),
        ("src/graph/a.c", '#include "../../cli/cli.h"', "only its own headers"),
        ("src/runtime/a.c", '#include "backend/cpu/kernels/kernels.h"', "through the registry"),
        ("src/backend/cpu/a.c", '#include "backend/vulkan/device.h"', "through the registry"),
        ("src/runtime/device/vulkan.c", "dn_cpu *cpu;", "names dn_cpu,"),
        ("src/backend/backend.h", "int dn_vk_open(void);", "names dn_vk_open,"),
        ("cli/a.c", '#include "base/status.h"', "only its own headers"),
        ("include/dunnage/a.h", '#include "base/status.h"', "only its own headers"),
        ("examples/a.c", "#include <dunnage/tools.h>", "not installed"),
        ("include/dunnage/a.h", "#include <vulkan/vulkan.h>", "only vulkan.h"),
        ("include/dunnage/a.h", "#include <dunnage/vulkan.h>", "only vulkan.h"),
    ],
)
def test_catches(tmp_path, source, line, reason):
    result = check(tmp_path, source, line)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{source}:2: ")
    assert reason in result.stderr


def test_a_new_layer_must_be_declared(tmp_path):
    assert "no known layer" in check(tmp_path, "src/misc/a.c", "").stderr
