"""Dunnage as its users have it: installed, and built against from another folder."""

import os
import subprocess
from pathlib import Path


def run(*command, **options):
    """The standard output of a command that must succeed."""
    finished = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert finished.returncode == 0, f"{command}\n{finished.stdout}{finished.stderr}"
    return finished.stdout


def install(folder):
    """Installs the build under test, and then moves it. Gives the prefix."""
    build = Path(os.environ["DUNNAGE_CLI"]).parent
    run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def library_folder(prefix):
    return next(prefix.rglob("libdunnage.a")).parent


def environment(prefix):
    """As if the prefix were the system's."""
    libraries = library_folder(prefix)

    def first(name, folder):
        return os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))

    folders = {
        "PATH": prefix / "bin",
        "PKG_CONFIG_PATH": libraries / "pkgconfig",
        "LD_LIBRARY_PATH": libraries,
    }
    return os.environ | {name: first(name, folder) for name, folder in folders.items()}
