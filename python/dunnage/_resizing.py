"""Resizing."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sized

import numpy as np

from . import _native
from ._creation import Integers, as_tuple
from ._errors import OutOfRangeError, choose
from ._tensor import Tensor, queue, result, target

_MODES = ("nearest", "linear", "cubic")
_COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


def _resolve(axes: Integers, rank: int) -> list[int]:
    given = as_tuple(axes)
    if not all(-rank <= axis < rank for axis in given):
        raise OutOfRangeError(f"the axes are {given}; the tensor has rank {rank}")
    resolved = [axis % rank for axis in given]
    if len(set(resolved)) < len(resolved):
        raise ValueError(f"the axes are {given}; expected each only once")
    return resolved


def _check_count(name: str, values: Sized, axes: Sized) -> None:
    if len(values) != len(axes):
        raise ValueError(
            f"{name} has {len(values)} values; expected {len(axes)}, one for each axis"
        )


def _scaled(extent: int, scale: float) -> int:
    if not 0 < scale < math.inf:
        raise ValueError(f"scale is {scale}; expected a finite number above 0")
    # 100 × 0.29 is a little under 29, which is not what was meant.
    return math.floor(extent * scale * (1 + 2**-50))


def resize(
    x: Tensor,
    /,
    size: Integers | None = None,
    *,
    scale: float | Iterable[float] | None = None,
    axes: Integers | None = None,
    mode: str = "nearest",
    coordinates: str = "half_pixel",
    rounding: str = "round_prefer_floor",
    antialias: bool = False,
    exclude_outside: bool = False,
    cubic_slope: float = -0.75,
    region: Iterable[tuple[float, float]] | None = None,
    outside: float = 0.0,
    out: Tensor | None = None,
) -> Tensor:
    """Resamples a picture or any other tensor, as ONNX's Resize. This is not NumPy's `resize`.

    Give the new `size` of each of `axes`, which default to the last ones; or a `scale` for each,
    and the extents are rounded down. One scale serves all `axes`, by default the last two. `mode`
    is "nearest", "linear" or "cubic". With the coordinates "tf_crop_and_resize", `region` has a
    start and an end for each of `axes`, and what falls outside the tensor becomes `outside`.
    """
    on, shape = queue(x), list(x.shape)
    if (size is None) == (scale is None):
        raise ValueError("expected either size or scale")
    given = as_tuple(size) if size is not None else np.asarray(scale, float).ravel().tolist()
    shared = size is None and np.ndim(scale) == 0  # type: ignore[arg-type]
    count = min(x.ndim, 2) if shared else len(given)
    chosen = _resolve(range(-count, 0) if axes is None else axes, x.ndim)
    values = given * len(chosen) if shared else given
    _check_count("scale" if size is None else "size", values, chosen)

    scales, starts, ends = [0.0] * x.ndim, [0.0] * x.ndim, [1.0] * x.ndim
    for axis, value in zip(chosen, values, strict=True):
        if size is None:
            shape[axis], scales[axis] = _scaled(shape[axis], value), value
        else:
            shape[axis] = value
    if region is not None:
        bounds = list(region)
        _check_count("region", bounds, chosen)
        for axis, (start, end) in zip(chosen, bounds, strict=True):
            starts[axis], ends[axis] = start, end

    made = _native.resize(
        on,
        target(out),
        x._handle,
        shape,
        choose("mode", mode, _MODES),
        choose("coordinates", coordinates, _COORDINATES),
        choose("rounding", rounding, _ROUNDINGS),
        antialias,
        exclude_outside,
        cubic_slope,
        scales,
        None if region is None else starts + ends,
        outside,
    )
    return result(x, made, out)
