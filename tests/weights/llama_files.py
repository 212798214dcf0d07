"""Files that llama.cpp's own tools write, which './dev test llama' puts on the path.

pytest runs this only when it is named.
"""

import os
import subprocess

import dunnage
import gguf
import numpy as np
import pytest
from onnx_support import DEVICES
from weights_support import SUPPORTED_BLOCK_TYPES, write_gguf

WIDTH, HIDDEN, LAYERS, EXPERTS, WORDS = 256, 288, 2, 2, 100  # 256 does not divide HIDDEN.

# Each of llama-quantize's recipes, and the type that it is named for.
RECIPES = {name: name for name in SUPPORTED_BLOCK_TYPES if name[-1] != "K" and name != "MXFP4"}
RECIPES |= {"Q2_K": "Q2_K", "Q3_K_M": "Q3_K", "Q4_K_M": "Q4_K", "Q5_K_M": "Q5_K", "Q6_K": "Q6_K"}
RECIPES |= {"MXFP4_MOE": "MXFP4", "IQ3_S": "IQ3_S", "TQ2_0": "TQ2_0"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A small Llama with experts, of seeded float16."""
    shapes = {"token_embd": (WORDS, WIDTH), "output_norm": (WIDTH,), "output": (WORDS, WIDTH)}
    layer = dict.fromkeys(["attn_norm", "ffn_norm"], (WIDTH,))
    layer |= dict.fromkeys(["attn_q", "attn_output"], (WIDTH, WIDTH))
    layer |= dict.fromkeys(["attn_k", "attn_v"], (WIDTH // 2, WIDTH))
    layer |= dict.fromkeys(["ffn_gate_exps", "ffn_up_exps"], (EXPERTS, HIDDEN, WIDTH))
    layer |= {"ffn_down_exps": (EXPERTS, WIDTH, HIDDEN), "ffn_gate_inp": (EXPERTS, WIDTH)}
    shapes |= {f"blk.{i}.{name}": layer[name] for i in range(LAYERS) for name in layer}
    rng = np.random.default_rng(0)
    tensors = {
        f"{name}.weight": rng.standard_normal(shape).astype("f2" if shape[1:] else "f4")
        for name, shape in shapes.items()
    }

    counts = {"context_length": 64, "embedding_length": WIDTH, "feed_forward_length": HIDDEN}
    counts |= {"block_count": LAYERS, "expert_count": EXPERTS, "expert_used_count": 1}
    counts |= {"attention.head_count": 4, "attention.head_count_kv": 2, "vocab_size": WORDS}
    values = {f"llama.{key}": (count, gguf.GGUFValueType.UINT32) for key, count in counts.items()}
    values["llama.attention.layer_norm_rms_epsilon"] = 1e-5, gguf.GGUFValueType.FLOAT32
    values["tokenizer.ggml.model"] = "none", gguf.GGUFValueType.STRING
    return write_gguf(tmp_path_factory.mktemp("llama") / "f16.gguf", tensors, values)


def run(*command):
    """Without the validation layer, which is for our own use of Vulkan."""
    plain = {key: value for key, value in os.environ.items() if not key.startswith("VK_")}
    done = subprocess.run(command, env=plain, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-2000:]


def assert_loads(path, whole, original):
    """`whole` is the same model as one file."""
    exact = {tensor.name: tensor.data for tensor in gguf.GGUFReader(original).tensors}
    stored = gguf.GGUFReader(whole).tensors
    for device in DEVICES:
        budget = int(1.1 * sum(tensor.n_bytes for tensor in stored))
        weights = dunnage.load(path, dunnage.Device(device, memory_budget=budget))
        assert set(weights) == set(exact)
        for tensor in stored:
            name, kind = tensor.name, tensor.tensor_type
            assert weights.info[name].shape == exact[name].shape
            if kind.name not in (*SUPPORTED_BLOCK_TYPES, "F32", "F16"):
                with pytest.raises(dunnage.UnsupportedError, match=kind.name):
                    weights[name]
                continue
            w = weights[name].to_device(device)
            assert w.packing == (None if kind.name in ("F32", "F16") else kind.name)
            found = (dunnage.dequantize(w) if w.packing else w).numpy()
            np.testing.assert_array_equal(found, gguf.quants.dequantize(tensor.data, kind))
            assert np.std(found - exact[name]) < 0.35  # Of 1. Two bits lose 0.3.


@pytest.mark.parametrize("recipe", RECIPES)
def test_quantized(original, recipe):
    run("llama-quantize", original, "w.gguf", recipe, "1")
    assert RECIPES[recipe] in {info.type for info in dunnage.Weights("w.gguf", "cpu").info.values()}
    assert_loads("w.gguf", "w.gguf", original)


@pytest.mark.parametrize("options", [[], ["--no-tensor-first-split"]])
def test_split(original, options, tmp_path):
    run("llama-quantize", original, "w.gguf", "Q4_K_M", "1")
    (tmp_path / "parts").mkdir()
    run("llama-gguf-split", "--split-max-tensors", "9", *options, "w.gguf", "parts/w")
    parts = sorted((tmp_path / "parts").iterdir())
    assert len(parts) >= 3
    for path in parts[1], tmp_path / "parts":
        assert_loads(path, "w.gguf", original)
