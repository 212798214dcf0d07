"""Control flow, sequences, and models that are cut into several programs."""

import signal

import dunnage
import numpy as np
import onnx
import pytest
from onnx import helper, parser
from onnx_flow import HALVING, agree, count, flag, load, with_weights
from onnx_support import (
    assert_matches,
    assert_one_line_failure,
    cli,
    cli_json,
    floats,
    on_each_device,
    parse_model,
    reference_session,
    save,
)

# ---- Branches ----

BY_INPUT = with_weights(
    """g (float[n, 32] x, bool c) => (float[n, 32] y) {
        h = Relu(x)
        y = If(c) <
            then_branch = a () => (float[n, 32] t) { u = MatMul(h, w)  t = Neg(u) },
            else_branch = b () => (float[n, 32] t) { u = MatMul(x, w)  t = Add(u, h) }>
    }""",
    w=floats(32, 32),
)

BY_DATA = with_weights(
    """g (float[n, 32] x) => (float[n, m] y, float[n, 32] h) {
        v = Transpose(w)
        h = MatMul(x, v)
        total = ReduceSum<keepdims = 0>(h)
        zero = Constant<value = float {0}>()
        c = Greater(total, zero)
        y = If(c) <
            then_branch = a () => (float[n, 32] t) { t = MatMul(h, v) },
            else_branch = b () => (float[n, m] t) {
                top = ReduceMax<keepdims = 0>(h)
                limit = Constant<value = float {50}>()
                d = Less(top, limit)
                t = If(d) <
                    then_branch = c () => (float[n, 64] r) { r = Concat<axis = 1>(h, x) },
                    else_branch = d () => (float[n, 32] r) { r = Identity(x) }>
            }>
    }""",
    w=floats(32, 32),
)


@on_each_device
def test_a_branch_on_an_input_is_inlined_and_shares_its_weights(device):
    feeds = [{"x": floats(4, 32), "c": flag(c)} for c in (True, False, True, False)]
    model = agree(BY_INPUT, feeds, device)
    assert model.compilations == 2
    assert model.report.weights_bytes < 2 * 32 * 32 * 4


@on_each_device
def test_nested_branches_on_data(device):
    inputs = [scale * floats(4, 32) for scale in (1, -1, 100, -100)]
    model = agree(BY_DATA, [{"x": x} for x in inputs], device)
    before = model.compilations
    assert {model.run({"x": 0.9 * x})["y"].shape for x in inputs} == {(4, 32), (4, 64)}
    assert model.compilations == before


def test_a_branch_on_a_shape_is_one_program():
    graph = parse_model("""g (float[n, 3] x) => (float[m] y) {
        n = Shape<end = 1>(x)
        one = Constant<value = int64[1] {1}>()
        c = Equal(n, one)
        y = If(c) <
            then_branch = a () => (float[1] t) { t = ReduceMax<keepdims = 0>(x, one) },
            else_branch = b () => (float[n] t) { t = ReduceSum<keepdims = 0>(x, one) }>
    }""")
    model = agree(graph, [{"x": floats(1, 3)}, {"x": floats(5, 3)}])
    assert model.compilations == 2
    assert model.plan(dims={"n": 5}).kernels == 1
    fused = dunnage.fuse(lambda x: model.run_on_device({"x": x})["y"])
    assert_matches(fused(dunnage.asarray(floats(5, 3), device="cpu")).numpy(), floats(5, 3).sum(1))


def test_what_needs_a_cut_cannot_be_planned_or_fused():
    with pytest.raises(
        dunnage.UnsupportedError, match=r"'c' must come from the device.*can be run"
    ):
        load(BY_DATA).plan(dims={"n": 4})
    with pytest.raises(dunnage.UnsupportedError, match="the input 'c' decides"):
        load(BY_INPUT).plan(dims={"n": 4})


# ---- Loops ----

RECURRENCE = with_weights(
    """g (float[t, 32] x, float[32] first, int64 n) => (float[32] last, float[t, 32] all) {
        last, all = Loop(n, "", first) <body = b (int64 i, bool c, float[32] h)
            => (bool d, float[32] next, float[32] seen) {
            row = Gather(x, i)
            product = MatMul(h, w)
            sum = Add(product, row)
            next = Tanh(sum)
            seen = Neg(h)
            d = Identity(c)
        }>
    }""",
    w=floats(32, 32) / 8,
)


def steps(n):
    return {"x": floats(400, 32), "first": floats(32), "n": count(n)}


@on_each_device
def test_a_counted_loop_is_unrolled_if_short_and_else_one_program(device):
    model = agree(RECURRENCE, [steps(3)], device)
    assert model.compilations == 1
    model = agree(RECURRENCE, [steps(n) for n in (300, 0, 1, 250, 2)], device)
    assert model.compilations <= 3


@on_each_device
def test_a_loop_ends_when_its_data_says(device):
    model = agree(HALVING, [{"x": floats(100) * 4.0**k} for k in range(6)], device)
    assert model.compilations == 2


GROWING = parse_model("""g (float[16, 8] x, int64 n) => (float[m, 8] y, float[k] sums) {
    zero = Constant<value = int64[1] {0}>()
    one = Constant<value = int64[1] {1}>()
    start = Slice(x, zero, one)
    total = ReduceSum<keepdims = 0>(x)
    always = Equal(total, total)
    y, sums = Loop(n, always, start) <body = b (int64 i, bool c, float[m, 8] v)
        => (bool d, float[l, 8] w, float s) {
        from = Unsqueeze(i, zero)
        to = Add(from, one)
        row = Slice(x, from, to)
        mean = ReduceMean(v, zero)
        new = Add(row, mean)
        w = Concat<axis = 0>(v, new)
        s = ReduceSum<keepdims = 0>(w)
        d = Equal(s, s)
    }>
}""")


@on_each_device
def test_a_loop_whose_shapes_change_does_not_compile_in_each_turn(device):
    model = agree(GROWING, [{"x": floats(16, 8), "n": count(n)} for n in (16, 9)], device)
    assert model.compilations <= 6


def test_nested_loops_with_outer_values_a_branch_and_swapped_results():
    graph = parse_model("""g (float[20] x, int64 n)
        => (float[20] p, float[20] q, float[k, 20] all) {
        minus = Neg(x)
        p, q, all = Loop(n, "", x, minus) <body = outer (int64 i, bool c, float[20] a, float[20] b)
            => (bool c2, float[20] b2, float[20] a2, float[20] seen) {
            a2 = Loop(i, "", a) <body = inner (int64 j, bool d, float[20] v)
                => (bool d2, float[20] w) {
                two = Constant<value = int64 {2}>()
                rest = Mod(j, two)
                odd = Cast<to = 9>(rest)
                w = If(odd) <then_branch = t () => (float[20] r) { r = Add(v, x) },
                             else_branch = e () => (float[20] r) { s = Sin(v)  r = Sub(s, b) }>
                d2 = Identity(d)
            }>
            b2 = Identity(b)
            seen = Identity(a)
            c2 = Identity(c)
        }>
    }""")
    agree(graph, [{"x": floats(20), "n": count(n)} for n in (4, 1, 9, 30, 5)])


def test_a_loop_of_extents_decides_a_shape():
    graph = parse_model("""g (float[n] x) => (float[a, b] y) {
        n = Shape(x)
        one = Constant<value = int64[1] {1}>()
        yes = Constant<value = bool {1}>()
        rows = Loop("", yes, one) <body = b (int64 i, bool c, int64[1] v) => (bool d, int64[1] w) {
            w = Add(v, v)
            square = Mul(w, w)
            more = Less(square, n)
            d = Squeeze(more)
        }>
        rest = Constant<value = int64[1] {-1}>()
        shape = Concat<axis = 0>(rows, rest)
        y = Reshape(x, shape)
    }""")
    model = agree(graph, [{"x": floats(n)} for n in (64, 32, 256, 1024)])
    assert model.plan(dims={"n": 64}).arena_bytes > 0


@pytest.mark.parametrize("length", [4, 300])
def test_scan_with_axes_and_directions(length):
    graph = parse_model("""g (float[3] s, float[3, t] x, float[t, 3] z)
        => (float[3] last, float[3, t] sums, float[t, 3] products) {
        last, sums, products = Scan(s, x, z) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
            scan_input_directions = [1, 0], scan_output_axes = [1, 0],
                scan_output_directions = [0, 1],
            body = b (float[3] v, float[3] a, float[3] b) => (float[3] w, float[3] u, float[3] p) {
            w = Add(v, a)
            u = Identity(w)
            p = Mul(w, b)
        }>
    }""")
    agree(graph, [{"s": floats(3), "x": floats(3, length), "z": floats(length, 3)}])
    with pytest.raises(ValueError, match="lengths 4 and 5"):
        load(graph).run({"s": floats(3), "x": floats(3, 4), "z": floats(5, 3)})


@pytest.mark.parametrize("length", [3, 200])
def test_the_scan_of_opset_8_has_a_batch(length):
    graph = parser.parse_model("""<ir_version: 8, opset_import: ["": 8]>
    g (float[2, 3] s, float[2, t, 3] x) => (float[2, 3] last, float[2, t, 3] sums) {
        last, sums = Scan("", s, x) <num_scan_inputs = 1, directions = [1],
            body = b (float[3] v, float[3] a) => (float[3] w, float[3] u) {
            w = Add(v, a)
            u = Identity(w)
        }>
    }""")
    agree(graph, [{"s": floats(2, 3), "x": floats(2, length, 3)}])


@pytest.mark.parametrize("turns", [4, 500])
def test_each_turn_draws_anew(turns):
    graph = parse_model("""g (int64 n) => (float[k, 8] y) {
        y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[8] r) {
            r = RandomUniform<shape = [8]>()
            d = Identity(c)
        }>
    }""")
    assert len(np.unique(load(graph).run({"n": count(turns)})["y"], axis=0)) == turns


ENDLESS = parse_model("""g (float[20] x) => (float[20] y) {
    y = Loop("", "", x) <body = b (int64 i, bool c, float[20] v) => (bool d, float[20] w) {
        w = Sin(v)
        d = Identity(c)
    }>
}""")


def test_the_limit_counts_turns_whether_unrolled_or_not():
    for limit in (5, 300):
        model = load(RECURRENCE, loop_limit=limit)
        for _ in range(2):
            with pytest.raises(IndexError, match=f"limit of {limit} turns.*loop_limit"):
                model.run(steps(limit + 1))
            assert model.run(steps(limit))["all"].shape == (limit, 32)
    with pytest.raises(dunnage.UnsupportedError, match="too long to unroll"):
        load(ENDLESS).plan()
    with pytest.raises(ValueError, match="loop_limit is 0"):
        load(ENDLESS, loop_limit=0)


def test_a_loop_can_be_interrupted():
    def interrupt(*_):
        raise KeyboardInterrupt

    model = load(ENDLESS, loop_limit=2**63)
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            model.run({"x": floats(20)})
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


# ---- Sequences and optionals ----


@on_each_device
def test_sequences(device):
    graph = parse_model("""g (float[n, 6] x, int64 at)
        => (float[a, b] y, float[c, d, e] z, int64 n) {
        sizes = Constant<value = int64[3] {1, 2, 3}>()
        parts = SplitToSequence<axis = 1>(x, sizes)
        part = SequenceAt(parts, at)
        minus = Neg(part)
        more = SequenceInsert(parts, minus, at)
        other = SequenceInsert(parts, x)
        fewer = SequenceErase(more)
        again = SequenceInsert(fewer, x)
        y = ConcatFromSequence<axis = -1>(again)
        n = SequenceLength(other)
        four = Constant<value = int64 {4}>()
        pieces = SplitToSequence(x, four)
        mapped = SequenceMap(pieces, x) <body = b (float[m, 6] v, float[n, 6] all)
            => (float[6, n] w) {
            turned = Transpose(v)
            square = MatMul(turned, v)
            w = Gemm<transB = 1>(square, all)
        }>
        z = ConcatFromSequence<axis = 1, new_axis = 1>(mapped)
    }""")
    cases = [(10, 0), (10, -1), (3, 1)]
    model = agree(graph, [{"x": floats(n, 6), "at": count(at)} for n, at in cases], device)
    with pytest.raises(IndexError, match="position is 3; the sequence has 3"):
        model.run({"x": floats(3, 6), "at": count(3)})


@pytest.mark.parametrize("length", [3, 300])
def test_a_loop_reads_one_sequence_and_fills_another(length):
    graph = parse_model("""g (float[n, 20] x) => (float[n, 20] y) {
        rows = SplitToSequence<keepdims = 0>(x)
        n = SequenceLength(rows)
        none = SequenceEmpty<dtype = 1>()
        filled = Loop(n, "", none) <body = b (int64 i, bool c, seq(float[20]) s)
            => (bool d, seq(float[20]) t) {
            row = SequenceAt(rows, i)
            size = SequenceLength(s)
            factor = Cast<to = 1>(size)
            scaled = Mul(row, factor)
            longer = SequenceInsert(s, scaled)
            t = Identity(longer)
            d = Identity(c)
        }>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(filled)
    }""")
    assert agree(graph, [{"x": floats(length, 20)}] * 2).compilations <= 3


def test_an_optional_that_data_decides():
    graph = parse_model("""g (float[20] x) => (float[20] y) {
        total = ReduceSum<keepdims = 0>(x)
        c = Cast<to = 9>(total)
        maybe = If(c) <then_branch = a () => (optional(float[20]) o) { o = Optional(x) },
                       else_branch = b () => (optional(float[20]) o) { o = Optional() }>
        has = OptionalHasElement(maybe)
        y = If(has) <then_branch = c ()
            => (float[20] r) { v = OptionalGetElement(maybe)  r = Neg(v) },
                     else_branch = d () => (float[20] r) { r = Cos(x) }>
    }""")
    empty = next(a.g for a in graph.graph.node[2].attribute if a.name == "else_branch").node[0]
    empty.attribute.append(helper.make_attribute("type", graph.graph.input[0].type))
    agree(graph, [{"x": floats(20)}, {"x": np.zeros(20, np.float32)}] * 2)


def test_a_sequence_is_no_tensor():
    for last in ("y = Relu(s)", "y = Identity(s)"):
        graph = parse_model(f"g (float[3] x) => (y) {{ s = SequenceConstruct(x)  {last} }}")
        with pytest.raises(ValueError, match="is a sequence; expected a tensor"):
            load(graph).run({"x": floats(3)})


# ---- Shapes from computed values ----

DURATIONS = with_weights(
    """g (float[n, 32] x) => (float[m, 32] y) {
        h = MatMul(x, w)
        size = Abs(h)
        mean = ReduceMean<keepdims = 0>(size)
        m = Cast<to = 7>(mean)
        zero = Constant<value = int64 {0}>()
        one = Constant<value = int64 {1}>()
        places = Range(zero, m, one)
        reals = Cast<to = 1>(places)
        axes = Constant<value = int64[1] {0}>()
        rows = Unsqueeze(m, axes)
        rest = Constant<value = int64[1] {1}>()
        shape = Concat<axis = 0>(rows, rest)
        column = Reshape(reals, shape)
        first = Slice(h, axes, rest)
        y = Mul(column, first)
    }""",
    w=floats(32, 32),
)


@on_each_device
def test_only_the_deciding_number_comes_back_and_new_counts_compile_nothing(device):
    feeds = [{"x": floats(64, 32) * k} for k in range(1, 12)]
    model = agree(DURATIONS, feeds, device)
    compilations = model.compilations
    assert compilations < len(feeds) / 2
    x = dunnage.asarray(floats(64, 32) * 20, device=device)
    before = model.device.counters()["downloaded_bytes"]
    model.run_on_device({"x": x})
    assert model.device.counters()["downloaded_bytes"] - before <= 8
    assert model.compilations == compilations


def test_a_model_without_control_flow_is_still_one_program_for_given_data():
    assert load(DURATIONS).plan({"x": floats(64, 32)}).arena_bytes > 0


def test_a_pattern_across_a_cut_runs_as_it_is_written():
    graph = parse_model("""g (float[4, 32] x) => (float[4, 32] y, float[m] z) {
        last = Constant<value = int64[1] {-1}>()
        squares = Mul(x, x)
        mean = ReduceMean(squares, last)
        tiny = Constant<value = float {0.001}>()
        padded = Add(mean, tiny)
        root = Sqrt(padded)
        top = ReduceMax<keepdims = 0>(x)
        z = Range(tiny, top, tiny)
        y = Div(x, root)
    }""")
    agree(graph, [{"x": floats(4, 32)}])


# ---- Some of the outputs ----


def test_only_the_chosen_outputs_are_computed():
    graph = with_weights(
        """g (float[4, 32] x, float[4, 32] z) => (float[4, 32] cheap, float[4, 32] dear) {
            cheap = Relu(x)
            dear = MatMul(z, w)
        }""",
        w=floats(32, 32),
    )
    model, x = load(graph), floats(4, 32)
    results = model.run({"x": x}, outputs=["cheap"])
    assert list(results) == ["cheap"]
    assert_matches(results["cheap"], np.maximum(x, 0))
    assert (model.report.kernels, model.report.weights_bytes) == (1, 0)
    assert list(model.run({"x": x, "z": x}, outputs=["dear", "cheap"])) == ["dear", "cheap"]
    with pytest.raises(ValueError, match="input 'z' is missing"):
        model.run({"x": x}, outputs=["dear"])
    with pytest.raises(ValueError, match="no output 'other'"):
        model.run({"x": x}, outputs=["other"])


def test_a_cut_that_only_other_outputs_need_is_not_made():
    model = load(BY_DATA)
    model.run({"x": floats(4, 32)}, outputs=["h"])
    assert (model.compilations, model.report.kernels) == (1, 1)


def test_an_input_replaces_its_initializer_on_both_sides_of_a_cut():
    graph = onnx.ModelProto.FromString(BY_DATA.SerializeToString())
    graph.graph.input.append(helper.make_tensor_value_info("w", 1, [32, 32]))
    plain = [{"x": sign * floats(4, 32)} for sign in (1, -1)]
    agree(graph, [*plain, *({**feed, "w": floats(32, 32, seed=1)} for feed in plain), *plain])


# ---- Opening ----


def test_a_refusal_lists_the_ops_inside_subgraphs():
    graph = parse_model("""g (float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = a () => (float[2] t) { [deep] t = com.example.Fancy(x) },
                   else_branch = b () => (float[2] t) { [other] t = Unheard(x) }>
    }""")
    with pytest.raises(dunnage.UnsupportedError, match=r"Fancy \(node 'deep'\), Unheard"):
        load(graph)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("If(c) <then_branch = a () => (t) { t = Neg(x) }>", "no else_branch"),
        ("If(c) <then_branch = a () => (t) { t = Neg(y) }, else_branch = b () => (x) {}>", "cycle"),
        ("If(c) <then_branch = a () => (z) {}, else_branch = b () => (x) {}>", "'z' is missing"),
        ("If(c) <then_branch = a () => (x, x) {}, else_branch = b () => (x) {}>", "2 outputs"),
        ('Loop("", c, x) <body = b (i, d) => (d, x) {}>', "2 inputs; expected 3"),
        ('Loop("", c, x) <body = b (i, d, v) => (d) {}>', "1 outputs; expected 2"),
        ('Loop("", c, x) <body = b (i, d, v) => (d, v) { v = Neg(x) }>', "defined twice"),
        ("Scan(x) <num_scan_inputs = 2, body = b (v) => (v) {}>", "2 of 1 inputs"),
    ],
)
def test_bad_subgraphs(text, words):
    with pytest.raises(ValueError, match=words):
        load(parse_model(f"g (float[2] x, bool c) => (y) {{ y = {text} }}"))


def test_functions_have_subgraphs_and_subgraphs_call_functions():
    graph = parser.parse_model("""<ir_version: 10, opset_import: ["": 18, "local": 1]>
    g (float[20] x, bool c, int64 n) => (float[20] y) {
        h = local.Either<slope = 0.25>(x, c)
        y = Loop(n, "", h) <body = b (int64 i, bool d, float[20] v) => (bool e, float[20] w) {
            w = local.Either<slope = 0.5>(v, c)
            e = Identity(d)
        }>
    }
    <domain: "local", opset_import: ["": 18]>
    Either <slope> (a, which) => (b) {
        inner = Sin(a)
        b = If(which) <
            then_branch = t () => (float[20] r) { r = LeakyRelu<alpha: float = @slope>(inner) },
            else_branch = e () => (float[20] r) <float k = {3}> { r = Mul(a, k) }>
    }""")
    agree(graph, [{"x": floats(20), "c": flag(c), "n": count(2)} for c in (True, False)])


# ---- The command ----


def test_the_command_runs_a_model_with_cuts(tmp_path):
    path, files = save(HALVING, tmp_path), [tmp_path / f"{k}.npy" for k in range(2)]
    for k, file in enumerate(files):
        np.save(file, floats(100) * 8**k)
    expected = [reference_session(HALVING).run(None, {"x": np.load(file)}) for file in files]

    out = tmp_path / "out"
    report = cli_json("run", path, files[1], "--device", "cpu", "--repeat", 2, "--output", out)
    assert [output["name"] for output in report["outputs"]] == ["y", "turns"]
    assert_matches(np.load(out / "output_0.npy"), expected[1][0])
    report = cli_json("run", path, *files, "--device", "cpu", "--only", "turns")
    for sample, (_, turns) in zip(report["samples"], expected, strict=True):
        assert [output["values"] for output in sample["outputs"]] == [turns.tolist()]

    finished = cli("run", path, files[1], "--device", "cpu", "--loop-limit", 2)
    assert_one_line_failure(finished, "limit of 2 turns")
    assert_one_line_failure(cli("run", path, files[0], "--only", "z"), "no output 'z'")


def test_the_command_plans_what_it_can_inline_and_else_what_the_file_declares(tmp_path):
    path = save(BY_DATA, tmp_path)
    assert cli_json("plan", path, "--device", "cpu", "--dim", "n=4", "--dim", "m=64")["kernels"] > 1
    finished = cli("plan", path, "--device", "cpu", "--dim", "n=4")
    assert_one_line_failure(finished, "'c' must come from the device", "'m' needs an extent")
