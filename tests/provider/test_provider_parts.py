"""What the provider takes of a graph, and what it leaves to the CPU provider."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper, parser
from onnx_support import floats, on_each_device
from provider_support import agree, assignment, counting, open_session

SCALER = "ai.onnx.ml.Scaler <scale = [2.0], offset = [0.5]>"
FEEDS = [{"x": floats(rows, 4)} for rows in (3, 5000, 3, 3)]


def parse(body, ports="(float[n, 4] x) => (float[n, 4] y)", **weights):
    header = '<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 3]>'
    model = parser.parse_model(f"{header} test {ports} {{ {body} }}")
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def in_the_middle():
    return parse(f"a = MatMul(x, w) b = {SCALER} (a) c = Tanh(b) y = Add(c, a)", w=floats(4, 4))


@on_each_device
def test_a_node_of_another_domain_in_the_middle(device):
    session = agree(in_the_middle(), FEEDS, device, fallback=True)
    assert assignment(session) == ([["Add", "Tanh"], ["MatMul"]], ["Scaler"])


def products_around_the_scaler(rows):
    weights = {f"w{i}": floats(256, 256, seed=i) / 16 for i in range(8)}
    steps = [f"MatMul(v{i}, w{i})" for i in range(8)]
    steps[4] = f"{SCALER} (v4)"
    body = " ".join(f"v{i + 1} = {step}" for i, step in enumerate(steps))
    model = parse(body, "(float[n, 256] v0) => (float[n, 256] v8)", **weights)
    return model, [{"v0": floats(n, 256)} for n in rows]


@on_each_device
@pytest.mark.parametrize("kib", [300, 1100])
def test_parts_share_a_budget_that_the_first_would_fill(kib, device):
    model, feeds = products_around_the_scaler([4, 40, 4])
    agree(model, feeds, device, fallback=True, memory_budget=kib << 10)


def test_parts_that_share_a_budget_settle():
    model, (feed,) = products_around_the_scaler([4])
    session = agree(model, [feed] * 2, fallback=True, memory_budget=1100 << 10)
    with counting() as gained:
        session.run(None, feed)
    assert gained["driver_allocations"] == 0


def test_the_least_budget_that_parts_name_works():
    model, feeds = products_around_the_scaler([4, 4])
    with pytest.raises(Exception, match="the least that works") as refusal:
        agree(model, feeds, fallback=True, memory_budget=100)
    agree(model, feeds, fallback=True, memory_budget=int(str(refusal.value).split()[-1]))


def test_each_part_draws_its_own_random_numbers():
    model = parse(f"a = RandomNormalLike(x) b = {SCALER} (a) c = RandomNormalLike(b) y = Sub(a, c)")
    (y,) = open_session(model, fallback=True).run(None, FEEDS[1])
    assert y.var() == pytest.approx(2, abs=0.1)


def test_a_declared_scalar_may_have_any_shape():
    model = parse("y = Mul(x, k)", "(float[n, 4] x, float k) => (float[n, 4] y)")
    agree(model, [{"x": floats(3, 4), "k": np.full(shape, 2, np.float32)} for shape in ((), 1, 4)])


def test_that_needs_the_fallback():
    with pytest.raises(Exception, match="fallback to CPU EP has been explicitly disabled"):
        open_session(in_the_middle())


def test_the_log_says_why(capfd):
    open_session(
        in_the_middle(), fallback=True, change=lambda o: setattr(o, "log_severity_level", 1)
    )
    assert "unsupported op: ai.onnx.ml.Scaler" in capfd.readouterr().err


@on_each_device
@pytest.mark.parametrize("mode", ["ORT_SEQUENTIAL", "ORT_PARALLEL"])
def test_values_between_many_parts_share_one_block(mode, device):
    """From the second run of a shape, ONNX Runtime gives them offsets in a single allocation."""
    steps = [
        f"a{i} = Sin(v{i}) b{i} = Cos(v{i}) c{i} = {SCALER} (a{i}) v{i + 1} = Mul(c{i}, b{i})"
        for i in range(4)
    ]
    model = parse(f"v0 = Neg(x) {' '.join(steps)} y = Add(v4, v0)")
    execution = getattr(onnxruntime.ExecutionMode, mode)
    feeds = [{"x": floats(rows, 4, seed=i)} for i, rows in enumerate([3] * 3 + [5000] * 3)]
    session = agree(
        model,
        feeds,
        device,
        fallback=True,
        change=lambda o: setattr(o, "execution_mode", execution),
    )
    assert len(assignment(session)[0]) == 5


def test_a_quantized_weight_stays_with_its_product():
    body = f"w = DequantizeLinear(q, s) a = Relu(x) b = {SCALER} (a) y = MatMul(b, w)"
    model = parse(body, q=np.arange(16, dtype=np.int8).reshape(4, 4), s=np.array(0.1, np.float32))
    parts, _ = assignment(open_session(model, fallback=True))
    assert parts == [["DequantizeLinear", "MatMul"], ["Relu"]]


def test_a_part_that_nothing_reads():
    model = parse(f"a = Relu(x) unused = Neg(x) y = {SCALER} (a)")
    assert assignment(agree(model, FEEDS, fallback=True)) == ([["Neg"], ["Relu"]], ["Scaler"])


def test_extents_that_are_left_over_from_an_export_at_one_size():
    model = parse(f"a = Neg(x) b = {SCALER} (a) y = Abs(b)")
    model.graph.value_info.extend(helper.make_tensor_value_info(name, 1, [1, 4]) for name in "ab")
    agree(model, FEEDS, fallback=True)


def test_a_loop_that_is_left_may_outgrow_its_declared_shape():
    body = f"""y = Loop(turns, "", x) <body = step (int64 i, bool go, float[3, 4] v)
        => (bool on, float[m, 4] next)
        {{ on = Identity(go) a = Concat <axis = 0> (v, v) next = {SCALER} (a) }}>"""
    model = parse(body, "(float[3, 4] x) => (float[m, 4] y)", turns=np.array(3))
    agree(model, FEEDS[:1], fallback=True)


def test_strings_are_left():
    body = "a = Floor(x) b = Cast <to = 8> (a) c = Cast <to = 1> (b) y = Abs(c)"
    session = agree(parse(body), FEEDS[:1], fallback=True)
    assert assignment(session) == ([["Abs"], ["Floor"]], ["Cast", "Cast"])


def test_a_rank_above_the_limit_is_left():
    body = "a = Relu(x) b = Unsqueeze(a, axes) c = Neg(b) d = Squeeze(c, axes) y = Exp(d)"
    session = agree(parse(body, axes=np.arange(12)), FEEDS[:1], fallback=True)
    assert assignment(session)[1] == ["Neg", "Squeeze", "Unsqueeze"]


def test_a_known_op_in_a_form_that_is_refused_is_left():
    body = """a = Relu(x)
        y = RoiAlign <mode = "max", output_height = 2, output_width = 2> (a, regions, images)"""
    ports = "(float[n, 2, 8, 8] x) => (float[1, 2, 2, 2] y)"
    model = parse(body, ports, regions=np.float32([[1, 1, 6, 6]]), images=np.int64([0]))
    session = agree(model, [{"x": floats(1, 2, 8, 8)}], fallback=True)
    assert assignment(session) == ([["Relu"]], ["RoiAlign"])


def test_a_sequence_is_taken_only_within_a_part():
    body = "a = Exp(x) s = SequenceConstruct(a, x) b = SequenceAt(s, zero) y = Neg(b)"
    model = parse(body, zero=np.array(0))
    assert assignment(agree(model, FEEDS[:1]))[1] == []

    model.graph.output.append(helper.make_tensor_sequence_value_info("s", 1, None))
    session = open_session(model, fallback=True)
    assert assignment(session) == ([["Exp"], ["Neg"]], ["SequenceAt", "SequenceConstruct"])
    y, (a, x) = session.run(None, FEEDS[0])
    np.testing.assert_allclose([-y, a, np.exp(x)], [np.exp(FEEDS[0]["x"])] * 3, 1e-5)


def loop(step):
    body = f"""y = Loop(turns, "", x) <body = step (int64 i, bool go, float[n, 4] v)
        => (bool on, float[n, 4] next) {{ on = Identity(go) a = MatMul(v, w) {step} }}>"""
    return parse(body, turns=np.array(3), w=floats(4, 4))


@on_each_device
def test_a_loop_is_taken_whole(device):
    session = agree(loop("next = Tanh(a)"), FEEDS[:1], device)
    assert assignment(session) == ([["Loop"]], [])
    with counting() as gained:
        session.run(None, FEEDS[0])
    assert gained["downloaded_bytes"] == FEEDS[0]["x"].nbytes


@on_each_device
def test_the_body_of_a_loop_that_is_left_is_split_in_turn(device):
    agree(loop(f"b = {SCALER} (a) next = Tanh(b)"), FEEDS, device, fallback=True)


def test_an_initializer_can_be_replaced():
    ports = "(float[n, 4] x, float[4, 4] w) => (float[n, 4] y)"
    model = parse("y = MatMul(x, w)", ports, w=floats(4, 4))
    agree(model, [FEEDS[0], FEEDS[0] | {"w": floats(4, 4, seed=1)}, FEEDS[0]])


@on_each_device
def test_a_shape_from_the_cpu_provider(device):
    body = """s = Shape(x)
        t = ai.onnx.ml.LabelEncoder <keys_int64s = [3, 4], values_int64s = [2, 6]> (s)
        a = Relu(x) y = Reshape(a, t)"""
    agree(parse(body, "(float[n, 4] x) => (float[a, b] y)"), FEEDS[2:], device, fallback=True)
