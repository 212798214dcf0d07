"""What a message suggests can be pasted into a shell."""

import os
import subprocess

import numpy as np
from onnx_support import cli, make_model, node, save


def test_the_suggested_dimensions_are_accepted(tmp_path):
    names = ["batch", "past + 1", "floor(h/2)*2", "it's", "$HOME", "a=b", "é", "a\t\x9b", None]
    model = make_model([node("Neg", "x")], {"x": (np.float32, names), "an input": (bool, [None])})
    path = save(model, tmp_path)
    suggestion = cli("plan", path, "--device", "cpu").stderr.split("; try ")[1]
    assert suggestion.startswith("--dim batch=1 --dim 'past + 1'=1 ")
    command = ["bash", "-c", f'"$0" plan "$1" --device cpu {suggestion}']
    subprocess.run([*command, os.environ["DUNNAGE_CLI"], path], check=True, cwd=tmp_path)
