"""Trained models against ONNX Runtime. They are fetched from huggingface.co, and cached."""

import subprocess
import sys
from importlib import resources
from pathlib import Path

import dunnage
import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from onnx_support import (
    ROOT,
    assert_matches,
    cli_json,
    on_each_device,
    outside_data,
    reference_session,
    save,
)
from PIL import Image

CAT = resources.files("skimage.data") / "chelsea.png"
CAT_CLASSES = {281, 282, 285}  # Tabby, tiger cat and Egyptian cat.


@pytest.fixture(scope="module")
def resnet():
    folder = ROOT / "build" / "models"
    subprocess.run([sys.executable, ROOT / "examples" / "fetch_resnet50.py", folder], check=True)
    return folder


@on_each_device
def test_mnist(device, tmp_path):
    folder = outside_data("mnist")
    sets = sorted(folder.glob("test_data_set_*"))
    inputs = [case / "input_0.pb" for case in sets]
    cli_json("run", folder / "model.onnx", *inputs, "--device", device, "--output", tmp_path)
    assert len(sets) == 3
    for index, case in enumerate(sets):
        expected = numpy_helper.to_array(onnx.load_tensor(case / "output_0.pb"))
        assert_matches(np.load(tmp_path / str(index) / "output_0.npy"), expected)


@on_each_device
def test_resnet50_sees_a_cat(resnet, device, tmp_path):
    # At the model's own size, no resampling stands between the file and the reference's input.
    picture = Image.open(CAT).resize((224, 224), box=(75, 0, 375, 300))
    picture.save(tmp_path / "cat.png")
    x = (np.asarray(picture) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    inputs = {"image": x.transpose(2, 0, 1)[None].astype(np.float32)}
    expected = reference_session(resnet / "resnet50.onnx").run(None, inputs)[0]

    report = cli_json(
        *("run", resnet / "resnet50.onnx", tmp_path / "cat.png", "--device", device),
        *("--labels", resnet / "labels.txt", "--output", tmp_path, "--repeat", 2),
    )
    assert_matches(np.load(tmp_path / "output_0.npy"), expected)
    best = report["outputs"][0]["top"][0][0]
    assert best["index"] in CAT_CLASSES
    assert "cat" in best["label"]
    assert report["lower_bound_bytes"] <= report["arena_bytes"] <= 5_300_000

    again = report["runs"][1]
    assert again["allocations"] == again["driver_allocations"] == 0
    assert again["uploaded_bytes"] <= 224 * 224 * 3


def test_resnet50_sees_a_cat_in_the_whole_photograph(resnet):
    report = cli_json("run", resnet / "resnet50.onnx", CAT, "--device", "cpu")
    assert report["outputs"][0]["top"][0][0]["index"] in CAT_CLASSES


@on_each_device
def test_minilm_at_three_sequence_lengths(device):
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    model, reference = dunnage.Model(str(path), device=device), reference_session(path)
    random = np.random.default_rng(0)
    for batch, length in [(1, 5), (2, 16), (1, 67)]:
        lengths = np.array([length, length - 7][:batch])[:, None]
        inputs = {
            "input_ids": random.integers(1000, 30000, (batch, length)),
            "attention_mask": (np.arange(length) < lengths).astype(np.int64),
            "token_type_ids": random.integers(0, 2, (batch, length)),
        }
        assert_matches(model.run(inputs)["last_hidden_state"], reference.run(None, inputs)[0])


def test_minilm_after_the_optimizer_of_onnx_runtime(tmp_path):
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    optimized = optimize_model(source, "bert", num_heads=12, hidden_size=384, opt_level=0)
    fused = {"EmbedLayerNormalization", "Attention", "SkipLayerNormalization", "BiasGelu"}
    assert fused <= {node.op_type for node in optimized.nodes()}
    path, quantized = tmp_path / "optimized.onnx", tmp_path / "quantized.onnx"
    optimized.save_model_to_file(str(path))
    quantize_dynamic(path, quantized, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})

    ids = np.array([[101, 1996, 4937, 2938, 2006, 13523, 102], [101, 7592, 102, 0, 0, 0, 0]])
    inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
    results = []
    for file in path, quantized:
        reference = reference_session(file)
        feed = {i.name: inputs[i.name].astype(i.type[7:-1]) for i in reference.get_inputs()}
        actual = dunnage.Model(file, device="cpu").run(feed)["last_hidden_state"]
        results += [actual, reference.run(None, feed)[0]]
    actual, expected, rounded, expected_rounded = results
    assert_matches(actual, expected)
    # A last bit can move an activation to its next level, so this is held to the form's own error.
    distance = np.linalg.norm
    assert distance(rounded - expected_rounded) < distance(expected_rounded - expected) / 2


@pytest.fixture(scope="module")
def minilm_in_4_bits(tmp_path_factory):
    # Importing it configures logging.
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    source = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    source = onnx.version_converter.convert_version(source, 21)  # The first with 4-bit types.
    quantizer = MatMulNBitsQuantizer(source, op_types_to_quantize=("MatMul", "Gather"))
    quantizer.process()
    return save(quantizer.model.model, tmp_path_factory.mktemp("minilm"))


@on_each_device
def test_minilm_in_4_bits_stays_the_size_of_its_file(minilm_in_4_bits, device):
    ids = np.random.default_rng(0).integers(1000, 30000, (1, 5))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    model = dunnage.Model(minilm_in_4_bits, device=device)
    expected = reference_session(minilm_in_4_bits).run(None, inputs)[0]
    assert_matches(model.run(inputs)["last_hidden_state"], expected)
    assert model.report.weights_bytes <= minilm_in_4_bits.stat().st_size < 14_000_000


def test_the_dynamically_quantized_minilm():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    ids = np.array([[101, 1996, 4937, 2938, 2006, 1996, 13523, 102]])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    actual = dunnage.Model(path, device="cpu").run(inputs)["last_hidden_state"]
    expected = reference_session(path).run(None, inputs)[0]
    # A last bit that differs can move a value to the next of 256 levels, in each of 24 places.
    assert_matches(actual, expected, 0.05)
