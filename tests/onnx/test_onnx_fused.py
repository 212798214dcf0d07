"""The ops that ONNX Runtime's optimizer writes, against it, or NumPy where only GPUs run them."""

import math

import dunnage
import numpy as np
import pytest
from onnx_support import assert_matches, floats, on_each_device, one_node, reference_session


def check(device, op, inputs, outputs="y", expected=None, **attributes):
    model, feed = one_node(op, inputs, outputs, **attributes)
    expected = expected or reference_session(model).run(None, feed)
    results = dunnage.Model(model.SerializeToString(), device=device).run(feed)
    for actual, wanted in zip(results.values(), expected, strict=True):
        assert_matches(actual, wanted, 2e-3 if wanted.dtype == np.float16 else 1e-5)


def halves(*arrays):
    return [x.astype(np.float16) for x in arrays]


X, SKIP = floats(2, 2, 3, 8)
SCALE, OFFSET, BIAS = floats(3, 8)
IDS = np.int32([[1, 5, 2], [0, 6, 6]])
EMBED = [IDS, IDS % 2, floats(7, 8), floats(9, 8), floats(2, 8), SCALE, OFFSET]
MASK = np.int32([[1, 1, 1], [1, 0, 0]])
BYTES = [(x * 30 + 128).astype(np.uint8) for x in EMBED[2:]]
PARAMETERS = [*np.float32([0.1, 0.2, 0.3, 0.02, 0.01]), *np.uint8([128, 120, 130, 110, 125])]
GEMM = [floats(3, 4), floats(5, 4), floats(5)]
CONV = [floats(1, 4, 5, 5), floats(6, 2, 3, 3), floats(6)]
WINDOW = {"group": 2, "pads": [1, 0, 1, 0], "strides": [2, 1]}

CASES = [
    ("Gelu", [X], {}),
    ("BiasGelu", [X, BIAS], {}),
    ("FastGelu", [X], {}),
    ("FastGelu", [X, BIAS], {}),
    ("QuickGelu", [X], {}),
    ("QuickGelu", [X], {"alpha": 1.0}),
    ("SimplifiedLayerNormalization", [X, SCALE], {"domain": "", "outputs": "y spread"}),
    ("SimplifiedLayerNormalization", [X, floats(3, 8)], {"domain": "", "axis": 1, "epsilon": 0.5}),
    ("SkipLayerNormalization", [X, SKIP[0], SCALE], {"epsilon": 0.5}),
    ("SkipLayerNormalization", [X, SKIP, SCALE, OFFSET, BIAS], {"outputs": "y - - sum"}),
    ("SkipLayerNormalization", halves(X, SKIP, SCALE, OFFSET), {}),
    ("SkipSimplifiedLayerNormalization", [X, SKIP, SCALE, BIAS], {"outputs": "y mean spread sum"}),
    ("SkipLayerNormalization", [X, SKIP, SCALE, OFFSET], {"outputs": "y mean spread"}),
    ("SkipSimplifiedLayerNormalization", halves(X * 300, SKIP, SCALE), {}),
    ("EmbedLayerNormalization", [*EMBED, MASK], {"outputs": "y lengths sum"}),
    (
        "EmbedLayerNormalization",
        [IDS, None, *EMBED[2:4], None, *EMBED[5:], None, IDS[:1]],
        {"outputs": "y lengths"},
    ),
    ("QEmbedLayerNormalization", [*EMBED[:2], *BYTES, MASK, *PARAMETERS], {"outputs": "y lengths"}),
    (
        "CausalConvWithState",
        [X, floats(3, 1, 4), floats(3), floats(2, 3, 3)],
        {"outputs": "y state", "activation": "silu", "ndim": 1},
    ),
    (
        "LinearAttention",
        [X, SKIP / 3, X[::-1], floats(2, 2, 4, 4), -abs(SKIP), floats(2, 3, 2)],
        {"outputs": "y state", "q_num_heads": 2, "kv_num_heads": 2},
    ),
    ("FusedMatMul", [X, SKIP], {"transB": 1, "alpha": 0.3}),
    ("FusedMatMul", [floats(8), floats(8, 3)], {"transA": 1}),
    (
        "FusedMatMul",
        [floats(4, 2, 3, 5), floats(6, 2, 3, 4)],
        {"transA": 1, "transB": 1, "transBatchA": 1, "transBatchB": 1},
    ),
    ("FusedMatMul", [floats(4, 2, 5), floats(2, 5, 3)], {"transBatchA": 1}),
    ("TransposeMatMul", [X, SKIP], {"transA": 1}),
    ("FusedGemm", GEMM, {"transB": 1, "alpha": 0.5, "activation": "Relu"}),
    ("FusedGemm", GEMM, {"transB": 1, "alpha": 0.5, "activation": "Elu", "activation_alpha": 2.0}),
    ("FusedGemm", GEMM, {"transB": 1, "activation": "Softplus"}),
    (
        "FusedGemm",
        GEMM,
        {
            "transB": 1,
            "beta": 2.0,
            "activation": "HardSigmoid",
            "activation_alpha": 0.1,
            "activation_beta": 0.4,
        },
    ),
    ("FusedConv", [*CONV, floats(1, 6, 3, 3)], {**WINDOW, "activation": "Relu"}),
    ("FusedConv", CONV[:2], {**WINDOW, "activation": "Tanh"}),
    ("FusedConv", CONV, {**WINDOW, "activation": "LeakyRelu", "activation_params": [0.3]}),
    ("FusedConv", CONV, {**WINDOW, "activation": "Clip", "activation_params": [-1.0, 2.0]}),
    ("FusedConv", CONV, {**WINDOW, "activation": "HardSigmoid", "activation_params": [0.1, 0.4]}),
]


@pytest.mark.parametrize(("op", "inputs", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_against_onnx_runtime(op, inputs, attributes):
    check("cpu", op, inputs, **attributes)


def reference(op, inputs, **attributes):
    model, feed = one_node(op, inputs, **attributes)
    return reference_session(model).run(None, feed)[0]


def channels_last(x):
    return np.ascontiguousarray(np.moveaxis(x, 1, -1))


def test_the_ops_of_diffusion_models():
    check("cpu", "BiasAdd", [X, BIAS, SKIP], expected=[X + BIAS + SKIP])
    x, gate = np.split(X + BIAS, 2, -1)
    gelu = gate * (1 + np.vectorize(math.erf, [np.float32])(gate / math.sqrt(2))) / 2
    check("cpu", "BiasSplitGelu", [X, BIAS], expected=[x * gelu])
    weights = floats(8, 8)
    expected = reference("FastGelu", [X @ weights, BIAS])
    check("cpu", "GemmFastGelu", [X, weights, BIAS], expected=[expected])


@on_each_device
def test_convolutions_with_their_channels_last(device):
    x, weights, bias = CONV
    y = channels_last(reference("Conv", CONV, domain="", **WINDOW))
    check(device, "NhwcConv", [channels_last(x), channels_last(weights), bias], "y", [y], **WINDOW)
    inputs, expected = [channels_last(x), weights, bias, y], [np.maximum(2 * y, 0)]
    check(device, "NhwcFusedConv", inputs, "y", expected, activation="Relu", **WINDOW)


@pytest.mark.parametrize("skip", [None, (2, 8), (2, 8, 1, 1), (2, 8, 3, 5)], ids=str)
@pytest.mark.parametrize("last", [0, 1])
def test_group_norms(last, skip):
    def laid_out(x):
        return channels_last(x) if last and x.ndim == 4 else x

    x = floats(2, 8, 3, 5, seed=1)
    total = x + BIAS[:, None, None] + floats(*skip).reshape((*skip, 1, 1)[:4]) if skip else x
    y = reference(
        "GroupNormalization", [total, SCALE, OFFSET], domain="", num_groups=2, epsilon=0.5
    )
    attributes = {"groups": 2, "epsilon": 0.5, "channels_last": last, "activation": last}
    y = laid_out(y / (1 + np.exp(-y)) if last else y)
    inputs = [laid_out(x), SCALE, OFFSET]
    if skip:
        inputs += [laid_out(floats(*skip)), BIAS]
        check("cpu", "SkipGroupNorm", inputs, "y sum", [y, laid_out(total)], **attributes)
    else:
        check("cpu", "GroupNorm", inputs, "y", [y], **attributes)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("FusedGemm", GEMM, {"transB": 1, "activation": "Conv"}, "'Conv' is not supported"),
        ("FusedConv", CONV, {"group": 2, "activation": "Clip"}, "takes 2 activation_params"),
        ("BiasSplitGelu", [floats(2, 3), floats(3)], {}, "expected an even one"),
        ("GroupNorm", [X, SCALE, OFFSET], {"groups": 3}, "8 channels do not make 3 groups"),
        ("EmbedLayerNormalization", [IDS + 1, *EMBED[1:]], {}, "index 7"),
    ],
)
def test_refusals(op, inputs, attributes, message):
    with pytest.raises(ValueError, match=message):
        check("cpu", op, inputs, expected=[X], **attributes)


@pytest.mark.parametrize("op", ["CausalConvWithState", "LinearAttention"])
def test_a_window_of_states_is_refused(op):
    with pytest.raises(NotImplementedError, match="state_window is not supported"):
        check("cpu", op, [X] * 3, expected=[X], state_window=2)
