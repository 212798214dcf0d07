"""Times models and their building blocks in float16, beside PyTorch and ONNX Runtime's WebGPU.

Each is an ONNX file with seeded weights, whose inputs and output are float16 too. `dunnage run` is
timed on the device beside PyTorch's CUDA graph, and from host to host beside the WebGPU provider,
which 'pip install onnxruntime-ep-webgpu' adds. Every result is compared with what PyTorch gives in
float32; if Dunnage's differs, the exit status is 1.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import measuring
import numpy as np
import onnxruntime
import tables
from numpy.typing import NDArray

TOLERANCE = 1e-2  # Of the largest output.
PEERS = "pytorch", "webgpu"


class Row(NamedTuple):
    title: str
    model: str
    shapes: dict[str, tuple[int, ...]]
    runs: int  # Of Dunnage's. Half of them are enough for a large GPU's clock to settle.


HEADS = (1, 16, 4096, 64)
ROWS = {
    "resnet50-1": Row("ResNet-50, batch 1", "resnet50", {"image": (1, 3, 224, 224)}, 500),
    "resnet50-32": Row("ResNet-50, batch 32", "resnet50", {"image": (32, 3, 224, 224)}, 80),
    "vit-1": Row("ViT-B/16, batch 1", "vit_b_16", {"image": (1, 3, 224, 224)}, 300),
    "vit-32": Row("ViT-B/16, batch 32", "vit_b_16", {"image": (32, 3, 224, 224)}, 40),
    "upscaler": Row("Upscaler, 1080p", "upscaler", {"input": (1, 3, 1080, 1920)}, 12),
    "product": Row("Product, 4096³", "product", dict.fromkeys("ab", (4096, 4096)), 60),
    "attention": Row("Attention, 16 × 4096 × 64", "attention", dict.fromkeys("qkv", HEADS), 100),
}


def write(row: Row, folder: Path) -> None:
    import float16_pytorch  # Slow to import, and a run without peers does not need it.

    float16_pytorch.write(row.model, row.shapes, folder)
    (folder / "written").touch()


def time_dunnage(arguments: argparse.Namespace, name: str) -> tuple[float, float, NDArray[Any]]:
    """The times on the device and from host to host, and the output."""
    command = arguments.dunnage.resolve(), arguments.folder / name, arguments.device
    with tempfile.TemporaryDirectory() as outputs:
        flags = "--repeat", arguments.runs or ROWS[name].runs, "--output", outputs
        runs = measuring.run_dunnage(*command, *flags)["runs"]
        output = np.load(Path(outputs) / "output_0.npy")
    if arguments.traces:  # In a run of its own, since tracing slows it.
        arguments.traces.mkdir(parents=True, exist_ok=True)
        measuring.run_dunnage(*command, "--repeat", 4, "--trace", arguments.traces / f"{name}.json")
    on_device = measuring.warm_median([run["run_ms"] for run in runs])
    return on_device, measuring.warm_median([run["total_ms"] for run in runs]), output


def measure(
    arguments: argparse.Namespace, name: str, webgpu: list[onnxruntime.OrtEpDevice]
) -> bool:
    row, folder = ROWS[name], arguments.folder / name
    inputs = {port: np.load(folder / f"{port}.npy") for port in row.shapes}
    expected = np.load(folder / "pytorch" / "expected.npy")
    on_device, in_all, output = time_dunnage(arguments, name)

    def beside(ours: float, peer: str, theirs: float, found: NDArray[Any]) -> list[str]:
        if not (apart := measuring.difference([found], [expected])) <= TOLERANCE:
            print(f"{row.title} differs in {peer} by {apart:.0e}", file=sys.stderr)
        return [f"{theirs:.3f}", f"{ours / theirs:.2f}"]

    graph = provider = ["", ""]
    if "pytorch" in arguments.peers:
        import float16_pytorch

        theirs, found = float16_pytorch.time_graph(folder, inputs, arguments.seconds)
        graph = beside(on_device, "PyTorch", theirs, found.numpy())
    if webgpu:
        session = measuring.open_on_webgpu(folder / "model.onnx", webgpu)
        theirs = measuring.median_ms(lambda: session.run(None, inputs), arguments.seconds)
        provider = beside(in_all, "WebGPU", theirs, session.run(None, inputs)[0])

    apart = measuring.difference([output], [expected])
    cells = [row.title, f"{apart:.0e}", f"{on_device:.3f}", *graph, f"{in_all:.3f}", *provider]
    tables.print_row(cells, apart <= TOLERANCE)
    return apart <= TOLERANCE


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--folder", type=Path, default=measuring.PROGRAM.with_name("float16"), help="of the files")
    add("--write-only", action="store_true", help="write the files that are missing, and stop")
    add("--rows", nargs="+", choices=ROWS, default=[*ROWS])
    add("--peers", nargs="*", choices=PEERS, default=[*PEERS], help="with no name, none")
    add("--dunnage", type=Path, default=measuring.PROGRAM)
    add("--device", default="vulkan")
    add("--runs", type=int, help="of Dunnage's, in place of each row's own number")
    add("--seconds", type=float, default=0.3, help="of a peer's timing, half of which is warm-up")
    add("--traces", type=Path, help="a folder that gets ROW.json, a timeline of four runs")
    add("--jobs", type=int, default=measuring.CORES, help="rows that are written at one time")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    root = arguments.folder
    missing = [name for name in arguments.rows if not (root / name / "written").exists()]
    with measuring.processes(arguments.jobs) as pool:
        list(pool.map(write, [ROWS[name] for name in missing], [root / name for name in missing]))
    if arguments.write_only:
        return 0

    webgpu = measuring.find_webgpu() if "webgpu" in arguments.peers else []
    times = "On the device", "PyTorch", "Ratio", "Host to host", "WebGPU", "Ratio"
    tables.print_header("Float16, ms", "Model", "Difference", *times)
    results = [measure(arguments, name, webgpu) for name in arguments.rows]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
