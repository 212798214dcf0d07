"""`resize`, against Pillow and against ONNX's reference."""

import dunnage
import numpy as np
import pytest
from onnx.reference.ops import op_resize
from PIL import Image
from reference import assert_same

PICTURE = np.random.default_rng(0).random((13, 22), np.float32)


@pytest.mark.parametrize(
    ("mode", "filter"), [("linear", Image.Resampling.BILINEAR), ("cubic", Image.Resampling.BICUBIC)]
)
def test_it_matches_pillow_directly_and_fused(mode, filter, device):
    def resize(x):
        return dunnage.resize(
            x, (29, 5), mode=mode, antialias=True, exclude_outside=True, cubic_slope=-0.5
        )

    x = dunnage.asarray(PICTURE, device=device)
    expected = np.asarray(Image.fromarray(PICTURE).resize((5, 29), filter))
    np.testing.assert_allclose(resize(x).numpy(), expected, atol=1e-6)
    assert_same(dunnage.fuse(resize)(x), resize(x).numpy())


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "nearest"},
        {"mode": "linear"},
        {"mode": "cubic", "antialias": True},
        {"mode": "linear", "coordinates": "tf_crop_and_resize", "region": [(0.2, 1.5), (0, 1)]},
    ],
)
def test_innermost_channels_change_no_bit(options):
    pixels = np.random.default_rng(1).random((2, 5, 9, 12), np.float32)
    planes = dunnage.asarray(pixels.transpose(0, 3, 1, 2).copy(), device="cpu")
    interleaved = dunnage.asarray(pixels, device="cpu").transpose(0, 3, 1, 2)
    expected = dunnage.resize(planes, (11, 4), **options).numpy()
    assert_same(dunnage.resize(interleaved, (11, 4), **options), expected)


@pytest.mark.parametrize("coordinates", ["half_pixel", "align_corners", "asymmetric"])
def test_whole_factors_match_onnx(coordinates):
    x = dunnage.asarray(PICTURE[:4, :3], device="cpu")
    expected = op_resize._interpolate_nd(
        PICTURE[:4, :3],
        lambda ratio, _: op_resize._linear_coeffs(ratio),
        output_size=(8, 9),
        coordinate_transformation_mode=coordinates,
    )
    y = dunnage.resize(x, (8, 9), mode="linear", coordinates=coordinates)
    np.testing.assert_allclose(y.numpy(), expected, atol=1e-6)


def test_a_region_on_chosen_axes_matches_onnx(device):
    x = dunnage.asarray(PICTURE[:, :, None], device=device)
    options = {"mode": "linear", "coordinates": "tf_crop_and_resize", "outside": 9}
    y = dunnage.resize(x, (4, 6), axes=(1, -3), region=[(0.25, 1.5), (0.9, 0.1)], **options)
    expected = op_resize._interpolate_nd(
        PICTURE,
        lambda ratio, _: op_resize._linear_coeffs(ratio),
        output_size=(6, 4),
        roi=np.array([0.9, 0.25, 0.1, 1.5]),
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=9,
    )
    np.testing.assert_allclose(y.numpy()[:, :, 0], expected, atol=1e-6)


def test_scales_give_the_extents_and_the_positions(device):
    x = dunnage.asarray(np.arange(200, dtype=np.int32).reshape(1, 2, 100), device=device)
    assert_same(dunnage.resize(x, scale=2), x.numpy().repeat(2, 1).repeat(2, 2))
    assert dunnage.resize(x, scale=[0.29]).shape == (1, 2, 29)
    options = {"coordinates": "asymmetric", "rounding": "floor"}
    assert_same(dunnage.resize(x[0, 0, :5], scale=0.5, **options), [0, 2])
    assert_same(dunnage.resize(x[0, 0, :8], scale=0.3, **options), [0, 3])
    assert_same(dunnage.resize(x[0, 0, :8], 2, **options), [0, 4])


def test_bytes_are_rounded_and_saturate(device):
    x = dunnage.asarray(np.uint8([0, 0, 255, 255]), device=device)
    real = dunnage.resize(x.astype("float32"), 9, mode="cubic").numpy()
    assert real.min() < -1
    out = dunnage.zeros(9, dtype="uint8", device=device)
    assert dunnage.resize(x, 9, mode="cubic", out=out) is out
    assert_same(out, real.round().clip(0, 255).astype(np.uint8))


def test_the_result_is_new_even_if_nothing_changes(device):
    x = dunnage.asarray([[2**60 + 1, 3]], device=device)
    same = dunnage.resize(x, 2, mode="linear")
    assert_same(same, x.numpy())
    assert not dunnage.shares_memory(same, x)
    assert dunnage.resize(x, (0, 5), mode="cubic").shape == (0, 5)


def test_only_the_nearest_keeps_a_quantization(device):
    real = dunnage.asarray(np.float32([[1, 2], [4, 8]]), device=device)
    x = dunnage.quantize(real, dunnage.Quantization([0.5, 2.0]))
    assert_same(
        dunnage.dequantize(dunnage.resize(x, scale=2)), real.numpy().repeat(2, 0).repeat(2, 1)
    )
    with pytest.raises(dunnage.UnsupportedError, match="source is quantized"):
        dunnage.resize(x, scale=2, mode="linear")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "either size or scale"),
        ({"size": 2, "scale": 2}, "either size or scale"),
        ({"size": (1, 2, 3)}, "the tensor has rank 2"),
        ({"size": (1, 2), "axes": (0, -2)}, "only once"),
        ({"size": 2, "axes": (0, 1)}, "size has 1 values; expected 2"),
        ({"scale": 0}, "scale is 0"),
        ({"size": 2, "mode": "bilinear"}, "mode is 'bilinear'"),
        ({"size": 2, "region": [(0, 1)]}, "not tf_crop_and_resize"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        dunnage.resize(dunnage.asarray(PICTURE, device="cpu"), **options)
