"""States of models with control flow, such as merged decoders."""

import numpy as np
import onnx
import pytest
from onnx_decoders import KEY_HEADS, SIZE, TorchScript, merged
from onnx_flow import HALVING, flag, load, with_weights
from onnx_support import (
    assert_matches,
    declare,
    floats,
    node,
    on_each_device,
    parse_model,
    reference_session,
)

# As Optimum writes it: with a past, the branch gives an empty tensor for the encoder's.
MERGED = with_weights(
    """g (float[batch, n, 16] x, float[batch, heard, 16] memory, float[batch, past, 16] own,
          float[batch, heard, 16] cross, bool[1] use_cache_branch)
        => (float[batch, n, 16] y, float[batch, total, 16] new_own,
            float[batch, heard, 16] new_cross) {
        axis = Constant<value = int64[1] {1}>()
        y, new_own, new_cross = If(use_cache_branch) <
            then_branch = a ()
                => (float[batch, n, 16] r, float[batch, total, 16] k, float[0, 1, 16] none) {
                new = MatMul(x, w)
                k = Concat<axis = 1>(own, new)
                seen = ReduceSum(k, axis)
                heard = ReduceSum(cross, axis)
                r = Sum(x, seen, heard)
                none = Constant<value = float[0, 1, 16] {}>()
            },
            else_branch = b ()
                => (float[batch, n, 16] r, float[batch, n, 16] k, float[batch, heard, 16] c) {
                k = MatMul(x, w)
                c = MatMul(memory, w)
                seen = ReduceSum(k, axis)
                heard = ReduceSum(c, axis)
                r = Sum(x, seen, heard)
            }>
    }""",
    w=floats(16, 16),
)
for old, new in [
    ("own", "past_key_values.0.decoder.key"),
    ("cross", "past_key_values.0.encoder.key"),
    ("new_own", "present.0.decoder.key"),
    ("new_cross", "present.0.encoder.key"),
]:
    branches = [attribute.g for attribute in MERGED.graph.node[1].attribute]
    for port in (*MERGED.graph.input, *MERGED.graph.output):
        port.name = new if port.name == old else port.name
    for part in (MERGED.graph.node[1], *branches[0].node, *branches[1].node):
        for names in (part.input, part.output):
            names[:] = [new if name == old else name for name in names]


@on_each_device
def test_a_state_chooses_a_merged_decoders_branch_and_keeps_the_encoders_past(device):
    model, x, memory, w = load(MERGED, device), floats(2, 6, 16), floats(2, 5, 16), floats(16, 16)

    def check(state, start, end, **more):
        y = model.run({"x": x[:, start:end], "memory": memory, **more}, state=state)["y"]
        sums = (np.concatenate([x[:, :end], memory], 1) @ w).sum(1, keepdims=True)
        assert_matches(y, x[:, start:end] + sums)
        assert state.length == end

    state = model.state()
    check(state, 0, 3)
    check(state, 3, 4)
    fork = state.fork()
    check(state, 4, 5, use_cache_branch=flag([True]))
    state.truncate(2)
    check(state, 2, 3)
    check(fork, 4, 6)
    state.reset()
    check(state, 0, 1, use_cache_branch=flag([False]))


def merged_with_an_encoder():
    """A decoder whose logits also get the sum of the encoder's past."""
    model = merged(TorchScript().model())
    past, present = "past_key_values.0.encoder.key", "present.0.encoder.key"
    model.graph.input.extend(declare(n, (np.float32, ["batch", "heard"])) for n in ("memory", past))
    model.graph.output.append(declare(present, (np.float32, None)))
    choice = model.graph.node[0]
    choice.output.append(present)
    for attribute in choice.attribute:
        branch, has_past = attribute.g, attribute.name == "then_branch"
        none = onnx.numpy_helper.from_array(floats(0, 1))
        branch.node[-1].output[0] = "own"
        branch.node.extend(
            [
                node("Constant", "", "e", value=none) if has_past else node("Neg", "memory", "e"),
                node("ReduceSum", past if has_past else "e", "heard"),
                node("Add", "own heard", "logits"),
            ]
        )
        branch.output.append(declare("e", (np.float32, None)))
    return model


@on_each_device
def test_a_merged_decoders_keys_and_values_are_paged(device):
    model, plain = load(merged_with_an_encoder(), device), TorchScript().model()
    ids, memory = np.random.default_rng(0).integers(0, 20, (2, 40)), floats(2, 5)
    whole = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    whole |= {port.name: floats(2, KEY_HEADS, 0, SIZE) for port in plain.graph.input[2:]}
    expected = reference_session(plain).run(["logits"], whole)[0] - memory.sum()

    def check(state, start, end, **more):
        feed = {"input_ids": ids[:, start:end], "attention_mask": np.ones((2, end), np.int64)}
        assert_matches(model.run(feed | more, state=state)["logits"], expected[:, start:end])

    state = model.state()
    check(state, 0, 19, memory=memory)
    for start in range(19, 36):
        check(state, start, start + 1)
    assert (state.report.paged_pairs, state.length, model.compilations) == (4, 36, 2)
    fork = state.fork()
    state.truncate(7)
    check(state, 7, 8, memory=memory, use_cache_branch=flag([True]))
    check(fork, 36, 37)
    with pytest.raises(ValueError, match="is false, but the state has a past"):
        check(state, 8, 9, use_cache_branch=flag([False]))
    state.reset()
    with pytest.raises(ValueError, match="input 'memory' is missing"):
        check(state, 0, 19)
    check(state, 0, 19, memory=memory)


def test_a_state_of_a_model_with_cuts_survives_a_failed_run():
    graph = parse_model("""g (float[20] x, float[20] past) => (int64[k] turns, float[20] present) {
        sum = Add(x, past)
        present, turns = Identity(sum)
    }""")
    graph.graph.node[1].CopyFrom(HALVING.graph.node[0])
    graph.graph.node.append(HALVING.graph.node[1])
    graph.graph.node[2].input[2], graph.graph.node[2].output[0] = "sum", "present"
    model, reference = load(graph, loop_limit=20), reference_session(graph)
    state, past = model.state(), np.zeros(20, np.float32)
    for scale in (1, 100, 3):
        x = floats(20) * scale
        turns, past = reference.run(None, {"x": x, "past": past})
        assert_matches(model.run({"x": x}, state=state)["turns"], turns)
        with pytest.raises(IndexError, match="limit of 20 turns"):
            model.run({"x": x * 1e12}, state=state)
