"""Writes seeded models that stand in for trained ones, on a machine that cannot fetch those.

stand_ins.py checks the small ones. provider.py times ResNet-50, MiniLM, the detector and
distilgpt2, which have their full sizes. Models that the folder has are left as they are.
"""

from collections.abc import Callable
from pathlib import Path

import budget_models
import exporting
import onnx
import torch
import varied_export
from exporting import Example, export, randomise
from seeded_transformers import Bert, Decoder, Dino, Listener, Reader
from seeded_voices import Kokoro, Vits

WORDS, FRAMES = 1000, 600
SMALL = 128, 4, 2  # A transformer's width, heads and depth.
STATES = ["last_hidden_state"]


def tokens(count: int) -> Example:
    return torch.ones(1, count, dtype=torch.int64), [0, 1]


def write_minilm(path: Path) -> None:
    inputs = {name: tokens(9) for name in ("input_ids", "attention_mask", "token_type_ids")}
    export(randomise(Bert(30522, 384, 12, 6)), path, STATES, **inputs)


def write_optimized_minilm(path: Path) -> None:
    from onnxruntime.transformers import optimizer  # Slow to import.

    write_minilm(path)
    model = optimizer.optimize_by_fusion(onnx.load(path), "bert", 12, 384)
    fused = {"Attention", "EmbedLayerNormalization", "SkipLayerNormalization", "BiasGelu"}
    if lacking := fused - {node.op_type for node in model.nodes()}:
        raise RuntimeError(f"ONNX Runtime's optimizer wrote no {', '.join(sorted(lacking))}")
    model.topological_sort()
    onnx.save(model.model, path)


def write_distilgpt2(path: Path) -> None:
    model = randomise(Decoder(50257, 768, 12, 6))
    inputs = {"input_ids": tokens(3), **model.pasts("")}
    inputs |= {"attention_mask": tokens(model.entry[2] + 3), "position_ids": tokens(3)}
    model.write(path, [""], **inputs)


def write_t5_decoder(path: Path) -> None:
    model = randomise(Decoder(WORDS, *SMALL, relative=True))
    model.write_merged(path, input_ids=tokens(3), encoder_attention_mask=tokens(model.entry[2]))


EXPORTS: dict[str, Callable[[Path], None]] = {
    "distilgpt2": write_distilgpt2,
    "minilm": write_minilm,
    "minilm_optimized": write_optimized_minilm,
    "resnet50": lambda path: onnx.save(budget_models.resnet50(), path),
    "whisper/encoder_model": lambda path: export(
        randomise(Listener(FRAMES, *SMALL)),
        path,
        STATES,
        input_features=(torch.randn(1, 80, FRAMES), [0]),
    ),
    "whisper/decoder_model_merged": lambda path: randomise(Decoder(WORDS, *SMALL)).write_merged(
        path, input_ids=tokens(3)
    ),
    "t5/encoder_model": lambda path: export(
        randomise(Reader(WORDS, *SMALL)),
        path,
        STATES,
        input_ids=tokens(9),
        attention_mask=tokens(9),
    ),
    "t5/decoder_model_merged": write_t5_decoder,
    "piper": lambda path: export(
        randomise(Vits()),
        path,
        input=tokens(9),
        input_lengths=(torch.tensor([9]), []),
        scales=(torch.ones(3), []),
    ),
    "kokoro": lambda path: export(
        randomise(Kokoro()),
        path,
        input_ids=(tokens(9)[0], [1]),
        style=(torch.randn(1, 256), []),
        speed=(torch.ones(1), []),
    ),
    "dinov2": lambda path: export(
        randomise(Dino(*SMALL)), path, image=(torch.randn(1, 3, 224, 224), [0, 2, 3])
    ),
    **{name: varied_export.EXPORTS[name] for name in ("detector", "unet", "lstm")},
}


def write(name: str, path: Path) -> None:
    EXPORTS[name](path)


if __name__ == "__main__":
    exporting.main(__doc__, EXPORTS, write)
