"""The example engines, on small seeded models, against the network written out in NumPy."""

import json
import os
import re
import runpy
import subprocess
from itertools import islice
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
from onnx_support import DEVICES, ROOT
from safetensors.numpy import save_file
from weights_support import write_gguf

LLAMA = Path(os.environ["DUNNAGE_CLI"]).parent / "examples/llama"
Llama = runpy.run_path(ROOT / "examples/llama.py")["Llama"]
WIDTH, HIDDEN, LAYERS, HEADS, KEY_HEADS, WORDS = 64, 96, 2, 4, 2, 300
LLAMA3 = {"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 32}
LLAMA3 |= {"low_freq_factor": 1, "high_freq_factor": 4}
CONFIGS = {
    "llama": {"model_type": "llama"},
    "llama3": {"model_type": "llama", "rope_theta": 500.0, "rope_scaling": LLAMA3},
    "linear": {"model_type": "llama", "rope_parameters": {"rope_type": "linear", "factor": 4}},
    "mistral": {"model_type": "mistral", "sliding_window": 5, "rope_scaling": None},
    "qwen2": {"model_type": "qwen2", "sliding_window": 5, "tie_word_embeddings": True},
    "qwen3": {"model_type": "qwen3", "head_dim": 32},
}


class Network:
    """Seeded weights under Hugging Face's names, and the logits that they give."""

    def __init__(self, name):
        self.config = {"hidden_size": WIDTH, "num_hidden_layers": LAYERS, "rms_norm_eps": 1e-5}
        self.config |= {"num_attention_heads": HEADS, "num_key_value_heads": KEY_HEADS}
        self.config |= {"intermediate_size": HIDDEN, "vocab_size": WORDS, **CONFIGS[name]}
        self.family = self.config["model_type"]
        self.size = size = self.config.get("head_dim", WIDTH // HEADS)
        rows = {"q": HEADS * size, "k": KEY_HEADS * size, "v": KEY_HEADS * size}
        layer = {f"self_attn.{p}_proj.weight": (n, WIDTH) for p, n in rows.items()}
        layer |= {"self_attn.o_proj.weight": (WIDTH, HEADS * size)}
        layer |= {f"mlp.{p}_proj.weight": (HIDDEN, WIDTH) for p in ("gate", "up")}
        layer |= {"mlp.down_proj.weight": (WIDTH, HIDDEN)}
        layer |= {f"{p}_layernorm.weight": (WIDTH,) for p in ("input", "post_attention")}
        if self.family == "qwen2":
            layer |= {f"self_attn.{p}_proj.bias": (n,) for p, n in rows.items()}
        if self.family == "qwen3":
            layer |= {f"self_attn.{p}_norm.weight": (size,) for p in "qk"}
        shapes = {f"model.layers.{i}.{key}": layer[key] for i in range(LAYERS) for key in layer}
        shapes |= {"model.embed_tokens.weight": (WORDS, WIDTH), "model.norm.weight": (WIDTH,)}
        if not self.config.get("tie_word_embeddings"):
            shapes["lm_head.weight"] = (WORDS, WIDTH)
        rng = np.random.default_rng(0)
        self.weights = {}
        for key, shape in shapes.items():
            spread = shape[1] ** -0.5 if shape[1:] else 0.3
            self.weights[key] = rng.normal("norm" in key, spread, shape).astype("f4")

    def frequencies(self):
        """Before and after scaling."""
        plain = self.config.get("rope_theta", 1e4) ** (-np.arange(0, self.size, 2) / self.size)
        scaling = self.config.get("rope_scaling") or self.config.get("rope_parameters") or {}
        slowed = plain / scaling.get("factor", 1)
        if scaling.get("rope_type") == "llama3":
            share = np.interp(32 * plain / (2 * np.pi), [1, 4], [0, 1])
            slowed = share * plain + (1 - share) * slowed
        return plain, slowed

    def norm(self, x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * self.weights[f"{name}.weight"]

    def linear(self, x, name):
        return x @ self.weights[f"{name}.weight"].T + self.weights.get(f"{name}.bias", 0)

    def attend(self, x, name):
        positions = np.arange(len(x))
        q, k, v = (self.linear(x, f"{name}.{p}_proj").reshape(len(x), -1, self.size) for p in "qkv")
        if self.family == "qwen3":
            q, k = self.norm(q, f"{name}.q_norm"), self.norm(k, f"{name}.k_norm")
        turns = np.exp(1j * np.outer(positions, self.frequencies()[1]))[:, None]
        q, k = ((a + 1j * b) * turns for a, b in (np.split(y, 2, -1) for y in (q, k)))
        k, v = (np.repeat(y, HEADS // KEY_HEADS, 1) for y in (k, v))
        scores = np.einsum("qhd,khd->hqk", q, k.conj()).real / np.sqrt(self.size)
        behind = positions[:, None] - positions
        window = self.config["sliding_window"] if self.family == "mistral" else len(x)
        weights = np.exp(scores) * ((behind >= 0) & (behind < window))
        x = np.einsum("hqk,khd->qhd", weights / weights.sum(-1, keepdims=True), v)
        return self.linear(x.reshape(len(x), -1), f"{name}.o_proj")

    def logits(self, ids):
        table = self.weights["model.embed_tokens.weight"]
        x = table[ids].astype("f8")
        for layer in (f"model.layers.{i}" for i in range(LAYERS)):
            x += self.attend(self.norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn")
            y = self.norm(x, f"{layer}.post_attention_layernorm")
            gate, up = (self.linear(y, f"{layer}.mlp.{p}_proj") for p in ("gate", "up"))
            x += self.linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
        return self.norm(x, "model.norm") @ self.weights.get("lm_head.weight", table).T

    def write_folder(self, folder):
        """In bfloat16, to which the weights are rounded."""
        stored = {key: array.astype(ml_dtypes.bfloat16) for key, array in self.weights.items()}
        self.weights = {key: array.astype("f4") for key, array in stored.items()}
        save_file(stored, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(self.config))
        return folder

    def write_gguf(self, folder, kind, settings=()):
        """As llama.cpp's converter would. The weights are rounded to the type."""
        kind, tensors = gguf.GGMLQuantizationType[kind], {}
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[self.family.upper()], LAYERS)
        for key, array in self.weights.items():
            name = names.get_name(key, try_suffixes=(".weight", ".bias"))
            if array.ndim == 1:
                tensors[name] = array
                continue
            stored = gguf.quantize(array, kind)
            self.weights[key] = gguf.dequantize(stored, kind)
            if self.family == "llama" and ("q_proj" in key or "k_proj" in key):
                halves = stored.reshape(-1, 2, self.size // 2, stored.shape[1])
                stored = halves.swapaxes(1, 2).reshape(stored.shape)
            tensors[name] = stored, kind
        if self.config.get("rope_scaling"):
            tensors["rope_freqs.weight"] = np.divide(*self.frequencies()).astype("f4")

        counts = {"embedding_length": WIDTH, "block_count": LAYERS, "attention.head_count": HEADS}
        counts |= {"attention.head_count_kv": KEY_HEADS, "attention.key_length": self.size}
        reals = {"attention.layer_norm_rms_epsilon": 1e-5}
        reals |= {"rope.freq_base": self.config.get("rope_theta", 1e4), **dict(settings)}
        values = {key: (count, gguf.GGUFValueType.UINT32) for key, count in counts.items()}
        values |= {key: (real, gguf.GGUFValueType.FLOAT32) for key, real in reals.items()}
        values = {f"{self.family}.{key}": value for key, value in values.items()}
        return write_gguf(folder / "model.gguf", tensors, values, architecture=self.family)


def llama(*arguments):
    return subprocess.run([LLAMA, *map(str, arguments)], capture_output=True, text=True)


def generate(model, prompts, *options):
    words = [word for ids in prompts for word in ("--prompt", ",".join(map(str, ids)))]
    done = llama(model, *words, *options)
    assert done.returncode == 0 and "tokens/s" in done.stderr, done.stderr
    return [list(map(int, line.split(","))) for line in done.stdout.splitlines()]


def assert_greedy(network, model, lengths, tolerance, *options):
    """Rounding may swap two tokens whose logits are within the tolerance."""
    prompts = [np.random.default_rng(n).integers(0, WORDS, n).tolist() for n in lengths]
    answers = generate(model, prompts, "--count", 21, *options)
    for prompt, answer in zip(prompts, answers, strict=True):
        assert len(answer) == 21 and len(set(answer)) > 1
        logits = network.logits(prompt + answer[:-1])[len(prompt) - 1 :]
        assert np.all(logits[range(21), answer] >= logits.max(-1) - tolerance)


@pytest.mark.parametrize("name", CONFIGS)
def test_folders(name, tmp_path):
    network = Network(name)
    assert_greedy(network, network.write_folder(tmp_path), [9], 1e-4, "--device", "cpu")


@pytest.mark.parametrize("name", ["llama", "llama3", "qwen2", "qwen3"])
@pytest.mark.parametrize("kind", ["F16", "Q4_0"])
def test_gguf_files(name, kind, tmp_path):
    network = Network(name)
    assert_greedy(network, network.write_gguf(tmp_path, kind), [9], 1e-2, "--device", "cpu")


@pytest.mark.parametrize("key", ["rope.scaling.factor", "rope.scale_linear"])
def test_a_gguf_files_factor_is_linear_by_default(key, tmp_path):
    network = Network("linear")
    model = network.write_gguf(tmp_path, "F16", {key: 4})
    assert_greedy(network, model, [9], 1e-2, "--device", "cpu")


def test_a_gguf_file_that_rotates_half_of_each_head_is_refused(tmp_path):
    model = Network("llama").write_gguf(tmp_path, "F16", {"rope.dimension_count": 8})
    assert "part of each head" in llama(model, "--prompt", 1, "--device", "cpu").stderr


@pytest.mark.parametrize("device", DEVICES)
def test_sequences_of_different_lengths(device, tmp_path):
    network = Network("llama")
    model = network.write_gguf(tmp_path, "Q4_0")
    assert_greedy(network, model, [1, 16, 530], 1e-2, "--device", device, "--repeat", 2)


@pytest.mark.parametrize("entries", ["bfloat16", "int8"])
def test_narrow_caches(entries, tmp_path):
    network = Network("llama")
    model = network.write_folder(tmp_path)
    assert_greedy(network, model, [20, 3], 0.1, "--device", "cpu", "--cache", entries)


@pytest.mark.parametrize("precision", ["float16", "bfloat16", "int8"])
def test_narrow_activations(precision, tmp_path):
    """The prompt is too long for bfloat16 to hold its positions, which must stay wide."""
    network = Network("llama")
    model = network.write_gguf(tmp_path, "Q4_0")
    assert_greedy(network, model, [600], 0.1, "--device", "cpu", "--precision", precision)


@pytest.mark.parametrize("kind", ["F16", "Q4_0"])
def test_a_budget_below_the_weights_gives_the_same_tokens(kind, tmp_path):
    model, prompts = Network("llama3").write_gguf(tmp_path, kind), [[5, 1, 2] * 9, [3]]
    options = ("--device", "cpu", "--count", 12, "--repeat", 2)
    whole = generate(model, prompts, *options)
    budget = model.stat().st_size * 9 // 10
    assert generate(model, prompts, *options, "--memory-budget", budget) == whole

    def report(speeds):
        flags = "--memory-budget", budget, "--speeds", speeds
        return llama(model, "--prompt", 1, *options, *flags).stderr

    slow, fast = report("1e6,1e6,1e6,0,0,0,0"), report("1e8,1e8,1e8,0,0,0,0")
    assert "streams" in slow and "streams 0 " not in slow
    planned, taken = re.search(r"(\d+) bytes, and it takes (\d+)", slow).groups()
    assert 0 < int(taken) == int(planned) < budget
    slow_seconds, fast_seconds = (float(re.search(r"take (\S+) s", x)[1]) for x in (slow, fast))
    assert slow_seconds > 10 * fast_seconds > 0


@pytest.mark.parametrize("budget", [None, 400_000])
def test_the_python_engine(budget, tmp_path):
    """Its cache grows at the 257th token."""
    network, prompt = Network("llama"), list(range(250))
    engine = Llama(network.write_folder(tmp_path), "cpu", budget)
    answer = list(islice(engine.generate(prompt), 10))
    logits = network.logits(prompt + answer[:-1])[-10:]
    assert np.all(logits[range(10), answer] >= logits.max(-1) - 1e-4)


@pytest.mark.parametrize("name", list(CONFIGS)[1:])
def test_the_python_engine_refuses_variants(name, tmp_path):
    with pytest.raises(ValueError, match=f"is '{name}'"):
        Llama(Network(name).write_folder(tmp_path), "cpu")


def test_the_python_engine_refuses_quantized_folders(tmp_path):
    network = Network("llama")
    network.config["quantization_config"] = {"quant_method": "fp8"}
    with pytest.raises(ValueError, match="is 'fp8'"):
        Llama(network.write_folder(tmp_path), "cpu")


def test_embeddings_that_are_not_tied_do_not_stand_in_for_a_missing_head(tmp_path):
    network = Network("llama")
    network.config["tie_word_embeddings"] = False
    del network.weights["lm_head.weight"]
    model = network.write_folder(tmp_path)
    assert "lm_head.weight" in llama(model, "--prompt", 1, "--device", "cpu").stderr
    with pytest.raises(KeyError, match=r"lm_head\.weight"):
        next(Llama(model, "cpu").generate([1]))


def test_each_line_ends_at_the_stop(tmp_path):
    model, prompts = Network("llama").write_folder(tmp_path), [[1, 2], [3]]
    whole = generate(model, prompts, "--device", "cpu")
    for stop in (whole[0][10], whole[1][0]):
        expected = [ids[: ids.index(stop) + 1] if stop in ids else ids for ids in whole]
        assert generate(model, prompts, "--device", "cpu", "--stop", stop) == expected


@pytest.mark.parametrize(
    ("config", "prompt", "reason"),
    [
        ({}, "1,300", "300"),
        ({}, "1,,2", "not a number"),
        ({"model_type": "gemma2"}, "1", "gemma2"),
        ({"rope_scaling": {"type": "yarn"}}, "1", "yarn"),
        ({"model_type": "qwen2", "use_sliding_window": True}, "1", "window"),
        ({"model_type": "mistral", "layer_types": ["full_attention"] * LAYERS}, "1", "window"),
        ({"hidden_act": "gelu"}, "1", "gelu"),
        ({"quantization_config": {"quant_method": "fp8"}}, "1", "fp8"),
        ({"num_hidden_layers": 3}, "1", "model.layers.2.input_layernorm.weight"),
        ({"num_attention_heads": 0}, "1", "num_attention_heads"),
        ({"rms_norm_eps": None}, "1", "rms_norm_eps"),
    ],
)
def test_refusals(config, prompt, reason, tmp_path):
    network = Network("llama")
    network.config |= config
    done = llama(network.write_folder(tmp_path), "--prompt", prompt, "--device", "cpu")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert reason in done.stderr
