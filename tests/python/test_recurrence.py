"""The recurrence takes its arguments from Python. The tests of the ONNX ops try its kernels."""

import dunnage
import numpy as np
import pytest
from onnx_support import assert_matches, floats
from recurrence_reference import recur


def check(cell, x, weights, options, **as_defined):
    found = dunnage.recurrence(cell, dunnage.asarray(x, device="cpu"), weights, **options)
    expected = recur(cell, x, weights, **(options | as_defined))
    assert (found.cell_state is None) == (cell != "lstm")
    for tensor, wanted in zip(found, expected, strict=True):
        if tensor is not None:
            assert_matches(tensor.numpy(), wanted.astype(np.float32), 1e-5)


def test_the_options_of_an_lstm():
    options = {
        "direction": "both",
        "lengths": [4, 0, 9],
        "hidden": floats(2, 3, 5),
        "cell_state": floats(2, 3, 5, seed=1),
        "peepholes": floats(2, 15),
        "clip": 1.5,
        "coupled": True,
        "activations": [("hard_sigmoid", 0.3, 0.4), "softsign"],
    }
    defined = [("hard_sigmoid", 0.3, 0.4), ("softsign",), ("tanh",)]
    check("lstm", floats(6, 2, 3, 20), floats(2, 20, 5), options, activations=[defined] * 2)


def test_the_other_cells():
    x, weights = floats(4, 1, 2, 9), floats(1, 9, 3)
    check("gru", x, weights, {"direction": "reverse"}, reverse=True)
    check("gru_reset_after", x, weights, {"reset_bias": floats(1, 3)})
    check("plain", x, floats(1, 9, 9) / 3, {})


def test_no_steps_leave_the_state_as_it_was():
    check("lstm", floats(0, 1, 2, 12), floats(1, 12, 3), {"cell_state": floats(1, 2, 3)})
    check("lstm", floats(2, 1, 0, 12), floats(1, 12, 3), {})


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("elman", {}, "cell is 'elman'"),
        ("gru", {"peepholes": floats(1, 9)}, "only an LSTM"),
        ("gru", {"reset_bias": floats(1, 3)}, "only a GRU that resets after"),
        ("gru", {"activations": ["elu"]}, "elu takes 1 parameters, not 0"),
        ("gru", {"direction": "both"}, r"expected \[2, 9, 3\]"),
    ],
)
def test_bad_arguments(cell, options, message):
    x = dunnage.asarray(floats(4, 1, 2, 9), device="cpu")
    with pytest.raises(ValueError, match=message):
        dunnage.recurrence(cell, x, floats(1, 9, 3), **options)
