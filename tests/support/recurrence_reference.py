"""The definition of dunnage_op_recurrence, in NumPy's float64."""

import numpy as np

ACTIVATIONS = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "affine": lambda x, alpha, beta: alpha * x + beta,
    "leaky_relu": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "thresholded_relu": lambda x, alpha: np.where(x > alpha, x, 0),
    "scaled_tanh": lambda x, alpha, beta: alpha * np.tanh(beta * x),
    "hard_sigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "elu": lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "softplus": lambda x: np.logaddexp(0, x),
}


def take_step(cell, x, weights, h, c, extras, activations, clip, coupled):
    def activate(role, value, limit=clip):
        name, *parameters = activations[role]
        return ACTIVATIONS[name](np.clip(value, -limit, limit), *parameters)

    if cell == "plain":
        return activate(0, x + weights @ h), c
    if cell == "lstm":
        i, o, f, g = np.split(x + weights @ h, 4)
        of_i, of_o, of_f = np.split(extras, 3)
        i = activate(0, i + of_i * c)
        c = (1 - i if coupled else activate(0, f + of_f * c)) * c + i * activate(1, g)
        return activate(0, o + of_o * c) * activate(2, c, np.inf), c
    z, r, _ = np.split(activate(0, x + weights @ h), 3)
    last = weights[-len(h) :]
    n = last @ (r * h) if cell == "gru" else r * (last @ h + extras[: len(h)])
    return z * h + (1 - z) * activate(1, x[-len(h) :] + n), c


def recur(cell, x, weights, *, reverse=False, clip=np.inf, coupled=False, **given):
    """`activations` has a list for each direction. Gives the outputs and both last states."""
    steps, directions, batch, _ = x.shape
    size = weights.shape[2]
    usual = [("tanh" if cell == "plain" else "sigmoid",), ("tanh",), ("tanh",)]
    defaults = {
        "lengths": [steps] * batch,
        "hidden": np.zeros((directions, batch, size)),
        "cell_state": np.zeros((directions, batch, size)),
        "peepholes": np.zeros((directions, 3 * size)),
        "activations": [usual] * directions,
    }
    given = defaults | {name: value for name, value in given.items() if value is not None}
    extras = given.get("reset_bias", given["peepholes"])
    y = np.zeros((steps, directions, batch, size))
    h, c = (np.array(given[name], np.float64) for name in ("hidden", "cell_state"))
    for d, b in np.ndindex(directions, batch):
        times = range(min(int(given["lengths"][b]), steps))
        rest = extras[d], given["activations"][d], clip, coupled
        for t in reversed(times) if reverse or d else times:
            h[d, b], c[d, b] = take_step(cell, x[t, d, b], weights[d], h[d, b], c[d, b], *rest)
            y[t, d, b] = h[d, b]
    return y, h, c
