"""Fused functions that update state, and whose arguments and results are nested."""

import dataclasses
import types
from typing import NamedTuple

import dunnage
import numpy as np
import pytest
from reference import assert_same


def tensor(values, device):
    return dunnage.asarray(np.float32(values), device=device)


def test_an_argument_is_updated_in_place_and_nothing_is_returned(device):
    traced = []

    @dunnage.fuse
    def blend(before, mean, x):
        traced.append(1)
        mean += (x - mean) * before

    half, x = tensor(0.5, device), tensor([4, 8], device)
    first, second = tensor([0, 0], device), tensor([2, 2], device)
    for mean in first, second, first:
        assert blend(half, mean, x) is None
    assert_same(first, [3, 6])
    assert_same(second, [3, 5])
    assert_same(x, [4, 8])
    assert len(traced) == 1


def test_a_method_updates_its_own_object(device):
    class Total:
        def __init__(self, start):
            self.value = tensor(start, device)

        @dunnage.fuse
        def add(self, x):
            self.value += x

    first, second, x = Total([0]), Total([10]), tensor([2], device)
    for total in first, second, first:
        total.add(x)
    assert (first.value.item(), second.value.item()) == (4, 12)
    assert Total.add.report(first, x).kernels == 1


def test_an_update_joins_the_kernel_that_computes_it(device):
    @dunnage.fuse
    def add_squares(total, x):
        total += x * x

    report = add_squares.report(tensor([1, 2], device), tensor([3, 4], device))
    assert (report.kernels, report.arena_bytes) == (1, 0)


def shift(ring, x, total):
    oldest = ring[0].copy()
    total[::-1] += oldest
    ring[:-1] = ring[1:]
    ring[-1] = x
    return oldest, ring


def test_views_are_updated_as_the_plain_function_would(device):
    def run(function):
        whole = tensor(np.arange(20).reshape(4, 5), device)
        total, results = tensor([0, 0, 0], device), []
        for step in range(3):
            results += function(whole[::-1, 1::2], tensor([step, -step], device), total[1:])
            results[-1] = results[-1].copy()
        return [whole, total, *results]

    for actual, expected in zip(run(dunnage.fuse(shift)), run(shift), strict=True):
        assert_same(actual, expected.numpy())


class Cell(NamedTuple):
    h: dunnage.Tensor
    gain: int


def test_dicts_lists_and_keywords_go_in_and_out(device):
    traced = []

    @dunnage.fuse
    def apply(inputs, *, layers):
        traced.append(1)
        y = inputs["x"]
        for cell in layers:
            y = y * cell.gain + cell.h
        return {"y": y, "more": [Cell(-y, len(layers)), None]}

    h = tensor([1, 2], device)
    for x, gain in (1, 2), (5, 2), (5, 3):
        got = apply({"x": tensor([x, 0], device)}, layers=[Cell(h, gain), Cell(h * 2, 1)])
        assert_same(got["y"], [x * gain + 3, 6])
        assert_same(got["more"][0].h, [-x * gain - 3, -6])
        assert (got["more"][0].gain, got["more"][1]) == (2, None)
    assert len(traced) == 2


def test_what_it_stores_in_a_dict_or_a_list_stays(device):
    @dunnage.fuse
    def step(state, x):
        state["count"] += 1
        state["h"] = state["h"] * 2 + x
        state["history"].append(state.pop("last", x))
        return state

    count, h, last, x = (tensor([value], device) for value in (0, 1, 7, 3))
    state = {"count": count, "h": h, "last": last, "history": []}
    history = state["history"]
    for _ in range(3):
        assert step(state, x) is state
    assert list(state) == ["count", "h", "history"]
    assert state["count"] is count
    assert state["history"] is history
    assert [each.item() for each in (count, h, state["h"], *history)] == [3, 1, 29, 7, 3, 3]


def test_one_tensor_given_twice_is_one_state(device):
    @dunnage.fuse
    def bump(a, b):
        a += 1
        return b * 10

    x, y = tensor([1], device), tensor([1], device)
    assert_same(bump(x, y), [10])
    assert_same(bump(y, y), [20])


def test_captured_tensors_are_updated_without_any_argument(device):
    clock = tensor([0], device)

    @dunnage.fuse(device=device)
    def tick(amount):
        clock[...] += amount

    tick(2), tick(2), tick(amount=1)
    assert_same(clock, [5])
    assert dunnage.fuse(lambda x: None)(clock) is None
    with pytest.raises(TypeError, match="give fuse a device"):
        dunnage.fuse(lambda: clock + 1)()
    with pytest.raises(ValueError, match="an argument is on"):
        tick(dunnage.ones(1, device=dunnage.Device("cpu")))


def test_states_and_a_cache_are_bound_in_any_order(device):
    cache = dunnage.Cache(1, 1, 2, dtype="float32", device=device)

    @dunnage.fuse
    def record(late, state, early):
        early += 1
        state["cache"].keys(0)[0, 0, 0] = early
        late[...] = early * 2

    late, early = tensor([0, 0], device), tensor([1, 2], device)
    cache.extend([sequence := cache.sequence()])
    record(late, {"cache": cache}, early)
    assert_same(cache.keys(0)[0, 0, 0], [2, 3])
    assert_same(late, [4, 6])
    del sequence


def test_a_tuple_with_no_hash_is_a_container(device):
    class Factors(tuple):
        __hash__ = None

    scale = dunnage.fuse(lambda x, factors: x * factors[0])
    assert_same(scale(tensor([1, 2], device), Factors([3])), [3, 6])


def test_a_refused_call_changes_nothing(device):
    @dunnage.fuse
    def add(state, x):
        state["sum"] += x
        state["last"] = -x

    whole = tensor([1, 2, 3], device)
    state = {"sum": whole[:2]}
    with pytest.raises(ValueError, match=r"argument 0\['sum'\].* overlaps another"):
        add(state, whole[1:])
    with pytest.raises(ValueError, match="elements overlap"):
        add({"sum": dunnage.broadcast_to(whole[0], (3,))}, whole)
    with pytest.raises(TypeError, match="mappingproxy, which cannot be changed"):
        add(types.MappingProxyType(state), tensor([1, 1], device))
    with pytest.raises(TypeError, match="a result is a SimpleNamespace"):
        dunnage.fuse(lambda x: types.SimpleNamespace(y=-x))(whole)
    holder = dataclasses.make_dataclass("Holder", ["items"], frozen=True)
    with pytest.raises(TypeError, match="an argument is a Holder"):
        add(holder([]), whole)
    assert list(state) == ["sum"]
    assert_same(whole, [1, 2, 3])


def test_a_read_only_array_is_not_updated():
    array = np.ones(2, np.float32)
    array.flags.writeable = False
    with pytest.raises(ValueError, match=r"read.only"):
        dunnage.fuse(lambda x: dunnage.add(x, 1, out=x))(dunnage.from_dlpack(array, device="cpu"))
    assert array.tolist() == [1, 1]
