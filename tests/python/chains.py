"""Draws seeded chains of ops, runs them, and compares them with NumPy.

python tests/python/chains.py --device vulkan --chains 100000 --workers 16
"""

import argparse
import functools
import math
import multiprocessing
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import dunnage
import numpy as np
import reference
from chain_inputs import STORED_TYPES, Draw, view_of
from chain_steps import STEPS

# Results are read back a batch at a time, since each wait for a GPU costs more than a chain.
BATCH = 250
# Backends have other kernels for large jobs, so one chain in so many starts at this size.
LARGE_EVERY, LARGE = 400, 65_536


class Claim(NamedTuple):
    """A tensor that should equal an array."""

    story: str
    tensor: dunnage.Tensor
    expected: np.ndarray
    any_nan: bool


def real_values(x):
    return dunnage.dequantize(x, "float32") if x.quantization else x


def first_tensor(draw, large):
    shape = draw.large_shape(LARGE) if large else draw.small_shape()
    if draw.chance(0.35):
        return draw.quantized(draw.choice(STORED_TYPES), shape, draw.choice(["float32", "float16"]))
    values = draw.values(draw.choice(reference.DTYPES), shape)
    return draw.tensor(values), values


def run_guarded(draw, step, x):
    """Runs the step into a view among other bits: (view, storage, what that should hold)."""
    expected = step.expected
    out, storage, held = draw.place(
        reference.random_bits(draw.arrays, expected.dtype.name, expected.shape)
    )
    view_of(held, out.shape, out.strides, out.offset)[...] = expected
    return step.run(x, out=out), storage, held


def run_chain(seed, device, fused, tally, story):
    """The claims that one chain makes. It tells its story as it goes."""
    draw, large = Draw(seed, device), seed % LARGE_EVERY == 0
    source, expected = first_tensor(draw, large)
    story.append(f"seed {seed}: {source} with strides {source.strides}, {source.quantization}")
    x, runs, claims, any_nan = source, [], [], False
    length, limit = draw.randint(1, 6), 8 * LARGE if large else 6000
    for make in (draw.choice(STEPS) for _ in range(3 * length)):
        step = make(draw, x, expected)
        if step is None or step.expected.size > limit:
            continue
        step = step._replace(expected=np.asarray(step.expected))
        story.append(f"{make.__name__} {step.details}")
        any_nan |= step.makes_nans
        try:
            made = step.run(x)
        except dunnage.UnsupportedError:
            if not step.may_refuse:
                raise
            tally["refused steps"] += 1
            story.pop()
            continue
        assert made.shape == step.expected.shape
        if step.takes_out and not made.quantization and draw.chance(0.5):
            claims.append(Claim("\n  ".join(story), made, step.expected, any_nan))
            made, storage, held = run_guarded(draw, step, x)
            claims.append(
                Claim("\n  ".join([*story, f"into strides {made.strides}"]), storage, held, any_nan)
            )
            tally["guarded results"] += 1
        x, expected = made, step.expected
        tally[make.__name__] += 1
        runs.append(step.run)
        if len(runs) == length:
            break

    claims.append(Claim("\n  ".join(story), real_values(x), expected, any_nan))
    if fused:
        claims.append(
            Claim(
                "\n  ".join([*story, "fused"]),
                real_values(run_fused(source, runs)),
                expected,
                any_nan,
            )
        )
    tally.update(chains=1, large=large, fused=fused, quantized=x.quantization is not None)
    return claims


def run_fused(source, runs):
    def whole(x):
        for run in runs:
            x = run(x)
        return x

    return dunnage.fuse(whole)(source)


def check(claims):
    by_type = defaultdict(list)
    for claim in claims:
        by_type[claim.tensor.dtype].append(claim)
    for alike in by_type.values():
        flat = dunnage.concat([claim.tensor for claim in alike], None).numpy()
        parts = np.split(flat, np.cumsum([claim.tensor.size for claim in alike]))
        for claim, part in zip(alike, parts, strict=False):
            found = part.reshape(claim.tensor.shape)
            if wrong := reference.difference(found, claim.expected, any_nan=claim.any_nan):
                yield f"{claim.story}\n  {wrong}"


def run_batch(device, fused_every, deadline, seeds):
    tally, claims, failures = Counter(), [], []
    with np.errstate(all="ignore"):
        for seed in seeds:
            if time.time() > deadline:
                break
            story = []
            try:
                fused = bool(fused_every) and seed % fused_every == 0
                claims += run_chain(seed, device, fused, tally, story)
            except Exception as error:
                failures.append("\n  ".join([*story, repr(error)]))
        return tally, failures + list(check(claims))


def run_batches(work, batches, workers):
    if workers == 1:
        yield from map(work, batches)
    else:
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            yield from pool.map(work, batches)


def run(device, count, first_seed=0, fused_every=0, workers=1, seconds=math.inf, report=None):
    """Chain i has the seed `first_seed` + i. Gives a tally of what ran, and the failures.

    After each batch, `report` is called with the tally so far and the batch's failures.
    """
    seeds = range(first_seed, first_seed + count)
    batches = [seeds[start : start + BATCH] for start in range(0, count, BATCH)]
    work = functools.partial(run_batch, device, fused_every, time.time() + seconds)
    tally, failures = Counter(), []
    for batch_tally, batch_failures in run_batches(work, batches, workers):
        tally += batch_tally
        failures += batch_failures
        if report and (batch_tally or batch_failures):
            report(tally, batch_failures)
    return tally, failures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--chains", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first chain")
    parser.add_argument("--fused-every", type=int, default=7, help="0 for none")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no chain later")
    given = parser.parse_args()
    start = time.perf_counter()

    def report(tally, failures):
        for failure in sorted(failures, key=len)[:3]:
            print(failure)
        print(f"{tally['chains']} chains in {time.perf_counter() - start:.0f} s", flush=True)

    tally, failures = run(
        given.device,
        given.chains,
        given.seed,
        given.fused_every,
        given.workers,
        given.seconds,
        report,
    )
    print(", ".join(f"{name}: {count}" for name, count in sorted(tally.items())))
    seconds = time.perf_counter() - start
    print(f"{len(failures)} failures on {dunnage.get_device(given.device)!r} in {seconds:.0f} s")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
