"""Runs clang-tidy on every source file of a build, on all cores."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path


def is_clean(build: Path, source: Path) -> bool:
    command = ["clang-tidy", "-p", str(build), "--quiet", str(source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")
    build = parser.parse_args().build.resolve()
    commands = json.loads((build / "compile_commands.json").read_text("utf-8"))
    files = {Path(command["file"]).resolve() for command in commands}
    sources = sorted(file for file in files if not file.is_relative_to(build))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(partial(is_clean, build), sources))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
