"""Whole models through the provider, with the CPU provider barred, against that one's results."""

import subprocess
import sys

import dunnage
import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx_cases import node_cases
from onnx_decoders import KEY_HEADS, SIZE, WORDS, GroupQuery, TorchScript, merged
from onnx_support import (
    DEVICES,
    ROOT,
    assert_matches,
    floats,
    make_model,
    node,
    on_each_device,
    reference_session,
)
from provider_support import agree, assignment, counting, detector, encoder, open_session, resnet


def sentences(batch, tokens, words=50):
    mask = np.arange(tokens) < np.array([tokens, tokens - 2][:batch])[:, None]
    return np.random.default_rng(0).integers(0, words, (batch, tokens)), mask.astype(np.int64)


@on_each_device
def test_a_resnet_with_changing_shapes(device):
    shapes = [(1, 3, 32, 32), (2, 3, 80, 72), (1, 3, 32, 32)]
    agree(resnet(), [{"image": floats(*s, seed=i)} for i, s in enumerate(shapes)], device)


@on_each_device
def test_an_encoder_with_changing_shapes(device):
    shapes = [(1, 5), (2, 9)]
    feeds = [dict(zip(("ids", "mask"), sentences(*shape), strict=True)) for shape in shapes]
    agree(encoder(), feeds, device)


@on_each_device
def test_a_detector(device):
    pictures = [floats(1, 3, 32, 32), floats(1, 3, 80, 72), np.zeros((1, 3, 32, 32), np.float32)]
    session = agree(detector(), [{"image": picture} for picture in pictures], device)
    counts = [len(session.run(["classes"], {"image": picture})[0]) for picture in pictures]
    assert counts[1] > 0
    assert len(set(counts)) > 1


@pytest.mark.parametrize(
    ("form", "device"),
    [*(("op by op", each) for each in DEVICES), ("fused", "cpu"), ("merged", "cpu")],
)
def test_a_decoder(form, device):
    model = (GroupQuery if form == "fused" else TorchScript)().model()
    feed = {"use_cache_branch": np.array([True])} if form == "merged" else {}
    model = merged(model) if feed else model
    session, reference = open_session(model, device), reference_session(model)
    pasts = [port.name for port in session.get_inputs() if port.name.startswith("past")]
    feed |= dict.fromkeys(pasts, np.zeros((1, KEY_HEADS, 0, SIZE), np.float32))
    feed["input_ids"], feed["attention_mask"] = sentences(1, 4, WORDS)
    for length in range(5, 8):
        *presents, logits = found = session.run(None, feed)
        for actual, expected in zip(found, reference.run(None, feed), strict=True):
            assert_matches(actual, expected)
        feed |= zip(pasts, presents, strict=True)
        feed["input_ids"] = logits[:, -1:].argmax(-1)
        feed["attention_mask"] = np.ones((1, length), np.int64)


def assert_as_few_kernels_as_a_model(path, session, feed):
    """ONNX Runtime's own rewriting has spoilt no fusion. Each input and output may add a copy."""
    model = dunnage.Model(path, "cpu")
    model.run(feed)
    before = model.device.counters()["kernels"]
    outputs = model.run(feed)
    own = model.device.counters()["kernels"] - before
    with counting() as gained:
        session.run(None, feed)
    assert gained["kernels"] <= own + len(feed) + len(outputs)


def test_the_trained_resnet50(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples" / "fetch_resnet50.py", tmp_path], check=True)
    path, feed = tmp_path / "resnet50.onnx", {"image": floats(1, 3, 224, 224)}
    assert_as_few_kernels_as_a_model(path, agree(path, [feed]), feed)


def test_the_trained_minilm():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    feeds = [
        {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}
        for ids, mask in (sentences(1, 5, 30000), sentences(2, 16, 30000))
    ]
    assert_as_few_kernels_as_a_model(path, agree(path, feeds), feeds[1])


def test_external_data(tmp_path):
    model = make_model([node("MatMul", "x w")], {"x": floats(2, 64)}, {"w": floats(64, 64)})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    agree(tmp_path / "m.onnx", [{"x": floats(2, 64)}])


def test_it_takes_each_node_case_that_a_model_runs_and_gives_the_same(subtests):
    """This covers every kind of attribute, type and body. ONNX Runtime must not rewrite them."""

    def as_written(options):
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL

    compared = 0
    for case in (case for case in node_cases() if "_expanded" not in case.name):
        names = [port.name for port in case.model.graph.input]
        feed = {
            name: np.asarray(x) if isinstance(x, np.generic) else x
            for name, x in zip(names, case.data_sets[0][0], strict=True)
        }
        try:
            reference_session(case.model).run(None, feed)
            expected = dunnage.Model(case.model.SerializeToString(), "cpu").run(feed)
        except Exception:  # Either lacks something, such as a type.
            continue
        compared += 1
        with subtests.test(case.name):
            session = open_session(case.model, change=as_written)
            assert assignment(session)[1] == []
            for actual, wanted in zip(session.run(None, feed), expected.values(), strict=True):
                np.testing.assert_array_equal(actual, wanted, strict=True)
    assert compared > 1000
