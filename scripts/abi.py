"""Holds a shared library to the released ABI with abidiff, and records what was added to it.

abidw reads types from debug information, where the library's own would drown the API's. So it is
given a stand-in: an empty function for each declaration of the public headers, which must export
just what the library does.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
NOT_INSTALLED = "tools.h"
# Nothing that depends on the machine, or that moves when a header is edited.
ABIDW_OPTIONS = [
    *("--no-architecture", "--no-comp-dir-path", "--no-corpus-path", "--no-elf-needed"),
    *("--no-parameter-names", "--no-show-locs", "--type-id-style", "hash"),
]


def output_of(*command: str | Path, folder: Path | None = None) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def linkage(library: Path) -> set[str]:
    """The soname, and the exported symbols with their versions."""
    symbols = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    return {*symbols, *re.findall(r"SONAME\s+(\S+)", output_of("objdump", "-p", library))}


def hide_vulkan(include: Path, folder: Path) -> None:
    """Vulkan's types grow with each of its releases. Those that the API holds are 64 bits wide."""
    names = re.findall(r"\b(?:Vk|PFN_)\w+", (include / "dunnage/vulkan.h").read_text("utf-8"))
    (folder / "vulkan").mkdir()
    typedefs = "".join(f"typedef struct {name}_T *{name};\n" for name in sorted(set(names)))
    (folder / "vulkan/vulkan_core.h").write_text(typedefs, "utf-8")


def build_stand_in(include: Path, soname: str, folder: Path) -> Path:
    hide_vulkan(include, folder)
    headers = sorted(h for h in include.glob("dunnage/*.h") if h.name != NOT_INSTALLED)
    lines = [f"#include <dunnage/{header.name}>" for header in headers]
    for header in headers:
        declarations = re.findall(r"^DUNNAGE_API [^;]+", header.read_text("utf-8"), re.MULTILINE)
        lines += [f"{declaration} {{}}" for declaration in declarations]
    (folder / "api.c").write_text("\n".join(lines), "utf-8")
    link = f"-Wl,-soname={soname},--version-script={ROOT / 'src/dunnage.map'}"
    flags = ["-std=c11", "-g", "-w", "-shared", "-fPIC", "-I.", f"-I{include.resolve()}", link]
    output_of("cc", *flags, "api.c", "-o", "api.so", folder=folder)
    return folder / "api.so"


def describe(library: Path, include: Path, folder: Path) -> str:
    exported = linkage(library)
    soname = next(name for name in exported if name.startswith("lib"))
    stand_in = build_stand_in(include, soname, folder)
    if difference := exported ^ linkage(stand_in):
        sys.exit(f"the library and the headers differ in: {', '.join(sorted(difference))}")
    return output_of("abidw", *ABIDW_OPTIONS, stand_in)


def remove_growth(old: ElementTree.Element, new: ElementTree.Element) -> None:
    """Takes from `new` what a release may add: enumerators, and fields past a sized struct's end.

    A field in what was padding stays, and is a break: old callers leave those bytes undefined.
    abidiff's own suppression would pass it, along with any other change to the same struct.
    """
    known = {enumerator.get("name") for enumerator in old.iter("enumerator")}
    for enum in new.iter("enum-decl"):
        for enumerator in enum.findall("enumerator"):
            if enumerator.get("name") not in known:
                enum.remove(enumerator)

    sized = old.findall(".//var-decl[@name='struct_size']/../..")
    sizes = {struct.get("name"): int(struct.attrib["size-in-bits"]) for struct in sized}
    for struct in new.iter("class-decl"):
        size = sizes.get(struct.get("name"))
        if size is None or int(struct.get("size-in-bits", 0)) <= size:
            continue
        struct.set("size-in-bits", str(size))
        for member in struct.findall("data-member"):
            if int(member.attrib["layout-offset-in-bits"]) >= size:
                struct.remove(member)


def is_compatible(baseline: Path, description: str, folder: Path) -> bool:
    new = ElementTree.fromstring(description)
    remove_growth(ElementTree.parse(baseline).getroot(), new)
    ElementTree.ElementTree(new).write(folder / "new.abi")
    # What is harmless to a compiled program, such as a renamed field, still breaks its source.
    options = ["--harmless", "--no-added-syms", "--no-default-suppression"]
    command: list[str | Path] = ["abidiff", *options, baseline, folder / "new.abi"]
    return subprocess.run(command, check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="libdunnage.so")
    parser.add_argument("--include", type=Path, default=ROOT / "include")
    parser.add_argument("--baseline", type=Path, default=ROOT / "src/dunnage.abi")
    parser.add_argument("--record", action="store_true", help="rewrite the baseline, if no break")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        description = describe(arguments.library, arguments.include, Path(name))
        is_first = arguments.record and not arguments.baseline.exists()
        if not is_first and not is_compatible(arguments.baseline, description, Path(name)):
            sys.exit("this breaks the released ABI")
    if arguments.record:
        arguments.baseline.write_text(description, "utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
