"""Pictures as people save them, seen through a model that returns its input."""

import struct
import zlib

import numpy as np
import pytest
from onnx_support import (
    assert_one_line_failure,
    cli,
    cli_json,
    make_model,
    node,
    on_each_device,
    save,
)
from PIL import Image, ImageOps

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 40, 4), np.uint8)
RGB = Image.fromarray(PIXELS[..., :3])


@pytest.fixture
def seen(tmp_path):
    def run(path, *options, shape=(1, "height", "width", 3), dtype=np.uint8, device="cpu"):
        model = save(make_model([node("Identity", "x")], {"x": (dtype, shape)}), tmp_path)
        cli_json("run", model, path, *options, "--device", device, "--output", tmp_path)
        return np.load(tmp_path / "output_0.npy")

    return run


@pytest.fixture
def rgb_file(tmp_path):
    RGB.save(tmp_path / "rgb.png")
    return tmp_path / "rgb.png"


def assert_within(actual, expected, steps):
    expected = np.asarray(expected).astype(int)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= steps


def png(width, height, depth, colour_type, rows, interlace=0):
    def chunk(kind, content):
        body = kind + content
        return struct.pack(">I", len(content)) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlace)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *((mode, {"format": "png"}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        ("P", {"format": "png", "transparency": 5}),
        *((mode, {"format": "jpeg"}) for mode in ("L", "RGB", "CMYK")),
        ("RGB", {"format": "jpeg", "progressive": True}),
    ],
    ids=str,
)
def test_each_kind_looks_as_in_a_viewer(mode, options, seen, tmp_path):
    path = tmp_path / "picture"
    (Image.fromarray(PIXELS) if "A" in mode else RGB).convert(mode).save(path, **options)
    white = Image.new("RGBA", RGB.size, "white")
    expected = Image.alpha_composite(white, Image.open(path).convert("RGBA")).convert("RGB")
    assert_within(seen(path)[0], expected, 1)


def test_sixteen_bits_are_rounded_to_eight(seen, tmp_path):
    deep = (PIXELS[..., :3].astype(int) * 257 - 100).clip(0).astype(">u2")
    (tmp_path / "deep.png").write_bytes(png(40, 24, 16, 2, deep))
    assert_within(seen(tmp_path / "deep.png")[0], RGB, 0)


def test_an_interlaced_png(seen, tmp_path):
    tops, lefts = (0, 0, 4, 0, 2, 0, 1), (0, 4, 0, 2, 0, 1, 0)
    adam7 = zip(tops, lefts, (8, 8, 8, 4, 4, 2, 2), (8, 8, 4, 4, 2, 2, 1), strict=True)
    rows = [row for y, x, down, across in adam7 for row in PIXELS[y::down, x::across, :3]]
    (tmp_path / "interlaced.png").write_bytes(png(40, 24, 8, 2, rows, interlace=1))
    assert_within(seen(tmp_path / "interlaced.png")[0], RGB, 0)


@pytest.mark.parametrize("orientation", range(1, 10))
@pytest.mark.parametrize(("suffix", "endian"), [("jpg", "<"), ("png", ">")])
def test_exif_turns_the_picture(orientation, suffix, endian, seen, tmp_path):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({0x10F: "maker", 0x112: orientation})
    path = tmp_path / f"turned.{suffix}"
    RGB.save(path, exif=exif)
    assert_within(seen(path)[0], ImageOps.exif_transpose(Image.open(path)), 1)


@pytest.mark.parametrize(
    ("size", "options", "box"),
    [
        ((8, 8), [], (8, 0, 32, 24)),
        ((10, 4), [], (0, 4, 40, 20)),
        ((60, 60), [], (8, 0, 32, 24)),
        ((5, 5), ["--crop", "0.5"], (14, 6, 26, 18)),
        ((23, 24), [], (8, 0, 31, 24)),
    ],
)
def test_resizing_keeps_the_middle_and_does_not_alias(size, options, box, seen, rgb_file):
    expected = RGB.resize(size, Image.Resampling.BILINEAR, box)
    assert_within(seen(rgb_file, *options, shape=(1, size[1], size[0], 3))[0], expected, 1)
    assert_within(seen(rgb_file, *options, "--size", f"{size[0]}x{size[1]}")[0], expected, 1)


@pytest.mark.parametrize(
    ("size", "inner", "corner"),
    [((20, 20), (20, 12), (0, 4)), ((31, 9), (15, 9), (8, 0)), ((50, 64), (50, 30), (0, 17))],
)
def test_a_letterbox_or_a_stretch_keeps_the_edges(size, inner, corner, seen, rgb_file):
    shape = (1, size[1], size[0], 3)
    stretched = RGB.resize(size, Image.Resampling.BILINEAR)
    assert_within(seen(rgb_file, "--fit", "stretch", shape=shape)[0], stretched, 1)
    for options, colour in ([], (114, 114, 114)), (["--fill", "1,2,250"], (1, 2, 250)):
        boxed = Image.new("RGB", size, colour)
        boxed.paste(RGB.resize(inner, Image.Resampling.BILINEAR), corner)
        assert_within(seen(rgb_file, "--fit", "letterbox", *options, shape=shape)[0], boxed, 1)


@pytest.mark.parametrize(
    ("shape", "size"), [((1, 12, "width", 3), (20, 12)), ((1, "height", 80, 3), (80, 48))]
)
def test_one_open_side_keeps_the_whole_picture(shape, size, seen, rgb_file):
    """Models that read a line of text have a fixed height."""
    assert_within(seen(rgb_file, shape=shape)[0], RGB.resize(size, Image.Resampling.BILINEAR), 1)


def test_a_mean_in_bytes_is_pointed_out(rgb_file, tmp_path):
    model = save(make_model([node("Neg", "x")], {"x": (np.float32, [3, 2, 2])}), tmp_path)
    finished = cli("run", model, rgb_file, "--mean", "127.5", "--device", "cpu")
    assert "divide both by 255" in finished.stderr


def test_a_letterbox_shows_even_a_line(seen, tmp_path):
    Image.new("RGB", (1000, 1), "red").save(tmp_path / "line.png")
    boxed = seen(tmp_path / "line.png", "--fit", "letterbox", "--fill", "0", shape=(1, 5, 4, 3))
    assert boxed[0, ..., 0].tolist() == [[0] * 4] * 2 + [[255] * 4] + [[0] * 4] * 2


@pytest.mark.parametrize("crop", [1, 0.8])
@pytest.mark.parametrize("fit", ["crop", "letterbox", "stretch"])
def test_the_report_leads_back_to_the_picture(fit, crop, tmp_path):
    """A pixel's red and green are its column and row, so the input shows where it came from."""
    sizes = {"tall.png": [90, 250], "wide.png": [243, 101]}
    for name, (width, height) in sizes.items():
        y, x = np.indices((height, width), np.uint8)
        Image.fromarray(np.stack([x, y, 0 * x], -1)).save(tmp_path / name)
    model = save(make_model([node("Identity", "x")], {"x": (np.uint8, (1, 33, 40, 3))}), tmp_path)
    options = "--fit", fit, "--crop", crop, "--device", "cpu", "--output", tmp_path / "out"
    samples = cli_json("run", model, *(tmp_path / name for name in sizes), *options)["samples"]
    for sample, size in zip(samples, sizes.values(), strict=True):
        (way,) = sample["pictures"]
        assert way.items() >= {"input": "x", "fit": fit, "size": size}.items()
        assert way["input_size"] == [40, 33]
        pixels = np.load(sample["outputs"][0]["file"])[0]
        centres = np.moveaxis(np.indices((33, 40))[::-1], 0, -1) + 0.5
        shown = pixels[..., 2] == 0
        errors = (centres * way["scale"] + way["offset"] - 0.5 - pixels[..., :2])[shown]
        assert np.abs(errors).max() < 1.5
        assert np.abs(errors.mean(axis=0)).max() < 0.3
    alone = "run", model, tmp_path / "wide.png", *options
    assert cli_json(*alone)["pictures"] == samples[1]["pictures"]
    assert f"x: 243 x 101 fitted by {fit} to 40 x 33" in cli(*alone).stdout


@on_each_device
@pytest.mark.parametrize(
    ("shape", "order"),
    [(("n", 3, 24, 40), (2, 0, 1)), ((1, 24, 40, 3), (0, 1, 2)), ((3, 24, 40), (2, 0, 1))],
)
def test_the_layout_is_the_model_s_and_the_values_imagenet_s(shape, order, device, seen, rgb_file):
    expected = (np.asarray(RGB) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    actual = seen(rgb_file, shape=shape, dtype=np.float32, device=device)
    assert actual.ndim == len(shape)
    np.testing.assert_allclose(actual.squeeze(), expected.transpose(order), atol=1e-6)


def test_a_grey_float16_input_with_its_own_normalisation(seen, rgb_file):
    actual = seen(
        rgb_file, "--mean", "0.5", "--std", "0.25", shape=(1, 1, 24, 40), dtype=np.float16
    )
    assert_within((actual[0, 0] * 0.25 + 0.5) * 255, RGB.convert("L"), 1.3)


@on_each_device
def test_a_picture_crosses_as_bytes_and_takes_one_pass(device, rgb_file, tmp_path):
    model = save(make_model([node("Neg", "x")], {"x": (np.float32, (1, 3, 24, 40))}), tmp_path)
    report = cli_json("run", model, rgb_file, "--device", device)
    assert report["runs"][0]["uploaded_bytes"] <= 24 * 40 * 3
    assert report["runs"][0]["kernels"] == report["kernels"] + 1


@on_each_device
def test_pictures_of_different_sizes_stream(device, rgb_file, tmp_path):
    model = save(make_model([node("Identity", "x")], {"x": (np.uint8, (1, 3, 4, 4))}), tmp_path)
    colours = [(10 * i, 255 - i, 7) for i in range(5)]
    files = [tmp_path / f"{i}.png" for i in range(5)]
    for i, file in enumerate(files):
        Image.new("RGB", (3 + i, 9), colours[i]).save(file)
    cli_json("run", model, *files, "--device", device, "--output", tmp_path)
    for i, colour in enumerate(colours):
        assert (colour == np.load(tmp_path / str(i) / "output_0.npy")[0].T).all()


def test_bad_pictures_give_one_line(rgb_file, tmp_path):
    RGB.save(tmp_path / "whole.jpg")
    jpeg = (tmp_path / "whole.jpg").read_bytes()
    frame = jpeg.index(b"\xff\xc0") + 5
    bad = [
        (rgb_file.read_bytes()[:-200], "truncated"),
        (jpeg[:-200], "truncated"),
        (jpeg[:frame] + struct.pack(">HH", 9000, 9000) + jpeg[frame + 4 :], "too short for 9000 x"),
        (png(16000, 16000, 8, 2, []), "too short for 16000 x 16000"),
        (png(20000, 20000, 8, 2, []), "the limit is"),
    ]
    model = save(make_model([node("Neg", "x")], {"x": (np.float32, (1, 3, 8, 8))}), tmp_path)
    for content, words in bad:
        (tmp_path / "bad").write_bytes(content)
        assert_one_line_failure(cli("run", model, tmp_path / "bad"), words)


@pytest.mark.parametrize("like", [(np.float32, (1, 784)), (np.int64, (1, 3, 8, 8))])
def test_an_input_that_is_no_picture_says_so(like, rgb_file, tmp_path):
    model = save(make_model([node("Neg", "x")], {"x": like}), tmp_path)
    assert_one_line_failure(cli("run", model, rgb_file), "is a picture, but input 'x'")
