"""Fails if the SPIR-V that is kept in the repository is stale, or compiles it again.

Debian 12's glslc does not know cooperative matrices, so the build takes those shaders ready-made.
Beside them is a digest of each one's sources, and of the result. Comments and spacing do not count.
"""

import argparse
import hashlib
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHADERS = ROOT / "src/backend/vulkan/shaders/cooperative"
GENERATED = SHADERS / "generated"
DIGESTS = GENERATED / "digests.txt"
HEADING = "# './dev shaders' generates this folder. Each line: a shader, its sources, its SPIR-V.\n"
SEARCHED = (ROOT / "include", ROOT / "src")
COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.*?)[">]', re.MULTILINE)


def code_of(path: Path, seen: set[Path]) -> str:
    """The file without its comments, and then each new file that it includes."""
    if path in seen:
        return ""
    seen.add(path)
    code = COMMENT.sub(" ", path.read_text(encoding="utf-8"))
    for name in INCLUDE.findall(code):
        places = [folder / name for folder in (path.parent, *SEARCHED)]
        code += "".join(code_of(place.resolve(), seen) for place in places if place.is_file())
    return code


def spirv_of(shader: Path) -> Path:
    return GENERATED / f"{shader.stem}.spv"


def digests(shaders: list[Path]) -> str:
    lines = []
    for shader in shaders:
        sources = " ".join(code_of(shader, set()).replace("\\\n", "").split()).encode()
        spirv = spirv_of(shader).read_bytes() if spirv_of(shader).exists() else b""
        both = (hashlib.sha256(data).hexdigest()[:32] for data in (sources, spirv))
        lines.append(f"{shader.name} {' '.join(both)}\n")
    return HEADING + "".join(lines)


def compile_shader(tools: Path, shader: Path) -> None:
    """As the build does the others, but without names, which are a sixth of the size."""
    target, spirv = "--target-env=vulkan1.2", spirv_of(shader)
    includes = [f"-I{folder}" for folder in SEARCHED]
    subprocess.run([tools / "glslc", target, "-Werror", *includes, "-o", spirv, shader], check=True)
    strip = ["--strip-debug", "--scalar-block-layout"]
    subprocess.run([tools / "spirv-opt", target, *strip, "-o", spirv, spirv], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--compile-with", type=Path, metavar="FOLDER", help="where glslc and spirv-opt are"
    )
    tools = parser.parse_args().compile_with
    shaders = sorted(SHADERS.glob("*.comp"))
    if tools:
        for shader in shaders:
            compile_shader(tools, shader)
        DIGESTS.write_text(digests(shaders), encoding="utf-8")
    elif DIGESTS.read_text(encoding="utf-8") != digests(shaders):
        print(f"{GENERATED.relative_to(ROOT)} is stale: run './dev shaders'", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
