"""Compiles the pipelines of `dunnage doctor --check` with Mesa's AMD compiler, with no card.

It reports each check's registers and spills, and fails if a pipeline does not compile.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from idle_vulkan import idle_environment

FAMILIES = {"polaris10": "RX 580", "gfx1100": "RX 7900"}
COLUMNS = ("VGPRs", "SGPRs", "Spilled VGPRs", "Spilled SGPRs", "Scratch size", "LDS size")
DRIVERS = Path("/usr/share/vulkan/icd.d")


def compile_checks(dunnage, family, environment):
    """The command's report, with the driver's statistics after each check's name."""
    driver = str(min(DRIVERS.glob("radeon_icd*.json")))
    environment = environment | {
        "VK_DRIVER_FILES": driver,
        "VK_ICD_FILENAMES": driver,
        "RADV_FORCE_FAMILY": family,
        "RADV_DEBUG": "shaderstats,nocache",
    }
    return subprocess.run(
        [dunnage, "doctor", "--check"],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    ).stdout


def print_table(report):
    """Whether every check got as far as its result, which is wrong since nothing ran."""
    if "SHADER STATS" not in report or not re.search(r"^\d+ passed", report, re.MULTILINE):
        print(report[-2000:], "The driver gave no statistics, or ended the run.", sep="\n")
        return False
    compiled = True
    print(f"  {'':24}{'Pipelines':>10}", *(f"{column:>13}" for column in COLUMNS))
    for name, text in re.findall(r"^  (\S.{23})(.*?)(?=^  \S|\Z)", report, re.M | re.S):
        most = (max(map(int, re.findall(rf"^{c}: (\d+)", text, re.M)), default=0) for c in COLUMNS)
        print(f"  {name}{text.count('SHADER STATS'):10}", *(f"{value:13}" for value in most))
        if error := re.search(r"FAILED  (?!\d+ of \d+ are wrong).*", text):
            print(f"    {error[0]}")
            compiled = False
    return compiled


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dunnage", help="the command")
    parser.add_argument("families", nargs="*", default=FAMILIES, help="as RADV names them")
    arguments = parser.parse_args()
    compiled = True
    with tempfile.TemporaryDirectory() as folder:
        environment = idle_environment(Path(folder))
        for family in arguments.families:
            print(f"\n{FAMILIES.get(family, family)}: the most of each check's new pipelines")
            compiled &= print_table(compile_checks(arguments.dunnage, family, environment))
    return 0 if compiled else 1


if __name__ == "__main__":
    sys.exit(main())
