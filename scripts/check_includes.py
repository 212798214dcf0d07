"""Holds the #include lines to the layers: each may use only itself and those below it.

A backend's headers and names stay in its folder: the rest of the library goes through the registry.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

DIRECTLY_BELOW = {
    "formats": ["layout"],  # These two reach tensors, queues and graphs through include/ only.
    "cache": ["base"],
    "graph": ["ops", "plan"],
    "ops": ["runtime"],
    "runtime": ["backend", "hazard"],
    "backend": ["layout"],
    "layout": ["base"],
    "plan": ["base"],
    "hazard": ["base"],
    "base": [],
}
# Each backend's folder, the prefix of its names, and the files outside it that may use them.
BACKENDS = {
    "src/backend/cpu": ("dn_cpu", ["src/backend/registry.c"]),
    "src/backend/vulkan": ("dn_vk", ["src/backend/registry.c", "src/runtime/device/vulkan.c"]),
}
IMPORTER = Path("src/formats/onnx")
TOOLS = ("cli", "python", "bench")
TOOLS_HEADER = Path("include/dunnage/tools.h")
VULKAN_HEADER = Path("include/dunnage/vulkan.h")
SUFFIXES = {".c", ".h", ".comp", ".glsl"}
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def below(layer: str) -> set[str]:
    return {layer}.union(*(below(lower) for lower in DIRECTLY_BELOW[layer]))


def resolve(root: Path, source: Path, name: str) -> Path | None:
    """The project's file that an include names, or None for a system header."""
    for folder in (source.parent, source.parts[0], "src", "include"):
        path = (root / folder / name).resolve()
        if path.is_file() and path.is_relative_to(root):
            return path.relative_to(root)
    return None


def closed_backends(source: Path) -> dict[str, str]:
    """The folder and the prefix of each backend that `source` may not use."""
    return {
        folder: prefix
        for folder, (prefix, users) in BACKENDS.items()
        if not source.is_relative_to(folder) and source.as_posix() not in users
    }


def objection(source: Path, target: Path) -> str | None:
    """Why `source` may not include `target`, if it may not."""
    area = source.parts[0]
    if target == TOOLS_HEADER and area not in ("src", *TOOLS):
        return "tools.h is not installed"
    if target == VULKAN_HEADER and area == "include":
        return "only vulkan.h may need Vulkan's headers"
    if target.parts[0] == "include":
        return None
    if target.parts[0] != area:
        return f"{area}/ may use only its own headers and those in include/"
    if area == "src" and target.parts[1] not in below(source.parts[1]):
        return f"{target.parts[1]} is not below {source.parts[1]}"
    for folder in closed_backends(source):
        if target.is_relative_to(folder):
            return f"{folder} is reached only through the registry"
    is_table = target.name.endswith("_table.h")  # Only macros, which name public things.
    if source.is_relative_to(IMPORTER) and not (target.parts[1] in ("formats", "base") or is_table):
        return "the importer may use only the public views and ops"
    return None


def violations(root: Path, source: Path) -> Iterator[str]:
    if source.parts[0] == "src" and source.parts[1] not in DIRECTLY_BELOW:
        yield f"{source}: is in no known layer"
        return
    closed = closed_backends(source) if source.parts[0] == "src" else {}
    for number, line in enumerate((root / source).read_text("utf-8").splitlines(), 1):
        for folder, prefix in closed.items():
            if name := re.search(rf"\b{prefix}(_\w+)?\b", line, re.IGNORECASE):
                yield f"{source}:{number}: names {name[0]}, which belongs to {folder}"
        if not (match := INCLUDE.match(line)):
            continue
        reason = None
        if target := resolve(root, source, match[1]):
            reason = objection(source, target)
        elif match[1].startswith("vulkan/") and source.parts[0] == "include":
            reason = None if source == VULKAN_HEADER else "only vulkan.h may need Vulkan's headers"
        if reason:
            yield f"{source}:{number}: includes {match[1]}, but {reason}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parents[1])
    root = parser.parse_args().root.resolve()
    found = [
        violation
        for area in ("include", "src", "examples", "provider", *TOOLS)
        for path in sorted((root / area).rglob("*"))
        if path.suffix in SUFFIXES
        for violation in violations(root, path.relative_to(root))
    ]
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
