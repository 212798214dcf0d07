"""Fails if two C files define types of one name.

Any two headers can then be included together, and a name means one thing to a search or a debugger.
"""

import argparse
import re
import sys
from collections import defaultdict
from pathlib import Path

AREAS = ("include", "src", "cli", "provider", "python/native")
ATTRIBUTE = re.compile(r"\s*__attribute__\(\(.*\)\)")
# This relies on the formatter, which starts a definition and its closing brace in the first column.
DEFINITION = re.compile(
    r"""^(?:typedef\ )?(?:struct|union|enum)\ (\w+)\ \{
      | ^\}\ (\w+);
      | ^typedef\ [^;(\n]*\(\*(\w+)\)                         # A pointer to a function.
      | ^typedef\ [\w *]*?([a-z]\w*)\(                        # A function.
      | ^typedef\ (?!(?:struct|union|enum)\ \w+\ \w+;).*\b(\w+)(?:\[\w+\])?;  # Not a declaration.
    """,
    re.MULTILINE | re.VERBOSE,
)


def defined_types(source: str) -> set[str]:
    return {"".join(groups) for groups in DEFINITION.findall(ATTRIBUTE.sub("", source))}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parents[1])
    root = parser.parse_args().root
    files = defaultdict(list)
    for area in AREAS:
        for path in sorted((root / area).rglob("*.[ch]")):
            for name in defined_types(path.read_text("utf-8")):
                files[name].append(path.relative_to(root).as_posix())
    shared = {name: paths for name, paths in files.items() if len(paths) > 1}
    for name, paths in sorted(shared.items()):
        print(f"{name} is a type in {' and in '.join(paths)}", file=sys.stderr)
    return 1 if shared else 0


if __name__ == "__main__":
    sys.exit(main())
