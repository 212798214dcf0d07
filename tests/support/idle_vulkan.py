"""Vulkan that compiles pipelines and runs nothing."""

import os
import subprocess
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "radv" / "idle_loader.c"


def idle_environment(folder):
    """Builds the loader in the folder, and gives an environment in which programs take it."""
    loader = subprocess.check_output(["cc", "-print-file-name=libvulkan.so.1"], text=True).strip()
    flags = ["-std=gnu2x", "-shared", "-fPIC", f'-DLOADER="{loader}"']
    subprocess.run(["cc", *flags, SOURCE, "-o", folder / "libvulkan.so.1"], check=True)
    changes = {"LD_LIBRARY_PATH": str(folder), "VK_INSTANCE_LAYERS": "", "DUNNAGE_CACHE_DIR": ""}
    return os.environ | changes | {"NODEVICE_SELECT": "1"}
