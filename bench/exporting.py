"""What the scripts that export models from PyTorch share."""

import argparse
import functools
import math
import warnings
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import measuring
import torch
from torch import Tensor, nn

Example = tuple[Tensor, list[int]]  # Of an input, with the axes that may vary.
Writer = Callable[[str, Path], None]  # Of the model of that name.


def export(model: nn.Module, path: Path, outputs: Sequence[str] = (), /, **inputs: Example) -> None:
    torch.onnx.export(
        model.eval(),
        tuple(example for example, _ in inputs.values()),
        path,
        input_names=[*inputs],
        output_names=outputs,
        dynamic_axes={
            name: {axis: f"{name}_{axis}" for axis in axes} for name, (_, axes) in inputs.items()
        },
        opset_version=18,
        dynamo=False,
    )


def randomise(model: nn.Module) -> nn.Module:
    """The defaults make norms trivial and biases zero, and let some models' activations die out."""
    for key, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if tensor.ndim > 1:
            tensor.normal_(0, 1 / math.sqrt(tensor[0].numel()))
        elif key.endswith(("weight", "running_var")):
            tensor.uniform_(0.75, 1.25)
        else:
            tensor.normal_(0, 0.1)
    return model


def write_whole(write: Writer, folder: Path, name: str) -> None:
    """The file gets its name once it is complete."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    unfinished = folder / f"{name}.part"
    unfinished.parent.mkdir(parents=True, exist_ok=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            write(name, unfinished)
    except Exception as error:  # PyTorch's own cannot be unpickled, and would break the pool.
        raise RuntimeError(f"{name} cannot be written") from error
    unfinished.rename(folder / f"{name}.onnx")


def main(description: str, names: Collection[str], write: Writer) -> None:
    """Writes the models that the folder lacks, side by side."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument("--jobs", type=int, default=measuring.CORES, help="exports at one time")
    arguments = parser.parse_args()
    folder = arguments.folder
    missing = [name for name in arguments.models if not (folder / f"{name}.onnx").exists()]
    with measuring.processes(arguments.jobs) as pool:
        list(pool.map(functools.partial(write_whole, write, folder), missing))
