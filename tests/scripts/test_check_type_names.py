"""The check of types' names finds each form of definition, and allows declarations."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "check_type_names.py"


def check(root, text):
    (root / "src").mkdir()
    (root / "src/a.h").write_text("typedef struct box {\n    int size;\n} box;\n")
    (root / "src/b.c").write_text(f"{text}\n")
    return subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True)


@pytest.mark.parametrize(
    "text",
    [
        "struct box {\n    int size;\n};",
        "typedef union {\n    int size;\n} box;",
        "typedef enum { SMALL, LARGE } box;",
        "typedef float box __attribute__((vector_size(16)));",
        "typedef int box[3];",
        "typedef DN_ARRAY(int) box;",
        "typedef void (*box)(int size);",
        "typedef void *box(int size);",
    ],
)
def test_refuses(tmp_path, text):
    result = check(tmp_path, text)
    assert (result.returncode, result.stderr) == (1, "box is a type in src/a.h and in src/b.c\n")


@pytest.mark.parametrize("text", ["typedef struct box box;", "typedef box boxes[2];"])
def test_allows(tmp_path, text):
    result = check(tmp_path, text)
    assert (result.returncode, result.stderr) == (0, "")
