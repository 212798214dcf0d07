"""A greedy decoder for Llama models in Python, from a Hugging Face folder. chat.py gives it text.

Its weights are constants of one fused function, so a budget streams those that do not fit.
"""

from collections.abc import Iterator
from pathlib import Path

import dunnage
import numpy as np
from dunnage import Tensor

# This engine has only the plain architecture. llama.c has its variants.
PLAIN = {"model_type": "llama", "attention_bias": False, "mlp_bias": False, "hidden_act": "silu"}
ROPE_TYPES = ("rope_scaling.rope_type", "rope_scaling.type", "rope_parameters.rope_type")
PLAIN |= dict.fromkeys(ROPE_TYPES, "default") | {"quantization_config.quant_method": None}


class Llama:
    def __init__(
        self, folder: Path, device: str = "auto", memory_budget: int | None = None
    ) -> None:
        self.weights = dunnage.Weights(folder, device)
        config = {key.removeprefix("config."): x for key, x in self.weights.metadata.items()}
        for key, plain in PLAIN.items():
            if config.get(key, plain) != plain:
                raise ValueError(f"{folder}: {key} is {config[key]!r}; expected {plain!r}")
        heads = config["num_attention_heads"]
        self.size = config.get("head_dim") or config["hidden_size"] // heads
        self.epsilon = config["rms_norm_eps"]
        tied = config.get("tie_word_embeddings", True) and "lm_head.weight" not in self.weights
        self.head = "model.embed_tokens" if tied else "lm_head"
        base = config.get("rope_parameters.rope_theta", config.get("rope_theta", 1e4))
        self.frequencies = base ** (-np.arange(0, self.size, 2) / self.size)
        self.cache = dunnage.Cache(
            config["num_hidden_layers"],
            config.get("num_key_value_heads", heads),
            self.size,
            dtype="float32",
            device=device,
        )
        self.step = dunnage.fuse(self.next_token, memory_budget=memory_budget)

    def norm(self, x: Tensor, name: str) -> Tensor:
        return dunnage.rms_norm(x, self.weights.read(f"{name}.weight"), epsilon=self.epsilon)

    def linear(self, x: Tensor, name: str) -> Tensor:
        return x @ self.weights.read(f"{name}.weight").T

    def heads(self, x: Tensor, name: str) -> Tensor:
        """[1, heads, tokens, size]"""
        return self.linear(x, name).reshape(1, len(x), -1, self.size).swapaxes(1, 2)

    def next_token(self, ids: Tensor, angles: Tensor, table: Tensor, slots: Tensor) -> Tensor:
        cache, cos, sin = self.cache, dunnage.cos(angles), dunnage.sin(angles)
        x = self.weights.read("model.embed_tokens.weight")[ids].astype("float32")
        for i in range(cache.layers):
            layer = f"model.layers.{i}"
            y = self.norm(x, f"{layer}.input_layernorm")
            q, k, v = (self.heads(y, f"{layer}.self_attn.{part}_proj") for part in "qkv")
            q, k = dunnage.rotary(q, cos, sin), dunnage.rotary(k, cos, sin)
            cache.append(i, slots, k, v)
            y = dunnage.attention(q, cache.keys(i), cache.values(i), page_table=table, causal=True)
            x = x + self.linear(y.swapaxes(1, 2).reshape(len(x), -1), f"{layer}.self_attn.o_proj")
            y = self.norm(x, f"{layer}.post_attention_layernorm")
            gate, up = (self.linear(y, f"{layer}.mlp.{part}_proj") for part in ("gate", "up"))
            x = x + self.linear(dunnage.silu(gate) * up, f"{layer}.mlp.down_proj")
        return self.linear(self.norm(x[-1:], "model.norm"), self.head).argmax(-1)

    def generate(self, prompt: list[int]) -> Iterator[int]:
        """The ids that follow the prompt's, without end."""
        sequence, device = self.cache.sequence(), self.cache.device
        ids = dunnage.asarray(prompt, device=device)
        while True:
            positions = sequence.length + np.arange(len(ids))
            angles = np.outer(positions, self.frequencies) % (2 * np.pi)
            table, slots, _ = self.cache.extend([sequence], len(ids))
            ids = self.step(ids, dunnage.asarray(angles, "float32", device=device), table, slots)
            yield int(ids.item())
