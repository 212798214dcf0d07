"""What `plan`, `run` and Python say of a budget, and the options that they take for one."""

import json
import pickle
import re

import dunnage
import numpy as np
import pytest
from onnx_support import (
    DEVICES,
    assert_one_line_failure,
    cli,
    cli_json,
    floats,
    make_model,
    node,
    on_each_device,
    save,
)

GPUS = [device for device in DEVICES if device != "cpu"]
SIDE, WIDTH = 96, 32
IMAGE = floats(1, 3, SIDE, SIDE)
SHAPES = {"a": (WIDTH, 3, 3, 3), "b": (WIDTH, WIDTH, 3, 3), "c": (3, WIDTH, 3, 3)}
FLOPS = 2 * SIDE**2 * sum(np.prod(shape) for shape in SHAPES.values())
SPEEDS = {
    "float32_flops": 1e12,
    "float16_flops": 2e12,
    "memory_bytes_per_second": 1e11,
    "bus_bytes_per_second": 1e10,
    "kernel_seconds": 1e-6,
    "copy_bytes_per_second": 1e10,
    "wait_seconds": 1e-5,
}


@pytest.fixture
def filters(tmp_path):
    """Large tensors and small weights."""
    steps = [("x a", "p"), ("p b", "q"), ("q c", "y")]
    nodes = [node("Conv", inputs, result, pads=[1] * 4) for inputs, result in steps]
    weights = {name: floats(*shape) / 8 for name, shape in SHAPES.items()}
    np.save(tmp_path / "x.npy", IMAGE)
    return save(make_model(nodes, {"x": IMAGE}, weights), tmp_path)


@pytest.fixture
def layers(tmp_path):
    """Small tensors, and 2 MiB of weights."""
    names = ["x", *(f"h{i}" for i in range(7)), "y"]
    nodes = [node("MatMul", f"{names[i]} w{i}", names[i + 1]) for i in range(8)]
    weights = {f"w{i}": floats(256, 256, seed=i) / 16 for i in range(8)}
    return save(make_model(nodes, {"x": floats(1, 256)}, weights), tmp_path, "layers.onnx")


def for_a_card(model, *options):
    return cli_json("plan", model, "--profile", "discrete", *options)


def test_a_model_is_planned_for_a_gpu_by_its_name(layers, tmp_path):
    x = {"x": floats(1, 256)}
    report = dunnage.Model(layers, device="cpu").plan(x, profile="rtx4090")
    plan = cli_json("plan", layers, "--profile", "rtx4090")
    for key in ("peak_bytes", "least_budget_bytes", "crossing_bytes"):
        assert getattr(report, key) == plan[key] > 0
    with pytest.raises(ValueError, match=r"the names are .*rtx4090"):
        dunnage.Model(layers, device="cpu").plan(profile="rtx9000")


def test_a_named_gpu_is_planned_for_within_its_memory(tmp_path):
    nodes = [node("Sin", "x", "a"), node("Softmax", "a")]
    model = save(make_model(nodes, {"x": (np.float32, [1 << 20, 1000])}), tmp_path)
    small, large = (cli_json("plan", model, "--profile", name) for name in ("gtx1060", "h100"))
    assert small["fitted"] and small["peak_bytes"] < 3 << 30
    assert not large["fitted"] and large["peak_bytes"] > 3 << 30


def test_with_no_budget_nothing_is_rewritten(filters):
    plan = for_a_card(filters)
    assert not plan["fitted"] and plan["memory_budget_bytes"] is None
    assert plan["peak_bytes"] == plan["whole_peak_bytes"]
    assert 0 <= plan["peak_bytes"] - plan["arena_bytes"] - plan["weights_bytes"] < 2048
    assert [plan[key] for key in ("streamed_bytes", "parked_bytes", "extra_flops")] == [0, 0, 0]
    assert (plan["relative_time"], plan["predicted_seconds"]) == (1, None)
    assert plan["crossing_bytes"] == 2 * IMAGE.nbytes
    assert plan["flops"] == pytest.approx(FLOPS, rel=0.02)
    assert 0 < plan["least_arena_bytes"] <= plan["least_budget_bytes"] < plan["peak_bytes"] / 4

    roomy = for_a_card(filters, "--memory-budget", plan["peak_bytes"])
    assert not roomy["fitted"] and roomy["memory_budget_bytes"] == plan["peak_bytes"]
    assert for_a_card(filters, "--memory-budget", plan["peak_bytes"] - 1)["fitted"]


@on_each_device
@pytest.mark.parametrize(
    "option, least, taken",
    [
        ("--memory-budget", "least_budget_bytes", "peak_bytes"),
        ("--arena-budget", "least_arena_bytes", "arena_bytes"),
    ],
)
def test_the_least_runs_as_planned_and_a_byte_less_is_refused(
    filters, tmp_path, device, option, least, taken
):
    plan, run = ("plan", filters), ("run", filters, tmp_path / "x.npy")
    budget = cli_json(*plan, "--device", device)[least]
    planned, ran = (cli_json(*each, "--device", device, option, budget) for each in (plan, run))
    assert planned["fitted"] and planned[taken] <= budget == planned[least]
    assert {"peak_bytes", "parked_bytes", "extra_flops"} < ran.keys() & planned.keys()
    assert all(ran[key] == planned[key] for key in ran.keys() & planned.keys())

    below = ("--device", device, option, budget - 1)
    assert_one_line_failure(cli(*run, *below), "least", f"is {budget}")
    refused = cli(*plan, *below, "--output", tmp_path / "plan.csv")
    assert refused.returncode == 1 and f"is {budget}" in refused.stderr
    assert ": too small" in refused.stdout and not (tmp_path / "plan.csv").exists()
    assert json.loads(cli(*plan, *below, "--json").stdout)[least] == budget


def test_weights_that_do_not_fit_are_streamed_and_pinned_up_to_the_limit(layers):
    plan = for_a_card(layers, "--memory-budget=1.5MiB")
    assert plan["resident_bytes"] + plan["streamed_bytes"] == 2 << 20
    assert 0 < plan["resident_bytes"] < plan["peak_bytes"] <= 3 << 19
    assert plan["crossing_bytes"] == plan["streamed_bytes"] + 2 * 1024
    assert plan["pinned_bytes"] == plan["streamed_bytes"] and plan["relative_time"] > 1

    options = ("--memory-budget=1.5MiB", "--pinned-limit=300KB")
    limited = for_a_card(layers, *options)
    assert 0 < limited["pinned_bytes"] <= limited["pinned_limit_bytes"] == 300_000
    assert for_a_card(layers, "--memory-budget=1.5MiB", "--pinned-limit=0")["pinned_bytes"] == 0
    text = cli("plan", layers, "--profile", "discrete", *options).stdout
    for title, key in [
        ("Peak", "peak"),
        ("Streamed", "streamed"),
        ("Least budget", "least_budget"),
    ]:
        assert f"\n{title:12} {limited[key + '_bytes']:,} bytes" in text
    assert "of at most 300,000 bytes" in text and "the model is rewritten to fit" in text


def test_a_refusal_says_which_budget_is_too_small(filters):
    refused = cli("plan", filters, "--device=cpu", "--memory-budget=1MB", "--arena-budget=1")
    assert refused.returncode == 1 and "the arena budget is 1 " in refused.stderr
    assert re.findall(r"^(.*udget) .*: (.*)", refused.stdout, re.MULTILINE) == [
        ("Budget", "enough only on its own"),
        ("Arena budget", "too small"),
    ]


@pytest.fixture
def small_card(tmp_path):
    profile = {
        "deviceName": "small",
        "deviceType": "discrete",
        "memoryHeaps": [{"size": 2 << 20, "flags": 1}, {"size": 1 << 30, "flags": 0}],
        "memoryTypes": [{"propertyFlags": 1, "heapIndex": 0}, {"propertyFlags": 6, "heapIndex": 1}],
    }
    (tmp_path / "small.json").write_text(json.dumps(profile))
    return "--profile", tmp_path / "small.json"


def test_a_model_above_the_free_memory_is_fitted_with_a_notice(filters, small_card, tmp_path):
    commands = [("plan", filters)]
    commands += [("run", filters, tmp_path / "x.npy", "--device", gpu) for gpu in GPUS]
    for command in commands:
        finished = cli(*command, *small_card, "--json")
        report = json.loads(finished.stdout)
        assert report["fitted_to_free_memory"] and report["peak_bytes"] < 2 << 20
        assert f"{report['whole_peak_bytes']:,} bytes" in finished.stderr
        assert finished.stderr.count("that the device has free") == 1
    asked = cli("plan", filters, *small_card, "--memory-budget=1MB")
    assert (asked.returncode, asked.stderr) == (0, "")


def test_python_warns_once_where_it_is_called(filters, monkeypatch):
    """No device here can be made to have little free memory, so the library's report is changed."""
    real = dunnage._native.runner_run

    def run(*arguments):
        outputs, figures = real(*arguments)
        return outputs, figures | {"fitted_to_free_memory": True, "memory_budget": 1234}

    monkeypatch.setattr(dunnage._native, "runner_run", run)
    model = dunnage.Model(filters, "cpu")
    with pytest.warns(RuntimeWarning, match="fitted to the 1,234 ") as caught:
        for _ in range(2):
            model.run({"x": IMAGE})
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("device", GPUS)
def test_spills_are_reported_in_bytes(layers, small_card, tmp_path, device):
    np.save(tmp_path / "row.npy", floats(1, 256))
    run = ("run", layers, tmp_path / "row.npy", "--device", device, *small_card)
    report = cli_json(*run, "--memory-budget=1MiB", "--allow-spill")
    assert report["spills"] and 1 << 20 <= report["spilled_bytes"] <= 3 << 19
    assert not report["fitted"]


def test_a_rewrite_that_is_off_raises_the_least(filters, layers):
    assert for_a_card(layers, "--no-rewrite=stream")["least_budget_bytes"] > 2 << 20
    plan = for_a_card(filters, "--no-rewrite=all")
    assert plan["least_budget_bytes"] == plan["peak_bytes"]
    model = dunnage.Model(layers, "cpu", disabled_rewrites=["stream"])
    assert model.plan().least_budget_bytes > 2 << 20


def test_a_product_is_slower_than_its_arithmetic_if_it_cannot_fill_a_gpu(tmp_path):
    """All else takes no time here."""
    speeds = {name: 1e-30 if "seconds" in name else 1e30 for name in SPEEDS}
    speeds["float32_flops"] = 1e12
    listed = ",".join(f"{name}={speed}" for name, speed in speeds.items())

    def slowdown(side):
        inputs = {"a": (np.float32, [side, 8192]), "b": (np.float32, [8192, side])}
        model = save(make_model([node("MatMul", "a b")], inputs), tmp_path)
        plan = for_a_card(model, "--speeds", listed)
        return plan["predicted_seconds"] * speeds["float32_flops"] / plan["flops"]

    assert slowdown(8192) == pytest.approx(1)
    assert slowdown(32) > 2 * slowdown(512) > 2


def test_a_tile_does_not_hold_a_concat_with_the_halo_of_its_skip(tmp_path):
    channels, side, halo = 64, 128, 8
    nodes = [node("Conv", "x widen", "skip"), node("Conv", "skip narrow", "h0")]
    nodes += [node("Conv", f"h{i} blur", f"h{i + 1}", pads=[1] * 4) for i in range(halo)]
    nodes += [node("Conv", f"h{halo} widen", "rest"), node("Concat", "skip rest", "both", axis=1)]
    nodes += [node("Conv", "both mix", "y")]
    weights = {
        "widen": floats(channels, 1, 1, 1),
        "narrow": floats(1, channels, 1, 1),
        "blur": floats(1, 1, 3, 3),
        "mix": floats(1, 2 * channels, 1, 1),
    }
    model = save(make_model(nodes, {"x": floats(1, 1, side, side)}, weights), tmp_path)
    ports, concat = 2 * side**2 * 4, (4 + 2 * halo) ** 2 * 2 * channels * 4  # Of 1,024 tiles.
    plan = for_a_card(model, "--no-rewrite=park", "--no-rewrite=recompute")
    assert plan["least_arena_bytes"] < ports + concat * 3 // 4


def test_speeds_come_from_a_list_a_file_or_the_report_of_doctor(filters, tmp_path):
    (tmp_path / "a=b.json").write_text(json.dumps(SPEEDS))
    (tmp_path / "doctor.json").write_text(json.dumps({"agrees": True, "speeds": SPEEDS}))
    files = [tmp_path / "a=b.json", tmp_path / "doctor.json"]
    listed = ",".join(f"{name}={speed}" for name, speed in SPEEDS.items())
    times = {
        cli_json("plan", filters, "--device=cpu", "--speeds", given)["predicted_seconds"]
        for given in [listed, *files]
    }
    model = dunnage.Model(filters, "cpu")
    for given in [SPEEDS, dunnage.Speeds(**SPEEDS), *files]:
        times.add(model.plan(speeds=given).predicted_seconds)
    time = min(times)
    assert max(times) == pytest.approx(time)
    assert FLOPS / 1e12 < time < 10 * FLOPS / 1e12

    slower = {name: speed * (2 if "seconds" in name else 0.5) for name, speed in SPEEDS.items()}
    assert model.plan(speeds=slower).predicted_seconds == pytest.approx(2 * time)


@pytest.mark.parametrize(
    "option, word",
    [
        ("--speeds=flops=1", "float32_flops"),
        ("--speeds=kernel_seconds=0", "above 0"),
        ("--speeds=kernel_seconds=nan", "above 0"),
        ("--speeds=bus_bytes_per_second=12GB", "12GB"),
        ("--speeds=kernel_seconds=1,", "NAME=NUMBER"),
        ("--no-rewrite=fuse", "tile, stream"),
        ("--arena-budget=0", "more than 0"),
    ],
)
def test_wrong_usage(filters, option, word):
    assert_one_line_failure(cli("plan", filters, option), word, status=2)


@pytest.mark.parametrize(
    "text, word",
    [('{"bus": 1}', "'bus' is no speed"), ('{"float32_flops": "1"}', "above 0"), ("[1]", "speeds")],
)
def test_a_bad_file_of_speeds_is_named(filters, tmp_path, text, word):
    (tmp_path / "bad.json").write_text(text)
    assert_one_line_failure(cli("plan", filters, "--speeds", tmp_path / "bad.json"), "bad.j", word)
    with pytest.raises(ValueError, match=f"bad.json.*{word}"):
        dunnage.Model(filters, "cpu", speeds=tmp_path / "bad.json")


@pytest.mark.parametrize(
    "options, error",
    [
        ({"memory_budget": -1}, ValueError),
        ({"arena_budget": "1MB"}, TypeError),
        ({"pinned_limit": -1}, ValueError),
        ({"disabled_rewrites": ["fuse"]}, ValueError),
        ({"speeds": 3}, TypeError),
    ],
)
def test_python_names_a_bad_option(filters, options, error):
    for make in (
        lambda: dunnage.Model(filters, "cpu", **options),
        lambda: dunnage.fuse(abs, **options),
    ):
        with pytest.raises(error, match=next(iter(options))):
            make()


@on_each_device
def test_python_reports_what_the_command_does(filters, device):
    whole = dunnage.Model(filters, device)
    budget = whole.plan().peak_bytes // 3
    printed = cli_json("plan", filters, "--device", device, "--memory-budget", budget)
    plan = whole.plan(memory_budget=budget)
    figures = vars(pickle.loads(pickle.dumps(plan)))
    assert {"least_budget_bytes", "least_arena_bytes", "peak_bytes"} < figures.keys()
    for name in "memory_budget", "arena_budget", "pinned_limit":
        figures[f"{name}_bytes"] = figures.pop(name)
    assert plan.fitted and figures == pytest.approx({key: printed[key] for key in figures})

    model = pickle.loads(pickle.dumps(dunnage.Model(filters, device, memory_budget=budget)))
    np.testing.assert_array_equal(model.run({"x": IMAGE})["y"], whole.run({"x": IMAGE})["y"])
    assert model.report == plan and model.report.least_budget_bytes is None
    with pytest.raises(MemoryError, match=f"is {plan.least_budget_bytes}"):
        whole.plan(memory_budget=plan.least_budget_bytes - 1)


def test_a_later_shape_counts_the_weights_that_it_shares():
    nodes = [node("MatMul", "x up", "wide"), node("MatMul", "wide down")]
    weights = {"up": floats(64, 1024), "down": floats(1024, 64)}
    source = make_model(nodes, {"x": (np.float32, ["rows", 64])}, weights).SerializeToString()
    model = dunnage.Model(source, "cpu", memory_budget=2 << 20)
    for rows in 16, 1024:
        model.run({"x": floats(rows, 64)})
        report = model.report
        assert report.fitted == (rows > 16) and report.weights_bytes >= 1 << 19
        assert report.arena_bytes + report.weights_bytes <= report.peak_bytes <= 2 << 20


@on_each_device
def test_a_fused_function_takes_a_budget(device):
    def layer(x, up, down):
        return dunnage.matmul(dunnage.matmul(x, up), down)

    shapes = [(1024, 8), (8, 256), (256, 8)]
    arguments = [dunnage.asarray(floats(*shape), device=device) for shape in shapes]
    fitted = dunnage.fuse(arena_budget=200_000)(layer)
    report = fitted.report(*arguments)
    assert report.fitted and report.arena_bytes <= 200_000 < report.whole_arena_bytes
    np.testing.assert_array_equal(fitted(*arguments).numpy(), layer(*arguments).numpy())
