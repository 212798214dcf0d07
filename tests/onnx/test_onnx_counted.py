"""The ops whose results' shapes depend on data, against NumPy and ONNX Runtime."""

import dunnage
import numpy as np
import pytest
from onnx_support import floats, ints, make_model, node, on_each_device, one_node, reference_session


def digits(*shape, below=3, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, below, shape)


def run(op, inputs, device="cpu", outputs="y", **attributes):
    model, feed = one_node(op, inputs, outputs, domain="", **attributes)
    return list(dunnage.Model(model.SerializeToString(), device).run(feed).values())


def assert_same(actual, expected):
    for mine, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(mine, theirs, strict=True)


@pytest.mark.parametrize(
    "x",
    [
        digits(3, 1, 4, 5).astype(np.uint8),
        digits(9000) == 1,
        np.array([0, -0.0, np.nan, 1e-40, -2], np.float32),
        np.array([0, 2**40]),
        np.zeros((2, 3), np.float16),
        np.zeros((2, 0, 2**40)),
    ],
)
def test_non_zero(x):
    assert_same(run("NonZero", [x]), [np.stack(np.nonzero(x))])


def test_a_scalar_has_no_coordinates():
    assert [run("NonZero", [np.float32(x)])[0].shape for x in (0, 2)] == [(0, 0), (0, 1)]


@pytest.mark.parametrize(
    ("shape", "length", "axis"),
    [((4, 6, 3), 6, 1), ((4, 6, 3), 2, -1), ((4, 6), 20, None), ((5, 0), 5, 0), ((4, 2), 0, 0)],
)
def test_compress(shape, length, axis):
    x, condition = floats(*shape), digits(length) != 1
    attributes = {} if axis is None else {"axis": axis}
    assert_same(run("Compress", [x, condition], **attributes), [np.compress(condition, x, axis)])


def unique(x, axis, in_order):
    y, firsts, inverse, counts = np.unique(x, True, True, True, axis)
    order = np.arange(len(firsts)) if in_order else np.argsort(firsts)
    inverse = np.argsort(order)[inverse.ravel()]
    return np.take(y, order, axis or 0), firsts[order], inverse, counts[order]


@pytest.mark.parametrize("in_order", [0, 1])
@pytest.mark.parametrize(
    ("x", "axis"),
    [
        (digits(70, 70, below=900) * 2**33, None),
        (np.array([2, np.nan, -1, np.inf, 2, np.nan], np.float32), None),
        (digits(9) == 1, None),
        (np.float32(3), None),
        (np.zeros(0, np.int8), None),
        (digits(90, 5, below=2).astype(np.float16), 0),
        (np.tile(digits(3, 8, 7).astype(np.float32), (1, 2, 1)), -2),
        (np.zeros((3, 0), np.int32), 0),
    ],
)
def test_unique(x, axis, in_order):
    attributes = {"sorted": in_order} | ({} if axis is None else {"axis": axis})
    found = run("Unique", [x], outputs="y firsts inverse counts", **attributes)
    assert_same(found, unique(x, axis, in_order))


def detections(batch, classes, count, seed=0):
    random = np.random.default_rng(seed)
    boxes = random.random((batch, count, 4), np.float32) * np.float32([4, 4, 2, 2])
    return boxes, random.random((batch, classes, count), np.float32)


@pytest.mark.parametrize("center_point_box", [0, 1])
@pytest.mark.parametrize(
    "limits", [(), (0, 0.5), (7,), (2**63 - 1, 0.3), (20, 0.4, 0.9), (5, 0.4, 2.0)]
)
def test_non_max_suppression(limits, center_point_box):
    numbers = [np.array([n], np.float32 if i else np.int64) for i, n in enumerate(limits)]
    inputs = [*detections(2, 3, 300), *numbers]
    model, feed = one_node(
        "NonMaxSuppression", inputs, domain="", center_point_box=center_point_box
    )
    found = run("NonMaxSuppression", inputs, center_point_box=center_point_box)
    assert_same(found, reference_session(model).run(None, feed))


@on_each_device
def test_a_detector_whose_counts_change_with_every_picture(device):
    nodes = [
        node("NonMaxSuppression", "boxes scores most overlap least", "chosen"),
        node("GatherND", "scores chosen", "best"),
        node("Greater", "best sure", "is_sure"),
        node("Compress", "chosen is_sure", "kept", axis=0),
        node("Gather", "kept one", "classes", axis=1),
        node("Unique", "classes", "present - - counts"),
        node("NonZero", "is_sure", "places"),
    ]
    numbers = {"overlap": 0.3, "least": 0.8, "sure": 0.97}
    weights = {name: np.float32([x]) for name, x in numbers.items()}
    weights |= {"most": ints(30), "one": np.int64(1)}
    feeds = [dict(zip(("boxes", "scores"), detections(1, 5, 90, i), strict=True)) for i in range(5)]
    feeds[3]["scores"] /= 2  # Nothing is found.
    file = make_model(nodes, feeds[0], weights, "kept present counts places")
    model, session = dunnage.Model(file.SerializeToString(), device), reference_session(file)
    for feed in feeds:
        assert_same(model.run(feed).values(), session.run(None, feed))


def test_they_fold_on_constants():
    nodes = [
        node("NonZero", "mask", "places"),
        node("Unique", "places", "extents"),
        node("Compress", "extents marks", "shape"),
        node("Reshape", "x shape"),
    ]
    weights = {"mask": ints(0, 1, 1, 1), "marks": np.array([False, True, True])}
    file = make_model(nodes, {"x": floats(6)}, weights)
    assert dunnage.Model(file.SerializeToString(), "cpu").run({"x": floats(6)})["y"].shape == (2, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Compress", [floats(3), floats(3)], {}, "condition is float32"),
        ("Compress", [floats(3), digits(3, 1) == 1], {}, "condition has shape"),
        ("Unique", [floats(3)], {"axis": 1}, "axis"),
        ("NonMaxSuppression", [floats(1, 3, 4), floats(1, 3)], {}, "scores has shape"),
        ("NonMaxSuppression", [*detections(1, 1, 3), ints(1, 2)], {}, "has 2 elements"),
        ("NonMaxSuppression", [floats(1, 3, 5), floats(1, 1, 3)], {"center_point_box": 1}, "boxes"),
    ],
)
def test_a_bad_node_is_refused(op, inputs, attributes, message):
    with pytest.raises(ValueError, match=message):
        run(op, inputs, **attributes)
