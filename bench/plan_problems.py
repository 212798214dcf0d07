"""Families of planning problems, to judge planners on more than the published files."""

import argparse
import random
from collections.abc import Callable
from pathlib import Path

Buffer = tuple[int, int, int]  # lower, upper, size
CAPACITY = 1024


def log_uniform(rng: random.Random, least: float, most: float) -> int:
    return round(least * float((most / least) ** rng.random()))


def guillotine(rng: random.Random, count: int) -> list[Buffer]:
    """A rectangle cut again and again, so a plan with no free byte exists."""
    pieces = [(0, 4 * count, CAPACITY)]
    while len(pieces) < count:
        areas = [((upper - lower) * size) ** 0.5 for lower, upper, size in pieces]
        lower, upper, size = pieces.pop(rng.choices(range(len(pieces)), areas)[0])
        if upper - lower > 1 and (size == 1 or rng.random() < 0.6):
            cut = rng.randrange(lower + 1, upper)
            pieces += [(lower, cut, size), (cut, upper, size)]
        else:
            cut = rng.randrange(size)
            pieces += [(lower, upper, part) for part in (cut, size - cut) if part]
    return pieces


def mosaic(rng: random.Random, count: int) -> list[Buffer]:
    """Also with no free byte, but no cut runs through: freed neighbours merge and split anew."""
    live = [(0, CAPACITY)]
    ended: list[Buffer] = []
    time = 0
    while len(ended) + len(live) < count:
        time += 1
        at = rng.randrange(len(live))
        freed = live[at : at + rng.randint(1, 3)]
        ended += [(lower, time, size) for lower, size in freed]
        room = sum(size for _, size in freed)
        parts = min(room, rng.randint(1, 4 if len(live) < 16 else 2))
        cuts = [0, *sorted(rng.sample(range(1, room), parts - 1)), room]
        live[at : at + len(freed)] = [(time, cuts[i + 1] - cuts[i]) for i in range(parts)]
    return ended + [(lower, time + 1, size) for lower, size in live]


def scratchpad(rng: random.Random, count: int) -> list[Buffer]:
    """What a compiler leaves after filling an on-chip memory with whatever still fits."""
    taken = [0] * count  # For each time, a bit for each byte.
    buffers: list[Buffer] = []
    for _ in range(200 * count):
        size = log_uniform(rng, 4, CAPACITY / 3)
        lower = rng.randrange(count)
        upper = min(count, lower + log_uniform(rng, 4, count / 2))
        free = (1 << CAPACITY) - 1
        for bits in taken[lower:upper]:
            free &= ~bits
        offset = f"{free:b}"[::-1].find("1" * size)
        if offset >= 0 and len(buffers) < count:
            buffers.append((lower, upper, size))
            for time in range(lower, upper):
                taken[time] |= ((1 << size) - 1) << offset
    return buffers


def training(rng: random.Random, count: int) -> list[Buffer]:
    """Activations that are kept for a backward pass, among temporaries and gradients."""
    sizes = [64 * log_uniform(rng, 1, 1e5) for _ in range(40)]
    steps = count // 3
    buffers: list[Buffer] = []
    for step in range(steps):
        back = 2 * steps - step
        last = back + rng.randint(0, 20) if rng.random() < 0.4 else step + log_uniform(rng, 2, 30)
        buffers.append((step, last, rng.choice(sizes)))
        buffers.append((back, back + log_uniform(rng, 2, 30), buffers[-1][2]))
        start = rng.choice((step, back))
        buffers.append((start, start + log_uniform(rng, 1, 300), rng.choice(sizes)))
    return buffers


def inference(rng: random.Random, count: int) -> list[Buffer]:
    """One result for each op, mostly short-lived, with some skip connections."""
    sizes = [256 * log_uniform(rng, 16, 1e4) for _ in range(12)]
    lengths = [log_uniform(rng, 2, 4 if rng.random() < 0.8 else 60) for _ in range(count)]
    return [(step, step + length, rng.choice(sizes)) for step, length in enumerate(lengths)]


def uniform(rng: random.Random, count: int) -> list[Buffer]:
    """Unrelated sizes and lifetimes, with about a hundred buffers live at once."""
    starts = [rng.randrange(count) for _ in range(count)]
    return [(start, start + rng.randint(1, 200), rng.randint(1, 1 << 16)) for start in starts]


FAMILIES: dict[str, Callable[[random.Random, int], list[Buffer]]] = {
    family.__name__: family
    for family in (guillotine, mosaic, scratchpad, training, inference, uniform)
}


def write_problem(folder: Path, family: str, count: int, seed: int) -> Path:
    rng = random.Random(f"{family} {count} {seed}")
    buffers = FAMILIES[family](rng, count)
    rng.shuffle(buffers)
    path = folder / f"{family}_{count}_{seed}.csv"
    rows = (f"{i},{lower},{upper},{size}\n" for i, (lower, upper, size) in enumerate(buffers))
    path.write_text("id,lower,upper,size\n" + "".join(rows))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--buffers", nargs="+", type=int, default=[300])
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for family in arguments.family:
        for count in arguments.buffers:
            for seed in range(arguments.seeds):
                print(write_problem(arguments.folder, family, count, seed))


if __name__ == "__main__":
    main()
