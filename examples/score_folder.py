"""Classifies a folder of pictures on a Dask cluster, with one device for each worker.

python examples/score_folder.py resnet50.onnx photos scores.csv --scheduler tcp://HOST:8786

The model and the folder must have the same paths on every machine.
"""

import argparse
import csv
import fcntl
import os
import socket
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import dunnage
import numpy as np
from distributed import Client, LocalCluster, Worker, WorkerPlugin, get_worker
from numpy.typing import NDArray
from PIL import Image, ImageOps

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
GPU_KINDS = ("discrete", "integrated")
SUFFIXES = (".png", ".jpg", ".jpeg")


class Row(NamedTuple):
    file: str
    top_class: int | None = None
    score: float | None = None
    worker: str = ""
    device: str = ""
    error: str = ""


class Scorer(WorkerPlugin):
    """Opens the model once in each worker, also in those that join or restart later."""

    def __init__(self, path: Path, devices: list[str] | None) -> None:
        self.path, self.devices = path, devices
        self.lock: IO[str] | None = None

    def take_device(self, scratch: Path) -> str:
        """One that no other worker on this machine holds. A lock goes when its process does."""
        gpus = [d.id for d in dunnage.devices() if d.kind in GPU_KINDS and not d.unusable]
        for device in self.devices or gpus:
            self.lock = (scratch / f"{socket.gethostname()}-{device}.lock").open("w")
            try:
                fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.lock.close()
            else:
                return device
        return "cpu"

    def setup(self, worker: Worker) -> None:
        name = self.take_device(Path(worker.local_directory).parent)
        self.model = dunnage.Model(self.path, dunnage.Device(name, threads=worker.state.nthreads))

    def teardown(self, worker: Worker) -> None:
        vars(self).pop("model", None)
        if self.lock:
            self.lock.close()


def load_picture(path: Path, width: int, height: int) -> NDArray[np.float64]:
    """As `dunnage run` does: upright, on white, cropped to its middle, and normalised."""
    with Image.open(path) as stored:
        upright = ImageOps.exif_transpose(stored)
    if upright.mode == "I;16":  # Pillow would clip these, not scale them.
        upright = Image.fromarray(np.rint(np.asarray(upright) / 257).astype(np.uint8))
    shown = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    fitted = ImageOps.fit(shown.convert("RGB"), (width, height), Image.Resampling.BILINEAR)
    values = (np.asarray(fitted, np.float64) / 255 - MEAN) / DEVIATION
    return values.transpose(2, 0, 1)[None]


def score(path: Path, plugin: str) -> Row:
    """Runs in a worker. Its threads decode side by side, and take turns at the model."""
    worker = get_worker()
    model: dunnage.Model = vars(worker.plugins[plugin])["model"]
    row = Row(path.name, worker=worker.address, device=model.device.info.id)
    port = model.inputs[0]
    height, width = (n if isinstance(n, int) else 224 for n in (port.shape or (None, None))[-2:])
    try:
        picture = load_picture(path, width, height)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        return row._replace(error=str(error))
    scores = model.run({port.name: picture.astype(port.dtype)})[model.outputs[0].name].ravel()
    return row._replace(top_class=int(scores.argmax()), score=float(scores.max()))


@contextmanager
def connect(scheduler: str | None, workers: int) -> Iterator[Client]:
    if scheduler:
        with Client(scheduler) as client:
            yield client
        return
    threads = max((os.cpu_count() or 1) // workers, 1)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": threads}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        yield client


def score_all(client: Client, scorer: Scorer, files: list[Path]) -> list[Row]:
    plugin = f"scorer-{uuid.uuid4()}"
    with ExitStack() as afterwards:
        afterwards.callback(client.unregister_worker_plugin, plugin)
        client.register_plugin(scorer, name=plugin)
        rows: list[Row] = client.gather(client.map(score, files, plugin=plugin, pure=False))
    return rows


def write_rows(path: Path, rows: list[Row]) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    with partial.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file:
        csv.writer(file).writerows([Row._fields, *rows])
    partial.replace(path)


def main() -> int:
    parser = argparse.ArgumentParser(description="Classify a folder of pictures with Dask.")
    parser.add_argument("model", type=Path, help="an ONNX classifier of [1, 3, H, W] floats")
    parser.add_argument("folder", type=Path)
    parser.add_argument("scores", type=Path, help="the CSV file to write")
    parser.add_argument("--scheduler", help="its address (default: start workers on this machine)")
    parser.add_argument("--workers", type=int, default=2, help="how many to start (default: 2)")
    parser.add_argument("--devices", nargs="+", help="of each machine (default: its GPUs)")
    arguments = parser.parse_args()
    if arguments.scores.suffix != ".csv" or not arguments.scores.parent.is_dir():
        parser.error(f"{arguments.scores} is no .csv file in a folder that exists")
    if not arguments.model.is_file() or arguments.workers < 1:
        parser.error("expected a model that exists, and one worker or more")
    listed = sorted(arguments.folder.absolute().glob("[!.]*"))
    files = [path for path in listed if path.suffix.lower() in SUFFIXES]
    if not files:
        parser.error(f"there are no PNG or JPEG files in {arguments.folder}")

    with connect(arguments.scheduler, arguments.workers) as client:
        rows = score_all(client, Scorer(arguments.model.absolute(), arguments.devices), files)
    write_rows(arguments.scores, rows)
    failed = sum(bool(row.error) for row in rows)
    print(f"{len(rows) - failed} scored and {failed} failed; see {arguments.scores}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
