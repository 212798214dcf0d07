"""Non-maximum suppression, against its definition."""

import dunnage
import numpy as np
import pytest
from onnx_support import on_each_device


def chosen_by_definition(boxes, scores, overlap, most, threshold):
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas = (high - low).prod(1)
    left = np.argsort(-scores, kind="stable")
    left = left[~np.isnan(scores[left]) if threshold is None else scores[left] > threshold]
    chosen = []
    while len(left) and len(chosen) < most:
        best, left = left[0], left[1:]
        sides = np.minimum(high[best], high[left]) - np.maximum(low[best], low[left])
        both = np.maximum(sides, 0).prod(1)
        with np.errstate(invalid="ignore"):
            left = left[~(both / (areas[best] + areas[left] - both) > np.float32(overlap))]
        chosen.append(best)
    return chosen + [-1] * (most - len(chosen))


def check(device, boxes, scores, overlap, most=None, threshold=None):
    on_device = dunnage.asarray(scores, device=device)
    found = dunnage.nms(boxes, on_device, overlap, most=most, score_threshold=threshold)
    most = min(boxes.shape[1], np.inf if most is None else most)
    expected = [
        [chosen_by_definition(image, row, overlap, most, threshold) for row in rows]
        for image, rows in zip(boxes.astype(np.float32), scores, strict=True)
    ]
    assert found.numpy().tolist() == expected


def random_boxes(batch, classes, count, field):
    """On a coarse grid, so that scores tie, boxes are empty and overlaps meet their threshold."""
    random = np.random.default_rng(count)
    corners = random.integers(0, field, (batch, count, 2))
    boxes = np.concatenate([corners, corners + random.integers(-8, 9, corners.shape)], 2)
    scores = random.integers(-50, 50, (batch, classes, count)) / 8
    return boxes.astype(np.float32), scores.astype(np.float32)


@on_each_device
@pytest.mark.parametrize(
    ("shape", "overlap", "most", "threshold"),
    [
        ((1, 1, 1, 5), 0.5, None, None),
        ((2, 3, 700, 20), 0.25, None, None),
        ((2, 3, 700, 20), 0.5, 30, 1.5),
        ((1, 2, 256, 9), 0.0, 999, 0.0),
        ((1, 2, 90, 9), 1.0, None, np.inf),
        ((1, 2, 90, 9), 0.5, 0, None),
        ((1, 1, 20000, 60), 0.125, 1500, 5.0),  # Several launches on Vulkan.
    ],
)
def test_choices(device, shape, overlap, most, threshold):
    check(device, *random_boxes(*shape), overlap, most, threshold)


@on_each_device
def test_special_values_and_other_layouts(device):
    boxes, scores = random_boxes(1, 2, 40, 6)
    scores[..., :6] = np.nan, -0.0, 0.0, -np.inf, np.inf, -0.0
    boxes[0, 7, 1] = boxes[0, 8, 2] = np.nan
    check(device, boxes, scores, 0.3)
    turned = dunnage.asarray(scores.mT.astype(np.float16, order="C"), device=device).mT
    expected = dunnage.nms(boxes, dunnage.asarray(scores, device=device), 0.3)
    assert dunnage.nms(boxes, turned, 0.3).numpy().tolist() == expected.numpy().tolist()


@pytest.mark.parametrize(
    ("boxes", "scores", "overlap", "message"),
    [
        ((1, 5, 3), (1, 2, 5), 0.5, r"expected \[batch, boxes, 4\]"),
        ((1, 5, 4), (1, 2, 4), 0.5, r"expected \[1, classes, 5\]"),
        ((1, 5, 4), (1, 2, 5), 1.5, "overlap is 1.5"),
    ],
)
def test_bad_arguments(boxes, scores, overlap, message):
    with pytest.raises(ValueError, match=message):
        dunnage.nms(np.zeros(boxes), dunnage.zeros(scores, device="cpu"), overlap)


def test_more_choices_than_the_cpu_keeps_at_hand():
    count = 2**14 + 20
    starts = np.r_[:count, count - 30 : count].astype(np.float32)[None, :, None]
    boxes = starts * np.float32([1, 0, 1, 0]) + np.float32([0, 0, 1, 1])
    chosen = dunnage.nms(boxes, dunnage.zeros((1, 1, count + 30), device="cpu"), 0.5)
    assert chosen.numpy().ravel().tolist() == [*range(count), *[-1] * 30]
