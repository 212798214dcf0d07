"""Weights are on the device once: tied ones, and those of a model or a function at many shapes."""

import dunnage
import numpy as np
import pytest
from onnx import external_data_helper
from onnx_support import assert_matches, floats, make_model, node, on_each_device, save

TABLE = floats(1000, 64)
HEADS = {
    "Transpose": [node("Transpose", "head", "turned"), node("MatMul", "rows turned")],
    "Identity": [node("Identity", "head", "same"), node("Gemm", "rows same", transB=1)],
    "transB": [node("Gemm", "rows head", transB=1)],
}


def language_model(head, folder, external):
    nodes = [node("Gather", "table words", "rows"), *HEADS[head]]
    weights = {"head": TABLE, "table": TABLE} if external else {"head": TABLE}
    model = make_model(nodes, {"words": (np.int64, ["length"])}, weights)
    if external:
        (folder / "weights.bin").write_bytes(TABLE.tobytes())
        for initializer in model.graph.initializer:
            external_data_helper.set_external_data(initializer, "weights.bin", 0, TABLE.nbytes)
            initializer.ClearField("raw_data")
    else:
        model.graph.node[0].input[0] = "head"
    return save(model, folder)


def uploaded(device):
    return device.counters()["uploaded_bytes"]


@on_each_device
@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("head", HEADS)
def test_tied_weights_are_stored_once_for_all_shapes(device, head, external, tmp_path):
    model = dunnage.Model(language_model(head, tmp_path, external), device=device)
    before = uploaded(model.device)
    for length in 1, 5, 40:
        words = np.arange(length) * 7
        assert_matches(model.run({"words": words})["y"], TABLE[words] @ TABLE.T)
        assert model.report.weights_bytes == TABLE.nbytes
    assert TABLE.nbytes <= uploaded(model.device) - before < 1.1 * TABLE.nbytes


def product_model(weights, device):
    inputs = {"x": (np.float32, ["batch", "length", len(weights)])}
    model = make_model([node("MatMul", "x w")], inputs, {"w": weights})
    return dunnage.Model(model.SerializeToString(), device=device)


def by_model(weights, device):
    model = product_model(weights, device)
    return lambda x: model.run_on_device({"x": x})["y"]


def by_fused_model(weights, device):
    return dunnage.fuse(by_model(weights, device))


def by_fused_array(weights, device):
    return dunnage.fuse(lambda x: x @ weights)


def by_fused_tensor(weights, device):
    tensor = dunnage.asarray(weights, device=device)
    return dunnage.fuse(lambda x: x @ tensor)


def by_fused_expansion(weights, device):
    """Each run converts the weights in the arena."""
    tensor = dunnage.asarray(weights.astype(np.float64), device=device)
    return dunnage.fuse(lambda x: x @ tensor.astype("float32"))


@on_each_device
@pytest.mark.parametrize(
    "make", [by_model, by_fused_model, by_fused_array, by_fused_tensor, by_fused_expansion]
)
def test_memory_does_not_grow_with_the_shapes(device, make):
    """The budget has no room for a copy of the weights for each shape."""
    weights = floats(1024, 1024)
    opened = dunnage.Device(device, memory_budget=8 * weights.nbytes)
    function = make(weights, opened)
    for shape in np.ndindex(2, 6):
        x = floats(shape[0] + 1, shape[1] + 1, 1024)
        assert_matches(function(dunnage.asarray(x, device=opened)).numpy(), x @ weights)
    assert uploaded(opened) < 2.5 * weights.nbytes
    assert opened.counters()["spills"] == 0


@on_each_device
def test_a_function_tells_apart_models_that_it_made_and_dropped(device):
    def apply(x, seed):
        return by_model(floats(64, 64, seed=seed), device)(x)

    fused, x = dunnage.fuse(apply), floats(1, 1, 64)
    for seed in [*range(40), 0, 39]:  # More than it keeps.
        found = fused(dunnage.asarray(x, device=device), seed)
        assert_matches(found.numpy(), x @ floats(64, 64, seed=seed))
