"""The recurrence of LSTMs, GRUs and plain recurrent layers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

from . import _native
from ._creation import empty
from ._operands import floats, integers
from ._tensor import Operand, Tensor, queue, result

if TYPE_CHECKING:
    from collections.abc import Sequence

# In the order of the library's constants.
_CELLS = "lstm", "gru", "gru_reset_after", "plain"
_DIRECTIONS = "forward", "reverse", "both"
_ACTIVATIONS = (
    *("default", "sigmoid", "tanh", "relu", "affine", "leaky_relu", "thresholded_relu"),
    *("scaled_tanh", "hard_sigmoid", "elu", "softsign", "softplus"),
)
_PARAMETERS = {
    "affine": 2,
    "leaky_relu": 1,
    "thresholded_relu": 1,
    "scaled_tanh": 2,
    "hard_sigmoid": 2,
    "elu": 1,
}

Activation = str | tuple[str, float] | tuple[str, float, float]


class Recurrence(NamedTuple):
    outputs: Tensor
    hidden: Tensor
    cell_state: Tensor | None


def _code(what: str, name: str, names: tuple[str, ...]) -> int:
    if name not in names:
        raise ValueError(f"{what} is {name!r}; expected one of {', '.join(names)}")
    return names.index(name)


def _activation(given: Activation) -> tuple[int, float, float]:
    name, parameters = (given, ()) if isinstance(given, str) else (given[0], given[1:])
    code = _code("an activation", name, _ACTIVATIONS)
    if len(parameters) != (count := _PARAMETERS.get(name, 0)):
        raise ValueError(f"{name} takes {count} parameters, not {len(parameters)}")
    padded = [*parameters, 0.0, 0.0]
    return code, padded[0], padded[1]


def recurrence(
    cell: Literal["lstm", "gru", "gru_reset_after", "plain"],
    x: Tensor,
    weights: Operand,
    /,
    *,
    direction: Literal["forward", "reverse", "both"] = "forward",
    lengths: Operand | None = None,
    hidden: Operand | None = None,
    cell_state: Operand | None = None,
    peepholes: Operand | None = None,
    reset_bias: Operand | None = None,
    clip: float | None = None,
    coupled: bool = False,
    activations: Sequence[Activation] = (),
) -> Recurrence:
    """Runs sequences through a recurrent cell, from the states `hidden` and `cell_state`.

    `x` is [steps, directions, batch, gates × size]: the layer's input after its own product and
    biases. `weights` is [directions, gates × size, size]. The gates are in ONNX's order: i, o, f
    and g for an LSTM, and z, r and n for a GRU. PyTorch's GRU is "gru_reset_after".

    Gives the hidden state after each step, [steps, directions, batch, size], and the last states,
    [directions, batch, size]. `activations` are up to three, for both directions: each is a name,
    or a name and its parameters."""
    on = queue(x)
    codes = _code("cell", cell, _CELLS), _code("direction", direction, _DIRECTIONS)
    if x.ndim != 4:
        raise ValueError(f"x has rank {x.ndim}; expected 4")
    if len(activations) > 3:
        raise ValueError(f"there are {len(activations)} activations; expected up to 3")
    shape = *x.shape[1:3], x.shape[3] // {"lstm": 4, "plain": 1}.get(cell, 3)
    last_hidden = empty(shape, dtype=x.dtype, device=x.device)
    last_cell = empty(shape, dtype=x.dtype, device=x.device) if cell == "lstm" else None
    optional = hidden, cell_state, peepholes, reset_bias
    outputs = _native.recurrence(
        on,
        None,
        (last_hidden._handle, None if last_cell is None else last_cell._handle),
        *codes,
        x._handle,
        floats(weights, x),
        None if lengths is None else integers("lengths", lengths, x),
        tuple(None if given is None else floats(given, x) for given in optional),
        clip or 0,
        coupled,
        tuple(map(_activation, [*activations, *["default"] * (3 - len(activations))])),
    )
    return Recurrence(result(x, outputs), last_hidden, last_cell)
