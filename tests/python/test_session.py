"""dunnage.InferenceSession against the class that it stands in for."""

import subprocess
import sys

import dunnage
import numpy as np
import onnxruntime
import pytest
from onnx import helper
from onnx_support import assert_matches, declare, floats, make_model, node, on_each_device, save

X = floats(3, 1, 2)


def example():
    shape = (np.float32, ["n", None, 2])
    nodes = [node("Add", "x w"), node("Neg", "y", "z")]
    model = make_model(nodes, {"x": shape, "w": floats(2)}, {"w": floats(2)}, outputs="")
    model.graph.output.extend([declare("y", shape), declare("z", shape)])
    return model


def both(model, **options):
    quiet = onnxruntime.SessionOptions()
    quiet.log_severity_level = 4
    source = model.SerializeToString()
    return dunnage.InferenceSession(source, **options), onnxruntime.InferenceSession(source, quiet)


def described(ports):
    return [(port.name, port.type, port.shape) for port in ports]


@on_each_device
@pytest.mark.parametrize("names", [None, [], ["z"], ["z", "y", "z"]])
def test_run(names, device):
    ours, theirs = both(example(), device=device)
    for feed in {"x": X}, {"x": X.tolist(), "w": None}, {"x": X, "w": floats(2, seed=1)}:
        found = ours.run(names, feed)
        assert isinstance(found, list)
        for actual, expected in zip(found, theirs.run(names, feed), strict=True):
            assert_matches(actual, expected)


@pytest.mark.parametrize("k", [np.array(2, np.float32), np.array([2], np.float32), [2.0]])
def test_a_scalar_may_come_in_a_list(k):
    ours, theirs = both(make_model([node("Mul", "x k")], {"x": X, "k": (np.float32, [])}))
    assert_matches(ours.run(None, {"x": X, "k": k})[0], theirs.run(None, {"x": X, "k": k})[0])


@pytest.mark.parametrize("method", ["get_inputs", "get_outputs", "get_overridable_initializers"])
def test_ports(method):
    ours, theirs = both(example())
    assert described(getattr(ours, method)()) == described(getattr(theirs, method)())


@pytest.mark.parametrize("element", [*range(1, 8), *range(9, 14), 16, 17, 19])
def test_the_names_of_types(element):
    model = make_model([node("Shape", "x")], {}, opset=21)
    model.graph.input.append(helper.make_tensor_value_info("x", element, None))
    ours, theirs = both(model)
    assert described(ours.get_inputs()) == described(theirs.get_inputs())


@pytest.mark.parametrize("version", [None, 0, 300, -2])
def test_metadata(version, tmp_path):
    model = example()
    if version is not None:
        model.model_version, model.producer_name, model.domain = version, "größer", "org.example"
        model.doc_string, model.graph.doc_string = "long " * 100, "of the graph"
        helper.set_model_props(model, {"names": "{0: 'cat'}", "empty": ""})
    ours, theirs = (session.get_modelmeta() for session in both(model))
    assert vars(ours) == {name: getattr(theirs, name) for name in dir(theirs) if name[0] != "_"}
    assert dunnage.InferenceSession(save(model, tmp_path)).get_modelmeta() == ours


def test_damaged_metadata():
    with pytest.raises(ValueError, match="metadata is damaged"):
        dunnage.InferenceSession(example().SerializeToString() + b"\x72\x02\x0a\x80")


@on_each_device
def test_providers(device):
    source, name = example().SerializeToString(), "DunnageExecutionProvider"
    options = {"device": device, "memory_budget": "0"}
    for providers in [[(name, options), "CPUExecutionProvider"]], [[name], [options]]:
        session = dunnage.InferenceSession(source, None, *providers)
        assert (session.get_providers(), session.model.device) == ([name], device)
    only_cpu = {"providers": ["CPUExecutionProvider"]}
    assert dunnage.InferenceSession(source, **only_cpu).model.device == "cpu"
    assert dunnage.InferenceSession(source, **only_cpu, device=device).model.device == device


@on_each_device
def test_what_libraries_call_around_a_run(device):
    options, name = onnxruntime.SessionOptions(), "DunnageExecutionProvider"
    keywords = {"provider_options": [], "disabled_optimizers": [], "enable_fallback": 0}
    source = example().SerializeToString()
    session = dunnage.InferenceSession(source, options, ["CPUExecutionProvider"], **keywords)
    session.disable_fallback()
    session.set_providers([name], [{"device": device}])
    assert session.model.device == device
    assert session.get_provider_options() == {name: {"device": device}}
    assert session.get_session_options() is options
    assert_matches(session.run(["y"], {"x": X})[0], X + floats(2))


@pytest.mark.parametrize(
    ("names", "feed", "error", "words"),
    [
        (["y"], {}, ValueError, r"\['x'\] are missing"),
        (["q"], {"x": X}, ValueError, "no output 'q'"),
        (None, {"x": X, "u": X}, ValueError, "no input 'u'"),
        (None, {"x": X.astype(float)}, ValueError, "float64; expected float32"),
        ("y", {"x": X}, TypeError, "expected a list"),
        (None, [X], TypeError, "expected a dict"),
    ],
)
def test_a_bad_run(names, feed, error, words):
    with pytest.raises(error, match=words):
        dunnage.InferenceSession(example().SerializeToString()).run(names, feed)


def test_a_budget_streams_the_weights_of_bytes_and_then_lets_them_go():
    weights = {f"w{i}": floats(256, 256, seed=i) / 16 for i in range(8)}
    nodes = [node("MatMul", f"v{i} w{i}", f"v{i + 1}") for i in range(8)]
    feed = {"v0": floats(4, 256)}
    source = make_model(nodes, feed, weights, "v8").SerializeToString()
    holders = sys.getrefcount(source)
    session = dunnage.InferenceSession(source, device="cpu", memory_budget=1 << 20)
    assert_matches(session.run(None, feed)[0], np.linalg.multi_dot([feed["v0"], *weights.values()]))
    assert session.model.report.streamed_bytes > 1 << 20
    del session
    assert sys.getrefcount(source) == holders


def test_it_needs_no_onnx_runtime(tmp_path):
    script = f"""if True:
        import sys
        sys.modules["onnxruntime"] = sys.modules["onnx"] = None
        import dunnage
        dunnage.InferenceSession({str(save(example(), tmp_path))!r}).run(None, {{"x": [[[1, 2]]]}})
    """
    subprocess.run([sys.executable, "-c", script], check=True)
