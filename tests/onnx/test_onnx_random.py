"""The random ops: their distributions, and what decides their values."""

import math
import pickle

import dunnage
import numpy as np
import pytest
from onnx import TensorProto
from onnx_forms import f32, form, run
from onnx_support import DEVICES, cli, floats, make_model, node, save

COUNT = 100_000
ZEROS = np.zeros(COUNT, np.float32)


def assert_distributed(samples, cumulative):
    """Kolmogorov and Smirnov's test, at one in a thousand."""
    shares = cumulative(np.sort(samples.ravel()).astype(np.float64))
    assert np.abs(shares - np.arange(samples.size) / samples.size).max() < 1.95 / samples.size**0.5


def assert_share(hits, chance):
    assert abs(hits.mean() - chance) <= 4 * math.sqrt(chance * (1 - chance) / hits.size)


def opened(model, device="cpu", **options):
    return dunnage.Model(model.SerializeToString(), device=device, **options)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_uniform_and_normal_values_have_their_distributions(dtype):
    like = ZEROS.astype(dtype).reshape(4, -1)
    (unit,) = run(*form("RandomUniformLike", 22, like), "cpu")
    (wide,) = run(*form("RandomUniformLike", 7, like, low=-2.0, high=6.0), "cpu")
    (normal,) = run(*form("RandomNormalLike", 7, like, mean=1.0, scale=3.0), "cpu")
    assert {(y.dtype, y.shape) for y in (unit, wide, normal)} == {(like.dtype, like.shape)}
    assert 0 <= unit.min() <= unit.max() < 1
    assert_distributed(unit, lambda x: x)
    assert_distributed(wide, lambda x: (x + 2) / 8)
    assert_distributed(normal, np.vectorize(lambda x: math.erfc((1 - x) / 18**0.5) / 2))


def test_choices_have_their_chances():
    (hits,) = run(
        *form("Bernoulli", 15, f32([0], [0.3], [1]) + ZEROS, dtype=TensorProto.BOOL), "cpu"
    )
    for row, chance in zip(hits, (0, 0.3, 1), strict=True):
        assert_share(row, chance)

    chances = np.array([[0.1, 0, 0.2, 0.7, 0], [0, 0, 0, 0.5, 0.5]])
    with np.errstate(divide="ignore"):
        scores = np.log(chances).astype(np.float32) + 200
    (classes,) = run(*form("Multinomial", 7, scores, sample_size=COUNT), "cpu")
    assert classes.dtype == np.int32
    for (row, chosen), chance in np.ndenumerate(chances):
        assert_share(classes[row] == chosen, chance)

    x = floats(COUNT)
    y, kept = run(*form("Dropout", 13, x, np.float32(0.75), np.True_, outputs="y z", seed=1), "cpu")
    assert_share(kept, 0.25)
    np.testing.assert_array_equal(y, np.where(kept, 4 * x, 0))


def test_runs_nodes_seeds_and_neighbours_are_independent():
    nodes = [node("RandomNormal", "", name, shape=[COUNT]) for name in "ab"]
    source = make_model(nodes, {}, outputs="a b")
    models = [opened(source, seed=seed) for seed in (0, 1)]
    draws = [y for model in models for _ in range(3) for y in model.run({}).values()]
    draws += [np.roll(draws[0], distance) for distance in (1, 2, 4096)]
    assert np.abs(np.corrcoef(draws) - np.eye(len(draws))).max() < 4.5 / COUNT**0.5


def test_a_seed_decides_the_runs_whatever_their_shapes(tmp_path):
    source = make_model([node("RandomUniformLike", "x")], {"x": ("f4", ["n"])})

    def runs(model):
        return [model.run({"x": ZEROS[:size]})["y"][:3].tolist() for size in (3, 4, 3, 0)]

    first = runs(opened(source, seed=2**63 + 5))
    assert len(set(map(tuple, first))) == 4
    assert runs(pickle.loads(pickle.dumps(opened(source, seed=2**63 + 5)))) == first
    for device in DEVICES:
        assert runs(opened(source, device, seed=2**63 + 5)) == first

    np.save(tmp_path / "x.npy", ZEROS[:3])
    files = save(source, tmp_path), tmp_path / "x.npy"
    cli("run", *files, "--seed", 7, "--device", "cpu", "--output", tmp_path / "out")
    assert np.load(tmp_path / "out/output_0.npy").tolist() == runs(opened(source, seed=7))[0]
    with pytest.raises(ValueError, match="seed is -1"):
        opened(source, seed=-1)


def test_nodes_with_one_seed_draw_alike():
    seeds = {"a": 1.0, "b": 1.0, "c": 2.0}
    nodes = [node("RandomUniform", "", name, shape=[9], seed=seed) for name, seed in seeds.items()]
    a, b, c = opened(make_model(nodes, {}, outputs="a b c")).run({}).values()
    assert a.tolist() == b.tolist() != c.tolist()


def test_runs_with_a_state_draw_as_plain_ones_do():
    nodes = [node("RandomUniformLike", "x"), node("Add", "so_far y", "total")]
    source = make_model(nodes, {"x": ZEROS[:8], "so_far": ZEROS[:8]}, outputs="y total")
    plain, model = opened(source, seed=3), opened(source, seed=3)
    state = model.state({"so_far": "total"})
    for _ in range(3):
        expected = plain.run({"x": ZEROS[:8], "so_far": ZEROS[:8]})["y"]
        np.testing.assert_array_equal(model.run({"x": ZEROS[:8]}, state=state)["y"], expected)


def test_each_call_in_a_fused_function_draws_anew():
    model = opened(form("RandomUniformLike", 22, ZEROS[:8])[0])
    twice = dunnage.fuse(lambda x: [model.run_on_device({"x0": x})["y"] for _ in range(2)])
    x = dunnage.asarray(ZEROS[:8], device="cpu")
    assert len({tuple(y.numpy()) for _ in range(2) for y in twice(x)}) == 4


def test_what_is_counted_of_a_draw_is_drawn_anew():
    nodes = [
        node("RandomUniform", "", "u", shape=[1000]),
        node("Round", "u", "hits"),
        node("NonZero", "hits"),
    ]
    model = opened(make_model(nodes, {}))
    assert not np.array_equal(model.run()["y"], model.run()["y"])
