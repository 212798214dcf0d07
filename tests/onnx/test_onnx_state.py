"""Models that keep their own state, against ONNX Runtime with the presents fed back by hand."""

import copy
import gc
import pickle
import threading

import dunnage
import numpy as np
import onnx_decoders as decoders
import pytest
from onnx import TensorProto, helper
from onnx_decoders import KEY_HEADS, LAYERS, SIZE, WORDS, Arrays, Graph
from onnx_support import assert_matches, floats, on_each_device, reference_session

PAGE_BYTES = 2 * LAYERS * 16 * KEY_HEADS * SIZE * 4


class Text:
    """A state, and the arrays that it should equal."""

    def __init__(self, decoder, device="cpu", batch=1, tolerance=1e-4):
        file = decoder.model()
        self.model = dunnage.Model(file.SerializeToString(), device)
        self.state, self.arrays = self.model.state(), Arrays(file)
        self.mask = np.zeros((batch, 0), np.int64)
        self.axis, self.tolerance = decoder.token_axis, tolerance
        self.random = np.random.default_rng(1)

    def feed(self, tokens):
        """`tokens` is a count, or the new columns of the mask."""
        new = (
            np.ones((len(self.mask), tokens), np.int64) if np.isscalar(tokens) else np.array(tokens)
        )
        ids = self.random.integers(WORDS, size=new.shape)
        return {"input_ids": ids, "attention_mask": np.concatenate([self.mask, new], axis=1)}

    def add(self, tokens, compared=...):
        feed = self.feed(tokens)
        actual, expected = self.model.run(feed, state=self.state), self.arrays.run(feed)
        assert list(actual) == list(expected)
        for name, array in expected.items():
            assert_matches(actual[name][compared], array[compared], self.tolerance)
        self.mask = feed["attention_mask"]

    def fork(self):
        fork = copy.copy(self)
        fork.state, fork.arrays = self.state.fork(), copy.copy(self.arrays)
        return fork

    def truncate(self, length):
        self.state.truncate(length)
        self.mask = self.mask[:, :length]
        past = self.arrays.past or {}
        self.arrays.past = {n: x.take(range(length), self.axis) for n, x in past.items()} or None

    @property
    def compilations(self):
        return self.state.report.compilations


PADDED_ON_THE_LEFT = [[1, 1, 1, 1, 1], [0, 0, 1, 1, 1]]
PADDED_ON_THE_RIGHT = [[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]]
GENERAL = [
    decoders.TorchScript,
    decoders.Dynamo,
    decoders.Gpt2,
    decoders.CappedWindow,
    decoders.Alibi,
    decoders.MergedBatch,
    decoders.MergedBatchUnmasked,
    decoders.FusedProduct,
    decoders.ScalesItsMask,
    decoders.CutRotaryTables,
    decoders.CountsByNonZero,
    decoders.NarrowInside,
    decoders.OpAfterConcat,
    decoders.OpWithPast,
    decoders.CausalOp,
    decoders.MultiHead,
    decoders.ConstantShapes,
    decoders.Hybrid,
]


@pytest.mark.parametrize("prompt", [1, PADDED_ON_THE_LEFT, PADDED_ON_THE_RIGHT], ids=str)
@pytest.mark.parametrize("spelling", GENERAL)
def test_one_program_serves_each_number_of_new_tokens(spelling, prompt):
    tolerance = 2e-3 if spelling is decoders.NarrowInside else 1e-4
    text = Text(spelling(), batch=2, tolerance=tolerance)
    text.add(prompt)
    for tokens in (1, 1, 3, 1, 3, 3, 1, 3, 1, 1):
        text.add(tokens)
    assert text.compilations == (2 if prompt == 1 else 3)
    assert text.state.report.paged_pairs == 2 * LAYERS
    assert text.state.length == text.mask.shape[1]


@on_each_device
def test_a_step_compiles_and_allocates_only_when_the_capacity_doubles(device):
    text = Text(decoders.TorchScript(), device)
    text.add(250)
    text.add(1)
    for length in range(252, 262):
        before, compilations = text.model.device.counters(), text.compilations
        text.add(1)
        spent = {name: n - before[name] for name, n in text.model.device.counters().items()}
        assert text.compilations - compilations == (length == 257)
        assert text.state.report.cache_bytes == PAGE_BYTES * (16 if length <= 256 else 32)
        if length != 257:
            assert (spent["allocations"], spent["submissions"]) == (0, 1)
            assert spent["kernels"] == text.model.report.kernels
            assert spent["uploaded_bytes"] < 1024
            assert spent["downloaded_bytes"] == WORDS * 4
    # Less than one layer's keys for eight tokens.
    assert text.model.report.copied_bytes < 8 * KEY_HEADS * SIZE * 4


@on_each_device
def test_float16(device):
    text = Text(decoders.TorchScript(np.float16), device, batch=2, tolerance=5e-3)
    for tokens in (PADDED_ON_THE_LEFT, 1, 1):
        text.add(tokens)
    assert (text.compilations, text.state.report.cache_bytes) == (2, 16 * PAGE_BYTES)


def test_a_floor_of_float16_may_be_taken_in_float32():
    text = Text(decoders.MergedBatch(np.float16), tolerance=5e-3)
    for _ in range(3):
        text.add(1)
    assert text.compilations == 1


@pytest.mark.parametrize("spelling", [decoders.TorchScript, decoders.Gpt2, decoders.OpWithPast])
def test_a_long_prompt_makes_its_mask_on_the_device(spelling):
    text = Text(spelling())
    text.add(3)
    text.add(1)
    before = text.model.device.counters()["uploaded_bytes"]
    text.add(1100)
    if spelling is not decoders.Gpt2:  # That one's table is a weight.
        assert text.model.device.counters()["uploaded_bytes"] - before < 1100**2 / 4
    for _ in range(3):
        text.add(1)
    assert text.compilations == 4


def test_states_of_one_model_share_their_programs():
    long = Text(decoders.Dynamo())
    for tokens in (1, 254, 1, 1):
        long.add(tokens)
    compilations = long.compilations
    other = copy.copy(long)
    other.state, other.arrays = long.model.state(), copy.copy(long.arrays)
    other.truncate(0)
    for tokens in (1, 254, 1, 1):
        other.add(tokens)
        long.add(1)
    assert long.compilations == compilations


@on_each_device
def test_group_query_attention_writes_over_a_prompts_padding(device):
    text = Text(decoders.GroupQuery(), device, batch=2)
    text.add(PADDED_ON_THE_RIGHT, compared=np.array(PADDED_ON_THE_RIGHT, bool))
    for _ in range(24):
        text.add(1)
    assert (text.compilations, text.state.length) == (2, 29)


@pytest.mark.parametrize("sinks", [False, True])
def test_group_query_attentions_bias_may_cover_padding_that_all_sequences_have(sinks):
    class Biased(decoders.GroupQuery):
        def GroupQueryAttention(self, *operands, **attributes):
            keys = self.Range(0, self.extent(self.mask, 1), 1)
            rows = self.shape(1, 1, self.extent("input_ids", 1), 1)
            bias = self.Expand(self.Sin(self.Cast(keys, to=TensorProto.FLOAT)), rows)
            more = ["", "", "", bias, self.weight(decoders.HEADS) if sinks else ""]
            return self.__getattr__("GroupQueryAttention")(*operands, *more, **attributes)

    text, prompt = Text(Biased(), batch=2), [[1, 1, 1, 0, 0], [1, 1, 0, 0, 0]]
    text.add(prompt, compared=np.array(prompt, bool))
    for _ in range(3):
        text.add(1)


def test_group_query_attention_takes_later_chunks_and_refuses_a_past_that_it_lacks():
    text = Text(decoders.GroupQuery())
    for tokens in (4, 1, 18, 1, 4):
        text.add(tokens)
    feed = text.feed(1) | {"attention_mask": np.ones((1, 40), np.int64)}
    with pytest.raises(ValueError, match="a past of 39 tokens; the state has 28"):
        text.model.run(feed, state=text.state)

    # This run would cut the sequence short, and write over what follows.
    feed = {"input_ids": np.array([[WORDS]]), "attention_mask": np.ones((1, 20), np.int64)}
    with pytest.raises(IndexError):
        text.model.run(feed, state=text.state)
    text.add(1)


def test_a_sliding_past_is_paged_like_any_other():
    text, file = Text(decoders.GroupQuery()), decoders.GroupQuery().model()
    for node in file.graph.node:
        if node.op_type == "GroupQueryAttention":
            node.attribute.append(helper.make_attribute("sliding_window_cache", 1))
    text.model = dunnage.Model(file.SerializeToString(), "cpu")
    text.state = text.model.state()
    for tokens in (30, 1, 1):
        text.add(tokens)
    text.truncate(4)
    text.add(1)
    assert text.compilations == 2


def test_a_choice_between_constants_costs_one_program_more():
    text = Text(decoders.ChoosesItsTables())
    for _ in range(12):
        text.add(1)
    text.truncate(4)
    text.add(1)
    assert (text.compilations, text.state.report.paged_pairs) == (2, 2 * LAYERS)
    before = text.model.device.counters()["uploaded_bytes"]
    text.add(1)
    assert text.model.device.counters()["uploaded_bytes"] - before < 8 * SIZE * 4


def test_a_size_that_the_file_leaves_open_must_be_given_if_a_node_reads_it():
    decoder = decoders.GroupQuery()
    decoder.output("size", decoder.extent("past_key_values.1.key", 3))
    text = Text(decoder)
    with pytest.raises(ValueError, match="needs an extent for the dimension 'kv_cache_dim'"):
        text.add(1)
    text.state = text.model.state(dims={"kv_cache_dim": SIZE})
    for _ in range(3):
        text.add(1)
    assert (text.compilations, text.state.report.paged_pairs) == (1, 2 * LAYERS)


def test_a_product_of_the_batch_is_not_taken_for_it():
    g = Graph()
    past = g.input("past", ("batch x heads", "past", SIZE))
    new = g.Reshape(g.input("x", ("batch", 2, 1, SIZE)), [-1, 1, SIZE])
    g.output("present", g.Concat(past, new, axis=1))
    model, feed = dunnage.Model(g.model().SerializeToString(), "cpu"), {"x": floats(3, 2, 1, SIZE)}
    with pytest.raises(ValueError, match="needs an extent for the dimension 'batch x heads'"):
        model.run(feed, state=model.state())
    state = model.state(dims={"batch x heads": 6})
    model.run(feed, state=state)
    assert state.length == 1


def test_one_key_does_not_hide_which_axis_is_repeated():
    class Mirrored(decoders.TorchScript):
        def __getattr__(self, op):
            add = super().__getattr__(op)
            if op != "Unsqueeze":
                return add
            return lambda x, axes: add(x, [3] if axes == [2] else axes)

    text = Text(Mirrored())
    text.add(1)
    text.add(1)


@pytest.mark.parametrize(
    ("spelling", "paged"),
    [
        (decoders.ReadsItsCache, True),
        (decoders.GivesItsWeights, True),
        (decoders.ScalesByLength, True),
        (decoders.MildFill, True),
        (decoders.TokensFirst, False),
    ],
)
def test_other_uses_of_the_length_are_compiled_for_it(spelling, paged):
    text = Text(spelling(), batch=2)
    for tokens in (PADDED_ON_THE_LEFT, 1, 1, 12, 1):
        text.add(tokens)
    assert text.compilations == 5
    assert bool(text.state.report.paged_pairs) == paged


@pytest.mark.parametrize(
    "spelling",
    [decoders.TorchScript, decoders.CausalOp, decoders.ReadsItsCache, decoders.TokensFirst],
)
def test_random_appends_forks_truncations_and_frees(spelling):
    random = np.random.default_rng(2)
    texts = [Text(spelling(), batch=2)]
    for _ in range(150):
        text, choice = texts[random.integers(len(texts))], random.random()
        if choice < 0.6:
            text.add(int(random.choice([1, 1, 1, 7, 40])))
        elif choice < 0.75:
            texts.append(text.fork())
        elif choice < 0.9:
            text.truncate(int(random.integers(text.state.length + 1)))
        elif len(texts) > 1:
            texts.remove(text)
        assert text.state.length == text.mask.shape[1]


@on_each_device
def test_forks_share_pages_until_they_write_them(device):
    def pages():
        report = text.state.report
        return report.used_bytes / PAGE_BYTES, report.shared_bytes / PAGE_BYTES

    text = Text(decoders.TorchScript(), device)
    text.add(40)
    fork = text.fork()
    assert pages() == (3, 3)
    fork.add(1)
    text.add(1)
    fork.add(1)
    assert pages() == (4, 2)
    del fork
    assert pages() == (3, 0)
    text.truncate(16)
    assert pages() == (1, 0)


@on_each_device
@pytest.mark.parametrize("run", ["run", "run_on_device"])
def test_a_failed_run_leaves_the_state_and_its_forks_as_they_were(device, run):
    text = Text(decoders.TorchScript(), device)
    for tokens in (1, 1):
        with pytest.raises(IndexError, match=str(WORDS)):
            getattr(text.model, run)(text.feed(tokens) | {"input_ids": [[WORDS]]}, state=text.state)
        assert text.state.length == text.mask.shape[1]
        fork = text.fork()
        fork.add(1)
        text.add(tokens)


def test_a_failed_run_leaves_a_recurrent_pair_as_it_was():
    text = Text(decoders.Hybrid())
    text.add(2)
    with pytest.raises(IndexError):
        text.model.run(text.feed(1) | {"input_ids": [[-WORDS - 1]]}, state=text.state)
    text.add(1)
    with pytest.raises(dunnage.UnsupportedError, match="'past_conv' does not keep each token"):
        text.state.truncate(2)
    text.add(1)


class Unmasked(decoders.Decoder):
    def formula(self, q, k, v):
        return self.MatMul(self.Softmax(self.MatMul(q, decoders.swap_last(self, k))), v)


def test_a_window_is_truncated_only_until_it_is_full():
    class Rolling(Unmasked):
        def attend(self, *operands):
            y, *presents = super().attend(*operands)
            return y, *(self.Slice(x, [-6], [1 << 40], [2]) for x in presents)

    text = Text(Rolling())
    text.add(5)
    text.truncate(3)
    text.add(4)
    with pytest.raises(dunnage.UnsupportedError, match="does not keep each token"):
        text.state.truncate(3)
    text.add(1)


def test_a_pair_whose_newest_tokens_come_first_is_not_truncated():
    class Backwards(Unmasked):
        def attend(self, q, k, v, keys, values):
            return super().attend(q, keys, values, k, v)

    text = Text(Backwards())
    text.add(2)
    with pytest.raises(dunnage.UnsupportedError, match="does not keep each token"):
        text.state.truncate(1)


def test_layers_that_gain_different_numbers_of_tokens_are_refused():
    class Uneven(Unmasked):
        def attend(self, q, k, v, keys, values):
            if self.outputs:
                k, v = (self.Concat(x, x, axis=2) for x in (k, v))
            return super().attend(q, k, v, keys, values)

    with pytest.raises(ValueError, match="this one gains 6, and the first 3"):
        Text(Uneven()).add(3)


def test_a_full_budget_fails_the_run_and_not_the_state():
    text = Text(decoders.CausalOp(), dunnage.Device("cpu", memory_budget=8 << 20))
    text.add(256)
    ballast = []
    with pytest.raises(MemoryError):
        while True:
            ballast.append(dunnage.zeros(1024, device=text.model.device))
    with pytest.raises(MemoryError):
        text.model.run(text.feed(1), state=text.state)
    del ballast
    text.add(1)


def test_a_long_prompt_takes_less_than_its_capacity_where_the_budget_is_near(monkeypatch):
    monkeypatch.setattr(decoders, "LAYERS", 16)  # Pools for 2,048 tokens would take 4 MiB.
    text = Text(decoders.CausalOp(), dunnage.Device("cpu", memory_budget=4 << 20))
    for tokens in (1025, 1, 1):
        text.add(tokens)


def test_wrong_inputs_are_refused_and_change_nothing():
    text = Text(decoders.TorchScript())
    text.add(3)
    text.add(1)
    feed = text.feed(1)
    for wrong, message in [
        (feed | {"attention_mask": np.ones((1, 3), np.int64)}, r"\(And\)"),
        (
            {name: np.tile(x, (2, 1)) for name, x in feed.items()},
            "a batch of 2, and the state of 1",
        ),
        ({"input_ids": feed["input_ids"]}, "'attention_mask' is missing"),
        (feed | text.arrays.past, "'past_key_values.0.key' is given, but the state holds it"),
        (text.feed(0), "0 tokens"),
    ]:
        with pytest.raises(ValueError, match=message):
            text.model.run(wrong, state=text.state)
    for length in (-1, 5):
        with pytest.raises(IndexError, match="expected 0 to 4"):
            text.state.truncate(length)
    with pytest.raises(ValueError, match="another model"):
        Text(decoders.TorchScript()).model.run(feed, state=text.state)
    with pytest.raises(TypeError, match=r"Model\.state"):
        text.model.run(feed, state={})
    with pytest.raises(TypeError, match="pickled"):
        pickle.dumps(text.state)
    text.add(1)


def test_a_reset_state_takes_another_batch():
    text = Text(decoders.TorchScript())
    text.add(3)
    text.state.reset()
    text.mask, text.arrays.past = np.zeros((3, 0), np.int64), None
    for tokens in (250, 1, 1):
        text.add(tokens)
    assert text.compilations == 3


def test_inputs_and_outputs_may_stay_on_the_device():
    text = Text(decoders.TorchScript())
    for tokens in (3, 1, 1):
        feed = text.feed(tokens)
        tensors = {name: dunnage.asarray(x, device="cpu") for name, x in feed.items()}
        logits = text.model.run_on_device(tensors, state=text.state)["logits"]
        assert_matches(logits.numpy(), text.arrays.run(feed)["logits"])
        text.mask = feed["attention_mask"]


def test_a_model_still_runs_without_a_state_and_with_one_program():
    file = decoders.TorchScript().model()
    text = Text(decoders.TorchScript())
    text.model = dunnage.Model(file.SerializeToString(), "cpu", programs=1)
    text.state = text.model.state()
    for tokens in (3, 1, 1):
        text.add(tokens)
        feed = text.feed(1)
        plain = text.model.run(feed | text.arrays.past)
        assert_matches(plain["logits"], copy.copy(text.arrays).run(feed)["logits"])


def test_threads_run_and_drop_forks_of_one_state():
    text, failures = Text(decoders.TorchScript()), []
    text.add(20)

    def work():
        try:
            for _ in range(20):
                fork = text.fork()
                fork.add(1)
                fork.add(1)
        except Exception as failure:
            failures.append(failure)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    gc.collect()
    text.add(1)
    assert not failures
    assert text.state.report.used_bytes == 2 * PAGE_BYTES


def recurrent(shape):
    """As a model of streaming audio, whose state has its batch in the middle."""
    g = Graph()
    x, h = g.input("chunk", (None, 6)), g.input("h", shape)
    after = g.Tanh(g.Add(g.MatMul(h, g.weight(4, 4)), g.MatMul(x, g.weight(6, 4))))
    g.output("hn", after)
    g.output("y", g.ReduceSum(after, [0], keepdims=0))
    return g.model()


@on_each_device
@pytest.mark.parametrize("shape", [(2, 3, 4), (2, None, 4)], ids=str)
def test_a_fixed_state_starts_as_zeros(device, shape):
    file = recurrent(shape)
    session, model = reference_session(file), dunnage.Model(file.SerializeToString(), device)
    state, h = model.state({"h": "hn"}), np.zeros((2, 3, 4), np.float32)

    def check(state, h, seed):
        feed = {"chunk": floats(3, 6, seed=seed)}
        before = model.device.counters()["downloaded_bytes"]
        outputs = model.run(feed, state=state)
        after, y = session.run(None, feed | {"h": h})
        assert list(outputs) == ["y"]
        assert model.device.counters()["downloaded_bytes"] - before == y.nbytes
        assert_matches(outputs["y"], y)
        return after

    h = check(state, check(state, h, 0), 1)
    fork = copy.copy(state)
    check(state, check(state, h, 2), 3)
    check(fork, h, 4)
    state.reset()
    check(state, np.zeros_like(h), 5)
    assert (state.length, state.report.compilations, state.report.tensor_bytes) == (0, 1, h.nbytes)


def test_a_cache_that_is_scattered_into_takes_its_size_from_dims():
    g = Graph(opset=24)
    past = g.input("past", ("batch", 2, "room", 4))
    rows, place = g.input("rows", ("batch", 2, 1, 4)), g.input("place", ("batch",), np.int64)
    present = g.TensorScatter(past, rows, place)
    g.output("present", present, ("batch", 2, "room", 4))
    g.output("y", g.Neg(present))
    model = dunnage.Model(g.model().SerializeToString(), "cpu")
    feed = {"rows": floats(3, 2, 1, 4), "place": np.array([0, 1, 2])}
    with pytest.raises(ValueError, match="'past' needs an extent for the dimension 'room'"):
        model.run(feed, state=model.state())

    state, expected = model.state(dims={"room": 8}), np.zeros((3, 2, 8, 4), np.float32)
    for _ in range(3):
        expected[range(3), :, feed["place"]] = feed["rows"][:, :, 0]
        assert np.array_equal(model.run(feed, state=state)["y"], -expected)
        feed = {"rows": feed["rows"] * 2, "place": feed["place"] + 1}
    assert state.report.compilations == 1


def test_a_pair_may_decide_shapes_and_have_an_initializer():
    g = Graph()
    count = g.input(g.constant(np.array([2])), (1,), np.int64)
    g.output("next", g.Add(count, 1))
    g.output("y", g.Slice(np.arange(9.0), [0], count))
    model = dunnage.Model(g.model().SerializeToString(), "cpu")
    state = model.state([("next", count)])
    assert [len(model.run(state=state)["y"]) for _ in range(3)] == [2, 3, 4]


def test_wrong_pairs_are_refused():
    model = dunnage.Model(recurrent((2, 3, 4)).SerializeToString(), "cpu")
    for pairs, dims, message in [
        (None, None, "name the pairs"),
        ({}, None, "pairs is empty"),
        ({"c": "hn"}, None, "no input 'c'"),
        ({"h": "cn"}, None, "no output 'cn'"),
        ([("h", "hn"), ("h", "y")], None, "input 'h' is paired twice"),
        ({"h": "hn", "chunk": "hn"}, None, "output 'hn' is paired twice"),
        ({"h": "hn"}, {"room": 1}, "no paired input has the dimension 'room'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.state(pairs, dims=dims)
    with pytest.raises(ValueError, match=r"output 'y' cannot be input 'h'.*\[3, 4\]"):
        model.run({"chunk": floats(3, 6)}, state=model.state({"h": "y"}))
