"""dunnage.plan and check_plan pass every input and output. The planner has tests of its own."""

import sys
import threading

import dunnage
import numpy as np
import pytest
from dunnage import PlanBuffer, PlanGap

CHAIN = [(0, 2, 3072), (1, 3, 1024), (2, 4, 2048)]


def hard_problem():
    rng = np.random.default_rng(0)
    lower = rng.integers(0, 100, 300)
    return np.stack([lower, lower + rng.integers(1, 30, 300), rng.integers(1, 1000, 300)], 1)


def test_a_plan_and_its_figures():
    plan = dunnage.plan(CHAIN)
    assert (plan.arena_bytes, plan.lower_bound_bytes, plan.no_reuse_bytes) == (4096, 4096, 6144)
    assert (plan.verdict, plan.optimal) == ("fits", True)
    assert dunnage.check_plan(CHAIN, plan.offsets).arena_bytes == 4096
    assert dunnage.plan(np.array(CHAIN)) == dunnage.plan(iter(CHAIN)) == plan
    assert dunnage.plan([]).offsets == dunnage.check_plan([], []).offsets == ()


def test_each_constraint_holds():
    pair = [(0, 1, 10), (0, 1, 10)]
    assert sorted(dunnage.plan(pair, alignment=64).offsets) == [0, 64]
    assert sorted(dunnage.plan(pair, largest_block=16).offsets) == [0, 16]
    assert dunnage.plan([PlanBuffer(0, 1, 4, pin=1), PlanBuffer(0, 1, 4, 7)]).offsets == (1, 7)
    assert dunnage.plan(pair, capacity=19).verdict == "impossible"
    for gap, arena in ((2, 4), 10), (PlanGap(2, 4, kept_from=0, kept_to=3), 13):
        assert dunnage.plan([PlanBuffer(0, 6, 10, gaps=[gap]), (2, 4, 10)]).arena_bytes == arena


def test_effort_hints_and_time_bound_the_search():
    problem = hard_problem()
    quick, better = (dunnage.plan(problem, effort=effort) for effort in (1, 20_000_000))
    assert quick.arena_bytes > better.arena_bytes
    assert quick.steps < better.steps
    assert dunnage.plan(problem, effort=1, capacity=better.arena_bytes).verdict == "not_found"
    hinted = [PlanBuffer(*row, hint=at) for row, at in zip(problem, better.offsets, strict=True)]
    assert dunnage.plan(hinted, effort=1).arena_bytes <= better.arena_bytes
    assert dunnage.plan(problem, time_limit=1e-9).arena_bytes > better.arena_bytes


def test_other_threads_run_during_a_search():
    """With switches put off, this thread goes on before the other ends only if that gave way."""
    plans = []
    search = threading.Thread(target=lambda: plans.append(dunnage.plan(problem, effort=10**8)))
    problem, interval = hard_problem().tolist(), sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        search.start()
        ended = bool(plans)
    finally:
        sys.setswitchinterval(interval)
    search.join()
    assert plans
    assert not ended


def test_an_invalid_plan_names_its_buffers():
    named = [PlanBuffer(0, 2, 8, name="first"), PlanBuffer(1, 3, 8, name="zweite Größe")]
    with pytest.raises(ValueError, match=r"first.*Größe|Größe.*first"):
        dunnage.check_plan(named, [0, 4])
    for options in {"alignment": 16}, {"capacity": 15}, {"largest_block": 12}:
        with pytest.raises(ValueError):
            dunnage.check_plan(named, [0, 8], **options)
    with pytest.raises(ValueError, match="1 offsets for 2 buffers"):
        dunnage.check_plan(named, [0])


def test_bad_input_names_its_cause():
    for kind, words, buffers, options in (
        (ValueError, "buffer 1: size is -1", [(0, 1, 1), (0, 1, -1)], {}),
        (TypeError, "buffer 0: .*float", [(0, 1, 1.5)], {}),
        (TypeError, "buffer 0: .*size", [(0, 1)], {}),
        (ValueError, "pin 0 and the hint 1", [PlanBuffer(0, 1, 1, pin=0, hint=1)], {}),
        (ValueError, "backwards", [PlanBuffer(2, 1, 1, name="backwards")], {}),
        (ValueError, "capacity is 0", CHAIN, {"capacity": 0}),
        (ValueError, "time_limit is nan", CHAIN, {"time_limit": np.nan}),
    ):
        with pytest.raises(kind, match=words):
            dunnage.plan(buffers, **options)
