"""Times every model of a folder beside ONNX Runtime, on one CPU thread, and checks its outputs.

The runtimes take turns, and a time is the least CPU time of a run. cpu_export.py writes the models.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dunnage
import numpy as np
import onnxruntime
from measuring import open_on_one_thread
from numpy.typing import NDArray
from tables import print_header, print_row
from varied_models import distance

TOLERANCE = 1e-4


def random_inputs(session: onnxruntime.InferenceSession) -> dict[str, NDArray[Any]]:
    random = np.random.default_rng(0)
    return {
        port.name: random.integers(0, 999, port.shape)
        if port.type == "tensor(int64)"
        else random.standard_normal(port.shape, np.float32)
        for port in session.get_inputs()
    }


def milliseconds(run: Callable[[], object]) -> float:
    start = time.process_time()
    run()
    return (time.process_time() - start) * 1e3


def measure(path: Path, repeats: int) -> tuple[float, bool]:
    """Prints a row, and returns the ratio of the times and whether the outputs agree."""
    session = open_on_one_thread(path)
    model = dunnage.Model(path, dunnage.Device("cpu", threads=1))
    inputs = random_inputs(session)
    ours, theirs = model.run(inputs), session.run(None, inputs)
    ports = zip(session.get_outputs(), theirs, strict=True)
    difference = np.max([distance(ours[port.name], y) for port, y in ports])

    runs = lambda: model.run(inputs), lambda: session.run(None, inputs)
    our_time, their_time = np.min([[*map(milliseconds, runs)] for _ in range(repeats)], axis=0)
    ratio, good = float(our_time / their_time), bool(difference <= TOLERANCE)
    cells = path.stem, f"{difference:.1e}", f"{our_time:.1f}", f"{their_time:.1f}", f"{ratio:.2f}"
    print_row(cells, good)
    return ratio, good


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("--models", nargs="+", help="their names, if not all")
    parser.add_argument("--repeats", type=int, default=10)
    arguments = parser.parse_args()
    names = arguments.models or sorted(path.stem for path in arguments.folder.glob("*.onnx"))
    if not names:
        parser.error(f"{arguments.folder} holds no models")

    columns = ["Model", "Difference", "Dunnage, ms", "ONNX Runtime, ms", "Ratio"]
    print_header(f"ONNX Runtime {onnxruntime.__version__}", *columns)
    results = [measure(arguments.folder / f"{name}.onnx", arguments.repeats) for name in names]
    mean = statistics.geometric_mean(ratio for ratio, _ in results)
    print(f"| **Geometric mean** | | | | **{mean:.2f}** |")
    return 0 if all(good for _, good in results) else 1


if __name__ == "__main__":
    sys.exit(main())
