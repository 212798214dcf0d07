"""`--format png`, and pictures under a memory budget."""

import os

import ml_dtypes
import numpy as np
import pytest
from onnx_support import cli, cli_json, make_model, node, on_each_device, save
from PIL import Image

PIXELS = np.random.default_rng(1).integers(0, 256, (24, 40, 3), np.uint8)
FIRST, LAST = (1, 3, "h", "w"), (1, "h", "w", 3)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PIXELS).save("photo.png")


def run(*arguments, device="cpu"):
    return cli_json("run", *arguments, "--device", device, "--output", "out")


def picture_from(*arguments, **options):
    run(*arguments, "--format", "png", **options)
    return np.asarray(Image.open("out/output_0.png"))


def identity(folder, dtype, shape):
    return save(make_model([node("Identity", "x")], {"x": (dtype, shape)}), folder)


@pytest.mark.parametrize("options", ["", "--mean 0.4,0.5,0.6 --std 0.2,0.3,0.4", "--std 0.00392"])
@pytest.mark.parametrize(
    ("dtype", "shape"), [(np.float32, FIRST), (np.float16, LAST), (np.uint8, FIRST[1:])]
)
def test_a_picture_comes_back_as_it_went_in(dtype, shape, options, tmp_path):
    model = identity(tmp_path, dtype, shape)
    np.testing.assert_array_equal(picture_from(model, "photo.png", *options.split()), PIXELS)


@pytest.mark.parametrize("size", [(1, 1), (3, 7), (7, 3), (3, 3), (1, 5)])
@pytest.mark.parametrize("shape", [FIRST, LAST])
def test_a_tiny_picture_keeps_its_layout(shape, size, tmp_path):
    pixels = PIXELS[: size[0], : size[1]]
    Image.fromarray(pixels).save("tiny.png")
    model = identity(tmp_path, np.float32, shape)
    np.testing.assert_array_equal(picture_from(model, "tiny.png"), pixels)


def test_the_model_sees_zero_to_one(tmp_path):
    model = save(make_model([node("Mul", "x x")], {"x": (np.float32, FIRST)}), tmp_path)
    np.testing.assert_array_equal(picture_from(model, "photo.png"), np.rint(PIXELS**2.0 / 255))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.float32([-np.inf, -1, np.nan, 0.5, 0.999, 7, np.inf]), [0, 0, 0, 128, 255, 255, 255]),
        (np.int64([-5, 1, 200, 2**40]), [0, 1, 200, 255]),
        (np.array([True, False]), [255, 0]),
    ],
)
def test_values_are_clamped_to_bytes(values, expected, tmp_path):
    np.save("grey.npy", values.reshape(1, 1, 1, -1))
    model = identity(tmp_path, values.dtype, None)
    assert picture_from(model, "grey.npy").tolist() == [expected]


def test_an_output_that_is_no_picture_is_kept_as_npy(tmp_path):
    nodes = [node("Identity", "x"), node("Flatten", "x", "row")]
    model = save(make_model(nodes, {"x": (np.float32, FIRST)}, outputs="y row"), tmp_path)
    finished = cli("run", model, "photo.png", "--device=cpu", "--output=out", "--format=png")
    assert "'row' does not have the shape of a picture" in finished.stderr
    assert sorted(path.name for path in tmp_path.glob("out/*")) == ["output_0.png", "output_1.npy"]
    assert np.load("out/output_1.npy").shape == (1, PIXELS.size)


@on_each_device
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        (np.float32, FIRST),
        (np.float16, LAST),
        (ml_dtypes.bfloat16, (1, "h", "w")),
        (np.float64, FIRST),
        (np.uint8, FIRST),
    ],
)
def test_a_budget_changes_no_bit_of_the_input(dtype, shape, device, tmp_path):
    model = identity(tmp_path, dtype, shape)
    run(model, "photo.png", device=device)
    expected = np.load("out/output_0.npy")
    run(model, "photo.png", "--memory-budget", "8MB", device=device)
    np.testing.assert_array_equal(np.load("out/output_0.npy"), expected, strict=True)


def upscaler(folder):
    weights = {"w": np.repeat(np.eye(3, dtype=np.float32), 4, axis=0)[..., None, None]}
    nodes = [node("Conv", "x w", "deep"), node("DepthToSpace", "deep", blocksize=2, mode="CRD")]
    return save(make_model(nodes, {"x": (np.float32, FIRST)}, weights), folder)


@on_each_device
def test_only_the_program_takes_the_budget(device, tmp_path):
    """What is left beside it would hold neither a picture's bytes nor a stream's slots."""
    large = np.tile(PIXELS, (15, 10, 1))
    (tmp_path / "in").mkdir()
    for name, pixels in {"a": large, "b": ~large}.items():
        Image.fromarray(pixels).save(f"in/{name}.png")
    model = upscaler(tmp_path)
    arena = cli_json("plan", model, "--dim=h=360", "--dim=w=400", "--device", device)["arena_bytes"]
    options = "--memory-budget", arena + large.size * 3 // 4, "--strict-memory"
    expected = large.repeat(2, axis=0).repeat(2, axis=1)
    assert (picture_from(model, "in/a.png", *options, device=device) == expected).all()
    run(model, "in", *options, "--format", "png", "--keep-names", device=device)
    assert (np.asarray(Image.open("out/a.png")) == expected).all()
    assert (np.asarray(Image.open("out/b.png")) == ~expected).all()


@on_each_device
def test_pictures_that_exceed_the_budget_are_upscaled_exactly(device, tmp_path):
    (tmp_path / "in").mkdir()
    tilings = [(8, 6), (9, 4), (9, 4), (5, 9), (8, 6)][: None if device == "cpu" else 2]
    pictures = [np.tile(PIXELS + i, (*tiles, 1)) for i, tiles in enumerate(tilings)]
    for i, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(f"in/{i}.png")
    options = "--memory-budget", "600KB", "--strict-memory", "--format", "png", "--keep-names"
    for given, count in (["in/0.png", "--repeat", 2], 1), (["in"], len(pictures)):
        assert run(upscaler(tmp_path), *given, *options, device=device)["parked_bytes"] > 1_000_000
        for i, pixels in enumerate(pictures[:count]):
            expected = pixels.repeat(2, axis=0).repeat(2, axis=1)
            np.testing.assert_array_equal(Image.open(f"out/{i}.png"), expected)
            os.remove(f"out/{i}.png")
